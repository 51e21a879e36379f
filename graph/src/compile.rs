//! `compile`: tracing a function once for each kind of arguments, and running an optimised program in its place.
//!
//! A trace of the function and its backward pass is `lower`ed to an `ir` without views or writes. The `passes` rewrite
//! that and fuse it, and `execute` runs the result. A `specialization` holds the programs for one kind of arguments.

mod backward;
mod build;
mod display;
mod evaluate;
mod execute;
mod ir;
mod lower;
mod passes;
mod specialization;
mod storages;

use parking_lot::Mutex;
use specialization::{Guards, Specialization};
use std::fmt::{self, Display};
use std::sync::Arc;
use wengert_core::{DType, Device, Result, Spec, bail};
use wengert_ops::modes::trace::{self, Refusal};
use wengert_ops::raw::{self, Flat, GradMode};
use wengert_ops::{Tensor, Tree, autocast_dtype};

/// How many programs a compiled function keeps.
const MOST_PROGRAMS: usize = 16;

/// Compiles `function` into fused kernels, which compute the same results faster.
///
/// The first [`call`](Compiled::call) traces `function`. Later calls with arguments of the same shapes, dtypes and
/// devices run the compiled program instead, so **the Rust values that `function` captures are fixed at trace time**,
/// and its Rust side effects are not repeated. Captured tensors are read again in each call; gradients and in-place
/// writes still reach them.
///
/// If `function` cannot be compiled, for example because it reads a tensor's value into Rust, each call runs it
/// eagerly. Printing the compiled function shows its kernels, or why it runs eagerly.
///
/// ```
/// # use wengert::prelude::*;
/// let weight = Tensor::new([1.0, 2.0]).with_grad();
/// let loss = wengert::compile(|x: &Tensor| x.mul(&weight)?.square()?.sum(..));
/// loss.call(&Tensor::new([3.0, 1.0]))?.backward()?;
/// assert_eq!(weight.grad(), Some(Tensor::new([18.0, 4.0])));
/// assert!(loss.to_string().contains("fused(Mul, Square, Sum)"));
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "jit")]
pub fn compile<F, I, O>(function: F) -> Compiled<F, I, O>
where
    F: Fn(&I) -> Result<O>,
    I: Tree,
    O: Tree,
{
    Compiled { function, entries: Mutex::default() }
}

/// A function that [`compile`] has made. Threads can share it.
pub struct Compiled<F, I, O> {
    function: F,
    /// The most recently used comes last.
    entries: Mutex<Vec<Arc<Entry<I, O>>>>,
}

/// All that a trace may depend on in the arguments and in the thread's state.
#[derive(PartialEq)]
struct Signature {
    /// Each tensor's spec, and whether it is tracked.
    tensors: Vec<(Spec, bool)>,
    structure: String,
    grad_mode: GradMode,
    autocast: Option<DType>,
}

/// An entry, and the tensors that its function captured.
type WithCaptured<E> = (E, Vec<Tensor>);

struct Entry<I, O> {
    signature: Signature,
    /// The signature names the closures in these by address, so they are kept from being freed.
    _arguments: Flat<I>,
    guards: Guards,
    /// The program and the tree of its results, or why the function runs eagerly.
    program: Result<(Specialization, Flat<O>), String>,
}

impl<F, I, O> Compiled<F, I, O>
where
    F: Fn(&I) -> Result<O>,
    I: Tree,
    O: Tree,
{
    /// Calls the function on `input`.
    ///
    /// Returns an error if the function keeps a tensor that it was given or computed, for example by pushing it onto a
    /// list, because later calls would not repeat that side effect.
    #[track_caller]
    pub fn call(&self, input: &I) -> Result<O> {
        if !trace::can_replay() {
            return (self.function)(input);
        }
        let arguments = Flat::of(input);
        let signature = Signature {
            tensors: arguments.tensors.iter().map(|tensor| (raw::spec(tensor), tensor.requires_grad())).collect(),
            structure: arguments.structure(),
            grad_mode: raw::grad_mode(),
            autocast: autocast_dtype(),
        };
        let (entry, captured) = match self.find(&signature) {
            Some(found) => found,
            None => match self.trace(signature, &arguments)? {
                (entry, captured) if entry.program.is_ok() => (self.keep(entry), captured),
                // A failure of the function itself says nothing about whether it can be compiled.
                (entry, _) => return (self.function)(input).inspect(|_| drop(self.keep(entry))),
            },
        };
        let sources = [arguments.tensors, captured].concat();
        match &entry.program {
            Ok((program, results)) if program.suits(&sources) => Ok(results.rebuild(&program.run(&sources)?)),
            _ => (self.function)(input),
        }
    }

    /// The entry for `signature` whose guards hold.
    fn find(&self, signature: &Signature) -> Option<WithCaptured<Arc<Entry<I, O>>>> {
        let mut entries = self.entries.lock();
        let mut candidates = entries.iter().enumerate().rev().filter(|(_, entry)| entry.signature == *signature);
        let (position, captured) = candidates.find_map(|(position, entry)| Some((position, entry.guards.check()?)))?;
        entries[position..].rotate_left(1);
        Some((entries.last()?.clone(), captured))
    }

    fn keep(&self, entry: Entry<I, O>) -> Arc<Entry<I, O>> {
        let (entry, mut entries) = (Arc::new(entry), self.entries.lock());
        if entries.len() == MOST_PROGRAMS {
            entries.remove(0);
        }
        entries.push(entry.clone());
        entry
    }

    fn trace(&self, signature: Signature, arguments: &Flat<I>) -> Result<WithCaptured<Entry<I, O>>> {
        let entry = |signature, guards, program| Entry { signature, _arguments: arguments.emptied(), guards, program };
        let eager =
            |signature, reason: &str| Ok((entry(signature, Guards::default(), Err(reason.to_owned())), Vec::new()));
        if signature.structure.contains(raw::UNDESCRIBED) {
            return eager(
                signature,
                "a module among its arguments has a `#[module(skip)]` field, which may differ; capture the module instead",
            );
        }
        if arguments.tensors.iter().any(|tensor| tensor.device() == Device::Meta) {
            return eager(signature, lower::NO_DATA);
        }
        let mut results = None;
        let mut function = |tensors: &[Tensor]| {
            let flat = Flat::of(&(self.function)(&arguments.rebuild(tensors))?);
            results = Some(flat.emptied());
            Ok(flat.tensors)
        };
        let mut record = || trace::record_joint(&mut function, &arguments.tensors);
        let joint = match record()
            .or_else(|refusal| if let Refusal::KeepsConstant = refusal { record() } else { Err(refusal) })
        {
            Ok(joint) => joint,
            Err(Refusal::Untraceable(cause)) => return eager(signature, &cause.to_string()),
            Err(Refusal::KeepsConstant) => return eager(signature, "it keeps a new tensor in each call"),
            Err(Refusal::KeepsTensor) => bail!(
                Value,
                "compile: the function kept a tensor that it was given or computed, which later calls would not do \
                 again; return that tensor, or write it into one that exists with `copy_`"
            ),
        };
        let captured = Vec::from_iter(joint.trace.captured.iter().map(|(_, tensor)| tensor.clone()));
        let (guards, sources) = (Guards::new(&joint.trace), [&arguments.tensors[..], &captured].concat());
        let program = raw::without_modes(|| Specialization::new(joint, &sources)).map_err(|cause| cause.to_string());
        let program = program.map(|program| (program, results.expect("the function has returned")));
        Ok((entry(signature, guards, program), captured))
    }
}

/// Lists the kernels of each cached program, least recently used first.
impl<F, I, O> Display for Compiled<F, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entries = self.entries.lock().clone();
        if entries.is_empty() {
            return writeln!(f, "not traced yet");
        }
        entries.iter().try_for_each(|entry| {
            let specs = entry.signature.tensors.iter().map(|(spec, _)| format!("{}{:?}", spec.dtype, spec.shape()));
            writeln!(f, "for ({}):", Vec::from_iter(specs).join(", "))?;
            match &entry.program {
                Ok((program, _)) => program.fmt(f),
                Err(reason) => writeln!(f, "  runs eagerly: {reason}"),
            }
        })
    }
}

impl<F, I, O> fmt::Debug for Compiled<F, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}
