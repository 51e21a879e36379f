//! `fill_diagonal_`, `triu` and `tril`.

use crate::support::*;
use wengert::ErrorKind;
use wengert::args::IntoShape;
use wengert::prelude::*;

/// The positions that are filled.
fn filled(shape: impl IntoShape, offset: i64, wrap: bool) -> Result<Tensor> {
    let options = FillDiagonalOptions::new().offset(offset).wrap(wrap);
    Tensor::zeros(shape, DType::F32)?.fill_diagonal_with_(1, options)?.nonzero()
}

#[test]
fn the_diagonal_is_filled_in_every_dtype_and_layout() -> Result<()> {
    for (dtype, layout) in all_dtypes().into_iter().zip(Layout::ALL.into_iter().cycle()) {
        let x = layout.of(&Tensor::zeros([2, 3], dtype)?)?;
        assert!(x.fill_diagonal_(1)?.is(&x));
        assert_values(&x, [[1, 0, 0], [0, 1, 0]]);
    }
    Ok(())
}

#[test]
fn an_offset_shifts_along_the_last_dim_and_drops_what_leaves_it() -> Result<()> {
    assert_values(&filled([3, 3], 1, false)?, [[0, 1], [1, 2]]);
    assert_values(&filled([3, 3], -2, false)?, [[2, 0]]);
    assert_values(&filled([2, 4], 2, false)?, [[0, 2], [1, 3]]);
    for offset in [3, -3, i64::MAX, i64::MIN] {
        assert_eq!(filled([3, 3], offset, true)?.numel(), 0);
    }
    Ok(())
}

#[test]
fn wrap_starts_again_one_row_below_the_end() -> Result<()> {
    assert_values(&filled([7, 2], 0, false)?, [[0, 0], [1, 1]]);
    assert_values(&filled([7, 2], 0, true)?, [[0, 0], [1, 1], [3, 0], [4, 1], [6, 0]]);
    assert_values(&filled([7, 2], 1, true)?, [[0, 1], [3, 1], [6, 1]]);
    Ok(())
}

#[test]
fn more_dims_must_be_of_one_size() -> Result<()> {
    assert_values(&filled([2, 2, 2, 2], 0, false)?, [[0, 0, 0, 0], [1, 1, 1, 1]]);
    assert_values(&filled([3, 3, 3], 1, false)?, [[0, 0, 1], [1, 1, 2]]);
    assert_eq!(filled([0, 3], 0, true)?.numel() + filled([3, 0], 0, true)?.numel(), 0);
    assert_refused(filled([2, 2, 3], 0, false), ErrorKind::Shape, &["fill_diagonal", "[2, 2, 3]"]);
    assert_refused(filled([4], 0, false), ErrorKind::Shape, &["[4]"]);
    Ok(())
}

#[test]
fn the_gradient_is_masked_where_the_diagonal_was_filled() -> Result<()> {
    let (x, value) = (leaf([[1, 1], [1, 1], [1, 1], [1, 1]]), leaf(5));
    let y = x.mul(2)?;
    y.retain_grad()?;
    y.fill_diagonal_with_(&value, FillDiagonalOptions::new().wrap(true))?.sum(..)?.backward()?;
    assert_grad(&y, [[0, 1], [1, 0], [1, 1], [0, 1]]);
    assert_grad(&x, [[0, 2], [2, 0], [2, 2], [0, 2]]);
    assert_grad(&value, 3);
    Ok(())
}

#[test]
fn triangles_split_each_matrix_at_any_diagonal() -> Result<()> {
    for (dtype, diagonal) in all_dtypes().into_iter().zip([-4, -1, 0, 1, 2, 3, 1 << 40].into_iter().cycle()) {
        let (x, at) = (Tensor::ones([2, 3, 4], dtype)?, |diagonal: i64| TrilOptions::new().diagonal(diagonal));
        let upper = wengert::ndarray::Array3::from_shape_fn((2, 3, 4), |(_, row, column)| {
            column as i64 - row as i64 >= diagonal
        });
        assert_eq!(x.triu_with(at(diagonal))?, Tensor::from(upper.view()).to(dtype)?);
        assert_eq!(x.tril_with(at(diagonal - 1))?, Tensor::from(!upper).to(dtype)?);
    }
    Ok(())
}

#[test]
fn a_triangle_drops_nan_outside_it_in_values_and_gradients() -> Result<()> {
    let x = leaf([[1.0, f64::NAN], [3.0, 4.0]]);
    let lower = x.tril()?;
    assert_values(&lower, [[1, 0], [3, 4]]);
    lower.backward_with(BackwardOptions::new().gradient(x.detach()))?;
    assert_grad(&x, [[1, 0], [3, 4]]);
    assert_refused(Tensor::new([1, 2]).triu(), ErrorKind::Shape, &["triu", "[2]"]);
    Ok(())
}
