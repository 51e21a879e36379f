//! A long run takes no more memory than a short one.

use crate::support::alone;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use wengert::prelude::*;

#[derive(Module)]
struct Tagger {
    tokens: nn::Embedding,
    conv: nn::Conv1d,
    norm: nn::BatchNorm1d,
    lstm: nn::Lstm,
    head: nn::Linear,
}

impl Layer for Tagger {
    fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let x = self.conv.forward(&self.tokens.forward(ids)?.mt()?)?;
        let (x, _) = self.lstm.forward(&self.norm.forward(&x)?.relu_()?.permute([2, 0, 1])?, None)?;
        let x = x.transpose(0, 1)?;
        self.head.forward(&x.scaled_dot_product_attention(&x, &x)?.dropout(0.1)?.mean(1)?)
    }
}

/// The KiB of this process that are in main memory.
fn resident() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    Ok(status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1).unwrap().parse().unwrap())
}

/// `WENGERT_TEST_STEPS` sets the length of the run.
#[test]
fn memory_stays_flat_while_the_shapes_of_batches_change() -> Result<()> {
    alone(|| {
        let steps = std::env::var("WENGERT_TEST_STEPS").map_or(500, |steps| steps.parse().unwrap());
        let model = Tagger {
            tokens: nn::Embedding::new(50, 16)?,
            conv: nn::Conv1d::new(16, 16, 3)?,
            norm: nn::BatchNorm1d::new(16)?,
            lstm: nn::Lstm::new(16, 16)?,
            head: nn::Linear::new(16, 50)?,
        };
        let (mut optimizer, mut random) = (optim::AdamW::new(model.parameters(), 1e-3)?, StdRng::seed_from_u64(0));
        let mut tenths = Vec::new();
        for _ in 0..10 {
            for _ in 0..steps / 10 {
                let ids =
                    Tensor::randint(0..50, [random.random_range(1..32), random.random_range(4..32)], Device::Cpu)?;
                model.forward(&ids)?.cross_entropy(&ids.select(1, 0)?)?.backward()?;
                optimizer.step()?;
                optimizer.zero_grad();
            }
            tenths.push((Device::Cpu.memory().live, resident()?));
        }
        println!("live bytes and resident KiB after each tenth: {tenths:?}");
        let (live, resident) = tenths[1];
        assert!(tenths[2..].iter().all(|&later| later.0 == live && later.1 < resident + (8 << 10)), "{tenths:?}");
        Ok(())
    })
}
