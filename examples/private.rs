//! Trains a CNN on the handwritten digits with differential privacy: DP-SGD (Abadi et al., 2016).
//!
//! Each step takes the gradient of every sample's loss by itself, clips it, and adds noise to the sum. So no one image
//! can move the model by much. `vmap` of `value_and_grad` gives those gradients in one pass.

#[path = "train/digits.rs"]
mod digits;
#[allow(dead_code, reason = "only the CNN is built")]
#[path = "train/models.rs"]
mod models;

use wengert::autograd::value_and_grad;
use wengert::prelude::*;
use wengert::vmap;

/// The chance of each image to be in a batch.
const RATE: f64 = 0.18;
/// The greatest norm of one sample's gradient.
const CLIP: f64 = 1.0;
/// The standard deviation of the noise, as a multiple of `CLIP`.
const NOISE: f64 = 1.8;
const DELTA: f64 = 1e-4;
const STEPS: usize = 200;

/// For each parameter, the sum over the batch of each sample's clipped gradient.
fn clipped_gradients(model: &nn::Sequential, batch: &(Tensor, Tensor)) -> Result<Vec<Tensor>> {
    let of_sample = |(image, label): &(Tensor, Tensor)| {
        let loss = |model: &nn::Sequential| model.forward(&image.unsqueeze(0)?)?.squeeze(0)?.cross_entropy(label);
        let gradients = value_and_grad(loss, model)?.1.parameters();
        let norms = gradients.iter().map(|gradient| gradient.vector_norm(..)).collect::<Result<Vec<_>>>()?;
        Ok((gradients, Tensor::stack(norms, 0)?.vector_norm(..)?))
    };
    // The gradients are not differentiated in turn, so nothing needs recording.
    let (gradients, norms) = no_grad(|| vmap(of_sample, batch))?;
    let scales = norms.div(CLIP)?.clamp_min(1)?.reciprocal()?;
    gradients.iter().map(|gradient| Tensor::einsum("b,b...->...", [&scales, gradient])).collect()
}

/// The ε that `steps` steps spend at `DELTA`, by the Rényi divergence of the sampled Gaussian mechanism at whole orders
/// (Mironov et al., 2019).
fn epsilon(steps: usize) -> f64 {
    let at_order = |order: i32| {
        let (mut binomial, mut moment) = (1.0, 0.0);
        for k in 0..=order {
            let chance = binomial * RATE.powi(k) * (1.0 - RATE).powi(order - k);
            moment += chance * (f64::from(k * k - k) / (2.0 * NOISE * NOISE)).exp();
            binomial *= f64::from(order - k) / f64::from(k + 1);
        }
        (steps as f64 * moment.ln() - DELTA.ln()) / f64::from(order - 1)
    };
    (2..=32).map(at_order).fold(f64::INFINITY, f64::min)
}

fn main() -> Result<()> {
    // A seed makes this run repeat. Real privacy needs noise that nobody can predict.
    manual_seed(0);
    let (train, test) = digits::load()?;
    let ((images, labels), (test_images, test_labels)) = (train.tensors(), test.tensors());
    let model = models::Architecture::Cnn.build([8, 8], 16.try_into().ok())?;
    let mut optimizer = optim::Adam::new(model.parameters(), 0.01)?;

    for step in 1..=STEPS {
        let chosen = Tensor::rand(labels.shape(), DType::F32)?.lt(RATE)?;
        let sums = clipped_gradients(&model, &(images.index(s![&chosen])?, labels.index(s![&chosen])?))?;
        for (parameter, sum) in model.parameters().iter().zip(sums) {
            parameter.set_grad(&sum.normal(NOISE * CLIP)?.div(RATE * labels.numel() as f64)?)?;
        }
        optimizer.step()?;

        if step % 40 == 0 {
            let guesses = no_grad(|| model.forward(test_images))?.argmax(-1)?;
            let accuracy: f64 = guesses.eq(test_labels)?.to(DType::F64)?.mean(..)?.item()?;
            println!("step {step:>3}  test accuracy {accuracy:.4}  ε {:.2} at δ {DELTA}", epsilon(step));
        }
    }
    Ok(())
}
