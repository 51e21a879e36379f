// Special functions, in `f64`.

// From here on, seven Bernoulli numbers are enough for the asymptotic series.
constexpr f64 ASYMPTOTIC = 12;

// B₂, B₄ and so on, for `k` from 1.
inline f64 bernoulli(int k) {
    const f64 numbers[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
    return numbers[k - 1];
}

inline f64 digamma(f64 x) {
    f64 sum = 0, series = 0;
    if (x < 0) {
        f64 offset = x - round(x);
        if (offset == 0) return undefined<f64>();
        sum = -PI / tan(PI * offset);
        x = 1 - x;
    }
    for (; x < ASYMPTOTIC; x += 1) sum -= 1 / x;
    for (int k = 7; k > 0; k--) series = (series + bernoulli(k) / (2 * k)) / (x * x);
    return sum + (log(x) - 0.5 / x - series);
}

// Hurwitz's zeta function of an `x` that is not negative, by the Euler-Maclaurin formula.
inline f64 zeta_series(f64 s, f64 x) {
    f64 sum = 0;
    for (; x < ASYMPTOTIC + s; x += 1) {
        f64 next = pow(x, -s);
        if (!(sum + next > sum)) return sum + next;
        sum += next;
    }
    f64 series = 1 / (s - 1) + 0.5 / x, factor = 0.5 * s / (x * x);
    for (int n = 2; n <= 14; n += 2) {
        series += bernoulli(n / 2) * factor;
        factor *= (s + n - 1) * (s + n) / ((n + 1) * (n + 2) * x * x);
    }
    return sum + series * pow(x, 1 - s);
}


inline f64 reflected_zeta(f64 s, f64 x) {
    if (!(x < 0)) return zeta_series(s, x);
    // The sum over all whole numbers, less that over the negative ones.
    f64 below = floor(x);
    return zeta_series(s, x - below) + pow(-1.0, s) * (zeta_series(s, (below + 1) - x) - zeta_series(s, 1 - x));
}

inline f64 zeta(f64 s, f64 x) {
    if (s < 1) return undefined<f64>();
    return s == 1 || (x <= 0 && x == floor(x)) ? infinite<f64>() : reflected_zeta(s, x);
}

inline f64 polygamma(int order, f64 x) {
    if (order == 0) return digamma(x);
    f64 factor = -1;
    for (int k = 1; k <= order; k++) factor *= -k;
    return factor * reflected_zeta(order + 1, x);
}

template <class T> T log_normal_cdf(T x) {
    return x < 0 ? log(erfcx(-x * T(0.70710678118654752440)) / 2) - x * x / 2 : log1p(-normal_cdf(-x));
}

// The modified Bessel function of the first kind, of order 0 or 1, times `exp(-|x|)`: its power series, or for a large
// argument its asymptotic series.
inline f64 scaled_bessel(int order, f64 x) {
    f64 size = fabs(x), term = 1, sum = 1;
    bool is_small = size < 25;
    for (int k = 1; fabs(term) > 1e-17 * sum; k++) {
        term *= is_small ? x * x / (4 * k * (k + order)) : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
        sum += term;
    }
    sum *= is_small ? exp(-size) * (order == 0 ? 1 : size / 2) : rsqrt(2 * PI * size);
    return order == 0 ? sum : copysign(sum, x);
}

inline f64 bessel(int order, f64 x) {
    if (isinf(x)) return order == 0 ? fabs(x) : x;
    return scaled_bessel(order, x) * exp(fabs(x));
}

// The upper regularised incomplete gamma function for a tiny order `a` and an `x` of about 1 or less, where one minus
// the lower function would cancel (DLMF 8.7.3).
inline f64 upper_gamma_of_tiny_order(f64 a, f64 x) {
    // The Taylor series of `lgamma(1 + a)`, since adding the 1 would round `a`.
    f64 log_gamma = a * (-0.5772156649015329 + a * (0.8224670334241132 + a * (-0.4006856343865 + a * 0.2705808084)));
    f64 exponent = a * log(x) - log_gamma, power = 1, sum = 0;
    for (int n = 1; n < 20; n++) sum += (power *= -x / n) / (a + n);
    return -expm1(exponent) - exp(exponent) * a * sum;
}

// The regularised incomplete gamma function of order `a`: the lower one, or the `upper` one.
inline f64 incomplete_gamma(f64 a, f64 x, bool upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return undefined<f64>();
    if (a == 0 || isinf(x)) return !upper;
    if (x == 0 || isinf(a)) return upper;
    // The approximation of Wilson and Hilferty, where the series would be long.
    if (a > 1e6) return normal_cdf((upper ? -3 : 3) * sqrt(a) * (expm1(log1p((x - a) / a) / 3) + 1 / (9 * a)));
    if (upper && a < 1e-3 && x < a + 1) return upper_gamma_of_tiny_order(a, x);
    f64 front = exp(a * log(x) - x - lgamma(a));
    if (x < a + 1) {
        f64 term = 1 / a, sum = term;
        for (f64 n = a + 1; term > 1e-17 * sum; n += 1) sum += term *= x / n;
        return upper ? 1 - front * sum : front * sum;
    }
    // Legendre's continued fraction, by Lentz's method.
    f64 b = x + 1 - a, c = 1e300, d = 1 / b, fraction = d;
    for (int n = 1; n < 10000 && fabs(c * d - 1) > 2e-16; n++) {
        b += 2;
        d = 1 / (b - n * (n - a) * d);
        c = b - n * (n - a) / c;
        fraction *= c * d;
    }
    return upper ? front * fraction : 1 - front * fraction;
}
