//! Under a limit on its address space, a call gives an error and changes nothing. It does not abort the process.

use crate::support::alone_through;
use std::process::Command;
use wengert::prelude::*;
use wengert::{ErrorKind, onnx};

const MIB: usize = 1 << 20;
const LIMIT: usize = 4096 * MIB;
/// The elements of an `f32` input whose copies outgrow the room that the allocator keeps for small requests.
const LARGE: usize = 9 * MIB;

fn under_a_limit(body: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -v {}; exec \"$@\"", LIMIT >> 10), "sh"]).arg(std::env::current_exe()?);
    // Each arena of glibc's allocator would take address space at a moment of its own.
    shell.env("MALLOC_ARENA_MAX", "1");
    // The first large op starts the threads.
    alone_through(shell, || Tensor::ones([LARGE], DType::F32).and_then(|_| body()))
}

/// Takes all of the address space but `room`, without touching it.
fn ballast(room: usize) -> Vec<u8> {
    Device::Cpu.empty_cache();
    let fits = |mebibytes: &usize| std::hint::black_box(Vec::<u8>::new()).try_reserve_exact(mebibytes * MIB).is_ok();
    let free = Vec::from_iter(1..LIMIT / MIB).partition_point(fits) * MIB;
    std::hint::black_box(Vec::with_capacity(free - room))
}

/// Calls `attempt` with more and more room until it succeeds, and `after_failure` whenever it does not.
fn until_it_fits(name: &str, mut attempt: impl FnMut() -> Result<()>, mut after_failure: impl FnMut()) {
    for room in (8 * MIB..).step_by(24 * MIB) {
        eprintln!("{name} in {room} bytes");
        let held = ballast(room);
        let result = attempt();
        drop(held);
        match result {
            Ok(()) => return assert!(room > 8 * MIB, "{name} never ran out of memory"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Memory, "{name}: {error}"),
        }
        after_failure();
    }
}

type Op = (&'static str, fn(&Tensor) -> Result<Tensor>);

fn sweep(ops: &[Op]) -> Result<()> {
    under_a_limit(|| {
        let x = Tensor::linspace(1.0, 2.0, LARGE, DType::F32)?;
        ops.iter().for_each(|(name, op)| until_it_fits(name, || op(&x).map(drop), || ()));
        Ok(())
    })
}

#[test]
fn sorting_and_selection() -> Result<()> {
    sweep(&[
        ("sort", |x| Ok(x.sort(0)?.0)),
        ("topk", |x| Ok(x.topk(LARGE / 2, 0)?.0)),
        ("median", |x| x.median(..)),
        ("quantile", |x| x.quantile(0.3, 0)),
        ("unique", Tensor::unique),
    ])
}

#[test]
fn transforms_decompositions_and_losses() -> Result<()> {
    sweep(&[
        ("fft", |x| x.narrow(0, 0, LARGE / 3)?.fft()),
        ("rfft of a prime length", |x| x.narrow(0, 0, 1_000_003)?.rfft()),
        ("qr", |x| Ok(x.reshape((-1, 2))?.qr()?.1)),
        ("svdvals", |x| x.reshape((-1, 2))?.svdvals()),
        ("cross_entropy", |x| x.unsqueeze(0)?.cross_entropy(Tensor::new([5i64]))),
        ("cross_entropy of many rows", |x| x.reshape((-1, 2))?.cross_entropy(&Tensor::new(1i64).expand(LARGE / 2)?)),
        ("to_vec", |x| x.to_vec::<f64>().map(|_| x.clone())),
    ])
}

#[test]
fn exporting_and_importing() -> Result<()> {
    under_a_limit(|| {
        let weight = Tensor::ones([LARGE], DType::F32)?;
        let (graph, mut bytes) = (Graph::trace(|x| x[0].mul(&weight), [("x", Tensor::new(1f32))])?, Vec::new());
        until_it_fits("to_bytes", || onnx::to_bytes(&graph).map(|new| bytes = new), || ());
        until_it_fits("from_bytes", || onnx::from_bytes(&bytes).map(drop), || ());
        Ok(())
    })
}

#[derive(Module)]
struct Tensors(Vec<Tensor>);

#[test]
fn backward_and_steps_change_every_tensor_or_none() -> Result<()> {
    under_a_limit(|| {
        let parameters = [DType::F32, DType::BF16, DType::F32].map(|it| Tensor::ones([LARGE], it).unwrap().with_grad());
        let loss = || parameters.iter().try_fold(Tensor::new(0f32), |sum, it| sum.add(it.mean(..)?));
        let firsts = |tensors: &[Tensor]| Vec::from_iter(tensors.iter().map(|it| it.select(0, 0).unwrap().to_string()));
        let gradients = || parameters.each_ref().map(|it| it.grad().unwrap());
        // While a snapshot lives, a write to its tensor needs new memory.
        let snapshot = |tensors: &[Tensor]| Tensors(tensors.to_vec()).state_dict();

        loss()?.backward()?;
        let (before, _shared) = (firsts(&gradients()), snapshot(&gradients()));
        until_it_fits("backward", || loss()?.backward(), || assert_eq!(firsts(&gradients()), before));

        let (before, _shared) = (firsts(&gradients()), snapshot(&gradients()));
        let clip = || optim::clip_grad_norm_(&parameters, 1e-9).map(drop);
        until_it_fits("clipping", clip, || assert_eq!(firsts(&gradients()), before));

        let mut optimizer = optim::Sgd::new_with(&parameters, optim::SgdOptions::new(0.5).weight_decay(1.0))?;
        let (before, _shared) = (firsts(&parameters), snapshot(&parameters));
        until_it_fits("step", || optimizer.step(), || assert_eq!(firsts(&parameters), before));
        assert!(parameters.iter().all(|it| it.max(..).unwrap().item::<f32>().unwrap() == 0.5));
        Ok(())
    })
}
