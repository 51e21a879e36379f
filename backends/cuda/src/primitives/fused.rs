//! A fused chain as one generated kernel. Each thread computes one element, and the shapes are part of the source.

use super::pointwise::computed_in;
use crate::Cuda;
use crate::arguments::immediate;
use crate::stream::kernel;
use wengert_core::backend::fused::{Chain, FusedKernel, Instruction, Place, Sink, Value, start_of};
use wengert_core::kernel::Pointwise;
use wengert_core::{Array, Backend, DType, Layout, Result, bail, dtype, ensure};

pub(super) struct Generated {
    gpu: &'static Cuda,
    /// The definition of the kernel's struct, whose fields point at the `arrays`.
    source: String,
    arrays: Vec<Pointer>,
    threads: usize,
}

struct Pointer {
    place: Place,
    dtype: DType,
    /// The elements that the array must have.
    reach: usize,
}

impl Generated {
    pub(super) fn new(gpu: &'static Cuda, chain: &Chain) -> Result<Self> {
        chain.check()?;
        let (mut arrays, mut body) = (Vec::new(), String::new());
        let mut element = |place, dtype, layout: &Layout| {
            arrays.push(Pointer { place, dtype, reach: layout.span().end });
            format!("p{}[{}]", arrays.len() - 1, offset(layout))
        };
        for (number, Value { instruction, dtype, per_row }) in chain.values.iter().enumerate() {
            let expression = match instruction {
                Instruction::Load(place, layout) if !per_row => element(*place, *dtype, layout),
                Instruction::Number(value) => {
                    let [low, high] = immediate(*value, *dtype);
                    format!("from_bits<{dtype}>(Immediate{{{{{low}ull, {high}ull}}}})")
                }
                Instruction::Map(kernel, computed, operands) => {
                    format!("cast<{dtype}>({})", call(*kernel, *computed, operands))
                }
                _ => bail!(Value, "a chain on a GPU has no sums"),
            };
            body += &format!("auto v{number} = {expression};\n");
        }
        // The stores come last, since an output may be an array that was loaded.
        for (output, (sink, value)) in chain.outputs.iter().enumerate() {
            let Sink::Store(layout) = sink else { bail!(Value, "a chain on a GPU has no sums") };
            body += &format!("{} = v{value};\n", element(Place::Output(output), chain.values[*value].dtype, layout));
        }
        let threads = chain.shape.iter().product();
        let is_narrow = arrays.iter().map(|array| array.reach).chain([threads]).all(|len| i32::try_from(len).is_ok());
        let fields =
            String::from_iter(arrays.iter().enumerate().map(|(number, it)| format!("{}* p{number}; ", it.dtype)));
        let source = format!(
            "struct Fused {{ {fields}void run() const {{\nif (thread_number() >= {threads}) return;\n{} at = thread_number();\n{body}}} }}",
            if is_narrow { "i32" } else { "i64" }
        );
        Ok(Self { gpu, source, arrays, threads })
    }
}

/// The offset in `layout` of the element that is number `at` in row-major order, as an expression.
fn offset(layout: &Layout) -> String {
    if layout.is_contiguous() {
        return format!("{} + at", layout.offset());
    }
    let (mut sum, mut inner) = (layout.offset().to_string(), 1);
    for (size, stride) in layout.axes().rev() {
        if size > 1 && stride != 0 {
            sum += &format!(" + at / {inner} % {size} * {stride}");
        }
        inner *= size;
    }
    sum
}

/// `kernel` in `dtype` on these values, as an expression. An operand that is wider than a 16-bit `dtype` is a number,
/// which keeps its precision.
fn call(kernel: Pointwise, dtype: DType, operands: &[usize]) -> String {
    use Pointwise::*;
    let kernel = if matches!(kernel, Ceil | Floor | Round | Trunc) && dtype.is_integer() { Copy } else { kernel };
    let via =
        if kernel.rounds_scalars() || kernel == Copy || !dtype.is_float() { dtype } else { dtype::widened(dtype) };
    let computed = computed_in(kernel, dtype);
    let operand = |position| match operands.get(position) {
        Some(value) => format!("cast<{computed}>(cast<{via}>(v{value}))"),
        None => format!("{computed}{{}}"),
    };
    format!("{kernel:?}::of({})", [0, 1, 2].map(operand).join(", "))
}

impl FusedKernel for Generated {
    fn run(&self, inputs: &[&Array], outputs: &mut [Array]) -> Result<()> {
        // Taking a target checks that nothing shares the buffer.
        outputs.iter_mut().for_each(|output| _ = output.target());
        let address = |pointer: &Pointer| {
            let array = match pointer.place {
                Place::Input(input) => inputs[input],
                Place::Output(output) => &outputs[output],
            };
            ensure!(array.device() == self.gpu.device(), Device, "a fused kernel cannot read from {}", array.device());
            Ok(array.buffer().address() + start_of(array, pointer.reach, pointer.dtype)? as u64)
        };
        let addresses = self.arrays.iter().map(address).collect::<Result<Vec<_>>>()?;
        self.gpu.launch(kernel!(POINTWISE, "{}", self.source), self.threads, &[&addresses.as_slice()])
    }
}
