//! What every layer of Wengert shares: dtypes, layouts, memory, errors, and the interface of a back end.
//!
//! Nothing here knows about gradients.

pub mod accelerator;
mod allocator;
mod array;
pub mod axes;
pub mod backend;
mod buffer;
mod counted;
mod device;
pub mod dtype;
mod element;
mod error;
pub mod kernel;
mod layout;
mod scalar;
pub mod shape;
pub mod workspace;

pub use allocator::{CACHING, size_class};
pub use array::{Array, Spec, Target};
pub use backend::Backend;
pub use buffer::Buffer;
pub use counted::{Counted, Weak};
pub use device::{Device, Memory};
pub use dtype::DType;
pub use element::{Element, Stored};
pub use error::{Error, ErrorKind, Result, formatted_error, in_call, in_layer, named};
pub use half::{bf16, f16};
pub use layout::{Layout, Strides};
pub use num_complex::Complex;
pub use scalar::Scalar;
pub use shape::{DimSet, Shape};
