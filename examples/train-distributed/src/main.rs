//! Trains a small network to classify images, in as many processes as `mpirun` starts.
//!
//! ```text
//! cargo build --release -p train-distributed
//! mpirun -n 2 target/release/train-distributed --data DIR --model cnn
//! ```

mod arguments;
#[path = "../../train/digits.rs"]
mod digits;
#[path = "../../train/mnist.rs"]
mod mnist;
#[path = "../../train/models.rs"]
mod models;
#[path = "../../train/settings.rs"]
mod settings;

use arguments::Arguments;
use clap::Parser;
use std::path::Path;
use std::time::Instant;
use wengert::data::{DataLoader, Dataset};
use wengert::distributed::{self, DataParallel, DistributedSampler, ProcessGroup, ReduceOp};
use wengert::prelude::*;

/// Gives batches of images and their labels.
type Loader = DataLoader<(Tensor, Tensor)>;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    distributed::run(|group| train(group, &arguments))
}

fn train(group: &ProcessGroup, Arguments { settings, cuda }: &Arguments) -> Result<()> {
    let (train, test) = settings.data.as_deref().map_or_else(digits::load, mnist::load)?;
    let [_, _, rows, columns] = train.tensors().0.dims()?;
    let batch_size = settings.batch_size.get().div_ceil(group.size());
    let train = DataLoader::new(train, batch_size)?.sampler(DistributedSampler::new(group));
    // The test's shares need not be equal, so no image is repeated or left out.
    let share = (group.rank()..test.len()).step_by(group.size());
    let test = DataLoader::new(test.subset(share)?, batch_size)?;

    wengert::manual_seed(settings.seed);
    let mut model = settings.model.build([rows, columns], settings.width)?;
    let device = if *cuda { Device::Cuda(group.local_rank()) } else { Device::Cpu };
    model.to(device)?;
    let model = DataParallel::new(model, group)?;
    let optimizer = optim::AdamW::new(model.parameters(), 1e-3)?;
    let mut run = Run { group, model, optimizer, device, epochs: 0 };
    if let Some(path) = &settings.resume {
        run.resume(path)?;
    }
    if let Some(lr) = settings.lr {
        run.optimizer.set_lr(lr);
    }

    while run.epochs < settings.epochs() as u64 {
        // A seed for each rank and epoch leaves no generator to save, whatever number of ranks resumes.
        wengert::manual_seed(settings.seed ^ (run.epochs << 20 | group.rank() as u64).reverse_bits());
        let start = Instant::now();
        let (loss, seconds) = (run.train_epoch(&train)?, start.elapsed().as_secs_f64());
        if let Some(path) = &settings.save {
            run.save(path)?;
        }
        run.say(format!(
            "epoch {:>2}  loss {loss:.4}  accuracy {:.4}  {seconds:.2} s",
            run.epochs,
            run.accuracy(&test)?
        ));
    }
    run.say(format!("test accuracy: {:.4}", run.accuracy(&test)?));
    Ok(())
}

/// All that training changes. It is equal on all ranks.
struct Run<'a> {
    group: &'a ProcessGroup,
    model: DataParallel<nn::Sequential>,
    optimizer: optim::AdamW,
    device: Device,
    epochs: u64,
}

impl Run<'_> {
    fn say(&self, line: String) {
        if self.group.rank() == 0 {
            println!("{line}");
        }
    }

    /// Takes a step for each batch, and gives the mean loss over all steps and ranks.
    fn train_epoch(&mut self, loader: &Loader) -> Result<f64> {
        self.model.train();
        let total = Tensor::zeros((), (DType::F64, self.device))?;
        for batch in loader {
            let (images, labels) = batch?;
            let loss = self.model.forward(&images.to(self.device)?)?.cross_entropy(&labels.to(self.device)?)?;
            self.optimizer.zero_grad();
            loss.backward()?;
            self.optimizer.step()?;
            total.add_(loss.detach())?;
        }
        self.epochs += 1;
        self.group.all_reduce(&total, ReduceOp::Mean)?.div(loader.len())?.item()
    }

    /// The share of all ranks' images that the model labels correctly.
    fn accuracy(&self, loader: &Loader) -> Result<f64> {
        self.model.eval();
        let (mut correct, mut seen) = (0.0, 0.0);
        for batch in loader {
            let (images, labels) = batch?;
            let guesses = no_grad(|| self.model.forward(&images.to(self.device)?))?.argmax(-1)?;
            correct += guesses.to(Device::Cpu)?.eq(&labels)?.sum(..)?.item::<f64>()?;
            seen += labels.numel() as f64;
        }
        let totals = self.group.all_reduce(&Tensor::new([correct, seen]), ReduceOp::Sum)?.to_vec::<f64>()?;
        Ok(totals[0] / totals[1])
    }

    fn save(&self, path: &Path) -> Result<()> {
        let mut checkpoint = StateDict::new();
        checkpoint.insert_section("model", self.model.state_dict());
        checkpoint.insert_section("optimizer", self.optimizer.state_dict());
        checkpoint.insert("epochs", Tensor::new(self.epochs));
        self.group.save(&checkpoint, path)
    }

    fn resume(&mut self, path: &Path) -> Result<()> {
        let checkpoint = self.group.load(path)?;
        let Some(epochs) = checkpoint.get("epochs") else {
            return Err(Error::new(wengert::ErrorKind::Io, format!("{} was not written by --save", path.display())));
        };
        self.epochs = epochs.item()?;
        self.model.load_state_dict(&checkpoint.section("model"))?;
        self.optimizer.load_state_dict(&checkpoint.section("optimizer"))
    }
}
