//! The equations of `einsum`.

#![no_main]

use wengert::prelude::*;

libfuzzer_sys::fuzz_target!(|equation: &str| {
    // Each operand has about as many dims as its subscripts name, so that many equations are carried out.
    let operand = |subscripts: &str| {
        let sizes = subscripts.bytes().filter(|byte| *byte != b' ').take(6).map(|byte| usize::from(byte % 3));
        Tensor::ones(sizes.collect::<Vec<_>>(), DType::F32).unwrap().with_grad()
    };
    let inputs = equation.split("->").next().unwrap_or_default();
    if let Ok(result) = Tensor::einsum(equation, inputs.split(',').take(3).map(operand)) {
        fuzz::touch(&result);
        result.sum(..).unwrap().backward().unwrap();
    }
});
