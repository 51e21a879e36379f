//! The seam between ops and transforms. This is no part of the public API.
//!
//! Each thread has a stack of `Mode`s, and a flag that tells whether it is empty. While it is, ops take their fast
//! path. Otherwise every primitive, view, write and constant is packed into a [`Call`], as a custom function always is.
//! `dispatch` hands the call down the stack, from mode to mode, and then to eager execution, where autograd records it.

mod call;
pub(crate) mod companion;
pub(crate) mod escape;
mod kind;
mod opaque;
pub(crate) mod origin;
mod precision;

pub use call::{Alias, Call, Op, Write};
pub use kind::{Indexing, OpKind};
pub use opaque::Opaque;
pub(crate) use opaque::{check, opaque, opaque_many, placeholder};
pub(crate) use precision::{Casts, Precision, enter_casts, without_casts};

use crate::Tensor;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use wengert_core::{Array, DType, Result};

/// A transform that intercepts calls for as long as it is on the stack; see [`with_mode`].
pub(crate) trait Mode: Any + Send + Sync {
    /// Handles one call, mostly by passing it on to `next`. Tensor ops that run here reach only the modes below.
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>>;

    /// Where on the stack the mode goes.
    fn priority(&self) -> Priority {
        Priority::Middle
    }

    /// Whether the mode also sees the calls that the body of an opaque op or a custom function makes.
    fn sees_nested_calls(&self) -> bool {
        true
    }

    /// Whether the mode is also on in the jobs that `par_map` starts.
    fn follows_jobs(&self) -> bool {
        true
    }

    /// Whether the mode records calls, to make them again on other tensors. Ops then stay on this thread, and choose
    /// nothing by strides or by who else holds a buffer.
    fn is_staging(&self) -> bool {
        false
    }

    /// Whether the mode stages calls for tensors of exactly these shapes.
    fn fixes_shapes(&self) -> bool {
        false
    }

    /// Whether Rust cannot read some of the values that the mode's calls run on. Ops then stay on this thread, and make
    /// each random draw a call of its own.
    fn hides_values(&self) -> bool {
        self.is_staging()
    }

    /// Whether `tensor` stands for values that are not known yet.
    fn is_abstract(&self, _tensor: &Tensor) -> bool {
        false
    }

    /// The dtype to which the mode casts an input of `dtype` for an op of this `precision`. It is `None` only for a
    /// mode that never casts.
    fn cast(&self, _precision: Precision, _dtype: DType) -> Option<DType> {
        None
    }

    /// The answer that the mode gives to a [`heuristic`], if it cares.
    fn choose(&self, _proposed: usize, _count: usize) -> Option<usize> {
        None
    }

    /// Hears of something that is not a call, and may refuse it. It runs no tensor op.
    fn on_event(&self, _event: &Event) -> Result<()> {
        Ok(())
    }
}

/// Modes of a higher priority see a call first. Among equals, the innermost scope does.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Priority {
    /// For a mode that must see exactly what is executed.
    Bottom,
    Middle,
    /// For a mode whose rewriting of calls all others must see.
    Top,
}

/// Something that modes may need to know of, and that is not a call.
pub(crate) enum Event<'a> {
    /// The values of a tensor are about to be read into Rust.
    Read(&'a Tensor),
    /// The values of a tensor are about to decide the shape of a result.
    ShapeFrom(&'a Tensor),
    /// A stored gradient is about to be read or changed.
    StoredGradient,
    /// A gradient is about to go into a store that was created in this [`epoch`](crate::eager::undo::epoch).
    Store { epoch: u64 },
    /// A tensor is about to get a hook, or to retain its gradient.
    Watch(&'a Tensor),
    /// A module chooses its ops by whether it is in training.
    ModuleMode { training: bool },
    /// Rust is about to read a setting that can change without a new tensor, as a module's mode can.
    Setting(&'a Arc<AtomicU8>),
    /// Rust is about to do this, which no call stands for.
    SideEffect(&'static str),
    /// A backward rule has taken a saved value out of its node, as this new tensor.
    Restored { tensor: &'a Tensor, tag: Option<Tag> },
    /// A storage has been copied into another order in memory.
    Reordered { from: &'a Array, to: &'a Array },
}

/// A mode's name for a saved value, by which it knows that value again in backward.
#[derive(Clone, Copy)]
pub(crate) struct Tag {
    /// The mode's [`unique_id`](escape::unique_id).
    pub mode: NonZeroU32,
    pub value: u32,
}

/// A stack of modes. The last one sees a call first.
pub(crate) type Stack = Vec<Arc<dyn Mode>>;

thread_local! {
    /// Whether `STACK` has a mode.
    static ACTIVE: Cell<bool> = const { Cell::new(false) };
    /// It has no destructor, so that those of other thread-locals can run ops.
    static STACK: RefCell<ManuallyDrop<Stack>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// Whether any mode is on. This is the only check on the fast path.
#[inline(always)]
pub(crate) fn is_active() -> bool {
    ACTIVE.get()
}

/// Hands `call` down the stack of modes, and then executes it.
#[cold]
pub(crate) fn dispatch(call: &Call, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let Outer(stack) = &enter(Stack::new());
    Next { stack, left: stack.len() }.call(call, inputs)
}

/// The rest of a call's way down the stack.
#[derive(Clone, Copy)]
pub(crate) struct Next<'a> {
    /// The whole stack, as it was when the call was made.
    pub stack: &'a [Arc<dyn Mode>],
    /// How many of its modes have yet to see the call.
    left: usize,
}

impl Next<'_> {
    /// Passes a call to the next mode, or to eager execution if there is none.
    pub(crate) fn call(self, call: &Call, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let Some((mode, below)) = self.stack[..self.left].split_last() else {
            let nested = self.stack.iter().filter(|mode| mode.sees_nested_calls());
            return with_stack(nested.cloned().collect(), || call.execute(inputs));
        };
        with_stack(below.to_vec(), || mode.call(call, inputs, Self { left: below.len(), ..self }))
    }

    /// Runs `body` in the place of the call. The present mode and all below it see the calls that `body` makes.
    pub(crate) fn inline<T>(self, body: impl FnOnce() -> T) -> T {
        let (below, above) = self.stack.split_at(self.left + 1);
        with_stack(below.iter().chain(above.iter().filter(|mode| mode.sees_nested_calls())).cloned().collect(), body)
    }
}

fn swap(stack: Stack) -> Stack {
    ACTIVE.set(!stack.is_empty());
    STACK.with_borrow_mut(|own| std::mem::replace(&mut **own, stack))
}

/// The stack from outside a scope, which is put back when this is dropped.
///
/// Opening and closing a scope is not generic over its body, since the library has hundreds of scopes to compile.
pub(crate) struct Outer(Stack);

impl Drop for Outer {
    #[inline(never)]
    fn drop(&mut self) {
        swap(std::mem::take(&mut self.0));
    }
}

#[inline(never)]
fn enter(stack: Stack) -> Outer {
    Outer(swap(stack))
}

/// Opens a scope without the modes that `suspended` picks, and with the mode `added`.
#[inline(never)]
pub(crate) fn enter_changed(suspended: &dyn Fn(&dyn Mode) -> bool, added: Option<Arc<dyn Mode>>) -> Outer {
    let mut stack = modes(&|mode| !suspended(mode));
    if let Some(mode) = added {
        stack.insert(stack.partition_point(|other| other.priority() <= mode.priority()), mode);
    }
    enter(stack)
}

/// Runs `body` with these modes and no others.
pub(crate) fn with_stack<T>(stack: Stack, body: impl FnOnce() -> T) -> T {
    let _outer = enter(stack);
    body()
}

/// Runs `body` with no mode on.
pub fn without_modes<T>(body: impl FnOnce() -> T) -> T {
    with_stack(Stack::new(), body)
}

/// The modes that are on and that `keep` accepts.
pub(crate) fn modes(keep: &dyn Fn(&dyn Mode) -> bool) -> Stack {
    STACK.with_borrow(|stack| stack.iter().filter(|mode| keep(&***mode)).cloned().collect())
}

/// Runs `body` with `mode` on as well.
pub(crate) fn with_mode<T>(mode: Arc<dyn Mode>, body: impl FnOnce() -> T) -> T {
    let _outer = enter_changed(&no_mode, Some(mode));
    body()
}

fn no_mode(_: &dyn Mode) -> bool {
    false
}

/// Runs `body` without the modes that `which` picks.
#[inline]
pub(crate) fn suspend<T>(which: impl Fn(&dyn Mode) -> bool, body: impl FnOnce() -> T) -> T {
    let _outer = is_active().then(|| enter_changed(&which, None));
    body()
}

/// The first answer that a mode gives, from the top down.
#[inline]
pub(crate) fn ask<T>(question: impl Fn(&dyn Mode) -> Option<T>) -> Option<T> {
    is_active().then(|| STACK.with_borrow(|stack| stack.iter().rev().find_map(|mode| question(&**mode))))?
}

impl dyn Mode {
    /// This mode, if it is an `M`.
    pub(crate) fn downcast<M: Mode>(&self) -> Option<&M> {
        (self as &dyn Any).downcast_ref()
    }
}

/// Tells every mode of `event`, and gives the first refusal.
#[inline]
pub(crate) fn notify(event: Event) -> Result<()> {
    ask(|mode| mode.on_event(&event).err()).map_or(Ok(()), Err)
}

/// Whether some mode [is staging](Mode::is_staging).
#[inline]
pub(crate) fn is_staging() -> bool {
    ask(|mode| mode.is_staging().then_some(())).is_some()
}

/// Whether some mode is staging calls that must hold for other sizes too, and for tensors that are tracked or not.
#[inline]
pub(crate) fn is_staging_any_size() -> bool {
    ask(|mode| (mode.is_staging() && !mode.fixes_shapes()).then_some(())).is_some()
}

/// Whether some mode [hides values](Mode::hides_values).
#[inline]
pub(crate) fn hides_values() -> bool {
    ask(|mode| mode.hides_values().then_some(())).is_some()
}

/// Whether an op may read the values of `tensor` into Rust, to choose a faster way.
pub(crate) fn can_read(tensor: &Tensor) -> bool {
    !hides_values() && !is_abstract(tensor)
}

/// Whether the values of `tensor` are unknown: it has no data, or a mode takes it to [be abstract](Mode::is_abstract).
pub(crate) fn is_abstract(tensor: &Tensor) -> bool {
    !tensor.has_data() || ask(|mode| mode.is_abstract(tensor).then_some(())).is_some()
}

/// Which of `count` methods an op uses, if each is right at any size and `proposed` is the best at this one. A trace
/// keeps to one answer at all sizes.
pub(crate) fn heuristic(proposed: usize, count: usize) -> usize {
    ask(|mode| mode.choose(proposed, count)).unwrap_or(proposed)
}

/// Tells the modes that a module is choosing its ops by whether it is in `training`.
pub fn note_module_mode(training: bool) {
    drop(notify(Event::ModuleMode { training }));
}

/// Tells the modes that Rust is about to read `setting`.
pub fn note_setting(setting: &Arc<AtomicU8>) {
    drop(notify(Event::Setting(setting)));
}

/// Tells the modes that Rust is about to do `what`. One that cannot follow it says so when its scope ends.
pub fn note_side_effect(what: &'static str) {
    drop(notify(Event::SideEffect(what)));
}
