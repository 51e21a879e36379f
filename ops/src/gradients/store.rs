//! Where a tensor keeps its gradient, and how a backward pass adds to it.

use super::rows::StoredGradient;
use crate::eager::undo;
use crate::internal::*;
use crate::tensor::MasterCopy;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// A tensor's stored gradient, and the [`undo::epoch`] in which the store was created.
pub(crate) struct GradStore(pub Mutex<Stored>, u64);

impl Default for GradStore {
    fn default() -> Self {
        Self(Mutex::default(), undo::epoch())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Stored {
    pub gradient: Option<StoredGradient>,
    /// The [`next_tick`] at which a gradient last arrived, or 0. `zero_grad` does not reset it.
    pub arrival: u64,
    /// One mark for each optimizer that holds the tensor. A mark is live as long as its optimizer is.
    pub optimizers: Vec<Weak<()>>,
}

impl GradStore {
    /// A new store with the same contents.
    pub(super) fn duplicate(&self) -> Self {
        Self(self.0.lock().clone().into(), self.1)
    }

    /// Tells the modes that a gradient is about to be stored here. They may refuse it.
    pub(super) fn announce(&self) -> Result<()> {
        dispatch::notify(Event::Store { epoch: self.1 })
    }

    /// Whether a live optimizer has the tensor among its parameters.
    pub(crate) fn is_optimized(&self) -> bool {
        self.0.lock().optimizers.iter().any(|optimizer| optimizer.strong_count() > 0)
    }
}

/// Advances a clock that all threads share: each result is greater than all earlier ones.
pub(crate) fn next_tick() -> u64 {
    static CLOCK: AtomicU64 = AtomicU64::new(1);
    CLOCK.fetch_add(1, Relaxed)
}

/// A prepared update of one stored gradient. Committing it allocates nothing.
enum AccumulateGrad {
    Set(StoredGradient),
    /// Adds in place, so that handles on the stored gradient see the sum.
    Add(Tensor),
    /// Stores the `f32` total of a 16-bit gradient, because a sum in 16 bits would lose small terms.
    Round(Tensor),
}

impl AccumulateGrad {
    fn prepare(old: Option<&StoredGradient>, new: StoredGradient) -> Result<Self> {
        use StoredGradient::{Dense, Rows};
        let (old, new) = match (old, &new) {
            (None, Dense(new)) => return Ok(Self::Set(Dense(new.snapshot()))),
            (None, Rows(_)) => return Ok(Self::Set(new)),
            (Some(old @ Rows(_)), _) => return old.plus(&new).map(Self::Set),
            (Some(Dense(old)), _) => (old, &new.dense()?),
        };
        if old.requires_grad() || new.requires_grad() {
            let sum = old.add(new)?;
            if MasterCopy::suits(sum.dtype()) {
                sum.store_unrounded(old.unrounded()?.add(new.detach())?)?;
            }
            return Ok(Self::Set(Dense(sum)));
        }
        let deposit = if MasterCopy::suits(old.dtype()) {
            Self::Round(old.unrounded()?.add(new)?)
        } else {
            Self::Add(new.clone())
        };
        old.unshare().map(|()| deposit)
    }

    fn commit(self, stored: &mut Option<StoredGradient>) -> Result<()> {
        match (self, stored.as_ref().map(StoredGradient::values)) {
            (Self::Add(new), Some(old)) => drop(old.add_(new)?),
            (Self::Round(total), Some(old)) => old.store_unrounded(total)?,
            (Self::Set(new), _) => *stored = Some(new),
            (_, None) => unreachable!("the store has been locked since `prepare` found its gradient"),
        }
        Ok(())
    }
}

/// Adds each gradient to its store. All the memory that this needs is taken first, so it changes every store or none.
pub(super) fn deposit(mut arrivals: Vec<(Arc<GradStore>, StoredGradient)>) -> Result<()> {
    // Every pass locks its stores in the order of their addresses, so two passes cannot deadlock.
    arrivals.sort_by_key(|(store, _)| Arc::as_ptr(store));
    let mut prepared = Vec::with_capacity(arrivals.len());
    for terms in arrivals.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)) {
        let new = terms[1..].iter().try_fold(terms[0].1.clone(), |sum, (_, term)| sum.plus(term))?;
        let stored = terms[0].0.0.lock();
        prepared.push((AccumulateGrad::prepare(stored.gradient.as_ref(), new)?, stored));
    }
    let arrival = next_tick();
    prepared.into_iter().try_for_each(|(deposit, mut stored)| {
        stored.arrival = arrival;
        deposit.commit(&mut stored.gradient)
    })
}
