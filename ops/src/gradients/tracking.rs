//! Which tensors are tracked, and where their gradients are kept.

use super::rows::StoredGradient;
use super::store::{GradStore, next_tick};
use crate::backward::gradient::{Edge, Gradient};
use crate::backward::node::{Pullback, link};
use crate::dispatch::{Alias, Call, origin};
use crate::eager::view::View;
use crate::internal::*;
use crate::tensor::{History, Role};
use smallvec::smallvec;
use std::panic::Location;
use std::sync::Arc;
use wengert_autograd::{HookHandle, with_tape};
use wengert_core::{Counted, Error, error};

/// The node of a leaf. It has no inputs, so it never runs.
pub(super) struct Leaf;

impl Pullback for Leaf {
    fn pull(&self, _: &Context, _: Cotangents) -> Result<Gradients> {
        Ok(Gradients::new())
    }
}

impl Tensor {
    /// A new leaf that shares this tensor's data and requires grad, so that [`backward`](Self::backward) stores its
    /// gradient. Other handles on the data are unaffected. A tensor that already requires grad is returned unchanged,
    /// and so is a `bool` tensor, which cannot have a gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, 2.0]).with_grad();
    /// x.square()?.sum(..)?.backward()?;
    /// assert_eq!(x.grad(), Some(Tensor::new([2.0, 4.0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use = "this returns a new leaf, and leaves other handles untracked"]
    #[track_caller]
    pub fn with_grad(self) -> Self {
        if dispatch::is_active() {
            return Call::Alias(Alias::WithGrad).dispatch_infallible(&[self]);
        }
        self.execute_with_grad()
    }

    /// [`with_grad`](Self::with_grad) below all modes.
    pub(crate) fn execute_with_grad(self) -> Self {
        if self.requires_grad() || self.dtype() == DType::Bool {
            return self;
        }
        let leaf = self.execute_detach();
        leaf.become_leaf();
        leaf
    }

    /// A snapshot with a node of its own, to differentiate by. Its history goes on behind that node if it
    /// `keeps_history`, and it keeps its tangents in any case.
    pub(super) fn variable(&self, keeps_history: bool) -> Result<Self> {
        with_tape(keeps_history, || {
            if self.is_recorded() {
                return Ok(self.apply_view(View::Expand(self.shape().into()))?.snapshot());
            }
            // This is no call, so a trace keeps the snapshot alone, and follows the history of a tracked feed.
            let leaf = self.snapshot();
            leaf.become_leaf();
            Ok(leaf)
        })
    }

    fn become_leaf(&self) {
        let mut history = self.0.history.lock();
        let grad_meta = history.grad_meta.get_or_insert_default();
        let edge = match &grad_meta.leaf {
            Some(edge) => edge.clone(),
            None => grad_meta.leaf.insert(link("leaf", Leaf, smallvec![], self.spec())).clone(),
        };
        edge.add_store(grad_meta.grad.get_or_insert_default());
        drop(history);
        self.set_edge(Some(edge));
    }

    /// Moves the gradient to a new store, to which no node refers yet.
    fn renew_grad_store(&self) -> Arc<GradStore> {
        let store = Arc::new(self.grad_store().map(|old| old.duplicate()).unwrap_or_default());
        self.0.history.lock().grad_meta.get_or_insert_default().grad.insert(store).clone()
    }

    /// Sets whether a leaf requires grad, for all its handles and views. Pass `false` to freeze a parameter.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let weight = Tensor::new([1.0]).with_grad();
    /// weight.clone().requires_grad_(false)?;
    /// assert!(!weight.mul(2)?.requires_grad());
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn requires_grad_(&self, tracked: bool) -> Result<Self> {
        call("requires_grad_", || {
            dispatch::notify(Event::StoredGradient)?;
            if tracked != self.requires_grad() {
                let remedy = if tracked { "with_grad" } else { "detach" };
                ensure!(
                    self.is_leaf() && matches!(self.0.role, Role::Base),
                    Autograd,
                    "this is a view or a result, not a leaf; use `{remedy}`"
                );
                ensure!(self.dtype() != DType::Bool, DType, "a bool tensor can have no gradient");
                if tracked {
                    self.become_leaf();
                } else {
                    self.set_edge(None);
                    self.renew_grad_store();
                }
            }
            Ok(self.clone())
        })
    }

    /// A tensor that shares this one's data, and has no autograd history. An in-place write to either tensor is visible
    /// in both, but is not recorded in the history of the other.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert!(!Tensor::new([1.0]).with_grad().detach().requires_grad());
    /// ```
    #[must_use = "this returns an untracked tensor, and leaves this one tracked"]
    pub fn detach(&self) -> Self {
        if dispatch::is_active() {
            return Call::Alias(Alias::Detach).dispatch_infallible(std::slice::from_ref(self));
        }
        self.execute_detach()
    }

    /// [`detach`](Self::detach) below all modes.
    pub(crate) fn execute_detach(&self) -> Self {
        Self::assemble(self.storage().clone(), self.layout(), self.placement(), Role::Base, History::default())
    }

    /// Whether this tensor is not the result of a recorded op: it does not require grad, or
    /// [`with_grad`](Self::with_grad) made it.
    pub fn is_leaf(&self) -> bool {
        !self.requires_grad() || self.0.history.lock().is_leaf()
    }

    /// The gradient that [`backward`](Self::backward) has accumulated. Only leaves have one, and tensors on which
    /// [`retain_grad`](Self::retain_grad) was called. The result is a handle: writing to it changes the stored
    /// gradient.
    ///
    /// A [sparse](Self::sparse_grad) gradient is first replaced with a dense one, so that such writes take effect.
    ///
    /// # Panics
    /// If there is not enough memory to make a sparse gradient dense.
    pub fn grad(&self) -> Option<Self> {
        if let StoredGradient::Dense(gradient) = self.stored_grad()? {
            return Some(gradient);
        }
        let store = self.grad_store()?;
        let stored = &mut store.0.lock().gradient;
        let dense = stored.as_ref()?.dense().unwrap_or_else(|error| panic!("{}", error.in_op("grad")));
        *stored = Some(StoredGradient::Dense(dense.clone()));
        Some(dense)
    }

    /// Replaces the stored gradient with a copy of `gradient`, which has this tensor's shape, dtype and device.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, 2.0]).with_grad();
    /// x.set_grad(&x.ones_like()?)?;
    /// assert_eq!(x.grad(), Some(Tensor::new([1.0, 1.0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn set_grad(&self, gradient: &Self) -> Result<()> {
        call("set_grad", || {
            dispatch::notify(Event::StoredGradient)?;
            ensure!(
                gradient.shape() == self.shape(),
                Shape,
                "the gradient has shape {:?}, not {:?}",
                gradient.shape(),
                self.shape()
            );
            ensure!(
                gradient.dtype() == self.dtype(),
                DType,
                "the gradient is {}, not {}",
                gradient.dtype(),
                self.dtype()
            );
            let (given, own) = (gradient.device(), self.device());
            ensure!(given == own, Device, "the gradient is on {given}, not {own}; move it with `to`");
            self.store_grad(StoredGradient::Dense(gradient.contiguous()?.snapshot()))
        })
    }

    /// Replaces the stored gradient with one that fits this tensor.
    pub(super) fn store_grad(&self, gradient: StoredGradient) -> Result<()> {
        let store = self.own_grad_store();
        store.announce()?;
        let mut stored = store.0.lock();
        (stored.gradient, stored.arrival) = (Some(gradient), next_tick());
        Ok(())
    }

    /// Forgets the stored gradient, so that [`grad`](Self::grad) is `None`.
    #[track_caller]
    pub fn zero_grad(&self) {
        // A mode that refuses this reports the error when its scope ends.
        if !dispatch::is_active() || call("zero_grad", || dispatch::notify(Event::StoredGradient)).is_ok() {
            drop(self.grad_store().and_then(|store| store.0.lock().gradient.take()));
        }
    }

    pub(super) fn grad_store(&self) -> Option<Arc<GradStore>> {
        self.0.history.lock().grad_meta.as_ref()?.grad.clone()
    }

    /// The gradient store, which is created if there is none.
    pub(super) fn own_grad_store(&self) -> Arc<GradStore> {
        Arc::clone(self.0.history.lock().grad_meta.get_or_insert_default().grad.get_or_insert_default())
    }

    /// Makes [`backward`](Self::backward) store the gradient of this non-leaf tensor. After a later in-place write, the
    /// stored gradient is still that of the value before the write; call this again to retain the gradient of the new
    /// value.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let y = Tensor::new([1.0, 2.0]).with_grad().mul(3)?;
    /// y.retain_grad()?;
    /// y.square()?.sum(..)?.backward()?;
    /// assert_eq!(y.grad(), Some(Tensor::new([6.0, 12.0])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn retain_grad(&self) -> Result<()> {
        let edge = self.watched_edge("retain_grad")?;
        if !self.is_leaf() {
            edge.add_store(&self.renew_grad_store());
        }
        Ok(())
    }

    /// Calls `hook` whenever a backward pass computes the gradient of this tensor's current value. If `hook` returns a
    /// tensor, which must have the same shape and dtype, that tensor replaces the gradient.
    ///
    /// The graph owns the hook, so a hook that captures its own tensor keeps both alive until the hook is removed.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1.0, 5.0]).with_grad();
    /// let clipping = x.register_hook(|gradient| gradient.clamp(-3, 3).map(Some))?;
    /// x.square()?.sum(..)?.backward()?;
    /// assert_eq!(x.grad(), Some(Tensor::new([2.0, 3.0])));
    /// clipping.remove();
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn register_hook(
        &self,
        hook: impl Fn(&Self) -> Result<Option<Self>> + Send + Sync + 'static,
    ) -> Result<HookHandle> {
        let location = Location::caller();
        let run = move |gradient: Gradient| {
            let gradient = gradient.finish()?.for_user()?;
            let Some(new) = origin::within(None, || hook(&gradient))? else { return Ok(gradient.into()) };
            let (given, own) = (new.device(), gradient.device());
            ensure!(given == own, Device, "it returned a tensor on {given} for a gradient on {own}");
            ensure!(
                new.spec() == gradient.spec(),
                Autograd,
                "it returned {} {:?} for a gradient that is {} {:?}",
                new.dtype(),
                new.shape(),
                gradient.dtype(),
                gradient.shape()
            );
            Ok(new.snapshot().into())
        };
        let located = move |cause: Error| Error::new(cause.kind(), format!("in the hook from {location}: {cause}"));
        Ok(self.watched_edge("register_hook")?.add_hook(move |gradient| run(gradient).map_err(located)))
    }

    /// The edge of the present value, for a hook or `retain_grad`. A view is noted on its base, so that later writes
    /// keep this edge on the gradient's path.
    #[track_caller]
    fn watched_edge(&self, op: &'static str) -> Result<Edge> {
        call(op, || dispatch::notify(Event::Watch(self)))?;
        let untracked = || error!(Autograd, "the tensor does not require a gradient; see `with_grad`");
        let edge = call(op, || self.edge().ok_or_else(untracked))?;
        if !self.is(self.base()) {
            let mut history = self.base().0.history.lock();
            if !history.is_leaf() {
                history.grad_meta.get_or_insert_default().watched.push(Counted::downgrade(&self.0));
            }
        }
        Ok(edge)
    }
}
