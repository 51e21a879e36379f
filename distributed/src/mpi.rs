//! [`Collectives`] on MPI, through main memory.
//!
//! MPI only moves bytes. Its own reductions lack several dtypes, and do not promise every rank the same bits.

use crate::collectives::{Collectives, ReduceOp};
use crate::signals::{Signals, announce_end};
use mpi::datatype::{Partition, PartitionMut};
use mpi::request::{Request, Scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wengert_core::{Array, Result, Shape, ensure, error};
use wengert_ops::{Tensor, raw};

/// The most bytes in one call. MPI counts them in 31 bits, and a reduction needs this much scratch memory.
const PIECE: usize = 32 << 20;
/// How long to poll without sleeping while the caller waits.
const SPIN: Duration = Duration::from_millis(50);
/// How long to sleep between polls otherwise. Each poll may take a core away from the backward pass.
const NAP: Duration = Duration::from_micros(500);

/// The environment variables in which launchers give their process count. The launcher of a different MPI starts each
/// process as a job of its own, which these variables reveal.
const LAUNCHED: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// This process's MPI state. It is created, used and finalised on one thread.
pub(crate) struct Mpi {
    /// Dropping it waits for all ranks, which a rank that has failed must not do.
    universe: std::mem::ManuallyDrop<mpi::environment::Universe>,
    world: SimpleCommunicator,
    local_rank: usize,
    signals: Arc<Signals>,
    timeout: Duration,
}

/// `0..len` in runs of at most `step`.
fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

impl Mpi {
    pub(crate) fn start(signals: Arc<Signals>, timeout: Duration) -> Result<Self> {
        let (universe, threading) = mpi::initialize_with_threading(mpi::Threading::Funneled)
            .ok_or_else(|| error!(Distributed, "MPI has been started before, and a process can start it only once"))?;
        let (world, universe) = (universe.world(), std::mem::ManuallyDrop::new(universe));
        ensure!(threading >= mpi::Threading::Funneled, Distributed, "this MPI library was built without threads");
        for name in LAUNCHED {
            let started = std::env::var(name).ok().and_then(|count| count.parse().ok()).unwrap_or(1);
            ensure!(
                world.size() > 1 || started <= 1,
                Distributed,
                "{name} says that {started} processes were started, but MPI sees one; use the launcher of the MPI \
                 that this was built with, or check `srun --mpi`"
            );
        }
        let local_rank = world.split_shared(0).rank() as usize;
        Ok(Self { universe, world, local_rank, signals, timeout })
    }

    /// Finalises MPI, together with all other ranks.
    pub(crate) fn finish(self) {
        drop(std::mem::ManuallyDrop::into_inner(self.universe));
    }

    /// Ends the processes of all ranks.
    pub(crate) fn abort(&self) -> ! {
        self.world.abort(1)
    }

    /// Ends the job if a collective has failed on this rank. The other ranks are in the middle of it, and would pair it
    /// with this rank's next.
    pub(crate) fn or_abort<T>(&self, outcome: Result<T>) -> Result<T> {
        if let (Err(error), 2..) = (&outcome, self.size()) {
            announce_end(self.rank(), format_args!("{error}"));
            self.abort();
        }
        outcome
    }

    /// Polls `request` until it completes, since MPI makes progress only while it is called.
    fn wait<'a, S: Scope<'a>, D: ?Sized>(&self, mut request: Request<'a, D, S>) {
        let (start, mut awaited) = (Instant::now(), None);
        while let Err(unfinished) = request.test() {
            request = unfinished;
            if start.elapsed() > self.timeout {
                // A collective call cannot be cancelled.
                announce_end(self.rank(), format_args!("another rank has not answered for {:?}", self.timeout));
                self.abort();
            }
            match () {
                () if self.signals.has_failed() => self.abort(),
                () if self.signals.is_awaited() && awaited.get_or_insert_with(Instant::now).elapsed() < SPIN => {
                    std::thread::yield_now()
                }
                () => std::thread::park_timeout(NAP),
            }
        }
    }

    /// A tensor of `shape` that is otherwise like `own`, and whose bytes `exchange` writes.
    fn exchanged(
        &self,
        own: &Tensor,
        shape: &[usize],
        exchange: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let attempt = || {
            let mut array = Array::empty(shape, own.dtype())?;
            exchange(array.target().into_bytes())?;
            raw::tensor(array).to(own.device())
        };
        self.or_abort(attempt())
    }

    /// Reduce-scatter, then all-gather: each rank reduces one share of the elements, and all exchange their shares.
    /// That moves as many bytes as a ring all-reduce, and each element is computed once, so the ranks cannot disagree.
    fn reduce_piece(&self, own: &[u8], like: &Tensor, op: ReduceOp, out: &mut [u8]) -> Result<()> {
        let (ranks, size) = (self.size(), like.dtype().size());
        let bound = |rank: usize| (own.len() / size * rank / ranks * size) as i32;
        let (starts, lens): (Vec<_>, Vec<_>) =
            (0..ranks).map(|rank| (bound(rank), bound(rank + 1) - bound(rank))).unzip();
        let len = lens[self.rank()];
        let mut shares = Array::empty(&[ranks, len as usize / size], like.dtype())?;
        let (equal, rows): (Vec<_>, Vec<_>) = (0..ranks as i32).map(|rank| (len, rank * len)).unzip();
        let sent = Partition::new(own, &lens[..], &starts[..]);
        let mut received = PartitionMut::new(shares.target().into_bytes(), equal, rows);
        mpi::request::scope(|scope| {
            self.wait(self.world.immediate_all_to_all_varcount_into(scope, &sent, &mut received))
        });

        let share = raw::row_major(&op.of(&raw::tensor(shares))?)?;
        let mut whole = PartitionMut::new(out, lens, starts);
        mpi::request::scope(|scope| {
            self.wait(self.world.immediate_all_gather_varcount_into(scope, raw::bytes(&share), &mut whole))
        });
        Ok(())
    }
}

impl Collectives for Mpi {
    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn size(&self) -> usize {
        self.world.size() as usize
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn broadcast(&self, tensor: &Tensor, root: usize) -> Result<Tensor> {
        self.exchanged(tensor, tensor.shape(), |out| {
            if self.rank() == root {
                out.copy_from_slice(raw::bytes(&raw::row_major(tensor)?));
            }
            let root = self.world.process_at_rank(root as i32);
            for piece in out.chunks_mut(PIECE) {
                mpi::request::scope(|scope| self.wait(root.immediate_broadcast_into(scope, piece)));
            }
            Ok(())
        })
    }

    fn all_reduce(&self, tensor: &Tensor, op: ReduceOp) -> Result<Tensor> {
        self.exchanged(tensor, tensor.shape(), |out| {
            let own = raw::row_major(tensor)?;
            let mut pieces = raw::bytes(&own).chunks(PIECE).zip(out.chunks_mut(PIECE));
            pieces.try_for_each(|(own, out)| self.reduce_piece(own, tensor, op, out))
        })
    }

    fn all_gather(&self, tensor: &Tensor) -> Result<Tensor> {
        let ranks = self.size();
        let shape: Shape = [ranks].iter().chain(tensor.shape()).copied().collect();
        self.exchanged(tensor, &shape, |out| {
            let own = raw::row_major(tensor)?;
            let own = raw::bytes(&own);
            for piece in pieces(own.len(), PIECE.div_ceil(ranks)) {
                let (sent, mut received) = (&own[piece.clone()], vec![0u8; ranks * piece.len()]);
                mpi::request::scope(|scope| {
                    self.wait(self.world.immediate_all_gather_into(scope, sent, &mut received[..]))
                });
                for (row, received) in out.chunks_mut(own.len()).zip(received.chunks(piece.len())) {
                    row[piece.clone()].copy_from_slice(received);
                }
            }
            Ok(())
        })
    }
}
