//! Scans. Floats accumulate in double precision, so that a long sum does not stop growing.

use crate::lanes::Lanes;
use crate::number::{self, Number, with_reduction};
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Complex, DType, Element, Result, dtype};

/// Calls `$kernel::<T, Wide>`, where `T` stores the accumulator dtype and `Wide` is the type of the running total.
macro_rules! call_wide {
    ($dtype:expr, $kernel:ident $arguments:tt) => {
        match $dtype {
            DType::Bool => $kernel::<u8, u8> $arguments,
            DType::I64 => $kernel::<i64, i64> $arguments,
            DType::U64 => $kernel::<u64, u64> $arguments,
            DType::F32 => $kernel::<f32, f64> $arguments,
            DType::F64 => $kernel::<f64, f64> $arguments,
            DType::ComplexF32 => $kernel::<Complex<f32>, Complex<f64>> $arguments,
            _ => $kernel::<Complex<f64>, Complex<f64>> $arguments,
        }
    };
}

pub(crate) fn scan(reduction: Reduction, x: &Array, dim: usize, dtype: DType) -> Result<Array> {
    fn run<T: Number, Wide: Number>(reduction: Reduction, lanes: &Lanes, backward: bool, out: &mut Array) {
        lanes.fill::<T>(out, 8, |lane, out| {
            read(lanes.get(lane), backward, out);
            with_reduction!(reduction, Wide, combine => accumulate(out, |total, _, x| combine(total, x)));
        });
    }

    let compute = dtype::accumulator(dtype);
    let (lanes, backward) = lanes_in_memory_order(x, dim, compute)?;
    let mut out = lanes.output(lanes.len, compute)?;
    call_wide!(compute, run(number::on_stored(reduction, compute), &lanes, backward, &mut out));
    lanes.restore(out, dtype)
}

/// The lanes of `x`, and whether they are to be read backward. The gradient of a scan runs over a reversed view, which
/// then needs no copy.
fn lanes_in_memory_order(x: &Array, dim: usize, dtype: DType) -> Result<(Lanes, bool)> {
    match x.layout().axes().nth(dim) {
        Some((len @ 1.., ..0)) => Ok((Lanes::new(&x.view(x.layout().slice(dim, len - 1, len, -1)), dim, dtype)?, true)),
        _ => Ok((Lanes::new(x, dim, dtype)?, false)),
    }
}

fn read<T: Copy>(lane: &[T], backward: bool, out: &mut [T]) {
    if backward {
        out.iter_mut().zip(lane.iter().rev()).for_each(|(out, &x)| *out = x);
    } else {
        out.copy_from_slice(lane);
    }
}

pub(crate) fn recurrence(terms: &Array, links: &Array, dim: usize) -> Result<Array> {
    fn run<T: Number, Wide: Number>(terms: &(Lanes, bool), links: &(Lanes, bool), out: &mut Array) {
        terms.0.fill::<T>(out, 8, |lane, out| {
            let (links, backward) = (links.0.get::<T>(lane), links.1);
            read(terms.0.get(lane), terms.1, out);
            accumulate(out, |total: Wide, step, term| {
                let link = links[if backward { links.len() - 1 - step } else { step }];
                if link == T::default() { term } else { total.times(convert(link)).plus(term) }
            });
        });
    }

    let compute = dtype::accumulator(terms.dtype());
    let (own, links) = (lanes_in_memory_order(terms, dim, compute)?, lanes_in_memory_order(links, dim, compute)?);
    let lanes = &own.0;
    let mut out = lanes.output(lanes.len, compute)?;
    call_wide!(compute, run(&own, &links, &mut out));
    lanes.restore(out, terms.dtype())
}

pub(crate) fn log_scan(x: &Array, dim: usize) -> Result<Array> {
    fn run<T: Number, Wide: Number>(lanes: &Lanes, out: &mut Array, add: fn(Wide, Wide) -> Wide) {
        lanes.fill::<T>(out, 64, |lane, out| {
            read(lanes.get(lane), false, out);
            accumulate(out, |total, _, x| add(total, x));
        });
    }

    let lanes = Lanes::new(x, dim, x.dtype())?;
    let mut out = lanes.output(lanes.len, x.dtype())?;
    match x.dtype() {
        DType::F32 => run::<f32, _>(&lanes, &mut out, add_logarithms),
        DType::F64 => run::<f64, _>(&lanes, &mut out, add_logarithms),
        DType::ComplexF32 => run::<Complex<f32>, _>(&lanes, &mut out, add_complex_logarithms),
        _ => run::<Complex<f64>, _>(&lanes, &mut out, add_complex_logarithms),
    }
    lanes.restore(out, x.dtype())
}

/// Scans `lane` in place. `next` takes the total, the number of earlier steps, and the next element.
#[inline(always)]
fn accumulate<T: Number, Wide: Number>(lane: &mut [T], next: impl Fn(Wide, usize, Wide) -> Wide) {
    let mut total = convert(lane[0]);
    for (step, x) in lane[1..].iter_mut().enumerate() {
        total = next(total, step, convert(*x));
        *x = convert(total);
    }
}

#[inline(always)]
fn convert<T: Element>(x: impl Element) -> T {
    x.to_scalar().to()
}

fn add_logarithms(a: f64, b: f64) -> f64 {
    let (low, high) = (a.lesser(b), a.greater(b));
    if high.is_infinite() { high } else { high + (low - high).exp().ln_1p() }
}

fn add_complex_logarithms(a: Complex<f64>, b: Complex<f64>) -> Complex<f64> {
    let (low, high) = if a.re < b.re { (a, b) } else { (b, a) };
    crate::pointwise::log_add_exp(high, low)
}
