//! Batches of padded sequences.
//!
//! The batch is sorted from the longest sequence down. Between one length and the next, the sequences that go on are
//! then the first rows, and a cell runs on just those. So the padding is never read.

use super::cells::{Run, each};
use crate::internal::*;
use std::cmp::Reverse;
use std::ops::Range;

pub(super) struct Lengths {
    /// The row of the given batch at each sorted place, and the inverse.
    order: Tensor,
    places: Tensor,
    /// Consecutive ranges of steps, each with the number of sequences that have those steps.
    spans: Vec<(Range<usize>, usize)>,
}

impl Lengths {
    /// The `lengths` of the sequences in `x`, which is `[steps, batch, inputs]`.
    pub(super) fn new(lengths: &Tensor, x: &Tensor, batched: bool) -> Result<Self> {
        let [steps, batch, _] = x.dims()?;
        ensure!(
            lengths.dtype().is_integer() && (lengths.shape() == [batch] || (!batched && lengths.ndim() == 0)),
            Shape,
            "the lengths must be {batch} integers, one for each sequence, not {} {:?}",
            lengths.dtype(),
            lengths.shape()
        );
        let lengths = lengths.to_vec::<i64>()?;
        if let Some(bad) = lengths.iter().find(|&&len| !(1..=steps as i64).contains(&len)) {
            bail!(Value, "a length is {bad}, and each must be from 1 to the input's {steps} steps");
        }
        let (mut order, mut spans, mut start) = (Vec::from_iter(0..batch), Vec::new(), 0);
        order.sort_by_key(|&row| Reverse(lengths[row]));
        for (place, &row) in order.iter().enumerate().rev() {
            let end = lengths[row] as usize;
            spans.extend((end > start).then_some((start..end, place + 1)));
            start = end;
        }
        if spans.is_empty() {
            spans.push((0..steps, 0));
        }
        let order = Tensor::new(order);
        Ok(Self { places: order.argsort(0)?.to(x.device())?, order: order.to(x.device())?, spans })
    }

    /// `x`, whose dim 1 is the batch, in the sorted order.
    pub(super) fn sorted(&self, x: &Tensor) -> Result<Tensor> {
        x.index_select(1, &self.order)
    }

    pub(super) fn unsorted(&self, x: &Tensor) -> Result<Tensor> {
        x.index_select(1, &self.places)
    }

    /// Takes each sorted sequence through `cell`, from its own end if that runs in `reverse`. Outputs past a length are
    /// zero.
    pub(super) fn run<const STATES: usize>(
        &self,
        x: &Tensor,
        mut state: [Tensor; STATES],
        reverse: bool,
        cell: impl Fn(&Tensor, [Tensor; STATES]) -> Run<STATES>,
    ) -> Run<STATES> {
        let ([steps, batch, _], mut outputs) = (x.dims()?, Vec::new());
        for turn in 0..self.spans.len() {
            let (span, rows) = &self.spans[if reverse { self.spans.len() - 1 - turn } else { turn }];
            let part = x.narrow(0, span.start, span.len())?.narrow(1, 0, *rows)?;
            let (output, moved) = cell(&part, each(|which| state[which].narrow(0, 0, *rows))?)?;
            let waiting = |which: usize| state[which].narrow(0, *rows, batch - rows)?.to(moved[which].dtype());
            state = each(|which| Tensor::cat([moved[which].clone(), waiting(which)?], 0))?;
            outputs.push(output.pad([0, 0, 0, batch - rows])?);
        }
        if reverse {
            outputs.reverse();
        }
        let outputs = Tensor::cat(outputs, 0)?;
        Ok((outputs.pad([0, 0, 0, 0, 0, steps - outputs.size(0)?])?, state))
    }
}
