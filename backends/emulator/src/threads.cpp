// Runs a grid one block at a time. Each thread of the block is a fiber, which runs until its next barrier or its end.

#include <setjmp.h>
#include <ucontext.h>

struct Coordinates {
    unsigned x;
};

extern "C" {
Coordinates threadIdx, blockIdx;
}

namespace {

struct Fiber {
    jmp_buf resume;
    char stack[1 << 16];
} fibers[BLOCK];

jmp_buf scheduler;
void (*kernel)(const void*);
const void* arguments;
unsigned finished;

// `swapcontext` would make a system call at every switch.
void yield() {
    if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void resume(unsigned thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
}

void serve() {
    for (;; finished++) {
        yield();
        kernel(arguments);
    }
}

void start(unsigned thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fibers[thread].stack;
    context.uc_stack.ss_size = sizeof(Fiber::stack);
    makecontext(&context, serve, 0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) setcontext(&context);
}

}  // namespace

extern "C" void __syncthreads() { yield(); }

// Blocks and threads take their turns `backward` or forward, so that a missing barrier shows in one order or the other.
// It gives false if some threads of a block ended while others waited for them.
extern "C" bool run_grid(void (*entry)(const void*), const void* words, unsigned blocks, bool backward) {
    static bool ready = false;
    for (unsigned thread = 0; !ready && thread < BLOCK; thread++) start(thread);
    ready = true;
    kernel = entry;
    arguments = words;
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = backward ? blocks - 1 - block : block;
        for (finished = 0; finished == 0;) {
            for (unsigned thread = 0; thread < BLOCK; thread++) resume(backward ? BLOCK - 1 - thread : thread);
        }
        if (finished < BLOCK) return ready = false;
    }
    return true;
}
