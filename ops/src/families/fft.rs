//! Discrete Fourier transforms.
//!
//! One primitive transforms one dim. All other transforms are composites of it.

mod short_time;

use crate::internal::*;
use wengert_linalg::fourier::{Kind, Transform};

pub(crate) mod options {
    pub use super::short_time::{IstftOptions, StftOptions};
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
    /// The options with which the transform in the other direction divides as this one should.
    fn reversed(self) -> Self {
        let norm = match self.norm {
            FftNorm::Backward => FftNorm::Forward,
            FftNorm::Forward => FftNorm::Backward,
            FftNorm::Ortho => FftNorm::Ortho,
        };
        Self { norm, ..self }
    }

    fn general(self) -> FftnOptions {
        FftnOptions { shape: self.n.map(|n| vec![n.get()]), dims: Some(vec![self.dim]), norm: self.norm }
    }
}

impl FftnOptions {
    fn in_two_dims(self) -> Self {
        Self { dims: self.dims.or(Some(vec![-2, -1])), ..self }
    }
}

/// The transform of one dim, padded with zeros to the length that it takes.
#[derive(Clone)]
struct Dft {
    dim: usize,
    transform: Transform,
}

impl Primitive for Dft {
    fn kind(&self) -> OpKind {
        let Transform { kind, scale, mirrored, .. } = self.transform;
        let (inverse, real) =
            (matches!(kind, Kind::Inverse | Kind::ToReal), matches!(kind, Kind::FromReal | Kind::ToReal));
        OpKind::Dft { dim: self.dim, inverse, scale, mirrored: real.then_some(mirrored) }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        vec![&mut self.transform.len]
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (mut shape, [taken, kept]) = (Shape::from(inputs[0].shape()), self.transform.lens());
        let given = std::mem::replace(&mut shape[self.dim], kept);
        ensure!(given <= taken && self.transform.len > 0, Shape, "a signal of {given} points does not fit in {taken}");
        let dtype = spectrum_dtype(inputs[0].dtype);
        one(Spec::new(shape, if self.transform.kind == Kind::ToReal { dtype::real(dtype) } else { dtype }))
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let (spec, x) = (&specs[0], devices::transfer(&inputs[0], Device::Cpu)?);
        let last = spec.ndim() - 1;
        let out = self.transform.apply(&x.view(x.layout().move_dim(self.dim, last)), dtype::real(spec.dtype))?;
        one(out.view(out.layout().move_dim(last, self.dim)).moved_to(spec.device)?)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let adjoint = apply(Self { transform: self.transform.adjoint(), ..*self }, [&g.only()?])?;
        context.first(adjoint.narrow(self.dim, 0, context.input_spec(0).shape[self.dim])?)
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.along(Self { dim: self.dim + 1, ..*self })
    }
}

fn spectrum_dtype(signal: DType) -> DType {
    dtype::complex(dtype::widened(dtype::floating(signal)))
}

/// The dims to transform, each with the length of the signal in it.
fn axes(kind: Kind, x: &Tensor, options: &FftnOptions) -> Result<Vec<(usize, usize)>> {
    let count = options.shape.as_ref().map_or(x.ndim(), Vec::len);
    let dims = x.dims_in_order(&options.dims.clone().unwrap_or_else(|| (-(count as i64)..0).collect()))?;
    let lens = options.shape.clone().unwrap_or_else(|| vec![-1; dims.len()]);
    ensure!(lens.len() == dims.len(), Shape, "the lengths {lens:?} and the dims {dims:?} must be equally many");
    let axis = |(&dim, len): (&usize, i64)| {
        let len = match (len, x.shape()[dim] as i64) {
            (-1, size) if kind == Kind::ToReal && Some(&dim) == dims.last() => (size - 1).saturating_mul(2),
            (-1, size) => size,
            _ => len,
        };
        ensure!(len > 0, Shape, "a signal needs at least one point, but has {len} in dim {dim}");
        Ok((dim, len as usize))
    };
    dims.iter().zip(lens).map(axis).collect()
}

/// Transforms one dim as a signal of `len` points.
fn along(kind: Kind, x: &Tensor, (dim, len): (usize, usize), norm: FftNorm) -> Result<Tensor> {
    let scale = match (norm, matches!(kind, Kind::Inverse | Kind::ToReal)) {
        (FftNorm::Ortho, _) => (len as f64).sqrt().recip(),
        (FftNorm::Backward, true) | (FftNorm::Forward, false) => (len as f64).recip(),
        _ => 1.0,
    };
    let transform = Transform { kind, len, scale, mirrored: 1.0 };
    apply(Dft { dim, transform }, [&x.narrow(dim, 0, transform.lens()[0].min(x.shape()[dim]))?])
}

/// A real transform is real along its last dim, and complex along the others.
fn transform(kind: Kind, x: &Tensor, options: FftnOptions) -> Result<Tensor> {
    let (axes, norm) = (axes(kind, x, &options)?, options.norm);
    // The last dim goes first, since it usually needs no transposition.
    let along_each = |kind, x, axes: &[_]| axes.iter().rev().try_fold(x, |x, &axis| along(kind, &x, axis, norm));
    match (kind, &axes[..]) {
        (Kind::Forward | Kind::Inverse, _) => along_each(kind, x.clone(), &axes)?.to(spectrum_dtype(x.dtype())),
        (Kind::FromReal, &[ref others @ .., last]) => {
            ensure!(!x.dtype().is_complex(), DType, "the signal must be real, not {}", x.dtype());
            along_each(Kind::Forward, along(kind, x, last, norm)?, others)
        }
        (Kind::ToReal, &[ref others @ .., last @ (dim, len)]) => {
            let half = x.narrow(dim, 0, x.shape()[dim].min(len / 2 + 1))?;
            along(kind, &along_each(Kind::Inverse, half, others)?, last, norm)
        }
        _ => bail!(Shape, "a real transform needs at least one dim"),
    }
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
            call(stringify!($with), || transform(Kind::$transform, self, options$(.$adapt())?))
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

    /// The real [`fft`](Self::fft) of a Hermitian signal, of which this is the first half. The spectrum has an even
    /// length unless [`FftOptions::n`] gives it.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([1.0, 0.5, 0.0]).hfft()?, Tensor::new([2.0, 1.0, 0.0, 1.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn hfft(&self) -> Result<Self> {
        call("hfft", || self.hfft_with(FftOptions::new()))
    }

    /// [`hfft`](Self::hfft) with options.
    #[track_caller]
    pub fn hfft_with(&self, options: FftOptions) -> Result<Self> {
        call("hfft_with", || self.conj()?.irfft_with(options.reversed()))
    }

    /// The inverse of [`hfft`](Self::hfft).
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([2.0, 1.0, 0.0, 1.0]).ihfft()?.real()?, Tensor::new([1.0, 0.5, 0.0]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn ihfft(&self) -> Result<Self> {
        call("ihfft", || self.ihfft_with(FftOptions::new()))
    }

    /// [`ihfft`](Self::ihfft) with options.
    #[track_caller]
    pub fn ihfft_with(&self, options: FftOptions) -> Result<Self> {
        call("ihfft_with", || self.rfft_with(options.reversed())?.conj())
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
