//! The inputs of a row.

use rand::prelude::*;
use std::ops::Range;
use wengert::Complex;
use wengert::args::TensorData;
use wengert::prelude::*;

/// How to make one input of a row, in any dtype.
#[derive(Clone)]
pub struct Input {
    shape: Vec<usize>,
    kind: InputKind,
    tracked: bool,
    /// Whether it is complex, where that does not follow the check's dtype.
    complex: Option<bool>,
}

#[derive(Clone)]
enum InputKind {
    Floats(Range<f64>),
    Values(Tensor),
    Indices(Range<i64>),
    Mask,
    Constant(Tensor),
}

fn input(shape: &[usize], kind: InputKind) -> Input {
    let tracked = matches!(kind, InputKind::Floats(_) | InputKind::Values(_));
    Input { shape: shape.to_vec(), kind, tracked, complex: None }
}

pub fn within<const N: usize>(shape: [usize; N], range: Range<f64>) -> Input {
    input(&shape, InputKind::Floats(range))
}

pub fn any<const N: usize>(shape: [usize; N]) -> Input {
    within(shape, -2.0..2.0)
}

pub fn positive<const N: usize>(shape: [usize; N]) -> Input {
    within(shape, 0.5..3.0)
}

pub fn values(data: impl TensorData) -> Input {
    let tensor = Tensor::new(data);
    input(tensor.shape(), InputKind::Values(tensor.clone()))
}

pub fn indices<const N: usize>(shape: [usize; N], range: Range<i64>) -> Input {
    input(&shape, InputKind::Indices(range))
}

pub fn mask<const N: usize>(shape: [usize; N]) -> Input {
    input(&shape, InputKind::Mask)
}

pub fn constant(data: impl TensorData) -> Input {
    let tensor = Tensor::new(data);
    input(tensor.shape(), InputKind::Constant(tensor.clone()))
}

/// One value from each of `count` or `count + 1` equal parts of `range`, shuffled, and never near a part's edge. So no
/// two tie, and since the parts are even in number, none is near the middle of the range, where kinks tend to be.
fn spread(count: usize, range: &Range<f64>, rng: &mut StdRng) -> Vec<f64> {
    let parts = count.next_multiple_of(2);
    let width = (range.end - range.start) / parts as f64;
    let mut values: Vec<_> =
        (0..parts).map(|part| range.start + width * (part as f64 + rng.random_range(0.2..0.8))).collect();
    values.shuffle(rng);
    values.truncate(count);
    values
}

impl Input {
    pub fn untracked(self) -> Self {
        Self { tracked: false, ..self }
    }

    pub fn real(self) -> Self {
        Self { complex: Some(false), ..self }
    }

    pub fn always_complex(self) -> Self {
        Self { complex: Some(true), ..self }
    }

    pub(super) fn is_tracked(&self) -> bool {
        self.tracked
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dtype of this input in a check of `dtype`.
    pub(super) fn dtype_for(&self, dtype: DType) -> DType {
        let wide = matches!(dtype, DType::F64 | DType::ComplexF64);
        match (&self.kind, self.complex) {
            (InputKind::Indices(_), _) => DType::I64,
            (InputKind::Mask, _) => DType::Bool,
            (InputKind::Constant(tensor), _) => tensor.dtype(),
            (_, Some(true)) => [DType::ComplexF32, DType::ComplexF64][usize::from(wide)],
            (_, Some(false)) if dtype.is_complex() => [DType::F32, DType::F64][usize::from(wide)],
            _ => dtype,
        }
    }

    /// An untracked tensor for a check of `dtype`. Its values depend on `seed` alone, but for rounding.
    pub(super) fn make(&self, dtype: DType, seed: usize) -> Result<Tensor> {
        let (dtype, count) = (self.dtype_for(dtype), self.shape.iter().product());
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let flat = match &self.kind {
            InputKind::Floats(range) if dtype.is_complex() => {
                let parts = spread(count, range, rng).into_iter().zip(spread(count, &(-1.0..1.0), rng));
                Tensor::new(parts.map(|(re, im)| Complex::new(re, im)).collect::<Vec<_>>())
            }
            // Away from zero, so that it can divide.
            InputKind::Floats(range) if dtype.is_integer() => {
                Tensor::new(spread(count, range, rng).iter().map(|x| x.abs().ceil().copysign(*x)).collect::<Vec<_>>())
            }
            InputKind::Floats(range) => Tensor::new(spread(count, range, rng)),
            InputKind::Indices(range) => {
                Tensor::new((0..count).map(|_| rng.random_range(range.clone())).collect::<Vec<_>>())
            }
            InputKind::Mask => {
                Tensor::new(spread(count, &(-1.0..1.0), rng).iter().map(|&x| x > 0.0).collect::<Vec<_>>())
            }
            InputKind::Values(tensor) | InputKind::Constant(tensor) => tensor.copy()?,
        };
        flat.to(dtype)?.reshape(&self.shape[..])
    }
}
