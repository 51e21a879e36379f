//! Pseudoinverses, ranks and least squares.

use super::*;
use crate::families::product::check_same_dtype;
use crate::options::SvdOptions;

options! {
    /// Options of [`Tensor::pinv_with`], [`Tensor::matrix_rank_with`] and [`Tensor::lstsq_with`]. A singular value
    /// counts as zero unless it exceeds both tolerances. Each is a number, or a tensor that broadcasts to the batch
    /// dims.
    PinvOptions {
        /// The absolute tolerance; 0 by default.
        atol: Option<Tensor> = None, from |atol: impl Operand| Some(tolerance(atol.arg()));
        /// The tolerance relative to the greatest singular value. By default it is 0 if `atol` is positive, and
        /// otherwise the dtype's epsilon times the longer side. `lstsq` takes the root of that side, or the shorter side
        /// if that is more.
        #[doc(alias = "rcond")]
        rtol: Option<Tensor> = None, from |rtol: impl Operand| Some(tolerance(rtol.arg()));
    }
}

fn tolerance(operand: Arg) -> Tensor {
    match operand {
        Arg::Tensor(tensor) => tensor.detach(),
        Arg::Scalar(number) => Tensor::new(number.to::<f64>()),
    }
}

impl PinvOptions {
    /// Which of the singular values `s` of `a` count as zero.
    fn negligible(&self, a: &Tensor, s: &Tensor) -> Result<Tensor> {
        let default = FloatFormat::of(s.dtype()).epsilon * a.size(-1)?.max(a.size(-2)?) as f64;
        let atol = self.atol.clone().unwrap_or_else(|| Tensor::new(0.0)).to(a.device())?;
        let rtol = self.rtol.clone().map_or_else(|| atol.le(0)?.to(DType::F64)?.mul(default), Ok)?;
        let (rtol, batch) = (rtol.to(a.device())?, &a.shape()[..a.ndim() - 2]);
        for shape in [atol.shape(), rtol.shape()] {
            ensure!(
                shape::broadcasts_to(shape, batch),
                Shape,
                "a tolerance of shape {shape:?} does not fit batch {batch:?}"
            );
        }
        let greatest = s.narrow(-1, 0, s.size(-1)?.min(1))?;
        s.le(greatest.mul(rtol.unsqueeze(-1)?)?.maximum(atol.unsqueeze(-1)?)?)
    }
}

/// Passes on its second input, the pseudoinverse of the first, with a backward rule that holds where singular values
/// repeat or vanish; the rule of the SVD does not. The first input has no more rows than columns, which keeps the
/// products small.
#[derive(Clone)]
struct Pseudoinverse;

impl Primitive for Pseudoinverse {
    fn kind(&self) -> OpKind {
        OpKind::Pseudoinverse
    }

    gives_input!(1);

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::input(0).and(Saves::OUTPUTS)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let (a, inverse, gh) = (context.input(0)?, context.output(0)?, g.only()?.mh()?);
        let (adjoint, k) = (inverse.mh()?, gh.matmul(&inverse)?);
        let as_if_regular = k.mh()?.matmul(&adjoint)?;
        let off_range = k.sub(a.matmul(&inverse)?.matmul(&k)?)?.matmul(&adjoint)?;
        let off_domain = adjoint.matmul(&inverse)?.matmul(&gh.sub(k.matmul(&a)?)?)?;
        context.first(off_range.add(off_domain)?.sub(as_if_regular)?)
    }

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}

/// The pseudoinverse of untracked matrices with no more rows than columns. From `aᴴ = q @ r` it is `q @ pinv(r)ᴴ`, and
/// an `r` that clearly has full rank is inverted without the SVD, which costs several times as much as the rest.
fn invert(a: &Tensor, options: &PinvOptions) -> Result<Tensor> {
    let negligible = |s: &Tensor| options.negligible(a, s);
    if !dispatch::can_read(a) {
        return invert_singular_values(a, negligible);
    }
    let (q, r) = a.mh()?.qr()?;
    let inverse = r.solve_triangular(Tensor::eye(r.size(-1)?, &r)?.expand_as(&r)?, Triangle::Upper)?;
    // The Frobenius norms bound the greatest singular value from above and the least from below. Halving the lower
    // bound allows for the rounding error of the inverse.
    let bounds = Tensor::stack([r.vector_norm([-2, -1])?, inverse.vector_norm([-2, -1])?.mul(2)?.reciprocal()?], -1)?;
    let is_in_doubt = negligible(&bounds)?.logical_or(bounds.isfinite()?.logical_not()?)?.any(..)?.item()?;
    q.matmul(if is_in_doubt { invert_singular_values(&r, negligible)? } else { inverse }.mh()?)
}

fn invert_singular_values(a: &Tensor, negligible: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let (u, s, vh) = a.svd_with(SvdOptions::new().full_matrices(false))?;
    let inverted = s.reciprocal()?.masked_fill(negligible(&s)?, 0)?;
    vh.mh()?.mul(inverted.unsqueeze(-2)?)?.matmul(&u.mh()?)
}

impl Tensor {
    /// The Moore-Penrose pseudoinverse of each matrix. Its gradient assumes that the rank stays the same.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[2.0, 0.0], [0.0, 0.0]]).pinv()?, Tensor::new([[0.5, 0.0], [0.0, 0.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "pinverse")]
    #[track_caller]
    pub fn pinv(&self) -> Result<Self> {
        call("pinv", || self.pinv_with(PinvOptions::new()))
    }

    /// [`pinv`](Self::pinv) with tolerances.
    #[track_caller]
    pub fn pinv_with(&self, options: PinvOptions) -> Result<Self> {
        call("pinv_with", || {
            let [rows, columns] = sides(self.shape())?;
            if rows > columns {
                return self.mt()?.pinv_with(options)?.mt()?.contiguous();
            }
            apply(Pseudoinverse, [self, &without_casts(|| invert(&self.detach(), &options))?])
        })
    }

    /// The `i64` rank of each matrix: the number of its singular values that are more than rounding error.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 2.0], [2.0, 4.0]]).matrix_rank()?, Tensor::new(1i64));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matrix_rank(&self) -> Result<Self> {
        call("matrix_rank", || self.matrix_rank_with(PinvOptions::new()))
    }

    /// [`matrix_rank`](Self::matrix_rank) with tolerances.
    #[track_caller]
    pub fn matrix_rank_with(&self, options: PinvOptions) -> Result<Self> {
        call("matrix_rank_with", || {
            let values = self.detach().svdvals()?;
            check(&values.isfinite()?, ErrorKind::Value, "a matrix with an infinite or NaN element has no rank")?;
            options.negligible(self, &values)?.logical_not()?.sum(-1)
        })
    }

    /// The `x` that minimises the norm of `self @ x - b`, or the shortest of several. The matrices may have any shape and
    /// rank, and the batch dims broadcast. `b` holds vectors or matrices, as in [`solve`](Self::solve).
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let (a, b) = (Tensor::new([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]), Tensor::new([1.0, 3.0, 5.0]));
    /// assert_abs_diff_eq!(a.lstsq(b)?, Tensor::new([1.0, 2.0]), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn lstsq(&self, b: impl AsRef<Self>) -> Result<Self> {
        call("lstsq", || self.lstsq_with(b, PinvOptions::new()))
    }

    /// [`lstsq`](Self::lstsq) with tolerances for the rank.
    #[track_caller]
    pub fn lstsq_with(&self, b: impl AsRef<Self>, options: PinvOptions) -> Result<Self> {
        let b = b.as_ref();
        call("lstsq_with", || {
            sides(self.shape())?;
            check_same_dtype(self.dtype(), b.dtype())?;
            if b.ndim() == 1 || b.shape() == &self.shape()[..self.ndim() - 1] {
                return least_squares(self, &b.unsqueeze(-1)?, options)?.squeeze(-1);
            }
            least_squares(self, b, options)
        })
    }
}

fn least_squares(a: &Tensor, b: &Tensor, mut options: PinvOptions) -> Result<Tensor> {
    let [rows, columns] = sides(a.shape())?;
    // The default of `pinv` grows with the rows: in `f32`, with 100,000 rows, it drops a feature of 1% the scale.
    if options.atol.is_none() && options.rtol.is_none() {
        let factor = (rows.min(columns) as f64).max((rows.max(columns) as f64).sqrt());
        options = options.rtol(FloatFormat::of(a.dtype()).epsilon * factor);
    }
    ensure!(
        sides(b.shape())?[0] == rows,
        Shape,
        "matrices of shape {:?} do not fit a right-hand side of shape {:?}",
        a.shape(),
        b.shape()
    );
    without_casts(|| a.pinv_with(options)?.matmul(b))
}
