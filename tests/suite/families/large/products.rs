//! Products of the shapes that have a kernel of their own.

use super::normal;
use crate::support::assert_close;
use wengert::prelude::*;

/// `a @ b` from its definition, in `f64`.
fn by_definition(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.to(DType::F64)?.unsqueeze(-1)?.mul(b.to(DType::F64)?.unsqueeze(-3)?)?.sum(-2)
}

/// A matrix in each layout that a kernel tells apart: by rows, by columns, at an odd offset, and with gaps.
fn layouts(rows: usize, columns: usize, dtype: DType) -> Result<[Tensor; 4]> {
    Ok([
        normal(&[rows, columns], dtype)?,
        normal(&[columns, rows], dtype)?.t()?,
        normal(&[rows, columns + 1], dtype)?.narrow(1, 1, columns)?,
        normal(&[rows, columns, 2], dtype)?.select(2, 1)?,
    ])
}

#[test]
fn thin_and_16_bit_products_match_their_definition() -> Result<()> {
    let thin = [[1, 100, 37], [2, 64, 9], [3, 131, 50], [8, 96, 21], [5, 4200, 6], [4, 19, 520], [40, 70, 3]];
    for [m, k, n] in thin.into_iter().chain([[9, 34, 70], [21, 600, 19], [13, 33, 17]]) {
        for (dtype, tolerance) in [(DType::F64, 1e-13), (DType::F32, 1e-5), (DType::BF16, 4e-3), (DType::F16, 5e-4)] {
            let added = normal(&[n], dtype)?;
            for (a, b) in layouts(m, k, dtype)?.into_iter().zip(layouts(k, n, dtype)?) {
                for (a, b) in
                    [(a.clone(), b.clone()), (a.contiguous()?, b.t()?.contiguous()?.t()?), (a, b.contiguous()?)]
                {
                    assert_close(&added.addmm(&a, &b)?, &by_definition(&a, &b)?.add(&added)?, tolerance);
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_batch_of_bf16_products_may_share_an_operand() -> Result<()> {
    let (a, b) = (normal(&[3, 1, 12, 40], DType::BF16)?, normal(&[2, 40, 18], DType::BF16)?);
    assert_close(&a.matmul(&b)?, &by_definition(&a, &b)?, 4e-3);
    Ok(())
}

#[test]
fn an_infinite_weight_stays_in_its_own_dot_product() -> Result<()> {
    let weight = Tensor::ones([8, 70], DType::F32)?;
    weight.index_put_(s![3, 69], f32::INFINITY)?;
    let expected = Tensor::new([70.0, 70.0, 70.0, f32::INFINITY, 70.0, 70.0, 70.0, 70.0]).expand([3, 8])?;
    assert_eq!(Tensor::ones([3, 70], DType::F32)?.linear(&weight)?, expected);
    Ok(())
}

#[test]
fn a_small_result_of_many_terms_is_summed_in_parts() -> Result<()> {
    let (a, b) = (normal(&[2, 2, 70_003], DType::F32)?, normal(&[2, 70_003, 3], DType::F32)?);
    let (added, options) = (normal(&[2, 3], DType::F32)?.mul(100)?, BaddbmmOptions::new().alpha(0.5).beta(-2));
    let expected = by_definition(&a, &b)?.mul(0.5)?.sub(added.mul(2)?)?;
    assert_close(&added.baddbmm_with(&a, &b, options)?, &expected, 1e-5);
    Ok(())
}

#[test]
fn batches_of_tiny_matrices_match_their_definition() -> Result<()> {
    for side in 1..=5 {
        let (a, b) = (normal(&[7, 1, 3, side], DType::F64)?, normal(&[301, 2, side], DType::F64)?.mt()?);
        assert_close(&a.matmul(&b)?, &by_definition(&a, &b)?, 1e-14);
    }
    Ok(())
}

#[test]
fn grouped_attention_is_attention_over_repeated_heads() -> Result<()> {
    let [key, value] = [32, 16].map(|features| normal(&[2, 3, 300, features], DType::F64).unwrap().with_grad());
    let padding = normal(&[2, 1, 1, 300], DType::F64)?.gt(-1)?;
    for (queries, mask) in [(1, None), (2, Some(&padding)), (5, None), (2, Some(&normal(&[6, 2, 300], DType::F64)?))] {
        let (query, options) =
            (normal(&[2, 6, queries, 32], DType::F64)?.with_grad(), AttentionOptions::new().attn_mask(mask));
        let grouped = query.scaled_dot_product_attention_with(&key, &value, options.clone().enable_gqa(true))?;
        let repeated = query.scaled_dot_product_attention_with(
            &key.repeat_interleave(2, 1)?,
            &value.repeat_interleave(2, 1)?,
            options,
        )?;
        assert_close(&grouped, &repeated, 1e-13);
        let [own, expected] = [grouped, repeated].map(|y| grad(&y.sin()?.sum(..)?, [&query, &key, &value]));
        own?.iter().zip(expected?).for_each(|(own, expected)| assert_close(own, &expected, 1e-12));
    }
    Ok(())
}
