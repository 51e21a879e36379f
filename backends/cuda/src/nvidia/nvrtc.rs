//! From CUDA C++ to machine code.

use super::library::{Package, find, functions};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use wengert_core::{Result, bail, ensure};

const PACKAGE: Package = Package { title: "NVRTC", wheel: "nvidia-cuda-nvrtc", stem: "nvrtc" };

/// Functions need no `__device__`. Arithmetic is fused only where the source says `fma`, so that it rounds as it does
/// on the CPU and in the emulator.
const OPTIONS: [&CStr; 3] = [c"--std=c++17", c"--device-as-default-execution-space", c"--fmad=false"];

type Program = *mut c_void;

functions! {
    Functions {
        fn nvrtcVersion(*mut c_int, *mut c_int) -> c_int;
        fn nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, *const c_void, *const c_void) -> c_int;
        fn nvrtcCompileProgram(Program, c_int, *const *const c_char) -> c_int;
        fn nvrtcGetProgramLogSize(Program, *mut usize) -> c_int;
        fn nvrtcGetProgramLog(Program, *mut u8) -> c_int;
        fn nvrtcGetCUBINSize(Program, *mut usize) -> c_int;
        fn nvrtcGetCUBIN(Program, *mut u8) -> c_int;
        fn nvrtcDestroyProgram(*mut Program) -> c_int;
    }
}

fn check(status: c_int) -> Result<()> {
    ensure!(status == 0, Device, "NVRTC failed with status {status}");
    Ok(())
}

/// NVIDIA's run-time compiler, which needs no GPU.
#[derive(Clone, Copy)]
pub struct Nvrtc(Functions);

impl Nvrtc {
    /// Loads the first of these major versions that is installed.
    pub fn load(majors: &[i32]) -> Result<Self> {
        let nvrtc = Self(Functions::bind(PACKAGE.load(majors)?)?);
        // NVRTC loads its built-ins by name, and some of its wheels do not look in their own folder.
        let [major, minor] = nvrtc.version();
        find(&[format!("libnvrtc-builtins.so.{major}.{minor}"), format!("nvrtc-builtins64_{major}{minor}.dll")]);
        Ok(nvrtc)
    }

    /// The major and the minor version.
    pub(super) fn version(&self) -> [i32; 2] {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it writes the two numbers.
        unsafe { (self.0.nvrtcVersion)(&mut major, &mut minor) };
        [major, minor]
    }

    /// The cubin of `program` for a compute capability such as 90.
    pub fn compile(&self, program: &str, capability: i32) -> Result<Vec<u8>> {
        let [text, target] = [program, &format!("--gpu-architecture=sm_{capability}")]
            .map(|text| CString::new(text).expect("source has no NUL"));
        let options = Vec::from_iter(OPTIONS.into_iter().chain([&*target]).map(CStr::as_ptr));
        let (Self(nvrtc), mut handle) = (self, null_mut());
        // SAFETY: the strings end with NUL, each buffer has the size that NVRTC asks for, and `handle` lives until it
        // is destroyed here.
        let (status, bytes) = unsafe {
            check((nvrtc.nvrtcCreateProgram)(&mut handle, text.as_ptr(), null(), 0, null(), null()))?;
            let status = (nvrtc.nvrtcCompileProgram)(handle, options.len() as c_int, options.as_ptr());
            let (size, read) = match status {
                0 => (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
                _ => (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog),
            };
            let mut len = 0;
            let bytes = check(size(handle, &mut len)).and_then(|()| {
                let mut bytes = vec![0; len];
                check(read(handle, bytes.as_mut_ptr())).map(|()| bytes)
            });
            (nvrtc.nvrtcDestroyProgram)(&mut handle);
            (status, bytes?)
        };
        if status != 0 {
            let ([major, minor], log) = (self.version(), String::from_utf8_lossy(&bytes));
            bail!(
                Device,
                "NVRTC {major}.{minor} cannot compile a kernel for sm_{capability}:\n{}",
                log.trim_end_matches('\0')
            );
        }
        Ok(bytes)
    }
}
