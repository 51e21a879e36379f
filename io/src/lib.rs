//! Named tensors, and the files that hold them.
//!
//! | Format | Read by | Written by |
//! |---|---|---|
//! | safetensors, `.npz` | [`StateDict::load`] | [`StateDict::save`] |
//! | An index of shards | [`StateDict::load`] | |
//! | PyTorch's `.pt`, `.pth` and `.bin` | [`StateDict::load`], [`load_tensor`] | |
//! | `.npy` | [`load_tensor`] | [`save_tensor`] |
//!
//! Loading never runs code from a file, and saving is atomic.

mod archive;
mod disk;
mod elements;
mod files;
mod format;
mod mismatch;
mod numpy;
mod safetensors;
mod shards;
mod state;
mod torch;

pub use files::{SaveOptions, load_tensor, save_tensor};
pub use mismatch::Mismatch;
pub use state::StateDict;
