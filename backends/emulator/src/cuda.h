// What NVRTC gives a kernel without any header, for the host's compiler. It includes nothing, so it compiles quickly.

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
// Blocks run one at a time.
#define __shared__ static
#define memcpy __builtin_memcpy

struct Coordinates {
    unsigned x;
};

// These are in `threads.cpp`.
extern "C" Coordinates threadIdx, blockIdx;
extern "C" void __syncthreads();
// Waits for the warp, and gives the six words that each of its threads has passed.
extern "C" const unsigned (*exchange(const unsigned* words))[6];

inline unsigned __shfl_xor_sync(unsigned, unsigned word, int mask) {
    unsigned words[6] = {word};
    return exchange(words)[threadIdx.x % 32 ^ mask][0];
}

// Threads change only at barriers.
inline void __threadfence() {}

inline unsigned atomicInc(unsigned* word, unsigned last) {
    unsigned old = *word;
    *word = old >= last ? 0 : old + 1;
    return old;
}

inline unsigned long long atomicCAS(unsigned long long* word, unsigned long long expected, unsigned long long value) {
    unsigned long long old = *word;
    if (old == expected) *word = value;
    return old;
}

inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

#define OVERLOADS(name, parameters, arguments) \
    extern "C" double name parameters(double) noexcept; \
    inline float name parameters(float) { return __builtin_##name##f arguments; }
#define ONE(T) (T a)
#define TWO(T) (T a, T b)
#define THREE(T) (T a, T b, T c)
#define UNARY(name) OVERLOADS(name, ONE, (a))
#define BINARY(name) OVERLOADS(name, TWO, (a, b))

UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(ceil) UNARY(cos) UNARY(cosh) UNARY(erf)
UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor) UNARY(lgamma) UNARY(log) UNARY(log10)
UNARY(log1p) UNARY(log2) UNARY(rint) UNARY(round) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmod) BINARY(hypot) BINARY(pow)
OVERLOADS(fma, THREE, (a, b, c))

extern "C" int ilogb(double) noexcept;
extern "C" double ldexp(double, int) noexcept;

template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T cospi(T x) { return cos(3.14159265358979323846 * x); }

template <class T> T erfcx(T x) {
    long double z = x, inverse = 1 / (2 * z * z);
    if (z < 100) return __builtin_expl(z * z) * __builtin_erfcl(z);
    return (1 - inverse * (1 - 3 * inverse * (1 - 5 * inverse * (1 - 7 * inverse)))) / (z * 1.7724538509055160273L);
}

// The `x` for which `erf(x)` is `near` and `erfc(x)` is `far`, by bisection on the bits, which are ordered as the
// numbers are.
inline double inverse_erf(double near, double far) {
    if (!(far > 0)) return far == 0 ? __builtin_inf() : __builtin_nan("");
    unsigned long long low = 0, high = __builtin_bit_cast(unsigned long long, 32.0);
    while (low < high) {
        unsigned long long middle = (low + high) / 2;
        double x = __builtin_bit_cast(double, middle);
        if (near < 0.5 ? erf(x) < near : erfc(x) > far) low = middle + 1;
        else high = middle;
    }
    return __builtin_bit_cast(double, low);
}

template <class T> T erfinv(T y) { return copysign(inverse_erf(fabs(y), 1.0 - fabs(y)), double(y)); }

template <class T> T normcdfinv(T p) {
    return copysign(sqrt(2.0) * inverse_erf(fabs(2.0 * p - 1), p < 0.5 ? 2.0 * p : 2 - 2.0 * p), p - 0.5);
}
