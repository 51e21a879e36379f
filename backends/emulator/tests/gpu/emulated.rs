//! What only the emulator can count or limit.

use crate::support::{assert_refused, assert_values};
use crate::training::{CLASSES, classifier, step};
use crate::{assert_agrees, emulated, normal, table};
use emulator::Hardware;
use std::collections::BTreeSet;
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn a_training_step_never_waits_and_soon_stops_allocating() -> Result<()> {
    let (device, log) = emulated(Hardware::default());
    let model = classifier(device, 0.1)?;
    let mut optimizer = optim::AdamW::new(model.parameters(), 0.01)?;
    let mut steps = |count| (0..count).try_for_each(|_| step(&model, &mut optimizer, DType::BF16, CLASSES).map(drop));
    steps(2)?;
    let (before, live) = (log.lock().clone(), device.memory().live);
    steps(3)?;
    let after = log.lock().clone();
    assert_eq!((after.waits, after.allocations, after.compiled), (0, before.allocations, before.compiled));
    assert_eq!(device.memory().live, live);
    Ok(())
}

#[test]
fn the_manual_lists_the_ops_that_wait() -> Result<()> {
    let ((device, log), mut waiting) = (emulated(Hardware::default()), BTreeSet::new());
    for row in table::FAMILIES.iter().flat_map(|rows| rows()) {
        let before = log.lock().waits;
        let op = table::harness::checks::run_on(device, &row)?;
        if log.lock().waits > before {
            waiting.insert(op.to_owned());
        }
    }
    let section = include_str!("../../../../docs/cuda.md").split("\n## ").find(|it| it.starts_with("Ops that wait"));
    let listed: BTreeSet<_> = section.unwrap().split('`').skip(1).step_by(2).map(String::from).collect();
    assert_eq!(waiting.difference(&listed).collect::<Vec<_>>(), [""; 0]);
    Ok(())
}

#[test]
fn many_parameters_share_a_launch() -> Result<()> {
    let (device, log) = emulated(Hardware::default());
    let parameters: Vec<_> = (1..=100).map(|len| Tensor::zeros([len], device).unwrap().with_grad()).collect();
    parameters.iter().try_for_each(|x| x.set_grad(&x.ones_like()?))?;
    let (mut optimizer, before) = (optim::Sgd::new(&parameters, 0.5)?, log.lock().launches);
    (0..2).try_for_each(|_| optimizer.step())?;
    assert_values(&parameters[2], [-1; 3]);
    assert_eq!(log.lock().launches - before, 4);
    Ok(())
}

#[test]
fn a_full_gpu_gives_up_its_cache_and_then_refuses() -> Result<()> {
    const MIB: usize = 1 << 20;
    let (device, _) = emulated(Hardware { memory: 4 * MIB, ..Hardware::default() });
    let bytes = |count: usize| Tensor::zeros([count * MIB / 8], (DType::F64, device));
    let kept = bytes(1)?;
    drop([bytes(1)?, bytes(1)?]);
    let memory = device.memory();
    assert_eq!((memory.live, memory.peak, memory.cached), (MIB, 3 * MIB, 2 * MIB));
    drop(bytes(2)?);
    assert_refused(bytes(3), ErrorKind::Memory, &["has no room for 3145728 bytes", "smaller batch"]);
    assert_refused(Tensor::zeros([1usize << 60], device), ErrorKind::Memory, &["has no room"]);
    assert_values(&kept.add(1)?.mean(..)?, 1);
    device.empty_cache();
    assert_eq!(device.memory().cached, 0);
    Ok(())
}

#[test]
fn tensors_move_between_gpus_and_do_not_mix() -> Result<()> {
    let [first, second] = [(); 2].map(|()| emulated(Hardware::default()).0);
    assert_agrees(first, &[&normal([3])], 1e-12, |x| x[0].to(second)?.exp()?.to(x[0].device()));
    assert_refused(Tensor::ones((), first)?.add(Tensor::ones((), second)?), ErrorKind::Device, &["`to`"]);
    Ok(())
}

#[test]
fn a_missing_driver_or_gpu_is_named() {
    assert_refused(Tensor::zeros([1], Device::Cuda(255)), ErrorKind::Device, &["driver"]);
}

#[test]
fn a_gpu_without_the_newer_tensor_cores_attends_without_the_fused_kernel() -> Result<()> {
    let (device, log) = emulated(Hardware { capability: 75, ..Hardware::default() });
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F16, 6e-3)] {
        let x = crate::normal([2, 20, 16]).to(dtype)?;
        crate::assert_agrees(device, &[&x], tolerance, |x| {
            x[0].scaled_dot_product_attention_with(x[0].flip(1)?, &x[0], AttentionOptions::new().is_causal(true))
        });
    }
    assert!(!log.lock().compiled.iter().any(|kernel| kernel.starts_with("Attend")));
    Ok(())
}
