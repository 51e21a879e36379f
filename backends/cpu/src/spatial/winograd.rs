//! Winograd's F(2×2, 3×3): a tile of four results takes 16 multiplications for each pair of channels instead of 36.
//!
//! Tiles of the source and the kernel are transformed to 4×4 *points*, multiplied as matrices over the channels at each
//! point, and transformed back. The transforms only add and halve, so the error is like that of the plain sum, and a
//! result depends on no pixel outside its window. Larger tiles would save more and have neither property.
//!
//! But terms that cancel in exact arithmetic leave rounding error behind. So where users count on an exact property,
//! direct convolution is used instead:
//!
//! - A pixel under a zero weight would reach the result, so that a masked convolution would not be causal.
//! - Operands of one sign could give a result of the other.
//! - Infinities can cancel to NaN. Each function reports whether its result was finite; if not, the caller recomputes
//!   it.

use super::MemoryFormat;
use super::filters::{ConvDirection, Filters};
use super::method::{parts_of_sum, sum_parts};
use crate::matmul::{Matrix, PER_UNIT, ROWS, Task, load, piece, pieces, store};
use crate::number::Number;
use crate::pool;
use crate::scratch::Scratch;
use crate::simd::{self, vectorized};
use fearless_simd::{Level, Simd, SimdBase, dispatch};
use std::array::from_fn;
use std::ops::{Add, Mul, Range, Sub};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::{Array, DType, Result};

/// With fewer channels the transforms cost more than they save, and the widest vector is not filled. More channels
/// would need unbounded scratch memory.
const CHANNELS: std::ops::RangeInclusive<usize> = 16..=1024;
/// The tiles that are transformed and multiplied together.
const TILES: usize = 8 * ROWS;

pub(super) fn suits(geometry: &Convolution) -> bool {
    let fits =
        |it: &Slide| (it.size, it.stride, it.dilation) == (3, 1, 1) && it.padding <= 2 && it.input.min(it.output) >= 4;
    let [rows, cols] = &geometry.slides[..] else { return false };
    (geometry.groups == 1 && fits(rows) && fits(cols))
        && (CHANNELS.contains(&geometry.inputs) && CHANNELS.contains(&geometry.outputs))
        && geometry.batch * rows.output * cols.output >= 4 * TILES
}

/// Whether `values` has a positive and a negative element. It usually stops after a few.
fn has_both_signs(mut values: impl Iterator<Item = f32> + Clone) -> bool {
    values.clone().any(|value| value > 0.0) && values.any(|value| value < 0.0)
}

/// Whether the filter of each result channel in the contiguous `weight` has both positive and negative elements.
pub(super) fn has_both_signs_for_each_result(geometry: &Convolution, direction: ConvDirection, weight: &[f32]) -> bool {
    let [sources, results] = direction.order(geometry.inputs, geometry.outputs);
    let [source_stride, result_stride] = direction.order(9, 9 * geometry.inputs);
    (0..results).all(|result| {
        has_both_signs(
            (0..sources).flat_map(|source| &weight[result * result_stride + source * source_stride..][..9]).copied(),
        )
    })
}

/// A linear map along one side of a tile.
trait Transform<const FROM: usize, const TO: usize> {
    fn of<V: Vector>(values: [V; FROM]) -> [V; TO];
}

trait Vector: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<f32, Output = Self> {}

impl<V: Copy + Add<Output = V> + Sub<Output = V> + Mul<f32, Output = V>> Vector for V {}

macro_rules! transforms {
    ($($(#[$doc:meta])* $name:ident<$from:literal, $to:literal>: $values:pat => $results:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        struct $name;

        impl Transform<$from, $to> for $name {
            #[inline(always)]
            fn of<V: Vector>($values: [V; $from]) -> [V; $to] {
                $results
            }
        }
    )*};
}

transforms! {
    FromSource<4, 4>: [a, b, c, d] => [a - c, b + c, c - b, d - b];
    FromKernel<3, 4>: [a, b, c] => [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c];
    ToResult<4, 2>: [a, b, c, d] => [a + (b + c), (b - c) + d];
    /// The transpose of [`ToResult`].
    FromResult<2, 4>: [a, b] => [a, a + b, a - b, b];
    /// The transpose of [`FromKernel`].
    ToKernel<4, 3>: [a, b, c, d] => [a + (b + c) * 0.5, (b - c) * 0.5, (b + c) * 0.5 + d];
}

/// For each element of a square tile, a pointer to its channels.
type Square<const SIDE: usize> = [[*mut f32; SIDE]; SIDE];

#[inline(always)]
fn square<const SIDE: usize>(start: *mut f32, stride: usize) -> Square<SIDE> {
    from_fn(|row| from_fn(|col| start.wrapping_add((row * SIDE + col) * stride)))
}

/// Applies `F` along the rows and the columns, for each of `len` channels. An output transform (`B < A`) returns
/// whether all results were finite; any other returns `true`.
///
/// # Safety
/// Each pointer is valid for `len` elements, and `len` is at least one vector. The squares overlap only if `len` is a
/// whole number of vectors.
#[inline(always)]
unsafe fn transform<F: Transform<A, B>, S: Simd, const A: usize, const B: usize>(
    (_, simd): (F, S),
    from: &Square<A>,
    to: &Square<B>,
    len: usize,
) -> bool {
    let (zero, lanes) = (S::f32s::splat(simd, 0.0), S::f32s::LEN);
    let mut total = zero;
    for at in (0..len).step_by(lanes) {
        // The last vector overlaps the one before it, so that it does not run past the end.
        let at = at.min(len - lanes);
        let mut halfway = [[zero; A]; B];
        for row in 0..A {
            let mut values = [zero; A];
            for col in 0..A {
                // SAFETY: the caller's contract.
                values[col] = unsafe { load::<f32, S>(simd, from[row][col].add(at)) };
            }
            let values = F::of(values);
            for col in 0..B {
                halfway[col][row] = values[col];
            }
        }
        for col in 0..B {
            let values = F::of(halfway[col]);
            for row in 0..B {
                // SAFETY: as above.
                unsafe { store::<f32, S>(to[row][col].add(at), values[row]) };
                total += values[row];
            }
        }
    }
    B >= A || total.reduce_sum().is_finite()
}

/// Dense channels-last images, seen as a grid of tiles that are two pixels apart.
#[derive(Clone, Copy)]
struct Tiled {
    /// A row for each pixel.
    pixels: Matrix<f32>,
    channels: usize,
    sides: [usize; 2],
    /// How far before the image the first tile starts.
    margins: [usize; 2],
    grid: [usize; 2],
}

impl Tiled {
    /// The source and the result, each given by its first element.
    fn both(geometry: &Convolution, direction: ConvDirection, starts: [*const f32; 2]) -> [Self; 2] {
        let slides = [geometry.slides[0], geometry.slides[1]];
        let sides = direction.order(slides.map(|it| it.input), slides.map(|it| it.output));
        let channels = direction.order(geometry.inputs, geometry.outputs);
        let margins = [slides.map(|it| direction.order(it.padding, 2 - it.padding)[0]), [0; 2]];
        from_fn(|it| Self {
            pixels: Matrix::by_rows(starts[it], channels[it]),
            channels: channels[it],
            sides: sides[it],
            margins: margins[it],
            grid: sides[1].map(|side| side.div_ceil(2)),
        })
    }

    fn per_image(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    /// Pointers to the pixels of a tile, with `outside` for pixels beyond the image.
    #[inline(always)]
    fn tile<const SIDE: usize>(&self, tile: usize, outside: *mut f32) -> Square<SIDE> {
        let (image, [height, width]) = (tile / self.per_image(), self.sides);
        let top = (tile % self.per_image() / self.grid[1] * 2).wrapping_sub(self.margins[0]);
        let left = (tile % self.per_image() % self.grid[1] * 2).wrapping_sub(self.margins[1]);
        from_fn(|row| {
            from_fn(|col| {
                let (y, x) = (top.wrapping_add(row), left.wrapping_add(col));
                if y < height && x < width { self.pixels.at((image * height + y) * width + x, 0) } else { outside }
            })
        })
    }
}

/// For each of the 16 points, a matrix with a row of channels for each tile.
struct Points {
    memory: Scratch<f32>,
    /// The distance between points. It is not a power of two, so that the points map to different cache sets.
    stride: usize,
    channels: usize,
}

impl Points {
    fn new(tiles: usize, channels: usize) -> Self {
        let stride = (tiles * channels).next_multiple_of(32) + 16;
        Self { memory: Scratch::new(16 * stride + channels), stride, channels }
    }

    /// The first point, and a spare row after the last.
    fn start(&mut self) -> (*mut f32, *mut f32) {
        let start = self.memory.as_mut_ptr();
        (start, start.wrapping_add(16 * self.stride))
    }

    fn matrix(&mut self, point: usize) -> Matrix<f32> {
        Matrix::by_rows(self.start().0.wrapping_add(point * self.stride), self.channels)
    }

    /// # Safety
    /// The images are live and contain these tiles, and `self` has room for the tiles.
    unsafe fn read<F: Transform<SIDE, 4> + Copy, const SIDE: usize>(
        &mut self,
        with: F,
        images: &Tiled,
        tiles: Range<usize>,
    ) {
        self.memory[16 * self.stride..].fill(0.0);
        let (start, zeros) = self.start();
        dispatch!(Level::new(), simd => for (row, tile) in tiles.enumerate() {
            let points = square(start.wrapping_add(row * self.channels), self.stride);
            // SAFETY: the caller's contract.
            unsafe { transform((with, simd), &images.tile(tile, zeros), &points, self.channels) };
        });
    }

    /// # Safety
    /// As for [`read`](Self::read), and nothing else touches these tiles.
    unsafe fn write(&mut self, images: &Tiled, tiles: Range<usize>) -> bool {
        let ((start, spare), mut finite) = (self.start(), true);
        dispatch!(Level::new(), simd => for (row, tile) in tiles.enumerate() {
            let points = square(start.wrapping_add(row * self.channels), self.stride);
            // SAFETY: the caller's contract.
            finite &= unsafe { transform((ToResult, simd), &points, &images.tile(tile, spare), self.channels) };
        });
        finite
    }
}

/// Fills `result` with `source` under `weight`, plus a `bias` for each channel.
pub(super) fn convolve(
    geometry: &Convolution,
    direction: ConvDirection,
    [source, weight]: [&Array; 2],
    bias: Option<&[f32]>,
    result: &mut [f32],
) -> Result<bool> {
    let taps: [_; 16] = from_fn(|slot| (slot < 9).then(|| direction.order(slot, 8 - slot)[0]));
    let filters = Filters::new::<f32>(geometry, weight, direction, &taps, |panel| {
        let (start, len) = (panel.as_mut_ptr(), panel.len() / 16);
        // SAFETY: each of the 16 slots is `len` elements of whole vectors.
        dispatch!(Level::new(), simd => unsafe { transform((FromKernel, simd), &square(start, len), &square(start, len), len) });
    })?;
    let [source, result] = Tiled::both(geometry, direction, [source.as_slice().as_ptr(), result.as_mut_ptr()]);
    let (count, finite) = (geometry.batch * result.per_image(), AtomicBool::new(true));
    let blocks = count.div_ceil(TILES).next_multiple_of(pool::num_threads()).min(count.div_ceil(ROWS));
    pool::for_ranges(blocks, 16 * TILES * source.channels * result.channels / PER_UNIT, |numbers| {
        let (mut read, mut products) = (Points::new(TILES, source.channels), Points::new(TILES, result.channels));
        for tiles in numbers.map(|block| piece(count, ROWS, blocks, block)) {
            // SAFETY: the tiles are in range, fit the points, and belong to this task alone.
            unsafe {
                read.read(FromSource, &source, tiles.clone());
                for point in 0..16 {
                    let (sizes, a) = ([tiles.len(), source.channels, result.channels], read.matrix(point));
                    // Point (1, 1) is added to each of the four results.
                    let added = bias.filter(|_| point == 5).map(|bias| (Matrix::by_rows(bias.as_ptr(), 0), 1.0));
                    Task { added, ..Task::new(sizes, a, a, products.matrix(point)) }.run_with(filters.panels(0, point));
                }
                finite.fetch_and(products.write(&result, tiles), Relaxed);
            }
        }
    });
    Ok(finite.into_inner())
}

/// The weight's gradient, or `None` if direct convolution must be used. It is summed over the tiles at each point, and
/// transformed back once.
pub(super) fn to_weight(geometry: &Convolution, input: &Array, output: &Array) -> Result<Option<Array>> {
    /// Points this much larger than every result indicate catastrophic cancellation, as from a huge pixel whose
    /// gradients are masked.
    const CANCELLATION: f32 = 64.0;
    if ![output, input].iter().any(|operand| has_both_signs(operand.as_slice::<f32>().iter().copied())) {
        return Ok(None);
    }
    let [input, output] =
        Tiled::both(geometry, ConvDirection::ToOutput, [input, output].map(|it| it.as_slice().as_ptr()));
    let (count, len) = (geometry.batch * output.per_image(), input.channels * output.channels);
    let parts = parts_of_sum(4 * count, 16 * len);
    let along = pool::num_threads().div_ceil(parts).min(output.channels / (2 * CHANNELS.start())).max(1);
    let mut sums = Array::empty(&[parts, 16 * len], DType::F32)?;
    let all = Matrix::by_rows(sums.as_mut_slice().as_mut_ptr(), output.channels);
    pool::run(parts * along, &|task| {
        let (part, cols) = (task / along, piece(output.channels, *CHANNELS.start(), along, task % along));
        let output = Tiled { pixels: output.pixels.from(0, cols.start), channels: cols.len(), ..output };
        let (mut inputs, mut outputs) = (Points::new(2 * TILES, input.channels), Points::new(2 * TILES, cols.len()));
        let own = piece(count, 1, parts, part);
        for tiles in pieces(own.len(), 1, 2 * TILES) {
            let (is_first, tiles) = (tiles.start == 0, own.start + tiles.start..own.start + tiles.end);
            // SAFETY: the tiles are in range and fit the points, and no other task has these columns of this part.
            unsafe {
                inputs.read(FromSource, &input, tiles.clone());
                outputs.read(FromResult, &output, tiles.clone());
                for point in 0..16 {
                    let (a, sum) =
                        (inputs.matrix(point).transposed(), all.from((part * 16 + point) * input.channels, cols.start));
                    let task = Task::new([input.channels, tiles.len(), cols.len()], a, outputs.matrix(point), sum);
                    if is_first { task } else { task.accumulating() }.run();
                }
            }
        }
    });
    let shape = geometry.weight_shape();
    let (sum, mut weight) = (sum_parts(sums)?, MemoryFormat::outputs_last(4).empty(&shape, DType::F32)?);
    let (from, to) =
        (square(sum.as_slice::<f32>().as_ptr().cast_mut(), len), square(weight.as_mut_slice().as_mut_ptr(), len));
    // SAFETY: the sum has 16 planes of `len` elements, and the weight 9.
    let finite = dispatch!(Level::new(), simd => unsafe { transform((ToKernel, simd), &from, &to, len) });
    let peak = |x: &Array| vectorized!(simd::fold([x.as_slice::<f32>()], |[x]| x.abs(), f32::greater));
    Ok((finite && peak(&sum) <= CANCELLATION * peak(&weight)).then_some(weight))
}
