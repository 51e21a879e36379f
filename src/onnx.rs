//! ONNX import and export. [`load`] reads a model as a [`Graph`](crate::Graph), to run or train. [`save`] writes a
//! traced or loaded graph for another runtime.
//!
//! ```
//! # use wengert::{onnx, prelude::*};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.onnx");
//! let model = nn::Linear::new(4, 2)?;
//! onnx::save(&Graph::trace_layer(&model, &Tensor::zeros([1, 4], DType::F32)?)?, &path)?;
//!
//! let (loaded, x) = (onnx::load(&path)?, Tensor::randn([8, 4], DType::F32)?);
//! assert!(loaded.forward(&x)?.allclose(&model.forward(&x)?)?);
//! assert_eq!(loaded.state_dict(), model.state_dict());
//! # Ok::<(), Error>(())
//! ```

pub use wengert_onnx::{LoadOptions, from_bytes, from_bytes_with, load, load_with};
pub use wengert_onnx::{SaveOptions, save, save_with, to_bytes};
