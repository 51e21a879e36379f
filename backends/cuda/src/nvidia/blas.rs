//! Products by cuBLAS.

use super::{INSTALL, require};
use crate::driver::{Gemm, Matrices};
use cudarc::cublas::result::{self as cublas, CublasError};
use cudarc::cublas::sys::{self, cublasComputeType_t::*, cublasOperation_t::*, cudaDataType::*};
use cudarc::driver::sys::CUstream;
use wengert_core::{DType, Error, Result, dtype, error};

pub(super) struct Blas(sys::cublasHandle_t);

fn failed(cause: CublasError) -> Error {
    error!(Device, "cuBLAS failed: {:?}", cause.0)
}

/// `alpha` or `beta` for tensors of `dtype`, as cuBLAS and cuDNN read it: in 32 bits or more, and aligned.
#[repr(align(16))]
pub(super) struct Coefficient([u64; 2]);

impl Coefficient {
    pub(super) fn new(value: impl Into<wengert_core::Scalar>, dtype: DType) -> Self {
        Self(crate::arguments::immediate(value.into(), dtype::widened(dtype)))
    }

    pub(super) fn as_ptr(&self) -> *const std::ffi::c_void {
        self.0.as_ptr().cast()
    }
}

impl Blas {
    /// The context of `stream` must be current here and in every later call.
    pub(super) fn load(stream: CUstream) -> Result<Self> {
        // SAFETY: the library's initialisers are trusted.
        require(unsafe { sys::is_culib_present() }, "cuBLAS (libcublas)", INSTALL)?;
        let handle = cublas::create_handle().map_err(failed)?;
        // 16-bit products use tensor cores and sum in `f32` throughout. `f32` is not rounded to TF32.
        let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle and the stream are never destroyed.
        unsafe {
            cublas::set_stream(handle, stream.cast()).and_then(|()| sys::cublasSetMathMode(handle, mode).result())
        }
        .map(|()| Self(handle))
        .map_err(failed)
    }

    #[rustfmt::skip]
    pub(super) fn gemm(&self, &Gemm { dtype, batch, m, n, k, alpha, beta, a, b, c }: &Gemm) -> Result<()> {
        let (data, compute) = match dtype {
            DType::F16 => (CUDA_R_16F, CUBLAS_COMPUTE_32F),
            DType::BF16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F),
            DType::F32 => (CUDA_R_32F, CUBLAS_COMPUTE_32F),
            DType::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
            DType::ComplexF32 => (CUDA_C_32F, CUBLAS_COMPUTE_32F),
            DType::ComplexF64 => (CUDA_C_64F, CUBLAS_COMPUTE_64F),
            _ => unreachable!("a GEMM is of floats"),
        };
        let (alpha, beta) = (Coefficient::new(alpha, dtype), Coefficient::new(beta, dtype));
        let way = |x: Matrices| if x.transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        let algorithm = sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
        // SAFETY: the only host memory that cuBLAS reads is the coefficients, and it reads them before returning.
        unsafe {
            if batch == 1 {
                cublas::gemm_ex(
                    self.0, way(a), way(b), m, n, k,
                    alpha.as_ptr(), a.address as _, data, a.leading, b.address as _, data, b.leading,
                    beta.as_ptr(), c.address as _, data, c.leading,
                    compute, algorithm,
                )
            } else {
                cublas::gemm_strided_batched_ex(
                    self.0, way(a), way(b), m, n, k,
                    alpha.as_ptr(), a.address as _, data, a.leading, a.stride, b.address as _, data, b.leading, b.stride,
                    beta.as_ptr(), c.address as _, data, c.leading, c.stride,
                    batch, compute, algorithm,
                )
            }
        }
        .map_err(failed)
    }
}
