//! LU factorization with partial pivoting.

use super::solve::{Solve, check_system};
use super::*;
use crate::eager::apply::apply_many;
use crate::options::{EyeOptions, TrilOptions};
use smallvec::smallvec;
use wengert_linalg::matrices;

options! {
    /// Options of [`Tensor::lu_solve_with`].
    LuSolveOptions {
        /// Whether to solve `a @ x = b`, as by default, or else `x @ a = b`.
        left: bool = true;
        /// Whether to solve with the adjoint of `a` instead. Off by default.
        adjoint: bool = false;
    }
}

const UNIT_LOWER: Solve = Solve::Triangular { upper: false, unit: true };
const UNIT_UPPER: Solve = Solve::Triangular { upper: true, unit: true };

fn below_diagonal(x: &Tensor) -> Result<Tensor> {
    x.tril_with(TrilOptions::new().diagonal(-1))
}

/// `(l, u)` from the matrices that hold both.
fn unpack(packed: &Tensor) -> Result<(Tensor, Tensor)> {
    let [rows, columns] = sides(packed.shape())?;
    let rank = rows.min(columns);
    let ones = Tensor::eye_with(rows, packed, EyeOptions::new().columns(rank))?;
    Ok((below_diagonal(&packed.narrow(-1, 0, rank)?)?.add(ones)?, packed.narrow(-2, 0, rank)?.triu()?))
}

/// The rows of each matrix in its `order`. The batch dims broadcast.
fn reordered(x: &Tensor, order: &Tensor) -> Result<Tensor> {
    let order = order.unsqueeze(-1)?;
    let ones = vec![1; x.ndim().max(order.ndim())];
    x.broadcast_against(&ones[..])?.take_along_dim(order.broadcast_against(&ones[..])?, -2)
}

/// The results are both factors in one matrix, and the pivots.
#[derive(Clone)]
struct Lu;

impl Primitive for Lu {
    fn kind(&self) -> OpKind {
        OpKind::Lu
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (a, [rows, columns]) = (&inputs[0], checked_sides(&inputs[0])?);
        Ok(smallvec![a.clone(), for_each_matrix(a, &[rows.min(columns)], DType::I32)])
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let results = decompose(&inputs[0], matrices::lu_factor)?;
        results.iter().zip(specs).map(|(result, spec)| cast_and_move(result, spec.placement())).collect()
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let packed = context.output(0)?;
        let (g, [rows, columns]) = (g.take(0)?.map_or_else(|| packed.zeros_like(), Ok)?, sides(packed.shape())?);
        let (rank, long) = (rows.min(columns), if rows > columns { -2 } else { -1 });
        let split =
            |x: &Tensor| -> Result<_> { Ok((x.narrow(long, 0, rank)?, x.narrow(long, rank, rows.abs_diff(columns))?)) };
        let ((square, rest), (g_square, g_rest)) = (split(&packed)?, split(&g)?);
        let adjoint = square.mh()?;
        // Beyond the leading square, the longer factor is a solution of a system with the other.
        let (of_rest, g_lower, g_upper) = if rows > columns {
            let of_rest = Solve::LOWER.right(&adjoint, &g_rest)?;
            (of_rest.clone(), g_square.clone(), g_square.sub(rest.mh()?.matmul(of_rest)?)?)
        } else {
            let of_rest = UNIT_UPPER.left(&adjoint, &g_rest)?;
            (of_rest.clone(), g_square.sub(of_rest.matmul(rest.mh()?)?)?, g_square)
        };
        let (lower, upper) = unpack(&square)?;
        let core = below_diagonal(&lower.mh()?.matmul(below_diagonal(&g_lower)?)?)?
            .add(g_upper.triu()?.matmul(upper.mh()?)?.triu()?)?;
        let of_square = Solve::LOWER.right(&adjoint, &UNIT_UPPER.left(&adjoint, &core)?)?;
        let order = apply(PivotOrder { rows }, [&context.output(1)?])?;
        context.first(reordered(&Tensor::cat([of_square, of_rest], long)?, &order.argsort(-1)?)?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

/// For each row of `l @ u`, the row of the factored matrix that it equals. The input is the pivots.
#[derive(Clone)]
struct PivotOrder {
    rows: usize,
}

impl Primitive for PivotOrder {
    fn kind(&self) -> OpKind {
        OpKind::PivotOrder
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        vec![&mut self.rows]
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (pivots, rows) = (&inputs[0], self.rows);
        ensure!(pivots.dtype.is_integer(), DType, "the pivots must be integers, not {}", pivots.dtype);
        match pivots.shape().split_last() {
            Some((&count, batch)) if count <= rows => one(Spec::new(&[batch, &[rows]].concat()[..], DType::I64)),
            _ => bail!(Shape, "pivots of shape {:?} do not fit matrices of {rows} rows", pivots.shape()),
        }
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let pivots = devices::transfer(&inputs[0], Device::Cpu)?;
        let pivots = backend(Device::Cpu).copy_as(&pivots, Layout::contiguous(pivots.shape())?, DType::I64)?;
        one(matrices::pivot_order(pivots, &specs[0].shape)?.moved_to(specs[0].device)?)
    }

    no_gradient!();

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

/// The `x` in `a @ x = b`, or in `aᴴ @ x = b`, where the rows of `a` in this `order` have the factors `packed`.
fn substitute(packed: &Tensor, order: &Tensor, b: &Tensor, adjoint: bool) -> Result<Tensor> {
    if adjoint {
        let packed = packed.mh()?;
        return reordered(&UNIT_UPPER.left(&packed, &Solve::LOWER.left(&packed, b)?)?, &order.argsort(-1)?);
    }
    Solve::UPPER.left(packed, &UNIT_LOWER.left(packed, &reordered(b, order)?)?)
}

impl Tensor {
    /// `(p, l, u)` with `p @ l @ u = self`: a permutation matrix, a lower triangular one with ones on its diagonal, and
    /// an upper triangular one. The matrices may have any shape and rank. The gradient needs a diagonal of `u` with no
    /// zero.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let a = Tensor::new([[1.0, 3.0], [2.0, 4.0]]);
    /// let (p, l, u) = a.lu()?;
    /// assert_eq!(p.matmul(l)?.matmul(u)?, a);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "lu_unpack")]
    #[track_caller]
    pub fn lu(&self) -> Result<(Self, Self, Self)> {
        call("lu", || {
            let ((packed, pivots), rows) = (self.lu_factor()?, self.size(-2)?);
            let (order, (lower, upper)) = (apply(PivotOrder { rows }, [&pivots])?, unpack(&packed)?);
            let permutation = Self::arange(0..rows, &order)?.unsqueeze(-1)?.eq(order.unsqueeze(-2)?)?;
            Ok((permutation.to(self.dtype())?, lower, upper))
        })
    }

    /// The factors of [`lu`](Self::lu) in the form that [`lu_solve`](Self::lu_solve) takes: both triangles in one matrix,
    /// and `i32` pivots. As in LAPACK, each row in turn was swapped with the one that its pivot names, counting from 1.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (packed, pivots) = Tensor::new([[1.0, 3.0], [2.0, 4.0]]).lu_factor()?;
    /// assert_eq!((packed, pivots), (Tensor::new([[2.0, 4.0], [0.5, 1.0]]), Tensor::new([2, 2])));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn lu_factor(&self) -> Result<(Self, Self)> {
        call("lu_factor", || apply_many(Lu, [self]).map(|results| (results[0].clone(), results[1].clone())))
    }

    /// The matrices `x` in `a @ x = b`, where this tensor and `pivots` are the [`lu_factor`](Self::lu_factor) of a square
    /// `a`. A singular one is refused. The batch dims broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (packed, pivots) = Tensor::new([[1.0, 3.0], [2.0, 4.0]]).lu_factor()?;
    /// assert_eq!(packed.lu_solve(pivots, Tensor::new([[4.0], [6.0]]))?, Tensor::new([[1.0], [1.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn lu_solve(&self, pivots: impl AsRef<Self>, b: impl AsRef<Self>) -> Result<Self> {
        call("lu_solve", || self.lu_solve_with(pivots, b, LuSolveOptions::new()))
    }

    /// [`lu_solve`](Self::lu_solve) with options.
    #[track_caller]
    pub fn lu_solve_with(
        &self,
        pivots: impl AsRef<Self>,
        b: impl AsRef<Self>,
        options: LuSolveOptions,
    ) -> Result<Self> {
        let (pivots, b) = (pivots.as_ref(), b.as_ref());
        call("lu_solve_with", || {
            let LuSolveOptions { left, adjoint } = options;
            let (rows, expected) = (check_system(self, b, left)?, &self.shape()[..self.ndim() - 1]);
            ensure!(
                pivots.shape() == expected,
                Shape,
                "the pivots must have shape {expected:?}, not {:?}",
                pivots.shape()
            );
            check(
                &diagonals(self)?.ne(0)?,
                ErrorKind::Value,
                "a matrix is singular; `lstsq` gives a least-squares answer",
            )?;
            let order = apply(PivotOrder { rows }, [pivots])?;
            if left { substitute(self, &order, b, adjoint) } else { substitute(self, &order, &b.mh()?, !adjoint)?.mh() }
        })
    }
}
