//! Resizing and augmenting images.

use crate::support::assert_refused;
use wengert::ErrorKind;
use wengert::data::transforms::{ColorJitterOptions, Compose, RandomAffineOptions};
use wengert::prelude::*;

fn ramp(height: usize, width: usize) -> Result<Tensor> {
    Tensor::arange(0..height * width, DType::F64)?.reshape([1, height, width])
}

#[test]
fn the_fixed_steps_give_known_pixels() -> Result<()> {
    let image = ramp(4, 6)?;
    assert_eq!(Compose::new().center_crop([2, 2]).apply(&image)?, Tensor::new([[[8.0, 9.0], [14.0, 15.0]]]));
    assert_eq!(Compose::new().random_horizontal_flip(1.0).random_vertical_flip(0.0).apply(&image)?, image.flip(-1)?);
    assert_eq!(Compose::new().resize(2).apply(&image)?.shape(), [1, 2, 3]);
    assert_close!(Compose::new().random_affine(RandomAffineOptions::new()).apply(&image)?, image);
    let pixel = Tensor::new([[[255u8]], [[51]]]);
    assert_close!(Compose::new().normalize([0.5], [0.5, 0.1]).apply(pixel)?, Tensor::new([[[1f32]], [[-3.0]]]));
    Ok(())
}

#[test]
fn a_grey_image_of_any_size_stays_grey() -> Result<()> {
    let jitter = ColorJitterOptions::new().contrast(0.5).saturation(0.5).hue(0.5);
    let augment = Compose::new().random_resized_crop([8, 5]).color_jitter(jitter);
    for shape in [[3, 1, 1], [3, 2, 90], [3, 50, 7], [3, 40, 40]] {
        let expected = Tensor::full([3, 8, 5], 0.2, DType::F32)?;
        assert_close!(augment.apply(Tensor::full(shape, 51, DType::U8)?)?, expected, atol = 1e-4);
    }
    Ok(())
}

#[test]
fn each_image_of_a_batch_gets_its_own_draws_and_a_seed_repeats_them() -> Result<()> {
    let (augment, batch) = (Compose::new().random_crop([1, 1], 1), ramp(2, 2)?.add(1)?.expand([4000, 1, 2, 2])?);
    let [first, again] = [0, 0].map(|seed| wengert::Generator::new(seed).scope(|| augment.apply(&batch)));
    let (first, again) = (first?, again?);
    assert_eq!(first, again);
    let counts = first.flatten(..)?.to(DType::I64)?.bincount()?;
    assert_close!(counts.to(DType::F64)?, Tensor::new([3000.0, 250.0, 250.0, 250.0, 250.0]), atol = 100.0);
    Ok(())
}

#[test]
fn a_rotation_keeps_distances_in_an_image_that_is_not_square() -> Result<()> {
    let image = Tensor::zeros([1, 41, 61], DType::F64)?;
    image.index_put_(s![0, 19..22, 39..42], 1)?; // A spot 10 pixels right of the centre.
    let turn = RandomAffineOptions::new().degrees(180.0).scale(1.5..=1.5).interpolation(Interpolation::Linear);
    for turned in Compose::new().random_affine(turn).apply(image.expand([5, 1, 41, 61])?)?.squeeze(1)?.unbind(0)? {
        let mean = |dim: usize, half: i64| {
            turned.sum(dim)?.dot(Tensor::arange(-half..half + 1, DType::F64)?)?.div(turned.sum(..)?)
        };
        assert_close!(mean(0, 30)?.hypot(mean(1, 20)?)?, Tensor::new(15.0), atol = 0.1);
    }
    Ok(())
}

#[test]
fn a_bad_setting_names_its_step() -> Result<()> {
    let (image, new) = (ramp(4, 6)?, Compose::new);
    assert_refused(new().center_crop([5, 5]).apply(&image), ErrorKind::Shape, &["center_crop", "[4, 6]"]);
    assert_refused(new().random_vertical_flip(2.0).apply(&image), ErrorKind::Value, &["random_vertical_flip"]);
    assert_refused(new().normalize([0.0; 3], [1.0; 3]).apply(&image), ErrorKind::Shape, &["1 channels"]);
    let late = new().normalize([0.5], [0.5]).color_jitter(ColorJitterOptions::new());
    assert_refused(late.apply(&image), ErrorKind::Value, &["before `normalize`"]);
    assert_refused(new().apply(image.squeeze(0)?), ErrorKind::Shape, &["[4, 6]"]);
    assert!(new().resize(0).apply(&image).is_err() && new().resize(usize::MAX).apply(&image).is_err());
    Ok(())
}
