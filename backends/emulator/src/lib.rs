//! An emulated GPU, behind the `Driver` interface of the CUDA back end. It needs `g++` and Linux.
//!
//! The emulator compiles the real kernels for the host, and runs them with emulated blocks, threads, shared memory and
//! barriers. With `EMULATOR_NVRTC` set, each must also compile with NVRTC 13 for `sm_90`, and with NVRTC 12 for the
//! oldest GPU that runs it. It shows nothing about speed, and nothing about the calls into NVIDIA's libraries, which it
//! replaces.

mod kernels;
mod libraries;
mod memory;
mod peers;

use memory::Memory;
use parking_lot::Mutex;
use peers::Peers;
use std::sync::Arc;
use wengert_core::accelerator::{Collective, GroupId};
use wengert_core::{Complex, Device, Result, bail, ensure, with_element};
use wengert_cuda::driver::{Convolve, Driver, Gemm, Program};

/// What an emulated GPU has.
#[derive(Clone, Copy)]
pub struct Hardware {
    /// The GPU's memory in bytes.
    pub memory: usize,
    /// Whether the driver supports convolution, as with cuDNN.
    pub cudnn: bool,
    /// Whether the driver supports collectives, as with NCCL.
    pub nccl: bool,
    /// The compute capability, such as 90.
    pub capability: i32,
}

impl Default for Hardware {
    fn default() -> Self {
        Self { memory: 16 << 30, cudnn: true, nccl: true, capability: 90 }
    }
}

/// What an emulated GPU has been asked to do.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The C++ type of each compiled kernel.
    pub compiled: Vec<String>,
    /// The number of kernel launches.
    pub launches: usize,
    /// The number of allocations from the driver.
    pub allocations: usize,
    /// The calls in which the host would wait for a real GPU.
    pub waits: usize,
    /// The number of collectives with other processes.
    pub collectives: usize,
}

/// Makes `Device::Cuda(ordinal)` an emulated GPU. That device must not have been used yet.
pub fn install(ordinal: usize, hardware: Hardware) -> Result<Arc<Mutex<Log>>> {
    ensure!(wengert_core::accelerator::of(Device::Cuda(ordinal)).is_none(), Device, "cuda:{ordinal} is in use");
    let (log, memory) = (Arc::default(), Memory::new(hardware.memory));
    let emulator = Emulator { memory, kernels: Vec::new(), peers: None, hardware, log: Arc::clone(&log) };
    wengert_cuda::open_with(ordinal, || Ok(Box::new(emulator))).map(|_| log)
}

struct Emulator {
    memory: Memory,
    kernels: Vec<kernels::Kernel>,
    peers: Option<Peers>,
    hardware: Hardware,
    log: Arc<Mutex<Log>>,
}

/// The bytes of workspace that a convolution requests, and then overwrites with garbage.
const WORKSPACE: usize = 1024;

impl Driver for Emulator {
    fn capability(&self) -> i32 {
        self.hardware.capability
    }

    fn describe(&mut self) -> Result<String> {
        Ok(format!("an emulated GPU (sm_{})", self.hardware.capability))
    }

    fn allocate(&mut self, len: usize) -> Result<Option<u64>> {
        self.log.lock().allocations += 1;
        Ok(self.memory.allocate(len))
    }

    fn free(&mut self, address: u64) -> Result<()> {
        self.memory.free(address);
        Ok(())
    }

    fn idle(&mut self) -> Result<usize> {
        Ok(0)
    }

    fn trim(&mut self) -> Result<()> {
        self.log.lock().waits += 1;
        Ok(())
    }

    fn upload(&mut self, bytes: &[u8], to: u64) -> Result<()> {
        self.memory.bytes(to, bytes.len()).copy_from_slice(bytes);
        Ok(())
    }

    fn download(&mut self, from: u64, bytes: &mut [u8]) -> Result<()> {
        self.log.lock().waits += 1;
        bytes.copy_from_slice(self.memory.bytes(from, bytes.len()));
        Ok(())
    }

    fn duplicate(&mut self, from: u64, to: u64, len: usize) -> Result<()> {
        let bytes = self.memory.bytes(from, len).to_vec();
        self.upload(&bytes, to)
    }

    fn compile(&mut self, Program { text: program, .. }: &Program) -> Result<usize> {
        self.kernels.push(kernels::compile(program)?);
        self.log
            .lock()
            .compiled
            .extend(program.lines().find_map(|line| line.strip_prefix("using Kernel = ")).map(Into::into));
        Ok(self.kernels.len() - 1)
    }

    fn launch(&mut self, kernel: usize, blocks: u32, arguments: &[u64]) -> Result<()> {
        let size = size_of_val(arguments);
        ensure!(
            (1..1 << 31).contains(&blocks) && size <= 4096,
            Device,
            "CUDA would refuse {blocks} blocks of {size} bytes"
        );
        let mut log = self.log.lock();
        log.launches += 1;
        kernels::run(self.kernels[kernel], blocks, arguments, log.launches.is_multiple_of(2))
    }

    fn gemm(&mut self, gemm: &Gemm) -> Result<bool> {
        with_element!(gemm.dtype, [F16, BF16, F32, F64], T => libraries::gemm::<T, f64>(&mut self.memory, gemm), else {
            with_element!(gemm.dtype, [ComplexF32, ComplexF64], T => {
                libraries::gemm::<T, Complex<f64>>(&mut self.memory, gemm)
            }, else bail!(Device, "cuBLAS would refuse {gemm:?}"))
        })
    }

    fn plan(&mut self, _: &Convolve) -> Result<Option<usize>> {
        Ok(self.hardware.cudnn.then_some(WORKSPACE))
    }

    fn convolve(&mut self, request: &Convolve, tensors: [u64; 3], workspace: u64) -> Result<bool> {
        self.memory.bytes(workspace, WORKSPACE).fill(0xff);
        with_element!(request.dtype, [F16, BF16, F32, F64], T => {
            libraries::convolve::<T>(&mut self.memory, request, tensors).map(|()| true)
        }, else bail!(Device, "cuDNN would refuse {request:?}"))
    }

    fn prepare_to_connect(&mut self, is_first: bool) -> Result<GroupId> {
        ensure!(self.hardware.nccl, Device, "cannot load NCCL");
        if is_first { Peers::new_id() } else { Ok([0; _]) }
    }

    fn connect(&mut self, id: &GroupId, rank: usize, size: usize) -> Result<()> {
        self.peers = Some(Peers::new(id, rank, size));
        Ok(())
    }

    fn collective(&mut self, collective: Collective, from: u64, to: u64, len: usize) -> Result<()> {
        let Some(peers) = self.peers.as_mut().filter(|_| len > 0) else {
            bail!(Device, "NCCL is not connected, or has no bytes")
        };
        self.log.lock().collectives += 1;
        let result = peers.run(collective, self.memory.bytes(from, len))?;
        self.upload(&result, to)
    }
}
