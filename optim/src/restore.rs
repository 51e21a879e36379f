//! Putting parameters back as they were.

use wengert_core::Result;
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::snapshot;

/// Writes each of `values` into its parameter, unrecorded.
pub(crate) fn assign(parameters: &[Tensor], values: &[Tensor]) -> Result<()> {
    no_grad(|| parameters.iter().zip(values).try_for_each(|(parameter, value)| parameter.copy_(value).map(drop)))
}

/// A guard that saves the values of parameters and restores them on drop, as after an error or a panic.
pub(crate) struct Restore<'a> {
    parameters: &'a [Tensor],
    values: Vec<Tensor>,
}

impl<'a> Restore<'a> {
    pub(crate) fn new(parameters: &'a [Tensor]) -> Self {
        Self { parameters, values: parameters.iter().map(|parameter| snapshot(&parameter.detach())).collect() }
    }

    /// Restores the values now and reports a failure, which `drop` cannot.
    pub(crate) fn now(mut self) -> Result<()> {
        assign(self.parameters, &std::mem::take(&mut self.values))
    }

    /// Leaves the parameters as they are.
    pub(crate) fn cancel(mut self) {
        self.values.clear();
    }
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        let _ = assign(self.parameters, &self.values);
    }
}
