//! The names and parameters of kernels. They are plain data, so that any back end can compile them.

use crate::{DType, Error, Scalar, error};

/// A function of one element of each operand. The operands are `x`, or `a`, `b` and `c`; `g` is a gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "most are the op of the same name")]
pub enum Pointwise {
    // One operand.
    /// `x`, cast to the output's dtype.
    Copy,
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    BitwiseNot,
    Ceil,
    Conj,
    Cos,
    Cosh,
    /// `-x * log(x)`, or minus infinity below zero.
    Entr,
    Erf,
    Erfc,
    Erfcx,
    Erfinv,
    Exp,
    Exp2,
    Expm1,
    /// The `e` for which `|x| / 2^e` lies in `0.5..1`, or zero where there is none.
    Exponent,
    Floor,
    Gelu,
    /// `gelu` in its approximation by `tanh`.
    GeluTanh,
    Hardsigmoid,
    Hardswish,
    I0,
    I0e,
    I1,
    I1e,
    Lgamma,
    Log,
    Log10,
    Log1p,
    Log2,
    Logit,
    LogNdtr,
    LogSigmoid,
    /// `x / 2^e`, where `e` is its `Exponent`.
    Mantissa,
    Mish,
    Ndtr,
    Ndtri,
    Neg,
    Reciprocal,
    Relu,
    /// To the nearest whole number, ties to even.
    Round,
    Rsqrt,
    Selu,
    /// `x / |x|`, or zero at zero.
    Sgn,
    Sigmoid,
    Silu,
    Sin,
    Sinh,
    Sqrt,
    Square,
    Tan,
    Tanh,
    Trunc,

    // Two operands.
    /// Of `(g, x)`: `g` times the sign of `x`.
    AbsGrad,
    Add,
    Atan2,
    /// The binary cross-entropy of the logit `a` and the target `b`.
    BceWithLogits,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    /// `a` where it is positive, else `b * expm1(a / b)`.
    Celu,
    Copysign,
    Div,
    /// `a` where it is positive, else `b * expm1(a)`.
    Elu,
    Eq,
    FloorDivide,
    Fmax,
    Fmin,
    Fmod,
    /// A gamma draw of concentration `a` and rate one, from a stream that the bits of `b` seed.
    GammaDraw,
    /// The derivative of the gamma draw `b` by its concentration `a`, at a fixed quantile.
    GammaDrawSlope,
    Gcd,
    Ge,
    /// Of `(g, x)`: `g` times the derivative of `Gelu`.
    GeluGrad,
    /// Of `(g, x)`: `g` times the derivative of `GeluTanh`.
    GeluTanhGrad,
    Gt,
    /// Of `(g, x)`: `g` times the derivative of `Hardsigmoid`.
    HardsigmoidGrad,
    /// Of `(g, x)`: `g` times the derivative of `Hardswish`.
    HardswishGrad,
    Heaviside,
    /// `a * a / 2` where `|a| < b`, and from there on a line of slope `b`.
    Huber,
    Hypot,
    /// The regularised lower incomplete gamma function at `a`, of order `b`.
    Igamma,
    /// One minus `Igamma`.
    Igammac,
    Lcm,
    Ldexp,
    Le,
    LogAddExp,
    LogAddExp2,
    /// Of `(g, x)`: `g` times the derivative of `LogSigmoid`.
    LogSigmoidGrad,
    Lt,
    Maximum,
    Minimum,
    /// Of `(g, x)`: `g` times the derivative of `Mish`.
    MishGrad,
    Mul,
    Ne,
    /// A Poisson draw of rate `a`, from a stream that the bits of `b` seed.
    PoissonDraw,
    /// The derivative of digamma at `a` whose order is the whole number `b`.
    Polygamma,
    Pow,
    /// Of `(g, y)`: `g` where `y > 0` or is NaN, else zero.
    ReluGrad,
    /// Of `(g, y)`: `g` where `0 < y < 6`, else zero.
    Relu6Grad,
    Remainder,
    /// Of `(g, x)`: `g` times the derivative of `Selu`.
    SeluGrad,
    ShiftLeft,
    ShiftRight,
    /// Of `(g, y)`: `g * y * (1 - y)`.
    SigmoidGrad,
    /// Of `(g, x)`: `g` times the derivative of `Silu`.
    SiluGrad,
    /// The square root of `a`, or zero where `a <= b`.
    SqrtAbove,
    /// Of `(g, y)`: `g / (2 * y)`, or zero where `y` is zero.
    SqrtAboveGrad,
    Sub,
    /// Of `(g, y)`: `g * (1 - y * y)`.
    TanhGrad,
    TruncDivide,
    Xlog1py,
    Xlogy,
    /// Hurwitz's zeta function: the sum of `(a + k)^-b` over `k >= 0`.
    Zeta,

    // Three operands.
    /// `a + b * c`
    AddProduct,
    /// `a` times the derivative of `BceWithLogits` at `(b, c)`, by the logit.
    BceWithLogitsGrad,
    /// The successes in `a` trials of probability `b`, from a stream that the bits of `c` seed.
    BinomialDraw,
    /// `a` times the derivative of `Celu` at `(b, c)`.
    CeluGrad,
    /// `min(max(a, b), c)`
    Clamp,
    /// `a` times the derivative of `Elu` at `(b, c)`.
    EluGrad,
    /// Zero where `|b| <= c`, else `a`.
    Hardshrink,
    /// `a` times the derivative of `Huber` at `(b, c)`.
    HuberGrad,
    /// `a` where `b` is positive, else `a * c`.
    Leak,
    /// `a + c * (b - a)`
    Lerp,
    /// `a * (b * c)`
    MulScaled,
    /// The neighbour of `a` toward `b`, in the float format with `c` significant bits.
    Nextafter,
    /// `c` where `b` is true, else `a`. The operand `b` is `bool`.
    Replace,
    /// `round(a * b / c) * c / b`, or `a` if that overflows.
    RoundScaled,
    /// `a` where `a * b > c`, else `log(1 + exp(a * b)) / b`.
    Softplus,
    /// `a` where `b > c`, else `a * sigmoid(b)`.
    SoftplusGrad,
}

/// `[p, q]` such that [`Pointwise::GeluTanh`] is `x * sigmoid(p * x + q * x³)`.
pub const GELU_TANH: [f64; 2] = {
    let linear = std::f64::consts::SQRT_2 * std::f64::consts::FRAC_2_SQRT_PI;
    [linear, 0.044715 * linear]
};

/// The message of a kernel that [`divides`](Pointwise::divides) by zero.
pub const ZERO_DIVISOR: &str = "integer division by zero";

/// How many values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum; for `bool`, whether any is true.
    Sum,
    /// The product; for `bool`, whether all are true.
    Prod,
    /// The greatest, or NaN if there is one.
    Max,
    /// The least, or NaN if there is one.
    Min,
}

/// The coefficients of `out = beta * out + alpha * a @ b`. With a `beta` of zero, `out` is not read.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// Scales the product.
    pub alpha: Scalar,
    /// Scales the output's previous contents.
    pub beta: Scalar,
}

impl Product {
    /// `out = a @ b`
    pub const PLAIN: Self = Self { alpha: Scalar::Int(1), beta: Scalar::Int(0) };
    /// `out += a @ b`
    pub const ADDED: Self = Self { alpha: Scalar::Int(1), beta: Scalar::Int(1) };
}

/// The indices along one dim of a gather or scatter.
#[derive(Clone, Copy)]
pub struct IndexedDim<'a> {
    /// Integers. They broadcast to the shape of the elements that are picked.
    pub indices: &'a crate::Array,
    /// The size of the dim.
    pub size: usize,
    /// The stride of the dim.
    pub stride: isize,
    /// Whether a negative index counts from the end. If not, it is refused.
    pub wraps: bool,
}

/// What to draw random numbers from.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// Floats in `low..high`.
    Uniform {
        /// The least value.
        low: f64,
        /// The bound, which is never drawn.
        high: f64,
    },
    /// The normal distribution.
    Normal {
        /// The mean.
        mean: f64,
        /// The standard deviation.
        std: f64,
    },
    /// The exponential distribution. Zero is never drawn.
    Exponential {
        /// One over the mean.
        rate: f64,
    },
    /// `value` with probability `p`, else zero.
    Bernoulli {
        /// The probability.
        p: f64,
        /// The value of a success.
        value: f64,
    },
    /// Integers in `low..=high`.
    Integers {
        /// The least value.
        low: i128,
        /// The greatest value.
        high: i128,
    },
}

/// Names one draw of one generator. Equal keys give equal numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RandomKey {
    /// The generator's seed.
    pub seed: u64,
    /// The number of draws that the generator made before this one.
    pub draw: u64,
}

impl Pointwise {
    /// The dtype of the result when the operands are promoted to `dtype`.
    #[inline]
    pub fn output(self, dtype: DType) -> DType {
        match self {
            Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge => DType::Bool,
            Self::Abs => crate::dtype::real(dtype),
            _ => dtype,
        }
    }

    /// Whether a 0-d operand is rounded to a 16-bit dtype first, so that `x.eq(0.1)` finds the `f16` nearest to 0.1.
    /// Other kernels use it in `f32`, so that `x.mul(1e-9)` does not multiply by zero.
    #[inline]
    pub fn rounds_scalars(self) -> bool {
        use Pointwise::*;
        matches!(self, Eq | Ne | Lt | Le | Gt | Ge | Fmod | Remainder | Nextafter)
    }

    /// Whether the kernel refuses an integer second operand of zero.
    #[inline]
    pub fn divides(self) -> bool {
        matches!(self, Self::FloorDivide | Self::TruncDivide | Self::Remainder | Self::Fmod)
    }
}

/// A kind of invalid data that a kernel can detect. [`error`](Self::error) turns it into an [`Error`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "their messages tell")]
pub enum BadData {
    Index,
    UnsignedIndex,
    Class,
    InputLength,
    TargetLength,
    Label,
    TotalLength,
}

impl BadData {
    /// Every kind, in order.
    pub const ALL: [Self; 7] = {
        use BadData::*;
        [Index, UnsignedIndex, Class, InputLength, TargetLength, Label, TotalLength]
    };

    /// The error for a `value` that violates `limit`.
    pub fn error(self, value: i64, limit: i64) -> Error {
        match self {
            Self::Index => error!(Index, "index {value} is out of range for a dim of size {limit}"),
            Self::UnsignedIndex => error!(Index, "index {} is out of range for a dim of size {limit}", value as u64),
            Self::Class => error!(Index, "the target {value} is out of range for {limit} classes"),
            Self::InputLength => error!(Value, "the input length {value} is not in 0..={limit}"),
            Self::TargetLength => error!(Value, "the target length {value} is not in 0..={limit}"),
            Self::Label => error!(Index, "the target {value} must be one of the {limit} classes, and not the blank"),
            Self::TotalLength => error!(Value, "the target lengths add up to {value}, not {limit}"),
        }
    }
}
