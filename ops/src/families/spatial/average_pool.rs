//! The means of windows.

use super::filter::Filter;
use super::geometry::{KernelOptions, Sizes, even_slides};
use crate::internal::*;
use wengert_core::backend::spatial::{Slide, table};

options! {
    /// Options of [`Tensor::avg_pool2d_with`] and its kin. A size is one number, or one for each spatial dim.
    AvgPoolOptions {
        /// The distance between windows; their size by default.
        stride: Option<Sizes> = None, from |stride: impl IntoShape| Some(Sizes::of(stride));
        /// The zeros at both ends of the input, at most half a window; 0 by default.
        padding: Sizes = Sizes::of(0), from |padding: impl IntoShape| Sizes::of(padding);
        /// Whether a last window that hangs over the end is kept; `false` by default.
        ceil_mode: bool = false;
        /// Whether the padding counts toward the size of a window; `true` by default.
        count_include_pad: bool = true;
        /// Divides each sum, in place of the size of its window.
        divisor_override: Option<i64> = None, from |divisor: impl Dim| Some(divisor.get());
    }
}

/// The filter that sums each window, and divides by `divisor` or else by the window's size.
fn window_sums(slide: Slide, count_padding: bool, divisor: Option<i64>) -> Result<Filter> {
    let spans = table(slide.output, |place| {
        let window = slide.window(place);
        window.start..window.start + window.len
    })?;
    Filter::averaging(slide.input, &spans, |place| match divisor {
        Some(divisor) => divisor as f64,
        None if count_padding => slide.size.min(slide.input + 2 * slide.padding - place * slide.stride) as f64,
        None => spans[place].len() as f64,
    })
}

impl Tensor {
    fn avg_pool(&self, rank: usize, kernel: Sizes, options: AvgPoolOptions) -> Result<Self> {
        check_float("the input", self.dtype())?;
        ensure!(options.divisor_override != Some(0), Value, "the divisor must not be zero");
        self.pooled(rank, |x| {
            let stride = options.stride.as_ref().unwrap_or(&kernel);
            let window = KernelOptions { stride, padding: &options.padding, dilation: &Sizes::of(1) };
            let (slides, count_padding) = (window.pooling(x, &kernel, options.ceil_mode)?, options.count_include_pad);
            match options.divisor_override {
                None => x.sliding_means(slides, count_padding),
                divisor => x.filtered(|axis, _| {
                    window_sums(slides[axis], count_padding, divisor.map(|divisor| if axis == 0 { divisor } else { 1 }))
                }),
            }
        })
    }

    fn sliding_means(&self, slides: Vec<Slide>, count_padding: bool) -> Result<Self> {
        let kind = OpKind::AveragePool { slides: slides.clone(), count_padding };
        opaque(|| kind, &[self], move |x| x[0].filtered(|axis, _| window_sums(slides[axis], count_padding, None)))
    }

    pub(super) fn adaptive_avg_pool(&self, rank: usize, size: Sizes) -> Result<Self> {
        check_float("the input", self.dtype())?;
        let size = size.each("output size", rank, 0)?;
        self.pooled(rank, |x| {
            if size.iter().all(|&size| size == 1) {
                return x.mean(keep((2..x.ndim()).collect::<Vec<_>>()));
            }
            if let Some(slides) = even_slides(&x.shape()[2..], &size) {
                return x.sliding_means(slides, false);
            }
            x.filtered(|axis, len| Filter::adaptive_means(len, size[axis]))
        })
    }
}

macro_rules! average_pools {
    ($($rank:literal => $(#[$doc:meta])* $name:ident, $with:ident, $(#[$adaptive_doc:meta])* $adaptive:ident;)*) => {
        impl Tensor {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self, kernel_size: impl IntoShape) -> Result<Self> {
                call(stringify!($name), || self.avg_pool($rank, Sizes::of(kernel_size), AvgPoolOptions::new()))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") with options.")]
            #[track_caller]
            pub fn $with(&self, kernel_size: impl IntoShape, options: AvgPoolOptions) -> Result<Self> {
                call(stringify!($with), || self.avg_pool($rank, Sizes::of(kernel_size), options))
            }

            $(#[$adaptive_doc])*
            #[track_caller]
            pub fn $adaptive(&self, output_size: impl IntoShape) -> Result<Self> {
                call(stringify!($adaptive), || self.adaptive_avg_pool($rank, Sizes::of(output_size)))
            }
        )*}
    };
}

average_pools! {
    1 =>
    /// [`avg_pool2d`](Self::avg_pool2d) for signals, which have one spatial dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 3.0, 5.0, 9.0]]).avg_pool1d(2)?, Tensor::new([[2.0, 7.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    avg_pool1d, avg_pool1d_with,
    /// [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d) for signals, which have one spatial dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1.0, 3.0, 7.0]]).adaptive_avg_pool1d(2)?, Tensor::new([[2.0, 5.0]]));
    /// # Ok::<(), Error>(())
    /// ```
    adaptive_avg_pool1d;

    2 =>
    /// The mean of each window of images of shape `[batch, channels, height, width]`, or of one image with no batch
    /// dim. The windows have one size for both dims or one for each, and by default they do not overlap.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[[1.0, 2.0], [3.0, 6.0]]]).avg_pool2d(2)?, Tensor::new([[[3.0]]]));
    /// # Ok::<(), Error>(())
    /// ```
    avg_pool2d, avg_pool2d_with,
    /// [`avg_pool2d`](Self::avg_pool2d) with windows that cover the input evenly and give `output_size`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::ones([8, 64, 7, 9], DType::F32)?.adaptive_avg_pool2d(1)?.shape(), [8, 64, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    adaptive_avg_pool2d;

    3 =>
    /// [`avg_pool2d`](Self::avg_pool2d) for volumes, which have three spatial dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::ones([3, 4, 6, 8], DType::F32)?.avg_pool3d([1, 2, 2])?.shape(), [3, 4, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    avg_pool3d, avg_pool3d_with,
    /// [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d) for volumes, which have three spatial dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::ones([3, 4, 6, 8], DType::F32)?.adaptive_avg_pool3d(3)?.shape(), [3, 3, 3, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    adaptive_avg_pool3d;
}
