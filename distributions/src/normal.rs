//! The normal distribution, and that of its exponential.

use crate::internal::*;
use std::f64::consts::{SQRT_2, TAU};

family! {
    /// The normal distribution.
    #[doc(alias = "Gaussian")]
    Normal { loc: Tensor, scale: Tensor }
}

impl Normal {
    /// The distribution with the mean `loc` and the standard deviation `scale`.
    #[track_caller]
    pub fn new(loc: impl Operand, scale: impl Operand) -> Result<Self> {
        call("Normal", || {
            frame!(let frame = Plain(loc, scale));
            check_location_and_scale(&loc, &scale)?;
            Ok(Self { frame, loc, scale })
        })
    }
}

impl Family for Normal {
    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        x.sub(&self.loc)?.div(&self.scale)?.square()?.mul(-0.5)?.sub(self.scale.log()?.add(TAU.ln() / 2.0)?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        Tensor::randn(shape, self.frame.working)?.mul(&self.scale)?.add(&self.loc)
    }

    fn cdf(&self, x: &Tensor) -> Result<Tensor> {
        self.loc.sub(x)?.div(self.scale.mul(SQRT_2)?)?.erfc()?.mul(0.5)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.scale.log()?.add((1.0 + TAU.ln()) / 2.0)
    }

    fn mean(&self) -> Result<Tensor> {
        Ok(self.loc.clone())
    }

    fn variance(&self) -> Result<Tensor> {
        self.scale.square()
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let (ratio, distance) = (self.scale.div(&q.scale)?, self.loc.sub(&q.loc)?.div(&q.scale)?);
        ratio.square()?.add(distance.square()?)?.sub(1)?.mul(0.5)?.sub(ratio.log()?)
    }
}

family! {
    /// The distribution of a positive number whose logarithm is normal.
    LogNormal { log: Normal }
}

impl LogNormal {
    /// The distribution whose logarithm has the mean `loc` and the standard deviation `scale`.
    #[track_caller]
    pub fn new(loc: impl Operand, scale: impl Operand) -> Result<Self> {
        call("LogNormal", || Normal::new(loc, scale).map(|log| Self { frame: log.frame.clone(), log }))
    }
}

impl Family for LogNormal {
    fn check_value(&self, x: &Tensor) -> Result<()> {
        check(x.gt(0)?, "the value must be above 0")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        let log = x.log()?;
        self.log.log_prob(&log)?.sub(log)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        self.log.draw(shape)?.exp()?.clamp_min(self.frame.limits().0)
    }

    fn cdf(&self, x: &Tensor) -> Result<Tensor> {
        let is_below = x.le(0)?;
        is_below.where_cond(0, self.log.cdf(&x.masked_fill(&is_below, 1)?.log()?)?)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.log.entropy()?.add(&self.log.loc)
    }

    fn mean(&self) -> Result<Tensor> {
        self.log.variance()?.mul(0.5)?.add(&self.log.loc)?.exp()
    }

    fn variance(&self) -> Result<Tensor> {
        self.log.variance()?.expm1()?.mul(self.mean()?.square()?)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        self.log.kl(&q.log)
    }
}
