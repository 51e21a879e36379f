//! Losses over a dim of classes.

use super::Reduction;
use crate::families::neural::{in_floats, parameter, weighted};
use crate::internal::*;
use wengert_core::backend::neural::CrossEntropy;

options! {
    /// Options of [`Tensor::cross_entropy_with`].
    CrossEntropyOptions {
        /// A weight for each class. Against class indices, the mean is weighted by it too.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// A sample with this class index has no loss and does not count toward the mean; -100 by default.
        ignore_index: i64 = -100, from |class: impl Dim| class.get();
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
        /// The share of each target that is spread evenly over all classes; 0 by default.
        label_smoothing: f64 = 0.0;
    }
}

options! {
    /// Options of [`Tensor::nll_loss_with`].
    NllLossOptions {
        /// A weight for each class. The mean is weighted by it too.
        weight: Option<Tensor> = None, from |weight: impl OptionalTensor| weight.handle();
        /// A sample with this class index has no loss and does not count toward the mean; -100 by default.
        ignore_index: i64 = -100, from |class: impl Dim| class.get();
        /// The mean by default.
        reduction: Reduction = Reduction::Mean;
    }
}

/// The dim of `[classes]` or `[batch, classes, …]` that holds the classes.
fn class_dim(scores: &[usize]) -> Result<usize> {
    ensure!(!scores.is_empty(), Shape, "the input needs a dim of classes, but it is 0-d");
    Ok(usize::from(scores.len() > 1))
}

/// Checks that there is one class index for each sample.
fn check_classes(scores: &[usize], dim: usize, shape: &[usize], dtype: DType) -> Result<()> {
    ensure!(dtype.is_integer(), DType, "class indices must be integers, not {dtype}");
    let expected = DimSet::from_iter([dim]).reduce(scores, false);
    ensure!(
        shape::same(shape, &expected),
        Shape,
        "an input of shape {scores:?}, whose dim {dim} runs over the classes, needs class indices of shape \
         {expected:?}, not {shape:?}"
    );
    Ok(())
}

/// A vector with an element for each class, in a shape that broadcasts against `scores`.
fn along_classes(vector: &Tensor, scores: &Tensor) -> Result<Tensor> {
    (2..scores.ndim()).try_fold(vector.clone(), |vector, _| vector.unsqueeze(-1))
}

impl Primitive for CrossEntropy {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_float("the input", inputs[0].dtype)?;
        check_classes(inputs[0].shape(), self.dim, inputs[1].shape(), inputs[1].dtype)?;
        one(Spec::new(Shape::new(), inputs[0].dtype))
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[0].device()).cross_entropy(*self, &inputs[0], &inputs[1])?)
    }

    fn flow(&self, input: usize) -> Flow {
        if input == 0 { Flow::Passes } else { Flow::Stops }
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        context.first(apply(CrossEntropyBackward(*self), [&g.only()?, &context.input(0)?, &context.input(1)?])?)
    }

    fn kind(&self) -> OpKind {
        OpKind::CrossEntropy(*self)
    }

    fn precision(&self) -> Precision {
        Precision::Full
    }

    fn jvp(&self, duals: &Duals) -> Pushed {
        let [logits, classes] = [0, 1].map(|input| &duals.inputs[input]);
        let gradient = apply(CrossEntropyBackward(*self), [&duals.outputs[0].ones_like()?, logits, classes])?;
        Ok(Some(vec![Some(gradient.widened()?.mul(duals.only())?.sum(..)?)]))
    }

    fn decomposition(&self) -> Option<Decomposition<'_>> {
        let reduction = if self.mean { Reduction::Mean } else { Reduction::Sum };
        let options = CrossEntropyOptions::new().ignore_index(self.ignored).reduction(reduction);
        Some(Box::new(move |x| {
            Ok(vec![options.against_classes(x[0].widened()?.log_softmax(self.dim)?, self.dim, &x[1])?])
        }))
    }
}

/// The fused gradient of [`CrossEntropy`], from the cotangent, the logits and the classes.
#[derive(Clone)]
struct CrossEntropyBackward(CrossEntropy);

impl CrossEntropyBackward {
    fn decomposed(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let CrossEntropy { dim, ignored, mean } = self.0;
        let (g, logits, classes) = (inputs[0].widened()?, &inputs[1], inputs[2].to(DType::I64)?.unsqueeze(dim)?);
        let (counted, probabilities) = (classes.ne(ignored)?, logits.widened()?.softmax(dim)?);
        let all = Tensor::arange(0..logits.shape()[dim], (DType::I64, logits.device()))?;
        let one_hot = along_classes(&all, logits)?.eq(classes)?.to(probabilities.dtype())?;
        let g = if mean { g.div(counted.sum(..)?.clamp_min(1)?)? } else { g };
        Ok(vec![counted.where_cond(probabilities.sub(one_hot)?.mul(g)?, 0)?])
    }
}

impl Primitive for CrossEntropyBackward {
    fn kind(&self) -> OpKind {
        OpKind::CrossEntropyBackward(self.0)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        check_cotangent(&inputs[0], self.0.infer(&inputs[1..])?[0].shape())?;
        one(inputs[1].clone())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(backend(inputs[1].device()).cross_entropy_backward(self.0, &inputs[0], &inputs[1], &inputs[2])?)
    }

    fn flow(&self, input: usize) -> Flow {
        if input < 2 { Flow::Passes } else { Flow::Stops }
    }

    by_decomposition!();

    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsComputed
    }
}

impl CrossEntropyOptions {
    fn class_weights(&self, log_probs: &Tensor, dim: usize) -> Result<Option<Tensor>> {
        parameter("the weight", self.weight.as_ref(), &log_probs.shape()[dim..=dim], log_probs.dtype())
    }

    /// The negated sum of `terms` over the classes, weighted.
    fn over_classes(&self, terms: Tensor, dim: usize) -> Result<Tensor> {
        let weight = self.class_weights(&terms, dim)?.map(|weight| along_classes(&weight, &terms)).transpose()?;
        weighted(terms, weight.as_ref())?.sum(dim)?.neg()
    }

    fn against_classes(&self, log_probs: Tensor, dim: usize, target: &Tensor) -> Result<Tensor> {
        check_classes(log_probs.shape(), dim, target.shape(), target.dtype())?;
        let (smoothing, count) = (self.label_smoothing, log_probs.shape()[dim]);
        let target = target.detach().to(DType::I64)?;
        let counted = target.ne(self.ignore_index)?;
        let classes = counted.where_cond(target, 0)?;
        let picked = log_probs.gather(dim, &classes.unsqueeze(dim)?)?.squeeze(dim)?;
        let weights = match self.class_weights(&log_probs, dim)? {
            Some(weight) => {
                counted.where_cond(weight.index_select(0, &classes.reshape(-1)?)?.reshape(classes.shape())?, 0)?
            }
            None => counted.to(log_probs.dtype())?,
        };
        let mut losses = counted.where_cond(picked.neg()?, 0)?.mul(&weights)?;
        if smoothing > 0.0 {
            let spread = counted.where_cond(self.over_classes(log_probs, dim)?, 0)?;
            losses = losses.mul(1.0 - smoothing)?.add_product(spread, smoothing / count as f64)?;
        }
        match self.reduction {
            Reduction::Mean => losses.sum(..)?.div(weights.sum(..)?),
            reduction => reduction.of(losses),
        }
    }

    fn against_probabilities(&self, log_probs: Tensor, dim: usize, mut target: Tensor) -> Result<Tensor> {
        ensure!(
            target.shape() == log_probs.shape(),
            Shape,
            "a float target holds probabilities and needs the input's shape {:?}, not {:?}; class indices are integers",
            log_probs.shape(),
            target.shape()
        );
        ensure!(self.ignore_index < 0, Value, "`ignore_index` needs class indices, but the target holds probabilities");
        let smoothing = self.label_smoothing;
        if smoothing > 0.0 {
            target = target.mul(1.0 - smoothing)?.add(smoothing / log_probs.shape()[dim] as f64)?;
        }
        self.reduction.of(self.over_classes(log_probs.mul(target)?, dim)?)
    }
}

impl Tensor {
    /// The mean cross-entropy between these logits and `target`.
    ///
    /// The logits are `[classes]`, or `[batch, classes, …]`. `target` holds integer classes, in that shape without the
    /// classes, where -100 is ignored; or probabilities, in the shape of the logits.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let loss = Tensor::new([[0.0, 0.0], [9.0, 9.0]]).cross_entropy(&Tensor::new([0i64, 1]))?;
    /// assert_abs_diff_eq!(loss, Tensor::new(2f64.ln()));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cross_entropy(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("cross_entropy", || self.cross_entropy_with(target, CrossEntropyOptions::new()))
    }

    /// [`cross_entropy`](Self::cross_entropy) with class weights, label smoothing and more.
    #[track_caller]
    pub fn cross_entropy_with(&self, target: impl AsRef<Self>, options: CrossEntropyOptions) -> Result<Self> {
        let target = target.as_ref();
        call("cross_entropy_with", || {
            let (dim, smoothing) = (class_dim(self.shape())?, options.label_smoothing);
            ensure!((0.0..=1.0).contains(&smoothing), Value, "the label smoothing must be in 0..=1, not {smoothing}");
            if target.dtype().is_float() {
                check_float("the input", self.dtype())?;
                return in_floats([self, target], |[x, target]| {
                    options.against_probabilities(x.log_softmax(dim)?, dim, target)
                });
            }
            match options.reduction {
                total @ (Reduction::Mean | Reduction::Sum) if options.weight.is_none() && smoothing == 0.0 => {
                    let mean = total == Reduction::Mean;
                    apply(CrossEntropy { dim, ignored: options.ignore_index, mean }, [self, target])
                }
                _ => in_floats([self], |[x]| options.against_classes(x.log_softmax(dim)?, dim, target)),
            }
        })
    }

    /// The mean of these log-probabilities at the integer classes in `target`, negated. The shapes are those of
    /// [`cross_entropy`](Self::cross_entropy), which is this after `log_softmax`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([[-1.0, -2.0], [-3.0, -4.0]]).nll_loss(&Tensor::new([0, 1]))?, Tensor::new(2.5));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nll_loss(&self, target: impl AsRef<Self>) -> Result<Self> {
        call("nll_loss", || self.nll_loss_with(target, NllLossOptions::new()))
    }

    /// [`nll_loss`](Self::nll_loss) with class weights and more.
    #[track_caller]
    pub fn nll_loss_with(&self, target: impl AsRef<Self>, options: NllLossOptions) -> Result<Self> {
        let target = target.as_ref();
        call("nll_loss_with", || {
            let NllLossOptions { weight, ignore_index, reduction } = options;
            let options = CrossEntropyOptions { weight, ignore_index, reduction, label_smoothing: 0.0 };
            in_floats([self], |[x]| options.against_classes(x, class_dim(self.shape())?, target))
        })
    }
}
