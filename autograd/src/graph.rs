//! Nodes and edges. The graph is reference-counted from outputs to inputs, and nothing else holds it.

use crate::observers::Observers;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use wengert_core::{Counted, Result, unsize};

/// One optional item for each input or output of a node.
pub type Slots<T> = SmallVec<[Option<T>; 2]>;

/// What flows backward along edges.
pub trait Value: Sized + 'static {
    /// What a node remembers of each of its outputs.
    type Spec;
    /// The metadata that every node has, whatever its op.
    type Meta;
    /// Where a [`Backward`](crate::Backward) pass leaves a gradient.
    type Store: Send + Sync;

    /// Converts this to a gradient of the output that `spec` describes.
    fn conform(self, spec: &Self::Spec) -> Result<Self>;

    /// The sum of two gradients of one output.
    fn accumulate(self, other: Self) -> Result<Self>;

    /// Two independent values that equal this one: changing either does not affect the other.
    fn duplicate(self) -> Result<(Self, Self)>;
}

/// What a node does in backward.
pub trait Rule<V: Value>: Send + Sync {
    /// Describes each output.
    fn outputs(&self) -> &[V::Spec];

    /// The node's metadata.
    fn meta(&self) -> &V::Meta;

    /// Whether the rule calls code that the framework does not know.
    fn runs_user_code(&self) -> bool {
        false
    }

    /// Whether the rule may multiply a gradient by an infinite derivative.
    fn is_singular(&self) -> bool {
        false
    }

    /// Refuses if an earlier pass freed what the rule needs.
    fn check_ready(&self) -> Result<()>;

    /// Turns the gradients of the outputs, of which at least one is present, into those of the inputs.
    fn backward(&self, step: Step<V>, gradients: Slots<V>) -> Result<Slots<V>>;
}

/// What the engine tells a rule that it runs.
pub struct Step<'a, V: Value> {
    /// The rule's own node.
    pub node: &'a Node<V>,
    /// Whether the gradient of each input is wanted.
    pub needs: &'a [bool],
    /// Whether the rule must keep what it saved, for another pass.
    pub retain: bool,
}

pub(crate) struct Body<V: Value, R: ?Sized> {
    pub inputs: Slots<Edge<V>>,
    pub sequence: u64,
    pub observers: Observers<V>,
    pub rule: R,
}

/// A handle on one recorded op.
pub struct Node<V: Value>(ManuallyDrop<Counted<Body<V, dyn Rule<V>>>>);

/// One output of a node.
pub struct Edge<V: Value> {
    /// The node that made the value.
    pub node: Node<V>,
    /// Which of its outputs the value is.
    pub output: usize,
}

thread_local! {
    static SEQUENCE: Cell<u64> = const { Cell::new(0) };
    /// The depth of nested node drops, and whether `DEFERRED` holds any node.
    static DROPPING: Cell<(u32, bool)> = const { Cell::new((0, false)) };
    /// The nodes whose drop was put off. The list has no destructor, so it outlasts any thread-local that holds a
    /// graph. It owns no memory between drops.
    static DEFERRED: RefCell<ManuallyDrop<Vec<Box<dyn Any>>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// The [`sequence`](Node::sequence) of the last node that this thread made.
#[inline]
pub fn last_sequence() -> u64 {
    SEQUENCE.get()
}

/// Numbers this thread's later nodes above `sequence`, the [`last_sequence`] of a thread that it has waited for.
pub fn advance_sequence(sequence: u64) {
    SEQUENCE.set(SEQUENCE.get().max(sequence));
}

impl<V: Value> Node<V> {
    /// A node whose inputs came from `inputs`; `None` is an input that takes no gradient.
    #[inline]
    pub fn new(rule: impl Rule<V> + 'static, inputs: Slots<Edge<V>>) -> Self {
        let sequence = inputs.iter().flatten().map(|edge| edge.node.sequence()).fold(SEQUENCE.get(), u64::max) + 1;
        SEQUENCE.set(sequence);
        let body = Counted::new(|| Body { inputs, sequence, observers: Observers::default(), rule });
        Self(ManuallyDrop::new(unsize!(body)))
    }

    #[inline]
    pub(crate) fn body(&self) -> &Counted<Body<V, dyn Rule<V>>> {
        &self.0
    }

    /// An id that is unique among live nodes.
    #[inline]
    pub fn id(&self) -> usize {
        Counted::id(self.body())
    }

    /// A Lamport clock: this node's number is greater than those of its inputs, and of all nodes that the same thread
    /// made earlier.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.body().sequence
    }

    /// Where the inputs came from.
    #[inline]
    pub fn inputs(&self) -> &[Option<Edge<V>>] {
        &self.body().inputs
    }

    /// What the node does.
    #[inline]
    pub fn rule(&self) -> &dyn Rule<V> {
        &self.body().rule
    }

    /// The edge to one of the outputs.
    #[inline]
    pub fn into_edge(self, output: usize) -> Edge<V> {
        Edge { node: self, output }
    }

    /// This node and all that it depends on, each once.
    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        self.ancestry_through(|_| true)
    }

    /// As [`ancestry`](Self::ancestry), but follows a node's inputs only if `enters` accepts the node.
    pub fn ancestry_through(&self, enters: impl Fn(&Self) -> bool) -> impl Iterator<Item = &Self> {
        Self::ancestry_of([self], enters)
    }

    /// As [`ancestry_through`](Self::ancestry_through), for several `roots`. A root may come twice.
    pub fn ancestry_of<'a>(
        roots: impl IntoIterator<Item = &'a Self>,
        enters: impl Fn(&Self) -> bool,
    ) -> impl Iterator<Item = &'a Self> {
        let (mut stack, mut seen) = (Vec::from_iter(roots), FxHashSet::default());
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            let inputs = if enters(node) { node.inputs() } else { &[] };
            stack.extend(inputs.iter().flatten().map(|edge| &edge.node).filter(|input| seen.insert(input.id())));
            Some(node)
        })
    }
}

impl<V: Value> Edge<V> {
    /// The spec of the output that this edge names.
    #[inline]
    pub fn spec(&self) -> &V::Spec {
        &self.node.rule().outputs()[self.output]
    }
}

impl<V: Value> Clone for Node<V> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Value> Clone for Edge<V> {
    #[inline]
    fn clone(&self) -> Self {
        self.node.clone().into_edge(self.output)
    }
}

/// Dropping a node drops its inputs, and whatever its rule and hooks captured. Past a small depth, nested drops are
/// queued for the outermost drop to run, so that a chain of any length needs little stack.
impl<V: Value> Drop for Node<V> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let body = unsafe { ManuallyDrop::take(&mut self.0) };
        if Counted::is_unique(&body) {
            drop_body(body);
        }
    }
}

#[inline(never)]
fn drop_body(body: impl Any) {
    const DEEPEST: u32 = 16;
    let (depth, deferred) = DROPPING.get();
    if depth == DEEPEST {
        DROPPING.set((depth, true));
        DEFERRED.with_borrow_mut(|queue| queue.push(Box::new(body)));
        return;
    }
    DROPPING.set((depth + 1, deferred));
    let _leave = DepthGuard(depth);
    drop(body);
}

/// Restores the drop depth, also if a user's destructor panics. The outermost guard runs the deferred drops.
struct DepthGuard(u32);

impl Drop for DepthGuard {
    #[inline]
    fn drop(&mut self) {
        let deferred = DROPPING.get().1;
        if self.0 == 0 && deferred {
            drop_deferred();
        }
        DROPPING.set((self.0, deferred && self.0 > 0));
    }
}

#[cold]
fn drop_deferred() {
    // If a destructor panics, this guard drops the remaining nodes as the stack unwinds.
    let unwinding = DepthGuard(0);
    while let Some(body) = DEFERRED.with_borrow_mut(|queue| queue.pop()) {
        drop(body);
    }
    std::mem::forget(unwinding);
    DEFERRED.with_borrow_mut(|queue| queue.shrink_to_fit());
}
