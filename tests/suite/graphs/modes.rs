//! `train` and `eval` on a graph, and graphs whose tensors have been replaced.

use super::model::Model;
use crate::support::*;
use wengert::prelude::*;
use wengert::{ErrorKind, onnx};

#[test]
fn a_traced_graph_refuses_the_mode_in_which_a_layer_would_differ() -> Result<()> {
    let x = Tensor::randn([8, 4], DType::F32)?;
    let dropout = nn::Sequential::new().then(nn::Dropout::new(0.5)?);
    for layer in [dropout, nn::Sequential::new().then(nn::BatchNorm1d::new(4)?)] {
        let graph = Graph::trace_layer(&layer, &x)?;
        graph.eval();
        assert_refused(graph.forward(&x), ErrorKind::Value, &["`eval` was called", "trace that again"]);
        graph.train();
        graph.forward(&x)?;

        layer.eval();
        let graph = Graph::trace_layer(&layer, &x)?;
        assert_eq!(graph.forward(&x)?, layer.forward(&x)?);
        for graph in [Graph::trace_layer(&graph, &x)?, graph] {
            graph.train();
            assert_refused(graph.forward(&x), ErrorKind::Value, &["`train` was called"]);
        }
    }
    Ok(())
}

#[test]
fn a_traced_graph_runs_in_both_modes_if_no_layer_would_differ() -> Result<()> {
    let norm = nn::BatchNorm1d::new_with(4, nn::BatchNormOptions::new().track_running_stats(false))?;
    let model = nn::Sequential::new().then(nn::Linear::new(4, 4)?).then(nn::Dropout::new(0.0)?).then(norm);
    let x = Tensor::randn([8, 4], DType::F32)?;
    let graph = Graph::trace_layer(&model, &x)?;
    for switch in [Graph::eval, Graph::train] {
        switch(&graph);
        assert_eq!(graph.forward(&x)?, model.forward(&x)?);
    }
    Ok(())
}

#[test]
fn a_graph_that_was_traced_in_training_with_a_frozen_layer_accepts_train() -> Result<()> {
    let (norm, x) = (nn::BatchNorm1d::new(4)?, Tensor::randn([8, 4], DType::F32)?);
    norm.eval();
    let graph = Graph::trace_layer(&nn::Sequential::new().then(norm).then(nn::Dropout::new(1.0)?), &x)?;
    graph.eval();
    assert_refused(graph.forward(&x), ErrorKind::Value, &["`eval` was called"]);
    graph.train();
    assert_eq!(graph.forward(&x)?, x.zeros_like()?);
    Ok(())
}

#[test]
fn dropout_that_was_exported_in_training_refuses_eval_after_an_import() -> Result<()> {
    let x = Tensor::ones([8, 4], DType::F32)?;
    let graph = onnx::from_bytes(&onnx::to_bytes(&Graph::trace_layer(&nn::Dropout::new(0.5)?, &x)?)?)?;
    graph.forward(&x)?;
    graph.eval();
    assert_refused(graph.forward(&x), ErrorKind::Value, &["`eval` was called"]);
    Ok(())
}

#[test]
fn imported_dropout_follows_its_file_until_a_mode_is_chosen() -> Result<()> {
    let x = Tensor::ones([1000], DType::F32)?;
    let drops = |graph: &Graph| graph.forward(&x).map(|y| y != x);
    let idle = Model::new(13, "x", "y").nodes(&["y = Dropout x"]);
    let active = Model::new(6, "x", "y").nodes(&["y = Dropout x"]);
    for (model, in_file) in [(idle, false), (active, true)] {
        let graph = model.load()?;
        assert_eq!(drops(&graph)?, in_file);
        graph.train();
        assert!(drops(&graph)?);
        graph.eval();
        assert!(!drops(&graph)?);
    }
    Ok(())
}

#[test]
fn a_mode_that_is_fed_must_agree_with_the_chosen_one() -> Result<()> {
    let graph = Model::new(13, "x on", "y").with("p", 0.5f32).nodes(&["y = Dropout x p on"]).load()?;
    let x = Tensor::ones([1000], DType::F32)?;
    let drops = |on: bool| graph.call([&x, &Tensor::new(on)]).map(|outputs| outputs[0] != x);
    assert_eq!([drops(true)?, drops(false)?], [true, false]);
    graph.eval();
    assert!(!drops(false)?);
    assert_refused(drops(true), ErrorKind::Value, &["`training_mode` input is true", "`eval`"]);
    Ok(())
}

#[test]
fn an_imported_batch_norm_trains_as_the_layer_does() -> Result<()> {
    let model = Model::new(15, "x", "y").nodes(&["y = BatchNormalization x weight bias running_mean running_var"]);
    let model = model.with("weight", [1f32; 2]).with("bias", [0f32; 2]);
    let graph = model.with("running_mean", [0f32; 2]).with("running_var", [1f32; 2]).load()?;
    let (layer, x) = (nn::BatchNorm1d::new(2)?, Tensor::new([[1f32, 5.0], [3.0, -1.0], [8.0, 0.0]]));
    assert_close(&graph.forward(&x)?, &x, 1e-4);
    graph.train();
    assert_close(&graph.forward(&x)?, &layer.forward(&x)?, 1e-6);
    graph.eval();
    layer.eval();
    assert_close(&graph.forward(&x)?, &layer.forward(&x)?, 1e-6);
    Ok(())
}

#[test]
fn a_graph_refuses_a_held_tensor_of_another_shape() -> Result<()> {
    let x = Tensor::ones([4, 64], DType::F32)?;
    let mut graph = Graph::trace_layer(&nn::Linear::new(64, 64)?, &x)?;
    *wengert::nn::__derive::lend_tensors(&mut graph)[0] = Tensor::ones([2, 2], DType::F32)?;
    assert_refused(graph.forward(&x), ErrorKind::Shape, &["`weight` has shape [2, 2]", "[64, 64]"]);
    Ok(())
}
