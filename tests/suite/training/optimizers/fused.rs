//! The fused kernel, held to rules that are written in tensor ops as a user would write them.

use super::{LR, Maker, OPTIMIZERS, boxed, descend};
use crate::support::{FLOATS, Layout, alone, assert_close, assert_refused, leaf, normal_leaf};
use wengert::ErrorKind;
use wengert::optim::{Adam, AdamOptions, AdamWOptions, RmsPropOptions, Rule, SgdOptions, Stepper, Update};
use wengert::prelude::*;

/// A rule from the names of its moments, and from a function that updates them and gives the direction.
struct Composite(&'static [&'static str], fn(&Update, &Tensor, Tensor) -> Result<Tensor>);

impl Rule for Composite {
    const NAME: &str = "Composite";

    fn lr(&self) -> f64 {
        LR
    }

    fn moments(&self) -> &[&str] {
        self.0
    }

    fn update(&self, update: &Update) -> Result<()> {
        let gradient = update.gradient()?;
        let direction = self.1(update, &update.parameter().to(gradient.dtype())?, gradient)?;
        update.parameter().sub_(direction * update.lr()).map(drop)
    }
}

/// The twins of `OPTIMIZERS`.
const TWINS: [Composite; 5] = [
    Composite(&["velocity"], |update, x, g| update.moments()[0].mul_(0.9)?.add_(g.add_(0.1 * x)?)),
    Composite(&["mean", "squares", "peak"], |update, x, g| adam(update, g + 0.1 * x)),
    Composite(&["mean", "squares"], |update, x, g| Ok(adam(update, g)? + 0.01 * x)),
    Composite(&["squares", "mean", "velocity"], |update, _, g| {
        let [squares, mean, velocity] = update.moments() else { unreachable!() };
        let variance = squares.lerp_(g.square()?, 0.01)? - mean.lerp_(&g, 0.01)?.square()?;
        velocity.mul_(0.5)?.add_(g / (variance.sqrt()? + 1e-8))
    }),
    Composite(&["sum"], |update, _, g| {
        let root = (update.moments()[0].add_(g.square()?)? + 0.5).sqrt()? + 1e-10;
        Ok(g / root / (0.9 + 0.1 * update.step() as f64))
    }),
];

fn adam(update: &Update, g: Tensor) -> Result<Tensor> {
    let (moments, bias) = (update.moments(), |beta: f64| 1.0 - beta.powi(update.step() as i32));
    let (mean, mut squares) = (moments[0].lerp_(&g, 0.1)?, moments[1].lerp_(g.square()?, 0.001)?);
    if let Some(peak) = moments.get(2) {
        squares = peak.copy_(&peak.maximum(squares)?)?;
    }
    Ok(mean / bias(0.9) / ((squares / bias(0.999)).sqrt()? + 1e-8))
}

/// Where three given gradients lead from `start`.
fn moved(start: Tensor, make: impl FnOnce(&[&Tensor]) -> Result<Box<dyn Optimizer>>) -> Result<Tensor> {
    let x = start.with_grad();
    let mut optimizer = make(&[&x])?;
    for seed in 1..4 {
        let gradient = normal_leaf(x.shape(), seed).detach().to(x.dtype())?;
        x.set_grad(&gradient)?;
        optimizer.step()?;
        assert_eq!(x.grad(), Some(gradient));
    }
    Ok(x)
}

const PLAIN_SGD: Maker = |parameters| boxed(parameters, SgdOptions::new(LR));

#[test]
fn fused_steps_equal_their_composite_twins() -> Result<()> {
    let plain = (PLAIN_SGD, Composite(&[], |_, _, g| Ok(g)));
    for (make, Composite(names, direction)) in OPTIMIZERS.into_iter().zip(TWINS).chain([plain]) {
        for (dtype, tolerance) in FLOATS.into_iter().zip([2e-3, 2e-2, 1e-5, 1e-12]) {
            let start = || normal_leaf([7, 19], 0).detach().to(dtype);
            let twin = moved(start()?, |parameters| boxed(parameters, Composite(names, direction)))?;
            assert_close(&moved(start()?, make)?, &twin, tolerance);
        }
    }
    Ok(())
}

#[test]
fn the_layout_changes_no_bit() -> Result<()> {
    for shape in [&[1][..], &[5, 3], &[3, 1, 2000], &[6, 5, 3, 3], &[2, 70, 3], &[601, 37], &[37, 601]] {
        for (make, dtype) in [(OPTIMIZERS[1], DType::F32), (OPTIMIZERS[2], DType::BF16), (PLAIN_SGD, DType::ComplexF64)]
        {
            let start = normal_leaf(shape, 0).detach().to(dtype)?;
            let expected = moved(start.copy()?, make)?;
            for layout in Layout::ALL {
                assert!(moved(layout.of(&start)?, make)? == expected, "{shape:?} {dtype} {layout:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn the_thread_count_changes_no_bit() -> Result<()> {
    alone(|| {
        let start = normal_leaf([301, 257], 0).detach().to(DType::F32)?;
        let on = |threads, start| {
            wengert::set_num_threads(threads);
            moved(start, OPTIMIZERS[1])
        };
        let expected = on(1, start.copy()?)?;
        assert!(on(7, start.copy()?)? == expected && on(7, Layout::Transposed.of(&start)?)? == expected);
        Ok(())
    })
}

#[test]
fn a_step_on_part_of_a_tensor_leaves_the_rest() -> Result<()> {
    let whole = Tensor::ones([3, 4], DType::F16)?;
    let part = whole.index(s![.., 1..3])?.with_grad();
    descend(&mut *boxed(&[&part], SgdOptions::new(0.5).momentum(0.5))?, 1, || part.mul(1))?;
    assert_eq!(whole, Tensor::new([[1.0, 0.5, 0.5, 1.0]; 3]).to(DType::F16)?);
    Ok(())
}

#[test]
fn moments_whose_gradient_stays_zero_reach_zero() -> Result<()> {
    let makers: [Maker; 3] = [
        |parameters| boxed(parameters, SgdOptions::new(LR).momentum(0.6)),
        |parameters| boxed(parameters, AdamWOptions::new(LR).betas((0.6, 0.6))),
        |parameters| boxed(parameters, RmsPropOptions::new(LR).alpha(0.6).momentum(0.6).centered(true)),
    ];
    for make in makers {
        let x = Tensor::ones([20], DType::F32)?.with_grad();
        let mut optimizer = make(&[&x])?;
        descend(&mut *optimizer, 1, || x.mul(1))?;
        descend(&mut *optimizer, 250, || x.mul(0))?;
        for (name, moment) in optimizer.state_dict().iter().filter(|(_, moment)| moment.shape() == x.shape()) {
            assert_eq!(moment, &x.zeros_like()?, "{name}");
        }
    }
    Ok(())
}

#[test]
fn subnormal_moments_count_where_eps_does_not_hide_them() -> Result<()> {
    let x = Tensor::zeros([1], DType::F32)?.with_grad();
    descend(&mut Adam::new_with([&x], AdamOptions::new(0.1).eps(0.0))?, 10, || x.mul(1e-18))?;
    assert_close(&x, &Tensor::new([-1.0]), 1e-4);
    Ok(())
}

#[test]
fn an_infinite_element_stays_infinite() -> Result<()> {
    let x = leaf([f64::NEG_INFINITY, 0.0, 1.0]);
    descend(&mut Adam::new([&x], LR)?, 2, || x.softmax(0)?.square())?;
    assert_eq!(x.to_vec::<f64>()?[0], f64::NEG_INFINITY);
    Ok(())
}

/// Adam that keeps the parameters from going negative, with the moments that it is told to keep.
struct Projected(AdamOptions, &'static [&'static str]);

impl Rule for Projected {
    const NAME: &str = "Projected";

    fn lr(&self) -> f64 {
        self.0.lr()
    }

    fn moments(&self) -> &[&str] {
        self.1
    }

    fn update(&self, update: &Update) -> Result<()> {
        self.0.update(update)?;
        update.parameter().relu_().map(drop)
    }
}

#[test]
fn a_rule_can_build_on_another() -> Result<()> {
    let x = leaf([0.25, 2.0]);
    let make = |moments| Stepper::new_with([&x], Projected(AdamOptions::new(1.0), moments));
    descend(&mut make(&["first", "second"])?, 1, || x.mul(1))?;
    assert_close(&x, &Tensor::new([0.0, 1.0]), 1e-7);

    assert_refused(make(&["first"])?.step(), ErrorKind::Value, &["Projected: at parameter 0", "2 moments"]);
    assert_refused(make(&["first", "first"]).map(drop), ErrorKind::Value, &["names"]);
    assert_refused(make(&["step"]).map(drop), ErrorKind::Value, &["names"]);
    Ok(())
}
