// Elementwise kernels: a function for each variant of `Pointwise`, and the kernel that applies one.

#define FUNCTION(Name, body) \
    struct Name { \
        template <class T> static auto of(T a, T b, T c) { return body; } \
    };

FUNCTION(Copy, a)
FUNCTION(Abs, absolute(a))
FUNCTION(Acos, acos(a))
FUNCTION(Acosh, acosh(a))
FUNCTION(Asin, asin(a))
FUNCTION(Asinh, asinh(a))
FUNCTION(Atan, atan(a))
FUNCTION(Atanh, atanh(a))
FUNCTION(BitwiseNot, inverted(a))
FUNCTION(Ceil, ceil(a))
FUNCTION(Conj, conjugate(a))
FUNCTION(Cos, cos(a))
FUNCTION(Cosh, cosh(a))
FUNCTION(Entr, a < 0 ? -infinite<T>() : a == 0 ? T(0) : -a * log(a))
FUNCTION(Erf, erf(a))
FUNCTION(Erfc, erfc(a))
FUNCTION(Erfcx, erfcx(a))
FUNCTION(Erfinv, erfinv(a))
FUNCTION(Exp, exp(a))
FUNCTION(Exp2, exp2(a))
FUNCTION(Expm1, expm1(a))
FUNCTION(Exponent, a != 0 && isfinite(a) ? ilogb(f64(a)) + 1 : 0)
FUNCTION(Floor, floor(a))
FUNCTION(Gelu, a * normal_cdf(a))
FUNCTION(GeluTanh, a * sigmoid(gelu_cubic(a)))
FUNCTION(Hardsigmoid, hardsigmoid(a))
FUNCTION(Hardswish, a * hardsigmoid(a))
FUNCTION(I0, bessel(0, a))
FUNCTION(I0e, scaled_bessel(0, a))
FUNCTION(I1, bessel(1, a))
FUNCTION(I1e, scaled_bessel(1, a))
FUNCTION(Lgamma, lgamma(f64(a)))
FUNCTION(Log, log(a))
FUNCTION(Log10, log10(a))
FUNCTION(Log1p, log1p(a))
FUNCTION(Log2, log2(a))
FUNCTION(Logit, log(a / (1 - a)))
FUNCTION(LogNdtr, log_normal_cdf(a))
FUNCTION(LogSigmoid, -softplus(-a))
FUNCTION(Mantissa, ldexp(f64(a), -Exponent::of(a, b, c)))
FUNCTION(Mish, a * tanh(softplus(a)))
FUNCTION(Ndtr, normal_cdf(a))
FUNCTION(Ndtri, normcdfinv(a))
FUNCTION(Neg, negated(a))
FUNCTION(Reciprocal, cast<T>(1) / a)
FUNCTION(Relu, a <= T(0) ? T(0) : a)
FUNCTION(Round, rint(a))
FUNCTION(Rsqrt, cast<T>(1) / sqrt(a))
FUNCTION(Selu, T(SELU_SCALE) * (a > 0 ? a : T(SELU_ALPHA) * expm1(a)))
FUNCTION(Sgn, sign(a))
FUNCTION(Sigmoid, sigmoid(a))
FUNCTION(Silu, a * sigmoid(a))
FUNCTION(Sin, sin(a))
FUNCTION(Sinh, sinh(a))
FUNCTION(Sqrt, sqrt(a))
FUNCTION(Square, times(a, a))
FUNCTION(Tan, tan(a))
FUNCTION(Tanh, tanh(a))
FUNCTION(Trunc, trunc(a))

FUNCTION(AbsGrad, a * T((b > 0) - (b < 0)))
FUNCTION(Add, plus(a, b))
FUNCTION(Atan2, atan2(a, b))
FUNCTION(BceWithLogits, softplus(-fabs(a)) + a * (a > 0 ? 1 - b : -b))
FUNCTION(BitwiseAnd, T(a & b))
FUNCTION(BitwiseOr, T(a | b))
FUNCTION(BitwiseXor, T(a ^ b))
FUNCTION(Celu, a > 0 ? a : b * expm1(a / b))
FUNCTION(Copysign, copysign(a, b))
FUNCTION(Div, a / b)
FUNCTION(Elu, a > 0 ? a : b * expm1(a))
FUNCTION(Eq, a == b)
FUNCTION(FloorDivide, floored_quotient(a, b))
FUNCTION(Fmax, a < b || a != a ? b : a)
FUNCTION(Fmin, b < a || a != a ? b : a)
FUNCTION(Fmod, truncated_rest(a, b))
FUNCTION(GammaDraw, ElementStream(b).gamma(a))
FUNCTION(GammaDrawSlope, gamma_slope(a, b))
FUNCTION(Gcd, T(gcd(unsigned_magnitude(a), unsigned_magnitude(b))))
FUNCTION(Ge, a >= b)
FUNCTION(GeluGrad, a * fma(b, normal_density(b), normal_cdf(b)))
FUNCTION(GeluTanhGrad, a * gelu_tanh_slope(b))
FUNCTION(Gt, a > b)
FUNCTION(HardsigmoidGrad, fabs(b) < 3 ? a / 6 : T(0))
FUNCTION(HardswishGrad, b <= -3 ? T(0) : b >= 3 ? a : a * (b / 3 + T(0.5)))
FUNCTION(Heaviside, a == T(0) ? b : T(a > T(0)))
FUNCTION(Huber, within(a, -b, b) * (a - within(a, -b, b) / 2))
FUNCTION(Hypot, hypot(a, b))
FUNCTION(Igamma, incomplete_gamma(b, a, false))
FUNCTION(Igammac, incomplete_gamma(b, a, true))
FUNCTION(Lcm, absolute(T(lcm(unsigned_magnitude(a), unsigned_magnitude(b)))))
FUNCTION(Ldexp, times_power_of_two(a, b))
FUNCTION(Le, a <= b)
FUNCTION(LogAddExp, log_add_exp(a, b))
FUNCTION(LogAddExp2, greater(a, b) + log1p(exp2(-gap(a, b))) * T(1.44269504088896340736))
FUNCTION(LogSigmoidGrad, a * sigmoid(-b))
FUNCTION(Lt, a < b)
FUNCTION(Maximum, greater(a, b))
FUNCTION(Minimum, lesser(a, b))
FUNCTION(MishGrad, a * mish_slope(b))
FUNCTION(Mul, times(a, b))
FUNCTION(Ne, a != b)
FUNCTION(PoissonDraw, ElementStream(b).poisson(a))
FUNCTION(Polygamma, polygamma(int(b), a))
FUNCTION(Pow, power(a, b))
FUNCTION(ReluGrad, b <= T(0) ? T(0) : a)
FUNCTION(Relu6Grad, b > 0 && b < 6 ? a : T(0))
FUNCTION(Remainder, floored_rest(a, b))
FUNCTION(SeluGrad, a * T(SELU_SCALE) * (b > 0 ? 1 : T(SELU_ALPHA) * exp(b)))
FUNCTION(ShiftLeft, is_shift(b) ? T(Wrapping<T>(a) << b) : T(0))
FUNCTION(ShiftRight, is_shift(b) ? a >> b : a < 0 ? T(-1) : T(0))
FUNCTION(SigmoidGrad, a * (cast<T>(1) - b) * b)
FUNCTION(SiluGrad, a * gate_slope(b, b, T(1)))
FUNCTION(SqrtAbove, a <= b ? T(0) : sqrt(a))
FUNCTION(SqrtAboveGrad, b == 0 ? T(0) : a / (2 * b))
FUNCTION(Sub, minus(a, b))
FUNCTION(TanhGrad, a * (cast<T>(1) - b) * (cast<T>(1) + b))
FUNCTION(TruncDivide, truncated_quotient(a, b))
FUNCTION(Xlog1py, a == 0 && b == b ? T(0) : a * log1p(b))
FUNCTION(Xlogy, a == 0 && b == b ? T(0) : a * log(b))
FUNCTION(Zeta, zeta(b, a))

FUNCTION(AddProduct, plus(a, times(b, c)))
FUNCTION(BceWithLogitsGrad, a * ((1 - c) * sigmoid(b) - c * sigmoid(-b)))
FUNCTION(BinomialDraw, ElementStream(c).binomial(a, b))
FUNCTION(CeluGrad, a * (b > 0 ? 1 : exp(b / c)))
FUNCTION(Clamp, within(a, b, c))
FUNCTION(EluGrad, a * (b > 0 ? 1 : c * exp(b)))
FUNCTION(Hardshrink, fabs(b) <= c ? T(0) : a)
FUNCTION(HuberGrad, a * within(b, -c, c))
FUNCTION(Leak, b > 0 ? a : a * c)
FUNCTION(Lerp, interpolate(a, b, c))
FUNCTION(MulScaled, a * (b * c))
FUNCTION(Nextafter, next_float(a, b, c))
FUNCTION(Replace, cast<bool>(b) ? c : a)
FUNCTION(RoundScaled, round_scaled(a, b, c))
FUNCTION(Softplus, a * b > c ? a : softplus(a * b) / b)
FUNCTION(SoftplusGrad, b > c ? a : a * sigmoid(b))

// An operand: elements of type `Stored`, rounded to `Via` as they are read, or `number` if `elements` is null.
template <class Stored, class Via> struct Input {
    const Stored* elements;
    Immediate number;

    template <int WIDTH> Pack<Stored, WIDTH> fetch(i64 offset, i64 step) const {
        return elements ? load<WIDTH>(elements + offset, step) : Pack<Stored, WIDTH>{};
    }

    template <class T> T value(Stored element) const {
        return elements ? cast<T>(cast<Via>(element)) : from_bits<T>(number);
    }
};

// A placeholder for an operand that the function does not have.
struct Absent : Input<bool, bool> {
    template <int WIDTH> Pack<bool, WIDTH> fetch(i64, i64) const { return {}; }
    template <class T> T value(bool) const { return {}; }
};

// Each position of the walk is a pack of `WIDTH` elements, and a thread takes `TURNS` of them. It loads them all before
// it computes any. The output may be the first input.
template <class Function, class T, class Index, int WIDTH, int TURNS, class Out, class A, class B, class Third>
struct Map {
    Out* out;
    A first;
    B second;
    Third third;
    Walk<Index, 4> walk;

    void run() const {
        if (position_in<TURNS>(0) >= walk.count) return;
        // A turn past the end loads this thread's first pack again, which no other thread writes.
        auto is_inside = [&](int turn) { return position_in<TURNS>(turn) < walk.count; };
        auto at = several<TURNS>([&](int turn) { return walk.at(position_in<TURNS>(is_inside(turn) ? turn : 0)); });
        auto fetch = [&](const auto& input, int operand) {
            i64 step = walk.dims[0].strides[operand];
            return several<TURNS>([&](int turn) { return input.template fetch<WIDTH>(at.of[turn].of[operand], step); });
        };
        auto a = fetch(first, 1);
        auto b = fetch(second, 2);
        auto c = fetch(third, 3);
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            if (!is_inside(turn)) return;
            store<WIDTH>(out + at.of[turn].of[0], [&](int k) {
                return Function::of(first.template value<T>(a.of[turn][k]), second.template value<T>(b.of[turn][k]),
                                    third.template value<T>(c.of[turn][k]));
            });
        }
    }
};

struct Require {
    const bool* holds;
    Alarm alarm;

    void run() const {
        if (thread_number() == 0 && !*holds) alarm.raise(0, 0);
    }
};
