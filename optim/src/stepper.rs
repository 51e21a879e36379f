//! What all optimizers that follow a rule share: groups of parameters, their rates and their moments.

pub(crate) mod rows;
mod state;

use crate::checks::{check_below_one, check_disjoint, check_lr, not_empty, trainable};
use crate::rule::Undo;
use crate::{Optimizer, Rule, Update, replaced, saved};
use rows::Selection;
use std::collections::HashSet;
use wengert_core::{Error, Result, bail, ensure, named};
use wengert_io::StateDict;
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::{MasterCopy, OptimizerMark, stored_grad, transaction, unshare};

/// The optimizer that applies a [`Rule`] to each parameter. [`Sgd`](crate::Sgd), [`AdamW`](crate::AdamW) and similar
/// optimizers are aliases of this type, with their options as the rule.
///
/// ```
/// # use wengert::prelude::*;
/// let (body, head) = (nn::Linear::new(4, 4)?, nn::Linear::new(4, 2)?);
/// let mut optimizer = optim::AdamW::new(head.parameters(), 1.0)?;
/// optimizer.add_group(body.parameters(), optim::AdamWOptions::new(0.25).weight_decay(0.0))?;
/// optimizer.set_lr(0.5);
/// assert_eq!(optimizer.group_lrs(), [0.5, 0.125]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Stepper<R> {
    /// The rule of each group.
    rules: Vec<R>,
    slots: Vec<Slot>,
    /// The present rate of the first group.
    lr: f64,
    momentum: Option<f64>,
    mark: OptimizerMark,
}

/// A parameter and its optimizer state.
#[derive(Debug)]
struct Slot {
    parameter: Tensor,
    group: usize,
    /// The number of steps in which the parameter had a gradient.
    steps: usize,
    /// The moments are allocated at the parameter's first step, so a frozen parameter costs no memory.
    moments: Vec<Tensor>,
    /// The `f32` master copy of a 16-bit parameter.
    master: Option<MasterCopy>,
}

impl Slot {
    /// The tensor that the rule updates.
    fn target(&self) -> &Tensor {
        self.master.as_ref().map_or(&self.parameter, MasterCopy::values)
    }
}

fn at_parameter(position: usize, parameter: &Tensor) -> impl FnOnce(Error) -> Error {
    move |cause| Error::new(cause.kind(), format!("at parameter {position} (shape {:?}): {cause}", parameter.shape()))
}

impl<R: Rule> Stepper<R> {
    /// An optimizer with one group of parameters, and the options for it.
    pub fn new_with(parameters: impl IntoIterator<Item: AsRef<Tensor>>, options: R) -> Result<Self> {
        let mark = OptimizerMark::default();
        let mut stepper = Self { rules: Vec::new(), slots: Vec::new(), lr: options.lr(), momentum: None, mark };
        named(R::NAME, || stepper.join(not_empty(trainable(parameters)?)?, options))?;
        Ok(stepper)
    }

    /// Adds parameters that have options of their own, at any time. None of them may be in another group.
    ///
    /// The learning rates in the options fix the ratio between this group and the first. So if
    /// [`set_lr`](Optimizer::set_lr) has already halved the first group's rate, the new group starts at half the rate
    /// in `options`.
    #[doc(alias = "add_param_group")]
    pub fn add_group(&mut self, parameters: impl IntoIterator<Item: AsRef<Tensor>>, options: R) -> Result<()> {
        named(R::NAME, || self.join(trainable(parameters)?, options))
    }

    /// The present learning rate of each group.
    pub fn group_lrs(&self) -> Vec<f64> {
        self.rules.iter().map(|rule| self.lr_of(rule)).collect()
    }

    fn lr_of(&self, rule: &R) -> f64 {
        let (own, first) = (rule.lr(), self.rules[0].lr());
        if own == first { self.lr } else { own * (self.lr / first) }
    }

    fn join(&mut self, parameters: Vec<Tensor>, rule: R) -> Result<()> {
        check_lr(rule.lr())?;
        rule.check()?;
        for (position, parameter) in parameters.iter().enumerate() {
            rule.check_parameter(parameter).map_err(at_parameter(self.slots.len() + position, parameter))?;
        }
        state::check_names(rule.moments())?;
        ensure!(
            rule.lr() == 0.0 || self.rules.first().is_none_or(|first| first.lr() > 0.0),
            Value,
            "the options of the first group have a learning rate of 0, to which {} has no ratio; give each group its \
             full rate, and reach 0 with `set_lr`",
            rule.lr()
        );
        let new: HashSet<usize> = parameters.iter().map(Tensor::id).collect();
        if let Some(Slot { parameter, group, .. }) = self.slots.iter().find(|slot| new.contains(&slot.parameter.id())) {
            bail!(
                Value,
                "a parameter of shape {:?} is in group {group} already; each can be in one",
                parameter.shape()
            );
        }
        check_disjoint(&[self.parameters(), parameters.clone()].concat())?;
        parameters.iter().for_each(|parameter| self.mark.put_on(parameter));
        let group = self.rules.len();
        self.slots.extend(parameters.into_iter().map(|parameter| Slot {
            parameter,
            group,
            steps: 0,
            moments: Vec::new(),
            master: None,
        }));
        self.rules.push(rule);
        Ok(())
    }

    /// The initial moments, each in memory of its own.
    fn start(rule: &R, parameter: &Tensor) -> Result<Vec<Tensor>> {
        rule.moments().iter().map(|name| rule.start(name, parameter)?.copy()).collect()
    }

    /// The position and the gradient of each parameter that has one. All the memory that the fused updates need is
    /// allocated here, before any parameter changes.
    fn prepare(&mut self) -> Result<Vec<(usize, Selection)>> {
        self.rules.iter().try_for_each(|rule| check_lr(self.lr_of(rule)))?;
        replaced::check_step(self.slots.iter().map(|slot| &slot.parameter))?;
        let mut due = Vec::with_capacity(self.slots.len());
        for (position, slot) in self.slots.iter_mut().enumerate() {
            let Some(gradient) = stored_grad(&slot.parameter) else { continue };
            if slot.steps == 0 {
                slot.moments = Self::start(&self.rules[slot.group], &slot.parameter)?;
            }
            if MasterCopy::suits(slot.parameter.dtype()) {
                slot.master = Some(MasterCopy::new(MasterCopy::read(slot.master.as_ref(), &slot.parameter)?));
            }
            if R::UNDO == Undo::Needless {
                unshare(
                    [&slot.parameter]
                        .into_iter()
                        .chain(slot.master.iter().map(MasterCopy::values))
                        .chain(&slot.moments),
                )?;
            }
            due.push((
                position,
                Selection::new(&gradient, self.rules[slot.group].rows(), slot.target(), &slot.moments)?,
            ));
        }
        if due.is_empty() { Err(replaced::no_gradient(self.slots.iter().map(|slot| &slot.parameter))) } else { Ok(due) }
    }

    /// Runs the rules, and gives the new master copy of each parameter that is `due`.
    fn update(&self, due: &[(usize, Selection)]) -> Result<Vec<Option<MasterCopy>>> {
        for (position, selection @ Selection { gradient, .. }) in due {
            let slot @ Slot { group, steps, moments, .. } = &self.slots[*position];
            let (rule, parameter) = (&self.rules[*group], slot.target());
            let (lr, momentum) = (self.lr_of(rule), self.momentum);
            let update = Update { parameter, gradient, moments, step: steps + 1, lr, momentum };
            selection.update(rule, update).map_err(at_parameter(*position, parameter))?;
        }
        let round = |Slot { parameter, master, .. }: &Slot| {
            master.as_ref().map(|master| MasterCopy::store(master.values().clone(), parameter)).transpose()
        };
        due.iter().map(|(position, _)| round(&self.slots[*position])).collect()
    }

    /// Updates every parameter that has a gradient or, on an error, none.
    fn update_all(&mut self) -> Result<()> {
        let due = self.prepare()?;
        let masters = if R::UNDO == Undo::Needless { self.update(&due) } else { transaction(|| self.update(&due)) }?;
        for ((position, _), master) in due.iter().zip(masters) {
            let slot = &mut self.slots[*position];
            (slot.steps, slot.master) = (slot.steps + 1, master);
        }
        Ok(())
    }

    fn check_momentum(&self, momentum: f64) -> Result<()> {
        if let Some(group) = self.rules.iter().position(|rule| !rule.has_momentum()) {
            bail!(Value, "group {group} was made without a momentum, so it cannot be set to {momentum}");
        }
        check_below_one("the momentum", momentum)
    }
}

impl<R: Rule> Optimizer for Stepper<R> {
    fn parameters(&self) -> Vec<Tensor> {
        self.slots.iter().map(|slot| slot.parameter.clone()).collect()
    }

    fn step(&mut self) -> Result<()> {
        named(R::NAME, || no_grad(|| self.update_all()))
    }

    fn zero_grad(&mut self) {
        self.slots.iter().for_each(|slot| slot.parameter.zero_grad());
    }

    fn lr(&self) -> f64 {
        self.lr
    }

    fn set_lr(&mut self, lr: f64) {
        self.lr = lr;
    }

    fn set_momentum(&mut self, momentum: f64) -> Result<()> {
        named(R::NAME, || self.check_momentum(momentum))?;
        self.momentum = Some(momentum);
        Ok(())
    }

    fn state_dict(&self) -> StateDict {
        saved::snapshot(self.entries(&self.slots, self.momentum))
    }

    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        named(R::NAME, || no_grad(|| self.load(state)))
    }
}

/// Defines an optimizer as the [`Stepper`] of its options.
macro_rules! optimizer {
    ($(#[$doc:meta])* $name:ident($options:ident)) => {
        $(#[$doc])*
        pub type $name = $crate::Stepper<$options>;

        impl $name {
            /// An optimizer with the learning rate `lr`, and PyTorch's defaults for the rest.
            pub fn new(parameters: impl IntoIterator<Item: AsRef<wengert_ops::Tensor>>, lr: f64) -> Result<Self> {
                Self::new_with(parameters, $options::new(lr))
            }
        }
    };
}

pub(crate) use optimizer;
