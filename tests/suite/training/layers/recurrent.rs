//! `Rnn`, `Gru` and `Lstm`.

use super::{assert_as_pytorch, assert_uniform, names, wave, waved};
use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::autograd::gradcheck_parameters;
use wengert::prelude::*;

fn projecting() -> nn::Lstm {
    waved(nn::Lstm::new_with(3, 5, nn::LstmOptions::new().num_layers(2).bidirectional(true).proj_size(2)))
}

#[test]
fn each_agrees_with_pytorch() -> Result<()> {
    let x = wave([4, 2, 3], 50);
    let rnn = waved(nn::Rnn::new_with(3, 5, nn::RnnOptions::new().num_layers(2)));
    assert_as_pytorch(rnn.forward(&x, None)?, [0.808299931, 0.267722774]);
    let rnn = waved(nn::Rnn::new_with(3, 5, nn::RnnOptions::new().nonlinearity(nn::Nonlinearity::Relu).bias(false)));
    assert_as_pytorch(rnn.forward(&x, Some(&wave([1, 2, 5], 60)))?, [-0.097023092, -0.115487621]);
    let gru = waved(nn::Gru::new_with(3, 5, nn::GruOptions::new().num_layers(2).bidirectional(true).batch_first(true)));
    assert_as_pytorch(gru.forward(&x, Some(&wave([4, 4, 5], 60)))?, [0.866636072, -2.647973363]);

    let (y, (hidden, cell)) = waved(nn::Lstm::new(3, 5)).forward(&x, None)?;
    assert_as_pytorch([y, hidden, cell], [-0.154661428, 0.066272269, 0.479697342]);
    let (y, (hidden, cell)) = projecting().forward(&x, Some(&(wave([4, 2, 2], 60), wave([4, 2, 5], 70))))?;
    assert_as_pytorch([y, hidden, cell], [-0.512941529, -0.115610743, -0.511913369]);
    Ok(())
}

#[test]
fn parameters_have_pytorchs_names_and_bounds() -> Result<()> {
    let layer =
        |suffix| ["weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"].map(|name| format!("{name}_{suffix}"));
    assert_eq!(names(&projecting()), ["l0", "l0_reverse", "l1", "l1_reverse"].map(layer).concat().join(" "));
    assert_eq!(names(&nn::Gru::new_with(1, 1, nn::GruOptions::new().bias(false))?), "weight_ih_l0 weight_hh_l0");
    wengert::manual_seed(0);
    nn::Lstm::new(7, 100)?.parameters().iter().for_each(|parameter| assert_uniform(parameter, 0.1));
    Ok(())
}

#[test]
fn each_parameter_is_replaced_under_its_own_name() -> Result<()> {
    let mut lstm = projecting();
    let doubled: StateDict = lstm.state_dict().into_iter().map(|(name, tensor)| (name, tensor * 2)).collect();
    doubled.iter().try_for_each(|(name, tensor)| lstm.set_tensor(name, tensor))?;
    assert_eq!(lstm.state_dict(), doubled);
    Ok(())
}

#[test]
fn gradients_reach_every_parameter_and_the_initial_state() -> Result<()> {
    let lstm = waved(nn::Lstm::new_with(2, 2, nn::LstmOptions::new().bidirectional(true).proj_size(1)));
    let (gru, x) = (waved(nn::Gru::new(2, 2)), wave([3, 2, 2], 50));
    let state = (wave([2, 2, 1], 60).with_grad(), wave([2, 2, 2], 70).with_grad());
    let mut tensors = [lstm.named_parameters(), gru.named_parameters()].concat();
    tensors.extend([("hidden".into(), state.0.clone()), ("cell".into(), state.1.clone())]);
    let forward = || {
        let (y, (_, cell)) = lstm.forward(&x, Some(&state))?;
        gru.forward(&y, None)?.0.add(cell.sum(0)?)
    };
    gradcheck_parameters(forward, tensors)
}

#[test]
fn a_sequence_can_be_read_in_parts_and_without_a_batch() -> Result<()> {
    let lstm = waved(nn::Lstm::new_with(3, 5, nn::LstmOptions::new().num_layers(2).batch_first(true)));
    let x = wave([2, 6, 3], 50);
    let (whole, (_, cell)) = lstm.forward(&x, None)?;
    let (_, state) = lstm.forward(&x.index(s![1, ..4])?, None)?;
    let (rest, (_, last_cell)) = lstm.forward(&x.index(s![1, 4..])?, Some(&state))?;
    assert_close(&rest, &whole.index(s![1, 4..])?, 1e-12);
    assert_close(&last_cell, &cell.select(1, 1)?, 1e-12);
    assert_eq!(lstm.forward(&wave([0, 6, 3], 0), None)?.0.shape(), [0, 6, 5]);
    Ok(())
}

#[test]
fn dropout_acts_between_layers_in_training_only() -> Result<()> {
    let gru = |dropout| waved(nn::Gru::new_with(3, 5, nn::GruOptions::new().num_layers(2).dropout(dropout)));
    let (dropping, x) = (gru(1.0), wave([4, 2, 3], 50));
    let ((y, hidden), (kept, kept_hidden)) = (dropping.forward(&x, None)?, gru(0.0).forward(&x, None)?);
    assert_eq!(y, dropping.forward(&x.neg()?, None)?.0);
    assert_ne!(y, y.zeros_like()?);
    assert_eq!(hidden.select(0, 0)?, kept_hidden.select(0, 0)?);
    dropping.eval();
    assert_eq!(dropping.forward(&x, None)?.0, kept);
    Ok(())
}

#[test]
fn bad_input_is_refused_with_the_expected_shape() {
    let (lstm, x) = (projecting(), wave([4, 2, 3], 0));
    assert_refused(lstm.forward(&wave([4, 2, 4], 0), None), ErrorKind::Shape, &["Lstm", "[steps, batch, 3]"]);
    assert_refused(lstm.forward(&wave([0, 2, 3], 0), None), ErrorKind::Shape, &["no steps"]);
    assert_refused(lstm.forward(&x.to(DType::F32).unwrap(), None), ErrorKind::DType, &["f32", "f64"]);
    let state = (wave([4, 2, 2], 0), wave([4, 1, 5], 0));
    assert_refused(lstm.forward(&x, Some(&state)), ErrorKind::Shape, &["cell state", "[4, 2, 5]"]);

    let options = nn::LstmOptions::new;
    for options in [options().proj_size(4), options().num_layers(0), options().dropout(1.5)] {
        assert_refused(nn::Lstm::new_with(3, 4, options), ErrorKind::Value, &["Lstm"]);
    }
    assert_refused(nn::Rnn::new(3, 0), ErrorKind::Value, &["hidden size"]);
    assert!(nn::Gru::new(3, usize::MAX).is_err());
}
