//! Companions: the tensors that a transform keeps beside another, such as its tangent.
//!
//! A companion lies in its tensor, and so is freed with it. A value that a node saves takes its companions along, and
//! has them again when a rule restores it.

use crate::Tensor;
use crate::tensor::Role;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use wengert_core::{Result, error};

/// What a companion is to its tensor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Relation {
    /// Its derivative in one direction.
    Tangent,
    /// Its values in all samples, along a new first dim.
    Batch,
}

/// Names the companions of one run of a transform, so that nested runs never confuse theirs.
pub(crate) struct Key(Arc<Run>);

struct Run {
    relation: Relation,
    saved: Mutex<Vec<Weak<SavedCompanion>>>,
}

/// The history of a saved tangent may lead back to the node that holds it. This breaks those cycles.
impl Drop for Run {
    fn drop(&mut self) {
        self.saved.get_mut().iter().filter_map(Weak::upgrade).for_each(|saved| drop(saved.tensor.lock().take()));
    }
}

/// The companions of a tensor or of a storage, each with its run. A tangent that cannot be computed is `None`.
#[derive(Clone, Default)]
pub(crate) struct Companions(Vec<(Weak<Run>, Option<Tensor>)>);

impl Companions {
    fn get(&self, run: &Arc<Run>) -> Option<Option<Tensor>> {
        self.0.iter().find(|(own, _)| own.as_ptr() == Arc::as_ptr(run)).map(|(_, tensor)| tensor.clone())
    }

    fn set(&mut self, run: Weak<Run>, tensor: Option<Tensor>) {
        self.0.retain(|(own, _)| own.strong_count() > 0 && !own.ptr_eq(&run));
        self.0.push((run, tensor));
    }

    /// Those of the runs that have not ended.
    fn live(&self) -> impl Iterator<Item = (Arc<Run>, Option<&Tensor>)> {
        self.0.iter().filter_map(|(run, tensor)| Some((run.upgrade()?, tensor.as_ref())))
    }
}

/// A list of the companions of a value that a node has saved.
pub(crate) struct SavedCompanion {
    /// Without one, `tensor` is a [stand-in](Self::stand_in).
    run: Option<Weak<Run>>,
    tensor: Mutex<Option<Tensor>>,
    rest: SavedCompanions,
}

pub(crate) type SavedCompanions = Option<Arc<SavedCompanion>>;

impl SavedCompanion {
    fn push(list: &mut SavedCompanions, run: Option<Weak<Run>>, tensor: Option<Tensor>) -> &Arc<Self> {
        let rest = list.take();
        list.insert(Arc::new(Self { run, tensor: tensor.into(), rest }))
    }

    /// Makes rules get a snapshot of `input` instead of the saved value whose companions are `list`. A mode that records
    /// a node itself needs this: the modes below it never saw that node's values, but they see the snapshot being taken.
    pub(crate) fn stand_in(list: &mut SavedCompanions, input: &Tensor) {
        Self::push(list, None, Some(input.snapshot()));
    }

    /// The tensor that a rule gets for the saved `value`.
    #[cold]
    pub(crate) fn restore(&self, value: Tensor) -> Tensor {
        let all = || std::iter::successors(Some(self), |saved| saved.rest.as_deref());
        let restored =
            all().find(|saved| saved.run.is_none()).and_then(|saved| saved.tensor.lock().clone()).unwrap_or(value);
        for (run, saved) in all().filter_map(|saved| Some((saved.run.clone()?, saved))) {
            restored.set_companion(run, saved.tensor.lock().clone());
        }
        restored
    }
}

impl Key {
    pub(crate) fn new(relation: Relation) -> Self {
        Self(Arc::new(Run { relation, saved: Mutex::default() }))
    }

    fn find(&self, tensor: &Tensor) -> Option<Option<Tensor>> {
        tensor.0.history.lock().grad_meta.as_ref()?.companions.get(&self.0)
    }

    /// Whether `tensor` has a companion, known or not.
    pub(crate) fn has(&self, tensor: &Tensor) -> bool {
        self.find(tensor).is_some()
    }

    pub(crate) fn is_unknown(&self, tensor: &Tensor) -> bool {
        matches!(self.find(tensor), Some(None))
    }

    /// The companion of `tensor`. It is an error if that is unknown.
    pub(crate) fn get(&self, tensor: &Tensor) -> Result<Option<Tensor>> {
        let unknown = || {
            error!(
                Autograd,
                "a second derivative needs the tangent of a tensor that a custom function saved, and that is neither \
                 an input nor an output; compute it in the rule from saved inputs, or `detach` it there if it is a constant"
            )
        };
        self.find(tensor).map(|companion| companion.ok_or_else(unknown)).transpose()
    }

    /// Gives `tensor` a companion, which is unknown if it is `None`.
    pub(crate) fn set(&self, tensor: &Tensor, companion: impl Into<Option<Tensor>>) {
        tensor.set_companion(Arc::downgrade(&self.0), companion.into());
    }

    /// The companion of the whole storage of `tensor`.
    pub(crate) fn of_storage(&self, tensor: &Tensor) -> Option<Tensor> {
        tensor.0.storage.companions.lock().as_ref()?.get(&self.0)?
    }

    pub(crate) fn set_of_storage(&self, tensor: &Tensor, companion: Tensor) {
        tensor.0.storage.companions.lock().get_or_insert_default().set(Arc::downgrade(&self.0), Some(companion));
    }

    /// Adds a companion to the `list` of a saved value.
    pub(crate) fn save(&self, list: &mut SavedCompanions, companion: Option<Tensor>) {
        let saved = SavedCompanion::push(list, Some(Arc::downgrade(&self.0)), companion);
        let mut all = self.0.saved.lock();
        if all.len() == all.capacity() {
            all.retain(|saved| saved.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(saved));
    }
}

impl Tensor {
    fn set_companion(&self, run: Weak<Run>, companion: Option<Self>) {
        self.0.history.lock().grad_meta.get_or_insert_default().companions.set(run, companion);
    }

    fn companions(&self) -> Companions {
        self.0.history.lock().grad_meta.as_ref().map(|grad_meta| grad_meta.companions.clone()).unwrap_or_default()
    }

    /// Gives this tensor all the companions of `other`.
    pub(crate) fn share_companions(&self, other: &Self) {
        self.0.history.lock().grad_meta.get_or_insert_default().companions = other.companions();
    }

    /// Marks the tangent of this tensor as unknown in each run in which `source` has one.
    pub(crate) fn lose_tangents_of(&self, source: &Self) {
        for (run, _) in source.owner().companions().live().filter(|(run, _)| run.relation == Relation::Tangent) {
            self.set_companion(Arc::downgrade(&run), None);
        }
    }

    /// The base that this tensor is a view of, even if it does not follow that base's history.
    pub(crate) fn owner(&self) -> Self {
        match &self.base().0.role {
            Role::Unrecorded(base) => base.upgrade().map_or_else(|| self.base().clone(), Self),
            _ => self.base().clone(),
        }
    }

    /// Whether derivatives flow through an op on this tensor now, in reverse or in forward mode.
    pub(crate) fn is_differentiated(&self) -> bool {
        self.is_recorded() || (super::is_active() && self.has_tangent())
    }

    fn has_tangent(&self) -> bool {
        self.owner().companions().live().any(|(run, companion)| match run.relation {
            Relation::Tangent => true,
            Relation::Batch => companion.is_some_and(Self::has_tangent),
        })
    }

    /// Whether this tensor stands for the samples of a batch. It then has no data of its own.
    pub(crate) fn is_batched(&self) -> bool {
        let has_batch = |companions: &Companions| companions.live().any(|(run, _)| run.relation == Relation::Batch);
        has_batch(&self.companions()) || self.0.storage.companions.lock().as_deref().is_some_and(has_batch)
    }
}
