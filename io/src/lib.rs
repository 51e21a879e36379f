//! Named tensors, and the files that hold them. Users see it as `wengert::io`.

mod archive;
mod contents;
mod disk;
mod draft;
mod elements;
mod files;
mod float8;
mod format;
mod mismatch;
mod numpy;
mod placing;
mod safetensors;
mod shards;
mod state;
mod torch;

pub use files::{SaveOptions, load_tensor, save_tensor};
pub use mismatch::{Mismatch, Misshapen};
pub use placing::LoadOptions;
pub use state::StateDict;

/// File helpers for the other inner crates. `wengert` does not re-export them.
pub mod raw {
    pub use crate::disk::{about, read as read_file};
    pub use crate::draft::{Draft, clear_leftovers};
    pub use crate::elements::{ByteOrder, byte_len, read as read_elements, write as write_elements};
    pub use crate::mismatch::{compare, refuse};
}
