//! Decompositions and Fourier transforms.

use super::family;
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
    "linalg.pinv" => {
        let a = call.tensor("A")?;
        let options = call.set(PinvOptions::new(), "atol", |options, x: Operand| with_operand!(x => options.atol(x)))?;
        a.pinv_with(call.set(options, "rtol", |options, x: Operand| with_operand!(x => options.rtol(x)))?)
    },
    "linalg.matrix_norm" => matrix_norm(call),
    "linalg.matrix_power" => call.tensor("A")?.matrix_power(call.get::<i64>("n")?),
    "matrix_exp" | "linalg.matrix_exp" => call.tensor("A")?.matrix_exp(),

    "fft.fft" => call.tensor("input")?.fft_with(fft_options(call)?),
    "fft.ifft" => call.tensor("input")?.ifft_with(fft_options(call)?),
    "fft.rfft" => call.tensor("input")?.rfft_with(fft_options(call)?),
    "fft.irfft" => call.tensor("input")?.irfft_with(fft_options(call)?),
    "fft.fft2" => call.tensor("input")?.fft2_with(fftn_options(call)?),
    "fft.ifft2" => call.tensor("input")?.ifft2_with(fftn_options(call)?),
    "fft.rfft2" => call.tensor("input")?.rfft2_with(fftn_options(call)?),
    "fft.irfft2" => call.tensor("input")?.irfft2_with(fftn_options(call)?),
    "fft.fftn" => call.tensor("input")?.fftn_with(fftn_options(call)?),
    "fft.ifftn" => call.tensor("input")?.ifftn_with(fftn_options(call)?),
    "fft.rfftn" => call.tensor("input")?.rfftn_with(fftn_options(call)?),
    "fft.irfftn" => call.tensor("input")?.irfftn_with(fftn_options(call)?),
    "fft.fftshift" | "fft.ifftshift" => {
        let x = call.tensor("input")?;
        let dims = call.or("dim", (0..x.ndim() as i64).collect::<Vec<_>>())?;
        if call.op == "fft.fftshift" { x.fftshift(dims) } else { x.ifftshift(dims) }
    },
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

fn matrix_norm(call: &mut Call) -> Result<Tensor> {
    let (a, ord) = (call.tensor("A")?, call.or("ord", Value::Text("fro".into()))?);
    let ord = match (String::from_value(ord.clone()).as_deref(), f64::from_value(ord)) {
        (Some("fro"), _) => MatrixNorm::Frobenius,
        (Some("nuc"), _) => MatrixNorm::Nuclear,
        (_, Some(2.0)) => MatrixNorm::MaxSingularValue,
        (_, Some(-2.0)) => MatrixNorm::MinSingularValue,
        (_, Some(1.0)) => MatrixNorm::MaxColumnSum,
        (_, Some(-1.0)) => MatrixNorm::MinColumnSum,
        (_, Some(f64::INFINITY)) => MatrixNorm::MaxRowSum,
        (_, Some(f64::NEG_INFINITY)) => MatrixNorm::MinRowSum,
        _ => return Err(call.refuse("`ord` is no matrix norm")),
    };
    let (dims, options) = (call.or("dim", vec![-2i64, -1])?, MatrixNormOptions::new().ord(ord));
    Ok(match call.or("keepdim", false)? {
        true => a.matrix_norm_with(keep(dims), options)?,
        false => a.matrix_norm_with(dims, options)?,
    })
}

fn fft_norm(call: &mut Call) -> Result<FftNorm> {
    let norms = [("backward", FftNorm::Backward), ("forward", FftNorm::Forward), ("ortho", FftNorm::Ortho)];
    Ok(call.choice("norm", &norms)?.unwrap_or(FftNorm::Backward))
}

fn fft_options(call: &mut Call) -> Result<FftOptions> {
    let options = call.set(FftOptions::new(), "n", FftOptions::n)?;
    Ok(call.set(options, "dim", |options, dim: i64| options.dim(dim))?.norm(fft_norm(call)?))
}

fn fftn_options(call: &mut Call) -> Result<FftnOptions> {
    let options = call.set(FftnOptions::new(), "s", |options, shape: Vec<i64>| options.shape(shape))?;
    Ok(call.set(options, "dim", |options, dims: Vec<i64>| options.dims(dims))?.norm(fft_norm(call)?))
}
