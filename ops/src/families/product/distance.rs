//! Distances between all pairs of points.

use super::check_same_dtype;
use crate::gradients::checkpoint;
use crate::internal::*;
use crate::options::{AddOptions, TrilOptions, VectorNormOptions};

/// The most coordinate differences that are in memory at a time, unless one point needs more.
const BLOCK: usize = 1 << 20;

/// Up to this many points, a matrix product saves nothing.
const FEW_POINTS: usize = 25;

/// The rows of the distance matrix that `pdist` computes at a time, from the diagonal on.
const BAND: usize = 128;

options! {
    /// Options of [`Tensor::cdist_with`] and [`Tensor::pdist_with`].
    CdistOptions {
        /// The order of the norm, from 0 to infinity; 2 by default.
        p: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Whether Euclidean distances come from a matrix product in `f64`. That is fast, but loses half the digits
        /// between points that nearly coincide. By default the product is used if either side has more than 25 points.
        #[doc(alias = "compute_mode")]
        matmul: Option<bool> = None, from |matmul: bool| Some(matmul);
    }
}

/// Euclidean distances, from `|a - b|² = |a|² + |b|² - 2 a·b`. Two more coordinates make all of it one product.
fn by_product(a: &Tensor, b: &Tensor, dtype: DType) -> Result<Tensor> {
    let (a, b) = (a.to(DType::F64)?, b.to(DType::F64)?);
    let (of_a, of_b) = (a.square()?.sum(keep(-1))?, b.square()?.sum(keep(-1))?);
    let left = Tensor::cat([&a.mul(-2)?, &of_a, &of_a.ones_like()?], -1)?;
    let squares = left.matmul(&Tensor::cat([&b, &of_b.ones_like()?, &of_b], -1)?.mt()?)?;
    // What is left between equal points is rounding error, whose root would have a huge gradient.
    squares.sqrt_above(of_a.detach().mul(8.0 * f64::EPSILON)?.add(f64::MIN_POSITIVE)?)?.to(dtype)
}

/// Norms of differences, for a block of the points of `a` at a time. Backward computes each block's differences again.
fn by_differences(a: &Tensor, b: &Tensor, p: f64, per_point: usize) -> Result<Tensor> {
    let (points, step) = (a.size(-2)?, BLOCK.checked_div(per_point).unwrap_or(usize::MAX).max(1));
    let (a, b) = (a.widened()?.unsqueeze(-2)?, b.widened()?.unsqueeze(-3)?);
    let norms = |t: &[Tensor]| t[0].sub(&t[1])?.vector_norm_with(-1, VectorNormOptions::new().ord(p));
    let step = if dispatch::heuristic(usize::from(step < points), 2) == 0 { usize::MAX } else { step };
    let block = |start: usize| checkpoint(norms, &[&a.narrow(-3, start, step.min(points - start))?, &b]);
    Tensor::cat((0..points.max(1)).step_by(step).map(block).collect::<Result<Vec<_>>>()?, -2)
}

impl Tensor {
    /// The Euclidean distance from each row of `self` to each row of `other`. Float tensors of shapes `[…, n, d]` and
    /// `[…, m, d]` give `[…, n, m]`; the leading dims broadcast. The gradient of a distance of zero is zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, b) = (Tensor::new([[0.0, 0.0]]), Tensor::new([[3.0, 4.0], [0.0, 1.0]]));
    /// assert_eq!(a.cdist(&b)?, Tensor::new([[5.0, 1.0]]));
    /// assert_eq!(a.cdist_with(&b, CdistOptions::new().p(1))?, Tensor::new([[7.0, 1.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cdist(&self, other: impl AsRef<Self>) -> Result<Self> {
        call("cdist", || self.cdist_with(other, CdistOptions::new()))
    }

    /// [`cdist`](Self::cdist) with options.
    #[track_caller]
    pub fn cdist_with(&self, other: impl AsRef<Self>, options: CdistOptions) -> Result<Self> {
        let other = other.as_ref();
        call("cdist_with", || {
            let (left, right, p) = (self.shape(), other.shape(), options.p);
            let ([batch @ .., n, width], [other_batch @ .., m, other_width]) = (left, right) else {
                bail!(Shape, "shapes {left:?} and {right:?} must both have at least two dims")
            };
            ensure!(width == other_width, Shape, "the rows of shapes {left:?} and {right:?} differ in length");
            check_float("the points", self.dtype())?;
            let dtype = Precision::Full.of(self.dtype());
            check_same_dtype(dtype, Precision::Full.of(other.dtype()))?;
            ensure!(p >= 0.0, Value, "p must be at least 0, not {p}");
            let batch = shape::broadcast(batch, other_batch)?;
            let per_point = shape::checked_numel(&[&batch[..], &[*m, *width]].concat())?;
            // With no coordinates every distance is zero. The product gives that, where a maximum of nothing would
            // fail.
            let has_many = || dispatch::heuristic(usize::from(*n.max(m) > FEW_POINTS), 2) == 1;
            if *width == 0 || (p == 2.0 && options.matmul.unwrap_or_else(has_many)) {
                without_casts(|| by_product(self, other, dtype))
            } else {
                by_differences(self, other, p, per_point)?.to(dtype)
            }
        })
    }

    /// The Euclidean distance between each pair of rows of a float matrix: the part of [`cdist`](Self::cdist) above the
    /// diagonal, row by row.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0.0], [1.0], [3.0]]).pdist()?, Tensor::new([1.0, 3.0, 2.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pdist(&self) -> Result<Self> {
        call("pdist", || self.pdist_with(CdistOptions::new()))
    }

    /// [`pdist`](Self::pdist) with options.
    #[track_caller]
    pub fn pdist_with(&self, options: CdistOptions) -> Result<Self> {
        call("pdist_with", || {
            let [points, _] = self.dims()?;
            // The product in `f64` keeps all the digits of narrower floats only.
            let options =
                if self.dtype() == DType::F64 { options.clone().matmul(options.matmul == Some(true)) } else { options };
            let band = |start: usize| {
                let (rows, columns) = (BAND.min(points - start), points - start);
                let rest = self.narrow(0, start, columns)?;
                let distances = rest.narrow(0, 0, rows)?.cdist_with(&rest, options.clone())?;
                let pairs = Self::triu_indices_with(rows, columns, self.device(), TrilOptions::new().diagonal(1))?;
                let places = pairs.select(0, 1)?.add_with(pairs.select(0, 0)?, AddOptions::new().alpha(columns))?;
                distances.flatten(..)?.index_select(0, places)
            };
            Self::cat((0..points.max(1)).step_by(BAND).map(band).collect::<Result<Vec<_>>>()?, 0)
        })
    }
}
