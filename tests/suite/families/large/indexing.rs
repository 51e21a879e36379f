//! Gathers and scatters that are shared among threads, against loops.

use super::normal;
use crate::support::assert_close;
use wengert::prelude::*;

/// `target[.., index[at], ..] = combine(that, source[at])` for each position of the matrix `index`, in order.
fn by_loop(
    target: &Tensor,
    dim: usize,
    index: &Tensor,
    source: &Tensor,
    combine: fn(f64, f64) -> f64,
) -> Result<Tensor> {
    let (mut out, width, picks) = (target.to_vec::<f64>()?, target.size(1)?, index.size(1)?);
    for (at, (index, value)) in index.to_vec::<i64>()?.into_iter().zip(source.to_vec::<f64>()?).enumerate() {
        let place = if dim == 0 { index as usize * width + at % picks } else { at / picks * width + index as usize };
        out[place] = combine(out[place], value);
    }
    Tensor::from_vec(out, target.shape())
}

#[test]
fn scatters_take_their_values_in_order() -> Result<()> {
    let source = normal(&[700, 60], DType::F32)?;
    let by_rows = Tensor::randint(0..90, [700, 1], DType::I64)?.expand([700, 60])?;
    let by_elements = Tensor::randint(0..90, [700, 60], DType::I64)?;
    let targets =
        [normal(&[90, 60], DType::F32)?, normal(&[60, 90], DType::F32)?.t()?, normal(&[702, 91], DType::F32)?];
    for (dim, target) in [0, 0, 1].into_iter().zip(targets) {
        for index in [&by_rows, &by_elements] {
            let expected = |combine| by_loop(&target, dim, index, &source, combine);
            assert_close(&target.scatter(dim, index, &source)?, &expected(|_, new| new)?, 0.0);
            assert_close(&target.scatter_add(dim, index, &source)?, &expected(|old, new| old + new)?, 1e-6);
            assert_close(
                &target.scatter_reduce(dim, index, &source, ScatterReduction::Max)?,
                &expected(f64::max)?,
                0.0,
            );
        }
    }
    Ok(())
}

#[test]
fn a_scatter_into_a_view_leaves_the_rest_alone() -> Result<()> {
    let (whole, index) = (Tensor::zeros([403, 100], DType::F32)?, Tensor::randint(0..95, [400, 90], DType::I64)?);
    let view = whole.narrow(0, 2, 400)?.narrow(1, 5, 95)?;
    view.scatter_add_(1, &index, &Tensor::ones([400, 90], DType::F32)?)?;
    assert_eq!((view.sum(1)?, whole.sum(..)?), (Tensor::full([400], 90, DType::F32)?, Tensor::new(36_000f32)));
    Ok(())
}

#[test]
fn an_element_that_takes_many_values_does_not_drift() -> Result<()> {
    let (tenths, zeros) = (Tensor::full([300_000], 0.1, DType::F32)?, Tensor::zeros([9000], DType::F32)?);
    let spread = Tensor::arange(0..300_000, DType::I64)?.remainder(9000)?;
    let one_index = Tensor::zeros([1], DType::I64)?.expand([300_000])?;
    for (index, expected) in [(spread.masked_fill(&spread.ge(900)?, 0)?, 26_943.4), (one_index, 30_000.0)] {
        assert_close(&zeros.scatter_add(0, &index, &tenths)?.select(0, 0)?, &Tensor::new(expected), 2e-7);
    }
    Ok(())
}
