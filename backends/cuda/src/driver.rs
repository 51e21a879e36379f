//! The interface between the back end and NVIDIA's libraries.

use wengert_core::accelerator::{Collective, GroupId};
use wengert_core::backend::spatial::Slide;
use wengert_core::{Complex, DType, Result};

/// The number of threads in every block.
pub const BLOCK: usize = 256;

/// The largest batch of a [`Gemm`]. Some of cuBLAS's kernels take the batch as a dim of their grid, which ends at
/// 65535.
pub const MOST_MATRICES: i32 = 1 << 15;

/// A program in CUDA C++ with one kernel.
pub struct Program {
    /// The kernel's name, which profilers show.
    pub entry: String,
    /// The source.
    pub text: String,
}

/// One GPU with one stream, on which all work runs in the order of the calls. Only `download` and `trim` wait for it.
///
/// Calls may come from any thread, one at a time. No length or count is zero.
pub trait Driver: Send {
    /// The compute capability, such as 90.
    fn capability(&self) -> i32;

    /// The GPU's name, and the versions of the libraries.
    fn describe(&mut self) -> Result<String>;

    /// The address of `len` new bytes, aligned to 256; or `None` if the GPU has no room.
    fn allocate(&mut self, len: usize) -> Result<Option<u64>>;

    /// Returns memory from [`allocate`](Self::allocate) to the driver's pool, which splits and joins blocks.
    fn free(&mut self, address: u64) -> Result<()>;

    /// The bytes in the pool that are not allocated.
    fn idle(&mut self) -> Result<usize>;

    /// Gives those bytes back to the system.
    fn trim(&mut self) -> Result<()>;

    /// Copies to the GPU.
    fn upload(&mut self, bytes: &[u8], to: u64) -> Result<()>;

    /// Copies from the GPU.
    fn download(&mut self, from: u64, bytes: &mut [u8]) -> Result<()>;

    /// Copies within the GPU.
    fn duplicate(&mut self, from: u64, to: u64, len: usize) -> Result<()>;

    /// Compiles and loads a program, and returns the id of its kernel.
    fn compile(&mut self, program: &Program) -> Result<usize>;

    /// Runs fewer than 2^31 `blocks` of [`BLOCK`] threads. The kernel's one parameter is made of `arguments`.
    fn launch(&mut self, kernel: usize, blocks: u32, arguments: &[u64]) -> Result<()>;

    /// Multiplies matrices. Returns `false`, having done nothing, if it has no kernel for them or for their bias.
    fn gemm(&mut self, gemm: &Gemm) -> Result<bool>;

    /// The bytes of workspace that this convolution needs, or `None` if the driver cannot do it.
    fn plan(&mut self, convolution: &Convolve) -> Result<Option<usize>>;

    /// Runs a convolution that has a [`plan`](Self::plan), on the input, the weight and the output at these addresses.
    /// Returns `false` if the plan turns out to be unsupported.
    fn convolve(&mut self, convolution: &Convolve, tensors: [u64; 3], workspace: u64) -> Result<bool>;

    /// See [`Accelerator::prepare_to_connect`](wengert_core::accelerator::Accelerator::prepare_to_connect).
    fn prepare_to_connect(&mut self, is_first: bool) -> Result<GroupId>;

    /// See [`Accelerator::connect`](wengert_core::accelerator::Accelerator::connect).
    fn connect(&mut self, id: &GroupId, rank: usize, size: usize) -> Result<()>;

    /// See [`Accelerator::collective`](wengert_core::accelerator::Accelerator::collective).
    fn collective(&mut self, collective: Collective, from: u64, to: u64, len: usize) -> Result<()>;
}

/// `c = alpha * a * b + beta * c + bias` for each of a batch, where `a` is `m` by `k` and `b` is `k` by `n`.
///
/// The dtype is a float or complex, and sums have at least 32 bits. With a `beta` of zero, `c` is not read.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the formula names them")]
pub struct Gemm {
    pub dtype: DType,
    pub batch: i32,
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub alpha: Complex<f64>,
    pub beta: Complex<f64>,
    pub a: Matrices,
    pub b: Matrices,
    /// The result, which is never transposed.
    pub c: Matrices,
    /// The address of a column, which is added to every column of the result.
    pub bias: Option<u64>,
    /// Whether `f32` factors may be rounded to TF32.
    pub tf32: bool,
}

/// Matrices in column-major order, as BLAS has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// The address of the first element.
    pub address: u64,
    /// Whether the matrices are stored transposed.
    pub transposed: bool,
    /// The leading dimension: the distance between columns in memory, which is at least their length.
    pub leading: i32,
    /// The distance between the matrices.
    pub stride: i64,
}

/// A convolution of dense real floats over two or three spatial dims, with equal padding at both ends.
///
/// Every tensor has fewer than 2^31 elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolve {
    /// The dtype of all three tensors.
    pub dtype: DType,
    /// Whether all three are channels-last, and not row-major.
    pub channels_last: bool,
    /// Whether `f32` factors may be rounded to TF32.
    pub tf32: bool,
    /// The tensor that is computed from the other two.
    pub result: Role,
    /// The shapes of the input, the weight and the output.
    pub shapes: [Vec<i32>; 3],
    /// The number of groups into which the channels are split.
    pub groups: i32,
    /// One for each spatial dim.
    pub slides: Vec<Slide>,
}

/// One of the three tensors of a convolution. The variants are in the order of [`Convolve::shapes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are what they say")]
pub enum Role {
    Input,
    Weight,
    Output,
}
