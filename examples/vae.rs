//! Trains a variational autoencoder (Kingma and Welling, 2014) on the handwritten digits, and draws new ones.

#[path = "train/digits.rs"]
mod digits;

use wengert::data::DataLoader;
use wengert::distributions::{Bernoulli, Distribution, Independent, Normal, kl_divergence};
use wengert::prelude::*;

const SIDE: usize = 8;
const LATENT: usize = 8;
const HIDDEN: usize = 128;
const EPOCHS: usize = 100;

#[derive(Module)]
struct Vae {
    encoder: nn::Sequential,
    decoder: nn::Sequential,
}

fn mlp(inputs: usize, outputs: usize) -> Result<nn::Sequential> {
    Ok(nn::Sequential::new()
        .then(nn::Linear::new(inputs, HIDDEN)?)
        .then_fn(Tensor::silu)
        .then(nn::Linear::new(HIDDEN, outputs)?))
}

fn prior() -> Result<Independent> {
    Independent::new(Normal::new(Tensor::zeros(LATENT, DType::F32)?, 1)?, 1)
}

impl Vae {
    fn posterior(&self, pixels: &Tensor) -> Result<Independent> {
        let [mean, log_std] = self.encoder.forward(pixels)?.chunks(-1)?;
        Independent::new(Normal::new(mean, log_std.exp()?)?, 1)
    }

    fn likelihood(&self, code: &Tensor) -> Result<Independent> {
        Independent::new(Bernoulli::from_logits(self.decoder.forward(code)?)?, 1)
    }

    /// The mean evidence lower bound of black-and-white versions of `images`, in nats.
    fn elbo(&self, images: &Tensor) -> Result<Tensor> {
        let pixels = images.flatten(1..)?.round()?;
        let posterior = self.posterior(&pixels)?;
        let fit = self.likelihood(&posterior.rsample()?)?.log_prob(&pixels)?;
        fit.sub(kl_divergence(&posterior, &prior()?)?)?.mean(..)
    }
}

fn main() -> Result<()> {
    manual_seed(0);
    let (train, test) = digits::load()?;
    let vae = Vae { encoder: mlp(SIDE * SIDE, 2 * LATENT)?, decoder: mlp(LATENT, SIDE * SIDE)? };
    let (loader, mut optimizer) =
        (DataLoader::new(train, 64)?.shuffle(true), optim::Adam::new(vae.parameters(), 2e-3)?);
    for epoch in 1..=EPOCHS {
        for batch in &loader {
            optimizer.zero_grad();
            vae.elbo(&batch?.0)?.neg()?.backward()?;
            optimizer.step()?;
        }
        if epoch == 1 || epoch % 20 == 0 {
            println!("epoch {epoch:3}: held-out ELBO {:.2}", no_grad(|| vae.elbo(&test.tensors().0))?.item::<f32>()?);
        }
    }

    let drawn = no_grad(|| vae.likelihood(&prior()?.sample_n(&[8])?)?.mean())?.reshape((-1, SIDE, SIDE))?;
    for row in drawn.transpose(0, 1)?.flatten(1..)?.mul(4)?.round()?.unbind(0)? {
        println!(
            "{}",
            row.to_vec::<usize>()?.into_iter().map(|shade| [' ', '.', '+', '#', '@'][shade]).collect::<String>()
        );
    }
    Ok(())
}
