//! Draws by rejection sampling, with a parameter for each element. Their elementwise kernels take a uniform draw as the
//! seed of each element, so they are pure functions that every transform can handle.

use super::draws::{UNIT, draw};
use crate::families::pointwise::{Elementwise, pointwise};
use crate::internal::*;

/// A bound on rates and counts, below which `f64` holds every whole number.
const GREATEST_COUNT: f64 = 9e15;

pointwise! {
    pub(crate) gamma_draw(..): GammaDraw in FLOATS, [|g, a: In0, y: Out| g.mul(a.gamma_draw_slope(y)?)];
    pub(crate) gamma_draw_slope(draws): GammaDrawSlope in FLOATS, [|_g| no_curvature(), |_g| no_curvature()];
    pub(crate) poisson_draw(..): PoissonDraw in FLOATS, [];
    pub(crate) binomial_draw(..): BinomialDraw in FLOATS, [];
}

fn no_curvature() -> Result<Tensor> {
    bail!(Autograd, "a gamma draw has no second derivative in its concentration")
}

fn seeds(shape: &[usize], device: Device) -> Result<Tensor> {
    draw(UNIT, shape, (DType::F64, device))
}

impl Tensor {
    /// Draws from gamma distributions with these concentrations and a rate of one. A draw is at least the dtype's least
    /// normal number.
    ///
    /// The result has a gradient: how each draw moves with its concentration, at a fixed quantile.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mean = Tensor::full([10_000], 3.0, DType::F32)?.standard_gamma()?.mean(..)?.item::<f32>()?;
    /// assert!((mean - 3.0).abs() < 0.15);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("_standard_gamma", "gamma"))]
    #[track_caller]
    pub fn standard_gamma(&self) -> Result<Self> {
        call("standard_gamma", || {
            check_float("the concentrations", self.dtype())?;
            let is_valid = self.gt(0)?.logical_and(self.lt(f64::INFINITY)?)?;
            check(&is_valid, ErrorKind::Value, "every concentration must be positive and finite")?;
            let draws = Elementwise::gamma_draw
                .apply(&[self.to(DType::F64)?.arg(), seeds(self.shape(), self.device())?.arg()])?;
            draws.clamp_min(FloatFormat::of(self.dtype()).tiny)?.to(self.dtype())
        })
    }

    /// Counts drawn from Poisson distributions with these rates, in this dtype. The result is not tracked.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mean = Tensor::full([10_000], 3.0, DType::F32)?.poisson()?.mean(..)?.item::<f32>()?;
    /// assert!((mean - 3.0).abs() < 0.15);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn poisson(&self) -> Result<Self> {
        call("poisson", || {
            check_float("the rates", self.dtype())?;
            let rates = self.detach().to(DType::F64)?;
            let is_valid = rates.ge(0)?.logical_and(rates.le(GREATEST_COUNT)?)?;
            check(&is_valid, ErrorKind::Value, "every rate must be between 0 and 9e15")?;
            Elementwise::poisson_draw.apply(&[rates.arg(), seeds(self.shape(), self.device())?.arg()])?.to(self.dtype())
        })
    }

    /// The successes in these counts of trials of probability `p`, in this dtype. The two broadcast, and the result is
    /// not tracked.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([7, 9]).binomial(Tensor::new([0.0, 1.0]))?, Tensor::new([0, 9]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn binomial(&self, p: impl AsRef<Self>) -> Result<Self> {
        let p = p.as_ref();
        call("binomial", || {
            check_float("the probabilities", p.dtype())?;
            ensure!(!self.dtype().is_complex(), DType, "the counts must be real, not {}", self.dtype());
            let (counts, shape) = (self.detach().to(DType::F64)?, shape::broadcast(self.shape(), p.shape())?);
            let is_valid = counts.clamp(0, GREATEST_COUNT)?.floor()?.eq(&counts)?;
            check(&is_valid, ErrorKind::Value, "every count must be a whole number between 0 and 9e15")?;
            p.check_probabilities("every probability must be between 0 and 1")?;
            let (p, seeds) = (
                p.detach().to(DType::F64)?,
                seeds(&shape, devices::device_of([self.device(), p.device()].into_iter()))?,
            );
            Elementwise::binomial_draw.apply(&[counts.arg(), p.arg(), seeds.arg()])?.to(self.dtype())
        })
    }
}
