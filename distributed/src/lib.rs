//! Training in several processes at once, on one machine or many. `mpirun` or `srun` starts them.
//!
//! [`run`] gives each process its [`ProcessGroup`], a [`DistributedSampler`] gives each its share of the data, and
//! [`DataParallel`] averages their gradients.
//!
//! ```no_run
//! use wengert::data::{DataLoader, TensorDataset};
//! use wengert::distributed::{self, DataParallel, DistributedSampler};
//! use wengert::prelude::*;
//!
//! fn main() -> Result<()> {
//!     distributed::run(|group| {
//!         let [x, labels] = ["x.npy", "labels.npy"].map(wengert::io::load_tensor);
//!         let loader = DataLoader::new(TensorDataset::new(x?, labels?)?, 32)?.sampler(DistributedSampler::new(group));
//!         let model = DataParallel::new(nn::Linear::new(64, 10)?, group)?;
//!         let mut optimizer = optim::AdamW::new(model.parameters(), 1e-3)?;
//!         for batch in &loader {
//!             let (x, labels) = batch?;
//!             optimizer.zero_grad();
//!             model.forward(&x)?.cross_entropy(&labels)?.backward()?;
//!             optimizer.step()?;
//!         }
//!         group.save(&model.state_dict(), "model.safetensors")
//!     })
//! }
//! ```

mod buckets;
mod collectives;
mod files;
mod group;
mod job;
mod link;
mod mpi;
mod nccl;
mod parallel;
mod sampler;
mod signals;

pub use collectives::ReduceOp;
pub use group::ProcessGroup;
pub use job::{RunOptions, run, run_with};
pub use parallel::{DataParallel, DataParallelOptions};
pub use sampler::DistributedSampler;

/// The code in the manual is compiled as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/distributed.md")]
struct Manual;
