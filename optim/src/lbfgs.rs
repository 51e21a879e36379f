//! Limited-memory BFGS, with PyTorch's steps and stopping rules.

mod memory;
mod objective;
mod wolfe;

use crate::checks::{check_disjoint, check_lr, check_non_negative, not_empty, trainable};
use crate::restore::Restore;
use crate::{Optimizer, flat, master, saved};
use memory::Memory;
use objective::Objective;
use wengert_core::{Result, bail, ensure, named};
use wengert_io::StateDict;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::{MasterCopy, OptimizerMark};
use wengert_ops::{Tensor, options};
use wolfe::Probe;

const NAME: &str = "Lbfgs";

/// How [`Lbfgs`] chooses the step length of an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineSearch {
    /// The step length is the learning rate.
    None,
    /// Starts from the learning rate, and searches for a length that meets the strong Wolfe conditions. The search
    /// backs away from a loss that is not finite.
    StrongWolfe,
}

options! {
    /// Options of [`Lbfgs`]. `new` takes the learning rate, which is usually 1.
    LbfgsOptions(lr: f64) {
        /// The most iterations in one step; 20 by default.
        max_iter: usize = 20;
        /// A step ends once it has called the closure this many times; `max_iter * 5 / 4` by default.
        max_eval: Option<usize> = None, from |calls: usize| Some(calls);
        /// A step ends once no element of the gradient is larger than this; `1e-7` by default.
        tolerance_grad: f64 = 1e-7;
        /// A step ends once the loss, or each parameter, changes by less than this; `1e-9` by default.
        tolerance_change: f64 = 1e-9;
        /// How many iterations the history keeps; 100 by default. Each takes twice the memory of the parameters.
        history_size: usize = 100;
        /// [`LineSearch::None`] by default.
        #[doc(alias = "line_search_fn")]
        line_search: LineSearch = LineSearch::None;
        /// Maximizes the objective instead of minimizing it; off by default.
        maximize: bool = false;
    }
}

impl LbfgsOptions {
    fn check(&self) -> Result<()> {
        check_lr(self.lr)?;
        let max_eval = self.max_eval.unwrap_or(1);
        for (name, count) in [("max_iter", self.max_iter), ("max_eval", max_eval), ("history_size", self.history_size)]
        {
            ensure!(count > 0, Value, "{name} must be at least 1, but is 0");
        }
        check_non_negative([("tolerance_grad", self.tolerance_grad), ("tolerance_change", self.tolerance_change)])
    }
}

/// L-BFGS, a quasi-Newton method for a smooth, full-batch loss. It has one group of parameters.
///
/// One step runs several iterations and evaluates the loss after each, so it is taken with
/// [`step_with_closure`](Optimizer::step_with_closure). If the closure fails, or the step reaches a loss or a gradient
/// that is not finite, the parameters and the history are restored to what they were before the step. As in PyTorch,
/// the point reached after `max_iter` iterations is evaluated only by a line search.
///
/// ```
/// # use wengert::prelude::*;
/// let (x, y) = (Tensor::new(-1.2).with_grad(), Tensor::new(1.0).with_grad());
/// let options = optim::LbfgsOptions::new(1.0).max_iter(100).line_search(optim::LineSearch::StrongWolfe);
/// optim::Lbfgs::new_with([&x, &y], options)?.step_with_closure(&mut || {
///     let loss = (1.0 - &x).square()? + 100.0 * (&y - x.square()?).square()?;
///     loss.backward()?;
///     Ok(loss)
/// })?;
/// assert!((x.item::<f64>()? - 1.0).abs() < 1e-4);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Lbfgs {
    parameters: Vec<Tensor>,
    options: LbfgsOptions,
    memory: Memory,
    /// For each 16-bit parameter that has been updated, its `f32` master copy, in which the updates accumulate.
    masters: Vec<Option<MasterCopy>>,
    _mark: OptimizerMark,
}

impl Lbfgs {
    /// An optimizer with the learning rate `lr`, and PyTorch's defaults for the rest.
    pub fn new(parameters: impl IntoIterator<Item: AsRef<Tensor>>, lr: f64) -> Result<Self> {
        Self::new_with(parameters, LbfgsOptions::new(lr))
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(parameters: impl IntoIterator<Item: AsRef<Tensor>>, options: LbfgsOptions) -> Result<Self> {
        named(NAME, || {
            options.check()?;
            let (parameters, mark) = (not_empty(trainable(parameters)?)?, OptimizerMark::default());
            check_disjoint(&parameters)?;
            parameters.iter().for_each(|parameter| mark.put_on(parameter));
            Ok(Self {
                masters: vec![None; parameters.len()],
                parameters,
                options,
                memory: Memory::default(),
                _mark: mark,
            })
        })
    }

    /// Iterates until a stopping rule holds, and returns the initial loss.
    fn minimize(&self, objective: &mut Objective, memory: &mut Memory) -> Result<Tensor> {
        let LbfgsOptions { lr, max_iter, tolerance_grad, tolerance_change, .. } = self.options;
        let max_eval = self.options.max_eval.unwrap_or(max_iter.saturating_mul(5) / 4);
        check_lr(lr)?;
        let mut here = objective.evaluate()?.finite()?;
        let first_loss = here.given.clone();
        for iteration in 1..=max_iter {
            if here.max_gradient <= tolerance_grad {
                break;
            }
            // With no history the direction is the raw gradient, whose size is no guide to the step length.
            let length = if memory.is_new() { lr / here.gradient.abs()?.sum(..)?.item::<f64>()?.max(1.0) } else { lr };
            let direction = memory.direction(&here.gradient, self.options.history_size)?;
            let start = Probe::new(0.0, here, &direction)?;
            if start.slope > -tolerance_change {
                memory.note(&start.point.gradient, direction.mul(length)?);
                break;
            }
            let origin = objective.position()?;
            let (length, found) = match self.options.line_search {
                LineSearch::None => (length, None),
                LineSearch::StrongWolfe => {
                    let retries = max_eval.saturating_sub(objective.calls);
                    let probe = |length| {
                        objective.move_to(&origin, &direction, length)?;
                        Probe::new(length, objective.evaluate()?, &direction)
                    };
                    let found = wolfe::search(probe, &start, length, flat::peak(&direction)?, retries)?;
                    (found.length, Some(found.point))
                }
            };
            objective.move_to(&origin, &direction, length)?;
            let step = direction.mul(length)?;
            let moved = flat::peak(&step)? > tolerance_change;
            memory.note(&start.point.gradient, step);
            if iteration == max_iter {
                break;
            }
            here = found.map_or_else(|| objective.evaluate(), Ok)?.finite()?;
            if objective.calls >= max_eval || !moved || (here.loss - start.point.loss).abs() < tolerance_change {
                break;
            }
        }
        Ok(first_loss)
    }

    fn entries(&self, memory: &Memory, masters: &[Option<MasterCopy>]) -> StateDict {
        let mut state = master::begin_state(NAME, masters);
        state.insert("lr", Tensor::new(self.options.lr));
        state.extend(memory.entries());
        state
    }
}

impl Optimizer for Lbfgs {
    fn parameters(&self) -> Vec<Tensor> {
        self.parameters.clone()
    }

    fn step(&mut self) -> Result<()> {
        named(NAME, || bail!(Value, "it evaluates the loss several times in each step; call `step_with_closure`"))
    }

    fn step_with_closure(&mut self, closure: &mut dyn FnMut() -> Result<Tensor>) -> Result<Tensor> {
        let (restore, mut memory) = (Restore::new(&self.parameters), self.memory.clone());
        let mut objective = Objective::new(&self.parameters, self.masters.clone(), closure, self.options.maximize);
        let loss = no_grad(|| self.minimize(&mut objective, &mut memory));
        // An error of the closure keeps the name of the op that raised it.
        let loss = if objective.failed { loss } else { named(NAME, || loss) }?;
        restore.cancel();
        (self.memory, self.masters) = (memory, objective.masters);
        Ok(loss)
    }

    fn lr(&self) -> f64 {
        self.options.lr
    }

    fn set_lr(&mut self, lr: f64) {
        self.options.lr = lr;
    }

    fn state_dict(&self) -> StateDict {
        saved::snapshot(self.entries(&self.memory, &self.masters))
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        named(NAME, || {
            let len =
                self.parameters.iter().map(|parameter| Ok(flat::parts(parameter)?.numel())).sum::<Result<usize>>()?;
            let blank = Memory::blank(state, || {
                Tensor::zeros([len], (flat::precision(&self.parameters), self.parameters[0].device()))
            })?;
            let masters = self.parameters.iter().enumerate().map(|(position, it)| master::blank(state, position, it));
            let mut masters: Vec<_> = masters.collect::<Result<_>>()?;
            saved::read(master::format(NAME), state, &self.entries(&blank, &masters))?;
            masters.iter_mut().zip(&self.parameters).for_each(|(master, it)| master::drop_if_unneeded(master, it));
            let lr = saved::number(state, "lr")?.unwrap_or(self.options.lr);
            (self.memory, self.options.lr, self.masters) = (blank.filled(self.options.history_size)?, lr, masters);
            Ok(())
        })
    }
}
