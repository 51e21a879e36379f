//! What a batching rule is given, and the few ways in which most rules use it.

use super::InPlace;
use crate::eager::apply::apply_many;
use crate::eager::view::View;
use crate::internal::*;

/// What a batching rule gives: the results, or `None` if it does not apply. Each is then reshaped to the batch size
/// followed by the shape for one sample, and cast.
pub(crate) type Batched = Result<Option<Vec<Tensor>>>;

/// The inputs of a call for several samples at once.
pub(crate) struct Batch<'a> {
    /// How many samples there are.
    pub size: usize,
    pub inputs: &'a [Tensor],
    /// Whether each input has the samples along a first dim. The others are shared by all samples.
    pub is_batched: &'a [bool],
    /// Whether the call writes to its first input, which is then batched.
    pub writes: bool,
}

impl Batch<'_> {
    /// The shape of an input for one sample.
    pub(crate) fn shape(&self, input: usize) -> &[usize] {
        &self.inputs[input].shape()[usize::from(self.is_batched[input])..]
    }

    /// `shape` after the batch size.
    pub(crate) fn with_batch(&self, shape: &[usize]) -> Shape {
        std::iter::once(self.size).chain(shape.iter().copied()).collect()
    }

    /// An input with a batch dim, even if it is shared.
    pub(crate) fn expanded(&self, input: usize) -> Result<Tensor> {
        let x = &self.inputs[input];
        if self.is_batched[input] { Ok(x.clone()) } else { x.apply_view(View::Expand(self.with_batch(x.shape()))) }
    }

    /// An input in a shape that broadcasts against a batch of samples with `ndim` dims.
    pub(crate) fn aligned(&self, input: usize, ndim: usize) -> Result<Tensor> {
        let (x, own) = (&self.inputs[input], self.shape(input));
        if !self.is_batched[input] || own.len() >= ndim {
            return Ok(x.clone());
        }
        x.apply_view(View::Reshape(self.with_batch(&[&vec![1; ndim - own.len()], own].concat())))
    }

    /// An input with the samples merged into its own first dim.
    pub(crate) fn folded(&self, input: usize) -> Result<Tensor> {
        self.expanded(input)?.flatten(..=1)
    }

    /// `change` of the number of each input.
    pub(crate) fn each(&self, change: impl Fn(usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
        (0..self.inputs.len()).map(change).collect()
    }

    /// Each input [`aligned`](Self::aligned) with the one that has the most dims.
    pub(crate) fn broadcast(&self) -> Result<Vec<Tensor>> {
        let ndim = (0..self.inputs.len()).map(|input| self.shape(input).len()).max().unwrap_or(0);
        self.each(|input| self.aligned(input, ndim))
    }

    /// The rule of an `op` that takes the batch as one more leading dim of all its inputs.
    pub(crate) fn leading(&self, op: impl Primitive + Clone) -> Batched {
        apply_many(op, &self.each(|input| self.expanded(input))?).map(Some)
    }

    /// The rule of an `op` that works along one dim, to which 1 has been added. A 0-d sample is one lane.
    pub(crate) fn along(&self, op: impl Primitive + Clone) -> Batched {
        let lanes = |input| {
            if self.shape(input).is_empty() { self.expanded(input)?.unsqueeze(1) } else { self.expanded(input) }
        };
        apply_many(op, &self.each(lanes)?).map(Some)
    }

    /// The rule of an `op` whose inputs and results all have a batch of their own as their first dim.
    pub(crate) fn folding(&self, op: impl Primitive + Clone) -> Batched {
        apply_many(op, &self.each(|input| self.folded(input))?).map(Some)
    }

    /// Applies `op` to `inputs`, in place if the call [`writes`](Self::writes).
    pub(crate) fn apply(&self, op: impl InPlace, inputs: &[Tensor]) -> Batched {
        if !self.writes {
            return apply_many(op, inputs).map(Some);
        }
        inputs[0].apply_in_place(op, &Vec::from_iter(inputs[1..].iter().map(Input::from))).map(|_| Some(Vec::new()))
    }
}
