//! Resizing, one dim at a time: each output is a weighted sum of a few inputs.

use super::prelude::*;
use wengert_core::backend::spatial::table;

pub(super) const OPERATORS: &[Definition] =
    &[op("Resize", "x #roi? #scales? #sizes?", resize), op("Upsample", "x #scales?", legacy)];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

/// How a place in the output maps to one in the input.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixel,
    Crop,
}

struct Method {
    mode: Mode,
    mapping: Mapping,
    /// Rounds a position to the nearest input element, given the scale.
    round: fn(f64, f64) -> f64,
    sharpness: f64,
    exclude_outside: bool,
    antialias: bool,
    /// What a crop gives outside the input.
    extrapolation: f64,
}

/// The resizing of one dim.
#[derive(Clone, Copy)]
struct Stretch {
    dim: usize,
    input: usize,
    output: usize,
    scale: f64,
    /// The part that a crop keeps.
    region: [f64; 2],
}

/// `Upsample`, and `Resize` of opset 10. Their scales are the second input, or an attribute.
fn legacy(node: &mut Attributes) -> Result<Run> {
    let mode =
        node.choice("mode", &[("nearest", Mode::Nearest), ("linear", Mode::Linear), ("bilinear", Mode::Linear)])?;
    let fixed: Option<Vec<f32>> = node.get("scales")?;
    let round = |place: f64, scale| if scale < 1.0 { place.ceil() } else { place.floor() };
    let mapping = Mapping::Asymmetric;
    let method =
        Method { mode, mapping, round, sharpness: 0.0, exclude_outside: false, antialias: false, extrapolation: 0.0 };
    one(move |x| {
        let scales = x.list(1)?.or_else(|| fixed.clone()).unwrap_or_default();
        method.apply(&x[0], &by_scales(&x[0], &Vec::from_iter(0..x[0].ndim()), &scales)?)
    })
}

fn resize(node: &mut Attributes) -> Result<Run> {
    if node.version < 11 {
        return legacy(node);
    }
    let method = Method::read(node)?;
    let axes: Option<Vec<i64>> = node.get("axes")?;
    type Choose = fn(f64, f64) -> f64;
    let policies: [(_, Option<Choose>); 3] =
        [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
    let policy = node.choice("keep_aspect_ratio_policy", &policies)?;
    one(move |x| {
        let rank = x[0].ndim();
        let dims = axes.as_ref().map_or(Ok((0..rank).collect()), |axes| {
            axes.iter().map(|&dim| axis(dim, rank)).collect::<Result<Vec<_>>>()
        })?;
        let mut stretches = match (x.list(2)?.unwrap_or_default(), x.list(3)?.unwrap_or_default()) {
            (scales, sizes) if sizes.is_empty() => by_scales(&x[0], &dims, &scales)?,
            (scales, sizes) if scales.is_empty() => by_sizes(&x[0], &dims, &sizes, policy)?,
            _ => bail!(Value, "it has both scales and sizes"),
        };
        if let Some(region) = x.list::<f64>(1)?.filter(|region| method.mapping == Mapping::Crop && !region.is_empty()) {
            ensure!(region.len() == 2 * dims.len(), Shape, "the roi {region:?} is not two numbers for each axis");
            stretches.iter_mut().enumerate().for_each(|(n, it)| it.region = [region[n], region[dims.len() + n]]);
        }
        method.apply(&x[0], &stretches)
    })
}

fn by_scales(x: &Tensor, dims: &[usize], scales: &[f32]) -> Result<Vec<Stretch>> {
    ensure!(scales.len() == dims.len(), Shape, "the scales {scales:?} are not one for each of {} axes", dims.len());
    ensure!(scales.iter().all(|&scale| scale > 0.0), Value, "the scales {scales:?} must be positive");
    let stretch = |(&dim, &scale): (&usize, &f32)| {
        let input = x.shape()[dim];
        Stretch { dim, input, output: (input as f32 * scale) as usize, scale: scale.into(), region: [0.0, 1.0] }
    };
    Ok(dims.iter().zip(scales).map(|pair| stretch(pair).exact_if_unscaled()).collect())
}

/// A `policy` chooses one scale for all the dims.
fn by_sizes(x: &Tensor, dims: &[usize], sizes: &[i64], policy: Option<fn(f64, f64) -> f64>) -> Result<Vec<Stretch>> {
    ensure!(sizes.len() == dims.len(), Shape, "the sizes {sizes:?} are not one for each of {} axes", dims.len());
    ensure!(sizes.iter().all(|&size| size >= 0), Value, "the sizes {sizes:?} must not be negative");
    let ratios = dims.iter().zip(sizes).map(|(&dim, &size)| size as f64 / x.shape()[dim] as f64);
    let common = policy.and_then(|choose| ratios.clone().reduce(choose));
    let stretch = |((&dim, &size), ratio): ((&usize, &i64), f64)| {
        let input = x.shape()[dim];
        let output = common.map_or(size as usize, |scale| (scale * input as f64).round() as usize);
        Stretch { dim, input, output, scale: common.unwrap_or(ratio), region: [0.0, 1.0] }
    };
    Ok(dims.iter().zip(sizes).zip(ratios).map(stretch).collect())
}

impl Stretch {
    /// Keeps the length of an unscaled dim exact, since `f32` cannot hold every length.
    fn exact_if_unscaled(self) -> Self {
        if self.scale == 1.0 { Self { output: self.input, ..self } } else { self }
    }

    fn changes_nothing(&self) -> bool {
        self.input == self.output && (self.input == 0 || (self.scale == 1.0 && self.region == [0.0, 1.0]))
    }

    /// Where in the input an element of the output lies.
    fn place(&self, mapping: Mapping, element: usize) -> f64 {
        let (at, input, output, [start, end]) = (element as f64, self.input as f64, self.output as f64, self.region);
        let centre = (at + 0.5) / self.scale;
        match mapping {
            Mapping::PytorchHalfPixel | Mapping::AlignCorners if self.output == 1 => 0.0,
            Mapping::Crop if self.output == 1 => 0.5 * (start + end) * (input - 1.0),
            Mapping::HalfPixel | Mapping::PytorchHalfPixel => centre - 0.5,
            Mapping::HalfPixelSymmetric => 0.5 * (input - output / self.scale) + centre - 0.5,
            Mapping::AlignCorners => at * (input - 1.0) / (output - 1.0),
            Mapping::Asymmetric => at / self.scale,
            Mapping::TfHalfPixel => centre,
            Mapping::Crop => start * (input - 1.0) + at * (end - start) * (input - 1.0) / (output - 1.0),
        }
    }
}

impl Method {
    fn read(node: &mut Attributes) -> Result<Self> {
        use Mapping::*;
        let mappings = [
            ("half_pixel", HalfPixel),
            ("half_pixel_symmetric", HalfPixelSymmetric),
            ("pytorch_half_pixel", PytorchHalfPixel),
            ("align_corners", AlignCorners),
            ("asymmetric", Asymmetric),
            ("tf_half_pixel_for_nn", TfHalfPixel),
            ("tf_crop_and_resize", Crop),
        ];
        type Round = fn(f64, f64) -> f64;
        let roundings: [(_, Round); 4] = [
            ("round_prefer_floor", |place, _| (place - 0.5).ceil()),
            ("round_prefer_ceil", |place, _| (place + 0.5).floor()),
            ("floor", |place, _| place.floor()),
            ("ceil", |place, _| place.ceil()),
        ];
        Ok(Self {
            mode: node
                .choice("mode", &[("nearest", Mode::Nearest), ("linear", Mode::Linear), ("cubic", Mode::Cubic)])?,
            mapping: node.choice("coordinate_transformation_mode", &mappings)?,
            round: node.choice("nearest_mode", &roundings)?,
            sharpness: node.or("cubic_coeff_a", -0.75)?,
            exclude_outside: node.or("exclude_outside", false)?,
            antialias: node.or("antialias", false)?,
            extrapolation: node.or("extrapolation_value", 0.0)?,
        })
    }

    fn apply(&self, x: &Tensor, stretches: &[Stretch]) -> Result<Tensor> {
        let mut stretches: Vec<_> = stretches.iter().filter(|stretch| !stretch.changes_nothing()).collect();
        let mut shape = x.shape().to_vec();
        stretches.iter().for_each(|stretch| shape[stretch.dim] = stretch.output);
        ensure!(stretches.iter().all(|it| it.input > 0), Shape, "shape {:?} is empty where it is to grow", x.shape());
        ensure!(
            stretches.iter().all(|it| it.output <= LONGEST),
            Memory,
            "a dim of shape {shape:?} has over 2^24 items"
        );
        stretches.sort_by(|a, b| a.scale.total_cmp(&b.scale));
        let blends = self.mode != Mode::Nearest;
        let mut y = x.to(if blends { dtype::widened(dtype::floating(x.dtype())) } else { x.dtype() })?;
        for stretch in &stretches {
            y = if blends { self.blend(&y, stretch)? } else { self.pick(&y, stretch)? };
        }
        y = if blends && x.dtype().is_integer() { rounded(&y, x.dtype())? } else { y.to(x.dtype())? };
        for stretch in stretches.iter().filter(|_| self.mapping == Mapping::Crop) {
            let outside = |element| !(0.0..=stretch.input as f64 - 1.0).contains(&stretch.place(self.mapping, element));
            let value = Tensor::new(self.extrapolation).to(x.dtype())?;
            y = along(Tensor::new(table(stretch.output, outside)?).to(x.device())?, stretch.dim, &y)?
                .where_cond(value, &y)?;
        }
        Ok(y)
    }

    /// Nearest-neighbour resizing. Positions are rounded to `f32` first, so that one on a boundary rounds as the exact
    /// ratio would.
    fn pick(&self, x: &Tensor, stretch: &Stretch) -> Result<Tensor> {
        let nearest = |element| (self.round)((stretch.place(self.mapping, element) as f32).into(), stretch.scale);
        let sources = table(stretch.output, |element| (nearest(element) as i64).clamp(0, stretch.input as i64 - 1))?;
        x.index_select(stretch.dim, &Tensor::new(sources).to(x.device())?)
    }

    fn kernel(&self, distance: f64) -> f64 {
        let (d, a) = (distance.abs(), self.sharpness);
        match self.mode {
            Mode::Cubic if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Mode::Cubic if d < 2.0 => (((d - 5.0) * d + 8.0) * d - 4.0) * a,
            _ => (1.0 - d).max(0.0),
        }
    }

    /// Linear or cubic resizing. Taps outside the input read its edge, unless they are excluded.
    fn blend(&self, x: &Tensor, stretch: &Stretch) -> Result<Tensor> {
        let (dim, last) = (stretch.dim, stretch.input as i64 - 1);
        let shrink = if self.antialias && stretch.output > 0 { stretch.scale.min(1.0) } else { 1.0 };
        let reach = (if self.mode == Mode::Cubic { 2.0 } else { 1.0 } / shrink).ceil() as usize;
        let shape = [stretch.output, 2 * reach];
        let taps = table(shape[0].saturating_mul(shape[1]), |tap| {
            let place = stretch.place(self.mapping, tap / shape[1]);
            let source = place.floor() + (tap % shape[1] + 1) as f64 - reach as f64;
            let excluded = self.exclude_outside && !(0.0..=last as f64).contains(&source);
            ((source as i64).clamp(0, last), if excluded { 0.0 } else { self.kernel((source - place) * shrink) })
        })?;
        let (sources, weights): (Vec<_>, Vec<_>) = taps.into_iter().unzip();
        let (sources, weights) = (Tensor::from_vec(sources, shape)?.to(x.device())?, Tensor::from_vec(weights, shape)?);
        let totals = weights.sum(keep(1))?;
        let weights = weights.div(totals.masked_fill(&totals.eq(0)?, 1)?)?.to((x.dtype(), x.device()))?;
        let term = |tap| Ok((x.index_select(dim, &sources.select(1, tap)?)?, along(weights.select(1, tap)?, dim, x)?));
        let (values, weight) = term(0)?;
        (1..shape[1]).try_fold(values.mul(weight)?, |sum, tap| {
            term(tap).and_then(|(values, weight)| sum.addcmul(&values, &weight))
        })
    }
}

/// The most items of a resized dim. Past it, `f32` no longer tells places apart.
const LONGEST: usize = 1 << f32::MANTISSA_DIGITS;

/// A `vector` that broadcasts along `dim` of `x`.
fn along(vector: Tensor, dim: usize, x: &Tensor) -> Result<Tensor> {
    (dim + 1..x.ndim()).try_fold(vector.to(x.device())?, |vector, _| vector.unsqueeze(-1))
}

fn rounded(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let range = dtype::integer_range(dtype);
    x.round()?.clamp(*range.start() as f64, *range.end() as f64)?.to(dtype)
}
