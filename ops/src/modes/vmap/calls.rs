//! Primitives, views and writes under `vmap`.

use super::composites::sample_by_sample;
use super::mode::{Vmap, with_batch_dim};
use crate::backward::gradient::Node;
use crate::backward::node::{self, SavedAs};
use crate::dispatch::companion::SavedCompanion;
use crate::dispatch::{Alias, Call, Next, Op, Write};
use crate::eager::view::View;
use crate::internal::*;
use std::slice;

/// Makes `call` on proxies, below all modes. Gives its dataless results, and the nodes that it recorded.
fn for_shapes(call: &Call, inputs: &[Tensor]) -> Result<(Vec<Tensor>, Vec<Node>)> {
    dispatch::without_modes(|| node::recorded_by(inputs, || call.execute(inputs)))
}

/// The inputs of `batch`, with each sample's number on `device`. A kernel takes only a 0-d number from another one.
fn numbers_moved(batch: &Batch, device: Device) -> Result<Vec<Tensor>> {
    batch.each(|input| match &batch.inputs[input] {
        x if batch.is_batched[input] && x.ndim() == 1 => x.to(device),
        x => Ok(x.clone()),
    })
}

/// The first few physical results of `op`, in any shapes, by the first method that applies.
fn by_rule(op: &Op, batch: &Batch) -> Result<Vec<Tensor>> {
    if batch.size == 0 {
        // The shapes have been checked, so a failure is about the stand-in values, such as a singular matrix of zeros.
        return Ok(sample_by_sample(&Call::Op(op.clone()), batch).unwrap_or_default());
    }
    match (op.primitive().batch(batch)?, op.primitive().decomposition()) {
        (Some(results), _) => Ok(results),
        (None, Some(decomposition)) => {
            let dims = Vec::from_iter(batch.is_batched.iter().map(|&is_batched| is_batched.then_some(0)));
            Vmap::map(decomposition, batch.inputs, &dims, batch.size, batch.size)
        }
        (None, None) => sample_by_sample(&Call::Op(op.clone()), batch),
    }
}

/// The physical results of `op`, for proxies with these layouts and placements.
fn physical_results(op: &Op, batch: &Batch, proxies: &[(Layout, (DType, Device))]) -> Result<Vec<Tensor>> {
    let (_, (_, device)) = proxies[0];
    let inputs = if op.primitive().device().is_some() { batch.inputs.to_vec() } else { numbers_moved(batch, device)? };
    let (mut given, mut results) = (by_rule(op, &Batch { inputs: &inputs, ..*batch })?.into_iter(), Vec::new());
    for (layout, placement) in proxies {
        let layout = with_batch_dim(layout, batch.size, layout.numel())?;
        let result = match given.next() {
            Some(result) if result.shape() == layout.shape() => result,
            Some(result) => result.apply_view(View::Reshape(layout.shape().into()))?,
            None => Tensor::zeros(layout.shape(), *placement)?,
        };
        results.push(result.to(*placement)?.apart_from(inputs.iter().chain(&results), &layout)?);
    }
    Ok(results)
}

impl Vmap {
    pub(super) fn batched_call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        match call {
            Call::Opaque(_) | Call::Custom(_) => self.composite(call, inputs, next),
            _ if !inputs.iter().any(|input| self.is_proxy(input)) => next.call(call, inputs),
            Call::Op(op) => self.primitive(op, call, inputs),
            Call::View(view) if view.copies(&inputs[0]) => {
                next.inline(|| dispatch::dispatch(call, &[inputs[0].copy_contiguous()?]))
            }
            Call::View(view) => {
                let view = view.clone();
                self.alias(call, &inputs[0], move |batch| match &view {
                    View::Expand(shape) => batch.aligned(0, shape.len())?.apply_view(view.batched(batch.size)),
                    _ => batch.inputs[0].apply_view(view.batched(batch.size)),
                })
            }
            // The node may save the result, which would have no physical tensor.
            Call::Write(Write::InPlace(op, _))
                if !op.primitive().is_linear() && inputs.iter().any(Tensor::is_recorded) =>
            {
                next.inline(|| call.write_in_two_steps(inputs))
            }
            Call::Write(write) => self.write(write.clone(), call, inputs),
            Call::Alias(Alias::Detach) => self.alias(call, &inputs[0], |batch| Ok(batch.inputs[0].detach())),
            // The leaf belongs to the function's own tape.
            Call::Alias(Alias::WithGrad) => self.alias(call, &inputs[0], |batch| Ok(batch.inputs[0].clone())),
            Call::Alias(Alias::Snapshot) | Call::Constant(_) => self.snapshot(call, &inputs[0]),
        }
    }

    fn primitive(&self, op: &Op, call: &Call, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (results, nodes) = for_shapes(call, inputs)?;
        let (op, proxies) =
            (op.clone(), Vec::from_iter(results.iter().map(|it| (it.layout().clone(), it.placement()))));
        let physical = self.run(inputs, move |batch| physical_results(&op, batch, &proxies))?;
        results.iter().zip(physical).for_each(|(result, physical)| self.bind(result, physical));
        self.save(&nodes, inputs, &results).map(|()| results)
    }

    /// Gives each value that `nodes` have saved of a call its physical tensor, or a stand-in if it is shared.
    pub(super) fn save(&self, nodes: &[Node], inputs: &[Tensor], results: &[Tensor]) -> Result<()> {
        node::try_edit_saved(nodes, |saved| {
            let value = match saved.role {
                SavedAs::Input(input) => &inputs[input],
                SavedAs::Output(output) => &results[output],
                SavedAs::Intermediate => return Ok(()),
            };
            if self.is_proxy(value) {
                let snapshot = |batch: &Batch| Ok(vec![batch.inputs[0].snapshot()]);
                self.key.save(&mut saved.companions, self.run(slice::from_ref(value), snapshot)?.pop());
            } else {
                SavedCompanion::stand_in(&mut saved.companions, value);
            }
            Ok(())
        })
    }

    /// A call whose result shares the storage of the proxy `x`, and which `mirror` makes on the physical tensor.
    pub(super) fn alias(
        &self,
        call: &Call,
        x: &Tensor,
        mirror: impl Fn(&Batch) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Vec<Tensor>> {
        let results = dispatch::without_modes(|| call.execute(slice::from_ref(x)))?;
        self.bind(&results[0], self.run(slice::from_ref(x), move |batch| Ok(vec![mirror(batch)?]))?.remove(0));
        Ok(results)
    }

    /// A call that gives the proxy `x` itself, or its values and history in a new storage.
    pub(super) fn snapshot(&self, call: &Call, x: &Tensor) -> Result<Vec<Tensor>> {
        let layout = match call.kind() {
            OpKind::Relayout(order) => Layout::nested(x.shape(), &order)?,
            OpKind::Same("row_major") if x.is_contiguous() || !x.layout().is_dense() => return Ok(vec![x.clone()]),
            OpKind::Same("row_major") => x.layout().to_contiguous(),
            _ => x.layout().to_dense(),
        };
        Ok(vec![self.copy_of(x, layout)?])
    }

    fn write(&self, write: Write, call: &Call, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.promote(&inputs[0])?;
        // The write may change the histories from which the physical tensors of a promoted storage are made.
        inputs.iter().try_for_each(|input| self.physical(input).map(drop))?;
        self.save(&for_shapes(call, inputs)?.1, inputs, &[])?;
        self.note_write(&inputs[0]);
        self.run(inputs, move |batch| {
            let target = &batch.inputs[0];
            match &write {
                Write::InPlace(op, _) => {
                    let inputs = &numbers_moved(batch, target.device())?;
                    op.primitive()
                        .batch(&Batch { inputs, writes: true, ..*batch })?
                        .expect("each op in place has a rule");
                }
                Write::Assign | Write::Update => drop(target.assign((&batch.aligned(1, target.ndim() - 1)?).into())?),
            }
            Ok(Vec::new())
        })
    }
}
