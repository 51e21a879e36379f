//! How the kernels of convolutions and pools move.

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    Given,
    Valid,
    /// Pads enough to keep the size. An odd extra element goes at the end if this is true, and otherwise at the start.
    Same(bool),
}

/// The attributes that all of these operators share. A list that is left out is empty.
pub(super) struct Windows {
    pub kernel: Vec<i64>,
    pub auto_pad: AutoPad,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    pads: Vec<i64>,
}

/// How a kernel moves along one dim. No sum or product of these overflows.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub input: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pads: [i64; 2],
}

const LARGEST: i64 = i32::MAX as i64;

/// A list of sizes of at least `least`, or an empty one.
pub(super) fn sizes(node: &mut Attributes, name: &str, least: i64) -> Result<Vec<i64>> {
    let sizes: Vec<i64> = node.or(name, Vec::new())?;
    ensure!(sizes.iter().all(|size| (least..=LARGEST).contains(size)), Value, "its {name} {sizes:?} are out of range");
    Ok(sizes)
}

/// `total` as the pads of both ends.
pub(super) fn halves(total: i64, odd_at_end: bool) -> [i64; 2] {
    let less = total.div_euclid(2);
    if odd_at_end { [less, total - less] } else { [total - less, less] }
}

impl Windows {
    pub(super) fn read(node: &mut Attributes) -> Result<Self> {
        use AutoPad::*;
        let modes =
            [("NOTSET", Given), ("", Given), ("VALID", Valid), ("SAME_UPPER", Same(true)), ("SAME_LOWER", Same(false))];
        Ok(Self {
            kernel: sizes(node, "kernel_shape", 1)?,
            auto_pad: node.choice("auto_pad", &modes)?,
            strides: sizes(node, "strides", 1)?,
            dilations: sizes(node, "dilations", 1)?,
            pads: sizes(node, "pads", 0)?,
        })
    }

    /// One for each spatial dim of `x`. The kernel is that of `weight`, if there is one.
    pub(super) fn over(&self, x: &Tensor, weight: Option<&Tensor>) -> Result<Vec<Axis>> {
        let spatial = |x: &Tensor| x.shape().iter().skip(2).map(|&size| size as i64).collect::<Vec<_>>();
        let (input, kernel) = (spatial(x), weight.map_or_else(|| self.kernel.clone(), spatial));
        let rank = input.len();
        ensure!((1..=3).contains(&rank), Shape, "the input must have 1 to 3 spatial dims, not shape {:?}", x.shape());
        ensure!(input.iter().chain(&kernel).all(|&size| size <= LARGEST), Shape, "a spatial dim has over 2^31 items");
        ensure!(self.kernel.is_empty() || self.kernel == kernel, Shape, "the weight's kernel is not {:?}", self.kernel);
        let lists = [(&self.strides, rank), (&self.dilations, rank), (&self.pads, 2 * rank)];
        ensure!(
            kernel.len() == rank && lists.iter().all(|(list, len)| list.is_empty() || list.len() == *len),
            Shape,
            "its kernel, strides, dilations and pads do not fit {rank} spatial dims"
        );
        let axis = |dim: usize| {
            let item = |list: &[i64], position: usize, default| list.get(position).copied().unwrap_or(default);
            let (stride, dilation) = (item(&self.strides, dim, 1), item(&self.dilations, dim, 1));
            let axis = Axis { input: input[dim], kernel: kernel[dim], stride, dilation, pads: [0; 2] };
            let pads = match self.auto_pad {
                AutoPad::Given => [dim, rank + dim].map(|position| item(&self.pads, position, 0)),
                AutoPad::Valid => [0; 2],
                AutoPad::Same(upper) => halves(axis.overhang((axis.input + stride - 1) / stride).max(0), upper),
            };
            Axis { pads, ..axis }
        };
        Ok((0..rank).map(axis).collect())
    }
}

impl Axis {
    /// The distance that the kernel covers.
    pub(super) fn extent(self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// By how much the span that the kernel covers at `places` positions exceeds the input.
    pub(super) fn overhang(self, places: i64) -> i64 {
        (places - 1) * self.stride + self.extent() - self.input
    }

    pub(super) fn is_symmetric(&self) -> bool {
        self.pads[0] == self.pads[1]
    }
}

/// One number for each of `axes`.
pub(super) fn each<T>(axes: &[Axis], number: impl Fn(&Axis) -> T) -> Vec<T> {
    axes.iter().map(number).collect()
}
