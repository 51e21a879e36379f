//! Jacobians, per-sample gradients and ensembles. Nothing is differentiated twice, so they run under `no_grad`.

use crate::{DEVICE, Job, Workload, normal};
use wengert::autograd::{jacobian, value_and_grad};
use wengert::prelude::*;
use wengert::vmap;

#[allow(dead_code, reason = "only the CNN is built")]
#[path = "../../examples/train/models.rs"]
mod models;

pub const ALL: &[Workload] = &[
    ("jacobian-tall", |scale| of_mlp([2, 200, 2000 * scale])),
    ("jacobian-square", |scale| of_mlp([200 * scale; 3])),
    ("per-sample", |scale| per_sample(64 * scale)),
    ("ensemble", |scale| ensemble(200 * scale)),
];

fn mlp([inputs, width, outputs]: [usize; 3]) -> Result<nn::Sequential> {
    let hidden = nn::Sequential::new().then(nn::Linear::new(inputs, width)?).then_fn(Tensor::tanh);
    let mut model =
        hidden.then(nn::Linear::new(width, width)?).then_fn(Tensor::tanh).then(nn::Linear::new(width, outputs)?);
    model.to(*DEVICE).map(|()| model)
}

fn of_mlp(sizes: [usize; 3]) -> Result<Job> {
    let (model, x) = (mlp(sizes)?, normal(sizes[0])?);
    Ok(Box::new(move || no_grad(|| jacobian(|x| model.forward(x), &x))))
}

/// The CNN of `examples/private.rs`.
fn per_sample(size: usize) -> Result<Job> {
    let mut model = models::Architecture::Cnn.build([8, 8], 16.try_into().ok())?;
    model.to(*DEVICE)?;
    let batch = (normal([size, 1, 1, 8, 8])?, Tensor::randint(0..10, [size, 1], *DEVICE)?);
    let of_sample = move |(image, label): &(Tensor, Tensor)| {
        Ok(value_and_grad(|model| model.forward(image)?.cross_entropy(label), &model)?.1.parameters())
    };
    Ok(Box::new(move || Ok(no_grad(|| vmap(&of_sample, &batch))?.remove(0))))
}

/// The gradients of all members, on one batch.
fn ensemble(members: usize) -> Result<Job> {
    let stacked = nn::stack(&(0..members).map(|_| mlp([10, 32, 1])).collect::<Result<Vec<_>>>()?)?;
    let (x, y) = (normal([32, 10])?, normal([32, 1])?);
    let of_member =
        move |member: &nn::Sequential| Ok(value_and_grad(|it| it.forward(&x)?.mse_loss(&y), member)?.1.parameters());
    Ok(Box::new(move || Ok(no_grad(|| vmap(&of_member, &stacked))?.remove(0))))
}
