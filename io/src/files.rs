//! What users call to load and save.

use crate::contents::Contents;
use crate::disk::{self, about};
use crate::draft;
use crate::{LoadOptions, StateDict, format, numpy, safetensors};
use std::path::Path;
use wengert_core::{Result, bail, ensure, named};
use wengert_ops::{Tensor, options};

options! {
    /// The options of [`StateDict::save_with`].
    SaveOptions {
        /// Whether to compress, as NumPy's `savez_compressed` does; off by default. Only `.npz` supports compression.
        compress: bool = false;
    }
}

impl StateDict {
    /// Reads a safetensors file, the index file of a sharded checkpoint, an `.npz` or a file from `torch.save`. The
    /// format is detected from the contents, not the name. No code in a file is run.
    ///
    /// PyTorch's nested dicts and lists are flattened with dots, and values that are not tensors are skipped.
    ///
    /// ```no_run
    /// # use wengert::prelude::*;
    /// let weights = StateDict::load("model.safetensors.index.json")?;
    /// let model = StateDict::load("checkpoint.pt")?.section("model");
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "load_file")]
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        named("load", || Self::load_with(path, LoadOptions::new()))
    }

    /// [`load`](Self::load) with a target dtype and device. Safetensors are converted as they are read, so loading
    /// takes little more memory than the result. The other formats are read in full before they are converted.
    ///
    /// ```no_run
    /// # use wengert::{io::LoadOptions, prelude::*};
    /// let weights = StateDict::load_with("model.safetensors", LoadOptions::new().dtype(DType::BF16))?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn load_with(path: impl AsRef<Path>, options: LoadOptions) -> Result<Self> {
        named("load_with", || {
            options.check()?;
            let path = path.as_ref();
            let mut state = disk::read(path, |source, len| format::read(path, source, len, &options)?.into_state())?;
            for tensor in state.tensors_mut() {
                *tensor = tensor.to(options.placement(tensor.dtype()))?;
            }
            Ok(state)
        })
    }

    /// Writes NumPy's format if `path` ends in `.npz`, and safetensors otherwise. The extension of another format,
    /// such as `.pt`, is refused. Prefer `.safetensors`, since a later release may give other extensions a meaning.
    ///
    /// The file is replaced atomically, so an error, a crash or a full disk leaves any existing file intact.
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
    #[doc(alias = "save_file", alias = "savez")]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        saving("save", path.as_ref(), |path| self.write(path, SaveOptions::new()))
    }

    /// [`save`](Self::save) with options.
    ///
    /// ```
    /// # use wengert::{io::SaveOptions, prelude::*};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("masks.npz");
    /// let state = StateDict::from_iter([("mask", Tensor::zeros([1000, 1000], DType::Bool)?)]);
    /// state.save_with(&path, SaveOptions::new().compress(true))?;
    /// assert!(std::fs::metadata(&path)?.len() < 10_000);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "savez_compressed")]
    pub fn save_with(&self, path: impl AsRef<Path>, options: SaveOptions) -> Result<()> {
        saving("save_with", path.as_ref(), |path| self.write(path, options))
    }

    fn write(&self, path: &Path, options: SaveOptions) -> Result<()> {
        match extension(path).as_str() {
            "npz" => draft::replace(path, numpy::archive_writer(self, options.compress)?),
            "npy" => bail!(Value, "an .npy file holds one tensor; use `io::save_tensor`, or save as .npz"),
            other @ ("pt" | "pth" | "bin" | "json") => {
                bail!(Value, "a .{other} file can be loaded but not saved; name it .safetensors or .npz")
            }
            other @ ("ckpt" | "tar" | "pkl" | "onnx" | "h5" | "gguf") => {
                bail!(Value, ".{other} stands for a format that is not saved; name the file .safetensors or .npz")
            }
            _ if options.compress => bail!(Value, "safetensors cannot be compressed; save as .npz"),
            _ => draft::replace(path, safetensors::writer(self)?),
        }
    }
}

/// Reads an `.npy` file, or one that `torch.save` wrote from a single tensor.
///
/// ```no_run
/// let images = wengert::io::load_tensor("images.npy")?;
/// # Ok::<(), wengert::Error>(())
/// ```
#[doc(alias = "load_npy", alias = "read_npy")]
pub fn load_tensor(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    let loaded = disk::read(path, |source, len| match format::read(path, source, len, &LoadOptions::new())? {
        Contents::Tensor(tensor) => Ok(tensor),
        Contents::State(_) => bail!(Io, "the file holds tensors by name; read it with `StateDict::load`"),
    });
    loaded.map_err(|error| error.in_op("load_tensor"))
}

/// Writes an `.npy` file, as atomically as [`StateDict::save`].
///
/// ```
/// # use wengert::{io, prelude::*};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("labels.npy");
/// io::save_tensor(&Tensor::new([3i64, 1, 4]), &path)?;
/// assert_eq!(io::load_tensor(&path)?, Tensor::new([3i64, 1, 4]));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "save_npy", alias = "write_npy")]
pub fn save_tensor(tensor: &Tensor, path: impl AsRef<Path>) -> Result<()> {
    saving("save_tensor", path.as_ref(), |path| {
        ensure!(extension(path) == "npy", Value, "the name must end in .npy; other formats take a `StateDict`");
        let write = numpy::writer(tensor)?;
        draft::replace(path, |sink| write(sink))
    })
}

fn saving(op: &'static str, path: &Path, save: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    save(path).map_err(|error| about(path.display())(error).in_op(op))
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
