//! Elementwise kernels as nodes.

use super::builder::{Wire, attributes, compute_dtype};
use super::traced::Call;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LN_10};
use wengert_core::kernel::Pointwise;
use wengert_core::{DType, dtype};
use wengert_ops::dispatch::OpKind;

pub(super) fn translate<'a>(call: &Call<'a>) -> Option<Wire<'a>> {
    let &OpKind::Map { kernel, dtype, .. } = call.kind else { return None };
    let logical = match kernel {
        _ if dtype != DType::Bool => None,
        Pointwise::BitwiseNot => Some("Not"),
        Pointwise::Mul | Pointwise::Minimum | Pointwise::BitwiseAnd => Some("And"),
        Pointwise::Add | Pointwise::Maximum | Pointwise::BitwiseOr => Some("Or"),
        Pointwise::Ne | Pointwise::BitwiseXor => Some("Xor"),
        _ => None,
    };
    let in_dtype = |dtype| call.inputs.iter().map(|input| input.to(dtype)).collect::<Vec<_>>();
    if kernel == Pointwise::Replace {
        let [kept, mask, new] = [0, 1, 2].map(|input| call.inputs[input]);
        let wide = if dtype.is_integer() { compute_dtype(dtype) } else { dtype };
        return Some(mask.where_cond(new.to(wide), kept.to(wide)).to(dtype));
    }
    if let (Some(name), [first, others @ ..]) = (logical, &in_dtype(dtype)[..]) {
        return Some(first.op(name, others));
    }
    let wide = compute_dtype(dtype);
    let operands =
        if kernel.rounds_scalars() { in_dtype(dtype).iter().map(|x| x.to(wide)).collect() } else { in_dtype(wide) };
    let result = match operands[..] {
        [x] => unary(kernel, x),
        [a, b] => binary(kernel, a, b),
        [a, b, c] if kernel == Pointwise::Clamp && call.shapes[1..].iter().all(|shape| shape.is_empty()) => {
            Some(a.op("Clip", &[b, c]))
        }
        [a, b, c] => ternary(kernel, a, b, c),
        _ => None,
    };
    Some(result?.to(kernel.output(dtype)))
}

fn unary(kernel: Pointwise, x: Wire) -> Option<Wire> {
    use Pointwise::*;
    let (op, one) = (|name| x.op(name, &[]), || x.number(1));
    Some(match kernel {
        Copy | Conj => x,
        Ceil | Floor | Round | Trunc if x.dtype.is_integer() => x,
        Relu if x.dtype.is_integer() => x.op("Max", &[x.number(0)]),
        Neg if dtype::is_unsigned(x.dtype) => x.number(0).sub(x),
        Abs | Acos | Acosh | Asin | Asinh | Atan | Atanh | BitwiseNot | Ceil | Cos | Cosh | Erf | Exp | Floor
        | Gelu | Log | Mish | Neg | Reciprocal | Relu | Round | Selu | Sigmoid | Sin | Sinh | Sqrt | Tan | Tanh => {
            x.op(&format!("{kernel:?}"), &[])
        }
        Erfc => one().sub(op("Erf")),
        Entr => x.compare("Less", x.number(0)).where_cond(x.number(f64::NEG_INFINITY), binary(Xlogy, op("Neg"), x)?),
        Ndtr => x.scaled(FRAC_1_SQRT_2).op("Erf", &[]).add(one()).scaled(0.5),
        Exp2 => x.number(2).op("Pow", &[x]),
        // These formulas for `Expm1` and `Log1p` stay accurate near zero. Runtimes lack `Atanh` in `f64`.
        Expm1 if x.dtype == DType::F32 => x.scaled(0.5).op("Tanh", &[]).mul(op("Exp").add(one())),
        GeluTanh => x.op_with("Gelu", &[], attributes![approximate = "tanh".to_owned()]),
        Hardsigmoid => x.op_with("HardSigmoid", &[], attributes![alpha = 1.0 / 6.0, beta = 0.5]),
        Hardswish => op("HardSwish"),
        Expm1 => op("Exp").sub(one()),
        Log10 => op("Log").div(x.number(LN_10)),
        Log1p if x.dtype == DType::F32 => {
            let near_zero = x.div(x.add(x.number(2))).op("Atanh", &[]).scaled(2);
            op("Abs").compare("Less", x.number(0.5)).where_cond(near_zero, x.add(one()).op("Log", &[]))
        }
        Log1p => x.add(one()).op("Log", &[]),
        Log2 => op("Log").div(x.number(LN_2)),
        Logit => x.div(one().sub(x)).op("Log", &[]),
        LogSigmoid => op("Neg").op("Softplus", &[]).op("Neg", &[]),
        Rsqrt => op("Sqrt").op("Reciprocal", &[]),
        Sgn => op("Sign"),
        Silu => x.mul(op("Sigmoid")),
        Square => x.mul(x),
        Trunc => op("Abs").op("Floor", &[]).mul(op("Sign")),
        _ => return None,
    })
}

fn binary<'a>(kernel: Pointwise, a: Wire<'a>, b: Wire<'a>) -> Option<Wire<'a>> {
    use Pointwise::*;
    let (op, zero, whole) = (|name| a.op(name, &[b]), || a.number(0), a.dtype.is_integer());
    let nan = |x: Wire<'a>| x.op("IsNaN", &[]).with_dtype(DType::Bool);
    Some(match kernel {
        Add | BitwiseAnd | BitwiseOr | BitwiseXor | Div | Mul | Pow | Sub => a.op(&format!("{kernel:?}"), &[b]),
        Eq => a.compare("Equal", b),
        Ne => a.compare("Equal", b).op("Not", &[]),
        Lt => a.compare("Less", b),
        Le => a.compare("LessOrEqual", b),
        Gt => a.compare("Greater", b),
        Ge => a.compare("GreaterOrEqual", b),
        Fmax | Fmin if !whole => {
            nan(a).where_cond(b, nan(b).where_cond(a, op(if kernel == Fmax { "Max" } else { "Min" })))
        }
        Maximum | Fmax => op("Max"),
        Minimum | Fmin => op("Min"),
        Fmod => a.op_with("Mod", &[b], attributes![fmod = true]),
        Remainder if whole => op("Mod"),
        Remainder => {
            let rest = binary(Fmod, a, b)?;
            rest.op("Sign", &[]).mul(b).compare("Less", zero()).where_cond(rest.add(b), rest)
        }
        FloorDivide => {
            let exact = unary(Round, a.sub(binary(Remainder, a, b)?).div(b))?;
            if whole { exact } else { b.compare("Equal", zero()).where_cond(a.div(b), exact) }
        }
        TruncDivide => unary(Trunc, a.div(b))?,
        Celu if a.dtype == DType::F64 => a.compare("Greater", zero()).where_cond(a, unary(Expm1, a.div(b))?.mul(b)),
        Elu | Celu => a.op_with(&format!("{kernel:?}"), &[], attributes![alpha = b.known?.to::<f64>()]),
        AbsGrad => a.mul(b.op("Sign", &[])),
        BceWithLogits => {
            let wrong = a.compare("Greater", zero()).where_cond(b.number(1).sub(b), b.op("Neg", &[]));
            a.op("Abs", &[]).op("Neg", &[]).op("Softplus", &[]).add(a.mul(wrong))
        }
        Huber => {
            let slope = ternary(Clamp, a, b.op("Neg", &[]), b)?;
            slope.mul(a.sub(slope.scaled(0.5)))
        }
        ReluGrad => b.compare("LessOrEqual", zero()).where_cond(zero(), a),
        SqrtAbove => a.compare("LessOrEqual", b).where_cond(zero(), a).op("Sqrt", &[]),
        SqrtAboveGrad => b.compare("Equal", zero()).where_cond(zero(), a.div(b.add(b))),
        SigmoidGrad => a.mul(b.mul(b.number(1).sub(b))),
        TanhGrad => a.mul(b.number(1).sub(b.mul(b))),
        Hypot => a.mul(a).add(b.mul(b)).op("Sqrt", &[]),
        LogAddExp => {
            let gap = a.compare("Equal", b).where_cond(zero(), a.sub(b).op("Abs", &[]));
            op("Max").add(gap.op("Neg", &[]).op("Softplus", &[]))
        }
        LogAddExp2 => binary(LogAddExp, a.scaled(LN_2), b.scaled(LN_2))?.div(a.number(LN_2)),
        Heaviside => a.compare("Equal", zero()).where_cond(b, a.compare("Greater", zero()).to(a.dtype)),
        Ldexp => a.mul(unary(Exp2, b)?),
        Xlogy | Xlog1py => {
            let log = unary(if kernel == Xlogy { Log } else { Log1p }, b)?;
            a.compare("Equal", zero()).op("And", &[nan(b).op("Not", &[])]).where_cond(zero(), a.mul(log))
        }
        _ => return None,
    })
}

fn ternary<'a>(kernel: Pointwise, a: Wire<'a>, b: Wire<'a>, c: Wire<'a>) -> Option<Wire<'a>> {
    Some(match (kernel, c.known) {
        (Pointwise::AddProduct, _) => a.add(b.mul(c)),
        (Pointwise::Clamp, _) => a.op("Max", &[b]).op("Min", &[c]),
        (Pointwise::Hardshrink, _) => b.op("Abs", &[]).compare("LessOrEqual", c).where_cond(a.number(0), a),
        (Pointwise::HuberGrad, _) => a.mul(ternary(Pointwise::Clamp, b, c.op("Neg", &[]), c)?),
        (Pointwise::Leak, Some(slope)) if a.is(b) => {
            a.op_with("LeakyRelu", &[], attributes![alpha = slope.to::<f64>()])
        }
        (Pointwise::Leak, _) => b.compare("Greater", b.number(0)).where_cond(a, a.mul(c)),
        (Pointwise::Lerp, _) => a.add(c.mul(b.sub(a))),
        (Pointwise::MulScaled, _) => a.mul(b.mul(c)),
        (Pointwise::RoundScaled, _) => a.mul(b).div(c).op("Round", &[]).mul(c).div(b),
        (Pointwise::Softplus, _) => {
            let steep = a.mul(b);
            steep.compare("Greater", c).where_cond(a, steep.op("Softplus", &[]).div(b))
        }
        _ => return None,
    })
}
