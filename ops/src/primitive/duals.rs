//! What a forward-mode rule is given.

use crate::Tensor;
use wengert_core::Result;

/// One tangent for each of some tensors, where `None` is zero.
pub(crate) type Tangents = Vec<Option<Tensor>>;

/// What a forward-mode rule gives: the tangents of the first few results, or `None` if it does not apply. A tangent may
/// be of any dtype, and is broadcast to its result.
pub(crate) type Pushed = Result<Option<Tangents>>;

/// The inputs of a call with their tangents, of which at least one is present, and its results.
pub(crate) struct Duals<'a> {
    pub inputs: &'a [Tensor],
    pub tangents: &'a [Option<Tensor>],
    pub outputs: &'a [Tensor],
}

impl Duals<'_> {
    /// The tangent of an op whose first input alone can have one.
    pub(crate) fn only(&self) -> &Tensor {
        self.tangents[0].as_ref().expect("a rule runs when an input has a tangent")
    }

    /// The [`total`](Self::total) of `term` as the tangent of the first result.
    pub(crate) fn sum(&self, term: impl FnMut(usize, &Tensor) -> Result<Tensor>) -> Pushed {
        Ok(Some(vec![self.total(term)?]))
    }

    /// The sum of `term` for each input that has a tangent.
    pub(crate) fn total(&self, mut term: impl FnMut(usize, &Tensor) -> Result<Tensor>) -> Result<Option<Tensor>> {
        let mut total: Option<Tensor> = None;
        for (input, tangent) in self.tangents.iter().enumerate() {
            if let Some(term) = tangent.as_ref().map(|tangent| term(input, tangent)).transpose()? {
                total = Some(total.map_or_else(|| Ok(term.clone()), |total| total.add(&term))?);
            }
        }
        Ok(total)
    }
}
