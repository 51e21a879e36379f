//! Finding a device's kernels, and bringing arrays together on one device.

use crate::tape::node;
use wengert_core::{Array, Backend, Device, Result, accelerator, ensure};

/// The kernels of a device that holds a tensor, or that has been [opened](open).
#[inline]
pub(crate) fn backend(device: Device) -> &'static dyn Backend {
    match device {
        Device::Cpu => &wengert_cpu::Cpu,
        _ => accelerator::of(device).expect("a device is opened before it is used"),
    }
}

/// Readies a device that the user has named.
pub(crate) fn open(device: Device) -> Result<()> {
    match device {
        Device::Cpu => Ok(()),
        #[cfg(feature = "cuda")]
        Device::Cuda(ordinal) => wengert_cuda::open(ordinal).map(drop),
        _ => wengert_core::bail!(Device, "{device} needs the `cuda` feature of `wengert`"),
    }
}

/// How many NVIDIA GPUs can be used. There are none without the `cuda` feature, or without a driver.
///
/// ```
/// # use wengert::prelude::*;
/// let device = if wengert::cuda::device_count() > 0 { Device::Cuda(0) } else { Device::Cpu };
/// assert_eq!(Tensor::ones([2], device)?.sum(..)?.item::<f32>()?, 2.0);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "is_available")]
pub fn device_count() -> usize {
    cfg_select! {
        feature = "cuda" => { wengert_cuda::device_count() }
        _ => { 0 }
    }
}

/// `array` on a device that is open. Leaving a GPU waits for it, and reports an error that it has met.
pub(crate) fn transfer(array: &Array, device: Device) -> Result<Array> {
    if array.device() != device {
        array.device().synchronize()?;
    }
    carry(array, device)
}

/// As [`transfer`], for a caller that cannot return an error, and so leaves it for the next. Little more than the
/// array's own elements are moved.
pub(crate) fn carry(array: &Array, device: Device) -> Result<Array> {
    let spans_more = array.device() != device && array.layout().span().len() > array.numel();
    if spans_more { node::compact_if_small(array)?.moved_to(device) } else { array.moved_to(device) }
}

/// Whether `array` is one number on the CPU, which can join an op on any device.
pub(crate) fn is_number(array: &Array) -> bool {
    array.ndim() == 0 && array.device() == Device::Cpu
}

/// Where an op on `inputs` runs.
#[inline(always)]
pub(crate) fn device_of(inputs: &[Array]) -> Device {
    inputs.iter().map(Array::device).find(|&device| device != Device::Cpu).unwrap_or_default()
}

/// Refuses `inputs` on several devices. Numbers are sent to that of the others, unless the op `takes_numbers` as they
/// are.
#[inline(always)]
pub(crate) fn unite(inputs: &mut [Array], takes_numbers: bool) -> Result<()> {
    match device_of(inputs) {
        Device::Cpu => Ok(()),
        device => unite_on(device, inputs, takes_numbers),
    }
}

fn unite_on(device: Device, inputs: &mut [Array], takes_numbers: bool) -> Result<()> {
    for input in inputs.iter_mut().filter(|input| input.device() != device) {
        ensure!(
            is_number(input),
            Device,
            "a tensor of shape {:?} is on {}, and another is on {device}; move one of them with `to`",
            input.shape(),
            input.device()
        );
        if !takes_numbers {
            *input = backend(device).cast(input, input.dtype())?;
        }
    }
    Ok(())
}
