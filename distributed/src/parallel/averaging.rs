//! Averaging the gradients of one backward pass while it runs.
//!
//! Parameters are grouped into buckets from the last to the first, which is roughly the order in which backward reaches
//! them. Buckets are sent in that order on every rank, each as soon as all its gradients are final.

use super::{Named, Replica, tables};
use crate::ReduceOp;
use crate::buckets::Bucket;
use crate::link::Pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wengert_core::{Result, dtype, ensure};
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::{Follower, StoredGradient, Watcher, stored_grad};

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
    arrived: Vec<Option<StoredGradient>>,
    buckets: Vec<Bucket>,
    /// The sparse embeddings, which are in no bucket and are sent last.
    tables: Vec<usize>,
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
        let (tables, trained): (Vec<_>, Vec<_>) = trained.partition(|&position| self.is_sparse[position]);
        self.busy.store(true, Relaxed);
        Ok(Some(Box::new(Round {
            finished: false,
            number: self.rounds.fetch_add(1, Relaxed) + 1,
            arrived: vec![None; reached.len()],
            awaited: reached,
            buckets: Bucket::assign(tensors, trained.into_iter(), self.options.bucket_bytes),
            tables,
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
        let trained: Vec<_> = self.buckets.iter().flat_map(|bucket| &bucket.0).chain(&self.tables).collect();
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

    /// What this rank would store for the parameter at `position`.
    fn total(&self, position: usize) -> Result<Option<StoredGradient>> {
        match (stored_grad(&self.replica.parameters.tensors[position]), &self.arrived[position]) {
            (Some(stored), Some(new)) => stored.plus(new).map(Some),
            (stored, new) => Ok(stored.or(new.clone())),
        }
    }

    fn average_table(&self, position: usize) -> Result<Option<StoredGradient>> {
        let Named { names, tensors } = &self.replica.parameters;
        let (model, table, own) = (self.replica.number, tensors[position].detach(), self.total(position)?);
        let doing =
            format!("is in backward {} of model {model}, and averages the rows of `{}`", self.number, names[position]);
        self.replica.group.submit(doing, move |ranks| no_grad(|| tables::average(ranks, &table, own))).wait()
    }

    /// A bucket ends with a flag for each parameter, whose mean tells whether any rank has a gradient for it.
    fn send(&self, bucket: &Bucket) -> Result<Pending<Tensor>> {
        let Named { names, tensors } = &self.replica.parameters;
        let total = |position| {
            self.total(position)?.map_or_else(|| tensors[position].zeros_like(), |it| Ok(it.dense()?.detach()))
        };
        let has_gradient =
            |&position: &usize| self.arrived[position].is_some() || stored_grad(&tensors[position]).is_some();
        let flags: Vec<_> = bucket.0.iter().map(has_gradient).collect();
        let first = &tensors[bucket.0[0]];
        let packed = bucket.pack(total, Some(Tensor::new(flags).to((first.dtype(), first.device()))?))?;
        let (model, members) = (self.replica.number, bucket.describe(names, &packed));
        let doing = format!("is in backward {} of model {model}, and averages the gradients of {members}", self.number);
        Ok(self.replica.group.submit(doing, move |ranks| ranks.all_reduce(&packed, ReduceOp::Mean)))
    }
}

impl Follower for Round {
    fn arrive(&mut self, leaf: usize, gradient: &StoredGradient) -> Result<()> {
        (self.awaited[leaf], self.arrived[leaf]) = (false, Some(gradient.clone()));
        self.send_what_is_ready()
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<(Tensor, StoredGradient)>> {
        self.awaited.fill(false);
        self.send_what_is_ready()?;
        let (tensors, mut averages) = (&self.replica.parameters.tensors, Vec::new());
        for (bucket, pending) in self.buckets.iter().zip(self.sent.drain(..)) {
            let (packed, count) = (pending.wait()?, bucket.0.len());
            let used = packed.narrow(0, packed.numel() - count, count)?.to_vec::<bool>()?;
            let parts = bucket.unpack(tensors, &packed)?.into_iter().zip(used);
            averages.extend(
                parts
                    .filter(|&(_, used)| used)
                    .map(|((position, mean), _)| (tensors[position].clone(), StoredGradient::Dense(mean))),
            );
        }
        for &position in &self.tables {
            averages.extend(self.average_table(position)?.map(|mean| (tensors[position].clone(), mean)));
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
