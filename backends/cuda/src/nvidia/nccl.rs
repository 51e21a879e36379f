//! Collectives between the GPUs of several processes.

use super::library::{Package, functions};
use cudarc::driver::sys::CUstream;
use std::ffi::{CStr, c_char, c_int, c_void};
use wengert_core::accelerator::{Collective, GroupId};
use wengert_core::{DType, Result, ensure};

const PACKAGE: Package = Package { title: "NCCL", wheel: "nvidia-nccl-cu13", stem: "nccl" };

// The values of `ncclDataType_t` and `ncclRedOp_t`.
const UINT8: c_int = 1;
const FLOAT32: c_int = 7;
const FLOAT64: c_int = 8;
const SUM: c_int = 0;

type Communicator = *mut c_void;

/// `ncclUniqueId`, which is passed by value.
#[repr(C)]
pub(super) struct UniqueId(GroupId);

functions! {
    Functions {
        fn ncclGetErrorString(c_int) -> *const c_char;
        fn ncclGetUniqueId(*mut UniqueId) -> c_int;
        fn ncclCommInitRank(*mut Communicator, c_int, UniqueId, c_int) -> c_int;
        fn ncclBroadcast(*const c_void, *mut c_void, usize, c_int, c_int, Communicator, CUstream) -> c_int;
        fn ncclAllGather(*const c_void, *mut c_void, usize, c_int, Communicator, CUstream) -> c_int;
        fn ncclAllReduce(*const c_void, *mut c_void, usize, c_int, c_int, Communicator, CUstream) -> c_int;
    }
}

/// NCCL on the stream of one GPU. The communicator lives until the process ends.
pub(super) struct Nccl {
    functions: Functions,
    stream: CUstream,
    communicator: Communicator,
}

impl Nccl {
    pub(super) fn load(stream: CUstream) -> Result<Self> {
        Ok(Self { functions: Functions::bind(PACKAGE.load(&[2])?)?, stream, communicator: std::ptr::null_mut() })
    }

    fn check(&self, status: c_int) -> Result<()> {
        // SAFETY: the function gives a static string for any status.
        let cause = || unsafe { CStr::from_ptr((self.functions.ncclGetErrorString)(status)) }.to_string_lossy();
        ensure!(status == 0, Device, "NCCL failed: {}", cause());
        Ok(())
    }

    pub(super) fn new_id(&self) -> Result<GroupId> {
        let mut id = UniqueId([0; _]);
        // SAFETY: `id` is valid for the write.
        self.check(unsafe { (self.functions.ncclGetUniqueId)(&mut id) }).map(|()| id.0)
    }

    pub(super) fn connect(&mut self, id: &GroupId, rank: usize, size: usize) -> Result<()> {
        let initialize = self.functions.ncclCommInitRank;
        // SAFETY: the communicator is valid for the write.
        let status = unsafe { initialize(&mut self.communicator, size as c_int, UniqueId(*id), rank as c_int) };
        self.check(status)
    }

    pub(super) fn run(&self, collective: Collective, from: u64, to: u64, len: usize) -> Result<()> {
        let &Self { functions, stream, communicator } = self;
        let (from, to) = (from as *const c_void, to as *mut c_void);
        // SAFETY: the addresses are the GPU's, so no main memory is touched. NCCL refuses a null communicator.
        self.check(unsafe {
            match collective {
                Collective::Broadcast(root) => {
                    (functions.ncclBroadcast)(from, to, len, UINT8, root as c_int, communicator, stream)
                }
                Collective::AllGather => (functions.ncclAllGather)(from, to, len, UINT8, communicator, stream),
                Collective::Sum(dtype) => {
                    let kind = if dtype == DType::F32 { FLOAT32 } else { FLOAT64 };
                    (functions.ncclAllReduce)(from, to, len / dtype.size(), kind, SUM, communicator, stream)
                }
            }
        })
    }
}
