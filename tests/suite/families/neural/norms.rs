//! Stability, running statistics and refusals of norms.

use super::*;

#[test]
fn a_large_offset_does_not_swallow_the_variance() -> Result<()> {
    let signs = Tensor::new([-1.0f32, 1.0]).expand([2, 2, 500, 2])?.flatten(2..)?;
    let x = signs.add(10_000)?;
    for normalized in [x.layer_norm(1000)?, x.group_norm(1)?, x.batch_norm()?, x.instance_norm()?] {
        assert_close(&normalized, &signs, 1e-3);
    }
    Ok(())
}

#[test]
fn running_statistics_follow_the_unbiased_variance_and_stay_untracked() -> Result<()> {
    let x = Tensor::new([[[0.0, 2.0]], [[4.0, 10.0]]]).with_grad();
    let (mean, var) = (ones(&[1]), ones(&[1]));
    x.batch_norm_with(BatchNormOptions::new().running_mean(&mean).running_var(&var).training(true))?;
    assert_close(&Tensor::cat([&mean, &var], 0)?, &Tensor::new([0.9 + 0.4, 0.9 + 5.6 / 3.0]), 1e-12);
    assert!(!mean.requires_grad() && !var.requires_grad());

    x.instance_norm_with(InstanceNormOptions::new().running_mean(&mean).running_var(&var).momentum(1.0))?;
    assert_close(&Tensor::cat([&mean, &var], 0)?, &Tensor::new([4.0, (2.0 + 18.0) / 2.0]), 1e-12);
    Ok(())
}

#[test]
fn running_statistics_change_only_when_a_batch_is_normalised_by_its_own() -> Result<()> {
    let (x, mean, var) = (ones(&[3, 2]).mul(5)?, ones(&[2]), ones(&[2]));
    let training = || BatchNormOptions::new().running_mean(&mean).running_var(&var).training(true);
    assert_refused(x.batch_norm_with(training().bias(ones(&[3]))), ErrorKind::Shape, &["bias", "[2]"]);
    assert_refused(x.batch_norm_with(training().running_var(&ones(&[1]).expand([2])?)), ErrorKind::Value, &["copy"]);
    assert_refused(x.batch_norm_with(training().running_var(Tensor::new([1, 1]))), ErrorKind::DType, &["variance"]);
    assert_refused(x.narrow(0, 0, 1)?.batch_norm_with(training()), ErrorKind::Shape, &["only one value"]);
    assert_refused(x.batch_norm_with(BatchNormOptions::new().running_mean(&mean)), ErrorKind::Value, &["both"]);
    x.batch_norm_with(training().training(false))?;

    let weight = ones(&[2]).with_grad();
    let empty = ones(&[0, 2]).batch_norm_with(training().weight(&weight))?;
    assert_eq!(slope(&empty, &weight)?, weight.zeros_like()?);
    assert_eq!((mean, var), (ones(&[2]), ones(&[2])));
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_a_norm_are_refused() {
    let x = ones(&[2, 6]);
    assert_refused(x.layer_norm(2), ErrorKind::Shape, &["layer_norm", "[2]", "[2, 6]"]);
    assert_refused(x.rms_norm(()), ErrorKind::Shape, &["rms_norm"]);
    assert_refused(x.layer_norm_with(6, LayerNormOptions::new().weight(ones(&[1]))), ErrorKind::Shape, &["weight"]);
    assert_refused(x.group_norm(4), ErrorKind::Shape, &["6 channels", "4 groups"]);
    assert_refused(x.group_norm(0), ErrorKind::Shape, &["0 groups"]);
    assert_refused(x.instance_norm(), ErrorKind::Shape, &["only one value"]);
    assert_refused(ones(&[2]).batch_norm(), ErrorKind::Shape, &["channels"]);
}
