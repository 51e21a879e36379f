//! Runs small programs, written in PyTorch's names, through Wengert's public API.
//!
//! It reads one JSON request a line, `{"steps": […], "fetch": […]}`, and writes one reply a line. An argument
//! that it does not know is reported, never ignored.
//!
//! Mostly it translates names and arguments. Where PyTorch has a keyword for which a Wengert user writes a second call,
//! it makes that call: `to` for `dtype=` and `out_int32=`, `logical_not` for `invert=`, `view_as_real` for
//! `return_complex=False`, and a cast for the `uint8` results of `all` and `any`. Those cases test both calls together.
//!
//! Arguments that Wengert's types cannot express, such as a negative size, never reach the library. Their error starts
//! with `replay:`, to tell it from the library's.

mod call;
mod ops;
mod value;
mod wire;

use call::{Call, Failure};
use clap::Parser;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::io::{BufRead, Write};
use std::sync::LazyLock;
use value::Value;
use wengert::Device;

#[derive(Parser)]
struct Arguments {
    /// Where tensors and layers are made.
    #[arg(long, default_value = "cpu")]
    device: Device,
}

static DEVICE: LazyLock<Device> = LazyLock::new(|| Arguments::parse().device);

#[derive(Deserialize)]
struct Request {
    steps: Vec<Step>,
    fetch: Vec<Json>,
}

#[derive(Clone, Deserialize)]
struct Step {
    op: String,
    #[serde(default)]
    args: Vec<Json>,
    #[serde(default)]
    kwargs: serde_json::Map<String, Json>,
    #[serde(default)]
    no_grad: bool,
}

fn run(step: &Step, values: &mut [Value]) -> Result<Value, Failure> {
    let positional = step.args.iter().map(|arg| wire::decode(arg, values)).collect::<Result<_, _>>()?;
    let keywords = step.kwargs.iter().map(|(name, arg)| Ok((name.clone(), wire::decode(arg, values)?)));
    let mut call = Call::new(&step.op, positional, keywords.collect::<Result<_, Failure>>()?);
    let result = if step.no_grad { wengert::no_grad(|| ops::run(&mut call)) } else { ops::run(&mut call) };
    // On a GPU, the error of a step would otherwise surface in a later one.
    let result = DEVICE.synchronize().map_err(Failure::from).and(result)?;
    call.check_all_used()?;
    // An `_into` op may leave another handle in its `out`, and later steps see that one.
    if let Some(out) = step.kwargs.get("out").and_then(|out| values.get_mut(out["ref"].as_u64()? as usize)) {
        *out = result.clone();
    }
    Ok(result)
}

/// `values` followed by those of `steps`, or what they need that is not supported.
fn run_all(steps: &[Step], mut values: Vec<Value>) -> Result<Vec<Value>, String> {
    for step in steps {
        let value = run(step, &mut values).or_else(Failure::into_value)?;
        values.push(value);
    }
    Ok(values)
}

/// The values that the request fetches, or what it needs that is not supported.
fn answer(request: &Request) -> Result<Json, String> {
    let values = run_all(&request.steps, Vec::new())?;
    let fetch = |arg| wire::decode(arg, &values).or_else(Failure::into_value).map(|value| wire::encode(&value));
    request.fetch.iter().map(fetch).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(feature = "cuda-emulated")]
    if let Device::Cuda(ordinal) = *DEVICE {
        emulator::install(ordinal, emulator::Hardware::default())?;
    }
    // A missing device would turn every step into an error, which some cases expect.
    wengert::Tensor::zeros((), *DEVICE)?;
    let mut out = std::io::stdout().lock();
    for line in std::io::stdin().lock().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let reply = match std::panic::catch_unwind(|| answer(&request)) {
            Ok(Ok(values)) => json!({ "values": values }),
            Ok(Err(what)) => json!({ "unsupported": what }),
            Err(panic) => {
                json!({ "panic": panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied()) })
            }
        };
        writeln!(out, "{reply}")?;
        out.flush()?;
    }
    Ok(())
}
