//! The QR decomposition.

use super::solve::Solve;
use super::*;
use crate::eager::apply::apply_many;
use wengert_linalg::matrices::{self, Vectors};

/// How many columns the `q` of [`Tensor::qr_with`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QrMode {
    /// `min(rows, columns)` of the matrix.
    Reduced,
    /// As many as the matrix has rows. The columns beyond the reduced ones have no gradient.
    Complete,
}

options! {
    /// Options of [`Tensor::qr_with`].
    QrOptions {
        /// [`QrMode::Reduced`] by default.
        mode: QrMode = QrMode::Reduced;
    }
}

/// The lower triangle of square matrices, with the diagonal halved.
fn lower_half(x: &Tensor) -> Result<Tensor> {
    x.tril()?.div(identity(x)?.real()?.add(1)?)
}

#[derive(Clone)]
struct Qr(Vectors);

impl Primitive for Qr {
    fn kind(&self) -> OpKind {
        OpKind::Qr { full: self.0 == Vectors::Full }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (a, sides @ [rows, columns]) = (&inputs[0], checked_sides(&inputs[0])?);
        let inner = self.0.count(rows, sides);
        Ok([[rows, inner], [inner, columns]].iter().map(|sizes| for_each_matrix(a, sizes, a.dtype)).collect())
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        rounded(decompose(&inputs[0], |a| matrices::qr(a, self.0))?, &inputs[0])
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let [rows, columns] = sides(&context.input_spec(0).shape)?;
        let rank = rows.min(columns);
        let (q, r) = (context.output(0)?.narrow(-1, 0, rank)?, context.output(1)?.narrow(-2, 0, rank)?);
        let gq = g.take(0)?.map_or_else(|| q.zeros_like(), |g| determined_part(g, -1, rank))?;
        let gr = g.take(1)?.map_or_else(|| r.zeros_like(), |g| g.narrow(-2, 0, rank))?;

        // `q` depends only on the first `rank` columns. It rotates within its span, and if it is tall it can also move
        // out of its span.
        let within = q.mh()?.matmul(&gq)?;
        let turn = lower_half(&skew(&within.sub(gr.matmul(&r.mh()?)?)?)?)?;
        let moved = if rows > rank { q.matmul(&turn.sub(&within)?)?.add(&gq)? } else { q.matmul(&turn)? };
        let leading = Solve::LOWER.right(&r.narrow(-1, 0, rank)?.mh()?, &moved)?;
        let ga = q.matmul(&gr)?;
        context.first(Tensor::cat([ga.narrow(-1, 0, rank)?.add(leading)?, ga.narrow(-1, rank, columns - rank)?], -1)?)
    }

    fn jvp(&self, duals: &Duals) -> Pushed {
        jvp_of_bases(self, duals, &[0])
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

impl Tensor {
    /// `(q, r)` with `q @ r = self`, where `q` has orthonormal columns and `r` is upper triangular with a real
    /// diagonal, whose signs are not specified. The gradient exists if that diagonal has no zero.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let a = Tensor::new([[3.0, 1.0], [4.0, 2.0], [0.0, 5.0]]);
    /// let (q, r) = a.qr()?;
    /// assert_abs_diff_eq!(q.matmul(&r)?, a, epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn qr(&self) -> Result<(Self, Self)> {
        call("qr", || self.qr_with(QrOptions::new()))
    }

    /// [`qr`](Self::qr) with options.
    #[track_caller]
    pub fn qr_with(&self, options: QrOptions) -> Result<(Self, Self)> {
        let qr = Qr(if options.mode == QrMode::Complete { Vectors::Full } else { Vectors::Thin });
        call("qr_with", || apply_many(qr, [self]).map(|results| (results[0].clone(), results[1].clone())))
    }
}
