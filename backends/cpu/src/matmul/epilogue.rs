//! An activation that a product applies to each tile of its result.

use super::Task;
use crate::pointwise;
use crate::simd::Line;
use crate::walk::Run;
use std::mem::MaybeUninit;
use wengert_core::kernel::Pointwise;
use wengert_core::{DType, Target};

/// The cache lines that are activated at a time.
const LINES: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Activation {
    run: Run,
    /// The work for one element, an addition being 1.
    pub cost: usize,
}

impl Activation {
    /// The loop of `kernel`, which has one operand, if `out` is a row-major array that products are summed in.
    pub(super) fn new(kernel: Pointwise, out: &Target) -> Option<Self> {
        let dtype =
            Some(out.dtype()).filter(|dtype| matches!(dtype, DType::F32 | DType::F64) && out.layout().is_fresh())?;
        let found = pointwise::find(kernel, dtype).filter(|found| found.dtypes[..2] == [dtype; 2])?;
        Some(Self { run: found.run?, cost: found.cost })
    }

    /// # Safety
    /// The task is valid, and its result is a tile of the output that this activation was made for, or of its
    /// transpose.
    pub(super) unsafe fn apply<T, B>(&self, &Task { m, n, ref out, .. }: &Task<T, B>) {
        let (mut lines, mut len, stride) =
            if out.col_stride == 1 { (m, n, out.row_stride) } else { (n, m, out.col_stride) };
        if stride == len as isize {
            (lines, len) = (1, lines * len);
        }
        // A loop may not write over its input.
        let mut staged = MaybeUninit::<[Line; LINES]>::uninit();
        let (staged, most) = (staged.as_mut_ptr().cast::<T>(), size_of::<[Line; LINES]>() / size_of::<T>());
        for line in 0..lines {
            for first in (0..len).step_by(most) {
                let (count, at) =
                    (most.min(len - first), out.start.wrapping_offset(line as isize * stride).wrapping_add(first));
                // SAFETY: the caller's contract, and `count` elements fit in `staged`.
                unsafe {
                    (self.run)(count, &[staged, at, at, at].map(|pointer| pointer.cast()));
                    at.copy_from_nonoverlapping(staged, count);
                }
            }
        }
    }
}
