//! A tensor as a PNG image.

use crate::events::Image;
use png::{ColorType, Encoder};
use wengert_core::{DType, Result, bail, ensure, error};
use wengert_ops::Tensor;

/// The images in each row of the grid that shows a batch.
const PER_ROW: usize = 8;

impl Image {
    pub(crate) fn of(images: &Tensor) -> Result<Self> {
        let (dtype, images) = (images.dtype(), images.detach());
        ensure!(images.numel() > 0, Shape, "the image {:?} is empty", images.shape());
        let images = match dtype {
            DType::U8 => images,
            _ if dtype.is_float() || dtype == DType::Bool => {
                images.to(DType::F32)?.nan_to_num()?.clamp(0, 1)?.mul(u8::MAX)?.round()?.to(DType::U8)?
            }
            _ => bail!(DType, "an image is u8, bool, or floats from 0 to 1, not {dtype}"),
        };
        let pixels = match *images.shape() {
            [_, _] => images.unsqueeze(-1)?,
            [1 | 3 | 4, _, _] => images.permute([1, 2, 0])?,
            [_, 1 | 3 | 4, _, _] => grid(&images)?,
            _ => {
                bail!(Shape, "an image is [channels, height, width] with 1, 3 or 4 channels, not {:?}", images.shape())
            }
        };
        let [height, width, channels] = pixels.dims()?.map(|size| u32::try_from(size).unwrap_or(0));
        let (mut png, pixels) = (Vec::new(), pixels.to_vec()?);
        let mut encoder = Encoder::new(&mut png, width, height);
        encoder.set_color(match channels {
            1 => ColorType::Grayscale,
            3 => ColorType::Rgb,
            _ => ColorType::Rgba,
        });
        let written =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels).and(writer.finish()));
        written.map_err(|cause| error!(Value, "{cause}"))?;
        Ok(Self { height, width, channels, png })
    }
}

/// The pixels `[height, width, channels]` of a batch of images, laid out in rows.
fn grid(images: &Tensor) -> Result<Tensor> {
    let [count, channels, height, width] = images.dims()?;
    let (rows, columns) = (count.div_ceil(PER_ROW), count.min(PER_ROW));
    let cells = images.pad([0, 0, 0, 0, 0, 0, 0, rows * columns - count])?.unflatten(0, [rows, columns])?;
    cells.permute([0, 3, 1, 4, 2])?.reshape([rows * height, columns * width, channels])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_decodes_as_a_grid() -> Result<()> {
        let image = Image::of(&Tensor::arange(0..9, DType::F32)?.div(255)?.reshape([9, 1, 1, 1])?)?;
        assert_eq!((image.height, image.width, image.channels), (2, 8, 1));
        let mut pixels = [0; 16];
        png::Decoder::new(std::io::Cursor::new(image.png)).read_info().unwrap().next_frame(&mut pixels).unwrap();
        assert_eq!(pixels, [0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0, 0, 0, 0]);
        assert!(Image::of(&Tensor::zeros([8, 8, 3], DType::U8)?).is_err());
        Ok(())
    }
}
