//! What an imported model holds, and the files that are refused.

use super::model::{Model, attributes, stored};
use crate::support::{assert_close, assert_refused, assert_values};
use rand::prelude::*;
use std::fs;
use wengert::ErrorKind;
use wengert::onnx::{self, LoadOptions};
use wengert::prelude::*;
use wengert_onnx::proto;

fn network() -> Model {
    Model::new(15, "x", "y")
        .nodes(&["h = MatMul x w", "n = BatchNormalization h scale bias mean var", "p = Pow n two", "s = Add p eps"])
        .nodes(&["y = Reshape s shape"])
        .with("w", [[0.5, -1.0], [2.0, 0.25]])
        .with("scale", [1.0, 2.0])
        .with("bias", [0.0, 1.0])
        .with("mean", [0.5, 0.5])
        .with("var", [1.0, 4.0])
        .with("two", 2.0)
        .with("eps", 0.125)
        .with("shape", [-1])
}

#[test]
fn float_initializers_train_and_save_and_the_others_stay() -> Result<()> {
    let (model, x) = (network().load()?, Tensor::new([[1.0f32, -2.0], [0.5, 1.0]]));
    let listed = |tensors: Vec<(String, Tensor)>| {
        tensors.into_iter().map(|(name, x)| (name, x.requires_grad())).collect::<Vec<_>>()
    };
    let expected = [("w", true), ("scale", true), ("bias", true), ("eps", false), ("mean", false), ("var", false)];
    assert_eq!(
        [listed(model.named_parameters()), listed(model.named_buffers())].concat(),
        expected.map(|(name, tracked)| (name.to_owned(), tracked))
    );

    let (before, mut optimizer) = (model.forward(&x)?.sum(..)?, optim::AdamW::new(model.parameters(), 0.05)?);
    for _ in 0..10 {
        optimizer.zero_grad();
        model.forward(&x)?.sum(..)?.backward()?;
        optimizer.step()?;
    }
    assert!(model.forward(&x)?.sum(..)?.item::<f32>()? < 0.5 * before.item::<f32>()?);
    let fresh = network().load()?;
    fresh.load_state_dict(&model.state_dict())?;
    assert_eq!(fresh.forward(&x)?, model.forward(&x)?);
    Ok(())
}

#[test]
fn an_imported_model_follows_autocast() -> Result<()> {
    let (model, x) = (network().load()?, Tensor::new([[1.0f32, -2.0], [0.3, 1.0]]));
    let (mixed, exact) = (autocast(DType::BF16, || model.forward(&x))?, model.forward(&x)?);
    assert_ne!(mixed.to(DType::F32)?, exact);
    assert_close(&mixed, &exact, 0.02);
    Ok(())
}

#[test]
fn a_model_can_end_at_any_value() -> Result<()> {
    let bytes = network().nodes(&["z = Unheard y"]).bytes();
    let features = onnx::from_bytes_with(&bytes, LoadOptions::new().outputs(["h"]))?;
    assert_eq!(features.state_dict().keys().collect::<Vec<_>>(), ["w"]);
    assert_values(&features.forward(&Tensor::new([[1.0f32, 1.0]]))?, [[2.5, -0.75]]);
    assert_refused(onnx::to_bytes(&features), ErrorKind::Value, &["type of `x`"]);
    assert_refused(onnx::from_bytes_with(&bytes, LoadOptions::new().outputs(["g"])), ErrorKind::Io, &["`g`"]);
    Ok(())
}

#[test]
fn an_input_with_an_initializer_is_optional() -> Result<()> {
    let mut model = Model::new(13, "shape gain x", "y")
        .nodes(&["g = Mul x gain", "y = Reshape g shape"])
        .with("gain", [2.0])
        .with("shape", [2, 1]);
    let (graph, x) = (model.load()?, Tensor::new([1.0f32, 2.0]));
    assert_eq!(format!("{graph:?}"), "graph(x, shape?, gain?) -> (y)");
    assert_values(&graph.forward(&x)?, [[2.0], [4.0]]);
    let feeds = [("x", x), ("gain", Tensor::new([3.0f32])), ("shape", Tensor::new([1i64, 2]))];
    assert_values(&graph.run(feeds)?[0], [[3.0, 6.0]]);
    model.0.ir_version = 3;
    assert_eq!(model.load()?.inputs().len(), 1);
    Ok(())
}

#[test]
fn nodes_may_come_in_any_order_and_outputs_share_no_memory() -> Result<()> {
    let graph = Model::new(13, "x", "y v")
        .nodes(&["y = Neg a", "v = Transpose w", "a = Abs x"])
        .with("w", [[1.0, 2.0]])
        .load()?;
    let outputs = no_grad(|| graph.call([Tensor::new([-1.0f32])]))?;
    assert_values(&outputs[0], [-1.0]);
    outputs.named("v")?.zero_()?;
    assert_values(&graph.parameters()[0], [[1.0, 2.0]]);
    Ok(())
}

#[test]
fn an_imported_model_can_be_traced_inside_a_larger_one() -> Result<()> {
    let flatten = Model::new(13, "x", "y")
        .nodes(&["s = Shape x", "b = Gather s first"])
        .node("t = Concat b rest", attributes![axis = 0])
        .nodes(&["r = Reshape x t", "y = MatMul r w"]);
    let model = nn::Sequential::new()
        .then(flatten.with("first", [0]).with("rest", [-1]).with("w", [[1.0f32; 3]; 4]).load()?)
        .then(nn::Linear::new(3, 2)?);
    let traced = Graph::trace_layer(&model, &Tensor::randn([3, 2, 2], DType::F32)?)?;
    let (again, x) = (onnx::from_bytes(&onnx::to_bytes(&traced)?)?, Tensor::randn([6, 2, 2], DType::F32)?);
    assert_close(&again.forward(&x)?, &model.forward(&x)?, 1e-6);
    assert_eq!(again.state_dict(), model.state_dict());
    Ok(())
}

#[test]
fn all_unsupported_operators_are_listed_at_once() {
    let model = Model::new(13, "x", "y").nodes(&[
        "a = Optional x",
        "b = com.example.Relu a",
        "c = Optional b",
        "y = StringSplit c",
    ]);
    assert_refused(model.load(), ErrorKind::Value, &["not supported: Optional, StringSplit, com.example.Relu"]);
}

#[test]
fn broken_graphs_are_refused_with_their_cause() {
    let of = |lines: &[&str]| Model::new(13, "x", "y").nodes(lines).load();
    assert_refused(of(&["y = Neg b", "a = Add x b", "b = Abs a"]), ErrorKind::Io, &["cycle", "makes `b`"]);
    assert_refused(of(&["y = Add x y"]), ErrorKind::Io, &["cycle"]);
    assert_refused(of(&["y = Add x w"]), ErrorKind::Io, &["Add", "`w`, which nothing makes"]);
    assert_refused(of(&["z = Neg x"]), ErrorKind::Io, &["output `y`"]);
    assert_refused(of(&["y = Neg x", "y = Abs x"]), ErrorKind::Io, &["`y` is made twice"]);
    assert_refused(of(&["y = Add x _"]), ErrorKind::Value, &["lacks its input `b`"]);
    assert_refused(of(&["y = Neg x x"]), ErrorKind::Value, &["2 inputs"]);
    assert_refused(of(&["y = Concat x"]), ErrorKind::Value, &["lacks the attribute `axis`"]);
    let with = |line, attributes| Model::new(13, "x", "y").node(line, attributes).load();
    assert_refused(with("y = Neg x", attributes![twice = true]), ErrorKind::Value, &["`twice`", "opset 13"]);
    assert_refused(with("y = Softmax x", attributes![axis = 1.0]), ErrorKind::Value, &["`axis` must be an integer"]);
    assert_refused(with("y = Cast x", attributes![to = 8]), ErrorKind::DType, &["Cast", "strings"]);
    assert_refused(Model::new(99, "x", "x").load(), ErrorKind::Value, &["opset 99"]);
    let two = of(&["z y = Neg x"]).and_then(|graph| graph.forward(&Tensor::new(1.0)));
    assert_refused(two, ErrorKind::Value, &["Neg", "1 outputs, not 2"]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() -> Result<()> {
    let chain = (0..50_000)
        .rev()
        .fold(Model::new(13, "v0", "v50000"), |model, n| model.node(&format!("v{} = Neg v{n}", n + 1), vec![]));
    assert_values(&chain.load()?.forward(&Tensor::new(2.0))?, 2.0);
    Ok(())
}

#[test]
fn a_size_that_the_file_cannot_back_is_refused() {
    let claiming = |dims: &[i64]| {
        let tensor = proto::Tensor { dims: dims.into(), ..stored("w", &Tensor::new([1.0, 2.0])) };
        Model::new(13, "", "w").initializer(tensor).load()
    };
    assert_refused(claiming(&[1 << 40]), ErrorKind::Io, &["`w`", "cut short"]);
    assert_refused(claiming(&[1 << 40, 1 << 40]), ErrorKind::Memory, &["`w`"]);
    assert_refused(claiming(&[-2]), ErrorKind::Io, &["negative"]);
    assert_refused(claiming(&[1]), ErrorKind::Io, &["stray"]);
    assert_refused(claiming(&[1; 65]), ErrorKind::Shape, &["65 dims"]);
}

#[test]
fn every_cut_of_a_file_is_refused_and_no_mutation_panics() {
    let bytes = network().bytes();
    assert!((0..bytes.len()).all(|len| onnx::from_bytes(&bytes[..len]).is_err()));
    assert_refused(onnx::from_bytes(&bytes[..40]), ErrorKind::Io, &["cut short"]);
    assert_refused(onnx::from_bytes(b"version https://git-lfs.github.com/spec/v1\n"), ErrorKind::Io, &["Git LFS"]);
    let (rng, x) = (&mut StdRng::seed_from_u64(0), Tensor::new([[1.0f32, 2.0]]));
    let runs = (0..3000).filter(|_| {
        let mut mutated = bytes.clone();
        *mutated.choose_mut(rng).unwrap() = rng.random();
        onnx::from_bytes(&mutated).and_then(|graph| graph.forward(&x)).is_ok()
    });
    assert!((1..3000).contains(&runs.count()));
}

#[test]
fn external_data_must_lie_in_the_folder_of_the_model() -> Result<()> {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("model");
    fs::create_dir_all(folder.join("weights"))?;
    let data = [0f32, 1.5, 2.5].map(f32::to_le_bytes).concat();
    fs::write(folder.join("weights/w.bin"), &data)?;
    fs::write(root.path().join("secret"), &data)?;
    let load = |location: &str, offset: &str| {
        let entries = [("location", location), ("offset", offset)];
        let external_data =
            entries.map(|(key, value)| proto::Entry { key: key.into(), value: Some(value.into()) }).into();
        let tensor = proto::Tensor {
            name: "w".into(),
            dims: vec![2],
            data_type: 1,
            external_data,
            is_external: true,
            ..Default::default()
        };
        fs::write(folder.join("model.onnx"), Model::new(13, "", "w").initializer(tensor).bytes())?;
        onnx::load(folder.join("model.onnx"))
    };
    assert_values(&load("weights/w.bin", "4")?.parameters()[0], [1.5, 2.5]);
    assert_refused(onnx::from_bytes(&fs::read(folder.join("model.onnx"))?), ErrorKind::Io, &["with `load`"]);
    assert_refused(load("weights/w.bin", "8"), ErrorKind::Io, &["w.bin", "cut short"]);
    assert_refused(load("weights/w.bin", "-1"), ErrorKind::Io, &["offset"]);
    assert_refused(load("gone.bin", "0"), ErrorKind::Io, &["gone.bin"]);
    assert_refused(load("weights", "0"), ErrorKind::Io, &["folder"]);
    for outside in ["../secret", "weights/../../secret", root.path().join("secret").to_str().unwrap(), ""] {
        assert_refused(load(outside, "0"), ErrorKind::Io, &["inside the model's folder"]);
    }
    #[cfg(unix)]
    {
        use std::os::unix::fs::symlink;
        symlink(root.path().join("secret"), folder.join("link"))?;
        assert_refused(load("link", "0"), ErrorKind::Io, &["inside the model's folder"]);
        // A hub's cache links each file of a model into one folder of blobs.
        fs::rename(folder.join("model.onnx"), root.path().join("blob"))?;
        symlink(root.path().join("blob"), folder.join("model.onnx"))?;
        assert_values(&onnx::load(folder.join("model.onnx"))?.parameters()[0], [0.0, 1.5]);
    }
    Ok(())
}
