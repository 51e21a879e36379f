//! Compiled functions, whose chains are generated kernels.

use super::{assert_agrees, emulated, gpu, normal};
use emulator::Hardware;
use wengert::compile;
use wengert::prelude::*;

/// Asserts that `function`, compiled, has the same values and gradients on a GPU as on the CPU, and fuses something.
#[track_caller]
fn assert_compiles(inputs: &[&Tensor], tolerance: f64, function: impl Fn(&Vec<Tensor>) -> Result<Tensor>) {
    let compiled = compile(function);
    assert_agrees(gpu(), inputs, tolerance, |t| compiled.call(&t.to_vec()));
    let listing = compiled.to_string();
    assert!(listing.contains("fused") && !listing.contains("eagerly"), "{listing}");
}

#[test]
fn chains_read_broadcast_transposed_and_reversed_operands() -> Result<()> {
    for (dtype, tolerance) in [(DType::F64, 1e-10), (DType::F32, 1e-4), (DType::BF16, 5e-2), (DType::ComplexF32, 1e-4)]
    {
        let [x, y, bias] = [normal([9, 40]), normal([40, 9]), normal([40])].map(|x| x.to(dtype).unwrap());
        assert_compiles(&[&x, &y, &bias], tolerance, |t| {
            let gate = t[0].add(&t[2])?.mul(0.3)?.tanh()?.mul(t[1].t()?.index(s![..;-1, ..])?)?;
            gate.sub(gate.square()?.mean(keep(1))?)?.mul(1.5)
        });
    }
    Ok(())
}

#[test]
fn chains_hold_integers_masks_and_casts() -> Result<()> {
    let (x, counts) = (normal([70]), Tensor::arange(0..70, DType::U8)?);
    assert_compiles(&[&x, &counts], 1e-10, |t| {
        t[1].mul(7)?.floor()?.gt(100)?.where_cond(&t[0], t[1].add(200)?.to(DType::F64)?)
    });
    Ok(())
}

#[test]
fn stencils_products_and_constants_from_the_cpu_run() {
    assert_compiles(&[&normal([70, 70]), &normal([70, 70])], 1e-9, |t| {
        let u = t[0].matmul(&t[1])?.add(Tensor::arange(0..70, DType::F64)?.to(t[0].device())?)?;
        u.index(s![0, ..])?.fill_(2)?;
        for _ in 0..2 {
            let around = u.index(s![2.., 1..-1])?.add(u.index(s![1..-1, ..-2])?)?;
            u.index(s![1..-1, 1..-1])?.add_(around.mul(0.1)?)?;
        }
        u.mul(0.01)?.softmax(-1)
    });
}

#[test]
fn norms_that_lack_a_weight_or_a_bias_run_compiled_and_batched() {
    let (x, weights) = (normal([3, 5, 8]), normal([3, 8]));
    assert_compiles(&[&x], 1e-9, |t| t[0].mul(2)?.sin()?.layer_norm([8]));
    let scaled = |(x, weight): &(Tensor, Tensor)| x.rms_norm_with([8], RmsNormOptions::new().weight(weight));
    assert_agrees(gpu(), &[&x, &weights], 1e-9, |t| wengert::vmap(scaled, &(t[0].clone(), t[1].clone())));
}

#[test]
fn an_emulated_chain_is_one_launch() -> Result<()> {
    let (device, log) = emulated(Hardware::default());
    let (x, gelu) = (normal([500]).to(device)?, compile(|x: &Tensor| x.mul(1.702)?.sigmoid()?.mul(x)?.add(1)));
    gelu.call(&x)?;
    let (launches, waits) = (|| log.lock().launches, || log.lock().waits);
    let before = (launches(), waits());
    gelu.call(&x)?;
    assert_eq!((launches(), waits()), (before.0 + 1, before.1));
    Ok(())
}
