// Runs a grid one block at a time, and a block one warp at a time. Each thread is a fiber, which runs until it waits for
// its warp, waits for its block, or ends.

#include <setjmp.h>
#include <ucontext.h>

struct Coordinates {
    unsigned x;
};

extern "C" {
Coordinates threadIdx, blockIdx;
}

namespace {

constexpr unsigned WARP = 32;

enum Stop { InWarp, AtBarrier, Ended, Diverged };

struct Fiber {
    jmp_buf resume;
    Stop stop;
    char stack[1 << 16];
} fibers[BLOCK];

jmp_buf scheduler;
void (*kernel)(const void*);
const void* arguments;

// What the threads of a warp pass to each other. Rounds alternate, so that a thread can pass again before all have read.
unsigned passed[2][WARP][6], rounds;

// `swapcontext` would make a system call at every switch.
void yield(Stop stop) {
    fibers[threadIdx.x].stop = stop;
    if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void resume(unsigned thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
}

void serve() {
    for (;;) {
        yield(Ended);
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

// Runs each of `count` things, and tells where they stopped if they all agree.
template <class Run> Stop in_turn(unsigned count, bool backward, Run run) {
    Stop first = run(backward ? count - 1 : 0);
    for (unsigned turn = 1; turn < count; turn++) {
        if (run(backward ? count - 1 - turn : turn) != first) return Diverged;
    }
    return first;
}

Stop run_warp(unsigned warp, bool backward) {
    for (;; rounds++) {
        Stop stop = in_turn(WARP, backward, [&](unsigned lane) {
            resume(warp * WARP + lane);
            return fibers[warp * WARP + lane].stop;
        });
        if (stop != InWarp) return stop;
    }
}

}  // namespace

extern "C" void __syncthreads() { yield(AtBarrier); }

extern "C" const unsigned (*exchange(const unsigned* words))[6] {
    auto all = passed[rounds % 2];
    __builtin_memcpy(all[threadIdx.x % WARP], words, sizeof(*all));
    yield(InWarp);
    return all;
}

// Blocks and threads take their turns `backward` or forward, so that a missing barrier shows in one order or the other.
// It gives false if some threads waited for others that did not come.
extern "C" bool run_grid(void (*entry)(const void*), const void* words, unsigned blocks, bool backward) {
    static bool ready = false;
    for (unsigned thread = 0; !ready && thread < BLOCK; thread++) start(thread);
    ready = true;
    kernel = entry;
    arguments = words;
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = backward ? blocks - 1 - block : block;
        Stop stop = AtBarrier;
        while (stop == AtBarrier) stop = in_turn(BLOCK / WARP, backward, [&](unsigned warp) { return run_warp(warp, backward); });
        if (stop != Ended) return ready = false;
    }
    return true;
}
