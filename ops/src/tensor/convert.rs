//! Getting values into and out of tensors.

use super::data::{TensorData, array_of};
use crate::internal::*;
use ndarray::{ArrayBase, ArrayD, Data, Dimension};
use wengert_core::{Element, error};

/// Refuses a value that is read as a `usize` and is no such number, as the label -100 is not.
fn check_readable<T: Element>(value: Scalar) -> Result<()> {
    let fits = || value.to::<f64>() > -1.0 && usize::try_from(value.to::<i64>()).is_ok();
    ensure!(!T::IS_USIZE || fits(), Value, "{value} does not fit usize; read it as i64 or f64");
    Ok(())
}

impl Tensor {
    /// A tensor with the shape, dtype and values of Rust data. Plain literals give `f64` and `i32`, as in Rust.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    /// assert_eq!((x.shape(), x.dtype()), (&[2, 3][..], DType::F32));
    /// ```
    ///
    /// # Panics
    /// If memory runs out, as a `Vec` does, if rows differ in length, or if a `usize` does not fit `i64`.
    /// [`try_new`](Self::try_new) returns an error instead.
    #[doc(alias = "tensor")]
    #[track_caller]
    pub fn new(data: impl TensorData) -> Self {
        super::operators::or_panic(data.to_array().map(Self::from_array))
    }

    /// As [`new`](Self::new), but returns an error instead of panicking.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::try_new(vec![vec![1, 2], vec![3, 4]])?.shape(), [2, 2]);
    /// assert!(Tensor::try_new(vec![vec![1, 2], vec![3]]).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn try_new(data: impl TensorData) -> Result<Self> {
        call("try_new", || data.to_array().map(Self::from_array))
    }

    /// A tensor of `values` in row-major order. One size may be `-1`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::from_vec(vec![1, 2, 3, 4], [2, -1])?, Tensor::new([[1, 2], [3, 4]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl IntoShape) -> Result<Self> {
        call("from_vec", || {
            let shape = crate::families::shape::reshape::infer_size(&shape.signed(), &[values.len()])?;
            array_of(&values, &shape).map(Self::from_array)
        })
    }

    /// The elements in main memory and in row-major order. They are copied only if they are not so already.
    pub(crate) fn read(&self, dtype: DType) -> Result<Array> {
        dispatch::notify(Event::Read(self))?;
        backend(Device::Cpu).contiguous(&devices::transfer(&self.array(), Device::Cpu)?, dtype)
    }

    /// The elements in row-major order, cast to `T`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 2], [3, 4]]).t()?.to_vec::<f32>()?, [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "tolist")]
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        call("to_vec", || {
            let array = self.read(T::DTYPE)?;
            let stored: &[T::Stored] = array.as_slice();
            stored.iter().try_for_each(|value| check_readable::<T>(value.to_scalar()))?;
            wengert_core::workspace::collect(stored.iter().copied().map(T::from_stored))
        })
    }

    /// The only element, cast to `T`. Reading a negative value as `usize` is an error.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.5, 2.0]).sum(..)?.item::<f32>()?, 3.5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        call("item", || {
            ensure!(
                self.numel() == 1,
                Shape,
                "shape {:?} does not have exactly one element; use `to_vec`",
                self.shape()
            );
            dispatch::notify(Event::Read(self))?;
            let value = devices::transfer(&self.array(), Device::Cpu)?.first();
            check_readable::<T>(value).map(|()| value.to())
        })
    }

    /// A copy as an `ndarray` array, cast to `T`. `Tensor::from` converts the other way.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let array = wengert::ndarray::arr2(&[[1.0, 2.0], [3.0, 4.0]]);
    /// assert_eq!(Tensor::from(array.view()).to_ndarray::<f64>()?, array.into_dyn());
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "numpy")]
    #[track_caller]
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        call("to_ndarray", || {
            ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(|cause| error!(Shape, "{cause}"))
        })
    }
}

/// Copies the array.
///
/// # Panics
/// If memory runs out, or the array has more than 64 dims.
impl<S: Data<Elem: Element>, D: Dimension> From<ArrayBase<S, D>> for Tensor {
    #[track_caller]
    fn from(array: ArrayBase<S, D>) -> Self {
        let array = array.as_standard_layout();
        let values = array.as_slice().expect("a standard layout is a slice");
        super::operators::or_panic(array_of(values, array.shape()).map(Self::from_array))
    }
}
