//! Matrix products.

use super::{family, into_or};
use crate::call::{Call, Result};
use wengert::Scalar;
use wengert::prelude::*;

family! { |call|
    "matmul" => {
        let (a, b) = (call.tensor("input")?, call.tensor("other")?);
        into_or(call, |out| a.matmul_into(&b, out), || a.matmul(&b))
    },
    "bmm" => {
        let (a, b) = (call.tensor("input")?, call.tensor("mat2")?);
        into_or(call, |out| a.bmm_into(&b, out), || a.bmm(&b))
    },
    "baddbmm" | "baddbmm_" => baddbmm(call),
    "linear" => {
        let (x, weight) = (call.tensor("input")?, call.tensor("weight")?);
        x.linear_with(&weight, call.set(LinearOptions::new(), "bias", |options, bias| options.bias(&bias))?)
    },
}

fn baddbmm(call: &mut Call) -> Result<Tensor> {
    let [x, a, b] = [call.tensor("input")?, call.tensor("batch1")?, call.tensor("batch2")?];
    let options = call.set(BaddbmmOptions::new(), "beta", |options, beta: Scalar| options.beta(beta))?;
    let options = call.set(options, "alpha", |options, alpha: Scalar| options.alpha(alpha))?;
    let options = call.set(options, "out_dtype", BaddbmmOptions::out_dtype)?;
    if call.in_place() {
        return Ok(x.baddbmm_with_(&a, &b, options)?);
    }
    into_or(call, |out| x.baddbmm_with_into(&a, &b, options.clone(), out), || x.baddbmm_with(&a, &b, options.clone()))
}
