//! Finding how the sizes in a trace follow its open dims, by *probing*: tracing again at other sizes, for shapes only.
//!
//! Probes next to the example give a polynomial for each size. Probes along a ladder from 1 to [`LARGEST`] then test
//! them, one dim at a time, and a few more test the dims together. A probe that does other ops or has other sizes fixes
//! its dim. One that the function refuses ends the dim's range. A size of 1 broadcasts and is squeezed away, so it may
//! get a trace of its own.

mod fit;

use super::prune::pruned;
use crate::program::Bound;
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

/// The greatest size of an open dim, unless the user gives one. A function that keeps a Rust value for each item of the
/// dim still fits in memory at this size.
pub(crate) const LARGEST: usize = 1 << 24;

/// The first sizes that test the polynomials. They are dense where remainders and thresholds are common.
const LADDER: [usize; 18] = [2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 31, 64, 100, 127, 256, 500, 1000];

/// The sizes that test the polynomials, up to `most`. Past [`LADDER`] they double, so that a cache which the function
/// grows in a probe stays within twice its size.
fn ladder(most: usize) -> Vec<usize> {
    let doubling = (11..usize::BITS - 1).map(|power| (1 << power) + 3);
    LADDER.into_iter().chain(doubling).take_while(|&size| size < most).chain([most]).collect()
}

/// How many dims may each have a trace for a size of 1 at once. There are up to `dims^MOST_ONES` such traces.
const MOST_ONES: usize = 3;

pub(crate) type Function<'a> = dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>> + 'a;

/// A dim that is asked to be open.
pub(crate) struct OpenDim {
    pub name: String,
    /// Its size in the examples.
    pub size: usize,
    /// The greatest size to probe.
    pub most: usize,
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
    pub example: usize,
    pub least: Bound,
    pub most: Bound,
    pub at_one: Option<Fitted>,
}

/// Traces `function`, with as many of `dims` open as it allows. For each of the others it says why it is fixed.
pub(crate) fn trace(function: &mut Function, examples: &[Tensor], dims: &[OpenDim]) -> Result<(Fitted, Vec<String>)> {
    let trace = record(function, examples, Guide::default())?;
    // An error that a GPU met belongs to this run.
    let devices: HashSet<_> = trace.values.iter().map(|value| value.spec.device).collect();
    devices.into_iter().try_for_each(|device| device.synchronize())?;
    // The bound on the calls of one probe stops a loop over a huge dim.
    let guide =
        Guide { most_steps: Some(4 * trace.steps.len() + 1000), choices: trace.choices.clone(), ..Guide::default() };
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

/// A trace and the polynomials of its sizes, to which probes are held.
#[derive(Clone, Copy)]
struct Model<'a> {
    trace: &'a Trace,
    polynomials: &'a Polynomials,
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

    fn test(&mut self, model: Model, dim: usize, point: &[usize]) -> Result<(), Misfit> {
        let trace = self.probe_like(model.trace, dim, point)?;
        model.polynomials.check(&trace, point).map_err(Misfit::Differs)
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
        let model = Model { trace: &trace, polynomials: &polynomials };
        let mut limits =
            open.iter().map(|&dim| self.limits(model, &base, dim, degree)).collect::<Result<Vec<_>, _>>()?;
        self.test_together(model, &base, &limits)?;
        // The dims at which the model holds for a size of 1 stay 1 here, so that they are also tested together.
        let mut with_ones = base.clone();
        for limits in &mut limits {
            let dim = limits.dim;
            if self.holds_at_one(model, [&base, &with_ones], limits) {
                (limits.least.size, with_ones[dim]) = (1, 1);
            } else if ones < MOST_ONES {
                limits.at_one = self.fit_at_one(model, &with(&base, dim, 1), dim, open, ones);
            }
            if point[dim] < limits.least.size && limits.at_one.is_none() {
                return Err((dim, limits.least.beyond.clone()));
            }
        }
        // An example of size 1 is held to its own trace, further down.
        if limits.iter().all(|limits| point[limits.dim] >= limits.least.size) {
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
            let lowest = base[dim].saturating_sub(degree).max(2) + degree;
            let mut sizes = lowest..=(base[dim] + degree).min(self.dims[dim].most.max(lowest));
            let Some(top) = sizes.rfind(|&top| self.probe(&with(&base, dim, top)).is_ok()) else { continue };
            base[dim] = top - degree;
        }
        base
    }

    /// The range of `dim` from 2 up in which `model` holds, given that it holds from `base` to `degree` more.
    fn limits(&mut self, model: Model, base: &[usize], dim: usize, degree: usize) -> Result<Limits, Stuck> {
        let (top, example, most) = (base[dim] + degree, self.dims[dim].size, self.dims[dim].most);
        let below = ladder(most).into_iter().rev().filter(|&size| size < base[dim]);
        let least = self.climb(model, base, dim, below)?;
        let above = ladder(most).into_iter().filter(|&size| size > top);
        let most = self.climb(model, &with(base, dim, top), dim, above)?;
        Ok(Limits { dim, example, least, most, at_one: None })
    }

    /// The last size of `dim` at which `model` holds, on the way from `start` through `sizes`.
    fn climb(
        &mut self,
        model: Model,
        start: &[usize],
        dim: usize,
        sizes: impl Iterator<Item = usize>,
    ) -> Result<Bound, Stuck> {
        let mut refusal = |size| match self.test(model, dim, &with(start, dim, size)) {
            Ok(()) => Ok(None),
            Err(Misfit::Differs(why)) if size < LARGEST => Err((dim, why)),
            // Counts this large overflow `f32`, and ops widen theirs.
            Err(Misfit::Refused(why) | Misfit::Differs(why)) => Ok(Some(why)),
        };
        let mut good = start[dim];
        for mut bad in sizes {
            let Some(mut beyond) = refusal(bad)? else {
                good = bad;
                continue;
            };
            while bad.abs_diff(good) > 1 {
                let middle = good.midpoint(bad);
                match refusal(middle)? {
                    Some(why) => (bad, beyond) = (middle, why),
                    None => good = middle,
                }
            }
            return Ok(Bound { size: good, beyond });
        }
        Ok(Bound { size: good, beyond: "no larger size was probed; see `TraceOptions::max_size`".into() })
    }

    /// Tests `model` where several dims are far from `base` at once: each dim small beside the others large, and the
    /// reverse. That finds what depends on which of two dims is the greater.
    fn test_together(&mut self, model: Model, base: &[usize], limits: &[Limits]) -> Result<(), Stuck> {
        // The large sizes differ, so that swapping two dims shows.
        let size = |it: &Limits, is_large| if is_large { (1031 + it.dim).min(it.most.size) } else { it.least.size };
        let odd_ones = limits.iter().map(|it| Some(it.dim)).chain([None]).filter(|_| limits.len() > 1);
        for (odd, is_large) in odd_ones.flat_map(|odd| [(odd, false), (odd, true)]) {
            let mut point = base.to_vec();
            limits.iter().for_each(|it| point[it.dim] = size(it, is_large == (odd == Some(it.dim))));
            let blamed = odd.unwrap_or(limits[limits.len() - 1].dim);
            if let Err(Misfit::Differs(why)) = self.test(model, blamed, &point) {
                return Err((blamed, why));
            }
        }
        Ok(())
    }

    /// Whether the range of `limits` extends to a size of 1, beside the other sizes of each of `points`. If not, its
    /// lower bound says why.
    fn holds_at_one(&mut self, model: Model, points: [&[usize]; 2], limits: &mut Limits) -> bool {
        if limits.least.size > 2 {
            return false;
        }
        let (dim, distinct) = (limits.dim, if points[0] == points[1] { &points[..1] } else { &points });
        let outcome = distinct.iter().try_for_each(|point| self.test(model, dim, &with(point, dim, 1)));
        outcome.map_err(|(Misfit::Refused(why) | Misfit::Differs(why))| limits.least.beyond = why).is_ok()
    }

    /// A trace of its own for `point`, where `dim` is 1, if the function takes that size and uses no other tensors.
    fn fit_at_one(&mut self, model: Model, point: &[usize], dim: usize, open: &[usize], ones: usize) -> Option<Fitted> {
        let trace = self.probe(point).ok()?;
        let is_held = |(_, tensor): &(usize, Tensor)| model.trace.captured.iter().any(|(_, held)| held.is(tensor));
        if !trace.captured.iter().all(is_held) || trace.outputs.len() != model.trace.outputs.len() {
            return None;
        }
        let others: Vec<_> = open.iter().copied().filter(|&other| other != dim).collect();
        if others.is_empty() { Some(Fitted::fixed(trace)) } else { self.fit(&trace, point, &others, ones + 1).ok() }
    }
}
