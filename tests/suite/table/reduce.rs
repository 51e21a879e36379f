//! Rows of reductions, scans and sorting.

mod statistics;

use super::*;
use wengert::ndarray::{ArrayD, Axis};

pub fn rows() -> Vec<Row> {
    [totals(), extrema(), moments(), norms(), scans(), order(), searches(), statistics::rows()]
        .into_iter()
        .flatten()
        .collect()
}

/// `reduce` of each lane along `dim`.
fn lanes(dim: usize, reduce: impl Fn(Vec<f64>) -> f64) -> impl Fn(&[ArrayD<f64>]) -> ArrayD<f64> {
    move |a| a[0].map_axis(Axis(dim), |lane| reduce(lane.to_vec()))
}

/// The running `combine` along `dim`.
fn running(dim: usize, combine: fn(f64, f64) -> f64) -> impl Fn(&[ArrayD<f64>]) -> ArrayD<f64> {
    move |a| {
        let mut totals = a[0].clone();
        totals.accumulate_axis_inplace(Axis(dim), |&total, x| *x = combine(total, *x));
        totals
    }
}

fn sorted(mut lane: Vec<f64>) -> Vec<f64> {
    lane.sort_by(f64::total_cmp);
    lane
}

/// The running product of the columns of a matrix, by plain multiplication.
fn running_products(x: &Tensor) -> Result<Vec<Tensor>> {
    let mut products = vec![x.select(1, 0)?];
    for column in 1..x.size(1)? {
        products.push(products[column - 1].mul(x.select(1, column)?)?);
    }
    Ok(products)
}

fn with_zeros() -> Input {
    values([[2.0, 0.0, 1.5, -1.0], [0.0, 0.5, 0.0, 3.0], [0.0, 0.0, 0.0, 2.0]])
}

/// `x` with NaN for its negative elements.
fn with_nans(x: &Tensor) -> Result<Tensor> {
    x.masked_fill(&x.lt(0)?, f64::NAN)
}

fn totals() -> Vec<Row> {
    let signs = || values([[1.0, -2.0, 3.0], [-1.0, -2.0, 0.5]]);
    let sparse = || values([[1.0, 0.0, 3.0], [0.0, 0.0, 0.0], [1.0, 2.0, 1.0]]);
    vec![
        row("sum", [any([2, 3])], |t| t[0].sum(1)).ndarray(|a| a[0].sum_axis(Axis(1))).complex().integers(),
        row("sum of kept dims", [any([2, 3, 2])], |t| t[0].sum(keep([0, -1])))
            .twin(|t| t[0].sum(2)?.sum(0)?.reshape([1, 3, 1]))
            .empty_batch(),
        row("sum_to_size", [any([2, 2, 3])], |t| t[0].sum_to_size([2, 1]))
            .twin(|t| t[0].sum(0)?.sum(keep(1)))
            .complex(),
        row("mean", [any([2, 3])], |t| t[0].mean(0))
            .ndarray(|a| a[0].mean_axis(Axis(0)).unwrap())
            .complex()
            .any_shape(),
        row("nansum", [signs()], |t| with_nans(&t[0])?.nansum(-1)).expect([4.0, 0.5]).any_shape(),
        row("nanmean", [signs()], |t| with_nans(&t[0])?.nanmean(keep(-1))).expect([[2.0], [0.5]]).any_shape(),
        row("prod", [any([3, 2])], |t| t[0].prod(0))
            .ndarray(|a| a[0].product_axis(Axis(0)))
            .complex()
            .integers()
            .any_shape(),
        row("prod of several dims", [any([2, 2, 2])], |t| t[0].prod(keep([0, 2])))
            .twin(|t| t[0].prod(keep(0))?.prod(keep(2))),
        row("prod with zeros", [with_zeros()], |t| t[0].prod(1)).twin(|t| Ok(running_products(&t[0])?.remove(3))),
        row("trace", [any([2, 3])], |t| t[0].trace())
            .twin(|t| t[0].index(s![0, 0])?.add(t[0].index(s![1, 1])?))
            .complex()
            .integers(),
        row("count_nonzero", [sparse()], |t| t[0].count_nonzero(-1))
            .expect([2, 0, 3])
            .complex()
            .integers()
            .any_shape()
            .not_differentiable(),
        row("all", [sparse()], |t| t[0].all(-1))
            .expect([false, false, true])
            .complex()
            .any_shape()
            .not_differentiable(),
        row("any", [sparse()], |t| t[0].any(-1)).expect([true, false, true]).complex().any_shape().not_differentiable(),
        row("equal", [any([3]), any([3])], |t| {
            Tensor::new([t[0].equal(&t[0].copy()?)?, t[0].equal(&t[1])?]).to(t[0].device())
        })
        .expect([true, false])
        .complex()
        .any_shape()
        .not_differentiable(),
        row("allclose", [values([1.0, 2.0]), values([1.0, 2.25])], |t| {
            Tensor::new([t[0].allclose(&t[1])?, t[0].allclose_with(&t[1], IscloseOptions::new().atol(0.5))?])
                .to(t[0].device())
        })
        .expect([false, true])
        .complex()
        .any_shape()
        .not_differentiable(),
    ]
}

fn extrema() -> Vec<Row> {
    let x = || values([[1.0, 3.0, 2.0], [5.0, -1.0, 4.0]]);
    vec![
        row("max", [any([2, 3])], |t| t[0].max(1)).ndarray(lanes(1, |lane| sorted(lane)[2])).integers().empty_batch(),
        row("min", [any([2, 3])], |t| t[0].min(0)).ndarray(lanes(0, |lane| sorted(lane)[0])).integers(),
        row("argmax", [x()], |t| t[0].argmax(1)).expect([1, 0]).integers().empty_batch().not_differentiable(),
        row("argmin", [x()], |t| t[0].argmin(..)).expect(4).integers().not_differentiable(),
        row("max_dim", [x()], |t| t[0].max_dim(1)).expect([3.0, 5.0]).expect([1, 0]).integers().empty_batch(),
        row("min_dim", [x()], |t| t[0].min_dim(keep(0))).expect([[1.0, -1.0, 2.0]]).expect([[0, 1, 0]]).integers(),
    ]
}

fn moments() -> Vec<Row> {
    let population = || VarOptions::new().correction(0);
    vec![
        row("var", [any([2, 3])], |t| t[0].var(-1)).ndarray(|a| a[0].var_axis(Axis(1), 1.0)).complex().any_shape(),
        row("std", [any([3, 2])], |t| t[0].std(0)).ndarray(|a| a[0].std_axis(Axis(0), 1.0)).complex().any_shape(),
        row("var_mean", [any([2, 3])], move |t| t[0].var_mean_with(keep(1), population()))
            .twin(|t| {
                let mean = t[0].mean(keep(1))?;
                Ok((t[0].sub(&mean)?.abs()?.square()?.mean(keep(1))?, mean))
            })
            .complex(),
        row("std_mean", [any([2, 3])], |t| t[0].std_mean(..))
            .twin(|t| Ok((t[0].var(..)?.sqrt()?, t[0].mean(..)?)))
            .complex()
            .any_shape(),
    ]
}

fn norms() -> Vec<Row> {
    let norm = |ord: f64| {
        let options = VectorNormOptions::new().ord(ord);
        let reference = move |lane: Vec<f64>| {
            let sizes = sorted(lane.into_iter().map(f64::abs).collect());
            match ord {
                0.0 => 3.0,
                f64::INFINITY => sizes[2],
                f64::NEG_INFINITY => sizes[0],
                _ => sizes.iter().map(|size| size.powf(ord)).sum::<f64>().powf(ord.recip()),
            }
        };
        row(format!("vector_norm of order {ord}"), [any([2, 3])], move |t| t[0].vector_norm_with(1, options.clone()))
            .ndarray(lanes(1, reference))
            .complex()
            .empty_batch()
    };
    let mut rows = Vec::from([0.0, 0.5, 1.0, 2.0, 3.0, -1.5, f64::INFINITY, f64::NEG_INFINITY].map(norm));
    rows.extend([
        row("vector_norm with a zero", [values([3.0, 0.0, -4.0])], |t| t[0].vector_norm(..)).expect(5.0).any_shape(),
        row("logsumexp", [any([2, 3])], |t| t[0].logsumexp(-1))
            .twin(|t| t[0].exp()?.sum(1)?.log())
            .complex()
            .any_shape(),
    ]);
    rows
}

fn scans() -> Vec<Row> {
    let x = || values([1.0, 3.0, -2.0, 4.0, 0.5]);
    vec![
        row("cumsum", [any([3, 2])], |t| t[0].cumsum(0))
            .ndarray(running(0, |a, b| a + b))
            .in_place(|t| t[0].cumsum_(0))
            .complex()
            .integers()
            .any_shape(),
        row("cumprod", [any([3, 2])], |t| t[0].cumprod(0))
            .ndarray(running(0, |a, b| a * b))
            .in_place(|t| t[0].cumprod_(0))
            .complex()
            .integers()
            .any_shape(),
        row("cumprod with zeros", [with_zeros()], |t| t[0].cumprod(1))
            .twin(|t| Tensor::stack(running_products(&t[0])?, 1)),
        row("logcumsumexp", [any([3, 2])], |t| t[0].logcumsumexp(0))
            .twin(|t| t[0].exp()?.cumsum(0)?.log())
            .complex()
            .any_shape(),
        row("cummax", [x()], |t| t[0].cummax(0))
            .ndarray(running(0, f64::max))
            .identity(|t, out| Ok((t[0].gather(0, &out[1])?, out[0].clone())))
            .integers()
            .any_shape(),
        row("cummin", [any([3, 2])], |t| t[0].cummin(0)).ndarray(running(0, f64::min)).any_shape(),
        row("diff", [x()], |t| t[0].diff(0)).expect([2.0, -5.0, 6.0, -3.5]).complex().integers(),
        row("diff twice with ends", [values([1.0, 4.0]), values([0.5]), values([2.0])], |t| {
            t[0].diff_with(-1, DiffOptions::new().n(2).prepend(&t[1]).append(&t[2]))
        })
        .expect([2.5, -5.0]),
    ]
}

fn order() -> Vec<Row> {
    use QuantileInterpolation::*;
    let x = || values([[1.0, 3.0, -2.0, 2.0], [5.0, -1.0, 4.0, 0.0]]);
    let descending = || SortOptions::new().descending(true);
    let quantile = |(interpolation, expected): (QuantileInterpolation, [f64; 2])| {
        let options = QuantileOptions::new().interpolation(interpolation);
        row(format!("quantile {interpolation:?}"), [x()], move |t| t[0].quantile_with(0.25, 1, options.clone()))
            .expect(expected)
            .empty_batch()
    };
    let mut rows = vec![
        row("sort", [x()], |t| t[0].sort(-1))
            .expect([[-2.0, 1.0, 2.0, 3.0], [-1.0, 0.0, 4.0, 5.0]])
            .expect([[2, 0, 3, 1], [1, 3, 2, 0]])
            .integers()
            .any_shape(),
        row("sort descending", [any([3, 2])], move |t| t[0].sort_with(0, descending())).twin(|t| {
            let (values, indices) = t[0].neg()?.sort(0)?;
            Ok((values.neg()?, indices))
        }),
        row("argsort", [x()], |t| t[0].argsort(0))
            .expect([[0, 1, 0, 1], [1, 0, 1, 0]])
            .integers()
            .any_shape()
            .not_differentiable(),
        row("topk", [x()], |t| t[0].topk(2, 1))
            .expect([[3.0, 2.0], [5.0, 4.0]])
            .expect([[1, 3], [0, 2]])
            .integers()
            .empty_batch(),
        row("topk of the least", [x()], |t| t[0].topk_with(1, 0, TopkOptions::new().largest(false)))
            .twin(|t| t[0].min_dim(keep(0))),
        row("kthvalue", [x()], |t| t[0].kthvalue(3, 1)).expect([2.0, 4.0]).expect([3, 2]).integers().empty_batch(),
        row("median", [any([2, 4])], |t| t[0].median(1))
            .ndarray(lanes(1, |lane| sorted(lane)[1]))
            .integers()
            .empty_batch(),
        row("median_dim", [x()], |t| t[0].median_dim(keep(1))).expect([[1.0], [0.0]]).expect([[0], [3]]).integers(),
        row("quantile of a tracked vector", [x(), values([0.5, 0.875])], |t| t[0].quantile(&t[1], keep(1)))
            .expect([[[1.5], [2.0]], [[2.625], [4.625]]]),
    ];
    rows.extend(
        [
            (Linear, [0.25, -0.25]),
            (Lower, [-2.0, -1.0]),
            (Higher, [1.0, 0.0]),
            (Midpoint, [-0.5, -0.5]),
            (Nearest, [1.0, 0.0]),
        ]
        .map(quantile),
    );
    rows
}

fn searches() -> Vec<Row> {
    let boundaries = || values([[1.0, 3.0, 3.0], [-2.0, 0.0, 5.0]]);
    let sought = || values([[3.0, 0.0], [6.0, 0.0]]);
    vec![
        row("searchsorted", [boundaries(), sought()], |t| t[0].searchsorted(&t[1]))
            .expect([[1, 0], [3, 1]])
            .integers()
            .empty_batch()
            .not_differentiable(),
        row("searchsorted right with a sorter", [values([3.0, 1.0, 0.0]), sought(), constant([2i64, 1, 0])], |t| {
            t[0].searchsorted_with(&t[1], SearchsortedOptions::new().right(true).sorter(&t[2]))
        })
        .expect([[3, 1], [3, 1]])
        .not_differentiable(),
        row("bincount", [constant([3u8, 0, 3])], |t| t[0].bincount()).expect([1, 0, 0, 2]).not_differentiable(),
        row("bincount with weights", [constant([2, 0, 2]), values([0.5, 2.0, 1.0])], |t| {
            t[0].bincount_with(BincountOptions::new().weights(&t[1]).minlength(4))
        })
        .expect([2.0, 0.0, 1.5, 0.0])
        .depends_on_dtype("16-bit weights give f64"),
        row("unique", [values([[2.0, -1.0], [0.5, 3.0]])], |t| t[0].unique())
            .expect([-1.0, 0.5, 2.0, 3.0])
            .integers()
            .any_shape(),
        row("unique_all of columns", [values([[2.0, 1.0, 2.0, 2.0], [5.0, 7.0, 3.0, 5.0]]).untracked()], |t| {
            let unique = t[0].unique_all_with(UniqueOptions::new().dim(-1))?;
            Ok((unique.values, unique.inverse, unique.counts))
        })
        .expect([[1.0, 2.0, 2.0], [7.0, 3.0, 5.0]])
        .expect([2, 0, 1, 2])
        .expect([1, 1, 2])
        .integers()
        .not_differentiable(),
    ]
}
