//! Which tensors of an imported model are trained.

use super::model::{Model, attributes, stored};
use crate::support::*;
use wengert::ErrorKind;
use wengert::onnx::{self, LoadOptions};
use wengert::prelude::*;
use wengert_onnx::proto::{Entry, ValueInfo};

/// The trained parameters and the buffers, as in `a b / c`.
fn roles(graph: &Graph) -> String {
    let names = |tensors: Vec<(String, Tensor)>| Vec::from_iter(tensors.into_iter().map(|(name, _)| name)).join(" ");
    let mut trained = graph.named_parameters();
    trained.retain(|(_, tensor)| tensor.requires_grad());
    format!("{} / {}", names(trained), names(graph.named_buffers())).trim().into()
}

/// Asserts the roles in `model`, and that saving and loading it keeps them.
#[track_caller]
fn assert_roles(model: &Model, expected: &str) -> Result<Graph> {
    let graph = model.clone().in_f32().load()?;
    assert_eq!(roles(&graph), expected);
    assert_eq!(roles(&onnx::from_bytes(&onnx::to_bytes(&graph)?)?), expected);
    Ok(graph)
}

fn normal(shape: &[usize]) -> Result<Tensor> {
    normal_leaf(shape, 0).detach().to(DType::F32)
}

/// `nodes` compute `y` from `x` and the initializer `t`.
fn using(tensor: &Tensor, nodes: &[&str]) -> Model {
    Model::new(18, "x", "y").initializer(stored("t", tensor)).nodes(nodes)
}

#[test]
fn masks_frequencies_and_position_tables_are_buffers() -> Result<()> {
    let ones = Tensor::ones([6, 6], DType::F32)?;
    let frequencies = Tensor::new(1e-4f32).pow(Tensor::linspace(0.0, 0.75, 4, DType::F32)?)?;
    let angles = Tensor::arange(0..20, DType::F32)?.outer(&frequencies)?;
    let positions = Tensor::arange(0..6, DType::F32)?;
    let distances = positions.unsqueeze(1)?.sub(&positions)?.abs()?;
    let window = distances.le(1)?.to(DType::F32)?;
    let waves = Tensor::cat([angles.sin()?, angles.cos()?], 1)?;
    let along = |of: fn(i64) -> i64| waves.index_select(0, Tensor::new(Vec::from_iter((0..12).map(of))));
    let cases: [(Tensor, &[&str]); 14] = [
        (window.div(window.sum(keep(1))?)?, &["y = MatMul t x"]),
        (window.sub(1)?.mul(1e4)?, &["u = MatMul x x", "y = Add u t"]),
        (distances.mul(Tensor::new([[[-0.5f32]], [[-0.25]]]))?, &["u = MatMul x x", "y = Add u t"]),
        (Tensor::new([[0.5f32], [0.25]]).mul(&positions)?, &["y = Add x t"]),
        (Tensor::cat([along(|at| at / 4)?, along(|at| at % 4)?], 1)?, &["y = Add x t"]),
        (frequencies.div(4)?, &["u = Mul x t", "y = Sin u"]),
        (ones.tril()?, &["y = Mul x t"]),
        (ones.tril()?.log()?, &["y = Add x t"]),
        (ones.tril()?.sub(1)?.mul(1e4)?.reshape([1, 1, 6, 6])?, &["u = Identity t", "y = Add x u"]),
        (ones.tril()?.div(ones.tril()?.sum(keep(1))?)?, &["y = MatMul t x"]),
        (normal(&[6])?, &["u = Less t x", "y = Where u x x"]),
        (frequencies, &["u = Mul x t", "c = Cos u", "y = Mul x c"]),
        (Tensor::stack([angles.sin()?, angles.cos()?], -1)?.flatten(1..)?, &["y = Add x t"]),
        (angles.cos()?.unsqueeze(0)?, &["u = Transpose t", "y = Mul x u"]),
    ];
    cases.iter().try_for_each(|(tensor, nodes)| assert_roles(&using(tensor, nodes), "/ t").map(drop))
}

#[test]
fn weights_that_only_resemble_them_are_parameters() -> Result<()> {
    let cases: [(Tensor, &[&str]); 6] = [
        (normal(&[20, 8])?, &["y = Add x t"]),
        (Tensor::zeros([1, 20, 8], DType::F32)?, &["y = Add x t"]),
        (Tensor::ones([8], DType::F32)?, &["y = Mul x t"]),
        (Tensor::eye(6, DType::F32)?, &["y = MatMul x t"]),
        (Tensor::new([1f32, 0.5, 0.25]), &["y = Mul x t"]),
        (normal(&[8])?, &["u = Mul x t", "y = Sin u"]),
    ];
    cases.iter().try_for_each(|(tensor, nodes)| assert_roles(&using(tensor, nodes), "t /").map(drop))
}

#[test]
fn the_labels_of_the_exporter_go_before_the_values() -> Result<()> {
    let labelled = |tensor: &Tensor, kind: &str| {
        let mut model = using(tensor, &["y = Add x t"]);
        let metadata_props = vec![Entry::new("pkg.torch.export.graph_signature.InputSpec.kind", kind)];
        model.graph().value_info.push(ValueInfo { metadata_props, ..ValueInfo::new("t", None) });
        model
    };
    assert_roles(&labelled(&normal(&[4])?, "BUFFER"), "/ t")?;
    assert_roles(&labelled(&Tensor::ones([4, 4], DType::F32)?.tril()?, "PARAMETER"), "t /")?;
    assert_roles(&labelled(&Tensor::new(1.5f32), "PARAMETER"), "t /").map(drop)
}

#[test]
fn a_traced_module_keeps_its_roles_through_a_file() -> Result<()> {
    #[derive(Module)]
    struct Net {
        gate: Tensor,
        scale: Tensor,
        #[module(buffer)]
        mean: Tensor,
    }

    let (gate, scale) = (Tensor::ones([3, 3], DType::F32)?.tril()?.with_grad(), Tensor::new(2f32).with_grad());
    let net = Net { gate, scale, mean: normal(&[3])? };
    let function =
        |x: &[Tensor]| x[0].sub(&net.mean)?.mul(&net.gate)?.mul(&net.scale)?.add(Tensor::new([1f32, 5.0, 2.0]));
    let graph = Graph::trace_with(function, [("x", normal(&[3])?)], TraceOptions::new().module(&net))?;
    assert_eq!(roles(&onnx::from_bytes(&onnx::to_bytes(&graph)?)?), "gate scale / mean");
    Ok(())
}

/// A fresh batch norm whose equal tensors have been merged, and the names of its statistics.
fn merged_norms() -> [(Model, &'static str); 2] {
    let model = Model::new(15, "x", "y").with("weight", [1f32; 2]).with("bias", [0f32; 2]);
    let through_identities =
        ["mean = Identity bias", "var = Identity weight", "y = BatchNormalization x weight bias mean var"];
    [
        (model.clone().nodes(&["y = BatchNormalization x weight bias bias weight"]), "weight:y bias:y"),
        (model.nodes(&through_identities), "mean var"),
    ]
}

#[test]
fn an_initializer_with_two_roles_is_split() -> Result<()> {
    for (model, statistics) in merged_norms() {
        let (graph, x) = (assert_roles(&model, &format!("weight bias / {statistics}"))?, Tensor::new([[3f32, 4.0]]));
        graph.forward(&x)?.sum(..)?.backward()?;
        optim::Sgd::new(graph.parameters(), 1.0)?.step()?;
        assert_close(&graph.forward(&x)?, &Tensor::new([[-7, -13]]), 1e-4);
    }
    Ok(())
}

#[test]
fn a_state_from_before_an_initializer_was_split_gives_the_same_model() -> Result<()> {
    let state = StateDict::from_iter([("weight", Tensor::new([4f32, 9.0])), ("bias", Tensor::new([1f32, 2.0]))]);
    for (model, _) in merged_norms() {
        let graph = model.load()?;
        graph.load_state_dict(&state)?;
        assert_close(&graph.forward(&Tensor::new([[3f32, 4.0]]))?, &Tensor::new([[5, 8]]), 1e-4);
    }
    Ok(())
}

#[test]
fn a_weight_that_is_used_twice_stays_one_parameter() -> Result<()> {
    assert_roles(&using(&normal(&[3, 3])?, &["u = Identity t", "h = MatMul x t", "y = MatMul h u"]), "t /").map(drop)
}

/// A model as TorchScript's exporter writes it. Each node is named after its output.
fn from_pytorch(mut model: Model) -> Model {
    model.0.producer_name = "pytorch".into();
    model.graph().node.iter_mut().for_each(|node| node.name = node.output[0].clone());
    model
}

#[test]
fn a_layer_that_is_called_twice_stays_tied_and_a_copy_of_a_layer_does_not() -> Result<()> {
    let first = Model::new(18, "x", "y").initializer(stored("onnx::W", &normal(&[2, 2])?)).with("a.bias", [1f32, 3.0]);
    let first = first.nodes(&["onnx::V = Identity onnx::W", "/a/P = MatMul x onnx::W", "/a/S = Add /a/P a.bias"]);
    let twice = ["/a_1/P = MatMul /a/S onnx::V", "/a_1/S = Add /a_1/P a.bias", "y = Relu /a_1/S"];
    assert_roles(&from_pytorch(first.clone().nodes(&twice)), "onnx::W a.bias /")?;
    let copy = ["b.bias = Identity a.bias", "/b/P = MatMul /a/S onnx::V", "/b/S = Add /b/P b.bias", "y = Relu /b/S"];
    assert_roles(&from_pytorch(first.nodes(&copy)), "onnx::W a.bias onnx::V b.bias /").map(drop)
}

#[test]
fn a_mask_that_the_exporter_multiplied_into_a_weight_holds_in_training() -> Result<()> {
    let model = Model::new(18, "x", "y").with("onnx::W", [[[0.5f32, -2.0, 0.0]]]).nodes(&["y = Conv x onnx::W"]);
    let graph = assert_roles(&from_pytorch(model), "onnx::W / onnx::W:mask")?;
    graph.forward(&Tensor::ones([1, 1, 3], DType::F32)?)?.sum(..)?.backward()?;
    optim::Sgd::new(graph.parameters(), 1.0)?.step()?;
    assert_values(&graph.parameters()[0], [[[-0.5, -3.0, 0.0]]]);
    Ok(())
}

#[test]
fn weights_in_constant_nodes_are_parameters() -> Result<()> {
    let constant = |model: Model, name: &str, tensor: Tensor| {
        model.node(&format!("{name} = Constant"), attributes![value = stored("", &tensor)])
    };
    let model = constant(Model::new(18, "x", "y"), "w", normal(&[2, 2])?);
    let model = constant(constant(model, "b", normal(&[2])?), "half", Tensor::new(0.5f32));
    let model = constant(model, "mask", Tensor::new([0.0, f32::NEG_INFINITY]));
    let model = model.nodes(&["p = MatMul x w", "q = Add p b", "r = Mul q half", "y = Add r mask"]);
    assert_roles(&model, "w b / mask")?.load_state_dict(&StateDict::new())
}

#[test]
fn options_name_the_rest() -> Result<()> {
    let model = using(&normal(&[3])?, &["u = Sub x t", "v = Mul u mask", "w = Mul v scale", "y = Reshape w shape"]);
    let model = model.with("mask", [[1f32, 0.0, 0.0], [1.0, 1.0, 0.0]]).with("scale", 2f32).with("shape", [-1i64]);
    let load = |options| onnx::from_bytes_with(&model.bytes(), options);
    assert_eq!(roles(&model.load()?), "t / mask");
    assert_eq!(roles(&load(LoadOptions::new().parameters(["mask", "scale"]).buffers(["t"]))?), "mask scale / t");
    assert_refused(
        load(LoadOptions::new().buffers(["mean"])),
        ErrorKind::Value,
        &["no initializer or constant `mean`"],
    );
    assert_refused(load(LoadOptions::new().parameters(["shape"])), ErrorKind::Value, &["`shape`", "cannot be"]);
    assert_refused(load(LoadOptions::new().parameters(["t"]).buffers(["t"])), ErrorKind::Value, &["`t`", "both"]);
    Ok(())
}

#[test]
fn the_state_of_an_optimizer_that_had_a_mask_loads_once_the_mask_is_named() -> Result<()> {
    let model = Model::new(18, "x", "y").with("mask", [[1f32, 0.0], [1.0, 1.0]]).with("w", [2f32, 3.0]);
    let model = model.nodes(&["u = Mul x w", "y = Mul u mask"]);
    let earlier = [Tensor::ones([2, 2], DType::F32)?.with_grad(), normal(&[2])?.with_grad()];
    let mut optimizer = optim::Adam::new(&earlier, 0.1)?;
    earlier[0].mul(&earlier[1])?.sum(..)?.backward()?;
    optimizer.step()?;

    let graph = onnx::from_bytes_with(&model.bytes(), LoadOptions::new().parameters(["mask"]))?;
    let mut resumed = optim::Adam::new(graph.parameters(), 0.1)?;
    resumed.load_state_dict(&optimizer.state_dict())?;
    assert_eq!(resumed.state_dict(), optimizer.state_dict());
    Ok(())
}
