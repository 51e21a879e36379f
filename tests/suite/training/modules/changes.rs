//! Modes, freezing, casts, copies, ties and the summary.

use crate::support::{assert_grad, assert_refused, leaf};
use std::collections::BTreeMap;
use wengert::prelude::*;
use wengert::{Complex, ErrorKind};

#[derive(Clone, Module)]
struct Net {
    tokens: nn::Embedding,
    body: nn::Sequential,
    head: nn::Linear,
    mode: nn::Mode,
}

/// Its head is tied to its tokens, and the parameters of its norm are frozen.
fn net() -> Result<Net> {
    let body = nn::Sequential::new().then(nn::BatchNorm1d::new(4)?).then_fn(Tensor::relu).then(nn::Dropout::new(0.5)?);
    body.requires_grad_(false)?;
    let (tokens, head) = (nn::Embedding::new(300, 4)?, nn::Linear::new(4, 300)?);
    let mut net = Net { tokens: tokens.clone(), body, head, mode: nn::Mode::new() };
    net.set_tensor("head.weight", tokens.weight())?;
    Ok(net)
}

impl Net {
    fn loss(&self) -> Result<Tensor> {
        let ids = Tensor::arange(0..8, DType::I64)?;
        self.head.forward(&self.body.forward(&self.tokens.forward(&ids)?)?)?.cross_entropy(&ids)
    }

    #[track_caller]
    fn assert_tied_and_frozen(&self) {
        assert!(self.head.weight().is(self.tokens.weight()));
        assert!(self.parameters().iter().map(Tensor::requires_grad).eq([true, false, false, true]));
        assert!(self.parameters().iter().all(Tensor::is_leaf));
    }
}

#[test]
fn the_mode_reaches_every_module_but_not_a_clone() -> Result<()> {
    let net = net()?;
    let evaluated = net.clone();
    evaluated.eval();
    assert!(net.mode.is_training() && !evaluated.mode.is_training() && !evaluated.clone().mode.is_training());
    assert_eq!(evaluated.loss()?, evaluated.loss()?);
    evaluated.train();
    wengert::manual_seed(0);
    assert_ne!(evaluated.loss()?, evaluated.loss()?);
    Ok(())
}

#[test]
fn frozen_parameters_get_no_gradient_until_thawed() -> Result<()> {
    let net = net()?;
    let reached = || net.loss()?.backward().map(|()| net.parameters().iter().filter_map(Tensor::grad).count());
    assert_eq!(reached()?, 2);
    net.requires_grad_(true)?;
    assert_eq!(reached()?, 4);
    assert!(net.named_buffers().iter().all(|(_, buffer)| !buffer.requires_grad()));
    Ok(())
}

#[derive(Clone, Debug, Module)]
struct Pair(Tensor, Tensor);

#[test]
fn a_computed_parameter_refuses_what_would_cut_it_off() -> Result<()> {
    let first = leaf([1.0]);
    let mut pair = Pair(first.clone(), first.exp()?);
    assert_refused(pair.requires_grad_(false), ErrorKind::Autograd, &["`1`"]);
    assert_refused(pair.to(DType::F32), ErrorKind::Autograd, &["Module::to", "`1`"]);
    assert_refused(pair.deep_copy(), ErrorKind::Autograd, &["deep_copy", "`1`"]);
    assert!(pair.0.is(&first) && first.requires_grad());
    Ok(())
}

#[test]
fn a_cast_keeps_ties_frozen_parameters_and_integers() -> Result<()> {
    let mut net = net()?;
    let before = net.state_dict();
    net.to(DType::F64)?;
    net.assert_tied_and_frozen();
    for (name, tensor) in net.state_dict() {
        let dtype = if name.ends_with("num_batches_tracked") { DType::I64 } else { DType::F64 };
        assert_eq!(tensor, before.get(&name).unwrap().to(dtype)?);
    }
    assert_eq!(net.loss()?.dtype(), DType::F64);
    assert_refused(net.to(DType::I32), ErrorKind::DType, &["i32"]);
    Ok(())
}

#[test]
fn a_cast_takes_the_gradients_along_and_keeps_complex_numbers() -> Result<()> {
    let mut pair = Pair(leaf([3.0]), Tensor::new(Complex::new(1.0, 2.0)));
    pair.0.square()?.sum(..)?.backward()?;
    pair.to((DType::BF16, Device::Cpu))?;
    assert_grad(&pair.0, [6.0]);
    assert_eq!((pair.0.grad().unwrap().dtype(), pair.1), (DType::BF16, Tensor::new(Complex::new(1.0f32, 2.0))));
    Ok(())
}

#[test]
fn an_optimizer_from_before_a_cast_fails_unless_nothing_moved() -> Result<()> {
    let mut net = net()?;
    let mut optimizer = optim::Sgd::new(net.parameters(), 0.1)?;
    net.to(DType::F32)?;
    net.to(Device::Cpu)?;
    net.loss()?.backward()?;
    optimizer.step()?;

    net.to(DType::F64)?;
    optimizer.zero_grad();
    net.loss()?.backward()?;
    assert_eq!(optimizer.step().unwrap_err().kind(), ErrorKind::Autograd);
    Ok(())
}

#[test]
fn casting_a_clone_leaves_the_original_its_gradients() -> Result<()> {
    let layer = nn::Prelu::new(1)?;
    layer.forward(&Tensor::new([-2.0f32]))?.backward()?;
    layer.clone().to(DType::F16)?;
    assert_grad(layer.weight(), [-2.0]);
    Ok(())
}

#[test]
fn a_deep_copy_has_the_values_and_ties_but_trains_alone() -> Result<()> {
    let net = net()?;
    let (copy, before) = (net.deep_copy()?, net.state_dict());
    copy.assert_tied_and_frozen();
    assert_eq!(copy.state_dict(), before);
    copy.loss()?.backward()?;
    optim::Sgd::new(copy.parameters(), 0.1)?.step()?;
    assert_ne!(copy.state_dict(), before);
    assert_eq!(net.state_dict(), before);
    assert!(net.parameters().iter().all(|parameter| parameter.grad().is_none()));
    Ok(())
}

#[test]
fn a_tensor_is_set_by_name_in_any_container() -> Result<()> {
    #[derive(Module)]
    enum Nest {
        All(BTreeMap<u8, Tensor>, Vec<Option<(usize, Tensor)>>, [Box<dyn Module>; 1]),
    }
    let (map, list) = ([(7, leaf(0.0))].into(), vec![None, Some((0, leaf(0.0)))]);
    let mut nest = Nest::All(map, list, [Box::new(Pair(leaf(0.0), leaf(0.0)))]);
    let state: StateDict = ["0.7", "1.1.1", "2.0.0", "2.0.1"].into_iter().zip([1.0, 2.0, 3.0, 4.0].map(leaf)).collect();
    state.iter().try_for_each(|(name, tensor)| nest.set_tensor(name, tensor))?;
    assert_eq!(nest.state_dict(), state);
    assert_refused(nest.set_tensor("0.8", &leaf(0.0)), ErrorKind::Value, &["set_tensor", "`0.8`"]);
    assert_refused(nest.set_tensor("0.7", &leaf([0.0])), ErrorKind::Shape, &["`0.7`", "[1]"]);
    Ok(())
}

#[test]
fn the_summary_counts_a_tied_tensor_once() -> Result<()> {
    let expected = [
        "        Net          1,508",
        "tokens  Embedding    1,200  weight [300, 4]",
        "body    Sequential       8",
        "body.0  BatchNorm1d      8  weight [4], bias [4]",
        "body.1  Function         0",
        "body.2  Dropout          0",
        "head    Linear         300  weight [300, 4] (tied), bias [300]",
        "1,508 parameters (1,500 trainable, 8 frozen) and 9 values in buffers",
    ];
    assert_eq!(net()?.summary(), expected.join("\n"));
    Ok(())
}

#[test]
fn a_layer_that_moves_to_another_sequence_can_still_be_downcast() -> Result<()> {
    let mut from: nn::Sequential = [nn::Linear::new(1, 2)?, nn::Linear::new(2, 3)?].into_iter().collect();
    let mut to = nn::Sequential::new().then(from.remove(1).unwrap());
    to.insert(0, from.remove(0).unwrap())?;
    let outputs = to.layers().iter().map(|layer| layer.downcast_ref::<nn::Linear>().unwrap().weight().shape()[0]);
    assert!(outputs.eq([2, 3]));
    Ok(())
}
