//! ONNX models, which are imported, printed, run and exported.

#![no_main]

use wengert::graph::{Port, Size};
use wengert::prelude::*;

/// A tensor that fits `port`, if a small one does.
fn feed(port: &Port) -> Option<Tensor> {
    let size = |size: &Size| if let Size::Fixed(size) = *size { size } else { 2 };
    let shape: Vec<_> = port.shape().unwrap_or_default().iter().map(size).collect();
    shape.iter().try_fold(1, |numel: usize, &size| numel.checked_mul(size).filter(|&numel| numel < 1 << 12))?;
    Tensor::ones(shape, port.dtype().unwrap_or(DType::F32)).ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(graph) = wengert::onnx::from_bytes(bytes) else { return };
    drop((graph.to_string(), wengert::onnx::to_bytes(&graph)));
    let feeds: Option<Vec<_>> = graph.inputs().iter().filter(|port| !port.is_optional()).map(feed).collect();
    if let Some(Ok(outputs)) = feeds.map(|feeds| graph.call(feeds)) {
        outputs.iter().for_each(fuzz::touch);
    }
});
