//! The maxima of windows.

use super::geometry::{KernelOptions, Sizes, adaptive_spans, even_slides};
use crate::eager::apply::apply_many;
use crate::internal::*;
use std::sync::Arc;
use wengert_core::backend::spatial::{Slide, Window};
use wengert_core::workspace;

options! {
    /// Options of [`Tensor::max_pool2d_with`] and its kin. A size is one number, or one for each spatial dim.
    MaxPoolOptions {
        /// The distance between windows; their size by default.
        stride: Option<Sizes> = None, from |stride: impl IntoShape| Some(Sizes::of(stride));
        /// How far windows reach past both ends of the input, at most half their size; 0 by default.
        padding: Sizes = Sizes::of(0), from |padding: impl IntoShape| Sizes::of(padding);
        /// The distance between the elements of a window; 1 by default.
        dilation: Sizes = Sizes::of(1), from |dilation: impl IntoShape| Sizes::of(dilation);
        /// Whether a last window that hangs over the end is kept; `false` by default.
        ceil_mode: bool = false;
    }
}

/// The maximum of each window, and its position.
#[derive(Clone)]
struct MaxPool {
    windows: Arc<[Vec<Window>]>,
    /// How the windows move, if they all have one size.
    slides: Option<Vec<Slide>>,
}

impl Primitive for MaxPool {
    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsImages
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let dtype = inputs[0].dtype;
        ensure!(dtype.is_float() || dtype.is_integer(), DType, "the input must hold real numbers, not {dtype}");
        ensure!(
            self.windows.iter().flatten().all(|window| window.len > 0),
            Value,
            "a window holds only padding, because its dilation steps over the whole input"
        );
        let pixels = &inputs[0].shape()[2..];
        ensure!(
            u32::try_from(pixels.iter().product::<usize>()).is_ok(),
            Shape,
            "a channel of size {pixels:?} has more than 2^32 - 1 elements; pool it in parts"
        );
        let fits =
            |(windows, &len): (&Vec<Window>, &usize)| windows.iter().all(|it| it.start + (it.len - 1) * it.step < len);
        ensure!(self.windows.iter().zip(pixels).all(fits), Shape, "a window reaches past a channel of size {pixels:?}");
        let shape: Shape = inputs[0].shape()[..2].iter().copied().chain(self.windows.iter().map(Vec::len)).collect();
        Ok([dtype, DType::U32].into_iter().map(|dtype| Spec::new(shape.clone(), dtype)).collect())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        Ok(backend(inputs[0].device()).max_pool(&inputs[0], &self.windows)?.into_iter().collect())
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::output(1)
    }

    fn backward(&self, context: &Context, mut g: Cotangents) -> Result<Gradients> {
        let Some(g) = g.take(0)? else { return Ok(Gradients::new()) };
        let shape = context.input_spec(0).shape.clone();
        context
            .first(apply(MaxUnpool { shape, windows: Arc::clone(&self.windows) }, [&g, &context.output(1)?.detach()])?)
    }

    fn kind(&self) -> OpKind {
        self.slides.clone().map_or_else(|| OpKind::UnevenMaxPool(self.windows.clone()), OpKind::MaxPool)
    }

    fn jvp(&self, duals: &Duals) -> Pushed {
        Ok(Some(vec![Some(at_positions(duals.only(), &duals.outputs[1].detach())?)]))
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.folding(self.clone())
    }
}

/// The elements of each channel of `images` at the `positions` of its maxima.
fn at_positions(images: &Tensor, positions: &Tensor) -> Result<Tensor> {
    images.flatten(2..)?.gather(2, &positions.flatten(2..)?)?.reshape(positions.shape())
}

/// Adds values to zeros of `shape`, at the positions of the maxima.
#[derive(Clone)]
struct MaxUnpool {
    shape: Shape,
    windows: Arc<[Vec<Window>]>,
}

impl Primitive for MaxUnpool {
    fn kind(&self) -> OpKind {
        OpKind::MaxUnpool(self.windows.clone())
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.shape.iter_mut().collect()
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let pooled: Shape = self.shape[..2].iter().copied().chain(self.windows.iter().map(Vec::len)).collect();
        ensure!(
            inputs.iter().all(|input| input.shape == pooled),
            Shape,
            "the values and positions must have shape {pooled:?}"
        );
        one(Spec::new(self.shape.clone(), inputs[0].dtype))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).max_unpool(&inputs[0], &inputs[1], &self.windows, &self.shape)?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::input(1)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(at_positions(&g.only()?, &context.input(1)?)?)
    }

    fn flow(&self, input: usize) -> Flow {
        if input == 0 { Flow::Passes } else { Flow::Stops }
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        let mut unpool = self.clone();
        unpool.shape[0] *= batch.size;
        batch.folding(unpool)
    }
}

impl Tensor {
    fn maxima(&self, pool: MaxPool) -> Result<(Self, Self)> {
        let results = apply_many(pool, [self])?;
        Ok((results[0].clone(), results[1].detach()))
    }

    fn sliding_maxima(&self, slides: Vec<Slide>) -> Result<(Self, Self)> {
        self.maxima(MaxPool {
            windows: slides.iter().map(Slide::windows).collect::<Result<_>>()?,
            slides: Some(slides),
        })
    }

    fn max_pool(&self, rank: usize, kernel: impl IntoShape, options: MaxPoolOptions) -> Result<(Self, Self)> {
        let (kernel, MaxPoolOptions { stride, padding, dilation, ceil_mode }) = (Sizes::of(kernel), &options);
        let window = KernelOptions { stride: stride.as_ref().unwrap_or(&kernel), padding, dilation };
        self.pooled(rank, |x| x.sliding_maxima(window.pooling(x, &kernel, *ceil_mode)?))
    }

    fn adaptive_max_pool(&self, rank: usize, size: impl IntoShape) -> Result<(Self, Self)> {
        let size = Sizes::of(size).each("output size", rank, 0)?;
        let windows =
            |(input, output)| workspace::collect(adaptive_spans(input, output)?.into_iter().map(Window::from));
        self.pooled(rank, |x| match even_slides(&x.shape()[2..], &size) {
            Some(slides) => x.sliding_maxima(slides),
            None => {
                let windows = x.shape()[2..].iter().copied().zip(size).map(windows).collect::<Result<_>>()?;
                x.maxima(MaxPool { windows, slides: None })
            }
        })
    }
}

fn with_indices((values, positions): (Tensor, Tensor)) -> Result<(Tensor, Tensor)> {
    Ok((values, positions.to(DType::I64)?))
}

macro_rules! max_pools {
    ($(
        $rank:literal => $(#[$doc:meta])* $name:ident, $with:ident, $indices:ident, $indices_with:ident,
        $(#[$adaptive_doc:meta])* $adaptive:ident, $adaptive_indices:ident;
    )*) => {
        impl Tensor {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self, kernel_size: impl IntoShape) -> Result<Self> {
                call(stringify!($name), || Ok(self.max_pool($rank, kernel_size, MaxPoolOptions::new())?.0))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") with options.")]
            #[track_caller]
            pub fn $with(&self, kernel_size: impl IntoShape, options: MaxPoolOptions) -> Result<Self> {
                call(stringify!($with), || Ok(self.max_pool($rank, kernel_size, options)?.0))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), and the `i64` position of")]
            /// each maximum among the flattened spatial dims.
            #[track_caller]
            pub fn $indices(&self, kernel_size: impl IntoShape) -> Result<(Self, Self)> {
                call(stringify!($indices), || self.$indices_with(kernel_size, MaxPoolOptions::new()))
            }

            #[doc = concat!("[`", stringify!($indices), "`](Self::", stringify!($indices), ") with options.")]
            #[track_caller]
            pub fn $indices_with(&self, kernel_size: impl IntoShape, options: MaxPoolOptions) -> Result<(Self, Self)> {
                call(stringify!($indices_with), || self.max_pool($rank, kernel_size, options).and_then(with_indices))
            }

            $(#[$adaptive_doc])*
            #[track_caller]
            pub fn $adaptive(&self, output_size: impl IntoShape) -> Result<Self> {
                call(stringify!($adaptive), || Ok(self.adaptive_max_pool($rank, output_size)?.0))
            }

            #[doc = concat!("[`", stringify!($adaptive), "`](Self::", stringify!($adaptive), "), and the `i64`")]
            /// position of each maximum among the flattened spatial dims.
            #[track_caller]
            pub fn $adaptive_indices(&self, output_size: impl IntoShape) -> Result<(Self, Self)> {
                call(stringify!($adaptive_indices), || self.adaptive_max_pool($rank, output_size).and_then(with_indices))
            }
        )*}
    };
}

max_pools! {
    1 =>
    /// [`max_pool2d`](Self::max_pool2d) for signals, which have one spatial dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 3, 9, 5]]).max_pool1d(2)?, Tensor::new([[3, 9]]));
    /// # Ok::<(), Error>(())
    /// ```
    max_pool1d, max_pool1d_with, max_pool1d_with_indices, max_pool1d_with_indices_with,
    /// [`adaptive_max_pool2d`](Self::adaptive_max_pool2d) for signals, which have one spatial dim.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[1, 3, 7]]).adaptive_max_pool1d(2)?, Tensor::new([[3, 7]]));
    /// # Ok::<(), Error>(())
    /// ```
    adaptive_max_pool1d, adaptive_max_pool1d_with_indices;

    2 =>
    /// The maximum of each window of images of shape `[batch, channels, height, width]`, or of one image with no batch
    /// dim. The windows have one size for both dims or one for each, and by default they do not overlap.
    ///
    /// NaN wins, and the first of equal maxima takes the gradient.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let image = Tensor::new([[[1, 2], [6, 3]]]);
    /// assert_eq!(image.max_pool2d(2)?, Tensor::new([[[6]]]));
    /// let (_, positions) = image.max_pool2d_with_indices([1, 2])?;
    /// assert_eq!(positions, Tensor::new([[[1i64], [2]]]));
    /// # Ok::<(), Error>(())
    /// ```
    max_pool2d, max_pool2d_with, max_pool2d_with_indices, max_pool2d_with_indices_with,
    /// [`max_pool2d`](Self::max_pool2d) with windows that cover the input evenly and give `output_size`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::ones([8, 64, 7, 9], DType::F32)?.adaptive_max_pool2d([2, 3])?.shape(), [8, 64, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    adaptive_max_pool2d, adaptive_max_pool2d_with_indices;

    3 =>
    /// [`max_pool2d`](Self::max_pool2d) for volumes, which have three spatial dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::ones([3, 4, 6, 8], DType::F32)?.max_pool3d(2)?.shape(), [3, 2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    max_pool3d, max_pool3d_with, max_pool3d_with_indices, max_pool3d_with_indices_with,
    /// [`adaptive_max_pool2d`](Self::adaptive_max_pool2d) for volumes, which have three spatial dims.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::ones([3, 4, 6, 8], DType::F32)?.adaptive_max_pool3d(3)?.shape(), [3, 3, 3, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    adaptive_max_pool3d, adaptive_max_pool3d_with_indices;
}
