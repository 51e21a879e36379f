//! Dropout of elements and of channels.

use super::draws::{check_probability, draw};
use crate::families::pointwise::pointwise;
use crate::internal::*;
use wengert_core::kernel::Distribution;

pointwise! {
    /// Each element times `scale` where the `bool` tensor `mask` is true, and elsewhere times zero.
    scaled_by(mask, scale): MulScaled in FLOATS, [|g, b: In1, c: In2| g.scaled_by(b, c)];
}

impl Tensor {
    /// Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let kept = Tensor::ones([1000], DType::F32)?.dropout(0.5)?;
    /// assert_eq!((kept.min(..)?.item::<f32>()?, kept.max(..)?.item::<f32>()?), (0.0, 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dropout(&self, p: f64) -> Result<Self> {
        call("dropout", || self.dropped(p, self.shape()))
    }

    /// [`dropout`](Self::dropout) in place.
    #[track_caller]
    pub fn dropout_(&self, p: f64) -> Result<Self> {
        call("dropout_", || self.update([], |x, []| x.dropout(p)))
    }

    /// Drops whole channels, which each have `rank` dims.
    fn channel_dropout(&self, p: f64, rank: usize) -> Result<Self> {
        ensure!(
            (rank + 1..=rank + 2).contains(&self.ndim()),
            Shape,
            "the input must have {} dims, or {} with a batch, not shape {:?}",
            rank + 1,
            rank + 2,
            self.shape()
        );
        let positions: DimSet = (self.ndim() - rank..self.ndim()).collect();
        self.dropped(p, &positions.reduce(self.shape(), true))
    }

    /// Dropout by a mask of `shape`, which is all that backward saves. If `p` is 0, no random numbers are drawn.
    fn dropped(&self, p: f64, shape: &[usize]) -> Result<Self> {
        check_probability(p)?;
        check_inexact("the tensor", self.dtype())?;
        if p == 0.0 {
            return self.mul(1);
        }
        let mask = draw(Distribution::Bernoulli { p: 1.0 - p, value: 1.0 }, shape, (DType::Bool, self.device()))?;
        let scale = if p == 1.0 { 0.0 } else { 1.0 / (1.0 - p) };
        if self.dtype().is_complex() { self.mul(mask)?.mul(scale) } else { self.scaled_by(mask, scale) }
    }
}

macro_rules! channel_dropout {
    ($($name:ident, $in_place:ident: $rank:literal, $dims:literal, $example:literal;)*) => {$(
        impl Tensor {
            #[doc = concat!("[`dropout`](Self::dropout) of whole channels of `[batch, channels, ", $dims, "]`.")]
            /// The batch may be left out.
            ///
            /// ```
            /// # use wengert::prelude::*;
            #[doc = concat!("let x = Tensor::ones(", $example, ", DType::F32)?;")]
            #[doc = concat!("let channels = x.", stringify!($name), "(0.5)?.flatten(2..)?;")]
            /// assert_eq!(channels.min(-1)?, channels.max(-1)?);
            /// # Ok::<(), Error>(())
            /// ```
            #[track_caller]
            pub fn $name(&self, p: f64) -> Result<Self> {
                call(stringify!($name), || self.channel_dropout(p, $rank))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
            #[track_caller]
            pub fn $in_place(&self, p: f64) -> Result<Self> {
                call(stringify!($in_place), || self.update([], |x, []| x.$name(p)))
            }
        }
    )*};
}

channel_dropout! {
    dropout1d, dropout1d_: 1, "length", "[2, 8, 3]";
    dropout2d, dropout2d_: 2, "height, width", "[2, 8, 3, 3]";
    dropout3d, dropout3d_: 3, "depth, height, width", "[2, 8, 3, 3, 3]";
}
