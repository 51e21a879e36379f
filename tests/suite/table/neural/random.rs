//! Rows of random ops. They hold the ops to each other; `families::neural` tests the statistics.

use super::*;

const BITS: &str = "a draw takes as many bits as its dtype holds";

fn rand(like: &Tensor) -> Result<Tensor> {
    Tensor::rand(like.shape(), (like.dtype(), like.device()))
}

fn randn(like: &Tensor) -> Result<Tensor> {
    Tensor::randn(like.shape(), (like.dtype(), like.device()))
}

fn randint(like: &Tensor) -> Result<Tensor> {
    Tensor::randint(-3..9, like.shape(), (like.dtype(), like.device()))
}

/// A row of an op that reads only the shape and the dtype of its input.
fn draw(name: &'static str, op: fn(&Tensor) -> Result<Tensor>, twin: fn(&Tensor) -> Result<Tensor>) -> Row {
    row(name, [any([2, 3])], move |t| op(&t[0])).twin(move |t| twin(&t[0])).not_differentiable().any_shape()
}

/// `x` times a dropout mask of `shape`.
fn dropped(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    x.mul(Tensor::zeros(shape, DType::F64)?.bernoulli_(0.75)?.div(0.75)?)
}

pub fn rows() -> Vec<Row> {
    vec![
        draw("rand", rand, |x| x.zeros_like()?.uniform_(0.0..1.0)).depends_on_dtype(BITS),
        draw("rand_like", Tensor::rand_like, rand).depends_on_dtype(BITS),
        draw("uniform_", |x| x.zeros_like()?.uniform_(2.0..5.0), |x| rand(x)?.mul(3)?.add(2))
            .in_place(|t| t[0].uniform_(2.0..5.0))
            .depends_on_dtype(BITS),
        draw("randn", randn, |x| x.zeros_like()?.normal_(0.0, 1.0)).complex(),
        draw("randn_like", Tensor::randn_like, randn).complex(),
        draw("normal_", |x| x.zeros_like()?.normal_(2.0, 3.0), |x| randn(x)?.mul(3)?.add(2))
            .in_place(|t| t[0].normal_(2.0, 3.0)),
        draw("randint", randint, |x| Tensor::randint(0..12, x.shape(), x.dtype())?.sub(3)).integers(),
        draw("random_", |x| x.zeros_like()?.random_(-3..9), randint).in_place(|t| t[0].random_(-3..9)).integers(),
        row("randperm", [any([5])], |t| Tensor::randperm(t[0].numel(), (t[0].dtype(), t[0].device())))
            .identity(|_, out| Ok((out[0].sort(0)?.0, Tensor::arange(0..5, DType::F64)?)))
            .not_differentiable()
            .any_shape(),
        row("normal", [any([2, 3]), positive([3])], |t| t[0].normal(&t[1]))
            .twin(|t| randn(&t[0])?.mul(&t[1])?.add(&t[0]))
            .any_shape(),
        row("bernoulli", [within([2, 3], 0.0..1.0)], |t| t[0].bernoulli())
            .twin(|t| rand(&t[0])?.lt(&t[0]))
            .in_place(|t| t[0].bernoulli_(&t[0]))
            .not_differentiable()
            .any_shape(),
        draw("exponential_", |x| x.zeros_like()?.exponential_(4.0), |x| x.zeros_like()?.exponential_(1.0)?.div(4))
            .in_place(|t| t[0].exponential_(4.0)),
        row("standard_gamma", [values([1e4, 4e4])], |t| t[0].standard_gamma())
            .identity(|t, y| Ok((y[0].div(&t[0])?.round()?, t[0].ones_like()?)))
            .no_finite_differences("the gradient holds the quantile fixed, and a rejection sampler does not")
            .any_shape(),
        row("poisson", [values([1e4, 4e4])], |t| t[0].poisson())
            .identity(|t, y| Ok((y[0].div(&t[0])?.round()?, t[0].ones_like()?)))
            .not_differentiable()
            .any_shape(),
        row("binomial", [values([[5.0, 7.0], [0.0, 90.0]]), values([0.0, 1.0])], |t| t[0].binomial(&t[1]))
            .expect([[0, 7], [0, 90]])
            .not_differentiable(),
        row("gumbel_softmax", [any([2, 3])], |t| t[0].gumbel_softmax_with(1, GumbelSoftmaxOptions::new().tau(2.0)))
            .twin(|t| t[0].sub(t[0].zeros_like()?.exponential_(1.0)?.log()?)?.div(2)?.softmax(1))
            .empty_batch(),
        row("gumbel_softmax, hard", [any([2, 3])], |t| {
            t[0].gumbel_softmax_with(1, GumbelSoftmaxOptions::new().hard(true))
        })
        .identity(|t, y| Ok((y[0].sort(1)?.0, Tensor::new([0.0, 0.0, 1.0]).expand_as(&t[0])?)))
        .no_finite_differences("the gradient is that of the soft draw")
        .empty_batch(),
        row("multinomial", [values([[0.0, 1e30, 1.0], [1.0, 0.0, 1e-30]]).untracked()], |t| t[0].multinomial(2))
            .expect([[1, 2], [0, 2]])
            .without_half()
            .not_differentiable()
            .empty_batch(),
        row("multinomial with replacement", [values([[0.0, 2.0, 0.0], [0.0, 0.0, 0.5]])], |t| {
            t[0].multinomial_with(4, MultinomialOptions::new().replacement(true))
        })
        .expect([[1; 4], [2; 4]])
        .not_differentiable()
        .empty_batch(),
        row("dropout", [any([3, 4])], |t| t[0].dropout(0.25))
            .twin(|t| dropped(&t[0], &[3, 4]))
            .in_place(|t| t[0].dropout_(0.25))
            .complex()
            .any_shape(),
        row("dropout1d", [any([2, 4, 2])], |t| t[0].dropout1d(0.25))
            .twin(|t| dropped(&t[0], &[2, 4, 1]))
            .in_place(|t| t[0].dropout1d_(0.25))
            .empty_batch(),
        row("dropout2d of one sample", [any([8, 2, 2])], |t| t[0].dropout2d(0.25))
            .twin(|t| dropped(&t[0], &[8, 1, 1]))
            .in_place(|t| t[0].dropout2d_(0.25)),
        row("dropout3d", [any([2, 4, 1, 2, 2])], |t| t[0].dropout3d(0.25))
            .twin(|t| dropped(&t[0], &[2, 4, 1, 1, 1]))
            .in_place(|t| t[0].dropout3d_(0.25))
            .empty_batch(),
    ]
}
