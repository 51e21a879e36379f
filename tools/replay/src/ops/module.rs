//! What can be done with any layer, and how each kind is called.

use super::family;
use crate::call::{Call, Result};
use crate::value::{FromValue, Value};
use std::cell::RefCell;
use std::rc::Rc;
use wengert::nn::Masks;
use wengert::prelude::*;

/// A module that takes the arguments of PyTorch's `forward`.
pub trait Callable: Module {
    fn call(&self, call: &mut Call) -> Result;
}

/// A module as the value of a step. Later steps change it, as in Python.
#[derive(Clone)]
pub struct Shared(Rc<RefCell<Box<dyn Callable>>>);

impl FromValue for Shared {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Module(module) = value { Some(module) } else { None }
    }
}

impl<M: Callable + 'static> From<M> for Value {
    fn from(mut module: M) -> Self {
        if let Err(error) = module.to(*crate::DEVICE) {
            return Self::Error(error.to_string());
        }
        Self::Module(Shared(Rc::new(RefCell::new(Box::new(module)))))
    }
}

impl FromValue for StateDict {
    fn from_value(value: Value) -> Option<Self> {
        let Value::Dict(entries) = value else { return None };
        entries.into_iter().map(|(name, item)| Some((name, Tensor::from_value(item)?))).collect()
    }
}

impl FromValue for (Tensor, Tensor) {
    fn from_value(value: Value) -> Option<Self> {
        <[Tensor; 2]>::try_from(Vec::from_value(value)?).ok().map(Self::from)
    }
}

/// Runs `change` on the module in the next argument, and gives that module.
fn changed(call: &mut Call, change: impl FnOnce(&mut Box<dyn Callable>, &mut Call) -> Result<()>) -> Result {
    let module: Shared = call.get("module")?;
    change(&mut module.0.borrow_mut(), call)?;
    Ok(Value::Module(module))
}

/// What `read` gives for each of the named tensors among those that `all` lists.
fn named(call: &mut Call, all: fn(&dyn Callable) -> StateDict, read: fn(&Tensor) -> Value) -> Result {
    let tensors = all(&**call.get::<Shared>("module")?.0.borrow());
    let names: Vec<String> = call.get("names")?;
    let item = |name: &String| tensors.get(name).map(read).ok_or_else(|| call.refuse(&format!("there is no `{name}`")));
    names.iter().map(item).collect::<Result<_>>().map(Value::List)
}

family! { |call|
    "module.to" => changed(call, |module, call| Ok(module.to(call.get::<DType>("dtype")?)?)),
    "module.load" => changed(call, |module, call| Ok(module.load_state_dict(&call.get("state")?)?)),
    "module.eval" => changed(call, |module, _| {
        module.eval();
        Ok(())
    }),
    "module.call" => call.get::<Shared>("module").and_then(|module| module.0.borrow().call(call)),
    "module.state" => named(call, |module| module.state_dict(), |tensor| tensor.clone().into()),
    "module.grads" => named(call, |module| module.named_parameters().into_iter().collect(), |tensor| tensor.grad().into()),
}

macro_rules! callable {
    ($($($layer:ident)|+ => |$this:ident, $call:ident| $body:expr;)*) => {$($(
        impl Callable for nn::$layer {
            fn call(&self, $call: &mut Call) -> Result {
                let $this = self;
                Ok($body.into())
            }
        }
    )+)*};
}

callable! {
    Linear | Embedding | Conv1d | Conv2d | Conv3d | BatchNorm1d | BatchNorm2d | BatchNorm3d | LayerNorm | GroupNorm
        | RmsNorm | Prelu | Dropout | Dropout1d | Dropout2d | Dropout3d | InstanceNorm1d | InstanceNorm2d
        | InstanceNorm3d
        => |layer, call| layer.forward(&call.tensor("input")?)?;
    ConvTranspose1d | ConvTranspose2d | ConvTranspose3d => |layer, call| {
        match (call.tensor("input")?, call.opt::<Vec<i64>>("output_size")?) {
            (x, Some(size)) => layer.forward_to_size(&x, size)?,
            (x, None) => layer.forward(&x)?,
        }
    };
    Bilinear => |layer, call| layer.forward(&call.tensor("input1")?, &call.tensor("input2")?)?;
    EmbeddingBag => |layer, call| {
        let (indices, offsets) = (call.tensor("input")?, call.opt::<Tensor>("offsets")?);
        layer.forward_with(&indices, &offsets, &call.opt::<Tensor>("per_sample_weights")?)?
    };
    RnnCell | GruCell | LstmCell => |layer, call| layer.forward(&call.tensor("input")?, call.opt("hx")?.as_ref())?;
    Rnn | Gru | Lstm => |layer, call| {
        let (x, state) = (call.tensor("input")?, call.opt("hx")?);
        let (outputs, state) = match call.opt("lengths")? {
            Some(lengths) => layer.forward_with_lengths(&x, state.as_ref(), &lengths)?,
            None => layer.forward(&x, state.as_ref())?,
        };
        Value::List(vec![outputs.into(), state.into()])
    };
    MultiheadAttention => |layer, call| attend(layer, call)?;
    TransformerEncoderLayer => |layer, call| {
        let x = call.tensor("src")?;
        let masks = mask(call, Masks::new(), "src_mask", Masks::attn_mask)?;
        let masks = mask(call, masks, "src_key_padding_mask", Masks::key_padding_mask)?;
        layer.forward_with(&x, &call.set(masks, "is_causal", Masks::is_causal)?)?
    };
    TransformerDecoderLayer => |layer, call| {
        let (target, memory) = (call.tensor("tgt")?, call.tensor("memory")?);
        let own = mask(call, Masks::new(), "tgt_mask", Masks::attn_mask)?;
        let other = mask(call, Masks::new(), "memory_mask", Masks::attn_mask)?;
        let own = mask(call, own, "tgt_key_padding_mask", Masks::key_padding_mask)?;
        let other = mask(call, other, "memory_key_padding_mask", Masks::key_padding_mask)?;
        let own = call.set(own, "tgt_is_causal", Masks::is_causal)?;
        layer.forward_with(&target, &memory, &own, &call.set(other, "memory_is_causal", Masks::is_causal)?)?
    };
    Transformer => |layer, call| {
        let (source, target) = (call.tensor("src")?, call.tensor("tgt")?);
        let mut masks = [Masks::new(), Masks::new(), Masks::new()];
        for suffix in ["mask", "key_padding_mask", "is_causal"] {
            for (masks, part) in masks.iter_mut().zip(["src", "tgt", "memory"]) {
                let name = format!("{part}_{suffix}");
                *masks = match suffix {
                    "mask" => mask(call, masks.clone(), &name, Masks::attn_mask)?,
                    "key_padding_mask" => mask(call, masks.clone(), &name, Masks::key_padding_mask)?,
                    _ => call.set(masks.clone(), &name, Masks::is_causal)?,
                };
            }
        }
        layer.forward_with(&source, &target, &masks[0], &masks[1], &masks[2])?
    };
}

fn mask(call: &mut Call, masks: Masks, name: &str, method: fn(Masks, Tensor) -> Masks) -> Result<Masks> {
    call.set(masks, name, method)
}

fn attend(layer: &nn::MultiheadAttention, call: &mut Call) -> Result {
    let (query, key, value) = (call.tensor("query")?, call.tensor("key")?, call.tensor("value")?);
    let masks = mask(call, Masks::new(), "key_padding_mask", Masks::key_padding_mask)?;
    let need_weights = call.or("need_weights", true)?;
    let masks = mask(call, masks, "attn_mask", Masks::attn_mask)?;
    let average = call.or("average_attn_weights", true)?;
    let masks = call.set(masks, "is_causal", Masks::is_causal)?;
    if !need_weights {
        return Ok(Value::List(vec![layer.forward_with(&query, &key, &value, &masks)?.into(), Value::Null]));
    }
    let (output, weights) = layer.forward_with_weights(&query, &key, &value, &masks)?;
    Ok((output, if average { weights.mean(-3)? } else { weights }).into())
}
