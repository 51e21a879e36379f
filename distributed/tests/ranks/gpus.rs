//! Collectives between emulated GPUs.

use crate::support::{Layout, assert_close};
use crate::{as_rank, assert_agreed, launch, on_ranks};
use emulator::Hardware;
use std::time::Duration;
use wengert::distributed::{self, DataParallel, ReduceOp::*};
use wengert::prelude::*;

const GPU: Device = Device::Cuda(0);

#[test]
fn tensors_stay_on_the_gpus_and_give_what_main_memory_gives() -> Result<()> {
    let log = as_rank().map(|_| emulator::install(0, Hardware::default())).transpose()?;
    on_ranks(&[3], |group, _| {
        let log = log.unwrap();
        for dtype in [DType::F32, DType::BF16, DType::ComplexF64, DType::I16] {
            let own = Tensor::arange(0..6, DType::I64)?.reshape([2, 3])?.mul(group.rank() * 3)?.to(dtype)?;
            let on_gpu = Layout::Transposed.of(&own.to(GPU)?)?;
            let results = |x: &Tensor| -> Result<Vec<_>> {
                let sums = [Sum, Mean].into_iter().filter(|_| !dtype.is_integer()).map(|op| group.all_reduce(x, op));
                [group.all_gather(x), group.broadcast(x, 2)].into_iter().chain(sums).collect()
            };
            let before = log.lock().clone();
            let (found, after) = (results(&on_gpu)?, log.lock().clone());
            assert_eq!((after.waits, after.collectives), (before.waits, before.collectives + found.len()));
            for (found, expected) in found.iter().zip(results(&own)?) {
                assert_eq!((found.device(), found.to(Device::Cpu)?), (GPU, expected));
            }
            assert_eq!(group.all_reduce(&on_gpu, Prod)?.to(Device::Cpu)?, group.all_reduce(&own, Prod)?);
        }
        // One rank's tensor is not on its GPU, so all must go through main memory.
        let mixed = Tensor::ones([2], if group.rank() == 1 { Device::Cpu } else { GPU })?;
        assert_eq!(group.all_reduce(&mixed, Sum)?.to_vec::<f32>()?, [3.0, 3.0]);
        Ok(())
    })
}

/// Averages the gradients of a layer on the GPU, whose input on each rank is the rank.
fn average_gradients(group: &distributed::ProcessGroup) -> Result<()> {
    let mut layer = nn::Linear::new(2, 1)?;
    layer.to(GPU)?;
    let model = DataParallel::new(layer, group)?;
    model.forward(&Tensor::full([1, 2], group.rank(), (DType::F32, GPU))?)?.sum(..)?.backward()?;
    let weight = &model.parameters()[0];
    assert_close(&weight.grad().unwrap().to(Device::Cpu)?, &Tensor::new([[0.5f32, 0.5]]), 0.0);
    assert_agreed(group, &weight.to(Device::Cpu)?)
}

#[test]
fn gradients_are_averaged_on_the_gpus() -> Result<()> {
    let log = as_rank().map(|_| emulator::install(0, Hardware::default())).transpose()?;
    on_ranks(&[2], |group, _| average_gradients(group).map(|()| assert!(log.unwrap().lock().collectives >= 2)))
}

#[test]
fn without_nccl_on_one_rank_all_use_main_memory_and_say_so_once() -> Result<()> {
    if as_rank().is_some() {
        let nccl = std::env::var("OMPI_COMM_WORLD_RANK").is_ok_and(|rank| rank == "0");
        emulator::install(0, Hardware { nccl, ..Hardware::default() })?;
        return distributed::run(average_gradients);
    }
    let job = launch(2, tempfile::tempdir()?.path(), Duration::from_secs(120))?;
    assert!(job.succeeded && job.output.matches("on rank 1, cannot load NCCL").count() == 1, "{}", job.output);
    Ok(())
}
