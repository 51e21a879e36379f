//! Weights that are computed from other tensors, and outputs that are captured.

use crate::support::assert_refused;
use wengert::ErrorKind;
use wengert::autograd::gradcheck_parameters;
use wengert::prelude::*;

fn network() -> Result<(nn::Sequential, Tensor)> {
    manual_seed(0);
    let features = nn::Sequential::new().then(nn::Conv1d::new(2, 3, 2)?).then_fn(|x| x.tanh()?.flatten(1..));
    let mut model = features.then(nn::Linear::new(6, 2)?);
    model.to(DType::F64)?;
    Ok((model, Tensor::randn([4, 2, 3], DType::F64)?))
}

type Change = fn(&mut nn::Sequential) -> Result<()>;

const CHANGES: [Change; 3] = [
    |model| nn::add_lora(model, ["0", "2"], nn::LoraOptions::new(2)),
    |model| nn::weight_norm(model, ["weight"]),
    |model| nn::spectral_norm(model, ["weight"]),
];

fn train(model: &nn::Sequential, x: &Tensor) -> Result<()> {
    let mut optimizer = optim::Sgd::new(model.parameters(), 0.02)?;
    let loss = || model.forward(x)?.sub(1)?.square()?.mean(..);
    let before: f64 = loss()?.item()?;
    for _ in 0..10 {
        optimizer.zero_grad();
        loss()?.backward()?;
        optimizer.step()?;
    }
    assert!(loss()?.item::<f64>()? < before);
    Ok(())
}

#[test]
fn a_changed_model_trains_saves_copies_and_merges() -> Result<()> {
    for change in CHANGES {
        let ((mut model, x), (mut other, _)) = (network()?, network()?);
        let plain = model.state_dict();
        change(&mut model)?;
        train(&model, &x)?;
        model.eval();
        let trained = model.named_parameters().into_iter().filter(|(_, parameter)| parameter.requires_grad());
        gradcheck_parameters(|| model.forward(&x), trained)?;
        let expected = model.forward(&x)?;

        change(&mut other)?;
        other.load_state_dict(&model.state_dict())?;
        other.eval();
        assert_close!(other.deep_copy()?.forward(&x)?, expected);
        assert_close!(Graph::trace_layer(&other, &x)?.forward(&x)?, expected);
        other.to(DType::F32)?;
        assert_close!(other.forward(&x.to(DType::F32)?)?, expected.to(DType::F32)?);

        nn::merge_parametrizations(&mut model)?;
        assert!(model.state_dict().keys().eq(plain.keys()));
        assert_close!(model.forward(&x)?, expected);
    }
    Ok(())
}

#[test]
fn lora_and_weight_norm_start_from_the_same_function_and_lora_leaves_the_weights_alone() -> Result<()> {
    for change in &CHANGES[..2] {
        let (mut model, x) = network()?;
        let before = model.forward(&x)?;
        change(&mut model)?;
        assert_close!(model.forward(&x)?, before);
    }
    let (mut model, x) = network()?;
    let before = model.state_dict();
    CHANGES[0](&mut model)?;
    train(&model, &x)?;
    assert!(before.keys().all(|name| before.get(name) == model.state_dict().get(name)));
    Ok(())
}

#[test]
#[cfg(feature = "linalg")]
fn spectral_norm_leaves_a_largest_singular_value_of_one() -> Result<()> {
    manual_seed(0);
    let mut layer = nn::Linear::new(5, 4)?;
    nn::spectral_norm(&mut layer, ["weight"])?;
    (0..50).try_for_each(|_| layer.forward(&Tensor::ones(5, DType::F32)?).map(drop))?;
    nn::merge_parametrizations(&mut layer)?;
    assert_close!(layer.weight().svdvals()?.max(..)?, Tensor::new(1f32), atol = 1e-4);
    Ok(())
}

#[test]
fn a_refused_change_changes_nothing_and_an_earlier_optimizer_stops() -> Result<()> {
    let (mut model, x) = network()?;
    let (before, mut optimizer) = (model.state_dict(), optim::Sgd::new(model.parameters(), 0.1)?);
    assert_refused(nn::add_lora(&mut model, ["0", "query"], nn::LoraOptions::new(2)), ErrorKind::Value, &["`query`"]);
    assert!(model.state_dict().keys().eq(before.keys()) && model.parameters().iter().all(Tensor::requires_grad));
    nn::weight_norm(&mut model, ["2"])?;
    assert_refused(
        nn::spectral_norm(&mut model, ["weight"]),
        ErrorKind::Value,
        &["2.weight", "merge_parametrizations"],
    );
    model.forward(&x)?.sum(..)?.backward()?;
    assert!(optimizer.step().is_err());
    Ok(())
}

#[test]
fn captured_outputs_keep_the_values_that_the_layers_gave() -> Result<()> {
    let (first, x) = (nn::Linear::new(2, 8)?, Tensor::randn([4, 2], DType::F32)?);
    let model = nn::Sequential::new().then(first.clone()).then_fn(Tensor::relu_);
    let (y, outputs) = nn::capture_outputs(&model, ["1", "0"], || model.forward(&x))?;
    assert_eq!(outputs, [y, first.forward(&x)?]);
    assert_refused(nn::capture_outputs(&model, ["7"], || model.forward(&x)), ErrorKind::Value, &["`7`"]);
    assert!(nn::capture_outputs(&model, ["0"], || Ok(())).is_err());
    Ok(())
}

#[test]
fn a_layer_without_fields_is_not_mistaken_for_its_like() -> Result<()> {
    #[derive(Clone, Module)]
    struct Double;

    impl Layer for Double {
        fn forward(&self, x: &Tensor) -> Result<Tensor> {
            x.mul(2)
        }
    }

    let (once, x) = (nn::Sequential::new().then(Double), Tensor::new(1));
    assert_eq!(nn::capture_outputs(&once, ["0"], || once.forward(&x))?.1, [Tensor::new(2)]);
    let twice = once.then(Double);
    assert_refused(nn::capture_outputs(&twice, ["0"], || twice.forward(&x)), ErrorKind::Value, &["no fields"]);
    Ok(())
}

#[test]
fn weight_names_every_weight_and_a_spectral_norm_trains_beside_an_evaluating_layer() -> Result<()> {
    #[derive(Module)]
    struct Pair(nn::Dropout, nn::Gru);

    let mut model = Pair(nn::Dropout::new(0.5)?, nn::Gru::new(3, 4)?);
    model.0.eval();
    nn::spectral_norm(&mut model, ["weight"])?;
    let estimates = || Vec::from_iter(model.named_buffers().into_iter().map(|(_, buffer)| buffer.copy().ok()));
    no_grad(|| model.parameters().iter().try_for_each(|parameter| parameter.normal_(0.0, 1.0).map(drop)))?;
    let before = estimates();
    model.1.forward(&Tensor::ones([2, 3], DType::F32)?, None)?;
    assert!(before.len() == 4 && before != estimates());
    Ok(())
}
