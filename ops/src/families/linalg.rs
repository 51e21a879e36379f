//! Linear algebra on the matrices in the last two dims.
//!
//! The kernels work on copies. Each rule is the usual one in matrix calculus, with adjoints in
//! place of transposes so that it holds for complex matrices.

mod determinant;
mod eig;
mod functions;
mod lu;
mod pseudoinverse;
mod qr;
mod solve;
mod spectral;

use crate::gradients::transpose::jvp_by_backward;
use crate::internal::*;

pub(crate) mod options {
    pub use super::Triangle;
    pub use super::functions::{CondOptions, MatrixNorm, MatrixNormOptions};
    pub use super::lu::LuSolveOptions;
    pub use super::pseudoinverse::PinvOptions;
    pub use super::qr::{QrMode, QrOptions};
    pub use super::solve::{CholeskyOptions, SolveOptions, SolveTriangularOptions};
    pub use super::spectral::{EighOptions, SvdOptions};
}

/// One half of a square matrix, with the diagonal.
#[doc(alias("upper", "UPLO"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

impl Triangle {
    /// `x` for the lower triangle and its adjoint for the upper, so that this triangle becomes the lower one.
    fn lowered(self, x: &Tensor) -> Result<Tensor> {
        if self == Self::Upper { x.mh() } else { Ok(x.clone()) }
    }
}

/// The numbers of rows and columns of the matrices in `shape`.
fn sides(shape: &[usize]) -> Result<[usize; 2]> {
    let &[.., rows, columns] = shape else { bail!(Shape, "shape {shape:?} holds no matrix: it needs two dims") };
    Ok([rows, columns])
}

/// The size of the square matrices in `shape`.
fn square_side(shape: &[usize]) -> Result<usize> {
    let [rows, columns] = sides(shape)?;
    ensure!(rows == columns, Shape, "the matrices of shape {shape:?} are not square");
    Ok(rows)
}

/// Refuses a dtype that the kernels do not take.
fn check_dtype(dtype: DType) -> Result<()> {
    ensure!(
        matches!(dtype::real(dtype), DType::F32 | DType::F64),
        DType,
        "the matrices must be f32, f64 or complex, not {dtype}; cast them with `to`"
    );
    Ok(())
}

/// The numbers of rows and columns of the matrices of `a`, after checking that the kernels take its dtype.
fn checked_sides(a: &Spec) -> Result<[usize; 2]> {
    sides(a.shape()).and_then(|sides| check_dtype(a.dtype).map(|()| sides))
}

/// The spec of a result with the batch dims of `a`, followed by `sizes`.
fn for_each_matrix(a: &Spec, sizes: &[usize], dtype: DType) -> Spec {
    Spec::new(a.shape()[..a.ndim() - 2].iter().chain(sizes).copied().collect::<Shape>(), dtype)
}

/// Runs a `kernel` on the matrices of `a`, given the dtype to compute in. A matrix that `f32` finds singular or not
/// positive definite may be neither, so the kernel then runs again in `f64`.
fn in_precision<R>(a: &Array, kernel: impl Fn(DType) -> Result<R>) -> Result<R> {
    let dtype = wengert_linalg::matrices::precision(a.dtype(), a.shape());
    match kernel(dtype) {
        Err(error) if dtype == DType::F32 && error.kind() == ErrorKind::Value => kernel(DType::F64),
        outcome => outcome,
    }
}

/// Runs a `kernel` of one operand on a copy of `a`.
fn decompose<R>(a: &Array, kernel: impl Fn(Array) -> Result<R>) -> Result<R> {
    in_precision(a, |dtype| kernel(workspace(a, a.shape(), dtype)?))
}

/// A copy of `x` for the kernels: on the CPU, broadcast to `shape`, in `dtype` and in their layout.
fn workspace(x: &Array, shape: &[usize], dtype: DType) -> Result<Array> {
    let x = devices::transfer(x, Device::Cpu)?;
    backend(Device::Cpu).copy_as(&x, wengert_linalg::matrices::layout(shape)?, dtype)
}

/// Casts a kernel's result to `dtype` and moves it to `device`.
fn cast_and_move(result: &Array, (dtype, device): (DType, Device)) -> Result<Array> {
    backend(Device::Cpu).cast(result, dtype)?.moved_to(device)
}

/// The results of a kernel in the precision and on the device of its input.
fn rounded(results: impl IntoIterator<Item = Array>, input: &Array) -> Result<Outputs> {
    let dtype = |result: &Array| if result.dtype().is_complex() { input.dtype() } else { dtype::real(input.dtype()) };
    results.into_iter().map(|result| cast_and_move(&result, (dtype(&result), input.device()))).collect()
}

/// An identity matrix with as many rows as the matrices of `x`, and its dtype.
fn identity(x: &Tensor) -> Result<Tensor> {
    Tensor::eye(x.size(-2)?, (x.dtype(), x.device()))
}

/// The diagonal of each matrix.
fn diagonals(x: &Tensor) -> Result<Tensor> {
    x.diagonal_with(crate::options::DiagonalOptions::new().dim1(-2).dim2(-1))
}

/// `x - xᴴ`
fn skew(x: &Tensor) -> Result<Tensor> {
    x.sub(x.mh()?)
}

/// Narrows the gradient of a basis to its first `rank` vectors along `dim`. The other vectors are an arbitrary
/// completion, so a gradient of theirs that is not zero is refused.
fn determined_part(g: Tensor, dim: i64, rank: usize) -> Result<Tensor> {
    let arbitrary = g.narrow(dim, rank, g.size(dim)? - rank)?;
    let refusal = "the vectors that only complete a full basis have no gradient; ask for the reduced decomposition";
    check(&arbitrary.eq(0)?, ErrorKind::Autograd, refusal)?;
    g.narrow(dim, 0, rank)
}

/// The tangents of a factorization whose results at the positions `bases` have orthonormal columns.
///
/// The vectors that only complete a full basis are arbitrary, and the transposed backward rule leaves them still. They
/// get the least motion that keeps them orthogonal to the others, which is right for any function of their span.
fn jvp_of_bases(op: &dyn Primitive, duals: &Duals, bases: &[usize]) -> Pushed {
    let mut tangents = jvp_by_backward(op, duals)?;
    let rank = sides(duals.inputs[0].shape())?.into_iter().min().unwrap_or(0);
    for &position in bases {
        let (basis, count) = (&duals.outputs[position], duals.outputs[position].size(-1)?);
        if let Some(tangent) = tangents[position].as_mut().filter(|_| count > rank) {
            let (moving, rest) = (tangent.narrow(-1, 0, rank)?, basis.narrow(-1, rank, count - rank)?);
            let of_rest = basis.narrow(-1, 0, rank)?.matmul(&moving.mh()?.matmul(&rest)?)?.neg()?;
            *tangent = Tensor::cat([moving, of_rest], -1)?;
        }
    }
    Ok(Some(tangents))
}
