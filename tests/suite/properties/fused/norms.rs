//! Layer, RMS, batch, instance and group norm.

use super::*;
use crate::support::assert_close;

fn standardized(x: &Tensor, dims: &[usize]) -> Result<Tensor> {
    let centered = x.sub(x.mean(keep(dims))?)?;
    centered.div(centered.square()?.mean(keep(dims))?.add(1e-5)?.sqrt()?)
}

#[test]
fn norms_of_rows_match_their_twins() -> Result<()> {
    for [rows, len] in [[1, 5], [70, 33], [1100, 70], [9, 4200]] {
        // Some rows lie far enough from zero for a second pass, and some do not.
        let x = normal(&[rows, len], 0).add(normal(&[rows, 1], 1).mul(3)?)?;
        let (inputs, g) = ([x, normal(&[len], 2), normal(&[len], 3)], normal(&[len, rows], 4).t()?);
        let layer = |t: &[Tensor]| t[0].layer_norm_with(len, LayerNormOptions::new().weight(&t[1]).bias(&t[2]));
        assert_twins(&layer, &|t| standardized(&t[0], &[1])?.mul(&t[1])?.add(&t[2]), &inputs, &g)?;
        let rms = |t: &[Tensor]| t[0].rms_norm_with(len, RmsNormOptions::new().weight(&t[1]).eps(0.1));
        let twin = |t: &[Tensor]| t[0].div(t[0].square()?.mean(keep(1))?.add(0.1)?.sqrt()?)?.mul(&t[1]);
        assert_twins(&rms, &twin, &inputs[..2], &g)?;
    }
    Ok(())
}

#[test]
fn norms_of_channels_match_their_twins_in_both_orders_of_memory() -> Result<()> {
    for shape @ [batch, channels, ..] in [[1, 2, 3, 3], [3, 6, 5, 7], [5, 38, 13, 15], [2, 2, 130, 131], [2, 300, 9, 8]]
    {
        let (x, g) = (normal(&shape, 0).add(normal(&[channels, 1, 1], 1).mul(2)?)?, normal(&shape, 2));
        let [weight, bias, mean, var] = [3, 4, 5, 6].map(|seed| normal(&[channels], seed).abs().unwrap());
        let column = |vector: &Tensor| vector.to(DType::F64)?.reshape([channels, 1, 1]);
        let affine = |y: Tensor, t: &[Tensor]| y.mul(column(&t[1])?)?.add(column(&t[2])?);
        let options = |t: &[Tensor]| BatchNormOptions::new().weight(&t[1]).bias(&t[2]);
        let pairs: [[Function; 2]; 4] = [
            [&|t| t[0].batch_norm_with(options(t)), &|t| affine(standardized(&t[0], &[0, 2, 3])?, t)],
            [&|t| t[0].batch_norm_with(options(t).running_mean(&mean).running_var(&var)), &|t| {
                affine(t[0].sub(column(&mean)?)?.div(column(&var)?.add(1e-5)?.sqrt()?)?, t)
            }],
            [&|t| t[0].instance_norm_with(InstanceNormOptions::new().weight(&t[1]).bias(&t[2])), &|t| {
                affine(standardized(&t[0], &[2, 3])?, t)
            }],
            [&|t| t[0].group_norm_with(2, GroupNormOptions::new().weight(&t[1]).bias(&t[2])), &|t| {
                affine(standardized(&t[0].reshape((batch, 2, -1))?, &[2])?.reshape(shape)?, t)
            }],
        ];
        let broadcast = normal(&[channels, 1, shape[3]], 7).expand(shape)?;
        let orders = [(x.clone(), channels_last(&g)?), (channels_last(&x)?, g), (channels_last(&x)?, broadcast)];
        for ((x, g), [fused, twin]) in orders.iter().flat_map(|order| pairs.map(|pair| (order, pair))) {
            let inputs = [x.clone(), weight.clone(), bias.clone()];
            assert_eq!(fused(&inputs)?.strides()[1..], x.strides()[1..]);
            assert_twins(fused, twin, &inputs, g)?;
        }
    }
    Ok(())
}

#[test]
fn statistics_stay_accurate_over_long_sums_and_at_any_offset() -> Result<()> {
    for offset in [0.0, 1.3, 100.0] {
        let x = normal(&[2, 3, 100_000], 0).add(offset)?;
        let (mean, var) = (x.to(DType::F64)?.mean([0, 2])?, x.to(DType::F64)?.var([0, 2])?);
        for x in [channels_last(&x)?, x] {
            let [found_mean, found_var] = [0, 1].map(|seed| normal(&[3], seed));
            let options = BatchNormOptions::new().running_mean(&found_mean).running_var(&found_var);
            x.batch_norm_with(options.training(true).momentum(1.0))?;
            assert_close(&found_mean, &mean, 3e-7);
            assert_close(&found_var, &var, 3e-7);
        }
    }
    Ok(())
}

#[test]
fn a_constant_normalises_to_zero_even_if_its_square_overflows() -> Result<()> {
    for value in [0.1, 12_345.678, 1e20] {
        let x = Tensor::full([2, 3, 777], value, DType::F32)?;
        for y in [x.layer_norm(777)?, x.batch_norm()?, channels_last(&x)?.group_norm(1)?] {
            assert_close(&y, &x.zeros_like()?, 0.0);
        }
    }
    Ok(())
}

#[test]
fn one_sample_does_not_change_the_bits_of_another() -> Result<()> {
    let x = normal(&[2, 4, 50], 0);
    let moved = x.add(Tensor::new([0.0f32, f32::NAN]).reshape([2, 1, 1])?)?;
    assert_eq!(moved.group_norm(2)?.select(0, 0)?, x.group_norm(2)?.select(0, 0)?);
    Ok(())
}
