//! Refusals and edge behaviour of reductions, scans and sorting.

use crate::support::{Layout, assert_close, assert_refused, panic_message};
use rand::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// Asserts the gradient of the sum of `op(x)`.
#[track_caller]
fn assert_gradient<const N: usize>(x: [f64; N], op: impl Fn(&Tensor) -> Result<Tensor>, expected: [f64; N]) {
    let x = Tensor::new(x).with_grad();
    op(&x).and_then(|y| y.sum(..)?.backward()).unwrap();
    assert_close(&x.grad().unwrap(), &Tensor::new(expected), 1e-12);
}

#[test]
fn ties_share_a_gradient_unless_a_position_is_given() {
    assert_gradient([3.0, 1.0, 3.0], |x| x.max(0), [0.5, 0.0, 0.5]);
    assert_gradient([3.0, 1.0, 3.0], |x| Ok(x.max_dim(0)?.0), [1.0, 0.0, 0.0]);
    assert_gradient([3.0, 1.0, 3.0], |x| x.median(0), [0.5, 0.0, 0.5]);
    assert_gradient([3.0, 1.0, 3.0], |x| Ok(x.median_dim(0)?.0), [1.0, 0.0, 0.0]);
    assert_gradient([3.0, 1.0, 3.0], |x| Ok(x.cummax(0)?.0), [2.0, 0.0, 1.0]);
    assert_gradient([3.0, 1.0, 3.0], Tensor::unique, [1.0, 1.0, 0.0]);
}

#[test]
fn a_sort_is_stable_with_nan_greatest_and_zeros_equal() -> Result<()> {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let x = Tensor::new([0.0, -NAN, -0.0, INF, NAN, -INF, 0.0, -1.0]).to(dtype)?;
        assert_eq!(x.argsort(0)?.to_vec::<i64>()?, [5, 7, 0, 2, 6, 3, 1, 4]);
        assert_eq!(x.argsort_with(0, SortOptions::new().descending(true))?.to_vec::<i64>()?, [1, 4, 3, 0, 2, 6, 7, 5]);
    }
    Ok(())
}

#[test]
fn integers_keep_their_order_at_their_limits() -> Result<()> {
    let unsigned = Tensor::new([u64::MAX, 0, u64::MAX - 1, 1 << 63]).sort(0)?.0;
    assert_eq!(unsigned, Tensor::new([0, 1 << 63, u64::MAX - 1, u64::MAX]));
    assert_eq!(unsigned.searchsorted(u64::MAX)?.item::<i64>()?, 3);
    assert_eq!(unsigned.searchsorted(-1)?.item::<i64>()?, 0);
    assert_eq!(Tensor::new([i64::MAX, i64::MIN, -1]).topk(2, 0)?.0, Tensor::new([i64::MAX, -1]));
    assert_eq!(Tensor::new([1u8, 200]).searchsorted(300)?.item::<i64>()?, 2);
    assert_eq!(Tensor::new([1u8, 200]).searchsorted(Tensor::new(300i64))?.item::<i64>()?, 2);
    Ok(())
}

#[test]
fn selection_agrees_with_a_stable_sort_on_long_lanes() -> Result<()> {
    let rng = &mut StdRng::seed_from_u64(0);
    let lane: Vec<i32> = (0..5000).map(|_| rng.random_range(-300..300)).collect();
    let mut order: Vec<i64> = (0..5000).collect();
    order.sort_by_key(|&position| lane[position as usize]);
    for dtype in [DType::I32, DType::F32, DType::F64] {
        let x = Tensor::new(lane.clone()).to(dtype)?.unsqueeze(1)?.expand([5000, 4])?;
        let column = |positions: Tensor| positions.select(-1, 3)?.to_vec::<i64>();
        assert_eq!(column(x.argsort(0)?)?, order);
        assert_eq!(column(x.topk_with(70, 0, TopkOptions::new().largest(false))?.1)?, order[..70]);
        assert_eq!(column(x.kthvalue(1234, 0)?.1)?, [order[1233]]);
        assert_eq!(column(x.median_dim(0)?.1)?, [order[2499]]);
    }
    Ok(())
}

#[test]
fn nan_wins_in_order_statistics() -> Result<()> {
    let x = Tensor::new([[1.0, NAN, 2.0, NAN, 0.0], [1.0, 5.0, 2.0, 4.0, 3.0]]);
    assert_close(&x.median(1)?, &Tensor::new([NAN, 3.0]), 0.0);
    assert_eq!(x.median_dim(1)?.1.to_vec::<i64>()?, [1, 4]);
    assert_close(&x.quantile(0, 1)?, &Tensor::new([NAN, 1.0]), 0.0);
    assert_eq!(x.cummin(1)?.1.to_vec::<i64>()?, [0, 1, 1, 3, 3, 0, 0, 0, 0, 0]);
    assert_close(&x.select(0, 0)?.unique()?, &Tensor::new([0.0, 1.0, 2.0, NAN, NAN]), 0.0);
    Ok(())
}

#[test]
fn variance_survives_a_large_mean() -> Result<()> {
    assert_eq!(Tensor::new([1e7f32, 1e7 + 1.0, 1e7 + 1.0, 1e7 + 1.0]).var(0)?, Tensor::new(0.25f32));
    assert_eq!(Tensor::full([7], 0.1, DType::F32)?.var(0)?, Tensor::new(0f32));
    assert_eq!(Tensor::new([-300.0, 0.0, 300.0]).to(DType::F16)?.std(0)?.item::<f32>()?, 300.0);
    assert_close(&Tensor::new([1.0]).var(0)?, &Tensor::new(NAN), 0.0);
    Ok(())
}

#[test]
fn norms_and_deviations_have_a_zero_gradient_at_zero() {
    assert_gradient([0.1; 3], |x| x.std(0), [0.0; 3]);
    let norm = |ord: f64| move |x: &Tensor| x.vector_norm_with(0, VectorNormOptions::new().ord(ord));
    for ord in [0.0, 0.5, 1.0, 2.0, 3.0, -1.0, INF, -INF] {
        assert_gradient([0.0; 2], norm(ord), [0.0; 2]);
    }
    assert_gradient([0.0, 2.0, -2.0], norm(0.5), [0.0, 2.0, -2.0]);
    assert_gradient([0.0, 2.0, -2.0], norm(-1.0), [0.0; 3]);
}

#[test]
fn sums_of_exponentials_take_infinities() -> Result<()> {
    let x = Tensor::new([[-INF, -INF], [INF, INF], [-INF, 1.0], [NAN, INF]]);
    let totals = Tensor::new([-INF, INF, 1.0, NAN]);
    assert_close(&x.logsumexp(1)?, &totals, 0.0);
    assert_close(&x.logcumsumexp(1)?.select(1, 1)?, &totals, 0.0);
    assert_close(&Tensor::zeros([0], DType::F32)?.logsumexp(0)?, &Tensor::new(-INF), 0.0);
    assert_gradient([-INF, -INF], |x| x.logsumexp(0), [0.0, 0.0]);
    assert_gradient([-INF, -INF, 900.0, 900.0], |x| x.logcumsumexp(0), [0.0, 0.0, 1.5, 0.5]);
    for large in [-1e300, -1e18, 1e18] {
        assert_gradient([large; 3], |x| x.logcumsumexp(0), [11.0 / 6.0, 5.0 / 6.0, 1.0 / 3.0]);
    }
    assert_gradient([-1e18, -1e18, 0.0, -1e18], |x| x.logcumsumexp(0), [1.5, 0.5, 2.0, 0.0]);
    Ok(())
}

#[test]
fn the_gradient_of_a_product_survives_underflow_and_overflow() {
    assert_gradient([1e-200, 1e-200], |x| x.prod(0)?.mul(1e200), [1.0, 1.0]);
    assert_gradient([0.0, 1e200, 1e200, 1e200], |x| x.cumprod(0), [INF, 0.0, 0.0, 0.0]);
    assert_gradient([2.0, 0.0, 1e200, 1e200], |x| x.cumprod(0), [1.0, INF, 0.0, 0.0]);
}

#[test]
fn refusals_name_their_cause() -> Result<()> {
    use ErrorKind::{DType as Type, Memory, Shape, Value};
    let (x, integers) = (Tensor::new([1.0, 2.0]), Tensor::new([1, -2]));
    let (empty, complex) = (Tensor::zeros([2, 0], DType::F32)?, Tensor::new([Complex::new(1.0, 2.0)]));
    assert_refused(empty.max_dim(1), Shape, &["max_dim", "dim 1", "empty"]);
    assert_refused(empty.median(..), Shape, &["median", "empty"]);
    assert_refused(empty.vector_norm_with(1, VectorNormOptions::new().ord(-1)), Shape, &["empty"]);
    assert_refused(complex.sort(0), Type, &["sort", "no order"]);
    assert_refused(integers.var(0), Type, &["var", "i32", "`to`"]);
    assert_refused(x.topk(3, 0), Value, &["topk", "3", "2 elements"]);
    assert_refused(x.kthvalue(0, 0), Value, &["kthvalue", "1 to 2"]);
    assert_refused(x.quantile(1.5, 0), Value, &["quantile", "1.5"]);
    assert_refused(x.trace(), Shape, &["trace", "matrix"]);
    assert_refused(empty.searchsorted(x.unsqueeze(0)?), Shape, &["searchsorted", "[1, 2]", "[2, 0]"]);
    assert_refused(integers.bincount(), Value, &["bincount", "-2"]);
    assert_refused(Tensor::new([u64::MAX]).bincount(), Memory, &["bincount"]);
    Ok(())
}

/// Arguments with no regard for what is valid.
struct Arbitrary(StdRng);

impl Arbitrary {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    fn flag(&mut self) -> bool {
        self.0.random()
    }

    fn dim(&mut self) -> i64 {
        self.pick(&[0, 0, 0, 0, -1, -1, -1, -1, 1, 1, -2, 2, -4, 64, i64::MIN, i64::MAX])
    }

    fn dims(&mut self) -> Vec<i64> {
        (0..self.pick(&[0, 1, 1, 1, 2])).map(|_| self.dim()).collect()
    }

    fn count(&mut self) -> usize {
        self.pick(&[0, 1, 1, 2, 3, 1 << 62, usize::MAX])
    }

    fn number(&mut self) -> f64 {
        self.pick(&[0.0, 0.0, 0.3, 0.5, 1.0, 1.0, 2.0, 3.0, -1.0, 1e300, -1e300, INF, -INF, NAN])
    }

    fn tensor(&mut self) -> Result<Tensor> {
        use DType::*;
        let shape: Vec<usize> = (0..self.pick(&[0, 1, 1, 2, 2, 3])).map(|_| self.pick(&[0, 1, 2, 2, 3])).collect();
        let dtype =
            self.pick(&[Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, ComplexF32, ComplexF64]);
        // Between the small and the huge lie counts of bins that would be granted, and fill the memory.
        let element = |number: f64| if dtype == U32 { number.clamp(0.0, 9.0) } else { number };
        let values: Vec<_> = (0..shape.iter().product()).map(|_| element(self.number())).collect();
        let x = self.pick(&Layout::ALL).of(&Tensor::from_vec(values, shape)?.to(dtype)?)?;
        Ok(if dtype != Bool && self.flag() { x.with_grad() } else { x })
    }
}

type Call = fn(&Tensor, &mut Arbitrary) -> Result<Tensor>;

const CALLS: &[Call] = &[
    |x, a| x.sum(a.dims()),
    |x, a| x.mean(keep(a.dims())),
    |x, a| x.nansum(a.dims()),
    |x, a| x.nanmean(a.dims()),
    |x, a| x.prod(a.dims()),
    |x, a| x.count_nonzero(a.dims()),
    |x, a| x.sum_to_size(a.dims()),
    |x, _| x.trace(),
    |x, a| x.all(a.dims()),
    |x, a| x.any(keep(a.dims())),
    |x, a| x.equal(&a.tensor()?).map(Tensor::new),
    |x, a| x.allclose_with(x, IscloseOptions::new().rtol(a.number())).map(Tensor::new),
    |x, a| x.max(a.dims()),
    |x, a| x.argmin(a.dims()),
    |x, a| Ok(x.min_dim(keep(a.dims()))?.0),
    |x, a| x.var_with(a.dims(), VarOptions::new().correction(a.number())),
    |x, a| Ok(x.std_mean(keep(a.dims()))?.0),
    |x, a| x.vector_norm_with(a.dims(), VectorNormOptions::new().ord(a.number())),
    |x, a| x.logsumexp(a.dims()),
    |x, a| x.cumsum(a.dim()),
    |x, a| x.cumprod(a.dim()),
    |x, a| x.copy()?.cumprod_(a.dim()),
    |x, a| x.logcumsumexp(a.dim()),
    |x, a| Ok(x.cummax(a.dim())?.0),
    |x, a| x.diff_with(a.dim(), DiffOptions::new().n(a.count())),
    |x, a| x.diff_with(a.dim(), DiffOptions::new().prepend(&a.tensor()?).append(x)),
    |x, a| Ok(x.sort_with(a.dim(), SortOptions::new().descending(a.flag()))?.0),
    |x, a| Ok(x.topk(a.count(), a.dim())?.0),
    |x, a| Ok(x.kthvalue(a.count(), a.dims())?.0),
    |x, a| x.median(a.dims()),
    |x, a| x.quantile(a.number(), a.dims()),
    |x, a| x.quantile(a.tensor()?.detach().real()?.sgn()?.abs()?, keep(a.dims())),
    |x, a| x.searchsorted(a.tensor()?),
    |x, a| x.searchsorted_with(a.number(), SearchsortedOptions::new().right(a.flag())),
    |x, a| x.searchsorted_with(x, SearchsortedOptions::new().sorter(&a.tensor()?)),
    |x, a| x.bincount_with(BincountOptions::new().minlength(a.count())),
    |x, a| x.bincount_with(BincountOptions::new().weights(&x.to(a.tensor()?.dtype())?)),
    |x, _| x.unique(),
    |x, a| x.unique_with(UniqueOptions::new().dim(a.dim())),
];

/// Where forward gives a tracked result, backward must give a gradient.
#[test]
fn arbitrary_arguments_give_a_result_or_an_error() {
    for (index, call) in CALLS.iter().enumerate() {
        let mut results = 0;
        for seed in 0..300 {
            let arbitrary = &mut Arbitrary(StdRng::seed_from_u64(seed));
            let x = arbitrary.tensor().unwrap();
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let Ok(y) = call(&x, arbitrary) else { return };
                results += 1;
                if y.requires_grad() {
                    let options = GradOptions::new().gradients([y.ones_like().unwrap()]).allow_unused(true);
                    grad_with([&y], [&x].into_iter().filter(|x| x.requires_grad()), options).unwrap();
                }
            }));
            if let Err(payload) = outcome {
                panic!("call {index} with seed {seed} on {x:?}: {}", panic_message(payload));
            }
        }
        assert!(results > 0, "call {index} is always refused");
    }
}

#[test]
fn the_extremes_of_long_rows_mind_infinities_and_nan_anywhere() -> Result<()> {
    for (dtype, len) in [(DType::F32, 150), (DType::F64, 83)] {
        let places = Tensor::eye(len, DType::Bool)?;
        for (odd, usual, extremes) in [
            (f64::NAN, 1.0, [f64::NAN; 2]),
            (f64::INFINITY, 1.0, [f64::INFINITY, 1.0]),
            (f64::NEG_INFINITY, -1.0, [-1.0, f64::NEG_INFINITY]),
            (-0.0, 1.0, [1.0, -0.0]),
            (-0.0, -1.0, [-0.0, -1.0]),
        ] {
            let rows = Tensor::full([len, len], usual, dtype)?.masked_fill(&places, odd)?;
            let found = [rows.max(1)?.to_vec::<f64>()?, rows.min(1)?.to_vec()?];
            assert_eq!(format!("{found:?}"), format!("{:?}", extremes.map(|extreme| vec![extreme; len])));
        }
    }
    Ok(())
}
