//! Weight normalisation and spectral normalisation.

use super::{Parametrization, Starts, install};
use crate::internal::*;
use crate::layer::boxed;
use wengert_core::{dtype, error, shape};
use wengert_ops::gradients::no_grad;
use wengert_ops::{Dim, keep};

fn widened(x: &Tensor) -> Result<Tensor> {
    x.to(dtype::widened(x.dtype()))
}

fn resolve(dim: i64, weight: &Tensor) -> Result<usize> {
    shape::wrap(dim, weight.ndim())
        .ok_or_else(|| error!(Shape, "a weight of shape {:?} has no dim {dim}", weight.shape()))
}

wengert_ops::options! {
    /// Options of [`weight_norm_with`].
    WeightNormOptions {
        /// Each slice along this dim has a magnitude of its own; 0 by default. With `None`, the whole weight has one.
        dim: Option<i64> = Some(0), from |dim: impl Into<Option<i64>>| dim.into();
    }
}

/// Gives the slices of a weight the norms that it holds. They broadcast to the weight.
#[derive(Clone, Debug, Module)]
pub(crate) struct WeightNorm(Tensor);

impl WeightNorm {
    fn new(weight: &Tensor, dim: Option<i64>) -> Result<Self> {
        let norms = match dim.map(|dim| resolve(dim, weight)).transpose()? {
            Some(dim) => {
                widened(weight)?.vector_norm(keep(Vec::from_iter((0..weight.ndim()).filter(|&own| own != dim))))?
            }
            None => widened(weight)?.vector_norm(..)?,
        };
        let magnitudes = norms.to(weight.dtype())?;
        Ok(Self(crate::replace::tracked_as(weight, magnitudes)))
    }

    /// A slice of zeros, such as a padding row, has no direction and stays zero.
    pub(super) fn apply(&self, direction: &Tensor) -> Result<Tensor> {
        let dims =
            Vec::from_iter((0..direction.ndim()).filter(|&dim| self.0.shape().get(dim).is_none_or(|&size| size == 1)));
        let norms = widened(direction)?.vector_norm(keep(dims))?;
        direction.mul(self.0.div(norms.masked_fill(&norms.eq(0)?, 1)?)?)?.to(direction.dtype())
    }
}

/// Splits each weight that `targets` names into magnitudes and a direction, which are separate parameters (Salimans and
/// Kingma, 2016). The weight keeps its value. See [`parametrize`](crate::parametrize()) for how targets are matched.
///
/// ```
/// # use wengert::prelude::*;
/// let mut conv = nn::Conv1d::new(2, 4, 3)?;
/// nn::weight_norm(&mut conv, ["weight"])?;
/// assert_eq!(conv.state_dict().get("parametrizations.weight.original0").unwrap().shape(), [4, 1, 1]);
/// # Ok::<(), Error>(())
/// ```
pub fn weight_norm(module: &mut (impl Module + ?Sized), targets: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
    named("weight_norm", || weight_norm_with(module, targets, WeightNormOptions::new()))
}

/// [`weight_norm`] along another dim.
pub fn weight_norm_with(
    module: &mut (impl Module + ?Sized),
    targets: impl IntoIterator<Item: AsRef<str>>,
    options: WeightNormOptions,
) -> Result<()> {
    install("weight_norm", Starts::AsTheModule, module, targets, |weight| {
        WeightNorm::new(&weight.stored, options.dim).map(Parametrization::WeightNorm)
    })
}

wengert_ops::options! {
    /// Options of [`spectral_norm_with`].
    SpectralNormOptions {
        /// The power iterations in each forward pass of training, at least 1; 1 by default.
        n_power_iterations: usize = 1;
        /// A lower bound on the norms used as divisors; `1e-12` by default.
        eps: f64 = 1e-12;
        /// The weight's output dim, which becomes the rows when the weight is flattened to a matrix. By default it is
        /// 0, or 1 for a transposed convolution.
        dim: Option<i64> = None, from |dim: impl Dim| Some(dim.get());
    }
}

/// The power iterations before the first pass.
const FIRST_ITERATIONS: usize = 15;

/// Divides a weight by an estimate of its greatest singular value.
#[derive(Clone, Debug, Module)]
struct SpectralNorm {
    /// The estimates of the first singular vectors.
    #[module(buffer, rename = "_u")]
    left: Tensor,
    #[module(buffer, rename = "_v")]
    right: Tensor,
    dim: usize,
    iterations: usize,
    eps: f64,
    mode: Mode,
}

impl SpectralNorm {
    fn new(Weight { stored, usage, .. }: &Weight, options: &SpectralNormOptions) -> Result<Self> {
        let (iterations, eps) = (options.n_power_iterations, checked_eps(options.eps)?);
        ensure!(iterations > 0, Value, "n_power_iterations must be at least 1");
        let dim = resolve(options.dim.unwrap_or((*usage == Usage::Transposed).into()), stored)?;
        let matrix = Self::matrix(stored, dim)?;
        let [left, right] = matrix.dims()?.map(|len| Tensor::randn(len, (stored.dtype(), stored.device())));
        let norm = Self { left: left?, right: right?, dim, iterations, eps, mode: Mode::new() };
        norm.iterate(&matrix, FIRST_ITERATIONS).map(|()| norm)
    }

    fn matrix(weight: &Tensor, dim: usize) -> Result<Tensor> {
        widened(weight)?.movedim(dim, 0)?.flatten(1..)
    }

    fn iterate(&self, matrix: &Tensor, count: usize) -> Result<()> {
        // A weight of zeros leaves a vector as it is, since iterations could never leave zero again.
        let update = |vector: &Tensor, product: Tensor| {
            let norm = product.vector_norm(..)?;
            vector.copy_(&norm.gt(self.eps)?.where_cond(product.div(&norm)?, vector)?)
        };
        (0..count).try_for_each(|_| {
            update(&self.left, matrix.mv(&widened(&self.right)?)?)?;
            update(&self.right, matrix.mh()?.mv(&widened(&self.left)?)?).map(drop)
        })
    }
}

impl Layer for SpectralNorm {
    fn forward(&self, weight: &Tensor) -> Result<Tensor> {
        let matrix = Self::matrix(weight, self.dim)?;
        if self.mode.is_training() {
            no_grad(|| self.iterate(&matrix, self.iterations))?;
        }
        let sigma = widened(&self.left)?.vdot(&matrix.mv(&widened(&self.right)?)?)?;
        weight.div(sigma.abs()?.clamp_min(self.eps)?)?.to(weight.dtype())
    }
}

/// Divides each weight that `targets` names by its largest singular value, as the discriminator of a GAN needs (Miyato
/// and others, 2018). See [`parametrize`](crate::parametrize()) for how targets are matched.
///
/// The singular value is estimated by power iteration, which continues in each forward pass in training mode.
///
/// ```
/// # use wengert::prelude::*;
/// let mut critic = nn::Sequential::new().then(nn::Linear::new(4, 8)?).then_fn(Tensor::relu).then(nn::Linear::new(8, 1)?);
/// nn::spectral_norm(&mut critic, ["weight"])?;
/// assert!(critic.state_dict().get("2.parametrizations.weight.0._u").is_some());
/// # Ok::<(), Error>(())
/// ```
pub fn spectral_norm(module: &mut (impl Module + ?Sized), targets: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
    named("spectral_norm", || spectral_norm_with(module, targets, SpectralNormOptions::new()))
}

/// [`spectral_norm`] with options.
pub fn spectral_norm_with(
    module: &mut (impl Module + ?Sized),
    targets: impl IntoIterator<Item: AsRef<str>>,
    options: SpectralNormOptions,
) -> Result<()> {
    // In training a spectral norm only refines its estimate, which would otherwise go stale.
    install("spectral_norm", Starts::Training, module, targets, |weight| {
        Ok(Parametrization::Layer(boxed(SpectralNorm::new(weight, &options)?)))
    })
}
