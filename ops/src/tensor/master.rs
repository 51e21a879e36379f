//! Full-precision copies of 16-bit tensors that are updated in small steps.
//!
//! A step of less than half the last place of a `bf16` or `f16` number is lost when it is added. So parameters, stored
//! gradients and running statistics take their steps in an `f32` master copy, and hold its rounded value.

use crate::internal::*;
use parking_lot::Mutex;
use std::num::NonZeroU64;
use wengert_autograd::no_grad;

/// The `f32` values behind a 16-bit tensor, which holds them rounded.
#[derive(Clone, Debug)]
pub struct MasterCopy {
    values: Tensor,
    /// The stamp of the tensor's buffer after the last [`store`](Self::store). Any write removes it from the buffer.
    stamp: Option<NonZeroU64>,
}

impl MasterCopy {
    /// Whether a tensor of `dtype` needs a master copy.
    pub fn suits(dtype: DType) -> bool {
        dtype::widened(dtype) != dtype
    }

    /// A master copy with these `f32` values, which has yet to be compared with its tensor.
    pub fn new(values: Tensor) -> Self {
        Self { values, stamp: None }
    }

    /// The values as they were last stored or given, whatever the tensor holds now.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The present values of `tensor` in `f32`. An element comes from `master` if it still rounds to what `tensor`
    /// holds, and from `tensor` if something else has written it since.
    pub fn read(master: Option<&Self>, tensor: &Tensor) -> Result<Tensor> {
        let tensor = tensor.detach();
        match master {
            None => tensor.widened(),
            Some(Self { values, stamp }) if stamp.is_some() && *stamp == tensor.array().buffer().stamp() => {
                Ok(values.clone())
            }
            Some(Self { values, .. }) => values.to(tensor.dtype())?.eq(&tensor)?.where_cond(values, tensor.widened()?),
        }
    }

    /// Rounds the `f32` `values` into `tensor` without recording, and returns them as its master copy.
    pub fn store(values: Tensor, tensor: &Tensor) -> Result<Self> {
        no_grad(|| tensor.copy_(&values))?;
        let buffer = tensor.array().into_parts().0;
        Ok(Self { values, stamp: buffer.new_stamp().or_else(|| buffer.stamp()) })
    }
}

impl Tensor {
    /// The master copy that this tensor keeps as a running statistic or a stored gradient. It is never written in
    /// place.
    pub(crate) fn master_copy(&self) -> Option<MasterCopy> {
        self.0.history.lock().grad_meta.as_ref()?.master.clone()
    }

    pub(crate) fn set_master_copy(&self, master: Option<MasterCopy>) {
        let mut history = self.0.history.lock();
        if master.is_some() || history.grad_meta.is_some() {
            history.grad_meta.get_or_insert_default().master = master;
        }
    }

    /// The values of this 16-bit tensor in `f32`, at the precision of its master copy if it has one.
    pub(crate) fn unrounded(&self) -> Result<Self> {
        MasterCopy::read(self.master_copy().as_ref(), self)
    }

    /// Stores `change` of the [`unrounded`](Self::unrounded) values, atomically with respect to other such updates.
    pub(crate) fn update_unrounded(&self, change: impl FnOnce(&Self) -> Result<Self>) -> Result<()> {
        static UPDATING: Mutex<()> = Mutex::new(());
        let _alone = UPDATING.lock();
        self.store_unrounded(change(&self.unrounded()?)?.to(DType::F32)?)
    }

    /// Rounds the `f32` `values` into this 16-bit tensor, and keeps them as its master copy.
    pub(crate) fn store_unrounded(&self, values: Self) -> Result<()> {
        MasterCopy::store(values, self).map(|master| self.set_master_copy(Some(master)))
    }
}
