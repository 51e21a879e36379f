//! Tables that the host computes for kernels, such as the windows of a pooling layer.

use crate::Cuda;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wengert_core::{Array, Backend, Result};

/// The most bytes of a table that is kept, and the most tables.
const MOST_BYTES: usize = 16 << 10;
const MOST_TABLES: usize = 256;

/// Small tables that are on the GPU already. An upload costs several launches, and a model repeats its tables each
/// step.
#[derive(Default)]
pub(crate) struct Tables(Mutex<FxHashMap<Vec<u8>, Array>>);

impl Tables {
    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Cuda {
    /// The bytes of `items` on the GPU.
    pub(crate) fn table<T: bytemuck::Pod>(&self, items: &[T]) -> Result<Array> {
        let (bytes, mut kept): (&[u8], _) = (bytemuck::cast_slice(items), self.tables.0.lock());
        if let Some(table) = kept.get(bytes) {
            return Ok(table.clone());
        }
        let table = Array::from_slice(bytes, &[bytes.len()])?.moved_to(self.device())?;
        if kept.len() == MOST_TABLES {
            kept.clear();
        }
        if bytes.len() <= MOST_BYTES {
            kept.insert(bytes.into(), table.clone());
        }
        Ok(table)
    }
}
