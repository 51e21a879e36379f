//! Random changes of colour.

use super::{Compose, floats, per_channel, uniform};
use crate::dataset::permutation;
use wengert_core::{Result, ensure};
use wengert_ops::{Tensor, keep};

/// The shares of red, green and blue in grey (ITU-R BT.601).
const LUMA: [f64; 3] = [0.2989, 0.587, 0.114];

wengert_ops::options! {
    /// The strengths of [`Compose::color_jitter`]. All are 0 by default, which changes nothing.
    ColorJitterOptions {
        /// The brightness is multiplied by a factor that is at most this far from 1.
        brightness: f64 = 0.0;
        /// The contrast is multiplied by a factor that is at most this far from 1.
        contrast: f64 = 0.0;
        /// The saturation is multiplied by a factor that is at most this far from 1.
        saturation: f64 = 0.0;
        /// The hue turns by at most this share of the colour wheel, up to 0.5.
        hue: f64 = 0.0;
    }
}

impl Compose {
    /// Changes the brightness, contrast, saturation and hue of a grey or RGB image, in a random order. It must come
    /// before [`normalize`](Self::normalize).
    pub fn color_jitter(self, strengths: ColorJitterOptions) -> Self {
        if self.steps.iter().any(|(name, _)| *name == "normalize") {
            let refusal =
                |_: &Tensor| wengert_core::bail!(Value, "it needs values from 0 to 1; put it before `normalize`");
            return self.step("color_jitter", refusal);
        }
        self.step("color_jitter", move |image| jitter(floats(image)?, &strengths))
    }
}

fn jitter(
    mut image: Tensor,
    &ColorJitterOptions { brightness, contrast, saturation, hue }: &ColorJitterOptions,
) -> Result<Tensor> {
    let (strengths, channels) = ([brightness, contrast, saturation, hue], image.size(0)?);
    ensure!(matches!(channels, 1 | 3), Shape, "the image must have 1 or 3 channels, not {channels}");
    ensure!(
        strengths.iter().all(|&it| it >= 0.0) && hue <= 0.5,
        Value,
        "no strength is below 0, and hue is at most 0.5, but they are {strengths:?}"
    );
    for change in permutation(4)?.into_iter().filter(|&change| strengths[change] > 0.0) {
        let factor = || uniform((1.0 - strengths[change]).max(0.0)..=1.0 + strengths[change]);
        image = match change {
            0 => image.mul(factor()?)?.clamp(0, 1)?,
            1 => blend(&image, &grey(&image)?.mean(..)?, factor()?)?,
            2 if channels == 3 => blend(&image, &grey(&image)?, factor()?)?,
            3 if channels == 3 => turn_hue(&image, uniform(-hue..=hue)?)?,
            _ => image,
        };
    }
    Ok(image)
}

fn grey(image: &Tensor) -> Result<Tensor> {
    if image.size(0)? == 1 { Ok(image.clone()) } else { image.mul(per_channel(&LUMA, image)?)?.sum(keep(0)) }
}

/// `image`, at `factor` times its distance from `neutral`.
fn blend(image: &Tensor, neutral: &Tensor, factor: f64) -> Result<Tensor> {
    image.mul(factor)?.add(neutral.mul(1.0 - factor)?)?.clamp(0, 1)
}

/// Turns the hue of HSV by a share of the wheel, and keeps each pixel's largest and smallest channel.
fn turn_hue(image: &Tensor, turn: f64) -> Result<Tensor> {
    let [red, green, blue] = image.chunks(0)?;
    let value = red.maximum(&green)?.maximum(&blue)?;
    let chroma = value.sub(red.minimum(&green)?.minimum(&blue)?)?;
    // The hue in sixths of the wheel, times the chroma.
    let near = |sixths: i32, next: &Tensor, previous: &Tensor| next.sub(previous)?.add(chroma.mul(sixths)?);
    let otherwise = green.eq(&value)?.where_cond(near(2, &blue, &red)?, near(4, &red, &green)?)?;
    let scaled = red.eq(&value)?.where_cond(green.sub(&blue)?, otherwise)?;
    let hue = scaled.div(chroma.eq(0)?.where_cond(1, &chroma)?)?;
    // A channel falls from the value to the smallest as the hue moves from 1 to 2 sixths away from its own.
    let offset = hue.sub(per_channel(&[0.0, 2.0, 4.0].map(|own| own - 6.0 * turn), image)?)?;
    let distance = offset.sub(offset.div(6)?.round()?.mul(6)?)?.abs()?;
    value.sub(distance.sub(1)?.clamp(0, 1)?.mul(&chroma)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_of_the_wheel_moves_each_channel_to_the_next() -> Result<()> {
        let image = Tensor::rand([3, 9, 9], wengert_core::DType::F64)?;
        image.select(1, 0)?.fill_(0.5)?;
        wengert::assert_close!(turn_hue(&image, 0.0)?, image);
        wengert::assert_close!(turn_hue(&image, 1.0 / 3.0)?, image.roll(1, 0)?);
        let orange = turn_hue(&Tensor::new([[[1.0]], [[0.0]], [[0.0]]]), 1.0 / 12.0)?;
        wengert::assert_close!(orange, Tensor::new([[[1.0]], [[0.5]], [[0.0]]]));
        Ok(())
    }
}
