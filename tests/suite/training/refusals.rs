//! Training that would do nothing, or the wrong thing, is an error.

use crate::support::*;
use wengert::ErrorKind::{Autograd, Index, Shape, Value};
use wengert::prelude::*;

type Model = [nn::Linear; 2];

fn model() -> Result<Model> {
    Ok([nn::Linear::new(2, 2)?, nn::Linear::new(2, 1)?])
}

fn loss(model: &Model) -> Result<Tensor> {
    let forward = |x: Tensor, layer: &nn::Linear| layer.forward(&x.to(layer.weight())?);
    model.iter().try_fold(Tensor::ones([1, 2], DType::F32)?, forward)?.sum(..)
}

fn step(model: &Model, optimizer: &mut dyn Optimizer) -> Result<()> {
    optimizer.step_with_closure(&mut || loss(model).and_then(|loss| loss.backward().map(|()| loss))).map(drop)
}

/// The method that replaces tensors, and a call of it.
type Replacement = (&'static str, fn(&mut Model) -> Result<()>);

const REPLACEMENTS: [Replacement; 4] = [
    ("`to`", |model| model.to(DType::F64)),
    ("`to`", |model| model[0].to(DType::F64)),
    ("`to`", |model| model[1].to(DType::F64).and_then(|()| model[1].to(DType::F32))),
    ("`set_tensor`", |model| model.set_tensor("1.bias", &Tensor::new([0f32]).with_grad())),
];

#[test]
fn an_optimizer_refuses_to_go_on_with_replaced_tensors() -> Result<()> {
    for (method, replace) in REPLACEMENTS {
        for (steps_before, is_lbfgs) in [(0, false), (2, false), (0, true)] {
            let mut model = model()?;
            let mut optimizer: Box<dyn Optimizer> = match is_lbfgs {
                true => Box::new(optim::Lbfgs::new(model.parameters(), 0.1)?),
                false => Box::new(optim::Sgd::new(model.parameters(), 0.1)?),
            };
            (0..steps_before).try_for_each(|_| step(&model, &mut *optimizer))?;
            replace(&mut model)?;
            let before = model.state_dict();
            assert_refused(step(&model, &mut *optimizer), Autograd, &[method, "make the optimizer after"]);
            assert_eq!(model.state_dict(), before);

            step(&model, &mut optim::Sgd::new(model.parameters(), 0.1)?)?;
        }
    }
    Ok(())
}

#[test]
fn a_moving_average_refuses_to_go_on_with_replaced_tensors() -> Result<()> {
    for (method, replace) in REPLACEMENTS {
        let mut model = model()?;
        let mut average = optim::MovingAverage::new(model.parameters(), 0.9)?;
        average.update()?;
        replace(&mut model)?;
        assert_refused(average.scope(|| Ok(())), Autograd, &[method, "make the average after"]);
        step(&model, &mut optim::Sgd::new(model.parameters(), 0.1)?)?;
        assert_refused(average.update(), Autograd, &[method, "make the average after"]);
    }
    Ok(())
}

#[test]
fn casting_a_clone_does_not_disturb_the_training_of_the_original() -> Result<()> {
    let model = model()?;
    let mut optimizer = optim::Sgd::new(model.parameters(), 0.1)?;
    let (mut average, mut clones) = (optim::MovingAverage::new(model.parameters(), 0.9)?, Vec::new());
    for _ in 0..3 {
        let mut clone = model.clone();
        clone.to(DType::F64)?;
        no_grad(|| loss(&clone))?;
        clones.push(clone);
        step(&model, &mut optimizer)?;
        average.update()?;
    }
    assert_ne!(average.scope(|| loss(&model))?, loss(&model)?);
    Ok(())
}

#[test]
fn a_replacement_that_is_frozen_or_has_its_own_optimizer_is_no_error() -> Result<()> {
    let mut model = model()?;
    let mut optimizer = optim::Sgd::new(model.parameters(), 0.1)?;
    model.set_tensor("0.bias", &Tensor::zeros([2], DType::F32)?)?;
    let bias = Tensor::new([0f32]).with_grad();
    model.set_tensor("1.bias", &bias)?;
    optimizer.add_group([&bias], optim::SgdOptions::new(0.5))?;
    step(&model, &mut optimizer)?;
    assert_values(&bias, [-0.5]);
    Ok(())
}

#[test]
fn a_replacement_that_is_the_result_of_an_op_must_come_from_a_trained_tensor() -> Result<()> {
    let mut model = model()?;
    let (mut optimizer, bias) = (optim::Sgd::new(model.parameters(), 0.25)?, model.parameters()[3].clone());
    let before = bias.detach().copy()?;
    model.set_tensor("1.bias", &bias.mul(2)?)?;
    step(&model, &mut optimizer)?;
    assert_close(&bias, &before.sub(0.5)?, 1e-6);

    model.set_tensor("1.bias", &Tensor::new([1f32]).with_grad().mul(0.02)?)?;
    assert_refused(step(&model, &mut optimizer), Autograd, &["`set_tensor`", "parameter 3"]);
    Ok(())
}

#[test]
fn distinct_parameters_must_not_share_elements() -> Result<()> {
    let memory = Tensor::zeros([4, 4], DType::F64)?;
    let leaves = |views: [Tensor; 2]| views.map(Tensor::with_grad);
    for pair in [
        [memory.clone(), memory.clone()],
        [memory.select(0, 1)?, memory.select(1, 2)?],
        [memory.t()?, memory.index(s![3, 3])?],
        [memory.reshape([8, 2])?.view_as_complex()?.select(0, 0)?, memory.index(s![0, 1])?],
    ] {
        let [a, b] = leaves(pair);
        assert_refused(optim::Adam::new([&a, &b], 0.1), Value, &["parameters 0", "and 1", "same memory", "`copy`"]);
        assert_refused(optim::Lbfgs::new([&a, &b], 0.1), Value, &["same memory"]);
        assert_refused(optim::Sgd::new([&a], 0.1)?.add_group([&b], optim::SgdOptions::new(0.1)), Value, &["memory"]);
    }

    let [even, odd] = leaves([memory.index(s![.., ..;2])?, memory.index(s![.., 1..;2])?]);
    let mut optimizer = optim::Sgd::new([&even, &odd, &even], 1.0)?;
    even.sub(&odd)?.sum(..)?.backward()?;
    optimizer.step()?;
    assert_values(&memory, [[-1, 1, -1, 1]; 4]);
    Ok(())
}

#[test]
fn a_rule_that_fails_leaves_every_parameter_and_moment() -> Result<()> {
    struct FailsOnScalars;

    impl optim::Rule for FailsOnScalars {
        const NAME: &str = "FailsOnScalars";

        fn lr(&self) -> f64 {
            1.0
        }

        fn moments(&self) -> &[&str] {
            &["count"]
        }

        fn update(&self, update: &optim::Update) -> Result<()> {
            update.parameter().sub_(update.moments()[0].add_(1)?)?.select(0, 0).map(drop)
        }
    }

    let (vector, scalar) = (leaf([5]), leaf(5));
    let mut optimizer = optim::Stepper::new_with([&vector, &scalar], FailsOnScalars)?;
    vector.sum(..)?.backward()?;
    optimizer.step()?;
    let before = optimizer.state_dict();
    scalar.backward()?;
    assert!(optimizer.step().is_err());
    assert_eq!((optimizer.state_dict(), vector, scalar), (before, Tensor::new([4.0]), Tensor::new(5.0)));
    Ok(())
}

#[test]
fn a_loss_refuses_shapes_that_would_both_grow() -> Result<()> {
    type Loss = fn(&Tensor, &Tensor) -> Result<Tensor>;
    let losses: [Loss; 5] = [
        |x, y| x.mse_loss(y),
        |x, y| x.l1_loss(y),
        |x, y| x.smooth_l1_loss(y),
        |x, y| x.huber_loss(y),
        |x, y| x.kl_div(y),
    ];
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32);
    for loss in losses {
        assert_refused(loss(&ones(&[8, 1])?, &ones(&[8])?), Shape, &["[8, 1]", "[8]"]);
        assert_refused(loss(&ones(&[2, 1, 3])?, &ones(&[2, 3])?), Shape, &["[2, 1, 3]", "[2, 3]"]);
        for (input, target) in [(&[3, 8][..], &[8][..]), (&[8], &[]), (&[1], &[8]), (&[1, 1], &[1]), (&[8], &[1, 8])] {
            loss(&ones(input)?, &ones(target)?)?;
        }
    }
    Ok(())
}

#[test]
fn the_embedding_layer_refuses_a_negative_id_and_the_op_does_not() -> Result<()> {
    let (layer, ids) = (nn::Embedding::new(1000, 2)?, Tensor::new([3i64, -100]));
    assert_refused(layer.forward(&ids), Index, &["Embedding", "-100"]);
    assert_refused(Graph::trace_layer(&layer, &ids.abs()?)?.forward(&ids), Index, &["-100"]);
    assert_eq!(ids.embedding(layer.weight())?, layer.forward(&Tensor::new([3, 900]))?);
    Ok(())
}

#[test]
fn a_module_in_then_with_is_trained_saved_moved_and_switched() -> Result<()> {
    let branch = (nn::Linear::new(2, 2)?, nn::Dropout::new(1.0)?);
    let mut model = nn::Sequential::new()
        .then_with_module(branch, |(linear, dropout), x| dropout.forward(&linear.forward(x)?)?.add(x));
    model.to(DType::F64)?;
    let (x, before) = (Tensor::ones([1, 2], DType::F64)?, model.deep_copy()?);
    assert!(model.state_dict().keys().eq(["0.0.weight", "0.0.bias"]));
    assert_eq!(model.forward(&x)?, x);

    model.eval();
    model.forward(&x)?.sum(..)?.backward()?;
    optim::Sgd::new(model.parameters(), 1.0)?.step()?;
    assert_close(&model.parameters()[1], &before.parameters()[1].sub(1)?, 1e-12);
    Ok(())
}

#[test]
fn a_closure_that_captures_a_parameter_which_nothing_trains_is_refused() -> Result<()> {
    let (linear, x) = (nn::Linear::new(2, 2)?, Tensor::ones([1, 2], DType::F32)?);
    let capturing = |layer: nn::Linear| move |x: &Tensor| layer.forward(x);
    let (own, transposed) = (nn::Linear::new(2, 2)?, linear.weight().t()?);
    let after_own = |step: nn::Sequential| nn::Sequential::new().then(own.clone()).then(step);
    let models = [
        nn::Sequential::new().then_fn(capturing(linear.clone())).then(own.clone()),
        after_own(nn::Sequential::new().then_fn(capturing(linear.clone()))),
        after_own(nn::Sequential::new().then_fn(move |x| x.matmul(&transposed))),
    ];
    let run_all = || models.iter().try_for_each(|model| model.forward(&x).map(drop));
    // While nothing is being trained, the captured layer may as well belong to an outer module.
    run_all()?;
    let mut optimizer = optim::Sgd::new(own.parameters(), 0.1)?;
    for model in &models {
        assert_refused(model.forward(&x), Autograd, &["neither trained nor saved", "then_with_module"]);
    }
    models[0].clone().then(linear.clone()).forward(&x)?;
    optimizer.add_group(linear.parameters(), optim::SgdOptions::new(0.1))?;
    run_all()
}

#[test]
fn a_closure_that_captures_a_layer_which_eval_did_not_reach_is_refused() -> Result<()> {
    let (dropout, x) = (std::sync::Arc::new(nn::Dropout::new(1.0)?), Tensor::new([1.0]));
    let captured = dropout.clone();
    let model = nn::Sequential::new().then(nn::Dropout::new(0.5)?).then_fn(move |x| captured.forward(x));
    assert_values(&model.forward(&x)?, [0]);
    model.eval();
    assert_refused(model.forward(&x), Value, &["`eval` did not reach", "then_with_module"]);
    dropout.train();
    assert_values(&model.forward(&x)?, [0]);
    dropout.eval();
    assert_values(&model.forward(&x)?, [1]);
    Ok(())
}
