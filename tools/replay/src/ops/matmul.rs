//! Products of vectors, matrices and tensors.

use super::{family, into_or};
use crate::call::{Call, Result};
use crate::value::{FromValue, Value};
use wengert::Scalar;
use wengert::prelude::*;

/// Calls a product of two tensors, the second of which PyTorch calls `$other`, or its `_into` form.
macro_rules! product {
    ($call:ident, $other:literal, $method:ident, $into:ident) => {{
        let (a, b) = ($call.tensor("input")?, $call.tensor($other)?);
        into_or($call, |out| a.$into(&b, out), || a.$method(&b))
    }};
}

/// Calls a product that is added to a tensor, in whichever form the call has.
macro_rules! added {
    ($call:ident, $a:literal, $b:literal, $options:ident, $with:ident, $in_place:ident, $into:ident) => {{
        let [x, a, b] = [$call.tensor("input")?, $call.tensor($a)?, $call.tensor($b)?];
        let options = $call.set($options::new(), "beta", |options, beta: Scalar| options.beta(beta))?;
        let options = $call.set(options, "alpha", |options, alpha: Scalar| options.alpha(alpha))?;
        let options = $call.set(options, "out_dtype", $options::out_dtype)?;
        match $call.in_place() {
            true => Ok(x.$in_place(&a, &b, options)?),
            false => into_or($call, |out| x.$into(&a, &b, options.clone(), out), || x.$with(&a, &b, options.clone())),
        }
    }};
}

family! { |call|
    "matmul" => product!(call, "other", matmul, matmul_into),
    "bmm" => product!(call, "mat2", bmm, bmm_into),
    "mm" => product!(call, "mat2", mm, mm_into),
    "mv" => product!(call, "vec", mv, mv_into),
    "addmm" | "addmm_" => added!(call, "mat1", "mat2", AddmmOptions, addmm_with, addmm_with_, addmm_with_into),
    "addmv" | "addmv_" => added!(call, "mat", "vec", AddmvOptions, addmv_with, addmv_with_, addmv_with_into),
    "addbmm" | "addbmm_" => {
        added!(call, "batch1", "batch2", AddbmmOptions, addbmm_with, addbmm_with_, addbmm_with_into)
    },
    "baddbmm" | "baddbmm_" => {
        added!(call, "batch1", "batch2", BaddbmmOptions, baddbmm_with, baddbmm_with_, baddbmm_with_into)
    },
    "addr" | "addr_" => added!(call, "vec1", "vec2", AddrOptions, addr_with, addr_with_, addr_with_into),
    "inner" => call.tensor("input")?.inner(call.tensor("other")?),
    "linalg.vecdot" => call.tensor("x")?.vecdot(call.tensor("y")?, call.or("dim", -1i64)?),
    "linalg.multi_dot" => Tensor::multi_dot(call.get::<Vec<Tensor>>("tensors")?),
    "linalg.vander" => call.tensor("x")?.vander_with(call.set(VanderOptions::new(), "N", VanderOptions::columns)?),
    "dot" => call.tensor("input")?.dot(&call.tensor("tensor")?),
    "vdot" => call.tensor("input")?.vdot(&call.tensor("other")?),
    "outer" => call.tensor("input")?.outer(&call.tensor("vec2")?),
    "kron" => call.tensor("input")?.kron(&call.tensor("other")?),
    "linalg.cross" => call.tensor("input")?.cross(&call.tensor("other")?, call.or("dim", -1i64)?),
    "einsum" => Tensor::einsum(&call.get::<String>("equation")?, call.rest::<Tensor>("operands")?),
    "tensordot" => tensordot(call),
    "cdist" => cdist(call),
    "linear" => {
        let (x, weight) = (call.tensor("input")?, call.tensor("weight")?);
        x.linear_with(&weight, call.set(LinearOptions::new(), "bias", |options, bias: Tensor| options.bias(bias))?)
    },
    "bilinear" => {
        let [a, b, weight] = [call.tensor("input1")?, call.tensor("input2")?, call.tensor("weight")?];
        a.bilinear_with(&b, &weight, call.set(BilinearOptions::new(), "bias", |options, bias: Tensor| options.bias(bias))?)
    },
}

/// `dims` is two lists, or how many of the last dims of `a` meet the first of `b`.
fn tensordot(call: &mut Call) -> Result<Tensor> {
    let (a, b) = (call.tensor("a")?, call.tensor("b")?);
    let dims = call.or("dims", Value::Number(2.into()))?;
    let lists = match usize::from_value(dims.clone()) {
        Some(count) => Some(vec![(-(count as i64)..0).collect(), (0..count as i64).collect()]),
        None => Vec::<Vec<i64>>::from_value(dims),
    };
    match lists.as_deref() {
        Some([dims, other_dims]) => Ok(a.tensordot(&b, dims, other_dims)?),
        _ => Err(call.refuse("`dims` is a count or two lists")),
    }
}

fn cdist(call: &mut Call) -> Result<Tensor> {
    const MODES: &[(&str, Option<bool>)] = &[
        ("use_mm_for_euclid_dist_if_necessary", None),
        ("use_mm_for_euclid_dist", Some(true)),
        ("donot_use_mm_for_euclid_dist", Some(false)),
    ];
    let (a, b) = (call.tensor("x1")?, call.tensor("x2")?);
    let options = call.set(CdistOptions::new(), "p", |options, p: f64| options.p(p))?;
    let matmul = call.choice("compute_mode", MODES)?.flatten();
    Ok(a.cdist_with(&b, matmul.into_iter().fold(options, CdistOptions::matmul))?)
}
