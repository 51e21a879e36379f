//! Plans of transforms, and a cache of them.

use super::Kind;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_traits::Float;
use rustfft::{Fft, FftNum, FftPlanner};
use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use wengert_core::{Complex, DType, Result, Stored, workspace};

/// Each thread caches the plans for lengths up to this, since planning takes longer than a few transforms.
pub(super) const LONGEST_KEPT: usize = 1 << 16;
const PLANS_KEPT: usize = 16;

/// `f32` or `f64`.
pub(super) trait Precision: FftNum + Float + Stored {}

impl Precision for f32 {}
impl Precision for f64 {}

pub(super) enum Plan<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

type Key = (Kind, usize, DType);

thread_local! {
    /// The most recently used plan comes first.
    static RECENT: RefCell<Vec<(Key, Rc<dyn Any>)>> = const { RefCell::new(Vec::new()) };
}

impl<T: Precision> Plan<T> {
    pub(super) fn get(kind: Kind, len: usize) -> Result<Rc<Self>> {
        RECENT.with_borrow_mut(|recent| {
            let key = (kind, len, T::DTYPE);
            let plan = match recent.iter().position(|(known, _)| *known == key) {
                Some(at) => recent.remove(at).1.downcast().expect("the key has the dtype"),
                None => Rc::new(Self::new(kind, len)?),
            };
            if len <= LONGEST_KEPT {
                recent.insert(0, (key, plan.clone()));
                recent.truncate(PLANS_KEPT);
            }
            Ok(plan)
        })
    }

    /// Each plan gets a new planner: a planner keeps all its plans forever, and earlier plans affect later ones.
    fn new(kind: Kind, len: usize) -> Result<Self> {
        workspace::check_room(planning_bytes(len))?;
        Ok(match kind {
            Kind::Forward => Self::Complex(FftPlanner::new().plan_fft_forward(len)),
            Kind::Inverse => Self::Complex(FftPlanner::new().plan_fft_inverse(len)),
            Kind::FromReal => Self::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            Kind::ToReal => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
        })
    }
}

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
