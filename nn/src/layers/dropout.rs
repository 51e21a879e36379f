//! Dropout that follows the mode.

use crate::internal::*;

/// A probability of dropping that holds in training, and is zero in evaluation.
#[derive(Clone, Debug, Module)]
pub(super) struct Rate {
    p: f64,
    mode: Mode,
}

impl Rate {
    pub(super) fn new(p: f64) -> Result<Self> {
        ensure!((0.0..=1.0).contains(&p), Value, "the probability of dropout must be from 0 to 1, not {p}");
        Ok(Self { p, mode: Mode::new() })
    }

    pub(super) fn now(&self) -> f64 {
        if self.mode.is_training() { self.p } else { 0.0 }
    }

    /// Drops elements of `x`. With nothing to drop, it costs nothing.
    #[track_caller]
    pub(super) fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.apply_by(Tensor::dropout, x)
    }

    #[track_caller]
    fn apply_by(&self, dropout: fn(&Tensor, f64) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
        let p = self.now();
        if p == 0.0 { Ok(x.clone()) } else { dropout(x, p) }
    }
}

macro_rules! dropouts {
    ($($(#[$doc:meta])* $name:ident: $op:ident, $example:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// In evaluation it gives its input as it is.
        ///
        /// ```
        /// # use wengert::prelude::*;
        #[doc = concat!("let dropout = nn::", stringify!($name), "::new(1.0)?;")]
        #[doc = concat!("let x = Tensor::ones(", $example, ", DType::F32)?;")]
        /// assert_eq!(dropout.forward(&x)?, x.zeros_like()?);
        /// dropout.eval();
        /// assert_eq!(dropout.forward(&x)?, x);
        /// # Ok::<(), Error>(())
        /// ```
        #[derive(Clone, Debug, Module)]
        pub struct $name(Rate);

        impl $name {
            /// A layer that drops with probability `p`.
            pub fn new(p: f64) -> Result<Self> {
                named(stringify!($name), || Rate::new(p).map(Self))
            }
        }

        impl Layer for $name {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                self.0.apply_by(Tensor::$op, x).map_err(|error| error.in_op(stringify!($name)))
            }
        }
    )*};
}

dropouts! {
    /// In training, zeroes each element with probability `p` and scales the others by `1 / (1 - p)`.
    Dropout: dropout, "[8]";
    /// [`Dropout`] of whole channels of `[batch, channels, length]`. The batch may be left out.
    Dropout1d: dropout1d, "[2, 4, 8]";
    /// [`Dropout`] of whole channels of `[batch, channels, height, width]`. The batch may be left out.
    Dropout2d: dropout2d, "[2, 4, 8, 8]";
    /// [`Dropout`] of whole channels of `[batch, channels, depth, height, width]`. The batch may be left out.
    Dropout3d: dropout3d, "[2, 4, 8, 8, 8]";
}
