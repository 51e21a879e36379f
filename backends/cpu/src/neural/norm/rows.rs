//! Layer and RMS norm: each row is read from memory once, and finished while it is in the cache.

use super::{Backward, DEPTH, Forward, Moments, inverse_deviation, sums};
use crate::math::Real;
use crate::simd::vectorized;
use crate::{Cpu, pool};
use wengert_core::backend::norm::Statistics;
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, DimSet, Result};

impl<T: Real> Forward<'_, T> {
    pub(super) fn by_rows(&self, y: &mut [T], statistics: (&mut [T], &mut [T])) {
        let len = self.weight.len();
        pool::for_rows(y.len() / len, 3 * len, (y, statistics), |rows, (y, (means, vars))| {
            let rows = self.x[rows.start * len..].chunks_exact(len).zip(y.chunks_exact_mut(len));
            vectorized! {
                for ((x, y), (mean, var)) in rows.zip(means.iter_mut().zip(vars)) {
                    let moments = self.moments(x);
                    (*mean, *var) = (T::of(moments.mean), T::of(moments.var));
                    self.finish_row(x, *mean, inverse_deviation(*var, self.norm.eps), y);
                }
            }
        });
    }

    #[inline(always)]
    fn moments(&self, x: &[T]) -> Moments {
        let about_zero = sums(x, x, x, |x, _, _| [x, x * x]);
        if self.norm.statistics == Statistics::AboutZero {
            return Moments { mean: 0.0, var: about_zero[1] / x.len() as f64 };
        }
        let moments = Moments::new(about_zero, x.len(), T::zero());
        if !moments.need_centering() {
            return moments;
        }
        let center = T::of(moments.mean);
        Moments::new(sums(x, x, x, |x, _, _| Moments::terms(x, center)), x.len(), center)
    }

    #[inline(always)]
    fn finish_row(&self, x: &[T], mean: T, scale: T, y: &mut [T]) {
        for (((y, &x), &weight), &bias) in y.iter_mut().zip(x).zip(self.weight).zip(self.bias) {
            *y = ((x - mean) * scale).mul_add(weight, bias);
        }
    }
}

impl<T: Real> Backward<'_, T> {
    /// Fills `of_x`, and returns the gradients of the weight and the bias, reduced from one partial sum per block of
    /// rows.
    pub(super) fn by_rows(&self, of_x: &mut [T]) -> Result<[Array; 2]> {
        let (rows, len) = (self.mean.len(), self.weight.len());
        let block = rows.div_ceil(16).clamp(4, DEPTH);
        let shape = [rows.div_ceil(block), len];
        let (mut of_weight, mut of_bias) = (Array::empty(&shape, T::DTYPE)?, Array::empty(&shape, T::DTYPE)?);
        let mut blocks: Vec<_> = of_x.chunks_mut(block * len).collect();
        let out = (blocks.as_mut_slice(), (of_weight.as_mut_slice::<T>(), of_bias.as_mut_slice::<T>()));
        pool::for_rows(shape[0], 5 * block * len, out, |numbers, (blocks, (of_weight, of_bias))| {
            of_weight.fill(T::zero());
            of_bias.fill(T::zero());
            let parameters = of_weight.chunks_exact_mut(len).zip(of_bias.chunks_exact_mut(len));
            vectorized! {
                for ((number, of_x), (of_weight, of_bias)) in numbers.zip(blocks).zip(parameters) {
                    for (row, of_x) in (number * block..).zip(of_x.chunks_exact_mut(len)) {
                        self.row(row, of_x, of_weight, of_bias);
                    }
                }
            }
        });
        let total = |blocks| Cpu.reduce(Reduction::Sum, blocks, DimSet::from_iter([0]), T::DTYPE);
        Ok([total(&of_weight)?, total(&of_bias)?])
    }

    #[inline(always)]
    fn row(&self, row: usize, of_x: &mut [T], of_weight: &mut [T], of_bias: &mut [T]) {
        let len = of_x.len();
        let (g, x, weight) = (&self.g[row * len..][..len], &self.x[row * len..][..len], &self.weight[..len]);
        let (mean, scale) = (self.mean[row], inverse_deviation(self.var[row], self.norm.eps));
        let [plain, along_x] = sums(g, x, weight, |g, x, weight| [g * weight, g * weight * (x - mean)]);
        let shift = if self.norm.statistics == Statistics::AboutZero { T::zero() } else { T::of(plain / len as f64) };
        let slope = T::of(along_x / len as f64) * scale;
        let (of_weight, of_bias) = (&mut of_weight[..len], &mut of_bias[..len]);
        for at in 0..len {
            let standard = (x[at] - mean) * scale;
            of_x[at] = standard.mul_add(-slope, g[at] * weight[at] - shift) * scale;
            of_weight[at] = g[at].mul_add(standard, of_weight[at]);
            of_bias[at] += g[at];
        }
    }
}
