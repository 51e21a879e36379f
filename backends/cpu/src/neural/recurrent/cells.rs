//! The arithmetic of one unit of a cell in one step, and the loop over units.
//!
//! A forward step reads the hidden projection, the input projection and the state. It writes its record (the gates,
//! then the old state), the new state and the output. A backward step reads the record and the cotangents of the state
//! and the output. It writes the cotangents of the projections and of the old state; the caller adds the part that
//! flows through the hidden projection.

use crate::math::{Real, sigmoid, tanh};
use crate::matmul::Matrix;
use crate::simd::vectorized;
use std::array::from_fn;
use std::ops::Range;
use wengert_core::backend::recurrent::Cell;

/// The vectors in a record before the state.
pub(super) const KEPT_GATES: usize = Cell::KEPT_GATES;

#[inline(always)]
pub(super) fn lstm<T: Real>([hi, hf, hg, ho, xi, xf, xg, xo, h, c]: [T; 10]) -> [T; 9] {
    let [i, f, g, o] = [sigmoid(xi + hi), sigmoid(xf + hf), tanh(xg + hg), sigmoid(xo + ho)];
    let new_c = f.mul_add(c, i * g);
    let new_h = o * tanh(new_c);
    [i, f, g, o, h, c, new_h, new_c, new_h]
}

#[inline(always)]
pub(super) fn lstm_backward<T: Real>([i, f, g, o, _, c, of_h, of_c, of_output]: [T; 9]) -> [T; 6] {
    let (squashed, of_h) = (tanh(f.mul_add(c, i * g)), of_h + of_output);
    let of_c = (of_h * o).mul_add(tanh_slope(squashed), of_c);
    let [of_i, of_f] = [of_c * g * sigmoid_slope(i), of_c * c * sigmoid_slope(f)];
    [of_i, of_f, of_c * i * tanh_slope(g), of_h * squashed * sigmoid_slope(o), T::zero(), of_c * f]
}

#[inline(always)]
pub(super) fn gru<T: Real>([hr, hz, hn, xr, xz, xn, h]: [T; 7]) -> [T; 7] {
    let [r, z] = [sigmoid(xr + hr), sigmoid(xz + hz)];
    let n = tanh(r.mul_add(hn, xn));
    let new_h = z.mul_add(h - n, n);
    [r, z, hn, n, h, new_h, new_h]
}

#[inline(always)]
pub(super) fn gru_backward<T: Real>([r, z, hn, n, h, of_h, of_output]: [T; 7]) -> [T; 7] {
    let of_h = of_h + of_output;
    let of_n = of_h * (T::one() - z) * tanh_slope(n);
    let [of_r, of_z] = [of_n * hn * sigmoid_slope(r), of_h * (h - n) * sigmoid_slope(z)];
    [of_r, of_z, of_n, of_r, of_z, of_n * r, of_h * z]
}

#[inline(always)]
fn sigmoid_slope<T: Real>(y: T) -> T {
    (T::one() - y) * y
}

#[inline(always)]
fn tanh_slope<T: Real>(y: T) -> T {
    y.mul_add(-y, T::one())
}

/// A matrix whose rows each hold this many vectors of the hidden size.
pub(super) type Vectors<T> = (Matrix<T>, usize);

/// The units that are copied to the stack, computed and copied back together, so that the compiler can rule out
/// aliasing.
const UNITS: usize = 16;

/// Applies `function` to each of `size` units in `rows`. `inputs` have `N` vectors in all, and `outputs` have `M`.
///
/// # Safety
/// The vectors lie in live memory, and no other thread writes them or reads the outputs.
pub(super) unsafe fn for_units<T: Real, const N: usize, const M: usize>(
    rows: Range<usize>,
    size: usize,
    [inputs, outputs]: [&[Vectors<T>]; 2],
    function: impl Fn([T; N]) -> [T; M],
) {
    let (inputs, outputs) = (each_vector::<T, N>(inputs, size), each_vector::<T, M>(outputs, size));
    vectorized! {
        let (mut read, mut written) = ([[T::zero(); UNITS]; N], [[T::zero(); UNITS]; M]);
        for row in rows {
            let (inputs, outputs) = (inputs.map(|vector| vector.at(row, 0)), outputs.map(|vector| vector.at(row, 0)));
            for first in (0..size).step_by(UNITS) {
                for (from, to) in inputs.iter().zip(&mut read) {
                    // SAFETY: the caller's contract.
                    unsafe { copy_units(from.add(first), to.as_mut_ptr(), size - first) };
                }
                for unit in 0..UNITS {
                    let results = function(from_fn(#[inline(always)] |vector| read[vector][unit]));
                    written.iter_mut().zip(results).for_each(|(vector, result)| vector[unit] = result);
                }
                for (from, to) in written.iter().zip(outputs) {
                    // SAFETY: the caller's contract.
                    unsafe { copy_units(from.as_ptr(), to.add(first), size - first) };
                }
            }
        }
    }
}

fn each_vector<T, const N: usize>(matrices: &[Vectors<T>], size: usize) -> [Matrix<T>; N] {
    let mut all = matrices.iter().flat_map(|(matrix, count)| (0..*count).map(|vector| matrix.from(0, vector * size)));
    from_fn(|_| all.next().expect("a cell's function takes all the vectors"))
}

/// Copies `min(UNITS, left)` elements.
///
/// # Safety
/// Both pointers are valid for that many elements, and do not overlap.
#[inline(always)]
unsafe fn copy_units<T>(from: *const T, to: *mut T, left: usize) {
    #[inline(never)]
    unsafe fn copy_few<T>(from: *const T, to: *mut T, len: usize) {
        // SAFETY: the same contract.
        unsafe { from.copy_to_nonoverlapping(to, len) }
    }
    // SAFETY: the caller's contract. The two calls must stay separate, so that the first compiles to a few vector
    // moves.
    unsafe { if left >= UNITS { from.copy_to_nonoverlapping(to, UNITS) } else { copy_few(from, to, left) } }
}
