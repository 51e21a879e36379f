//! Moving elements between the spatial dims and the channels.

use super::geometry::{KernelOptions, Places, Sizes, addressable};
use crate::internal::*;
use wengert_core::backend::spatial::Slide;
use wengert_core::kernel::Pointwise;

options! {
    /// Options of [`Tensor::im2col_with`] and [`Tensor::col2im_with`]. A size is one number, or one for each of the
    /// two spatial dims.
    Im2colOptions {
        /// The distance between patches; 1 by default.
        stride: Sizes = Sizes::of(1), from |stride: impl IntoShape| Sizes::of(stride);
        /// The zeros at both ends of the image; 0 by default.
        padding: Sizes = Sizes::of(0), from |padding: impl IntoShape| Sizes::of(padding);
        /// The distance between the elements of a patch; 1 by default.
        dilation: Sizes = Sizes::of(1), from |dilation: impl IntoShape| Sizes::of(dilation);
    }
}

impl Im2colOptions {
    fn slides(&self, image: &[usize], kernel: impl IntoShape) -> Result<[Slide; 2]> {
        let options = KernelOptions { stride: &self.stride, padding: &self.padding, dilation: &self.dilation };
        let slides = options.over(image, &Sizes::of(kernel).each("kernel size", 2, 1)?, Places::Fitting)?;
        Ok([slides[0], slides[1]])
    }
}

/// `im2col`, which copies images to patches of shape `[batch, channels, kernel rows, kernel columns, output rows,
/// output columns]`, or `col2im`, which sums such patches into images.
#[derive(Clone)]
struct Patches {
    slides: [Slide; 2],
    to_images: bool,
}

impl Patches {
    /// For each tap, the parts of the images and of the patches that hold the same elements.
    fn parts(&self, images: &Layout, patches: &Layout) -> Result<impl Iterator<Item = [Layout; 2]> + use<>> {
        // The output positions where one tap falls inside the image form a window too: that of the slide with taps and
        // positions exchanged.
        let [rows, cols] = self.slides.map(|slide @ Slide { output, size, stride, dilation, .. }| {
            Slide { output: size, size: output, stride: dilation, dilation: stride, ..slide }.windows()
        });
        let (rows, cols, images, patches) = (rows?, cols?, images.clone(), patches.clone());
        Ok((0..rows.len() * cols.len()).map(move |tap| {
            let (row, col) = (tap / cols.len(), tap % cols.len());
            let whole = [images.clone(), patches.select(2, row).select(2, col)];
            [(2, rows[row]), (3, cols[col])].into_iter().fold(whole, |[images, patches], (dim, window)| {
                let images = images.slice(dim, window.start, window.len, window.step as isize);
                [images, patches.slice(dim, window.tap, window.len, 1)]
            })
        }))
    }
}

impl Primitive for Patches {
    fn kind(&self) -> OpKind {
        OpKind::Patches { slides: self.slides, to_images: self.to_images }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let [rows, cols] = self.slides;
        let (image, patches) = ([rows.input, cols.input], [rows.size, cols.size, rows.output, cols.output]);
        let (given, sizes): (&[usize], &[usize]) = if self.to_images { (&patches, &image) } else { (&image, &patches) };
        ensure!(
            inputs[0].shape().get(2..) == Some(given),
            Shape,
            "shape {:?} does not end in {given:?}",
            inputs[0].shape()
        );
        one(Spec::new(inputs[0].shape()[..2].iter().chain(sizes).copied().collect::<Shape>(), inputs[0].dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let spec = &specs[0];
        let (x, backend) = (&inputs[0], backend(inputs[0].device()));
        let dtype = if self.to_images { dtype::widened(spec.dtype) } else { spec.dtype };
        let layout = Layout::contiguous(&spec.shape)?;
        let mut out = backend.copy_as(&Array::scalar(0.into(), dtype), layout.clone(), dtype)?;
        if x.numel() > 0 && self.to_images {
            for [image, patch] in self.parts(&layout, x.layout())? {
                backend.map_in_place(Pointwise::Add, dtype, out.target().part(&image), &[x.view(patch)])?;
            }
        } else if x.numel() > 0 {
            for [image, patch] in self.parts(x.layout(), &layout)? {
                backend.copy(&x.view(image), out.target().part(&patch))?;
            }
        }
        one(backend.cast(&out, spec.dtype)?)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(apply(Self { to_images: !self.to_images, ..*self }, [&g.only()?])?)
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.folding(self.clone())
    }
}

impl Tensor {
    /// The patches that a kernel meets in images of shape `[batch, channels, height, width]`, as columns: the result
    /// has shape `[batch, channels * kernel elements, patches]`. The batch dim is optional.
    ///
    /// This is PyTorch's `nn.functional.unfold`; [`unfold`](Self::unfold) is its view of that name.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let columns = Tensor::new([[[1, 2, 3], [4, 5, 6]]]).im2col(2)?;
    /// assert_eq!(columns, Tensor::new([[1, 2], [2, 3], [4, 5], [5, 6]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "unfold")]
    #[track_caller]
    pub fn im2col(&self, kernel_size: impl IntoShape) -> Result<Self> {
        call("im2col", || self.im2col_with(kernel_size, Im2colOptions::new()))
    }

    /// [`im2col`](Self::im2col) with options.
    #[track_caller]
    pub fn im2col_with(&self, kernel_size: impl IntoShape, options: Im2colOptions) -> Result<Self> {
        call("im2col_with", || {
            self.pooled(2, |x| {
                let slides = options.slides(&x.shape()[2..], kernel_size)?;
                apply(Patches { slides, to_images: false }, [x])?.flatten(4..)?.flatten(1..4)
            })
        })
    }

    /// The transpose of [`im2col`](Self::im2col): adds each column to its patch of images of `output_size`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let overlaps = Tensor::ones([4, 2], DType::I32)?.col2im([2, 3], 2)?;
    /// assert_eq!(overlaps, Tensor::new([[[1, 2, 1], [1, 2, 1]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "fold")]
    #[track_caller]
    pub fn col2im(&self, output_size: impl IntoShape, kernel_size: impl IntoShape) -> Result<Self> {
        call("col2im", || self.col2im_with(output_size, kernel_size, Im2colOptions::new()))
    }

    /// [`col2im`](Self::col2im) with options.
    #[track_caller]
    pub fn col2im_with(
        &self,
        output_size: impl IntoShape,
        kernel_size: impl IntoShape,
        options: Im2colOptions,
    ) -> Result<Self> {
        call("col2im_with", || {
            let image = Sizes::of(output_size).each("output size", 2, 1)?;
            let slides @ [rows, cols] = options.slides(&image, kernel_size)?;
            let (taps, places) = (rows.size.saturating_mul(cols.size), rows.output.saturating_mul(cols.output));
            ensure!(
                matches!(*self.shape(), [h, w] | [_, h, w] if h.is_multiple_of(taps) && w == places),
                Shape,
                "these patches need shape [batch, channels * {taps}, {places}], with or without the batch, not {:?}",
                self.shape()
            );
            self.batched(1, |x| {
                let shape = [x.shape()[0], x.shape()[1] / taps, rows.size, cols.size, rows.output, cols.output];
                apply(Patches { slides, to_images: true }, [&x.reshape(shape)?])
            })
        })
    }

    /// Turns shape `[…, channels * factor², height, width]` into `[…, channels, height * factor, width * factor]`:
    /// each run of channels becomes a square of pixels.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[[1]], [[2]], [[3]], [[4]]]).pixel_shuffle(2)?, Tensor::new([[[1, 2], [3, 4]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "depth_to_space")]
    #[track_caller]
    pub fn pixel_shuffle(&self, factor: usize) -> Result<Self> {
        call("pixel_shuffle", || {
            let ([channels, height, width], square) = self.image_and_square(factor)?;
            ensure!(channels.is_multiple_of(square), Shape, "{channels} channels do not split into runs of {square}");
            self.shuffled([channels / square, factor, factor, height, width], [0, 3, 1, 4, 2])?
                .flatten(-2..)?
                .flatten(-3..-1)
        })
    }

    /// The inverse of [`pixel_shuffle`](Self::pixel_shuffle).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[[1, 2], [3, 4]]]).pixel_unshuffle(2)?, Tensor::new([[[1]], [[2]], [[3]], [[4]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "space_to_depth")]
    #[track_caller]
    pub fn pixel_unshuffle(&self, factor: usize) -> Result<Self> {
        call("pixel_unshuffle", || {
            let ([channels, height, width], _) = self.image_and_square(factor)?;
            ensure!(
                height.is_multiple_of(factor) && width.is_multiple_of(factor),
                Shape,
                "an image of size [{height}, {width}] does not split into squares of side {factor}"
            );
            self.shuffled([channels, height / factor, factor, width / factor, factor], [0, 2, 4, 1, 3])?.flatten(-5..-2)
        })
    }

    /// Splits the channels of `[batch, channels, …]` into `groups`, and interleaves the groups.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[[0], [1], [2], [3]]]).channel_shuffle(2)?, Tensor::new([[[0], [2], [1], [3]]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn channel_shuffle(&self, groups: usize) -> Result<Self> {
        call("channel_shuffle", || {
            let &[_, channels, _, ..] = self.shape() else {
                bail!(Shape, "the input must be [batch, channels, …], not {:?}", self.shape())
            };
            ensure!(
                groups > 0 && channels.is_multiple_of(groups),
                Shape,
                "{channels} channels do not split into {groups} groups"
            );
            self.unflatten(1, [groups, channels / groups])?.transpose(1, 2)?.copy_contiguous()?.flatten(1..3)
        })
    }

    /// The last three sizes, and the square of `factor`.
    fn image_and_square(&self, factor: usize) -> Result<([usize; 3], usize)> {
        ensure!(factor > 0, Value, "the factor must be at least 1");
        let Some(&image) = self.shape().last_chunk() else {
            bail!(Shape, "the input needs channels, a height and a width, not shape {:?}", self.shape())
        };
        Ok((image, addressable((factor as i128).saturating_mul(factor as i128))?))
    }

    /// A copy with the last three dims split into five of `sizes`, and those put in `order`.
    fn shuffled(&self, sizes: [usize; 5], order: [usize; 5]) -> Result<Self> {
        let leading = self.ndim() - 3;
        let order: Shape = (0..leading).chain(order.map(|dim| leading + dim)).collect();
        self.reshape([&self.shape()[..leading], &sizes].concat())?.permute(&order)?.copy_contiguous()
    }
}
