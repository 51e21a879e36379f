//! Resizing and cropping.

use super::{Compose, floats, uniform};
use std::ops::RangeInclusive;
use wengert_core::{DType, Result, ensure, error};
use wengert_ops::Tensor;
use wengert_ops::options::{InterpolateOptions, Interpolation};

/// How often a random crop is drawn again because it does not fit the image.
const TRIES: usize = 10;

wengert_ops::options! {
    /// Options of [`Compose::resize_with`].
    ResizeOptions {
        /// Linear by default. Linear and cubic interpolation are antialiased.
        interpolation: Interpolation = Interpolation::Linear;
    }
}

wengert_ops::options! {
    /// Options of [`Compose::random_resized_crop_with`].
    ResizedCropOptions {
        /// The crop's share of the image's area; `0.08..=1.0` by default.
        scale: RangeInclusive<f64> = 0.08..=1.0;
        /// The crop's width over its height; from 3/4 to 4/3 by default.
        ratio: RangeInclusive<f64> = 0.75..=4.0 / 3.0;
        /// Linear by default. Linear and cubic interpolation are antialiased.
        interpolation: Interpolation = Interpolation::Linear;
    }
}

impl Compose {
    /// Scales the image so that its shorter side has `side` pixels.
    pub fn resize(self, side: usize) -> Self {
        self.resize_with(side, ResizeOptions::new())
    }

    /// [`resize`](Self::resize) with options.
    pub fn resize_with(self, side: usize, options: ResizeOptions) -> Self {
        self.step("resize", move |image| {
            let [_, height, width] = image.dims()?;
            resize(image, [height, width].map(|it| it.saturating_mul(side) / height.min(width)), options.interpolation)
        })
    }

    /// Scales the image to `size`, whatever its proportions.
    pub fn resize_to(self, size: [usize; 2]) -> Self {
        self.step("resize_to", move |image| resize(image, size, Interpolation::Linear))
    }

    /// Takes the middle of the image. A smaller image is an error.
    pub fn center_crop(self, size: [usize; 2]) -> Self {
        self.step("center_crop", move |image| crop(image, size, centered))
    }

    /// Adds `padding` black pixels on every side, and crops to `size` at a random position.
    pub fn random_crop(self, size: [usize; 2], padding: usize) -> Self {
        self.step("random_crop", move |image| match padding {
            0 => crop(image, size, anywhere),
            _ => crop(&image.pad([padding; 4])?, size, anywhere),
        })
    }

    /// Crops with a random area, aspect ratio and position, and resizes the crop to `size`.
    pub fn random_resized_crop(self, size: [usize; 2]) -> Self {
        self.random_resized_crop_with(size, ResizedCropOptions::new())
    }

    /// [`random_resized_crop`](Self::random_resized_crop) with options.
    pub fn random_resized_crop_with(self, size: [usize; 2], options: ResizedCropOptions) -> Self {
        self.step("random_resized_crop", move |image| {
            resize(&random_part(image, &options)?, size, options.interpolation)
        })
    }
}

fn resize(image: &Tensor, size: [usize; 2], mode: Interpolation) -> Result<Tensor> {
    let options = InterpolateOptions::new().mode(mode);
    let options = options.antialias(matches!(mode, Interpolation::Linear | Interpolation::Cubic));
    let resized = floats(image)?.unsqueeze(0)?.interpolate_with(size, options)?.squeeze(0)?;
    // Cubic interpolation overshoots, and the pixels of a `u8` image have a known range.
    if mode == Interpolation::Cubic && image.dtype() == DType::U8 { resized.clamp(0, 1) } else { Ok(resized) }
}

fn centered(slack: usize) -> Result<usize> {
    Ok((slack as f64 / 2.0).round_ties_even() as usize)
}

fn anywhere(slack: usize) -> Result<usize> {
    Tensor::randint(0..slack + 1, (), DType::I64)?.item()
}

/// A view of `size`. `start` gives its first row or column from the number that are left out.
fn crop(image: &Tensor, size: [usize; 2], start: fn(usize) -> Result<usize>) -> Result<Tensor> {
    let [_, height, width] = image.dims()?;
    ensure!(!size.contains(&0), Shape, "a crop of {size:?} is empty");
    let slack = height.checked_sub(size[0]).zip(width.checked_sub(size[1]));
    let (rows, columns) =
        slack.ok_or_else(|| error!(Shape, "cannot crop {size:?} from [{height}, {width}]; resize it first"))?;
    image.narrow(1, start(rows)?, size[0])?.narrow(2, start(columns)?, size[1])
}

fn random_part(image: &Tensor, ResizedCropOptions { scale, ratio, .. }: &ResizedCropOptions) -> Result<Tensor> {
    let is_valid = |range: &RangeInclusive<f64>| *range.start() > 0.0 && !range.is_empty();
    ensure!(
        is_valid(scale) && is_valid(ratio),
        Value,
        "scale and ratio must rise from above 0, but are {scale:?} and {ratio:?}"
    );
    let [_, height, width] = image.dims()?.map(|size| size as f64);
    for _ in 0..TRIES {
        let area = height * width * uniform(scale.clone())?;
        let ratio = uniform(ratio.start().ln()..=ratio.end().ln())?.exp();
        let [rows, columns] = [area / ratio, area * ratio].map(|square| square.sqrt().round());
        if (1.0..=height).contains(&rows) && (1.0..=width).contains(&columns) {
            return crop(image, [rows as usize, columns as usize], anywhere);
        }
    }
    let ratio = (width / height).clamp(*ratio.start(), *ratio.end());
    crop(image, [height.min(width / ratio), width.min(height * ratio)].map(|it| it.round().max(1.0) as usize), centered)
}
