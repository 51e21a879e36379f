// Functions of complex numbers, in double precision. Functions with branch cuts follow Kahan ("Branch cuts for complex
// elementary functions", 1987).

using C = Complex<f64>;

inline C scaled(C z, f64 factor) { return {z.re * factor, z.im * factor}; }
inline C over(C z, f64 divisor) { return {z.re / divisor, z.im / divisor}; }
inline C conjugate(C z) { return {z.re, -z.im}; }
inline C one_plus(C z) { return {1 + z.re, z.im}; }
inline f64 magnitude(C z) { return hypot(z.re, z.im); }
inline f64 squared_magnitude(C z) { return z.re * z.re + z.im * z.im; }

// Swaps the real and imaginary parts, which turns an odd hyperbolic function into its circular counterpart and back.
inline C swapped(C z) { return {z.im, z.re}; }

// Scales by a power of two, so that the squares neither overflow nor lose an exact quotient.
inline C operator/(C a, C b) {
    f64 largest = fmax(fabs(b.re), fabs(b.im));
    if (b.im == 0) return over(a, b.re);
    if (isinf(largest) && isfinite(a.re) && isfinite(a.im)) return {0, 0};
    f64 scale = ldexp(1.0, -greater(-1000, lesser(1000, ilogb(largest))));
    b = scaled(b, scale);
    return over(scaled(a, scale) * conjugate(b), squared_magnitude(b));
}

inline C exp(C z) {
    if (z.im == 0) return {exp(z.re), z.im};
    if (isinf(z.re) && !isfinite(z.im)) return z.re < 0 ? C{0, 0} : C{z.re, undefined<f64>()};
    return scaled({cos(z.im), sin(z.im)}, exp(z.re));
}

inline C expm1(C z) {
    if (fabs(z.re) > 1) return exp(z) - C{1, 0};
    f64 sine = sin(0.5 * z.im);
    return {expm1(z.re) * cos(z.im) - 2 * sine * sine, exp(z.re) * sin(z.im)};
}

inline C exp2(C z) { return scaled({cos(z.im * log(2.0)), sin(z.im * log(2.0))}, exp2(z.re)); }
inline C log(C z) { return {log(magnitude(z)), atan2(z.im, z.re)}; }
inline C log2(C z) { return over(log(z), log(2.0)); }
inline C log10(C z) { return over(log(z), log(10.0)); }

inline C log1p(C z) {
    if (!(squared_magnitude(z) < 0.25)) return log(one_plus(z));
    return {0.5 * log1p(z.re * (2 + z.re) + z.im * z.im), atan2(z.im, 1 + z.re)};
}

inline C pow(C base, C exponent) {
    if (exponent == C{0, 0}) return {1, 0};
    return base == C{0, 0} && exponent.re > 0 ? C{0, 0} : exp(exponent * log(base));
}

inline C log_add_exp(C a, C b) {
    C larger = a.re < b.re ? b : a, smaller = a.re < b.re ? a : b;
    return isinf(larger.re) && smaller == smaller ? larger : larger + log1p(exp(smaller - larger));
}

inline C sqrt(C z) {
    if (isinf(z.im)) return {infinite<f64>(), z.im};
    f64 larger = sqrt(0.5 * fabs(z.re) + 0.5 * magnitude(z));
    f64 smaller = larger == 0 ? 0 : fabs(z.im) / (2 * larger);
    return z.re >= 0 ? C{larger, copysign(smaller, z.im)} : C{smaller, copysign(larger, z.im)};
}

inline C sinh(C z) { return {sinh(z.re) * cos(z.im), cosh(z.re) * sin(z.im)}; }
inline C cosh(C z) { return {cosh(z.re) * cos(z.im), sinh(z.re) * sin(z.im)}; }

inline C tanh(C z) {
    if (fabs(z.re) > 300) return {copysign(1.0, z.re), 0};
    f64 t = tan(z.im), s = sinh(z.re), beta = 1 + t * t;
    return over({beta * cosh(z.re) * s, t}, 1 + beta * s * s);
}

inline C asin(C z) {
    C below = sqrt(one_plus(-z)), above = sqrt(one_plus(z));
    return {atan2(z.re, (below * above).re), asinh((conjugate(below) * above).im)};
}

inline C acos(C z) {
    C below = sqrt(one_plus(-z)), above = sqrt(one_plus(z));
    return {2 * atan2(below.re, above.re), asinh((conjugate(above) * below).im)};
}

inline C acosh(C z) {
    C angle = acos(z);
    return {fabs(angle.im), copysign(angle.re, z.im)};
}

inline C atanh(C z) {
    f64 x = fabs(z.re), y = z.im;
    // The squares below would overflow.
    if (fmax(x, fabs(y)) > 1e150 && z == z) return {copysign((C{1, 0} / z).re, z.re), copysign(PI / 2, y)};
    f64 re = log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    return {copysign(re, z.re), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

inline C sin(C z) { return swapped(sinh(swapped(z))); }
inline C cos(C z) { return conjugate(cosh(swapped(z))); }
inline C tan(C z) { return swapped(tanh(swapped(z))); }
inline C atan(C z) { return swapped(atanh(swapped(z))); }
inline C asinh(C z) { return swapped(asin(swapped(z))); }
