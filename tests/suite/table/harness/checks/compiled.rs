//! The check of a row under `compile`.

use super::super::row::unseeded;
use super::meta::READ_VALUES;
use super::{Outcome, Row, during, each, require};
use crate::support::Layout;
use wengert::ErrorKind;
use wengert::prelude::*;

/// The ops that run eagerly although they read no values, for the strides that they read or the way in which they
/// write.
const EAGER: &str = "as_strided batch_norm instance_norm masked_scatter nan_to_num";

/// In each dtype, a program that was traced on other values gives the eager results and gradients, and draws as much.
pub fn run_compiled(row: &Row) -> Result<()> {
    row.dtypes.iter().try_for_each(|&dtype| {
        let tolerance = match dtype {
            DType::F16 | DType::BF16 => 2e-2,
            DType::F32 | DType::ComplexF32 => 1e-5,
            _ => 1e-9,
        };
        let check = |call: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>| {
            // A view of an argument would make the function run eagerly.
            let function = |inputs: &Vec<Tensor>| each(&unseeded(|| call(inputs))?, Tensor::copy);
            let compiled = wengert::compile(function);
            let others = row.inputs.iter().enumerate().map(|(position, input)| input.make(dtype, position + 100));
            drop(compiled.call(&row.track(others.collect::<Result<_>>()?)));
            for inputs in [row.constants(dtype)?, each(&row.constants(dtype)?, |x| Layout::Transposed.of(x))?] {
                let seeded = |call: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>| {
                    let inputs = row.track(inputs.clone());
                    wengert::manual_seed(0);
                    Outcome::of(|_| call(&inputs), &inputs).map(|outcome| (outcome, wengert::rng_state()))
                };
                match (seeded(&|inputs| compiled.call(inputs)), seeded(&function)) {
                    (Err(_), Err(_)) => return Ok(()),
                    (actual, expected) => {
                        let (actual, expected) = (actual?, expected?);
                        during(&compiled, || actual.0.matches(&expected.0, tolerance * row.tolerance))?;
                        require!(actual.1 == expected.1, "it draws another number of times");
                    }
                }
            }
            let is_compiled = !compiled.to_string().contains("runs eagerly");
            require!(is_compiled || row.is_among(READ_VALUES) || row.is_among(EAGER), "{compiled}");
            Ok(())
        };
        during(dtype, || row.forms(check))
    })
}
