//! Softmax, norms, pooling and recurrent layers, in each of their kernels.

use crate::{assert_agrees, gpu, normal};
use wengert::prelude::*;

#[test]
fn batch_norms_pool_many_samples_around_a_large_offset() -> Result<()> {
    let device = gpu();
    for shape in [&[300, 40][..], &[9, 3, 1100]] {
        assert_agrees(device, &[&normal(shape).add(1e5)?], 1e-9, |x| {
            let mut norm = nn::BatchNorm1d::new(shape[1])?;
            norm.to((DType::F64, x[0].device()))?;
            norm.forward(&x[0])
        });
    }
    Ok(())
}

#[test]
fn rows_of_every_team_size() -> Result<()> {
    let device = gpu();
    for len in [2, 5, 33, 130, 1025, 3000, 9000] {
        let (x, weight, classes) =
            (normal([7, len]), normal([len]), Tensor::new([0, 1, -100, 1, 0, 0, len as i64 - 1]));
        assert_agrees(device, &[&x], 1e-12, |x| x[0].softmax(1));
        assert_agrees(device, &[&x], 1e-12, |x| x[0].t()?.log_softmax(0));
        assert_agrees(device, &[&x, &classes], 1e-12, |x| x[0].cross_entropy(&x[1]));
        assert_agrees(device, &[&x, &weight], 1e-9, |x| {
            x[0].layer_norm_with([len], LayerNormOptions::new().weight(&x[1]))
        });
    }
    Ok(())
}

#[test]
fn rows_in_packs() -> Result<()> {
    let device = gpu();
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::BF16, 3e-2)] {
        let (x, weight, classes) =
            (normal([9, 776]).to(dtype)?, normal([776]).to(dtype)?, Tensor::arange(767..776, DType::I64)?);
        assert_agrees(device, &[&x, &weight], tolerance, |x| {
            x[0].layer_norm_with([776], LayerNormOptions::new().weight(&x[1]).bias(&x[1]))
        });
        assert_agrees(device, &[&x, &weight], tolerance, |x| {
            x[0].rms_norm_with([776], RmsNormOptions::new().weight(&x[1]))
        });
        x.index(s![1, ..700])?.fill_(f64::NEG_INFINITY)?;
        assert_agrees(device, &[&x, &classes], tolerance, |x| x[0].cross_entropy(&x[1]));
        x.index(s![2])?.fill_(f64::NEG_INFINITY)?;
        x.index(s![3, 400])?.fill_(f64::NAN)?;
        x.index(s![4, 400])?.fill_(f64::INFINITY)?;
        assert_agrees(device, &[&x], tolerance, |x| x[0].softmax(1));
    }
    Ok(())
}

#[test]
fn the_mean_loss_of_many_samples() -> Result<()> {
    let (x, classes) = (normal([40_000, 2]), normal([40_000]).gt(1)?.to(DType::I64)?.mul(-100)?);
    assert_agrees(gpu(), &[&x, &classes], 1e-12, |x| x[0].cross_entropy(&x[1]));
    Ok(())
}

#[test]
fn images_in_both_memory_formats() -> Result<()> {
    let device = gpu();
    for (dtype, tolerance) in [(DType::F32, 2e-5), (DType::BF16, 3e-2)] {
        let (by_rows, by_pixels) = (normal([5, 16, 8, 12]), normal([5, 8, 12, 16]).permute([0, 3, 1, 2])?);
        for x in [by_rows.to(dtype)?, by_pixels.to(dtype)?] {
            let inputs = [&x, &normal([16]).to(dtype)?];
            assert_agrees(device, &inputs, tolerance, |x| {
                x[0].batch_norm_with(BatchNormOptions::new().weight(&x[1]).bias(&x[1]))
            });
            assert_agrees(device, &inputs, tolerance, |x| {
                x[0].group_norm_with(2, GroupNormOptions::new().weight(&x[1]))
            });
            assert_agrees(device, &inputs, tolerance, |x| {
                x[0].instance_norm_with(InstanceNormOptions::new().bias(&x[1]))
            });
            assert_agrees(device, &inputs, tolerance, |x| {
                let running = BatchNormOptions::new().running_mean(x[1].detach()).running_var(&x[1].detach().exp()?);
                x[0].batch_norm_with(running.weight(&x[1]).training(false))
            });
            assert_agrees(device, &[&x], tolerance, |x| {
                x[0].max_pool2d_with(3, MaxPoolOptions::new().stride(2).padding(1))
            });
            assert_agrees(device, &[&x], tolerance, |x| x[0].adaptive_avg_pool2d([3, 5]));
        }
    }
    Ok(())
}

#[test]
fn recurrent_layers_in_one_launch_for_each_step_and_in_two() {
    recurrent_layers_agree(gpu());
}

/// The larger layer takes its products by the GEMM.
pub fn recurrent_layers_agree(device: Device) {
    for (batch, size) in [(3, 70), (60, 220)] {
        let x = normal([3, batch, 4]);
        assert_agrees(device, &[&x], 1e-11, |x| {
            wengert::manual_seed(0);
            let mut lstm = nn::Lstm::new_with(4, size, nn::LstmOptions::new().bidirectional(true))?;
            let mut gru = nn::Gru::new(4, size)?;
            lstm.to((DType::F64, x[0].device())).and_then(|()| gru.to((DType::F64, x[0].device())))?;
            let ((first, (_, cells)), (second, last)) = (lstm.forward(&x[0], None)?, gru.forward(&x[0], None)?);
            let results = Tensor::cat([first, cells, second, last].map(|x| x.flatten(..).unwrap()), 0)?;
            let parameters = [lstm.parameters(), gru.parameters()].concat();
            let gradients =
                grad_with([&results.square()?.sum(..)?], &parameters, GradOptions::new().retain_graph(true))?;
            Tensor::cat(gradients.iter().map(|x| x.flatten(..).unwrap()).chain([results]), 0)
        });
    }
}
