//! Decompositions, solvers and functions of matrices.

use super::family;
use super::neural::options;
use crate::call::{Call, Result};
use crate::value::{FromValue, Operand, Value};
use crate::with_operand;
use wengert::prelude::*;

family! { |call|
    "linalg.det" => call.tensor("A")?.det(),
    "linalg.slogdet" => call.tensor("A")?.slogdet(),
    "linalg.inv" => call.tensor("A")?.inv(),
    "linalg.solve" => {
        let (a, b) = (call.tensor("A")?, call.tensor("B")?);
        a.solve_with(&b, call.set(SolveOptions::new(), "left", SolveOptions::left)?)
    },
    "linalg.solve_triangular" => {
        let (a, b, triangle) = (call.tensor("A")?, call.tensor("B")?, triangle(call.get("upper")?));
        let options = call.set(SolveTriangularOptions::new(), "left", SolveTriangularOptions::left)?;
        a.solve_triangular_with(&b, triangle, call.set(options, "unitriangular", SolveTriangularOptions::unitriangular)?)
    },
    "linalg.cholesky" => call.tensor("A")?.cholesky_with(cholesky_options(call)?),
    "cholesky_solve" => call.tensor("input")?.cholesky_solve_with(&call.tensor("input2")?, cholesky_options(call)?),
    "linalg.qr" => {
        let a = call.tensor("A")?;
        let mode = call.choice("mode", &[("reduced", QrMode::Reduced), ("complete", QrMode::Complete)])?;
        a.qr_with(mode.into_iter().fold(QrOptions::new(), QrOptions::mode))
    },
    "linalg.svd" => call.tensor("A")?.svd_with(call.set(SvdOptions::new(), "full_matrices", SvdOptions::full_matrices)?),
    "linalg.svdvals" => call.tensor("A")?.svdvals(),
    "linalg.eigh" => call.tensor("A")?.eigh_with(eigh_options(call)?),
    "linalg.eigvalsh" => call.tensor("A")?.eigvalsh_with(eigh_options(call)?),
    "linalg.eig" => call.tensor("A")?.eig(),
    "linalg.eigvals" => call.tensor("A")?.eigvals(),
    "linalg.lu" => pivoted(call)?.lu(),
    "linalg.lu_factor" => pivoted(call)?.lu_factor(),
    "linalg.lu_solve" => {
        let (packed, pivots, b) = (call.tensor("LU")?, call.tensor("pivots")?, call.tensor("B")?);
        packed.lu_solve_with(pivots, b, options!(call, LuSolveOptions: left, adjoint))
    },
    "cholesky_inverse" => call.tensor("input")?.cholesky_inverse_with(cholesky_options(call)?),
    "logdet" => call.tensor("input")?.logdet(),
    "linalg.pinv" => call.tensor("A")?.pinv_with(tolerances(call)?),
    "linalg.matrix_rank" => call.tensor("A")?.matrix_rank_with(tolerances(call)?),
    "linalg.lstsq" => {
        let (a, b) = (call.tensor("A")?, call.tensor("B")?);
        let options = call.set(PinvOptions::new(), "rcond", |options, rtol: f64| options.rtol(rtol))?;
        a.lstsq_with(b, options).map(|solution| vec![solution])
    },
    "linalg.cond" => {
        let (a, ord) = (call.tensor("A")?, norm(call, "p", MatrixNorm::MaxSingularValue)?);
        a.cond_with(CondOptions::new().ord(ord))
    },
    "linalg.matrix_norm" => matrix_norm(call),
    "linalg.matrix_power" => call.tensor("A")?.matrix_power(call.get::<i64>("n")?),
    "matrix_exp" | "linalg.matrix_exp" => call.tensor("A")?.matrix_exp(),
}

fn triangle(upper: bool) -> Triangle {
    if upper { Triangle::Upper } else { Triangle::Lower }
}

fn cholesky_options(call: &mut Call) -> Result<CholeskyOptions> {
    call.set(CholeskyOptions::new(), "upper", |options, upper| options.triangle(triangle(upper)))
}

fn eigh_options(call: &mut Call) -> Result<EighOptions> {
    let triangle = call.choice("UPLO", &[("L", Triangle::Lower), ("U", Triangle::Upper)])?;
    Ok(triangle.into_iter().fold(EighOptions::new(), EighOptions::triangle))
}

/// The matrices of an LU factorization, which always pivots.
fn pivoted(call: &mut Call) -> Result<Tensor> {
    let a = call.tensor("A")?;
    if call.or("pivot", true)? { Ok(a) } else { Err(call.refuse("it always pivots")) }
}

fn tolerances(call: &mut Call) -> Result<PinvOptions> {
    let options = call.set(PinvOptions::new(), "atol", |options, x: Operand| with_operand!(x => options.atol(x)))?;
    call.set(options, "rtol", |options, x: Operand| with_operand!(x => options.rtol(x)))
}

fn norm(call: &mut Call, name: &str, default: MatrixNorm) -> Result<MatrixNorm> {
    let Some(ord) = call.opt::<Value>(name)? else { return Ok(default) };
    Ok(match (String::from_value(ord.clone()).as_deref(), f64::from_value(ord)) {
        (Some("fro"), _) => MatrixNorm::Frobenius,
        (Some("nuc"), _) => MatrixNorm::Nuclear,
        (_, Some(2.0)) => MatrixNorm::MaxSingularValue,
        (_, Some(-2.0)) => MatrixNorm::MinSingularValue,
        (_, Some(1.0)) => MatrixNorm::MaxColumnSum,
        (_, Some(-1.0)) => MatrixNorm::MinColumnSum,
        (_, Some(f64::INFINITY)) => MatrixNorm::MaxRowSum,
        (_, Some(f64::NEG_INFINITY)) => MatrixNorm::MinRowSum,
        _ => return Err(call.refuse("there is no such matrix norm")),
    })
}

fn matrix_norm(call: &mut Call) -> Result<Tensor> {
    let (a, ord) = (call.tensor("A")?, norm(call, "ord", MatrixNorm::Frobenius)?);
    let (dims, options) = (call.or("dim", vec![-2i64, -1])?, MatrixNormOptions::new().ord(ord));
    Ok(match call.or("keepdim", false)? {
        true => a.matrix_norm_with(keep(dims), options)?,
        false => a.matrix_norm_with(dims, options)?,
    })
}
