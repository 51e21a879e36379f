//! Linear systems, inverses and Cholesky factors.

use super::*;
use crate::families::product::check_same_dtype;
use crate::options::TrilOptions;
use wengert_linalg::matrices;

options! {
    /// Options of [`Tensor::solve_with`].
    SolveOptions {
        /// Whether to solve `self @ x = b`, as by default, or else `x @ self = b`.
        left: bool = true;
    }
}

options! {
    /// Options of [`Tensor::solve_triangular_with`].
    SolveTriangularOptions {
        /// Whether to solve `self @ x = b`, as by default, or else `x @ self = b`.
        left: bool = true;
        /// Whether the diagonal is taken to be ones, and not read. Off by default.
        unitriangular: bool = false;
    }
}

options! {
    /// Options of [`Tensor::cholesky_with`] and of the ops that take its factor.
    CholeskyOptions {
        /// Which triangle the factor fills: the lower by default, for `l @ lᴴ`, or the upper, for `uᴴ @ u`.
        triangle: Triangle = Triangle::Lower;
    }
}

/// The size of the square matrices `a`, after checking that they fit `b` in `a @ x = b`, or else in `x @ a = b`.
pub(super) fn check_system(a: &Tensor, b: &Tensor, left: bool) -> Result<usize> {
    let (size, [rows, columns]) = (square_side(a.shape())?, sides(b.shape())?);
    let batches = shape::broadcast(&a.shape()[..a.ndim() - 2], &b.shape()[..b.ndim() - 2]);
    ensure!(
        size == if left { rows } else { columns } && batches.is_ok(),
        Shape,
        "matrices of shape {:?} do not fit a right-hand side of shape {:?}",
        a.shape(),
        b.shape()
    );
    Ok(size)
}

/// The `x` in `a @ x = b`. The batch dims broadcast.
#[derive(Clone, Copy)]
pub(super) enum Solve {
    /// A singular matrix is refused if `strict`, and otherwise gives NaNs.
    General {
        strict: bool,
    },
    Triangular {
        upper: bool,
        unit: bool,
    },
}

impl Solve {
    pub(super) const LOWER: Self = Self::Triangular { upper: false, unit: false };
    pub(super) const UPPER: Self = Self::Triangular { upper: true, unit: false };

    /// The solver for the transposed matrix.
    fn transposed(self) -> Self {
        if let Self::Triangular { upper, unit } = self { Self::Triangular { upper: !upper, unit } } else { self }
    }

    /// `a⁻¹ @ b`
    pub(super) fn left(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        apply(self, [a, b])
    }

    /// `b @ a⁻¹`
    pub(super) fn right(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.transposed().left(&a.mt()?, &b.mt()?)?.mt()
    }

    /// [`left`](Self::left) or [`right`](Self::right), after checking the shapes as the user gave them.
    fn checked(self, a: &Tensor, b: &Tensor, left: bool) -> Result<Tensor> {
        check_system(a, b, left)?;
        if left { self.left(a, b) } else { self.right(a, b) }
    }

    /// `a⁻¹`
    pub(super) fn inverse(self, a: &Tensor) -> Result<Tensor> {
        square_side(a.shape())?;
        self.left(a, &identity(a)?)
    }
}

impl Primitive for Solve {
    fn kind(&self) -> OpKind {
        match *self {
            Self::General { strict } => OpKind::Solve { strict },
            Self::Triangular { upper, unit } => OpKind::SolveTriangular { upper, unit },
        }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (a, b) = (&inputs[0], &inputs[1]);
        check_same_dtype(a.dtype, b.dtype)?;
        let (size, [rows, _]) = (square_side(a.shape())?, checked_sides(b)?);
        ensure!(size == rows, Shape, "matrices of shape {:?} do not fit {rows} rows on the right", a.shape());
        let mut shape = shape::broadcast(&a.shape()[..a.ndim() - 2], &b.shape()[..b.ndim() - 2])?;
        shape.extend(sides(b.shape())?);
        one(Spec::new(shape, a.dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let spec = &specs[0];
        // Where `a` broadcasts over the last batch dims, one factorization serves them all.
        let (own, matrix) = inputs[0].shape().split_at(inputs[0].ndim() - 2);
        let mut shape = [&spec.shape[..spec.shape.len() - 2], matrix].concat();
        let shared = own.iter().rposition(|&size| size != 1).map_or(usize::MAX, |dim| own.len() - 1 - dim);
        shape.iter_mut().rev().skip(2).take(shared).for_each(|size| *size = 1);
        let x = in_precision(&inputs[0], |dtype| {
            let (a, b) = (workspace(&inputs[0], &shape, dtype)?, workspace(&inputs[1], &spec.shape, dtype)?);
            match *self {
                Self::General { strict } => matrices::solve(a, b, strict),
                Self::Triangular { upper, unit } => matrices::solve_triangular(a, b, upper, unit),
            }
        })?;
        one(cast_and_move(&x, spec.placement())?)
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        Saves::input(0).and(Saves::OUTPUTS.when(needs[0]))
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let a = context.input(0)?;
        let gb = self.transposed().left(&a.mh()?, &g)?;
        context.each(|input| {
            if input == 1 {
                return Ok(gb.clone());
            }
            let equation = if a.ndim() == 2 { "...ik,...jk->ij" } else { "...ik,...jk->...ij" };
            let ga = Tensor::einsum(equation, [&gb, &context.output(0)?.conj()?])?.neg()?;
            match *self {
                Self::General { .. } => Ok(ga),
                Self::Triangular { upper: true, unit } => ga.triu_with(TrilOptions::new().diagonal(i8::from(unit))),
                Self::Triangular { unit, .. } => ga.tril_with(TrilOptions::new().diagonal(-i8::from(unit))),
            }
        })
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn batch(&self, batch: &Batch) -> Batched {
        let inputs = batch.broadcast()?;
        Ok(Some(vec![apply(*self, &inputs)?]))
    }
}

/// The Cholesky factor that fills the given triangle. Only that triangle of the input is read.
#[derive(Clone)]
struct Cholesky(Triangle);

impl Primitive for Cholesky {
    fn kind(&self) -> OpKind {
        OpKind::Cholesky { upper: self.0 == Triangle::Upper }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        square_side(inputs[0].shape()).and_then(|_| check_dtype(inputs[0].dtype))?;
        one(inputs[0].clone())
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let lowered = |x: &Array| match self.0 {
            Triangle::Lower => x.clone(),
            Triangle::Upper => x.view(x.layout().transpose(x.ndim() - 2, x.ndim() - 1)),
        };
        let factor = lowered(&decompose(&lowered(&inputs[0]), matrices::cholesky)?);
        one(cast_and_move(&factor, specs[0].placement())?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::OUTPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let lower = self.0.lowered(&context.output(0)?)?;
        let upper = lower.mh()?;
        let half = upper.matmul(&self.0.lowered(&g.only()?)?)?.tril()?.mul(0.5)?;
        let mirrored = half.add(half.tril_with(TrilOptions::new().diagonal(-1))?.mh()?)?;
        context.first(Solve::LOWER.right(&lower, &Solve::UPPER.left(&upper, &mirrored)?)?)
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

impl Tensor {
    /// The `x` in `self @ x = b`, for square matrices that are not singular. The batch dims broadcast.
    ///
    /// `b` holds vectors if it has one dim, or has the shape of `self` without its last dim, and otherwise matrices.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let a = Tensor::new([[2.0, 1.0], [0.0, 4.0]]);
    /// assert_eq!(a.solve(&Tensor::new([4.0, 8.0]))?, Tensor::new([1.0, 2.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn solve(&self, b: impl AsRef<Self>) -> Result<Self> {
        call("solve", || self.solve_with(b, SolveOptions::new()))
    }

    /// [`solve`](Self::solve) with options.
    #[track_caller]
    pub fn solve_with(&self, b: impl AsRef<Self>, options: SolveOptions) -> Result<Self> {
        let b = b.as_ref();
        call("solve_with", || {
            let (solve, left) = (Solve::General { strict: true }, options.left);
            square_side(self.shape())?;
            if b.ndim() == 1 || b.shape() == &self.shape()[..self.ndim() - 1] {
                let dim = if left { -1 } else { -2 };
                return solve.checked(self, &b.unsqueeze(dim)?, left)?.squeeze(dim);
            }
            solve.checked(self, b, left)
        })
    }

    /// The inverse of each square matrix. A singular one is refused.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[2.0, 0.0], [0.0, 4.0]]).inv()?, Tensor::new([[0.5, 0.0], [0.0, 0.25]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "inverse")]
    #[track_caller]
    pub fn inv(&self) -> Result<Self> {
        call("inv", || Solve::General { strict: true }.inverse(self))
    }

    /// The matrices `x` in `self @ x = b`, where only one triangle of `self` is read. A zero on its diagonal gives
    /// infinities or NaNs. The batch dims broadcast.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (a, b) = (Tensor::new([[2.0, 1.0], [0.0, 4.0]]), Tensor::new([[4.0], [8.0]]));
    /// assert_eq!(a.solve_triangular(&b, Triangle::Upper)?, Tensor::new([[1.0], [2.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "triangular_solve")]
    #[track_caller]
    pub fn solve_triangular(&self, b: impl AsRef<Self>, triangle: Triangle) -> Result<Self> {
        call("solve_triangular", || self.solve_triangular_with(b, triangle, SolveTriangularOptions::new()))
    }

    /// [`solve_triangular`](Self::solve_triangular) with options.
    #[track_caller]
    pub fn solve_triangular_with(
        &self,
        b: impl AsRef<Self>,
        triangle: Triangle,
        options: SolveTriangularOptions,
    ) -> Result<Self> {
        let b = b.as_ref();
        let solve = Solve::Triangular { upper: triangle == Triangle::Upper, unit: options.unitriangular };
        call("solve_triangular_with", || solve.checked(self, b, options.left))
    }

    /// The lower triangular `l` with `l @ lᴴ = self`, for Hermitian matrices that are positive definite. Only the
    /// triangle that the factor fills is read, and the gradient assumes that the input stays Hermitian.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[4.0, 2.0], [2.0, 5.0]]).cholesky()?, Tensor::new([[2.0, 0.0], [1.0, 2.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cholesky(&self) -> Result<Self> {
        call("cholesky", || self.cholesky_with(CholeskyOptions::new()))
    }

    /// [`cholesky`](Self::cholesky) with options.
    #[track_caller]
    pub fn cholesky_with(&self, options: CholeskyOptions) -> Result<Self> {
        call("cholesky_with", || apply(Cholesky(options.triangle), [self]))
    }

    /// The matrices `x` in `a @ x = self`, given the [`cholesky`](Self::cholesky) factor of `a`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let factor = Tensor::new([[4.0, 2.0], [2.0, 5.0]]).cholesky()?;
    /// assert_eq!(Tensor::new([[6.0], [7.0]]).cholesky_solve(&factor)?, Tensor::new([[1.0], [1.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cholesky_solve(&self, factor: impl AsRef<Self>) -> Result<Self> {
        call("cholesky_solve", || self.cholesky_solve_with(factor, CholeskyOptions::new()))
    }

    /// [`cholesky_solve`](Self::cholesky_solve) with options.
    #[track_caller]
    pub fn cholesky_solve_with(&self, factor: impl AsRef<Self>, options: CholeskyOptions) -> Result<Self> {
        let factor = factor.as_ref();
        call("cholesky_solve_with", || {
            square_side(factor.shape())?;
            let lower = options.triangle.lowered(factor)?;
            Solve::UPPER.left(&lower.mh()?, &Solve::LOWER.checked(&lower, self, true)?)
        })
    }

    /// The inverse of each matrix whose [`cholesky`](Self::cholesky) factor this is.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let factor = Tensor::new([[4.0, 0.0], [0.0, 1.0]]).cholesky()?;
    /// assert_eq!(factor.cholesky_inverse()?, Tensor::new([[0.25, 0.0], [0.0, 1.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cholesky_inverse(&self) -> Result<Self> {
        call("cholesky_inverse", || self.cholesky_inverse_with(CholeskyOptions::new()))
    }

    /// [`cholesky_inverse`](Self::cholesky_inverse) with options.
    #[track_caller]
    pub fn cholesky_inverse_with(&self, options: CholeskyOptions) -> Result<Self> {
        call("cholesky_inverse_with", || {
            square_side(self.shape())?;
            let inverse = Solve::LOWER.inverse(&options.triangle.lowered(self)?)?;
            without_casts(|| inverse.mh()?.matmul(&inverse))
        })
    }
}
