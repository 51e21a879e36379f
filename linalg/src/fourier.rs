//! The discrete Fourier transform.

use rustfft::{Fft, FftDirection, FftPlanner};
use std::cell::RefCell;
use std::sync::Arc;
use wengert_core::{Array, Complex};

/// Each thread keeps the plans for lengths up to this, which take longer to make than a few transforms do.
const LONGEST_KEPT: usize = 1 << 16;
const PLANS_KEPT: usize = 8;

fn plan(len: usize, direction: FftDirection) -> Arc<dyn Fft<f64>> {
    thread_local! {
        static RECENT: RefCell<Vec<Arc<dyn Fft<f64>>>> = const { RefCell::new(Vec::new()) };
    }
    RECENT.with_borrow_mut(|recent| {
        let known = recent.iter().position(|plan| plan.len() == len && plan.fft_direction() == direction);
        // A planner keeps all that it ever planned, and its plans depend on those, so each is made by a new one.
        let plan = known.map_or_else(|| FftPlanner::new().plan_fft(len, direction), |at| recent.remove(at));
        if len <= LONGEST_KEPT {
            recent.insert(0, plan.clone());
            recent.truncate(PLANS_KEPT);
        }
        plan
    })
}

/// Transforms each run of `len` elements in the memory of `x`, and multiplies the results by `scale`.
///
/// `x` is dense, holds `Complex<f64>`, and shares its memory with no other array.
pub fn transform(x: &mut Array, len: usize, inverse: bool, scale: f64) {
    if x.numel() == 0 {
        return;
    }
    let values = x.as_mut_slice::<Complex<f64>>();
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    plan(len, direction).process(values);
    if scale != 1.0 {
        values.iter_mut().for_each(|value| *value *= scale);
    }
}
