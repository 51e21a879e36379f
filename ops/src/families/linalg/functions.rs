//! Functions of whole matrices.

use super::solve::Solve;
use super::*;

/// A measure of the size of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the squared magnitudes: PyTorch's `"fro"`.
    Frobenius,
    /// The sum of the singular values: PyTorch's `"nuc"`.
    Nuclear,
    /// The greatest singular value: PyTorch's `2`.
    #[doc(alias = "spectral")]
    MaxSingularValue,
    /// The least singular value: PyTorch's `-2`.
    MinSingularValue,
    /// The greatest sum of the magnitudes in a column: PyTorch's `1`.
    MaxColumnSum,
    /// The least sum of the magnitudes in a column: PyTorch's `-1`.
    MinColumnSum,
    /// The greatest sum of the magnitudes in a row: PyTorch's `inf`.
    MaxRowSum,
    /// The least sum of the magnitudes in a row: PyTorch's `-inf`.
    MinRowSum,
}

impl MatrixNorm {
    fn of(self, a: &Tensor) -> Result<Tensor> {
        let greatest = |x: Tensor| if x.size(-1)? == 0 { x.sum(-1) } else { x.max(-1) };
        match self {
            Self::Frobenius => a.vector_norm([-2, -1]),
            Self::Nuclear => a.svdvals()?.sum(-1),
            Self::MaxSingularValue => greatest(a.svdvals()?),
            Self::MinSingularValue => a.svdvals()?.min(-1),
            Self::MaxColumnSum => greatest(a.abs()?.sum(-2)?),
            Self::MinColumnSum => a.abs()?.sum(-2)?.min(-1),
            Self::MaxRowSum => greatest(a.abs()?.sum(-1)?),
            Self::MinRowSum => a.abs()?.sum(-1)?.min(-1),
        }
    }
}

options! {
    /// Options of [`Tensor::matrix_norm_with`].
    MatrixNormOptions {
        /// Which norm; [`MatrixNorm::Frobenius`] by default.
        ord: MatrixNorm = MatrixNorm::Frobenius;
    }
}

options! {
    /// Options of [`Tensor::cond_with`].
    CondOptions {
        /// Which norm; [`MatrixNorm::MaxSingularValue`] by default. All but the greatest and the least singular value
        /// need square matrices.
        #[doc(alias = "p")]
        ord: MatrixNorm = MatrixNorm::MaxSingularValue;
    }
}

/// The Taylor series of the exponential to degree 19, which is exact in `f64` for a norm up to one. It is evaluated as
/// a polynomial in `a⁴`, with seven matrix products.
fn exp_series(a: &Tensor) -> Result<Tensor> {
    let square = a.matmul(a)?;
    let (fourth, powers) = (square.matmul(&square)?, [identity(a)?, a.clone(), square.clone(), square.matmul(a)?]);
    let term = |degree: usize| powers[degree % 4].div((1..=degree).map(|factor| factor as f64).product::<f64>());
    let block = |first: usize| (first + 1..first + 4).try_fold(term(first)?, |sum, degree| sum.add(term(degree)?));
    [12, 8, 4, 0].into_iter().try_fold(block(16)?, |sum, first| sum.matmul(&fourth)?.add(block(first)?))
}

impl Tensor {
    /// The Frobenius norm of the matrices whose rows and columns are the two `dims`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let a = Tensor::new([[1.0, -2.0], [2.0, 4.0]]);
    /// assert_eq!(a.matrix_norm(..)?, Tensor::new(5.0));
    /// let options = MatrixNormOptions::new().ord(MatrixNorm::MaxRowSum);
    /// assert_eq!(a.matrix_norm_with(keep([-2, -1]), options)?, Tensor::new([[6.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matrix_norm(&self, dims: impl Dims) -> Result<Self> {
        call("matrix_norm", || self.matrix_norm_with(dims, MatrixNormOptions::new()))
    }

    /// [`matrix_norm`](Self::matrix_norm) with another norm.
    #[track_caller]
    pub fn matrix_norm_with(&self, dims: impl Dims, options: MatrixNormOptions) -> Result<Self> {
        call("matrix_norm_with", || {
            let (dtype, listed) = (self.dtype(), self.dims_in_order(&dims)?);
            ensure!(listed.len() == 2, Shape, "a matrix has two dims, not {listed:?}");
            check_inexact("the matrices", dtype)?;
            let norms = options.ord.of(&self.widened()?.movedim(listed, [-2, -1])?)?;
            norms.to(dtype::real(dtype))?.reshape(&dims.set(self.ndim())?.reduce(self.shape(), dims.keeps()))
        })
    }

    /// The product of `n` copies of each square matrix, or of its inverse if `n` is negative.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 1], [1, 0]]).matrix_power(10)?, Tensor::new([[89, 55], [55, 34]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matrix_power(&self, n: impl Dim) -> Result<Self> {
        call("matrix_power", || {
            square_side(self.shape())?;
            let base = match n.exact() {
                0 => return self.copy_contiguous()?.copy_(&identity(self)?),
                1 => return self.copy(),
                ..0 => self.inv()?,
                _ => self.widened()?,
            };
            let count = n.exact().unsigned_abs();
            let step = |power: Self, bit: u32| {
                let square = power.matmul(&power)?;
                if count >> bit & 1 == 1 { square.matmul(&base) } else { Ok(square) }
            };
            without_casts(|| (0..count.ilog2()).rev().try_fold(base.clone(), step))?.to(self.dtype())
        })
    }

    /// The exponential of each square matrix: the sum of `selfᵏ / k!` over all `k`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[0.0, 3.0], [0.0, 0.0]]).matrix_exp()?, Tensor::new([[1.0, 3.0], [0.0, 1.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "expm")]
    #[track_caller]
    pub fn matrix_exp(&self) -> Result<Self> {
        call("matrix_exp", || {
            let dtype = self.dtype();
            square_side(self.shape())?;
            check_inexact("the matrices", dtype)?;
            let double = if dtype.is_complex() { DType::ComplexF64 } else { DType::F64 };
            opaque(|| OpKind::MatrixExp, &[&self.to(double)?], |a| exp_by_squaring(a[0]))?.to(dtype)
        })
    }

    /// The condition number of each matrix: its norm times that of its inverse. That of a singular matrix is infinite,
    /// or huge after rounding.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[8.0, 0.0], [0.0, 2.0]]).cond()?, Tensor::new(4.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cond(&self) -> Result<Self> {
        call("cond", || self.cond_with(CondOptions::new()))
    }

    /// [`cond`](Self::cond) by another norm.
    #[track_caller]
    pub fn cond_with(&self, options: CondOptions) -> Result<Self> {
        call("cond_with", || {
            let (ord, is_empty) = (options.ord, sides(self.shape())?.contains(&0));
            let numbers = match ord {
                _ if is_empty => self.svdvals()?.sum(-1)?,
                MatrixNorm::MaxSingularValue | MatrixNorm::MinSingularValue => {
                    let values = self.svdvals()?;
                    let (greatest, least) = (values.select(-1, 0)?, values.select(-1, -1)?);
                    if ord == MatrixNorm::MaxSingularValue { greatest.div(least)? } else { least.div(greatest)? }
                }
                _ => ord.of(self)?.mul(ord.of(&Solve::General { strict: false }.inverse(self)?)?)?,
            };
            let is_singular = numbers.isnan()?.logical_and(self.isfinite()?.all([-2, -1])?)?;
            numbers.masked_fill(is_singular, if ord == MatrixNorm::MinSingularValue { 0.0 } else { f64::INFINITY })
        })
    }
}

/// Scaling and squaring: each matrix is halved until its series converges fast, and the result is squared as often.
fn exp_by_squaring(a: &Tensor) -> Result<Tensor> {
    if let Some(result) = placeholder(&[a], a.shape(), a.dtype()) {
        return result;
    }
    let norms = MatrixNorm::MaxColumnSum.of(&a.detach())?.unsqueeze(-1)?.unsqueeze(-1)?;
    let halvings = norms.masked_fill(&norms.isinf()?, f64::NAN)?.maximum(1)?.log2()?.ceil()?;
    let mut result = exp_series(&a.mul(halvings.neg()?.exp2()?)?)?;
    for round in 0..halvings.to_vec()?.into_iter().fold(0.0, f64::max) as usize {
        let done = halvings.le(round)?;
        let rest = result.masked_fill(&done, 0)?;
        result = done.where_cond(&result, rest.matmul(&rest)?)?;
    }
    Ok(result)
}
