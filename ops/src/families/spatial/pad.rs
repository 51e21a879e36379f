//! Padding.

use super::geometry::addressable;
use crate::eager::view::View;
use crate::internal::*;

/// What [`Tensor::pad_with`] puts around a tensor. The examples pad `1 2 3` by two at each end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PadMode {
    /// One value: `0 0 1 2 3 0 0`.
    #[doc(alias = "zeros")]
    Constant,
    /// The mirror image, without the edge: `3 2 1 2 3 2 1`.
    Reflect,
    /// The edge: `1 1 1 2 3 3 3`.
    Replicate,
    /// The other end: `2 3 1 2 3 1 2`.
    Circular,
}

options! {
    /// Options of [`Tensor::pad_with`].
    PadOptions {
        /// What the padding holds; [`PadMode::Constant`] by default.
        mode: PadMode = PadMode::Constant;
        /// The constant; 0 by default.
        value: Scalar = Scalar::Int(0), from |value: impl Into<Scalar>| value.into();
    }
}

/// The padding of one dim. Each pair holds the amounts at its start and at its end.
struct Margins {
    dim: usize,
    added: [usize; 2],
    cut: [usize; 2],
    /// The length of the result.
    len: usize,
}

impl Margins {
    fn new(shape: &[usize], dim: usize, amounts: [i64; 2]) -> Result<Self> {
        let len = shape[dim] as i128 + i128::from(amounts[0]) + i128::from(amounts[1]);
        let cut = amounts.map(|amount| amount.min(0).unsigned_abs() as usize);
        ensure!(
            cut[0].saturating_add(cut[1]) <= shape[dim],
            Shape,
            "the padding {amounts:?} cuts more than dim {dim} of shape {shape:?} has"
        );
        Ok(Self { dim, added: amounts.map(|amount| amount.max(0) as usize), cut, len: addressable(len)? })
    }

    /// The margins of the last dims, starting with the very last.
    fn all(shape: &[usize], pairs: &[[i64; 2]]) -> Result<Vec<Self>> {
        (0..shape.len()).rev().zip(pairs).map(|(dim, &pair)| Self::new(shape, dim, pair)).collect()
    }

    /// The part of `x` that is not cut.
    fn kept(&self, x: &Tensor) -> Result<Tensor> {
        x.narrow(self.dim, self.cut[0], self.len - self.added[0] - self.added[1])
    }

    /// Pads `x` with its own elements. As in PyTorch, circular padding wraps what is left after a cut, while reflection
    /// also reads the elements that were cut.
    fn extend(&self, x: &Tensor, mode: PadMode) -> Result<Tensor> {
        let (dim, [before, after], kept) = (self.dim, self.added, self.kept(x)?);
        let source = if mode == PadMode::Circular { &kept } else { x };
        let (len, most) = (source.shape()[dim], before.max(after));
        let needed = match mode {
            PadMode::Reflect => most + 1,
            PadMode::Circular => most,
            _ => 1,
        };
        ensure!(len >= needed, Shape, "`{mode:?}` padding of {most} needs {needed} elements in dim {dim}, not {len}");
        let (starts, step) = match mode {
            PadMode::Reflect => ([before, len.saturating_sub(2)], -1),
            PadMode::Circular => ([len - before, 0], 1),
            _ => ([0, len - 1], 0),
        };
        let margin = |start, len| match step {
            0 => source.narrow(dim, start, 1)?.expand(source.layout().slice(dim, 0, len, 0).shape()),
            _ => source.apply_view(View::Slice { dim, start, len, step }),
        };
        // With `x` itself in the middle, the gradients of the margins are added to its own instead of to zeros.
        let middle = if self.cut == [0; 2] { x } else { &kept };
        Tensor::cat([margin(starts[0], before)?, middle.clone(), margin(starts[1], after)?], dim)
    }
}

impl Tensor {
    /// Adds zeros around the last dims. `amounts` holds how many go before and after the last dim, then the dim before
    /// it, and so on. A negative amount cuts.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([[1, 2, 3]]);
    /// assert_eq!(x.pad([1, -1, 0, 1])?, Tensor::new([[0, 1, 2], [0, 0, 0]]));
    /// assert_eq!(x.pad_with([2, 0], PadOptions::new().mode(PadMode::Reflect))?, Tensor::new([[3, 2, 1, 2, 3]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pad(&self, amounts: impl IntoShape) -> Result<Self> {
        call("pad", || self.padded(&amounts.signed(), PadOptions::new()))
    }

    /// [`pad`](Self::pad) with options.
    #[track_caller]
    pub fn pad_with(&self, amounts: impl IntoShape, options: PadOptions) -> Result<Self> {
        call("pad_with", || self.padded(&amounts.signed(), options))
    }

    fn padded(&self, amounts: &[i64], PadOptions { mode, value }: PadOptions) -> Result<Self> {
        let (pairs, odd) = amounts.as_chunks();
        ensure!(
            odd.is_empty() && pairs.len() <= self.ndim(),
            Shape,
            "the padding must be two amounts for each of the last dims of shape {:?}, not {amounts:?}",
            self.shape()
        );
        if mode != PadMode::Constant && !pairs.is_empty() {
            ensure!(value.is(0.0), Value, "`{mode:?}` padding takes no value");
            return Margins::all(self.shape(), pairs)?
                .iter()
                .try_fold(self.clone(), |x, margins| margins.extend(&x, mode));
        }
        let kind = || OpKind::Pad { amounts: amounts.to_vec(), value };
        let pairs = pairs.to_vec();
        opaque(kind, &[self], move |x| x[0].constant_pad(&Margins::all(x[0].shape(), &pairs)?, value))
    }

    fn constant_pad(&self, margins: &[Margins], value: Scalar) -> Result<Self> {
        let mut shape = Shape::from(self.shape());
        margins.iter().for_each(|margins| shape[margins.dim] = margins.len);
        let padded = Self::full(&shape, value, (self.dtype(), self.device()))?;
        let (mut inside, mut kept) = (padded.clone(), self.clone());
        for margins in margins {
            kept = margins.kept(&kept)?;
            inside = inside.narrow(margins.dim, margins.added[0], kept.shape()[margins.dim])?;
        }
        inside.copy_(&kept)?;
        Ok(padded)
    }
}
