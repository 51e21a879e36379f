//! The check of a row on tensors without data.

use super::{Outcome, Row, during, each, require};
use wengert::ErrorKind;
use wengert::prelude::*;

/// The ops that give a `bool`, or a shape that may depend on values.
pub(super) const READ_VALUES: &str =
    "equal allclose nonzero masked_select unique* bincount one_hot repeat_interleave index";

/// On the meta device, results and gradients have the shapes and dtypes that they have on the CPU.
pub fn run_on_the_meta_device(row: &Row) -> Result<()> {
    let described =
        |tensors: &[Tensor]| Vec::from_iter(tensors.iter().map(|x| (x.shape().to_vec(), x.dtype(), x.requires_grad())));
    row.dtypes.iter().try_for_each(|&dtype| {
        during(dtype, || {
            let expected = Outcome::of(&row.call, &row.leaves(dtype)?)?;
            let inputs = row.track(each(&row.constants(dtype)?, |x| x.to(Device::Meta))?);
            let actual = match wengert::shape_only(|| Outcome::of(&row.call, &inputs)) {
                Err(error) if row.is_among(READ_VALUES) && error.kind() == ErrorKind::Device => return Ok(()),
                actual => actual?,
            };
            for (actual, expected) in [(&actual.outputs, &expected.outputs), (&actual.gradients, &expected.gradients)] {
                require!(described(actual) == described(expected), "{actual:?} should be like {expected:?}");
                require!(actual.iter().all(|x| x.device() == Device::Meta), "{actual:?} has data");
            }
            let Some(in_place) = &row.in_place else { return Ok(()) };
            let write =
                |inputs: &[Tensor]| Ok::<_, Error>(in_place(&[&[inputs[0].copy()?], &inputs[1..]].concat()).is_ok());
            require!(
                wengert::shape_only(|| write(&inputs))? == write(&row.leaves(dtype)?)?,
                "only one write is refused"
            );
            Ok(())
        })
    })
}
