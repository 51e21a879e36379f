//! From a `u8` image of any size to the network's input.

use wengert::prelude::*;

/// Of each channel in ImageNet, on which the network was trained.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const STD: [f32; 3] = [0.229, 0.224, 0.225];

/// The middle of the image, for testing.
pub fn central_view(image: &Tensor, size: usize) -> Result<Tensor> {
    square(image, 0.95, [0.5, 0.5], size)
}

/// Most of the image, mirrored half of the time. The loader seeds these draws.
pub fn random_view(image: &Tensor, size: usize) -> Result<Tensor> {
    let draw = || Tensor::rand((), DType::F64)?.item::<f64>();
    let view = square(image, 0.8 + 0.2 * draw()?, [draw()?, draw()?], size)?;
    if draw()? < 0.5 { view.flip(-1) } else { Ok(view) }
}

/// Crops a square that takes this `share` of the shorter side, resizes it to `size`, and normalises it. Its `place`
/// goes from `[0, 0]` at the top left to `[1, 1]` at the bottom right.
fn square(image: &Tensor, share: f64, place: [f64; 2], size: usize) -> Result<Tensor> {
    let [_, height, width] = image.dims()?;
    let side = (height.min(width) as f64 * share).round() as usize;
    let start = |extent: usize, place: f64| ((extent - side) as f64 * place).round() as usize;
    let crop = image.narrow(1, start(height, place[0]), side)?.narrow(2, start(width, place[1]), side)?;

    let bicubic = InterpolateOptions::new().mode(Interpolation::Cubic).antialias(true);
    let resized = crop.unsqueeze(0)?.interpolate_with([size, size], bicubic)?.squeeze(0)?;
    let per_channel = |values| Tensor::new(values).reshape([3, 1, 1]);
    resized.div(u8::MAX)?.sub(per_channel(MEAN)?)?.div(per_channel(STD)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_white_image_of_any_size_gives_one_view() -> Result<()> {
        let white = ((1 - Tensor::new(MEAN)) / Tensor::new(STD)).reshape([3, 1, 1])?.expand([3, 8, 8])?;
        for shape in [[3, 1, 1], [3, 2, 90], [3, 50, 7], [3, 40, 40]] {
            let image = Tensor::full(shape, 255, DType::U8)?;
            for view in [central_view(&image, 8)?, random_view(&image, 8)?] {
                wengert::approx::assert_abs_diff_eq!(view, white, epsilon = 1e-5);
            }
        }
        Ok(())
    }
}
