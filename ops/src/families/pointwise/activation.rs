//! Activation functions.

use super::{minus, pointwise, times};
use crate::internal::*;

pointwise! {
    /// Each element, or zero if it is negative. NaN stays NaN, and the gradient at zero is zero.
    pub relu(), relu_: Relu in REALS, [|g, y| g.relu_grad(y)]
    where [-1.0, 2.0] => [0.0, 2.0];

    /// The gradient of `relu`, from that of its result `y`, in one pass.
    pub(crate) relu_grad(y): ReluGrad in REALS, [|g, b| g.relu_grad(b), |g| g.zeros_like()];

    /// The logistic function `1 / (1 + exp(-x))` of each element.
    pub sigmoid(), sigmoid_: Sigmoid in AS_FLOAT, [|g, y| g.sigmoid_grad(y.conj()?)]
    where [0.0, 1.0] => [0.5, 0.7311];

    /// The gradient of `sigmoid`, from that of its result `y`, in one pass.
    pub(crate) sigmoid_grad(y): SigmoidGrad in AS_FLOAT,
    [|g, b| g.sigmoid_grad(b.conj()?), |g, a, b| times(g, minus(1.0, &b.mul(2)?)?.mul(a)?)];
}
