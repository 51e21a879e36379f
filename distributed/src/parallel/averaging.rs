//! Averaging the gradients of one backward pass while it runs.
//!
//! Parameters are grouped into buckets from the last to the first, which is roughly the order in which backward reaches
//! them. Buckets are sent in that order on every rank, each as soon as all its gradients are final.

use super::{Named, Replica};
use crate::ReduceOp;
use crate::buckets::Bucket;
use crate::link::Pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wengert_core::{Result, dtype, ensure};
use wengert_ops::Tensor;
use wengert_ops::raw::{Follower, Watcher};

/// The ranks' weights are compared in every round that is a multiple of this or a power of two.
const CHECK_EVERY: u64 = 1024;
/// The relative tolerance on the norms of the weights. Machines with different instruction sets round an optimizer step
/// differently.
const DRIFT: f64 = 1e-4;

struct Round {
    replica: Arc<Replica>,
    number: u64,
    /// For each parameter, whether the pass may still bring it a gradient.
    awaited: Vec<bool>,
    /// For each parameter, the gradient that the pass has produced.
    arrived: Vec<Option<Tensor>>,
    buckets: Vec<Bucket>,
    /// The pending averages of the buckets sent so far.
    sent: Vec<Pending<Tensor>>,
    finished: bool,
}

impl Watcher for Replica {
    fn leaves(&self) -> &[Tensor] {
        &self.parameters.tensors
    }

    fn follow(self: Arc<Self>, reached: Vec<bool>, create_graph: bool) -> Result<Option<Box<dyn Follower>>> {
        ensure!(
            !self.busy.load(Relaxed),
            Autograd,
            "another `backward` is averaging the gradients of this model, and would overwrite these"
        );
        if self.pauses.load(Relaxed) > 0 || self.group.size() == 1 && !create_graph {
            return Ok(None);
        }
        ensure!(
            !create_graph,
            Autograd,
            "gradients that are averaged over ranks cannot be differentiated; use `grad`, or `DataParallel::no_sync`"
        );
        let tensors = &self.parameters.tensors;
        let trained = (0..tensors.len()).rev().filter(|&position| tensors[position].requires_grad());
        self.busy.store(true, Relaxed);
        Ok(Some(Box::new(Round {
            finished: false,
            number: self.rounds.fetch_add(1, Relaxed) + 1,
            arrived: vec![None; reached.len()],
            awaited: reached,
            buckets: Bucket::assign(tensors, trained, self.options.bucket_bytes),
            sent: Vec::new(),
            replica: self,
        })))
    }
}

impl Round {
    fn send_what_is_ready(&mut self) -> Result<()> {
        while let Some(bucket) = self.buckets.get(self.sent.len())
            && bucket.0.iter().all(|&position| !self.awaited[position])
        {
            self.sent.push(self.send(bucket)?);
        }
        Ok(())
    }

    /// Refuses to go on if the ranks' trained parameters have moved apart.
    fn check_weights(&self) -> Result<()> {
        let Named { names, tensors } = &self.replica.parameters;
        let trained: Vec<_> = self.buckets.iter().flat_map(|bucket| &bucket.0).collect();
        let norm = |&&position: &&usize| {
            let weights = tensors[position].detach();
            weights.to(dtype::widened(weights.dtype()))?.vector_norm(..)?.item()
        };
        let own = Tensor::new(trained.iter().map(norm).collect::<Result<Vec<f64>>>()?);
        let norms = self.replica.group.all_gather(&own)?.to_vec::<f64>()?;
        for (at, &norm) in norms.iter().enumerate() {
            let (rank, place) = (at / trained.len(), at % trained.len());
            let has_drifted = (norm - norms[place]).abs() > DRIFT * norm.max(norms[place]);
            ensure!(
                !has_drifted,
                Distributed,
                "`{}` has the norm {} on rank 0, and {norm} on rank {rank}; give all ranks the same optimizer, rates \
                 and steps",
                names[*trained[place]],
                norms[place]
            );
        }
        Ok(())
    }

    /// A bucket ends with a flag for each parameter, whose mean tells whether any rank has a gradient for it.
    fn send(&self, bucket: &Bucket) -> Result<Pending<Tensor>> {
        let Named { names, tensors } = &self.replica.parameters;
        let terms = |position: usize| (tensors[position].grad(), &self.arrived[position]);
        let total = |position| match terms(position) {
            (Some(stored), Some(new)) => stored.detach().add(new),
            (Some(stored), None) => Ok(stored.detach()),
            (None, Some(new)) => Ok(new.clone()),
            (None, None) => tensors[position].zeros_like(),
        };
        let flags: Vec<_> = bucket.0.iter().map(|&position| !matches!(terms(position), (None, None))).collect();
        let first = &tensors[bucket.0[0]];
        let packed = bucket.pack(total, Some(Tensor::new(flags).to((first.dtype(), first.device()))?))?;
        let (model, members) = (self.replica.number, bucket.describe(names, &packed));
        let doing = format!("is in backward {} of model {model}, and averages the gradients of {members}", self.number);
        Ok(self.replica.group.submit(doing, move |ranks| ranks.all_reduce(&packed, ReduceOp::Mean)))
    }
}

impl Follower for Round {
    fn arrive(&mut self, leaf: usize, gradient: &Tensor) -> Result<()> {
        (self.awaited[leaf], self.arrived[leaf]) = (false, Some(gradient.clone()));
        self.send_what_is_ready()
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<(Tensor, Tensor)>> {
        self.awaited.fill(false);
        self.send_what_is_ready()?;
        let (tensors, mut averages) = (&self.replica.parameters.tensors, Vec::new());
        for (bucket, pending) in self.buckets.iter().zip(self.sent.drain(..)) {
            let (packed, count) = (pending.wait()?, bucket.0.len());
            let used = packed.narrow(0, packed.numel() - count, count)?.to_vec::<bool>()?;
            let parts = bucket.unpack(tensors, &packed)?.into_iter().zip(used);
            averages
                .extend(parts.filter(|&(_, used)| used).map(|((position, mean), _)| (tensors[position].clone(), mean)));
        }
        if self.replica.options.broadcast_buffers {
            self.replica.copy_rank_0(&self.replica.buffers)?;
        }
        if self.number.is_power_of_two() || self.number.is_multiple_of(CHECK_EVERY) {
            self.check_weights()?;
        }
        self.finished = true;
        Ok(averages)
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        self.replica.busy.store(false, Relaxed);
        if !self.finished {
            self.replica.group.poison();
        }
    }
}
