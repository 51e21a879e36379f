//! Softmax and cross-entropy.

use super::pointwise::Input;
use super::rows::Rows;
use crate::Cuda;
use crate::arguments::Argument;
use crate::stream::{Kernel, kernel};
use crate::walk::Team;
use wengert_core::backend::neural::{CrossEntropy, Ctc, NeuralKernels};
use wengert_core::backend::norm::NormKernels;
use wengert_core::kernel::{BadData, Pointwise, Reduction};
use wengert_core::{Array, Backend, DType, DimSet, Layout, Result};

impl NeuralKernels for Cuda {
    fn norm_kernels(&self) -> Option<&dyn NormKernels> {
        Some(self)
    }

    fn softmax(&self, x: &Array, dim: usize, log: bool) -> Result<Array> {
        let (rows, dtype) = (Rows::new(self, x, dim, x.dtype())?, x.dtype());
        let out = rows.output(self, dtype)?;
        self.for_rows(kernel!(SOFTMAX, "Softmax<{dtype}, {log}>"), &rows, &[&out, &rows.elements]).map(|()| out)
    }

    fn softmax_backward(&self, g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array> {
        let dtype = y.dtype();
        let (g, y) = (Rows::new(self, g, dim, dtype)?, Rows::new(self, y, dim, dtype)?);
        let out = y.output(self, dtype)?;
        self.for_rows(kernel!(SOFTMAX, "SoftmaxGrad<{dtype}, {log}>"), &y, &[&out, &g.elements, &y.elements])?;
        Ok(out)
    }

    fn cross_entropy(&self, loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Array> {
        let dtype = logits.dtype();
        let (rows, classes) = (Rows::new(self, logits, loss.dim, dtype)?, self.contiguous(classes, DType::I64)?);
        let (losses, alarm) = (self.empty(&[rows.count], DType::F64)?, self.faults.alarm(BadData::Class));
        let fields: [&dyn Argument; _] = [&losses, &rows.elements, &classes, &loss.ignored, &alarm];
        self.for_rows(kernel!(SOFTMAX, "CrossEntropy<{dtype}>"), &rows, &fields)?;
        self.averaged(loss, &self.total(&losses)?, &classes, dtype)
    }

    fn cross_entropy_backward(&self, loss: CrossEntropy, g: &Array, logits: &Array, classes: &Array) -> Result<Array> {
        let dtype = logits.dtype();
        let (rows, classes) = (Rows::new(self, logits, loss.dim, dtype)?, self.contiguous(classes, DType::I64)?);
        let (out, scale) = (rows.output(self, dtype)?, self.averaged(loss, g, &classes, DType::F64)?);
        let fields: [&dyn Argument; _] = [&out, &rows.elements, &classes, &scale, &loss.ignored];
        self.for_rows(kernel!(SOFTMAX, "CrossEntropyGrad<{dtype}>"), &rows, &fields).map(|()| out)
    }

    fn ctc(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array> {
        self.ctc_forward_backward(ctc, inputs, false)
    }

    fn ctc_derivative(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array> {
        self.ctc_forward_backward(ctc, inputs, true)
    }
}

impl Cuda {
    /// Launches a kernel whose arguments are `fields` and then a `Rows`.
    fn for_rows(&self, kernel: Kernel, rows: &Rows, fields: &[&dyn Argument]) -> Result<()> {
        let team = Team::along(rows.len);
        self.launch_blocks(kernel, team.blocks(rows.count), &[&fields, &team, &rows.count, &rows.len])
    }

    /// The sum of all elements, in a 0-d `f64`.
    fn total(&self, x: &Array) -> Result<Array> {
        Ok(self.reduce(Reduction::Sum, x, DimSet::all(x.ndim()), DType::F64)?.into_view(Layout::default()))
    }

    /// 0-d `total` in `dtype`. For a mean loss, it is divided by the number of samples that are not ignored.
    fn averaged(&self, loss: CrossEntropy, total: &Array, classes: &Array, dtype: DType) -> Result<Array> {
        if !loss.mean {
            return self.cast(total, dtype);
        }
        let inputs = [classes.into(), Input::Number(loss.ignored.into())];
        let count = self.total(&self.mapped(Pointwise::Ne, DType::I64, &inputs, classes.shape())?)?;
        let out = self.empty(&[], dtype)?;
        self.apply(Pointwise::Div, DType::F64, &[total.into(), (&count).into()], (&out).into()).map(|()| out)
    }
}
