//! The fused norms.

use crate::Cuda;
use crate::arguments::{Argument, Place, Words};
use crate::stream::kernel;
use crate::walk::{Index, Team};
use wengert_core::axes::{Axes, Axis};
use wengert_core::backend::norm::{Norm, NormKernels, Statistics};
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, DType, DimSet, Result, dtype};

/// The kernels' `Groups`.
struct Groups {
    team: Team,
    /// The number of teams, of groups, and of channels per group.
    sizes: [usize; 3],
    within: Axes<1>,
}

impl Groups {
    fn new(norm: &Norm) -> Self {
        let [samples, groups, channels, positions] = norm.sizes;
        let axes = [Axis { len: channels, strides: [1] }, Axis { len: positions, strides: [0] }];
        let (team, within) = (Team::along(channels * positions), Axes::in_order(axes.into_iter()));
        Self { team, sizes: [samples * groups, groups, channels], within }
    }

    fn index(&self) -> Index {
        Index::of(&self.within)
    }

    fn blocks(&self) -> usize {
        self.team.blocks(self.sizes[0])
    }
}

impl Argument for Groups {
    fn push_to(&self, words: &mut Words) {
        [&self.team as &dyn Argument, &self.sizes, &self.index().walk(&self.within)].push_to(words);
    }
}

impl Cuda {
    /// A weight or a bias with an element for each channel.
    fn by_channel(&self, norm: &Norm, parameter: &Array, dtype: DType) -> Result<Array> {
        match parameter.ndim() {
            0 => self.contiguous(&parameter.view(parameter.layout().expand(&[norm.channels()])), dtype),
            _ => self.contiguous(parameter, dtype),
        }
    }

    /// The sums over samples and positions of `x`, which is contiguous.
    fn sum_by_channel(&self, norm: &Norm, x: &Array) -> Result<Array> {
        let x = x.view(x.layout().reshape(&norm.sizes).expect("it is contiguous"));
        self.reduce(Reduction::Sum, &x, DimSet::from_iter([0, 3]), dtype::widened(x.dtype()))
    }
}

impl NormKernels for Cuda {
    fn normalize(&self, norm: &Norm, inputs: &[Array]) -> Result<[Array; 3]> {
        let (dtype, groups) = (inputs[0].dtype(), Groups::new(norm));
        let (x, out, wide) =
            (self.contiguous(&inputs[0], dtype)?, self.empty(inputs[0].shape(), dtype)?, dtype::widened(dtype));
        let affine = [self.by_channel(norm, &inputs[1], wide)?, self.by_channel(norm, &inputs[2], wide)?];
        let statistics = |shape: &[usize]| Result::<_>::Ok([self.empty(shape, wide)?, self.empty(shape, wide)?]);
        let launch = |kind: Statistics, out: Option<&Array>, statistics: &[Array; 2]| {
            self.launch_blocks(
                kernel!(NORM, "Normalize<{dtype}, {}, {kind:?}>", groups.index()),
                groups.blocks(),
                &[&out, &x, &affine, statistics, &norm.eps, &groups],
            )
        };
        let shared = statistics(&norm.statistics_shape())?;
        for (given, statistic) in inputs[3..].iter().zip(&shared) {
            let flat = statistic.layout().reshape(given.shape()).expect("it is contiguous");
            self.assign(given.into(), Place::from(statistic).view(&flat))?;
        }
        if norm.statistics == Statistics::Batch {
            let [samples, count, ..] = norm.sizes;
            let (own, team) = (statistics(&[samples, count])?, Team::across(count, samples));
            launch(Statistics::Sample, None, &own)?;
            let fields: [&dyn Argument; _] = [&shared, &own, &samples, &count, &team];
            self.launch_blocks(kernel!(NORM, "PoolStatistics<{wide}>"), team.blocks(count), &fields)?;
            launch(Statistics::Given, Some(&out), &shared)?;
        } else {
            launch(norm.statistics, Some(&out), &shared)?;
        }
        let [means, variances] = shared;
        Ok([out, means, variances])
    }

    fn normalize_backward(
        &self,
        norm: &Norm,
        g: &Array,
        [x, weight, means, variances]: [&Array; 4],
    ) -> Result<[Array; 3]> {
        let (dtype, wide, groups) = (x.dtype(), dtype::widened(x.dtype()), Groups::new(norm));
        let (g, x, weight) =
            (self.contiguous(g, g.dtype())?, self.contiguous(x, dtype)?, self.by_channel(norm, weight, wide)?);
        let (means, variances) = (self.contiguous(means, wide)?, self.contiguous(variances, wide)?);
        let launch = |optional: [Option<&Array>; 4]| {
            self.launch_blocks(
                kernel!(NORM, "NormalizeGrad<{dtype}, {}, {}, {:?}>", g.dtype(), groups.index(), norm.statistics),
                groups.blocks(),
                &[&optional, &[&g, &x, &weight, &means, &variances], &[norm.eps, norm.count() as f64], &groups],
            )
        };
        let (out, weight_terms) = (self.empty(x.shape(), wide)?, self.empty(x.shape(), wide)?);
        let is_pooled = norm.statistics == Statistics::Batch;
        launch([(!is_pooled).then_some(&out), Some(&weight_terms), None, None])?;
        let (of_weight, of_bias) = (self.sum_by_channel(norm, &weight_terms)?, self.sum_by_channel(norm, &g)?);
        if is_pooled {
            launch([Some(&out), None, Some(&of_weight), Some(&of_bias)])?;
        }
        Ok([out, of_weight, of_bias])
    }
}
