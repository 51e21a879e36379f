//! Compiled functions at sizes that span many tiles and threads, against the eager ones.

use super::normal;
use crate::support::{alone, assert_close, difference, peak_of};
use wengert::autograd::value_and_grad;
use wengert::prelude::*;
use wengert::{compile, vmap};

type Tensors = Vec<Tensor>;

/// A seeded chain of elementwise ops, sums, views and writes on two matrices, a row and a column.
fn random_chain(mut seed: u64, t: &[Tensor]) -> Result<Tensors> {
    let mut pick = |count: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % count
    };
    let (mut values, shape) = (t.to_vec(), t[0].shape());
    for _ in 0..14 {
        let (a, b) = (values[values.len() - 1 - pick(3)].clone(), values[pick(values.len())].clone());
        let full = a.expand(shape)?;
        values.push(match pick(14) {
            0 | 1 => a.add(&b)?,
            2 | 3 => a.mul(&b)?.tanh()?,
            4 => a.sub(b.mul(0.5)?)?,
            5 => a.div(b.square()?.add(1)?)?,
            6 => full.mul(&b)?.mean(keep(-1))?.sigmoid()?,
            7 => full.add(&b)?.mean(keep(0))?,
            8 => a.sin()?.mean(..)?.add(&b)?,
            9 => a.gt(&b)?.where_cond(&a, &b)?,
            10 => full.flip(-1)?.mul(&b)?,
            11 => full.flatten(..)?.cos()?.reshape(shape)?,
            kind => {
                let target = full.add(&b)?;
                let (dim, size) = if kind == 12 { (0, shape[0]) } else { (shape.len() - 1, shape[shape.len() - 1]) };
                target.narrow(dim, 1, size - 1)?.add_(target.narrow(dim, pick(2), size - 1)?.sin()?)?;
                target
            }
        });
    }
    [values.len() - 1, values.len() - 2, values.len() - 5].iter().map(|&it| values[it].copy()).collect()
}

#[test]
fn random_chains_give_the_eager_values_and_gradients() -> Result<()> {
    let shapes: [&[usize]; 6] = [&[7, 5], &[300, 67], &[3, 5000], &[9, 31, 130], &[2100, 2], &[33, 1030]];
    for seed in 0..240 {
        let shape = shapes[seed as usize % shapes.len()];
        let (outer, last) = shape.split_at(shape.len() - 1);
        let reversed = Vec::from_iter(shape.iter().rev().copied());
        let second = if seed % 5 == 0 { normal(reversed, 1).transpose(0, -1)? } else { normal(shape, 1) };
        let inputs = [normal(shape, 0), second, normal(last, 2), normal(outer, 3).unsqueeze(-1)?]
            .map(Tensor::with_grad)
            .to_vec();
        let function = |t: &Tensors| random_chain(seed, t);
        let compiled = compile(function);
        let with_gradients = |outputs: Tensors| {
            let losses = outputs.iter().map(|output| output.sin()?.sum(..)).collect::<Result<Tensors>>()?;
            Ok::<_, Error>([grad_with(losses, &inputs, GradOptions::new().allow_unused(true))?, outputs].concat())
        };
        for (fused, eager) in with_gradients(compiled.call(&inputs)?)?.iter().zip(&with_gradients(function(&inputs)?)?)
        {
            assert_eq!(difference(fused, eager, 1e-8), None, "seed {seed}: {compiled}");
        }
        assert!(!compiled.to_string().contains("eagerly"), "{compiled}");
    }
    Ok(())
}

fn gradient(t: &Tensors, loss: impl Fn(&Tensors) -> Result<Tensor>) -> Result<Tensors> {
    Ok(value_and_grad(loss, t)?.1)
}

fn normalised(t: &Tensors) -> Result<Tensor> {
    let y = t[0].add(&t[2])?.silu()?.mul(&t[1])?;
    y.mul(y.square()?.mean(keep(1))?.add(1e-3)?.rsqrt()?)?.sub(&t[0])?.square()?.mean(..)
}

fn diffused(t: &Tensors) -> Result<Tensor> {
    let u = t[0].mul(&t[2])?;
    for _ in 0..4 {
        let change = u.index(s![2.., 1..-1])?.add(u.index(s![1..-1, ..-2])?)?.mul(t[1].index(s![1..-1, 1..-1])?)?;
        u.index(s![1..-1, 1..-1])?.add_(change.mul(0.1)?)?;
    }
    u.square()?.mean(..)
}

/// The sum of the gradients of a linear layer's samples, each scaled to norm one.
fn clipped(t: &Tensors) -> Result<Tensors> {
    let weight = vec![t[1].narrow(0, 0, 40)?.t()?];
    let of_sample = |x: &Tensor| {
        let g = gradient(&weight, |w| x.matmul(&w[0])?.mul(0.05)?.tanh()?.sum(..))?.remove(0);
        g.div(g.square()?.sum(..)?.sqrt()?)
    };
    Ok(vec![vmap(of_sample, &t[0])?.sum(0)?])
}

#[test]
fn research_code_agrees_at_any_thread_count_in_no_more_memory() -> Result<()> {
    alone(|| {
        let inputs = vec![normal([300, 410], 0), normal([300, 410], 1), normal([410], 2)];
        let functions: [fn(&Tensors) -> _; 3] = [|t| gradient(t, normalised), |t| gradient(t, diffused), clipped];
        for function in functions {
            let compiled = compile(function);
            let results = compiled.call(&inputs)?;
            results.iter().zip(&function(&inputs)?).for_each(|(fused, eager)| assert_close(fused, eager, 1e-10));
            for threads in [1, 3] {
                wengert::set_num_threads(threads);
                assert_eq!(compiled.call(&inputs)?, results);
            }
            let peaks = [peak_of(|| compiled.call(&inputs).map(drop))?, peak_of(|| function(&inputs).map(drop))?];
            assert!(peaks[0] <= peaks[1], "{peaks:?} {compiled}");
        }
        Ok(())
    })
}

#[test]
fn the_gradient_of_a_norm_is_one_kernel() -> Result<()> {
    let compiled = compile(|t: &Tensors| gradient(t, normalised));
    compiled.call(&vec![normal([30, 40], 0), normal([30, 40], 1), normal([40], 2)])?;
    assert_eq!(compiled.to_string().matches(" = ").count(), 1, "{compiled}");
    Ok(())
}

#[test]
fn a_product_applies_its_bias_and_activation_on_each_of_its_paths() -> Result<()> {
    let sizes = [
        [1, 300, 200, 530],
        [1, 2000, 70, 1],
        [1, 2000, 80, 3],
        [1, 9, 100, 700],
        [1, 1, 90, 3000],
        [500, 3, 3, 3],
        [7, 33, 20, 24],
        [1, 2, 1 << 16, 2],
    ];
    for [batch, m, k, n] in sizes {
        let layer = |t: &Tensors| t[0].matmul(&t[1].mt()?)?.add(&t[2])?.tanh();
        let inputs = vec![normal([batch, m, k], 0).div(k)?, normal([batch, n, k], 1), normal([n], 2)];
        let compiled = compile(layer);
        assert_close(&compiled.call(&inputs)?, &layer(&inputs)?, 1e-12);
        assert!(m == 1 || compiled.to_string().contains("fused(MatMulAdd, Tanh)"), "{compiled}");
    }
    Ok(())
}
