//! The check of a row under `autocast`.

use super::{Outcome, Row, compare, each, require};
use wengert::ErrorKind;
use wengert::prelude::*;

/// The ops that run in the scope's dtype.
const LOW: &str = "matmul mm mv bmm addmm addmv addbmm baddbmm linear bilinear dot vdot einsum tensordot conv* \
    scaled_dot_product_attention* linear_cross_entropy addr inner multi_dot";

/// A product gives what it gives for inputs that were cast by hand, and every other op leaves `f32` alone. An op that
/// takes 16-bit inputs outside a scope takes them inside.
pub fn run_in_mixed_precision(row: &Row) -> Result<()> {
    let is_low = row.is_among(LOW) && row.inputs.len() > 1;
    let mixed = |inputs: &[Tensor]| autocast(DType::BF16, || (row.call)(inputs));
    let by_hand =
        |inputs: &[Tensor]| {
            (row.call)(&each(inputs, |x| {
                if x.dtype() == DType::F32 && is_low { x.to(DType::BF16) } else { Ok(x.clone()) }
            })?)
        };
    let (actual, expected) =
        (Outcome::of(mixed, &row.leaves(DType::F32)?)?, Outcome::of(by_hand, &row.leaves(DType::F32)?)?);
    let dtypes = |outcome: &Outcome| outcome.outputs.iter().map(Tensor::dtype).collect::<Vec<_>>();
    require!(dtypes(&actual) == dtypes(&expected), "it gives {:?}, not {:?}", dtypes(&actual), dtypes(&expected));
    actual.matches(&expected, if is_low { 0.02 } else { 0.0 })?;

    if row.dtypes.contains(&DType::BF16) && !row.depends_on_dtype {
        let inputs = row.leaves(DType::BF16)?;
        compare("bf16 output", &Outcome::of(mixed, &inputs)?.outputs, &(row.call)(&inputs)?, 0.03 * row.tolerance)?;
    }
    Ok(())
}
