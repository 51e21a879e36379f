//! Elementwise ops on any number of tensors, which broadcast together.

use super::promote;
use crate::internal::*;

/// The tensors, and their promoted dtype.
fn operands(tensors: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<(Vec<Tensor>, DType)> {
    let tensors = Tensor::handles(tensors);
    ensure!(!tensors.is_empty(), Value, "the list of tensors is empty");
    let dtype = promote(&tensors.iter().map(Arg::Tensor).collect::<Vec<_>>())?;
    Ok((tensors, dtype))
}

/// Adds pairwise, in `dtype`.
fn total(tensors: &[Tensor], dtype: DType) -> Result<Tensor> {
    match tensors {
        [only] => only.to(dtype),
        _ => total(&tensors[..tensors.len() / 2], dtype)?.add(total(&tensors[tensors.len() / 2..], dtype)?),
    }
}

/// The tensors broadcast together and stacked along a new first dim.
fn stacked(tensors: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Tensor> {
    let (tensors, dtype) = operands(tensors)?;
    let shape = shape::broadcast_all(tensors.iter().map(Tensor::shape))?;
    Tensor::stack(tensors.iter().map(|tensor| tensor.to(dtype)?.expand(&shape)).collect::<Result<Vec<_>>>()?, 0)
}

impl Tensor {
    /// The elementwise sum of one or more tensors.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let sum = Tensor::sum_of([Tensor::new([1, 2]), Tensor::new(10), Tensor::new([100])])?;
    /// assert_eq!(sum, Tensor::new([111, 112]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "add_n")]
    #[track_caller]
    pub fn sum_of(tensors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        call("sum_of", || match operands(tensors)? {
            (tensors, _) if tensors.len() == 1 => tensors[0].copy(),
            (tensors, dtype) => total(&tensors, dtype::widened(dtype))?.to(dtype),
        })
    }

    /// The elementwise mean of one or more tensors. Integers give `f32`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::mean_of([Tensor::new([1.0, 2.0]), Tensor::new(4.0)])?, Tensor::new([2.5, 3.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mean_of(tensors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        call("mean_of", || {
            let (tensors, dtype) = operands(tensors)?;
            total(&tensors, dtype::widened(dtype::floating(dtype)))?.div(tensors.len())?.to(dtype::floating(dtype))
        })
    }

    /// The elementwise maximum of one or more tensors. Ties share the gradient evenly.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::max_of([Tensor::new([1, 5]), Tensor::new(3)])?, Tensor::new([3, 5]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_of(tensors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        call("max_of", || stacked(tensors)?.max(0))
    }

    /// The elementwise minimum of one or more tensors. Ties share the gradient evenly.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::min_of([Tensor::new([1, 5]), Tensor::new(3)])?, Tensor::new([1, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn min_of(tensors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        call("min_of", || stacked(tensors)?.min(0))
    }
}
