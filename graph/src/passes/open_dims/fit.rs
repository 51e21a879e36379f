//! Comparing traces, and fitting their sizes to polynomials.

use crate::sym_int::SymInt;
use crate::traced::Shaped;
use std::iter::zip;
use wengert_ops::dispatch::OpKind;
use wengert_ops::modes::trace::{Step, Trace};

pub(super) fn describe(step: &Step) -> String {
    format!("`{}` at {}", step.op(), step.location())
}

/// Whether two traces differ in nothing but sizes. The error says where they do.
pub(super) fn same_steps(a: &Trace, b: &Trace) -> Result<(), String> {
    // Whether a reshape is a view depends on strides, which matters only if something writes.
    let writes = a.steps.iter().any(|step| step.writes);
    let kind = |trace: &Trace, value: usize| {
        let value = &trace.values[value];
        (value.spec.placement(), value.spec.ndim(), writes.then_some(value.storage))
    };
    let flags = |step: &Step| (step.grad_mode, step.writes, step.checkpoint.is_some(), step.sizes.len());
    for (x, y) in zip(&a.steps, &b.steps) {
        let same = (&x.inputs, &x.outputs, flags(x)) == (&y.inputs, &y.outputs, flags(y))
            && x.kind.matches(&y.kind)
            && x.outputs.iter().all(|&value| kind(a, value) == kind(b, value));
        if !same {
            // A constant has no line of its own, but what reads it does.
            let reads = |step: &&Step| x.inputs.is_empty() && x.outputs.iter().any(|made| step.inputs.contains(made));
            return Err(format!("{} does something else", describe(a.steps.iter().find(reads).unwrap_or(x))));
        }
    }
    let held = |trace: &Trace| trace.captured.iter().map(|(value, tensor)| (*value, tensor.id())).collect::<Vec<_>>();
    if (a.steps.len(), &a.outputs, held(a)) == (b.steps.len(), &b.outputs, held(b)) {
        Ok(())
    } else {
        Err("the function does other ops, or on other tensors,".into())
    }
}

/// Every size in `trace`: those of each step, with that step, and then those of each value.
fn numbers(trace: &Trace) -> impl Iterator<Item = (i128, Option<&Step>)> {
    let of_steps = trace.steps.iter().flat_map(|step| step.sizes.iter().map(move |&size| (size.into(), Some(step))));
    of_steps.chain(trace.values.iter().flat_map(|value| &value.spec.shape).map(|&size| (size as i128, None)))
}

/// The complaint about the size that is at `position` among the [`numbers`] of `trace`.
fn crooked(trace: &Trace, position: usize) -> String {
    let maker = |value| trace.steps.iter().find(|step| step.outputs.contains(&value));
    let of_values = trace.values.iter().enumerate().flat_map(|(value, it)| it.spec.shape.iter().map(move |_| value));
    let step = numbers(trace).map_while(|(_, step)| step).map(Some).chain(of_values.map(maker)).nth(position).flatten();
    format!("the sizes of {} are no sums and products of the open dims", step.map_or("an input".into(), describe))
}

/// A polynomial for each of the [`numbers`] of traces with the same steps.
pub(super) struct Polynomials(Vec<SymInt>);

impl Polynomials {
    /// Those that hold for `trace` alone.
    pub(super) fn constant(trace: &Trace) -> Self {
        Self(numbers(trace).map(|(size, _)| SymInt::constant(size)).collect())
    }

    /// Newton's interpolation: makes the polynomials hold for `trace` too, which was taken at the sizes `base +
    /// offsets`. The term that this adds is zero unless every size is at least that large, so if offsets come in the
    /// order of their sums, the earlier points still hold.
    pub(super) fn include(&mut self, trace: &Trace, base: &[usize], offsets: &[usize]) -> Result<(), String> {
        let point: Vec<_> = zip(base, offsets).map(|(base, offset)| base + offset).collect();
        let roots = offsets
            .iter()
            .enumerate()
            .flat_map(|(dim, &offset)| (0..offset).map(move |below| (dim, base[dim] + below)));
        let term = roots.fold(SymInt::constant(1), |term, (dim, root)| {
            &term * &(&SymInt::dim(dim) + &SymInt::constant(-(root as i128)))
        });
        let unit = term.value(&point).expect("it is a product of a few small numbers");
        for (position, (polynomial, (size, _))) in zip(&mut self.0, numbers(trace)).enumerate() {
            let excess = polynomial.value(&point).map(|value| size - value).filter(|excess| excess % unit == 0);
            match excess.ok_or_else(|| crooked(trace, position))? {
                0 => {}
                excess => *polynomial = &*polynomial + &(&term * &SymInt::constant(excess / unit)),
            }
        }
        Ok(())
    }

    /// Whether the polynomials give the sizes of `trace`, which was taken at `point`.
    pub(super) fn check(&self, trace: &Trace, point: &[usize]) -> Result<(), String> {
        let agrees = |(polynomial, (size, step)): (&SymInt, (_, Option<&Step>))| {
            // A count that is an operand may have been rounded to `f32`.
            let is_operand = step.is_some_and(|step| matches!(step.kind, OpKind::Number(_)));
            polynomial.value(point).is_some_and(|value| value == size || (is_operand && value as f32 as i128 == size))
        };
        let wrong = zip(&self.0, numbers(trace)).position(|pair| !agrees(pair));
        wrong.map_or(Ok(()), |position| Err(crooked(trace, position)))
    }

    /// The sizes of each step of `trace`, and the shape of each value.
    pub(super) fn split(self, trace: &Trace) -> (Vec<Vec<SymInt>>, Vec<Shaped>) {
        let mut all = self.0.into_iter();
        let mut take = |count| all.by_ref().take(count).collect();
        let sizes = trace.steps.iter().map(|step| take(step.sizes.len())).collect();
        let values = trace.values.iter();
        (
            sizes,
            values
                .map(|it| Shaped { dtype: it.spec.dtype, shape: take(it.spec.ndim()), storage: it.storage })
                .collect(),
        )
    }
}
