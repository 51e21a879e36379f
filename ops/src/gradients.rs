//! Computing and checking gradients, and defining custom differentiable ops.
//!
//! Every op on a tensor that requires grad (a *tracked* tensor) records a node in the autograd graph.
//! [`Tensor::backward`](crate::Tensor::backward) traverses that graph and accumulates into the gradient of each leaf.
//! [`grad`] returns gradients instead of storing them.
//!
//! [`value_and_grad`], [`vjp`], [`jvp`] and [`hvp`] differentiate a function of any [`Tree`](crate::Tree) of tensors,
//! and store nothing. They nest with each other and with [`vmap`](crate::vmap()).

pub(crate) mod anomaly;
pub(crate) mod backward;
pub(crate) mod decomposition;
pub(crate) mod function;
mod functional;
mod gradcheck;
mod graphviz;
mod jacobian;
pub(crate) mod replaced;
pub(crate) mod rerun;
pub(crate) mod rows;
pub(crate) mod store;
mod taped;
mod tracking;
pub(crate) mod transpose;
pub(crate) mod untrained;
pub(crate) mod watchers;

pub use crate::modes::checkpoint::checkpoint;
pub use anomaly::detect_anomaly;
pub use backward::{grad, grad_with};
pub use function::{Context, Function};
pub use functional::{Loss, hvp, jvp, value_and_grad, vjp, vjp_with_aux};
pub use gradcheck::{
    gradcheck, gradcheck_parameters, gradcheck_parameters_with, gradcheck_with, gradgradcheck, gradgradcheck_with,
};
pub use graphviz::to_dot;
pub use jacobian::{hessian, jacobian};
pub use wengert_autograd::{HookHandle, enable_grad, is_grad_enabled, no_grad};

pub(crate) mod options {
    pub use super::backward::{BackwardOptions, GradOptions};
    pub use super::gradcheck::GradcheckOptions;
}
