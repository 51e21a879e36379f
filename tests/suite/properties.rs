//! Kernels at the sizes and strides that the small rows of the op table do not reach.
//!
//! Fused kernels are held to their decompositions, in `fused`. All others are held to plain `ndarray` loops, over
//! seeded random shapes, strides and dtypes. Their elements are small whole numbers, which every dtype holds and adds
//! exactly, so results are compared exactly.

mod convolutions;
mod copies;
mod elementwise;
mod fused;
mod products;
mod reductions;

use crate::support::*;
use rand::prelude::*;
use wengert::ndarray::{ArrayBase, ArrayD, Axis, IxDyn, RawData, Slice, Zip};
use wengert::prelude::*;
use wengert::{Subscript, bf16, f16};

/// Shapes that are long enough for threads, or tall or wide enough for tiles, and never a multiple of a vector's width.
const LARGE_SHAPES: [&[usize]; 8] =
    [&[40_003], &[259, 131], &[3, 13_001], &[13_001, 3], &[67, 5, 101], &[2, 130, 129], &[9, 2_051], &[4, 33, 3, 70]];

/// Draws one case, and notes what it drew.
struct Case {
    rng: SmallRng,
    is_large: bool,
    notes: Vec<String>,
}

/// Runs `small` small cases and then `large` large ones. `CASES=10` in the environment runs ten times as many.
fn for_each_case(small: u64, large: u64, property: impl Fn(&mut Case) -> Result<(Tensor, Tensor)>) {
    let times = std::env::var("CASES").map_or(1, |times| times.parse().unwrap());
    for seed in 0..(small + large) * times {
        let mut case = Case { rng: SmallRng::seed_from_u64(seed), is_large: seed >= small * times, notes: Vec::new() };
        let failure = match property(&mut case) {
            Ok((actual, expected)) if actual.dtype() != expected.dtype() => Some(format!("it is {}", actual.dtype())),
            Ok((actual, expected)) => difference(&actual, &expected, 0.0),
            Err(error) => Some(error.to_string()),
        };
        assert!(failure.is_none(), "case {seed}: {}\n{}", failure.unwrap_or_default(), case.notes.join("\n"));
    }
}

/// `value` as `dtype` holds it, by Rust's own casts. Integers wrap.
fn rounded(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::Bool => (value != 0.0).into(),
        DType::U8 => (value as i64 as u8).into(),
        DType::I8 => (value as i64 as i8).into(),
        DType::U16 => (value as i64 as u16).into(),
        DType::I16 => (value as i64 as i16).into(),
        DType::U32 => (value as i64 as u32).into(),
        DType::U64 => value as i64 as u64 as f64,
        DType::F16 => f16::from_f64(value).into(),
        DType::BF16 => bf16::from_f64(value).into(),
        DType::F32 | DType::ComplexF32 => (value as f32).into(),
        _ => value,
    }
}

/// Pairs `actual` with the exact result, rounded once to `dtype`.
fn against(actual: Tensor, exact: ArrayD<f64>, dtype: DType) -> Result<(Tensor, Tensor)> {
    Ok((actual, Tensor::from(exact.mapv(|value| rounded(value, dtype))).to(dtype)?))
}

fn real_dtypes() -> Vec<DType> {
    [&INTEGERS[..], &FLOATS].concat()
}

impl Case {
    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    /// Half the time `f32` or `f64`, which have kernels of their own.
    fn dtype(&mut self, choices: &[DType]) -> DType {
        if self.rng.random_bool(0.5) { self.choose(&[DType::F32, DType::F64]) } else { self.choose(choices) }
    }

    fn shape(&mut self) -> Vec<usize> {
        if self.is_large {
            return self.choose(&LARGE_SHAPES).to_vec();
        }
        let mut shape: Vec<_> = (0..self.rng.random_range(0..5)).map(|_| self.choose(&[1, 1, 2, 2, 3, 3, 4])).collect();
        if let Some(size) = shape.choose_mut(&mut self.rng) {
            *size = self.choose(&[0, 1, 2, 5, 7, 8, 9, 17, 33, 70]);
        }
        shape
    }

    /// A shape that broadcasts to `shape`, and is often the same.
    fn part_of(&mut self, shape: &[usize]) -> Vec<usize> {
        if self.rng.random_bool(0.5) {
            return shape.to_vec();
        }
        let skipped = self.rng.random_range(0..=shape.len()) / 2;
        shape[skipped..].iter().map(|&size| self.choose(&[size, size, 1])).collect()
    }

    /// A tensor that may be written, and its values. It is contiguous, or permuted, stepped, reversed and offset.
    fn tensor(&mut self, shape: &[usize], dtype: DType) -> Result<(Tensor, ArrayD<f64>)> {
        let view = self.view(shape, dtype)?;
        Ok((view.tensor, view.cut.of(view.values.view()).to_owned()))
    }

    /// As [`tensor`](Self::tensor), and sometimes expanded.
    fn operand(&mut self, shape: &[usize], dtype: DType) -> Result<(Tensor, ArrayD<f64>)> {
        let stored = if self.rng.random_bool(0.2) { self.part_of(shape) } else { shape.to_vec() };
        let (tensor, values) = self.tensor(&stored, dtype)?;
        self.notes.push(format!("  seen as {shape:?}"));
        Ok((tensor.expand(shape)?, values.broadcast(shape).unwrap().to_owned()))
    }

    fn view(&mut self, shape: &[usize], dtype: DType) -> Result<View> {
        let (mut order, mut cuts): (Vec<_>, _) = ((0..shape.len()).collect(), vec![(0, 1); shape.len()]);
        if self.rng.random_bool(0.5) {
            order.shuffle(&mut self.rng);
        }
        for _ in 0..self.rng.random_range(0..3).min(shape.len()) {
            cuts[self.rng.random_range(0..shape.len())] =
                (self.rng.random_range(0..3), self.choose(&[1, 1, 2, -1, -2]));
        }
        let mut sizes = vec![0; shape.len()];
        for ((&dim, size), (start, step)) in order.iter().zip(shape).zip(&cuts) {
            sizes[dim] = start + size * isize::unsigned_abs(*step);
        }
        let range = match dtype {
            DType::Bool => 0..2,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => 0..8,
            _ => -7..8,
        };
        let values = ArrayD::from_shape_simple_fn(sizes, || f64::from(self.rng.random_range(range.clone())));
        let base = Tensor::from(values.view()).to(dtype)?;
        let mut tensor = base.permute(&order[..])?;
        for (dim, &(start, _)) in cuts.iter().enumerate() {
            tensor = tensor.narrow(dim, start, tensor.shape()[dim] - start)?;
        }
        let tensor = tensor.index(cuts.iter().map(|&(_, step)| Subscript::stepped(.., step)).collect::<Vec<_>>())?;
        self.notes.push(format!("{dtype} {shape:?} with strides {:?}", tensor.strides()));
        Ok(View { tensor, base, values, cut: Cut { order, cuts } })
    }
}

/// A view, its base, and the values of the base.
struct View {
    tensor: Tensor,
    base: Tensor,
    values: ArrayD<f64>,
    cut: Cut,
}

/// A permutation, and then a start and a step in each dim.
struct Cut {
    order: Vec<usize>,
    cuts: Vec<(usize, isize)>,
}

impl Cut {
    fn of<S: RawData>(&self, base: ArrayBase<S, IxDyn>) -> ArrayBase<S, IxDyn> {
        let mut view = base.permuted_axes(&self.order[..]);
        for (dim, &(start, step)) in self.cuts.iter().enumerate() {
            view.slice_axis_inplace(Axis(dim), Slice::from(start..).step_by(step));
        }
        view
    }
}
