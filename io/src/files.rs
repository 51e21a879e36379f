//! What users call to load and save.

use crate::disk::{self, about};
use crate::{StateDict, safetensors};
use std::path::Path;
use wengert_core::Result;

impl StateDict {
    /// Reads a safetensors file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        disk::read(path.as_ref(), safetensors::read).map_err(|error| error.in_op("load"))
    }

    /// Writes a safetensors file. A crash or a full disk leaves the earlier file whole.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// let state = StateDict::from_iter([("weight", Tensor::new([1.0f32, 2.0]))]);
    /// state.save(&path)?;
    /// assert_eq!(StateDict::load(&path)?, state);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let saved = safetensors::writer(self).and_then(|write| disk::replace(path, write));
        saved.map_err(|error| about(path.display())(error).in_op("save"))
    }
}
