//! The UCI handwritten digits, which are built into the program. The README beside this file has their credit.

use flate2::read::GzDecoder;
use wengert::data::{Dataset, TensorDataset};
use wengert::prelude::*;

/// A line for each image: its pixels, from 0 to `DARKEST`, and then its label.
const TABLE: &[u8] = include_bytes!("digits.csv.gz");
const SIDE: usize = 8;
const PIXELS: usize = SIDE * SIDE;
const DARKEST: u8 = 16;

/// The training and the test examples. Every fifth image is held out for the test.
pub fn load() -> Result<(TensorDataset, TensorDataset)> {
    let text = std::io::read_to_string(GzDecoder::new(TABLE))?;
    let numbers = text.split_terminator([',', '\n']).map(|number| number.parse::<u8>().expect("the table holds bytes"));
    let table = Tensor::from_vec(numbers.collect(), (-1, PIXELS + 1))?;
    let images = table.index(s![.., ..PIXELS])?.div(DARKEST)?.reshape((-1, 1, SIDE, SIDE))?;
    let all = TensorDataset::new(images, table.index(s![.., PIXELS])?.to(DType::I64)?)?;

    let (test, train): (Vec<_>, _) = (0..all.len()).partition(|position| position % 5 == 0);
    let part = |positions| all.get_batch(positions).and_then(|(images, labels)| TensorDataset::new(images, labels));
    Ok((part(&train)?, part(&test)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fifth_image_is_held_out() -> Result<()> {
        let (train, test) = load()?;
        let (images, labels) = train.tensors();
        assert_eq!((images.dims()?, test.len()), ([1437, 1, 8, 8], 360));
        // The table begins with the digits in order.
        assert_eq!(labels.to_vec::<i64>()?[..5], [1, 2, 3, 4, 6]);
        assert_eq!(test.tensors().1.to_vec::<i64>()?[..2], [0, 5]);
        assert_eq!(images.max(..)?, Tensor::new(1.0f32));
        Ok(())
    }
}
