//! Rounding. Integers stay as they are, and the gradient of a rounded value is zero.

use super::{composite, pointwise};
use crate::internal::*;

pointwise! {
    /// Each element rounded down.
    pub floor(), floor_: Floor in REALS, [|g| g.zeros_like()]
    where [1.5, -1.5] => [1.0, -2.0];

    /// Each element rounded up.
    pub ceil(), ceil_: Ceil in REALS, [|g| g.zeros_like()]
    where [1.5, -1.5] => [2.0, -1.0];

    /// Each element rounded toward zero.
    #[doc(alias = "fix")]
    pub trunc(), trunc_: Trunc in REALS, [|g| g.zeros_like()]
    where [1.5, -1.5] => [1.0, -1.0];

    /// Each element rounded to the nearest whole number. A tie goes to the even one, unlike in [`f64::round`].
    pub round(), round_: Round in REALS, [|g| g.zeros_like()]
    where [0.6, 1.5, 2.5] => [1.0, 2.0, 2.0];

    /// Each element rounded to a multiple of `down / up`. Either `up` or `down` is 1.
    pub(crate) round_scaled(up, down): RoundScaled in FLOATS, [|g| g.zeros_like()];
}

options! {
    /// Options of [`Tensor::round_with`].
    RoundOptions {
        /// How many decimal places to keep; 0 by default. -1 rounds to tens.
        decimals: i64 = 0, from |decimals: impl Dim| decimals.get();
    }
}

composite! {
    /// Each float [rounded](Self::round) to a number of decimal places.
    pub round_with(options: RoundOptions), round_with_ in FLOATS: |x| {
        let scale = 10f64.powf(options.decimals.unsigned_abs() as f64);
        if options.decimals < 0 { x.round_scaled(1, scale) } else { x.round_scaled(scale, 1) }
    }
    where [1.234, 5.678], RoundOptions::new().decimals(1) => [1.2, 5.7];

    /// The fractional part of each float: `x` minus its [`trunc`](Self::trunc).
    #[doc(alias = "fract")]
    pub frac(), frac_ in FLOATS: |x| { x.sub(x.detach().trunc()?) }
    where [1.25, -1.5] => [0.25, -0.5];
}
