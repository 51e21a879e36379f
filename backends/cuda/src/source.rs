//! The text of kernels.

use crate::driver::{BLOCK, ENTRY};
use crate::walk::{NARROW_RANK, WIDE_RANK};

/// The text of a kernel file, preceded by the headers that it needs beyond [`HEADERS`].
#[derive(Clone, Copy)]
pub(crate) struct Source(&'static str);

macro_rules! text {
    ($($file:literal),+) => {
        concat!($("#line 1 \"", $file, "\"\n", include_str!(concat!("../kernels/", $file))),+)
    };
}

const HEADERS: &str = text!("numbers.cuh", "threads.cuh", "folds.cuh");

pub(crate) const CTC: Source = Source(text!("complex.cuh", "functions.cuh", "ctc.cu"));
pub(crate) const OPTIMIZER: Source = Source(text!("optimizer.cu"));
pub(crate) const INDEX: Source = Source(text!("index.cu"));
pub(crate) const MATMUL: Source = Source(text!("matmul.cu"));
pub(crate) const NORM: Source = Source(text!("norm.cu"));
pub(crate) const POINTWISE: Source = Source(text!("complex.cuh", "functions.cuh", "pointwise.cu"));
pub(crate) const RANDOM: Source = Source(text!("random.cu"));
pub(crate) const REDUCE: Source = Source(text!("reduce.cu"));
pub(crate) const SCAN: Source = Source(text!("complex.cuh", "functions.cuh", "scan.cu"));
pub(crate) const SOFTMAX: Source = Source(text!("softmax.cu"));
pub(crate) const SORT: Source = Source(text!("sort.cu"));
pub(crate) const SPATIAL: Source = Source(text!("spatial.cu"));

impl Source {
    /// The program that runs the struct `kernel`. It fails to compile unless the struct is `words` words long.
    pub(crate) fn program(self, kernel: &str, words: usize) -> String {
        let (text, entry) = (self.0, ENTRY.to_string_lossy());
        format!(
            r#"constexpr int BLOCK = {BLOCK}, NARROW_RANK = {NARROW_RANK}, WIDE_RANK = {WIDE_RANK};
{HEADERS}{text}#line 1 "entry"
using Kernel = {kernel};
static_assert(sizeof(Kernel) == 8 * {words} && alignof(Kernel) == 8, "the arguments are not the kernel's fields");
extern "C" __global__ void __launch_bounds__(BLOCK) {entry}(const __grid_constant__ Kernel kernel) {{ kernel.run(); }}
"#
        )
    }
}
