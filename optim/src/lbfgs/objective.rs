//! The user's loss as a function of one real vector.

use crate::{flat, replaced};
use wengert_core::{DType, Result, ensure};
use wengert_ops::Tensor;
use wengert_ops::gradients::enable_grad;
use wengert_ops::options::AddOptions;
use wengert_ops::raw::MasterCopy;

/// What one call of the closure found. To maximize, the loss and the gradient are negated.
#[derive(Clone)]
pub(super) struct Point {
    /// What the closure returned.
    pub given: Tensor,
    pub loss: f64,
    pub gradient: Tensor,
    /// The greatest magnitude in the gradient.
    pub max_gradient: f64,
}

impl Point {
    pub(super) fn is_finite(&self) -> bool {
        self.loss.is_finite() && self.max_gradient.is_finite()
    }

    pub(super) fn finite(self) -> Result<Self> {
        ensure!(
            self.is_finite(),
            Value,
            "the loss is {} and its gradient reaches {}, so the step was undone; if both were finite at its start, use \
             `LineSearch::StrongWolfe` or a lower learning rate",
            self.given.item::<f64>()?,
            self.max_gradient
        );
        Ok(self)
    }
}

pub(super) struct Objective<'a> {
    parameters: &'a [Tensor],
    pub masters: Vec<Option<MasterCopy>>,
    dtype: DType,
    closure: &'a mut dyn FnMut() -> Result<Tensor>,
    maximize: bool,
    pub calls: usize,
    /// Whether the closure gave an error.
    pub failed: bool,
}

impl<'a> Objective<'a> {
    pub(super) fn new(
        parameters: &'a [Tensor],
        masters: Vec<Option<MasterCopy>>,
        closure: &'a mut dyn FnMut() -> Result<Tensor>,
        maximize: bool,
    ) -> Self {
        Self { parameters, masters, dtype: flat::precision(parameters), closure, maximize, calls: 0, failed: false }
    }

    /// Calls the closure at the current parameters. A parameter that gets no gradient counts as having zeros.
    pub(super) fn evaluate(&mut self) -> Result<Point> {
        self.parameters.iter().for_each(Tensor::zero_grad);
        self.calls += 1;
        let given = enable_grad(&mut *self.closure).inspect_err(|_| self.failed = true)?;
        ensure!(given.numel() == 1, Shape, "the closure must return a loss of one element, not {:?}", given.shape());
        replaced::check_step(self.parameters)?;
        if self.parameters.iter().all(|parameter| parameter.grad().is_none()) {
            return Err(replaced::no_gradient(self.parameters));
        }
        let gradient = self.gather(|parameter, _| parameter.grad().map_or_else(|| parameter.zeros_like(), Ok))?;
        let loss = given.item::<f64>()?;
        let (loss, gradient) = if self.maximize { (-loss, gradient.neg()?) } else { (loss, gradient) };
        Ok(Point { given, loss, max_gradient: flat::peak(&gradient)?, gradient })
    }

    /// The current parameters as one vector. The closure may have changed them, for example to keep them within bounds.
    pub(super) fn position(&self) -> Result<Tensor> {
        self.gather(|parameter, master| MasterCopy::read(master, parameter))
    }

    pub(super) fn move_to(&mut self, origin: &Tensor, direction: &Tensor, length: f64) -> Result<()> {
        let (position, mut start) = (origin.add_with(direction, AddOptions::new().alpha(length))?, 0);
        for (parameter, master) in self.parameters.iter().zip(&mut self.masters) {
            let parts = flat::parts(parameter)?;
            // The history may still point along a parameter that has been frozen since.
            if parameter.requires_grad() {
                let values = position.narrow(0, start, parts.numel())?.reshape(parts.shape())?;
                if MasterCopy::suits(parameter.dtype()) {
                    *master = Some(MasterCopy::store(values.to(DType::F32)?.copy()?, parameter)?);
                } else {
                    parts.copy_(&values)?;
                }
            }
            start += parts.numel();
        }
        Ok(())
    }

    fn gather(&self, of: impl Fn(&Tensor, Option<&MasterCopy>) -> Result<Tensor>) -> Result<Tensor> {
        let pairs = self.parameters.iter().zip(&self.masters);
        let vectors = pairs.map(|(parameter, master)| flat::vector(&of(parameter, master.as_ref())?, self.dtype));
        Tensor::cat(vectors.collect::<Result<Vec<_>>>()?, 0)
    }
}
