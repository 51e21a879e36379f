//! Finds the tensors in nested dicts and lists, and names each by the keys that lead to it.

use super::objects::{Object, Objects, Value, View};
use super::pickle::Pickle;
use wengert_core::{Result, bail, ensure, error};

const MAX_DEPTH: usize = 100;

/// The budget that one tensor uses. A container may be referenced many times, so a short pickle can expand without
/// bound, and the walk has a budget: each value also uses 1, and each byte of a name 1.
const TENSOR_COST: usize = 64;

/// The tensors in file order. A tensor that is not in a container has an empty name.
pub(super) fn named_views(pickle: &Pickle) -> Result<Vec<(String, &View)>> {
    let allowance = (pickle.instructions as usize * TENSOR_COST + (1 << 20)).min(1 << 26);
    let mut walk = Walk { objects: &pickle.objects, keys: Vec::new(), views: Vec::new(), allowance };
    walk.visit(pickle.root)?;
    Ok(walk.views)
}

struct Walk<'a> {
    objects: &'a Objects,
    keys: Vec<Value>,
    views: Vec<(String, &'a View)>,
    allowance: usize,
}

impl Walk<'_> {
    fn visit(&mut self, value: Value) -> Result<()> {
        self.spend(1)?;
        match self.objects.get(value) {
            Some(Object::Tensor(view)) => {
                let name = self.name()?;
                self.views.push((name, view));
                self.spend(TENSOR_COST)
            }
            Some(Object::List(items)) => (0..).zip(items).try_for_each(|(at, &item)| self.enter(Value::Int(at), item)),
            Some(Object::Dict(pairs)) => pairs.iter().try_for_each(|&[key, item]| self.enter(key, item)),
            _ => Ok(()),
        }
    }

    fn enter(&mut self, key: Value, item: Value) -> Result<()> {
        ensure!(self.keys.len() < MAX_DEPTH, Io, "containers nest more than {MAX_DEPTH} deep, or hold themselves");
        self.keys.push(key);
        self.visit(item)?;
        self.keys.pop();
        Ok(())
    }

    fn name(&mut self) -> Result<String> {
        let mut parts = Vec::new();
        for depth in 0..self.keys.len() {
            let part = match self.keys[depth] {
                Value::Int(number) => number.to_string(),
                key if let Ok(text) = self.objects.text(key) => text.to_string(),
                _ => bail!(Io, "a tensor under `{}` has a key that is neither text nor an integer", parts.join(".")),
            };
            self.spend(part.len() + 1)?;
            parts.push(part);
        }
        Ok(parts.join("."))
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        let spent = || error!(Io, "the pickle repeats its containers or names so often that they cannot be unfolded");
        self.allowance = self.allowance.checked_sub(work).ok_or_else(spent)?;
        Ok(())
    }
}
