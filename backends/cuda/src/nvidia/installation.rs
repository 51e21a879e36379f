//! What this machine has: a driver, GPUs, and libraries that suit both.

use super::blas::Cublas;
use super::{Nvrtc, failed};
use cudarc::driver::result as cu;
use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute::*};
use std::sync::LazyLock;
use wengert_core::{Error, ErrorKind, Result, ensure, error};

pub(super) struct Installation {
    /// The newest CUDA that the driver supports, as major and minor.
    pub driver: [i32; 2],
    pub gpus: Vec<Hardware>,
    pub nvrtc: Nvrtc,
    pub cublas: Cublas,
}

pub(super) struct Hardware {
    pub device: CUdevice,
    pub name: String,
    /// The compute capability, such as 90.
    pub capability: i32,
}

/// The major versions of CUDA that can be used, best first.
fn usable_majors([major, minor]: [i32; 2], least_capability: i32) -> Result<&'static [i32]> {
    ensure!(
        major >= 12,
        Device,
        "NVIDIA's driver supports only CUDA {major}.{minor}; update it to one for CUDA 12 or later"
    );
    // CUDA 13 has dropped the GPUs before Turing.
    Ok(if major >= 13 && least_capability >= 75 { &[13, 12] } else { &[12] })
}

impl Installation {
    /// The installation, which is examined once. An error tells why no GPU can be used.
    pub(super) fn get() -> Result<&'static Self> {
        static FOUND: LazyLock<Result<Installation, String>> =
            LazyLock::new(|| Installation::find().map_err(|cause| cause.to_string()));
        FOUND.as_ref().map_err(|message| Error::new(ErrorKind::Device, message.clone()))
    }

    fn find() -> Result<Self> {
        // SAFETY: the library's initialisers are trusted. Without it, the bindings would panic.
        let present = unsafe { sys::is_culib_present() };
        ensure!(present, Device, "cannot load the CUDA driver (libcuda); install NVIDIA's driver, or use the CPU");
        let (count, mut version) = (cu::init().and_then(|()| cu::device::get_count()).map_err(failed)?, 0);
        // SAFETY: it writes one number.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(failed)?;
        let hardware = |ordinal| {
            let device = cu::device::get(ordinal)?;
            // SAFETY: the driver gave `device`.
            let read = |attribute| unsafe { cu::device::get_attribute(device, attribute) };
            let capability = 10 * read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            Ok(Hardware { device, name: cu::device::get_name(device)?, capability })
        };
        let gpus = (0..count).map(hardware).collect::<Result<Vec<_>, _>>().map_err(failed)?;
        let least =
            gpus.iter().map(|gpu| gpu.capability).min().ok_or_else(|| error!(Device, "the CUDA driver sees no GPU"))?;
        let driver @ [major, minor] = [version / 1000, version % 1000 / 10];
        let (majors, explain) = (usable_majors(driver, least)?, |cause| {
            error!(Device, "{cause}. The driver supports CUDA {major}.{minor}")
        });
        Ok(Self {
            driver,
            gpus,
            nvrtc: Nvrtc::load(majors).map_err(explain)?,
            cublas: Cublas::load(majors).map_err(explain)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_no_newer_than_the_driver_and_support_every_gpu() -> Result<()> {
        assert_eq!(usable_majors([13, 0], 90)?, [13, 12]);
        assert_eq!([usable_majors([12, 4], 90)?, usable_majors([13, 0], 70)?], [[12]; 2]);
        assert!(usable_majors([11, 8], 80).unwrap_err().to_string().contains("CUDA 11.8"));
        Ok(())
    }
}
