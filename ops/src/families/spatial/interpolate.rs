//! Resizing.

use super::filter::Filter;
use super::geometry::{Sizes, addressable, for_each_dim};
use crate::internal::*;
use wengert_core::backend::spatial::table;

/// The size to which [`Tensor::interpolate`] brings the spatial dims. A number, or a list with one for each, converts
/// to it; [`Resize::by`] gives scale factors instead.
#[derive(Clone, Debug)]
pub struct Resize(Target);

#[derive(Clone, Debug)]
enum Target {
    Sizes(Sizes),
    Factors(Vec<f64>),
}

/// What [`Resize::by`] takes: an `f64`, or an array, slice or `Vec` of them.
pub trait Factors: ToFactors {}

impl<T: ToFactors> Factors for T {}

/// The seal of [`Factors`].
pub trait ToFactors {
    fn to_factors(self) -> Vec<f64>;
}

impl ToFactors for f64 {
    fn to_factors(self) -> Vec<f64> {
        vec![self]
    }
}

macro_rules! lists {
    ($($list:ty $(, $len:ident)?;)*) => {$(
        impl<$(const $len: usize)?> ToFactors for $list {
            fn to_factors(self) -> Vec<f64> {
                self[..].into()
            }
        }
    )*};
}

lists!([f64; N], N; &[f64; N], N; &[f64]; Vec<f64>; &Vec<f64>;);

impl Resize {
    /// The input's size times `factors`, rounded down: one factor for all the spatial dims, or one for each.
    #[doc(alias = "scale_factor")]
    pub fn by(factors: impl Factors) -> Self {
        Self(Target::Factors(factors.to_factors()))
    }

    /// The length of each dim of the output, and the factor that it came from.
    fn of(&self, input: &[usize]) -> Result<Vec<(usize, Option<f64>)>> {
        match &self.0 {
            Target::Sizes(sizes) => Ok(sizes.each("size", input.len(), 1)?.iter().map(|&len| (len, None)).collect()),
            Target::Factors(factors) => {
                let scaled = |(factor, &len): (f64, &usize)| {
                    ensure!(len as f64 * factor >= 1.0, Value, "the factor {factor} leaves nothing of {len} elements");
                    Ok((addressable((len as f64 * factor) as i128)?, Some(factor)))
                };
                for_each_dim("scale factor", factors, input.len())?.zip(input).map(scaled).collect()
            }
        }
    }
}

impl<S: IntoShape> From<S> for Resize {
    fn from(size: S) -> Self {
        Self(Target::Sizes(Sizes::of(size)))
    }
}

/// How a value is read between the elements of a tensor. Each serves any number of spatial dims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest element. When resizing, it is the one that holds the start of the output element.
    Nearest,
    /// The element that holds the centre of the output element. For resizing only.
    NearestExact,
    /// A blend of two neighbours along each dim.
    #[doc(alias = "bilinear", alias = "trilinear")]
    Linear,
    /// A blend of four neighbours along each dim, which may overshoot them.
    #[doc(alias = "bicubic")]
    Cubic,
    /// The mean of the elements that the output element touches. For resizing only.
    Area,
}

options! {
    /// Options of [`Tensor::interpolate_with`].
    InterpolateOptions {
        /// How values are read; [`Interpolation::Nearest`] by default.
        mode: Interpolation = Interpolation::Nearest;
        /// Whether the centres of the corner elements coincide, rather than their outer edges; `false` by default.
        /// For the linear and cubic modes.
        align_corners: bool = false;
        /// Whether positions follow the ratio of the rounded sizes, rather than the scale factor; `false` by default.
        recompute_scale_factor: bool = false;
        /// Whether the filter widens when shrinking, as Pillow's does; `false` by default. For the linear and cubic
        /// modes.
        antialias: bool = false;
    }
}

/// The parameter of [`cubic`] that PyTorch and OpenCV use.
pub(super) const SHARPNESS: f64 = -0.75;
/// The parameter of [`cubic`] that Pillow uses. Antialiasing follows Pillow.
const PILLOW_SHARPNESS: f64 = -0.5;

/// Keys's cubic as polynomials in the distance, highest power first: one up to 1, and one from there to 2.
pub(super) fn cubic(a: f64) -> [[f64; 4]; 2] {
    [[a + 2.0, -a - 3.0, 0.0, 1.0], [a, -5.0 * a, 8.0 * a, -4.0 * a]]
}

/// The resizing of one dim.
struct Axis<'a> {
    input: usize,
    output: usize,
    /// The distance in the input between neighbours of the output.
    step: f64,
    options: &'a InterpolateOptions,
}

impl<'a> Axis<'a> {
    fn new(input: usize, (output, factor): (usize, Option<f64>), options: &'a InterpolateOptions) -> Self {
        let step = match factor {
            _ if options.align_corners && output == 1 => 0.0,
            _ if options.align_corners => (input - 1) as f64 / (output - 1) as f64,
            Some(factor) if !options.recompute_scale_factor => factor.recip(),
            _ => input as f64 / output as f64,
        };
        Self { input, output, step, options }
    }

    /// Whether the mode and the two lengths alone determine the result, and no position lies on a boundary where
    /// rounding would decide.
    fn is_plain(&self) -> bool {
        let nearest = matches!(self.options.mode, Interpolation::Nearest | Interpolation::NearestExact);
        !self.options.antialias
            && (self.options.align_corners || self.step == self.input as f64 / self.output as f64)
            && (!nearest || self.output.is_multiple_of(self.input) && (self.output / self.input).is_power_of_two())
    }

    fn filter(&self) -> Result<Filter> {
        match self.options.mode {
            _ if self.options.antialias && self.input == self.output => self.picking(|output| output),
            _ if self.options.antialias => self.antialiased(),
            Interpolation::Nearest => self.nearest(0.0),
            Interpolation::NearestExact => self.nearest(0.5),
            Interpolation::Linear if self.input == self.output => self.picking(|output| output),
            _ => self.blended(),
        }
    }

    fn picking(&self, input: impl Fn(usize) -> usize) -> Result<Filter> {
        let spans = table(self.output, |output| {
            let input = input(output).min(self.input - 1);
            input..input + 1
        })?;
        Filter::averaging(self.input, &spans, |_| 1.0)
    }

    /// As in PyTorch, an output of the same or twice the length ignores the scale factor, and positions are rounded to
    /// `f32`, which decides where those on a boundary fall.
    fn nearest(&self, shift: f64) -> Result<Filter> {
        self.picking(|output| match self.output {
            len if len == self.input && shift == 0.0 => output,
            len if len == 2 * self.input && shift == 0.0 => output / 2,
            _ => ((output as f64 + shift) * f64::from(self.step as f32)) as f32 as usize,
        })
    }

    /// How far the kernel reaches.
    fn radius(&self) -> f64 {
        if self.options.mode == Interpolation::Cubic { 2.0 } else { 1.0 }
    }

    fn kernel(&self, offset: f64) -> f64 {
        let (distance, a) = (offset.abs(), if self.options.antialias { PILLOW_SHARPNESS } else { SHARPNESS });
        match self.options.mode {
            _ if distance >= self.radius() => 0.0,
            Interpolation::Cubic => cubic(a)[distance as usize].iter().fold(0.0, |sum, term| sum * distance + term),
            _ => 1.0 - distance,
        }
    }

    /// Taps that fall outside the input read its edge.
    fn blended(&self) -> Result<Filter> {
        let shift = if self.options.align_corners { 0.0 } else { 0.5 };
        let taps = |output: usize| {
            let centre = (output as f64 + shift) * self.step - shift;
            let first = centre.floor() + 1.0 - self.radius();
            let positions = (0..2 * self.radius() as usize).map(move |tap| first + tap as f64);
            positions.map(move |position| ((position as usize).min(self.input - 1), self.kernel(position - centre)))
        };
        let spans = table(self.output, |output| {
            taps(output).fold(self.input..0, |span, (input, _)| span.start.min(input)..input + 1)
        })?;
        let weight = |output, input| taps(output).filter(|tap| tap.0 == input).map(|tap| tap.1).sum();
        Filter::weighted(self.input, &spans, weight)
    }

    /// Taps that fall outside the input are dropped, and the others scaled to sum to one.
    fn antialiased(&self) -> Result<Filter> {
        let (width, centre) = (self.step.max(1.0), |output: usize| (output as f64 + 0.5) * self.step);
        let bound =
            |output, side: f64| ((centre(output) + side * self.radius() * width + 0.5) as usize).min(self.input);
        let weight = |output, input: usize| self.kernel((input as f64 + 0.5 - centre(output)) / width);
        let spans = table(self.output, |output| bound(output, -1.0)..bound(output, 1.0))?;
        Filter::normalized(self.input, &spans, weight)
    }
}

impl Tensor {
    /// Resizes the spatial dims of a tensor of shape `[batch, channels, …]`, by default repeating or dropping elements.
    ///
    /// It takes floats and `u8`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let signal = Tensor::new([[[0.0, 4.0]]]);
    /// assert_eq!(signal.interpolate(Resize::by(2.0))?, Tensor::new([[[0.0, 0.0, 4.0, 4.0]]]));
    /// let linear = InterpolateOptions::new().mode(Interpolation::Linear);
    /// assert_eq!(signal.interpolate_with(4, linear)?, Tensor::new([[[0.0, 1.0, 3.0, 4.0]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "upsample")]
    #[track_caller]
    pub fn interpolate(&self, size: impl Into<Resize>) -> Result<Self> {
        call("interpolate", || self.resized(&size.into(), &InterpolateOptions::new()))
    }

    /// [`interpolate`](Self::interpolate) with options.
    #[track_caller]
    pub fn interpolate_with(&self, size: impl Into<Resize>, options: InterpolateOptions) -> Result<Self> {
        call("interpolate_with", || self.resized(&size.into(), &options))
    }

    fn resized(&self, size: &Resize, options: &InterpolateOptions) -> Result<Self> {
        match self.dtype() {
            // The number of tiles depends on the batch size, which may be an open dim in a trace, or huge without data.
            DType::U8 if dispatch::is_staging_any_size() || !self.has_data() => {
                return self.to(DType::F32)?.resized(size, options)?.rounded_to_bytes();
            }
            DType::U8 => {}
            dtype => check_float("the input", dtype)?,
        }
        ensure!(
            self.ndim() > 2,
            Shape,
            "the input needs a batch, channels and spatial dims, not shape {:?}",
            self.shape()
        );
        ensure!(
            matches!(options.mode, Interpolation::Linear | Interpolation::Cubic)
                || !(options.align_corners || options.antialias),
            Value,
            "`align_corners` and `antialias` are for the linear and cubic modes, not {:?}",
            options.mode
        );
        self.pooled(self.ndim() - 2, |x| {
            let sizes = size.of(&x.shape()[2..])?;
            if x.dtype() == DType::U8 {
                return x.filtered_bytes(|axis, len| match options.mode {
                    Interpolation::Area => Filter::adaptive_means(len, sizes[axis].0),
                    _ => Axis::new(len, sizes[axis], options).filter(),
                });
            }
            if options.mode == Interpolation::Area {
                return x.adaptive_avg_pool(sizes.len(), Sizes::of(sizes.iter().map(|it| it.0).collect::<Vec<_>>()));
            }
            let plain = |(&len, &size): (&usize, _)| Axis::new(len, size, options).is_plain();
            if !(dispatch::is_active() && x.shape()[2..].iter().zip(&sizes).all(plain)) {
                return x.filtered(|axis, len| Axis::new(len, sizes[axis], options).filter());
            }
            let (kind, options) =
                (OpKind::Resize { mode: options.mode, align_corners: options.align_corners }, options.clone());
            let resize = move |sizes: &[usize], x: &[Self]| {
                let (x, shape) = (&x[0], [&x[0].shape()[..2], sizes].concat());
                // A filter's tables grow with its dim, which may be huge without data.
                let is_long = x.shape()[2..].iter().chain(sizes).any(|&len| len > 1 << 12);
                let skipped = if is_long { placeholder(&[x], &shape, x.dtype()) } else { None };
                let filter = |axis: usize, len| Axis::new(len, (sizes[axis], None), &options).filter();
                Ok(vec![skipped.unwrap_or_else(|| x.filtered(filter))?])
            };
            let sizes = Vec::from_iter(sizes.iter().map(|&(len, _)| len));
            dispatch::Opaque::call(kind, &sizes, resize).dispatch_one(std::slice::from_ref(x))
        })
    }
}
