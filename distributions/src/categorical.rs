//! The distribution of a choice among classes.

use crate::internal::*;
use crate::odds::{log_or_infinite, weighted};
use wengert_ops::options::MultinomialOptions;

family! {
    /// A distribution over class indices, with the classes along the last dim of its parameter. Its samples are `i64`.
    ///
    /// ```
    /// # use wengert::{distributions::*, prelude::*};
    /// let policy = Categorical::from_logits(Tensor::new([[0.0, f64::NEG_INFINITY, 0.0]]))?;
    /// let action = policy.sample()?;
    /// assert_close!(policy.log_prob(&action)?, Tensor::new([0.5f64.ln()]));
    /// # Ok::<(), Error>(())
    /// ```
    Categorical { probs: Tensor, log_probs: Tensor }
}

impl Categorical {
    /// The distribution whose probabilities are in proportion to `probs`.
    #[track_caller]
    pub fn from_probs(probs: impl AsRef<Tensor>) -> Result<Self> {
        call("Categorical", || {
            let (frame, weights) = Self::frame_of(probs.as_ref())?;
            let total = weights.sum(keep(-1))?;
            check_non_negative(&weights, "`probs` must be finite and at least 0")?;
            check_positive(&total, "`probs` must have a finite sum above 0")?;
            let probs = weights.div(total)?;
            Ok(Self { frame, log_probs: log_or_infinite(&probs)?, probs })
        })
    }

    /// The distribution whose probabilities are the softmax of `logits`. A logit of `-inf` rules its class out.
    #[track_caller]
    pub fn from_logits(logits: impl AsRef<Tensor>) -> Result<Self> {
        call("Categorical", || {
            let (frame, logits) = Self::frame_of(logits.as_ref())?;
            check_finite(&logits.detach().max(-1)?, "`logits` must be finite or -inf, and one in each row finite")?;
            let log_probs = logits.log_softmax(-1)?;
            Ok(Self { frame, probs: log_probs.exp()?, log_probs })
        })
    }

    fn frame_of(parameter: &Tensor) -> Result<(Frame, Tensor)> {
        let frame = Frame { event: Vec::new(), ..Frame::new(&[parameter], Precision::Plain)?.of_vectors()? };
        let parameter = parameter.to(frame.working)?;
        Ok((frame, parameter))
    }

    /// The probability of each class.
    pub fn probs(&self) -> Result<Tensor> {
        self.probs.copy()
    }

    /// The logarithm of the probability of each class.
    pub fn logits(&self) -> Result<Tensor> {
        self.log_probs.copy()
    }

    pub(crate) fn classes(&self) -> usize {
        self.probs.shape()[self.frame.batch.len()]
    }
}

impl Family for Categorical {
    const IS_CONTINUOUS: bool = false;

    fn check_value(&self, x: &Tensor) -> Result<()> {
        const MESSAGE: &str = "the value must be a whole number from 0 to below the number of classes";
        check_count(x, MESSAGE)?;
        check(x.lt(self.classes())?, MESSAGE)
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor> {
        // Each class becomes a position in the flattened table, so the table is not repeated for each sample.
        let rows = Tensor::arange(0..self.probs.numel() / self.classes(), (DType::I64, self.frame.working.1))?;
        let positions = rows.reshape(&self.frame.batch[..])?.mul(self.classes())?.add(x.to(DType::I64)?)?;
        self.log_probs.take(positions)
    }

    /// Classes of `shape`, to which the batch broadcasts.
    fn draw(&self, shape: &[usize]) -> Result<Tensor> {
        let (leading, batch) = shape.split_at(shape.len() - self.frame.batch.len());
        let (classes, count) =
            (self.classes(), leading.iter().try_fold(1usize, |count, &size| count.checked_mul(size)));
        let Some(count) = count.filter(|_| !shape.contains(&0)) else {
            return Tensor::zeros(shape, (DType::I64, self.frame.working.1));
        };
        let rows = self.probs.detach().expand([batch, &[classes]].concat())?.reshape((-1, classes))?;
        rows.multinomial_with(count, MultinomialOptions::new().replacement(true))?.t()?.contiguous()?.reshape(shape)
    }

    fn entropy(&self) -> Result<Tensor> {
        weighted(&self.probs, &self.log_probs)?.sum(-1)?.neg()
    }

    fn kl(&self, q: &Self) -> Result<Tensor> {
        let (own, other) = (self.classes(), q.classes());
        ensure!(own == other, Shape, "the distributions must have the same classes, but have {own} and {other}");
        weighted(&self.probs, &self.log_probs.sub(&q.log_probs)?)?.sum(-1)
    }
}
