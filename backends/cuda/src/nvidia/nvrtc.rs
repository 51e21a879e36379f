//! From CUDA C++ to machine code.

use super::{INSTALL, require};
use cudarc::nvrtc::result::{self as nvrtc, NvrtcError};
use cudarc::nvrtc::sys;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;
use wengert_core::{Result, error};

/// Functions need no `__device__`. Arithmetic is fused only where the source says `fma`, so that it rounds as it does
/// on the CPU and in the emulator.
const OPTIONS: [&str; 3] = ["--std=c++17", "--device-as-default-execution-space", "--fmad=false"];

/// The cubin of `program` for a compute capability such as 90. This needs no GPU.
pub fn compile(program: &str, architecture: i32) -> Result<Vec<u8>> {
    // SAFETY: the library's initialisers are trusted.
    static PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    require(*PRESENT, "NVRTC (libnvrtc)", INSTALL)?;
    let failed = |cause: NvrtcError| error!(Device, "NVRTC failed: {:?}", cause.0);
    let (text, target) =
        (CString::new(program).expect("source has no NUL"), format!("--gpu-architecture=sm_{architecture}"));
    let handle = nvrtc::create_program(&text, None).map_err(failed)?;
    // SAFETY: `handle` lives until it is destroyed here, and a log ends with NUL.
    unsafe {
        let image = match nvrtc::compile_program(handle, &[&OPTIONS[..], &[&target]].concat()) {
            Ok(()) => cubin(handle).map_err(failed),
            Err(_) => nvrtc::get_program_log(handle).map_err(failed).and_then(|log| {
                let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
                Err(error!(Device, "NVRTC cannot compile a kernel for sm_{architecture}:\n{log}"))
            }),
        };
        nvrtc::destroy_program(handle).map_err(failed).and(image)
    }
}

/// # Safety
/// `handle` is a compiled program.
unsafe fn cubin(handle: sys::nvrtcProgram) -> Result<Vec<u8>, NvrtcError> {
    let mut len = 0;
    // SAFETY: the buffer has the size that NVRTC asks for.
    unsafe {
        sys::nvrtcGetCUBINSize(handle, &mut len).result()?;
        let mut image = vec![0u8; len];
        sys::nvrtcGetCUBIN(handle, image.as_mut_ptr().cast()).result().map(|()| image)
    }
}
