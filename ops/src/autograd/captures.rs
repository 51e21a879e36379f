//! Finding the tracked tensors that a user's code captures instead of taking them as inputs.

use crate::internal::*;
use crate::tape::gradient::Node;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use wengert_autograd::last_sequence;

thread_local! {
    /// The sequence number of this thread's last node when the open watch began.
    static WATCHING_SINCE: Cell<Option<u64>> = const { Cell::new(None) };
    /// It has no destructor, so that those of other thread-locals can use it.
    static WATCH: Cell<ManuallyDrop<Watch>> = const { Cell::new(ManuallyDrop::new(Watch::NONE)) };
}

#[derive(Default)]
struct Watch {
    /// The ids of the inputs, which may be used through any handle or view.
    inputs: Vec<usize>,
    /// The shape of the first captured tensor that was used.
    captured: Option<Shape>,
}

impl Watch {
    const NONE: Self = Self { inputs: Vec::new(), captured: None };

    fn swap(self) -> Self {
        ManuallyDrop::into_inner(WATCH.replace(ManuallyDrop::new(self)))
    }
}

/// Puts an outer watch back.
struct Resume(Option<u64>, Watch);

impl Drop for Resume {
    fn drop(&mut self) {
        WATCHING_SINCE.set(self.0);
        std::mem::take(&mut self.1).swap();
    }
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
        if !watch.inputs.contains(&tensor.id()) && !watch.inputs.contains(&tensor.base().id()) {
            watch.captured.get_or_insert_with(|| tensor.shape().into());
        }
        watch.swap();
    }
}

/// Runs `body`, and gives the shape of the first tracked tensor that it used without `detach`, if that was neither made
/// inside it nor is one of `inputs`.
pub(super) fn watch<T>(inputs: &[Tensor], body: impl FnOnce() -> T) -> (T, Option<Shape>) {
    let watch = Watch { inputs: inputs.iter().map(Tensor::id).collect(), captured: None };
    let _resume = Resume(WATCHING_SINCE.replace(Some(last_sequence())), watch.swap());
    (body(), Watch::NONE.swap().captured)
}

/// Runs `body` with no watch open.
pub(crate) fn suspended<T>(body: impl FnOnce() -> T) -> T {
    let _resume = Resume(WATCHING_SINCE.take(), Watch::NONE.swap());
    body()
}

/// Gives `function(x)`, and the shape of a parameter that `function` captures and that nothing would train: a leaf that
/// is neither among those that `owned` lists nor held by an optimizer.
pub fn untrained_capture(
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
    x: &Tensor,
    owned: impl Fn() -> Vec<Tensor>,
) -> Result<(Tensor, Option<Shape>)> {
    let id = |tensor: &Tensor| tensor.edge().map(|edge| edge.node.id());
    let (given, since) = ([id(x), id(x.base())], last_sequence());
    let y = function(x)?;
    let Some(edge) = y.edge() else { return Ok((y, None)) };
    let is_new = |node: &Node| node.sequence() > since && !given.contains(&Some(node.id()));
    let is_untrained = |leaf: &&Node| {
        leaf.inputs().is_empty()
            && !is_new(leaf)
            && !given.contains(&Some(leaf.id()))
            && leaf.stores().any(|store| !store.is_optimized())
            && !owned().iter().any(|parameter| id(parameter) == Some(leaf.id()))
    };
    let shape =
        edge.node.ancestry_through(is_new).find(is_untrained).map(|leaf| leaf.rule().outputs()[0].shape.clone());
    Ok((y, shape))
}
