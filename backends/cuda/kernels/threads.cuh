// How threads find their elements, and how they report invalid data.
//
// A kernel is a struct whose fields are its arguments, each of whole 64-bit words, and whose `run` is one thread's
// work.

inline i64 thread_number() { return i64(blockIdx.x) * BLOCK + threadIdx.x; }

template <class Index, int N> struct Offsets {
    Index of[N];
};

// Turns a position into its offset in each of `N` operands. `Index` is `i32` wherever that is enough, and then each
// division becomes a multiplication by a reciprocal.
template <class Index, int N> struct Walk {
    static constexpr bool NARROW = same<Index, i32>;

    struct Dim {
        // A narrow walk keeps the size's scaled reciprocal in the high half.
        u64 size;
        i64 strides[N];
    };

    i64 count, rank;
    // The innermost comes first.
    Dim dims[NARROW ? NARROW_RANK : WIDE_RANK];

    Offsets<Index, N> at(i64 position) const {
        Offsets<Index, N> offsets{};
        Index rest = Index(position);
        for (int dim = 0;; dim++) {
            Index size = Index(dims[dim].size), outer = 0;
            bool last = dim + 1 == int(rank);
            if (!last && NARROW) outer = Index(u64(u32(rest)) * u32(dims[dim].size >> 32) >> (63 - __clz(size - 1)));
            if (!last && !NARROW) outer = rest / size;
            for (int operand = 0; operand < N; operand++) {
                offsets.of[operand] += (rest - outer * size) * Index(dims[dim].strides[operand]);
            }
            if (last) return offsets;
            rest = outer;
        }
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
