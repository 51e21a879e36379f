//! The functions of cuBLASLt, and its descriptors.

use crate::nvidia::library::{Package, functions};
use cudarc::cublaslt::sys::{
    cublasComputeType_t, cublasLtHandle_t, cublasLtMatmulAlgo_t, cublasLtMatmulHeuristicResult_t, cudaDataType,
};
use cudarc::driver::sys::CUstream;
use std::ffi::{c_int, c_void};
use wengert_core::{Result, ensure};

const PACKAGE: Package = Package { title: "cuBLAS", wheel: "nvidia-cublas", stem: "cublasLt" };

type Raw = *mut c_void;
type Set = unsafe extern "C" fn(Raw, u32, *const c_void, usize) -> c_int;

functions! {
    Functions {
        fn cublasLtGetVersion() -> usize;
        fn cublasLtCreate(*mut cublasLtHandle_t) -> c_int;
        fn cublasLtMatmulDescCreate(*mut Raw, cublasComputeType_t, cudaDataType) -> c_int;
        fn cublasLtMatmulDescSetAttribute(Raw, u32, *const c_void, usize) -> c_int;
        fn cublasLtMatmulDescDestroy(Raw) -> c_int;
        fn cublasLtMatrixLayoutCreate(*mut Raw, cudaDataType, u64, u64, i64) -> c_int;
        fn cublasLtMatrixLayoutSetAttribute(Raw, u32, *const c_void, usize) -> c_int;
        fn cublasLtMatrixLayoutDestroy(Raw) -> c_int;
        fn cublasLtMatmulPreferenceCreate(*mut Raw) -> c_int;
        fn cublasLtMatmulPreferenceSetAttribute(Raw, u32, *const c_void, usize) -> c_int;
        fn cublasLtMatmulPreferenceDestroy(Raw) -> c_int;
        fn cublasLtMatmulAlgoGetHeuristic(
            cublasLtHandle_t, Raw, Raw, Raw, Raw, Raw, Raw, c_int, *mut cublasLtMatmulHeuristicResult_t, *mut c_int,
        ) -> c_int;
        fn cublasLtMatmul(
            cublasLtHandle_t, Raw, *const c_void, u64, Raw, u64, Raw, *const c_void, u64, Raw, u64, Raw,
            *const cublasLtMatmulAlgo_t, u64, usize, CUstream,
        ) -> c_int;
    }
}

impl Functions {
    pub(super) fn load(majors: &[i32]) -> Result<Self> {
        Self::bind(PACKAGE.load(majors)?)
    }
}

pub(super) fn check(status: c_int) -> Result<()> {
    ensure!(status == 0, Device, "cuBLAS failed with status {status}");
    Ok(())
}

pub(super) struct Descriptor {
    pub raw: Raw,
    set: Set,
    destroy: unsafe extern "C" fn(Raw) -> c_int,
}

impl Descriptor {
    fn new(
        create: impl FnOnce(*mut Raw) -> c_int,
        set: Set,
        destroy: unsafe extern "C" fn(Raw) -> c_int,
    ) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        check(create(&mut raw)).map(|()| Self { raw, set, destroy })
    }

    pub(super) fn operation(lt: &Functions, compute: cublasComputeType_t, scale: cudaDataType) -> Result<Self> {
        // SAFETY: it writes one pointer.
        let create = |raw| unsafe { (lt.cublasLtMatmulDescCreate)(raw, compute, scale) };
        Self::new(create, lt.cublasLtMatmulDescSetAttribute, lt.cublasLtMatmulDescDestroy)
    }

    pub(super) fn layout(lt: &Functions, data: cudaDataType, [rows, columns]: [i32; 2], leading: i32) -> Result<Self> {
        // SAFETY: it writes one pointer.
        let create =
            |raw| unsafe { (lt.cublasLtMatrixLayoutCreate)(raw, data, rows as u64, columns as u64, leading.into()) };
        Self::new(create, lt.cublasLtMatrixLayoutSetAttribute, lt.cublasLtMatrixLayoutDestroy)
    }

    pub(super) fn preference(lt: &Functions) -> Result<Self> {
        // SAFETY: it writes one pointer.
        let create = |raw| unsafe { (lt.cublasLtMatmulPreferenceCreate)(raw) };
        Self::new(create, lt.cublasLtMatmulPreferenceSetAttribute, lt.cublasLtMatmulPreferenceDestroy)
    }

    pub(super) fn set<T: bytemuck::Pod>(&self, attribute: u32, value: T) -> Result<()> {
        // SAFETY: cuBLAS copies the value, and refuses one of the wrong size.
        check(unsafe { (self.set)(self.raw, attribute, (&raw const value).cast(), size_of::<T>()) })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is live, and a queued product does not read it.
        unsafe { (self.destroy)(self.raw) };
    }
}
