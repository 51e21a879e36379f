//! Finds the tensors in nested containers and objects, and names each by the keys that lead to it.

use super::objects::{Instance, Object, Objects, Value, View};
use super::pickle::Pickle;
use std::collections::HashSet;
use wengert_core::{Result, ensure, error};

const MAX_DEPTH: usize = 100;

/// The budget that one tensor uses. A container may be referenced many times, so a short pickle can expand without
/// bound, and the walk has a budget: each value also uses 1, and each byte of a name 1.
const TENSOR_COST: usize = 64;

/// The tensors in file order. A tensor that is not in a container has an empty name.
pub(super) fn named_views(pickle: &Pickle) -> Result<Vec<(String, &View)>> {
    let allowance = (pickle.instructions as usize * TENSOR_COST + (1 << 20)).min(1 << 26);
    let (objects, (keys, path, opened, views)) = (&pickle.objects, Default::default());
    let mut walk = Walk { objects, leads_to_tensor: leads_to_tensor(objects), keys, path, opened, views, allowance };
    walk.visit(pickle.root)?;
    Ok(walk.views)
}

/// Whether a tensor can be reached from each object. The others may be as deep and as tangled as they like.
fn leads_to_tensor(objects: &Objects) -> Vec<bool> {
    let mut links = Vec::new();
    for (holder, object) in objects.all().iter().enumerate() {
        let parts: [&[Value]; 3] = match object {
            Object::List(items) => [items, &[], &[]],
            Object::Dict(pairs) => [pairs.as_flattened(), &[], &[]],
            Object::Instance(it) => [&it.items, it.pairs.as_flattened(), &[it.arguments, it.state]],
            _ => continue,
        };
        for &value in parts.into_iter().flatten() {
            if let Value::Object(held) = value {
                links.push((held, holder));
            }
        }
    }
    links.sort_unstable();
    let mut leads = Vec::from_iter(objects.all().iter().map(|object| matches!(object, Object::Tensor(_))));
    let mut pending = Vec::from_iter((0..leads.len()).filter(|&index| leads[index]));
    while let Some(index) = pending.pop() {
        let own =
            links[links.partition_point(|&(held, _)| held < index)..].iter().take_while(|(held, _)| *held == index);
        pending.extend(own.map(|&(_, holder)| holder).filter(|&holder| !std::mem::replace(&mut leads[holder], true)));
    }
    leads
}

struct Walk<'a> {
    objects: &'a Objects,
    leads_to_tensor: Vec<bool>,
    /// The key of each step from the root, and its position in its container.
    keys: Vec<(Value, usize)>,
    /// The objects that the walk is inside. A reference back to one is not followed.
    path: Vec<usize>,
    /// The objects whose attributes have been walked. Other than modules, they give their tensors once.
    opened: HashSet<usize>,
    views: Vec<(String, &'a View)>,
    allowance: usize,
}

impl Walk<'_> {
    fn visit(&mut self, value: Value) -> Result<()> {
        self.spend(1)?;
        let Value::Object(index) = value else { return Ok(()) };
        if !self.leads_to_tensor[index] || self.path.contains(&index) {
            return Ok(());
        }
        ensure!(self.path.len() <= MAX_DEPTH, Io, "containers nest more than {MAX_DEPTH} deep");
        self.path.push(index);
        match &self.objects.all()[index] {
            Object::Tensor(view) => {
                let name = self.name()?;
                self.views.push((name, view));
                self.spend(TENSOR_COST)?;
            }
            Object::List(items) => self.items(items)?,
            Object::Dict(pairs) => self.pairs(pairs)?,
            Object::Instance(instance) => self.instance(index, instance)?,
            _ => {}
        }
        self.path.pop();
        Ok(())
    }

    fn items(&mut self, items: &[Value]) -> Result<()> {
        items
            .iter()
            .enumerate()
            .try_for_each(|(position, &item)| self.enter(Value::Int(position as i64), position, item))
    }

    fn pairs(&mut self, pairs: &[[Value; 2]]) -> Result<()> {
        pairs.iter().enumerate().try_for_each(|(position, &[key, item])| self.enter(key, position, item))
    }

    fn enter(&mut self, key: Value, position: usize, item: Value) -> Result<()> {
        self.keys.push((key, position));
        self.visit(item)?;
        self.keys.pop();
        Ok(())
    }

    fn instance(&mut self, index: usize, Instance { arguments, state, items, pairs, .. }: &Instance) -> Result<()> {
        if let Some(children) = self.attribute(*state, "_modules")? {
            return self.module(*state, children);
        }
        self.items(items)?;
        self.pairs(pairs)?;
        if !self.opened.insert(index) {
            return Ok(());
        }
        self.visit(*arguments)?;
        let is_attributes =
            |part: &Value| matches!((part, self.objects.get(*part)), (Value::None, _) | (_, Some(Object::Dict(_))));
        match self.objects.items(*state) {
            // A class with slots has two dicts of attributes.
            Ok(parts @ [_, _]) if parts.iter().all(is_attributes) => {
                parts.iter().try_for_each(|&part| self.visit(part))
            }
            _ => self.visit(*state),
        }
    }

    /// Walks what the `state_dict` of a module with these `attributes` holds.
    fn module(&mut self, attributes: Value, children: Value) -> Result<()> {
        let objects = self.objects;
        self.attribute(attributes, "_parameters")?.into_iter().try_for_each(|parameters| self.visit(parameters))?;
        let unsaved =
            self.attribute(attributes, "_non_persistent_buffers_set")?.and_then(|set| objects.items(set).ok());
        if let Some(Object::Dict(buffers)) = self.attribute(attributes, "_buffers")?.and_then(|it| objects.get(it)) {
            for (position, &[name, buffer]) in buffers.iter().enumerate() {
                let (text, unsaved) = (objects.text(name)?, unsaved.unwrap_or_default());
                self.spend(unsaved.len().saturating_mul(text.len() + 1))?;
                if !unsaved.iter().any(|&other| objects.text(other).is_ok_and(|other| other == text)) {
                    self.enter(name, position, buffer)?;
                }
            }
        }
        self.visit(children)
    }

    fn attribute(&mut self, attributes: Value, name: &str) -> Result<Option<Value>> {
        let Some(Object::Dict(pairs)) = self.objects.get(attributes) else { return Ok(None) };
        self.spend(pairs.len())?;
        Ok(pairs
            .iter()
            .find(|[key, _]| self.objects.text(*key).is_ok_and(|key| **key == *name))
            .map(|[_, value]| *value))
    }

    /// The keys with dots between them. A key that is neither text nor an integer is `#` and its position.
    fn name(&mut self) -> Result<String> {
        let mut parts = Vec::new();
        for depth in 0..self.keys.len() {
            let part = match (self.keys[depth], self.objects.get(self.keys[depth].0)) {
                ((Value::Int(number), _), _) => number.to_string(),
                (_, Some(Object::Text(text))) => text.to_string(),
                (_, Some(Object::Bytes(bytes))) => String::from_utf8_lossy(bytes).into_owned(),
                ((_, position), _) => format!("#{position}"),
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
