//! The discrete Fourier transform.

use rustfft::{Fft, FftDirection, FftPlanner};
use std::cell::RefCell;
use std::sync::Arc;
use wengert_core::{Array, Complex, Result, workspace};

/// Each thread caches the plans for lengths up to this, since planning takes longer than a few transforms.
const LONGEST_KEPT: usize = 1 << 16;
const PLANS_KEPT: usize = 8;

/// An upper bound on the peak memory of planning for `len`. A length with a large prime factor is transformed through
/// another that is up to four times as long.
fn planning_bytes(len: usize) -> usize {
    let mut rest = len;
    for factor in [2, 3, 5, 7, 11] {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
    }
    len.saturating_mul(2).saturating_add(rest.saturating_mul(20)).saturating_mul(size_of::<Complex<f64>>())
}

fn plan(len: usize, direction: FftDirection) -> Result<Arc<dyn Fft<f64>>> {
    thread_local! {
        static RECENT: RefCell<Vec<Arc<dyn Fft<f64>>>> = const { RefCell::new(Vec::new()) };
    }
    RECENT.with_borrow_mut(|recent| {
        let known = recent.iter().position(|plan| plan.len() == len && plan.fft_direction() == direction);
        if known.is_none() {
            workspace::check_room(planning_bytes(len))?;
        }
        // Each plan gets a new planner: a planner keeps all its plans forever, and earlier plans affect later ones.
        let plan = known.map_or_else(|| FftPlanner::new().plan_fft(len, direction), |at| recent.remove(at));
        if len <= LONGEST_KEPT {
            recent.insert(0, plan.clone());
            recent.truncate(PLANS_KEPT);
        }
        Ok(plan)
    })
}

/// Transforms each run of `len` elements in the memory of `x`, and multiplies the results by `scale`.
///
/// `x` is dense, holds `Complex<f64>`, and shares its memory with no other array.
pub fn transform(x: &mut Array, len: usize, inverse: bool, scale: f64) -> Result<()> {
    if x.numel() == 0 {
        return Ok(());
    }
    let values = x.as_mut_slice::<Complex<f64>>();
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let plan = plan(len, direction)?;
    plan.process_with_scratch(values, &mut workspace::filled(plan.get_inplace_scratch_len(), Complex::ZERO)?);
    if scale != 1.0 {
        values.iter_mut().for_each(|value| *value *= scale);
    }
    Ok(())
}
