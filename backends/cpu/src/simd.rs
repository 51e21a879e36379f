//! Run-time choice of the instruction set.

use fearless_simd::{Simd, SimdBase};

/// Compiles `kernel` once for each instruction set and runs the best one that this CPU has. NEON needs no choice.
///
/// The compiler vectorises the loops in `kernel`. Only inlined code gets the wider instructions, so the closure and
/// every function in its loops must be `#[inline(always)]`; [`vectorized!`] marks the closure.
#[inline(always)]
pub(crate) fn dispatch<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        use fearless_simd::Level;
        let level = Level::new();
        if let Some(simd) = level.as_avx512() {
            return simd.vectorize(kernel);
        }
        if let Some(simd) = level.as_avx2() {
            return simd.vectorize(kernel);
        }
    }
    kernel()
}

/// Runs a block through [`dispatch`].
macro_rules! vectorized {
    ($($body:tt)*) => {
        $crate::simd::dispatch(#[inline(always)] move || { $($body)* })
    };
}

pub(crate) use vectorized;

/// Makes a function item or capture-free closure from its type alone, so that a loop over it can be a plain `fn`
/// pointer.
///
/// # Safety
/// The caller was given a value of this type.
#[inline(always)]
pub(crate) unsafe fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "a kernel captures nothing") };
    // SAFETY: the type has no bytes, so this is a copy of the caller's value.
    unsafe { std::mem::zeroed() }
}

/// One line of cache.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line([u8; 64]);

impl Line {
    pub(crate) const ZERO: Self = Self([0; _]);
}

/// Prefetches a cache line.
#[inline(always)]
pub(crate) fn prefetch<T>(_place: *const T) {
    // SAFETY: every x86-64 processor has the instruction, and it takes any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_place.cast());
    }
}

/// Writes `line` with non-temporal stores, which do not fetch the old contents. ARM cores detect streaming by
/// themselves.
///
/// # Safety
/// `out` is valid for a write, and nothing touches it again until this thread has called [`finish_streaming`].
#[inline(always)]
pub(crate) unsafe fn stream(out: *mut Line, line: Line) {
    // SAFETY: the caller's contract; every x86-64 has SSE2.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        for (index, part) in bytemuck::cast::<_, [std::arch::x86_64::__m128i; 4]>(line.0).into_iter().enumerate() {
            std::arch::x86_64::_mm_stream_si128(out.cast::<std::arch::x86_64::__m128i>().add(index), part);
        }
        #[cfg(not(target_arch = "x86_64"))]
        out.write(Line(line.0));
    }
}

/// A store fence: orders this thread's [`stream`]ed writes before its later writes.
pub(crate) fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Enough independent accumulators to keep the widest registers busy while each waits for its last result.
pub(crate) const LANES: usize = 64;
/// The number of accumulators for slices shorter than [`LANES`].
const FEW_LANES: usize = 8;

/// Folds `item(values…)` over equally long slices, which are not empty, in an order that vectorises.
///
/// Each accumulator takes every [`LANES`]th item, so a caller with very long slices folds them in blocks.
#[inline(always)]
pub(crate) fn fold<T: Copy, A: Copy + Default, const N: usize>(
    slices: [&[T]; N],
    item: impl Fn([T; N]) -> A,
    combine: impl Fn(A, A) -> A,
) -> A {
    let len = slices[0].len();
    let (mut total, mut done) = match len {
        LANES.. => (fold_whole_chunks::<T, A, N, LANES>(slices, &item, &combine), len / LANES * LANES),
        _ => (item(at(slices, 0)), 1),
    };
    if len - done >= 2 * FEW_LANES {
        let mut rest = slices;
        for slice in &mut rest {
            *slice = &slice[done..];
        }
        total = combine(total, fold_whole_chunks::<T, A, N, FEW_LANES>(rest, &item, &combine));
        done += (len - done) / FEW_LANES * FEW_LANES;
    }
    for index in done..len {
        total = combine(total, item(at(slices, index)));
    }
    total
}

#[inline(always)]
fn at<T: Copy, const N: usize>(slices: [&[T]; N], index: usize) -> [T; N] {
    let mut values = [slices[0][index]; N];
    for (value, slice) in values.iter_mut().zip(slices) {
        *value = slice[index];
    }
    values
}

#[inline(always)]
fn fold_whole_chunks<T: Copy, A: Copy + Default, const N: usize, const WIDTH: usize>(
    slices: [&[T]; N],
    item: &impl Fn([T; N]) -> A,
    combine: &impl Fn(A, A) -> A,
) -> A {
    let mut lanes = [A::default(); WIDTH];
    for (lane, total) in lanes.iter_mut().enumerate() {
        *total = item(at(slices, lane));
    }
    for chunk in 1..slices[0].len() / WIDTH {
        let mut chunks = slices;
        for slice in &mut chunks {
            *slice = &slice[chunk * WIDTH..][..WIDTH];
        }
        for (lane, total) in lanes.iter_mut().enumerate() {
            *total = combine(*total, item(at(chunks, lane)));
        }
    }
    // Without `black_box`, the optimiser would narrow the vectors of the loop above to suit this reduction tree.
    let mut lanes = std::hint::black_box(lanes);
    halve::<A, 32>(&mut lanes, combine);
    halve::<A, 16>(&mut lanes, combine);
    halve::<A, 8>(&mut lanes, combine);
    halve::<A, 4>(&mut lanes, combine);
    combine(combine(lanes[0], lanes[2]), combine(lanes[1], lanes[3]))
}

/// Folds the second `HALF` lanes into the first, if there are that many. A constant width lets this vectorise.
#[inline(always)]
fn halve<A: Copy, const HALF: usize>(lanes: &mut [A], combine: &impl Fn(A, A) -> A) {
    if let Some((low, high)) = lanes.split_at_mut_checked(HALF) {
        for (low, &high) in low.iter_mut().zip(&*high) {
            *low = combine(*low, high);
        }
    }
}

/// The sum of `item(values…)` over equally long slices of any length, in blocks so that rounding errors stay small.
#[inline(always)]
pub(crate) fn sum<T: crate::math::Real, const N: usize>(slices: [&[T]; N], item: impl Fn([T; N]) -> T) -> T {
    const BLOCK: usize = 64 * LANES;
    let (len, mut total) = (slices[0].len(), 0.0);
    for start in (0..len).step_by(BLOCK) {
        let mut block = slices;
        for slice in &mut block {
            *slice = &slice[start..len.min(start + BLOCK)];
        }
        total += fold(block, &item, |a, b| a + b).to_scalar().to::<f64>();
    }
    T::of(total)
}

/// Transposes the square formed by the first `V::LEN` of `rows`, by `log2(V::LEN)` perfect shuffles.
#[inline(always)]
pub(crate) fn transpose<S: Simd, V: SimdBase<S>>(rows: &mut [V; 16]) {
    for _ in 0..V::LEN.ilog2() {
        let before = *rows;
        for pair in 0..V::LEN / 2 {
            (rows[2 * pair], rows[2 * pair + 1]) = before[pair].interleave(before[pair + V::LEN / 2]);
        }
    }
}
