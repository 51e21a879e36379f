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
    fn run<T: Number, Wide: Number>(reduction: Reduction, lanes: &Lanes, out: &mut Array) {
        lanes.fill::<T>(out, 8, |lane, out| {
            with_reduction!(reduction, Wide, combine => accumulate(lanes.get(lane), out, |total, _, x| combine(total, x)));
        });
    }

    let compute = dtype::accumulator(dtype);
    let lanes = Lanes::new(x, dim, compute)?;
    let mut out = lanes.output(lanes.len, compute)?;
    call_wide!(compute, run(number::on_stored(reduction, compute), &lanes, &mut out));
    lanes.restore(out, dtype)
}

pub(crate) fn recurrence(terms: &Array, links: &Array, dim: usize) -> Result<Array> {
    fn run<T: Number, Wide: Number>(terms: &Lanes, links: &Lanes, out: &mut Array) {
        terms.fill::<T>(out, 8, |lane, out| {
            let links = links.get::<T>(lane);
            accumulate(terms.get(lane), out, |total: Wide, step, term| {
                if links[step] == T::default() { term } else { total.times(convert(links[step])).plus(term) }
            });
        });
    }

    let compute = dtype::accumulator(terms.dtype());
    let (lanes, links) = (Lanes::new(terms, dim, compute)?, Lanes::new(links, dim, compute)?);
    let mut out = lanes.output(lanes.len, compute)?;
    call_wide!(compute, run(&lanes, &links, &mut out));
    lanes.restore(out, terms.dtype())
}

pub(crate) fn log_scan(x: &Array, dim: usize) -> Result<Array> {
    fn run<T: Number, Wide: Number>(lanes: &Lanes, out: &mut Array, add: fn(Wide, Wide) -> Wide) {
        lanes.fill::<T>(out, 64, |lane, out| accumulate(lanes.get(lane), out, |total, _, x| add(total, x)));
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

/// Starts from the first element. `next` takes the total, the number of earlier steps, and the next element.
#[inline(always)]
fn accumulate<T: Number, Wide: Number>(lane: &[T], out: &mut [T], next: impl Fn(Wide, usize, Wide) -> Wide) {
    let mut total = convert(lane[0]);
    out[0] = lane[0];
    for (step, (out, &x)) in out[1..].iter_mut().zip(&lane[1..]).enumerate() {
        total = next(total, step, convert(x));
        *out = convert(total);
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
