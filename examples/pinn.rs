//! A physics-informed network: it learns the motion of a damped spring from the equation alone, with no data.
//!
//! The equation is `u'' + 2 δ u' + ω² u = 0` for `t` from 0 to 1, with `u(0) = 1` and `u'(0) = 0`. The loss holds the
//! network's second derivative by its input, and training differentiates that once more, by the weights.
//!
//! ```text
//! cargo run --release --example pinn
//! ```

use std::f64::consts::PI;
use wengert::prelude::*;

/// δ
const DAMPING: f64 = 1.0;
/// ω
const FREQUENCY: f64 = 2.0 * PI;

const STEPS: usize = 3000;
const LR: f64 = 1e-2;

/// The position at each of a column of times.
#[derive(Module)]
struct Motion {
    hidden: [nn::Linear; 2],
    out: nn::Linear,
}

impl Layer for Motion {
    fn forward(&self, t: &Tensor) -> Result<Tensor> {
        // Centring and stretching the times spreads the bends of the first layer over the whole interval.
        let x = self.hidden.iter().try_fold(4 * t - 2, |x, layer| layer.forward(&x)?.tanh())?;
        self.out.forward(&x)
    }
}

/// `du/dt` at each time, itself differentiable. Each `u` depends on its own `t` alone, so one sum gives them all.
fn derivative(u: &Tensor, t: &Tensor) -> Result<Tensor> {
    Ok(grad_with([u.sum(..)?], [t], GradOptions::new().create_graph(true))?.remove(0))
}

/// How far `motion` is from obeying the equation at the times `t`, and the starting conditions at the first of them.
fn loss(motion: &Motion, t: &Tensor) -> Result<Tensor> {
    let t = t.detach().with_grad();
    let position = motion.forward(&t)?;
    let velocity = derivative(&position, &t)?;
    let acceleration = derivative(&velocity, &t)?;

    // Dividing by powers of ω gives every term the scale of a position.
    let equation = (acceleration + 2.0 * DAMPING * &velocity) / FREQUENCY.powi(2) + &position;
    let start = (position.index(s![0, 0])? - 1).square()? + (velocity.index(s![0, 0])? / FREQUENCY).square()?;
    Ok(equation.square()?.mean(..)? + 0.1 * start)
}

fn exact_position(t: &Tensor) -> Result<Tensor> {
    let damped = (FREQUENCY.powi(2) - DAMPING.powi(2)).sqrt();
    Ok((-DAMPING * t).exp()? * ((damped * t).cos()? + DAMPING / damped * (damped * t).sin()?))
}

/// A column of `count` evenly spaced times from 0 to 1.
fn times(count: i64) -> Result<Tensor> {
    Tensor::arange(0..count, DType::F32)?.div(count - 1)?.unsqueeze(1)
}

fn main() -> Result<()> {
    wengert::manual_seed(0);
    let motion = Motion { hidden: [nn::Linear::new(1, 32)?, nn::Linear::new(32, 32)?], out: nn::Linear::new(32, 1)? };
    let mut optimizer = optim::AdamW::new_with(motion.parameters(), optim::AdamWOptions::new(LR).weight_decay(0.0))?;

    let t = times(64)?;
    for step in 1..=STEPS {
        let loss = loss(&motion, &t)?;
        optimizer.zero_grad();
        loss.backward()?;
        optimizer.step()?;
        optimizer.set_lr(LR * (1.0 - step as f64 / STEPS as f64));
        if step % 500 == 0 {
            println!("step {step:>4}  loss {:.2e}", loss.item::<f32>()?);
        }
    }

    let t = times(1000)?;
    let error = (no_grad(|| motion.forward(&t))? - exact_position(&t)?).abs()?.max(..)?;
    println!("largest error against the exact solution: {:.2e}", error.item::<f32>()?);
    Ok(())
}
