//! The UCI handwritten digits, which are built into the program. The README beside this file has their credit.

use crate::data::Examples;
use flate2::read::GzDecoder;
use wengert::prelude::*;

/// A line for each image: its pixels, from 0 to `DARKEST`, and then its label.
const TABLE: &[u8] = include_bytes!("digits.csv.gz");
const PIXELS: usize = 8 * 8;
const DARKEST: u8 = 16;

/// The training and the test examples. Every fifth image is held out for the test.
pub fn load() -> Result<(Examples, Examples)> {
    let text = std::io::read_to_string(GzDecoder::new(TABLE))?;
    let numbers = text.split_terminator([',', '\n']).map(|number| number.parse().expect("the table holds bytes"));
    let table = Tensor::from_vec::<u8>(numbers.collect(), (-1, PIXELS + 1))?;
    let all = Examples {
        images: table.index(s![.., ..PIXELS])?.div(DARKEST)?,
        labels: table.index(s![.., PIXELS])?.to(DType::I64)?,
    };
    let (test, train): (Vec<i64>, _) = (0..all.len() as i64).partition(|position| position % 5 == 0);
    Ok((all.select(&Tensor::new(train))?, all.select(&Tensor::new(test))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fifth_image_is_held_out() -> Result<()> {
        let (train, test) = load()?;
        assert_eq!((train.images.shape(), test.images.shape()), (&[1437, 64][..], &[360, 64][..]));
        // The table begins with the digits in order.
        assert_eq!(train.labels.to_vec::<i64>()?[..5], [1, 2, 3, 4, 6]);
        assert_eq!(test.labels.to_vec::<i64>()?[..2], [0, 5]);
        assert_eq!(train.images.max(..)?, Tensor::new(1.0f32));
        Ok(())
    }
}
