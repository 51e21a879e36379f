//! Explaining why the two derivatives of one element differ.

use super::probe::{Probe, Variable, real_len};
use crate::backward::gradient::Node;
use crate::dispatch::origin::Origin;
use crate::internal::*;
use wengert_core::{Error, error};

/// A step that rounding to `f32` does not swamp, for an element of magnitude one.
const WIDE_STEP: f64 = 1e-3;

/// Names one element for a message, as in "the real part of input 0 at [1, 2]".
fn describe(name: &str, tensor: &Tensor, position: usize) -> String {
    let (part, element) = match tensor.dtype().is_complex() {
        true => (["the real part of ", "the imaginary part of "][position % 2], position / 2),
        false => ("", position),
    };
    let index = shape::unravel(element, tensor.shape());
    if index.is_empty() { format!("{part}{name}") } else { format!("{part}{name} at {index:?}") }
}

/// An op on the way from `variable` to `output` that rounds double precision to less, and the dtype of its result.
fn narrowing_op(output: &Tensor, variable: &Tensor) -> Option<(Origin, DType)> {
    let (root, leaf) = (output.edge()?, variable.edge()?);
    let is_double = |dtype| dtype::real(dtype) == DType::F64;
    let narrowed = |node: &Node| {
        let dtype = node.rule().outputs()[0].dtype;
        let rounds = !is_double(dtype) && node.inputs().iter().flatten().any(|input| is_double(input.spec().dtype));
        (rounds && node.ancestry().any(|it| it.id() == leaf.node.id())).then(|| (node.rule().meta().origin, dtype))
    };
    root.node.ancestry().find_map(narrowed)
}

impl Probe<'_> {
    /// The slopes of output element `row` to the left and to the right of element `column` of `variable`.
    fn slopes(&mut self, variable: &Variable, (row, column): (usize, usize), step: f64) -> Result<[f64; 2]> {
        let mut slope = |step: f64| -> Result<f64> {
            Ok((self.values_after(variable, &[(column, 1.0)], step)?[row] - self.values[row]) / step)
        };
        Ok([slope(-step)?, slope(step)?])
    }

    /// Whether the function is smooth over a wide step, with the slope that backward gave. The finite difference was
    /// then rounding noise, from a cast that the graph does not show.
    fn agrees_over_a_wide_step(&mut self, variable: &Variable, at: (usize, usize), analytical: f64) -> Result<bool> {
        let slopes = self.slopes(variable, at, WIDE_STEP * variable.point[at.1].abs().max(1.0))?;
        Ok(slopes.iter().all(|slope| (slope - analytical).abs() <= 0.02 * analytical.abs()))
    }

    fn cause(&mut self, variable: &Variable, output: &Tensor, at: (usize, usize), analytical: f64) -> Result<String> {
        const REMEDY: &str = "swamps a finite difference; keep the function in f64, or set `eps` and the tolerances";
        let ([left, right], has_default_step) = (self.slopes(variable, at, self.eps)?, self.options.eps.is_none());
        let narrowing = narrowing_op(output, &variable.tensor).filter(|_| has_default_step);
        Ok(if !(left.is_finite() && right.is_finite()) {
            "; the function is not finite around this point, so check it at another".into()
        } else if let Some((Origin { op, location }, dtype)) = narrowing {
            format!("; `{op}` at {location} casts to {dtype}, whose rounding {REMEDY}")
        } else if has_default_step && self.agrees_over_a_wide_step(variable, at, analytical)? {
            format!(
                "; a larger step agrees with backward, so the function rounds inside, as a cast to f32 does, and that \
                 {REMEDY}"
            )
        } else if !self.agree(left, right) {
            format!(
                "; the point is a kink or a jump, with slope {left:.6} to its left and {right:.6} to its right, so \
                 check at another"
            )
        } else if !output.requires_grad() {
            "; that output does not require a gradient, so the graph is cut on the way to it".into()
        } else if [left, right] == [0.0; 2] {
            "; that output does not move, so if it comes from a tensor that was computed before the check, compute that \
             tensor inside the function"
                .into()
        } else {
            String::new()
        })
    }

    /// The output that holds element `row` of all outputs, and the name of that element.
    fn output_at(&self, row: usize) -> (Tensor, String) {
        let mut element = row;
        let holds_it = |(_, output): &&(usize, Tensor)| {
            element.checked_sub(real_len(output)).map(|later| element = later).is_none()
        };
        let (position, output) = self.outputs.iter().find(holds_it).expect("the row is an element of an output");
        (output.clone(), describe(&format!("{} {position}", self.output_name), output, element))
    }

    /// The error for a wrong tangent of output element `row` along `direction`, where backward is right.
    pub(super) fn forward_mismatch(
        &self,
        variable: &Variable,
        row: usize,
        direction: &[(usize, f64)],
        pushed: f64,
        numerical: f64,
    ) -> Error {
        let input = match *direction {
            [(column, 1.0)] => format!("by {}", describe(&variable.name, &variable.tensor, column)),
            _ => format!("along a random direction of {}", variable.name),
        };
        error!(
            Gradcheck,
            "the derivative of {} {input} is {pushed} by forward mode, but {numerical} by finite differences",
            self.output_at(row).1
        )
    }

    /// The error for a wrong derivative of output element `row` by element `column` of `variable`, with the likely
    /// cause if one is found.
    pub(super) fn mismatch(
        &mut self,
        variable: &Variable,
        (row, column): (usize, usize),
        analytical: f64,
        numerical: f64,
    ) -> Result<Error> {
        let (output, name) = self.output_at(row);
        let cause = self.cause(variable, &output, (row, column), analytical)?;
        let input = describe(&variable.name, &variable.tensor, column);
        Ok(error!(
            Gradcheck,
            "the derivative of {name} by {input} is {analytical} by backward, but {numerical} by finite \
             differences{cause}"
        ))
    }
}
