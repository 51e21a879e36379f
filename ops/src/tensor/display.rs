//! Printing tensors, in PyTorch's manner.

use crate::internal::*;
use std::fmt::{self, Write};
use wengert_core::{Element, with_element};

/// A tensor with more elements shows only the edges of each dim.
const SHOWN_WHOLE: usize = 1000;
const EDGE: usize = 3;
/// If even the edges have more elements than this, none are printed.
const MOST_SHOWN: usize = 10_000;
const LINE_WIDTH: usize = 80;
const OPENING: &str = "tensor(";

/// Prints four decimals, or the formatter's precision, and only the edges of a large tensor. The dtype appears unless
/// it is `f32`, `i64` or `bool`.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new([[1.0, -2.5], [30.0, 0.125]]).with_grad();
/// assert_eq!(format!("{x:.2}"), "tensor([[ 1.00, -2.50],\n        [30.00,  0.12]], dtype=f64, requires_grad=true)");
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        print(self, f, Some(f.precision().unwrap_or(4)))
    }
}

/// As `Display`, with the dtype and with every digit, so that a failed `assert_eq!` shows the difference.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        print(self, f, f.precision())
    }
}

fn print(tensor: &Tensor, f: &mut fmt::Formatter, precision: Option<usize>) -> fmt::Result {
    if tensor.device() == Device::Meta {
        return write!(f, "{OPENING}..., shape={:?}, dtype={}, device=meta)", tensor.shape(), tensor.dtype());
    }
    if dispatch::is_abstract(tensor) {
        return write!(f, "{OPENING}traced, shape={:?}, dtype={})", tensor.shape(), tensor.dtype());
    }
    let array = match devices::carry(&tensor.array(), Device::Cpu) {
        Ok(array) => array,
        Err(error) => return write!(f, "{OPENING}<{error}>, shape={:?}, device={})", tensor.shape(), tensor.device()),
    };
    let sizes = array.shape().iter().map(|&size| if array.numel() > SHOWN_WHOLE { size.min(2 * EDGE) } else { size });
    let shown: Shape = sizes.collect();
    let count = shown.iter().product();
    f.write_str(OPENING)?;
    if count == 0 || count > MOST_SHOWN {
        f.write_str(if count == 0 { "[]" } else { "[...]" })?;
    } else {
        let values: Vec<_> = (0..count).map(|position| element(&array, &shown, position)).collect();
        let mut cells = Notation::of(&values, precision, array.dtype()).cells(&values);
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        cells.iter_mut().for_each(|cell| *cell = format!("{cell:>width$}"));
        nest(f, &cells, array.shape(), &shown, OPENING.len())?;
    }
    if count < array.numel() || (count == 0 && array.ndim() > 1) || count > MOST_SHOWN {
        write!(f, ", shape={:?}", array.shape())?;
    }
    if precision.is_none() || count == 0 || !matches!(array.dtype(), DType::F32 | DType::I64 | DType::Bool) {
        write!(f, ", dtype={}", array.dtype())?;
    }
    if tensor.device() != Device::Cpu {
        write!(f, ", device={}", tensor.device())?;
    }
    match tensor.edge() {
        Some(edge) if edge.node.inputs().is_empty() => f.write_str(", requires_grad=true")?,
        Some(edge) => write!(f, ", grad_fn={}", edge.node.rule().meta().origin.op)?,
        None => {}
    }
    f.write_char(')')
}

/// The element at `position` among those shown.
fn element(array: &Array, shown: &[usize], mut position: usize) -> Scalar {
    let mut offset = array.layout().offset();
    for ((size, stride), &shown) in array.layout().axes().zip(shown).rev() {
        let index = position % shown;
        offset =
            offset.wrapping_add_signed(stride * (if index < EDGE { index } else { index + size - shown }) as isize);
        position /= shown;
    }
    with_element!(array.dtype(), T => T::from_stored(array.memory()[offset]).to_scalar())
}

/// How all the floats of one tensor are written.
#[derive(Clone, Copy)]
enum Notation {
    Whole,
    Fixed(usize),
    Scientific(usize),
    Shortest(DType),
}

impl Notation {
    fn of(values: &[Scalar], precision: Option<usize>, dtype: DType) -> Self {
        let Some(precision) = precision else { return Self::Shortest(dtype::real(dtype)) };
        let parts = values.iter().map(|value| value.to::<wengert_core::Complex<f64>>()).flat_map(|z| [z.re, z.im]);
        let sizes: Vec<_> = parts.map(f64::abs).filter(|&size| size.is_finite() && size != 0.0).collect();
        let (least, greatest) =
            sizes.iter().fold((f64::INFINITY, 0.0), |(least, greatest), &size| (size.min(least), size.max(greatest)));
        match sizes.iter().all(|size| size.fract() == 0.0) {
            true if greatest <= 1e8 => Self::Whole,
            false if greatest <= 1e8 && least >= 1e-4 && (greatest < 1e3 || greatest / least <= 1e3) => {
                Self::Fixed(precision)
            }
            _ => Self::Scientific(precision),
        }
    }

    fn float(self, value: f64) -> String {
        match self {
            _ if !value.is_finite() => value.to_string(),
            Self::Whole => format!("{value:.0}."),
            Self::Fixed(precision) => format!("{value:.precision$}"),
            Self::Scientific(precision) => {
                let text = format!("{value:.precision$e}");
                let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
                format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
            }
            Self::Shortest(DType::F64) => format!("{value:?}"),
            Self::Shortest(_) => format!("{:?}", value as f32),
        }
    }

    fn cells(self, values: &[Scalar]) -> Vec<String> {
        let cell = |value: &Scalar| match *value {
            Scalar::Float(value) => self.float(value),
            Scalar::Complex(z) => {
                format!(
                    "{}{}{}i",
                    self.float(z.re),
                    if z.im.is_sign_negative() { '-' } else { '+' },
                    self.float(z.im.abs())
                )
            }
            exact => exact.to_string(),
        };
        values.iter().map(cell).collect()
    }
}

fn nest(f: &mut fmt::Formatter, cells: &[String], shape: &[usize], shown: &[usize], indent: usize) -> fmt::Result {
    let Some((&size, inner)) = shape.split_first() else { return f.write_str(&cells[0]) };
    let mut items: Vec<_> = cells.chunks(cells.len() / shown[0]).map(Some).collect();
    if size > shown[0] {
        items.insert(EDGE, None);
    }
    let per_line = if inner.is_empty() { (LINE_WIDTH.saturating_sub(indent) / (cells[0].len() + 2)).max(1) } else { 1 };
    f.write_char('[')?;
    for (position, item) in items.into_iter().enumerate() {
        match position {
            0 => {}
            _ if position % per_line == 0 => write!(f, ",{}{:indent$} ", "\n".repeat(inner.len().max(1)), "")?,
            _ => f.write_str(", ")?,
        }
        match item {
            Some(cells) => nest(f, cells, inner, &shown[1..], indent + 1)?,
            None => f.write_str("...")?,
        }
    }
    f.write_char(']')
}
