//! The discrete Fourier transform.

mod four_step;
mod plan;

use plan::{Plan, Precision};
use std::ops::Mul;
use wengert_core::{Array, Backend, Complex, DType, Layout, Result, Scalar, Shape, Stored, dtype};
use wengert_cpu::{Cpu, try_for_rows};

/// A kind of transform. The spectrum of a real signal holds only the frequencies that are not negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Of a complex signal, with a negative exponent.
    Forward,
    /// Of a complex signal, with a positive exponent.
    Inverse,
    /// [`Forward`](Self::Forward) of a real signal.
    FromReal,
    /// [`Inverse`](Self::Inverse) to a real signal. Each negative frequency is the conjugate of its mirror image.
    ToReal,
}

/// A transform of each lane of an array.
#[derive(Clone, Copy)]
pub struct Transform {
    /// Which transform it is.
    pub kind: Kind,
    /// The length of the signals.
    pub len: usize,
    /// The factor of the results.
    pub scale: f64,
    /// In the spectrum of a real signal, a further factor of each frequency whose mirror image is left out.
    pub mirrored: f64,
}

/// Lanes are transformed together up to about this many points, which stay in the cache until they are scaled.
const BLOCK: usize = 1 << 12;

impl Transform {
    /// The lengths of a lane of the input and of the result.
    pub fn lens(self) -> [usize; 2] {
        match self.kind {
            Kind::FromReal => [self.len, self.len / 2 + 1],
            Kind::ToReal => [self.len / 2 + 1, self.len],
            _ => [self.len; 2],
        }
    }

    /// The conjugate transpose of this linear map.
    pub fn adjoint(self) -> Self {
        match self.kind {
            Kind::Forward => Self { kind: Kind::Inverse, ..self },
            Kind::Inverse => Self { kind: Kind::Forward, ..self },
            Kind::FromReal => Self { kind: Kind::ToReal, mirrored: self.mirrored / 2.0, ..self },
            Kind::ToReal => Self { kind: Kind::FromReal, mirrored: self.mirrored * 2.0, ..self },
        }
    }

    /// Transforms the last dim of `x`, padded with zeros, in the precision of `real`, which is `f32` or `f64`.
    pub fn apply(self, x: &Array, real: DType) -> Result<Array> {
        if real == DType::F32 { self.apply_in::<f32>(x) } else { self.apply_in::<f64>(x) }
    }

    fn apply_in<T: Precision>(self, x: &Array) -> Result<Array>
    where
        Complex<T>: Stored,
    {
        let ([given, kept], complex) = (self.lens(), dtype::complex(T::DTYPE));
        let result =
            || Array::empty(&with_last(x.shape(), kept), if self.kind == Kind::ToReal { T::DTYPE } else { complex });
        if x.shape()[..x.ndim() - 1].contains(&0) {
            return result();
        }
        if let Some(sides) = four_step::sides(self.len) {
            return self.long::<T>(x, sides);
        }
        let mut x = padded(x, given, if self.kind == Kind::FromReal { T::DTYPE } else { complex })?;
        match &*Plan::<T>::get(self.kind, self.len)? {
            Plan::Complex(plan) => {
                self.for_lanes(x.as_mut_slice(), &**plan, |_, signal| scale(signal, self.scale))?;
                Ok(x)
            }
            Plan::FromReal(plan) => self.between(x, result()?, plan.get_scratch_len(), |signal, spectrum, scratch| {
                plan.process_with_scratch(signal, spectrum, scratch).expect("the lengths are the plan's");
                self.weigh(spectrum, self.mirrored);
            }),
            Plan::ToReal(plan) => {
                self.between(x, result()?, plan.get_scratch_len(), |spectrum: &mut [Complex<T>], signal, scratch| {
                    self.weigh(spectrum, self.mirrored);
                    // The frequencies that are their own mirror images add nothing real through their imaginary parts.
                    spectrum[0].im = T::zero();
                    spectrum[if self.len.is_multiple_of(2) { self.len / 2 } else { 0 }].im = T::zero();
                    plan.process_with_scratch(spectrum, signal, scratch).expect("the lengths are the plan's");
                })
            }
        }
    }

    /// The cost of one lane, in additions.
    fn work(self) -> usize {
        self.len * (self.len.ilog2() as usize + 1)
    }

    /// Transforms complex `signals` in place, and calls `finish` with the number and the points of each.
    fn for_lanes<T: Precision>(
        self,
        signals: &mut [Complex<T>],
        plan: &dyn rustfft::Fft<T>,
        finish: impl Fn(usize, &mut [Complex<T>]) + Sync,
    ) -> Result<()>
    where
        Complex<T>: Stored,
    {
        // `rustfft` may pair up the lanes of one call and round them otherwise, so tasks have whole blocks.
        let per_block = (BLOCK / self.len).max(1);
        let mut blocks = wengert_core::workspace::collect(signals.chunks_mut(per_block * self.len))?;
        try_for_rows(blocks.len(), per_block * self.work(), blocks.as_mut_slice(), |numbers, blocks| {
            let mut scratch = Array::empty(&[plan.get_inplace_scratch_len()], dtype::complex(T::DTYPE))?;
            for (number, block) in numbers.zip(blocks) {
                plan.process_with_scratch(block, scratch.as_mut_slice());
                (number * per_block..).zip(block.chunks_exact_mut(self.len)).for_each(|(lane, it)| finish(lane, it));
            }
            Ok(())
        })
    }

    /// Fills each lane of `out` from that of `x` by `transform`, which also gets `scratch` elements of working space.
    fn between<From: Stored, To: Stored, S: Stored>(
        self,
        mut x: Array,
        mut out: Array,
        scratch: usize,
        transform: impl Fn(&mut [From], &mut [To], &mut [S]) + Sync,
    ) -> Result<Array> {
        let [given, kept] = self.lens();
        try_for_rows(x.numel() / given, self.work(), (x.as_mut_slice(), out.as_mut_slice()), |_, (x, out)| {
            let mut scratch = Array::empty(&[scratch], S::DTYPE)?;
            let lanes = x.chunks_exact_mut(given).zip(out.chunks_exact_mut(kept));
            lanes.for_each(|(x, out)| transform(x, out, scratch.as_mut_slice()));
            Ok(())
        })?;
        Ok(out)
    }

    /// Scales the spectrum of a real signal, with the further factor `mirrored` where it applies.
    fn weigh<T: Precision>(self, spectrum: &mut [Complex<T>], mirrored: f64) {
        let (zero, rest) = spectrum.split_at_mut(1);
        let (with_images, nyquist) = rest.split_at_mut((self.len - 1) / 2);
        scale(zero, self.scale);
        scale(with_images, self.scale * mirrored);
        scale(nyquist, self.scale);
    }

    /// Any kind of transform of long signals, as a complex one in four steps.
    fn long<T: Precision>(self, x: &Array, sides: [usize; 2]) -> Result<Array>
    where
        Complex<T>: Stored,
    {
        let (half, complex) = (self.len / 2 + 1, dtype::complex(T::DTYPE));
        let weighed = |x: &Array, mirrored| -> Result<Array> {
            let mut spectra = padded(x, half, complex)?;
            spectra.as_mut_slice::<Complex<T>>().chunks_exact_mut(half).for_each(|lane| self.weigh(lane, mirrored));
            Ok(spectra)
        };
        let unscaled = |kind| Self { kind, scale: 1.0, ..self };
        match self.kind {
            Kind::FromReal => {
                let whole = four_step::apply::<T>(unscaled(Kind::Forward), x, sides)?;
                weighed(&whole.view(whole.layout().slice(x.ndim() - 1, 0, half, 1)), self.mirrored)
            }
            // A frequency and its mirror image add the same real part.
            Kind::ToReal => Cpu.cast(
                &four_step::apply::<T>(unscaled(Kind::Inverse), &weighed(x, 2.0 * self.mirrored)?, sides)?,
                T::DTYPE,
            ),
            _ => four_step::apply::<T>(self, x, sides),
        }
    }
}

fn scale<T: Precision>(points: &mut [Complex<T>], factor: f64) {
    if factor != 1.0 {
        let factor = Scalar::Float(factor).to::<T>();
        points.iter_mut().for_each(|point| *point = point.mul(factor));
    }
}

fn with_last(shape: &[usize], len: usize) -> Shape {
    shape[..shape.len() - 1].iter().copied().chain([len]).collect()
}

/// A contiguous copy of `x` in `dtype`, with its last dim padded with zeros to `len`.
fn padded(x: &Array, len: usize, dtype: DType) -> Result<Array> {
    let (last, layout) = (x.ndim() - 1, Layout::contiguous(&with_last(x.shape(), len))?);
    let (given, mut out) = (x.shape()[last], Array::empty_as(layout.clone(), dtype)?);
    Cpu.copy(x, out.target().part(&layout.slice(last, 0, given, 1)))?;
    if given < len {
        Cpu.copy(&Array::scalar(0.into(), dtype), out.target().part(&layout.slice(last, given, len - given, 1)))?;
    }
    Ok(out)
}
