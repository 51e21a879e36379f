//! Convolution by cuDNN's graph API.

mod descriptor;

use crate::driver::{Convolve, Role};
use cudarc::cudnn::sys::{
    self, cudnnBackendAttributeName_t::*, cudnnBackendDescriptorType_t::*, cudnnBackendHeurMode_t::*,
    cudnnBackendNumericalNote_t::*, cudnnDataType_t::*,
};
use cudarc::driver::sys::CUstream;
use descriptor::{Address, Descriptor, Functions, Note, Status, check};
use rustc_hash::FxHashMap;
use wengert_core::backend::spatial::Slide;
use wengert_core::{DType, Result, error};

/// Engines that need more workspace than this are skipped.
const MOST_WORKSPACE: usize = 1 << 30;
/// How many engine configurations are read from each of cuDNN's rankings.
const CANDIDATES: usize = 48;
/// When there are this many plans, all are forgotten.
const MOST_PLANS: usize = 4096;
/// The status codes of `CUDNN_STATUS_NOT_SUPPORTED` and its subcategories.
const NOT_SUPPORTED: std::ops::Range<i32> = 3000..4000;
/// The ids of the input, the weight and the output.
const IDS: [i64; 3] = [1, 2, 3];

pub(super) struct Dnn {
    cudnn: &'static Functions,
    handle: sys::cudnnHandle_t,
    plans: FxHashMap<Convolve, Option<Plan>>,
}

struct Plan {
    execution: Descriptor,
    workspace: usize,
}

/// Whether an engine with this note breaks a promise: the same bits on every run, sums in `f32` at least, and no TF32
/// unless it is allowed. FFT and Winograd engines lose exact zeros, and spread a NaN over a tile.
fn rules_out(Note(note): Note, request: &Convolve) -> bool {
    let always = [
        CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
        CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
        CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
        CUDNN_NUMERICAL_NOTE_FFT,
        CUDNN_NUMERICAL_NOTE_WINOGRAD,
    ];
    let rounding = (request.dtype == DType::F32 && !request.tf32).then_some(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    always.into_iter().chain(rounding).any(|bad| bad as u32 == note)
}

impl Dnn {
    /// The context of `stream` must be current here and in every later call.
    pub(super) fn load(stream: CUstream) -> Result<Self> {
        let mut dnn = Self { cudnn: Functions::load()?, handle: std::ptr::null_mut(), plans: FxHashMap::default() };
        // SAFETY: the handle and the stream are never destroyed.
        let started = unsafe {
            check((dnn.cudnn.cudnnCreate)(&mut dnn.handle))
                .and_then(|()| check((dnn.cudnn.cudnnSetStream)(dnn.handle, stream)))
        };
        let [major, minor] = dnn.version();
        started
            .map(|()| dnn)
            .map_err(|Status(status)| error!(Device, "cuDNN {major}.{minor} does not start: status {status}"))
    }

    pub(super) fn version(&self) -> [usize; 2] {
        // SAFETY: it has no arguments.
        let version = unsafe { (self.cudnn.cudnnGetVersion)() };
        [version / 10_000, version / 100 % 100]
    }

    fn descriptor(&self, kind: sys::cudnnBackendDescriptorType_t) -> Result<Descriptor, Status> {
        Descriptor::new(self.cudnn, kind)
    }

    fn tensor(&self, request: &Convolve, role: Role) -> Result<Descriptor, Status> {
        let data = match request.dtype {
            DType::F16 => CUDNN_DATA_HALF,
            DType::BF16 => CUDNN_DATA_BFLOAT16,
            DType::F32 => CUDNN_DATA_FLOAT,
            _ => CUDNN_DATA_DOUBLE,
        };
        let shape = Vec::from_iter(request.shapes[role as usize].iter().map(|&size| i64::from(size)));
        let stride = |dim: usize| match (request.channels_last, dim) {
            (true, 1) => 1,
            (true, 2..) => shape[1] * shape[dim + 1..].iter().product::<i64>(),
            _ => shape[dim + 1..].iter().product(),
        };
        self.descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
            .with(CUDNN_ATTR_TENSOR_DATA_TYPE, &[data])?
            .with(CUDNN_ATTR_TENSOR_DIMENSIONS, &shape)?
            .with(CUDNN_ATTR_TENSOR_STRIDES, &Vec::from_iter((0..shape.len()).map(stride)))?
            .with(CUDNN_ATTR_TENSOR_UNIQUE_ID, &[IDS[role as usize]])?
            .with(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, &[16i64])?
            .finalize()
    }

    fn convolution(&self, request: &Convolve) -> Result<Descriptor, Status> {
        let each = |of: fn(&Slide) -> usize| Vec::from_iter(request.slides.iter().map(|slide| of(slide) as i64));
        let compute = if request.dtype == DType::F64 { CUDNN_DATA_DOUBLE } else { CUDNN_DATA_FLOAT };
        self.descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)?
            .with(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, &[compute])?
            .with(CUDNN_ATTR_CONVOLUTION_CONV_MODE, &[sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION])?
            .with(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, &[request.slides.len() as i64])?
            .with(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, &each(|slide| slide.padding))?
            .with(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, &each(|slide| slide.padding))?
            .with(CUDNN_ATTR_CONVOLUTION_DILATIONS, &each(|slide| slide.dilation))?
            .with(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, &each(|slide| slide.stride))?
            .finalize()
    }

    /// The operation on `parts`: the input, the weight, the output and the convolution.
    fn operation(&self, request: &Convolve, parts: &[Descriptor; 4]) -> Result<Descriptor, Status> {
        let (kind, names, [alpha, beta]) = match request.result {
            Role::Input => (
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                ],
                [CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA],
            ),
            Role::Weight => (
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                ],
                [CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA],
            ),
            Role::Output => (
                CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                ],
                [CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA],
            ),
        };
        let operation = names
            .into_iter()
            .zip(parts)
            .try_fold(self.descriptor(kind)?, |it, (name, part)| it.with(name, &[part.reference()]))?;
        match request.dtype {
            DType::F64 => operation.with(alpha, &[1f64])?.with(beta, &[0f64])?.finalize(),
            _ => operation.with(alpha, &[1f32])?.with(beta, &[0f32])?.finalize(),
        }
    }

    /// The engine configurations for `graph`, best first.
    fn ranking(&self, graph: &Descriptor, mode: sys::cudnnBackendHeurMode_t) -> Result<Vec<Descriptor>, Status> {
        let heuristic = self
            .descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
            .with(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &[graph.reference()])?
            .with(CUDNN_ATTR_ENGINEHEUR_MODE, &[mode])?
            .finalize()?;
        let mut ranking = (0..CANDIDATES)
            .map(|_| self.descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR))
            .collect::<Result<Vec<_>, _>>()?;
        let found = heuristic
            .get(CUDNN_ATTR_ENGINEHEUR_RESULTS, &mut Vec::from_iter(ranking.iter().map(Descriptor::reference)))?;
        ranking.truncate(found);
        Ok(ranking)
    }

    /// The plan of an engine configuration, unless it is ruled out.
    fn build(&self, configuration: &Descriptor, request: &Convolve) -> Result<Option<Plan>, Status> {
        let (engine, mut notes) = (self.descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)?, [Note::default(); 32]);
        configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, &mut [engine.reference()])?;
        let count = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, &mut notes)?;
        if notes[..count].iter().any(|&note| rules_out(note, request)) {
            return Ok(None);
        }
        let execution = self
            .descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
            .with(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, &[self.handle])?
            .with(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &[configuration.reference()])?
            .finalize()?;
        let mut workspace = [0i64];
        execution.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, &mut workspace)?;
        Ok(Some(Plan { execution, workspace: workspace[0] as usize }).filter(|plan| plan.workspace <= MOST_WORKSPACE))
    }

    /// The first plan in cuDNN's rankings that can be used.
    fn choose(&self, request: &Convolve) -> Result<Option<Plan>, Status> {
        let [input, weight, output] = [Role::Input, Role::Weight, Role::Output].map(|role| self.tensor(request, role));
        let parts = [input?, weight?, output?, self.convolution(request)?];
        let operation = self.operation(request, &parts)?;
        let graph = self
            .descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .with(CUDNN_ATTR_OPERATIONGRAPH_OPS, &[operation.reference()])?
            .with(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, &[self.handle])?
            .finalize()?;
        let modes = [CUDNN_HEUR_MODE_INSTANT, CUDNN_HEUR_MODE_FALLBACK];
        let mut configurations = modes.into_iter().flat_map(|mode| self.ranking(&graph, mode).unwrap_or_default());
        Ok(configurations.find_map(|configuration| self.build(&configuration, request).ok()?))
    }

    /// The workspace size of the best plan, or `None` if cuDNN has none and the caller must fall back to im2col.
    pub(super) fn plan(&mut self, request: &Convolve) -> Option<usize> {
        if !self.plans.contains_key(request) {
            if self.plans.len() == MOST_PLANS {
                self.plans.clear();
            }
            self.plans.insert(request.clone(), self.choose(request).ok().flatten());
        }
        self.plans[request].as_ref().map(|plan| plan.workspace)
    }

    pub(super) fn convolve(&mut self, request: &Convolve, tensors: [u64; 3], workspace: u64) -> Result<bool> {
        // Another thread may have made the plans be forgotten.
        let Some(plan) = self.plans.get(request).and_then(Option::as_ref) else { return Ok(false) };
        let run = || {
            let pack = self
                .descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
                .with(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, &tensors.map(Address))?
                .with(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &IDS)?
                .with(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &[Address(workspace)])?
                .finalize()?;
            plan.execution.execute(self.handle, &pack)
        };
        match run() {
            Ok(()) => Ok(true),
            Err(Status(status)) if NOT_SUPPORTED.contains(&status) => {
                self.plans.insert(request.clone(), None);
                Ok(false)
            }
            Err(Status(status)) => Err(error!(Device, "cuDNN failed with status {status}")),
        }
    }
}
