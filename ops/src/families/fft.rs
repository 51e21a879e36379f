//! Discrete Fourier transforms.
//!
//! One primitive transforms one dim, in double precision. All other transforms are composites of it.

use crate::internal::*;
use wengert_linalg::fourier;

pub(crate) mod options {
    pub use super::{FftNorm, FftOptions, FftnOptions};
}

/// Which of a transform and its inverse is divided by the number of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FftNorm {
    /// The inverse.
    Backward,
    /// The forward transform.
    Forward,
    /// Each by the square root, so that both keep lengths.
    Ortho,
}

options! {
    /// Options of the transforms along one dim, such as [`Tensor::fft_with`].
    FftOptions {
        /// The length of the signal. The input is cut, or padded with zeros, to suit it.
        n: Option<usize> = None, from |n: usize| Some(n);
        /// The dim to transform; the last by default.
        dim: i64 = -1, from |dim: impl Dim| dim.get();
        /// Where to divide by the length; in the inverse by default.
        norm: FftNorm = FftNorm::Backward;
    }
}

options! {
    /// Options of the transforms along several dims, such as [`Tensor::fft2_with`] and [`Tensor::fftn_with`].
    FftnOptions {
        /// The length of the signal in each dim, or -1 for the default. The input is cut, or padded with zeros, to
        /// suit.
        #[doc(alias = "s")]
        shape: Option<Vec<i64>> = None, from |shape: impl IntoShape| Some(shape.signed().to_vec());
        /// The dims to transform. By default they are the last: as many as `shape` has, or else two or all.
        dims: Option<Vec<i64>> = None, from |dims: impl IntoShape| Some(dims.signed().to_vec());
        /// Where to divide by the number of points; in the inverse by default.
        norm: FftNorm = FftNorm::Backward;
    }
}

impl FftOptions {
    fn general(self) -> FftnOptions {
        FftnOptions { shape: self.n.map(|n| vec![n.get()]), dims: Some(vec![self.dim]), norm: self.norm }
    }
}

impl FftnOptions {
    fn in_two_dims(self) -> Self {
        Self { dims: self.dims.or(Some(vec![-2, -1])), ..self }
    }
}

/// The transform of one dim, padded with zeros to `len`, times `scale`.
#[derive(Clone)]
struct Dft {
    dim: usize,
    len: usize,
    inverse: bool,
    /// Whether only the frequencies that are not negative are kept.
    one_sided: bool,
    scale: f64,
    /// The complex dtype that the result is rounded to.
    dtype: DType,
}

impl Primitive for Dft {
    fn kind(&self) -> OpKind {
        OpKind::Dft { dim: self.dim, inverse: self.inverse, one_sided: self.one_sided, scale: self.scale }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        vec![&mut self.len]
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let mut shape = Shape::from(inputs[0].shape());
        ensure!(
            shape[self.dim] <= self.len,
            Shape,
            "a signal of {} points does not fit in {}",
            shape[self.dim],
            self.len
        );
        shape[self.dim] = if self.one_sided { self.len / 2 + 1 } else { self.len };
        one(Spec::new(shape, self.dtype))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let (spec, x) = (&specs[0], devices::transfer(&inputs[0], Device::Cpu)?);
        let is_read_as_it_is = dtype::widened(dtype::floating(x.dtype())) == x.dtype();
        let x = if is_read_as_it_is { x } else { backend(Device::Cpu).cast(&x, DType::F64)? };
        let (last, mut moved) = (spec.ndim() - 1, spec.shape.clone());
        moved[self.dim..].rotate_left(1);
        let mut out = Array::empty(&moved, spec.dtype)?;
        let transform = fourier::Transform { len: self.len, inverse: self.inverse, scale: self.scale };
        transform.apply(&x.view(x.layout().move_dim(self.dim, last)), &mut out, wengert_cpu::run_tasks)?;
        one(out.view(out.layout().move_dim(last, self.dim)).moved_to(spec.device)?)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let dtype = dtype::complex(dtype::widened(context.input_spec(0).dtype));
        let adjoint = apply(Self { inverse: !self.inverse, one_sided: false, dtype, ..*self }, [&g.only()?])?;
        context.first(adjoint.narrow(self.dim, 0, context.input_spec(0).shape[self.dim])?)
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1, ..*self })
    }
}

/// A kind of transform. The real transforms keep only the first half of the spectrum along their last dim.
#[derive(Clone, Copy, PartialEq)]
enum Transform {
    Forward,
    Inverse,
    FromReal,
    ToReal,
}

impl Transform {
    /// The dims to transform, each with the length of the signal in it.
    fn axes(self, x: &Tensor, options: &FftnOptions) -> Result<Vec<(usize, usize)>> {
        let count = options.shape.as_ref().map_or(x.ndim(), Vec::len);
        let dims = x.dims_in_order(&options.dims.clone().unwrap_or_else(|| (-(count as i64)..0).collect()))?;
        let lens = options.shape.clone().unwrap_or_else(|| vec![-1; dims.len()]);
        ensure!(lens.len() == dims.len(), Shape, "the lengths {lens:?} and the dims {dims:?} must be equally many");
        let axis = |(&dim, len): (&usize, i64)| {
            let len = match (len, x.shape()[dim] as i64) {
                (-1, size) if self == Self::ToReal && Some(&dim) == dims.last() => (size - 1).saturating_mul(2),
                (-1, size) => size,
                _ => len,
            };
            ensure!(len > 0, Shape, "a signal needs at least one point, but has {len} in dim {dim}");
            Ok((dim, len as usize))
        };
        dims.iter().zip(lens).map(axis).collect()
    }

    /// Transforms one dim as a complex signal of `len` points, to a result of `dtype`.
    fn along(self, x: Tensor, (dim, len): (usize, usize), norm: FftNorm, dtype: DType) -> Result<Tensor> {
        let inverse = matches!(self, Self::Inverse | Self::ToReal);
        let scale = match (norm, inverse) {
            (FftNorm::Ortho, _) => (len as f64).sqrt().recip(),
            (FftNorm::Backward, true) | (FftNorm::Forward, false) => (len as f64).recip(),
            _ => 1.0,
        };
        let one_sided = self == Self::FromReal;
        apply(Dft { dim, len, inverse, one_sided, scale, dtype }, [&x.narrow(dim, 0, len.min(x.shape()[dim]))?])
    }

    /// Transforms each of `axes` in turn. Only the last result is rounded to `dtype`.
    fn along_each(self, x: Tensor, axes: &[(usize, usize)], norm: FftNorm, dtype: DType) -> Result<Tensor> {
        let Some((&last, others)) = axes.split_last() else { return x.to(dtype) };
        let x = others.iter().try_fold(x, |x, &axis| self.along(x, axis, norm, DType::ComplexF64))?;
        self.along(x, last, norm, dtype)
    }

    fn of(self, x: &Tensor, options: FftnOptions) -> Result<Tensor> {
        let axes = self.axes(x, &options)?;
        let (norm, dtype) = (options.norm, dtype::complex(dtype::widened(dtype::floating(x.dtype()))));
        match (self, &axes[..]) {
            (Self::Forward | Self::Inverse, _) => self.along_each(x.clone(), &axes, norm, dtype),
            (Self::FromReal, &[ref others @ .., last]) => {
                ensure!(!x.dtype().is_complex(), DType, "the signal must be real, not {}", x.dtype());
                let half =
                    self.along(x.clone(), last, norm, if others.is_empty() { dtype } else { DType::ComplexF64 })?;
                Self::Forward.along_each(half, others, norm, dtype)
            }
            (Self::ToReal, &[ref others @ .., last @ (dim, len)]) => {
                let half = x.narrow(dim, 0, x.shape()[dim].min(len / 2 + 1))?;
                let half = with_mirror_images(&self.along_each(half, others, norm, DType::ComplexF64)?, dim, len)?;
                // A view would keep the imaginary parts alive.
                self.along(half, last, norm, dtype)?.real()?.copy()
            }
            _ => bail!(Shape, "a real transform needs at least one dim"),
        }
    }
}

/// Doubles each frequency that has a conjugate partner in a signal of `len` points. The partner, which `half` leaves
/// out, would add the same real part.
fn with_mirror_images(half: &Tensor, dim: usize, len: usize) -> Result<Tensor> {
    let frequencies = Tensor::arange(0..half.shape()[dim], (DType::F64, half.device()))?;
    let copies = frequencies.mul(2)?.remainder(len)?.ne(0)?.to(DType::F64)?.add(1)?;
    half.to(DType::ComplexF64)?.mul(copies.reshape([vec![half.shape()[dim]], vec![1; half.ndim() - dim - 1]].concat())?)
}

/// Defines transforms, each with its `_with` form.
macro_rules! transforms {
    ($($(#[$doc:meta])* pub $name:ident(), $with:ident: $transform:ident, $options:ident $(. $adapt:ident())?;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Result<Self> {
            call(stringify!($name), || self.$with($options::new()))
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") with options.")]
        #[track_caller]
        pub fn $with(&self, options: $options) -> Result<Self> {
            call(stringify!($with), || Transform::$transform.of(self, options$(.$adapt())?))
        }
    )*};
}

impl Tensor {
    transforms! {
        /// The discrete Fourier transform of the last dim. The result is `Complex<f64>` for an input of double
        /// precision, and `Complex<f32>` for any other.
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([3.0, 1.0]).fft()?.real()?, Tensor::new([4.0, 2.0]));
        /// # Ok::<(), Error>(())
        /// ```
        pub fft(), fft_with: Forward, FftOptions.general();

        /// The inverse of [`fft`](Self::fft).
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([4.0, 2.0]).ifft()?.real()?, Tensor::new([3.0, 1.0]));
        /// # Ok::<(), Error>(())
        /// ```
        pub ifft(), ifft_with: Inverse, FftOptions.general();

        /// The first `n / 2 + 1` frequencies of the [`fft`](Self::fft) of a real signal; the others mirror them.
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([1.0, 0.0, -1.0, 0.0]).rfft()?.real()?, Tensor::new([0.0, 2.0, 0.0]));
        /// # Ok::<(), Error>(())
        /// ```
        pub rfft(), rfft_with: FromReal, FftOptions.general();

        /// The inverse of [`rfft`](Self::rfft). The signal has an even length unless [`FftOptions::n`] gives it.
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([0.0, 2.0, 0.0]).irfft()?, Tensor::new([1.0, 0.0, -1.0, 0.0]));
        /// # Ok::<(), Error>(())
        /// ```
        pub irfft(), irfft_with: ToReal, FftOptions.general();

        /// [`fft`](Self::fft) of the last two dims.
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([[1.0, 1.0], [1.0, 1.0]]).fft2()?.real()?, Tensor::new([[4.0, 0.0], [0.0, 0.0]]));
        /// # Ok::<(), Error>(())
        /// ```
        pub fft2(), fft2_with: Forward, FftnOptions.in_two_dims();

        /// The inverse of [`fft2`](Self::fft2).
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([[4.0, 0.0], [0.0, 0.0]]).ifft2()?.real()?, Tensor::new([[1.0, 1.0], [1.0, 1.0]]));
        /// # Ok::<(), Error>(())
        /// ```
        pub ifft2(), ifft2_with: Inverse, FftnOptions.in_two_dims();

        /// [`fft2`](Self::fft2) of a real signal, with half of the last dim as in [`rfft`](Self::rfft).
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::ones([8, 8], DType::F32)?.rfft2()?.shape(), [8, 5]);
        /// # Ok::<(), Error>(())
        /// ```
        pub rfft2(), rfft2_with: FromReal, FftnOptions.in_two_dims();

        /// The inverse of [`rfft2`](Self::rfft2).
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// let x = Tensor::new([[1.0, 2.0], [3.0, 4.0]]);
        /// assert_eq!(x.rfft2()?.irfft2()?, x);
        /// # Ok::<(), Error>(())
        /// ```
        pub irfft2(), irfft2_with: ToReal, FftnOptions.in_two_dims();

        /// [`fft`](Self::fft) of every dim.
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([[[1.0]], [[3.0]]]).fftn()?.real()?, Tensor::new([[[4.0]], [[-2.0]]]));
        /// # Ok::<(), Error>(())
        /// ```
        pub fftn(), fftn_with: Forward, FftnOptions;

        /// The inverse of [`fftn`](Self::fftn).
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::new([[[4.0]], [[-2.0]]]).ifftn()?.real()?, Tensor::new([[[1.0]], [[3.0]]]));
        /// # Ok::<(), Error>(())
        /// ```
        pub ifftn(), ifftn_with: Inverse, FftnOptions;

        /// [`fftn`](Self::fftn) of a real signal, with half of the last dim as in [`rfft`](Self::rfft).
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// assert_eq!(Tensor::ones([2, 3, 7], DType::F32)?.rfftn()?.shape(), [2, 3, 4]);
        /// # Ok::<(), Error>(())
        /// ```
        pub rfftn(), rfftn_with: FromReal, FftnOptions;

        /// The inverse of [`rfftn`](Self::rfftn).
        ///
        /// ```
        /// # use wengert::prelude::*;
        /// let spectrum = Tensor::ones([2, 3, 7], DType::F32)?.rfftn()?;
        /// assert_eq!(spectrum.irfftn_with(FftnOptions::new().shape([2, 3, 7]))?.shape(), [2, 3, 7]);
        /// # Ok::<(), Error>(())
        /// ```
        pub irfftn(), irfftn_with: ToReal, FftnOptions;
    }

    /// Rotates `dims` of a spectrum so that the frequency zero is in the middle.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([0, 1, 2, -2, -1]).fftshift(..)?, Tensor::new([-2, -1, 0, 1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fftshift(&self, dims: impl Dims) -> Result<Self> {
        call("fftshift", || self.rolled_by_half(dims, 1))
    }

    /// The inverse of [`fftshift`](Self::fftshift).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([-2, -1, 0, 1, 2]).ifftshift(..)?, Tensor::new([0, 1, 2, -2, -1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn ifftshift(&self, dims: impl Dims) -> Result<Self> {
        call("ifftshift", || self.rolled_by_half(dims, -1))
    }

    fn rolled_by_half(&self, dims: impl Dims, direction: i64) -> Result<Self> {
        dims.refuse_keep()?;
        let dims = self.dims_in_order(&dims)?;
        if dims.is_empty() {
            return self.copy();
        }
        self.roll(dims.iter().map(|&dim| self.shape()[dim] as i64 / 2 * direction).collect::<Vec<_>>(), dims)
    }
}
