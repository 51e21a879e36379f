//! Linear interpolation at the points of a grid, on channels-last images.

use super::MemoryFormat;
use crate::math::Real;
use crate::simd::vectorized;
use crate::{Cpu, pool, with_real};
use std::ops::Range;
use wengert_core::backend::grid::{GridFrame, GridKernels, GridPadding};
use wengert_core::{Array, Backend, DType, Result, workspace};

/// The cost of locating one point, in units of [`pool::GRAIN`].
const LOCATING: usize = 64;

/// The channels that are blended together in registers.
const GROUP: usize = 8;

/// Evaluates `$body` with `$sampler` bound to the [`Sampler`] of an input and a grid, and `$T` naming their dtype.
macro_rules! with_sampler {
    ($frame:ident, $input:ident, $grid:ident, $sampler:ident, $T:ident => $body:expr) => {{
        let points = Cpu.contiguous($grid, $input.dtype())?;
        with_real!($input.dtype(), $T => match $input.ndim() - 2 {
            1 => Sampler::<$T, 1, 2>::new($frame, $input.shape(), &points).and_then(|$sampler| $body),
            2 => Sampler::<$T, 2, 4>::new($frame, $input.shape(), &points).and_then(|$sampler| $body),
            _ => Sampler::<$T, 3, 8>::new($frame, $input.shape(), &points).and_then(|$sampler| $body),
        })
    }};
}

fn channels_last(x: &Array) -> Result<Array> {
    MemoryFormat::channels_last(x.ndim()).arrange(x, x.dtype())
}

impl GridKernels for Cpu {
    fn sample(&self, frame: GridFrame, input: &Array, grid: &Array) -> Result<Array> {
        let (images, shape) =
            (channels_last(input)?, [&input.shape()[..2], &grid.shape()[1..grid.ndim() - 1]].concat());
        let mut out = MemoryFormat::channels_last(shape.len()).empty(&shape, input.dtype())?;
        with_sampler!(frame, input, grid, sampler, T => {
            let body = |points, out: &mut [T]| sampler.values(points, images.as_slice(), out);
            pool::for_rows(sampler.points.len(), sampler.work(), out.as_mut_slice(), body);
            Ok(())
        })?;
        Ok(out)
    }

    fn sample_to_input(&self, frame: GridFrame, input: &Array, grid: &Array, g: &Array) -> Result<Array> {
        let (g, mut out) =
            (channels_last(g)?, MemoryFormat::channels_last(input.ndim()).empty(input.shape(), g.dtype())?);
        with_sampler!(frame, input, grid, sampler, T => {
            let body = |images, out: &mut [T]| sampler.spread(images, g.as_slice(), out);
            pool::try_for_rows(input.shape()[0], sampler.per_image * sampler.work(), out.as_mut_slice(), body)
        })?;
        Ok(out)
    }

    fn sample_to_grid(&self, frame: GridFrame, input: &Array, grid: &Array, g: &Array) -> Result<Array> {
        let (images, g, mut out) =
            (channels_last(input)?, channels_last(g)?, Array::empty(grid.shape(), grid.dtype())?);
        with_sampler!(frame, input, grid, sampler, T => {
            let body = |points, out: &mut [T]| sampler.slopes(points, images.as_slice(), g.as_slice(), out);
            pool::for_rows(sampler.points.len(), 2 * sampler.work(), out.as_mut_slice(), body);
            Ok(())
        })?;
        Ok(out)
    }
}

/// One spatial dim.
#[derive(Clone, Copy)]
struct Axis<T> {
    len: usize,
    /// The distance between its pixels, in elements.
    stride: usize,
    start: T,
    span: T,
    /// The position of the last pixel.
    last: T,
}

/// The two neighbours of a point along one dim.
#[derive(Clone, Copy, Default)]
struct Neighbours<T> {
    /// This dim's term of each one's offset, or [`OUTSIDE`].
    offsets: [usize; 2],
    weights: [T; 2],
    /// The derivative of the second weight by the coordinate.
    slope: T,
}

/// An offset that lies outside any image, as do the sums of three.
const OUTSIDE: usize = usize::MAX / 4;

impl<T: Real> Axis<T> {
    #[inline(always)]
    fn neighbours(&self, coordinate: T, padding: GridPadding) -> Neighbours<T> {
        let Self { start, span, last, .. } = *self;
        let mut slope = span * T::of(0.5);
        let mut position = (coordinate + T::one()) * slope + start;
        if padding == GridPadding::Reflection && span > T::zero() {
            let rest = (position - start) % (span + span);
            let from_end = (if rest < T::zero() { rest + (span + span) } else { rest }) - span;
            (position, slope) = (start + span - from_end.abs(), if from_end > T::zero() { -slope } else { slope });
        }
        if padding != GridPadding::Zeros && !(position > T::zero() && position < last) {
            (position, slope) = (if position > T::zero() { last } else { T::zero() }, T::zero());
        }
        let (below, ahead) = (position.floor(), position - position.floor());
        // NaN goes outside with the far positions.
        let first = if below >= -T::one() { below.to_scalar().to::<f64>() as i64 as usize } else { OUTSIDE };
        let offset = |place: usize| if place < self.len { place * self.stride } else { OUTSIDE };
        Neighbours {
            offsets: [offset(first), offset(first.wrapping_add(1))],
            weights: [T::one() - ahead, ahead],
            slope,
        }
    }
}

/// The points of a grid in images of `RANK` spatial dims, whose cells have `CORNERS` corners.
struct Sampler<'a, T, const RANK: usize, const CORNERS: usize> {
    padding: GridPadding,
    /// From the last dim to the first, as a point lists its coordinates.
    axes: [Axis<T>; RANK],
    points: &'a [[T; RANK]],
    /// The values of a pixel outside the image: a zero for each channel.
    outside: Vec<T>,
    image_len: usize,
    /// The points of each image.
    per_image: usize,
}

impl<'a, T: Real, const RANK: usize, const CORNERS: usize> Sampler<'a, T, RANK, CORNERS> {
    fn new(frame: GridFrame, shape: &[usize], grid: &'a Array) -> Result<Self> {
        let mut image_len = shape[1];
        let axes = std::array::from_fn(|axis| {
            let (len, stride) = (shape[shape.len() - 1 - axis], image_len);
            let (start, span) = frame.start_and_span(len as f64);
            image_len *= len;
            Axis { len, stride, start: T::of(start), span: T::of(span), last: T::of((len - 1) as f64) }
        });
        let (points, outside) = (grid.as_slice().as_chunks().0, workspace::filled(shape[1], T::zero())?);
        Ok(Self { padding: frame.padding, axes, points, outside, image_len, per_image: points.len() / shape[0] })
    }

    fn work(&self) -> usize {
        LOCATING + CORNERS * self.outside.len()
    }

    #[inline(always)]
    fn locate(&self, point: usize) -> [Neighbours<T>; RANK] {
        let mut all = [Neighbours::default(); RANK];
        for ((own, axis), coordinate) in all.iter_mut().zip(&self.axes).zip(self.points[point]) {
            *own = axis.neighbours(coordinate, self.padding);
        }
        all
    }

    /// The offset and the weight of each corner of the cell that has these neighbours.
    #[inline(always)]
    fn corners(neighbours: [Neighbours<T>; RANK]) -> [(usize, T); CORNERS] {
        let mut corners = [(0, T::one()); CORNERS];
        for (corner, (offset, weight)) in corners.iter_mut().enumerate() {
            for (axis, own) in neighbours.iter().enumerate() {
                (*offset, *weight) =
                    (*offset + own.offsets[corner >> axis & 1], *weight * own.weights[corner >> axis & 1]);
            }
        }
        corners
    }

    /// The [`corners`](Self::corners) with their pixels in `image`.
    #[inline(always)]
    fn pixels<'b>(&'b self, image: &'b [T], neighbours: [Neighbours<T>; RANK]) -> [(&'b [T], T); CORNERS] {
        let mut pixels = [(&self.outside[..], T::zero()); CORNERS];
        for (pixel, (offset, weight)) in pixels.iter_mut().zip(Self::corners(neighbours)) {
            *pixel = (image.get(offset..offset + self.outside.len()).unwrap_or(&self.outside), weight);
        }
        pixels
    }

    /// Each of `points`, with its image among `images`.
    #[inline(always)]
    fn in_images<'b>(&self, points: Range<usize>, images: &'b [T]) -> impl Iterator<Item = (usize, &'b [T])> {
        let (per_image, len) = (self.per_image, self.image_len);
        let (mut start, mut end) = (points.start / per_image * len, (points.start / per_image + 1) * per_image);
        points.map(move |point| {
            if point == end {
                (start, end) = (start + len, end + per_image);
            }
            (point, &images[start..][..len])
        })
    }

    fn values(&self, points: Range<usize>, images: &[T], out: &mut [T]) {
        vectorized! {
            for ((point, image), out) in self.in_images(points, images).zip(out.chunks_exact_mut(self.outside.len())) {
                let (pixels, (groups, rest)) = (self.pixels(image, self.locate(point)), out.as_chunks_mut::<GROUP>());
                for (number, group) in groups.iter_mut().enumerate() {
                    *group = weighted_sum(&pixels, GROUP * number);
                }
                for (channel, out) in (GROUP * groups.len()..).zip(rest) {
                    [*out] = weighted_sum(&pixels, channel);
                }
            }
        }
    }

    /// The gradients of the coordinates of `points`.
    fn slopes(&self, points: Range<usize>, images: &[T], g: &[T], out: &mut [T]) {
        let channels = self.outside.len();
        vectorized! {
            for ((point, image), out) in self.in_images(points, images).zip(out.as_chunks_mut::<RANK>().0) {
                let (neighbours, g) = (self.locate(point), &g[point * channels..][..channels]);
                let mut dots = [T::zero(); CORNERS];
                for (own, (pixel, _)) in dots.iter_mut().zip(self.pixels(image, neighbours)) {
                    *own = dot(pixel, g);
                }
                for (axis, out) in out.iter_mut().enumerate() {
                    let (mut differentiated, slope) = (neighbours, neighbours[axis].slope);
                    differentiated[axis].weights = [-slope, slope];
                    let terms = Self::corners(differentiated).into_iter().zip(dots);
                    let sum = terms.fold(T::zero(), |sum, ((_, weight), dot)| weight.mul_add(dot, sum));
                    *out = if slope == T::zero() { slope } else { sum };
                }
            }
        }
    }

    /// The gradients of `images`. They are summed in `f64`, since any number of points may read one pixel.
    fn spread(&self, images: Range<usize>, g: &[T], out: &mut [T]) -> Result<()> {
        let (channels, mut sums) = (self.outside.len(), Array::empty(&[self.image_len], DType::F64)?);
        let sums = sums.as_mut_slice::<f64>();
        vectorized! {
            for (image, out) in images.zip(out.chunks_exact_mut(self.image_len)) {
                sums.fill(0.0);
                for point in image * self.per_image..(image + 1) * self.per_image {
                    let (groups, rest) = g[point * channels..][..channels].as_chunks::<GROUP>();
                    for (offset, weight) in Self::corners(self.locate(point)) {
                        let Some(pixel) = sums.get_mut(offset..offset + channels) else { continue };
                        let (own_groups, own_rest) = pixel.as_chunks_mut();
                        for (sums, &g) in own_groups.iter_mut().zip(groups) {
                            *sums = plus_weighted(*sums, g, weight);
                        }
                        for (sum, &g) in own_rest.iter_mut().zip(rest) {
                            [*sum] = plus_weighted([*sum], [g], weight);
                        }
                    }
                }
                out.iter_mut().zip(&*sums).for_each(|(out, &sum)| *out = T::of(sum));
            }
        }
        Ok(())
    }
}

/// The sum of `N` channels of each pixel, from `first` on, times its weight.
#[inline(always)]
fn weighted_sum<T: Real, const N: usize>(pixels: &[(&[T], T)], first: usize) -> [T; N] {
    let mut sums = [T::zero(); N];
    for &(pixel, weight) in pixels {
        let values: &[T; N] = pixel[first..].first_chunk().expect("a pixel has all the channels");
        sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum = weight.mul_add(value, *sum));
    }
    sums
}

#[inline(always)]
fn plus_weighted<T: Real, const N: usize>(mut sums: [f64; N], values: [T; N], weight: T) -> [f64; N] {
    let widen = |x: T| x.to_scalar().to::<f64>();
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum = widen(weight).mul_add(widen(value), *sum));
    sums
}

/// The dot product of a few channels, for which `simd::fold` would take longer to set up than to run.
#[inline(always)]
fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    let ((groups, rest), (others, other_rest)) = (a.as_chunks::<GROUP>(), b.as_chunks::<GROUP>());
    let mut sums = [T::zero(); GROUP];
    for (a, b) in groups.iter().zip(others) {
        (0..GROUP).for_each(|lane| sums[lane] = a[lane].mul_add(b[lane], sums[lane]));
    }
    let [a, b, c, d] = [sums[0] + sums[4], sums[1] + sums[5], sums[2] + sums[6], sums[3] + sums[7]];
    rest.iter().zip(other_rest).fold((a + c) + (b + d), |sum, (&a, &b)| a.mul_add(b, sum))
}
