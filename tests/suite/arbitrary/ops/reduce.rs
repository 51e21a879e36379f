use super::*;

fn quantile(a: &ArgSampler) -> QuantileOptions {
    use QuantileInterpolation::*;
    QuantileOptions::new().interpolation(a.one_of([Linear, Lower, Higher, Midpoint, Nearest]))
}

fn diff(a: &ArgSampler) -> DiffOptions {
    let options = a.maybe(DiffOptions::new().n(a.size(0..=4)), |o| o.prepend(a.of(&[2, 3])));
    a.maybe(options, |o| o.append(a.of(&[2, 3])))
}

fn searchsorted(a: &ArgSampler) -> SearchsortedOptions {
    a.maybe(SearchsortedOptions::new().right(a.flag()), |o| o.sorter(a.indices(a.first().shape(), 4)))
}

fn bincount(a: &ArgSampler) -> BincountOptions {
    a.maybe(BincountOptions::new().minlength(a.size(0..=9)), |o| o.weights(a.of(&[5])))
}

fn cov(a: &ArgSampler) -> CovOptions {
    let options = a.maybe(CovOptions::new().correction(a.order()), |o| o.fweights(a.indices(&[3], 4)));
    a.maybe(options, |o| o.aweights(a.fractions(&[3])))
}

fn trapezoid(a: &ArgSampler) -> TrapezoidOptions {
    if a.flag() { TrapezoidOptions::new().x(a.of(&[3])) } else { TrapezoidOptions::new().dx(a.order()) }
}

pub fn calls() -> Vec<Call> {
    calls! { a =>
        sum | mean | nansum | nanmean | prod | count_nonzero | all | any | logsumexp (&a.any(), a.dims());
        sum | mean | nansum | nanmean | prod | count_nonzero | all | any | logsumexp (&a.any(), keep(a.dims()));
        max | min | aminmax | argmax | argmin | median | nanmedian (&a.any(), a.dims());
        max | min | argmax | argmin | median (&a.any(), keep(a.dims()));
        max_dim | min_dim | median_dim | nanmedian_dim | mode (&a.any(), a.dims_of(1));
        max_dim | min_dim | median_dim (&a.any(), keep(a.dim()));
        var_with | std_with (&a.any(), a.dims(), VarOptions::new().correction(a.order()));
        var_mean_with | std_mean_with (&a.any(), keep(a.dims()), VarOptions::new().correction(a.order()));
        vector_norm_with(&a.any(), a.dims(), VectorNormOptions::new().ord(a.order()));
        quantile_with | nanquantile_with (&a.any(), a.fraction(), a.dims(), quantile(a));
        quantile_with | nanquantile_with (&a.any(), a.fractions(&[2]), keep(a.dims()), quantile(a));
        sum_to_size(&a.any(), a.last_sizes(2));
        cumsum | cumsum_ | cumprod | cumprod_ | logcumsumexp | cummax | cummin | diff (&a.any(), a.dim());
        diff_with(&a.of(&[2, 3]), a.dim(), diff(a));
        sort_with | argsort_with (&a.any(), a.dim(), SortOptions::new().descending(a.flag()));
        topk_with(&a.any(), a.size(0..=3), a.dim(), TopkOptions::new().largest(a.flag()));
        kthvalue(&a.any(), a.size(1..=3), a.dims_of(1));
        searchsorted_with(&a.of(&[4]), a.scalar(), searchsorted(a));
        searchsorted_with(&a.of(&[2, 4]), a.of(&[2, 3]), searchsorted(a));
        bincount_with(&a.indices(&[5], 4), bincount(a));
        histc_with(&a.any(), a.size(1..=5), a.maybe(HistcOptions::new(), |o| o.range(a.fraction()..=a.order())));
        cov_with(&a.of(&[2, 3]), cov(a));
        trapezoid_with | cumulative_trapezoid_with (&a.of(&[2, 3]), a.dim(), trapezoid(a));
        unique_with | unique_all_with | unique_consecutive_with | unique_consecutive_all_with
            (&a.any(), a.maybe(UniqueOptions::new(), |o| o.dim(a.dim())));
    }
}
