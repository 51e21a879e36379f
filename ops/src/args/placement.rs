//! A dtype, a device, or both.

use wengert_core::{DType, Device};

/// A [`DType`], a [`Device`], a `(DType, Device)` pair, or a `&Tensor`, which stands for its dtype and device.
///
/// If the dtype or the device is left out, a converted tensor keeps its own. A new tensor is on the CPU, and is `F32`
/// unless its constructor says otherwise.
pub trait Placement: sealed::Placement {}

impl<T: sealed::Placement> Placement for T {}

pub(crate) mod sealed {
    use super::*;

    pub trait Placement: Copy {
        /// The dtype and the device, with the arguments as defaults.
        fn or(self, dtype: DType, device: Device) -> (DType, Device);

        /// The dtype and device of a new tensor.
        fn or_default(self) -> (DType, Device) {
            self.or(DType::F32, Device::Cpu)
        }
    }
}

impl sealed::Placement for DType {
    fn or(self, _: DType, device: Device) -> (DType, Device) {
        (self, device)
    }
}

impl sealed::Placement for Device {
    fn or(self, dtype: DType, _: Device) -> (DType, Device) {
        (dtype, self)
    }
}

impl sealed::Placement for (DType, Device) {
    fn or(self, _: DType, _: Device) -> (DType, Device) {
        self
    }
}

impl sealed::Placement for &crate::Tensor {
    fn or(self, _: DType, _: Device) -> (DType, Device) {
        self.placement()
    }
}
