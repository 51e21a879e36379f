//! Batch, instance and group norm: one pass sums over each channel, and a second applies the resulting coefficients.
//!
//! A table here has one entry per channel, and per sample too if each sample has its own statistics.

use super::images::Images;
use super::{Backward, Forward, Moments, inverse_deviation, plus, wide};
use crate::math::Real;
use std::iter::repeat_n;
use wengert_core::backend::norm::{Norm, Statistics};
use wengert_core::{Array, Result};

/// Expands one value per group into a table with one entry per channel.
fn spread<T: Copy>(norm: &Norm, groups: &[T]) -> Vec<T> {
    groups.iter().flat_map(|&value| repeat_n(value, norm.sizes[2])).collect()
}

#[inline(always)]
fn affine<T: Real>(x: T, _: T, [mean, scale, bias]: [T; 3]) -> T {
    (x - mean).mul_add(scale, bias)
}

impl<T: Real> Forward<'_, T> {
    pub(super) fn by_channels(&self, lanes: usize, y: &mut [T], (means, vars): (&mut [T], &mut [T])) {
        let (norm, images) = (self.norm, Images::new(self.norm, lanes));
        if norm.statistics != Statistics::Given {
            let mut moments = self.moments_about(&images, &vec![T::zero(); means.len()]);
            if moments.iter().any(|moments| moments.need_centering()) {
                // Groups that need no centering keep a center of zero, so that no group's result depends on another
                // group.
                let center = |moments: &Moments| T::of(if moments.need_centering() { moments.mean } else { 0.0 });
                moments = self.moments_about(&images, &moments.iter().map(center).collect::<Vec<_>>());
            }
            for (group, Moments { mean, var }) in moments.into_iter().enumerate() {
                (means[group], vars[group]) = (T::of(mean), T::of(var));
            }
        }
        let groups = means.iter().zip(&*vars).map(|(&mean, &var)| (mean, inverse_deviation(var, norm.eps)));
        let parameters = self.weight.iter().zip(self.bias).cycle();
        let channels = groups.flat_map(|group| repeat_n(group, norm.sizes[2])).zip(parameters);
        let table: Vec<_> = channels.map(|((mean, scale), (&weight, &bias))| [mean, scale * weight, bias]).collect();
        images.map([self.x; 2], &table, y, affine);
    }

    fn moments_about(&self, images: &Images, centers: &[T]) -> Vec<Moments> {
        let sums = images.sums([self.x; 2], &spread(self.norm, centers), |x, _, center| Moments::terms(x, center));
        let groups = sums.chunks_exact(self.norm.sizes[2]).map(|sums| sums.iter().copied().fold([0.0; 2], plus));
        groups.zip(centers).map(|(sums, &center)| Moments::new(sums, self.norm.count(), center)).collect()
    }
}

impl<T: Real> Backward<'_, T> {
    /// Fills `of_x`, and gives the gradients of the weight and the bias.
    pub(super) fn by_channels(&self, lanes: usize, of_x: &mut [T]) -> Result<[Array; 2]> {
        let (norm, images) = (self.norm, Images::new(self.norm, lanes));
        let sums = images.sums([self.g, self.x], &spread(norm, self.mean), |g, x, mean| [g, g * (x - mean)]);
        let (mut table, mut parameters) = (Vec::with_capacity(sums.len()), vec![[0.0; 2]; norm.channels()]);
        let [_, groups, size, _] = norm.sizes;
        for (number, (group, sums)) in (0..groups).cycle().zip(sums.chunks_exact(size)).enumerate() {
            let (scale, mut weighted) = (wide(inverse_deviation(self.var[number], norm.eps)), [0.0; 2]);
            for (channel, &[plain, along_x]) in (group * size..).zip(sums) {
                parameters[channel] = plus(parameters[channel], [along_x * scale, plain]);
                weighted = plus(weighted, [plain, along_x].map(|sum| sum * wide(self.weight[channel])));
            }
            let [shift, slope] = weighted.map(|sum| -scale * sum / norm.count() as f64);
            let entry = |&weight: &T| {
                [self.mean[number], weight * T::of(scale), T::of(slope * scale), T::of(scale), T::of(shift)]
            };
            table.extend(self.weight[group * size..][..size].iter().map(entry));
        }
        if norm.statistics == Statistics::Given {
            let table: Vec<_> = table.iter().map(|&[_, gain, ..]| [T::zero(), gain, T::zero()]).collect();
            images.map([self.g; 2], &table, of_x, affine);
        } else {
            images.map([self.g, self.x], &table, of_x, |g, x, [mean, gain, slope, scale, shift]| {
                ((x - mean) * scale).mul_add(slope, g.mul_add(gain, shift))
            });
        }
        let vector = |which: usize| {
            Array::from_slice(&parameters.iter().map(|sums| T::of(sums[which])).collect::<Vec<_>>(), &[norm.channels()])
        };
        Ok([vector(0)?, vector(1)?])
    }
}
