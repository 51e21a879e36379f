//! Modules, optimizers, checkpoints, graphs and the generator on a GPU.

use crate::support::{Layout, assert_close, assert_refused};
use crate::{gpu, normal};
use wengert::ErrorKind;
use wengert::data::{DataLoader, TensorDataset};
use wengert::prelude::*;

/// A model for inputs of `[batch, 1, 6, 6]`, with the same weights on every device.
pub fn classifier(device: Device, dropout: f64) -> Result<nn::Sequential> {
    wengert::manual_seed(1);
    let encoder = nn::TransformerEncoderLayerOptions::new().dim_feedforward(8).dropout(dropout).batch_first(true);
    let mut model = nn::Sequential::new()
        .then(nn::Conv2d::new_with(1, 3, 3, nn::Conv2dOptions::new().bias(false))?)
        .then(nn::BatchNorm2d::new(3)?)
        .then_fn(|x| x.gelu()?.max_pool2d(2)?.flatten(2..))
        .then(nn::TransformerEncoderLayer::new_with(4, 2, encoder)?)
        .then_fn(|x| x.flatten(1..))
        .then(nn::Linear::new(12, 3)?);
    model.to(device).map(|()| model)
}

/// One training step on a batch from the CPU, without reading a value back. Returns the loss.
pub fn step(model: &nn::Sequential, optimizer: &mut dyn Optimizer, dtype: DType, classes: [i64; 4]) -> Result<Tensor> {
    let device = model.parameters()[0].device();
    let (images, classes) = (normal([4, 1, 6, 6]).to((DType::F32, device))?, Tensor::new(classes).to(device)?);
    let loss = autocast(dtype, || model.forward(&images)?.cross_entropy(&classes))?;
    optimizer.zero_grad();
    loss.backward()?;
    optim::clip_grad_norm_(model.parameters(), 0.5)?;
    optimizer.step().map(|()| loss)
}

pub const CLASSES: [i64; 4] = [0, 1, 2, 1];

pub fn every_optimizer_agrees(device: Device) -> Result<()> {
    use optim::*;
    type Make = fn(Vec<Tensor>) -> Result<Box<dyn Optimizer>>;
    let optimizers: [Make; _] = [
        |x| Ok(Box::new(Sgd::new_with(x, SgdOptions::new(0.1).weight_decay(0.1).maximize(true))?)),
        |x| Ok(Box::new(Sgd::new_with(x, SgdOptions::new(0.1).momentum(0.9).nesterov(true))?)),
        |x| Ok(Box::new(AdamW::new(x, 0.1)?)),
        |x| Ok(Box::new(Adam::new_with(x, AdamOptions::new(0.1).amsgrad(true))?)),
        |x| Ok(Box::new(Adagrad::new(x, 0.1)?)),
        |x| Ok(Box::new(RmsProp::new_with(x, RmsPropOptions::new(0.1).centered(true).momentum(0.5))?)),
    ];
    for (make, (dtype, tolerance)) in
        optimizers.into_iter().flat_map(|make| [(DType::F64, 1e-12), (DType::BF16, 2e-2)].map(|it| (make, it)))
    {
        let trained = |device| -> Result<Vec<Tensor>> {
            // More parameters than one launch holds, in several sizes and layouts.
            let matrix = |number: usize| normal([number % 5, if number == 8 { 700 } else { 3 }]).to((dtype, device));
            let parameter = |number: usize| Ok(Layout::ALL[number % 4].of(&matrix(number)?)?.with_grad());
            let mut parameters: Vec<_> = (0..8).map(parameter).collect::<Result<_>>()?;
            parameters.extend((8..100).map(|number| matrix(number).unwrap().with_grad()));
            let mut optimizer = make(parameters.clone())?;
            parameters.iter().try_for_each(|x| x.set_grad(&x.detach().sin()?.contiguous()?))?;
            (0..3).try_for_each(|_| optimizer.step()).map(|()| parameters)
        };
        trained(device)?.iter().zip(trained(Device::Cpu)?).for_each(|(ours, cpu)| assert_close(ours, &cpu, tolerance));
    }
    Ok(())
}

#[test]
fn optimizers_agree_with_the_cpu() -> Result<()> {
    every_optimizer_agrees(gpu())
}

#[test]
fn training_follows_the_cpu() -> Result<()> {
    let gpu = gpu();
    for (dtype, tolerance) in [(DType::F32, 1e-4), (DType::BF16, 5e-2), (DType::F16, 1e-2)] {
        let losses = |device| {
            let model = classifier(device, 0.0)?;
            let mut optimizer = optim::Sgd::new(model.parameters(), 0.3)?;
            Tensor::stack((0..5).map(|_| step(&model, &mut optimizer, dtype, CLASSES)).collect::<Result<Vec<_>>>()?, 0)
        };
        assert_close(&losses(gpu)?, &losses(Device::Cpu)?, tolerance);
    }
    Ok(())
}

#[test]
fn clipping_follows_the_cpu_at_any_magnitude() -> Result<()> {
    let gpu = gpu();
    for size in [0.0, 1e-30, 0.1, 1e30, f32::INFINITY, f32::NAN] {
        let clipped = |device| {
            let x = Tensor::zeros([2], device)?.with_grad();
            x.set_grad(&Tensor::new([size, -2.0 * size]).to(device)?)?;
            Tensor::cat([optim::clip_grad_norm_([&x], 1.0)?.div(size)?.reshape(1)?, x.grad().unwrap()], 0)
        };
        assert_close(&clipped(gpu)?, &clipped(Device::Cpu)?, 1e-6);
    }
    Ok(())
}

#[test]
fn a_resumed_run_gives_the_same_bits_and_its_file_loads_on_the_cpu() -> Result<()> {
    let (device, folder) = (gpu(), tempfile::tempdir()?);
    let start = |device| {
        let model = classifier(device, 0.2)?;
        optim::AdamW::new(model.parameters(), 0.01).map(|optimizer| (model, optimizer))
    };
    let (model, mut optimizer) = start(device)?;
    step(&model, &mut optimizer, DType::F32, CLASSES)?;
    let (mut state, path) = (StateDict::new(), folder.path().join("run.safetensors"));
    state.insert_section("model", model.state_dict());
    state.insert_section("optimizer", optimizer.state_dict());
    state.insert("rng", wengert::rng_state());
    state.save(&path)?;
    step(&model, &mut optimizer, DType::F32, CLASSES)?;

    for target in [device, Device::Cpu] {
        let ((resumed, mut optimizer), state) = (start(target)?, StateDict::load(&path)?);
        resumed.load_state_dict(&state.section("model"))?;
        optimizer.load_state_dict(&state.section("optimizer"))?;
        wengert::set_rng_state(state.get("rng").unwrap())?;
        step(&resumed, &mut optimizer, DType::F32, CLASSES)?;
        assert!(target != device || resumed.parameters() == model.parameters());
    }
    Ok(())
}

#[test]
fn a_step_after_bad_data_leaves_the_weights_alone() -> Result<()> {
    let model = classifier(gpu(), 0.0)?;
    let before = model.parameters().iter().map(Tensor::copy).collect::<Result<Vec<_>>>()?;
    let loss = step(&model, &mut optim::AdamW::new(model.parameters(), 0.1)?, DType::F32, [0, 1, 7, 1])?;
    assert_refused(loss.item::<f32>(), ErrorKind::Index, &["the target 7"]);
    assert_eq!(model.parameters(), before);
    Ok(())
}

#[test]
fn recomputation_draws_the_same_numbers() -> Result<()> {
    let (device, x) = (gpu(), normal([4, 1, 6, 6]));
    let (model, x) = (classifier(device, 0.3)?, x.to((DType::F32, device))?.with_grad());
    let gradient = |function: &dyn Fn() -> Result<Tensor>| {
        wengert::manual_seed(5);
        grad(&function()?.square()?.sum(..)?, [&x])
    };
    assert_eq!(
        gradient(&|| wengert::autograd::checkpoint(|x| model.forward(&x[0]), &[&x]))?,
        gradient(&|| model.forward(&x))?
    );
    Ok(())
}

#[test]
fn a_loader_serves_a_data_set_that_lies_there() -> Result<()> {
    let x = Tensor::arange(0..5, (DType::I64, gpu()))?;
    for batch in &DataLoader::new(TensorDataset::new(x.clone(), x.neg()?)?, 2)?.shuffle(true) {
        let (inputs, targets) = batch?;
        assert_eq!((inputs.device(), inputs), (x.device(), targets.neg()?));
    }
    Ok(())
}

#[test]
fn lbfgs_and_the_loss_scaler_run_there() -> Result<()> {
    let x = Tensor::new([3f32, -2.0]).to(gpu())?.with_grad();
    let (mut scaler, mut optimizer) = (optim::GradScaler::new(), optim::Sgd::new([&x], 0.25)?);
    scaler.scale(&x.square()?.sum(..)?)?.backward()?;
    assert!(scaler.step(&mut optimizer)?);
    assert_close(&x, &Tensor::new([1.5, -1.0]), 0.0);

    let mut optimizer = optim::Lbfgs::new([&x], 1.0)?;
    for _ in 0..2 {
        optimizer.step_with_closure(&mut || {
            let loss = x.sub(1)?.square()?.sum(..)?;
            loss.backward().map(|()| loss)
        })?;
        optimizer.load_state_dict(&optimizer.state_dict())?;
    }
    assert_close(&x, &Tensor::new([1, 1]), 1e-5);
    Ok(())
}

#[test]
fn a_model_is_traced_exported_and_imported_there() -> Result<()> {
    let device = gpu();
    let (model, x) = (classifier(device, 0.0)?, normal([4, 1, 6, 6]).to((DType::F32, device))?);
    model.eval();
    let graph = Graph::trace_layer(&model, &x)?;
    let mut imported = wengert::onnx::from_bytes(&wengert::onnx::to_bytes(&graph)?)?;
    imported.to(device)?;
    let fewer = x.index(s![1..])?;
    for graph in [graph, imported] {
        assert_close(&graph.forward(&fewer)?, &model.forward(&fewer)?, 1e-5);
    }
    Ok(())
}

#[test]
fn a_trace_keeps_its_device_and_checks_its_indices_in_each_run() -> Result<()> {
    let device = gpu();
    let (x, last) = (Tensor::ones([8], device)?, Tensor::new([7]).to(device)?);
    let graph = Graph::trace_with(|x| x[0].index_select(0, &last), [("x", &x)], TraceOptions::new().batch_dim("x", 0))?;
    device.synchronize()?;
    assert_eq!(graph.forward(&Tensor::ones([9], device)?)?.to_vec::<f32>()?, [1.0]);
    assert_refused(graph.forward(&x.index(s![1..])?)?.to_vec::<f32>(), ErrorKind::Index, &["index 7"]);
    assert_refused(graph.forward(&x.to(Device::Cpu)?), ErrorKind::Device, &["`x` is on cpu", "trace it where"]);
    Ok(())
}
