//! Resizing, cropping, augmenting and normalising images.
//!
//! ```
//! use wengert::data::transforms::{ColorJitterOptions, Compose};
//! # use wengert::prelude::*;
//!
//! let augment = Compose::new()
//!     .random_resized_crop([32, 32])
//!     .random_horizontal_flip(0.5)
//!     .color_jitter(ColorJitterOptions::new().brightness(0.2).hue(0.05))
//!     .normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
//! let photo = Tensor::randint(0..256, [3, 60, 80], DType::U8)?;
//! assert_eq!(augment.apply(&photo)?.shape(), [3, 32, 32]);
//! # Ok::<(), Error>(())
//! ```

mod affine;
mod color;
mod crop;

pub use affine::RandomAffineOptions;
pub use color::ColorJitterOptions;
pub use crop::{ResizeOptions, ResizedCropOptions};

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use wengert_core::{DType, Result, ensure};
use wengert_ops::Tensor;

type Step = Arc<dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync>;

/// A list of steps to apply to images, with torchvision's names and defaults. Sizes are `[height, width]`.
///
/// Random steps draw from the thread's generator, which a loader seeds for each batch. Invalid arguments of a step are
/// reported as an error by [`apply`](Self::apply).
#[derive(Clone, Default)]
#[must_use]
pub struct Compose {
    steps: Vec<(&'static str, Step)>,
}

impl Compose {
    /// No steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the steps on an image of shape `[channels, height, width]`, or on a batch. Each image of a batch gets its
    /// own random numbers.
    ///
    /// The image is `u8`, or floats from 0 to 1. The result is in floats: `u8` becomes `f32` from 0 to 1.
    #[doc(alias = "ToTensor")]
    pub fn apply(&self, image: impl AsRef<Tensor>) -> Result<Tensor> {
        let image = image.as_ref();
        check_image(image).map_err(|error| error.in_op("Compose"))?;
        if image.ndim() == 4 {
            return Tensor::stack(
                image.unbind(0)?.iter().map(|image| self.apply(image)).collect::<Result<Vec<_>>>()?,
                0,
            );
        }
        let run = |image: Tensor, (name, step): &(&'static str, Step)| step(&image).map_err(|error| error.in_op(name));
        floats(&self.steps.iter().try_fold(image.clone(), run)?)
    }

    fn step(mut self, name: &'static str, step: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.steps.push((name, Arc::new(step)));
        self
    }

    /// Adds a step of your own, which takes and gives floats of shape `[channels, height, width]`.
    #[doc(alias = "Lambda")]
    pub fn then_fn(self, step: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.step("then_fn", move |image| step(&floats(image)?).and_then(|image| check_image(&image).map(|()| image)))
    }

    /// Mirrors left and right with probability `p`.
    pub fn random_horizontal_flip(self, p: f64) -> Self {
        self.step("random_horizontal_flip", move |image| flip(image, -1, p))
    }

    /// Mirrors top and bottom with probability `p`.
    pub fn random_vertical_flip(self, p: f64) -> Self {
        self.step("random_vertical_flip", move |image| flip(image, -2, p))
    }

    /// Subtracts `mean` from each channel, and divides by `std`. Each holds one value per channel, or a single value
    /// for all channels.
    pub fn normalize(self, mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> Self {
        let (mean, std) = (mean.into(), std.into());
        self.step("normalize", move |image| {
            let (image, channels) = (floats(image)?, image.size(0)?);
            let fits = [&mean, &std].iter().all(|values| [1, channels].contains(&values.len()));
            ensure!(fits, Shape, "the image has {channels} channels, but the mean is {mean:?} and std {std:?}");
            ensure!(std.iter().all(|&std| std > 0.0), Value, "std must be above 0, but is {std:?}");
            image.sub(per_channel(&mean, &image)?)?.div(per_channel(&std, &image)?)
        })
    }
}

impl fmt::Debug for Compose {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.steps.iter().map(|(name, _)| name)).finish()
    }
}

fn check_image(image: &Tensor) -> Result<()> {
    let (dtype, shape) = (image.dtype(), image.shape());
    ensure!(dtype == DType::U8 || dtype.is_float(), DType, "an image is u8 or floats, not {dtype}");
    ensure!(
        matches!(shape.len(), 3 | 4) && image.numel() > 0,
        Shape,
        "an image is [channels, height, width], not {shape:?}"
    );
    Ok(())
}

/// The image in floats. Steps convert as late as they can, since a crop leaves less to convert.
fn floats(image: &Tensor) -> Result<Tensor> {
    if image.dtype() == DType::U8 { image.to(DType::F32)?.div_(u8::MAX) } else { Ok(image.clone()) }
}

/// `values` with the dtype and device of `image`.
fn constants(values: &[f64], image: &Tensor) -> Result<Tensor> {
    Tensor::new(values).to((image.dtype(), image.device()))
}

fn per_channel(values: &[f64], image: &Tensor) -> Result<Tensor> {
    constants(values, image)?.reshape([values.len(), 1, 1])
}

fn uniform(range: RangeInclusive<f64>) -> Result<f64> {
    let (low, high) = range.into_inner();
    ensure!(low <= high && (high - low).is_finite(), Value, "cannot draw from {low}..={high}");
    Ok(low + (high - low) * Tensor::rand((), DType::F64)?.item::<f64>()?)
}

fn flip(image: &Tensor, dim: i64, p: f64) -> Result<Tensor> {
    ensure!((0.0..=1.0).contains(&p), Value, "the probability must be from 0 to 1, but is {p}");
    if uniform(0.0..=1.0)? < p { image.flip(dim) } else { Ok(image.clone()) }
}
