//! The norms.

use super::{assert_as_pytorch, names, wave, waved};
use crate::support::{assert_close, assert_refused, assert_values};
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn each_agrees_with_pytorch() -> Result<()> {
    let x = wave([2, 2, 4, 5], 50);
    let outputs = [
        waved(nn::LayerNorm::new_with([4, 5], nn::LayerNormOptions::new().eps(0.1))).forward(&x)?,
        waved(nn::RmsNorm::new_with(5, nn::RmsNormOptions::new().eps(0.1))).forward(&x)?,
        waved(nn::GroupNorm::new_with(1, 2, nn::GroupNormOptions::new().eps(0.1))).forward(&x)?,
        waved(nn::BatchNorm2d::new_with(2, nn::BatchNorm2dOptions::new().eps(0.1))).forward(&x)?,
        waved(nn::Prelu::new(2)).forward(&x)?,
    ];
    assert_as_pytorch(outputs, [-0.096499564, 1.897197771, 2.820758432, 2.866061574, 5.298653575]);
    Ok(())
}

#[test]
fn options_choose_the_state() -> Result<()> {
    let batch = |options| nn::BatchNorm3d::new_with(2, options).map(|norm| names(&norm));
    let options = nn::BatchNormOptions::new;
    assert_eq!(batch(options())?, "weight bias running_mean running_var num_batches_tracked");
    assert_eq!(batch(options().affine(false))?, "running_mean running_var num_batches_tracked");
    assert_eq!(batch(options().bias(false).track_running_stats(false))?, "weight");
    assert_eq!(names(&nn::LayerNorm::new_with(2, nn::LayerNormOptions::new().bias(false))?), "weight");
    assert_eq!(names(&nn::LayerNorm::new_with(2, nn::LayerNormOptions::new().elementwise_affine(false))?), "");
    assert_eq!(names(&nn::RmsNorm::new_with(2, nn::RmsNormOptions::new().elementwise_affine(false))?), "");
    assert_eq!(names(&nn::GroupNorm::new_with(1, 2, nn::GroupNormOptions::new().affine(false))?), "");
    assert_eq!(nn::GroupNorm::new(1, 2)?.parameters(), [Tensor::new([1.0f32; 2]), Tensor::new([0.0f32; 2])]);
    Ok(())
}

fn batches(norm: &nn::BatchNorm1d) -> Tensor {
    norm.state_dict().get("num_batches_tracked").unwrap().clone()
}

#[test]
fn training_updates_the_statistics_and_evaluation_uses_them() -> Result<()> {
    let norm = nn::BatchNorm1d::new_with(1, nn::BatchNorm1dOptions::new().momentum(0.5).eps(0.5))?;
    norm.forward(&Tensor::new([[2.0f32], [6.0]]))?;
    assert_values(norm.running_mean().unwrap(), [2.0]);
    assert_values(norm.running_var().unwrap(), [4.5]);
    assert_eq!(batches(&norm), Tensor::new(1i64));

    norm.eval();
    let before = norm.state_dict();
    assert_close(&norm.forward(&Tensor::new([[7.0f32]]))?, &Tensor::new([[5f32.sqrt()]]), 1e-6);
    assert_eq!(norm.state_dict(), before);
    Ok(())
}

#[test]
fn with_no_momentum_the_statistics_are_the_mean_over_batches() -> Result<()> {
    let norm = nn::BatchNorm1d::new_with(1, nn::BatchNorm1dOptions::new().momentum(None))?;
    for mean in [1.0f32, 2.0, 9.0] {
        norm.forward(&Tensor::new([[mean - 1.0], [mean + 1.0]]))?;
    }
    assert_close(norm.running_mean().unwrap(), &Tensor::new([4.0]), 1e-6);
    assert_close(norm.running_var().unwrap(), &Tensor::new([2.0]), 1e-6);
    Ok(())
}

#[test]
fn without_running_statistics_evaluation_uses_the_batch() -> Result<()> {
    let norm = nn::BatchNorm1d::new_with(1, nn::BatchNorm1dOptions::new().track_running_stats(false))?;
    norm.eval();
    assert_close(&norm.forward(&Tensor::new([[10.0f32], [20.0]]))?, &Tensor::new([[-1.0], [1.0]]), 1e-5);
    Ok(())
}

#[test]
fn a_refused_batch_is_not_counted() -> Result<()> {
    let norm = nn::BatchNorm1d::new(2)?;
    for shape in [&[1, 2][..], &[4, 3], &[2, 2, 2, 2]] {
        assert_refused(norm.forward(&Tensor::ones(shape, DType::F32)?), ErrorKind::Shape, &["BatchNorm1d"]);
    }
    assert_eq!(batches(&norm), Tensor::new(0i64));
    assert_refused(nn::GroupNorm::new(3, 4), ErrorKind::Shape, &["GroupNorm", "3 groups"]);
    assert_refused(nn::LayerNorm::new(()), ErrorKind::Shape, &["LayerNorm"]);
    Ok(())
}

#[test]
fn settings_that_would_make_nan_are_refused() {
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        let batch = |options| nn::BatchNorm1d::new_with(2, options).map(drop);
        for (result, word) in [
            (batch(nn::BatchNormOptions::new().eps(bad)), "eps"),
            (batch(nn::BatchNormOptions::new().momentum(bad)), "momentum"),
            (nn::LayerNorm::new_with(2, nn::LayerNormOptions::new().eps(bad)).map(drop), "eps"),
            (nn::RmsNorm::new_with(2, nn::RmsNormOptions::new().eps(bad)).map(drop), "eps"),
            (nn::GroupNorm::new_with(1, 2, nn::GroupNormOptions::new().eps(bad)).map(drop), "eps"),
        ] {
            assert_refused(result, ErrorKind::Value, &[word]);
        }
    }
}
