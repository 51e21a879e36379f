// The elementwise functions that take more than a line. `T` is a type that kernels compute in.

template <class T> T absolute(T x) {
    if constexpr (is_float<T>) return fabs(x);
    else return x < T(0) ? negated(x) : x;
}
inline f64 absolute(C z) { return magnitude(z); }

template <class T> T sign(T x) { return T(int(x > T(0)) - int(x < T(0))); }
inline C sign(C z) { return z == C{0, 0} ? z : over(z, magnitude(z)); }

template <class T> T inverted(T x) { return ~x; }
inline bool inverted(bool x) { return !x; }

template <class T> bool differ_in_sign(T rest, T divisor) { return rest != 0 && (rest < 0) != (divisor < 0); }

// An integer divisor of zero gives 0, since the alarm has already been raised. `MIN / -1` wraps.
template <class T> T truncated_quotient(T a, T b) {
    if constexpr (is_float<T>) return trunc(a / b);
    else return b == 0 ? 0 : b < 0 && b == T(-1) ? negated(a) : a / b;
}

template <class T> T truncated_rest(T a, T b) {
    if constexpr (is_float<T>) return fmod(a, b);
    else return minus(a, times(truncated_quotient(a, b), b));
}

template <class T> T floored_quotient(T a, T b) {
    T rest = truncated_rest(a, b), quotient = truncated_quotient(a, b);
    if constexpr (is_float<T>) {
        if (b == 0) return quotient;
        quotient = round((a - rest) / b);
        if (quotient == 0) quotient = copysign(quotient, a / b);
    }
    return differ_in_sign(rest, b) ? quotient - 1 : quotient;
}

template <class T> T floored_rest(T a, T b) {
    T rest = truncated_rest(a, b);
    if (differ_in_sign(rest, b)) rest += b;
    if constexpr (is_float<T>) return copysign(rest, b);
    else return rest;
}

// The complex remainder goes with the quotient whose parts are rounded half away from zero.
inline C floored_quotient(C a, C b) { return {round((a / b).re), round((a / b).im)}; }
inline C floored_rest(C a, C b) { return a - b * floored_quotient(a, b); }

// A negative integer exponent gives the true power rounded toward zero.
template <class T> T power(T base, T exponent) {
    if constexpr (is_float<T> || is_complex<T>) {
        return pow(base, exponent);
    } else {
        if (exponent < 0 && base != 1 && base != T(-1)) return 0;
        T product = 1;
        for (T bits = exponent < 0 ? exponent & 1 : exponent; bits > 0; bits >>= 1, base = times(base, base)) {
            if (bits & 1) product = times(product, base);
        }
        return product;
    }
}

template <class T> bool is_shift(T count) { return u64(count) < 8 * sizeof(T); }

template <class T> u64 unsigned_magnitude(T x) { return x < 0 ? 0 - u64(x) : u64(x); }

inline u64 gcd(u64 a, u64 b) {
    while (b != 0) {
        u64 rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

inline u64 lcm(u64 a, u64 b) { return a == 0 ? 0 : a / gcd(a, b) * b; }

// `|a - b|`, which is zero for equal infinities too.
template <class T> T gap(T a, T b) { return a == b ? T(0) : fabs(a - b); }

template <class T> T log_add_exp(T a, T b) { return greater(a, b) + log1p(exp(-gap(a, b))); }

inline f64 times_power_of_two(f64 x, f64 exponent) {
    if (exponent != exponent) return exponent;
    f64 limited = fmax(-fmax(-exponent, -5000.0), -5000.0);
    return ldexp(x * exp2(limited - trunc(limited)), int(limited));
}

// The bits of a float's magnitude are ordered as the magnitudes are.
template <class T> T next_float(T from, T toward, T digits) {
    if (from != from || toward != toward || from == toward) return from != from ? from : toward;
    int step = from == 0 || (toward > from) == (from > 0) ? 1 : -1;
    T size = fabs(from);
    if (digits == 8) size = cast<T>(bf16{u16(cast<bf16>(size).bits + step)});
    else if (digits == 11) size = cast<T>(f16{u16(cast<f16>(size).bits + step)});
    else if constexpr (same<T, f32>) size = from_bits<f32>(from_bits<u32>(size) + step);
    else size = from_bits<f64>(from_bits<u64>(size) + step);
    return copysign(size, from == 0 ? toward : from);
}

// Starts from the nearer end, so that weights of 0 and 1 give the ends exactly.
template <class T> T interpolate(T a, T b, T weight) {
    return fabs(weight) < T(0.5) ? fma(weight, b - a, a) : fma(weight - 1, b - a, b);
}
inline C interpolate(C a, C b, C weight) {
    return squared_magnitude(weight) < 0.25 ? a + weight * (b - a) : b + (weight - C{1, 0}) * (b - a);
}

template <class T> T round_scaled(T x, T up, T down) {
    T whole = rint(x * up / down);
    return whole == 0 ? whole : isfinite(whole) ? whole * down / up : x;
}

template <class T> T within(T x, T low, T high) { return lesser(greater(x, low), high); }

template <class T> T sigmoid(T x) {
    T e = exp(-fabs(x));
    return (x >= 0 ? 1 : e) / (1 + e);
}
inline C sigmoid(C z) { return C{1, 0} / one_plus(exp(-z)); }

template <class T> T softplus(T x) { return greater(x, T(0)) + log1p(exp(-fabs(x))); }
template <class T> T hardsigmoid(T x) { return within(x + 3, T(0), T(6)) / 6; }
template <class T> T normal_cdf(T x) { return erfc(-x * T(0.70710678118654752440)) / 2; }
template <class T> T normal_density(T x) { return T(0.39894228040143267794) * exp(-x * x / 2); }

// The derivative of `x * sigmoid(v)`, where `v` changes with `x` at `rate`.
template <class T> T gate_slope(T x, T v, T rate) {
    T gate = sigmoid(v);
    return gate * fma(x * rate, 1 - gate, T(1));
}

constexpr f64 GELU_LINEAR = 1.59576912160573071176, GELU_CUBIC = 0.044715 * GELU_LINEAR;
constexpr f64 SELU_ALPHA = 1.67326324235437728482, SELU_SCALE = 1.05070098735548049342;

template <class T> T gelu_cubic(T x) { return x * fma(x * x, T(GELU_CUBIC), T(GELU_LINEAR)); }

template <class T> T gelu_tanh_slope(T x) {
    // Beyond this range the gate is flat, and further out the cubic overflows.
    x = within(x, T(-30), T(30));
    return gate_slope(x, gelu_cubic(x), fma(x * x, T(3 * GELU_CUBIC), T(GELU_LINEAR)));
}

template <class T> T mish_slope(T x) {
    T gate = tanh(softplus(x));
    return x > 21 ? T(1) : fma(x * sigmoid(x), 1 - gate * gate, gate);
}
