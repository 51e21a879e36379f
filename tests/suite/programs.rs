//! Seeded random programs of views and in-place writes. Their values are checked against a plain model, and their
//! first and second derivatives against finite differences. `PROGRAMS=10000` in the environment runs more of them.

mod crossing;
mod machine;
mod views;
mod writes;

use crate::support::normal_leaf;
use machine::Machine;
use wengert::prelude::*;

fn for_each_program(by_default: u64, check: impl Fn(u64, &[Tensor]) -> Result<()>) {
    let count = std::env::var("PROGRAMS").map_or(by_default, |count| count.parse().unwrap());
    let inputs = [normal_leaf([3, 4], 0), normal_leaf([2, 3, 2], 1)].map(|x| x.detach().sin().unwrap().with_grad());
    let failures: Vec<_> = (0..count).filter_map(|seed| Some((seed, check(seed, &inputs).err()?))).collect();
    let listings = failures.iter().map(|(seed, error)| (Machine::listing(*seed, &inputs), seed, error));
    if let Some((listing, seed, error)) = listings.min_by_key(|(listing, ..)| listing.len()) {
        panic!("{} of {count} programs failed. The shortest is {seed}: {error}\n{listing}", failures.len());
    }
}

fn options() -> GradcheckOptions {
    GradcheckOptions::new().fast_mode(true).check_forward(true).rtol(1e-5)
}

fn gradients(outputs: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let losses = outputs.iter().map(|output| output.sin()?.sum(..)).collect::<Result<Vec<_>>>()?;
    grad_with(losses, inputs, GradOptions::new().allow_unused(true))
}

#[test]
fn values_match_the_model() {
    for_each_program(400, |seed, inputs| {
        Machine::compare_with_model(seed, inputs)?;
        no_grad(|| Machine::compare_with_model(seed, inputs))
    });
}

#[test]
fn first_derivatives_match_finite_differences() {
    for_each_program(200, |seed, inputs| gradcheck_with(|t| Machine::outputs(seed, t), inputs, options()));
}

#[test]
fn second_derivatives_match_finite_differences() {
    for_each_program(80, |seed, inputs| gradgradcheck_with(|t| Machine::outputs(seed, t), inputs, options()));
}

#[test]
fn a_checkpoint_changes_no_gradient() {
    for_each_program(200, |seed, inputs| {
        let plain = gradients(&Machine::outputs(seed, inputs)?, inputs)?;
        let again = gradients(
            &wengert::autograd::checkpoint(|t| Machine::outputs(seed, t), &[&inputs[0], &inputs[1]])?,
            inputs,
        )?;
        plain.iter().zip(&again).try_for_each(|(plain, again)| machine::require_close(again, plain))
    });
}

/// A shared input is copied by the program, so each sample's values are then written into a tensor that was made
/// inside.
#[test]
fn vmap_gives_what_a_loop_gives() {
    for_each_program(200, |seed, inputs| {
        let dims = [[Some(0), Some(0)], [Some(0), None], [None, Some(0)]][seed as usize % 3];
        let program = |t: &Vec<Tensor>| {
            let outputs = Machine::outputs(seed, t)?;
            Ok([if seed % 2 == 0 { gradients(&outputs, t)? } else { Vec::new() }, outputs].concat())
        };
        let sample =
            |scale: f64| Vec::from_iter(inputs.iter().zip(dims).map(|(x, dim)| x * dim.map_or(1.0, |_| scale)));
        let stacked = |lists: [Vec<Tensor>; 2]| {
            Vec::from_iter(lists[0].iter().zip(&lists[1]).map(|(a, b)| Tensor::stack([a, b], 0).unwrap()))
        };
        let mut arguments = stacked([sample(1.0), sample(0.5)]);
        (0..2).filter(|&input| dims[input].is_none()).for_each(|input| arguments[input] = inputs[input].clone());
        let options = VmapOptions::new().in_dims(dims).chunk_size(1 + seed as usize % 5);
        let (batched, looped) = (
            wengert::vmap_with(program, &arguments, options)?,
            stacked([program(&sample(1.0))?, program(&sample(0.5))?]),
        );
        let from_outside = |outputs: &[Tensor]| if seed % 2 == 0 { Ok(Vec::new()) } else { gradients(outputs, inputs) };
        let [batched, looped] =
            [[from_outside(&batched)?, batched].concat(), [from_outside(&looped)?, looped].concat()];
        batched.iter().zip(&looped).try_for_each(|(batched, looped)| machine::require_close(batched, looped))
    });
}

#[test]
fn a_traced_graph_gives_the_same_values_and_gradients() {
    for_each_program(200, |seed, inputs| {
        let examples = [("a", inputs[0].cos()?.detach()), ("b", inputs[1].cos()?.detach())];
        let graph = Graph::trace(|t| Machine::outputs(seed, t), examples)?;
        let with_gradients = |outputs: Vec<Tensor>| Ok::<_, Error>([gradients(&outputs, inputs)?, outputs].concat());
        let (eager, traced) =
            (with_gradients(Machine::outputs(seed, inputs)?)?, with_gradients(graph.call(inputs)?.to_vec())?);
        eager.iter().zip(&traced).try_for_each(|(eager, traced)| machine::require_close(traced, eager))
    });
}

#[test]
fn traced_gradients_are_the_eager_ones_with_or_without_a_checkpoint() {
    for_each_program(200, |seed, inputs| {
        let function = |t: &[Tensor]| {
            let t: Vec<_> = t.iter().map(|x| x.detach().with_grad()).collect();
            let program = |t: &[Tensor]| Machine::outputs(seed, t);
            gradients(&if seed % 2 == 0 { program(&t)? } else { wengert::autograd::checkpoint(program, &t)? }, &t)
        };
        let graph = Graph::trace(function, [("a", inputs[0].cos()?), ("b", inputs[1].cos()?)])?;
        function(inputs)?
            .iter()
            .zip(graph.call(inputs)?)
            .try_for_each(|(eager, traced)| machine::require_close(&traced, eager))
    });
}

/// Each variant is traced on other values: the program, the program with its gradients inside, or those through a
/// checkpoint. The first is differentiated from outside twice, from all its outputs or from one.
#[test]
fn a_compiled_function_gives_the_same_values_and_derivatives() {
    for_each_program(600, |seed, inputs| {
        let function = |t: &Vec<Tensor>| {
            let program =
                |t: &[Tensor]| Machine::outputs(seed, t)?.iter().map(Tensor::copy).collect::<Result<Vec<_>>>();
            let leaves = Vec::from_iter(t.iter().map(|x| x.detach().with_grad()));
            match seed % 4 {
                0 | 1 => program(t),
                2 => gradients(&program(&leaves)?, &leaves),
                _ => gradients(&wengert::autograd::checkpoint(program, &leaves)?, &leaves),
            }
        };
        let compiled = wengert::compile(function);
        compiled.call(&Vec::from_iter(inputs.iter().map(|x| x.detach().cos().unwrap().with_grad())))?;
        // Only a write to memory that is seen both as complex and as real makes a program run eagerly.
        let is_complex = || ["complex", "real"].iter().any(|word| Machine::listing(seed, inputs).contains(word));
        assert!(
            !compiled.to_string().contains("eagerly") || is_complex(),
            "{compiled}{}",
            Machine::listing(seed, inputs)
        );
        let derivatives = |call: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>| {
            let outputs = call(&inputs.to_vec())?;
            if seed % 4 > 1 {
                return Ok(outputs);
            }
            let roots = &outputs[..if seed % 4 == 0 { outputs.len() } else { 1 }];
            let losses = roots.iter().map(|root| root.sin()?.sum(..)).collect::<Result<Vec<_>>>()?;
            let recorded = grad_with(losses, inputs, GradOptions::new().allow_unused(true).create_graph(true))?;
            let tracked = Vec::from_iter(recorded.iter().filter(|it| it.requires_grad()).cloned());
            let first = gradients(&call(&inputs.to_vec())?[..roots.len()], inputs)?;
            Ok::<_, Error>([first, gradients(&tracked, inputs)?, recorded, outputs].concat())
        };
        let (eager, fused) = (derivatives(&function)?, derivatives(&|t| compiled.call(t))?);
        eager.iter().zip(&fused).try_for_each(|(eager, fused)| machine::require_close(fused, eager))
    });
}

#[test]
fn an_onnx_model_gives_the_same_values() {
    for_each_program(300, |seed, inputs| {
        let graph = Graph::trace(|t| Machine::outputs(seed, t), ["a", "b"].into_iter().zip(inputs))?;
        if graph.to_string().to_lowercase().contains("complex") || graph.to_string().contains("AsStrided") {
            return Ok(());
        }
        let outputs = wengert::onnx::from_bytes(&wengert::onnx::to_bytes(&graph)?)?.call(inputs)?;
        outputs
            .iter()
            .zip(Machine::outputs(seed, inputs)?)
            .try_for_each(|(output, eager)| machine::require_close(output, &eager))
    });
}
