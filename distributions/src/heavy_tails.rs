//! Families with a location and a scale, whose tails are heavier than the normal distribution's.

use crate::draws::log_gamma;
use crate::internal::*;
use std::f64::consts::{LN_2, PI};

/// Euler's constant, the mean of the standard Gumbel distribution.
const EULER: f64 = 0.577_215_664_901_532_9;

macro_rules! location_and_scale {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        family! {
            $(#[$doc])*
            $name { loc: Tensor, scale: Tensor }
        }

        impl $name {
            /// The distribution with its mode at `loc`, stretched by `scale`.
            #[track_caller]
            pub fn new(loc: impl Operand, scale: impl Operand) -> Result<Self> {
                call(stringify!($name), || {
                    frame!(let frame = Plain(loc, scale));
                    check_location_and_scale(&loc, &scale)?;
                    Ok(Self { frame, loc, scale })
                })
            }

            fn standardized(&self, x: &Tensor) -> Result<Tensor> {
                x.sub(&self.loc)?.div(&self.scale)
            }

            fn placed(&self, standard: Tensor) -> Result<Tensor> {
                standard.mul(&self.scale)?.add(&self.loc)
            }
        }
    )*};
}

location_and_scale! {
    /// The Laplace, or double exponential, distribution.
    Laplace;
    /// The Cauchy distribution. Its mean is NaN, and its variance infinite.
    Cauchy;
    /// The Gumbel distribution, of maxima.
    Gumbel;
}

impl Family for Laplace {
    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        self.standardized(x)?.abs()?.add(self.scale.log()?.add(LN_2)?)?.neg()
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        self.placed(self.frame.open_uniform(shape)?.div(self.frame.open_uniform(shape)?)?.log()?)
    }

    fn cdf(&self, x: &Tensor) -> Result<Tensor> {
        let z = self.standardized(x)?;
        // `abs` would have no slope at the mode, where the distribution function has one.
        let is_left = z.lt(0)?;
        let tail = is_left.where_cond(&z, z.neg()?)?.exp()?.mul(0.5)?;
        is_left.where_cond(&tail, tail.neg()?.add(1)?)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.scale.log()?.add(1.0 + LN_2)
    }

    fn mean(&self) -> Result<Tensor> {
        Ok(self.loc.clone())
    }

    fn variance(&self) -> Result<Tensor> {
        self.scale.square()?.mul(2)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let distance = self.loc.sub(&q.loc)?.abs()?;
        let mean_distance = distance.div(&self.scale)?.neg()?.exp()?.mul(&self.scale)?.add(distance)?;
        mean_distance.div(&q.scale)?.add(q.scale.div(&self.scale)?.log()?)?.sub(1)
    }
}

impl Family for Cauchy {
    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        self.standardized(x)?.square()?.log1p()?.add(self.scale.mul(PI)?.log()?)?.neg()
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        self.placed(self.frame.open_uniform(shape)?.sub(0.5)?.mul(PI)?.tan()?)
    }

    fn cdf(&self, x: &Tensor) -> Result<Tensor> {
        self.scale.atan2(self.loc.sub(x)?)?.div(PI)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.scale.mul(4.0 * PI)?.log()
    }

    fn mean(&self) -> Result<Tensor> {
        self.loc.full_like(f64::NAN)
    }

    fn variance(&self) -> Result<Tensor> {
        self.loc.full_like(f64::INFINITY)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let distance = self.scale.sub(&q.scale)?.square()?.add(self.loc.sub(&q.loc)?.square()?)?;
        distance.div(self.scale.mul(&q.scale)?.mul(4)?)?.log1p()
    }
}

impl Family for Gumbel {
    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        let below = self.standardized(x)?.neg()?;
        below.sub(below.exp()?)?.sub(self.scale.log()?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        self.placed(self.frame.open_uniform(shape)?.log()?.neg()?.log()?.neg()?)
    }

    fn cdf(&self, x: &Tensor) -> Result<Tensor> {
        self.standardized(x)?.neg()?.exp()?.neg()?.exp()
    }

    fn entropy(&self) -> Result<Tensor> {
        self.scale.log()?.add(1.0 + EULER)
    }

    fn mean(&self) -> Result<Tensor> {
        self.scale.mul(EULER)?.add(&self.loc)
    }

    fn variance(&self) -> Result<Tensor> {
        self.scale.square()?.mul(PI * PI / 6.0)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let mean_exp = self.scale.div(&q.scale)?.add(1)?.lgamma()?.sub(q.standardized(&self.loc)?)?.exp()?;
        q.standardized(&self.mean()?)?.add(mean_exp)?.add(q.scale.log()?)?.sub(self.entropy()?)
    }
}

family! {
    /// Student's t distribution. Its mean is NaN for `df <= 1`, and its variance is not finite for `df <= 2`.
    StudentT { df: Tensor, loc: Tensor, scale: Tensor }
}

impl StudentT {
    /// The distribution with `df` degrees of freedom and its mode at `loc`, stretched by `scale`.
    #[track_caller]
    pub fn new(df: impl Operand, loc: impl Operand, scale: impl Operand) -> Result<Self> {
        call("StudentT", || {
            frame!(let frame = Double(df, loc, scale));
            check_positive(&df, "`df` must be finite and above 0")?;
            check_location_and_scale(&loc, &scale)?;
            Ok(Self { frame, df, loc, scale })
        })
    }

    /// The power to which the density falls, `(df + 1) / 2`.
    fn power(&self) -> Result<Tensor> {
        self.df.add(1)?.mul(0.5)
    }

    /// The logarithm of the density at the mode.
    fn log_peak(&self) -> Result<Tensor> {
        let width = self.df.mul(PI)?.sqrt()?.mul(&self.scale)?;
        self.power()?.lgamma()?.sub(self.df.mul(0.5)?.lgamma()?)?.sub(width.log()?)
    }
}

impl Family for StudentT {
    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        self.log_peak()?.sub(x.sub(&self.loc)?.div(&self.scale)?.square()?.div(&self.df)?.log1p()?.mul(self.power()?)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        let half = self.df.mul(0.5)?;
        let spread = half.log()?.sub(log_gamma(&half, &self.frame, shape)?)?.mul(0.5)?.exp()?;
        Tensor::randn(shape, self.frame.working)?.mul(spread)?.mul(&self.scale)?.add(&self.loc)
    }

    fn entropy(&self) -> Result<Tensor> {
        let power = self.power()?;
        power.digamma()?.sub(self.df.mul(0.5)?.digamma()?)?.mul(power)?.sub(self.log_peak()?)
    }

    fn mean(&self) -> Result<Tensor> {
        self.df.gt(1)?.where_cond(&self.loc, f64::NAN)
    }

    fn variance(&self) -> Result<Tensor> {
        let is_wide = self.df.le(2)?;
        let finite = self.df.div(self.df.sub(2)?.masked_fill(&is_wide, 1)?)?.mul(self.scale.square()?)?;
        self.df.le(1)?.where_cond(f64::NAN, is_wide.where_cond(f64::INFINITY, finite)?)
    }
}
