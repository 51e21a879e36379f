//! Elementwise ops.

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

fn unary(op: &str) -> Option<fn(&Tensor) -> wengert::Result<Tensor>> {
    unary! { op;
        abs abs_ acos acos_ acosh acosh_ asin asin_ asinh asinh_ atan atan_ atanh atanh_ bitwise_not bitwise_not_
        ceil ceil_ conj cos cos_ cosh cosh_ erf erf_ exp exp_ floor floor_ imag isnan log log_ logical_not logical_not_
        neg neg_ real reciprocal reciprocal_ rsqrt rsqrt_ sgn sgn_ sigmoid sigmoid_ sin sin_ sinh sinh_ sqrt sqrt_
        square square_ tan tan_ tanh tanh_ view_as_complex view_as_real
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
    }
}

family! { |call|
    op if let Some(method) = unary(op) => method(&call.tensor("input")?),
    op if let Some(methods) = binary(op) => run_binary(call, methods),
    "addcmul" | "addcmul_" => {
        let [x, first, second] = [call.tensor("input")?, call.tensor("tensor1")?, call.tensor("tensor2")?];
        match (call.opt::<Scalar>("value")?.map(|value| AddcmulOptions::new().value(value)), call.in_place()) {
            (None, false) => x.addcmul(&first, &second),
            (None, true) => x.addcmul_(&first, &second),
            (Some(options), false) => x.addcmul_with(&first, &second, options),
            (Some(options), true) => x.addcmul_with_(&first, &second, options),
        }
    },
    "clamp" | "clamp_" => clamp(call),
    "where" => {
        let (mask, a, b): (Tensor, Operand, Operand) = (call.get("condition")?, call.get("input")?, call.get("other")?);
        with_operand!(a, b => mask.where_cond(a, b))
    },
    "masked_fill" | "masked_fill_" => {
        let (x, mask, value): (Tensor, Tensor, Operand) = (call.get("input")?, call.get("mask")?, call.get("value")?);
        with_operand!(value => if call.in_place() { x.masked_fill_(&mask, value) } else { x.masked_fill(&mask, value) })
    },
    "sum_of" => Tensor::sum_of(call.get::<Vec<Tensor>>("tensors")?),
    "mean_of" => Tensor::mean_of(call.get::<Vec<Tensor>>("tensors")?),
    "min_of" => Tensor::min_of(call.get::<Vec<Tensor>>("tensors")?),
    "max_of" => Tensor::max_of(call.get::<Vec<Tensor>>("tensors")?),
}

fn run_binary(call: &mut Call, (plain, into): (Binary, Option<BinaryInto>)) -> Result<Tensor> {
    let (x, other): (Tensor, Operand) = (call.get("input")?, call.get("other")?);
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
        return Ok(
            with_operand!(other => if call.in_place() { x.div_with_(other, options) } else { x.div_with(other, options) })?,
        );
    }
    match into {
        Some(into) => into_or(call, |out| into(&x, &other, out), || plain(&x, &other)),
        None => Ok(plain(&x, &other)?),
    }
}

fn clamp(call: &mut Call) -> Result<Tensor> {
    let (x, in_place) = (call.tensor("input")?, call.in_place());
    Ok(match (call.opt::<Operand>("min")?, call.opt::<Operand>("max")?) {
        (Some(min), Some(max)) => {
            with_operand!(min, max => if in_place { x.clamp_(min, max) } else { x.clamp(min, max) })
        }
        (Some(min), None) => with_operand!(min => if in_place { x.clamp_min_(min) } else { x.clamp_min(min) }),
        (None, Some(max)) => with_operand!(max => if in_place { x.clamp_max_(max) } else { x.clamp_max(max) }),
        (None, None) => return Err(call.refuse("it needs a bound")),
    }?)
}
