//! Imported branches, loops, sequences, functions and quantised products.

use super::model::{Model, attributes};
use crate::support::{assert_refused, assert_values, leaf};
use prost::Message;
use wengert::prelude::*;
use wengert::{ErrorKind, onnx};
use wengert_onnx::proto::{Attribute, Function};

fn subgraph(mut model: Model) -> Vec<u8> {
    model.graph().encode_to_vec()
}

fn branch(lines: &[&str]) -> Vec<u8> {
    subgraph(Model::new(18, "", "r").nodes(lines))
}

#[test]
fn a_branch_trains_the_weights_that_it_captures_and_is_saved_again() -> Result<()> {
    let branches = attributes![then_branch = branch(&["r = Mul x w"]), else_branch = branch(&["r = Neg x"])];
    let model = Model::new(18, "x", "y").in_f32().with("w", [2.0, 3.0]).with("zero", 0.0);
    let graph = model.node("y = If c", branches).nodes(&["s = ReduceSum x", "c = Greater s zero"]).load()?;
    for graph in [onnx::from_bytes(&onnx::to_bytes(&graph)?)?, graph] {
        assert_values(&graph.forward(&Tensor::new([-1f32, -4.0]))?, [1.0, 4.0]);
        graph.forward(&Tensor::new([1f32, 4.0]))?.sum(..)?.backward()?;
        let weight = graph.named_parameters().into_iter().find(|(name, _)| name == "w").unwrap().1;
        assert_values(&weight.grad().unwrap(), [1.0, 4.0]);
    }
    Ok(())
}

#[test]
fn gradients_flow_through_a_loop_and_a_scan() -> Result<()> {
    let body = Model::new(18, "i c power", "more next next").nodes(&["next = Mul power x", "more = Less next most"]);
    let model = Model::new(18, "x most go", "last all").with("trips", 10);
    let graph = model.node("last all = Loop trips go x", attributes![body = subgraph(body)]).load()?;
    let x = leaf(2.0);
    let outputs = graph.call([x.clone(), Tensor::new(10.0), Tensor::new(true)])?.to_vec();
    assert_values(&outputs[1], [4.0, 8.0, 16.0]);
    assert_values(&grad(&outputs[0], [&x])?[0], 32.0);

    let body = subgraph(Model::new(18, "state item", "next next").nodes(&["next = Mul state item"]));
    let backwards = attributes![body = body, num_scan_inputs = 1, scan_input_directions = vec![1i64]];
    let graph = Model::new(18, "one x", "all").node("last all = Scan one x", backwards).load()?;
    let products = |x: &[Tensor]| Ok(graph.call([&Tensor::new(1.0), &x[0]])?[0].clone());
    assert_values(&products(&[Tensor::new([2.0, 3.0, 4.0])])?, [4.0, 12.0, 24.0]);
    gradcheck(products, [leaf([2.0, 3.0, 4.0])])
}

#[test]
fn a_split_is_read_as_a_sequence() -> Result<()> {
    let model = || Model::new(18, "x", "y").with("size", 2).with("last", -1).nodes(&["parts = SplitToSequence x size"]);
    assert_values(&model().nodes(&["y = SequenceAt parts last"]).load()?.forward(&Tensor::new([1, 2, 3]))?, [3]);
    assert_refused(model().nodes(&["y = Relu parts"]).load(), ErrorKind::Value, &["only to SequenceAt"]);
    Ok(())
}

#[test]
fn a_sequence_is_built_and_joined() -> Result<()> {
    let lines = ["none = SequenceEmpty", "one = SequenceInsert none a", "two = SequenceInsert one b first"];
    let model = Model::new(18, "a b", "y").with("first", -1).nodes(&lines);
    let graph = model.node("y = ConcatFromSequence two", attributes![axis = 0]).load()?;
    assert_values(&graph.call([Tensor::new([1, 2]), Tensor::new([3, 4])])?[0], [3, 4, 1, 2]);
    assert_refused(graph.call([Tensor::new([1, 2]), Tensor::new([3])]), ErrorKind::Shape, &["one shape"]);
    Ok(())
}

fn function(name: &str, mut body: Model) -> Function {
    let (input, output) = (vec!["a".into()], vec!["b".into()]);
    Function {
        name: name.into(),
        domain: "own".into(),
        input,
        output,
        node: body.graph().node.clone(),
        ..Function::default()
    }
}

#[test]
fn a_function_takes_the_attributes_of_each_call() -> Result<()> {
    let slope = Attribute { ref_attr_name: "slope".into(), ..Attribute::new("alpha", 0.0) };
    let leaky = function("Leaky", Model::new(18, "", "").node("y = LeakyRelu a", vec![slope]).nodes(&["b = Add y y"]));
    let mut model =
        Model::new(18, "x", "z").nodes(&["y = own.Leaky x"]).node("z = own.Leaky y", attributes![slope = 0.25]);
    model.0.functions.push(Function { attribute_proto: attributes![slope = 0.5], ..leaky });
    assert_values(&model.load()?.forward(&Tensor::new([-8.0, 1.0]))?, [-4.0, 4.0]);
    Ok(())
}

#[test]
fn nesting_and_expansion_are_bounded() {
    let wrap = |inner: Vec<u8>, _| {
        subgraph(Model::new(18, "", "r").node("r = If x", attributes![then_branch = inner, else_branch = branch(&[])]))
    };
    let deep = attributes![then_branch = (0..100).fold(branch(&[]), wrap), else_branch = branch(&[])];
    assert_refused(Model::new(18, "x", "y").node("y = If x", deep).load(), ErrorKind::Io, &["16 deep"]);

    let mut model = Model::new(18, "x", "y").nodes(&["y = own.F0 x"]);
    model.0.functions = vec![function("F0", Model::new(18, "", "").nodes(&["b = own.F0 a"]))];
    assert_refused(model.load(), ErrorKind::Io, &["calls itself"]);

    let calling_next = |level: usize| {
        let call = format!("{} = own.F{} a", "b".repeat(1000), level + 1);
        function(&format!("F{level}"), Model::new(18, "", "").nodes(&[call.as_str(); 10]))
    };
    model.0.functions = (0..12).map(calling_next).collect();
    assert_refused(model.load(), ErrorKind::Io, &["expand to more than"]);
}

#[test]
fn a_quantised_product_is_exact_past_the_precision_of_f32() -> Result<()> {
    let graph = Model::new(13, "a b zero", "y").nodes(&["y = MatMulInteger a b zero"]).load()?;
    let (a, b) = (Tensor::full([1, 1001], 254, DType::U8)?, Tensor::full([1001, 1], 255, DType::U8)?);
    assert_eq!(graph.call([a, b, Tensor::new(1u8)])?[0], Tensor::new([[1001 * 253 * 255]]));
    Ok(())
}

#[test]
fn a_tensor_that_only_a_branch_reads_has_the_role_that_it_has_there() -> Result<()> {
    let normalise = branch(&["r = BatchNormalization x scale bias mean var"]);
    let compare = branch(&["is_large = Greater x limits", "r = Where is_large x scale"]);
    let mut model = Model::new(18, "x c", "y").in_f32();
    for (name, first) in [("scale", 2.5), ("bias", 0.25), ("mean", 0.75), ("var", 1.5), ("limits", 3.5)] {
        model = model.with(name, [first, 1.25]);
    }
    let graph = model.node("y = If c", attributes![then_branch = normalise, else_branch = compare]).load()?;
    let trained = graph.named_parameters().into_iter().filter(|(_, tensor)| tensor.requires_grad());
    assert_eq!(Vec::from_iter(trained.map(|(name, _)| name)), ["scale", "bias"]);
    Ok(())
}
