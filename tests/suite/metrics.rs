//! Scores of a classifier.

use crate::support::assert_refused;
use wengert::ErrorKind;
use wengert::metrics::{ConfusionMatrix, accuracy, roc_auc};
use wengert::prelude::*;

#[test]
fn a_confusion_matrix_adds_up_batches_and_leaves_out_padding() -> Result<()> {
    let mut confusion = ConfusionMatrix::new(3)?;
    let (scores, targets) =
        (Tensor::new([[[2.0, 1.0, 0.0], [0.0, 1.0, 0.5], [9.0, 0.0, 0.0]]]), Tensor::new([[0, 0, -100]]));
    assert_eq!(accuracy(&scores, &targets)?, 0.5);
    confusion.update(scores, targets)?;
    confusion.update(Tensor::new([1, 1]), Tensor::new([1, 2]))?;
    assert_refused(confusion.update(Tensor::new([1, 3]), Tensor::new([1, 2])), ErrorKind::Index, &["class 3"]);
    assert_eq!(confusion.counts()?, Tensor::new([[1i64, 1, 0], [0, 1, 0], [0, 1, 0]]));
    assert_eq!((confusion.precision(), confusion.recall()), (vec![1.0, 1.0 / 3.0, 0.0], vec![0.5, 1.0, 0.0]));
    assert_eq!((confusion.f1(), confusion.accuracy()), (vec![2.0 / 3.0, 0.5, 0.0], 0.5));
    Ok(())
}

#[test]
fn the_auc_is_the_share_of_pairs_in_order() -> Result<()> {
    manual_seed(0);
    let (scores, targets) = (Tensor::randint(-3..4, 200, DType::F64)?, Tensor::rand(200, DType::F32)?.lt(0.3)?);
    let margins = scores.masked_select(&targets)?.unsqueeze(1)?.sub(scores.masked_select(targets.logical_not()?)?)?;
    assert_close!(Tensor::new(roc_auc(&scores, &targets)?), margins.sign()?.add(1)?.mean(..)?.div(2)?);
    Ok(())
}

#[test]
fn inputs_that_would_give_a_meaningless_score_are_refused() {
    let targets = Tensor::new([0, 1]);
    assert_refused(accuracy(Tensor::new([0.2, 0.9]), &targets), ErrorKind::Shape, &["gt(0)"]);
    assert_refused(accuracy(Tensor::new([[0.2], [0.9]]), &targets), ErrorKind::Shape, &["gt(0)"]);
    assert_refused(accuracy(Tensor::new([[f32::NAN, 0.0]; 2]), &targets), ErrorKind::Value, &["NaN"]);
    assert_refused(accuracy(Tensor::new([[9, 0], [0, 9]]), Tensor::new([1, 2])), ErrorKind::Index, &["target 2"]);
    assert_refused(accuracy(Tensor::new([false, true]), Tensor::new([-1, 1])), ErrorKind::Index, &["target -1"]);
    assert_refused(roc_auc(Tensor::new([0.2, 0.9]), Tensor::new([1, 1])), ErrorKind::Value, &["both classes"]);
    assert_refused(roc_auc(Tensor::new([0.2, 0.9]), Tensor::new([1, 2])), ErrorKind::Value, &["0 or 1"]);
}
