//! Lengths of vectors, and distances and angles between them.

use super::{clamp_min_straight_through, in_floats, promote};
use crate::internal::*;
use crate::options::VectorNormOptions;

options! {
    /// Options of [`Tensor::normalize_with`].
    NormalizeOptions {
        /// The order of the norm; 2 by default.
        p: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// The least norm to divide by; 1e-12 by default.
        eps: f64 = 1e-12;
    }
}

options! {
    /// Options of [`Tensor::cosine_similarity_with`].
    CosineSimilarityOptions {
        /// A smaller norm is clamped to this, and keeps its gradient; 1e-8 by default.
        eps: f64 = 1e-8;
    }
}

options! {
    /// Options of [`Tensor::pairwise_distance_with`].
    PairwiseDistanceOptions {
        /// The order of the norm; 2 by default.
        p: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Added to each difference before its norm is taken; 1e-6 by default.
        eps: f64 = 1e-6;
        /// Keeps the last dim, with size one.
        keepdim: bool = false;
    }
}

impl Tensor {
    /// Scales each vector along `dim` to a length of one. A vector of zeros stays as it is.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[3.0, 4.0], [0.0, 0.0]]).normalize(1)?, Tensor::new([[0.6, 0.8], [0.0, 0.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn normalize(&self, dim: impl Dim) -> Result<Self> {
        call("normalize", || self.normalize_with(dim, NormalizeOptions::new()))
    }

    /// [`normalize`](Self::normalize) by any norm.
    #[track_caller]
    pub fn normalize_with(&self, dim: impl Dim, options: NormalizeOptions) -> Result<Self> {
        call("normalize_with", || {
            let x = self.widened()?;
            let norm = x.vector_norm_with(keep(dim), VectorNormOptions::new().ord(options.p))?;
            x.div(norm.clamp_min(options.eps)?)?.to(self.dtype())
        })
    }

    /// The cosine of the angle between each vector along `dim` and that of `other`. The two broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[3.0, 4.0]]).cosine_similarity(&Tensor::new([[2.0, 0.0]]), 1)?, Tensor::new([0.6]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cosine_similarity(&self, other: impl AsRef<Self>, dim: impl Dim) -> Result<Self> {
        call("cosine_similarity", || self.cosine_similarity_with(other, dim, CosineSimilarityOptions::new()))
    }

    /// [`cosine_similarity`](Self::cosine_similarity) with another `eps`.
    #[track_caller]
    pub fn cosine_similarity_with(
        &self,
        other: impl AsRef<Self>,
        dim: impl Dim,
        options: CosineSimilarityOptions,
    ) -> Result<Self> {
        let other = other.as_ref();
        call("cosine_similarity_with", || {
            let shape = shape::broadcast(self.shape(), other.shape())?;
            let dim = dim.resolve(shape.len())?;
            // Each operand is broadcast only along `dim`, so that comparing all pairs computes each norm once.
            let direction = |x: Self| {
                let mut vectors = DimSet::all(shape.len()).reduce(&shape, true);
                vectors.get_mut(dim).into_iter().for_each(|len| *len = shape[dim]);
                let x = x.broadcast_against(&vectors)?;
                x.div(clamp_min_straight_through(&x.vector_norm(keep(dim))?, options.eps)?)
            };
            in_floats([self, other], |[a, b]| direction(a)?.mul(direction(b)?)?.sum(dim))
        })
    }

    /// The Euclidean distance between each vector along the last dim and that of `other`. The two broadcast.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let distance = Tensor::new([[4.0, 5.0]]).pairwise_distance(&Tensor::new([[1.0, 1.0]]))?;
    /// assert_abs_diff_eq!(distance, Tensor::new([5.0]), epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pairwise_distance(&self, other: impl AsRef<Self>) -> Result<Self> {
        call("pairwise_distance", || self.pairwise_distance_with(other, PairwiseDistanceOptions::new()))
    }

    /// [`pairwise_distance`](Self::pairwise_distance) by any norm.
    #[track_caller]
    pub fn pairwise_distance_with(&self, other: impl AsRef<Self>, options: PairwiseDistanceOptions) -> Result<Self> {
        let other = other.as_ref();
        call("pairwise_distance_with", || {
            in_floats([self, other], |[a, b]| {
                let order = VectorNormOptions::new().ord(options.p);
                let distance = a.sub(b)?.add(options.eps)?.vector_norm_with(keep(-1), order)?;
                if options.keepdim { Ok(distance) } else { distance.squeeze(-1) }
            })
        })
    }

    /// The Euclidean norm of all of `self - other`. The two broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([4.0, 5.0]).dist(Tensor::new([1.0, 1.0]))?, Tensor::new(5.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn dist(&self, other: impl AsRef<Self>) -> Result<Self> {
        call("dist", || self.dist_with(other, VectorNormOptions::new()))
    }

    /// [`dist`](Self::dist) by any norm.
    #[track_caller]
    pub fn dist_with(&self, other: impl AsRef<Self>, options: VectorNormOptions) -> Result<Self> {
        let other = other.as_ref();
        call("dist_with", || {
            let dtype = promote(&[self.arg(), other.arg()])?;
            check_inexact("the tensors", dtype)?;
            let difference = self.to(dtype::widened(dtype))?.sub(other.to(dtype::widened(dtype))?)?;
            difference.vector_norm_with(.., options)?.to(Precision::Full.of(dtype::real(dtype)))
        })
    }

    /// Scales down each item of `dim`, such as each row of a matrix for 0, whose `p`-norm exceeds `maxnorm`.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let rows = Tensor::new([[0.3, 0.4], [3.0, 4.0]]).renorm(2, 0, 1.0)?;
    /// assert_abs_diff_eq!(rows, Tensor::new([[0.3, 0.4], [0.6, 0.8]]), epsilon = 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn renorm(&self, p: impl Into<f64>, dim: impl Dim, maxnorm: f64) -> Result<Self> {
        call("renorm", || {
            let p = p.into();
            ensure!(
                p > 0.0 && maxnorm >= 0.0,
                Value,
                "p ({p}) must be positive, and maxnorm ({maxnorm}) at least zero"
            );
            ensure!(self.ndim() >= 2, Shape, "the tensor needs at least two dims, not shape {:?}", self.shape());
            let (x, dim) = (self.widened()?, dim.resolve(self.ndim())?);
            let others = Vec::from_iter((0..x.ndim()).filter(|&other| other != dim));
            let norms = x.vector_norm_with(keep(others), VectorNormOptions::new().ord(p))?;
            let factors = norms.gt(maxnorm)?.where_cond(norms.add(1e-7)?.reciprocal()?.mul(maxnorm)?, 1)?;
            x.mul(factors)?.to(self.dtype())
        })
    }

    /// [`renorm`](Self::renorm) in place.
    #[track_caller]
    pub fn renorm_(&self, p: impl Into<f64>, dim: impl Dim, maxnorm: f64) -> Result<Self> {
        call("renorm_", || self.update([], |x, []| x.renorm(p, dim, maxnorm)))
    }
}
