//! Single ops.

use crate::{DEVICE, Job, Workload, normal};
use wengert::prelude::*;

pub const ALL: &[Workload] = &[
    ("tiny-op", |scale| pair([scale, 4], [4], |x, y| x.mul(y))),
    ("broadcast", |scale| pair([scale * 1500, 1000], [1000], |x, y| x.mul(y))),
    ("gelu", |scale| single([scale * 1000, 1000], Tensor::gelu)),
    ("softmax", |scale| single([scale * 1000, 1000], |x| x.softmax(-1))),
    ("column-sums", |scale| single([scale * 3000, 1000], |x| x.sum(0))),
    ("matvec", |scale| pair([scale, 1000], [2000, 1000], |x, weight| x.linear(weight))),
    ("matmul-small", |scale| pair([scale * 24, 48], [48, 48], Tensor::matmul)),
    ("matmul", |scale| product(scale, 1000, DType::F32)),
    ("matmul-bf16", |scale| product(scale, 1000, DType::BF16)),
    ("matmul-f16", |scale| product(scale, 1000, DType::F16)),
    ("attention", |scale| attention(normal([1, 8, scale * 1000, 64])?)),
];

pub fn single(shape: [usize; 2], op: fn(&Tensor) -> Result<Tensor>) -> Result<Job> {
    let x = normal(shape)?;
    Ok(Box::new(move || op(&x)))
}

pub fn pair<const N: usize>(
    left: [usize; 2],
    right: [usize; N],
    op: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Job> {
    let (x, y) = (normal(left)?, normal(right)?);
    Ok(Box::new(move || op(&x, &y)))
}

pub fn product(scale: usize, side: usize, dtype: DType) -> Result<Job> {
    let (x, y) =
        (Tensor::randn([scale * side, side], (dtype, *DEVICE))?, Tensor::randn([side, side], (dtype, *DEVICE))?);
    Ok(Box::new(move || x.matmul(&y)))
}

/// Causal self-attention, forward and backward.
pub fn attention(x: Tensor) -> Result<Job> {
    let x = x.with_grad();
    Ok(Box::new(move || {
        let mixed = x.scaled_dot_product_attention_with(&x, &x, AttentionOptions::new().is_causal(true))?;
        Ok(grad(&mixed.sum(..)?, [&x])?.remove(0))
    }))
}
