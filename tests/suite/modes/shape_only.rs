//! Tensors without data. Each row of the op table is also checked on the meta device.

use crate::support::{alone, assert_refused, assert_values, peak_of};
use wengert::prelude::*;
use wengert::{ErrorKind, shape_only};

#[test]
fn a_huge_model_is_built_and_trained_with_no_memory() -> Result<()> {
    alone(|| {
        let peak = peak_of(|| {
            let width = 1 << 16;
            let (embedding, encoder, lstm) = shape_only(|| {
                let encoder = nn::TransformerEncoderLayer::new(width, 128)?;
                Ok::<_, Error>((nn::Embedding::new(1 << 20, width)?, encoder, nn::Lstm::new(width, width)?))
            })?;
            let parameters = [embedding.parameters(), encoder.parameters(), lstm.parameters()].concat();
            let mut optimizer = optim::AdamW::new(parameters, 1e-3)?;
            let ids = Tensor::zeros([4096, 512], (DType::I64, Device::Meta))?;
            let y = lstm.forward(&encoder.forward(&embedding.forward(&ids)?)?, None)?.0;
            assert_eq!((y.shape(), y.device()), (&[4096, 512, width][..], Device::Meta));
            y.flatten(..=1)?.cross_entropy(&ids.flatten(..)?)?.backward()?;
            assert_eq!(embedding.weight().grad().unwrap().shape(), [1 << 20, width]);
            optimizer.step()
        })?;
        assert!(peak < 1 << 16, "{peak}");
        Ok(())
    })
}

#[test]
fn a_real_model_has_a_copy_on_the_meta_device() -> Result<()> {
    let model = nn::Sequential::new()
        .then(nn::Conv2d::new(3, 8, 3)?)
        .then(nn::BatchNorm2d::new(8)?)
        .then_fn(|x| x.relu_()?.max_pool2d(2)?.flatten(1..));
    let mut copy = model.deep_copy()?;
    copy.to(Device::Meta)?;
    assert_eq!(copy.forward(&Tensor::zeros([1 << 30, 3, 10, 10], Device::Meta)?)?.shape(), [1 << 30, 128]);
    assert_refused(copy.forward(&Tensor::zeros([2, 4, 10, 10], Device::Meta)?), ErrorKind::Shape, &["channels"]);
    assert_eq!(model.forward(&Tensor::zeros([2, 3, 10, 10], DType::F32)?)?.device(), Device::Cpu);
    Ok(())
}

#[test]
fn values_can_be_neither_read_nor_written_to_a_real_tensor() -> Result<()> {
    let (x, real) = (Tensor::ones([2], "meta".parse::<Device>()?)?, Tensor::new([1f32, 2.0]));
    let no_data = &["no data"];
    assert_refused(x.to_vec::<f32>(), ErrorKind::Device, no_data);
    assert_refused(x.sum(..)?.item::<f32>(), ErrorKind::Device, no_data);
    assert_refused(x.to(Device::Cpu), ErrorKind::Device, no_data);
    assert_refused(x.nonzero(), ErrorKind::Device, no_data);
    assert_refused(real.copy_(&x), ErrorKind::Device, no_data);
    assert_refused(real.add_(x.sum(..)?), ErrorKind::Device, no_data);
    assert_refused(real.add(&x), ErrorKind::Device, &["cpu", "meta"]);
    let folder = tempfile::tempdir().unwrap();
    assert_refused(
        StateDict::from_iter([("x", x.clone())]).save(folder.path().join("x.safetensors")),
        ErrorKind::Device,
        no_data,
    );
    assert_values(&real, [1f32, 2.0]);
    assert_eq!(x.copy_(&real)?.to_string(), "tensor(..., shape=[2], dtype=f32, device=meta)");
    assert!(x != x);

    let weight = real.with_grad();
    assert_refused(weight.to(Device::Meta)?.sum(..)?.backward(), ErrorKind::Device, no_data);
    assert_refused(shape_only(|| weight.to(Device::Meta)?.sum(..)?.backward()), ErrorKind::Device, no_data);
    assert_refused(shape_only(|| weight.sum(..)?.backward()), ErrorKind::Device, no_data);
    assert_eq!(weight.grad(), None);
    Ok(())
}

#[test]
fn the_scope_ends_and_leaves_the_generator_readable() -> Result<()> {
    let state = shape_only(|| {
        assert_eq!(Tensor::new([1, 2]).device(), Device::Meta);
        assert_eq!(wengert::par_map(0..2, |_| Tensor::randperm(5, Device::Cpu))?[1].device(), Device::Meta);
        Ok::<_, Error>(wengert::rng_state())
    })?;
    assert_eq!(Tensor::zeros(2, DType::F32)?.device(), Device::Cpu);
    wengert::set_rng_state(&state)
}

#[test]
fn initialisers_and_cumulative_averages_read_no_values() -> Result<()> {
    let weight = shape_only(|| nn::init::trunc_normal_(&Tensor::zeros([4, 3], DType::F32)?, 0.0, 0.02, -2.0..2.0))?;
    let norm = shape_only(|| nn::BatchNorm1d::new_with(3, nn::BatchNormOptions::new().momentum(None)))?;
    let y = norm.forward(&weight)?;
    assert_eq!((y.shape(), y.device()), (&[4, 3][..], Device::Meta));
    Ok(())
}
