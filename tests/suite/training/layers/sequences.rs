//! Lengths, cells, rotary positions and stacks of transformer layers.

use super::*;
use crate::support::assert_refused;
use wengert::ErrorKind;

#[test]
fn a_padded_batch_gives_what_each_sequence_gives_alone() -> Result<()> {
    let lstm =
        waved(nn::Lstm::new_with(2, 3, nn::LstmOptions::new().bidirectional(true).num_layers(2).batch_first(true)));
    let (x, lengths) = (wave([3, 4, 2], 0), [2usize, 4, 1]);
    x.index_put_(s![0, 2..], f64::NAN)?;
    let x = x.with_grad();
    let (outputs, (hidden, cell)) = lstm.forward_with_lengths(&x, None, &Tensor::new(lengths))?;
    for (sample, length) in lengths.into_iter().enumerate() {
        let (alone, state) = lstm.forward(&x.index(s![sample, ..length])?, None)?;
        assert_close!(outputs.index(s![sample, ..length])?, alone);
        assert_close!(outputs.index(s![sample, length..])?, Tensor::zeros([4 - length, 6], &x)?);
        assert_close!(Tensor::stack([&hidden, &cell], 0)?.select(2, sample)?, Tensor::stack([state.0, state.1], 0)?);
    }
    for gradient in grad(&outputs.sum(..)?, [lstm.parameters(), vec![x.clone()]].concat())? {
        assert!(gradient.isfinite()?.all(..)?.item::<bool>()?);
    }
    assert_refused(lstm.forward_with_lengths(&x, None, &Tensor::new([2, 4])), ErrorKind::Shape, &["lengths"]);
    assert!(lstm.forward_with_lengths(&x, None, &Tensor::new([2, 5, 1])).is_err());
    Ok(())
}

#[test]
fn a_cell_takes_one_step_of_its_layer() -> Result<()> {
    let x = wave([3, 2, 4], 0);
    let (gru, cell) = (waved(nn::Gru::new(4, 5)), waved(nn::GruCell::new(4, 5)));
    assert_eq!(names(&cell), "weight_ih weight_hh bias_ih bias_hh");
    let last = x.unbind(0)?.iter().try_fold(None, |hidden, x| cell.forward(x, hidden.as_ref()).map(Some))?;
    assert_close!(last.unwrap(), gru.forward(&x, None)?.1.squeeze(0)?);

    let (lstm, cell, one) = (waved(nn::Lstm::new(4, 5)), waved(nn::LstmCell::new(4, 5)), x.index(s![0, 0])?);
    assert_close!(cell.forward(&one, None)?.1.unsqueeze(0)?, lstm.forward(&one.unsqueeze(0)?, None)?.1.1);
    Ok(())
}

#[test]
fn rotary_scores_depend_only_on_the_distance() -> Result<()> {
    for interleaved in [false, true] {
        let rotary = nn::RotaryEmbedding::new_with(4, nn::RotaryEmbeddingOptions::new().interleaved(interleaved))?;
        let turned = |x: &Tensor, at: usize| rotary.at(at..at + 1, Device::Cpu)?.apply(x);
        let score = |query, key| turned(&wave([1, 6], 0), query)?.mul(turned(&wave([1, 6], 1), key)?)?.sum(..);
        assert_close!(score(100_007, 100_002)?, score(5, 0)?);
        let (partner, expected) = (if interleaved { 1 } else { 2 }, Tensor::new([1f64.cos(), 1f64.sin()]));
        assert_close!(
            turned(&Tensor::new([[1.0, 0.0, 0.0, 0.0]]), 1)?.index(s![0, Tensor::new([0, partner])])?,
            expected
        );
    }
    Ok(())
}

#[test]
fn a_stack_has_layers_of_its_own_and_an_error_names_the_layer() -> Result<()> {
    let layer =
        nn::TransformerEncoderLayer::new_with(4, 2, nn::TransformerEncoderLayerOptions::new().dim_feedforward(8))?;
    let (stack, x) = (waved(nn::TransformerEncoder::new(&layer, 2)), wave([3, 2, 4], 0));
    stack.eval();
    assert_eq!(stack.parameters().len(), 2 * layer.parameters().len());
    assert_close!(stack.forward(&x)?, stack.layers()[1].forward(&stack.layers()[0].forward(&x)?)?);
    assert_refused(stack.forward(&wave([3, 2, 5], 0)), ErrorKind::Shape, &["layers.0"]);

    let inner = nn::Sequential::new().then(nn::Linear::new(2, 3)?).then(nn::Linear::new(4, 1)?);
    let model = nn::Sequential::new().then_fn(Tensor::relu).then(inner);
    assert_refused(model.forward(&Tensor::ones(2, DType::F32)?), ErrorKind::Shape, &["1.1", "Linear"]);
    Ok(())
}
