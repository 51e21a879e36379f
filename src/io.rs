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

pub use wengert_io::{LoadOptions, Mismatch, Misshapen, SaveOptions, StateDict, load_tensor, save_tensor};
