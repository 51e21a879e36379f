//! NVIDIA GPUs, which [`Device::Cuda`] names.

use crate::devices;
use wengert_core::accelerator::{self, CUDNN, TF32};
use wengert_core::{Device, Result};

/// The number of usable NVIDIA GPUs. It is 0 if the `cuda` feature, the driver, NVRTC or cuBLAS is missing;
/// [`describe`] tells which.
///
/// ```
/// # use wengert::prelude::*;
/// let device = if wengert::cuda::device_count() > 0 { Device::Cuda(0) } else { Device::Cpu };
/// assert_eq!(Tensor::ones([2], device)?.sum(..)?.item::<f32>()?, 2.0);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "is_available")]
pub fn device_count() -> usize {
    #[cfg(feature = "cuda")]
    return wengert_cuda::device_count();
    #[cfg(not(feature = "cuda"))]
    0
}

/// The name of the GPU `Device::Cuda(ordinal)` and the versions of NVIDIA's libraries, or an error that tells why it
/// cannot be used.
///
/// ```
/// match wengert::cuda::describe(0) {
///     Ok(gpu) => println!("training on {gpu}"),
///     Err(cause) => println!("training on the CPU: {cause}"),
/// }
/// ```
#[doc(alias = "get_device_name")]
pub fn describe(ordinal: usize) -> Result<String> {
    devices::open(Device::Cuda(ordinal))?;
    accelerator::of(Device::Cuda(ordinal)).expect("it has been opened").describe()
}

/// Lets `f32` matrix products and convolutions on every GPU round their operands to TF32, which has the 11 significant
/// bits of `f16`. They then run on the tensor cores, several times as fast. The setting is off by default, and applies
/// to all threads.
///
/// ```
/// wengert::cuda::set_allow_tf32(true);
/// ```
#[doc(alias = "set_float32_matmul_precision")]
pub fn set_allow_tf32(allow: bool) {
    TF32.set(allow);
}

/// Turns cuDNN off or on, for all threads. Without cuDNN, convolutions use im2col and a matrix product, which is
/// slower.
///
/// ```
/// wengert::cuda::set_cudnn_enabled(false);
/// ```
pub fn set_cudnn_enabled(enabled: bool) {
    CUDNN.set(enabled);
}
