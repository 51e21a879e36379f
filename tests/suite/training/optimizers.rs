//! Optimizers, and what goes with them. The expected values come from the same programs in PyTorch 2.16.

mod average;
mod clipping;
mod fused;
mod groups;
mod lbfgs;
mod schedules;
mod sparse;
mod state;

use crate::support::{assert_refused, leaf, normal_leaf};
use wengert::approx::assert_abs_diff_eq;
use wengert::optim::{Adagrad, AdagradOptions, Adam, AdamOptions, AdamW, AdamWOptions, RmsProp, RmsPropOptions};
use wengert::optim::{Rule, Sgd, SgdOptions, Stepper};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

const LR: f64 = 0.05;

type Maker = fn(&[&Tensor]) -> Result<Box<dyn Optimizer>>;

/// Each optimizer, with all the state that it can have.
const OPTIMIZERS: [Maker; 8] = [
    |parameters| boxed(parameters, SgdOptions::new(LR).momentum(0.9).weight_decay(0.1)),
    |parameters| boxed(parameters, AdamOptions::new(LR).weight_decay(0.1).amsgrad(true)),
    |parameters| boxed(parameters, AdamWOptions::new(LR)),
    |parameters| boxed(parameters, RmsPropOptions::new(LR).momentum(0.5).centered(true)),
    |parameters| boxed(parameters, AdagradOptions::new(LR).lr_decay(0.1).initial_accumulator_value(0.5)),
    |parameters| boxed(parameters, optim::AdadeltaOptions::new(LR).weight_decay(0.1)),
    |parameters| boxed(parameters, optim::NAdamOptions::new(LR)),
    |parameters| boxed(parameters, optim::RAdamOptions::new(LR)),
];

fn boxed(parameters: &[&Tensor], options: impl Rule + 'static) -> Result<Box<dyn Optimizer>> {
    Ok(Box::new(Stepper::new_with(parameters, options)?))
}

/// Runs `backward`, and hands the loss on, as the closure of a step does.
fn backward(loss: Tensor) -> Result<Tensor> {
    loss.backward().map(|()| loss)
}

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

#[track_caller]
fn assert_destinations<R: Rule, const N: usize>(cases: [(R, [f64; 4]); N]) -> Result<()> {
    for (options, expected) in cases {
        let found = destination(|parameters| Stepper::new_with(parameters, options))?;
        assert_abs_diff_eq!(found, Tensor::new(expected), epsilon = 1e-11);
    }
    Ok(())
}

/// Asserts where eight steps lead a matrix, and that a run which is saved and resumed halfway arrives there too.
#[track_caller]
fn assert_matrix_destination(options: impl Rule + Clone, expected: [[f64; 3]; 2], epsilon: f64) -> Result<()> {
    let x = leaf([[1.0, -2.0, 3.0], [0.5, 0.25, -1.0]]);
    let [first, second] = [options.clone(), options].map(|options| Stepper::new_with([&x], options));
    let (mut first, mut second, loss) = (first?, second?, || x.pow(4)?.add(x.sin()?));
    descend(&mut first, 4, loss)?;
    second.load_state_dict(&first.state_dict())?;
    descend(&mut second, 4, loss)?;
    assert_abs_diff_eq!(x, Tensor::new(expected), epsilon = epsilon);
    Ok(())
}

#[test]
fn adadelta_adafactor_nadam_and_radam_follow_pytorch() -> Result<()> {
    let adadelta = [[0.973737274, -1.973554063, 2.9734536], [0.473610699, 0.223356878, -0.973983299]];
    assert_matrix_destination(optim::AdadeltaOptions::new(1.0).weight_decay(0.1), adadelta, 1e-8)?;
    let adafactor = [[0.721058931, -1.665792127, 2.618690977], [-0.514033804, -0.103218577, -0.756082299]];
    assert_matrix_destination(optim::AdafactorOptions::new(LR).weight_decay(0.1), adafactor, 1e-8)?;
    // PyTorch keeps the product of NAdam's momenta in `f32`.
    let nadam = [[0.717312022, -1.704512472, 2.69612218], [0.19842181, -0.068513922, -0.744375639]];
    assert_matrix_destination(optim::NAdamOptions::new(LR), nadam, 1e-7)?;
    let radam = [[0.892399855, -1.356749555, 1.265332334], [0.465529184, 0.22379473, -0.918712221]];
    assert_matrix_destination(optim::RAdamOptions::new(0.005), radam, 1e-8)
}

#[test]
fn muon_follows_pytorch_and_takes_only_matrices() -> Result<()> {
    // PyTorch orthogonalises in `bf16`.
    let expected = [[0.936742617, -1.838066508, 2.617592959], [0.115312934, 0.230529596, -0.938027623]];
    assert_matrix_destination(optim::MuonOptions::new(LR), expected, 2e-2)?;
    assert_refused(optim::Muon::new([leaf([1.0, 2.0])], LR), ErrorKind::Shape, &["Muon", "[2]"]);
    Ok(())
}

#[test]
fn sgd_follows_pytorch() -> Result<()> {
    let plain = || SgdOptions::new(LR);
    assert_destinations([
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
        (
            plain().momentum(0.5).weight_decay(0.1).maximize(true),
            [2.223628889716, -2.979935491978, 1.34633837937, 3.47303613045],
        ),
    ])
}

#[test]
fn adam_follows_pytorch() -> Result<()> {
    let plain = || AdamOptions::new(LR);
    assert_destinations([
        (plain(), [0.7562767188289, -1.799520698517, 0.2563463130695, 0.6259869163857]),
        (
            plain().betas((0.5, 0.3)).weight_decay(0.2).amsgrad(true),
            [0.7780890569009, -1.80539176494, 0.2863292262684, 0.6259117037771],
        ),
        (plain().weight_decay(0.2).maximize(true), [1.240638707192, -2.061478003549, 0.7445487138966, 0.875120732395]),
    ])
}

#[test]
fn adamw_follows_pytorch() -> Result<()> {
    let plain = || AdamWOptions::new(LR);
    assert_destinations([
        (plain(), [0.7540340911104, -1.794583258753, 0.2553723099965, 0.6251206286172]),
        (
            plain().betas((0.5, 0.8)).eps(1e-2).weight_decay(0.3),
            [0.6921007914163, -1.64751106574, 0.2359948282884, 0.6031023557087],
        ),
        (
            plain().betas((0.0, 0.0)).weight_decay(0.0),
            [0.7500000014998, -1.750000008989, 0.2500000028232, 0.6250000002019],
        ),
        (
            plain().betas((0.5, 0.3)).amsgrad(true).maximize(true),
            [1.217088027296, -2.159721090775, 0.7245688413323, 0.8724221826275],
        ),
    ])
}

#[test]
fn rmsprop_follows_pytorch() -> Result<()> {
    let plain = || RmsPropOptions::new(LR);
    assert_destinations([
        (plain(), [0.018009627966, -0.4367328901995, -1.253475189622e-10, 0.2021817468274]),
        (
            plain().alpha(0.8).eps(0.01).centered(true),
            [0.5110736620589, -1.568786936247, 0.1013413525463, 0.5121031086045],
        ),
        (
            plain().momentum(0.5).maximize(true).weight_decay(0.2),
            [3.209107249142, -2.826513306772, 3.174921073989, 2.405266103851],
        ),
        (
            plain().alpha(0.5).momentum(0.5).centered(true),
            [0.1565409834572, -1.236664744325, -0.04612203346265, 0.4616890469947],
        ),
    ])
}

#[test]
fn adagrad_follows_pytorch() -> Result<()> {
    let plain = || AdagradOptions::new(LR);
    assert_destinations([
        (plain(), [0.8363590167805, -1.84294055598, 0.3430666815884, 0.6547146465874]),
        (
            plain().lr_decay(0.3).weight_decay(0.2).initial_accumulator_value(0.5).eps(0.01).maximize(true),
            [1.113875887427, -2.033221974064, 0.6078231282799, 0.838047816569],
        ),
    ])
}

#[test]
fn complex_parameters_follow_pytorch() -> Result<()> {
    let expected = [
        Complex::new(0.6301647455672, -0.8566475435471),
        Complex::new(0.850507661139, -1.85013802421),
        Complex::new(0.8491068544414, -1.8472173955686),
        Complex::new(-0.1031704150207, -0.4966774735753),
        Complex::new(0.904471207238, -1.895678747244),
    ];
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
    let rmsprop = |options| RmsProp::new_with([&x], options).map(drop);
    let adagrad = |options| Adagrad::new_with([&x], options).map(drop);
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
        (Adam::new([&x], -1.0).map(drop), "Adam: the learning rate"),
        (rmsprop(RmsPropOptions::new(LR).alpha(1.5)), "alpha"),
        (rmsprop(RmsPropOptions::new(LR).momentum(-1.0)), "momentum"),
        (adagrad(AdagradOptions::new(LR).lr_decay(-1.0)), "lr_decay"),
        (adagrad(AdagradOptions::new(LR).initial_accumulator_value(-1.0)), "initial_accumulator_value"),
    ] {
        assert_refused(result, ErrorKind::Value, &[name]);
    }
}

#[test]
fn accumulated_small_batches_step_as_one_large_batch() -> Result<()> {
    let batch = normal_leaf([12, 3], 0).detach();
    for make in OPTIMIZERS {
        let (whole, pieces) = (normal_leaf([3], 1), normal_leaf([3], 1));
        let loss = |rows: &Tensor, weight: &Tensor| rows.matmul(weight)?.sin()?.mean(..);
        descend(&mut *make(&[&whole])?, 3, || loss(&batch, &whole))?;
        let mut optimizer = make(&[&pieces])?;
        for _ in 0..3 {
            batch.split(4, 0)?.iter().try_for_each(|rows| loss(rows, &pieces)?.div(3)?.backward())?;
            optimizer.step()?;
            optimizer.zero_grad();
        }
        assert_abs_diff_eq!(pieces, whole, epsilon = 1e-12);
    }
    Ok(())
}

#[test]
fn a_step_with_a_closure_forgets_old_gradients_and_records() -> Result<()> {
    let x = leaf(1.0);
    x.mul(100)?.backward()?;
    let loss = no_grad(|| Sgd::new([&x], 0.25)?.step_with_closure(&mut || backward(x.square()?)))?;
    assert_eq!((loss, x), (Tensor::new(1.0), Tensor::new(0.5)));
    Ok(())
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
