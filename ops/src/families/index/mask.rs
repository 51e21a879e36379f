//! Making masks, and reading and writing by them.

use crate::internal::*;
use crate::s;

/// `mask` stretched to `shape`.
fn stretched(mask: &Tensor, shape: &[usize]) -> Result<Tensor> {
    check_mask(mask)?;
    mask.expand(shape)
}

fn found_in(elements: &Tensor, candidates: &Tensor) -> Result<Tensor> {
    if let Some(found) = placeholder(&[elements, candidates], elements.shape(), DType::Bool) {
        return found;
    }
    let (sorted, _) = candidates.masked_select(&candidates.isnan()?.logical_not()?)?.sort(0)?;
    match sorted.numel().checked_sub(1) {
        Some(last) => sorted.take(&sorted.searchsorted(elements)?.clamp_max(last)?)?.eq(elements),
        None => Tensor::zeros(elements.shape(), (DType::Bool, elements.device())),
    }
}

fn fill_in_order([target, mask, source]: [&Tensor; 3]) -> Result<[Tensor; 0]> {
    if let Some(result) = placeholder(&[target, mask, source], target.shape(), target.dtype()) {
        return target.copy_(&result?).map(|_| []);
    }
    let (places, values) = (mask.sum(..)?.item::<i64>()? as usize, source.numel());
    ensure!(places <= values, Shape, "the mask is true in {places} places, but the source has only {values} elements");
    target.index_put_(s![mask], source.flatten(..)?.narrow(0, 0, places)?).map(|_| [])
}

impl Tensor {
    /// The `i64` indices of the elements that are not zero, one row for each, in row-major order. For one vector of
    /// indices for each dim, [`unbind`](Self::unbind) dim 1.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0, 7], [8, 0]]).nonzero()?, Tensor::new([[0i64, 1], [1, 0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "argwhere")]
    #[track_caller]
    pub fn nonzero(&self) -> Result<Self> {
        call("nonzero", || {
            // The shape depends on the values, so `infer` cannot give it and this is not a primitive. It reads the
            // values and makes a constant.
            dispatch::notify(Event::ShapeFrom(self))?;
            let array = self.array();
            array.buffer().check_has_data()?;
            backend(array.device()).nonzero(&array).map(Self::from_array)
        })
    }

    /// Whether each element equals any of `candidates`, which may have any shape. NaN equals nothing.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).isin(&Tensor::new([3, 1]))?, Tensor::new([true, false, true]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn isin(&self, candidates: impl AsRef<Self>) -> Result<Self> {
        let candidates = candidates.as_ref();
        call("isin", || {
            let dtype = dtype::promote(self.dtype(), candidates.dtype())?;
            let inputs = [&self.detach().to(dtype)?, &candidates.detach().to(dtype)?];
            opaque(|| OpKind::Isin, &inputs, |inputs| found_in(inputs[0], inputs[1]))
        })
    }

    /// A vector of the elements where the `bool` tensor `mask` is true, in row-major order. The two broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).masked_select(&Tensor::new([false, true]))?, Tensor::new([2, 4]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn masked_select(&self, mask: impl AsRef<Self>) -> Result<Self> {
        let mask = mask.as_ref();
        call("masked_select", || {
            let source = self.broadcast_against(mask.shape())?;
            source.flatten(..)?.index(s![stretched(mask, source.shape())?.flatten(..)?])
        })
    }

    /// The inverse of [`masked_select`](Self::masked_select): the places where `mask` is true take the first elements
    /// of `source`, both in row-major order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mask = Tensor::new([true, false, true]);
    /// assert_eq!(Tensor::new([0, 0, 0]).masked_scatter(&mask, &Tensor::new([7, 8, 9]))?, Tensor::new([7, 0, 8]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn masked_scatter(&self, mask: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (mask, source) = (mask.as_ref(), source.as_ref());
        call("masked_scatter", || self.broadcast_against(mask.shape())?.copy()?.masked_scatter_(mask, source))
    }

    /// [`masked_scatter`](Self::masked_scatter) in place.
    #[track_caller]
    pub fn masked_scatter_(&self, mask: impl AsRef<Self>, source: impl AsRef<Self>) -> Result<Self> {
        let (mask, source) = (mask.as_ref(), source.as_ref());
        call("masked_scatter_", || {
            self.check_source(source)?;
            let inputs = [self, &stretched(mask, self.shape())?, source];
            opaque_many(|| OpKind::MaskedScatter, &inputs, |x| fill_in_order([x[0], x[1], x[2]]))?;
            Ok(self.clone())
        })
    }
}
