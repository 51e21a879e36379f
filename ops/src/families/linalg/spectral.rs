//! Singular values and eigenvalues, with their vectors.

use super::*;
use crate::eager::apply::apply_many;
use smallvec::smallvec;
use wengert_core::Complex;
use wengert_linalg::matrices::{self, Vectors};

options! {
    /// Options of [`Tensor::svd_with`].
    SvdOptions {
        /// Whether `u` and `vh` are completed to square matrices, as by default. The added vectors have no gradient.
        full_matrices: bool = true;
    }
}

options! {
    /// Options of [`Tensor::eigh_with`] and [`Tensor::eigvalsh_with`].
    EighOptions {
        /// The triangle that is read; the lower by default.
        triangle: Triangle = Triangle::Lower;
    }
}

/// Which vectors to compute when only the values of `a` are wanted. The gradient of the values needs the vectors, so
/// they are computed if `a` is differentiated, or is abstract: a graph may later be fed tracked tensors.
pub(super) fn vectors_for_values(a: &Tensor) -> Vectors {
    if a.is_differentiated() || dispatch::is_abstract(a) { Vectors::Thin } else { Vectors::None }
}

/// `x[i, j] / (values[j] - values[i])`, with zeros on the diagonal.
pub(super) fn div_by_gaps(x: &Tensor, values: &Tensor) -> Result<Tensor> {
    let diagonal = Tensor::eye(values.size(-1)?, (DType::Bool, x.device()))?;
    let gaps = values.unsqueeze(-2)?.sub(values.unsqueeze(-1)?)?;
    x.masked_fill(&diagonal, 0)?.div(gaps.masked_fill(&diagonal, 1)?)
}

/// The derivative of the loss by the phase of each vector, given `vectorsᴴ @ gradient`.
fn phase_slopes(within: &Tensor) -> Result<Tensor> {
    diagonals(within)?.imag()
}

/// Refuses a loss that changes with the phases of complex vectors, which are arbitrary.
pub(super) fn check_phase_is_free(within: &Tensor) -> Result<()> {
    if within.dtype().is_complex() && within.numel() > 0 {
        let largest = |x: Tensor| x.detach().abs()?.max(..);
        let (slope, scale) = (largest(phase_slopes(within)?)?, largest(within.clone())?.fmax(1)?);
        let refusal = "the loss depends on the phases of complex vectors, which are arbitrary, so it has no gradient";
        check(&slope.gt(scale.mul(0.01)?)?.logical_not()?, ErrorKind::Autograd, refusal)?;
    }
    Ok(())
}

/// The singular value decomposition. The results are `u`, `s` and `v`.
#[derive(Clone)]
struct Svd(Vectors);

impl Primitive for Svd {
    fn kind(&self) -> OpKind {
        OpKind::Svd { vectors: self.0 != Vectors::None, full: self.0 == Vectors::Full }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (a, sides @ [rows, columns]) = (&inputs[0], checked_sides(&inputs[0])?);
        let [u, v] = sides.map(|len| for_each_matrix(a, &[len, self.0.count(len, sides)], a.dtype));
        Ok(smallvec![u, for_each_matrix(a, &[rows.min(columns)], dtype::real(a.dtype)), v])
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        rounded(decompose(&inputs[0], |a| matrices::svd(a, self.0))?, &inputs[0])
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let s = context.output(1)?;
        let (rank, s_row) = (s.size(-1)?, s.unsqueeze(-2)?);
        let (u, v) = (context.output(0)?.narrow(-1, 0, rank)?, context.output(2)?.narrow(-1, 0, rank)?);
        let gs = g.take(1)?.map_or_else(|| s.zeros_like(), Ok)?;
        let [gu, gv] = [0, 2].map(|output| g.take(output)?.map(|g| determined_part(g, -1, rank)).transpose());
        let (gu, gv) = (gu?, gv?);
        if gu.is_none() && gv.is_none() {
            return context.first(u.mul(gs.unsqueeze(-2)?)?.matmul(&v.mh()?)?);
        }

        // The part of the gradient that rotates `u` and `v` within their spans.
        let within = |basis: &Tensor, g: &Option<Tensor>| match g {
            Some(g) => basis.mh()?.matmul(g),
            None => s.zeros_like()?.to(basis.dtype())?.diag_embed(),
        };
        let (within_u, within_v) = (within(&u, &gu)?, within(&v, &gv)?);
        check_phase_is_free(&within_u.add(&within_v)?)?;
        let turns = skew(&within_u)?.mul(&s_row)?.add(skew(&within_v)?.mul(s.unsqueeze(-1)?)?)?;
        let diagonal = match u.dtype().is_complex() && gu.is_some() && gv.is_some() {
            true => phase_slopes(&within_u)?.div(&s)?.mul(Complex::<f64>::I)?.add(gs)?,
            false => gs,
        };
        let core = div_by_gaps(&turns, &s.square()?)?.add(diagonal.diag_embed()?)?;

        // Whichever of `u` and `v` is tall can also move out of its span.
        let leaving = |basis: &Tensor, g: Tensor, within| g.sub(basis.matmul(within)?)?.div(&s_row);
        context.first(match (gu, gv) {
            (Some(gu), _) if u.size(-2)? > rank => {
                u.matmul(&core)?.add(leaving(&u, gu, &within_u)?)?.matmul(&v.mh()?)?
            }
            (_, Some(gv)) if v.size(-2)? > rank => {
                u.matmul(&v.matmul(&core.mh()?)?.add(leaving(&v, gv, &within_v)?)?.mh()?)?
            }
            _ => u.matmul(&core)?.matmul(&v.mh()?)?,
        })
    }

    fn jvp(&self, duals: &Duals) -> Pushed {
        jvp_of_bases(self, duals, &[0, 2])
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

/// The eigenvalues and eigenvectors of Hermitian matrices, of which the lower triangle is read.
#[derive(Clone)]
struct Eigh(Vectors);

impl Eigh {
    fn of(self, a: &Tensor, options: EighOptions) -> Result<(Tensor, Tensor)> {
        square_side(a.shape())?;
        apply_many(self, [&options.triangle.lowered(a)?]).map(|results| (results[0].clone(), results[1].clone()))
    }
}

impl Primitive for Eigh {
    fn kind(&self) -> OpKind {
        OpKind::Eigh { vectors: self.0 != Vectors::None }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (a, size) = (&inputs[0], square_side(inputs[0].shape())?);
        let vectors = for_each_matrix(a, &[size, self.0.count(size, checked_sides(a)?)], a.dtype);
        Ok(smallvec![for_each_matrix(a, &[size], dtype::real(a.dtype)), vectors])
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        rounded(decompose(&inputs[0], |a| matrices::eigh(a, self.0))?, &inputs[0])
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let (values, vectors) = (context.output(0)?, context.output(1)?);
        let g_values = g.take(0)?.map_or_else(|| values.zeros_like(), Ok)?;
        let mut moved = vectors.mul(g_values.unsqueeze(-2)?)?;
        if let Some(g) = g.take(1)? {
            let within = vectors.mh()?.matmul(&g)?;
            check_phase_is_free(&within)?;
            moved = moved.add(vectors.matmul(&div_by_gaps(&skew(&within)?.mul(0.5)?, &values)?)?)?;
        }
        context.first(moved.matmul(&vectors.mh()?)?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

impl Tensor {
    /// The singular value decomposition `(u, s, vh)`. The values `s` descend. For `k` of them, the first `k` columns of
    /// `u` and rows of `vh` give `u @ s.diag_embed() @ vh = self`.
    ///
    /// The sign or phase of each pair of vectors is not specified. The vectors have a gradient where the values differ
    /// from each other and from zero.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let a = Tensor::new([[1.0, 2.0], [3.0, 4.0]]);
    /// let (u, s, vh) = a.svd()?;
    /// assert_abs_diff_eq!(u.mul(&s)?.matmul(&vh)?, a, epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn svd(&self) -> Result<(Self, Self, Self)> {
        call("svd", || self.svd_with(SvdOptions::new()))
    }

    /// [`svd`](Self::svd) with options.
    #[track_caller]
    pub fn svd_with(&self, options: SvdOptions) -> Result<(Self, Self, Self)> {
        call("svd_with", || {
            let results = apply_many(Svd(if options.full_matrices { Vectors::Full } else { Vectors::Thin }), [self])?;
            Ok((results[0].clone(), results[1].clone(), results[2].mh()?))
        })
    }

    /// The singular values of each matrix, in descending order.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 0.0], [0.0, -2.0]]).svdvals()?, Tensor::new([2.0, 1.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn svdvals(&self) -> Result<Self> {
        call("svdvals", || Ok(apply_many(Svd(vectors_for_values(self)), [self])?.swap_remove(1)))
    }

    /// The eigenvalues of each Hermitian matrix in ascending order, and its orthonormal eigenvectors as columns. Only
    /// one triangle is read, and the gradient is Hermitian.
    ///
    /// The sign or phase of each vector is not specified. The vectors have a gradient where the values differ.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let a = Tensor::new([[2.0, 1.0], [1.0, 2.0]]);
    /// let (values, vectors) = a.eigh()?;
    /// assert_abs_diff_eq!(a.matmul(&vectors)?, vectors.mul(&values)?, epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn eigh(&self) -> Result<(Self, Self)> {
        call("eigh", || self.eigh_with(EighOptions::new()))
    }

    /// [`eigh`](Self::eigh) with options.
    #[track_caller]
    pub fn eigh_with(&self, options: EighOptions) -> Result<(Self, Self)> {
        call("eigh_with", || Eigh(Vectors::Full).of(self, options))
    }

    /// The eigenvalues of [`eigh`](Self::eigh) alone.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[2.0, 0.0], [0.0, -1.0]]).eigvalsh()?, Tensor::new([-1.0, 2.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn eigvalsh(&self) -> Result<Self> {
        call("eigvalsh", || self.eigvalsh_with(EighOptions::new()))
    }

    /// [`eigvalsh`](Self::eigvalsh) with options.
    #[track_caller]
    pub fn eigvalsh_with(&self, options: EighOptions) -> Result<Self> {
        call("eigvalsh_with", || Ok(Eigh(vectors_for_values(self)).of(self, options)?.0))
    }
}
