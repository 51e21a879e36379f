//! Labelled images, and batches of them.

use std::num::NonZeroUsize;
use wengert::prelude::*;

/// Labels are `0..CLASSES`.
pub const CLASSES: usize = 10;

/// Images and their labels.
#[derive(Debug)]
pub struct Examples {
    /// `f32` from 0 to 1, of shape `[images, pixels]`.
    pub images: Tensor,
    /// `i64`, of shape `[images]`.
    pub labels: Tensor,
}

impl Examples {
    pub fn len(&self) -> usize {
        self.labels.numel()
    }

    /// The examples at these positions.
    pub fn select(&self, positions: &Tensor) -> Result<Self> {
        Ok(Self { images: self.images.index_select(0, positions)?, labels: self.labels.index_select(0, positions)? })
    }

    /// Each example once, in a new random order. The last batch may be smaller.
    pub fn shuffled_batches(&self, size: NonZeroUsize) -> Result<impl ExactSizeIterator<Item = Result<Self>>> {
        let order = Tensor::randperm(self.len(), DType::I64)?;
        let starts = (0..self.len()).step_by(size.get());
        Ok(starts.map(move |start| self.select(&order.narrow(0, start, size.get().min(self.len() - start))?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_hold_each_example_once_beside_its_label() -> Result<()> {
        wengert::manual_seed(0);
        let labels = Tensor::arange(0..10, DType::I64)?;
        let examples = Examples { images: labels.to(DType::F32)?.unsqueeze(1)?, labels };
        let batches: Vec<_> = examples.shuffled_batches(NonZeroUsize::new(4).unwrap())?.collect::<Result<_>>()?;
        assert_eq!(batches.iter().map(Examples::len).collect::<Vec<_>>(), [4, 4, 2]);

        let mut seen = Tensor::cat(batches.iter().map(|batch| &batch.labels), 0)?.to_vec::<i64>()?;
        assert_eq!(Tensor::cat(batches.iter().map(|batch| &batch.images), 0)?.to_vec::<i64>()?, seen);
        assert!(!seen.is_sorted());
        seen.sort();
        assert_eq!(seen, examples.labels.to_vec::<i64>()?);
        Ok(())
    }
}
