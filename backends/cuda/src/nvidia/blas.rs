//! Products by cuBLASLt. Each is planned once, so its later calls cost the host little more than a launch.

mod descriptors;

use crate::arguments::immediate;
use crate::driver::{Gemm, Matrices};
use cudarc::cublaslt::sys::{
    self, cublasComputeType_t::*, cublasLtMatmulDescAttributes_t::*, cublasLtMatmulPreferenceAttributes_t::*,
    cublasLtMatrixLayoutAttribute_t::*, cudaDataType::*,
};
use cudarc::driver::result as cu;
use cudarc::driver::sys::CUstream;
use descriptors::{Descriptor, Functions, check};
use rustc_hash::FxHashMap;
use std::mem::MaybeUninit;
use wengert_core::{DType, Result, dtype};

/// The bytes of workspace that NVIDIA recommends for Hopper.
const WORKSPACE: usize = 32 << 20;
/// When there are this many plans, all are forgotten.
const MOST_PLANS: usize = 4096;
const NOT_SUPPORTED: i32 = sys::cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED as i32;

/// All that a plan depends on. Each address is replaced by its alignment.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    dtype: DType,
    tf32: bool,
    /// The batch, `m`, `n` and `k`.
    sizes: [i32; 4],
    operands: [Matrices; 3],
    has_bias: bool,
}

struct Plan {
    operation: Descriptor,
    layouts: [Descriptor; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

/// `alpha` or `beta`, as cuBLAS reads it: in 32 bits or more, and aligned.
#[repr(align(16))]
struct Coefficient([u64; 2]);

/// The library, before it has met a GPU.
#[derive(Clone, Copy)]
pub(super) struct Cublas(Functions);

impl Cublas {
    pub(super) fn load(majors: &[i32]) -> Result<Self> {
        Functions::load(majors).map(Self)
    }

    pub(super) fn version(&self) -> [usize; 2] {
        // SAFETY: it has no arguments.
        let version = unsafe { (self.0.cublasLtGetVersion)() };
        [version / 10_000, version / 100 % 100]
    }
}

pub(super) struct Blas {
    lt: Functions,
    handle: sys::cublasLtHandle_t,
    stream: CUstream,
    workspace: u64,
    /// `None` where cuBLASLt has no kernel.
    plans: FxHashMap<Key, Option<Plan>>,
}

impl Blas {
    /// The context of `stream` must be current here and in every later call.
    pub(super) fn new(Cublas(lt): Cublas, stream: CUstream) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the handle and the workspace are never freed.
        let workspace = unsafe {
            check((lt.cublasLtCreate)(&mut handle))?;
            cu::malloc_sync(WORKSPACE).map_err(super::failed)?
        };
        Ok(Self { lt, handle, stream, workspace, plans: FxHashMap::default() })
    }

    fn plan(&self, key: &Key, bias: Option<u64>) -> Result<Option<Plan>> {
        let (&Key { dtype, tf32, sizes: [batch, m, n, k], operands: [a, b, c], .. }, lt) = (key, &self.lt);
        let (data, compute, scale) = match dtype {
            DType::F16 => (CUDA_R_16F, CUBLAS_COMPUTE_32F, CUDA_R_32F),
            DType::BF16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F, CUDA_R_32F),
            DType::F32 if tf32 => (CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F),
            DType::F32 => (CUDA_R_32F, CUBLAS_COMPUTE_32F, CUDA_R_32F),
            DType::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F, CUDA_R_64F),
            DType::ComplexF32 => (CUDA_C_32F, CUBLAS_COMPUTE_32F, CUDA_C_32F),
            DType::ComplexF64 => (CUDA_C_64F, CUBLAS_COMPUTE_64F, CUDA_C_64F),
            _ => unreachable!("a GEMM is of floats"),
        };
        let operation = Descriptor::operation(lt, compute, scale)?;
        // `CUBLAS_OP_N` is 0, and `CUBLAS_OP_T` is 1.
        operation.set(CUBLASLT_MATMUL_DESC_TRANSA as u32, i32::from(a.transposed))?;
        operation.set(CUBLASLT_MATMUL_DESC_TRANSB as u32, i32::from(b.transposed))?;
        if let Some(bias) = bias {
            operation
                .set(CUBLASLT_MATMUL_DESC_EPILOGUE as u32, sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS as u32)?;
            operation.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER as u32, bias)?;
        }
        let layout = |x: Matrices, rows, columns| -> Result<_> {
            let layout =
                Descriptor::layout(lt, data, if x.transposed { [columns, rows] } else { [rows, columns] }, x.leading)?;
            layout.set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT as u32, batch)?;
            layout.set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET as u32, x.stride).map(|()| layout)
        };
        let layouts = [layout(a, m, k)?, layout(b, k, n)?, layout(c, m, n)?];

        let preference = Descriptor::preference(lt)?;
        preference.set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES as u32, WORKSPACE as u64)?;
        // A product that is split along `k` joins its parts in `f32` at least, and in a fixed order.
        let reduction = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
        preference.set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK as u32, reduction as u32)?;
        for (attribute, x) in [
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a),
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b),
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c),
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, c),
        ] {
            preference.set(attribute as u32, x.address as u32)?;
        }
        let ([a, b, c], mut best, mut found) = (layouts.each_ref().map(|it| it.raw), MaybeUninit::zeroed(), 0);
        // SAFETY: the descriptors are live, and there is room for the one result, which cuBLAS fills if it finds one.
        let algorithm = unsafe {
            let (raw, room) = (operation.raw, best.as_mut_ptr());
            let status =
                (lt.cublasLtMatmulAlgoGetHeuristic)(self.handle, raw, a, b, c, c, preference.raw, 1, room, &mut found);
            (status == 0 && found == 1).then(|| (*room).algo)
        };
        Ok(algorithm.map(|algorithm| Plan { operation, layouts, algorithm }))
    }

    /// Returns `false`, having done nothing, if cuBLASLt does not take the product.
    pub(super) fn gemm(&mut self, gemm: &Gemm) -> Result<bool> {
        let &Gemm { dtype, batch, m, n, k, alpha, beta, a, b, c, bias, tf32 } = gemm;
        if bias.is_some_and(|bias| dtype.is_complex() || !bias.is_multiple_of(16)) {
            return Ok(false);
        }
        let alignment = |x: Matrices| {
            let offsets = x.address | ((x.leading as u64 | x.stride as u64) * dtype.size() as u64);
            Matrices { address: 1 << offsets.trailing_zeros().min(4), ..x }
        };
        let key =
            Key { dtype, tf32, sizes: [batch, m, n, k], operands: [a, b, c].map(alignment), has_bias: bias.is_some() };
        let plan = match self.plans.get(&key) {
            Some(plan) => plan,
            None => {
                if self.plans.len() == MOST_PLANS {
                    self.plans.clear();
                }
                let plan = self.plan(&key, bias)?;
                self.plans.entry(key).or_insert(plan)
            }
        };
        let Some(Plan { operation, layouts, algorithm }) = plan else { return Ok(false) };
        bias.map(|bias| operation.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER as u32, bias)).transpose()?;
        let [alpha, beta] = [alpha, beta].map(|value| Coefficient(immediate(value.into(), dtype::widened(dtype))));
        // SAFETY: the only host memory that cuBLAS reads is the plan and the coefficients, and it reads them before
        // returning.
        #[rustfmt::skip]
        let status = unsafe {
            (self.lt.cublasLtMatmul)(
                self.handle, operation.raw,
                alpha.0.as_ptr().cast(), a.address, layouts[0].raw, b.address, layouts[1].raw,
                beta.0.as_ptr().cast(), c.address, layouts[2].raw, c.address, layouts[2].raw,
                algorithm, self.workspace, WORKSPACE, self.stream,
            )
        };
        if status == NOT_SUPPORTED { Ok(false) } else { check(status).map(|()| true) }
    }
}
