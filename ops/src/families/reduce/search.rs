//! Finding the places of values among sorted ones.

use super::check_ordered;
use crate::families::pointwise::promote;
use crate::internal::*;

options! {
    /// Options of [`Tensor::searchsorted_with`].
    SearchsortedOptions {
        /// Whether a value goes after the elements that equal it, instead of before them.
        #[doc(alias = "side")]
        right: bool = false;
        /// The positions that sort the last dim, as [`Tensor::argsort`] gives them, if it is not sorted already.
        sorter: Option<Tensor> = None, from |sorter: impl OptionalTensor| sorter.handle();
    }
}

/// Inputs: sorted lanes, and values of the same dtype.
#[derive(Clone)]
struct Searchsorted {
    right: bool,
}

impl Primitive for Searchsorted {
    fn kind(&self) -> OpKind {
        OpKind::Searchsorted { right: self.right }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_ordered(inputs[0].dtype)?;
        let (sorted, values) = (inputs[0].shape(), inputs[1].shape());
        let Some((_, batch)) = sorted.split_last() else { bail!(Shape, "the sorted tensor needs a dim to search") };
        ensure!(
            batch.is_empty() || values.split_last().is_some_and(|(_, others)| others == batch),
            Shape,
            "values of shape {values:?} must match the sorted shape {sorted:?} in all but the last dim"
        );
        one(Spec::new(values, DType::I64))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).search(&inputs[0], &inputs[1], self.right)?)
    }

    no_gradient!();

    fn batch(&self, batch: &Batch) -> Batched {
        let inputs = match (batch.is_batched[0], batch.shape(0).len()) {
            (false, 1) => batch.inputs.to_vec(),
            (true, 1) => {
                vec![batch.expanded(0)?, batch.expanded(1)?.reshape([batch.size, batch.shape(1).iter().product()])?]
            }
            _ => return batch.leading(self.clone()),
        };
        Ok(Some(vec![apply(self.clone(), &inputs)?]))
    }
}

impl Tensor {
    /// The `i64` position at which each of `values` would go into the last dim of this sorted tensor, before any equal
    /// elements. A vector serves all the values; otherwise each lane serves the matching lane of `values`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 3, 5]).searchsorted(Tensor::new([3, 6]))?, Tensor::new([1i64, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "bucketize")]
    #[track_caller]
    pub fn searchsorted(&self, values: impl Operand) -> Result<Self> {
        call("searchsorted", || self.searchsorted_with(values, SearchsortedOptions::new()))
    }

    /// [`searchsorted`](Self::searchsorted) with options.
    #[track_caller]
    pub fn searchsorted_with(&self, values: impl Operand, options: SearchsortedOptions) -> Result<Self> {
        call("searchsorted_with", || {
            let mut sorted = self.detach();
            if let Some(sorter) = &options.sorter {
                let (given, shape) = (sorter.shape(), self.shape());
                ensure!(given == shape, Shape, "the sorter must have shape {shape:?}, not {given:?}");
                sorted = sorted.gather(-1, sorter)?;
            }
            let dtype = promote(&[self.arg(), values.arg()])?;
            let values = match values.arg() {
                // Promotion ignores the width of a 0-d tensor, so widen here to keep an integer from wrapping.
                Arg::Tensor(values) if dtype.is_integer() => values.to(dtype::promote(dtype, values.dtype())?)?,
                Arg::Tensor(values) => values.detach().to(dtype)?,
                Arg::Scalar(value) => {
                    let wider = (dtype != DType::U64).then_some(DType::I64);
                    let holder = [dtype].into_iter().chain(wider).find(|&dtype| value.fits(dtype));
                    Self::full((), value, (holder.unwrap_or(DType::F64), self.device()))?
                }
            };
            let search = |sorted: &Self, values: &Self| apply(Searchsorted { right: options.right }, [sorted, values]);
            let is_narrower =
                sorted.dtype().is_integer() && values.dtype().is_integer() && sorted.dtype() != values.dtype();
            if !is_narrower || sorted.numel() <= values.numel() {
                return search(&sorted.to(values.dtype())?, &values);
            }
            // The values are fewer, so narrow them instead. A value outside the sorted dtype's range goes to an end.
            let (least, greatest) = dtype::integer_range(sorted.dtype()).into_inner();
            let positions = search(&sorted, &values.detach().to(sorted.dtype())?)?;
            let positions = positions.masked_fill(&values.lt(Scalar::Int(least))?, 0)?;
            positions.masked_fill(&values.gt(Scalar::Int(greatest))?, sorted.size(-1)?)
        })
    }
}
