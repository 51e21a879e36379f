//! Writes in place.
//!
//! A writer holds the storage's lock from reading the target to replacing its history, so other threads see one step.
//! Buffers are copy-on-write: the writer first copies one that anything else holds, so saved values and running readers
//! never see a write. To the tape, `x.op_(a)` is the ordinary op followed by one assignment: no op has an in-place
//! rule.

use super::apply::{self, Inputs, gradient_crosses};
use super::undo;
use crate::backward::gradient::Edge;
use crate::backward::node::SavedAs;
use crate::backward::window;
use crate::dispatch::{Call, Write};
use crate::internal::*;
use crate::primitive::InPlace;
use crate::tensor::{Role, Value};
use parking_lot::MutexGuard;
use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use wengert_autograd::is_grad_enabled;
use wengert_core::dtype::Kind;
use wengert_core::{Buffer, Target};

/// A tensor that is locked for writing.
pub(crate) struct WriteGuard<'a> {
    target: &'a Tensor,
    buffer: MutexGuard<'a, Buffer>,
    /// The target's physical layout.
    layout: Cow<'a, Layout>,
}

/// How the values that are written relate to the target's old ones.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Values {
    /// The new values were computed from the old ones, so their history already includes the target's.
    Derived,
    /// The new values are unrelated, and the old ones get a gradient of zero.
    Foreign,
}

const UNRECORDED: &str = "the target is a view that was taken under `no_grad`, or that reaches outside its base, so the \
    write cannot be recorded; take the view while recording, or write under `no_grad`";

/// The base whose history `target` cannot reach, if there is one.
fn unrecorded_base(target: &Tensor) -> Option<Tensor> {
    if let Role::Unrecorded(base) = &target.base().0.role { base.upgrade().map(Tensor) } else { None }
}

impl<'a> WriteGuard<'a> {
    /// Locks `target`, and reads `operands` into `inputs`: those in other storages beforehand, so that no two locks are
    /// ever held.
    fn begin<'b>(
        target: &'a Tensor,
        operands: impl Iterator<Item = Input<'b>> + Clone,
        inputs: &mut Inputs,
    ) -> Result<Self> {
        let alias = |input| match input {
            Input::Tensor(tensor) if tensor.shares_storage(target) => Some(tensor),
            _ => None,
        };
        for operand in operands.clone() {
            if alias(operand).is_some() { inputs.arrays.push(Array::PLACEHOLDER) } else { inputs.read([operand]) }
        }
        let write = Self::lock(target)?;
        for (input, alias) in operands.enumerate().filter_map(|(input, operand)| Some((input, alias(operand)?))) {
            inputs.arrays[input].assign(write.buffer.clone(), &alias.physical_layout(), alias.dtype());
            inputs.edges.read(input, alias);
        }
        if write.buffer.has_data() {
            inputs.arrays.iter().try_for_each(|input| input.buffer().check_has_data())?;
        }
        Ok(write)
    }

    pub(crate) fn lock(target: &'a Tensor) -> Result<Self> {
        ensure!(
            !target.layout().overlaps_itself(),
            Value,
            "several elements of the target (shape {:?}, strides {:?}) share one place in memory; write to a `copy` of it",
            target.shape(),
            target.strides()
        );
        let (base, mut buffer) = (target.base(), target.storage().lock_for_writing());
        if is_grad_enabled() {
            ensure!(!unrecorded_base(target).is_some_and(|base| base.requires_grad()), Autograd, "{UNRECORDED}");
            if base.requires_grad() {
                ensure!(
                    !base.0.history.lock().is_leaf(),
                    Autograd,
                    "the target is {}a leaf that requires a gradient; write to it under `no_grad`, or write to a `copy`",
                    if base.is(target) { "" } else { "a view of " }
                );
            }
        }
        undo::record(base, &mut buffer)?;
        if base.is_recorded() {
            window::route_through_watched_views(base);
        }
        base.0.writes.store(base.0.writes.load(Relaxed).wrapping_add(1), Relaxed);
        Ok(Self { target, buffer, layout: target.physical_layout() })
    }

    /// An operand that lies in the target's buffer would force a copy of the whole buffer. Copies the smaller of them.
    fn release(&self, operand: &mut Array) -> Result<()> {
        if operand.buffer().shares_memory(&self.buffer) {
            *operand = devices::compact_if_small(operand)?;
        }
        Ok(())
    }

    /// The target's elements for a kernel to write, copied first if they are shared. It is `None` if there is no data.
    pub(crate) fn elements(&mut self) -> Result<Option<Target<'_>>> {
        self.buffer.make_unique()?;
        Ok(self.buffer.has_data().then(|| Target::new(&mut self.buffer, &self.layout, self.target.dtype())))
    }

    /// Takes the data away from the target's storage, and so from all its views.
    pub(crate) fn drop_data(mut self) -> Result<()> {
        Buffer::dataless(self.buffer.device(), self.buffer.size()).map(|dataless| *self.buffer = dataless)
    }

    /// Refuses a write that the base's history cannot express.
    fn check_recordable(&self) -> Result<()> {
        let (target, base) = (self.target, self.target.base());
        ensure!(unrecorded_base(target).is_none(), Autograd, "{UNRECORDED}");
        ensure!(
            base.is(target) || !base.layout().overlaps_itself(),
            Autograd,
            "the target is a view of a tensor whose elements share memory; write to a `copy` of it"
        );
        Ok(())
    }

    /// The history that the base will have, or `None` if it keeps the one it has.
    fn history(&self, edge: Option<Edge>, values: Values) -> Result<Option<Edge>> {
        let (target, base) = (self.target, self.target.base());
        if edge.is_none() && !target.is_recorded() {
            return Ok(None);
        }
        self.check_recordable()?;
        Ok(Some(match edge {
            Some(edge) if values == Values::Derived && base.is(target) && edge.spec().dtype == target.dtype() => edge,
            edge => window::history_after_write(target, base.edge(), edge),
        }))
    }

    fn commit(self, history: Option<Edge>) -> Result<Tensor> {
        if history.is_some() {
            self.target.base().set_edge(history);
        }
        Ok(self.target.clone())
    }

    /// Broadcasts and casts `value` into the target.
    fn assign(mut self, Value { mut array, mut edge }: Value, values: Values) -> Result<Tensor> {
        let target = self.target;
        if edge.is_some() && !gradient_crosses(array.dtype(), target.dtype())? {
            edge = None;
        }
        let history = self.history(edge, values)?;
        let replaces_all = target.array_in(&self.buffer).fills_buffer();
        let is_alike = *array.layout() == *self.layout && (array.dtype(), array.device()) == target.placement();
        if !self.buffer.has_data() {
            // Only the history changes.
        } else if replaces_all && is_alike && array.fills_buffer() {
            *self.buffer = array.into_parts().0;
        } else if replaces_all && !self.buffer.is_unique() {
            *self.buffer = devices::copy_as(&array, Layout::clone(&self.layout), target.placement())?.into_parts().0;
        } else {
            self.release(&mut array)?;
            self.elements()?.map_or(Ok(()), |elements| backend(target.device()).copy(&array, elements))?;
        }
        self.commit(history)
    }
}

impl Tensor {
    fn check_result(&self, &Spec { ref shape, dtype, device }: &Spec) -> Result<()> {
        let (shape, own_shape, (own_dtype, own_device)) = (&shape[..], self.shape(), self.placement());
        ensure!(device == own_device, Device, "a result on {device} does not fit the target on {own_device}; use `to`");
        ensure!(
            shape::same(shape, own_shape),
            Shape,
            "a result of shape {shape:?} does not fit the target's shape {own_shape:?}"
        );
        ensure!(
            Kind::of(dtype) <= Kind::of(own_dtype),
            DType,
            "a {dtype} result does not fit the target's dtype {own_dtype}"
        );
        Ok(())
    }

    /// How often this tensor's base has been locked for writing.
    pub(crate) fn writes(&self) -> u32 {
        self.base().0.writes.load(Relaxed)
    }

    /// Gives this tensor memory in its logical order that no snapshot shares, so that a write to it allocates nothing.
    pub(crate) fn unshare(&self) -> Result<()> {
        let storage = self.storage();
        let mut buffer = storage.buffer.lock();
        storage.restore_logical_order(&mut buffer)?;
        buffer.make_unique()
    }

    #[cold]
    fn write_through_modes(&self, write: Write, operands: &[Input]) -> Result<Self> {
        let inputs = Input::tensors(&mut std::iter::once(self.into()).chain(operands.iter().copied()));
        dispatch::dispatch(&Call::Write(write), &inputs).map(|_| self.clone())
    }

    /// Replaces the elements with `source`, which broadcasts to this shape, in this dtype and on this device.
    pub(crate) fn assign(&self, source: Input) -> Result<Self> {
        if dispatch::is_active() {
            return self.write_through_modes(Write::Assign, &[source]);
        }
        self.execute_assign(source, Values::Foreign)
    }

    /// The in-place form of any op: writes `op(self, operands)` to `self`. Other threads can read `self` meanwhile, but
    /// their writes wait.
    pub(crate) fn update<const N: usize>(
        &self,
        operands: [&Self; N],
        op: impl FnOnce(&Self, [&Self; N]) -> Result<Self>,
    ) -> Result<Self> {
        // Locking makes the checks, so that an op that draws does not run for a write that is refused.
        let _reserved = WriteGuard::lock(self).map(|locked| self.storage().reserve(&locked.buffer))?;
        let result = op(self, operands)?;
        if dispatch::is_active() {
            return self.write_through_modes(Write::Update, &[(&result).into()]);
        }
        self.execute_assign((&result).into(), Values::Derived)
    }

    /// [`assign`](Self::assign), or the last step of [`update`](Self::update), below all modes.
    pub(crate) fn execute_assign(&self, source: Input, values: Values) -> Result<Self> {
        let mut inputs = Inputs::default();
        let write = WriteGuard::begin(self, [source].into_iter(), &mut inputs)?;
        let mut value = inputs.take(0);
        if values == Values::Derived {
            self.check_result(&value.array.spec())?;
        }
        let shape = value.array.shape();
        ensure!(
            shape::broadcasts_to(shape, self.shape()),
            Shape,
            "shape {shape:?} does not broadcast to the target's shape {:?}",
            self.shape()
        );
        if value.array.device() != self.device() && !devices::is_number(&value.array) && write.buffer.has_data() {
            value.array = devices::transfer(&value.array, self.device())?;
        }
        write.assign(value, values)
    }

    /// The in-place form of a primitive that can write straight into its first input.
    pub(crate) fn apply_in_place(&self, op: impl InPlace, operands: &[Input]) -> Result<Self> {
        if dispatch::is_active() {
            return self.write_through_modes(Write::in_place(op), operands);
        }
        self.execute_in_place(op, operands)
    }

    /// [`apply_in_place`](Self::apply_in_place) below all modes.
    pub(crate) fn execute_in_place<O: InPlace>(&self, op: O, operands: &[Input]) -> Result<Self> {
        let mut inputs = Inputs::default();
        let all = std::iter::once(self.into()).chain(operands.iter().copied());
        let mut write = WriteGuard::begin(self, all, &mut inputs)?;
        devices::unite(&mut inputs.arrays, op.takes_numbers())?;
        let specs = apply::infer(&op, &inputs.arrays)?;
        self.check_result(&specs[0])?;
        let saves = inputs.edges.prune(&op, &inputs.arrays, specs[0].dtype)?;
        // If backward needs the target as it was, or the bare result, then the result needs memory of its own.
        if saves.is_some_and(|saves| saves.has(SavedAs::Input(0)) || saves.has(SavedAs::Output(0))) {
            let result = apply::run(op, &mut inputs.arrays, &mut inputs.edges)?.value();
            drop(inputs);
            return write.assign(result, Values::Derived);
        }
        inputs.arrays[1..].iter_mut().try_for_each(|operand| write.release(operand))?;
        let history = match (saves, O::BACKWARD_IN_PLACE.filter(|_| !self.is(self.base()))) {
            (None, _) => write.history(None, Values::Derived)?,
            (Some(saves), None) => {
                gradient_crosses(specs[0].dtype, self.dtype())?;
                let node = inputs.edges.record(op.clone(), specs, saves.of(&inputs.arrays, &[])?);
                write.history(Some(node.into_edge(0)), Values::Derived)?
            }
            (Some(saves), Some(backward)) => {
                write.check_recordable()?;
                let (edges, saved) = (std::mem::take(&mut inputs.edges), saves.of(&inputs.arrays, &[])?);
                Some(window::history_after_sparse_write(self, (op.clone(), backward), edges.0, saved))
            }
        };
        inputs.arrays[0] = Array::PLACEHOLDER;
        write.elements()?.map_or(Ok(()), |elements| op.overwrite(elements, &inputs.arrays[1..]))?;
        write.commit(history)
    }

    /// Ends an `_into` op: writes this result into `out` if it has the same shape, and otherwise replaces that handle.
    pub(crate) fn deliver(self, out: &mut Self) -> Result<()> {
        if self.shape() != out.shape() {
            *out = self;
            return Ok(());
        }
        out.check_result(&self.spec())?;
        out.assign((&self).into()).map(drop)
    }
}
