//! Named tensors, and the files that hold them.

mod disk;
mod elements;
mod files;
mod mismatch;
mod safetensors;
mod state;

pub use mismatch::Mismatch;
pub use state::StateDict;
