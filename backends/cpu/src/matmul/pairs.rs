//! Products of `bf16` matrices by AVX-512's dot product instruction, which does twice the work of a multiply-add.
//!
//! The instruction takes two consecutive terms in each 32-bit lane, and sums in `f32`. So the operands are seen as
//! `f32` matrices of *pairs*, with half as many terms, and the blocking and packing of `f32` serve unchanged. The
//! instruction reads subnormal numbers, which are under 1.2e-38, as zero.

use super::microkernel::Microkernel;
use crate::math::Real;
use crate::simd::vectorized;
use crate::{Cpu, pool};
use wengert_core::{Array, Backend, DType, Layout, Result, Shape, Strides};

/// Whether this processor has the instruction.
fn are_supported() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512bf16") && fearless_simd::Level::new().as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether the product of `a` and `b` can be computed on pairs, and is large enough to gain from it.
pub(super) fn suit(a: &Array, b: &Array) -> bool {
    let ([.., m, k], [.., n]) = (a.shape(), b.shape()) else { unreachable!("a matrix has two dims") };
    let repeats = |x: &Array| x.layout().strides()[x.ndim() - 2..].contains(&0);
    a.dtype() == DType::BF16
        && (*m > super::dots::MOST_ROWS && *n > 1 && *k >= 32 && k.is_multiple_of(2))
        && !(repeats(a) || repeats(b))
        && are_supported()
}

/// The matrices `x` with each two neighbours along `dim`, one of their own two dims, as one element.
pub(super) fn along(x: &Array, dim: usize) -> Result<Array> {
    let (distinct, last) = (x.view(x.layout().unexpanded()), x.ndim() - 1);
    let paired = if x.layout().strides()[dim] == 1 {
        let copy = || {
            Cpu.copy_as(&distinct, distinct.layout().move_dim(dim, last).to_contiguous().move_dim(last, dim), x.dtype())
        };
        match reinterpreted(&distinct, dim) {
            Some(paired) => paired,
            None => reinterpreted(&copy()?, dim).expect("the lanes of a dense copy have an even length"),
        }
    } else {
        let paired = interleaved(&distinct.view(distinct.layout().transpose(dim, last - 1)))?;
        paired.view(paired.layout().transpose(dim, last - 1))
    };
    let mut shape = Shape::from(x.shape());
    shape[dim] /= 2;
    Ok(paired.view(paired.layout().expand(&shape)))
}

/// A view of the pairs along a `dim` of stride 1, if they are all aligned.
fn reinterpreted(x: &Array, dim: usize) -> Option<Array> {
    let firsts = x.layout().slice(dim, 0, x.shape()[dim] / 2, 2);
    let aligned = firsts.offset().is_multiple_of(2) && firsts.axes().all(|(len, stride)| len == 1 || stride % 2 == 0);
    let strides: Strides = firsts.strides().iter().map(|stride| stride / 2).collect();
    let layout = Layout::strided(firsts.shape(), &strides, firsts.offset() / 2).ok().filter(|_| aligned)?;
    Some(Array::new(x.buffer().clone(), layout, DType::F32))
}

/// Merges each two rows into one row of pairs.
fn interleaved(x: &Array) -> Result<Array> {
    let (x, mut shape) = (Cpu.contiguous(x, x.dtype())?, Shape::from(x.shape()));
    let len = shape[x.ndim() - 1];
    shape[x.ndim() - 2] /= 2;
    let mut out = Array::empty(&shape, DType::F32)?;
    let bits: &[u16] = bytemuck::cast_slice(x.as_slice::<wengert_core::bf16>());
    pool::for_rows(out.numel() / len, 2 * len, out.as_mut_slice::<f32>(), |rows, out| {
        vectorized! {
            for (out, two) in out.chunks_exact_mut(len).zip(bits[2 * len * rows.start..].chunks_exact(2 * len)) {
                for ((pair, &first), &second) in out.iter_mut().zip(&two[..len]).zip(&two[len..]) {
                    *pair = f32::from_bits(u32::from(first) | u32::from(second) << 16);
                }
            }
        }
    });
    Ok(out)
}

impl<T: Real> Microkernel<'_, T> {
    /// [`run`](Self::run) on operands that hold pairs.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the operands [`suit`] pairs.
    pub(super) unsafe fn run_on_pairs(&self) {
        #[cfg(target_arch = "x86_64")]
        if const { matches!(T::DTYPE, DType::F32) } {
            // SAFETY: the caller's contract.
            return unsafe { avx512::run(self) };
        }
        unreachable!("nothing suits pairs without the instruction");
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use super::super::microkernel::{Microkernel, MultiplyAdd, ROWS};
    use crate::math::Real;
    use fearless_simd::{Level, Simd};
    use std::mem::transmute_copy;

    struct DotProduct;

    impl MultiplyAdd for DotProduct {
        #[inline(always)]
        unsafe fn apply<T: Real, S: Simd>(a: T::Vector<S>, b: T::Vector<S>, sum: T::Vector<S>) -> T::Vector<S> {
            // SAFETY: the caller's contract; each vector has 512 bits.
            unsafe {
                let (sum, a, b) = (transmute_copy(&sum), transmute_copy(&a), transmute_copy(&b));
                transmute_copy(&std::arch::x86_64::_mm512_dpbf16_ps(sum, a, b))
            }
        }
    }

    // The vector operations are inlined only into a function that has every feature of their level.
    #[target_feature(enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma,avx512vbmi,avx512vl")]
    #[target_feature(enable = "avx512vbmi2,avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt,movbe")]
    #[target_feature(enable = "pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves")]
    #[target_feature(enable = "avx512bf16")]
    pub(super) unsafe fn run<T: Real>(microkernel: &Microkernel<T>) {
        let simd = Level::new().as_avx512().expect("pairs need AVX-512");
        // SAFETY: the contract of `run_on_pairs`.
        unsafe { microkernel.tiles::<_, DotProduct, ROWS>(simd) }
    }
}
