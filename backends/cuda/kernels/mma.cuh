// Products of small matrices on the tensor cores, which need compute capability 8.0. A whole warp makes each call.
//
// Matrices are spread over the registers of a warp, as the PTX manual lays out for `mma.m16n8k16` and `mma.m16n8k8`.
// Thread `4 * r + c` holds rows `r` and `r + 8`: of a result, columns `2 * c` and `2 * c + 1`; of a left operand, which
// is eight words wide, words `c` and `c + 4`.

using Left = Several<u32, 4>;
using Right = Several<u32, 2>;
using Sums = Several<f32, 4>;

#ifdef __CUDACC_RTC__
#define MMA(shape, type) \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

inline void mma_f16(f32* c, const u32* a, const u32* b) { MMA("m16n8k16", "f16"); }
inline void mma_bf16(f32* c, const u32* a, const u32* b) { MMA("m16n8k16", "bf16"); }
inline void mma_tf32(f32* c, const u32* a, const u32* b) { MMA("m16n8k8", "tf32"); }

#define LDMATRIX(modifier) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
                 : "r"(u32(__cvta_generic_to_shared(row))) \
                 : "memory")

// Loads four matrices of 8 rows of 16 bytes from shared memory. Each thread names one `row`.
template <bool TRANSPOSED> void load_matrices(u32* words, const void* row) {
    if constexpr (TRANSPOSED) LDMATRIX(".trans");
    else LDMATRIX("");
}

// Starts to copy 16 bytes to shared memory, or to write zeros there if the source is not `inside` its array.
inline void copy_async(void* to, const void* from, bool inside) {
    u32 address = u32(__cvta_generic_to_shared(to)), len = inside ? 16 : 0;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(len) : "memory");
}

inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Two 16-bit floats in a word.
template <class T> u32 pair_of(f32 low, f32 high) {
    u32 word;
    if constexpr (same<T, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

// `exp2` with a relative error of 2^-22, in one instruction.
inline f32 quick_exp2(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#else
template <class T> u32 pair_of(f32 low, f32 high) { return cast<T>(low).bits | u32(cast<T>(high).bits) << 16; }
#endif

// `f32` operands as the sums of two TF32 numbers.
template <int N> struct Split {
    u32 high[N], low[N];

    Split(Several<u32, N> words) {
#pragma unroll
        for (int k = 0; k < N; k++) {
            high[k] = (words.of[k] + 0x1000) & 0xffffe000;
            low[k] = from_bits<u32>(from_bits<f32>(words.of[k]) - from_bits<f32>(high[k]));
        }
    }
};

// `sums += a * b`. With `SWAPPED`, the bits are those of the transposed product without it.
//
// `f32` takes three TF32 products, whose sum is added outside the tensor cores, since they round toward zero. That
// keeps nearly all of its precision (Ootomo and Yokota, 2022).
template <class T, bool SWAPPED = false> void multiply_add(Sums& sums, Left a, Right b) {
    if constexpr (same<T, f16>) {
        mma_f16(sums.of, a.of, b.of);
    } else if constexpr (same<T, bf16>) {
        mma_bf16(sums.of, a.of, b.of);
    } else {
        Split<4> left(a);
        Split<2> right(b);
        Sums terms{};
        mma_tf32(terms.of, SWAPPED ? left.high : left.low, SWAPPED ? right.low : right.high);
        mma_tf32(terms.of, SWAPPED ? left.low : left.high, SWAPPED ? right.high : right.low);
        mma_tf32(terms.of, left.high, right.high);
#pragma unroll
        for (int k = 0; k < 4; k++) sums.of[k] += terms.of[k];
    }
}
