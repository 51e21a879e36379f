//! Lets data-parallel training follow a backward pass, and put other gradients in the place of those that it stores.

use super::store::GradStore;
use crate::internal::*;
use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Weak};

/// Takes an grad_meta in the gradients that `backward` stores for some leaves.
pub trait Watcher: Send + Sync {
    /// The leaves.
    fn leaves(&self) -> &[Tensor];

    /// Called before a pass runs that has `reached` some of the leaves.
    fn follow(self: Arc<Self>, reached: Vec<bool>, create_graph: bool) -> Result<Option<Box<dyn Follower>>>;
}

/// A [`Watcher`] during one pass.
pub trait Follower {
    /// All that this pass will add to the gradient of a leaf. It is not stored yet.
    fn arrive(&mut self, leaf: usize, gradient: &Tensor) -> Result<()>;

    /// Called when the pass has run, before anything is stored. It gives leaves with the gradients that they end with.
    fn finish(self: Box<Self>) -> Result<Vec<(Tensor, Tensor)>>;
}

static WATCHERS: RwLock<Vec<Weak<dyn Watcher>>> = RwLock::new(Vec::new());

/// Shows `watcher` the passes of all threads, for as long as it lives.
pub fn watch(watcher: Weak<dyn Watcher>) {
    let mut watchers = WATCHERS.write();
    watchers.retain(|watcher| watcher.strong_count() > 0);
    watchers.push(watcher);
}

/// Those who follow one pass, each with the number of the leaf that a store belongs to.
pub(super) struct Followers(Vec<(Box<dyn Follower>, Leaves)>);

type Leaves = FxHashMap<*const GradStore, usize>;

impl Followers {
    /// `stores` lists those that the pass leads to.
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

    pub(super) fn arrive(&mut self, store: &Arc<GradStore>, gradient: &Tensor) -> Result<()> {
        self.0.iter_mut().try_for_each(|(follower, leaves)| {
            leaves.get(&Arc::as_ptr(store)).map_or(Ok(()), |&leaf| follower.arrive(leaf, gradient))
        })
    }

    /// Lets the followers finish, then the pass `store` its gradients, and then puts the followers' in their place.
    pub(super) fn finish(self, store: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut replaced = Vec::new();
        for (follower, _) in self.0 {
            replaced.extend(follower.finish()?.into_iter().map(|(leaf, gradient)| (leaf.grad(), leaf, gradient)));
        }
        store()?;
        // A gradient that was there before is written in place, so that a handle on it stays true.
        replaced.into_iter().try_for_each(|(earlier, leaf, gradient)| match earlier {
            Some(stored) if !stored.requires_grad() => stored.copy_(&gradient).map(drop),
            _ => leaf.set_grad(&gradient),
        })
    }
}
