//! Max pooling and its backward pass.
//!
//! Memory is seen as images whose pixels hold `lanes` values. In channels-last memory a pixel holds all the channels;
//! otherwise it holds one value, and each channel is its own image.

use super::MemoryFormat;
use super::sweep::Sweep;
use crate::number::{Number, with_ordered};
use crate::simd::vectorized;
use crate::{Cpu, pool};
use std::hint::select_unpredictable;
use std::ops::Range;
use wengert_core::backend::spatial::Window;
use wengert_core::{Array, Backend, DType, Element, Result, Shape, dtype};

/// The memory format in which to work on `x`, and the lanes of a pixel in that format. Channels that fill a vector
/// repay a transposition.
fn arrangement(x: &Array) -> (MemoryFormat, usize) {
    if x.layout().strides()[1] != 1 && x.shape()[1] < 16 {
        (MemoryFormat::row_major(x.ndim()), 1)
    } else {
        (MemoryFormat::channels_last(x.ndim()), x.shape()[1])
    }
}

pub(super) fn pool(x: &Array, windows: &[Vec<Window>]) -> Result<[Array; 2]> {
    let ((format, lanes), wide) = (arrangement(x), dtype::widened(x.dtype()));
    let shape: Shape = x.shape()[..2].iter().copied().chain(windows.iter().map(Vec::len)).collect();
    let (mut values, mut positions) = (format.empty(&shape, wide)?, format.empty(&shape, DType::U32)?);
    if values.numel() > 0 {
        let (input, last) = (format.arrange(x, wide)?, windows.len() - 1);
        let rows = Sweep::new(&windows[..last], &x.shape()[2..2 + last], &[]);
        let pool = &Pool { rows, columns: &windows[last], width: x.shape()[2 + last], lanes };
        let taps: usize = windows.iter().map(|windows| windows[windows.len() / 2].len).product();
        let row = lanes * pool.columns.len();
        with_ordered!(wide, T => {
            let (x, out) = (input.as_slice::<T>(), (values.as_mut_slice(), positions.as_mut_slice()));
            pool::for_rows(out.0.len() / row, row.saturating_mul(2 * taps), out, |rows, out| {
                // The constant conditions keep the vector loops of the other dtypes out of the build.
                if const { matches!(T::DTYPE, DType::F32) } && lanes >= 16 {
                    vectorized!(pool.maxima::<T, 16>(rows, x, out))
                } else if const { matches!(T::DTYPE, DType::F32 | DType::F64) } && lanes >= 4 {
                    vectorized!(pool.maxima::<T, 4>(rows, x, out))
                } else {
                    pool.maxima::<T, 1>(rows, x, out)
                }
            });
        });
    }
    Ok([Cpu.cast(&values, x.dtype())?, positions])
}

struct Pool<'a> {
    /// The windows along all spatial dims but the last. A "pixel" of this sweep is a row of the input.
    rows: Sweep<'a>,
    columns: &'a [Window],
    /// The pixels in a row of the input.
    width: usize,
    lanes: usize,
}

impl Pool<'_> {
    /// Fills some rows of the result, `N` lanes at a time. The last `N` may overlap those before them.
    #[inline(always)]
    fn maxima<T: Number, const N: usize>(&self, rows: Range<usize>, x: &[T], out: (&mut [T], &mut [u32])) {
        let (lanes, mut starts) = (self.lanes, Vec::new());
        let mut out = out.0.chunks_exact_mut(lanes).zip(out.1.chunks_exact_mut(lanes));
        for place in self.rows.over(rows) {
            starts.clear();
            for line in self.rows.lines(place) {
                starts.extend((0..line.len).map(|step| (line.start + step * line.step) * self.width));
            }
            let image = &x[place.origin * self.width * lanes..];
            for (column, (values, positions)) in self.columns.iter().zip(&mut out) {
                let mut next = 0;
                while next < lanes {
                    let lane = next.min(lanes - N);
                    let (best, at) = maximum::<T, N>(&image[lane..], lanes, &starts, column);
                    values[lane..lane + N].copy_from_slice(&best);
                    positions[lane..lane + N].copy_from_slice(&at);
                    next += N;
                }
            }
        }
    }
}

/// The greatest values of `N` lanes, and their pixels, over `column` of the rows that begin at `starts`.
#[inline(always)]
fn maximum<T: Number, const N: usize>(
    image: &[T],
    lanes: usize,
    starts: &[usize],
    column: &Window,
) -> ([T; N], [u32; N]) {
    let read = |pixel: usize| *image[pixel * lanes..].first_chunk::<N>().expect("a window lies within its image");
    let first = starts[0] + column.start;
    let (mut best, mut at, mut skipped) = (read(first), [first as u32; N], 1);
    for start in starts {
        for step in std::mem::take(&mut skipped)..column.len {
            let pixel = start + column.start + step * column.step;
            let values = read(pixel);
            for lane in 0..N {
                let wins = best[lane].is_below(values[lane]) | values[lane].is_not_a_number();
                best[lane] = select_unpredictable(wins, values[lane], best[lane]);
                at[lane] = select_unpredictable(wins, pixel as u32, at[lane]);
            }
        }
    }
    (best, at)
}

pub(super) fn unpool(values: &Array, positions: &Array, shape: &[usize]) -> Result<Array> {
    let ((format, lanes), wide) = (arrangement(positions), dtype::widened(values.dtype()));
    let mut out = format.empty(shape, wide)?;
    if out.numel() > 0 {
        let (values, positions) = (format.arrange(values, wide)?, format.arrange(positions, DType::U32)?);
        let images = shape[0] * shape[1] / lanes;
        let (pooled, len) = (values.numel() / images, out.numel() / images);
        with_ordered!(wide, T => pool::for_rows(images, len + 4 * pooled, out.as_mut_slice::<T>(), |images, out| {
            for (image, out) in images.zip(out.chunks_exact_mut(len)) {
                let own = image * pooled..(image + 1) * pooled;
                spread(&values.as_slice()[own.clone()], &positions.as_slice()[own], lanes, out);
            }
        }));
    }
    Cpu.cast(&out, values.dtype())
}

fn spread<T: Number>(values: &[T], positions: &[u32], lanes: usize, image: &mut [T]) {
    image.fill(T::default());
    for (values, positions) in values.chunks_exact(lanes).zip(positions.chunks_exact(lanes)) {
        for (lane, (&value, &pixel)) in values.iter().zip(positions).enumerate() {
            let sum = &mut image[pixel as usize * lanes + lane];
            *sum = sum.plus(value);
        }
    }
}
