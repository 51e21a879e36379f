//! Rows of losses and distances.

use super::*;
use std::f64::consts::TAU;

const EACH: Reduction = Reduction::None;

pub fn rows() -> Vec<Row> {
    [classes(), regression(), probabilities(), vectors(), labels()].into_iter().flatten().collect()
}

/// The one-hot form of `[batch, positions]` classes among three, which is all zeros for any other class.
fn one_hot(classes: &Tensor) -> Result<Tensor> {
    classes.unsqueeze(1)?.eq(Tensor::new([[0], [1], [2]]))?.to(DType::F64)
}

/// The negated log of the summed probabilities of all paths of three classes that spell `labels`.
fn ctc_by_paths(log_probs: &Tensor, blank: usize, labels: &[usize]) -> Result<Tensor> {
    let steps = log_probs.shape()[0] as u32;
    let mut probabilities = Vec::new();
    for number in 0..3usize.pow(steps) {
        let path: Vec<_> = (0..steps).map(|step| number / 3usize.pow(step) % 3).collect();
        if path.chunk_by(|a, b| a == b).map(|run| run[0]).filter(|&class| class != blank).eq(labels.iter().copied()) {
            let path = Tensor::new(path.iter().map(|&class| [class as i64]).collect::<Vec<_>>());
            probabilities.push(log_probs.gather(1, &path)?.sum(..)?.exp()?);
        }
    }
    Tensor::sum_of(probabilities)?.log()?.neg()
}

fn classes() -> Vec<Row> {
    let spatial = || [any([2, 3, 2]), constant([[0i64, 7], [2, 1]]), positive([3])];
    let ctc_order = "its gradient is a kernel, and refuses to be differentiated";
    vec![
        row("cross_entropy", [any([4, 3]), indices([4], 0..3)], |t| t[0].cross_entropy(&t[1]))
            .twin(|t| t[0].log_softmax(1)?.gather(1, &t[1].unsqueeze(1)?)?.mean(..)?.neg())
            .empty_batch(),
        row("linear_cross_entropy", [any([2, 2, 3]), any([4, 3]), constant([[3i64, -100], [0, 1]])], |t| {
            t[0].linear_cross_entropy(&t[1], &t[2])
        })
        .twin(|t| t[0].linear(&t[1])?.flatten(..=1)?.cross_entropy(t[2].flatten(..)?))
        .depends_on_dtype("the loss of 16-bit floats is in f32"),
        row("cross_entropy of one sample", [any([3]), constant(2u8)], |t| t[0].cross_entropy(&t[1]))
            .twin(|t| t[0].log_softmax(0)?.select(0, 2)?.neg()),
        row("cross_entropy with positions, one ignored", [any([2, 3, 2]), constant([[0i64, -100], [2, 1]])], |t| {
            t[0].cross_entropy(&t[1])
        })
        .twin(|t| t[0].log_softmax(1)?.mul(one_hot(&t[1])?)?.sum(..)?.div(-3)),
        row("cross_entropy summed", [any([2, 3, 2]), constant([[0i32, 1], [2, 1]])], |t| {
            t[0].cross_entropy_with(&t[1], CrossEntropyOptions::new().ignore_index(0).reduction(Reduction::Sum))
        })
        .twin(|t| t[0].log_softmax(1)?.mul(one_hot(&t[1])?)?.narrow(1, 1, 2)?.sum(..)?.neg()),
        row("cross_entropy weighted and smoothed", spatial(), |t| {
            t[0].cross_entropy_with(
                &t[1],
                CrossEntropyOptions::new().weight(&t[2]).ignore_index(7).label_smoothing(0.3),
            )
        })
        .twin(|t| {
            let (hot, weight) = (one_hot(&t[1])?, t[2].unsqueeze(1)?);
            let target = hot.mul(0.7)?.add(hot.sum(keep(1))?.mul(0.1)?)?;
            t[0].log_softmax(1)?.mul(target)?.mul(&weight)?.sum(..)?.div(hot.mul(weight)?.sum(..)?)?.neg()
        }),
        row("cross_entropy against probabilities", [any([2, 3, 2]), within([2, 3, 2], 0.0..1.0), positive([3])], |t| {
            t[0].cross_entropy_with(&t[1], CrossEntropyOptions::new().weight(&t[2]).label_smoothing(0.3))
        })
        .twin(|t| t[0].log_softmax(1)?.mul(t[1].mul(0.7)?.add(0.1)?)?.mul(t[2].unsqueeze(1)?)?.sum(..)?.div(-4)),
        row("nll_loss", spatial(), |t| {
            t[0].nll_loss_with(&t[1], NllLossOptions::new().weight(&t[2]).ignore_index(7).reduction(EACH))
        })
        .twin(|t| t[0].mul(one_hot(&t[1])?)?.mul(t[2].unsqueeze(1)?)?.sum(1)?.neg()),
        row("ctc_loss", [any([4, 2, 3]), constant([[1, 1], [2, 0]]), constant([4, 3]), constant([2, 1])], |t| {
            t[0].ctc_loss(&t[1], &t[2], &t[3])
        })
        .twin(|t| {
            let second = ctc_by_paths(&t[0].select(1, 1)?.narrow(0, 0, 3)?, 0, &[2])?;
            ctc_by_paths(&t[0].select(1, 0)?, 0, &[1, 1])?.div(2)?.add(second)?.div(2)
        })
        .no_second_derivative(ctc_order),
        row(
            "ctc_loss of joined targets",
            [any([3, 2, 3]), constant([0, 1]), constant([3, 3]), constant([0, 2])],
            |t| t[0].ctc_loss_with(&t[1], &t[2], &t[3], CtcLossOptions::new().blank(2).reduction(EACH)),
        )
        .twin(|t| {
            Tensor::stack(
                [ctc_by_paths(&t[0].select(1, 0)?, 2, &[])?, ctc_by_paths(&t[0].select(1, 1)?, 2, &[0, 1])?],
                0,
            )
        })
        .no_second_derivative(ctc_order),
        row("ctc_loss of one sample", [any([4, 3]), constant([2, 1, 2]), constant(4), constant(3)], |t| {
            t[0].ctc_loss_with(&t[1], &t[2], &t[3], CtcLossOptions::new().reduction(EACH))
        })
        .twin(|t| ctc_by_paths(&t[0], 0, &[2, 1, 2]))
        .no_second_derivative(ctc_order),
    ]
}

fn huber(error: f64, delta: f64) -> f64 {
    if error.abs() < delta { error * error / 2.0 } else { delta * (error.abs() - delta / 2.0) }
}

fn regression() -> Vec<Row> {
    let pair = || [any([2, 3]), any([2, 3])];
    vec![
        row("mse_loss", pair(), |t| t[0].mse_loss(&t[1]))
            .twin(|t| t[0].sub(&t[1])?.square()?.sum(..)?.div(6))
            .any_shape(),
        row("l1_loss", pair(), |t| t[0].l1_loss_with(&t[1], LossOptions::new().reduction(EACH)))
            .binary(|x, y| (x - y).abs())
            .any_shape(),
        row("smooth_l1_loss", pair(), |t| {
            t[0].smooth_l1_loss_with(&t[1], SmoothL1LossOptions::new().beta(1.5).reduction(EACH))
        })
        .binary(|x, y| huber(x - y, 1.5) / 1.5)
        .any_shape(),
        row("huber_loss", pair(), |t| t[0].huber_loss_with(&t[1], HuberLossOptions::new().delta(1.5).reduction(EACH)))
            .binary(|x, y| huber(x - y, 1.5))
            .any_shape(),
        row("poisson_nll_loss", [any([4]), positive([4])], |t| t[0].poisson_nll_loss(&t[1]))
            .twin(|t| t[0].exp()?.sub(t[0].mul(&t[1])?)?.mean(..))
            .any_shape(),
        row("poisson_nll_loss of rates, in full", [positive([3]), values([0.0, 0.5, 4.0])], |t| {
            let options = PoissonNllLossOptions::new().log_input(false).full(true).eps(0.1).reduction(EACH);
            t[0].poisson_nll_loss_with(&t[1], options)
        })
        .binary(|x, n| x - n * (x + 0.1).ln() + if n > 1.0 { n * n.ln() - n + (TAU * n).ln() / 2.0 } else { 0.0 }),
        row("gaussian_nll_loss", [any([2, 3]), any([2, 3]), positive([2, 1])], |t| {
            t[0].gaussian_nll_loss_with(&t[1], &t[2], GaussianNllLossOptions::new().full(true).reduction(EACH))
        })
        .elementwise(|v| ((TAU * v[2]).ln() + (v[0] - v[1]).powi(2) / v[2]) / 2.0)
        .any_shape(),
    ]
}

fn probabilities() -> Vec<Row> {
    let unit = || within([2, 3], 0.1..0.9);
    vec![
        row("binary_cross_entropy", [unit(), unit(), positive([3])], |t| {
            t[0].binary_cross_entropy_with(&t[1], BceOptions::new().weight(&t[2]).reduction(EACH))
        })
        .elementwise(|v| -v[2] * (v[1] * v[0].ln() + (1.0 - v[1]) * (1.0 - v[0]).ln()))
        .any_shape(),
        row("binary_cross_entropy_with_logits", [any([2, 3]), unit(), positive([2, 1]), positive([3])], |t| {
            let options = BceWithLogitsOptions::new().weight(&t[2]).pos_weight(&t[3]).reduction(EACH);
            t[0].binary_cross_entropy_with_logits_with(&t[1], options)
        })
        .elementwise(|v| v[2] * (v[3] * v[1] * (-v[0]).exp().ln_1p() + (1.0 - v[1]) * v[0].exp().ln_1p()))
        .any_shape(),
        row("binary_cross_entropy_with_logits unweighted", [any([2, 3]), unit()], |t| {
            t[0].binary_cross_entropy_with_logits_with(&t[1], BceWithLogitsOptions::new().reduction(EACH))
        })
        .binary(|x, y| y * (-x).exp().ln_1p() + (1.0 - y) * x.exp().ln_1p())
        .any_shape(),
        row("kl_div", [any([2, 3]), unit()], |t| {
            t[0].kl_div_with(&t[1], KlDivOptions::new().reduction(Reduction::BatchMean))
        })
        .twin(|t| t[1].log()?.sub(&t[0])?.mul(&t[1])?.sum(..)?.div(2))
        .any_shape(),
        row("kl_div of logarithms", [any([2, 3]), any([2, 3])], |t| {
            t[0].kl_div_with(&t[1], KlDivOptions::new().log_target(true).reduction(EACH))
        })
        .binary(|x, y| y.exp() * (y - x)),
    ]
}

fn length(x: &Tensor) -> Result<Tensor> {
    x.square()?.sum(-1)?.sqrt()
}

fn cosine(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.mul(b)?.sum(-1)?.div(length(a)?.mul(length(b)?)?)
}

fn vectors() -> Vec<Row> {
    vec![
        row("margin_ranking_loss", [any([4]), any([4]), values([1.0, -1.0, -1.0, 1.0])], |t| {
            t[0].margin_ranking_loss_with(&t[1], &t[2], MarginLossOptions::new().margin(0.5).reduction(EACH))
        })
        .elementwise(|v| (0.5 - v[2] * (v[0] - v[1])).max(0.0))
        .any_shape(),
        row("cosine_embedding_loss", [any([2, 3]), any([2, 3]), constant([1, -1])], |t| {
            t[0].cosine_embedding_loss_with(&t[1], &t[2], MarginLossOptions::new().margin(-1.0).reduction(EACH))
        })
        .twin(|t| cosine(&t[0], &t[1])?.mul(t[2].neg()?)?.add(1))
        .empty_batch(),
        row("triplet_margin_loss", [any([4, 3]), any([4, 3]), any([4, 3])], |t| {
            t[0].triplet_margin_loss_with(&t[1], &t[2], TripletMarginLossOptions::new().swap(true).eps(0.0))
        })
        .twin(|t| {
            let distance = |a: usize, b: usize| length(&t[a].sub(&t[b])?);
            distance(0, 1)?.sub(distance(0, 2)?.minimum(distance(1, 2)?)?)?.add(1)?.relu()?.mean(..)
        })
        .any_shape(),
        row("cosine_similarity", [any([2, 1, 3]), any([2, 3])], |t| t[0].cosine_similarity(&t[1], 2))
            .twin(|t| cosine(&t[0], &t[1]))
            .empty_batch(),
        row("cosine_similarity with a broadcast vector", [any([2, 1]), any([2, 3])], |t| {
            t[0].cosine_similarity(&t[1], 1)
        })
        .twin(|t| cosine(&t[0].expand([2, 3])?, &t[1])),
        row("pairwise_distance", [any([2, 3]), any([3])], |t| t[0].pairwise_distance(&t[1]))
            .twin(|t| length(&t[0].sub(&t[1])?.add(1e-6)?))
            .any_shape(),
        row("normalize", [any([2, 3])], |t| t[0].normalize_with(0, NormalizeOptions::new().p(1.0)))
            .twin(|t| t[0].div(t[0].abs()?.sum(0)?))
            .complex()
            .any_shape(),
    ]
}

fn labels() -> Vec<Row> {
    let signs = || constant([[1, -1, -1], [-1, 1, -1]]);
    let softplus = |x: Tensor| x.exp()?.log1p();
    vec![
        row("hinge_embedding_loss", [values([[0.3, 0.5, 1.5], [2.5, 1.5, 0.25]]), signs()], |t| {
            t[0].hinge_embedding_loss_with(
                &t[1],
                HingeEmbeddingLossOptions::new().margin(2.0).reduction(Reduction::None),
            )
        })
        .expect([[0.3, 1.5, 0.5], [0.0, 1.5, 1.75]]),
        row("soft_margin_loss", [any([2, 3]), signs()], |t| t[0].soft_margin_loss(&t[1]))
            .twin(move |t| softplus(t[0].mul(&t[1])?.neg()?)?.mean(..)),
        row("multilabel_soft_margin_loss", [any([2, 3]), within([2, 3], 0.0..1.0), positive([3]).untracked()], |t| {
            let options = MultilabelSoftMarginLossOptions::new().weight(&t[2]).reduction(Reduction::None);
            t[0].multilabel_soft_margin_loss_with(&t[1], options)
        })
        .twin(move |t| softplus(t[0].clone())?.sub(t[0].mul(&t[1])?)?.mul(&t[2])?.mean(1)),
        row(
            "multi_margin_loss",
            [values([[2.0, 1.5, -1.0], [0.5, 0.0, 2.0]]), constant([0, 1]), values([1.0, 2.0, 3.0])],
            |t| {
                t[0].multi_margin_loss_with(
                    &t[1],
                    MultiMarginLossOptions::new().p(2).weight(&t[2]).reduction(Reduction::None),
                )
            },
        )
        .expect([0.25 / 3.0, 7.5])
        .empty_batch(),
        row("dist", [any([2, 3]), any([3])], |t| t[0].dist_with(&t[1], VectorNormOptions::new().ord(3)))
            .twin(|t| t[0].sub(&t[1])?.abs()?.pow(3)?.sum(..)?.pow(1.0 / 3.0))
            .complex(),
    ]
}
