//! Lists of positions, and the tuples of elements that they pick.

use super::creation::{Factory, create};
use crate::internal::*;
use crate::options::TrilOptions;
use std::ops::Range;
use wengert_core::error;

options! {
    /// Options of [`Tensor::combinations_with`].
    CombinationsOptions {
        /// Lets an element occur more than once in a combination. Off by default.
        with_replacement: bool = false;
    }
}

/// An array of `spec`, whose `i64` elements `fill` writes on the CPU.
fn filled(spec: &Spec, fill: impl FnOnce(&mut [i64])) -> Result<Array> {
    let mut array = Array::empty(&spec.shape, DType::I64)?;
    if array.numel() > 0 {
        fill(array.as_mut_slice());
    }
    array.moved_to(spec.device)
}

/// The rows and the columns of the elements of a matrix whose `column - row` lies in `offsets`.
#[derive(Clone)]
struct Band {
    sides: [i128; 2],
    offsets: Range<i128>,
}

impl Band {
    fn count(&self) -> usize {
        let [rows, columns] = self.sides;
        // The sum of `min(k, columns)` over `k` in `1..=last`.
        let sum_up_to = |last: i128| {
            let rising = last.clamp(0, columns);
            rising * (rising + 1) / 2 + (last - columns).max(0) * columns
        };
        let left_of = |offset: i128| sum_up_to(rows + offset - 1) - sum_up_to(offset - 1);
        (left_of(self.offsets.end) - left_of(self.offsets.start)) as usize
    }
}

impl Factory for Band {
    fn kind(&self) -> OpKind {
        OpKind::BandIndices { sides: self.sides, offsets: [self.offsets.start, self.offsets.end] }
    }

    fn make(&self, spec: &Spec) -> Result<Array> {
        let ([rows, columns], Range { start, end }) = (self.sides, self.offsets.clone());
        filled(spec, |indices| {
            let (mut of_rows, mut of_columns) = indices.split_at_mut(spec.shape[1]);
            for row in (1 - end).max(0)..rows.min(columns - start) {
                let kept = (row + start).max(0) as i64..(row + end).min(columns) as i64;
                let len = (kept.end - kept.start) as usize;
                of_rows.split_off_mut(..len).unwrap_or_default().fill(row as i64);
                let of_row = of_columns.split_off_mut(..len).unwrap_or_default();
                of_row.iter_mut().zip(kept).for_each(|(index, column)| *index = column);
            }
        })
    }
}

fn band_indices(sides: [usize; 2], offsets: Range<i128>, placement: impl Placement) -> Result<Tensor> {
    let (dtype, device) = placement.or(DType::I64, Device::Cpu);
    ensure!(dtype.is_integer(), DType, "the indices must be integers, not {dtype}");
    Scalar::from(sides[0].max(sides[1]).saturating_sub(1)).check_fits(dtype)?;
    shape::checked_numel(&sides.map(|side| side.max(1)))?;
    let sides @ [rows, columns] = sides.map(|side| side as i128);
    let band = Band { sides, offsets: offsets.start.clamp(-rows, columns)..offsets.end.clamp(-rows, columns) };
    create(band.clone(), Shape::from(&[2, band.count()][..]), (DType::I64, device))?.to(dtype)
}

/// The number of ways to choose `r` of `n` things, if it fits.
fn choose(n: usize, r: usize) -> Option<usize> {
    let Some(rest) = n.checked_sub(r) else { return Some(0) };
    (0..r.min(rest))
        .try_fold(1usize, |ways, step| (ways as u128 * (n - step) as u128 / (step as u128 + 1)).try_into().ok())
}

/// Each list of positions below `len` that rise by at least `gap`, in dictionary order.
#[derive(Clone)]
struct RisingPositions {
    len: usize,
    gap: usize,
}

impl Factory for RisingPositions {
    fn kind(&self) -> OpKind {
        OpKind::Combinations { len: self.len, with_replacement: self.gap == 0 }
    }

    fn make(&self, spec: &Spec) -> Result<Array> {
        let (&Self { len, gap }, r) = (self, spec.shape[1]);
        let greatest = |place: usize| (len - 1 - gap * (r - 1 - place)) as i64;
        filled(spec, |all| {
            for start in (0..all.len()).step_by(r) {
                // A list is the one before it, with the last position raised that can rise, and those after it reset.
                let (before, list) = all[..start + r].split_at_mut(start);
                let before = &before[start.saturating_sub(r)..];
                let raised = (0..before.len()).rfind(|&place| before[place] < greatest(place)).unwrap_or(0);
                let first = before.get(raised).map_or(0, |position| position + 1);
                for (place, position) in list.iter_mut().enumerate() {
                    *position = if place < raised { before[place] } else { first + ((place - raised) * gap) as i64 };
                }
            }
        })
    }
}

impl Tensor {
    /// The positions that [`tril`](Self::tril) keeps in a matrix of this size: their rows, and below those their
    /// columns. They are `i64` unless a dtype is given.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::tril_indices(2, 2, Device::Cpu)?, Tensor::new([[0i64, 1, 1], [0, 0, 1]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn tril_indices(rows: usize, columns: usize, placement: impl Placement) -> Result<Self> {
        call("tril_indices", || Self::tril_indices_with(rows, columns, placement, TrilOptions::new()))
    }

    /// [`tril_indices`](Self::tril_indices) for another diagonal.
    #[track_caller]
    pub fn tril_indices_with(
        rows: usize,
        columns: usize,
        placement: impl Placement,
        options: TrilOptions,
    ) -> Result<Self> {
        call("tril_indices_with", || {
            band_indices([rows, columns], i128::MIN..i128::from(options.diagonal) + 1, placement)
        })
    }

    /// The positions that [`triu`](Self::triu) keeps, listed as in [`tril_indices`](Self::tril_indices).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::triu_indices(2, 2, Device::Cpu)?, Tensor::new([[0i64, 0, 1], [0, 1, 1]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn triu_indices(rows: usize, columns: usize, placement: impl Placement) -> Result<Self> {
        call("triu_indices", || Self::triu_indices_with(rows, columns, placement, TrilOptions::new()))
    }

    /// [`triu_indices`](Self::triu_indices) for another diagonal.
    #[track_caller]
    pub fn triu_indices_with(
        rows: usize,
        columns: usize,
        placement: impl Placement,
        options: TrilOptions,
    ) -> Result<Self> {
        call("triu_indices_with", || band_indices([rows, columns], options.diagonal.into()..i128::MAX, placement))
    }

    /// For each dim of `shape`, the `i64` coordinates of these positions in a flattened tensor of that shape.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 5]).unravel_index([2, 3])?, [Tensor::new([0i64, 1]), Tensor::new([1i64, 2])]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unravel_index(&self, shape: impl IntoShape) -> Result<Vec<Self>> {
        call("unravel_index", || {
            ensure!(self.dtype().is_integer(), DType, "the positions must be integers, not {}", self.dtype());
            let (shape, mut rest) = (shape.sizes()?, self.detach().to(DType::I64)?);
            let is_inside = rest.ge(0)?.logical_and(rest.lt(shape::checked_numel(&shape)?)?)?;
            check(&is_inside, ErrorKind::Index, "a position lies outside the shape")?;
            let mut coordinates = Vec::new();
            for &size in shape.iter().rev() {
                let above = rest.floor_divide(size.max(1))?;
                coordinates.insert(0, rest.sub_with(&above, crate::options::AddOptions::new().alpha(size))?);
                rest = above;
            }
            Ok(coordinates)
        })
    }

    /// A row for each way to choose `r` elements of this vector, in their order. For an `r` of zero it is an empty vector.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1, 2, 3]).combinations(2)?, Tensor::new([[1, 2], [1, 3], [2, 3]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn combinations(&self, r: usize) -> Result<Self> {
        call("combinations", || self.combinations_with(r, CombinationsOptions::new()))
    }

    /// [`combinations`](Self::combinations) with options.
    #[track_caller]
    pub fn combinations_with(&self, r: usize, options: CombinationsOptions) -> Result<Self> {
        call("combinations_with", || {
            let [len] = self.dims()?;
            if r == 0 {
                return self.narrow(0, 0, 0)?.copy();
            }
            let gap = usize::from(!options.with_replacement);
            let count = len.checked_add((1 - gap) * (r - 1)).and_then(|things| choose(things, r));
            let count = count.ok_or_else(|| error!(Memory, "there are too many combinations of {r} among {len}"))?;
            self.take(create(RisingPositions { len, gap }, Shape::from(&[count, r][..]), (DType::I64, self.device()))?)
        })
    }

    /// A row for each way to take one element from each of the `vectors`. A single vector is copied as it is.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let pairs = Tensor::cartesian_prod([Tensor::new([1, 2]), Tensor::new([8, 9])])?;
    /// assert_eq!(pairs, Tensor::new([[1, 8], [1, 9], [2, 8], [2, 9]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cartesian_prod(vectors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        call("cartesian_prod", || match &Self::meshgrid(vectors)?[..] {
            [only] => only.copy(),
            grids => Self::stack(grids, -1)?.flatten(..=-2),
        })
    }
}
