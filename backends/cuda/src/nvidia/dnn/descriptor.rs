//! The descriptors of cuDNN's graph API: objects with typed attributes, which are set and then finalized.

use crate::nvidia::library::{Package, functions};
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::{self as Type, *};
use cudarc::cudnn::sys::{
    cudnnBackendAttributeName_t as Name, cudnnBackendDescriptorType_t as Kind, cudnnBackendHeurMode_t,
    cudnnConvolutionMode_t, cudnnDataType_t, cudnnHandle_t,
};
use cudarc::driver::sys::CUstream;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

/// The library `cudnn` only forwards to this one, and aborts the process if a part is missing.
const PACKAGE: Package = Package { title: "cuDNN", wheel: "nvidia-cudnn-cu13", stem: "cudnn_graph" };

type Raw = *mut c_void;

functions! {
    Functions {
        fn cudnnGetVersion() -> usize;
        fn cudnnCreate(*mut cudnnHandle_t) -> c_int;
        fn cudnnSetStream(cudnnHandle_t, CUstream) -> c_int;
        fn cudnnBackendCreateDescriptor(Kind, *mut Raw) -> c_int;
        fn cudnnBackendDestroyDescriptor(Raw) -> c_int;
        fn cudnnBackendSetAttribute(Raw, Name, Type, i64, *const c_void) -> c_int;
        fn cudnnBackendGetAttribute(Raw, Name, Type, i64, *mut i64, *mut c_void) -> c_int;
        fn cudnnBackendFinalize(Raw) -> c_int;
        fn cudnnBackendExecute(cudnnHandle_t, Raw, Raw) -> c_int;
    }
}

impl Functions {
    pub(super) fn load() -> wengert_core::Result<&'static Self> {
        Ok(Box::leak(Box::new(Self::bind(PACKAGE.load(&[9])?)?)))
    }
}

/// A status of cuDNN other than success.
#[derive(Clone, Copy, Debug)]
pub(super) struct Status(pub c_int);

pub(super) fn check(status: c_int) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(Status(status)) }
}

/// A type of attribute.
///
/// # Safety
/// The type has the layout that cuDNN expects for `TYPE`.
pub(super) unsafe trait Attribute: Copy {
    const TYPE: Type;
}

/// An address on the GPU.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Address(pub u64);

/// A `cudnnBackendNumericalNote_t`, of which a later cuDNN may have more than the bindings know.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Note(pub u32);

/// A descriptor as the attribute of another.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Reference(Raw);

macro_rules! attributes {
    ($($type:ty: $name:ident,)*) => {$(
        // SAFETY: as cuDNN's manual lists the types.
        unsafe impl Attribute for $type {
            const TYPE: Type = $name;
        }
    )*};
}

attributes! {
    i64: CUDNN_TYPE_INT64,
    f32: CUDNN_TYPE_FLOAT,
    f64: CUDNN_TYPE_DOUBLE,
    Address: CUDNN_TYPE_VOID_PTR,
    Note: CUDNN_TYPE_NUMERICAL_NOTE,
    Reference: CUDNN_TYPE_BACKEND_DESCRIPTOR,
    cudnnHandle_t: CUDNN_TYPE_HANDLE,
    cudnnDataType_t: CUDNN_TYPE_DATA_TYPE,
    cudnnConvolutionMode_t: CUDNN_TYPE_CONVOLUTION_MODE,
    cudnnBackendHeurMode_t: CUDNN_TYPE_HEUR_MODE,
}

pub(super) struct Descriptor {
    cudnn: &'static Functions,
    raw: Raw,
}

impl Descriptor {
    pub(super) fn new(cudnn: &'static Functions, kind: Kind) -> Result<Self, Status> {
        let mut raw = null_mut();
        // SAFETY: it writes one pointer.
        check(unsafe { (cudnn.cudnnBackendCreateDescriptor)(kind, &mut raw) }).map(|()| Self { cudnn, raw })
    }

    pub(super) fn reference(&self) -> Reference {
        Reference(self.raw)
    }

    pub(super) fn with<T: Attribute>(self, name: Name, values: &[T]) -> Result<Self, Status> {
        // SAFETY: cuDNN copies `values`, whose type it is told.
        check(unsafe {
            (self.cudnn.cudnnBackendSetAttribute)(self.raw, name, T::TYPE, values.len() as i64, values.as_ptr().cast())
        })?;
        Ok(self)
    }

    pub(super) fn finalize(self) -> Result<Self, Status> {
        // SAFETY: the descriptor is live.
        check(unsafe { (self.cudnn.cudnnBackendFinalize)(self.raw) }).map(|()| self)
    }

    /// Fills `values`, and returns how many there were. A [`Reference`] stays as it is, and its descriptor is filled.
    pub(super) fn get<T: Attribute>(&self, name: Name, values: &mut [T]) -> Result<usize, Status> {
        let (mut count, room) = (0, values.len());
        // SAFETY: cuDNN writes at most `room` values of the type that it is told.
        check(unsafe {
            (self.cudnn.cudnnBackendGetAttribute)(
                self.raw,
                name,
                T::TYPE,
                room as i64,
                &mut count,
                values.as_mut_ptr().cast(),
            )
        })?;
        Ok(room.min(count as usize))
    }

    /// Queues this execution plan on the addresses in `pack`.
    pub(super) fn execute(&self, handle: cudnnHandle_t, pack: &Self) -> Result<(), Status> {
        // SAFETY: cuDNN checks the kinds of the descriptors, and the GPU checks the addresses.
        check(unsafe { (self.cudnn.cudnnBackendExecute)(handle, self.raw, pack.raw) })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is live.
        unsafe { (self.cudnn.cudnnBackendDestroyDescriptor)(self.raw) };
    }
}
