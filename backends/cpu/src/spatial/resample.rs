//! Resampling: weighted sums of neighbours along one dim, in the array's own memory format.

use super::MemoryFormat;
use crate::math::Real;
use crate::scratch::Scratch;
use crate::simd::{self, vectorized};
use crate::tile::{self, Extent, Tile};
use crate::{pool, with_real};
use std::ops::Range;
use wengert_core::backend::spatial::{Band, BandRow};
use wengert_core::{Array, Result, Shape, workspace};

/// The terms in one partial sum. Summing in blocks keeps the rounding error of a long sum small.
const BLOCK: usize = 256;
/// The lanes that are summed together in registers.
const GROUP: usize = 16;
/// The most samples of a signal that are transposed at a time.
const WINDOW: usize = 256;

pub(super) fn resample(x: &Array, dim: usize, band: &Band) -> Result<Array> {
    let format = MemoryFormat(x.layout().to_dense().outer_to_inner());
    let mut shape = Shape::from(x.shape());
    shape[dim] = band.rows.len();
    let (x, mut out) = (format.arrange(x, x.dtype())?, format.empty(&shape, x.dtype())?);
    if out.numel() > 0 {
        let lanes = out.layout().strides()[dim] as usize;
        let (rows, taps) = (out.numel() / lanes, band.rows[band.rows.len() / 2].columns.len());
        with_real!(x.dtype(), T => {
            let weights = workspace::collect(band.weights.iter().map(|&weight| T::of(weight)))?;
            if band.rows.iter().any(|row| row.columns.len() > BLOCK) {
                pool::check_room_for_tasks(lanes, size_of::<T>())?;
            }
            let job = Job { x: x.as_slice(), len: x.shape()[dim], lanes, rows: &band.rows, weights: &weights };
            if lanes == 1 && job.gains_from_transposing() {
                let outputs = band.rows.len();
                let work = job.len + outputs * (taps + 2);
                pool::for_rows(rows / outputs, work, out.as_mut_slice(), |signals, out| job.transposing(signals, out));
                return Ok(out);
            }
            pool::for_rows(rows, (lanes + 4).saturating_mul(taps + 1), out.as_mut_slice(), |rows, out| match lanes {
                1 => job.numbers(rows, out),
                _ => job.vectors(rows, out),
            });
        });
    }
    Ok(out)
}

/// `x` has the shape `[signals, len, lanes]`, and is resampled along its middle dim.
struct Job<'a, T> {
    x: &'a [T],
    len: usize,
    lanes: usize,
    rows: &'a [BandRow],
    weights: &'a [T],
}

impl<T: Real> Job<'_, T> {
    /// The samples, their weights and the divisor for each of `outputs`, which are indices across all the signals.
    #[inline(always)]
    fn terms(&self, outputs: Range<usize>) -> impl Iterator<Item = (&[T], &[T], T)> {
        let (mut signal, mut next) = (outputs.start / self.rows.len(), outputs.start % self.rows.len());
        outputs.map(move |_| {
            let BandRow { ref columns, weights, divisor } = self.rows[next];
            let samples = &self.x[(signal * self.len + columns.start) * self.lanes..][..columns.len() * self.lanes];
            (signal, next) = if next + 1 == self.rows.len() { (signal + 1, 0) } else { (signal, next + 1) };
            (samples, &self.weights[weights..][..columns.len()], T::of(divisor))
        })
    }

    fn numbers(&self, outputs: Range<usize>, out: &mut [T]) {
        for (out, (samples, weights, divisor)) in out.iter_mut().zip(self.terms(outputs)) {
            let sum = if samples.len() < simd::LANES {
                samples.iter().zip(weights).fold(T::zero(), |sum, (&sample, &weight)| sum + sample * weight)
            } else {
                vectorized!(simd::sum([samples, weights], |[sample, weight]| sample * weight))
            };
            *out = sum / divisor;
        }
    }

    /// Whether there are enough signals to fill the lanes of a vector, and their sums are short and use most samples.
    fn gains_from_transposing(&self) -> bool {
        let taps = self.rows.iter().map(|row| row.columns.len());
        (self.len > 0 && self.x.len() / self.len >= GROUP / 2)
            && taps.clone().all(|taps| taps < simd::LANES)
            && self.len <= 4 * taps.sum::<usize>()
    }

    /// As [`numbers`](Self::numbers) for whole signals. Each group of them is transposed, to be summed as vectors.
    fn transposing(&self, signals: Range<usize>, out: &mut [T]) {
        let (mut samples, mut sums) = (Scratch::<T>::new(WINDOW * GROUP), Scratch::<T>::new(WINDOW * GROUP));
        // The lanes that a last, smaller group leaves unused could hold subnormal numbers, which are slow.
        samples.fill(T::zero());
        let tile = |start: *const T, stride: usize| Tile {
            start: start.cast_mut().cast(),
            dtype: T::DTYPE,
            row_stride: stride as isize,
            col_stride: 1,
        };
        let outputs = self.rows.len();
        for (signal, out) in signals.step_by(GROUP).zip(out.chunks_mut(GROUP * outputs)) {
            let (count, mut done) = (out.len() / outputs, 0);
            let x = &self.x[signal * self.len..][..count * self.len];
            while done < outputs {
                let (rows, first) = (&self.rows[done..outputs.min(done + WINDOW)], self.rows[done].columns.start);
                let rows = &rows[..rows.partition_point(|row| row.columns.end <= first + WINDOW).max(1)];
                let window = &x[..self.len][first..rows[rows.len() - 1].columns.end];
                assert!(window.len() <= WINDOW, "the spans of a band ascend");
                let from = tile(x[first..].as_ptr(), self.len).transposed();
                // SAFETY: the window lies within each of the signals, and fits the scratch memory.
                unsafe {
                    tile::copy(tile(samples.as_mut_ptr(), GROUP), from, Extent { rows: window.len(), cols: count })
                };
                let (samples, vectors) = (&*samples, sums.as_chunks_mut::<GROUP>().0);
                vectorized! {
                    for (sums, BandRow { columns, weights, divisor }) in vectors.iter_mut().zip(rows) {
                        let weights = &self.weights[*weights..][..columns.len()];
                        *sums = weighted_sums(&samples[(columns.start - first) * GROUP..], GROUP, weights);
                        divide(sums, T::of(*divisor));
                    }
                }
                let (to, from) = (tile(out[done..].as_mut_ptr(), outputs), tile(sums.as_ptr(), GROUP).transposed());
                // SAFETY: these outputs lie within each of the signals.
                unsafe { tile::copy(to, from, Extent { rows: count, cols: rows.len() }) };
                done += rows.len();
            }
        }
    }

    fn vectors(&self, outputs: Range<usize>, out: &mut [T]) {
        let mut block = Vec::new();
        vectorized! {
            for (out, (samples, weights, divisor)) in out.chunks_exact_mut(self.lanes).zip(self.terms(outputs)) {
                weigh(out, samples, &weights[..weights.len().min(BLOCK)]);
                for (number, weights) in weights.chunks(BLOCK).enumerate().skip(1) {
                    block.resize(self.lanes, T::zero());
                    weigh(&mut block, &samples[number * BLOCK * self.lanes..], weights);
                    out.iter_mut().zip(&block).for_each(|(out, &sum)| *out += sum);
                }
                divide(out, divisor);
            }
        }
    }
}

#[inline(always)]
fn divide<T: Real>(sums: &mut [T], divisor: T) {
    if divisor != T::one() {
        for sum in sums {
            *sum /= divisor;
        }
    }
}

/// Sets `sums` to the sum of the first vectors of `samples`, each times its weight.
#[inline(always)]
fn weigh<T: Real>(sums: &mut [T], samples: &[T], weights: &[T]) {
    let lanes = sums.len();
    if weights.is_empty() {
        return sums.fill(T::zero());
    }
    if lanes < GROUP {
        for (lane, sum) in sums.iter_mut().enumerate() {
            [*sum] = weighted_sums(&samples[lane..], lanes, weights);
        }
        return;
    }
    // The last group may overlap the one before it.
    for first in (0..lanes).step_by(GROUP) {
        let first = first.min(lanes - GROUP);
        sums[first..][..GROUP].copy_from_slice(&weighted_sums::<T, GROUP>(&samples[first..], lanes, weights));
    }
}

/// The sum of vectors of `N` samples that start `stride` apart, each times its weight.
#[inline(always)]
fn weighted_sums<T: Real, const N: usize>(samples: &[T], stride: usize, weights: &[T]) -> [T; N] {
    let mut sums = [T::zero(); N];
    for (number, &weight) in weights.iter().enumerate() {
        let vector: &[T; N] = samples[number * stride..].first_chunk().expect("a span lies within its signal");
        for (sum, &value) in sums.iter_mut().zip(vector) {
            *sum += value * weight;
        }
    }
    sums
}
