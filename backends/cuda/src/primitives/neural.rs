//! Softmax and cross-entropy.

use super::pointwise::Input;
use super::rows::{RowTeams, Rows};
use crate::Cuda;
use crate::stream::kernel;
use wengert_core::backend::attention::AttentionKernels;
use wengert_core::backend::neural::{CrossEntropy, Ctc, NeuralKernels};
use wengert_core::backend::norm::NormKernels;
use wengert_core::backend::recurrent::RecurrentKernels;
use wengert_core::kernel::{BadData, Pointwise, Reduction};
use wengert_core::{Array, Backend, DType, DimSet, Layout, Result, dtype};

/// With more samples than this, one block is too slow to average their losses.
const FEW_SAMPLES: usize = 1 << 15;

impl NeuralKernels for Cuda {
    fn attention_kernels(&self) -> Option<&dyn AttentionKernels> {
        (self.capability >= 80).then_some(self)
    }

    fn norm_kernels(&self) -> Option<&dyn NormKernels> {
        Some(self)
    }

    fn rnn_kernels(&self) -> Option<&dyn RecurrentKernels> {
        Some(self)
    }

    fn softmax(&self, x: &Array, dim: usize, log: bool) -> Result<Array> {
        let (rows, dtype) = (Rows::new(self, x, dim, x.dtype())?, x.dtype());
        let (out, teams) = (rows.output(self, dtype)?, RowTeams::of(&rows));
        teams.launch(self, kernel!(SOFTMAX, "Softmax<{dtype}, {}, {log}>", teams.width), &[&out, &rows.elements])?;
        Ok(out)
    }

    fn softmax_backward(&self, g: &Array, y: &Array, dim: usize, log: bool) -> Result<Array> {
        let dtype = y.dtype();
        let (g, y) = (Rows::new(self, g, dim, dtype)?, Rows::new(self, y, dim, dtype)?);
        let (out, teams) = (y.output(self, dtype)?, RowTeams::of(&y));
        let kernel = kernel!(SOFTMAX, "SoftmaxGrad<{dtype}, {}, {log}>", teams.width);
        teams.launch(self, kernel, &[&out, &g.elements, &y.elements]).map(|()| out)
    }

    fn cross_entropy(&self, loss: CrossEntropy, logits: &Array, classes: &Array) -> Result<Array> {
        let dtype = logits.dtype();
        let (rows, classes) = (Rows::new(self, logits, loss.dim, dtype)?, self.contiguous(classes, DType::I64)?);
        let (losses, teams) = (self.empty(&[rows.count], dtype::widened(dtype))?, RowTeams::of(&rows));
        teams.launch(
            self,
            kernel!(SOFTMAX, "CrossEntropy<{dtype}, {}>", teams.width),
            &[&losses, &rows.elements, &classes, &loss.ignored, &self.faults.alarm(BadData::Class)],
        )?;
        self.averaged(loss, &losses, &classes, dtype)
    }

    fn cross_entropy_backward(&self, loss: CrossEntropy, g: &Array, logits: &Array, classes: &Array) -> Result<Array> {
        let dtype = logits.dtype();
        let (rows, classes) = (Rows::new(self, logits, loss.dim, dtype)?, self.contiguous(classes, DType::I64)?);
        let (out, teams) = (rows.output(self, dtype)?, RowTeams::of(&rows));
        let scale = self.averaged(loss, g, &classes, dtype::widened(dtype))?;
        let kernel = kernel!(SOFTMAX, "CrossEntropyGrad<{dtype}, {}>", teams.width);
        teams.launch(self, kernel, &[&out, &rows.elements, &classes, &scale, &loss.ignored]).map(|()| out)
    }

    fn ctc(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array> {
        self.ctc_forward_backward(ctc, inputs, false)
    }

    fn ctc_derivative(&self, ctc: Ctc, inputs: &[Array]) -> Result<Array> {
        self.ctc_forward_backward(ctc, inputs, true)
    }
}

impl Cuda {
    /// The sum of contiguous `terms`, 0-d and in `dtype`. For a mean loss, it is divided by the number of samples that
    /// are not ignored.
    fn averaged(&self, loss: CrossEntropy, terms: &Array, classes: &Array, dtype: DType) -> Result<Array> {
        let out = self.empty(&[], dtype)?;
        if classes.numel() <= FEW_SAMPLES {
            return self
                .launch(
                    kernel!(SOFTMAX, "Average<{}, {dtype}>", terms.dtype()),
                    1,
                    &[&out, terms, classes, &terms.numel(), &classes.numel(), &loss.ignored, &loss.mean],
                )
                .map(|()| out);
        }
        let total = self.total(terms)?;
        if !loss.mean {
            return self.cast(&total, dtype);
        }
        let inputs = [classes.into(), Input::Number(loss.ignored.into())];
        let count = self.total(&self.mapped(Pointwise::Ne, DType::I64, &inputs, classes.shape())?)?;
        self.apply(Pointwise::Div, DType::F64, &[(&total).into(), (&count).into()], (&out).into()).map(|()| out)
    }

    /// The sum of all elements, in a 0-d `f64`.
    fn total(&self, x: &Array) -> Result<Array> {
        Ok(self.reduce(Reduction::Sum, x, DimSet::all(x.ndim()), DType::F64)?.into_view(Layout::default()))
    }
}
