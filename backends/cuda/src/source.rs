//! The text of kernels.

use crate::driver::{BLOCK, Program};
use crate::walk::USUAL_RANK;
use wengert_core::shape::MAX_RANK;

/// The text of a kernel file, preceded by the headers that it needs beyond [`HEADERS`].
#[derive(Clone, Copy)]
pub(crate) struct KernelSource(&'static str);

macro_rules! text {
    ($($file:literal),+) => {
        concat!($("#line 1 \"", $file, "\"\n", include_str!(concat!("../kernels/", $file))),+)
    };
}

const HEADERS: &str = text!("numbers.cuh", "packs.cuh", "threads.cuh", "folds.cuh");

pub(crate) const ATTENTION: KernelSource = KernelSource(text!("mma.cuh", "tiles.cuh", "attention.cu"));
pub(crate) const CTC: KernelSource = KernelSource(text!("complex.cuh", "functions.cuh", "ctc.cu"));
pub(crate) const IM2COL: KernelSource = KernelSource(text!("im2col.cu"));
pub(crate) const INDEX: KernelSource = KernelSource(text!("index.cu"));
pub(crate) const MATMUL: KernelSource = KernelSource(text!("matmul.cu"));
pub(crate) const NORM: KernelSource = KernelSource(text!("rows.cuh", "reduce.cu", "norm.cu"));
pub(crate) const OPTIMIZER: KernelSource = KernelSource(text!("optimizer.cu"));
pub(crate) const POINTWISE: KernelSource =
    KernelSource(text!("complex.cuh", "functions.cuh", "special.cuh", "draws.cuh", "pointwise.cu"));
pub(crate) const RANDOM: KernelSource = KernelSource(text!("random.cu"));
pub(crate) const RECURRENT: KernelSource = KernelSource(text!("complex.cuh", "functions.cuh", "recurrent.cu"));
pub(crate) const REDUCE: KernelSource = KernelSource(text!("reduce.cu"));
pub(crate) const SCAN: KernelSource = KernelSource(text!("complex.cuh", "functions.cuh", "scan.cu"));
pub(crate) const SOFTMAX: KernelSource = KernelSource(text!("rows.cuh", "softmax.cu"));
pub(crate) const SORT: KernelSource = KernelSource(text!("sort.cu"));
pub(crate) const SPATIAL: KernelSource = KernelSource(text!("spatial.cu"));
pub(crate) const TRANSPOSE: KernelSource = KernelSource(text!("transpose.cu"));

/// The most words of a kernel's type that go into its name.
const NAME_WORDS: usize = 12;

impl KernelSource {
    /// The program that runs the struct `kernel`. It fails to compile unless the struct is `words` words long.
    pub(crate) fn program(self, kernel: &str, words: usize) -> Program {
        let name = kernel.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let (text, entry) = (self.0, Vec::from_iter(["wengert"].into_iter().chain(name.take(NAME_WORDS))).join("_"));
        let text = format!(
            r#"constexpr int BLOCK = {BLOCK}, USUAL_RANK = {USUAL_RANK}, MAX_RANK = {MAX_RANK};
{HEADERS}{text}#line 1 "entry"
using Kernel = {kernel};
static_assert(sizeof(Kernel) == 8 * {words} && alignof(Kernel) == 8, "the arguments are not the kernel's fields");
extern "C" __global__ void __launch_bounds__(BLOCK, resident_blocks<Kernel>)
{entry}(const __grid_constant__ Kernel kernel) {{ kernel.run(); }}
"#
        );
        Program { entry, text }
    }
}
