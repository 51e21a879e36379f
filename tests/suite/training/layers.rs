//! The layers. Numbers that are said to be PyTorch's come from version 2.16, on the same [`wave`]s.

mod attention;
mod convolution;
mod init;
mod norms;
mod recurrent;
mod sequences;
mod simple;

use wengert::approx::assert_abs_diff_eq;
use wengert::args::IntoShape;
use wengert::prelude::*;

/// Irregular numbers that any framework can make: `sin(0.37 i² + phase) / 2` at each position `i`.
fn wave(shape: impl IntoShape, phase: usize) -> Tensor {
    let zeros = Tensor::zeros(shape, DType::F64).unwrap();
    let values = (0..zeros.numel()).map(|i| ((i * i) as f64 * 0.37 + phase as f64).sin() / 2.0);
    Tensor::from_vec(values.collect(), zeros.shape()).unwrap()
}

/// The layer in `f64`, each parameter being the wave whose phase is its position.
fn waved<M: Module>(layer: Result<M>) -> M {
    let mut layer = layer.unwrap();
    layer.to(DType::F64).unwrap();
    for (position, parameter) in layer.parameters().iter().enumerate() {
        no_grad(|| parameter.copy_(wave(parameter.shape(), position))).unwrap();
    }
    layer
}

/// Asserts that the dot product of each output with the wave of phase 100 is what PyTorch gives.
#[track_caller]
fn assert_as_pytorch<const N: usize>(outputs: impl Into<[Tensor; N]>, expected: [f64; N]) {
    let digest = |y: Tensor| (&y * wave(y.shape(), 100)).sum(..).unwrap().item::<f64>().unwrap();
    assert_abs_diff_eq!(outputs.into().map(digest)[..], expected[..], epsilon = 1e-8);
}

/// The names in the state, with a space between them.
fn names(module: &impl Module) -> String {
    module.state_dict().keys().collect::<Vec<_>>().join(" ")
}

/// Asserts that some hundreds of values or more look normal, with this deviation around zero.
#[track_caller]
fn assert_normal(values: &Tensor, std: f64) {
    assert_moments(values, std, 3.0);
}

/// Asserts that some hundreds of values or more look uniform in `±bound`.
#[track_caller]
fn assert_uniform(values: &Tensor, bound: f64) {
    assert!(values.abs().unwrap().max(..).unwrap().item::<f64>().unwrap() <= bound * (1.0 + 1e-6));
    assert_moments(values, bound / 3f64.sqrt(), 1.8);
}

#[track_caller]
fn assert_moments(values: &Tensor, std: f64, kurtosis: f64) {
    let values = values.to_vec::<f64>().unwrap();
    let count = values.len() as f64;
    for (power, expected, spread) in [(1, 0.0, 1.0), (2, 1.0, 1.5), (4, kurtosis, 10.0)] {
        let moment = values.iter().map(|value| (value / std).powi(power)).sum::<f64>() / count;
        assert_abs_diff_eq!(moment, expected, epsilon = 4.0 * spread / count.sqrt());
    }
}
