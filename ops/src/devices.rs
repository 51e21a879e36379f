//! Finding a device's kernels, and bringing arrays together on one device.

use wengert_core::{Array, Backend, DType, Device, Layout, Result, accelerator, ensure};

/// The kernels of a device that holds a tensor, or that has been opened. The meta device runs no kernel, and
/// answers as the CPU does which fused ones it has.
#[inline]
pub fn backend(device: Device) -> &'static dyn Backend {
    match device {
        Device::Cpu | Device::Meta => &wengert_cpu::Cpu,
        _ => accelerator::of(device).expect("a device is opened before it is used"),
    }
}

/// Readies a device that the user has named.
pub(crate) fn open(device: Device) -> Result<()> {
    match device {
        Device::Cpu | Device::Meta => Ok(()),
        #[cfg(feature = "cuda")]
        Device::Cuda(ordinal) => wengert_cuda::open(ordinal).map(drop),
        _ => wengert_core::bail!(Device, "{device} needs the `cuda` feature of `wengert`"),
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
    if device != Device::Meta {
        array.buffer().check_has_data()?;
    }
    let spans_more = array.device() != device && array.layout().span().len() > array.numel();
    if spans_more { compact_if_small(array)?.moved_to(device) } else { array.moved_to(device) }
}

/// Whether `array` is one number on the CPU, which can join an op on any device.
pub(crate) fn is_number(array: &Array) -> bool {
    array.ndim() == 0 && array.buffer().is_local()
}

/// A copy of `source` with this layout, dtype and device. It has no data if `source` has none.
pub(crate) fn copy_as(source: &Array, layout: Layout, (dtype, device): (DType, Device)) -> Result<Array> {
    if source.has_data() && device != Device::Meta {
        backend(device).copy_as(source, layout, dtype)
    } else {
        Array::dataless(device, layout, dtype)
    }
}

/// A copy of `array` if that is less than half of its buffer, else the array itself.
pub(crate) fn compact_if_small(array: &Array) -> Result<Array> {
    let distinct = array.layout().unexpanded();
    if distinct.numel().saturating_mul(2 * array.dtype().size()) > array.buffer().size() {
        return Ok(array.clone());
    }
    let copy = copy_as(&array.view(distinct.clone()), distinct.to_dense(), (array.dtype(), array.device()))?;
    let layout = copy.layout().expand(array.shape());
    Ok(copy.into_view(layout))
}

/// Where an op runs whose inputs are on these devices.
#[inline(always)]
pub(crate) fn device_of(mut inputs: impl Iterator<Item = Device>) -> Device {
    inputs.find(|&device| device != Device::Cpu).unwrap_or_default()
}

/// Refuses `inputs` on several devices, and tells whether they all lie in main memory. Numbers are sent to the device
/// of the others, unless the op `takes_numbers` as they are.
#[inline(always)]
pub(crate) fn unite(inputs: &mut [Array], takes_numbers: bool) -> Result<bool> {
    // A loop, because `all` would not be inlined.
    let mut are_local = true;
    for input in &*inputs {
        are_local &= input.buffer().is_local();
    }
    if are_local { Ok(true) } else { unite_remote(inputs, takes_numbers).map(|()| false) }
}

#[inline(never)]
fn unite_remote(inputs: &mut [Array], takes_numbers: bool) -> Result<()> {
    let device = device_of(inputs.iter().map(Array::device));
    for input in inputs.iter_mut().filter(|input| input.device() != device) {
        ensure!(
            input.ndim() == 0 && input.device() == Device::Cpu,
            Device,
            "a tensor of shape {:?} is on {}, and another is on {device}; move one of them with `to`",
            input.shape(),
            input.device()
        );
        if !takes_numbers {
            *input = copy_as(input, input.layout().to_dense(), (input.dtype(), device))?;
        }
    }
    Ok(())
}
