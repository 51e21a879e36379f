//! Getting values into and out of tensors.

use crate::internal::*;
use ndarray::{ArrayBase, ArrayD, Data, Dimension};
use wengert_core::{Complex, Element, bf16, error, f16};

/// What [`Tensor::new`] takes: a number, nested arrays of numbers, or a slice or `Vec` of either. This trait is sealed.
pub trait TensorData: sealed::Data {}

impl<T: sealed::Data> TensorData for T {}

mod sealed {
    use super::*;

    /// A number, or nested arrays of numbers.
    pub trait Nested: Sized {
        type Element: Element;

        fn push_sizes(shape: &mut Shape);
        fn flatten(items: &[Self]) -> &[Self::Element];
    }

    macro_rules! numbers {
        ($($number:ty),*) => {$(
            impl Nested for $number {
                type Element = Self;

                fn push_sizes(_: &mut Shape) {}

                fn flatten(items: &[Self]) -> &[Self] {
                    items
                }
            }
        )*};
    }

    numbers!(bool, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>);

    impl<T: Nested, const N: usize> Nested for [T; N] {
        type Element = T::Element;

        fn push_sizes(shape: &mut Shape) {
            shape.push(N);
            T::push_sizes(shape);
        }

        fn flatten(items: &[Self]) -> &[T::Element] {
            T::flatten(items.as_flattened())
        }
    }

    pub trait Data {
        fn to_array(&self) -> Result<Array>;
    }

    fn stacked<T: Nested>(items: &[T], outer: &[usize]) -> Result<Array> {
        let mut shape = Shape::from(outer);
        T::push_sizes(&mut shape);
        Array::from_slice(T::flatten(items), &shape)
    }

    impl<T: Nested> Data for T {
        fn to_array(&self) -> Result<Array> {
            stacked(std::slice::from_ref(self), &[])
        }
    }

    macro_rules! lists {
        ($($list:ty),*) => {$(
            impl<T: Nested> Data for $list {
                fn to_array(&self) -> Result<Array> {
                    stacked(self, &[self.len()])
                }
            }
        )*};
    }

    lists!(&[T], Vec<T>, &Vec<T>);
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
    /// If memory runs out, as a `Vec` does. [`from_vec`](Self::from_vec) returns an error instead.
    #[doc(alias = "tensor")]
    #[track_caller]
    pub fn new(data: impl TensorData) -> Self {
        super::operators::or_panic(data.to_array().map(Self::from_array))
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
            Array::from_slice(&values, &shape).map(Self::from_array)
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
            wengert_core::workspace::collect(self.read(T::DTYPE)?.as_slice().iter().copied().map(T::from_stored))
        })
    }

    /// The only element, cast to `T`.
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
            Ok(devices::transfer(&self.array(), Device::Cpu)?.first().to())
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
        super::operators::or_panic(Array::from_slice(values, array.shape()).map(Self::from_array))
    }
}
