//! Exported files, and the graphs that cannot be exported.

use crate::heap::asked_by;
use crate::support::{alone, assert_close, assert_refused, peak_of};
use std::fs;
use wengert::ErrorKind;
use wengert::onnx::{self, SaveOptions};
use wengert::prelude::*;

fn round_trip(graph: &Graph) -> Result<Graph> {
    onnx::from_bytes(&onnx::to_bytes(graph)?)
}

#[test]
fn layers_keep_their_names_their_values_and_an_open_batch() -> Result<()> {
    wengert::manual_seed(0);
    let (gru, lstm) = (nn::Gru::new_with(4, 3, nn::GruOptions::new().bidirectional(true))?, nn::Lstm::new(6, 8)?);
    let convolution = nn::Sequential::new().then(nn::Conv2d::new(2, 4, 3)?).then(nn::BatchNorm2d::new(4)?);
    let encoder = nn::TransformerEncoderLayer::new(8, 2)?;
    let function = |x: &[Tensor]| {
        let sequence = convolution.forward(&x[0])?.relu_()?.flatten(2..)?.permute([2, 0, 1])?;
        encoder.forward(&lstm.forward(&gru.forward(&sequence, None)?.0, None)?.0)
    };
    let images = |batch| Tensor::randn([batch, 2, 4, 5], DType::F32);
    function(&[images(8)?])?;
    convolution.eval();
    encoder.eval();
    let options = TraceOptions::new().batch_dim("images", 0).outputs(["codes"]).module(&encoder);
    let graph = Graph::trace_with(function, [("images", images(1)?)], options)?;
    let (imported, x) = (round_trip(&graph)?, images(5)?);
    assert_eq!(format!("{imported:?}"), "graph(images: f32[batch, 2, 4, 5]) -> (codes: f32[6, batch, 8])");
    assert_eq!(imported.state_dict(), graph.state_dict());
    assert_close(&imported.forward(&x)?, &function(std::slice::from_ref(&x))?, 1e-5);
    assert_eq!(round_trip(&imported)?.forward(&x)?, imported.forward(&x)?);
    Ok(())
}

#[test]
fn a_loaded_model_is_saved_with_its_present_weights() -> Result<()> {
    let loaded = round_trip(&Graph::trace_layer(&nn::Linear::new(2, 2)?, &Tensor::ones([1, 2], DType::F32)?)?)?;
    no_grad(|| loaded.parameters().iter().try_for_each(|parameter| parameter.fill_(2).map(drop)))?;
    assert_eq!(round_trip(&loaded)?.forward(&Tensor::new([[1.0f32, 3.0]]))?, Tensor::new([[10.0f32, 10.0]]));
    Ok(())
}

#[test]
fn every_op_without_a_form_is_named_and_no_file_is_touched() -> Result<()> {
    let (folder, x) = (tempfile::tempdir()?, Tensor::new([[0.5f32, 0.25], [0.125, 0.75]]));
    let path = folder.path().join("model.onnx");
    fs::write(&path, "earlier")?;
    let graph = Graph::trace(|x| x[0].lgamma()?.exp()?.cumprod(0), [("x", &x)])?;
    assert_refused(
        onnx::save(&graph, &path),
        ErrorKind::Value,
        &["no ONNX form", "`cumprod` at", "`lgamma` at", "export.rs"],
    );
    let training = Graph::trace_layer(&nn::BatchNorm1d::new(2)?, &x)?;
    assert_refused(onnx::save(&training, &path), ErrorKind::Value, &["writes to `running_mean`", "`eval`"]);
    assert_eq!(fs::read(&path)?, b"earlier");
    Ok(())
}

#[test]
fn weights_can_go_to_a_file_of_their_own() -> Result<()> {
    let (folder, model) =
        (tempfile::tempdir()?, nn::Sequential::new().then(nn::Linear::new(64, 32)?).then(nn::Linear::new(32, 16)?));
    let (graph, path) =
        (Graph::trace_layer(&model, &Tensor::ones([1, 64], DType::F32)?)?, folder.path().join("model.onnx"));
    onnx::save_with(&graph, &path, SaveOptions::new().external_data(true))?;
    assert_eq!(fs::metadata(folder.path().join("model.onnx.data"))?.len(), 4 * (64 * 32 + 32 * 16));
    assert_eq!(onnx::load(&path)?.state_dict(), model.state_dict());
    assert_refused(onnx::save(&graph, folder.path().join("gone/model.onnx")), ErrorKind::Io, &["gone"]);
    Ok(())
}

#[test]
fn saving_takes_no_copy_of_the_weights() -> Result<()> {
    alone(|| {
        let (folder, layer) = (tempfile::tempdir()?, nn::Linear::new(1024, 1024)?);
        let graph = Graph::trace_layer(&layer, &Tensor::ones([1, 1024], DType::F32)?)?;
        for external in [false, true] {
            let (path, options) = (folder.path().join("model.onnx"), SaveOptions::new().external_data(external));
            let (of_tensors, of_others) = asked_by(|| peak_of(|| onnx::save_with(&graph, &path, options)));
            assert!(of_tensors? + of_others < 1 << 20, "{of_others} bytes for weights of 4 MiB");
            assert_eq!(onnx::load(&path)?.state_dict(), layer.state_dict());
        }
        Ok(())
    })
}

#[test]
fn a_model_is_right_at_a_size_of_one_or_refuses_it() -> Result<()> {
    let centered = |x: &[Tensor]| if x[0].size(0)? > 1 { x[0].sub(x[0].mean(0)?) } else { x[0].copy() };
    let export = |function: &dyn Fn(&[Tensor]) -> Result<Tensor>, example: &Tensor| {
        round_trip(&Graph::trace_with(function, [("x", example)], TraceOptions::new().batch_dim("x", 0))?)
    };
    let (one, two) = (Tensor::new([[1.0, 2.0]]), Tensor::new([[1.0, 2.0], [3.0, 6.0]]));
    let (from_one, from_two) = (export(&centered, &one)?, export(&centered, &two)?);
    assert_eq!(from_one.forward(&one)?, one);
    assert_eq!(from_two.forward(&two)?, Tensor::new([[-1.0, -2.0], [1.0, 2.0]]));
    assert_refused(from_one.forward(&two), ErrorKind::Shape, &["[1, 2]"]);
    assert_refused(from_two.forward(&one), ErrorKind::Index, &["out of range"]);

    let harmless = export(&|x| if x[0].size(0)? > 1 { x[0].mean(0) } else { x[0].select(0, 0) }, &one)?;
    assert_eq!([harmless.forward(&one)?, harmless.forward(&two)?], [one.mean(0)?, two.mean(0)?]);
    Ok(())
}
