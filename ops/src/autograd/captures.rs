//! Finding the tracked tensors that a user's code captures instead of taking them as inputs.

use super::replaced::OptimizerMark;
use crate::internal::*;
use crate::tape::gradient::Node;
use scopeguard::guard;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use wengert_autograd::last_sequence;

thread_local! {
    /// The sequence number of this thread's last node when the open watch began.
    static WATCHING_SINCE: Cell<Option<u64>> = const { Cell::new(None) };
    /// It has no destructor, so that those of other thread-locals can use it.
    static WATCH: Cell<ManuallyDrop<Watch>> = const { Cell::new(ManuallyDrop::new(Watch::NONE)) };
}

struct Watch {
    /// The ids of the inputs, which may be used through any handle or view.
    inputs: Vec<usize>,
    /// The captured tensors that were used.
    captured: Vec<Tensor>,
}

impl Watch {
    const NONE: Self = Self { inputs: Vec::new(), captured: Vec::new() };

    fn swap(self) -> Self {
        ManuallyDrop::into_inner(WATCH.replace(ManuallyDrop::new(self)))
    }
}

/// Runs `body` with `watch` open `since` that node, and then puts the outer watch back.
fn within<T>(since: Option<u64>, watch: Watch, body: impl FnOnce() -> T) -> T {
    let _since = guard(WATCHING_SINCE.replace(since), |outer| WATCHING_SINCE.set(outer));
    let _watch = guard(watch.swap(), |outer| drop(outer.swap()));
    body()
}

#[inline(always)]
pub(crate) fn is_watching() -> bool {
    WATCHING_SINCE.get().is_some()
}

/// Notes that the elements of `tensor` are being used while a watch is open.
#[cold]
pub(crate) fn note_use(tensor: &Tensor) {
    let (Some(since), Some(edge)) = (WATCHING_SINCE.get(), tensor.base().edge()) else { return };
    if !(since + 1..=last_sequence()).contains(&edge.node.sequence()) {
        let mut watch = Watch::NONE.swap();
        let is_input = watch.inputs.contains(&tensor.id()) || watch.inputs.contains(&tensor.base().id());
        if !is_input && !watch.captured.last().is_some_and(|last| last.is(tensor)) {
            watch.captured.push(tensor.clone());
        }
        watch.swap();
    }
}

/// Runs `body`, and gives the tracked tensors that it used without `detach`, other than `inputs` and those that it
/// made.
pub(crate) fn watch<T>(inputs: &[Tensor], body: impl FnOnce() -> T) -> (T, Vec<Tensor>) {
    let watch = Watch { inputs: inputs.iter().map(Tensor::id).collect(), captured: Vec::new() };
    within(Some(last_sequence()), watch, || (body(), Watch::NONE.swap().captured))
}

/// Runs `body` with no watch open.
pub(crate) fn suspended<T>(body: impl FnOnce() -> T) -> T {
    within(None, Watch::NONE, body)
}

/// Gives `function(x)`, and the shape of a parameter that `function` captures and that is left out of training: a leaf
/// that `owned` does not list and that no optimizer holds, though one holds a tensor that `owned` lists or that `x`
/// comes from.
pub fn untrained_capture(
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
    x: &Tensor,
    owned: impl Fn() -> Vec<Tensor>,
) -> Result<(Tensor, Option<Shape>)> {
    let id = |tensor: &Tensor| tensor.edge().map(|edge| edge.node.id());
    let (given, since) = ([id(x), id(x.base())], last_sequence());
    let y = function(x)?;
    let Some(edge) = y.edge() else { return Ok((y, None)) };
    // An older node with one input may be a view of a parameter.
    let enters =
        |node: &Node| (node.sequence() > since || node.inputs().len() == 1) && !given.contains(&Some(node.id()));
    let is_untrained = |leaf: &&Node| {
        leaf.inputs().is_empty()
            && leaf.sequence() <= since
            && !given.contains(&Some(leaf.id()))
            && leaf.stores().any(|store| !store.is_optimized())
            && !owned().iter().any(|parameter| id(parameter) == Some(leaf.id()))
    };
    let shape =
        edge.node.ancestry_through(enters).find(is_untrained).map(|leaf| leaf.rule().outputs()[0].shape.clone());
    Ok((y, shape.filter(|_| owned().iter().chain([x]).any(OptimizerMark::is_behind))))
}
