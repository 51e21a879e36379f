//! Lets data-parallel training follow a backward pass, and replace the gradients that the pass stores.

use super::rows::StoredGradient;
use super::store::GradStore;
use crate::internal::*;
use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Weak};

/// An observer of the gradients that `backward` stores for some leaves.
pub trait Watcher: Send + Sync {
    /// The leaves to watch.
    fn leaves(&self) -> &[Tensor];

    /// Called before a pass that reaches some of the leaves. `reached` has a flag for each leaf.
    fn follow(self: Arc<Self>, reached: Vec<bool>, create_graph: bool) -> Result<Option<Box<dyn Follower>>>;
}

/// A [`Watcher`] during one pass.
pub trait Follower {
    /// Receives the complete gradient that this pass will add to a leaf, before it is stored.
    fn arrive(&mut self, leaf: usize, gradient: &StoredGradient) -> Result<()>;

    /// Called when the pass has run, before anything is stored. Returns leaves, each with the gradient to end up with.
    fn finish(self: Box<Self>) -> Result<Vec<(Tensor, StoredGradient)>>;
}

static WATCHERS: RwLock<Vec<Weak<dyn Watcher>>> = RwLock::new(Vec::new());

/// Registers `watcher` for the backward passes of all threads, for as long as it lives.
pub fn watch(watcher: Weak<dyn Watcher>) {
    let mut watchers = WATCHERS.write();
    watchers.retain(|watcher| watcher.strong_count() > 0);
    watchers.push(watcher);
}

/// The followers of one pass, each with a map from gradient stores to the positions of its leaves.
pub(super) struct Followers(Vec<(Box<dyn Follower>, Leaves)>);

type Leaves = FxHashMap<*const GradStore, usize>;

impl Followers {
    /// Starts a follower for each watcher that has a leaf among `stores`, the stores that the pass leads to.
    pub(super) fn gather(stores: impl Iterator<Item = Arc<GradStore>>, create_graph: bool) -> Result<Self> {
        let watchers: Vec<_> = WATCHERS.read().iter().filter_map(Weak::upgrade).collect();
        let mut followers = Vec::new();
        if watchers.is_empty() {
            return Ok(Self(followers));
        }
        let stores: FxHashSet<_> = stores.map(|store| Arc::as_ptr(&store)).collect();
        for watcher in watchers {
            let store = |leaf: &Tensor| Some(Arc::as_ptr(&leaf.grad_store()?)).filter(|store| stores.contains(store));
            let own: Vec<_> = watcher.leaves().iter().map(store).collect();
            let leaves: Leaves = own.iter().enumerate().filter_map(|(leaf, &store)| Some((store?, leaf))).collect();
            if !leaves.is_empty() {
                let follower = watcher.follow(own.iter().map(Option::is_some).collect(), create_graph)?;
                followers.extend(follower.map(|follower| (follower, leaves)));
            }
        }
        Ok(Self(followers))
    }

    pub(super) fn arrive(&mut self, store: &Arc<GradStore>, gradient: &StoredGradient) -> Result<()> {
        self.0.iter_mut().try_for_each(|(follower, leaves)| {
            leaves.get(&Arc::as_ptr(store)).map_or(Ok(()), |&leaf| follower.arrive(leaf, gradient))
        })
    }

    /// Finishes the followers, calls `store` to store the pass's gradients, and then overwrites those with the
    /// gradients that the followers returned.
    pub(super) fn finish(self, store: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut replaced = Vec::new();
        for (follower, _) in self.0 {
            replaced
                .extend(follower.finish()?.into_iter().map(|(leaf, gradient)| (leaf.stored_grad(), leaf, gradient)));
        }
        store()?;
        // An existing gradient is written in place, so that handles on it see the new values.
        replaced.into_iter().try_for_each(|(earlier, leaf, gradient)| match (earlier, gradient) {
            (Some(StoredGradient::Dense(stored)), gradient) if !stored.requires_grad() => {
                stored.copy_(&gradient.dense()?).map(drop)
            }
            (_, StoredGradient::Dense(gradient)) => leaf.set_grad(&gradient),
            (_, rows) => leaf.store_grad(rows),
        })
    }
}
