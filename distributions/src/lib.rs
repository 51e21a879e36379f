//! Probability distributions, with PyTorch's names, parameters and shapes.
//!
//! ```
//! use wengert::distributions::{Distribution, Normal, kl_divergence};
//! use wengert::prelude::*;
//!
//! let mean = Tensor::new([0.0, 1.0]).with_grad();
//! let posterior = Normal::new(&mean, 0.5)?;
//! let z = posterior.rsample_n(&[100])?; // Gradients flow through these samples.
//! assert_eq!(posterior.log_prob(&z)?.shape(), [100, 2]);
//!
//! kl_divergence(&posterior, &Normal::new(0, 1)?)?.sum(..)?.backward()?;
//! assert_eq!(mean.grad(), Some(Tensor::new([0.0, 1.0])));
//! # Ok::<(), Error>(())
//! ```
//!
//! A parameter is a tensor or a number, and the parameters of a distribution broadcast together. A distribution keeps
//! the values that its parameters had when it was created, so create it again in each training step. Float results are
//! `f64` if a parameter or the `value` argument is an `f64` tensor, and otherwise `f32`.

mod categorical;
mod checks;
mod counts;
mod distribution;
mod draws;
mod family;
mod gamma;
mod heavy_tails;
mod independent;
mod mixture;
#[cfg(feature = "linalg")]
mod multivariate_normal;
mod normal;
mod odds;
mod transformed;
mod uniform;

pub use categorical::Categorical;
pub use counts::{Bernoulli, Binomial, NegativeBinomial, Poisson};
pub use distribution::{Distribution, kl_divergence};
pub use gamma::{Beta, Dirichlet, Exponential, Gamma};
pub use heavy_tails::{Cauchy, Gumbel, Laplace, StudentT};
pub use independent::Independent;
pub use mixture::MixtureSameFamily;
#[cfg(feature = "linalg")]
pub use multivariate_normal::MultivariateNormal;
pub use normal::{LogNormal, Normal};
pub use transformed::{AffineTransform, ExpTransform, TanhTransform, Transform, TransformedDistribution};
pub use uniform::Uniform;

/// What the files of the families use.
mod internal {
    pub(crate) use crate::checks::*;
    pub(crate) use crate::family::{Family, Frame, Precision, family, frame};
    pub(crate) use wengert_core::{DType, Result, ensure};
    pub(crate) use wengert_ops::raw::call;
    pub(crate) use wengert_ops::{Operand, Tensor, keep};
}
