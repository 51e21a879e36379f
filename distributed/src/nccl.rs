//! [`Collectives`] that keep tensors on the GPUs, through NCCL. MPI starts it, and carries everything else.

use crate::collectives::{Collectives, ReduceOp};
use crate::mpi::Mpi;
use std::cell::OnceCell;
use wengert_core::accelerator::{self, Accelerator, Collective};
use wengert_core::{Array, Device, Layout, Result, dtype, ensure};
use wengert_ops::{Tensor, cuda, raw};

pub(crate) struct Nccl<'a> {
    mpi: &'a Mpi,
    /// Whether there are several ranks, and each has a GPU.
    has_gpus: OnceCell<bool>,
    /// This rank's GPU in the first call that every rank made on one, or `None` if NCCL could not connect those.
    connected: OnceCell<Option<Device>>,
}

impl<'a> Nccl<'a> {
    pub(crate) fn over(mpi: &'a Mpi) -> Self {
        Self { mpi, has_gpus: OnceCell::new(), connected: OnceCell::new() }
    }

    fn holds_everywhere(&self, holds: bool) -> Result<bool> {
        self.mpi.all_gather(&Tensor::new(holds))?.all(..)?.item()
    }

    /// Fails on every rank if `outcome` is an error on any.
    fn succeeded_everywhere<T>(&self, outcome: Result<T>) -> Result<T> {
        let own = outcome.as_ref().err().map(ToString::to_string).unwrap_or_default();
        for (rank, cause) in (self.mpi as &dyn Collectives).gather_text(&own)?.iter().enumerate() {
            ensure!(cause.is_empty(), Distributed, "on rank {rank}, {cause}");
        }
        outcome
    }

    fn connect(&self, gpu: &dyn Accelerator) -> Result<()> {
        let id = self.succeeded_everywhere(gpu.prepare_to_connect(self.rank() == 0))?;
        let id = self.mpi.broadcast(&Tensor::new(id.to_vec()), 0)?.to_vec()?;
        let id = id.try_into().expect("a broadcast keeps the length");
        self.succeeded_everywhere(gpu.connect(&id, self.rank(), self.size()))
    }

    /// The GPU of `tensor`, if every rank has its tensor on its connected GPU. All ranks get the same answer.
    fn gpu_for(&self, tensor: &Tensor) -> Result<Option<&'static dyn Accelerator>> {
        if self.has_gpus.get().is_none() {
            _ = self.has_gpus.set(self.size() > 1 && self.holds_everywhere(cuda::device_count() > 0)?);
        }
        if self.has_gpus.get() == Some(&false) || self.connected.get() == Some(&None) || tensor.numel() == 0 {
            return Ok(None);
        }
        let device = tensor.device();
        let gpu = accelerator::of(device).filter(|_| self.connected.get().is_none_or(|&own| own == Some(device)));
        let (true, Some(gpu)) = (self.holds_everywhere(gpu.is_some())?, gpu) else { return Ok(None) };
        let warn = |cause: &_| {
            if self.rank() == 0 {
                eprintln!("wengert: tensors will travel between the GPUs through main memory: {cause}");
            }
        };
        Ok(self.connected.get_or_init(|| self.connect(gpu).inspect_err(warn).ok().map(|()| device)).map(|_| gpu))
    }

    /// The result of `collective` on `tensor`, which has this `shape`.
    fn run(&self, gpu: &dyn Accelerator, collective: Collective, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let attempt = || {
            let (own, dtype) = (raw::array(tensor), tensor.dtype());
            let own = gpu.copy_as(&own, Layout::contiguous(own.shape())?, dtype)?;
            let result = Array::empty_on(own.device(), Layout::contiguous(shape)?, dtype)?;
            let [from, to] = [&own, &result].map(|array| array.buffer().address());
            gpu.collective(collective, from, to, own.numel() * dtype.size())?;
            Ok(raw::tensor(result))
        };
        self.mpi.or_abort(attempt())
    }
}

impl Collectives for Nccl<'_> {
    fn rank(&self) -> usize {
        self.mpi.rank()
    }

    fn size(&self) -> usize {
        self.mpi.size()
    }

    fn local_rank(&self) -> usize {
        self.mpi.local_rank()
    }

    fn broadcast(&self, tensor: &Tensor, root: usize) -> Result<Tensor> {
        match self.gpu_for(tensor)? {
            Some(gpu) => self.run(gpu, Collective::Broadcast(root), tensor, tensor.shape()),
            None => self.mpi.broadcast(tensor, root),
        }
    }

    /// NCCL lacks some integer dtypes and does not promise to pass NaN on, so it only sums floats.
    fn all_reduce(&self, tensor: &Tensor, op: ReduceOp) -> Result<Tensor> {
        let is_sum = matches!(op, ReduceOp::Sum | ReduceOp::Mean) && dtype::is_inexact(tensor.dtype());
        let Some(gpu) = (if is_sum { self.gpu_for(tensor)? } else { None }) else {
            return self.mpi.all_reduce(tensor, op);
        };
        let wide = self.mpi.or_abort(tensor.to(dtype::widened(tensor.dtype())))?;
        let sum = self.run(gpu, Collective::Sum(dtype::real(wide.dtype())), &wide, tensor.shape())?;
        self.mpi.or_abort(
            (if op == ReduceOp::Mean { sum.div_(self.size()) } else { Ok(sum) }).and_then(|x| x.to(tensor.dtype())),
        )
    }

    fn all_gather(&self, tensor: &Tensor) -> Result<Tensor> {
        match self.gpu_for(tensor)? {
            Some(gpu) => self.run(gpu, Collective::AllGather, tensor, &[&[self.size()], tensor.shape()].concat()),
            None => self.mpi.all_gather(tensor),
        }
    }
}
