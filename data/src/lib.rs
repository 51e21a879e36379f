//! Data sets, streams and tables, and the loaders that make batches of them.
//!
//! ```
//! use wengert::data::{DataLoader, Dataset, TensorDataset};
//! use wengert::prelude::*;
//!
//! let all = TensorDataset::new(Tensor::randn([100, 4], DType::F32)?, Tensor::randint(0..3, [100], DType::I64)?)?;
//! let [train, _held_out] = all.random_split([0.8, 0.2])?;
//! let noisy = train.map(|(x, y)| Ok((x.add(x.randn_like()?.mul(0.1)?)?, y)));
//! let loader = DataLoader::new(noisy, 16)?.shuffle(true).num_workers(2);
//! for batch in &loader {
//!     let (x, y) = batch?;
//!     assert_eq!((x.shape(), y.shape()), (&[16, 4][..], &[16][..]));
//! }
//! # Ok::<(), Error>(())
//! ```

mod adapters;
mod collate;
mod dataset;
mod epoch;
#[cfg(feature = "image")]
mod folder;
mod idx;
#[cfg(feature = "image")]
mod images;
mod loader;
mod padding;
mod stream;
mod table;
mod tensors;
pub mod transforms;
mod worker;

pub use adapters::{FromFn, Map, Subset, from_fn};
pub use collate::Collate;
pub use dataset::Dataset;
pub use epoch::Batches;
pub use idx::read_idx;
pub use loader::{DataLoader, Sampler};
pub use padding::{PadSequenceOptions, Padded, PaddingSide, pad_sequence, pad_sequence_with};
pub use stream::{StreamBatches, StreamLoader};
pub use table::{Column, DecimalMark, Table, TableOptions};
pub use tensors::TensorDataset;
#[cfg(feature = "image")]
pub use {folder::ImageFolder, images::read_image};

/// The error of `op` about a file or folder.
fn file_error(op: &'static str, path: &std::path::Path, problem: impl std::fmt::Display) -> wengert_core::Error {
    wengert_core::error!(Io, "{}: {problem}", path.display()).in_op(op)
}
