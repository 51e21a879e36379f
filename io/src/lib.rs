//! Named tensors, and the files that hold them.

mod mismatch;
mod state;

pub use mismatch::Mismatch;
pub use state::StateDict;
