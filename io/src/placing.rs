//! The dtype and the device that loaded tensors get.

use crate::elements::{self, ByteOrder};
use std::io::Read;
use wengert_core::{DType, Device, Layout, Result, ensure};
use wengert_ops::{Tensor, options, raw};

options! {
    /// The options of [`StateDict::load_with`](crate::StateDict::load_with).
    LoadOptions {
        /// The float dtype that all real floats are cast to. By default each keeps its own.
        dtype: Option<DType> = None, from |dtype: DType| Some(dtype);
        /// Where the tensors go; the CPU by default.
        #[doc(alias = "map_location")]
        device: Device = Device::Cpu;
    }
}

/// The elements that are read and then cast or moved at a time.
const AT_ONCE: usize = 1 << 20;

impl LoadOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let dtype = self.dtype.unwrap_or(DType::F32);
        ensure!(dtype.is_float(), DType, "floats can be cast to another float dtype, not to {dtype}");
        Tensor::zeros(0, self.device).map(drop)
    }

    /// Where a tensor of dtype `own` goes.
    pub(crate) fn placement(&self, own: DType) -> (DType, Device) {
        (self.dtype.filter(|_| own.is_float()).unwrap_or(own), self.device)
    }

    /// Reads a contiguous, little-endian tensor of `len` bytes, without ever holding it both as it was saved and as it
    /// is wanted.
    pub(crate) fn read(&self, source: &mut dyn Read, len: usize, layout: Layout, dtype: DType) -> Result<Tensor> {
        let mut read =
            |len: usize, layout| elements::read(source, len as u64, layout, dtype, ByteOrder::Little).map(raw::tensor);
        let (placement, count) = (self.placement(dtype), layout.numel());
        if placement == (dtype, Device::Cpu) || count <= AT_ONCE || count.checked_mul(dtype.size()) != Some(len) {
            return read(len, layout)?.to(placement);
        }
        let whole = Tensor::zeros(layout.shape(), placement)?;
        for part in whole.flatten(..)?.split(AT_ONCE, 0)? {
            part.copy_(&read(part.numel() * dtype.size(), Layout::contiguous(part.shape())?)?)?;
        }
        Ok(whole)
    }
}
