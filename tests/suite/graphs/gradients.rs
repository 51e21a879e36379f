//! Traces that take gradients, and traces that keep their checkpoints.

use crate::support::{alone, assert_close, assert_refused, leaf, normal_leaf, peak_of};
use wengert::ErrorKind;
use wengert::autograd::{Context, Function, checkpoint};
use wengert::prelude::*;

#[test]
fn a_traced_gradient_follows_the_weights_and_the_batch() -> Result<()> {
    let model = nn::Sequential::new()
        .then(nn::Linear::new(6, 8)?)
        .then(nn::LayerNorm::new(8)?)
        .then_fn(Tensor::gelu)
        .then(nn::Dropout::new(0.25)?)
        .then(nn::Linear::new(8, 3)?);
    let step = |x: &[Tensor]| grad(&model.forward(&x[0])?.cross_entropy(&x[1])?, model.parameters());
    let batch =
        |size| Ok::<_, Error>([Tensor::randn([size, 6], DType::F32)?, Tensor::randint(0..3, [size], DType::I64)?]);
    let options = TraceOptions::new().module(&model).batch_dim("x", 0).batch_dim("y", 0);
    let graph = Graph::trace_with(step, ["x", "y"].into_iter().zip(batch(4)?), options)?;
    assert!(["CrossEntropyBackward", "NormBackward"].iter().all(|op| graph.to_string().contains(op)), "{graph}");

    for size in [1, 4, 33] {
        no_grad(|| model.parameters().iter().try_for_each(|parameter| parameter.mul_(1.5).map(drop)))?;
        let feeds = batch(size)?;
        let [traced, eager] = [true, false].map(|traced| {
            manual_seed(1);
            if traced { no_grad(|| graph.call(&feeds)).map(|outputs| outputs.to_vec()) } else { step(&feeds) }
        });
        traced?.iter().zip(&eager?).for_each(|(traced, eager)| assert_close(traced, eager, 1e-6));
    }
    assert!(model.parameters().iter().all(|parameter| parameter.grad().is_none()));
    Ok(())
}

#[test]
fn backward_sees_what_forward_saw_in_each_run() -> Result<()> {
    let function = |x: &[Tensor]| {
        let x = x[0].detach().with_grad();
        let y = x.exp()?;
        let loss = y.square()?.sum(..)?;
        y.zero_()?;
        grad(&loss, [&x])
    };
    let (graph, x) = (Graph::trace(function, [("x", Tensor::new([0.0, 0.0]))])?, Tensor::new([1.0, -2.0]));
    assert_close(&graph.forward(&x)?, &x.mul(2)?.exp()?.mul(2)?, 1e-15);
    Ok(())
}

#[test]
fn a_recorded_gradient_can_be_differentiated_after_the_run() -> Result<()> {
    let slope =
        |x: &[Tensor]| grad_with([x[0].softmax(0)?.pow(3)?.sum(..)?], [&x[0]], GradOptions::new().create_graph(true));
    let graph = Graph::trace(slope, [("x", normal_leaf([4], 0))])?;
    gradcheck(|x| graph.forward(&x[0]), &[normal_leaf([4], 1)])
}

#[test]
fn the_gradients_of_recurrent_layers_and_custom_functions_are_traced() -> Result<()> {
    /// It saves a value that is neither an input nor a result.
    struct Noisy;

    impl Function for Noisy {
        fn forward(&self, context: &mut Context, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
            let noise = inputs[0].rand_like()?;
            context.save(&noise);
            Ok(vec![inputs[0].mul(noise)?])
        }

        fn backward(&self, context: &Context, gradients: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
            Ok(vec![Some(gradients[0].mul(context.saved(0)?)?)])
        }
    }

    let lstm = nn::Lstm::new_with(3, 4, nn::LstmOptions::new().dtype(DType::F64))?;
    let step =
        |x: &[Tensor]| grad(&Noisy.apply([lstm.forward(&x[0], None)?.0])?[0].square()?.sum(..)?, lstm.parameters());
    let (graph, x) = (Graph::trace(step, [("x", normal_leaf([5, 2, 3], 0))])?, [normal_leaf([5, 2, 3], 1)]);
    manual_seed(0);
    let (traced, generator) = (graph.call(&x)?, wengert::rng_state());
    manual_seed(0);
    traced.iter().zip(&step(&x)?).for_each(|(traced, eager)| assert_close(traced, eager, 1e-14));
    assert_eq!(wengert::rng_state(), generator);
    Ok(())
}

#[test]
fn a_gradient_through_ops_from_before_the_trace_is_refused() -> Result<()> {
    let weight = leaf([1.0, 2.0]);
    let earlier = weight.exp()?;
    let trace = Graph::trace(|x| grad(&x[0].mul(&earlier)?.sum(..)?, [&weight]), [("x", Tensor::new([3.0, 4.0]))]);
    assert_refused(trace, ErrorKind::Value, &["`exp`", "before the trace began"]);
    Ok(())
}

#[test]
fn a_traced_gradient_can_be_exported() -> Result<()> {
    let layer = nn::Linear::new(3, 4)?;
    let force = |x: &[Tensor]| {
        let x = x[0].detach().with_grad();
        grad(&layer.forward(&x)?.tanh()?.index(s![.., 1..])?.sigmoid()?.relu()?.mean(..)?, [&x])
    };
    let graph =
        Graph::trace_with(force, [("x", Tensor::randn([4, 3], DType::F32)?)], TraceOptions::new().batch_dim("x", 0))?;
    let x = [Tensor::randn([9, 3], DType::F32)?];
    assert_close(&wengert::onnx::from_bytes(&wengert::onnx::to_bytes(&graph)?)?.call(&x)?[0], &force(&x)?[0], 1e-6);
    Ok(())
}

#[test]
fn a_graph_keeps_its_checkpoints_with_the_gradient_outside_it_or_inside() -> Result<()> {
    alone(|| {
        let x = Tensor::randn(1 << 18, DType::F32)?.with_grad();
        let block = |x: &[Tensor]| (0..6).try_fold(x[0].clone(), |x, _| x.sin());
        let loss = |x: &Tensor, saves_memory: bool| {
            let step = |x, _| if saves_memory { checkpoint(block, [x]) } else { block(&[x]) };
            (0..6).try_fold(x.clone(), step)?.sum(..)
        };
        let expected = grad(&loss(&x, false)?, [&x])?;
        for inside in [false, true] {
            let [plain, saving] = [false, true].map(|saves_memory| {
                let function = |x: &[Tensor]| match loss(&x[0], saves_memory)? {
                    loss if inside => grad(&loss, [&x[0]]),
                    loss => Ok(vec![loss]),
                };
                let graph = Graph::trace(function, [("x", &x)])?;
                peak_of(|| {
                    let y = graph.forward(&x)?;
                    assert_eq!(if inside { vec![y] } else { grad(&y, [&x])? }, expected);
                    Ok(())
                })
            });
            let (plain, saving) = (plain?, saving?);
            assert!(plain > 34 << 20 && saving < 16 << 20, "{plain} and {saving} bytes, inside: {inside}");
        }
        Ok(())
    })
}

#[test]
fn a_gradient_through_a_write_refuses_feeds_that_would_alias_otherwise() -> Result<()> {
    let function = |x: &[Tensor]| {
        let x = x[0].detach().with_grad();
        let y = x.mul(1)?;
        y.flatten(..)?.mul_(2)?;
        grad(&y.sum(..)?, [&x])
    };
    let x = Tensor::ones([2, 2], DType::F64)?;
    let graph = Graph::trace(function, [("x", &x)])?;
    assert_eq!(graph.forward(&x)?, x.mul(2)?);
    assert_refused(graph.forward(&x.t()?), ErrorKind::Value, &["`x` must be contiguous"]);
    Ok(())
}
