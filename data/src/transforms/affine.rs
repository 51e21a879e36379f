//! Random rotation, translation, scaling and shear.

use super::{Compose, constants, floats, uniform};
use std::ops::RangeInclusive;
use wengert_core::{Result, dtype, ensure};
use wengert_ops::Tensor;
use wengert_ops::options::{GridSampleOptions, Interpolation};

wengert_ops::options! {
    /// The ranges of [`Compose::random_affine`]. By default nothing changes.
    #[doc(alias = "RandomRotation")]
    RandomAffineOptions {
        /// The largest rotation, in either direction.
        degrees: f64 = 0.0;
        /// The largest shift, as fractions of the width and of the height.
        translate: (f64, f64) = (0.0, 0.0);
        /// The range of the scale factor.
        scale: RangeInclusive<f64> = 1.0..=1.0;
        /// The largest horizontal shear, in degrees below 90.
        shear: f64 = 0.0;
        /// Nearest by default.
        interpolation: Interpolation = Interpolation::Nearest;
    }
}

impl Compose {
    /// Shears, scales and rotates the image about its centre, and shifts it by whole pixels. Uncovered pixels are 0.
    pub fn random_affine(self, ranges: RandomAffineOptions) -> Self {
        self.step("random_affine", move |image| warp(&floats(image)?, &ranges))
    }
}

fn warp(
    image: &Tensor,
    RandomAffineOptions { degrees, translate, scale, shear, interpolation }: &RandomAffineOptions,
) -> Result<Tensor> {
    ensure!(
        *scale.start() > 0.0 && *shear < 90.0,
        Value,
        "scale must be above 0 and shear below 90, not {scale:?} and {shear}"
    );
    let [_, height, width] = image.dims()?;
    let within = |most: f64| uniform(-most..=most);
    let (sin, cos) = within(*degrees)?.to_radians().sin_cos();
    let shift = [within(translate.0 * width as f64)?.round(), within(translate.1 * height as f64)?.round()];
    let (scale, slant) = (uniform(scale.clone())?, within(*shear)?.to_radians().tan());
    // Where a step to the right and a step down in the result lead in the source, whose sides run from -1 to 1.
    let in_source = |x: f64, y: f64| [2.0 * (x + slant * y) / scale / width as f64, 2.0 * y / scale / height as f64];
    let wide = image.to(dtype::widened(image.dtype()))?;
    let along = |size: usize, shift: f64, step: [f64; 2]| {
        let from_centre = Vec::from_iter((0..size).map(|pixel| pixel as f64 - (size - 1) as f64 / 2.0 - shift));
        constants(&from_centre, &wide)?.outer(constants(&step, &wide)?)
    };
    let (columns, rows) =
        (along(width, shift[0], in_source(cos, -sin))?, along(height, shift[1], in_source(sin, cos))?);
    let grid = rows.unsqueeze(1)?.add(columns)?.unsqueeze(0)?;
    wide.unsqueeze(0)?
        .grid_sample_with(grid, GridSampleOptions::new().mode(*interpolation))?
        .squeeze(0)?
        .to(image.dtype())
}
