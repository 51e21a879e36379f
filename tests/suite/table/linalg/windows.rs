//! Rows of window functions.

use super::*;

fn window(name: &str, make: fn(usize, (DType, Device)) -> Result<Tensor>) -> Row {
    row(name, [any([1])], move |t| make(4, (t[0].dtype(), t[0].device()))).not_differentiable()
}

fn symmetric() -> WindowOptions {
    WindowOptions::new().periodic(false)
}

pub fn rows() -> Vec<Row> {
    vec![
        window("hann_window", Tensor::hann_window).expect([0.0, 0.5, 1.0, 0.5]),
        window("hann_window, symmetric", |len, on| Tensor::hann_window_with(len, on, symmetric()))
            .expect([0.0, 0.75, 0.75, 0.0]),
        window("hamming_window", Tensor::hamming_window).expect([0.08, 0.54, 1.0, 0.54]),
        window("blackman_window", Tensor::blackman_window).expect([0.0, 0.34, 1.0, 0.34]),
        window("bartlett_window", Tensor::bartlett_window).expect([0.0, 0.5, 1.0, 0.5]),
        window("kaiser_window", |len, on| Tensor::kaiser_window_with(len, on, KaiserWindowOptions::new().beta(2.0)))
            .expect([0.438676, 0.834761, 1.0, 0.834761]),
    ]
}
