//! Sums and maps with parameters for each channel, in row-major and in channels-last memory.

use super::{DEPTH, plus, sums, wide};
use crate::math::Real;
use crate::pool;
use crate::simd::vectorized;
use wengert_core::backend::norm::Norm;

/// Pixels are put side by side until a line has this many values, so that few channels still make long loops.
const LINE: usize = 256;

/// Memory seen as images whose pixels hold `lanes` values. In channels-last memory a pixel holds all the channels;
/// otherwise it holds one value, and each channel is its own image. Successive images take `lanes` entries each from a
/// table of parameters, wrapping around at its end.
pub(super) struct Images {
    pixels: usize,
    lanes: usize,
    /// The number of values in a line, which is a whole number of pixels.
    line: usize,
}

impl Images {
    pub(super) fn new(norm: &Norm, lanes: usize) -> Self {
        let [samples, _, _, positions] = norm.sizes;
        let one_image = lanes == norm.channels() && norm.statistics_shape()[0] == 1;
        let pixels = if one_image { samples * positions } else { positions };
        // Filling a line of parameters should cost far less than using it.
        let side_by_side = LINE.div_ceil(lanes).next_power_of_two().min(pixels.div_ceil(8).next_power_of_two());
        Self { pixels, lanes, line: lanes * side_by_side }
    }

    /// The entries of `table` that belong to an image.
    #[inline(always)]
    fn entries<'a, E>(&self, image: usize, table: &'a [E]) -> &'a [E] {
        &table[image * self.lanes % table.len()..][..self.lanes]
    }

    /// Fills `line` by repeating the `value` of each of `entries`.
    #[inline(always)]
    fn fill_line<T: Copy, E>(&self, line: &mut Vec<T>, entries: &[E], value: impl Fn(&E) -> T) {
        line.clear();
        line.extend(entries.iter().map(value));
        while line.len() < self.line {
            line.extend_from_within(..);
        }
    }

    /// For each entry of `table`, the two sums of `terms(a, b, entry)` over the elements that it belongs to.
    pub(super) fn sums<T: Real>(
        &self,
        [a, b]: [&[T]; 2],
        table: &[T],
        terms: impl Fn(T, T, T) -> [T; 2] + Copy + Sync,
    ) -> Vec<[f64; 2]> {
        let (len, block) = (self.pixels * self.lanes, DEPTH * if self.lanes == 1 { LINE } else { self.line });
        let (blocks, images) = (len.div_ceil(block), a.len() / len);
        let mut parts = vec![[0.0; 2]; images * blocks * self.lanes];
        pool::for_rows(images * blocks, 2 * block.min(len), parts.as_mut_slice(), |numbers, parts| {
            let (mut centers, mut lines) = (Vec::new(), Vec::new());
            vectorized! {
                for (number, parts) in numbers.zip(parts.chunks_exact_mut(self.lanes)) {
                    let (image, start) = (number / blocks, number % blocks * block);
                    let span = image * len + start..image * len + len.min(start + block);
                    let (a, b) = (&a[span.clone()], &b[span]);
                    match self.entries(image, table) {
                        &[center] => parts[0] = sums(a, b, a, |a, b, _| terms(a, b, center)),
                        entries => {
                            self.fill_line(&mut centers, entries, |&center| center);
                            sum_lines([a, b], &centers, &mut lines, parts, terms);
                        }
                    }
                }
            }
        });
        let mut totals = vec![[0.0; 2]; table.len()];
        for (image, parts) in parts.chunks_exact(blocks * self.lanes).enumerate() {
            let totals = &mut totals[image * self.lanes % table.len()..][..self.lanes];
            for parts in parts.chunks_exact(self.lanes) {
                totals.iter_mut().zip(parts).for_each(|(total, &part)| *total = plus(*total, part));
            }
        }
        totals
    }

    /// Sets each element of `out` to `function(a, b, entry)`.
    pub(super) fn map<T: Real, const N: usize>(
        &self,
        [a, b]: [&[T]; 2],
        table: &[[T; N]],
        out: &mut [T],
        function: impl Fn(T, T, [T; N]) -> T + Copy + Sync,
    ) {
        pool::for_rows(out.len() / self.lanes, 2 * self.lanes, out, |mut pixels, mut rest| {
            let mut lines = [const { Vec::new() }; N];
            vectorized! {
                for image in pixels.start / self.pixels..pixels.end.div_ceil(self.pixels) {
                    let end = pixels.end.min((image + 1) * self.pixels);
                    let span = std::mem::replace(&mut pixels.start, end) * self.lanes..end * self.lanes;
                    let out = rest.split_off_mut(..span.len()).expect("the images cover the range");
                    let (a, b, entries) = (&a[span.clone()], &b[span], self.entries(image, table));
                    if let &[entry] = entries {
                        map_line(out, a, b, function, |_| entry);
                        continue;
                    }
                    for (which, line) in lines.iter_mut().enumerate() {
                        self.fill_line(line, entries, |entry| entry[which]);
                    }
                    for ((out, a), b) in out.chunks_mut(self.line).zip(a.chunks(self.line)).zip(b.chunks(self.line)) {
                        let lines: [&[T]; N] = std::array::from_fn(|which| &lines[which][..out.len()]);
                        map_line(out, a, b, function, |at| std::array::from_fn(|which| lines[which][at]));
                    }
                }
            }
        });
    }
}

#[inline(always)]
fn map_line<T: Real, E>(out: &mut [T], a: &[T], b: &[T], function: impl Fn(T, T, E) -> T, entry: impl Fn(usize) -> E) {
    let (a, b) = (&a[..out.len()], &b[..out.len()]);
    for at in 0..out.len() {
        out[at] = function(a[at], b[at], entry(at));
    }
}

/// Adds the two sums of `terms` over each lane to `totals`. `lines` is scratch memory.
#[inline(always)]
fn sum_lines<T: Real>(
    [a, b]: [&[T]; 2],
    centers: &[T],
    lines: &mut Vec<T>,
    totals: &mut [[f64; 2]],
    terms: impl Fn(T, T, T) -> [T; 2] + Copy,
) {
    let line = centers.len();
    lines.clear();
    lines.resize(2 * line, T::zero());
    let ((first, second), whole) = (lines.split_at_mut(line), a.len() / (4 * line) * (4 * line));
    for start in (0..whole).step_by(4 * line) {
        add_lines::<T, 4>(first, second, &a[start..], &b[start..], centers, terms);
    }
    for (a, b) in a[whole..].chunks(line).zip(b[whole..].chunks(line)) {
        add_lines::<T, 1>(&mut first[..a.len()], second, a, b, centers, terms);
    }
    for (first, second) in first.chunks_exact(totals.len()).zip(second.chunks_exact(totals.len())) {
        for ((total, &first), &second) in totals.iter_mut().zip(first).zip(second) {
            *total = plus(*total, [wide(first), wide(second)]);
        }
    }
}

/// Adds the terms of the first `N` lines of `a` and `b`. Taking several lines at once saves loads and stores of the
/// sums.
#[inline(always)]
fn add_lines<T: Real, const N: usize>(
    first: &mut [T],
    second: &mut [T],
    a: &[T],
    b: &[T],
    centers: &[T],
    terms: impl Fn(T, T, T) -> [T; 2],
) {
    let len = first.len();
    let lines: [_; N] = std::array::from_fn(|line| (&a[line * len..][..len], &b[line * len..][..len]));
    let (second, centers) = (&mut second[..len], &centers[..len]);
    for at in 0..len {
        for (a, b) in &lines {
            let terms = terms(a[at], b[at], centers[at]);
            (first[at], second[at]) = (first[at] + terms[0], second[at] + terms[1]);
        }
    }
}
