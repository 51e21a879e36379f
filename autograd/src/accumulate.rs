//! Adding up the gradients of one value in a fixed order.
//!
//! The order in which nodes run follows the forward pass, and so depends on which threads ran it. The order of a sum
//! must not, or its rounding would. So the consumers of a value are ranked by the structure of the graph alone, and
//! their gradients are added as a balanced tree over those ranks. Consumers mostly run in rising or falling rank, which
//! keeps a logarithmic number of partial sums waiting.

use crate::graph::Value;
use rustc_hash::FxHashMap;
use wengert_core::Result;

/// One of the gradients that a value receives.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    /// Identifies the value within the pass: the index of its node's task, and which output it is.
    pub value: (u32, u32),
    /// The position of the consumer among the `count` that the value has.
    pub rank: u32,
    pub count: u32,
}

/// The partial sums that wait for their sibling in the tree. The key is the value, the level, and the position of their
/// parent.
pub(crate) struct PartialSums<V>(FxHashMap<((u32, u32), u32, u32), Option<V>>);

impl<V: Value> PartialSums<V> {
    pub(crate) fn new() -> Self {
        Self(FxHashMap::default())
    }

    /// Adds a term, which is `None` if its consumer gave no gradient. Returns the sum once the last term is in.
    #[inline]
    pub(crate) fn add(&mut self, Term { value, mut rank, mut count }: Term, mut sum: Option<V>) -> Result<Option<V>> {
        let mut level = 0;
        while count > 1 {
            if rank ^ 1 < count {
                let Some(sibling) = self.0.remove(&(value, level, rank / 2)) else {
                    self.0.insert((value, level, rank / 2), sum);
                    return Ok(None);
                };
                sum = match if rank % 2 == 0 { (sum, sibling) } else { (sibling, sum) } {
                    (Some(first), Some(second)) => Some(first.accumulate(second)?),
                    (first, second) => first.or(second),
                };
            }
            (rank, count, level) = (rank / 2, count.div_ceil(2), level + 1);
        }
        Ok(sum)
    }
}
