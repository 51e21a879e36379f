//! Classification metrics.
//!
//! Predictions are either class indices with the shape of the targets, or scores with an extra last dim, whose argmax
//! is the predicted class. Targets are integers or `bool`s. A target of -100 is ignored, as in `cross_entropy`.
//!
//! ```
//! use wengert::metrics::{ConfusionMatrix, accuracy, roc_auc};
//! # use wengert::prelude::*;
//!
//! let (scores, targets) = (Tensor::new([0.9, 0.4, 0.6, 0.1]), Tensor::new([1, 1, 0, 0]));
//! assert_eq!(roc_auc(&scores, &targets)?, 0.75);
//! assert_eq!(accuracy(scores.gt(0.3)?, &targets)?, 0.75);
//!
//! let mut confusion = ConfusionMatrix::new(2)?;
//! confusion.update(scores.gt(0.3)?, &targets)?; // Once for each batch.
//! assert_eq!((confusion.precision()[1], confusion.recall()[1]), (2.0 / 3.0, 1.0));
//! # Ok::<(), Error>(())
//! ```

use crate::{DType, Result, Tensor};
use wengert_core::{ensure, error};

const IGNORED: i64 = -100;
/// A confusion matrix of this many classes takes 2 GiB.
const MOST_CLASSES: usize = 1 << 14;

fn is_discrete(tensor: &Tensor) -> bool {
    tensor.dtype().is_integer() || tensor.dtype() == DType::Bool
}

/// The target and the predicted class of each sample that counts.
fn pairs(predictions: &Tensor, targets: &Tensor) -> Result<Vec<(i64, i64)>> {
    ensure!(
        is_discrete(targets),
        DType,
        "the targets must be integers or bools, not {}; cast them with `to`",
        targets.dtype()
    );
    let (classes, count) = match predictions.shape().split_last() {
        Some((&count, leading)) if count > 1 && leading == targets.shape() => {
            ensure!(!predictions.isnan()?.any(..)?.item::<bool>()?, Value, "some scores are NaN");
            (predictions.argmax(-1)?, count as i64)
        }
        _ if predictions.shape() == targets.shape() && is_discrete(predictions) => {
            (predictions.clone(), if predictions.dtype() == DType::Bool { 2 } else { i64::MAX })
        }
        _ => {
            let (dtype, shape, wanted) = (predictions.dtype(), predictions.shape(), targets.shape());
            wengert_core::bail!(
                Shape,
                "the predictions must be classes of shape {wanted:?}, or have a score for each class in one more dim, but \
                 are {dtype} {shape:?}; turn a single logit into a class with `gt(0)`"
            );
        }
    };
    let counted = targets.to_vec()?.into_iter().zip(classes.to_vec()?).filter(|&(target, _)| target != IGNORED);
    let checked = |(target, class)| {
        ensure!((0..count).contains(&target), Index, "the target {target} cannot be predicted; classes count from 0");
        Ok((target, class))
    };
    counted.map(checked).collect()
}

/// The fraction of predictions that are correct. Returns an error if there are no targets, or all are ignored.
pub fn accuracy(predictions: impl AsRef<Tensor>, targets: impl AsRef<Tensor>) -> Result<f64> {
    let score = || {
        let pairs = pairs(predictions.as_ref(), targets.as_ref())?;
        ensure!(!pairs.is_empty(), Value, "there are no targets");
        Ok(share(pairs.iter().filter(|(target, class)| target == class).count() as u64, pairs.len() as u64))
    };
    score().map_err(|error| error.in_op("accuracy"))
}

/// The area under the ROC curve: the chance that a positive sample scores above a negative one, a tie counting half.
///
/// `scores` are logits or probabilities with the shape of `targets`, which are 0 or 1 in any dtype. Both classes must
/// occur.
#[doc(alias = "auroc", alias = "roc_auc_score", alias = "auc")]
pub fn roc_auc(scores: impl AsRef<Tensor>, targets: impl AsRef<Tensor>) -> Result<f64> {
    area(scores.as_ref(), targets.as_ref()).map_err(|error| error.in_op("roc_auc"))
}

fn area(scores: &Tensor, targets: &Tensor) -> Result<f64> {
    let (shape, wanted) = (scores.shape(), targets.shape());
    ensure!(
        shape == wanted,
        Shape,
        "each target needs one score, but the scores are {shape:?} and the targets {wanted:?}"
    );
    let mut samples: Vec<(f64, f64)> = scores.to_vec()?.into_iter().zip(targets.to_vec()?).collect();
    samples.retain(|&(_, target)| target != IGNORED as f64);
    for &(score, target) in &samples {
        ensure!(!score.is_nan(), Value, "some scores are NaN");
        ensure!(target == 0.0 || target == 1.0, Value, "a target must be 0 or 1, not {target}");
    }
    samples.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in samples.chunk_by(|a, b| a.0 == b.0) {
        let positive: f64 = tied.iter().map(|(_, target)| target).sum();
        let negative = tied.len() as f64 - positive;
        wins += positive * (negatives + negative / 2.0);
        (positives, negatives) = (positives + positive, negatives + negative);
    }
    ensure!(
        positives * negatives > 0.0,
        Value,
        "it needs both classes, but {positives} targets are 1 and {negatives} are 0"
    );
    Ok(wins / (positives * negatives))
}

fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// Counts how often each class was predicted for each target class, over any number of batches. A metric whose
/// denominator is 0 is reported as 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfusionMatrix {
    /// A row for each target.
    counts: Vec<u64>,
    classes: usize,
}

impl ConfusionMatrix {
    /// An empty matrix for the classes `0..classes`, of which there may be up to 16,384.
    pub fn new(classes: usize) -> Result<Self> {
        if !(1..=MOST_CLASSES).contains(&classes) {
            return Err(
                error!(Value, "there must be 1 to {MOST_CLASSES} classes, not {classes}").in_op("ConfusionMatrix")
            );
        }
        Ok(Self { counts: vec![0; classes * classes], classes })
    }

    /// Counts a batch. On an error nothing is counted.
    pub fn update(&mut self, predictions: impl AsRef<Tensor>, targets: impl AsRef<Tensor>) -> Result<()> {
        let classes = self.classes;
        let position = |class: i64| {
            ensure!(
                (0..classes as i64).contains(&class),
                Index,
                "the class {class} is not among the {classes} classes"
            );
            Ok(class as usize)
        };
        let cell = |(target, class)| Ok(position(target)? * classes + position(class)?);
        let cells =
            pairs(predictions.as_ref(), targets.as_ref()).and_then(|pairs| pairs.into_iter().map(cell).collect());
        let cells: Vec<usize> = cells.map_err(|error| error.in_op("ConfusionMatrix"))?;
        cells.into_iter().for_each(|cell| self.counts[cell] += 1);
        Ok(())
    }

    /// The counts as `i64`, with a row for each target and a column for each predicted class.
    pub fn counts(&self) -> Result<Tensor> {
        Tensor::from_vec(self.counts.iter().map(|&count| count as i64).collect(), [self.classes; 2])
    }

    /// For each class: its right predictions, all its predictions, and its targets.
    fn tallies(&self) -> impl Iterator<Item = [u64; 3]> {
        self.counts
            .chunks(self.classes)
            .enumerate()
            .map(|(class, row)| [row[class], self.counts[class..].iter().step_by(self.classes).sum(), row.iter().sum()])
    }

    /// The fraction of all predictions that were correct.
    pub fn accuracy(&self) -> f64 {
        share(self.counts.iter().step_by(self.classes + 1).sum(), self.counts.iter().sum())
    }

    /// For each class, true positives divided by the number of predictions of that class.
    pub fn precision(&self) -> Vec<f64> {
        self.tallies().map(|[right, predicted, _]| share(right, predicted)).collect()
    }

    /// For each class, true positives divided by the number of targets of that class.
    pub fn recall(&self) -> Vec<f64> {
        self.tallies().map(|[right, _, targets]| share(right, targets)).collect()
    }

    /// For each class, the harmonic mean of precision and recall.
    pub fn f1(&self) -> Vec<f64> {
        self.tallies().map(|[right, predicted, targets]| share(2 * right, predicted + targets)).collect()
    }
}
