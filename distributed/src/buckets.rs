//! Tensors packed together, so that few messages carry them.

use crate::collectives::{describe, digest};
use indexmap::IndexMap;
use wengert_core::Result;
use wengert_ops::Tensor;

/// The positions of some tensors of one dtype and device.
pub(crate) struct Bucket(pub Vec<usize>);

impl Bucket {
    /// Groups the `chosen` of `tensors`, in order, into buckets. A bucket is closed once it holds `bytes`.
    pub(crate) fn assign(tensors: &[Tensor], chosen: impl Iterator<Item = usize>, bytes: usize) -> Vec<Self> {
        let (mut closed, mut open) = (Vec::new(), IndexMap::<_, (Vec<_>, usize)>::new());
        for position in chosen {
            let tensor = &tensors[position];
            let (members, held) = open.entry((tensor.dtype(), tensor.device())).or_default();
            members.push(position);
            *held += tensor.numel() * tensor.dtype().size();
            if *held >= bytes {
                closed.push(Self(std::mem::take(members)));
                *held = 0;
            }
        }
        closed.extend(open.into_values().filter(|(members, _)| !members.is_empty()).map(|(members, _)| Self(members)));
        closed
    }

    /// A vector of what `value` gives for each position, followed by `tail`.
    pub(crate) fn pack(&self, value: impl Fn(usize) -> Result<Tensor>, tail: Option<Tensor>) -> Result<Tensor> {
        let flat = self.0.iter().map(|&position| value(position)?.flatten(..));
        Tensor::cat(flat.chain(tail.map(Ok)).collect::<Result<Vec<_>>>()?, 0)
    }

    /// Each position, with its part of a `packed` vector in the shape of its tensor.
    pub(crate) fn unpack(&self, tensors: &[Tensor], packed: &Tensor) -> Result<Vec<(usize, Tensor)>> {
        let mut start = 0;
        let part = |&position: &usize| {
            let tensor = &tensors[position];
            start += tensor.numel();
            Ok((position, packed.narrow(0, start - tensor.numel(), tensor.numel())?.reshape(tensor.shape())?))
        };
        self.0.iter().map(part).collect()
    }

    /// A description that identifies this bucket, given the `names` of all the tensors.
    pub(crate) fn describe(&self, names: &[String], packed: &Tensor) -> String {
        let (first, others) = (&names[self.0[0]], self.0.len() - 1);
        format!(
            "`{first}` and {others} more ({}, set {:08x})",
            describe(packed.dtype(), packed.shape()),
            digest(&self.0) as u32
        )
    }
}
