//! Eigenvalues and eigenvectors of general square matrices.

use super::solve::Solve;
use super::spectral::{check_phase_is_free, div_by_gaps, vectors_for_values};
use super::*;
use crate::eager::apply::apply_many;
use smallvec::smallvec;
use wengert_linalg::matrices::{self, Vectors};

#[derive(Clone)]
struct Eig(Vectors);

impl Primitive for Eig {
    fn kind(&self) -> OpKind {
        OpKind::Eig { vectors: self.0 != Vectors::None }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (a, size) = (&inputs[0], square_side(inputs[0].shape())?);
        let (count, dtype) = (self.0.count(size, checked_sides(a)?), dtype::complex(a.dtype));
        Ok(smallvec![for_each_matrix(a, &[size], dtype), for_each_matrix(a, &[size, count], dtype)])
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let a = &inputs[0];
        let results = matrices::eig(workspace(a, a.shape(), dtype::promote(a.dtype(), DType::F64)?)?, self.0)?;
        results.iter().map(|result| cast_and_move(result, specs[0].placement())).collect()
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let (values, vectors) = (context.output(0)?, context.output(1)?);
        let (adjoint, mut core) = (vectors.mh()?, g.take(0)?.map_or_else(|| values.zeros_like(), Ok)?.diag_embed()?);
        if let Some(g) = g.take(1)? {
            let within = adjoint.matmul(g)?;
            check_phase_is_free(&within)?;
            // The vectors keep their length, so the part of the gradient along each does not count.
            let along = adjoint.matmul(vectors.mul(diagonals(&within)?.real()?.unsqueeze(-2)?)?)?;
            core = core.add(div_by_gaps(&within.sub(along)?, &values.conj()?)?)?;
        }
        context.first(Solve::General { strict: false }.left(&adjoint, &core.matmul(&adjoint)?)?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

impl Tensor {
    /// The complex eigenvalues of each square matrix, in no particular order, and its eigenvectors as columns of length
    /// one. [`eigh`](Self::eigh) is faster for a Hermitian matrix.
    ///
    /// The phase of each vector is not specified. The vectors have a gradient where the values differ. A large
    /// matrix whose vectors form no basis may be refused.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let a = Tensor::new([[0.0, -1.0], [1.0, 0.0]]);
    /// let (values, vectors) = a.eig()?;
    /// assert_abs_diff_eq!(a.to(vectors.dtype())?.matmul(&vectors)?, vectors.mul(&values)?, epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn eig(&self) -> Result<(Self, Self)> {
        call("eig", || apply_many(Eig(Vectors::Full), [self]).map(|results| (results[0].clone(), results[1].clone())))
    }

    /// The eigenvalues of [`eig`](Self::eig) alone.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let values = Tensor::new([[0.0, -2.0], [2.0, 0.0]]).eigvals()?;
    /// assert_abs_diff_eq!(values.imag()?.abs()?, Tensor::new([2.0, 2.0]), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn eigvals(&self) -> Result<Self> {
        call("eigvals", || Ok(apply_many(Eig(vectors_for_values(self)), [self])?.swap_remove(0)))
    }
}
