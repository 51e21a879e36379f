//! Fused norms.
//!
//! Statistics come from the sums of the values and of their squares, found in one pass. That loses digits if the mean
//! is far from zero, in which case a second pass takes the sums about the mean.

mod channels;
mod images;
mod rows;

use crate::math::Real;
use crate::{Cpu, arranged, with_real};
use wengert_core::backend::norm::{Norm, NormKernels, Statistics};
use wengert_core::{Array, Backend, DType, Layout, Result, dtype, ensure, shape, workspace};

impl NormKernels for Cpu {
    fn normalize(&self, norm: &Norm, inputs: &[Array]) -> Result<[Array; 3]> {
        check_input(norm, &inputs[0])?;
        let (wide, shape) = (dtype::widened(inputs[0].dtype()), norm.statistics_shape());
        let (layout, lanes) = arrangement(norm, &inputs[0]);
        let (x, mut y) = (arranged(&inputs[0], &layout, wide)?, Array::empty_as(layout, wide)?);
        let (weight, bias) = (by_channel(norm, &inputs[1], wide)?, by_channel(norm, &inputs[2], wide)?);
        let (mut mean, mut var) = (Array::empty(&shape, wide)?, Array::empty(&shape, wide)?);
        for (given, statistic) in inputs[3..].iter().zip([&mut mean, &mut var]) {
            self.copy(&given.view(given.layout().unsqueeze(1).unsqueeze(1)), statistic.target())?;
        }
        with_real!(wide, T => {
            let forward = Forward::<T> { norm, x: x.as_slice(), weight: weight.as_slice(), bias: bias.as_slice() };
            let (y, statistics) = (y.as_mut_slice(), (mean.as_mut_slice(), var.as_mut_slice()));
            if is_by_rows(norm) { forward.by_rows(y, statistics) } else { forward.by_channels(lanes, y, statistics) }
        });
        Ok([self.cast(&y, inputs[0].dtype())?, mean, var])
    }

    fn normalize_backward(&self, norm: &Norm, g: &Array, [x, weight, mean, var]: [&Array; 4]) -> Result<[Array; 3]> {
        check_input(norm, x)?;
        let (wide, (layout, lanes)) = (mean.dtype(), arrangement(norm, x));
        let (g, x) = (arranged(g, &layout, wide)?, arranged(x, &layout, wide)?);
        let (weight, mut of_x) = (by_channel(norm, weight, wide)?, Array::empty_as(layout, wide)?);
        let (mean, var) = (self.contiguous(mean, wide)?, self.contiguous(var, wide)?);
        let [of_weight, of_bias] = with_real!(wide, T => {
            let [g, x, weight, mean, var] = [&g, &x, &weight, &mean, &var].map(Array::as_slice::<T>);
            let (backward, of_x) = (Backward { norm, g, x, weight, mean, var }, of_x.as_mut_slice());
            if is_by_rows(norm) { backward.by_rows(of_x) } else { backward.by_channels(lanes, of_x) }
        })?;
        Ok([of_x, of_weight, of_bias])
    }
}

struct Forward<'a, T> {
    norm: &'a Norm,
    x: &'a [T],
    weight: &'a [T],
    bias: &'a [T],
}

struct Backward<'a, T> {
    norm: &'a Norm,
    g: &'a [T],
    x: &'a [T],
    weight: &'a [T],
    mean: &'a [T],
    var: &'a [T],
}

/// Refuses an `x` that does not have the norm's sizes, or whose per-channel tables would not fit in memory.
fn check_input(norm: &Norm, x: &Array) -> Result<()> {
    /// An upper bound on the bytes of one channel's sums and coefficients.
    const TABLES: usize = 128;
    let sizes = norm.sizes;
    ensure!(shape::checked_numel(&sizes)? == x.numel(), Shape, "shape {:?} is not of the sizes {sizes:?}", x.shape());
    if is_by_rows(norm) {
        return Ok(());
    }
    let samples = if sizes[3] == 1 { norm.statistics_shape()[0] } else { sizes[0] };
    workspace::check_room((samples * norm.channels()).saturating_mul(TABLES))
}

/// Whether `norm` is a layer or RMS norm.
fn is_by_rows(norm: &Norm) -> bool {
    matches!((norm.sizes, norm.statistics), ([_, 1, _, 1], Statistics::Sample | Statistics::AboutZero))
}

/// The layout in which to work on `x`, and how many channels are adjacent in it: all for channels-last, else one.
fn arrangement(norm: &Norm, x: &Array) -> (Layout, usize) {
    let (layout, last) = (x.layout(), x.ndim() - 1);
    match norm.sizes[3] {
        1 => (layout.to_contiguous(), norm.channels()),
        _ if layout.strides()[1] == 1 => (layout.move_dim(1, last).to_contiguous().move_dim(last, 1), norm.channels()),
        _ => (layout.to_contiguous(), 1),
    }
}

/// A weight or a bias with an element for each channel, in row-major order.
fn by_channel(norm: &Norm, parameter: &Array, dtype: DType) -> Result<Array> {
    match parameter.ndim() {
        0 => Cpu.copy_as(parameter, Layout::contiguous(&[norm.channels()])?, dtype),
        _ => Cpu.contiguous(parameter, dtype),
    }
}

/// A mean and a variance.
#[derive(Clone, Copy)]
struct Moments {
    mean: f64,
    var: f64,
}

impl Moments {
    /// The terms whose sums [`new`](Self::new) takes.
    #[inline(always)]
    fn terms<T: Real>(x: T, center: T) -> [T; 2] {
        [x - center, (x - center) * (x - center)]
    }

    #[inline(always)]
    fn new<T: Real>([sum, squares]: [f64; 2], count: usize, center: T) -> Self {
        let offset = sum / count as f64;
        let var = squares / count as f64 - offset * offset;
        Self { mean: wide(center) + offset, var: if var < 0.0 { 0.0 } else { var } }
    }

    /// Whether sums about zero are too inaccurate: they lost more than a bit or two to cancellation, or overflowed.
    #[inline(always)]
    fn need_centering(self) -> bool {
        self.mean * self.mean > 2.0 * self.var || !self.var.is_finite()
    }
}

#[inline(always)]
fn wide<T: Real>(value: T) -> f64 {
    value.to_scalar().to()
}

/// One over the standard deviation.
#[inline(always)]
fn inverse_deviation<T: Real>(var: T, eps: f64) -> T {
    (var + T::of(eps)).sqrt().recip()
}

#[inline(always)]
fn plus([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    [a + c, b + d]
}

/// The most terms that one accumulator takes before its sum is added to an `f64` total.
const DEPTH: usize = 64;

/// The two sums of `terms` over equally long slices.
#[inline(always)]
fn sums<T: Real>(a: &[T], b: &[T], c: &[T], terms: impl Fn(T, T, T) -> [T; 2]) -> [f64; 2] {
    const LANES: usize = 32;
    let mut totals = [0.0; 2];
    for start in (0..a.len()).step_by(DEPTH * LANES) {
        let block = start..a.len().min(start + DEPTH * LANES);
        let (a, b, c) = (&a[block.clone()], &b[block.clone()], &c[block]);
        let ((a, a_rest), (b, b_rest), (c, c_rest)) = (a.as_chunks(), b.as_chunks(), c.as_chunks());
        let mut lanes = [[T::zero(); LANES]; 2];
        for ((a, b), c) in a.iter().zip(b).zip(c) {
            add_terms(&mut lanes, [a, b, c].map(|chunk: &[T; LANES]| &chunk[..]), &terms);
        }
        // Without `black_box`, the optimiser would move the loop's accumulators out of registers to suit the code
        // below.
        let mut lanes = std::hint::black_box(lanes);
        add_terms(&mut lanes, [a_rest, b_rest, c_rest], &terms);
        totals = plus(totals, [total(lanes[0]), total(lanes[1])]);
    }
    totals
}

#[inline(always)]
fn add_terms<T: Real, const N: usize>(
    [first, second]: &mut [[T; N]; 2],
    [a, b, c]: [&[T]; 3],
    terms: &impl Fn(T, T, T) -> [T; 2],
) {
    for ((((first, second), &a), &b), &c) in first.iter_mut().zip(second).zip(a).zip(b).zip(c) {
        let terms = terms(a, b, c);
        (*first, *second) = (*first + terms[0], *second + terms[1]);
    }
}

#[inline(always)]
fn total<T: Real>(mut lanes: [T; 32]) -> f64 {
    for lane in 0..8 {
        lanes[lane] = (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 16] + lanes[lane + 24]);
    }
    wide(((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7])))
}
