//! Defines an op with a backward rule of its own, and lets `gradcheck` tell a right rule from a wrong one.
//!
//! ```text
//! cargo run --example custom_op
//! ```

use wengert::autograd::{Context, Function};
use wengert::prelude::*;

/// The snake activation, `x + sin²(ax) / a`, with the formula for its slope left open.
struct Snake {
    a: f64,
    slope: Slope,
}

type Slope = fn(ax: &Tensor) -> Result<Tensor>;

impl Function for Snake {
    fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        context.save(x);
        Ok(vec![x + (self.a * x).sin()?.square()? / self.a])
    }

    fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        let x = context.saved(0)?;
        Ok(vec![Some(&gradients[0] * (self.slope)(&(self.a * x))?)])
    }
}

/// `1 + 2 sin(ax) cos(ax)`
fn right_slope(ax: &Tensor) -> Result<Tensor> {
    Ok(1 + 2 * ax.sin()? * ax.cos()?)
}

/// This forgets the factor of 2 that comes from the square.
fn wrong_slope(ax: &Tensor) -> Result<Tensor> {
    Ok(1 + ax.sin()? * ax.cos()?)
}

fn main() -> Result<()> {
    // Finite differences need the precision of f64.
    let inputs = [Tensor::new([-1.2, 0.0, 0.4, 2.5]).with_grad()];
    let snake = |slope: Slope| move |t: &[Tensor]| Snake { a: 1.5, slope }.apply(&[&t[0]]);

    gradcheck(snake(right_slope), &inputs)?;
    println!("The right rule passes.");

    gradgradcheck(snake(right_slope), &inputs)?;
    println!("It is written in tensor ops, so its second derivatives pass too.");

    let error = gradcheck(snake(wrong_slope), &inputs).expect_err("the rule is wrong");
    println!("The wrong rule is caught:\n  {error}");
    Ok(())
}
