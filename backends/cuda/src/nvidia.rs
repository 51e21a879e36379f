//! The [`Driver`] of a real GPU, on NVIDIA's libraries. They are loaded at run time, so building needs none of them.

mod blas;
mod dnn;
mod installation;
mod library;
mod nccl;
mod nvrtc;
mod pool;
mod staging;

pub use nvrtc::Nvrtc;

use crate::driver::{BLOCK, Convolve, Driver, Gemm, Program};
use blas::Blas;
use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys;
use dnn::Dnn;
use installation::{Hardware, Installation};
use nccl::Nccl;
use pool::Pool;
use staging::Staging;
use std::sync::Once;
use wengert_core::accelerator::{Collective, GroupId};
use wengert_core::{Error, Result, error};

pub(crate) struct Gpu {
    installation: &'static Installation,
    hardware: &'static Hardware,
    context: sys::CUcontext,
    stream: sys::CUstream,
    kernels: Vec<sys::CUfunction>,
    pool: Pool,
    staging: Staging,
    /// cuBLAS and cuDNN are slow to start, so each does when it is first needed. cuDNN may be missing.
    blas: Option<Blas>,
    dnn: Option<Result<Dnn>>,
    nccl: Option<Nccl>,
}

// SAFETY: no handle is tied to a thread, and each call first makes the context current on the caller's.
unsafe impl Send for Gpu {}

fn failed(cause: DriverError) -> Error {
    error!(Device, "the CUDA driver failed: {}", cause.error_string().unwrap_or(c"unknown error").to_string_lossy())
}

pub(crate) fn device_count() -> Result<usize> {
    Installation::get().map(|installation| installation.gpus.len())
}

impl Gpu {
    pub(crate) fn open(ordinal: usize) -> Result<Self> {
        let installation = Installation::get()?;
        let missing = || error!(Device, "there is no cuda:{ordinal}; the driver sees {} GPUs", installation.gpus.len());
        let hardware = installation.gpus.get(ordinal).ok_or_else(missing)?;
        // SAFETY: the driver gave the device. The context is never released.
        let context = unsafe {
            cu::primary_ctx::retain(hardware.device).and_then(|context| cu::ctx::set_current(context).map(|()| context))
        };
        let (context, stream) =
            (context.map_err(failed)?, cu::stream::create(cu::stream::StreamKind::NonBlocking).map_err(failed)?);
        let (pool, staging) =
            (Pool::new(ordinal as i32, stream).map_err(failed)?, Staging::new(stream).map_err(failed)?);
        Ok(Self {
            installation,
            hardware,
            context,
            stream,
            kernels: Vec::new(),
            pool,
            staging,
            blas: None,
            dnn: None,
            nccl: None,
        })
    }

    /// Makes the context current on the calling thread, and returns the stream.
    fn enter(&self) -> Result<sys::CUstream> {
        // SAFETY: the context is never released.
        unsafe { cu::ctx::set_current(self.context) }.map(|()| self.stream).map_err(failed)
    }

    fn nccl(&mut self) -> Result<&mut Nccl> {
        self.enter()?;
        Ok(self.nccl.as_mut().expect("`prepare_to_connect` comes first"))
    }

    /// cuDNN, or why it is missing.
    fn dnn(&mut self) -> Result<&mut Result<Dnn>> {
        let stream = self.enter()?;
        Ok(self.dnn.get_or_insert_with(|| Dnn::load(stream)))
    }
}

// The GPU checks the addresses that it is given, and a bad one is an error of the driver.
impl Driver for Gpu {
    fn capability(&self) -> i32 {
        self.hardware.capability
    }

    fn describe(&mut self) -> Result<String> {
        fn dotted([major, minor]: [impl std::fmt::Display; 2]) -> String {
            format!("{major}.{minor}")
        }
        let (Installation { driver, nvrtc, cublas, .. }, Hardware { name, capability, .. }) =
            (self.installation, self.hardware);
        let [driver, nvrtc, cublas] = [dotted(*driver), dotted(nvrtc.version()), dotted(cublas.version())];
        let cudnn = match self.dnn()? {
            Ok(dnn) => format!("cuDNN {}", dotted(dnn.version())),
            Err(cause) => format!("no cuDNN: {cause}"),
        };
        Ok(format!("{name} (sm_{capability}), driver for CUDA {driver}, NVRTC {nvrtc}, cuBLAS {cublas}, {cudnn}"))
    }

    fn allocate(&mut self, len: usize) -> Result<Option<u64>> {
        self.enter()?;
        self.pool.allocate(len).map_err(failed)
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.enter()?;
        self.pool.free(address).map_err(failed)
    }

    fn idle(&mut self) -> Result<usize> {
        self.enter()?;
        self.pool.idle().map_err(failed)
    }

    fn trim(&mut self) -> Result<()> {
        self.enter()?;
        self.pool.trim().map_err(failed)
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

    fn compile(&mut self, program: &Program) -> Result<usize> {
        let image = self.installation.nvrtc.compile(&program.text, self.hardware.capability)?;
        let entry = std::ffi::CString::new(program.entry.as_str()).expect("a name has no NUL");
        self.enter()?;
        // SAFETY: `image` is a whole cubin, which the driver copies. The module is never unloaded.
        let kernel = unsafe {
            cu::module::load_data(image.as_ptr().cast()).and_then(|module| cu::module::get_function(module, entry))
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

    fn gemm(&mut self, gemm: &Gemm) -> Result<bool> {
        let stream = self.enter()?;
        match &mut self.blas {
            Some(blas) => blas.gemm(gemm),
            None => self.blas.insert(Blas::new(self.installation.cublas, stream)?).gemm(gemm),
        }
    }

    fn plan(&mut self, convolution: &Convolve) -> Result<Option<usize>> {
        static WARNING: Once = Once::new();
        match self.dnn()? {
            Ok(dnn) => Ok(dnn.plan(convolution)),
            Err(cause) => {
                WARNING.call_once(|| eprintln!("wengert: convolutions will be slow: {cause}"));
                Ok(None)
            }
        }
    }

    fn convolve(&mut self, convolution: &Convolve, tensors: [u64; 3], workspace: u64) -> Result<bool> {
        self.dnn()?.as_mut().expect("there was a plan").convolve(convolution, tensors, workspace)
    }

    fn prepare_to_connect(&mut self, is_first: bool) -> Result<GroupId> {
        let stream = self.enter()?;
        let nccl = self.nccl.insert(Nccl::load(stream)?);
        if is_first { nccl.new_id() } else { Ok([0; _]) }
    }

    fn connect(&mut self, id: &GroupId, rank: usize, size: usize) -> Result<()> {
        self.nccl()?.connect(id, rank, size)
    }

    fn collective(&mut self, collective: Collective, from: u64, to: u64, len: usize) -> Result<()> {
        self.nccl()?.run(collective, from, to, len)
    }
}
