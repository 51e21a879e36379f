//! Reductions over any set of dims, and scans along one.

use super::*;

impl Case {
    /// Some dims of `shape`, in rising order.
    fn dims(&mut self, shape: &[usize]) -> Vec<usize> {
        let dims: Vec<_> = (0..shape.len()).filter(|_| self.rng.random_bool(0.6)).collect();
        self.notes.push(format!("dims {dims:?}"));
        dims
    }

    /// A shape with at least one dim and one element, and one of its dims.
    fn shape_and_dim(&mut self) -> (Vec<usize>, usize) {
        let mut shape: Vec<_> = self.shape().into_iter().map(|size| size.max(1)).collect();
        shape.resize(shape.len().max(1), 1);
        let dim = self.rng.random_range(0..shape.len());
        self.notes.push(format!("dim {dim}"));
        (shape, dim)
    }
}

fn folded(values: ArrayD<f64>, dims: &[usize], start: f64, op: fn(f64, f64) -> f64) -> ArrayD<f64> {
    dims.iter().rev().fold(values, |values, &dim| values.fold_axis(Axis(dim), start, |&a, &b| op(a, b)))
}

#[test]
fn sums_are_rounded_once() {
    for_each_case(600, 30, |case| {
        let (shape, dtype) = (case.shape(), case.dtype(&all_dtypes()));
        let (dims, (x, values)) = (case.dims(&shape), case.operand(&shape, dtype)?);
        let total = x.sum(&dims[..])?;
        let result = if dtype.is_float() || dtype.is_complex() { dtype } else { total.dtype() };
        assert_eq!(result.size(), if dtype == result { dtype.size() } else { 8 }, "integers add up in 64 bits");
        against(total, folded(values, &dims, 0.0, |a, b| a + b), result)
    });
}

#[test]
fn maxima_keep_their_dims_on_request() {
    for_each_case(400, 20, |case| {
        let ((shape, _), dtype) = (case.shape_and_dim(), case.dtype(&real_dtypes()));
        let (dims, (x, mut values)) = (case.dims(&shape), case.tensor(&shape, dtype)?);
        // One element stands out, since in a long run of small numbers any part has the greatest.
        let at: Vec<_> = shape.iter().map(|&size| case.rng.random_range(0..size)).collect();
        x.index_put_(at.iter().map(|&index| index.into()).collect::<Vec<Subscript>>(), 100)?;
        values[&at[..]] = 100.0;
        let expected = folded(values, &dims, f64::MIN, f64::max);
        against(x.max(keep(&dims[..]))?, dims.iter().fold(expected, |kept, &dim| kept.insert_axis(Axis(dim))), dtype)
    });
}

#[test]
fn argmin_gives_the_first_of_equals() {
    for_each_case(300, 12, |case| {
        let ((shape, dim), dtype) = (case.shape_and_dim(), case.dtype(&real_dtypes()));
        let (x, values) = case.operand(&shape, dtype)?;
        let first =
            values.map_axis(Axis(dim), |lane| (0..lane.len()).min_by_key(|&at| lane[at] as i64).unwrap() as f64);
        against(x.argmin(dim)?, first, DType::I64)
    });
}

#[test]
fn running_sums_are_rounded_once() {
    for_each_case(300, 12, |case| {
        let ((shape, dim), dtype) = (case.shape_and_dim(), case.dtype(&[DType::F16, DType::BF16, DType::I64]));
        let (x, mut values) = case.operand(&shape, dtype)?;
        values.accumulate_axis_inplace(Axis(dim), |earlier, sum| *sum += earlier);
        against(x.cumsum(dim)?, values, dtype)
    });
}

#[test]
fn long_sums_stay_accurate_along_every_dim() -> Result<()> {
    const LEN: usize = 1 << 20;
    let (tall, exact) = (Tensor::full([LEN, 2], 0.1, DType::F32)?, f64::from(0.1f32) * LEN as f64);
    for sums in [tall.sum(0)?, tall.t()?.contiguous()?.sum(1)?, tall.t()?.matmul(&tall.select(1, 0)?.ones_like()?)?] {
        assert_close(&sums, &Tensor::new([exact; 2]), 2e-5);
    }
    assert_close(&tall.mean(..)?, &Tensor::new(0.1), 1e-7);
    Ok(())
}
