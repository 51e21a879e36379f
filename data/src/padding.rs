//! Batches of sequences that differ in length.

use crate::Collate;
use wengert_core::{Result, Scalar, ensure, error};
use wengert_ops::Tensor;

/// The end of a sequence at which it is padded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PaddingSide {
    /// Before the first element, as for prompts that are continued together.
    Left,
    /// After the last element.
    Right,
}

wengert_ops::options! {
    /// Options of [`pad_sequence_with`].
    PadSequenceOptions {
        /// Gives `[batch, longest, …]`; by default the result is `[longest, batch, …]`.
        batch_first: bool = false;
        /// What the shorter sequences are filled with; 0 by default.
        padding_value: Scalar = Scalar::Int(0), from |value: impl Into<Scalar>| value.into();
        /// The right by default.
        padding_side: PaddingSide = PaddingSide::Right;
    }
}

/// Stacks tensors of shape `[length, …]` into `[longest, batch, …]`, with zeros after the shorter ones.
pub fn pad_sequence(sequences: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Tensor> {
    pad_sequence_with(sequences, PadSequenceOptions::new())
}

/// [`pad_sequence`] with options.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// let options = PadSequenceOptions::new().batch_first(true).padding_value(-1).padding_side(PaddingSide::Left);
/// assert_eq!(pad_sequence_with([Tensor::new([7, 8]), Tensor::new([9])], options)?, Tensor::new([[7, 8], [-1, 9]]));
/// # Ok::<(), Error>(())
/// ```
pub fn pad_sequence_with(
    sequences: impl IntoIterator<Item: AsRef<Tensor>>,
    options: PadSequenceOptions,
) -> Result<Tensor> {
    let sequences = Vec::from_iter(sequences);
    pad(&Vec::from_iter(sequences.iter().map(AsRef::as_ref)), &options).map_err(|error| error.in_op("pad_sequence"))
}

fn pad(sequences: &[&Tensor], options: &PadSequenceOptions) -> Result<Tensor> {
    let first = sequences.first().ok_or_else(|| error!(Value, "there are no sequences"))?;
    for (position, sequence) in sequences.iter().enumerate() {
        ensure!(
            sequence.ndim() > 0 && sequence.shape().get(1..) == first.shape().get(1..),
            Shape,
            "sequences need a first dim and may differ only in it, but sequence {position} is {:?} and sequence 0 is {:?}",
            sequence.shape(),
            first.shape()
        );
    }
    let longest = sequences.iter().map(|sequence| sequence.shape()[0]).max().unwrap_or(0);
    let padded = |sequence: &&Tensor| {
        let shape = [&[longest - sequence.shape()[0]], &sequence.shape()[1..]].concat();
        let padding = Tensor::full(shape, options.padding_value, (sequence.dtype(), sequence.device()))?;
        match options.padding_side {
            PaddingSide::Left => Tensor::cat([&padding, sequence], 0),
            PaddingSide::Right => Tensor::cat([sequence, &padding], 0),
        }
    };
    Tensor::stack(sequences.iter().map(padded).collect::<Result<Vec<_>>>()?, usize::from(!options.batch_first))
}

/// A sequence that a loader pads to the longest of its batch.
///
/// The batch is a tensor of shape `[batch, longest, …]`, and the `i64` lengths that a recurrent layer's
/// `forward_with_lengths` takes.
///
/// ```
/// # use wengert::{data::*, prelude::*};
/// let tagged = from_fn(2, |index| {
///     let (words, tags) = (Tensor::new(vec![7i64; index + 1]), Tensor::new(vec![3i64; index + 1]));
///     Ok((Padded::new(words), Padded::new(tags).padding_value(-100))) // `cross_entropy` ignores -100.
/// });
/// let ((words, lengths), (tags, _)) = DataLoader::new(tagged, 2)?.iter().next().unwrap()?;
/// assert_eq!((words, lengths), (Tensor::new([[7i64, 0], [7, 7]]), Tensor::new([1i64, 2])));
/// assert_eq!(tags, Tensor::new([[3i64, -100], [3, 3]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Padded {
    sequence: Tensor,
    value: Scalar,
}

impl Padded {
    /// A sequence of shape `[length, …]`, to be padded with zeros.
    pub fn new(sequence: Tensor) -> Self {
        Self { sequence, value: Scalar::Int(0) }
    }

    /// Pads with `value` instead. A batch takes the value of its first item.
    pub fn padding_value(self, value: impl Into<Scalar>) -> Self {
        Self { value: value.into(), ..self }
    }
}

impl Collate for Padded {
    type Batch = (Tensor, Tensor);

    fn collate(items: Vec<Self>) -> Result<Self::Batch> {
        let value = items.first().map_or(Scalar::Int(0), |item| item.value);
        let options = PadSequenceOptions::new().batch_first(true).padding_value(value);
        let padded = pad_sequence_with(items.iter().map(|item| &item.sequence), options)?;
        Ok((padded, usize::collate(items.iter().map(|item| item.sequence.shape()[0]).collect())?))
    }
}
