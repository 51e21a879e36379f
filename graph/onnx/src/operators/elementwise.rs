//! Arithmetic, logic, activations and casts.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] = &[
    op("BitShift", "x amount", shift),
    op("Shrink", "x", shrink),
    op("Swish", "x", |node| {
        node.or("alpha", 1.0).and_then(|alpha| one(move |x| x[0].mul(alpha)?.sigmoid()?.mul(&x[0])))
    }),
    op("ThresholdedRelu", "x", |node| {
        node.or("alpha", 1.0).and_then(|alpha| one(move |x| x[0].gt(alpha)?.where_cond(&x[0], 0)))
    }),
    op("Abs", "x", |_| unary(Tensor::abs)),
    op("Acos", "x", |_| unary(Tensor::acos)),
    op("Acosh", "x", |_| unary(Tensor::acosh)),
    op("Asin", "x", |_| unary(Tensor::asin)),
    op("Asinh", "x", |_| unary(Tensor::asinh)),
    op("Atan", "x", |_| unary(Tensor::atan)),
    op("Atanh", "x", |_| unary(Tensor::atanh)),
    op("BitwiseNot", "x", |_| unary(Tensor::bitwise_not)),
    op("Ceil", "x", |_| unary(Tensor::ceil)),
    op("Cos", "x", |_| unary(Tensor::cos)),
    op("Cosh", "x", |_| unary(Tensor::cosh)),
    op("Erf", "x", |_| unary(|x| x.erf()?.to(x.dtype()))),
    op("Exp", "x", |_| unary(Tensor::exp)),
    op("Floor", "x", |_| unary(Tensor::floor)),
    op("HardSwish", "x", |_| unary(Tensor::hardswish)),
    op("Identity", "x", |_| unary(|x| Ok(x.clone()))),
    op("IsNaN", "x", |_| unary(Tensor::isnan)),
    op("Log", "x", |_| unary(Tensor::log)),
    op("Mish", "x", |_| unary(Tensor::mish)),
    op("Neg", "x", |_| unary(Tensor::neg)),
    op("Not", "x", |_| unary(Tensor::logical_not)),
    op("Reciprocal", "x", |_| unary(Tensor::reciprocal)),
    op("Relu", "x", |_| unary(Tensor::relu)),
    op("Round", "x", |_| unary(Tensor::round)),
    op("Sigmoid", "x", |_| unary(Tensor::sigmoid)),
    op("Sign", "x", |_| unary(|x| x.isnan()?.where_cond(x, x.sign()?))),
    op("Sin", "x", |_| unary(Tensor::sin)),
    op("Sinh", "x", |_| unary(Tensor::sinh)),
    op("Softplus", "x", |_| unary(Tensor::softplus)),
    op("Softsign", "x", |_| unary(Tensor::softsign)),
    op("Sqrt", "x", |_| unary(Tensor::sqrt)),
    op("Tan", "x", |_| unary(Tensor::tan)),
    op("Tanh", "x", |_| unary(Tensor::tanh)),
    op("Add", "a b", |node| binary(node, |a, b| a.add(b))),
    op("And", "a b", |node| binary(node, |a, b| a.logical_and(b))),
    op("BitwiseAnd", "a b", |node| binary(node, |a, b| a.bitwise_and(b))),
    op("BitwiseOr", "a b", |node| binary(node, |a, b| a.bitwise_or(b))),
    op("BitwiseXor", "a b", |node| binary(node, |a, b| a.bitwise_xor(b))),
    op("Div", "a b", |node| binary(node, divide)),
    op("Equal", "a b", |node| binary(node, |a, b| a.eq(b))),
    op("Greater", "a b", |node| binary(node, |a, b| a.gt(b))),
    op("GreaterOrEqual", "a b", |node| binary(node, |a, b| a.ge(b))),
    op("Less", "a b", |node| binary(node, |a, b| a.lt(b))),
    op("LessOrEqual", "a b", |node| binary(node, |a, b| a.le(b))),
    op("Mul", "a b", |node| binary(node, |a, b| a.mul(b))),
    op("Or", "a b", |node| binary(node, |a, b| a.logical_or(b))),
    op("Sub", "a b", |node| binary(node, |a, b| a.sub(b))),
    op("Xor", "a b", |node| binary(node, |a, b| a.logical_xor(b))),
    op("Mod", "a b", modulo),
    op("Pow", "base #exponent", power),
    op("Max", "x*", |_| one(|x| Tensor::max_of(x.all()))),
    op("Mean", "x*", |_| one(|x| Tensor::mean_of(x.all()))),
    op("Min", "x*", |_| one(|x| Tensor::min_of(x.all()))),
    op("Sum", "x*", |_| one(|x| Tensor::sum_of(x.all()))),
    op("Where", "condition x y", |_| one(|x| x[0].where_cond(&x[1], &x[2]))),
    op("Clip", "x #min? #max?", clip),
    op("IsInf", "x", is_infinite),
    op("Cast", "x", cast),
    op("CastLike", "x #model", |node| ignore_rounding(node, one(|x| x[0].to(x[1].dtype())))),
    op("Celu", "x", |node| with_alpha(node, 1.0, |x, alpha| x.celu_with(EluOptions::new().alpha(alpha)))),
    op("Elu", "x", |node| with_alpha(node, 1.0, |x, alpha| x.elu_with(EluOptions::new().alpha(alpha)))),
    op("LeakyRelu", "x", |node| with_alpha(node, 0.01, leaky_relu)),
    op("Gelu", "x", gelu),
    op("HardSigmoid", "x", hard_sigmoid),
    op("PRelu", "x slope", prelu),
    op("Selu", "x", selu),
];

fn unary(function: fn(&Tensor) -> Result<Tensor>) -> Result<Run> {
    one(move |x| function(&x[0]))
}

/// `b` with dims of size one at its end, so that its first dim meets dim `first` of `a`.
fn aligned(a: &Tensor, b: &Tensor, first: usize) -> Result<Tensor> {
    (first + b.ndim()..a.ndim()).try_fold(b.clone(), |b, _| b.unsqueeze(-1))
}

/// Before opset 7, the second operand could be lined up with any dims of the first.
fn binary(node: &mut Attributes, function: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Run> {
    let legacy = if node.version < 7 { (node.or("broadcast", false)?, node.get("axis")?) } else { (false, None) };
    one(move |x| match legacy {
        (true, Some(first)) => function(&x[0], &aligned(&x[0], &x[1], axis(first, x[0].ndim())?)?),
        _ => function(&x[0], &x[1]),
    })
}

fn divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype().is_integer() { a.div_with(b, DivOptions::new().rounding_mode(RoundingMode::Trunc)) } else { a.div(b) }
}

fn modulo(node: &mut Attributes) -> Result<Run> {
    if node.or("fmod", false)? { binary(node, |a, b| a.fmod(b)) } else { binary(node, |a, b| a.remainder(b)) }
}

/// The result has the dtype of the base, whatever that of the exponent.
fn power(node: &mut Attributes) -> Result<Run> {
    fn general(base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
        let dtype = match base.dtype() {
            own if own.is_float() => dtype::widened(own),
            _ if exponent.dtype().is_float() => DType::F64,
            _ => DType::I64,
        };
        base.to(dtype)?.pow(exponent.to(dtype)?)?.to(base.dtype())
    }
    let (number, general) = (node.number(1), binary(node, general)?);
    // A scalar exponent can use the fast kernels for squares and roots.
    many(move |x| match number {
        Some(exponent) if x[0].dtype().is_float() => Ok(vec![x[0].pow(exponent)?]),
        _ => general(x),
    })
}

fn clip(node: &mut Attributes) -> Result<Run> {
    if node.version < 11 {
        ensure!(!node.has_input(1) && !node.has_input(2), Value, "the bounds are attributes before opset 11");
        let (min, max): (f64, f64) = (node.or("min", f32::MIN.into())?, node.or("max", f32::MAX.into())?);
        return one(move |x| x[0].clamp(min, max));
    }
    one(|x| match (x.get(1), x.get(2)) {
        (Some(min), Some(max)) => x[0].clamp(min.reshape(())?, max.reshape(())?),
        (Some(min), None) => x[0].clamp_min(min.reshape(())?),
        (None, Some(max)) => x[0].clamp_max(max.reshape(())?),
        (None, None) => Ok(x[0].clone()),
    })
}

fn is_infinite(node: &mut Attributes) -> Result<Run> {
    let signs = (node.or("detect_negative", true)?, node.or("detect_positive", true)?);
    one(move |x| match signs {
        (true, true) => x[0].isinf(),
        (true, false) => x[0].eq(f64::NEG_INFINITY),
        (false, true) => x[0].eq(f64::INFINITY),
        (false, false) => Tensor::zeros(x[0].shape(), (DType::Bool, x[0].device())),
    })
}

/// These attributes concern floats of 8 bits or fewer.
fn ignore_rounding(node: &mut Attributes, run: Result<Run>) -> Result<Run> {
    node.ignore(&["saturate", "round_mode"]);
    run
}

fn cast(node: &mut Attributes) -> Result<Run> {
    let dtype = crate::tensors::dtype_of(node.required("to")?)?;
    ignore_rounding(node, one(move |x| x[0].to(dtype)))
}

fn with_alpha(node: &mut Attributes, default: f64, function: fn(&Tensor, f64) -> Result<Tensor>) -> Result<Run> {
    let alpha = node.or("alpha", default)?;
    one(move |x| function(&x[0], alpha))
}

fn leaky_relu(x: &Tensor, slope: f64) -> Result<Tensor> {
    x.leaky_relu_with(LeakyReluOptions::new().negative_slope(slope))
}

fn gelu(node: &mut Attributes) -> Result<Run> {
    let kind = node.choice("approximate", &[("none", GeluApproximation::None), ("tanh", GeluApproximation::Tanh)])?;
    one(move |x| x[0].gelu_with(GeluOptions::new().approximate(kind)))
}

fn hard_sigmoid(node: &mut Attributes) -> Result<Run> {
    let (alpha, beta) = (node.or("alpha", 0.2)?, node.or("beta", 0.5)?);
    one(move |x| x[0].mul(alpha)?.add(beta)?.clamp(0, 1))
}

/// Before opset 7, a vector of slopes ran along the channels.
fn prelu(node: &mut Attributes) -> Result<Run> {
    let by_channel = node.version < 7;
    one(move |x| {
        let slope = if by_channel && x[1].ndim() == 1 { aligned(&x[0], &x[1], 1)? } else { x[1].clone() };
        x[0].gt(0)?.where_cond(&x[0], x[0].mul(slope)?)
    })
}

fn selu(node: &mut Attributes) -> Result<Run> {
    let (alpha, gamma) = (node.or("alpha", 1.673_263_2_f32.into())?, node.or("gamma", f64::from(1.050_701_f32))?);
    one(move |x| x[0].elu_with(EluOptions::new().alpha(alpha))?.mul(gamma))
}

fn shift(node: &mut Attributes) -> Result<Run> {
    match node.required::<String>("direction")?.as_str() {
        "LEFT" => one(|x| x[0].bitwise_left_shift(&x[1])),
        "RIGHT" => one(|x| x[0].bitwise_right_shift(&x[1])),
        other => bail!(Value, "its direction `{other}` is not supported"),
    }
}

fn shrink(node: &mut Attributes) -> Result<Run> {
    let (bias, bound) = (node.or("bias", 0.0)?, node.or("lambd", 0.5)?);
    one(move |x| {
        x[0].lt(-bound)?.where_cond(x[0].add(bias)?, x[0].gt(bound)?.where_cond(x[0].sub(bias)?, 0)?)?.to(x[0].dtype())
    })
}
