//! The fused norms.

use super::reduce::Task;
use super::rows::RowTeams;
use crate::Cuda;
use crate::arguments::{Argument, Place, Words};
use crate::stream::kernel;
use crate::walk::{self, Index, PACKED};
use wengert_core::axes::Axes;
use wengert_core::backend::norm::{Norm, NormKernels, Statistics};
use wengert_core::{Array, DType, Layout, Result, dtype};

/// How the arrays of a norm lie in memory.
struct Geometry {
    /// The order of the input, which its cotangent and the results share.
    order: Layout,
    /// The elements, the statistics and the parameters, in shapes that broadcast to the norm's sizes.
    layouts: [Layout; 3],
    /// For a layer norm or an RMS norm.
    rows: Option<RowTeams>,
    /// The most elements in a pack.
    width: usize,
}

impl Geometry {
    fn new(norm: &Norm, x: &Array) -> Result<Self> {
        let [samples, groups, channels, positions] = norm.sizes;
        let by_rows =
            (groups, positions) == (1, 1) && matches!(norm.statistics, Statistics::Sample | Statistics::AboutZero);
        let own = Some(x.layout().to_dense()).filter(|own| !by_rows && own.reshape(&norm.sizes).is_some());
        let order = own.unwrap_or_else(|| x.layout().to_contiguous());
        let layouts = [
            order.reshape(&norm.sizes).expect("any shape suits contiguous memory"),
            Layout::contiguous(&norm.statistics_shape())?,
            Layout::contiguous(&[groups, channels, 1])?,
        ];
        let rows = by_rows.then(|| RowTeams::new(samples, channels, x.dtype()));
        Ok(Self { order, layouts, rows, width: walk::pack_width(x.dtype().size()) })
    }

    fn sizes(&self) -> &[usize] {
        self.layouts[0].shape()
    }

    /// The walk over all elements.
    fn packs(&self) -> Packs {
        let mut axes = Axes::by_first_stride(walk::axes(self.sizes(), self.layouts.each_ref()));
        let most = if axes.count() >= PACKED { self.width } else { 1 };
        let (width, steps) = walk::pack(&mut axes, &[], 3, most).map_or((1, [0; 3]), |steps| (most, steps));
        Packs { index: Index::of(&axes), axes, width, steps }
    }
}

/// As an argument, the strides within a pack and the walk.
struct Packs {
    axes: Axes<3>,
    index: Index,
    width: usize,
    steps: [isize; 3],
}

impl Argument for Packs {
    fn push_to(&self, words: &mut Words) {
        [&self.steps as &dyn Argument, &self.index.walk(&self.axes)].push_to(words);
    }
}

impl Cuda {
    /// A weight or a bias with an element for each channel.
    fn by_channel(&self, norm: &Norm, parameter: &Array, dtype: DType) -> Result<Array> {
        match parameter.ndim() {
            0 => self.aligned(&parameter.view(parameter.layout().expand(&[norm.channels()])), dtype),
            _ => self.aligned(parameter, dtype),
        }
    }
}

impl NormKernels for Cuda {
    fn normalize(&self, norm: &Norm, inputs: &[Array]) -> Result<[Array; 3]> {
        let (geometry, dtype, kind) = (Geometry::new(norm, &inputs[0])?, inputs[0].dtype(), norm.statistics);
        let (x, wide) = (self.arranged(&inputs[0], &geometry.order, dtype)?, dtype::widened(dtype));
        let out = Array::empty_on(x.device(), geometry.order.clone(), dtype)?;
        let affine = [self.by_channel(norm, &inputs[1], wide)?, self.by_channel(norm, &inputs[2], wide)?];
        let statistics = [self.empty(&norm.statistics_shape(), wide)?, self.empty(&norm.statistics_shape(), wide)?];
        if let Some(rows) = geometry.rows {
            let kernel = kernel!(NORM, "NormalizeRows<{dtype}, {}, {kind:?}>", rows.width);
            rows.launch(self, kernel, &[&out, &statistics, &x, &affine, &norm.eps])?;
        } else {
            for (given, statistic) in inputs[3..].iter().zip(&statistics) {
                let flat = statistic.layout().reshape(given.shape()).expect("it is contiguous");
                self.assign(given.into(), Place::from(statistic).view(&flat))?;
            }
            if kind != Statistics::Given {
                self.run_task(
                    Task {
                        name: kernel!(NORM, "MeansAndVariances<{dtype}>"),
                        fields: &[&statistics, &x],
                        width: geometry.width,
                    },
                    walk::axes(geometry.sizes(), [&geometry.layouts[0], &geometry.layouts[1]]),
                )?;
            }
            let packs = geometry.packs();
            self.launch(
                kernel!(NORM, "Normalize<{dtype}, {}, {}>", packs.index, packs.width),
                packs.axes.count(),
                &[&out, &x, &statistics, &norm.eps, &affine, &packs],
            )?;
        }
        let [means, variances] = statistics;
        Ok([out, means, variances])
    }

    fn normalize_backward(
        &self,
        norm: &Norm,
        g: &Array,
        [x, weight, means, variances]: [&Array; 4],
    ) -> Result<[Array; 3]> {
        let (geometry, kind) = (Geometry::new(norm, x)?, norm.statistics);
        let (dtype, of_g, wide) = (x.dtype(), g.dtype(), dtype::widened(x.dtype()));
        let (g, x) = (self.arranged(g, &geometry.order, of_g)?, self.arranged(x, &geometry.order, dtype)?);
        let (weight, statistics) =
            (self.by_channel(norm, weight, wide)?, [self.aligned(means, wide)?, self.aligned(variances, wide)?]);
        let operands: &[&dyn Argument] = &[&g, &x, &statistics, &norm.eps, &weight];
        let [elements, by_group, by_channel] = &geometry.layouts;
        let sums = |into: &Layout, weighted: bool| {
            let sums = [self.empty(into.shape(), wide)?, self.empty(into.shape(), wide)?];
            let name = kernel!(NORM, "CotangentSums<{dtype}, {of_g}, {weighted}>");
            let axes = walk::axes(geometry.sizes(), [elements, by_group, by_channel, into]);
            self.run_task(Task { name, fields: &[&sums, &operands], width: geometry.width }, axes).map(|()| sums)
        };
        let (out, of_parameters) =
            (Array::empty_on(x.device(), geometry.order.clone(), wide)?, sums(by_channel, false)?);
        if let Some(rows) = geometry.rows {
            let kernel = kernel!(NORM, "NormalizeRowsGrad<{dtype}, {of_g}, {}, {kind:?}>", rows.width);
            rows.launch(self, kernel, &[&out, &g, &x, &weight, &statistics, &norm.eps])?;
        } else {
            let of_groups = if kind == Statistics::Sample { sums(by_group, true)? } else { of_parameters.clone() };
            let packs = geometry.packs();
            self.launch(
                kernel!(NORM, "NormalizeGrad<{dtype}, {of_g}, {}, {}, {kind:?}>", packs.index, packs.width),
                packs.axes.count(),
                &[&out, &of_groups, &operands, &(norm.count() as f64).recip(), &packs],
            )?;
        }
        let [of_weight, of_bias] = of_parameters;
        Ok([out, of_weight, of_bias])
    }
}
