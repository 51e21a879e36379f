//! Finding how the sizes in a trace follow its open dims, by *probing*: tracing again at other sizes, for shapes only.
//!
//! Probes next to the example give a polynomial for each size. Probes along a ladder from 1 to [`LARGEST`] then test
//! them, one dim at a time. A probe that does other ops or has other sizes fixes its dim. One that the function refuses
//! ends the dim's range. A size of 1 broadcasts and is squeezed away, so it may get a trace of its own.

mod fit;

use super::prune::pruned;
use crate::sym_int::SymInt;
use crate::traced::Shaped;
use fit::{Polynomials, describe, same_steps};
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use wengert_core::Result;
use wengert_ops::Tensor;
use wengert_ops::dispatch::OpKind;
use wengert_ops::gradients::enable_grad;
use wengert_ops::modes::shape_only::{dataless, skipping_large_ops};
use wengert_ops::modes::trace::{Guide, Trace, record};

/// The greatest size of an open dim.
pub(crate) const LARGEST: usize = u32::MAX as usize;

/// Above this size, counts overflow 32-bit types and ops widen theirs. So a probe that differs there only ends the
/// range.
const HUGE: usize = 1 << 24;

/// The sizes that test the polynomials. They are dense where remainders and thresholds are common.
const LADDER: [usize; 23] =
    [2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 31, 64, 100, 127, 256, 1000, 4099, 65_536, 1_048_583, HUGE, 1 << 31, LARGEST];

/// How many dims may each have a trace for a size of 1 at once. There are up to `dims^MOST_ONES` such traces.
const MOST_ONES: usize = 3;

pub(crate) type Function<'a> = dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>> + 'a;

/// A dim that is asked to be open.
pub(crate) struct OpenDim {
    pub name: String,
    /// Its size in the examples.
    pub size: usize,
    /// Each input that has it, with its position there.
    pub places: Vec<(usize, usize)>,
}

/// A trace with symbolic sizes.
pub(crate) struct Fitted {
    pub trace: Trace,
    /// The sizes of each step.
    pub sizes: Vec<Vec<SymInt>>,
    pub shapes: Vec<Shaped>,
    /// One for each dim that is open.
    pub limits: Vec<Limits>,
}

/// The fields are those of a [`Range`](crate::program::Range).
pub(crate) struct Limits {
    pub dim: usize,
    pub least: (usize, String),
    pub most: (usize, String),
    pub at_one: Option<Fitted>,
}

/// Traces `function`, with as many of `dims` open as it allows. For each of the others it says why it is fixed.
pub(crate) fn trace(function: &mut Function, examples: &[Tensor], dims: &[OpenDim]) -> Result<(Fitted, Vec<String>)> {
    let trace = record(function, examples, Guide::default())?;
    // An error that a GPU met belongs to this run.
    let devices: HashSet<_> = trace.values.iter().map(|value| value.spec.device).collect();
    devices.into_iter().try_for_each(|device| device.synchronize())?;
    // The bound on the calls of one probe stops a loop over a huge dim.
    let guide = Guide { most_steps: Some(4 * trace.steps.len() + 1000), choices: trace.choices.clone() };
    let mut prober = Prober { function, examples, dims, guide };
    let trace = pruned(trace, examples.len());

    let (point, mut fixed): (Vec<_>, _) = (dims.iter().map(|dim| dim.size).collect(), Vec::new());
    let mut open: Vec<_> = (0..dims.len()).collect();
    let custom = trace.steps.iter().find(|step| matches!(step.kind, OpKind::Custom));
    while let Some(&first) = open.first() {
        let outcome = match custom {
            Some(step) => {
                Err((first, format!("{} is a custom function, whose fields may depend on it", describe(step))))
            }
            None => prober.fit(&trace, &point, &open, 0),
        };
        match outcome {
            Ok(fitted) => return Ok((fitted, fixed)),
            Err((dim, why)) => {
                open.retain(|&other| other != dim);
                fixed.push(format!("`{}` has a fixed size, because {why}", dims[dim].name));
            }
        }
    }
    Ok((Fitted::fixed(trace), fixed))
}

impl Fitted {
    fn fixed(trace: Trace) -> Self {
        let (sizes, shapes) = Polynomials::constant(&trace).split(&trace);
        Self { trace, sizes, shapes, limits: Vec::new() }
    }
}

/// A dim that cannot be open, and why.
type Stuck = (usize, String);

/// What a probe shows that does not agree.
enum Misfit {
    /// The function gave an error.
    Refused(String),
    /// The function did something that the fitted trace does not.
    Differs(String),
}

/// `point` with another `size` for one dim.
fn with(point: &[usize], dim: usize, size: usize) -> Vec<usize> {
    let mut point = point.to_vec();
    point[dim] = size;
    point
}

/// All the ways to add up to `degree` to the `open` ones among `count` dims, in the order of their sums.
fn offsets(count: usize, open: &[usize], degree: usize) -> Vec<Vec<usize>> {
    let mut all = vec![vec![0; count]];
    for &dim in open {
        let more = |offsets: &Vec<usize>| {
            Vec::from_iter((0..=degree - offsets.iter().sum::<usize>()).map(|by| with(offsets, dim, by)))
        };
        all = all.iter().flat_map(more).collect();
    }
    all.sort_by_key(|offsets| offsets.iter().sum::<usize>());
    all
}

struct Prober<'a, 'b> {
    function: &'a mut Function<'b>,
    examples: &'a [Tensor],
    dims: &'a [OpenDim],
    guide: Guide,
}

impl Prober<'_, '_> {
    /// The trace for these sizes of the dims, or what the function refused them with. A panic counts as a refusal,
    /// since operators and `assert!` refuse so.
    fn probe(&mut self, point: &[usize]) -> Result<Trace, String> {
        let mut specs: Vec<_> = self.examples.iter().map(wengert_ops::raw::spec).collect();
        for (dim, &size) in self.dims.iter().zip(point) {
            dim.places.iter().for_each(|&(input, position)| specs[input].shape[position] = size);
        }
        let like = |(spec, example): (_, &Tensor)| {
            dataless(spec).map(|x| if example.requires_grad() { x.with_grad() } else { x })
        };
        let run = || {
            let inputs = specs.iter().zip(self.examples).map(like).collect::<Result<Vec<_>>>()?;
            skipping_large_ops(|| record(self.function, &inputs, self.guide.clone()))
        };
        match catch_unwind(AssertUnwindSafe(|| enable_grad(run))) {
            Ok(trace) => trace.map(|trace| pruned(trace, specs.len())).map_err(|error| error.to_string()),
            Err(_) => Err("the function panics".into()),
        }
    }

    fn at(&self, dim: usize, point: &[usize]) -> String {
        format!("`{}` = {}", self.dims[dim].name, point[dim])
    }

    /// The trace at `point`, which differs from earlier probes in `dim`, if it has the steps of `model`.
    fn probe_like(&mut self, model: &Trace, dim: usize, point: &[usize]) -> Result<Trace, Misfit> {
        let at = self.at(dim, point);
        let trace = self.probe(point).map_err(|error| Misfit::Refused(format!("{at} is refused ({error})")))?;
        same_steps(model, &trace).map_err(|why| Misfit::Differs(format!("{why} for {at}")))?;
        Ok(trace)
    }

    fn test(
        &mut self,
        (model, polynomials): (&Trace, &Polynomials),
        dim: usize,
        point: &[usize],
    ) -> Result<(), Misfit> {
        let trace = self.probe_like(model, dim, point)?;
        polynomials.check(&trace, point).map_err(Misfit::Differs)
    }

    /// A trace with the `open` dims symbolic that agrees with `example`, which was taken at `point`. In `point`, `ones`
    /// other dims have been set to 1.
    fn fit(&mut self, example: &Trace, point: &[usize], open: &[usize], ones: usize) -> Result<Fitted, Stuck> {
        let degree = (open.len() + 1).min(4);
        let base = self.base(point, open, degree);
        let trace = self
            .probe(&base)
            .map_err(|error| (open[0], format!("{} is refused ({error})", self.at(open[0], &base))))?;
        let mut polynomials = Polynomials::constant(&trace);
        for offsets in &offsets(point.len(), open, degree)[1..] {
            let dim = offsets.iter().rposition(|&offset| offset > 0).expect("only the first has none");
            let near: Vec<_> = base.iter().zip(offsets).map(|(base, offset)| base + offset).collect();
            let probe = self
                .probe_like(&trace, dim, &near)
                .map_err(|(Misfit::Refused(why) | Misfit::Differs(why))| (dim, why))?;
            polynomials.include(&probe, &base, offsets).map_err(|why| (dim, why))?;
        }
        let model = (&trace, &polynomials);
        let mut limits =
            open.iter().map(|&dim| self.limits(model, &base, dim, degree)).collect::<Result<Vec<_>, _>>()?;
        if let [.., _, last] = *open {
            for first in [37, 1031] {
                let mut apart = base.clone();
                limits.iter().for_each(|it| apart[it.dim] = (first + 6 * it.dim).clamp(it.least.0, it.most.0));
                if let Err(Misfit::Differs(why)) = self.test(model, last, &apart) {
                    return Err((last, why));
                }
            }
        }
        for limits in &mut limits {
            self.settle_one(model, (&base, open, ones), limits);
            if point[limits.dim] < limits.least.0 && limits.at_one.is_none() {
                return Err((limits.dim, limits.least.1.clone()));
            }
        }
        // An example of size 1 is held to its own trace, further down.
        if limits.iter().all(|limits| point[limits.dim] >= limits.least.0) {
            let agrees = same_steps(example, &trace).and_then(|()| polynomials.check(example, point));
            agrees.map_err(|why| (open[0], format!("{why} when it runs again for shapes only")))?;
        }
        let (sizes, shapes) = polynomials.split(&trace);
        Ok(Fitted { trace, sizes, shapes, limits })
    }

    /// The sizes from which to probe upward: those of `point`, but above 1, and far enough below any that is refused.
    fn base(&mut self, point: &[usize], open: &[usize], degree: usize) -> Vec<usize> {
        let mut base = point.to_vec();
        open.iter().for_each(|&dim| base[dim] = base[dim].max(2));
        for &dim in open {
            let mut sizes = base[dim].saturating_sub(degree).max(2) + degree..=base[dim] + degree;
            let Some(top) = sizes.rfind(|&top| self.probe(&with(&base, dim, top)).is_ok()) else { continue };
            base[dim] = top - degree;
        }
        base
    }

    /// The range of `dim` from 2 up in which `model` holds, given that it holds from `base` to `degree` more.
    fn limits(
        &mut self,
        model: (&Trace, &Polynomials),
        base: &[usize],
        dim: usize,
        degree: usize,
    ) -> Result<Limits, Stuck> {
        let (below, above) = (
            LADDER.iter().rev().filter(|&&size| size < base[dim]),
            LADDER.iter().filter(|&&size| size > base[dim] + degree),
        );
        let mut climb = |mut good: usize, sizes: &mut dyn Iterator<Item = &usize>| {
            let mut test = |size| match self.test(model, dim, &with(base, dim, size)) {
                Ok(()) => Ok(None),
                Err(Misfit::Differs(why)) if size <= HUGE => Err((dim, why)),
                Err(Misfit::Refused(why) | Misfit::Differs(why)) => Ok(Some(why)),
            };
            for &size in sizes {
                let Some(why) = test(size)? else {
                    good = size;
                    continue;
                };
                // Bisect, to the exact size unless it is so large that a few percent make no difference.
                let mut bad = (size, why);
                while bad.0.abs_diff(good) > if good > HUGE { good / 16 } else { 1 } {
                    let middle = good.midpoint(bad.0);
                    match test(middle)? {
                        Some(why) => bad = (middle, why),
                        None => good = middle,
                    }
                }
                return Ok((good, bad.1));
            }
            Ok((good, "no larger size was probed".into()))
        };
        let least = climb(base[dim], &mut { below })?;
        Ok(Limits { dim, least, most: climb(base[dim] + degree, &mut { above })?, at_one: None })
    }

    /// Extends `limits` to a size of 1 if `model` holds there, or else gives that size a trace of its own if it can.
    fn settle_one(
        &mut self,
        model: (&Trace, &Polynomials),
        (base, open, ones): (&[usize], &[usize], usize),
        limits: &mut Limits,
    ) {
        let (dim, point) = (limits.dim, with(base, limits.dim, 1));
        let why = match self.test(model, dim, &point) {
            Ok(()) if limits.least.0 == 2 => return limits.least.0 = 1,
            Ok(()) => None,
            Err(Misfit::Refused(why) | Misfit::Differs(why)) => Some(why),
        };
        limits.least.1 = why.filter(|_| limits.least.0 == 2).unwrap_or_else(|| limits.least.1.clone());
        let Some(trace) = (ones < MOST_ONES).then(|| self.probe(&point).ok()).flatten() else { return };
        let is_held = |(_, tensor): &(usize, Tensor)| model.0.captured.iter().any(|(_, held)| held.is(tensor));
        let others: Vec<_> = open.iter().copied().filter(|&other| other != dim).collect();
        if trace.captured.iter().all(is_held) && trace.outputs.len() == model.0.outputs.len() {
            limits.at_one = if others.is_empty() {
                Some(Fitted::fixed(trace))
            } else {
                self.fit(&trace, &point, &others, ones + 1).ok()
            };
        }
    }
}
