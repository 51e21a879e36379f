//! Decompositions of matrices that span several panels, and of batches that span several tasks.

use super::normal;
use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::prelude::*;

const PRECISIONS: [(DType, f64); 3] = [(DType::F32, 2e-5), (DType::F64, 1e-12), (DType::ComplexF64, 1e-12)];

fn positive_definite(shape: &[usize], dtype: DType) -> Result<Tensor> {
    let (a, size) = (normal(shape, dtype)?, shape[shape.len() - 1]);
    a.matmul(&a.mh()?)?.div(size)?.add(Tensor::eye(size, dtype)?)
}

#[track_caller]
fn assert_orthonormal(columns: &Tensor, tolerance: f64) -> Result<()> {
    let gram = columns.mh()?.matmul(columns)?;
    assert_close(&gram, &Tensor::eye(gram.size(-1)?, gram.dtype())?.expand(gram.shape())?, tolerance);
    Ok(())
}

#[test]
fn systems_are_solved_and_factors_multiply_back() -> Result<()> {
    for (dtype, tolerance) in PRECISIONS {
        for shape in [&[150, 150][..], &[2, 65, 65], &[300, 7, 7], &[40, 9, 9]] {
            let (a, size) = (positive_definite(shape, dtype)?, shape[shape.len() - 1]);
            let lower = a.cholesky()?;
            assert_close(&lower.matmul(&lower.mh()?)?, &a, tolerance);

            // Shuffled rows need pivoting in every panel.
            let order = normal(&[size], DType::F64)?.argsort(0)?;
            let (shuffled, b) = (a.index_select(-2, &order)?, normal(&[size, 45], dtype)?);
            let residual = shuffled.matmul(&shuffled.solve(&b)?)?;
            assert_close(&residual, &b.expand(residual.shape())?, tolerance);

            let inversions = order.unsqueeze(1)?.gt(&order)?.triu()?.sum(..)?.item::<i64>()?;
            let (sign, log) = shuffled.slogdet()?;
            let diagonal = lower.diagonal_with(DiagonalOptions::new().dim1(-2).dim2(-1))?;
            assert_close(&log, &diagonal.real()?.log()?.sum(-1)?.mul(2)?, tolerance);
            assert_close(&sign, &sign.ones_like()?.mul(1 - inversions % 2 * 2)?, tolerance);
        }
    }
    Ok(())
}

#[test]
fn orthogonal_factors_multiply_back() -> Result<()> {
    for (dtype, tolerance) in PRECISIONS {
        for shape in [&[110, 100][..], &[2, 130, 50], &[50, 130], &[60, 3, 4]] {
            let (a, rank) = (normal(shape, dtype)?, shape[shape.len() - 2].min(shape[shape.len() - 1]));
            for mode in [QrMode::Reduced, QrMode::Complete] {
                let (q, r) = a.qr_with(QrOptions::new().mode(mode))?;
                assert_orthonormal(&q, tolerance)?;
                assert_close(&q.matmul(&r.triu()?)?, &a, tolerance);
            }
            let (u, s, vh) = a.svd()?;
            [&u, &vh].into_iter().try_for_each(|basis| assert_orthonormal(basis, tolerance))?;
            assert_close(
                &u.narrow(-1, 0, rank)?.mul(s.unsqueeze(-2)?)?.matmul(&vh.narrow(-2, 0, rank)?)?,
                &a,
                tolerance,
            );
            assert_close(&a.svdvals()?, &s, tolerance);

            let gram = a.mh()?.matmul(&a)?;
            let (values, vectors) = gram.eigh()?;
            assert_orthonormal(&vectors, tolerance)?;
            assert_close(&vectors.mul(values.unsqueeze(-2)?)?.matmul(&vectors.mh()?)?, &gram, tolerance);
        }
    }
    Ok(())
}

#[test]
fn nearly_dependent_columns_keep_their_small_parts() -> Result<()> {
    let a = normal(&[3000, 40], DType::F32)?.mul(1e-3)?.add(normal(&[3000, 1], DType::F32)?)?;
    let (q, r) = a.qr()?;
    assert_close(&q.matmul(&r)?, &a, 1e-5);
    assert_close(&a.svdvals()?.div(a.to(DType::F64)?.svdvals()?)?, &Tensor::ones([40], DType::F64)?, 1e-2);
    Ok(())
}

#[test]
fn a_matrix_that_only_f32_finds_indefinite_is_factored() -> Result<()> {
    // The last pivot is positive by less than one rounding error of `f32`.
    let a = Tensor::eye(40, DType::F32)?;
    for step in 1..20 {
        let x = 1.0 + step as f32 * 0.037;
        let corner = (f64::from(x).powi(2) / 3.0) as f32;
        let corner = if f64::from(corner) > f64::from(x).powi(2) / 3.0 { corner } else { corner.next_up() };
        a.narrow(0, 38, 2)?.narrow(1, 38, 2)?.copy_(Tensor::new([[3.0, x], [x, corner]]))?;
        let lower = a.cholesky()?;
        assert_close(&lower.matmul(&lower.t()?)?, &a, 1e-6);
    }
    Ok(())
}

#[test]
fn a_refusal_names_the_first_bad_matrix_and_its_pivot() -> Result<()> {
    let batch = Tensor::eye(4, DType::F32)?.repeat([5000, 1, 1])?;
    batch.index_put_(s![1700.., 2, 2], 0)?;
    assert_refused(batch.inv(), ErrorKind::Value, &["matrix 1700 "]);
    assert_refused(batch.cholesky(), ErrorKind::Value, &["matrix 1700 ", "pivot 2 "]);
    let large = Tensor::eye(200, DType::F32)?;
    large.index_put_(s![140, 140], 0)?;
    assert_refused(large.cholesky(), ErrorKind::Value, &["pivot 140 "]);
    assert_eq!(large.det()?.item::<f32>()?, 0.0);
    Ok(())
}
