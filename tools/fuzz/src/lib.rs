//! What the targets share.

use std::path::Path;
use wengert::prelude::*;

/// Calls `read` with a file that holds `bytes`.
pub fn as_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read(file.path())
}

/// Reads every element of a small tensor, so that a layout which leaves its memory shows.
pub fn touch(tensor: &Tensor) {
    if tensor.numel() < 1 << 16 {
        assert_eq!(tensor.to_vec::<f64>().unwrap().len(), tensor.numel());
    }
}
