//! Every op is called with arbitrary arguments. It may give a result or an error, but it may not panic, abort or hang,
//! and a call that is refused must leave its tensors as they were. Backward runs wherever a result is tracked.
//!
//! `rows` gives arbitrary tensors to the rows of the op table. An op that takes anything else also has a line in `ops`.
//!
//! | In the environment | Does |
//! |---|---|
//! | `WENGERT_TEST_TRIES=5000` | tries each call with that many seeds |
//! | `WENGERT_TEST_SEED=17` | starts from that seed |
//! | `ROW=sum` | tries only the calls whose names start so |
//! | `WENGERT_TEST_ECHO=1` | prints each call: with `--nocapture`, the last is the one that aborts or hangs |

mod layers;
mod ops;
mod rows;
mod sampler;

use crate::heap;
use crate::support::panic_message;
use sampler::ArgSampler;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use wengert::Unique;
use wengert::prelude::*;

/// The most bytes that one allocation gets, so that a size such as `1 << 31` is refused on any machine, not filled.
const MEMORY: usize = 32 << 20;

/// A view with more elements than this is legal, but takes too long to read.
const READABLE: usize = 1 << 16;

/// What a call can return.
trait Outputs: Sized {
    fn tensors(self) -> Vec<Tensor> {
        Vec::new()
    }
}

macro_rules! outputs {
    ($($type:ty $(=> |$value:ident| $tensors:expr)?;)*) => {$(
        impl Outputs for $type {
            $(fn tensors(self) -> Vec<Tensor> {
                let $value = self;
                $tensors
            })?
        }
    )*};
}

outputs! {
    (); bool; usize;
    Tensor => |tensor| vec![tensor];
    (Tensor, Tensor) => |pair| vec![pair.0, pair.1];
    (Tensor, Tensor, Tensor) => |triple| vec![triple.0, triple.1, triple.2];
    [Tensor; 3] => |array| array.into();
    Vec<Tensor> => |list| list;
    Unique => |unique| vec![unique.values, unique.inverse, unique.counts];
}

type Body = Box<dyn Fn(&ArgSampler) -> Result<Vec<Tensor>>>;

/// A call that draws its arguments.
struct Call {
    name: String,
    body: Body,
}

fn call<O: Outputs>(name: &str, body: impl Fn(&ArgSampler) -> Result<O> + 'static) -> Call {
    Call { name: name.into(), body: Box::new(move |sampler| body(sampler).map(O::tensors)) }
}

/// Reads `outputs`, and gives their gradients by the leaves of `sampler`.
fn read_and_differentiate(sampler: &ArgSampler, outputs: &[Tensor], create_graph: bool) -> Result<Vec<Tensor>> {
    let readable = outputs.iter().filter(|output| output.numel() <= READABLE);
    let mut roots = readable.map(Tensor::copy).collect::<Result<Vec<_>>>()?;
    roots.retain(Tensor::requires_grad);
    let seeds = roots.iter().map(|root| Ok(sampler.laid_out(root.ones_like()?))).collect::<Result<Vec<_>>>()?;
    grad_with(
        roots,
        sampler.leaves(),
        GradOptions::new().gradients(seeds).allow_unused(true).create_graph(create_graph),
    )
}

impl Call {
    /// Whether the call gave a result, or else what it did wrong.
    fn attempt(&self, sampler: &ArgSampler) -> Result<bool, String> {
        let run = || match autocast(sampler.precision(), || (self.body)(sampler)) {
            Ok(outputs) => {
                if let Ok(gradients) = read_and_differentiate(sampler, &outputs, sampler.chance(0.3)) {
                    read_and_differentiate(sampler, &gradients, false).ok();
                }
                Ok(true)
            }
            Err(error) => match sampler.change() {
                Some(change) => Err(format!("was refused with \"{error}\", but changed a tensor: {change}")),
                None => {
                    sampler.echo(&format!("refused: {error}"));
                    Ok(false)
                }
            },
        };
        let outcome = heap::within(MEMORY, || catch_unwind(AssertUnwindSafe(run)));
        outcome.unwrap_or_else(|payload| Err(format!("panicked: {}", panic_message(payload))))
    }
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}

/// Tries each call with `tries` seeds, and fails with the first fault of each.
fn survive(mut calls: Vec<Call>, tries: u64) {
    let (first, tries) = (setting("WENGERT_TEST_SEED").unwrap_or(0), setting("WENGERT_TEST_TRIES").unwrap_or(tries));
    let (only, echoes) = (setting("ROW").unwrap_or(String::new()), setting::<String>("WENGERT_TEST_ECHO").is_some());
    calls.retain(|call| call.name.starts_with(&only));
    let (mut faults, mut results) = (BTreeMap::new(), 0);
    for seed in first..first + tries {
        for call in &calls {
            let sampler = ArgSampler::new(&call.name, seed, echoes);
            match call.attempt(&sampler) {
                Ok(gave_a_result) => results += u64::from(gave_a_result),
                Err(fault) => {
                    sampler.echo(&fault);
                    faults.entry(&call.name).or_insert_with(|| format!("{sampler}\n  {fault}"));
                }
            }
        }
    }
    let faults: Vec<_> = faults.into_values().collect();
    assert!(faults.is_empty(), "{} of {} calls failed:\n{}", faults.len(), calls.len(), faults.join("\n"));
    let made = calls.len() as u64 * tries;
    println!("{results} of {made} calls gave a result");
    assert!(!only.is_empty() || results * 6 >= made, "the arguments are too wild to get past the first checks");
}
