//! Getting, checking and extending gradients.
//!
//! Every op on a tracked tensor records a node. [`Tensor::backward`](crate::Tensor::backward) walks the nodes back and
//! adds to the gradient of each leaf, and [`grad`] returns gradients instead of storing them.

pub(crate) mod anomaly;
mod backward;
pub(crate) mod decomposition;
pub(crate) mod function;
mod functional;
mod gradcheck;
mod graphviz;
pub(crate) mod replaced;
pub(crate) mod store;
mod tracking;
pub(crate) mod untrained;
pub(crate) mod watchers;

pub use crate::modes::checkpoint::checkpoint;
pub use anomaly::detect_anomaly;
pub use backward::{grad, grad_with};
pub use function::{Context, Function};
pub use functional::{hessian, hvp, jacobian, jvp, vjp};
pub use gradcheck::{
    gradcheck, gradcheck_parameters, gradcheck_parameters_with, gradcheck_with, gradgradcheck, gradgradcheck_with,
};
pub use graphviz::to_dot;
pub use wengert_autograd::{HookHandle, enable_grad, is_grad_enabled, no_grad};

pub(crate) mod options {
    pub use super::backward::{BackwardOptions, GradOptions};
    pub use super::gradcheck::GradcheckOptions;
}
