//! Running sums, products and extrema.

use crate::lanes::Lanes;
use crate::number::{self, Number, with_reduction};
use crate::pool;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Complex, DType, Result};

/// Floats run in double precision, so that a long sum does not stall.
pub(crate) fn scan(reduction: Reduction, x: &Array, dim: usize, dtype: DType) -> Result<Array> {
    let compute = number::accumulator(dtype);
    let lanes = Lanes::new(x, dim, compute)?;
    let mut out = lanes.output(lanes.len, compute)?;
    let reduction = number::on_stored(reduction, compute);
    match compute {
        DType::Bool => run::<u8, u8>(reduction, &lanes, &mut out),
        DType::I64 => run::<i64, i64>(reduction, &lanes, &mut out),
        DType::U64 => run::<u64, u64>(reduction, &lanes, &mut out),
        DType::F32 => run::<f32, f64>(reduction, &lanes, &mut out),
        DType::F64 => run::<f64, f64>(reduction, &lanes, &mut out),
        DType::ComplexF32 => run::<Complex<f32>, Complex<f64>>(reduction, &lanes, &mut out),
        _ => run::<Complex<f64>, Complex<f64>>(reduction, &lanes, &mut out),
    }
    lanes.restore(out, dtype)
}

fn run<T: Number, Wide: Number>(reduction: Reduction, lanes: &Lanes, out: &mut Array) {
    if lanes.len == 0 {
        return;
    }
    pool::for_rows(lanes.count, 8 * lanes.len, out.as_mut_slice::<T>(), |rows, out| {
        for (row, out) in rows.zip(out.chunks_exact_mut(lanes.len)) {
            let lane = lanes.get::<T>(row);
            let mut running: Wide = lane[0].to_scalar().to();
            out[0] = lane[0];
            with_reduction!(reduction, Wide, combine => {
                for (out, value) in out.iter_mut().zip(lane).skip(1) {
                    running = combine(running, value.to_scalar().to());
                    *out = running.to_scalar().to();
                }
            });
        }
    });
}
