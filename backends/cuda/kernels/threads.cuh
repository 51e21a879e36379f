// How threads find their elements, and how they report invalid data.
//
// A kernel is a struct whose fields are its arguments, each of whole 64-bit words, and whose `run` is one thread's
// work.

constexpr int WARP = 32;

// How many blocks of a kernel must fit on a multiprocessor at once, which limits its registers. With 0, NVRTC chooses.
template <class Kernel> constexpr int resident_blocks = 0;

inline i64 thread_number() { return i64(blockIdx.x) * BLOCK + threadIdx.x; }

// A thread's position in `turn`, when each block takes `TURNS * BLOCK` adjacent positions.
template <int TURNS> i64 position_in(int turn) { return (i64(blockIdx.x) * TURNS + turn) * BLOCK + threadIdx.x; }

// The `value` of the thread whose index in the warp differs by the bits of `mask`. The whole warp must call it.
template <class T> T shuffle(T value, int mask) {
    u32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (u32& word : words) word = __shfl_xor_sync(~0u, word, mask);
    memcpy(&value, words, sizeof(T));
    return value;
}

// Whether this is the last of `blocks` to get here; it then sees what the others wrote before. `arrivals` is zero
// before and after. The whole block must call it.
inline bool arrives_last(u32* arrivals, u32 blocks) {
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(arrivals, blocks - 1) == blocks - 1;
    __syncthreads();
    if (is_last) __threadfence();
    return is_last;
}

template <class T, int N> struct Several {
    T of[N];
};

// `item(k)` for each `k` below `N`, in registers.
template <int N, class Item> auto several(Item item) {
    Several<decltype(item(0)), N> all;
#pragma unroll
    for (int k = 0; k < N; k++) all.of[k] = item(k);
    return all;
}

// The kinds of walk. In a narrow one, each division is a multiplication by a reciprocal.
template <class T, int MOST_DIMS> struct Indexing {
    using Offset = T;
    static constexpr int RANK = MOST_DIMS;
};

using Narrow = Indexing<i32, USUAL_RANK>;
using Wide = Indexing<i64, USUAL_RANK>;
using Deep = Indexing<i64, MAX_RANK>;

// Turns a position into its offset in each of `N` operands.
template <class Kind, int N> struct Walk {
    using Index = typename Kind::Offset;
    static constexpr bool NARROW = same<Kind, Narrow>;

    struct Dim {
        // A narrow walk keeps the size's scaled reciprocal in the high half.
        u64 size;
        i64 strides[N];
    };

    i64 count, rank;
    // The innermost comes first.
    Dim dims[Kind::RANK];

    Several<Index, N> at(i64 position) const {
        Index rest = Index(position);
        if (rank == 1) return several<N>([&](int operand) { return rest * Index(dims[0].strides[operand]); });
        Several<Index, N> offsets{};
#pragma unroll 1
        for (int dim = 0; dim < int(rank); dim++) {
            Index size = Index(dims[dim].size), outer;
            if (NARROW) outer = Index(u64(u32(rest)) * u32(dims[dim].size >> 32) >> (63 - __clz(size - 1)));
            else outer = rest / size;
            for (int operand = 0; operand < N; operand++) {
                offsets.of[operand] += (rest - outer * size) * Index(dims[dim].strides[operand]);
            }
            rest = outer;
        }
        return offsets;
    }
};

// The first error that a kernel has raised since the host last checked.
struct Fault {
    u64 cause;
    i64 value, limit;
};

struct Alarm {
    Fault* fault;
    u64 cause;

    void raise(i64 value, i64 limit) const {
        if (atomicCAS(&fault->cause, 0ull, cause) != 0) return;
        fault->value = value;
        fault->limit = limit;
    }
};
