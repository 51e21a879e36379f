//! Writes in place.
//!
//! A writer holds the storage's lock from reading the target to replacing its history, so other threads see one step.
//! It copies the buffer first if anything else holds it, so saved values and running readers never see a write. To the
//! tape, `x.op_(a)` is the ordinary op followed by one assignment: no op has an in-place rule.

use super::apply::{self, Inputs, gradient_crosses};
use super::gradient::Edge;
use super::node::{self, Source};
use super::op::{InPlace, Single};
use super::{replay, undo, window};
use crate::internal::*;
use crate::tensor::{Role, Value};
use parking_lot::MutexGuard;
use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use wengert_autograd::is_grad_enabled;
use wengert_core::dtype::Kind;
use wengert_core::{Buffer, Target};

/// A tensor that is locked for writing.
pub(crate) struct Write<'a> {
    target: &'a Tensor,
    buffer: MutexGuard<'a, Buffer>,
    /// The target's physical layout.
    layout: Cow<'a, Layout>,
}

/// How the values that are written relate to those that they replace.
#[derive(Clone, Copy, PartialEq)]
enum Values {
    /// They were computed from them, so their history is the whole story.
    Derived,
    /// They are unrelated, and the old ones get a gradient of zero.
    Foreign,
}

const UNRECORDED: &str = "the target is a view that was taken under `no_grad`, or that reaches outside its base, so the \
    write cannot be recorded; take the view while recording, or write under `no_grad`";

/// The base whose history `target` cannot reach, if there is one.
fn unrecorded_base(target: &Tensor) -> Option<Tensor> {
    if let Role::Unrecorded(base) = &target.base().0.role { base.upgrade().map(Tensor) } else { None }
}

impl<'a> Write<'a> {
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
        let (base, mut buffer) = (target.base(), target.storage().buffer.lock());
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
            *operand = node::compact_if_small(operand)?;
        }
        Ok(())
    }

    /// The target's elements, for a kernel to write.
    pub(crate) fn elements(&mut self) -> Result<Target<'_>> {
        self.buffer.make_unique()?;
        Ok(Target::new(&mut self.buffer, &self.layout, self.target.dtype()))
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
        if replaces_all && is_alike && array.fills_buffer() {
            *self.buffer = array.into_parts().0;
        } else if replaces_all && !self.buffer.is_unique() {
            *self.buffer = replay::copy_as(&array, &self.layout, target.placement())?.into_parts().0;
        } else {
            self.release(&mut array)?;
            let copy = |target: Target, source: &[Array]| backend(target.device()).copy(&source[0], target);
            replay::write(&mut self.buffer, &self.layout, target.dtype(), copy, &[array])?;
        }
        self.commit(history)
    }
}

/// The second half of [`Tensor::update`]: writes the second of `inputs`, which was computed from the first, to it.
fn update_with(_: &[usize], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    inputs[0].update([&inputs[1]], |_, [result]| Ok(result.clone())).map(|_| Vec::new())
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

    /// Records the `action` that writes `operands` to this tensor.
    #[cold]
    fn traced_write(&self, action: Action, operands: &[Input]) -> Result<Self> {
        action.record(&Input::tensors(&mut std::iter::once(self.into()).chain(operands.iter().copied())))?;
        Ok(self.clone())
    }

    /// Replaces the elements with `source`, which broadcasts to this shape, in this dtype and on this device.
    pub(crate) fn assign(&self, source: Input) -> Result<Self> {
        if trace::is_on() {
            let assign = |_: &[usize], x: &[Self]| x[0].assign((&x[1]).into()).map(|_| Vec::new());
            return self.traced_write(Action::new(Form::Assign, &[], assign), &[source]);
        }
        let mut inputs = Inputs::default();
        let write = Write::begin(self, [source].into_iter(), &mut inputs)?;
        let mut value = inputs.take(0);
        let shape = value.array.shape();
        ensure!(
            shape::broadcasts_to(shape, self.shape()),
            Shape,
            "shape {shape:?} does not broadcast to the target's shape {:?}",
            self.shape()
        );
        if value.array.device() != self.device() && !devices::is_number(&value.array) {
            value.array = devices::transfer(&value.array, self.device())?;
        }
        write.assign(value, Values::Foreign)
    }

    /// The in-place form of any op: writes `op(self, operands)` to `self`.
    ///
    /// `op` runs under this tensor's lock, so it must use no tensor but those that it is given.
    pub(crate) fn update<const N: usize>(
        &self,
        operands: [&Self; N],
        op: impl FnOnce(&Self, [&Self; N]) -> Result<Self>,
    ) -> Result<Self> {
        if trace::is_on() {
            return self.traced_write(Action::new(Form::Assign, &[], update_with), &[(&op(self, operands)?).into()]);
        }
        let mut inputs = Inputs::default();
        let write = Write::begin(self, operands.into_iter().map(Input::Tensor), &mut inputs)?;
        let result = {
            let operands: [Self; N] = std::array::from_fn(|operand| inputs.take(operand).into());
            op(&self.value_in(&write.buffer).into(), operands.each_ref())?.value()
        };
        self.check_result(&result.array.spec())?;
        write.assign(result, Values::Derived)
    }

    /// The in-place form of a primitive that can write straight into its first input.
    pub(crate) fn apply_in_place<O: InPlace>(&self, op: O, operands: &[Input]) -> Result<Self> {
        if trace::is_on() {
            let write = |op, x: &[Self]| {
                x[0].apply_in_place(op, &x[1..].iter().map(Input::Tensor).collect::<Vec<_>>()).map(|_| Vec::new())
            };
            return self.traced_write(Action::of(op, O::form, O::sizes, write), operands);
        }
        let mut inputs = Inputs::default();
        let mut write = Write::begin(self, std::iter::once(self.into()).chain(operands.iter().copied()), &mut inputs)?;
        devices::unite(&mut inputs.arrays, O::TAKES_NUMBERS)?;
        let spec = op.spec(&inputs.arrays)?;
        self.check_result(&spec)?;
        let op = Single(op);
        let saves = inputs.edges.prune(&op, &inputs.arrays, spec.dtype)?;
        // Backward may need the target as it was, or the bare result, and a checkpoint can only make a new array again.
        let apart = saves.is_some_and(|saves| saves.has(Source::Input(0)) || saves.has(Source::Output(0)));
        if apart || (O::WRITES_ALL && replay::is_listening() && inputs.arrays[0].fills_buffer()) {
            let result = apply::run(op.0, &mut inputs.arrays, &mut inputs.edges)?.value();
            drop(inputs);
            return write.assign(result, Values::Derived);
        }
        inputs.arrays[1..].iter_mut().try_for_each(|operand| write.release(operand))?;
        let history = match (saves, O::BACKWARD_IN_PLACE.filter(|_| !self.is(self.base()))) {
            (None, _) => write.history(None, Values::Derived)?,
            (Some(saves), None) => {
                gradient_crosses(spec.dtype, self.dtype())?;
                let node = inputs.edges.record(op.clone(), [spec].into(), saves.of(&inputs.arrays, &[])?);
                write.history(Some(node.into_edge(0)), Values::Derived)?
            }
            (Some(saves), Some(backward)) => {
                write.check_recordable()?;
                let (edges, saved) = (std::mem::take(&mut inputs.edges), saves.of(&inputs.arrays, &[])?);
                Some(window::history_after_sparse_write(self, (op.0.clone(), backward), edges, saved))
            }
        };
        inputs.arrays[0] = Array::PLACEHOLDER;
        let overwrite = move |target: Target, others: &[Array]| op.0.overwrite(target, others);
        replay::write(&mut write.buffer, &write.layout, self.dtype(), overwrite, &inputs.arrays[1..])?;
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
