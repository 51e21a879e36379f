//! Chains of elementwise kernels and sums, which a back end runs as one kernel.

use crate::kernel::Pointwise;
use crate::{Array, DType, Layout, Result, Scalar, Shape, ensure};
use smallvec::SmallVec;

/// A [`Chain`] that is ready to run.
pub trait FusedKernel: Send + Sync {
    /// Fills `outputs`, which share their memory with no other array. All the arrays are contiguous.
    fn run(&self, inputs: &[&Array], outputs: &mut [Array]) -> Result<()>;
}

/// The longest row that a chain can sum and then use.
pub const LONGEST_ROW: usize = 4096;

/// A function of the elements of one shape, whose last dim is a *row*.
#[derive(Clone, Default)]
pub struct Chain {
    /// It has at least one dim, and no empty one.
    pub shape: Shape,
    /// Each reads only those before it, by their positions.
    pub values: Vec<Value>,
    /// What fills each output, from which value.
    pub outputs: Vec<(Sink, usize)>,
}

/// One value of a [`Chain`].
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// How it is computed.
    pub instruction: Instruction,
    /// What the result is cast to.
    pub dtype: DType,
    /// Whether it has one element for each row, rather than for each element of the shape.
    pub per_row: bool,
}

/// How a [`Value`] is computed.
#[derive(Clone, Debug, PartialEq)]
pub enum Instruction {
    /// Reads an array by this layout, which has the value's shape and counts from the array's first element.
    Load(Place, Layout),
    /// The same number everywhere.
    Number(Scalar),
    /// A kernel that computes in this dtype, on these values.
    Map(Pointwise, DType, SmallVec<[usize; 3]>),
    /// The sum of each row of a value of `f32` or `f64`.
    SumRows(usize),
    /// Repeats a value that is per row along its rows.
    Spread(usize),
}

/// One of the arrays of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The input at this position.
    Input(usize),
    /// The output at this position, as it was before the call. It must be read by the layout by which it is stored.
    Output(usize),
}

/// How a value fills an output.
#[derive(Clone, Debug)]
pub enum Sink {
    /// Element by element, by this layout, which does not overlap itself.
    Store(Layout),
    /// The sum of all its elements.
    Total,
    /// The sum of all its rows.
    Columns,
}

impl Instruction {
    /// The values that it reads.
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Load(..) | Self::Number(_) => &[],
            Self::Map(.., operands) => operands,
            Self::SumRows(operand) | Self::Spread(operand) => std::slice::from_ref(operand),
        }
    }
}

impl Chain {
    /// Checks all that the raw pointers of a kernel count on.
    pub fn check(&self) -> Result<()> {
        let Self { shape, values, outputs } = self;
        ensure!(!shape.is_empty() && !shape.contains(&0), Shape, "a chain cannot have shape {shape:?}");
        let fits =
            |layout: &Layout, value: &Value| layout.shape() == &shape[..shape.len() - usize::from(value.per_row)];
        let is_summable = |value: &Value| !value.per_row && matches!(value.dtype, DType::F32 | DType::F64);
        let value_fits = |(number, value): (usize, &Value)| {
            value.instruction.operands().iter().all(|&operand| operand < number)
                && (!value.per_row || shape[shape.len() - 1] <= LONGEST_ROW)
                && match &value.instruction {
                    Instruction::Load(Place::Input(_), layout) => fits(layout, value),
                    Instruction::Load(Place::Output(output), layout) => {
                        matches!(outputs.get(*output), Some((Sink::Store(own), _)) if own == layout)
                            && fits(layout, value)
                    }
                    Instruction::Number(_) => true,
                    Instruction::Map(.., operands) => {
                        (1..=3).contains(&operands.len())
                            && operands.iter().all(|&it| values[it].per_row == value.per_row)
                    }
                    Instruction::SumRows(it) => {
                        value.per_row && is_summable(&values[*it]) && values[*it].dtype == value.dtype
                    }
                    Instruction::Spread(it) => {
                        !value.per_row && values[*it].per_row && values[*it].dtype == value.dtype
                    }
                }
        };
        let output_fits = |(sink, value): &(Sink, usize)| match (sink, values.get(*value)) {
            (Sink::Store(layout), Some(value)) => fits(layout, value) && !layout.overlaps_itself(),
            (_, value) => value.is_some_and(is_summable),
        };
        ensure!(
            values.iter().enumerate().all(value_fits) && outputs.iter().all(output_fits),
            Shape,
            "a chain is malformed"
        );
        Ok(())
    }
}

/// The offset in bytes of the first element of `array`, if it is contiguous and has `len` elements of `dtype` or more.
pub fn start_of(array: &Array, len: usize, dtype: DType) -> Result<usize> {
    let fits = array.dtype() == dtype && array.numel() >= len && array.layout().is_contiguous();
    ensure!(fits, Shape, "a fused kernel needs {len} adjacent elements of {dtype}, not {array:?}");
    Ok(array.layout().offset() * dtype.size())
}
