//! The nodes of a traced program, whose sizes may follow its open dims.

use crate::program::{Conditions, Operator};
use crate::sym_int::SymInt;
use crate::{Port, Size};
use std::fmt::{self, Display};
use std::sync::Arc;
use wengert_core::{DType, Result, ensure, error};
use wengert_ops::Tensor;
use wengert_ops::dispatch::OpKind;
use wengert_ops::modes::trace::Step;

/// What is known of a value in a traced program.
#[derive(Clone)]
pub struct Shaped {
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each dim.
    pub shape: Vec<SymInt>,
    /// The number of the first value that lay in the same storage while tracing.
    pub storage: usize,
}

impl Shaped {
    /// This value as a port of a program whose open dims have these names.
    pub(crate) fn port(&self, name: &str, dims: &[String]) -> Port {
        let size = |size: &SymInt| size.known().map_or_else(|| Size::Named(size.show(dims)), Size::Fixed);
        Port::new(name, Some(self.dtype), Some(self.shape.iter().map(size).collect()))
    }
}

/// A step of a trace as the operator of a node.
pub(crate) struct TracedCall {
    pub step: Step,
    /// The sizes of its call.
    pub sizes: Vec<SymInt>,
    pub results: Vec<Shaped>,
    /// The names of the open dims.
    pub dims: Arc<[String]>,
}

impl Operator for TracedCall {
    fn run(&self, inputs: &[Option<Tensor>], Conditions { dims, .. }: Conditions) -> Result<Vec<Tensor>> {
        let misfit =
            || error!(Shape, "the sizes of these feeds do not fit what was traced at {}", self.step.location());
        let sizes: Option<Vec<_>> = self.sizes.iter().map(|size| size.value(dims)?.try_into().ok()).collect();
        let sizes = sizes.ok_or_else(|| misfit().in_op(self.step.op()))?;
        let results = self.step.run(&sizes, &inputs.iter().flatten().cloned().collect::<Vec<_>>())?;
        // The next steps take these shapes on trust.
        let as_traced = |(result, Shaped { dtype, shape, .. }): (&Tensor, &Shaped)| {
            result.dtype() == *dtype
                && shape.iter().map(|size| size.at(dims)).eq(result.shape().iter().map(|&n| Some(n)))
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

    fn checkpoint(&self) -> Option<usize> {
        self.step.checkpoint
    }
}

impl Display for TracedCall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.step.checkpoint.is_some() { "checkpointed " } else { "" })?;
        f.write_str(if self.step.is_untracked() { "no_grad " } else { "" })?;
        match (&self.step.kind, &self.sizes[..]) {
            (OpKind::Number(_), [count]) => f.write_str(&count.show(&self.dims)),
            (OpKind::Slice { dim, step }, [start, _]) => {
                write!(f, "Slice {{ dim: {dim}, start: {}, step: {step} }}", start.show(&self.dims))
            }
            (OpKind::Select { dim }, [index]) => {
                write!(f, "Select {{ dim: {dim}, index: {} }}", index.show(&self.dims))
            }
            (OpKind::Custom, _) => f.write_str(self.step.op()),
            (kind @ OpKind::Map { .. }, _) if self.step.writes => write!(f, "{kind}_"),
            (kind, _) => kind.fmt(f),
        }
    }
}
