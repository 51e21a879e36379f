//! A function as it is compiled for one kind of arguments, and the conditions under which that holds.

use super::backward::Backward;
use super::evaluate::flat;
use super::execute::Executable;
use super::lower::{Lowered, lower};
use super::passes;
use rustc_hash::FxHashSet;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use wengert_core::{Layout, Result, ensure};
use wengert_ops::Tensor;
use wengert_ops::gradients::no_grad;
use wengert_ops::modes::trace::{Joint, Source, Trace, record_replay};
use wengert_ops::raw::{self, WeakTensor};

/// What a trace saw of the world outside its arguments.
#[derive(Default)]
pub struct Guards {
    settings: Vec<(Arc<AtomicU8>, u8)>,
    captured: Vec<(WeakTensor, (bool, bool, usize))>,
}

/// Whether `tensor` is tracked, whether it has hooks, and how many tensors have replaced it in a module.
fn state(tensor: &Tensor) -> (bool, bool, usize) {
    (tensor.requires_grad(), raw::has_hooks(tensor), raw::successors(tensor).len())
}

impl Guards {
    pub fn new(trace: &Trace) -> Self {
        let captured = trace.captured.iter().map(|(_, tensor)| (WeakTensor::new(tensor), state(tensor))).collect();
        Self { settings: trace.settings.clone(), captured }
    }

    /// The captured tensors, if all is as it was.
    pub fn check(&self) -> Option<Vec<Tensor>> {
        self.settings.iter().all(|(setting, then)| setting.load(Relaxed) == *then).then_some(())?;
        self.captured.iter().map(|(tensor, then)| tensor.upgrade().filter(|tensor| state(tensor) == *then)).collect()
    }
}

/// Where one of the function's results comes from.
#[derive(Clone, Copy)]
enum Returned {
    /// It is the source at this position.
    Source(usize),
    /// It is the earlier result at this position.
    Repeated(usize),
    Tracked,
    Untracked,
}

/// The programs of one trace. Its *sources* are the function's arguments and then the tensors that it captures.
pub struct Specialization {
    /// It gives the results, the new values of the written sources, and what backward needs.
    forward: Executable,
    backward: Option<Arc<Backward>>,
    /// How the program reads each source.
    layouts: Vec<Layout>,
    returned: Vec<Returned>,
    written: Vec<usize>,
    reads_strides: bool,
    /// Whether the function takes gradients, which then depend on the histories of the sources.
    differentiates: bool,
}

impl Specialization {
    /// Compiles `joint`, or says why it cannot be.
    pub fn new(joint: Joint, sources: &[Tensor]) -> Result<Self> {
        let trace = &joint.trace;
        let arguments = 0..sources.len() - trace.captured.len();
        let values = Vec::from_iter(arguments.chain(trace.captured.iter().map(|&(value, _)| value)));
        let layouts = Vec::from_iter(sources.iter().map(|source| raw::array(source).layout().to_dense()));
        let returned = returned(&joint, &values)?;
        let Lowered { program, written, cotangents } = lower(&joint, &values, &layouts)?;
        let (forward, backward) =
            passes::partition(&passes::simplify(program), returned.len() + written.len(), cotangents.len());
        let (reads_strides, differentiates) =
            (trace.reads_strides, trace.steps[..joint.forward_steps].iter().any(|it| it.in_backward));
        let backward = (!cotangents.is_empty())
            .then(|| Arc::new(Backward::new(backward, cotangents, joint, values, written.clone())));
        let forward = Executable::new(passes::finish(forward))?;
        Ok(Self { forward, backward, layouts, returned, written, reads_strides, differentiates })
    }

    /// Whether the program does with `sources` what the function would. The trace saw arguments that were contiguous,
    /// shared no memory, and had independent histories without hooks.
    pub fn suits(&self, sources: &[Tensor]) -> bool {
        let is_alone = |&written: &usize| {
            let shares = |other: &&Tensor| raw::storage_id(other) == raw::storage_id(&sources[written]);
            sources.iter().filter(shares).count() == 1 && !raw::layout(&sources[written]).overlaps_itself()
        };
        let are_independent = || {
            let (tracked, mut seen) = (sources.iter().filter(|source| source.requires_grad()), FxHashSet::default());
            tracked.clone().count() == 1
                || tracked.into_iter().all(|it| it.is_leaf() && seen.insert(raw::storage_id(it)))
        };
        self.written.iter().all(is_alone)
            && (!self.reads_strides || sources.iter().all(raw::is_fresh))
            && (!self.differentiates || (are_independent() && !sources.iter().any(raw::has_hooks)))
    }

    /// The function's results.
    #[track_caller]
    pub fn run(&self, sources: &[Tensor]) -> Result<Vec<Tensor>> {
        let _reserved = raw::reserve(self.written.iter().map(|&position| &sources[position]).collect());
        let source = Source::read(sources);
        let inputs =
            source.arrays.iter().zip(&self.layouts).map(|(array, layout)| flat(array.clone(), layout).map(Some));
        let inputs = inputs.collect::<Result<_>>()?;
        let mut arrays = raw::without_modes(|| self.forward.run(inputs))?;
        let saved = arrays.split_off(self.returned.len() + self.written.len());
        let new_values = arrays.split_off(self.returned.len());

        let tracked = arrays.iter().zip(&self.returned).filter(|(_, how)| matches!(how, Returned::Tracked));
        let tracked = match &self.backward {
            Some(backward) => {
                record_replay(backward.clone(), source, saved, tracked.map(|(it, _)| it.clone()).collect())?
            }
            None => {
                drop(source);
                Vec::new()
            }
        };
        let (mut tracked, mut results) = (tracked.into_iter(), Vec::<Tensor>::new());
        for (array, how) in arrays.into_iter().zip(&self.returned) {
            results.push(match *how {
                Returned::Source(position) => sources[position].clone(),
                Returned::Repeated(position) => results[position].clone(),
                Returned::Tracked => tracked.next().expect("the node has each tracked result"),
                Returned::Untracked => raw::contiguous_tensor(array)?,
            });
        }
        raw::unshare(self.written.iter().map(|&position| &sources[position]))?;
        for (&position, values) in self.written.iter().zip(new_values) {
            no_grad(|| sources[position].copy_(raw::tensor(values)))?;
        }
        Ok(results)
    }
}

/// Where each result of `joint` comes from, given the values that are its `sources`.
fn returned(joint: &Joint, sources: &[usize]) -> Result<Vec<Returned>> {
    let (trace, results) = (&joint.trace, &joint.trace.outputs[..joint.is_tracked.len()]);
    let mut storages = FxHashSet::from_iter(sources.iter().map(|&source| trace.values[source].storage));
    let how = |(position, result): (usize, &usize)| {
        let among = |values: &[usize]| values.iter().position(|value| value == result);
        if let Some(known) =
            among(sources).map(Returned::Source).or_else(|| among(&results[..position]).map(Returned::Repeated))
        {
            return Ok(known);
        }
        let is_apart = storages.insert(trace.values[*result].storage);
        ensure!(is_apart, Value, "a result shares memory with another, with an argument or with a captured tensor");
        Ok(if joint.is_tracked[position] { Returned::Tracked } else { Returned::Untracked })
    };
    results.iter().enumerate().map(how).collect()
}

impl Display for Specialization {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "  forward:\n{}", self.forward.program)?;
        self.backward.iter().try_for_each(|backward| write!(f, "  backward:\n{backward}"))
    }
}
