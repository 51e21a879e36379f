//! Connectionist temporal classification.

use super::Reduction;
use crate::families::neural::in_floats;
use crate::internal::*;
use wengert_core::backend::neural::Ctc;

options! {
    /// Options of [`Tensor::ctc_loss_with`].
    CtcLossOptions {
        /// The class that stands for no label; 0 by default.
        blank: usize = 0;
        /// By default each loss is divided by the length of its target, and the mean is taken.
        reduction: Reduction = Reduction::Mean;
        /// Gives a sample that cannot be aligned a loss and a gradient of zero, rather than infinity and NaN.
        zero_infinity: bool = false;
    }
}

/// The loss of each sample. Inputs: batch-first log-probabilities, targets, input lengths and target lengths.
impl Primitive for Ctc {
    fn kind(&self) -> OpKind {
        OpKind::Ctc(*self)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        let (batch, classes, targets) = (inputs[0].shape()[0], inputs[0].shape()[2], inputs[1].shape());
        ensure!(self.blank < classes, Value, "the blank {} is out of range for {classes} classes", self.blank);
        for (name, input) in ["targets", "input lengths", "target lengths"].into_iter().zip(&inputs[1..]) {
            ensure!(input.dtype.is_integer(), DType, "the {name} must be integers, not {}", input.dtype);
        }
        ensure!(
            targets.len() == 1 || (targets.len() == 2 && targets[0] == batch),
            Shape,
            "the targets must be padded to [{batch}, longest] or joined into a vector, not of shape {targets:?}"
        );
        let lengths = [inputs[2].numel(), inputs[3].numel()];
        ensure!(lengths == [batch; 2], Shape, "{batch} samples need as many input and target lengths, not {lengths:?}");
        one(Spec::new([batch].as_slice(), inputs[0].dtype))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).ctc(*self, inputs)?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(apply(CtcBackward(*self), &context.inputs_from(0)?)?.mul(g.only()?.unsqueeze(1)?.unsqueeze(2)?)?)
    }
}

/// The derivative of [`Ctc`]. It is a primitive so that `create_graph` records it, and a second derivative gets an
/// error.
#[derive(Clone)]
struct CtcBackward(Ctc);

impl Primitive for CtcBackward {
    fn kind(&self) -> OpKind {
        OpKind::CtcBackward(self.0)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        self.0.infer(inputs)?;
        one(inputs[0].clone())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).ctc_derivative(self.0, inputs)?)
    }

    fn backward(&self, _: &Context, _: Cotangents) -> Result<Gradients> {
        bail!(Autograd, "`ctc_loss` has no second derivative; `detach` its gradient first")
    }
}

impl Tensor {
    /// The CTC loss: the negated log-probability of all the alignments of each target to its input.
    ///
    /// These log-probabilities are `[time, batch, classes]`, or `[time, classes]` for one sample. The integer `targets`
    /// are padded to `[batch, longest]` or joined into a vector, and hold no blank. Each sample has one length of each
    /// kind.
    ///
    /// The gradient is the true gradient of the loss, whether or not the input came from `log_softmax`. Differentiating
    /// it again is an error.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// // Three of the four paths of two steps spell the label 1.
    /// let log_probs = Tensor::full([2, 1, 2], 0.5, DType::F64)?.log()?;
    /// let loss = log_probs.ctc_loss(&Tensor::new([[1]]), &Tensor::new([2]), &Tensor::new([1]))?;
    /// assert_abs_diff_eq!(loss, Tensor::new(-0.75f64.ln()), epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn ctc_loss(
        &self,
        targets: impl AsRef<Self>,
        input_lengths: impl AsRef<Self>,
        target_lengths: impl AsRef<Self>,
    ) -> Result<Self> {
        call("ctc_loss", || self.ctc_loss_with(targets, input_lengths, target_lengths, CtcLossOptions::new()))
    }

    /// [`ctc_loss`](Self::ctc_loss) with options.
    #[track_caller]
    pub fn ctc_loss_with(
        &self,
        targets: impl AsRef<Self>,
        input_lengths: impl AsRef<Self>,
        target_lengths: impl AsRef<Self>,
        options: CtcLossOptions,
    ) -> Result<Self> {
        let (targets, input_lengths, target_lengths) =
            (targets.as_ref(), input_lengths.as_ref(), target_lengths.as_ref());
        call("ctc_loss_with", || {
            let CtcLossOptions { blank, reduction, zero_infinity } = options;
            let beside = |integers: &Self| integers.detach().to(self.device());
            let (steps, lengths) = (beside(input_lengths)?.reshape(-1)?, beside(target_lengths)?.reshape(-1)?);
            in_floats([self], |[x]| {
                let batch_first = match x.ndim() {
                    2 => x.unsqueeze(0)?,
                    3 => x.transpose(0, 1)?,
                    _ => {
                        bail!(Shape, "the input must be [time, batch, classes] or [time, classes], not {:?}", x.shape())
                    }
                };
                let losses = apply(Ctc { blank, zero_infinity }, [&batch_first, &beside(targets)?, &steps, &lengths])?;
                match reduction {
                    Reduction::Mean => losses.div(lengths.clamp_min(1)?)?.mean(..),
                    Reduction::None if x.ndim() == 2 => losses.squeeze(0),
                    reduction => reduction.of(losses),
                }
            })
        })
    }
}
