//! Putting pooled maxima back in their places.

use super::geometry::{Sizes, addressable};
use crate::internal::*;

options! {
    /// Options of [`Tensor::max_unpool2d_with`] and its kin.
    MaxUnpoolOptions {
        /// The stride of the pool; by default the size of its kernel.
        stride: Option<Sizes> = None, from |stride: impl IntoShape| Some(Sizes::of(stride));
        /// The padding of the pool; 0 by default.
        padding: Sizes = Sizes::of(0), from |padding: impl IntoShape| Sizes::of(padding);
        /// The shape of the pool's input, or its spatial sizes alone. By default it is the least that the pool could
        /// have had, so give it if the pool left out the last elements of a dim.
        output_size: Option<Vec<i64>> = None, from |size: impl IntoShape| Some(size.signed().to_vec());
    }
}

impl MaxUnpoolOptions {
    /// The spatial sizes of the result, given those of the `pooled` tensor.
    fn sizes(&self, pooled: &[usize], kernel: &Sizes) -> Result<Shape> {
        let rank = pooled.len();
        let (size, padding) = (kernel.each("kernel size", rank, 1)?, self.padding.each("padding", rank, 0)?);
        let stride = self.stride.as_ref().unwrap_or(kernel).each("stride", rank, 1)?;
        let least = |dim: usize| {
            let len = (pooled[dim] as i128 - 1) * stride[dim] as i128 + size[dim] as i128 - 2 * padding[dim] as i128;
            addressable(len.max(0))
        };
        let least = (0..rank).map(least).collect::<Result<Shape>>()?;
        let Some(given) = &self.output_size else { return Ok(least) };
        let given = Sizes::of(&given[if given.len() > rank { given.len() - rank } else { 0 }..]);
        let given = given.each("output size", rank, 0)?;
        ensure!(
            (0..rank).all(|dim| given[dim].abs_diff(least[dim]) < stride[dim]),
            Shape,
            "the output size {given:?} must be less than a stride, {stride:?}, from {least:?}"
        );
        Ok(given)
    }
}

fn unpool(rank: usize, x: &Tensor, indices: &Tensor, kernel: Sizes, options: MaxUnpoolOptions) -> Result<Tensor> {
    ensure!(
        indices.shape() == x.shape(),
        Shape,
        "the indices must have shape {:?}, not {:?}",
        x.shape(),
        indices.shape()
    );
    x.pooled(rank, |x| {
        let (leading, sizes) = (&x.shape()[..2], options.sizes(&x.shape()[2..], &kernel)?);
        let planes = Tensor::zeros([leading, &[shape::checked_numel(&sizes)?]].concat(), x)?;
        planes.scatter_(2, indices.reshape(x.shape())?.flatten(2..)?, x.flatten(2..)?)?.unflatten(2, &sizes)
    })
}

impl Tensor {
    /// [`max_unpool2d`](Self::max_unpool2d) for signals, which have one spatial dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (maxima, indices) = Tensor::new([[1, 2, 4, 3]]).max_pool1d_with_indices(2)?;
    /// assert_eq!(maxima.max_unpool1d(indices, 2)?, Tensor::new([[0, 2, 4, 0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_unpool1d(&self, indices: impl AsRef<Self>, kernel_size: impl IntoShape) -> Result<Self> {
        call("max_unpool1d", || self.max_unpool1d_with(indices, kernel_size, MaxUnpoolOptions::new()))
    }

    /// [`max_unpool1d`](Self::max_unpool1d) with options.
    #[track_caller]
    pub fn max_unpool1d_with(
        &self,
        indices: impl AsRef<Self>,
        kernel_size: impl IntoShape,
        options: MaxUnpoolOptions,
    ) -> Result<Self> {
        let indices = indices.as_ref();
        call("max_unpool1d_with", || unpool(1, self, indices, Sizes::of(kernel_size), options))
    }

    /// Images of zeros, with these maxima at the `indices` that
    /// [`max_pool2d_with_indices`](Self::max_pool2d_with_indices) gave for this `kernel_size`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (maxima, indices) = Tensor::new([[[1, 2], [4, 3]]]).max_pool2d_with_indices(2)?;
    /// assert_eq!(maxima.max_unpool2d(indices, 2)?, Tensor::new([[[0, 0], [4, 0]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_unpool2d(&self, indices: impl AsRef<Self>, kernel_size: impl IntoShape) -> Result<Self> {
        call("max_unpool2d", || self.max_unpool2d_with(indices, kernel_size, MaxUnpoolOptions::new()))
    }

    /// [`max_unpool2d`](Self::max_unpool2d) with options.
    #[track_caller]
    pub fn max_unpool2d_with(
        &self,
        indices: impl AsRef<Self>,
        kernel_size: impl IntoShape,
        options: MaxUnpoolOptions,
    ) -> Result<Self> {
        let indices = indices.as_ref();
        call("max_unpool2d_with", || unpool(2, self, indices, Sizes::of(kernel_size), options))
    }

    /// [`max_unpool2d`](Self::max_unpool2d) for volumes, which have three spatial dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (maxima, indices) = Tensor::randn([1, 4, 4, 4], DType::F32)?.max_pool3d_with_indices(2)?;
    /// assert_eq!(maxima.max_unpool3d(indices, 2)?.shape(), [1, 4, 4, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn max_unpool3d(&self, indices: impl AsRef<Self>, kernel_size: impl IntoShape) -> Result<Self> {
        call("max_unpool3d", || self.max_unpool3d_with(indices, kernel_size, MaxUnpoolOptions::new()))
    }

    /// [`max_unpool3d`](Self::max_unpool3d) with options.
    #[track_caller]
    pub fn max_unpool3d_with(
        &self,
        indices: impl AsRef<Self>,
        kernel_size: impl IntoShape,
        options: MaxUnpoolOptions,
    ) -> Result<Self> {
        let indices = indices.as_ref();
        call("max_unpool3d_with", || unpool(3, self, indices, Sizes::of(kernel_size), options))
    }
}
