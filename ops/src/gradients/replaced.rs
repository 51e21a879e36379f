//! Which tensors have taken a parameter's place in a module, and which tensors optimizers hold.
//!
//! An optimizer holds tensors, not a module, so `to` and `set_tensor` can leave it training tensors that no module
//! uses. A replacement does not prove this, since a clone of the module may still hold the old tensor. This file
//! records the replacements, and the optimizers decide what they mean.

use super::store::next_tick;
use crate::internal::*;
use crate::tensor::Inner;
use std::sync::Arc;
use wengert_core::{Counted, Weak};

/// The tensors that a tensor has replaced, and those that have replaced it, directly or through others.
#[derive(Default)]
pub(crate) struct Lineage {
    predecessors: Vec<Weak<Inner>>,
    successors: Vec<Link>,
}

struct Link {
    op: &'static str,
    event: u64,
    successor: Weak<Inner>,
    /// The write counts of the replaced tensor and of its successor at the time.
    writes: [u32; 2],
}

/// A live tensor that has taken the place of another.
pub struct Successor {
    /// The tensor.
    pub tensor: Tensor,
    /// The method of `Module` that put it there.
    pub op: &'static str,
    /// Identifies the call: all the tensors that one call replaced have the same number.
    pub event: u64,
    /// Whether the replaced tensor has been written since, other than through `detach`.
    pub predecessor_was_written: bool,
    /// Whether the successor has been written since, other than through `detach`.
    pub was_written: bool,
}

impl Tensor {
    fn with_lineage<T>(&self, body: impl FnOnce(&mut Lineage) -> T) -> T {
        body(&mut self.0.history.lock().grad_meta.get_or_insert_default().lineage)
    }
}

/// Notes that one call of `op` has put the second tensor of each pair in the place of the first.
pub fn note_replacements<'a>(op: &'static str, pairs: impl IntoIterator<Item = (&'a Tensor, &'a Tensor)>) {
    let (event, live) = (next_tick(), |tensor: &Weak<Inner>| tensor.upgrade().map(Tensor));
    for (old, new) in pairs.into_iter().filter(|(old, new)| !old.is(new)) {
        let earlier = old.with_lineage(|lineage| lineage.predecessors.clone());
        let replaced: Vec<_> = earlier.iter().filter_map(live).chain([old.clone()]).filter(|it| !it.is(new)).collect();
        for tensor in &replaced {
            let link =
                Link { op, event, successor: Counted::downgrade(&new.0), writes: [tensor.writes(), new.writes()] };
            tensor.with_lineage(|lineage| {
                lineage.successors.retain(|link| link.successor.is_live());
                lineage.successors.push(link);
            });
        }
        let known = new.with_lineage(|lineage| std::mem::take(lineage).predecessors);
        let mut predecessors: Vec<_> = known.iter().filter_map(live).chain(replaced).collect();
        predecessors.sort_by_key(Tensor::id);
        predecessors.dedup_by_key(|tensor| tensor.id());
        new.with_lineage(|lineage| {
            lineage.predecessors = predecessors.iter().map(|it| Counted::downgrade(&it.0)).collect()
        });
    }
}

/// The live tensors that have taken the place of `tensor`.
pub fn successors(tensor: &Tensor) -> Vec<Successor> {
    let successor = |link: &Link| {
        let new = Tensor(link.successor.upgrade()?);
        let (predecessor_was_written, was_written) =
            (tensor.writes() != link.writes[0], new.writes() != link.writes[1]);
        Some(Successor { tensor: new, op: link.op, event: link.event, predecessor_was_written, was_written })
    };
    let history = tensor.0.history.lock();
    history.grad_meta.iter().flat_map(|grad_meta| &grad_meta.lineage.successors).filter_map(successor).collect()
}

/// Gives `new` the stored gradient of `old`, in the dtype and on the device of `new`, with the same arrival time.
pub fn inherit_grad(new: &Tensor, old: &Tensor) -> Result<()> {
    if let Some(gradient) = old.grad() {
        new.set_grad(&gradient.detach().to(new.placement())?)?;
        new.own_grad_store().0.lock().arrival = last_arrival(old);
    }
    Ok(())
}

/// When a gradient was last stored for `tensor`, on a clock that all threads share; 0 if never.
pub fn last_arrival(tensor: &Tensor) -> u64 {
    tensor.grad_store().map_or(0, |store| store.0.lock().arrival)
}

/// Marks tensors as the parameters of an optimizer, for as long as the mark lives.
#[derive(Debug, Default)]
pub struct OptimizerMark(Arc<()>);

impl OptimizerMark {
    /// Marks `parameter`.
    pub fn put_on(&self, parameter: &Tensor) {
        let store = parameter.own_grad_store();
        let optimizers = &mut store.0.lock().optimizers;
        optimizers.retain(|optimizer| optimizer.strong_count() > 0);
        optimizers.push(Arc::downgrade(&self.0));
    }

    /// Whether any live optimizer has marked `tensor`.
    pub fn is_on(tensor: &Tensor) -> bool {
        tensor.grad_store().is_some_and(|store| store.is_optimized())
    }

    /// Whether any live optimizer has marked `tensor`, or a tensor that it was computed from.
    pub fn is_behind(tensor: &Tensor) -> bool {
        tensor.edge().is_some_and(|edge| edge.node.ancestry().any(|node| node.stores().any(|it| it.is_optimized())))
    }
}
