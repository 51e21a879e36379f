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
FUNCTION(Erf, erf(a))
FUNCTION(Erfc, erfc(a))
FUNCTION(Erfinv, erfinv(a))
FUNCTION(Exp, exp(a))
FUNCTION(Exp2, exp2(a))
FUNCTION(Expm1, expm1(a))
FUNCTION(Floor, floor(a))
FUNCTION(Gelu, a * normal_cdf(a))
FUNCTION(GeluTanh, a * sigmoid(gelu_cubic(a)))
FUNCTION(Hardsigmoid, hardsigmoid(a))
FUNCTION(Hardswish, a * hardsigmoid(a))
FUNCTION(Lgamma, lgamma(f64(a)))
FUNCTION(Log, log(a))
FUNCTION(Log10, log10(a))
FUNCTION(Log1p, log1p(a))
FUNCTION(Log2, log2(a))
FUNCTION(Logit, log(a / (1 - a)))
FUNCTION(LogSigmoid, -softplus(-a))
FUNCTION(Mish, a * tanh(softplus(a)))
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
FUNCTION(Ge, a >= b)
FUNCTION(GeluGrad, a * fma(b, normal_density(b), normal_cdf(b)))
FUNCTION(GeluTanhGrad, a * gelu_tanh_slope(b))
FUNCTION(Gt, a > b)
FUNCTION(HardsigmoidGrad, fabs(b) < 3 ? a / 6 : T(0))
FUNCTION(HardswishGrad, b <= -3 ? T(0) : b >= 3 ? a : a * (b / 3 + T(0.5)))
FUNCTION(Huber, within(a, -b, b) * (a - within(a, -b, b) / 2))
FUNCTION(Hypot, hypot(a, b))
FUNCTION(Le, a <= b)
FUNCTION(LogAddExp, log_add_exp(a, b))
FUNCTION(LogSigmoidGrad, a * sigmoid(-b))
FUNCTION(Lt, a < b)
FUNCTION(Maximum, greater(a, b))
FUNCTION(Minimum, lesser(a, b))
FUNCTION(MishGrad, a * mish_slope(b))
FUNCTION(Mul, times(a, b))
FUNCTION(Ne, a != b)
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
FUNCTION(Xlogy, a == 0 && b == b ? T(0) : a * log(b))

FUNCTION(AddProduct, plus(a, times(b, c)))
FUNCTION(BceWithLogitsGrad, a * ((1 - c) * sigmoid(b) - c * sigmoid(-b)))
FUNCTION(CeluGrad, a * (b > 0 ? 1 : exp(b / c)))
FUNCTION(Clamp, within(a, b, c))
FUNCTION(EluGrad, a * (b > 0 ? 1 : c * exp(b)))
FUNCTION(HuberGrad, a * within(b, -c, c))
FUNCTION(Leak, b > 0 ? a : a * c)
FUNCTION(Lerp, interpolate(a, b, c))
FUNCTION(MulScaled, a * (b * c))
FUNCTION(Replace, cast<bool>(b) ? c : a)
FUNCTION(RoundScaled, round_scaled(a, b, c))
FUNCTION(Softplus, a * b > c ? a : softplus(a * b) / b)
FUNCTION(SoftplusGrad, b > c ? a : a * sigmoid(b))

// Adjacent elements that are loaded or stored by one or a few vector instructions.
template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Pack {
    T of[WIDTH];
};

// An operand: elements of type `Stored`, rounded to `Via` as they are read, or `number` if `elements` is null.
template <class Stored, class Via> struct Input {
    const Stored* elements;
    Immediate number;

    template <class T, int WIDTH> Pack<T, WIDTH> read(i64 offset, bool repeats) const {
        Pack<T, WIDTH> values;
        if (!elements || repeats) {
            T value = elements ? cast<T>(cast<Via>(elements[offset])) : from_bits<T>(number);
            for (T& each : values.of) each = value;
        } else {
            auto stored = *reinterpret_cast<const Pack<Stored, WIDTH>*>(elements + offset);
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) values.of[lane] = cast<T>(cast<Via>(stored.of[lane]));
        }
        return values;
    }
};

// A placeholder for an operand that the function does not have.
struct Absent : Input<bool, bool> {
    template <class T, int WIDTH> Pack<T, WIDTH> read(i64, bool) const { return {}; }
};

// Each position of the walk is a pack of `WIDTH` elements. The output may be the first input.
template <class Function, class T, class Index, int WIDTH, class Out, class A, class B, class Third> struct Map {
    Out* out;
    A first;
    B second;
    Third third;
    Walk<Index, 4> walk;

    void run() const {
        if (thread_number() >= walk.count) return;
        auto at = walk.at(thread_number());
        const i64* steps = walk.dims[0].strides;
        auto a = first.template read<T, WIDTH>(at.of[1], WIDTH > 1 && steps[1] == 0);
        auto b = second.template read<T, WIDTH>(at.of[2], WIDTH > 1 && steps[2] == 0);
        auto c = third.template read<T, WIDTH>(at.of[3], WIDTH > 1 && steps[3] == 0);
        Pack<Out, WIDTH> results;
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) {
            results.of[lane] = cast<Out>(Function::of(a.of[lane], b.of[lane], c.of[lane]));
        }
        *reinterpret_cast<Pack<Out, WIDTH>*>(out + at.of[0]) = results;
    }
};

struct Require {
    const bool* holds;
    Alarm alarm;

    void run() const {
        if (thread_number() == 0 && !*holds) alarm.raise(0, 0);
    }
};
