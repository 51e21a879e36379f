//! The nodes of a traced graph, whose sizes may follow the batch.

use super::BATCH;
use crate::program::{Conditions, Operator};
use crate::{Port, Size};
use std::fmt::{self, Display};
use wengert_core::{DType, Result, ensure, error};
use wengert_ops::Tensor;
use wengert_ops::trace::{Form, Step};

/// A size that is `slope * batch + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Linear {
    /// How much each sample adds.
    pub slope: i64,
    /// What does not depend on the batch.
    pub offset: i64,
}

impl Linear {
    /// A size that does not depend on the batch.
    pub const fn fixed(size: usize) -> Self {
        Self { slope: 0, offset: size as i64 }
    }

    /// The size, if it does not depend on the batch.
    pub fn known(self) -> Option<usize> {
        (self.slope == 0).then_some(self.offset as usize)
    }

    /// The size for a batch, if there is such a size.
    pub(super) fn at(self, batch: usize) -> Option<usize> {
        usize::try_from(i128::from(self.slope) * batch as i128 + i128::from(self.offset)).ok()
    }
}

impl Display for Linear {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.slope {
            0 => return write!(f, "{}", self.offset),
            1 => f.write_str(BATCH)?,
            slope => write!(f, "{slope}*{BATCH}")?,
        }
        if self.offset == 0 { Ok(()) } else { write!(f, "{:+}", self.offset) }
    }
}

/// What is known of a value in a traced graph.
#[derive(Clone)]
pub struct Shaped {
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each dim.
    pub shape: Vec<Linear>,
    /// The number of the first value that lay in the same memory while tracing.
    pub storage: usize,
}

impl Shaped {
    pub(crate) fn port(&self, name: &str) -> Port {
        let size = |size: &Linear| size.known().map_or_else(|| Size::Named(size.to_string()), Size::Fixed);
        Port::new(name, Some(self.dtype), Some(self.shape.iter().map(size).collect()))
    }
}

/// A step of a trace as a node.
pub struct Replay {
    /// What it does.
    pub step: Step,
    /// The sizes of its action.
    pub sizes: Vec<Linear>,
    pub(super) results: Vec<Shaped>,
}

impl Operator for Replay {
    fn run(&self, inputs: &[Option<Tensor>], Conditions { batch, .. }: Conditions) -> Result<Vec<Tensor>> {
        let misfit = || format!("a batch of {batch} does not fit what was traced at {}", self.step.location());
        let sizes: Option<Vec<_>> = self.sizes.iter().map(|size| size.at(batch)).collect();
        let sizes = sizes.ok_or_else(|| error!(Shape, "{}", misfit()).in_op(self.step.op()))?;
        let results = self.step.run(&sizes, &inputs.iter().flatten().cloned().collect::<Vec<_>>())?;
        // The next steps take these shapes on trust.
        let as_traced = |(result, Shaped { dtype, shape, .. }): (&Tensor, &Shaped)| {
            result.dtype() == *dtype
                && shape.iter().map(|size| size.at(batch)).eq(result.shape().iter().map(|&n| Some(n)))
        };
        ensure!(
            results.len() == self.results.len() && results.iter().zip(&self.results).all(as_traced),
            Shape,
            "{}: it gives other shapes or dtypes for these feeds than it did when it was traced at {}",
            self.step.op(),
            self.step.location()
        );
        Ok(results)
    }
}

impl Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.step.untracked { "no_grad " } else { "" })?;
        match (&self.step.action.form, &self.sizes[..]) {
            (Form::Number(_), [count]) => count.fmt(f),
            (Form::Slice { dim, step }, [start, _]) => {
                write!(f, "Slice {{ dim: {dim}, start: {start}, step: {step} }}")
            }
            (Form::Select { dim }, [index]) => write!(f, "Select {{ dim: {dim}, index: {index} }}"),
            (Form::Custom, _) => f.write_str(self.step.op()),
            (form @ Form::Map { .. }, _) if self.step.writes => write!(f, "{form}_"),
            (form, _) => form.fmt(f),
        }
    }
}
