//! The ranks of a job, and what they do together.

use crate::collectives::{Collectives, ReduceOp, describe};
use crate::link::{Link, Pending};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wengert_core::{Result, ensure};
use wengert_ops::gradients::is_grad_enabled;
use wengert_ops::{Tensor, raw};

/// All the processes of a job, as one of them sees it. [`run`](crate::run) makes it, and a clone is another handle.
///
/// Every rank must make the same calls in the same order, so from one thread at a time, and with tensors of one shape
/// and dtype. Each call checks that, and where they differ all ranks get an error that says how. Tensors may have any
/// layout and device. Results are new tensors on that device, with the same bits on every rank. No gradient flows
/// through them, so a tracked tensor is refused.
#[derive(Clone)]
pub struct ProcessGroup {
    link: Link,
    rank: usize,
    size: usize,
    local_rank: usize,
    poisoned: Arc<AtomicBool>,
}

impl ProcessGroup {
    pub(crate) fn over(link: Link) -> Result<Self> {
        let (rank, size, local_rank) =
            link.submit(|ranks| Ok((ranks.rank(), ranks.size(), ranks.local_rank()))).wait()?;
        Ok(Self { link, rank, size, local_rank, poisoned: Arc::default() })
    }

    /// The number of this process, from 0.
    #[doc(alias = "get_rank")]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many processes there are.
    #[doc(alias = "get_world_size", alias = "world_size")]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The number of this process among those on its machine, from 0. Use it to choose a GPU.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Waits until every rank has come here.
    pub fn barrier(&self) -> Result<()> {
        self.submit("calls `barrier`".into(), |_| Ok(())).wait().map_err(|error| error.in_op("barrier"))
    }

    /// The `tensor` of the rank `root`. The other ranks' tensors supply only their shape, dtype and device.
    pub fn broadcast(&self, tensor: &Tensor, root: usize) -> Result<Tensor> {
        self.call("broadcast", format_args!(" from rank {root}"), tensor, move |ranks, tensor| {
            ensure!(root < ranks.size(), Value, "there is no rank {root} among {}", ranks.size());
            ranks.broadcast(tensor, root)
        })
    }

    /// Combines the ranks' tensors element by element, in their dtype. 16-bit floats are combined in `f32`.
    pub fn all_reduce(&self, tensor: &Tensor, op: ReduceOp) -> Result<Tensor> {
        self.call("all_reduce", format_args!(" by {op:?}"), tensor, move |ranks, tensor| {
            // A dtype that does not suit the op is refused before anything is sent.
            op.of(&Tensor::zeros([1, 1], tensor.dtype())?)?;
            ranks.all_reduce(tensor, op)
        })
    }

    /// The ranks' tensors, stacked in their order along a new first dim.
    pub fn all_gather(&self, tensor: &Tensor) -> Result<Tensor> {
        self.call("all_gather", format_args!(""), tensor, |ranks, tensor| ranks.all_gather(tensor))
    }

    fn call(
        &self,
        op: &'static str,
        how: fmt::Arguments,
        tensor: &Tensor,
        exchange: impl FnOnce(&dyn Collectives, &Tensor) -> Result<Tensor> + Send + 'static,
    ) -> Result<Tensor> {
        let usable = raw::check_values_are_known(tensor).and_then(|()| {
            let is_tracked = tensor.requires_grad() && is_grad_enabled();
            ensure!(!is_tracked, Autograd, "the tensor requires a gradient, and none flows between ranks; `detach` it");
            Ok(tensor.detach())
        });
        // The other ranks must learn of a refusal, or they would pair their current call with this rank's next.
        let doing = match &usable {
            Ok(tensor) => format!("calls `{op}`{how} on {}", describe(tensor.dtype(), tensor.shape())),
            Err(error) => format!("is refused `{op}` ({error})"),
        };
        self.submit(doing, move |ranks| exchange(ranks, &usable?)).wait().map_err(|error| error.in_op(op))
    }

    /// Starts `task`, once all ranks have said that they are `doing` the same.
    pub(crate) fn submit<T: Send + 'static>(
        &self,
        doing: String,
        task: impl FnOnce(&dyn Collectives) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        const POISONED: &str = "cannot go on, because a `backward` failed after its exchange had begun";
        let poisoned = self.poisoned.load(Relaxed);
        self.link.submit(move |ranks| {
            ranks.agree(if poisoned { POISONED } else { &doing })?;
            ensure!(!poisoned, Distributed, "the group {POISONED}");
            task(ranks)
        })
    }

    /// Makes every later call fail on every rank, for when the ranks can no longer tell whether their weights are
    /// equal.
    pub(crate) fn poison(&self) {
        self.poisoned.store(true, Relaxed);
    }
}

impl fmt::Debug for ProcessGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ProcessGroup").field("rank", &self.rank).field("size", &self.size).finish_non_exhaustive()
    }
}
