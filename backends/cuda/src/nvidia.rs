//! The [`Driver`] of a real GPU, on NVIDIA's libraries. They are loaded at run time, so building needs none of them.

mod blas;
mod dnn;
mod nvrtc;
mod staging;

pub use nvrtc::compile;

use crate::driver::{BLOCK, Convolve, Driver, ENTRY, Gemm};
use blas::Blas;
use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use dnn::Dnn;
use staging::Staging;
use wengert_core::{Error, Result, ensure, error};

/// Memory that tensors leave free, because the libraries need some whenever they load a kernel.
const RESERVE: usize = 512 << 20;

pub(crate) struct Gpu {
    context: sys::CUcontext,
    stream: sys::CUstream,
    /// The compute capability, such as 90.
    architecture: i32,
    kernels: Vec<sys::CUfunction>,
    staging: Staging,
    /// cuBLAS and cuDNN are large, so each is loaded when first needed. cuDNN may be missing.
    blas: Option<Blas>,
    dnn: Option<Dnn>,
}

// SAFETY: no handle is tied to a thread, and each call first makes the context current on the caller's.
unsafe impl Send for Gpu {}

fn failed(cause: DriverError) -> Error {
    error!(Device, "the CUDA driver failed: {}", cause.error_string().unwrap_or(c"unknown error").to_string_lossy())
}

/// Returns an error for a library that is not `present`, where the bindings would panic.
fn require(present: bool, library: &str, remedy: &str) -> Result<()> {
    ensure!(present, Device, "cannot load {library}; {remedy}");
    Ok(())
}

const INSTALL: &str = "install it from CUDA 13 or NVIDIA's wheels, and put its folder on the library path";

pub(crate) fn device_count() -> Result<usize> {
    // SAFETY: the library's initialisers are trusted.
    let present = unsafe { sys::is_culib_present() };
    require(present, "the CUDA driver (libcuda)", "install NVIDIA's driver, or use the CPU")?;
    cu::init().and_then(|()| cu::device::get_count()).map(|count| count as usize).map_err(failed)
}

impl Gpu {
    pub(crate) fn open(ordinal: usize) -> Result<Self> {
        let count = device_count()?;
        ensure!(ordinal < count, Device, "there is no cuda:{ordinal}; the driver sees {count} GPUs");
        Self::start(ordinal as i32).map_err(failed)
    }

    fn start(ordinal: i32) -> Result<Self, DriverError> {
        let device = cu::device::get(ordinal)?;
        // SAFETY: the driver gave `device`. The context is never released.
        unsafe {
            let major =
                cu::device::get_attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor =
                cu::device::get_attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let context = cu::primary_ctx::retain(device)?;
            cu::ctx::set_current(context)?;
            let stream = cu::stream::create(cu::stream::StreamKind::NonBlocking)?;
            let (architecture, staging) = (10 * major + minor, Staging::new(stream)?);
            Ok(Self { context, stream, architecture, kernels: Vec::new(), staging, blas: None, dnn: None })
        }
    }

    /// Makes the context current on the calling thread, and returns the stream.
    fn enter(&self) -> Result<sys::CUstream> {
        // SAFETY: the context is never released.
        unsafe { cu::ctx::set_current(self.context) }.map(|()| self.stream).map_err(failed)
    }

    fn dnn(&mut self) -> Result<Option<&mut Dnn>> {
        let stream = self.enter()?;
        self.dnn = self.dnn.take().or_else(|| Dnn::load(stream));
        Ok(self.dnn.as_mut())
    }
}

// The GPU checks the addresses that it is given, and a bad one is an error of the driver.
impl Driver for Gpu {
    fn allocate(&mut self, len: usize) -> Result<Option<u64>> {
        self.enter()?;
        if len > cu::mem_get_info().map_err(failed)?.0.saturating_sub(RESERVE) {
            return Ok(None);
        }
        // SAFETY: the context is current.
        match unsafe { cu::malloc_sync(len) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            other => other.map(Some).map_err(failed),
        }
    }

    fn free(&mut self, address: u64) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: once the stream is idle, nothing uses the block.
        unsafe { cu::stream::synchronize(stream).and_then(|()| cu::free_sync(address)) }.map_err(failed)
    }

    fn upload(&mut self, bytes: &[u8], to: u64) -> Result<()> {
        self.enter()?;
        self.staging.upload(bytes, to).map_err(failed)
    }

    fn download(&mut self, from: u64, bytes: &mut [u8]) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: the copy ends while `bytes` is borrowed.
        unsafe { cu::memcpy_dtoh_async(bytes, from, stream).and_then(|()| cu::stream::synchronize(stream)) }
            .map_err(failed)
    }

    fn duplicate(&mut self, from: u64, to: u64, len: usize) -> Result<()> {
        // SAFETY: no main memory is touched.
        unsafe { cu::memcpy_dtod_async(to, from, len, self.enter()?) }.map_err(failed)
    }

    fn compile(&mut self, program: &str) -> Result<usize> {
        let image = compile(program, self.architecture)?;
        self.enter()?;
        // SAFETY: `image` is a whole cubin, which the driver copies. The module is never unloaded.
        let kernel = unsafe {
            cu::module::load_data(image.as_ptr().cast())
                .and_then(|module| cu::module::get_function(module, ENTRY.into()))
        };
        self.kernels.push(kernel.map_err(failed)?);
        Ok(self.kernels.len() - 1)
    }

    fn launch(&mut self, kernel: usize, blocks: u32, arguments: &[u64]) -> Result<()> {
        let (stream, parameters) = (self.enter()?, &mut [arguments.as_ptr().cast_mut().cast()]);
        // SAFETY: the program asserts that its parameter has the size of `arguments`, which the driver copies now.
        unsafe { cu::launch_kernel(self.kernels[kernel], (blocks, 1, 1), (BLOCK as u32, 1, 1), 0, stream, parameters) }
            .map_err(failed)
    }

    fn gemm(&mut self, gemm: &Gemm) -> Result<()> {
        let stream = self.enter()?;
        match &self.blas {
            Some(blas) => blas.gemm(gemm),
            None => self.blas.insert(Blas::load(stream)?).gemm(gemm),
        }
    }

    fn plan(&mut self, convolution: &Convolve) -> Result<Option<usize>> {
        Ok(self.dnn()?.and_then(|dnn| dnn.plan(convolution)))
    }

    fn convolve(&mut self, convolution: &Convolve, tensors: [u64; 3], workspace: u64) -> Result<bool> {
        self.dnn()?.expect("there was a plan").convolve(convolution, tensors, workspace)
    }
}
