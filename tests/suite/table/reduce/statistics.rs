//! Rows of frequencies, covariances, integrals, and statistics that pass over NaN.

use super::*;

const NAN: f64 = f64::NAN;

/// The sums of the products of the rows of `x`, once each row has lost its mean.
fn scatter_matrix(x: &Tensor) -> Result<Tensor> {
    let centred = x.sub(x.mean(keep(1))?)?;
    centred.unsqueeze(1)?.mul(centred.conj()?)?.sum(2)
}

/// `x` with NaN in its second column.
fn with_gaps(x: &Tensor) -> Result<Tensor> {
    x.index_fill(1, Tensor::new([1]).to(x.device())?, NAN)
}

fn without_gaps(x: &Tensor) -> Result<Tensor> {
    x.index_select(1, Tensor::new([0, 2, 3, 4]))
}

pub fn rows() -> Vec<Row> {
    vec![
        row("aminmax", [any([2, 3])], |t| t[0].aminmax(1))
            .twin(|t| t[0].sort(1).and_then(|(x, _)| Ok((x.select(1, 0)?, x.select(1, -1)?))))
            .integers()
            .empty_batch(),
        row("nanmedian", [any([2, 5])], |t| with_gaps(&t[0])?.nanmedian(1))
            .twin(|t| without_gaps(&t[0])?.median(1))
            .empty_batch(),
        row("nanmedian_dim", [values([[3.0, 0.0, -1.0, 2.0, 5.0]])], |t| with_gaps(&t[0])?.nanmedian_dim(1))
            .expect([2])
            .expect([3]),
        row("nanquantile", [any([2, 5]), values([0.25, 0.9])], |t| with_gaps(&t[0])?.nanquantile(&t[1], 1))
            .twin(|t| without_gaps(&t[0])?.quantile(&t[1], 1)),
        row("mode", [values([[2.0, 7.0, 2.0, 7.0, 1.0], [3.0, 4.0, 5.0, 4.0, 6.0]]).untracked()], |t| t[0].mode(1))
            .expect([2, 4])
            .expect([2, 3])
            .integers()
            .not_differentiable()
            .empty_batch(),
        row("mode of distinct elements", [any([2, 3])], |t| t[0].mode(1)).twin(|t| t[0].min_dim(1)),
        row("histc", [values([0.5, 2.0, 1.0, 3.5, 4.5])], |t| t[0].histc(4)).expect([2, 1, 0, 2]).not_differentiable(),
        row("histc of a range", [values([-1.0, 2.0, 1.0, 0.0, 9.0])], |t| {
            t[0].histc_with(2, HistcOptions::new().range(0.0..=2.0))
        })
        .expect([1, 2])
        .not_differentiable(),
        row("unique_consecutive", [values([[2.0, 2.0], [1.0, 2.0]]).untracked()], |t| t[0].unique_consecutive())
            .expect([2, 1, 2])
            .integers()
            .not_differentiable()
            .any_shape(),
        row("unique_consecutive_all of rows", [constant([[2, 1], [2, 1], [0, 1], [2, 1]])], |t| {
            let runs = t[0].unique_consecutive_all_with(UniqueOptions::new().dim(0))?;
            Ok((runs.values, runs.inverse, runs.counts))
        })
        .expect([[2, 1], [0, 1], [2, 1]])
        .expect([0, 0, 1, 2])
        .expect([2, 1, 1])
        .not_differentiable(),
        row("cov", [any([2, 4])], |t| t[0].cov()).twin(|t| scatter_matrix(&t[0])?.div(3)).complex(),
        row("cov with weights", [any([2, 3]), constant([1, 3, 2]), positive([3]).real()], |t| {
            t[0].cov_with(CovOptions::new().correction(2).fweights(&t[1]).aweights(&t[2]))
        })
        .twin(|t| {
            let options = CovOptions::new().correction(2).aweights(t[2].repeat_interleave(&t[1], 0)?);
            t[0].repeat_interleave(&t[1], 1)?.cov_with(options)
        })
        .complex(),
        row("corrcoef", [any([2, 4])], |t| t[0].corrcoef())
            .twin(|t| scatter_matrix(&t[0])?.div(t[0].std(1)?.outer(t[0].std(1)?)?.mul(3)?))
            .complex(),
        row("trapezoid", [any([2, 3])], |t| t[0].trapezoid_with(1, TrapezoidOptions::new().dx(2.0)))
            .twin(|t| t[0].mul(Tensor::new([1, 2, 1]))?.sum(1))
            .complex()
            .empty_batch(),
        row("cumulative_trapezoid", [values([[1.0, 3.0, 2.0]]), values([0.0, 0.5, 2.5])], |t| {
            t[0].cumulative_trapezoid_with(1, TrapezoidOptions::new().x(&t[1]))
        })
        .expect([[1.0, 6.0]])
        .empty_batch(),
    ]
}
