//! The import and export of ONNX models. Users see it as `wengert::onnx`.

mod export;
mod import;
mod labels;
mod operators;
#[doc(hidden)]
pub mod proto;
mod tensors;

pub use export::{SaveOptions, save, save_with, to_bytes};
pub use import::{LoadOptions, from_bytes, from_bytes_with, load, load_with};

/// The most bytes that Protocol Buffers allow in a message.
const LARGEST_MODEL: usize = i32::MAX as usize;
