//! Closures as layers.

use crate::capture::Identity;
use crate::internal::*;
use crate::mode::{chosen_mode, reads_unset_mode};
use crate::visit::{Found, Lent, Visit, Visitor, places};
use std::sync::Arc;
use wengert_ops::raw::untrained_capture;

/// Calls `function(x)` as a layer in `mode`. Refuses a closure that captures a parameter which is outside `owner` and
/// which nothing trains, or a module that `eval` did not reach.
fn call(
    owner: &dyn Visit,
    mode: &Mode,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
    x: &Tensor,
) -> Result<Tensor> {
    let owned = || places(owner).into_iter().map(|place| place.tensor).collect();
    let (result, is_left_in_training) = reads_unset_mode(|| untrained_capture(function, x, owned));
    ensure!(
        !is_left_in_training || chosen_mode(mode) != Some(false),
        Value,
        "a closure in this module captures a layer such as dropout, which `eval` did not reach; hold that layer with \
         `Sequential::then_with_module`, or call `eval` or `train` on it"
    );
    match result? {
        (y, None) => Ok(y),
        (_, Some(shape)) => bail!(
            Autograd,
            "a closure in this module captures a parameter of shape {shape:?}, which would be neither trained nor saved; \
             hold its module with `Sequential::then_with_module`, or freeze it if it is a constant"
        ),
    }
}

type TensorFn = dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync;

/// A function that visitors know by its address.
#[derive(Clone)]
struct Closure(Arc<TensorFn>);

impl Visit for Closure {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        visitor.setting(Some(&Arc::as_ptr(&self.0)));
    }

    fn lend<'a>(&'a mut self, _: &mut Lent<'a>) {}
}

/// A function as a layer.
#[derive(Clone, Module)]
pub(crate) struct Function {
    function: Closure,
    mode: Mode,
}

impl Function {
    pub(super) fn new(function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self { function: Closure(Arc::new(function)), mode: Mode::new() }
    }

    /// `forward` as a part of `owner`, whose parameters the function may capture.
    pub(super) fn forward_inside(&self, owner: &dyn Visit, x: &Tensor) -> Result<Tensor> {
        observed(self, call(owner, &self.mode, &*self.function.0, x))
    }
}

/// A function that is part of a layer, and no layer of its own.
#[derive(Clone, Debug)]
pub(super) struct Activation(pub Function);

impl Visit for Activation {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        self.0.function.visit_fields(visitor);
    }

    fn lend<'a>(&'a mut self, _: &mut Lent<'a>) {}
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Function")
    }
}

impl Layer for Function {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.forward_inside(self, x)
    }
}

type ModuleFn<M> = dyn Fn(&M, &Tensor) -> Result<Tensor> + Send + Sync;

/// A layer made of a module and a function that uses it. Visitors see only the module.
#[derive(Clone)]
pub(super) struct WithModule<M> {
    module: M,
    function: Arc<ModuleFn<M>>,
    mode: Mode,
}

impl<M> WithModule<M> {
    pub(super) fn new(module: M, function: impl Fn(&M, &Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self { module, function: Arc::new(function), mode: Mode::new() }
    }
}

impl<M: Visit> Visit for WithModule<M> {
    fn visit_fields(&self, visitor: &mut Visitor<'_>) {
        visitor.report(Found::Layer(Identity::of(self)));
        self.module.visit_fields(visitor);
        visitor.setting(Some(&Arc::as_ptr(&self.function)));
        self.mode.visit_fields(visitor);
    }

    fn lend<'a>(&'a mut self, lent: &mut Lent<'a>) {
        self.module.lend(lent);
    }
}

impl<M: Visit> Module for WithModule<M> {}

impl<M: Visit> Layer for WithModule<M> {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        call(self, &self.mode, |x| (self.function)(&self.module, x), x)
    }
}
