//! A recorded op: its rule, its saved values, and the specs of its outputs.

use super::context::{Context, Cotangents};
use super::gradient::{Edge, Gradient, Gradients, Node};
use crate::Tensor;
use crate::devices::compact_if_small;
use crate::dispatch::Tag;
use crate::dispatch::companion::SavedCompanions;
use crate::dispatch::origin::{self, Origin};
use crate::gradients::anomaly;
use crate::primitive::{Primitive, Specs};
use parking_lot::Mutex;
use smallvec::SmallVec;
use wengert_autograd::{Rule, Slots, Step, is_grad_enabled, last_sequence};
use wengert_core::{Array, Counted, DType, Error, Result, Spec, dtype, error};

/// How a node turns the cotangents of its outputs into the gradients of its inputs.
pub(crate) trait Pullback: Send + Sync + 'static {
    /// Whether the rule only moves elements, and so cannot make a NaN. `detect_anomaly` passes over such rules: each
    /// write in a loop over rows hands the whole gradient on, and scanning it each time would take quadratic time.
    fn only_moves(&self) -> bool {
        false
    }

    /// Whether the rule calls a user's code, which may read values or be nonlinear in its cotangents.
    fn runs_user_code(&self) -> bool {
        false
    }

    /// See [`Primitive::is_singular`].
    fn is_singular(&self) -> bool {
        false
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients>;
}

impl<P: Primitive> Pullback for P {
    fn only_moves(&self) -> bool {
        Primitive::only_moves(self)
    }

    fn is_singular(&self) -> bool {
        Primitive::is_singular(self)
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        self.backward(context, g)
    }
}

/// What a saved value was to its node. A node holds no tensor, and no edge to itself, so the graph has no cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SavedAs {
    Input(usize),
    Output(usize),
    /// Something that a custom function computed on the way.
    Intermediate,
}

pub(crate) struct Saved {
    pub role: SavedAs,
    pub value: SavedValue,
    /// The name by which a mode knows this value.
    pub tag: Option<Tag>,
    pub companions: SavedCompanions,
}

pub(crate) enum SavedValue {
    Array(Array),
    Packed(Box<dyn Packed>),
}

/// What a mode leaves in a node in the place of a saved array, as PyTorch's saved-tensor hooks do.
pub(crate) trait Packed: Send + Sync {
    /// The array. It is asked for once each time that the node's rule runs.
    fn unpack(&self) -> Result<Array>;
}

/// All that one node saved. It is never empty. Behind a pointer, it is neither moved nor copied by a pass.
pub(crate) type SavedList = Counted<SmallVec<[Saved; 2]>>;

impl Saved {
    /// The value, for a rule that is running.
    #[inline]
    pub(crate) fn array(&self) -> &Array {
        match &self.value {
            SavedValue::Array(array) => array,
            SavedValue::Packed(_) => unreachable!("values are unpacked before a rule runs"),
        }
    }

    fn unpacked(&self) -> Result<Self> {
        let array = match &self.value {
            SavedValue::Array(array) => array.clone(),
            SavedValue::Packed(packed) => packed.unpack()?,
        };
        Ok(Self { value: SavedValue::Array(array), companions: self.companions.clone(), ..*self })
    }
}

/// Keeps `arrays` for backward.
#[inline]
pub(crate) fn save<'a>(arrays: impl Iterator<Item = (SavedAs, &'a Array)>) -> Result<Option<SavedList>> {
    let mut list = SavedList::new(SmallVec::new);
    let saved = Counted::get_mut(&mut list).expect("it is new");
    for (role, array) in arrays {
        saved.push(Saved { role, value: SavedValue::Array(to_keep(array)?), tag: None, companions: None });
    }
    Ok((!list.is_empty()).then_some(list))
}

/// `array`, to be held for a long time. A small part of a buffer that is being written is copied: holding the buffer
/// would make each later write copy all of it.
#[inline]
pub(crate) fn to_keep(array: &Array) -> Result<Array> {
    if array.buffer().is_contested() { compact_if_small(array) } else { Ok(array.clone()) }
}

/// Whether a result of `dtype` is tracked, given the edges of its node. The indices that go with float values are not.
pub(crate) fn is_tracked_result(inputs: &[Option<Edge>], dtype: DType) -> bool {
    dtype::is_inexact(dtype) || (dtype.is_integer() && inputs.iter().flatten().all(|edge| edge.spec().dtype == dtype))
}

struct Recorded<P> {
    meta: NodeMeta,
    pullback: P,
}

/// The part of a node that is the same for every op.
pub(crate) struct NodeMeta {
    pub origin: Origin,
    outputs: Specs,
    /// `None` if the node saved nothing: then it can run any number of times. It holds `None` once a pass has freed it.
    saved: Option<Mutex<Option<SavedList>>>,
}

impl NodeMeta {
    #[inline]
    pub(crate) fn new(origin: Origin, outputs: Specs, saved: Option<SavedList>) -> Self {
        Self { origin, outputs, saved: saved.map(|saved| Mutex::new(Some(saved))) }
    }

    /// Lets a mode pack or tag each saved value of a node that has just been recorded.
    pub(crate) fn edit_saved(&self, edit: impl FnMut(&mut Saved)) {
        let mut list = self.saved.as_ref().map(Mutex::lock);
        list.as_mut().and_then(|list| Counted::get_mut(list.as_mut()?)).into_iter().flatten().for_each(edit);
    }

    /// The saved values as arrays. Unless they are to be retained, the node gives them up.
    #[inline]
    fn saved(&self, retain: bool) -> Result<Option<SavedList>> {
        let Some(saved) = &self.saved else { return Ok(None) };
        let saved = if retain { saved.lock().clone() } else { saved.lock().take() }.ok_or_else(|| self.spent())?;
        if saved.iter().all(|saved| matches!(saved.value, SavedValue::Array(_))) {
            return Ok(Some(saved));
        }
        let unpacked = saved.iter().map(Saved::unpacked).collect::<Result<_>>()?;
        Ok(Some(SavedList::new(|| unpacked)))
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
        let saved = saved.as_ref().map_or(&[][..], |saved| saved);
        let context = Context { node: step.node, needs: step.needs, saved, retains: step.retain, given: None };
        let Origin { op, location } = self.origin;
        let pull = || pullback.pull(&context, Cotangents(gradients));
        let results = origin::within(Some(self.origin), pull).map_err(|cause| {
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
        &self.meta.outputs
    }

    fn meta(&self) -> &NodeMeta {
        &self.meta
    }

    fn runs_user_code(&self) -> bool {
        self.pullback.runs_user_code()
    }

    fn is_singular(&self) -> bool {
        self.pullback.is_singular()
    }

    fn check_ready(&self) -> Result<()> {
        if self.meta.saved.as_ref().is_some_and(|saved| saved.lock().is_none()) {
            Err(self.meta.spent())
        } else {
            Ok(())
        }
    }

    fn backward(&self, step: Step<Gradient>, gradients: Gradients) -> Result<Gradients> {
        self.meta.run(&self.pullback, step, gradients)
    }
}

/// Makes a node.
#[inline(always)]
pub(crate) fn record(pullback: impl Pullback, inputs: Slots<Edge>, meta: NodeMeta) -> Node {
    Node::new(Recorded { meta, pullback }, inputs)
}

/// Makes a node with one output and nothing saved. It is named `op`, unless a public op is running.
#[track_caller]
#[inline]
pub(crate) fn link(op: &'static str, pullback: impl Pullback, inputs: Slots<Edge>, output: Spec) -> Edge {
    record(pullback, inputs, NodeMeta::new(Origin::current(op), [output].into(), None)).into_edge(0)
}

/// Lets `edit` see each value that `nodes` have just saved, until it fails.
pub(crate) fn try_edit_saved(nodes: &[Node], mut edit: impl FnMut(&mut Saved) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    for node in nodes {
        node.rule().meta().edit_saved(|saved| {
            if outcome.is_ok() {
                outcome = edit(saved);
            }
        });
    }
    outcome
}

/// The results of `call`, and the nodes that it recorded for them or for a write to the first of its `inputs`.
pub(crate) fn recorded_by(
    inputs: &[Tensor],
    call: impl FnOnce() -> Result<Vec<Tensor>>,
) -> Result<(Vec<Tensor>, Vec<Node>)> {
    if !is_grad_enabled() {
        return Ok((call()?, Vec::new()));
    }
    let newest = inputs.iter().filter_map(Tensor::edge).map(|edge| edge.node.sequence()).max();
    let since = last_sequence().max(newest.unwrap_or(0));
    let (results, mut nodes) = (call()?, Vec::<Node>::new());
    let is_new = |node: &Node| node.sequence() > since;
    for edge in results.iter().chain(inputs.first().map(Tensor::base)).filter_map(Tensor::edge) {
        nodes.extend(edge.node.ancestry_through(is_new).filter(|node| is_new(node)).cloned());
    }
    nodes.sort_by_key(Node::id);
    nodes.dedup_by_key(|node| node.id());
    Ok((results, nodes))
}
