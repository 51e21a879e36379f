//! A module whose copies on all ranks stay equal.

mod averaging;
mod tables;

use crate::ProcessGroup;
use crate::buckets::Bucket;
use crate::collectives::describe;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use wengert_core::{Result, bail, dtype, ensure};
use wengert_nn::Module;
use wengert_ops::gradients::no_grad;
use wengert_ops::raw::{self, Watcher};
use wengert_ops::{Tensor, options};

options! {
    /// Options of [`DataParallel::new_with`].
    DataParallelOptions {
        /// Gradients are sent as soon as this many bytes of them are ready; 1 MiB by default.
        #[doc(alias = "bucket_cap_mb")]
        bucket_bytes: usize = 1 << 20;
        /// Whether each exchange of gradients also gives every rank the buffers of rank 0, such as the running
        /// statistics of a batch norm; `true` by default.
        broadcast_buffers: bool = true;
    }
}

/// Makes each `backward` that reaches a module average its gradients over all ranks, so that equal optimizers keep the
/// ranks' parameters equal. Averaging continues until this wrapper and its clones are dropped, with periodic checks
/// that the parameters are still equal.
///
/// The wrapper dereferences to the module, so `forward`, `parameters` and `state_dict` are the module's own. Move the
/// module to its device and dtype first. Gradients are sent while backward is still running. A parameter that some
/// ranks did not use counts as zero there, and one that no rank used keeps no gradient.
/// [`grad`](wengert_ops::gradients::grad) is not affected.
#[doc(alias = "DistributedDataParallel", alias = "DDP")]
#[derive(Clone)]
#[must_use = "gradients are averaged only while this lives"]
pub struct DataParallel<M> {
    module: M,
    replica: Arc<Replica>,
}

/// A module's parameters or buffers, with their names.
struct Named {
    names: Vec<String>,
    tensors: Vec<Tensor>,
}

/// What backward needs of a [`DataParallel`].
struct Replica {
    group: ProcessGroup,
    options: DataParallelOptions,
    parameters: Named,
    buffers: Named,
    /// How many models were wrapped before this one.
    number: usize,
    /// How many exchanges have begun.
    rounds: AtomicU64,
    /// For each parameter, whether it is the table of a sparse embedding.
    is_sparse: Vec<bool>,
    /// How many calls of `no_sync` are running.
    pauses: AtomicUsize,
    /// Whether a pass is exchanging its gradients.
    busy: AtomicBool,
}

impl<M: Module> DataParallel<M> {
    /// Gives `module` the parameters and buffers that it has on rank 0. If the ranks' modules differ in names, shapes,
    /// dtypes or which parameters are frozen, all ranks get an error.
    pub fn new(module: M, group: &ProcessGroup) -> Result<Self> {
        Self::new_with(module, group, DataParallelOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(module: M, group: &ProcessGroup, options: DataParallelOptions) -> Result<Self> {
        static WRAPPED: AtomicUsize = AtomicUsize::new(0);
        let [parameters, buffers] = [module.named_parameters(), module.named_buffers()].map(|named| {
            let (names, tensors) = named.into_iter().unzip();
            Named { names, tensors }
        });
        let (group, number, rounds, pauses) = (group.clone(), WRAPPED.fetch_add(1, Relaxed), 0.into(), 0.into());
        let tables = wengert_nn::raw::sparse_tables(&module);
        let is_sparse =
            parameters.tensors.iter().map(|tensor: &Tensor| tables.iter().any(|table| table.is(tensor))).collect();
        let replica = Arc::new(Replica {
            group,
            options,
            parameters,
            buffers,
            is_sparse,
            number,
            rounds,
            pauses,
            busy: false.into(),
        });
        replica.join().map_err(|error| error.in_op("DataParallel::new"))?;
        raw::watch(Arc::downgrade(&replica) as std::sync::Weak<dyn Watcher>);
        Ok(Self { module, replica })
    }
}

impl<M> DataParallel<M> {
    /// Runs `body`, during which `backward` on any thread only adds to this rank's gradients. The next `backward`
    /// outside it averages all that has been added.
    pub fn no_sync<T>(&self, body: impl FnOnce() -> T) -> T {
        struct Pause<'a>(&'a AtomicUsize);

        impl Drop for Pause<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }

        self.replica.pauses.fetch_add(1, Relaxed);
        let _pause = Pause(&self.replica.pauses);
        body()
    }

    /// The module, whose gradients are no longer averaged.
    #[doc(alias = "module")]
    pub fn into_inner(self) -> M {
        self.module
    }
}

/// There is no `DerefMut`, because a tensor that took the place of a parameter would not be averaged.
impl<M> Deref for DataParallel<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.module
    }
}

impl<M: std::fmt::Debug> std::fmt::Debug for DataParallel<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("DataParallel").field(&self.module).finish()
    }
}

impl Named {
    fn iter(&self) -> impl Iterator<Item = (&String, &Tensor)> {
        self.names.iter().zip(&self.tensors)
    }
}

impl Replica {
    /// Checks that the ranks have the same module, and makes its values equal.
    fn join(&self) -> Result<()> {
        let line = |(name, tensor): (&String, &Tensor)| {
            let tracked = if tensor.requires_grad() { "" } else { "untracked " };
            format!("`{}`, {tracked}{}", name.escape_debug(), describe(tensor.dtype(), tensor.shape()))
        };
        let lines: Vec<_> = self.parameters.iter().chain(self.buffers.iter()).map(line).collect();
        let doing = format!("wraps a model with {:?}", self.options);
        if let Some((rank, texts)) =
            self.group.submit(doing, move |ranks| ranks.first_mismatch(&lines.join("\n"))).wait()?
        {
            let [first, other] = texts.each_ref().map(|text| text.lines().chain(std::iter::repeat("nothing")));
            let (first, other) = first.zip(other).find(|(first, other)| first != other).unwrap_or_default();
            bail!(Distributed, "the ranks' models differ: where rank 0 has {first}, rank {rank} has {other}");
        }
        for (name, parameter) in self.parameters.iter() {
            ensure!(parameter.is_leaf(), Autograd, "`{name}` is the result of an op, so it has no gradient to average");
            let can_average = dtype::is_inexact(parameter.dtype()) || !parameter.requires_grad();
            ensure!(can_average, DType, "`{name}` is {}, so its gradient has no mean", parameter.dtype());
        }
        self.copy_rank_0(&self.parameters)?;
        self.copy_rank_0(&self.buffers)
    }

    fn copy_rank_0(&self, Named { names, tensors }: &Named) -> Result<()> {
        for bucket in Bucket::assign(tensors, 0..tensors.len(), self.options.bucket_bytes) {
            let packed = bucket.pack(|position| Ok(tensors[position].detach()), None)?;
            let doing = format!("shares the values of {}", bucket.describe(names, &packed));
            let shared = self.group.submit(doing, move |ranks| ranks.broadcast(&packed, 0)).wait()?;
            for (position, values) in bucket.unpack(tensors, &shared)? {
                no_grad(|| tensors[position].copy_(&values))?;
            }
        }
        Ok(())
    }
}
