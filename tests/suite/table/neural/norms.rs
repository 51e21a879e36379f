//! Rows of norms.

use super::*;

fn standardized(x: &Tensor, dims: &[usize], eps: f64) -> Result<Tensor> {
    let mean = x.mean(keep(dims))?;
    x.sub(&mean)?.div(x.square()?.mean(keep(dims))?.sub(mean.square()?)?.add(eps)?.sqrt()?)
}

/// Applies the weight `t[1]` and the bias `t[2]` to the channels of `[batch, channels, positions]`.
fn per_channel(x: Tensor, t: &[Tensor]) -> Result<Tensor> {
    x.mul(t[1].unsqueeze(1)?)?.add(t[2].unsqueeze(1)?)
}

pub fn rows() -> Vec<Row> {
    let affine = || [any([2, 4, 3]), any([4]), any([4])];
    vec![
        row("softmin", [any([2, 3])], |t| t[0].softmin(1))
            .twin(|t| t[0].exp()?.reciprocal()?.normalize_with(1, NormalizeOptions::new().p(1)))
            .empty_batch(),
        row("renorm", [values([[0.3, -0.4], [3.0, 4.0]])], |t| t[0].renorm(2, 0, 1.0))
            .expect([[0.3, -0.4], [0.6, 0.8]])
            .in_place(|t| t[0].renorm_(2, 0, 1.0))
            .empty_batch(),
        row("local_response_norm", [values([[[1.0], [2.0], [-1.0]]])], |t| {
            t[0].local_response_norm_with(2, LocalResponseNormOptions::new().alpha(2.0).beta(0.5).k(3.0))
        })
        .expect([[[0.5], [0.5f64.sqrt()], [-0.125f64.sqrt()]]])
        .empty_batch(),
        row("layer_norm", [any([2, 4])], |t| t[0].layer_norm(4))
            .twin(|t| standardized(&t[0], &[1], 1e-5))
            .empty_batch(),
        row("layer_norm with a weight and a bias", [any([3, 2, 4]), any([2, 4]), any([2, 4])], |t| {
            t[0].layer_norm_with([2, 4], LayerNormOptions::new().weight(&t[1]).bias(&t[2]).eps(0.1))
        })
        .twin(|t| standardized(&t[0], &[1, 2], 0.1)?.mul(&t[1])?.add(&t[2]))
        .empty_batch(),
        row("rms_norm", [any([2, 3]), any([3])], |t| {
            t[0].rms_norm_with(3, RmsNormOptions::new().weight(&t[1]).eps(0.1))
        })
        .twin(|t| t[0].div(t[0].square()?.sum(keep(1))?.div(3)?.add(0.1)?.sqrt()?)?.mul(&t[1]))
        .empty_batch(),
        row("group_norm", affine(), |t| t[0].group_norm_with(2, GroupNormOptions::new().weight(&t[1]).bias(&t[2])))
            .twin(|t| per_channel(standardized(&t[0].reshape([4, 6])?, &[1], 1e-5)?.reshape([2, 4, 3])?, t))
            .empty_batch(),
        row("group_norm with a bias alone", [any([2, 6]), any([6])], |t| {
            t[0].group_norm_with(2, GroupNormOptions::new().bias(&t[1]))
        })
        .twin(|t| standardized(&t[0].reshape([4, 3])?, &[1], 1e-5)?.reshape([2, 6])?.add(&t[1])),
        row("batch_norm", affine(), |t| t[0].batch_norm_with(BatchNormOptions::new().weight(&t[1]).bias(&t[2])))
            .twin(|t| per_channel(standardized(&t[0], &[0, 2], 1e-5)?, t))
            .empty_batch(),
        row("batch_norm of a matrix", [any([4, 3])], |t| t[0].batch_norm()).twin(|t| standardized(&t[0], &[0], 1e-5)),
        row("batch_norm by running statistics", [any([2, 4, 3]), any([4]), any([4]), any([4]), positive([4])], |t| {
            t[0].batch_norm_with(
                BatchNormOptions::new().weight(&t[1]).bias(&t[2]).running_mean(&t[3]).running_var(&t[4]),
            )
        })
        .twin(|t| per_channel(t[0].sub(t[3].unsqueeze(1)?)?.div(t[4].unsqueeze(1)?.add(1e-5)?.sqrt()?)?, t))
        .empty_batch(),
        row("instance_norm", affine(), |t| {
            t[0].instance_norm_with(InstanceNormOptions::new().weight(&t[1]).bias(&t[2]).eps(0.1))
        })
        .twin(|t| per_channel(standardized(&t[0], &[2], 0.1)?, t))
        .empty_batch(),
    ]
}
