//! Saving and loading a stepper, under PyTorch's names: `state.0.step`, `state.0.exp_avg` and so on.

use super::{Slot, Stepper};
use crate::{Rule, master, saved};
use wengert_core::{Result, ensure};
use wengert_io::StateDict;
use wengert_ops::Tensor;

const STEP: &str = "step";
/// The entry that holds each parameter's group. The ratios between the rates are not saved, so an optimizer with
/// different groups would train differently.
const GROUPS: &str = "groups";

fn key(position: usize, name: &str) -> String {
    format!("state.{position}.{name}")
}

/// Refuses names under which two entries would be saved.
pub(super) fn check_names(moments: &[&str]) -> Result<()> {
    let distinct = moments.iter().enumerate().all(|(index, name)| *name != STEP && !moments[..index].contains(name));
    ensure!(distinct, Value, "the names of the moments must differ from each other and from {STEP:?}: {moments:?}");
    Ok(())
}

impl<R: Rule> Stepper<R> {
    /// The state, with handles on the moments of `slots`.
    pub(super) fn entries(&self, slots: &[Slot], momentum: Option<f64>) -> StateDict {
        let mut state = master::begin_state(R::NAME, slots.iter().map(|slot| &slot.master));
        state.insert("lr", Tensor::new(self.lr));
        state.insert(GROUPS, self.groups());
        state.extend(momentum.map(|momentum| ("momentum", Tensor::new(momentum))));
        for (position, slot) in slots.iter().enumerate() {
            state.insert(key(position, STEP), saved::count_tensor(slot.steps));
            let moments = self.rules[slot.group].moments().iter().zip(&slot.moments).filter(|_| slot.steps > 0);
            state.extend(moments.map(|(name, moment)| (key(position, name), moment.clone())));
        }
        state
    }

    fn groups(&self) -> Tensor {
        Tensor::new(Vec::from_iter(self.slots.iter().map(|slot| slot.group as i64)))
    }

    pub(super) fn load(&mut self, state: &StateDict) -> Result<()> {
        let blank = |(position, Slot { parameter, group, .. }): (usize, &Slot)| {
            let rule = &self.rules[*group];
            // If the step count is missing, still expect the moments beside it, so that they are not reported as
            // unknown.
            let has_moments = || rule.moments().iter().any(|name| state.get(&key(position, name)).is_some());
            let steps = saved::count(state, &key(position, STEP))?.unwrap_or_else(|| has_moments().into());
            let moments = if steps > 0 { Self::start(rule, parameter)? } else { Vec::new() };
            let master = master::blank(state, position, parameter)?;
            Ok(Slot { parameter: parameter.clone(), group: *group, steps, moments, master })
        };
        let mut slots: Vec<Slot> = self.slots.iter().enumerate().map(blank).collect::<Result<_>>()?;
        saved::read(master::format(R::NAME), state, &self.entries(&slots, state.get("momentum").map(|_| 0.0)))?;
        ensure!(
            state.get(GROUPS) == Some(&self.groups()),
            Value,
            "the state's parameters are in other groups, so nothing was loaded; make the optimizer as it was"
        );
        let (lr, momentum) = (saved::number(state, "lr")?, saved::number(state, "momentum")?);
        momentum.map_or(Ok(()), |momentum| self.check_momentum(momentum))?;
        slots.iter_mut().for_each(|slot| master::drop_if_unneeded(&mut slot.master, &slot.parameter));
        (self.slots, self.lr, self.momentum) = (slots, lr.unwrap_or(self.lr), momentum);
        Ok(())
    }
}
