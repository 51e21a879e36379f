//! One thread's product of real matrices, in blocks that fit the caches.
//!
//! A block of the right operand stays in the L2 cache while micro-panels of the left operand pass over it.

use super::microkernel::{Microkernel, Panels, ROWS, Rows, Terms, micro_panels, panel_width};
use super::pack::{pack_left, packed_len, packed_row};
use super::task::{Matrix, Task, pieces};
use crate::math::Real;
use crate::scratch::Scratch;

/// The block size along `k` (`KC` in BLIS): the most terms summed before they are added to the result. Nothing else
/// affects the summation order.
pub(crate) const DEPTH: usize = 256;
/// The bytes of a block of the right operand: half of a small second-level cache.
const BLOCK: usize = 256 << 10;
/// An operand that spans no more bytes than this is read in place, without packing.
const NEAR: usize = 16 << 10;
/// The rows of the left operand that are packed together.
const PACKED_ROWS: usize = 16 * ROWS;

/// The most columns in a block of the right operand, for a block of `k` rows.
pub(crate) fn block_width<T: Real>(k: usize) -> usize {
    (BLOCK / size_of::<T>() / k.max(DEPTH / 4)).next_multiple_of(panel_width::<T>())
}

fn is_near<T>(stride: isize, len: usize) -> bool {
    stride.unsigned_abs().saturating_mul(len) <= NEAR / size_of::<T>()
}

/// `of(row)` for each row of the micro-panel that starts at `first`. `array::from_fn` would not be inlined.
#[inline(always)]
fn each_row<R>(first: usize, of: impl Fn(usize) -> R) -> [R; ROWS] {
    [of(first), of(first + 1), of(first + 2), of(first + 3), of(first + 4), of(first + 5)]
}

impl<T: Real> Task<T> {
    /// Runs the task on this thread.
    ///
    /// # Safety
    /// The task is valid, and `k` is not zero.
    pub(crate) unsafe fn run(&self) {
        for cols in pieces(self.n, panel_width::<T>(), block_width::<T>(self.k.min(DEPTH))) {
            for terms in pieces(self.k, 1, DEPTH) {
                let block @ Self { k, n, b, .. } = self.tile(0..self.m, cols.clone()).terms(terms);
                // One micro-panel reads each element once, so packing would only add a pass.
                let is_read_once = self.m <= ROWS && b.row_stride.unsigned_abs() <= 4 * panel_width::<T>();
                // SAFETY: the caller's contract; the block is part of the task.
                unsafe {
                    match Panels::in_place(b, n).filter(|_| is_read_once || is_near::<T>(b.row_stride, k)) {
                        Some(right) => block.run_block(right),
                        None => block.run_block(Panels::pack(b, k, n, &mut Scratch::new(packed_len::<T>(k, n)))),
                    }
                }
            }
        }
    }

    /// As [`run`](Self::run), with `right` in place of `b`, for a matrix that is packed once and used often.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and `right` has `k` rows and `n` columns.
    pub(crate) unsafe fn run_with(&self, right: Panels<T>) {
        for cols in pieces(self.n, panel_width::<T>(), block_width::<T>(self.k.min(DEPTH))) {
            for terms in pieces(self.k, 1, DEPTH) {
                let right = right.part(terms.start, cols.clone());
                // SAFETY: the caller's contract; the block is part of the task.
                unsafe { self.tile(0..self.m, cols.clone()).terms(terms).run_block(right) };
            }
        }
    }

    /// Multiplies by one block of the right operand. Packs the left operand first if it is strided and reused often.
    unsafe fn run_block(&self, right: Panels<T>) {
        let Self { m, k, n, a, .. } = *self;
        // SAFETY: the contract of `run`.
        unsafe {
            if a.col_stride == 1 || is_near::<T>(a.col_stride, k) || n <= panel_width::<T>() {
                return self.run_micro_panels(right, a.col_stride, |row| a.at(row, 0));
            }
            let mut left = Scratch::new(PACKED_ROWS * k);
            for rows in pieces(m, ROWS, PACKED_ROWS) {
                let part = self.tile(rows, 0..n);
                pack_left(part.a, part.m, k, &mut left);
                part.run_micro_panels(right, ROWS as isize, |row| left.as_ptr().wrapping_add(packed_row(row, k)));
            }
        }
    }

    #[inline(always)]
    unsafe fn run_micro_panels(&self, right: Panels<T>, step: isize, left: impl Fn(usize) -> *const T) {
        for rows in micro_panels(self.m) {
            let of = |it: Matrix<T>| Rows { starts: each_row(rows.start, |row| it.at(row, 0)), step: it.col_stride };
            let microkernel = Microkernel {
                count: rows.len(),
                left: each_row(rows.start, &left),
                terms: Terms { runs: &[0], len: self.k, step },
                right,
                alpha: self.alpha,
                out: of(self.out),
                added: self.added.map(|(added, beta)| (of(added), beta)),
            };
            // SAFETY: the contract of `run`.
            unsafe { if self.paired { microkernel.run_on_pairs() } else { microkernel.run() } };
        }
    }
}
