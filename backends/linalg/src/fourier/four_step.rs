//! Bailey's four-step algorithm. A long signal is seen as a matrix: its columns are transformed, each element is
//! turned by a twiddle factor, its rows are transformed, and the result is transposed. So every transform fits in the
//! cache, has a small plan, and runs beside the others on the pool.

use super::plan::{LONGEST_KEPT, Plan, Precision};
use super::{Kind, Transform, padded, scale};
use std::f64::consts::TAU;
use wengert_core::{Array, Backend, Complex, Layout, Result, Scalar, Stored, dtype, workspace};
use wengert_cpu::Cpu;

/// The sides of the squarest matrix of `len` points, if the signal is long and they are not too unequal.
pub(super) fn sides(len: usize) -> Option<[usize; 2]> {
    let largest = if len > LONGEST_KEPT { len.isqrt().min(LONGEST_KEPT) } else { 0 };
    (8..=largest).rev().find(|&rows| len.is_multiple_of(rows)).map(|rows| [rows, len / rows])
}

/// Applies a complex `transform` to the last dim of `x`.
pub(super) fn apply<T: Precision>(transform: Transform, x: &Array, [rows, columns]: [usize; 2]) -> Result<Array>
where
    Complex<T>: Stored,
{
    let (Transform { kind, len, .. }, complex) = (transform, dtype::complex(T::DTYPE));
    let x = if x.shape()[x.ndim() - 1] == len { Cpu.contiguous(x, x.dtype())? } else { padded(x, len, complex)? };
    let transposed = |x: &Array, rows, columns| {
        let matrices = x.layout().reshape(&[x.numel() / len, rows, columns]).expect("the array is contiguous");
        Cpu.copy_as(&x.view(matrices.transpose(1, 2)), Layout::contiguous(&[x.numel() / len, columns, rows])?, complex)
    };
    let pass = |x: &mut Array, len, finish: &(dyn Fn(usize, &mut [Complex<T>]) + Sync)| {
        let Plan::Complex(plan) = &*Plan::<T>::get(kind, len)? else { unreachable!("the transform is complex") };
        Transform { len, ..transform }.for_lanes(x.as_mut_slice(), &**plan, finish)
    };
    let (roots, mut work) = (Roots::new(len, kind)?, transposed(&x, rows, columns)?);
    pass(&mut work, rows, &|lane, points| roots.turn(lane % columns, points))?;
    work = transposed(&work, columns, rows)?;
    pass(&mut work, columns, &|_, points| scale(points, transform.scale))?;
    Ok(transposed(&work, rows, columns)?.into_view(x.layout().to_contiguous()))
}

/// The powers of a root of unity, each as the product of an entry in two short tables.
struct Roots {
    coarse: Vec<Complex<f64>>,
    fine: Vec<Complex<f64>>,
}

impl Roots {
    const FINE: usize = 1 << 10;

    fn new(len: usize, kind: Kind) -> Result<Self> {
        let turn = if kind == Kind::Inverse { TAU } else { -TAU };
        let power = |exponent: usize| Complex::cis(turn * (exponent as f64 / len as f64));
        Ok(Self {
            coarse: workspace::collect((0..len).step_by(Self::FINE).map(power))?,
            fine: (0..Self::FINE).map(power).collect(),
        })
    }

    fn power(&self, exponent: usize) -> Complex<f64> {
        self.coarse[exponent / Self::FINE] * self.fine[exponent % Self::FINE]
    }

    /// Multiplies each of `points` by the power `step` times its position.
    fn turn<T: Precision>(&self, step: usize, points: &mut [Complex<T>]) {
        const RUN: usize = 8;
        let within: [_; RUN] = std::array::from_fn(|position| self.power(step * position));
        for (first, run) in (0..).step_by(RUN).zip(points.chunks_mut(RUN)) {
            let start = self.power(step * first);
            for (point, within) in run.iter_mut().zip(within) {
                let Complex { re, im } = start * within;
                *point = *point * Complex::new(Scalar::Float(re).to::<T>(), Scalar::Float(im).to());
            }
        }
    }
}
