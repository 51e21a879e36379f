//! Indexing as in NumPy.

use super::picks::Picks;
use crate::eager::view::View;
use crate::internal::*;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// Writes the subscripts of [`Tensor::index`].
///
/// | Subscript | NumPy | Picks |
/// |---|---|---|
/// | `2`, `-1` | the same | one item, and drops the dim |
/// | `..`, `1..`, `..-1`, `1..=3` | `:`, `1:`, `:-1`, `1:4` | a range, cut to fit |
/// | `..;2`, `..;-1`, `4..1;-1` | `::2`, `::-1`, `4:1:-1` | a range with a step |
/// | `NewAxis` | `None` | a new dim of size one |
/// | `...` | the same | all the dims that no other subscript takes |
/// | `&indices` | an integer array | the items that it names |
/// | `&mask` | a `bool` array | the elements where it is true |
#[macro_export]
macro_rules! s {
    (@done [$($done:expr,)*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let subscripts: [$crate::Subscript; _] = [$($done),*];
        subscripts
    }};
    (@done [$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@done [$($done,)* $crate::Ellipsis.into(),] $($($rest)*)?)
    };
    (@done [$($done:expr,)*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@done [$($done,)* $crate::Subscript::stepped($range, $step),] $($($rest)*)?)
    };
    (@done [$($done:expr,)*] $subscript:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@done [$($done,)* $crate::Subscript::from($subscript),] $($($rest)*)?)
    };
    (@done $($malformed:tt)*) => {
        compile_error!("expected subscripts such as `1`, `..`, `1..;2`, `...`, `NewAxis` or `&tensor`")
    };
    ($($subscripts:tt)*) => {
        $crate::s!(@done [] $($subscripts)*)
    };
}

/// What [`Tensor::index`] takes: the array that [`s!`] makes, or a slice or `Vec` of [`Subscript`]s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of subscripts",
    note = "write `s![…]`, as in `s![0, 1..]`"
)]
pub trait Subscripts: Listed {}

impl<T: Listed> Subscripts for T {}

/// The seal of [`Subscripts`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of subscripts",
    note = "write `s![…]`, as in `s![0, 1..]`"
)]
pub trait Listed {
    fn listed(&self) -> &[Subscript];
}

macro_rules! lists {
    ($($list:ty $(, $len:ident)?;)*) => {$(
        impl<$(const $len: usize)?> Listed for $list {
            fn listed(&self) -> &[Subscript] {
                &self[..]
            }
        }
    )*};
}

lists!([Subscript; N], N; &[Subscript; N], N; &[Subscript]; Vec<Subscript>; &Vec<Subscript>;);

/// One subscript of [`Tensor::index`]. The [`s!`] macro makes a list of them; to build one at run time, use `From` and
/// [`stepped`](Self::stepped).
#[derive(Clone, Debug)]
pub struct Subscript(Kind);

#[derive(Clone, Debug)]
enum Kind {
    At(i64),
    Slice(Bounds, i64),
    NewAxis,
    Ellipsis,
    Tensor(Tensor),
}

/// The subscript that inserts a dim of size one.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// The subscript that stands for all the dims that no other takes. In [`s!`] it is `...`.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

/// Any of Rust's ranges, of any integer type: a [`Subscript`], or the dims of [`Tensor::flatten`]. This trait is
/// sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a range of integers",
    note = "`x.flatten(1..)` merges the dims from 1 on"
)]
pub trait SliceRange: sealed::SliceRange {}

impl<T: sealed::SliceRange> SliceRange for T {}

use sealed::Bounds;

mod sealed {
    #[derive(Clone, Copy, Debug)]
    pub struct Bounds {
        pub start: Option<i64>,
        pub end: Option<i64>,
        pub inclusive: bool,
    }

    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a range of integers",
        note = "`x.flatten(1..)` merges the dims from 1 on"
    )]
    pub trait SliceRange {
        fn bounds(self) -> Bounds;
    }
}

macro_rules! ranges {
    ($($type:ident $(<$dim:ident>)?: |$range:pat_param| $start:expr, $end:expr, $inclusive:expr;)*) => {$(
        impl<$($dim: Dim)?> sealed::SliceRange for $type<$($dim)?> {
            fn bounds(self) -> Bounds {
                let $range = self;
                Bounds { start: $start, end: $end, inclusive: $inclusive }
            }
        }

        impl<$($dim: Dim)?> From<$type<$($dim)?>> for Subscript {
            fn from(range: $type<$($dim)?>) -> Self {
                Self::stepped(range, 1)
            }
        }
    )*};
}

ranges! {
    RangeFull: |_| None, None, false;
    Range<D>: |range| Some(range.start.get()), Some(range.end.get()), false;
    RangeFrom<D>: |range| Some(range.start.get()), None, false;
    RangeTo<D>: |range| None, Some(range.end.get()), false;
    RangeInclusive<D>: |range| Some(range.start().get()), Some(range.end().get()), true;
    RangeToInclusive<D>: |range| None, Some(range.end.get()), true;
}

impl Subscript {
    /// Every `step`th item of `range`. With a negative step it runs down from the range's start, as in NumPy.
    pub fn stepped(range: impl SliceRange, step: impl Dim) -> Self {
        Self(Kind::Slice(range.bounds(), step.get()))
    }

    fn tensor(&self) -> Option<&Tensor> {
        if let Kind::Tensor(tensor) = &self.0 { Some(tensor) } else { None }
    }
}

impl<D: Dim> From<D> for Subscript {
    fn from(index: D) -> Self {
        Self(Kind::At(index.get()))
    }
}

macro_rules! subscripts {
    ($($type:ty: |$value:pat_param| $kind:expr;)*) => {$(
        impl From<$type> for Subscript {
            fn from($value: $type) -> Self {
                Self($kind)
            }
        }
    )*};
}

subscripts! {
    NewAxis: |_| Kind::NewAxis;
    Ellipsis: |_| Kind::Ellipsis;
    Tensor: |tensor| Kind::Tensor(tensor);
    &Tensor: |tensor| Kind::Tensor(tensor.clone());
}

impl Bounds {
    /// The view that these bounds and `step` pick from a `dim` of `size` items.
    fn view(self, step: i64, dim: usize, size: usize) -> Result<View> {
        ensure!(step != 0, Value, "the step of a range must not be zero");
        let (size, step) = (size as i128, i128::from(step));
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let place = |bound: i64, shift: i128| {
            let exact = i128::from(bound) + if bound < 0 { size } else { 0 } + shift;
            exact.clamp(first.min(last), first.max(last))
        };
        let start = self.start.map_or(first, |start| place(start, 0));
        let end = self.end.map_or(last, |end| place(end, if self.inclusive { step.signum() } else { 0 }));
        let len = (((end - start) * step.signum()).max(0) as u128).div_ceil(step.unsigned_abs());
        Ok(View::Slice { dim, start: start.max(0) as usize, len: len as usize, step: step as isize })
    }
}

impl Kind {
    /// How many dims of the tensor this subscript consumes.
    fn takes(&self) -> usize {
        match self {
            Self::NewAxis | Self::Ellipsis => 0,
            Self::Tensor(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            _ => 1,
        }
    }
}

/// What subscripts pick: a view, and within it perhaps the elements that index tensors name.
struct Selection {
    view: Tensor,
    picked: Option<(Picks, Vec<Tensor>)>,
}

impl Selection {
    fn new(source: &Tensor, subscripts: &[Subscript]) -> Result<Self> {
        let taken: usize = subscripts.iter().map(|subscript| subscript.0.takes()).sum();
        ensure!(
            taken <= source.ndim(),
            Index,
            "the subscripts take {taken} dims, but the shape is {:?}",
            source.shape()
        );
        let ellipses = subscripts.iter().filter(|subscript| matches!(subscript.0, Kind::Ellipsis)).count();
        ensure!(ellipses <= 1, Index, "there can be only one `...`");

        let (mut view, mut dim, mut indexed, mut indices) = (source.clone(), 0, Shape::new(), Vec::new());
        for Subscript(kind) in subscripts {
            match kind {
                Kind::At(index) => view = view.select(dim, *index)?,
                Kind::Slice(Bounds { start: None, end: None, .. }, 1) => dim += 1,
                Kind::Slice(bounds, step) => {
                    (view, dim) = (view.apply_view(bounds.view(*step, dim, view.shape()[dim])?)?, dim + 1)
                }
                Kind::NewAxis => (view, dim) = (view.unsqueeze(dim)?, dim + 1),
                Kind::Ellipsis => dim += source.ndim() - taken,
                Kind::Tensor(index) => {
                    if index.dtype() == DType::Bool && index.ndim() == 0 {
                        view = view.unsqueeze(dim)?;
                    }
                    for index in positions(index, &view.shape()[dim..])? {
                        indexed.push(dim);
                        indices.push(index.to(source.device())?);
                        dim += 1;
                    }
                }
            }
        }
        let Some(&first) = indexed.first() else { return Ok(Self { view, picked: None }) };
        // The dims of the indices replace the indexed dims if those are adjacent, and otherwise come first.
        let at = if indexed.iter().copied().eq(first..first + indexed.len()) { first } else { 0 };
        let trailing = view.ndim() - indexed.len() - at;
        let picks = Picks::replacing(
            view.shape(),
            indexed,
            &shape::broadcast_all(indices.iter().map(Tensor::shape))?,
            at,
            true,
        );
        let indices = indices.iter().map(|index| Picks::aligned(index, trailing)).collect::<Result<_>>()?;
        Ok(Self { view, picked: Some((picks, indices)) })
    }
}

/// The integer indices that `index` stands for: itself, or for a mask, one vector for each of its dims. A mask must
/// match the leading `sizes`.
fn positions(index: &Tensor, sizes: &[usize]) -> Result<Vec<Tensor>> {
    if index.dtype() != DType::Bool {
        return Ok(vec![index.clone()]);
    }
    ensure!(
        sizes.starts_with(index.shape()),
        Shape,
        "a mask of shape {:?} does not match the dims {sizes:?}",
        index.shape()
    );
    let found = index.atleast_1d()?.nonzero()?;
    (0..found.shape()[1]).map(|dim| found.select(1, dim)).collect()
}

options! {
    /// Options of [`Tensor::index_put_with`].
    IndexPutOptions {
        /// Whether the values are added, so that repeated indices add up. Off by default.
        accumulate: bool = false;
    }
}

impl Tensor {
    /// The part of this tensor that `subscripts` pick, which the [`s!`] macro writes.
    ///
    /// Without index tensors and masks it is a view; with them it is a copy, and [`index_put_`](Self::index_put_)
    /// writes to the original. As in PyTorch, integers drop their dims before index tensors are placed.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1, 2, 3], [4, 5, 6]]);
    /// assert_eq!(x.index(s![-1, ..;2])?, Tensor::new([4, 6]));
    /// assert_eq!(x.index(s![..., NewAxis, 0])?, Tensor::new([[1], [4]]));
    /// assert_eq!(x.index(s![x.gt(4)?])?, Tensor::new([5, 6]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "getitem", alias = "slice")]
    #[track_caller]
    pub fn index(&self, subscripts: impl Subscripts) -> Result<Self> {
        call("index", || match Selection::new(self, subscripts.listed())? {
            Selection { view, picked: Some((picks, indices)) } => picks.gather(&view, &indices),
            Selection { view, .. } if view.is(self) => self.apply_view(View::Expand(self.shape().into())),
            Selection { view, .. } => Ok(view),
        })
    }

    /// Writes `values`, broadcast and cast, to the elements that `subscripts` pick, and touches no others. Where an
    /// element is picked twice, the last value wins, and it alone gets a gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1, -2, 3, -4]);
    /// assert_eq!(x.index_put_(s![x.lt(0)?], 0)?, Tensor::new([1, 0, 3, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "setitem")]
    #[track_caller]
    pub fn index_put_(&self, subscripts: impl Subscripts, values: impl Operand) -> Result<Self> {
        call("index_put_", || self.write_at(subscripts.listed(), values.arg(), false))
    }

    /// [`index_put_`](Self::index_put_) that can add instead.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let counts = Tensor::new([0, 0]).index_put_with_(s![Tensor::new([1, 1])], 1, IndexPutOptions::new().accumulate(true))?;
    /// assert_eq!(counts, Tensor::new([0, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_put_with_(
        &self,
        subscripts: impl Subscripts,
        values: impl Operand,
        options: IndexPutOptions,
    ) -> Result<Self> {
        call("index_put_with_", || self.write_at(subscripts.listed(), values.arg(), options.accumulate))
    }

    /// [`index_put_`](Self::index_put_) on a copy.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).index_put(s![1..], 0)?, Tensor::new([1, 0, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn index_put(&self, subscripts: impl Subscripts, values: impl Operand) -> Result<Self> {
        call("index_put", || self.copy()?.index_put_(subscripts, values))
    }

    /// [`index_put_with_`](Self::index_put_with_) on a copy.
    #[track_caller]
    pub fn index_put_with(
        &self,
        subscripts: impl Subscripts,
        values: impl Operand,
        options: IndexPutOptions,
    ) -> Result<Self> {
        call("index_put_with", || self.copy()?.index_put_with_(subscripts, values, options))
    }

    fn write_at(&self, subscripts: &[Subscript], values: Arg, accumulate: bool) -> Result<Self> {
        if subscripts.iter().filter_map(Subscript::tensor).any(|x| x.dtype() == DType::Bool && dispatch::is_abstract(x))
        {
            return self.opaque_put(subscripts, values, accumulate);
        }
        let Selection { view, picked } = Selection::new(self, subscripts)?;
        let ndim = picked.as_ref().map_or(view.ndim(), |(picks, _)| picks.shape.len());
        // As in NumPy, the values may have more dims than their target if those have size one.
        let squeezed = match values {
            Arg::Tensor(values) if values.ndim() > ndim => Some(values.squeeze(DimSet::all(values.ndim() - ndim))?),
            _ => None,
        };
        let values = self.as_values(squeezed.as_ref().map_or(values, Arg::Tensor))?;
        match (picked, values) {
            (Some((picks, indices)), _) => picks.scatter_(&view, &indices, values, accumulate)?,
            (None, _) if !accumulate => view.assign(values)?,
            (None, Input::Tensor(values)) => view.add_(values.to(self.dtype())?)?,
            (None, Input::Scalar(value, dtype)) => view.add_(Array::scalar(value, dtype).first())?,
        };
        Ok(self.clone())
    }

    /// A write through an abstract mask. The number of picked elements is not known, so the write is one opaque call,
    /// unless it only fills with one value.
    fn opaque_put(&self, subscripts: &[Subscript], values: Arg, accumulate: bool) -> Result<Self> {
        let values = Input::tensors(&mut [self.as_values(values)?].into_iter());
        if let [subscript] = subscripts
            && let Some(mask) = subscript.tensor().filter(|mask| self.shape().starts_with(mask.shape()))
            && values[0].ndim() == 0
            && !accumulate
        {
            return self.masked_fill_(&Picks::aligned(mask, self.ndim() - mask.ndim())?, values[0].to(self.dtype())?);
        }
        let inputs: Vec<_> =
            [self, &values[0]].into_iter().chain(subscripts.iter().filter_map(Subscript::tensor)).collect();
        let others: Vec<_> = subscripts.iter().map(|it| it.tensor().is_none().then(|| it.clone())).collect();
        let kind = OpKind::MaskedPut { subscripts: others.clone(), accumulate };
        opaque_many(
            || kind,
            &inputs,
            move |inputs| {
                if let Some(result) = placeholder(inputs, inputs[0].shape(), inputs[0].dtype()) {
                    return inputs[0].copy_(&result?).map(|_| []);
                }
                let mut tensors = inputs[2..].iter().copied().map(Subscript::from);
                let subscripts: Vec<_> = others.iter().filter_map(|it| it.clone().or_else(|| tensors.next())).collect();
                inputs[0].write_at(&subscripts, Arg::Tensor(inputs[1]), accumulate).map(|_| [])
            },
        )?;
        Ok(self.clone())
    }
}
