//! `embedding`, and the options that change its gradient.

use crate::support::*;
use wengert::ErrorKind;
use wengert::prelude::*;

/// The gradient of a table of three rows, of which the first is looked up once and the last three times.
fn gradient(options: EmbeddingOptions) -> Result<Tensor> {
    let table = leaf([[1], [2], [3]]);
    let rows = Tensor::new([[2i64, 0], [-1, 2]]).embedding_with(&table, options)?;
    assert_values(&rows, [[[3], [1]], [[3], [3]]]);
    grad(&rows.mul(Tensor::new([[[1.0], [2.0]], [[3.0], [8.0]]]))?.sum(..)?, [&table])?[0].squeeze(1)
}

#[test]
fn repeated_rows_add_up_and_a_negative_index_counts_from_the_end() -> Result<()> {
    assert_values(&gradient(EmbeddingOptions::new())?, [2, 0, 12]);
    Ok(())
}

#[test]
fn the_padding_row_is_read_and_gets_no_gradient() -> Result<()> {
    assert_values(&gradient(EmbeddingOptions::new().padding_idx(0))?, [0, 0, 12]);
    assert_values(&gradient(EmbeddingOptions::new().padding_idx(-1))?, [2, 0, 0]);
    Ok(())
}

#[test]
fn scaling_by_frequency_gives_the_mean() -> Result<()> {
    assert_values(&gradient(EmbeddingOptions::new().scale_grad_by_freq(true))?, [2, 0, 4]);
    assert_values(&gradient(EmbeddingOptions::new().scale_grad_by_freq(true).padding_idx(0))?, [0, 0, 4]);
    Ok(())
}

#[test]
fn indices_have_any_shape() -> Result<()> {
    let table = leaf([[1, 2], [3, 4]]);
    assert_values(&Tensor::new(1i32).embedding(&table)?, [3, 4]);
    let none = Tensor::zeros([3, 0], DType::I64)?.embedding(&table)?;
    assert_eq!(none.shape(), [3, 0, 2]);
    assert_values(&grad(&none.sum(..)?, [&table])?[0], [[0, 0], [0, 0]]);
    Ok(())
}

#[test]
fn bad_indices_and_tables_are_refused() {
    let table = leaf([[1], [2], [3]]);
    assert_refused(Tensor::new([3]).embedding(&table), ErrorKind::Index, &["embedding", "3"]);
    assert_refused(Tensor::new([-4]).embedding(&table), ErrorKind::Index, &["-4"]);
    assert_refused(Tensor::new([1.0]).embedding(&table), ErrorKind::DType, &["f64"]);
    assert_refused(Tensor::new([0]).embedding(leaf([1, 2])), ErrorKind::Shape, &["[2]"]);
    assert_refused(gradient(EmbeddingOptions::new().padding_idx(3)), ErrorKind::Index, &["3"]);
}
