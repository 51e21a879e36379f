//! Convolution by cuDNN.

use super::blas::Coefficient;
use crate::driver::{Convolve, Role};
use cudarc::cudnn::result::{self as cudnn, CudnnError};
use cudarc::cudnn::sys::{self, cudnnDataType_t::*, cudnnMathType_t::*};
use cudarc::driver::sys::CUstream;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use wengert_core::backend::spatial::Slide;
use wengert_core::{DType, Result, error};

/// Algorithms that need more workspace than this are skipped.
const MOST_WORKSPACE: usize = 1 << 30;
/// An upper bound on the number of algorithms, counting each with and without tensor cores.
const CANDIDATES: usize = 16;
/// The status codes of `CUDNN_STATUS_NOT_SUPPORTED` and its subcategories.
const NOT_SUPPORTED: std::ops::Range<u32> = 3000..4000;

/// A handle, and one set of descriptors that each call fills anew.
pub(super) struct Dnn {
    handle: sys::cudnnHandle_t,
    input: sys::cudnnTensorDescriptor_t,
    weight: sys::cudnnFilterDescriptor_t,
    output: sys::cudnnTensorDescriptor_t,
    convolution: sys::cudnnConvolutionDescriptor_t,
    plans: FxHashMap<Convolve, Option<ConvolutionPlan>>,
}

#[derive(Clone, Copy)]
struct ConvolutionPlan {
    algorithm: Algorithm,
    math: sys::cudnnMathType_t,
    workspace: usize,
}

#[derive(Clone, Copy)]
enum Algorithm {
    Input(sys::cudnnConvolutionBwdDataAlgo_t),
    Weight(sys::cudnnConvolutionBwdFilterAlgo_t),
    Output(sys::cudnnConvolutionFwdAlgo_t),
}

impl Algorithm {
    /// False for the FFT and Winograd algorithms, which lose exact zeros and spread a NaN over a tile.
    fn sums_plainly(self) -> bool {
        use sys::{cudnnConvolutionBwdDataAlgo_t::*, cudnnConvolutionBwdFilterAlgo_t::*, cudnnConvolutionFwdAlgo_t::*};
        matches!(
            self,
            Self::Input(CUDNN_CONVOLUTION_BWD_DATA_ALGO_0 | CUDNN_CONVOLUTION_BWD_DATA_ALGO_1)
                | Self::Weight(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 | CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1)
                | Self::Output(
                    CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM
                        | CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM
                        | CUDNN_CONVOLUTION_FWD_ALGO_GEMM
                )
        )
    }
}

/// Uses tensor cores only for 16-bit floats, since they would round `f32` to TF32.
fn math(dtype: DType) -> sys::cudnnMathType_t {
    if dtype.size() == 2 { CUDNN_TENSOR_OP_MATH } else { CUDNN_FMA_MATH }
}

impl Dnn {
    /// The context of `stream` must be current here and in every later call.
    pub(super) fn load(stream: CUstream) -> Option<Self> {
        // SAFETY: the library's initialisers are trusted. The bindings are those of version 9.
        static USABLE: LazyLock<bool> =
            LazyLock::new(|| unsafe { sys::is_culib_present() && sys::cudnnGetVersion() >= 90000 });
        USABLE.then_some(())?;
        // SAFETY: the handle and the stream are never destroyed.
        unsafe {
            let handle = cudnn::create_handle().ok()?;
            cudnn::set_stream(handle, stream.cast()).ok()?;
            Some(Self {
                handle,
                input: cudnn::create_tensor_descriptor().ok()?,
                weight: cudnn::create_filter_descriptor().ok()?,
                output: cudnn::create_tensor_descriptor().ok()?,
                convolution: cudnn::create_convolution_descriptor().ok()?,
                plans: FxHashMap::default(),
            })
        }
    }

    fn describe(&self, request: &Convolve, math: sys::cudnnMathType_t) -> Result<(), CudnnError> {
        let (data, compute) = match request.dtype {
            DType::F16 => (CUDNN_DATA_HALF, CUDNN_DATA_FLOAT),
            DType::BF16 => (CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT),
            DType::F32 => (CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT),
            _ => (CUDNN_DATA_DOUBLE, CUDNN_DATA_DOUBLE),
        };
        let each = |of: fn(&Slide) -> usize| request.slides.iter().map(|slide| of(slide) as i32).collect::<Vec<_>>();
        let [padding, stride, dilation] = [each(|s| s.padding), each(|s| s.stride), each(|s| s.dilation)];
        let ([input, weight, output], rank) = (&request.shapes, request.slides.len() as i32);
        // SAFETY: the descriptors are never destroyed, and each list has as many items as its call is told.
        unsafe {
            for (descriptor, shape) in [(self.input, input), (self.output, output)] {
                let strides: Vec<i32> = (1..=shape.len()).map(|dim| shape[dim..].iter().product()).collect();
                cudnn::set_tensornd_descriptor(descriptor, data, rank + 2, shape.as_ptr(), strides.as_ptr())?;
            }
            let (format, mode) =
                (sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW, sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION);
            cudnn::set_filternd_descriptor(self.weight, data, format, rank + 2, weight.as_ptr())?;
            let [padding, stride, dilation] = [&padding, &stride, &dilation].map(|sizes| sizes.as_ptr());
            cudnn::set_convolutionnd_descriptor(self.convolution, rank, padding, stride, dilation, mode, compute)?;
            cudnn::set_convolution_group_count(self.convolution, request.groups)?;
            cudnn::set_convolution_math_type(self.convolution, math)
        }
    }

    /// The workspace size of the best algorithm, or `None` if cuDNN refuses and the caller must fall back to im2col.
    pub(super) fn plan(&mut self, request: &Convolve) -> Option<usize> {
        if !self.plans.contains_key(request) {
            self.plans.insert(request.clone(), self.choose(request));
        }
        self.plans[request].map(|plan| plan.workspace)
    }

    /// The first algorithm in cuDNN's ranking that gives the same bits on every run.
    fn choose(&self, request: &Convolve) -> Option<ConvolutionPlan> {
        let &Self { handle, input: x, weight: w, output: y, convolution, .. } = self;
        self.describe(request, math(request.dtype)).ok()?;
        macro_rules! first_of {
            ($role:ident, $rank:ident, $size:ident, $a:ident, $b:ident, $result:ident) => {{
                let (mut found, mut ranking) = (0, Vec::with_capacity(CANDIDATES));
                // SAFETY: the descriptors are set. There is room for the candidates, and cuDNN fills those that it
                // finds.
                unsafe {
                    let room = ranking.as_mut_ptr();
                    cudnn::$rank(handle, $a, $b, convolution, $result, CANDIDATES as i32, &mut found, room).ok()?;
                    ranking.set_len(found as usize);
                    ranking.into_iter().find_map(|candidate| {
                        candidate.status.result().ok()?;
                        (candidate.determinism == sys::cudnnDeterminism_t::CUDNN_DETERMINISTIC).then_some(())?;
                        let math = if request.dtype.size() == 2 { candidate.mathType } else { math(request.dtype) };
                        cudnn::set_convolution_math_type(convolution, math).ok()?;
                        let workspace = cudnn::$size(handle, $a, $b, convolution, $result, candidate.algo).ok()?;
                        let algorithm = Algorithm::$role(candidate.algo);
                        (algorithm.sums_plainly() && workspace <= MOST_WORKSPACE).then_some(ConvolutionPlan {
                            algorithm,
                            math,
                            workspace,
                        })
                    })
                }
            }};
        }
        match request.result {
            Role::Input => first_of!(
                Input,
                get_convolution_backward_data_algorithm,
                get_convolution_backward_data_workspace_size,
                w,
                y,
                x
            ),
            Role::Weight => first_of!(
                Weight,
                get_convolution_backward_filter_algorithm,
                get_convolution_backward_filter_workspace_size,
                x,
                y,
                w
            ),
            Role::Output => {
                first_of!(Output, get_convolution_forward_algorithm, get_convolution_forward_workspace_size, x, w, y)
            }
        }
    }

    #[rustfmt::skip]
    pub(super) fn convolve(&mut self, request: &Convolve, [x, w, y]: [u64; 3], space: u64) -> Result<bool> {
        let &mut Self { handle, input, weight, output, convolution, .. } = self;
        let ConvolutionPlan { algorithm, math, workspace } = self.plans[request].expect("there was a plan");
        let (one, zero) = (Coefficient::new(1, request.dtype), Coefficient::new(0, request.dtype));
        // SAFETY: the descriptors are set. The only host memory that cuDNN reads is the coefficients, and it reads them
        // before returning.
        let run = |()| unsafe {
            match algorithm {
                Algorithm::Input(algorithm) => cudnn::convolution_backward_data(
                    handle, one.as_ptr(), weight, w as _, output, y as _,
                    convolution, algorithm, space as _, workspace, zero.as_ptr(), input, x as _,
                ),
                Algorithm::Weight(algorithm) => cudnn::convolution_backward_filter(
                    handle, one.as_ptr(), input, x as _, output, y as _,
                    convolution, algorithm, space as _, workspace, zero.as_ptr(), weight, w as _,
                ),
                Algorithm::Output(algorithm) => cudnn::convolution_forward(
                    handle, one.as_ptr(), input, x as _, weight, w as _,
                    convolution, algorithm, space as _, workspace, zero.as_ptr(), output, y as _,
                ),
            }
        };
        match self.describe(request, math).and_then(run) {
            Ok(()) => Ok(true),
            Err(CudnnError(status)) if NOT_SUPPORTED.contains(&(status as u32)) => {
                self.plans.insert(request.clone(), None);
                Ok(false)
            }
            Err(CudnnError(status)) => Err(error!(Device, "cuDNN failed: {status:?}")),
        }
    }
}
