//! The maxima of windows, and the way back for their gradients.
//!
//! Memory is seen as images of pixels that each hold `lanes` values: all the channels if they are last, and else one,
//! with each channel an image of its own.

use super::Nesting;
use super::sweep::Sweep;
use crate::number::{self, Number};
use crate::simd::vectorized;
use crate::{Cpu, pool};
use std::ops::Range;
use wengert_core::backend::spatial::Window;
use wengert_core::{Array, Backend, DType, Result, Shape};

/// Evaluates `$body` with `$T` naming the accumulator of a real number.
macro_rules! with_ordered {
    ($dtype:expr, $T:ident => $body:expr) => {
        wengert_core::with_element!($dtype, [I64, U64, F32, F64], $T => $body, else unreachable!("a real number"))
    };
}

/// The nesting in which to work on `x`, and the lanes of a pixel in it.
fn arrangement(x: &Array) -> (Nesting, usize) {
    if x.layout().strides()[1] != 1 {
        (Nesting::row_major(x.ndim()), 1)
    } else {
        (Nesting::channels_last(x.ndim()), x.shape()[1])
    }
}

pub(super) fn pool(x: &Array, windows: &[Vec<Window>]) -> Result<[Array; 2]> {
    let ((nesting, lanes), wide) = (arrangement(x), number::accumulator(x.dtype()));
    let shape: Shape = x.shape()[..2].iter().copied().chain(windows.iter().map(Vec::len)).collect();
    let (mut values, mut positions) = (nesting.empty(&shape, wide)?, nesting.empty(&shape, DType::I64)?);
    if values.numel() > 0 {
        let (input, sweep) = (nesting.arrange(x, wide)?, Sweep::new(windows, &x.shape()[2..], &[]));
        let taps: usize = windows.iter().map(|windows| windows[windows.len() / 2].len).product();
        let places = values.numel() / lanes;
        with_ordered!(wide, T => {
            let out = (values.as_mut_slice::<T>(), positions.as_mut_slice());
            pool::for_rows(places, 2 * lanes * taps, out, |places, out| match lanes {
                1 => single_maxima(&sweep, places, input.as_slice(), out),
                _ => lane_maxima(&sweep, places, lanes, input.as_slice(), out),
            });
        });
    }
    Ok([Cpu.cast(&values, x.dtype())?, positions])
}

#[inline(always)]
fn challenge<T: Number>(best: &mut T, position: &mut i64, value: T, pixel: usize) {
    let wins = best.is_below(value) | value.is_not_a_number();
    *best = std::hint::select_unpredictable(wins, value, *best);
    *position = std::hint::select_unpredictable(wins, pixel as i64, *position);
}

fn single_maxima<T: Number>(sweep: &Sweep, places: Range<usize>, x: &[T], (values, positions): (&mut [T], &mut [i64])) {
    for ((place, value), position) in sweep.over(places).zip(values).zip(positions) {
        let (image, first) = (&x[place.origin..], sweep.first(place));
        let (mut best, mut at) = (image[first], first as i64);
        for line in sweep.lines(place) {
            for pixel in (0..line.len).map(|step| line.start + step * line.step) {
                challenge(&mut best, &mut at, image[pixel], pixel);
            }
        }
        (*value, *position) = (best, at);
    }
}

fn lane_maxima<T: Number>(sweep: &Sweep, places: Range<usize>, lanes: usize, x: &[T], out: (&mut [T], &mut [i64])) {
    let out = out.0.chunks_exact_mut(lanes).zip(out.1.chunks_exact_mut(lanes));
    vectorized! {
        for (place, (values, positions)) in sweep.over(places).zip(out) {
            let (image, first) = (&x[place.origin * lanes..], sweep.first(place));
            values.copy_from_slice(&image[first * lanes..][..lanes]);
            positions.fill(first as i64);
            for line in sweep.lines(place) {
                for pixel in (0..line.len).map(|step| line.start + step * line.step).filter(|&pixel| pixel != first) {
                    for ((best, at), &value) in values.iter_mut().zip(&mut *positions).zip(&image[pixel * lanes..]) {
                        challenge(best, at, value, pixel);
                    }
                }
            }
        }
    }
}

pub(super) fn unpool(values: &Array, positions: &Array, shape: &[usize]) -> Result<Array> {
    let ((nesting, lanes), wide) = (arrangement(positions), number::accumulator(values.dtype()));
    let mut out = nesting.empty(shape, wide)?;
    if out.numel() > 0 {
        let (values, positions) = (nesting.arrange(values, wide)?, nesting.arrange(positions, DType::I64)?);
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

fn spread<T: Number>(values: &[T], positions: &[i64], lanes: usize, image: &mut [T]) {
    image.fill(T::default());
    for (values, positions) in values.chunks_exact(lanes).zip(positions.chunks_exact(lanes)) {
        for (lane, (&value, &pixel)) in values.iter().zip(positions).enumerate() {
            let sum = &mut image[pixel as usize * lanes + lane];
            *sum = sum.plus(value);
        }
    }
}
