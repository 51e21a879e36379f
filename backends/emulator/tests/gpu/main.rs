//! The CUDA back end against the CPU's. The tests run on the emulator, or with `REAL_GPU` set on `cuda:0`; they then
//! need `--test-threads 1 --skip emulated`.

mod attention;
mod compiled;
mod devices;
mod emulated;
mod neural;
mod sizes;
#[allow(dead_code, reason = "the main suite uses the rest")]
#[path = "../../../../tests/suite/support.rs"]
mod support;
mod table;
mod training;

use emulator::{Hardware, Log};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use wengert::Generator;
use wengert::args::IntoShape;
use wengert::prelude::*;

/// A GPU that no other test uses, since a GPU's errors surface at the next read by any thread.
fn gpu() -> Device {
    if is_real() { Device::Cuda(0) } else { emulated(Hardware::default()).0 }
}

fn is_real() -> bool {
    std::env::var_os("REAL_GPU").is_some()
}

fn emulated(hardware: Hardware) -> (Device, Arc<Mutex<Log>>) {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let ordinal = NEXT.fetch_add(1, Ordering::Relaxed);
    (Device::Cuda(ordinal), emulator::install(ordinal, hardware).unwrap())
}

/// Normal numbers in `f64` on the CPU, which are the same in every run.
fn normal(shape: impl IntoShape) -> Tensor {
    Generator::new(7).scope(|| Tensor::randn(shape, DType::F64)).unwrap()
}

/// Asserts that `function` of `inputs` has the same values and gradients on `device` as on the CPU.
#[track_caller]
fn assert_agrees(device: Device, inputs: &[&Tensor], tolerance: f64, function: impl Fn(&[Tensor]) -> Result<Tensor>) {
    let outcome = |device| -> Result<Vec<Tensor>> {
        let track = |x: Tensor| if x.dtype().is_float() { x.with_grad() } else { x };
        let inputs = inputs.iter().map(|x| x.detach().to(device).map(track)).collect::<Result<Vec<_>>>()?;
        let result = function(&inputs)?;
        assert_eq!(result.device(), device);
        if result.requires_grad() {
            result.mul(normal(result.shape()).to((result.dtype(), device))?)?.sum(..)?.backward()?;
        }
        Ok(inputs.iter().filter_map(Tensor::grad).chain([result]).collect())
    };
    let (actual, expected) = (outcome(device).unwrap(), outcome(Device::Cpu).unwrap());
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(&expected) {
        assert_eq!(actual.dtype(), expected.dtype());
        support::assert_close(actual, expected, tolerance);
    }
}
