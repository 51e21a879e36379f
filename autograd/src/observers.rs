//! The observers of a node's gradients: hooks, which may replace a gradient, and stores, which keep it.

use crate::graph::{Edge, Node, Slots, Value};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock, Weak};
use wengert_core::Result;

type Hook<V> = Arc<dyn Fn(V) -> Result<V> + Send + Sync>;

/// Empty until a hook or a store is added, so that an ordinary node pays one load.
pub(crate) struct Observers<V: Value>(OnceLock<Arc<Mutex<Lists<V>>>>);

struct Lists<V: Value> {
    hooks: Vec<(usize, Hook<V>)>,
    /// Weak, because a stored gradient may have this node in its own history.
    stores: Vec<(usize, Weak<V::Store>)>,
}

impl<V: Value> Default for Observers<V> {
    #[inline]
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<V: Value> Observers<V> {
    fn lists(&self) -> &Arc<Mutex<Lists<V>>> {
        self.0.get_or_init(|| Arc::new(Mutex::new(Lists { hooks: Vec::new(), stores: Vec::new() })))
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.0.get().is_some()
    }

    /// Passes each gradient through its hooks, in the order in which they were added. No lock is held meanwhile.
    pub(crate) fn run_hooks(&self, gradients: &mut Slots<V>) -> Result<()> {
        let hooks = self.lists().lock().hooks.clone();
        for (output, hook) in hooks {
            gradients[output] = gradients[output].take().map(&*hook).transpose()?;
        }
        Ok(())
    }

    /// The stores that are still alive, each with its output.
    pub(crate) fn stores(&self) -> smallvec::SmallVec<[(usize, Arc<V::Store>); 1]> {
        self.lists().lock().stores.iter().filter_map(|(output, store)| Some((*output, store.upgrade()?))).collect()
    }
}

impl<V: Value> Node<V> {
    /// Whether a hook sees the gradient of some output.
    pub fn has_hooks(&self) -> bool {
        let observers = &self.body().observers;
        observers.any() && !observers.lists().lock().hooks.is_empty()
    }

    /// The live stores that keep the gradients of this node's outputs.
    pub fn stores(&self) -> impl Iterator<Item = Arc<V::Store>> {
        let observers = &self.body().observers;
        observers.any().then(|| observers.stores()).into_iter().flatten().map(|(_, store)| store)
    }
}

impl<V: Value> Edge<V> {
    /// Passes every gradient of this value through `hook`.
    pub fn add_hook(&self, hook: impl Fn(V) -> Result<V> + Send + Sync + 'static) -> HookHandle {
        let (lists, hook): (_, Hook<V>) = (self.node.body().observers.lists(), Arc::new(hook));
        let (weak_lists, weak_hook) = (Arc::downgrade(lists), Arc::downgrade(&hook));
        lists.lock().hooks.push((self.output, hook));
        HookHandle(Box::new(move || {
            // Upgrading the hook also keeps it from being dropped under the lock.
            if let Some((lists, hook)) = weak_lists.upgrade().zip(weak_hook.upgrade()) {
                lists.lock().hooks.retain(|(_, other)| !Arc::ptr_eq(other, &hook));
            }
        }))
    }

    /// Makes a [`Backward`](crate::Backward) pass hand this value's gradient to `store`, for as long as the store
    /// lives.
    pub fn add_store(&self, store: &Arc<V::Store>) {
        let stores = &mut self.node.body().observers.lists().lock().stores;
        stores.retain(|(_, other)| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(store));
        stores.push((self.output, Arc::downgrade(store)));
    }
}

/// Removes a gradient hook. Dropping the handle leaves the hook in place.
pub struct HookHandle(Box<dyn FnOnce() + Send + Sync>);

impl HookHandle {
    /// Removes the hook.
    pub fn remove(self) {
        (self.0)();
    }
}

impl std::fmt::Debug for HookHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("HookHandle").finish_non_exhaustive()
    }
}
