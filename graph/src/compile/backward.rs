//! The gradients of a compiled call.

use super::evaluate::flat;
use super::execute::Executable;
use super::ir::Program;
use super::passes;
use parking_lot::Mutex;
use std::fmt::{self, Display};
use std::sync::Arc;
use wengert_core::{Array, Layout, Result};
use wengert_ops::modes::trace::{CompiledGradients, Joint, Step};
use wengert_ops::{Tensor, raw};

/// How many variants of one backward program are kept.
const MOST_VARIANTS: usize = 8;

pub struct Backward {
    /// From the cotangents and then the saved values, to the gradients. It is not fused yet.
    program: Program,
    /// How the program reads each cotangent.
    layouts: Vec<Layout>,
    /// The position of the source that each gradient belongs to.
    differentiated: Vec<usize>,
    /// See [`Joint::leads_to`].
    leads_to: Vec<Vec<bool>>,
    variants: Mutex<Vec<Arc<Variant>>>,
    function: Steps,
}

/// The program for a pass that has only some cotangents, or needs only some gradients.
struct Variant {
    given: Vec<bool>,
    needed: Vec<bool>,
    executable: Executable,
    /// The position of the source that each output is the gradient of.
    reached: Vec<usize>,
}

/// The function as the calls that it made, on numbered values.
struct Steps {
    steps: Vec<Step>,
    values: usize,
    sources: Vec<usize>,
    /// The positions of the sources that it writes to.
    written: Vec<usize>,
    /// The results that have cotangents.
    results: Vec<usize>,
}

impl Backward {
    pub fn new(program: Program, layouts: Vec<Layout>, joint: Joint, sources: Vec<usize>, written: Vec<usize>) -> Self {
        let Joint { mut trace, forward_steps, is_tracked, differentiated, leads_to } = joint;
        trace.steps.truncate(forward_steps);
        let results = trace
            .outputs
            .iter()
            .zip(is_tracked)
            .filter_map(|(&result, is_tracked)| is_tracked.then_some(result))
            .collect();
        let function = Steps { steps: trace.steps, values: trace.values.len(), sources, written, results };
        Self { program, layouts, differentiated, leads_to, variants: Mutex::default(), function }
    }

    fn variant(&self, given: Vec<bool>, needed: Vec<bool>) -> Result<Arc<Variant>> {
        let mut variants = self.variants.lock().clone();
        if let Some(known) = variants.iter().find(|it| it.given == given && it.needed == needed) {
            return Ok(known.clone());
        }
        let (program, kept) = passes::restrict(&self.program, &given, &needed);
        let reached = kept.into_iter().map(|output| self.differentiated[output]).collect();
        let variant =
            Arc::new(Variant { given, needed, executable: Executable::new(passes::finish(program))?, reached });
        variants.truncate(MOST_VARIANTS - 1);
        variants.insert(0, variant.clone());
        *self.variants.lock() = variants;
        Ok(variant)
    }
}

impl CompiledGradients for Backward {
    fn differentiated(&self) -> &[usize] {
        &self.differentiated
    }

    fn compute(&self, saved: Vec<Array>, cotangents: Vec<Option<Array>>, needs: &[bool]) -> Result<Vec<Option<Array>>> {
        // A gradient that is constant zeros depends on no cotangent, so the program cannot tell which results it
        // belongs to.
        let is_reached = |gradient: usize| {
            cotangents.iter().zip(&self.leads_to).any(|(g, leads_to)| g.is_some() && leads_to[gradient])
        };
        let needed = self
            .differentiated
            .iter()
            .enumerate()
            .map(|(gradient, &source)| needs[source] && is_reached(gradient))
            .collect();
        let variant = self.variant(cotangents.iter().map(Option::is_some).collect(), needed)?;
        let cotangents =
            cotangents.into_iter().zip(&self.layouts).map(|(g, layout)| g.map(|g| flat(g, layout)).transpose());
        let inputs = cotangents.chain(saved.into_iter().map(|array| Ok(Some(array)))).collect::<Result<_>>()?;
        let mut gradients = vec![None; needs.len()];
        for (&source, gradient) in variant.reached.iter().zip(raw::without_modes(|| variant.executable.run(inputs))?) {
            gradients[source] = Some(gradient);
        }
        Ok(gradients)
    }

    fn replay(&self, sources: &[Tensor]) -> Result<Vec<Tensor>> {
        let (function, mut values) = (&self.function, vec![None; self.function.values]);
        for (position, (&value, source)) in function.sources.iter().zip(sources).enumerate() {
            let source = source.contiguous()?;
            values[value] = Some(if function.written.contains(&position) { source.copy()? } else { source });
        }
        let read = |values: &[Option<Tensor>], numbers: &[usize]| {
            Vec::from_iter(numbers.iter().filter_map(|&it| values[it].clone()))
        };
        for step in &function.steps {
            let results = step.run(&step.sizes, &read(&values, &step.inputs))?;
            step.outputs.iter().zip(results).for_each(|(&output, result)| values[output] = Some(result));
        }
        Ok(read(&values, &function.results))
    }
}

impl Display for Backward {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        passes::finish(self.program.clone()).fmt(f)
    }
}
