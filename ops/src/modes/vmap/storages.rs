//! Storages that all samples shared until a value of each was written to them.
//!
//! Such a storage is *promoted*: it loses its data, and gets a physical storage with a copy for each sample. Its
//! tensors become proxies, and each finds its physical tensor when it is next used.

use super::mode::{Vmap, with_batch_dim};
use crate::eager::write::WriteGuard;
use crate::internal::*;
use crate::tensor::{Role, Value};
use wengert_autograd::{enable_grad, no_grad};

impl Vmap {
    /// The physical tensor of `x`, if that is a proxy.
    pub(super) fn physical(&self, x: &Tensor) -> Result<Option<Tensor>> {
        if let Some(physical) = self.key.get(x)? {
            return Ok(Some(physical));
        }
        let Some(root) = self.key.of_storage(x) else { return Ok(None) };
        let physical = enable_grad(|| match &x.0.role {
            Role::View(base) => self.view_of(&self.physical(base)?.expect("it shares the storage"), x),
            _ => self.alias_of(&root, x),
        })?;
        self.bind(x, physical.clone());
        Ok(Some(physical))
    }

    /// The view of the `physical` storage in which each sample lies as `x` does in its own.
    pub(super) fn view_of(&self, physical: &Tensor, x: &Tensor) -> Result<Tensor> {
        let (layout, dtype, stride) = (x.layout().clone(), x.dtype(), x.storage().size() / x.dtype().size());
        let action = move |batch: &Batch| {
            Ok(vec![batch.inputs[0].view_at(&with_batch_dim(&layout, batch.size, stride)?, dtype)?])
        };
        Ok(self.run_physical(std::slice::from_ref(physical), &[true], action)?.remove(0))
    }

    /// The physical tensor of `x`, which has a history of its own in the storage of `root`.
    fn alias_of(&self, root: &Tensor, x: &Tensor) -> Result<Tensor> {
        let view = self.view_of(root, x)?;
        if !x.is_differentiated() {
            return Ok(self.run_physical(&[view], &[true], |batch| Ok(vec![batch.inputs[0].detach()]))?.remove(0));
        }
        ensure!(
            !dispatch::hides_values(),
            Autograd,
            "under nested transforms, a differentiated tensor cannot take each sample's values through `detach`; write to \
             the tensor itself"
        );
        let history = Tensor::from(Value { array: x.zeros_like()?.array(), edge: x.edge() });
        history.share_companions(x);
        // The first write gives the alias its history, and the second, which is not recorded, restores its values.
        let graft = |batch: &Batch| {
            let (alias, values) = (batch.inputs[0].detach(), batch.inputs[0].snapshot());
            alias.copy_(&batch.inputs[1])?.detach().copy_(&values)?;
            Ok(vec![alias])
        };
        Ok(self.run_physical(&[view, history], &[true, false], graft)?.remove(0))
    }

    /// Makes a proxy of `target`, to which each sample's values are about to be written.
    pub(super) fn promote(&self, target: &Tensor) -> Result<()> {
        if self.is_proxy(target) {
            return Ok(());
        }
        ensure!(
            target.storage().epoch >= self.epoch,
            Value,
            "under `vmap` this writes each sample's values to one tensor from outside, of shape {:?}; map over that tensor \
             too, or write to a `copy` of it. For the running statistics of a norm, call `eval`, use a `GroupNorm`, or map \
             over modules from `nn::stack`. For an embedding with `max_norm`, look the rows up outside",
            target.shape()
        );
        let (base, bytes) = (target.owner(), target.storage().size());
        let is_whole = base.numel() * base.dtype().size() == bytes && base.lies_as(&base.layout().to_dense());
        let whole = match is_whole {
            true => base.clone(),
            false => base.detach().view_at(&Layout::contiguous(&[bytes / base.dtype().size()])?, base.dtype())?,
        };
        let layout = whole.layout().clone();
        let repeat = move |batch: &Batch| {
            let copies =
                batch.expanded(0)?.copy()?.apart_from([], &with_batch_dim(&layout, batch.size, layout.numel())?)?;
            Ok(vec![copies.detach(), copies])
        };
        let [root, copies] = enable_grad(|| self.run(&[whole], repeat))?.try_into().expect("two results");
        no_grad(|| WriteGuard::lock(target)?.drop_data())?;
        self.key.set_of_storage(target, root);
        if is_whole {
            self.bind(&base, copies);
        }
        Ok(())
    }
}
