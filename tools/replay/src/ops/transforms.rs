//! Transforms of functions.

use super::family;
use crate::call::{Call, Failure, Result};
use crate::value::{FromValue, Value};
use crate::{Step, wire};
use serde::Deserialize;
use serde_json::Value as Json;
use std::cell::Cell;
use wengert::autograd::{jvp, vjp};
use wengert::prelude::*;

/// A closure from a list of tensors to a list of tensors.
#[derive(Clone, Deserialize)]
pub struct Function {
    steps: Vec<Step>,
    outputs: Vec<Json>,
    /// The values of the steps before the one that takes it.
    #[serde(skip)]
    captured: Vec<Value>,
}

impl Function {
    pub fn new(body: &Json, captured: &[Value]) -> Result<Self> {
        let function = Self::deserialize(body).map_err(|error| Failure::Unsupported(error.to_string()))?;
        Ok(Self { captured: captured.to_vec(), ..function })
    }

    fn call(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let values = self.captured.iter().cloned().chain(arguments.iter().cloned().map(Value::Tensor)).collect();
        let values = crate::run_all(&self.steps, values).map_err(Failure::Unsupported)?;
        let output =
            |output| Tensor::from_value(wire::decode(output, &values)?).ok_or(Failure::RuledOut("no tensor".into()));
        self.outputs.iter().map(output).collect()
    }
}

type Closure<'a> = &'a dyn Fn(&Vec<Tensor>) -> wengert::Result<Vec<Tensor>>;

/// Gives `transform` the call's function, its inputs and its third argument, which is called `name`.
fn transformed<A: FromValue>(
    call: &mut Call,
    name: &str,
    transform: impl FnOnce(Closure, &Vec<Tensor>, A) -> wengert::Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let (function, inputs, argument) = (call.get("function")?, call.get("inputs")?, call.get(name)?);
    with_closure(function, |closure| transform(closure, &inputs, argument))
}

/// Gives `body` the `function` as a closure.
fn with_closure<T>(function: Function, body: impl FnOnce(Closure) -> wengert::Result<T>) -> Result<T> {
    let failure = Cell::new(None);
    let closure = |arguments: &Vec<Tensor>| {
        function.call(arguments).map_err(|own| {
            failure.set(Some(own));
            Error::new(wengert::ErrorKind::Other, "a step failed")
        })
    };
    body(&closure).map_err(|error| failure.take().unwrap_or(error.into()))
}

family! { |call|
    "func.vjp" => transformed(call, "cotangents", |function, inputs, cotangents| Ok(vjp(function, inputs, &cotangents)?.1)),
    "func.jvp" => transformed(call, "tangents", |function, inputs, tangents| Ok(jvp(function, inputs, &tangents)?.1)),
    "func.compile" => {
        let (function, calls): (_, Vec<Vec<Tensor>>) = (call.get("function")?, call.get("calls")?);
        with_closure(function, |function| {
            let compiled = wengert::compile(function);
            calls.iter().map(|inputs| compiled.call(inputs).map(Value::from)).collect::<wengert::Result<_>>().map(Value::List)
        })
    },
    "func.vmap" => transformed(call, "in_dims", |function, inputs, dims: Vec<Value>| {
        // A sample is a copy here, whereas writes to the argument of `vmap` reach its input.
        let dims = Vec::from_iter(dims.into_iter().map(i64::from_value));
        let copy = |(x, dim): (&Tensor, &Option<i64>)| if dim.is_some() { x.copy() } else { Ok(x.clone()) };
        let inputs = inputs.iter().zip(&dims).map(copy).collect::<wengert::Result<Vec<_>>>()?;
        wengert::vmap_with(function, &inputs, VmapOptions::new().in_dims(dims))
    }),
}
