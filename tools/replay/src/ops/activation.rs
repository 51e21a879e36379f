//! Activations.

use super::elementwise::{either, unary};
use super::family;
use wengert::Scalar;
use wengert::prelude::*;

fn find_unary(op: &str) -> Option<fn(&Tensor) -> wengert::Result<Tensor>> {
    unary!(op; relu relu_ relu6 selu selu_ silu mish hardsigmoid hardswish logsigmoid softsign tanhshrink)
}

family! { |call|
    for method in find_unary => method(&call.tensor("input")?),
    "gelu" => {
        let x = call.tensor("input")?;
        match call.choice("approximate", &[("none", GeluApproximation::None), ("tanh", GeluApproximation::Tanh)])? {
            Some(approximation) => x.gelu_with(GeluOptions::new().approximate(approximation)),
            None => x.gelu(),
        }
    },
    "elu" | "elu_" => {
        let (x, options) = (call.tensor("input")?, call.set(EluOptions::new(), "alpha", EluOptions::alpha)?);
        either!(call, x.elu_with / elu_with_(options))
    },
    "celu" | "celu_" => {
        let (x, options) = (call.tensor("input")?, call.set(EluOptions::new(), "alpha", EluOptions::alpha)?);
        either!(call, x.celu_with / celu_with_(options))
    },
    "leaky_relu" | "leaky_relu_" => {
        let x = call.tensor("input")?;
        let options = call.set(LeakyReluOptions::new(), "negative_slope", LeakyReluOptions::negative_slope)?;
        either!(call, x.leaky_relu_with / leaky_relu_with_(options))
    },
    "hardtanh" | "hardtanh_" => {
        let x = call.tensor("input")?;
        let options = call.set(HardtanhOptions::new(), "min_val", HardtanhOptions::min_val)?;
        let options = call.set(options, "max_val", HardtanhOptions::max_val)?;
        either!(call, x.hardtanh_with / hardtanh_with_(options))
    },
    "threshold" | "threshold_" => {
        let x = call.tensor("input")?;
        let (threshold, value): (Scalar, Scalar) = (call.get("threshold")?, call.get("value")?);
        either!(call, x.threshold / threshold_(threshold, value))
    },
    "softplus" => {
        let (x, options) = (call.tensor("input")?, call.set(SoftplusOptions::new(), "beta", SoftplusOptions::beta)?);
        x.softplus_with(call.set(options, "threshold", SoftplusOptions::threshold)?)
    },
    "softshrink" => {
        let x = call.tensor("input")?;
        x.softshrink_with(call.set(SoftshrinkOptions::new(), "lambd", SoftshrinkOptions::lambd)?)
    },
    "hardshrink" => {
        let x = call.tensor("input")?;
        x.hardshrink_with(call.set(HardshrinkOptions::new(), "lambd", HardshrinkOptions::lambd)?)
    },
    "prelu" => call.tensor("input")?.prelu(&call.tensor("weight")?),
    "glu" => call.tensor("input")?.glu(call.or("dim", -1i64)?),
}
