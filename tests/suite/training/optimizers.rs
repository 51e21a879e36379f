//! SGD and AdamW. The expected values come from the same programs in PyTorch 2.16.

use crate::support::assert_refused;
use wengert::approx::assert_abs_diff_eq;
use wengert::optim::{AdamW, AdamWOptions, Sgd, SgdOptions};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

const LR: f64 = 0.05;

type Maker = fn(&[&Tensor]) -> Result<Box<dyn Optimizer>>;

/// Each optimizer, with all the state that it can have.
const OPTIMIZERS: [Maker; 2] = [
    |parameters| Ok(Box::new(Sgd::new_with(parameters, SgdOptions::new(LR).momentum(0.9).weight_decay(0.1))?)),
    |parameters| Ok(Box::new(AdamW::new(parameters, LR)?)),
];

fn descend(optimizer: &mut dyn Optimizer, steps: usize, loss: impl Fn() -> Result<Tensor>) -> Result<()> {
    (0..steps).try_for_each(|_| {
        optimizer.zero_grad();
        loss()?.sum(..)?.backward()?;
        optimizer.step()
    })
}

/// Where six steps lead. The last parameter has a gradient only in every other one, and the rate halves after four.
fn destination<O: Optimizer>(make: impl FnOnce([&Tensor; 2]) -> Result<O>) -> Result<Tensor> {
    let (x, y) = (Tensor::new([1.0, -2.0, 0.5]).with_grad(), Tensor::new(0.75).with_grad());
    let mut optimizer = make([&x, &y])?;
    for pair in 0..3 {
        if pair == 2 {
            optimizer.set_lr(optimizer.lr() / 2.0);
        }
        descend(&mut optimizer, 1, || x.sin()?.mul(&x))?;
        descend(&mut optimizer, 1, || x.sin()?.mul(&x)?.add(x.mul(&y)?.square()?))?;
    }
    Tensor::cat([x, y.unsqueeze(0)?], 0)
}

#[test]
fn sgd_follows_pytorch() -> Result<()> {
    let plain = || SgdOptions::new(LR);
    for (options, expected) in [
        (plain(), [0.6166071101491, -1.781774628249, 0.281015168213, 0.1765283714263]),
        (
            plain().weight_decay(0.1).dampening(0.5),
            [0.5986151941095, -1.722847825114, 0.2731300230047, 0.1811363671578],
        ),
        (plain().momentum(0.9), [0.01304771069735, -1.351956856932, -0.05729938056791, -0.2952710674221]),
        (
            plain().momentum(0.8).dampening(0.3).weight_decay(0.1),
            [0.2714815687996, -1.521729851563, 0.08332747607896, -0.1853536512282],
        ),
        (
            plain().momentum(0.9).nesterov(true).weight_decay(0.1),
            [-0.1071299053483, -0.9172524464821, -0.09481337140418, -0.370059857245],
        ),
    ] {
        let found = destination(|parameters| Sgd::new_with(parameters, options))?;
        assert_abs_diff_eq!(found, Tensor::new(expected), epsilon = 1e-11);
    }
    Ok(())
}

#[test]
fn adamw_follows_pytorch() -> Result<()> {
    let plain = || AdamWOptions::new(LR);
    for (options, expected) in [
        (plain(), [0.7540340911104, -1.794583258753, 0.2553723099965, 0.6251206286172]),
        (
            plain().betas((0.5, 0.8)).eps(1e-2).weight_decay(0.3),
            [0.6921007914163, -1.64751106574, 0.2359948282884, 0.6031023557087],
        ),
        (
            plain().betas((0.0, 0.0)).weight_decay(0.0),
            [0.7500000014998, -1.750000008989, 0.2500000028232, 0.6250000002019],
        ),
    ] {
        let found = destination(|parameters| AdamW::new_with(parameters, options))?;
        assert_abs_diff_eq!(found, Tensor::new(expected), epsilon = 1e-11);
    }
    Ok(())
}

#[test]
fn complex_parameters_follow_pytorch() -> Result<()> {
    let expected = [Complex::new(0.6301647455672, -0.8566475435471), Complex::new(0.8491068544414, -1.8472173955686)];
    for (make, expected) in OPTIMIZERS.into_iter().zip(expected) {
        let z = Tensor::new(Complex::new(1.0, -2.0)).with_grad();
        descend(&mut *make(&[&z])?, 3, || z.mul(&z)?.sub(1)?.abs())?;
        assert_abs_diff_eq!(z, Tensor::new(expected), epsilon = 1e-11);
    }
    Ok(())
}

#[test]
fn strided_empty_and_repeated_parameters_move_as_plain_ones() -> Result<()> {
    for make in OPTIMIZERS {
        let plain = Tensor::new([[1.0, 2.0], [3.0, 4.0]]).with_grad();
        let strided = Tensor::new([[1.0, 3.0], [2.0, 4.0]]).t()?.with_grad();
        let (repeated, empty) = (plain.detach().copy()?.with_grad(), Tensor::new([0.0; 0]).with_grad());
        let mut optimizer = make(&[&repeated, &plain, &strided, &repeated.clone(), &empty])?;
        descend(&mut *optimizer, 3, || (plain.sin()? + strided.sin()? + repeated.sin()?).add(empty.sum(..)?))?;
        assert_ne!(plain, Tensor::new([[1.0, 2.0], [3.0, 4.0]]));
        assert_abs_diff_eq!(strided, plain, epsilon = 1e-14);
        assert_eq!(repeated, plain);
    }
    Ok(())
}

#[test]
fn moments_of_16_bit_parameters_have_the_range_of_f32() -> Result<()> {
    // In f16 the square of this gradient would be zero, and the sum of two of the next would be infinite.
    let x = Tensor::ones([2], DType::F16)?.with_grad();
    descend(&mut AdamW::new_with([&x], AdamWOptions::new(0.125).weight_decay(0.0))?, 2, || x.mul(1e-4))?;
    assert_eq!(x, Tensor::full([2], 0.75, DType::F16)?);

    let y = Tensor::zeros((), DType::F16)?.with_grad();
    descend(&mut Sgd::new_with([&y], SgdOptions::new(2f64.powi(-16)).momentum(1.0))?, 2, || y.mul(32768))?;
    assert_eq!(y, Tensor::full((), -1.5, DType::F16)?);
    Ok(())
}

#[test]
fn a_step_leaves_gradients_graphs_and_frozen_parameters_alone() -> Result<()> {
    for make in OPTIMIZERS {
        let (x, frozen) = (Tensor::new(3.0).with_grad(), Tensor::new(2.0));
        let mut optimizer = make(&[&x, &frozen])?;
        let earlier = x.square()?;
        x.square()?.mul(&frozen)?.backward_with(BackwardOptions::new().create_graph(true))?;
        optimizer.step()?;
        optimizer.step()?;
        assert!(x.item::<f64>()? < 3.0 && x.is_leaf());
        assert_eq!((x.grad(), frozen), (Some(Tensor::new(12.0)), Tensor::new(2.0)));
        assert_eq!(grad(&earlier, [&x])?, [Tensor::new(6.0)]);
    }
    Ok(())
}

#[test]
fn a_refused_step_changes_nothing() -> Result<()> {
    for make in OPTIMIZERS {
        let (x, twin) = (Tensor::new(1.0).with_grad(), Tensor::new(1.0).with_grad());
        let mut optimizer = make(&[&x])?;
        assert_refused(optimizer.step(), ErrorKind::Autograd, &["no parameter has a gradient"]);

        x.square()?.backward()?;
        optimizer.set_lr(f64::NAN);
        assert_refused(optimizer.step(), ErrorKind::Value, &["learning rate"]);
        optimizer.set_lr(LR);

        descend(&mut *optimizer, 2, || x.square())?;
        descend(&mut *make(&[&twin])?, 2, || twin.square())?;
        assert_eq!(x, twin);
    }
    Ok(())
}

#[test]
fn parameters_that_cannot_be_trained_are_refused() -> Result<()> {
    let good = Tensor::new([1.0]).with_grad();
    for make in OPTIMIZERS {
        assert_refused(make(&[]).map(drop), ErrorKind::Value, &["empty"]);
        for (bad, kind) in [
            (good.mul(2)?, ErrorKind::Autograd),
            (good.select(0, 0)?, ErrorKind::Autograd),
            (Tensor::new([1]).with_grad(), ErrorKind::DType),
            (Tensor::new([1.0]).expand([2])?.with_grad(), ErrorKind::Value),
        ] {
            assert_refused(make(&[&good, &bad]).map(drop), kind, &["parameter 1"]);
        }
    }
    Ok(())
}

#[test]
fn bad_options_are_refused_by_name() {
    let x = Tensor::new([1.0]).with_grad();
    let sgd = |options| Sgd::new_with([&x], options).map(drop);
    let adamw = |options| AdamW::new_with([&x], options).map(drop);
    for (result, name) in [
        (sgd(SgdOptions::new(-1.0)), "learning rate"),
        (sgd(SgdOptions::new(LR).momentum(-0.1)), "momentum"),
        (sgd(SgdOptions::new(LR).dampening(f64::NAN)), "dampening"),
        (sgd(SgdOptions::new(LR).weight_decay(-0.1)), "weight_decay"),
        (sgd(SgdOptions::new(LR).nesterov(true)), "nesterov"),
        (sgd(SgdOptions::new(LR).nesterov(true).momentum(0.9).dampening(0.1)), "nesterov"),
        (adamw(AdamWOptions::new(f64::INFINITY)), "learning rate"),
        (adamw(AdamWOptions::new(LR).betas((1.0, 0.9))), "betas"),
        (adamw(AdamWOptions::new(LR).betas((0.9, -0.1))), "betas"),
        (adamw(AdamWOptions::new(LR).eps(-1e-8)), "eps"),
        (adamw(AdamWOptions::new(LR).weight_decay(f64::NAN)), "weight_decay"),
    ] {
        assert_refused(result, ErrorKind::Value, &[name]);
    }
}

#[test]
fn a_small_network_learns_exclusive_or() -> Result<()> {
    let x = Tensor::new([[0.0f32, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]);
    let labels = Tensor::new([0i64, 1, 1, 0]);
    wengert::manual_seed(0);
    let layers = [nn::Linear::new(2, 16)?, nn::Linear::new(16, 2)?];
    let logits = || layers[1].forward(&layers[0].forward(&x)?.relu()?);
    descend(&mut AdamW::new(layers.parameters(), LR)?, 100, || logits()?.cross_entropy(&labels))?;
    assert_eq!(logits()?.argmax(-1)?, labels);
    Ok(())
}
