//! The least time that a pass can take: the roofline of its bytes and its FLOPs.

use crate::enlarge::Large;
use crate::least_time;
use std::fmt;
use wengert::prelude::*;

/// What a pass must move and compute.
#[derive(Clone, Copy)]
pub struct Cost {
    bytes: usize,
    flops: f64,
}

fn bytes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> usize {
    tensors.into_iter().map(|x| x.numel() * x.dtype().size()).sum()
}

impl Cost {
    /// Each input is read once, and each result written once.
    pub fn forward(large: &Large, results: &[Tensor]) -> Self {
        let op = large.name().split(' ').next().unwrap_or_default();
        Self {
            bytes: bytes(large.inputs.iter().chain(results)),
            flops: flops(op, &large.inputs, results).unwrap_or(0.0),
        }
    }

    /// Backward reads the inputs and the cotangents, writes a gradient for each of `leaves`, and has twice the FLOPs.
    pub fn backward(self, leaves: &[&Tensor]) -> Self {
        Self { bytes: self.bytes + bytes(leaves.iter().copied()), flops: 2.0 * self.flops }
    }
}

/// The textbook count for an op whose arithmetic outgrows its data.
fn flops(op: &str, inputs: &[Tensor], results: &[Tensor]) -> Option<f64> {
    let (first, result) = (inputs.first()?, results.first()?);
    let (len, side) = (|x: &Tensor| x.numel() as f64, |x: &Tensor, dim: i64| x.size(dim).ok().map(|size| size as f64));
    let cubic = |factor: f64| Some(factor * len(first) * side(first, -1)?.min(side(first, -2)?));
    let per_filter = || Some(len(inputs.get(1)?) / side(inputs.get(1)?, 0)?);
    match op {
        "matmul" | "mm" | "bmm" | "linear" | "cdist" => Some(2.0 * len(result) * side(first, -1)?),
        "addmm" | "baddbmm" => Some(2.0 * len(result) * side(inputs.get(1)?, -1)?),
        "addbmm" => Some(2.0 * len(inputs.get(1)?) * side(result, -1)?),
        "bilinear" => Some(2.0 * len(result) * side(first, -1)? * side(inputs.get(1)?, -1)?),
        "einsum" | "tensordot" => Some(2.0 * (len(first) * len(inputs.get(1)?) * len(result)).sqrt()),
        "conv1d" | "conv2d" | "conv3d" => Some(2.0 * len(result) * per_filter()?),
        "conv_transpose1d" | "conv_transpose2d" | "conv_transpose3d" => Some(2.0 * len(first) * per_filter()?),
        "scaled_dot_product_attention" => Some(2.0 * (len(first) + len(result)) * side(inputs.get(1)?, -2)?),
        "cholesky" => cubic(1.0 / 3.0),
        "det" | "slogdet" => cubic(2.0 / 3.0),
        "solve" => Some(cubic(2.0 / 3.0)? + 2.0 * len(result) * side(first, -1)?),
        "solve_triangular" => Some(len(result) * side(first, -1)?),
        "cholesky_solve" => Some(2.0 * len(result) * side(first, -2)?),
        "inv" | "matrix_power" => cubic(2.0),
        "qr" | "svdvals" | "eigvalsh" => cubic(8.0 / 3.0),
        "eigh" | "svd" | "pinv" | "matrix_exp" => cubic(9.0),
        _ if op.contains("fft") && !op.ends_with("shift") => Some(5.0 * len(first) * side(first, -1)?.log2()),
        _ => None,
    }
}

/// The speeds of a copy and of a large product, measured in this run.
pub struct Machine {
    bytes_per_second: f64,
    flops_per_second: f64,
}

impl Machine {
    /// The copy moves `size` elements, so it meets the same caches as the rows do.
    pub fn measure(size: usize) -> Result<Self> {
        const SIDE: usize = 1536;
        let (vector, matrix) = (Tensor::randn([size / 2], DType::F32)?, Tensor::randn([SIDE; 2], DType::F32)?);
        Ok(Self {
            bytes_per_second: 2.0 * bytes([&vector]) as f64 / least_time(|| vector.copy())?,
            flops_per_second: 2.0 * (SIDE as f64).powi(3) / least_time(|| matrix.matmul(&matrix))?,
        })
    }

    pub fn seconds(&self, cost: Cost) -> f64 {
        (cost.bytes as f64 / self.bytes_per_second).max(cost.flops / self.flops_per_second)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "copy: {:.0} GB/s; product: {:.0} GFLOP/s", self.bytes_per_second / 1e9, self.flops_per_second / 1e9)
    }
}
