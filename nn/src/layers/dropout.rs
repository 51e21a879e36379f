//! Dropout that follows the mode.

use crate::internal::*;

/// In training, zeroes each element with probability `p` and scales the others by `1 / (1 - p)`. In evaluation it gives
/// its input as it is.
///
/// ```
/// # use wengert::prelude::*;
/// let (dropout, x) = (nn::Dropout::new(0.5)?, Tensor::ones([1000], DType::F32)?);
/// assert_eq!(dropout.forward(&x)?.max(..)?.item::<f32>()?, 2.0);
/// dropout.eval();
/// assert_eq!(dropout.forward(&x)?, x);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Dropout {
    p: f64,
    mode: Mode,
}

impl Dropout {
    /// A layer that drops with probability `p`.
    pub fn new(p: f64) -> Result<Self> {
        named("Dropout", || {
            ensure!((0.0..=1.0).contains(&p), Value, "the probability of dropout must be from 0 to 1, not {p}");
            Ok(Self { p, mode: Mode::new() })
        })
    }

    /// The probability in the present mode.
    pub(super) fn rate(&self) -> f64 {
        if self.p > 0.0 && self.mode.is_training() { self.p } else { 0.0 }
    }
}

impl Layer for Dropout {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let p = self.rate();
        observed(self, if p == 0.0 { Ok(x.clone()) } else { x.dropout(p).map_err(in_call("Dropout")) })
    }
}

macro_rules! channel_dropouts {
    ($($name:ident: $op:ident, $dims:literal, $example:literal;)*) => {$(
        #[doc = concat!("[`Dropout`] of whole channels of `[batch, channels, ", $dims, "]`. The batch may be left out.")]
        ///
        /// ```
        /// # use wengert::prelude::*;
        #[doc = concat!("let x = Tensor::ones(", $example, ", DType::F32)?;")]
        #[doc = concat!("let channels = nn::", stringify!($name), "::new(0.5)?.forward(&x)?.flatten(2..)?;")]
        /// assert_eq!(channels.min(-1)?, channels.max(-1)?);
        /// # Ok::<(), Error>(())
        /// ```
        #[derive(Clone, Debug, Module)]
        pub struct $name(Dropout);

        impl $name {
            /// A layer that drops with probability `p`.
            pub fn new(p: f64) -> Result<Self> {
                named(stringify!($name), || Dropout::new(p).map(Self))
            }
        }

        impl Layer for $name {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                let p = self.0.rate();
                observed(self, if p == 0.0 { Ok(x.clone()) } else { x.$op(p).map_err(in_call(stringify!($name))) })
            }
        }
    )*};
}

channel_dropouts! {
    Dropout1d: dropout1d, "length", "[2, 8, 3]";
    Dropout2d: dropout2d, "height, width", "[2, 8, 3, 3]";
    Dropout3d: dropout3d, "depth, height, width", "[2, 8, 3, 3, 3]";
}
