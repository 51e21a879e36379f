//! PyTorch's ops, one file for each family.

mod activation;
mod autograd;
mod creation;
mod distributions;
mod elementwise;
mod files;
mod index;
mod layers;
mod linalg;
mod matmul;
pub mod module;
mod neural;
mod onnx;
mod optim;
mod reduce;
mod shape;
mod signal;
mod spatial;
pub mod transforms;

use crate::call::{Call, Failure, Result};
use crate::value::Value;

/// Runs the call if its op is of this family.
type Family = fn(&mut Call) -> Result<Option<Value>>;

const FAMILIES: &[Family] = &[
    activation::run,
    autograd::run,
    creation::run,
    distributions::run,
    elementwise::run,
    files::run,
    index::run,
    layers::run,
    linalg::run,
    matmul::run,
    module::run,
    neural::run,
    onnx::run,
    optim::run,
    reduce::run,
    shape::run,
    signal::run,
    spatial::run,
    transforms::run,
];

pub fn run(call: &mut Call) -> Result {
    let found = FAMILIES.iter().find_map(|family| family(call).transpose());
    found.unwrap_or_else(|| Err(Failure::Unsupported(call.op.into())))
}

/// Defines a family's `run` from match arms over the op's name. Each gives a `Result` of something that is a value.
/// An arm `for found in lookup => …` is taken if `lookup` of the name gives something.
macro_rules! family {
    (|$call:ident| $(for $found:ident in $lookup:ident => $action:expr,)* $($($name:literal)|+ => $body:expr),* $(,)?) => {
        pub fn run($call: &mut $crate::call::Call) -> $crate::call::Result<Option<$crate::value::Value>> {
            $(if let Some($found) = $lookup($call.op) {
                return Ok(Some($action?.into()));
            })*
            Ok(Some(match $call.op {
                $($($name)|+ => $body?.into(),)*
                _ => return Ok(None),
            }))
        }
    };
}

pub(crate) use family;

/// Runs an `_into` form if the call has an `out`, and else the plain one.
fn into_or(
    call: &mut Call,
    into: impl FnOnce(&mut wengert::Tensor) -> wengert::Result<()>,
    plain: impl FnOnce() -> wengert::Result<wengert::Tensor>,
) -> Result<wengert::Tensor> {
    Ok(match call.opt("out")? {
        Some(mut out) => into(&mut out).map(|()| out)?,
        None => plain()?,
    })
}
