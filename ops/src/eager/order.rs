//! The logical layout of an op's result. It is PyTorch's, whatever order the kernel writes in.

use crate::internal::*;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ResultOrder {
    RowMajor,
    /// The stride order of the first input that is not broadcast.
    AsInput,
    /// Channels-last if the first input is a batch of channels-last images or volumes, and otherwise row-major.
    AsImages,
    /// The kernel's own order: for gradients, and for factorizations, whose matrices are column-major in PyTorch too.
    AsComputed,
}

impl ResultOrder {
    /// Gives a new `result` of `inputs` its logical layout.
    #[inline(always)]
    pub(super) fn present<'a>(self, result: Tensor, inputs: impl Iterator<Item = Input<'a>> + Clone) -> Tensor {
        let mut tensors = inputs.filter_map(Input::tensor);
        let is_done = match self {
            Self::RowMajor => result.is_contiguous(),
            // The kernel followed the same input's physical layout, which is the logical one unless it was reordered.
            Self::AsInput => !tensors.clone().any(|input| input.0.storage.was_reordered()),
            Self::AsImages => result.is_contiguous() && tensors.clone().all(Tensor::is_contiguous),
            Self::AsComputed => true,
        };
        if is_done { result } else { self.reorder(result, &mut tensors) }
    }

    #[cold]
    fn reorder(self, result: Tensor, inputs: &mut dyn Iterator<Item = &Tensor>) -> Tensor {
        let (shape, mut layouts) = (result.shape(), inputs.map(Tensor::layout));
        let channels_last: Shape = [0].into_iter().chain(2..shape.len()).chain([1]).collect();
        let is_channels_last = |input: &Layout| {
            let dense = input.to_dense();
            matches!((dense.ndim(), shape.len()), (4, 4) | (5, 5))
                && !dense.is_contiguous()
                && dense.permute(&channels_last).is_contiguous()
        };
        let logical = match self {
            Self::AsInput => layouts.find(|input| input.shape() == shape && !input.is_expanded()).map(Layout::to_dense),
            Self::AsImages if layouts.next().is_some_and(is_channels_last) => {
                Layout::nested(shape, &channels_last).ok()
            }
            _ => None,
        };
        result.relabelled(logical.unwrap_or_else(|| result.layout().to_contiguous()))
    }
}
