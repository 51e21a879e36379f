//! A recorded op: its rule, its saved values, and what it knows of its outputs.

use super::gradient::{Edge, Gradient, Node};
use super::op::{Context, Gradients, MultiOp};
use super::origin::{self, Origin};
use super::replay::{self, Ticket};
use crate::autograd::anomaly;
use crate::devices::backend;
use parking_lot::Mutex;
use smallvec::SmallVec;
use wengert_autograd::{Rule, Slots, Step};
use wengert_core::{Array, Counted, Error, Result, Spec, error};

/// How a node turns the gradients of its outputs into those of its inputs.
pub(crate) trait Pullback: Send + Sync + 'static {
    /// Whether the rule only moves elements, and so cannot make a NaN. `detect_anomaly` passes over such rules: each
    /// write in a loop over rows hands the whole gradient on, and scanning it each time would take quadratic time.
    fn only_moves(&self) -> bool {
        false
    }

    fn pull(&self, context: &Context, gradients: Gradients) -> Result<Gradients>;
}

impl<O: MultiOp> Pullback for O {
    fn only_moves(&self) -> bool {
        self.hands_gradient_on()
    }

    fn pull(&self, context: &Context, gradients: Gradients) -> Result<Gradients> {
        MultiOp::pull(self, context, gradients)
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

pub(crate) struct Saved {
    pub source: Source,
    kept: Kept,
}

enum Kept {
    Array(Array),
    /// Under a checkpoint, the means to compute the array again.
    Ticket(Ticket),
}

/// All that one node saved. It is never empty. Behind a pointer, it is neither moved nor copied by a pass.
pub(crate) type SavedList = Counted<SmallVec<[Saved; 2]>>;

/// What a node knows of each of its outputs.
pub(crate) type Specs = SmallVec<[Spec; 1]>;

impl Saved {
    /// The value, for a rule that is running.
    #[inline]
    pub(crate) fn array(&self) -> &Array {
        match &self.kept {
            Kept::Array(array) => array,
            Kept::Ticket(_) => unreachable!("tickets are redeemed before a rule runs"),
        }
    }

    fn redeemed(&self) -> Result<Self> {
        let array = match &self.kept {
            Kept::Array(array) => array.clone(),
            Kept::Ticket(ticket) => ticket.redeem()?,
        };
        Ok(Self { source: self.source, kept: Kept::Array(array) })
    }
}

/// Keeps `arrays` for backward.
#[inline]
pub(crate) fn save<'a>(arrays: impl Iterator<Item = (Source, &'a Array)>) -> Result<Option<SavedList>> {
    let mut list = SavedList::new(SmallVec::new);
    let saved = Counted::get_mut(&mut list).expect("it is new");
    for (source, array) in arrays {
        let kept = match replay::ticket_for(array) {
            Some(ticket) => Kept::Ticket(ticket),
            None => Kept::Array(to_keep(array)?),
        };
        saved.push(Saved { source, kept });
    }
    Ok((!list.is_empty()).then_some(list))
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
    if distinct.numel().saturating_mul(2 * array.dtype().size()) > array.buffer().size() {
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
    outputs: Specs,
    /// `None` if the node saved nothing: then it can run any number of times. It holds `None` once a pass has freed it.
    saved: Option<Mutex<Option<SavedList>>>,
}

impl Facts {
    #[inline]
    pub(crate) fn new(origin: Origin, outputs: Specs, saved: Option<SavedList>) -> Self {
        Self { origin, outputs, saved: saved.map(|saved| Mutex::new(Some(saved))) }
    }

    /// The saved values as arrays. Unless they are to be retained, the node gives them up.
    #[inline]
    fn saved(&self, retain: bool) -> Result<Option<SavedList>> {
        let Some(saved) = &self.saved else { return Ok(None) };
        let saved = if retain { saved.lock().clone() } else { saved.lock().take() }.ok_or_else(|| self.spent())?;
        if saved.iter().all(|saved| matches!(saved.kept, Kept::Array(_))) {
            return Ok(Some(saved));
        }
        let redeemed = saved.iter().map(Saved::redeemed).collect::<Result<_>>()?;
        Ok(Some(SavedList::new(|| redeemed)))
    }

    #[cold]
    fn spent(&self) -> Error {
        let Origin { op, location } = self.origin;
        error!(
            Autograd,
            "an earlier pass freed the values that `{op}` saved at {location}; to go through a graph twice, \
             set `retain_graph` in the first pass, or `detach` what is kept from step to step"
        )
    }

    fn run(&self, pullback: &dyn Pullback, step: Step<Gradient>, gradients: Gradients) -> Result<Gradients> {
        let checked = anomaly::is_detecting() && !pullback.only_moves();
        if checked {
            anomaly::check_arrivals(self.origin, &gradients)?;
        }
        let saved = self.saved(step.retain)?;
        let context = Context { node: step.node, needs: step.needs, saved: saved.as_ref().map_or(&[], |saved| saved) };
        let Origin { op, location } = self.origin;
        let results = origin::within(Some(self.origin), || pullback.pull(&context, gradients)).map_err(|cause| {
            Error::new(cause.kind(), format!("in the rule of `{op}`, called at {location}: {cause}"))
        })?;
        if checked {
            anomaly::check(self.origin, step.needs, &results)?;
        }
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
        if self.facts.saved.as_ref().is_some_and(|saved| saved.lock().is_none()) {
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
#[inline]
pub(crate) fn link(op: &'static str, pullback: impl Pullback, inputs: Slots<Edge>, output: Spec) -> Edge {
    record(pullback, inputs, Facts::new(Origin::current(op), [output].into(), None)).into_edge(0)
}
