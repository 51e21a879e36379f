//! Wengert is an eager autograd deep-learning framework with PyTorch's semantics.
//!
//! # Tensors
//!
//! There is one [`Tensor`] type for every dtype and rank, and every op is a method of it under PyTorch's name.
//!
//! ```
//! use wengert::prelude::*;
//!
//! let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]]);
//! assert_eq!(x.matmul(&x.t()?)?, Tensor::new([[5.0f32, 11.0], [11.0, 25.0]]));
//! assert_eq!(x.sum(..)?.item::<f32>()?, 10.0);
//! assert_eq!(x.index(s![.., -1])?.to_vec::<f32>()?, [2.0, 4.0]);
//! assert_eq!(2 * (&x - x.mean(keep(0))?), Tensor::new([[-2.0f32, -2.0], [2.0, 2.0]]));
//! # Ok::<(), Error>(())
//! ```
//!
//! | Form | Meaning |
//! |---|---|
//! | `x.add(y)` | Takes PyTorch's defaults. An operand is a tensor or a number. |
//! | `x.add_with(y, AddOptions::new().alpha(2))` | Takes the other arguments, as [`options`]. |
//! | `x.add_(y)` | Writes in place, and returns a handle on `x`. |
//! | `&x + y` | Gives a tensor, and panics where the method gives an [`Error`]. |
//! | `x.sum(..)`, `x.sum(-1)`, `x.sum([0, 2])`, `x.sum(keep(1))` | Reduces all dims, one or several; [`keep`] leaves them with size 1. |
//! | `x.clone()`, `x.copy()` | Another handle on the same tensor, as with `Arc`; new memory. |
//!
//! A call that fails changes nothing, and its error names the op and the cause:
//!
//! ```
//! # use wengert::prelude::*;
//! let x = Tensor::ones([2, 3], DType::F32)?;
//! let error = x.matmul(&x).unwrap_err();
//! assert_eq!(error.kind(), wengert::ErrorKind::Shape);
//! assert!(error.to_string().starts_with("matmul: "));
//! # Ok::<(), Error>(())
//! ```
//!
//! # Gradients
//!
//! A tensor from [`with_grad`](Tensor::with_grad) requires grad; these pages also call such a tensor *tracked*. Ops on
//! it are recorded, except inside [`no_grad`]. [`backward`](Tensor::backward) stores each gradient in its leaf, and
//! [`grad`] returns the gradients instead. A gradient can itself be differentiated.
//!
//! ```
//! # use wengert::prelude::*;
//! let x = Tensor::new(2.0).with_grad();
//! x.pow(3)?.backward()?;
//! assert_eq!(x.grad(), Some(Tensor::new(12.0)));
//!
//! let slope = grad_with([x.pow(4)?], [&x], GradOptions::new().create_graph(true))?.remove(0);
//! assert_eq!(grad(&slope, [&x])?, [Tensor::new(48.0)]);
//! # Ok::<(), Error>(())
//! ```
//!
//! Views share memory with their base, and in-place writes through them are differentiable. Backward sees the values
//! that forward saw, so a write never corrupts a gradient. [`gradcheck`] checks the gradients of any function against
//! finite differences.
//!
//! ```
//! # use wengert::prelude::*;
//! let overwriting = |inputs: &[Tensor]| {
//!     let y = inputs[0].exp()?; // The derivative of `exp` needs `y` as it is here.
//!     y.index(s![1..])?.mul_(&y.index(s![..-1])?)?;
//!     Ok(y)
//! };
//! gradcheck(overwriting, &[Tensor::new([0.1, 0.2, 0.3]).with_grad()])?;
//! # Ok::<(), Error>(())
//! ```
//!
//! The [`autograd`] module has custom ops, Jacobians and Hessians, checkpointing, and tools for debugging.
//!
//! # Training
//!
//! A model is a struct that derives [`Module`](trait@nn::Module), which finds its parameters for an [optimizer](optim).
//!
//! ```
//! # use wengert::prelude::*;
//! #[derive(Module)]
//! struct Mlp {
//!     hidden: nn::Linear,
//!     out: nn::Linear,
//! }
//!
//! impl Layer for Mlp {
//!     fn forward(&self, x: &Tensor) -> Result<Tensor> {
//!         self.out.forward(&self.hidden.forward(x)?.relu()?)
//!     }
//! }
//!
//! wengert::manual_seed(0);
//! let model = Mlp { hidden: nn::Linear::new(2, 16)?, out: nn::Linear::new(16, 2)? };
//! let mut optimizer = optim::AdamW::new(model.parameters(), 0.05)?;
//!
//! let points = Tensor::new([[0.0f32, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]);
//! let labels = Tensor::new([0i64, 1, 1, 0]);
//! for _ in 0..100 {
//!     let loss = model.forward(&points)?.cross_entropy(&labels)?;
//!     optimizer.zero_grad();
//!     loss.backward()?;
//!     optimizer.step()?;
//! }
//! assert_eq!(no_grad(|| model.forward(&points))?.argmax(-1)?, labels);
//! # Ok::<(), Error>(())
//! ```
//!
//! The repository's `examples/train` does the same with real images. Build with `--release`: the kernels choose their
//! SIMD instructions at run time, and need no other flag.
//!
//! # Where to go on
//!
//! | To | See |
//! |---|---|
//! | Load batches, read CSV tables, augment images | [`data`] |
//! | Sample, and compute densities | [`distributions`] |
//! | Score a classifier | [`metrics`] |
//! | Add LoRA or spectral norm to a model | [`nn::add_lora`] and [`nn::spectral_norm`] |
//! | Save a run, or load PyTorch's weights | [`io`] |
//! | Train in 16 bits | [`autocast`] and [`optim::GradScaler`] |
//! | Get per-sample gradients, Jacobians or ensembles | [`vmap`] and [`autograd`] |
//! | Record a function, print it and run it again | [`Graph`] |
//! | See where the time goes | [`profile`] |
//! | Get shapes without computing | [`Device::Meta`] and [`shape_only`] |
//! | Use a GPU | [`Device`], with the feature `cuda` |
//! | Import and export models | `onnx`, with that feature |
//! | Train in several processes | `distributed`, with that feature |
//!
//! The API is what these pages show, with every feature on. Items that are hidden from them, and the crates named
//! `wengert-…`, serve Wengert itself and may change in any release.

mod assert;
pub mod graph;
pub mod io;
pub mod metrics;
#[cfg(feature = "onnx")]
pub mod onnx;

pub use wengert_core::{Complex, DType, Device, Element, Error, ErrorKind, Memory, Result, Scalar, bf16, f16};
pub use wengert_graph::{Compiled, Graph, compile};
pub use wengert_ops::gradients::{self as autograd, enable_grad, grad, grad_with, is_grad_enabled, no_grad};
pub use wengert_ops::gradients::{gradcheck, gradcheck_with, gradgradcheck, gradgradcheck_with};
pub use wengert_ops::{Ellipsis, Generator, NewAxis, Subscript, Tensor, Tree, Unique, keep, s, vmap, vmap_with};
pub use wengert_ops::{Profile, ProfileRow, check_close, check_close_with, par_map, profile, shape_only};
pub use wengert_ops::{autocast, autocast_dtype, manual_seed, num_threads, rng_state, set_num_threads, set_rng_state};
pub use {approx, half, ndarray, num_complex};

#[cfg(feature = "distributed")]
#[doc(inline)]
pub use wengert_distributed as distributed;
#[doc(hidden)]
pub use wengert_nn::__derive;
#[doc(inline)]
pub use {
    wengert_data as data, wengert_distributions as distributions, wengert_nn as nn, wengert_optim as optim,
    wengert_watch as watch,
};

#[doc(inline)]
pub use wengert_ops::cuda;

/// The options of the `_with` forms of ops, and the choices that they take. The prelude has them all.
pub mod options {
    pub use wengert_graph::TraceOptions;
    pub use wengert_ops::options::*;
}

/// The sealed traits that convert arguments. They are needed only to write generic functions that pass their arguments
/// on to ops. The methods of their private supertraits are not part of the API.
pub mod args {
    pub use wengert_ops::{Dim, Dims, Factors, IntoOutputs, IntoShape, Keep, Operand, OptionalTensor, Placement};
    pub use wengert_ops::{SliceRange, Subscripts, TensorData};
}

/// What most programs need: `use wengert::prelude::*;`
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::io::StateDict;
    #[doc(no_inline)]
    pub use crate::nn::{self, Layer, Module};
    #[doc(no_inline)]
    pub use crate::optim::{self, Optimizer, Schedule};
    #[doc(no_inline)]
    pub use crate::options::*;
    #[doc(no_inline)]
    pub use crate::{
        DType, Device, Error, Graph, NewAxis, Result, Tensor, assert_close, autocast, keep, manual_seed, s,
    };
    #[doc(no_inline)]
    pub use crate::{
        enable_grad, grad, grad_with, gradcheck, gradcheck_with, gradgradcheck, gradgradcheck_with, no_grad,
    };
}

/// The code in the manual runs as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/getting-started.md")]
#[doc = include_str!("../docs/autograd.md")]
#[doc = include_str!("../docs/testing-gradients.md")]
#[doc = include_str!("../docs/transforms.md")]
#[doc = include_str!("../docs/compile.md")]
#[doc = include_str!("../docs/modules.md")]
#[doc = include_str!("../docs/training.md")]
#[doc = include_str!("../docs/data.md")]
#[doc = include_str!("../docs/distributions.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/graphs.md")]
#[doc = include_str!("../docs/cuda.md")]
struct Manual;
