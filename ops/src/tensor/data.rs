//! Rust data that a tensor can be made of.

use crate::internal::*;
use wengert_core::{Complex, Element, bf16, f16};

/// What [`Tensor::new`] takes: a number, nested arrays of numbers, a slice or `Vec` of either, or a list of `Vec`s,
/// such as a `Vec<Vec<f32>>`. This trait is sealed.
pub trait TensorData: sealed::Data {}

impl<T: sealed::Data> TensorData for T {}

/// An array of `values` in row-major order.
pub(super) fn array_of<T: Element>(values: &[T], shape: &[usize]) -> Result<Array> {
    if !T::IS_USIZE {
        return Array::from_slice(values, shape);
    }
    let signed = |value: &T| value.to_scalar().check_fits(DType::I64).map(|()| value.to_scalar().to::<i64>());
    Array::from_slice(&values.iter().map(signed).collect::<Result<Vec<_>>>()?, shape)
}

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

    numbers!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>);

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
        array_of(T::flatten(items), &shape)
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

    /// What a `Vec` within a list holds.
    pub trait Row: Sized {
        type Element: Element;

        /// The shape of a list of `rows`, if it is not ragged.
        fn shape(rows: &[Self]) -> Result<Shape>;
        fn append(rows: &[Self], elements: &mut Vec<Self::Element>);
    }

    impl<T: Nested> Row for T {
        type Element = T::Element;

        fn shape(rows: &[Self]) -> Result<Shape> {
            let mut shape = Shape::from_iter([rows.len()]);
            T::push_sizes(&mut shape);
            Ok(shape)
        }

        fn append(rows: &[Self], elements: &mut Vec<T::Element>) {
            elements.extend(T::flatten(rows));
        }
    }

    impl<T: Row> Row for Vec<T> {
        type Element = T::Element;

        fn shape(rows: &[Self]) -> Result<Shape> {
            let first = T::shape(rows.first().map_or(&[], Vec::as_slice))?;
            for (number, row) in rows.iter().enumerate().skip(1) {
                let own = T::shape(row)?;
                ensure!(
                    own == first,
                    Shape,
                    "row {number} has shape {own:?}, but row 0 has {first:?}; `data::pad_sequence` pads rows to one length"
                );
            }
            Ok([rows.len()].into_iter().chain(first).collect())
        }

        fn append(rows: &[Self], elements: &mut Vec<T::Element>) {
            rows.iter().for_each(|row| T::append(row, elements));
        }
    }

    macro_rules! lists_of_rows {
        ($($list:ty $(where $len:ident)?),*) => {$(
            impl<T: Row $(, const $len: usize)?> Data for $list {
                fn to_array(&self) -> Result<Array> {
                    let (shape, mut elements) = (Row::shape(&self[..])?, Vec::new());
                    Row::append(&self[..], &mut elements);
                    array_of(&elements, &shape)
                }
            }
        )*};
    }

    lists_of_rows!(&[Vec<T>], Vec<Vec<T>>, &Vec<Vec<T>>, [Vec<T>; N] where N);
}
