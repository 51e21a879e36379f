//! The uniform distribution.

use crate::internal::*;

family! {
    /// The uniform distribution on an interval.
    Uniform { low: Tensor, high: Tensor }
}

impl Uniform {
    /// The distribution from `low` to `high`. Its support includes both, since a sample may round to either.
    #[track_caller]
    pub fn new(low: impl Operand, high: impl Operand) -> Result<Self> {
        call("Uniform", || {
            frame!(let frame = Plain(low, high));
            check_positive(&high.sub(&low)?, "`low` and `high` must be finite, and `low` below `high`")?;
            Ok(Self { frame, low, high })
        })
    }

    fn width(&self) -> Result<Tensor> {
        self.high.sub(&self.low)
    }
}

impl Family for Uniform {
    fn check_value(&self, x: &Tensor) -> Result<()> {
        check(x.ge(&self.low)?.logical_and(x.le(&self.high)?)?, "the value must be from `low` to `high`")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        x.mul(0)?.sub(self.width()?.log()?)
    }

    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        Tensor::rand(shape, self.frame.working)?.mul(self.width()?)?.add(&self.low)?.minimum(&self.high)
    }

    fn cdf(&self, x: &Tensor) -> Result<Tensor> {
        x.sub(&self.low)?.div(self.width()?)?.clamp(0, 1)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.width()?.log()
    }

    fn mean(&self) -> Result<Tensor> {
        self.low.add(&self.high)?.mul(0.5)
    }

    fn variance(&self) -> Result<Tensor> {
        self.width()?.square()?.div(12)
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let is_inside = self.low.ge(&q.low)?.logical_and(self.high.le(&q.high)?)?;
        is_inside.where_cond(q.width()?.div(self.width()?)?.log()?, f64::INFINITY)
    }
}
