//! A recorded op: its rule, its saved values, and what it knows of its outputs.

use super::gradient::{Edge, Gradient, Node};
use super::op::{Context, Gradients, MultiOp};
use super::origin::{self, Origin};
use super::replay::{self, Ticket};
use crate::autograd::anomaly;
use crate::backend;
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use wengert_autograd::{Rule, Slots, Step};
use wengert_core::{Array, Error, Result, Spec, error};

/// How a node turns the gradients of its outputs into those of its inputs.
pub(crate) trait Pullback: Send + Sync + 'static {
    fn pull(&self, context: &Context, gradients: Gradients) -> Result<Gradients>;
}

impl<O: MultiOp> Pullback for O {
    fn pull(&self, context: &Context, gradients: Gradients) -> Result<Gradients> {
        let finish = if self.hands_gradient_on() { Gradient::finish_wide } else { Gradient::finish };
        self.backward(context, Gradient::finish_all(gradients, finish)?)
    }
}

/// What a saved value was to its node. A node holds no tensor, and no edge to itself, so the graph has no cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Input(usize),
    Output(usize),
    /// Something that a custom function computed on the way.
    Intermediate,
}

#[derive(Clone)]
pub(crate) struct Saved<T = Kept> {
    pub source: Source,
    pub kept: T,
}

#[derive(Clone)]
pub(crate) enum Kept {
    Array(Array),
    /// Under a checkpoint, the means to compute the array again.
    Ticket(Ticket),
}

pub(crate) type SavedList<T = Kept> = SmallVec<[Saved<T>; 1]>;

impl Saved {
    #[inline]
    pub(crate) fn new(source: Source, array: &Array) -> Result<Self> {
        let kept = match replay::ticket_for(array) {
            Some(ticket) => Kept::Ticket(ticket),
            None => Kept::Array(to_keep(array)?),
        };
        Ok(Self { source, kept })
    }

    fn redeem(self) -> Result<Saved<Array>> {
        let kept = match self.kept {
            Kept::Array(array) => array,
            Kept::Ticket(ticket) => ticket.redeem()?,
        };
        Ok(Saved { source: self.source, kept })
    }
}

/// `array`, to be held for a long time. A small part of a buffer that is being written is copied: holding the buffer
/// would make each later write copy all of it.
#[inline]
pub(crate) fn to_keep(array: &Array) -> Result<Array> {
    if array.buffer().is_contested() { compact_if_small(array) } else { Ok(array.clone()) }
}

/// A copy of `array` if that is less than half of its buffer, else the array itself.
pub(crate) fn compact_if_small(array: &Array) -> Result<Array> {
    let distinct = array.layout().unexpanded();
    if distinct.numel().saturating_mul(2 * array.dtype().size()) > array.buffer().bytes().len() {
        return Ok(array.clone());
    }
    let copy = backend(array.device()).copy_as(&array.view(distinct.clone()), distinct.to_dense(), array.dtype())?;
    let layout = copy.layout().expand(array.shape());
    Ok(copy.into_view(layout))
}

struct Recorded<P> {
    facts: Facts,
    pullback: P,
}

/// The part of a node that is the same for every op.
pub(crate) struct Facts {
    origin: Origin,
    outputs: SmallVec<[Spec; 1]>,
    /// `None` if the node saved nothing: then it can run any number of times. Empty once a pass has freed it.
    saved: Option<Mutex<SavedList>>,
}

impl Facts {
    #[inline]
    pub(crate) fn new(origin: Origin, outputs: SmallVec<[Spec; 1]>, saved: SavedList) -> Self {
        Self { origin, outputs, saved: (!saved.is_empty()).then(|| Mutex::new(saved)) }
    }

    #[cold]
    fn spent(&self) -> Error {
        let Origin { op, location } = self.origin;
        error!(
            Autograd,
            "an earlier pass freed the values that `{op}` saved at {location}; to go through a graph twice, \
             set `retain_graph` in the first pass"
        )
    }

    fn run(&self, pullback: &dyn Pullback, step: Step<Gradient>, gradients: Gradients) -> Result<Gradients> {
        anomaly::check_arrivals(self.origin, &gradients)?;
        let mut saved = SavedList::new();
        if let Some(kept) = &self.saved {
            let kept = if step.retain { kept.lock().clone() } else { std::mem::take(&mut *kept.lock()) };
            if kept.is_empty() {
                return Err(self.spent());
            }
            for kept in kept {
                saved.push(kept.redeem()?);
            }
        }
        let context = Context { node: step.node, needs: step.needs, saved: &saved };
        let Origin { op, location } = self.origin;
        let results = origin::within(Some(self.origin), || pullback.pull(&context, gradients)).map_err(|cause| {
            Error::new(cause.kind(), format!("in the rule of `{op}`, called at {location}: {cause}"))
        })?;
        anomaly::check(self.origin, step.needs, &results)?;
        Ok(results)
    }
}

impl<P: Pullback> Rule<Gradient> for Recorded<P> {
    fn outputs(&self) -> &[Spec] {
        &self.facts.outputs
    }

    fn origin(&self) -> &Origin {
        &self.facts.origin
    }

    fn check_ready(&self) -> Result<()> {
        if self.facts.saved.as_ref().is_some_and(|saved| saved.lock().is_empty()) {
            Err(self.facts.spent())
        } else {
            Ok(())
        }
    }

    fn backward(&self, step: Step<Gradient>, gradients: Gradients) -> Result<Gradients> {
        self.facts.run(&self.pullback, step, gradients)
    }
}

/// Makes a node.
#[inline]
pub(crate) fn record(pullback: impl Pullback, inputs: Slots<Edge>, facts: Facts) -> Node {
    Node::new(Recorded { facts, pullback }, inputs)
}

/// Makes a node with one output and nothing saved. It is named `op`, unless a public op is running.
#[track_caller]
pub(crate) fn link(op: &'static str, pullback: impl Pullback, inputs: Slots<Edge>, output: Spec) -> Edge {
    record(pullback, inputs, Facts::new(Origin::current(op), smallvec![output], SavedList::new())).into_edge(0)
}
