//! Piecewise linear activation functions, and `hardswish`.

use super::{coefficient, composite, pointwise, rounded_once};
use crate::internal::*;

pointwise! {
    /// Each element, or zero if it is negative. NaN stays NaN, and the gradient at zero is zero.
    pub relu(), relu_: Relu in REALS, [|g, y: Out| g.relu_grad(y)]
    where [-1.0, 2.0] => [0.0, 2.0];

    /// The fused backward of `relu`, from the cotangent and the result `y`.
    pub(crate) relu_grad(y): ReluGrad in REALS, [|g, b: In1| g.relu_grad(b), |g| g.zeros_like()];

    /// Each element, times `slope` where `gate` is not positive. This is both `leaky_relu` and its backward.
    pub(crate) leak(gate, slope): Leak in FLOATS, [
        |g, b: In1, c: In2| g.leak(b, c),
        |g| g.zeros_like(),
        |g, a: In0, b: In1| g.widened()?.mul(a.widened()?)?.masked_fill(&b.gt(0)?, 0),
    ];

    /// `relu6(x + 3) / 6` of each element.
    pub hardsigmoid(), hardsigmoid_: Hardsigmoid in FLOATS, [|g, x: In0| g.hardsigmoid_grad(x)]
    where [-4.0, 1.5, 4.0] => [0.0, 0.75, 1.0];

    /// The fused backward of `hardsigmoid`, from the cotangent and the input `x`.
    pub(crate) hardsigmoid_grad(x): HardsigmoidGrad in FLOATS, [|g, b: In1| g.hardsigmoid_grad(b), |g| g.zeros_like()];

    /// Each element times its [`hardsigmoid`](Self::hardsigmoid).
    pub hardswish(), hardswish_: Hardswish in FLOATS, [|g, x: In0| g.hardswish_grad(x)]
    where [-4.0, 1.5, 4.0] => [0.0, 1.125, 4.0];

    /// The fused backward of `hardswish`, from the cotangent and the input `x`.
    pub(crate) hardswish_grad(x): HardswishGrad in FLOATS,
    [|g, b: In1| g.hardswish_grad(b), |g, a: In0, b: In1| g.widened()?.mul(a)?.mul(2)?.hardsigmoid_grad(b)];

    /// Each element, or zero where `|gate| <= limit`. This is both `hardshrink` and its backward.
    pub(crate) zero_within(gate, limit): Hardshrink in FLOATS, [|g, b: In1, c: In2| g.zero_within(b, c)];

    /// `relu6` of floats, with the bounds 0 and 6 as operands.
    pub(crate) relu6_of(low, high): Clamp in FLOATS, [|g, y: Out| g.relu6_grad(y)];

    /// The fused backward of `relu6`, from the cotangent and the result `y`.
    pub(crate) relu6_grad(y): Relu6Grad in FLOATS, [|g, b: In1| g.relu6_grad(b), |g| g.zeros_like()];
}

options! {
    /// Options of [`Tensor::leaky_relu_with`].
    LeakyReluOptions {
        /// Multiplies the elements that are not positive; 0.01 by default.
        negative_slope: f64 = 0.01;
    }
}

options! {
    /// Options of [`Tensor::hardtanh_with`].
    HardtanhOptions {
        /// The lower bound; -1 by default.
        min_val: f64 = -1.0;
        /// The upper bound; 1 by default.
        max_val: f64 = 1.0;
    }
}

options! {
    /// Options of [`Tensor::softshrink_with`].
    SoftshrinkOptions {
        /// How far each element moves toward zero; 0.5 by default.
        lambd: f64 = 0.5;
    }
}

options! {
    /// Options of [`Tensor::hardshrink_with`].
    HardshrinkOptions {
        /// The greatest magnitude that becomes zero; 0.5 by default.
        lambd: f64 = 0.5;
    }
}

composite! {
    /// Each element brought within `0..=6`. The gradient at the bounds is zero.
    pub relu6(), relu6_ in REALS: |x| { if x.dtype().is_float() { x.relu6_of(0, 6) } else { x.clamp(0, 6) } }
    where [-1.0, 2.0, 7.0] => [0.0, 2.0, 6.0];

    /// Each element if it is positive, and else a hundredth of it.
    pub leaky_relu(), leaky_relu_ in FLOATS: |x| { x.leaky_relu_with(LeakyReluOptions::new()) }
    where [-1.0, 2.0] => [-0.01, 2.0];

    /// [`leaky_relu`](Self::leaky_relu) with a choice of the slope.
    pub leaky_relu_with(options: LeakyReluOptions), leaky_relu_with_ in FLOATS: |x| {
        x.leak(x.detach(), options.negative_slope)
    }
    where [-1.0, 2.0], LeakyReluOptions::new().negative_slope(0.2) => [-0.2, 2.0];

    /// [`leaky_relu`](Self::leaky_relu) with learned slopes: one for all elements, or one for each channel,
    /// along dim 1.
    pub prelu(weight: &Self) in FLOATS: |x| { x.leak(x.detach(), channel_slopes(x, weight)?) }
    where [[-1.0, -1.0], [2.0, -2.0]], &Tensor::new([0.1, 0.5]) => [[-0.1, -0.5], [2.0, -1.0]];

    /// Each element brought within `-1..=1`. The gradient at the bounds is zero.
    pub hardtanh(), hardtanh_ in REALS: |x| { x.hardtanh_with(HardtanhOptions::new()) }
    where [-2.0, 0.5, 2.0] => [-1.0, 0.5, 1.0];

    /// [`hardtanh`](Self::hardtanh) with a choice of the bounds.
    pub hardtanh_with(options: HardtanhOptions), hardtanh_with_ in REALS: |x| {
        let HardtanhOptions { min_val, max_val } = options;
        ensure!(min_val <= max_val, Value, "min_val ({min_val}) must not be greater than max_val ({max_val})");
        x.clamp(coefficient(min_val.into(), &[x.arg()])?, coefficient(max_val.into(), &[x.arg()])?)
    }
    where [-2.0, 5.0], HardtanhOptions::new().max_val(3.0) => [-1.0, 3.0];

    /// Each element moved toward zero by 0.5, and no further than zero.
    pub softshrink(), softshrink_ in FLOATS: |x| { x.softshrink_with(SoftshrinkOptions::new()) }
    where [-2.0, 0.25, 2.0] => [-1.5, 0.0, 1.5];

    /// [`softshrink`](Self::softshrink) with a choice of the distance.
    pub softshrink_with(options: SoftshrinkOptions), softshrink_with_ in FLOATS: |x| {
        let lambd = options.lambd;
        ensure!(lambd >= 0.0, Value, "lambd must be at least zero, not {lambd}");
        rounded_once(x, |x| x.sub(x.detach().clamp(-lambd, lambd)?)?.masked_fill(&x.detach().abs()?.le(lambd)?, 0))
    }
    where [-2.0, 0.75], SoftshrinkOptions::new().lambd(1.0) => [-1.0, 0.0];

    /// Each element, or zero if its magnitude is at most 0.5.
    pub hardshrink(), hardshrink_ in FLOATS: |x| { x.hardshrink_with(HardshrinkOptions::new()) }
    where [-2.0, 0.25, 2.0] => [-2.0, 0.0, 2.0];

    /// [`hardshrink`](Self::hardshrink) with a choice of that magnitude.
    pub hardshrink_with(options: HardshrinkOptions), hardshrink_with_ in FLOATS: |x| {
        x.zero_within(x.detach(), options.lambd)
    }
    where [-2.0, 0.75], HardshrinkOptions::new().lambd(1.0) => [-2.0, 0.0];

    /// `value` in place of each element that is at most `threshold`.
    pub threshold(threshold: impl Into<Scalar>, value: impl Into<Scalar>), threshold_ in REALS: |x| {
        x.masked_fill(&x.le(threshold.into())?, value.into())
    }
    where [1.0, 2.0, 3.0], 2, -9 => [-9.0, -9.0, 3.0];
}

/// The `weight` of `prelu` in a shape that broadcasts along dim 1 of `x`.
fn channel_slopes(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    ensure!(weight.dtype() == x.dtype(), DType, "the weight is {}, but the input is {}", weight.dtype(), x.dtype());
    let channels = x.shape().get(1).copied().unwrap_or(1);
    match *weight.shape() {
        [] => Ok(weight.clone()),
        [1] => weight.select(0, 0),
        [len] if len == channels => (2..x.ndim()).try_fold(weight.clone(), |weight, _| weight.unsqueeze(-1)),
        _ => bail!(
            Shape,
            "an input of shape {:?} takes a weight of shape [1] or [{channels}], not {:?}",
            x.shape(),
            weight.shape()
        ),
    }
}
