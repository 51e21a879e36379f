// The dtypes under the names that Rust prints for them, their casts, and the arithmetic that they share.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;

struct f16 {
    u16 bits;
};

struct bf16 {
    u16 bits;
};

template <class T> struct alignas(2 * sizeof(T)) Complex {
    using Part = T;
    T re, im;
};

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_half = same<T, f16> || same<T, bf16>;
template <class T> constexpr bool is_float = same<T, f32> || same<T, f64>;
template <class T> constexpr bool is_complex = same<T, Complex<f32>> || same<T, Complex<f64>>;

template <bool first, class A, class B> struct Either {
    using Type = B;
};
template <class A, class B> struct Either<true, A, B> {
    using Type = A;
};

// 16-bit floats compute in `f32`.
template <class T> using Widened = typename Either<is_half<T>, f32, T>::Type;

template <class To, class From> To from_bits(From from) {
    static_assert(sizeof(To) <= sizeof(From));
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
}

// A number among a kernel's arguments, in the type that the kernel reads it as.
struct Immediate {
    u64 words[2];
};

constexpr f64 PI = 3.14159265358979323846;

template <class T> T infinite() { return T(from_bits<f32>(0x7f800000u)); }
template <class T> T undefined() { return T(from_bits<f32>(0x7fc00000u)); }

// Inline PTX, because `cuda_fp16.h` comes with the CUDA toolkit, which users need not have.
#ifdef __CUDACC_RTC__
inline f32 half_to_float(u16 bits) {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

inline u16 float_to_half(f32 x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

inline u16 float_to_bfloat(f32 x) {
#if __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
#else
    u32 bits = from_bits<u32>(x);
    return u16(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}

// Rounds toward zero, saturates in 64 bits and wraps from there. NaN gives zero.
template <class To, class From> To float_to_integer(From x) {
    if (same<To, u64> && x > 0) return To(x >= From(0x1p64) ? ~0ull : u64(x));
    if (x >= From(0x1p63)) return To(~0ull >> 1);
    return To(x <= From(-0x1p63) ? 1ull << 63 : x == x ? u64(i64(x)) : 0);
}

template <class To, class From> To cast(From x) {
    if constexpr (same<To, From>) return x;
    else if constexpr (same<From, f16>) return cast<To>(half_to_float(x.bits));
    else if constexpr (same<From, bf16>) return cast<To>(from_bits<f32>(u32(x.bits) << 16));
    else if constexpr (is_complex<From> && is_complex<To>) return {typename To::Part(x.re), typename To::Part(x.im)};
    else if constexpr (is_complex<From> && same<To, bool>) return x.re != 0 || x.im != 0;
    else if constexpr (is_complex<From>) return cast<To>(x.re);
    else if constexpr (is_complex<To>) return {typename To::Part(x), 0};
    else if constexpr (same<To, f16>) return {float_to_half(f32(x))};
    else if constexpr (same<To, bf16>) return {float_to_bfloat(f32(x))};
    else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) return float_to_integer<To>(x);
    else return To(x);
}

template <class T> Widened<T> widen(T x) { return cast<Widened<T>>(x); }

template <class T> Complex<T> operator-(Complex<T> z) { return {-z.re, -z.im}; }
template <class T> Complex<T> operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> Complex<T> operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> Complex<T> operator*(Complex<T> a, Complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <class T> bool operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> bool operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }

// Signed integers wrap, which C++ promises only of unsigned ones. On `bool`, a sum is "or" and a product "and".
template <class T>
using Wrapping = typename Either<same<T, i32>, u32, typename Either<same<T, i64>, u64, T>::Type>::Type;

template <class T> T plus(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> T minus(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> T times(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <class T> T negated(T x) { return T(-Wrapping<T>(x)); }

// `greater` and `lesser` propagate NaN.
template <class T> T greater(T a, T b) { return a < b || b != b ? b : a; }
template <class T> T lesser(T a, T b) { return b < a || b != b ? b : a; }
