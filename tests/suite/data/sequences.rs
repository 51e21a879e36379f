//! Padded batches and streams.

use crate::support::assert_refused;
use wengert::ErrorKind;
use wengert::data::{StreamLoader, pad_sequence};
use wengert::prelude::*;

#[test]
fn padding_is_differentiable_and_takes_empty_sequences() -> Result<()> {
    let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]]).with_grad();
    let padded = pad_sequence([x.clone(), x.narrow(0, 0, 0)?, x.narrow(0, 1, 1)?])?;
    assert_eq!(padded, Tensor::new([[[1.0, 2.0], [0.0; 2], [3.0, 4.0]], [[3.0, 4.0], [0.0; 2], [0.0; 2]]]));
    assert_eq!(grad(&padded.sum(..)?, [&x])?, [Tensor::new([[1.0; 2], [2.0; 2]])]);
    assert_refused(pad_sequence([x.clone(), x.flatten(..)?]), ErrorKind::Shape, &["pad_sequence", "sequence 1", "[4]"]);
    Ok(())
}

fn pass(loader: &StreamLoader<Tensor>) -> Result<Vec<f64>> {
    Tensor::cat(loader.iter().collect::<Result<Vec<_>>>()?, 0)?.to_vec()
}

#[test]
fn a_shuffled_stream_has_every_item_once_and_is_the_same_with_a_thread() -> Result<()> {
    let noisy = || Ok((0..100).map(|item| Tensor::rand((), DType::F64)?.add(item)));
    let passes = [0, 3].map(|prefetch| {
        manual_seed(1);
        let loader = StreamLoader::new(noisy, 7)?.shuffle(20).prefetch(prefetch);
        Ok::<_, Error>([pass(&loader)?, pass(&loader)?])
    });
    let [alone, threaded] = passes;
    let [mut first, second] = alone?;
    assert_eq!([&first, &second], threaded?.each_ref());
    assert!(first != second && !first.is_sorted());
    first.sort_by(f64::total_cmp);
    assert!(first.iter().map(|&item| item as i32).eq(0..100));
    assert_eq!(pass(&StreamLoader::new(noisy, 7)?.drop_last(true))?.len(), 98);
    Ok(())
}

#[test]
fn a_bad_item_loses_no_other_and_an_endless_stream_can_be_left() -> Result<()> {
    let item = |item: i32| if item == 1 { Err(Error::new(ErrorKind::Io, "unreadable")) } else { Ok(item) };
    let batches = Vec::from_iter(StreamLoader::new(move || Ok((0..).map(item)), 2)?.prefetch(2).iter().take(3));
    assert!(batches[0].is_err());
    assert_eq!(Vec::from_iter(batches.into_iter().flatten()), [Tensor::new([0, 2]), Tensor::new([3, 4])]);
    Ok(())
}
