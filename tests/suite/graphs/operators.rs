//! What differs between versions of an operator, and the operators with many options. The exports of the op table
//! cover the plain ones. Literal results are worked out from the specification.

use super::model::{Model, attributes, stored};
use crate::support::{assert_close, assert_refused, assert_values, normal_leaf};
use wengert::prelude::*;
use wengert_onnx::proto::Attribute;

/// Runs a model of one node, whose inputs and outputs are named in `line`.
fn run(version: i64, line: &str, attributes: Vec<Attribute>, feeds: &[Tensor]) -> Result<Vec<Tensor>> {
    let (outputs, call) = line.split_once('=').unwrap();
    let inputs: Vec<_> = call.split_whitespace().skip(1).filter(|&name| name != "_").collect();
    Ok(Model::new(version, &inputs.join(" "), outputs).node(line, attributes).load()?.call(feeds)?.to_vec())
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::arange(0..shape.iter().product::<usize>(), DType::F64).unwrap().reshape(shape).unwrap()
}

fn text(text: &str) -> String {
    text.into()
}

#[test]
fn early_versions_broadcast_and_merge_in_their_own_ways() -> Result<()> {
    let (x, pair) = (counting(&[1, 2, 2]), Tensor::new([10.0, 20.0]));
    let feeds = [x.neg()?, pair.clone()];
    assert_values(
        &run(6, "y = Add a b", attributes![broadcast = true, axis = 1], &feeds)?[0],
        [[[10.0, 9.0], [18.0, 17.0]]],
    );
    assert_values(&run(6, "y = PRelu a b", vec![], &feeds)?[0], [[[0.0, -10.0], [-40.0, -60.0]]]);
    assert_values(&run(9, "y = PRelu a b", vec![], &feeds)?[0], [[[0.0, -20.0], [-20.0, -60.0]]]);
    assert_values(&run(11, "y = Softmax x", vec![], &[x.zeros_like()?])?[0], [[[0.25; 2]; 2]]);
    assert_values(&run(13, "y = Softmax x", vec![], &[x.zeros_like()?])?[0], [[[0.5; 2]; 2]]);
    let feeds = [Tensor::new([-1i64]), Tensor::new(2i64), pair.clone()];
    assert_values(&run(9, "y = OneHot i depth values", vec![], &feeds)?[0], [[10.0, 10.0]]);
    assert_values(&run(11, "y = OneHot i depth values", vec![], &feeds)?[0], [[10.0, 20.0]]);
    let feeds = [counting(&[1, 4, 1]), Tensor::new([1.0, 2.0]), pair];
    let by_group = run(18, "y = GroupNormalization x scale bias", attributes![num_groups = 2, epsilon = 0.0], &feeds)?;
    assert_values(&by_group[0], [[[9.0], [11.0], [18.0], [22.0]]]);
    Ok(())
}

#[test]
fn attributes_that_became_inputs_mean_the_same() -> Result<()> {
    let (x, ints) = (counting(&[1, 2, 3]), |values: &[i64]| Tensor::new(values));
    let cases = [
        (
            "y = Slice x",
            attributes![starts = vec![1i64], ends = vec![9i64], axes = vec![2i64]],
            vec![ints(&[1]), ints(&[9]), ints(&[2])],
        ),
        (
            "y = Pad x",
            attributes![pads = vec![0i64, 0, 1, 0, -1, 2], value = 7.0],
            vec![ints(&[0, 0, 1, 0, -1, 2]), Tensor::new(7.0)],
        ),
        ("y = Clip x", attributes![min = 1.0, max = 4.0], vec![Tensor::new(1.0), Tensor::new(4.0)]),
        ("y = Squeeze x", attributes![axes = vec![0i64]], vec![ints(&[0])]),
        ("y = Unsqueeze x", attributes![axes = vec![4i64, 1]], vec![ints(&[4, 1])]),
        ("y = ReduceL1 x", attributes![axes = vec![-1i64]], vec![ints(&[-1])]),
        ("y z = TopK x", attributes![k = 2], vec![ints(&[2])]),
        ("y = Split x", attributes![split = vec![1i64]], vec![ints(&[1])]),
    ];
    for (line, attributes, inputs) in cases {
        let (early, late) = (
            run(9, line, attributes, std::slice::from_ref(&x))?,
            format!("{line} {}", &"a b c"[..2 * inputs.len() - 1]),
        );
        assert_eq!(early, run(18, &late, vec![], &[vec![x.clone()], inputs].concat())?, "{line}");
    }
    Ok(())
}

#[test]
fn margins_may_be_longer_than_their_dim() -> Result<()> {
    let pad = |mode, pads: [i64; 2]| {
        run(19, "y = Pad x pads", attributes![mode = text(mode)], &[Tensor::new([1.0, 2.0, 3.0]), Tensor::new(pads)])
    };
    assert_values(&pad("reflect", [5, 1])?[0], [2.0, 1.0, 2.0, 3.0, 2.0, 1.0, 2.0, 3.0, 2.0]);
    assert_values(&pad("wrap", [4, 0])?[0], [3.0, 1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
    assert_values(&pad("constant", [-4, 2])?[0], [0.0]);
    Ok(())
}

#[test]
fn dropout_drops_only_when_its_node_says_so() -> Result<()> {
    let x = [Tensor::ones(1000, DType::F32)?, Tensor::new(0.75f32), Tensor::new(true)];
    assert_eq!(run(10, "y mask = Dropout x", attributes![ratio = 0.75], &x[..1])?, [x[0].clone(), x[0].ne(0)?]);
    assert_eq!(run(13, "y = Dropout x ratio", vec![], &x[..2])?, x[..1]);
    wengert::manual_seed(0);
    let dropped = run(13, "y mask = Dropout x ratio training", vec![], &x)?;
    assert_eq!(dropped[0], dropped[1].mul(4.0)?);
    assert!((200..300).contains(&dropped[1].sum(..)?.item::<i64>()?));
    Ok(())
}

#[test]
fn resize_agrees_with_interpolate_where_both_have_the_mode() -> Result<()> {
    let (x, sizes) = (normal_leaf([1, 2, 4, 7], 0), Tensor::new([1i64, 2, 9, 3]));
    let modes = [
        ("nearest", "asymmetric", Interpolation::Nearest),
        ("linear", "pytorch_half_pixel", Interpolation::Linear),
        ("linear", "align_corners", Interpolation::Linear),
        ("cubic", "half_pixel", Interpolation::Cubic),
    ];
    for (mode, mapping, ours) in modes {
        let attributes = attributes![
            mode = text(mode),
            coordinate_transformation_mode = text(mapping),
            nearest_mode = text("floor")
        ];
        let resize =
            |x: &[Tensor]| run(13, "y = Resize x _ _ sizes", attributes.clone(), &[x[0].clone(), sizes.clone()]);
        let options = InterpolateOptions::new().mode(ours).align_corners(mapping == "align_corners");
        assert_close(&resize(std::slice::from_ref(&x))?[0], &x.interpolate_with([9, 3], options)?, 1e-12);
        gradcheck(resize, std::slice::from_ref(&x))?;
    }
    let crop = attributes![
        mode = text("linear"),
        coordinate_transformation_mode = text("tf_crop_and_resize"),
        extrapolation_value = 9.0
    ];
    let feeds = [counting(&[5]), Tensor::new([0.5, 1.25]), Tensor::new([4i64])];
    assert_values(&run(13, "y = Resize x roi _ sizes", crop, &feeds)?[0], [2.0, 3.0, 4.0, 9.0]);
    assert_values(
        &run(10, "y = Resize x scales", vec![], &[counting(&[2]), Tensor::new([2.5f32])])?[0],
        [0.0, 0.0, 0.0, 1.0, 1.0],
    );
    Ok(())
}

#[test]
fn recurrent_layers_give_the_same_fused_and_by_steps_and_stop_at_their_lengths() -> Result<()> {
    for (name, gates) in [("LSTM", 4), ("GRU", 3)] {
        let feeds = [
            normal_leaf([3, 2, 2], 0),
            normal_leaf([2, gates * 2, 2], 1),
            normal_leaf([2, gates * 2, 2], 2),
            normal_leaf([2, gates * 4], 3),
        ];
        let attributes = attributes![direction = text("bidirectional"), hidden_size = 2, linear_before_reset = true];
        let attributes = &attributes[..if name == "GRU" { 3 } else { 2 }];
        let fused = |feeds: &[Tensor]| run(14, &format!("y h = {name} x w r b"), attributes.to_vec(), feeds);
        let with_lengths = |lengths: [i32; 2]| {
            run(
                14,
                &format!("y h = {name} x w r b lengths"),
                attributes.to_vec(),
                &[&feeds[..], &[Tensor::new(lengths)]].concat(),
            )
        };
        fused(&feeds)?
            .iter()
            .zip(with_lengths([3, 3])?)
            .for_each(|(fused, by_steps)| assert_close(fused, &by_steps, 1e-12));
        assert_refused(with_lengths([3, 4]), wengert::ErrorKind::Value, &["sequence_lens"]);
        assert_refused(with_lengths([-1, 3]), wengert::ErrorKind::Value, &["sequence_lens"]);
        gradgradcheck_with(fused, &feeds, GradcheckOptions::new().fast_mode(true))?;

        let (cut, short) = (with_lengths([2, 2])?, fused(&[&[feeds[0].narrow(0, 0, 2)?], &feeds[1..]].concat())?);
        assert_close(&cut[0], &short[0].pad([0, 0, 0, 0, 0, 0, 0, 1])?, 1e-12);
        assert_close(&cut[1], &short[1], 1e-12);
    }
    Ok(())
}

#[test]
fn pools_and_convolutions_take_any_padding() -> Result<()> {
    let (x, windows) =
        ([counting(&[1, 1, 5])], || attributes![kernel_shape = vec![2i64], strides = vec![2i64], pads = vec![1i64, 0]]);
    let maxima = run(12, "y places = MaxPool x", windows(), &[x[0].neg()?])?;
    assert_values(&maxima[0], [[[0.0, -1.0, -3.0]]]);
    assert_values(&maxima[1], [[[0, 1, 3]]]);
    assert_values(&run(19, "y = AveragePool x", windows(), &[x[0].add(2)?])?[0], [[[2.0, 3.5, 5.5]]]);
    let feeds = [x[0].clone(), Tensor::new([[[1.0, 10.0]]])];
    assert_values(&run(11, "y = Conv x w", windows(), &feeds)?[0], [[[0.0, 21.0, 43.0]]]);
    assert_values(
        &run(11, "y = ConvTranspose x w", windows(), &feeds)?[0],
        [[[0.0, 1.0, 10.0, 2.0, 20.0, 3.0, 30.0, 4.0, 40.0]]],
    );
    Ok(())
}

#[test]
fn the_microsoft_embedding_keeps_the_gradient_from_its_padding_row() -> Result<()> {
    let model =
        Model::new(13, "ids", "y").nodes(&["y = com.microsoft.TorchEmbedding table ids padding"]).with("padding", [1]);
    let graph = model.initializer(stored("table", &counting(&[3, 1]))).load()?;
    let rows = graph.forward(&Tensor::new([1i64, -1, 2]))?;
    assert_values(&rows, [[1.0], [2.0], [2.0]]);
    assert_values(&grad(&rows.sum(..)?, graph.parameters())?[0], [[0.0], [0.0], [2.0]]);
    Ok(())
}

#[test]
fn pads_that_no_result_can_have_are_refused_before_any_dim_is_padded() {
    for (last, word) in [(-5, "do not fit"), (1 << 60, "overflows")] {
        let feeds = [Tensor::new([[1u8, 2]]), Tensor::new([0i64, 0, 1 << 20, last])];
        let (padded, asked) =
            crate::heap::asked_by(|| run(19, "y = Pad x pads", attributes![mode = text("edge")], &feeds));
        assert!(padded.unwrap_err().to_string().contains(word) && asked < 1 << 20, "{asked}");
    }
}
