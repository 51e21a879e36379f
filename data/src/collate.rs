//! How items become a batch.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use wengert_core::{Complex, Element, Result, bf16, error, f16};
use wengert_ops::Tensor;

/// An item that a [`DataLoader`](crate::DataLoader) can batch without being told how.
///
/// | Items | Batch |
/// |---|---|
/// | Tensors of one shape | A tensor with a new first dim |
/// | Numbers or `bool`s | A 1-d tensor of that dtype; `usize` gives `i64` |
/// | Arrays or `Vec`s of numbers, of one length | A tensor with a row for each |
/// | [`Padded`](crate::Padded) sequences of any lengths | A padded tensor with a row for each, and their lengths |
/// | `String`s or `PathBuf`s | A `Vec` of them |
/// | Tuples of two to six of these, `BTreeMap`s of them, or arrays of tensors | The same, holding batches |
///
/// Implement it for an item type of your own:
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// struct Review {
///     tokens: Vec<u32>,
///     stars: f32,
/// }
///
/// impl Collate for Review {
///     type Batch = (Tensor, Tensor);
///
///     fn collate(items: Vec<Self>) -> Result<Self::Batch> {
///         Collate::collate(items.into_iter().map(|review| (review.tokens, review.stars)).collect())
///     }
/// }
///
/// let (tokens, stars) = Review::collate(vec![Review { tokens: vec![7, 8], stars: 4.5 }])?;
/// assert_eq!((tokens, stars), (Tensor::new([[7u32, 8]]), Tensor::new([4.5f32])));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "default_collate")]
#[diagnostic::on_unimplemented(
    message = "items of type `{Self}` have no default way to form a batch",
    note = "implement `Collate`, or pass a function to `DataLoader::new_with_collate`"
)]
pub trait Collate: Sized {
    /// What several items become.
    type Batch;

    /// Joins `items`, keeping their order. A loader passes at least one.
    fn collate(items: Vec<Self>) -> Result<Self::Batch>;
}

/// Refuses items that differ in their `property`.
fn check_alike<T: PartialEq + Debug>(property: &str, mut values: impl Iterator<Item = T>) -> Result<()> {
    let Some(first) = values.next() else { return Ok(()) };
    let Some((odd, value)) = (1..).zip(values).find(|(_, value)| *value != first) else { return Ok(()) };
    let remedy = "make the items alike with `Dataset::map`, wrap sequences in `Padded`, or batch them yourself with \
                  `DataLoader::new_with_collate`";
    Err(error!(Shape, "item {odd} of the batch has the {property} {value:?}, but item 0 has {first:?}; {remedy}")
        .in_op("collate"))
}

impl Collate for Tensor {
    type Batch = Self;

    fn collate(items: Vec<Self>) -> Result<Self> {
        check_alike("shape", items.iter().map(Self::shape))?;
        Self::stack(&items, 0).map_err(|error| error.in_op("collate"))
    }
}

fn rows<T: Element>(items: &[impl AsRef<[T]>]) -> Result<Tensor> {
    let rows: Vec<&[T]> = items.iter().map(AsRef::as_ref).collect();
    check_alike("length", rows.iter().map(|row| row.len()))?;
    Tensor::from_vec(rows.concat(), [rows.len(), rows.first().map_or(0, |row| row.len())])
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Collate for $number {
            type Batch = Tensor;

            fn collate(items: Vec<Self>) -> Result<Tensor> {
                let len = items.len();
                Tensor::from_vec(items, len)
            }
        }

        impl Collate for Vec<$number> {
            type Batch = Tensor;

            fn collate(items: Vec<Self>) -> Result<Tensor> {
                rows::<$number>(&items)
            }
        }

        impl<const N: usize> Collate for [$number; N] {
            type Batch = Tensor;

            fn collate(items: Vec<Self>) -> Result<Tensor> {
                rows::<$number>(&items)
            }
        }
    )*};
}

numbers!(bool, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>);

impl Collate for usize {
    type Batch = Tensor;

    fn collate(items: Vec<Self>) -> Result<Tensor> {
        let signed = |item| i64::try_from(item).map_err(|_| error!(Value, "{item} does not fit i64").in_op("collate"));
        i64::collate(items.into_iter().map(signed).collect::<Result<_>>()?)
    }
}

macro_rules! lists {
    ($($item:ty),*) => {$(
        impl Collate for $item {
            type Batch = Vec<Self>;

            fn collate(items: Vec<Self>) -> Result<Vec<Self>> {
                Ok(items)
            }
        }
    )*};
}

lists!(String, PathBuf);

macro_rules! tuples {
    ($(($($part:ident $position:tt),*)),*) => {$(
        impl<$($part: Collate),*> Collate for ($($part,)*) {
            type Batch = ($($part::Batch,)*);

            fn collate(items: Vec<Self>) -> Result<Self::Batch> {
                let columns: ($(Vec<$part>,)*) = items.into_iter().collect();
                Ok(($($part::collate(columns.$position)?,)*))
            }
        }
    )*};
}

tuples!((A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3), (A 0, B 1, C 2, D 3, E 4), (A 0, B 1, C 2, D 3, E 4, F 5));

impl<const N: usize> Collate for [Tensor; N] {
    type Batch = Self;

    fn collate(items: Vec<Self>) -> Result<Self> {
        try_array(|column| Tensor::collate(items.iter().map(|item| item[column].clone()).collect()))
    }
}

/// The array of `make(0)` to `make(N - 1)`, or the first error.
pub(crate) fn try_array<const N: usize>(make: impl Fn(usize) -> Result<Tensor>) -> Result<[Tensor; N]> {
    let tensors = (0..N).map(make).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|position| tensors[position].clone()))
}

impl<K: Ord + Debug, V: Collate> Collate for BTreeMap<K, V> {
    type Batch = BTreeMap<K, V::Batch>;

    fn collate(items: Vec<Self>) -> Result<Self::Batch> {
        check_alike("keys", items.iter().map(|item| item.keys().collect::<Vec<_>>()))?;
        let mut columns = BTreeMap::<K, Vec<V>>::new();
        for (key, value) in items.into_iter().flatten() {
            columns.entry(key).or_default().push(value);
        }
        columns.into_iter().map(|(key, column)| Ok((key, V::collate(column)?))).collect()
    }
}
