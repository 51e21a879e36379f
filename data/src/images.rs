//! Image files.

use crate::file_error;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use std::error::Error;
use std::io::Cursor;
use std::path::Path;
use wengert_core::Result;
use wengert_ops::Tensor;

/// The most that the pixels of one image may take.
const LIMIT_MIB: u64 = 512;

/// Reads a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM file as RGB: a `u8` tensor of shape `[3, height, width]`.
///
/// The content decides the format, not the name. Grey, CMYK and 16-bit images are converted, as are palettes in PNG, BMP
/// and GIF. Alpha is dropped, and the image is turned upright as its EXIF data says. A TIFF with a palette is refused, and
/// so is an image whose pixels take over 512 MiB.
///
/// This needs the feature `image`.
///
/// ```no_run
/// # use wengert::prelude::*;
/// let photo = wengert::data::read_image("cat.jpg")?.div(255)?;
/// let [_, height, width] = photo.dims()?;
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "decode_image")]
pub fn read_image(path: impl AsRef<Path>) -> Result<Tensor> {
    let image = decode(path.as_ref()).map_err(|cause| file_error("read_image", path.as_ref(), cause))?;
    let shape = [image.height() as usize, image.width() as usize, 3];
    Tensor::from_vec(image.into_raw(), shape)?.permute([2, 0, 1])?.contiguous()
}

fn decode(path: &Path) -> Result<RgbImage, Box<dyn Error>> {
    let bytes = std::fs::read(path)?;
    let format = image::guess_format(&bytes).map_err(|_| match bytes.get(..16).unwrap_or(&bytes) {
        [] => "the file is empty".to_owned(),
        start => format!("not an image in a known format: it begins with \"{}\"", start.escape_ascii()),
    })?;
    if format == ImageFormat::Jpeg && !jpeg_ends(&bytes) {
        return Err("the file is cut off".into());
    }
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    if decoder.total_bytes() > LIMIT_MIB << 20 {
        let (width, height) = decoder.dimensions();
        return Err(format!("its {width} x {height} pixels would take more than the limit of {LIMIT_MIB} MiB").into());
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// Whether a JPEG reaches its end marker. The decoder does not report truncation: it fills the missing part with grey.
fn jpeg_ends(mut rest: &[u8]) -> bool {
    loop {
        rest = match rest {
            [] => return false,
            [0xff, 0xd9, ..] => return true,
            // A segment states its length. It may hold a thumbnail, with an end marker of its own.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, others @ ..] => others,
        };
    }
}
