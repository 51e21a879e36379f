//! Elementwise ops.

use super::creation::default_dtype;
use super::{family, into_or};
use crate::call::{Call, Result};
use crate::value::Operand;
use crate::with_operand;
use wengert::Scalar;
use wengert::prelude::*;

/// The method that takes one tensor and has PyTorch's name.
macro_rules! unary {
    ($op:expr; $($name:ident)*) => {
        match $op {
            $(stringify!($name) => Some(Tensor::$name as fn(&Tensor) -> wengert::Result<Tensor>),)*
            _ => None,
        }
    };
}

/// Calls the plain or the in-place method, as the call's name says.
macro_rules! either {
    ($call:ident, $x:ident.$plain:ident / $in_place:ident($($argument:expr),*)) => {
        if $call.in_place() { $x.$in_place($($argument),*) } else { $x.$plain($($argument),*) }
    };
}

pub(super) use {either, unary};

fn find_unary(op: &str) -> Option<fn(&Tensor) -> wengert::Result<Tensor>> {
    unary! { op;
        abs abs_ neg neg_ sgn sgn_ sign sign_ signbit square square_ sqrt sqrt_ rsqrt rsqrt_ reciprocal reciprocal_
        ceil ceil_ floor floor_ trunc trunc_ frac frac_
        exp exp_ exp2 exp2_ expm1 expm1_ log log_ log2 log2_ log10 log10_ log1p log1p_
        sin sin_ cos cos_ tan tan_ asin asin_ acos acos_ atan atan_ sinc sinc_ deg2rad deg2rad_ rad2deg rad2deg_
        sinh sinh_ cosh cosh_ tanh tanh_ asinh asinh_ acosh acosh_ atanh atanh_ sigmoid sigmoid_
        erf erf_ erfc erfc_ erfinv erfinv_ lgamma lgamma_ digamma digamma_
        erfcx ndtr ndtri log_ndtr entr i0 i0_ i0e i1 i1e isposinf isneginf
        isnan isinf isfinite bitwise_not bitwise_not_ logical_not logical_not_
        conj real imag angle view_as_complex view_as_real
    }
}

type Binary = fn(&Tensor, &Operand) -> wengert::Result<Tensor>;
type BinaryInto = fn(&Tensor, &Operand, &mut Tensor) -> wengert::Result<()>;

/// The method that takes a tensor and an operand and has PyTorch's name, with its `_into` form.
macro_rules! binary {
    ($op:expr; $($name:ident $(/ $into:ident)?)*) => {
        match $op {
            $(stringify!($name) => Some((|x, other| with_operand!(other => x.$name(other)), binary!(@into $($into)?))),)*
            _ => None,
        }
    };
    (@into) => { None };
    (@into $into:ident) => { Some(|x, other, out| with_operand!(other => x.$into(other, out))) };
}

fn binary(op: &str) -> Option<(Binary, Option<BinaryInto>)> {
    binary! { op;
        add/add_into add_ sub/sub_into sub_ mul/mul_into mul_ div/div_into div_ pow/pow_into pow_
        floor_divide/floor_divide_into floor_divide_ remainder/remainder_into remainder_ fmod/fmod_into fmod_
        eq eq_ ne ne_ lt lt_ le le_ gt gt_ ge ge_ maximum minimum clamp_min clamp_min_ clamp_max clamp_max_
        logical_and logical_and_ logical_or logical_or_ logical_xor logical_xor_
        bitwise_and bitwise_and_ bitwise_or bitwise_or_ bitwise_xor bitwise_xor_
        bitwise_left_shift bitwise_left_shift_ bitwise_right_shift bitwise_right_shift_
        atan2 atan2_ hypot hypot_ copysign copysign_ fmax fmin logaddexp xlogy xlogy_
        logaddexp2 xlog1py zeta igamma igamma_ igammac igammac_ gcd gcd_ lcm lcm_ heaviside heaviside_
        ldexp ldexp_ nextafter nextafter_
    }
}

family! { |call|
    for method in find_unary => method(&call.tensor("input")?),
    for methods in binary => run_binary(call, methods),
    "addcmul" | "addcmul_" | "addcdiv" | "addcdiv_" => {
        let [x, first, second] = [call.tensor("input")?, call.tensor("tensor1")?, call.tensor("tensor2")?];
        let options = call.opt::<Scalar>("value")?.map(|value| AddcmulOptions::new().value(value));
        match (call.op.starts_with("addcmul"), options) {
            (true, None) => either!(call, x.addcmul / addcmul_(&first, &second)),
            (true, Some(options)) => either!(call, x.addcmul_with / addcmul_with_(&first, &second, options)),
            (false, None) => either!(call, x.addcdiv / addcdiv_(&first, &second)),
            (false, Some(options)) => either!(call, x.addcdiv_with / addcdiv_with_(&first, &second, options)),
        }
    },
    "lerp" | "lerp_" => {
        let (x, end, weight): (Tensor, Tensor, Operand) = (call.get("input")?, call.get("end")?, call.get("weight")?);
        with_operand!(weight => either!(call, x.lerp / lerp_(&end, weight)))
    },
    "round" | "round_" => {
        let x = call.tensor("input")?;
        match call.opt::<i64>("decimals")? {
            None => either!(call, x.round / round_()),
            Some(decimals) => either!(call, x.round_with / round_with_(RoundOptions::new().decimals(decimals))),
        }
    },
    "logit" | "logit_" => {
        let (x, options) = (call.tensor("input")?, call.set(LogitOptions::new(), "eps", LogitOptions::eps)?);
        either!(call, x.logit_with / logit_with_(options))
    },
    "polygamma" => {
        let order = call.get("n")?;
        call.tensor("input")?.polygamma(order)
    },
    "mvlgamma" | "mvlgamma_" => {
        let (x, p) = (call.tensor("input")?, call.get("p")?);
        either!(call, x.mvlgamma / mvlgamma_(p))
    },
    "frexp" => call.tensor("input")?.frexp(),
    "nan_to_num" | "nan_to_num_" => {
        let x = call.tensor("input")?;
        let options = call.set(NanToNumOptions::new(), "nan", NanToNumOptions::nan)?;
        let options = call.set(options, "posinf", NanToNumOptions::posinf)?;
        let options = call.set(options, "neginf", NanToNumOptions::neginf)?;
        either!(call, x.nan_to_num_with / nan_to_num_with_(options))
    },
    "isclose" => {
        let (x, other) = (call.tensor("input")?, call.tensor("other")?);
        let options = call.set(IscloseOptions::new(), "rtol", IscloseOptions::rtol)?;
        let options = call.set(options, "atol", IscloseOptions::atol)?;
        x.isclose_with(&other, call.set(options, "equal_nan", IscloseOptions::equal_nan)?)
    },
    "complex" => call.tensor("real")?.complex(&call.tensor("imag")?),
    "polar" => call.tensor("abs")?.polar(&call.tensor("angle")?),
    "clamp" | "clamp_" => clamp(call),
    "where" => {
        let (mask, a, b): (Tensor, Operand, Operand) = (call.get("condition")?, call.get("input")?, call.get("other")?);
        with_operand!(a, b => mask.where_cond(a, b))
    },
    "masked_fill" | "masked_fill_" => {
        let (x, mask, value): (Tensor, Tensor, Operand) = (call.get("input")?, call.get("mask")?, call.get("value")?);
        with_operand!(value => either!(call, x.masked_fill / masked_fill_(&mask, value)))
    },
    "sum_of" => Tensor::sum_of(call.get::<Vec<Tensor>>("tensors")?),
    "mean_of" => Tensor::mean_of(call.get::<Vec<Tensor>>("tensors")?),
    "min_of" => Tensor::min_of(call.get::<Vec<Tensor>>("tensors")?),
    "max_of" => Tensor::max_of(call.get::<Vec<Tensor>>("tensors")?),
}

/// The dtype of a 0-d tensor that promotes with `other` as the bare `number` would.
fn dtype_beside(number: Scalar, other: DType) -> DType {
    match number {
        Scalar::Complex(_) if other == DType::F64 => DType::ComplexF64,
        _ if other.is_complex() => other,
        Scalar::Float(_) | Scalar::Int(_) if other.is_float() => other,
        Scalar::Int(_) if other.is_integer() => other,
        _ => default_dtype(&[number]),
    }
}

fn run_binary(call: &mut Call, (plain, into): (Binary, Option<BinaryInto>)) -> Result<Tensor> {
    let (x, other): (Operand, Operand) = (call.get("input")?, call.get("other")?);
    let x = match (x, &other) {
        (Operand::Tensor(x), _) => x,
        (Operand::Number(x), Operand::Tensor(other)) => Tensor::full((), x, dtype_beside(x, other.dtype()))?,
        (Operand::Number(x), _) => Tensor::full((), x, default_dtype(&[x]))?,
    };
    if matches!(call.op, "add" | "add_" | "sub" | "sub_") && call.has("alpha") {
        let options = AddOptions::new().alpha(call.get::<Scalar>("alpha")?);
        return Ok(with_operand!(other => match call.op {
            "add" => x.add_with(other, options),
            "add_" => x.add_with_(other, options),
            "sub" => x.sub_with(other, options),
            _ => x.sub_with_(other, options),
        })?);
    }
    if matches!(call.op, "div" | "div_")
        && let Some(mode) =
            call.choice("rounding_mode", &[("trunc", RoundingMode::Trunc), ("floor", RoundingMode::Floor)])?
    {
        let options = DivOptions::new().rounding_mode(mode);
        return Ok(with_operand!(other => either!(call, x.div_with / div_with_(other, options)))?);
    }
    match into {
        Some(into) => into_or(call, |out| into(&x, &other, out), || plain(&x, &other)),
        None => Ok(plain(&x, &other)?),
    }
}

fn clamp(call: &mut Call) -> Result<Tensor> {
    let x = call.tensor("input")?;
    Ok(match (call.opt::<Operand>("min")?, call.opt::<Operand>("max")?) {
        (Some(min), Some(max)) => {
            with_operand!(min, max => either!(call, x.clamp / clamp_(min, max)))
        }
        (Some(min), None) => with_operand!(min => either!(call, x.clamp_min / clamp_min_(min))),
        (None, Some(max)) => with_operand!(max => either!(call, x.clamp_max / clamp_max_(max))),
        (None, None) => return Err(call.refuse("it needs a bound")),
    }?)
}
