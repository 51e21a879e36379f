//! Ways to fill a parameter, with the distributions of `torch.nn.init`.
//!
//! Each function writes in place without recording for autograd, so it needs no `no_grad`, and returns a handle on the
//! tensor.
//!
//! ```
//! # use wengert::prelude::*;
//! use nn::init::{self, Fan, Gain};
//!
//! let model = nn::Sequential::new().then(nn::Linear::new(4, 8)?).then_fn(Tensor::relu).then(nn::Linear::new(8, 2)?);
//! for (name, parameter) in model.named_parameters() {
//!     if name.ends_with("bias") {
//!         init::zeros_(&parameter)?;
//!     } else {
//!         init::kaiming_normal_(&parameter, Fan::In, Gain::Relu)?;
//!     }
//! }
//! assert_eq!(model.forward(&Tensor::zeros([4], DType::F32)?)?, Tensor::zeros([2], DType::F32)?);
//! # Ok::<(), Error>(())
//! ```

use std::f64::consts::SQRT_2;
use std::ops::Range;
use wengert_core::{DType, Result, Scalar, bail, ensure, named, shape};
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;

/// The factor on a weight's standard deviation that compensates for the activation after it. A number converts into a
/// `Gain`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "calculate_gain", alias = "nonlinearity")]
pub enum Gain {
    /// 1, for no activation or a sigmoid.
    Linear,
    /// 5 / 3.
    Tanh,
    /// √2.
    Relu,
    /// `√(2 / (1 + slope²))` for this negative slope.
    LeakyRelu(f64),
    /// 3 / 4.
    Selu,
    /// This factor.
    Factor(f64),
}

impl Gain {
    /// The factor.
    pub fn value(self) -> f64 {
        match self {
            Self::Linear => 1.0,
            Self::Tanh => 5.0 / 3.0,
            Self::Relu => SQRT_2,
            Self::LeakyRelu(slope) => SQRT_2 / slope.hypot(1.0),
            Self::Selu => 0.75,
            Self::Factor(factor) => factor,
        }
    }
}

impl From<f64> for Gain {
    fn from(factor: f64) -> Self {
        Self::Factor(factor)
    }
}

/// Which connections of a weight of shape `[outputs, inputs, kernel…]` are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fan {
    /// The connections into an output (fan-in), which preserves the variance of the activations.
    In,
    /// The connections out of an input (fan-out), which preserves the variance of the gradients.
    Out,
}

fn fill(name: &'static str, body: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    named(name, || no_grad(body))
}

/// Fills `tensor` with `value`.
pub fn constant_(tensor: &Tensor, value: impl Into<Scalar>) -> Result<Tensor> {
    fill("constant_", || tensor.fill_(value.into()))
}

/// Fills `tensor` with zeros.
pub fn zeros_(tensor: &Tensor) -> Result<Tensor> {
    fill("zeros_", || tensor.zero_())
}

/// Fills `tensor` with ones.
pub fn ones_(tensor: &Tensor) -> Result<Tensor> {
    fill("ones_", || tensor.fill_(1))
}

/// Draws uniformly from `range`.
pub fn uniform_(tensor: &Tensor, range: Range<f64>) -> Result<Tensor> {
    fill("uniform_", || tensor.uniform_(range))
}

/// Draws from a normal distribution.
pub fn normal_(tensor: &Tensor, mean: f64, std: f64) -> Result<Tensor> {
    fill("normal_", || tensor.normal_(mean, std))
}

/// Draws from a normal distribution truncated to `range`. The bounds are values, not multiples of `std`; PyTorch's
/// default is `-2.0..2.0`. Part of the range must lie within 6 standard deviations of the mean.
///
/// ```
/// # use wengert::prelude::*;
/// let weight = nn::init::trunc_normal_(&Tensor::zeros([1000], DType::F32)?, 0.0, 0.02, -0.04..0.04)?;
/// assert!(weight.abs()?.max(..)?.item::<f32>()? <= 0.04);
/// # Ok::<(), Error>(())
/// ```
pub fn trunc_normal_(tensor: &Tensor, mean: f64, std: f64, range: Range<f64>) -> Result<Tensor> {
    fill("trunc_normal_", || {
        ensure!(tensor.dtype().is_float(), DType, "the tensor must be a real float, not {}", tensor.dtype());
        ensure!(std > 0.0 && std.is_finite(), Value, "the standard deviation must be above zero, not {std}");
        let [low, high] = [range.start, range.end].map(|bound| (bound - mean) / std);
        ensure!(low < high, Value, "cannot draw from {range:?} around a mean of {mean}");
        ensure!(low < 6.0 && high > -6.0, Value, "{range:?} is more than 6 deviations of {std} from the mean {mean}");
        // A 0-d tensor keeps its value under `shape_only`.
        let erf = |bound: f64| Tensor::new(bound / SQRT_2).erf()?.item::<f64>();
        // The inverse of the distribution function needs `f64` to reach into the tails.
        let uniform = Tensor::zeros(tensor.shape(), (DType::F64, tensor.device()))?.uniform_(erf(low)?..erf(high)?)?;
        let standard = uniform.clamp_(f64::EPSILON - 1.0, 1.0 - f64::EPSILON)?.erfinv_()?;
        tensor.copy_(&standard.mul_(std * SQRT_2)?.add_(mean)?.clamp_(range.start, range.end)?)
    })
}

/// `[fan_in, fan_out]`
fn fans(weight: &Tensor) -> Result<[f64; 2]> {
    let [outputs, inputs, kernel @ ..] = weight.shape() else {
        bail!(Shape, "a weight must be [outputs, inputs, …] to have a fan, not {:?}", weight.shape())
    };
    let taps = shape::checked_numel(kernel)? as f64;
    Ok([*inputs as f64 * taps, *outputs as f64 * taps])
}

/// `gain / √fan`
fn deviation(gain: impl Into<Gain>, fan: f64) -> Result<f64> {
    let gain = gain.into().value();
    ensure!(gain >= 0.0 && gain.is_finite(), Value, "the gain must be finite and not negative, but is {gain}");
    Ok(if fan == 0.0 { 0.0 } else { gain / fan.sqrt() })
}

fn xavier(weight: &Tensor, gain: impl Into<Gain>) -> Result<f64> {
    deviation(gain, fans(weight)?.iter().sum::<f64>() / 2.0)
}

fn kaiming(weight: &Tensor, fan: Fan, gain: impl Into<Gain>) -> Result<f64> {
    deviation(gain, fans(weight)?[usize::from(fan == Fan::Out)])
}

fn uniform_with_deviation(weight: &Tensor, std: f64) -> Result<Tensor> {
    let bound = 3f64.sqrt() * std;
    weight.uniform_(-bound..bound)
}

/// Draws uniformly, with a standard deviation of `gain · √(2 / (fan_in + fan_out))`. PyTorch's default gain is `1.0`.
///
/// ```
/// # use wengert::prelude::*;
/// let weight = nn::init::xavier_uniform_(&Tensor::zeros([20, 4], DType::F32)?, 1.0)?;
/// assert!(weight.abs()?.max(..)?.item::<f32>()? <= 0.5);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "glorot")]
pub fn xavier_uniform_(weight: &Tensor, gain: impl Into<Gain>) -> Result<Tensor> {
    fill("xavier_uniform_", || uniform_with_deviation(weight, xavier(weight, gain)?))
}

/// [`xavier_uniform_`] with a normal distribution.
pub fn xavier_normal_(weight: &Tensor, gain: impl Into<Gain>) -> Result<Tensor> {
    fill("xavier_normal_", || weight.normal_(0.0, xavier(weight, gain)?))
}

/// Draws uniformly, with a standard deviation of `gain / √fan`. PyTorch's defaults are [`Fan::In`] and [`Gain::Relu`].
///
/// ```
/// # use wengert::prelude::*;
/// use nn::init::{Fan, Gain};
/// let weight = nn::init::kaiming_uniform_(&Tensor::zeros([4, 24], DType::F32)?, Fan::In, Gain::Relu)?;
/// assert!(weight.abs()?.max(..)?.item::<f32>()? <= 0.5);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "he")]
pub fn kaiming_uniform_(weight: &Tensor, fan: Fan, gain: impl Into<Gain>) -> Result<Tensor> {
    fill("kaiming_uniform_", || uniform_with_deviation(weight, kaiming(weight, fan, gain)?))
}

/// [`kaiming_uniform_`] with a normal distribution.
pub fn kaiming_normal_(weight: &Tensor, fan: Fan, gain: impl Into<Gain>) -> Result<Tensor> {
    fill("kaiming_normal_", || weight.normal_(0.0, kaiming(weight, fan, gain)?))
}

/// Draws a matrix whose rows or columns, whichever are fewer, are orthogonal and have the norm `gain`. The dims after
/// the first are flattened into one.
///
/// ```
/// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
/// let weight = nn::init::orthogonal_(&Tensor::zeros([3, 5], DType::F32)?, 1.0)?;
/// assert_abs_diff_eq!(weight.matmul(&weight.t()?)?, Tensor::eye(3, DType::F32)?, epsilon = 1e-5);
/// # Ok::<(), Error>(())
/// ```
#[cfg(feature = "linalg")]
pub fn orthogonal_(weight: &Tensor, gain: impl Into<Gain>) -> Result<Tensor> {
    use wengert_core::dtype;
    fill("orthogonal_", || {
        ensure!(weight.ndim() >= 2, Shape, "the weight must have at least 2 dims, not shape {:?}", weight.shape());
        let (rows, columns) = (weight.shape()[0], shape::checked_numel(&weight.shape()[1..])?);
        let (gain, placement) = (deviation(gain, 1.0)?, (dtype::widened(weight.dtype()), weight.device()));
        let (q, r) = Tensor::randn([rows.max(columns), rows.min(columns)], placement)?.qr()?;
        // QR's choice of signs is biased; undoing it makes every orthogonal matrix equally likely.
        let tall = q.mul(r.diagonal()?.sgn()?)?.mul(gain)?;
        weight.copy_(&if rows < columns { tall.t()? } else { tall }.reshape(weight.shape())?)
    })
}

/// Fills a matrix, which need not be square, with ones on the diagonal and zeros elsewhere.
///
/// ```
/// # use wengert::prelude::*;
/// assert_eq!(nn::init::eye_(&Tensor::new([[7, 7, 7], [7, 7, 7]]))?, Tensor::new([[1, 0, 0], [0, 1, 0]]));
/// # Ok::<(), Error>(())
/// ```
pub fn eye_(weight: &Tensor) -> Result<Tensor> {
    fill("eye_", || {
        ensure!(weight.ndim() == 2, Shape, "the weight must be a matrix, not of shape {:?}", weight.shape());
        weight.zero_()?.diagonal()?.fill_(1).map(|_| weight.clone())
    })
}

/// Fills a convolution's weight with the Dirac delta, so that each of the `groups` passes as many input channels as
/// possible through unchanged.
///
/// ```
/// # use wengert::prelude::*;
/// let weight = nn::init::dirac_(&Tensor::ones([1, 1, 3], DType::F32)?, 1)?;
/// assert_eq!(weight, Tensor::new([[[0.0f32, 1.0, 0.0]]]));
/// # Ok::<(), Error>(())
/// ```
pub fn dirac_(weight: &Tensor, groups: usize) -> Result<Tensor> {
    fill("dirac_", || {
        let shape = weight.shape();
        ensure!(shape.len() >= 3, Shape, "the weight must be [outputs, inputs, kernel…], not {shape:?}");
        ensure!(groups > 0 && shape[0].is_multiple_of(groups), Shape, "{shape:?} does not split into {groups} groups");
        if weight.zero_()?.numel() > 0 {
            let centres = shape[2..].iter().try_fold(weight.clone(), |taps, size| taps.select(2, size / 2))?;
            centres.chunk(groups, 0)?.iter().try_for_each(|group| eye_(group).map(drop))?;
        }
        Ok(weight.clone())
    })
}

/// Draws a matrix from a zero-mean normal distribution, then zeroes the fraction `sparsity` of each column, rounded up.
///
/// ```
/// # use wengert::prelude::*;
/// let weight = nn::init::sparse_(&Tensor::ones([10, 3], DType::F32)?, 0.9, 0.01)?;
/// assert_eq!(weight.ne(0)?.sum(0)?, Tensor::new([1i64, 1, 1]));
/// # Ok::<(), Error>(())
/// ```
pub fn sparse_(weight: &Tensor, sparsity: f64, std: f64) -> Result<Tensor> {
    fill("sparse_", || {
        let [rows, _] = weight.dims()?;
        ensure!((0.0..=1.0).contains(&sparsity), Value, "the sparsity must be from 0 to 1, not {sparsity}");
        let order = Tensor::rand(weight.shape(), (DType::F64, weight.device()))?.argsort(0)?;
        weight.normal_(0.0, std)?.masked_fill_(&order.lt((sparsity * rows as f64).ceil())?, 0)
    })
}
