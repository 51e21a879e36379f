//! Elementwise kernels.

use crate::Cuda;
use crate::arguments::{Argument, Place, Words, immediate};
use crate::stream::kernel;
use crate::walk::{self, Index, PACKED, VECTOR};
use std::fmt;
use wengert_core::axes::Axes;
use wengert_core::kernel::{Pointwise, ZERO_DIVISOR};
use wengert_core::{Array, Backend, DType, Device, DimSet, Layout, Result, Scalar, bail, dtype};

/// An operand.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    Elements(Place<'a>),
    /// A scalar, passed by value among the kernel's arguments.
    Number(Scalar),
}

impl<'a> From<Place<'a>> for Input<'a> {
    fn from(place: Place<'a>) -> Self {
        Self::Elements(place)
    }
}

impl<'a> From<&'a Array> for Input<'a> {
    fn from(array: &'a Array) -> Self {
        if array.device() == Device::Cpu { Self::Number(array.first()) } else { Self::Elements(array.into()) }
    }
}

/// The kernels' `Input` or `Absent`. `Display` prints its C++ type.
#[derive(Clone, Copy, Default)]
struct Operand {
    /// The dtype in memory, and the one that it is rounded to.
    dtypes: Option<(DType, DType)>,
    address: u64,
    number: [u64; 2],
}

impl Operand {
    fn new(input: Input, kernel: Pointwise, dtype: DType) -> Self {
        let of_scalars =
            if kernel.rounds_scalars() || kernel == Pointwise::Copy { dtype } else { dtype::widened(dtype) };
        match input {
            Input::Elements(place) => {
                let via = if place.layout.ndim() == 0 && place.dtype != dtype { of_scalars } else { dtype };
                Self { dtypes: Some((place.dtype, via)), address: place.first(), number: [0; 2] }
            }
            // With these dtypes, `x + 1` runs the kernel of `x + y`.
            Input::Number(number) => Self {
                dtypes: Some((dtype, dtype)),
                address: 0,
                number: immediate(Array::scalar(number, of_scalars).first(), computed_in(kernel, dtype)),
            },
        }
    }

    fn size(&self) -> usize {
        self.dtypes.map_or(1, |(stored, _)| stored.size())
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.dtypes {
            Some((stored, via)) => write!(f, "Input<{stored}, {via}>"),
            None => f.write_str("Absent"),
        }
    }
}

impl Argument for Operand {
    fn push_to(&self, words: &mut Words) {
        [self.address, self.number[0], self.number[1]].push_to(words);
    }
}

pub(super) fn computed_in(kernel: Pointwise, dtype: DType) -> DType {
    use DType::*;
    match dtype {
        _ if kernel == Pointwise::Copy => dtype,
        U8 | U16 | I8 | I16 => I32,
        U32 => I64,
        ComplexF32 => ComplexF64,
        _ => dtype::widened(dtype),
    }
}

impl Cuda {
    /// Applies `kernel` in `dtype` to `inputs`, which broadcast to `out`. The first may be `out` itself.
    pub(super) fn apply(&self, kernel: Pointwise, dtype: DType, inputs: &[Input], out: Place) -> Result<()> {
        use Pointwise::*;
        match kernel {
            _ if out.layout.numel() == 0 => Ok(()),
            Ceil | Floor | Round | Trunc if dtype.is_integer() => self.apply_unchecked(Copy, dtype, inputs, out),
            _ if kernel.divides() && dtype.is_integer() => self.divide(kernel, dtype, inputs, out),
            _ => self.apply_unchecked(kernel, dtype, inputs, out),
        }
    }

    /// `kernel` of `inputs` in a new array.
    pub(super) fn mapped(&self, kernel: Pointwise, dtype: DType, inputs: &[Input], shape: &[usize]) -> Result<Array> {
        let out = self.empty(shape, kernel.output(dtype))?;
        self.apply_unchecked(kernel, dtype, inputs, (&out).into()).map(|()| out)
    }

    /// Casts `source` into `out`.
    pub(super) fn assign(&self, source: Place, out: Place) -> Result<()> {
        self.apply(Pointwise::Copy, out.dtype, &[source.into()], out)
    }

    /// Divides integers. If any divisor is zero, `out` gets the dividends, so that a write in place changes nothing.
    fn divide(&self, kernel: Pointwise, dtype: DType, inputs: &[Input], out: Place) -> Result<()> {
        let divisors = match inputs[1] {
            Input::Elements(place) => place,
            Input::Number(number) if Array::scalar(number, dtype).first().is(0.0) => {
                bail!(Value, "{ZERO_DIVISOR}");
            }
            Input::Number(_) => return self.apply_unchecked(kernel, dtype, inputs, out),
        };
        let divisors = self.mapped(Pointwise::Copy, dtype, &[divisors.into()], divisors.layout.shape())?;
        let valid =
            self.fold(format_args!("Prod<bool>"), (&divisors).into(), DimSet::all(divisors.ndim()), DType::Bool)?;
        self.require(&valid, ZERO_DIVISOR)?;
        let results = self.mapped(kernel, dtype, inputs, out.layout.shape())?;
        self.apply_unchecked(Pointwise::Replace, out.dtype, &[inputs[0], (&valid).into(), (&results).into()], out)
    }

    fn apply_unchecked(&self, kernel: Pointwise, dtype: DType, inputs: &[Input], out: Place) -> Result<()> {
        let scalar = Layout::default();
        let (mut operands, mut layouts) = ([Operand::default(); 4], [out.layout, &scalar, &scalar, &scalar]);
        operands[0] = Operand::new(out.into(), kernel, out.dtype);
        for (position, &input) in inputs.iter().enumerate() {
            operands[position + 1] = Operand::new(input, kernel, dtype);
            if let Input::Elements(place) = input {
                layouts[position + 1] = place.layout;
            }
        }
        let launch = |width: usize, [first, a, b, c]: [Operand; 4], axes: &Axes<4>| {
            let (index, compute, stored) = (Index::of(axes), computed_in(kernel, dtype), out.dtype);
            // A thread needs about 32 bytes of loads in flight to keep the memory busy.
            let turns = if width > 1 {
                2
            } else if axes.count() >= PACKED {
                4
            } else {
                1
            };
            self.launch(
                kernel!(POINTWISE, "Map<{kernel:?}, {compute}, {index}, {width}, {turns}, {stored}, {a}, {b}, {c}>"),
                axes.count().div_ceil(turns),
                &[&first.address, &[a, b, c], &index.walk(axes)],
            )
        };
        let mut axes = Axes::by_first_stride(walk::axes(out.layout.shape(), layouts));
        if let (Pointwise::Copy, &[Input::Elements(source)]) = (kernel, inputs)
            && dtype == out.dtype
            && self.transposes(source, out, &axes)?
        {
            return Ok(());
        }
        let width = if operands.iter().all(|operand| operand.size() <= 2) { 8 } else { 4 };
        if !can_pack(&axes, &operands, width) {
            return launch(1, operands, &axes);
        }
        let row = axes.pop();
        let mut packs = row;
        (packs.len, packs.strides) = (row.len / width, row.advance([0; 4], width));
        axes.0.push(packs);
        launch(width, operands, &axes)?;
        // The tail. Only a walk of a single row has elements left over.
        for (operand, offset) in operands.iter_mut().zip(packs.advance([0; 4], packs.len)) {
            operand.address += offset as u64 * operand.size() as u64;
        }
        axes.0[0] = row;
        axes.0[0].len %= width;
        launch(1, operands, &axes)
    }
}

/// Whether each operand repeats one element along the innermost axis, or has aligned packs of `width` there.
fn can_pack(axes: &Axes<4>, operands: &[Operand; 4], width: usize) -> bool {
    let Some((row, outer)) = axes.0.split_last() else { return false };
    let is_aligned = |(position, operand): (usize, &Operand)| {
        let starts_a_pack = operand.address.is_multiple_of((operand.size() * width).min(VECTOR) as u64);
        row.strides[position] == 0 || (starts_a_pack && walk::keeps_packs(position, row, outer, width))
    };
    axes.count() >= PACKED
        && (outer.is_empty() || row.len.is_multiple_of(width))
        && operands.iter().enumerate().all(is_aligned)
}
