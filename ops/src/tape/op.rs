//! What a primitive op is.

use super::autocast::Precision;
use super::gradient::{Gradient, Node};
use super::node::{self, Saved, SavedList, Source};
use super::order::ResultOrder;
use super::window::only;
use crate::trace::Form;
use crate::{Tensor, devices};
use smallvec::SmallVec;
use std::fmt::Debug;
use wengert_autograd::{Slots, is_grad_enabled};
use wengert_core::{Array, Buffer, DType, Device, Layout, Result, Spec, Target, error};

/// The gradient of each input of an op.
pub(crate) type Gradients = Slots<Gradient>;

/// The results of an op.
pub(crate) type Outputs = SmallVec<[Array; 1]>;

/// A primitive with one result: a struct of attributes, run by [`apply`](super::apply::apply).
pub(crate) trait Op: Clone + Debug + Send + Sync + 'static {
    /// Whether `backward` passes most of its gradient on unchanged. It then gets that of a 16-bit float in `f32`.
    const HANDS_GRADIENT_ON: bool = false;

    /// Whether its kernel on any device takes a 0-d input that is on the CPU. For other ops, such an input is moved.
    const TAKES_NUMBERS: bool = false;

    const RESULT_ORDER: ResultOrder = ResultOrder::RowMajor;

    /// The shape and dtype of the result. All validation happens here, and no data is read.
    fn infer(&self, inputs: &[Array]) -> Result<Spec>;

    /// The device of the result.
    #[inline(always)]
    fn device(&self, inputs: &[Array]) -> Device {
        devices::device_of(inputs)
    }

    /// What `infer` and `device` tell.
    #[inline(always)]
    fn spec(&self, inputs: &[Array]) -> Result<Spec> {
        Ok(self.infer(inputs)?.on(self.device(inputs)))
    }

    /// Computes the result. Given the same inputs it gives the same bits, so that a checkpoint can run it again.
    fn forward(&self, inputs: &[Array], spec: &Spec) -> Result<Array>;

    /// Stands in for `infer` and `forward` where a glance at the inputs tells that they are valid, and that the result
    /// lies as one of them does. On a few elements those two cost more than the kernel.
    #[inline(always)]
    fn at_a_glance<'a>(&self, _inputs: &'a [Array]) -> Result<Option<(Buffer, &'a Layout, DType)>> {
        Ok(None)
    }

    /// What happens to the gradient of an input that is tracked.
    fn flow(&self, _input: usize) -> Flow {
        Flow::Passes
    }

    /// What `backward` reads, given which inputs are tracked.
    fn saves(&self, _needs: &[bool]) -> Saves {
        Saves::NOTHING
    }

    /// The gradients of the inputs, given that of the result.
    ///
    /// It is written in tensor ops, so that it can be differentiated again. A gradient may be larger than its input
    /// by broadcasting, and of any dtype: it is summed and cast on its way.
    fn backward(&self, context: &Context, g: Tensor) -> Result<Gradients>;

    /// What `autocast` does with its inputs.
    #[inline(always)]
    fn precision(&self) -> Precision {
        Precision::AsGiven
    }

    /// What a trace tells of it. Only an op with a form of its own can be exported.
    fn form(&self) -> Form {
        Form::other(self)
    }

    /// The attributes that a graph may change for another size of batch. `infer` checks that they are in range.
    fn sizes(&mut self) -> Vec<&mut usize> {
        Vec::new()
    }
}

/// An op that can write its result over its first input, touching only what changes.
pub(crate) trait InPlace: Op {
    /// Whether it writes every element, so that making a new result instead would cost no more.
    const WRITES_ALL: bool = false;

    /// `backward` for an op that writes only a few elements: it turns the gradient of the result into that of the
    /// target in place, and gives those of the other inputs. With it, a write to a view costs backward only those
    /// elements.
    const BACKWARD_IN_PLACE: Option<BackwardInPlace<Self>> = None;

    /// As `forward`, with `target` as the first input. It checks all that can fail before it writes.
    fn overwrite(&self, target: Target, others: &[Array]) -> Result<()>;
}

pub(crate) type BackwardInPlace<O> = fn(&O, &Context, &Tensor) -> Result<Gradients>;

/// A primitive with any number of results, run by [`apply_many`](super::apply::apply_many).
/// The methods are those of [`Op`].
pub(crate) trait MultiOp: Debug + Send + Sync + 'static {
    /// Validates the inputs and computes the results.
    fn evaluate(&self, inputs: &[Array]) -> Result<Outputs>;

    fn result_order(&self) -> ResultOrder {
        ResultOrder::RowMajor
    }

    fn hands_gradient_on(&self) -> bool {
        false
    }

    fn flow(&self, _input: usize) -> Flow {
        Flow::Passes
    }

    fn saves(&self, _needs: &[bool]) -> Saves {
        Saves::NOTHING
    }

    /// Makes tensors of the gradients, and calls `backward`.
    fn pull(&self, context: &Context, gradients: Gradients) -> Result<Gradients> {
        self.backward(context, Gradient::finish_all(gradients)?)
    }

    /// A result that no gradient reached has `None`.
    fn backward(&self, context: &Context, gradients: Slots<Tensor>) -> Result<Gradients>;

    fn precision(&self) -> Precision {
        Precision::AsGiven
    }

    fn form(&self) -> Form {
        Form::other(self)
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        Vec::new()
    }
}

/// An [`Op`] as a [`MultiOp`].
#[derive(Clone, Debug)]
pub(crate) struct Single<O>(pub O);

impl<O: Op> MultiOp for Single<O> {
    fn evaluate(&self, inputs: &[Array]) -> Result<Outputs> {
        Ok([self.0.forward(inputs, &self.0.spec(inputs)?)?].into())
    }

    fn hands_gradient_on(&self) -> bool {
        O::HANDS_GRADIENT_ON
    }

    fn flow(&self, input: usize) -> Flow {
        self.0.flow(input)
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        self.0.saves(needs)
    }

    fn pull(&self, context: &Context, gradients: Gradients) -> Result<Gradients> {
        let g = only(gradients);
        self.0.backward(context, if O::HANDS_GRADIENT_ON { g.finish_wide() } else { g.finish() }?)
    }

    fn backward(&self, context: &Context, mut gradients: Slots<Tensor>) -> Result<Gradients> {
        gradients[0].take().map_or_else(|| Ok(Gradients::new()), |g| self.0.backward(context, g))
    }
}

/// What an op does with the gradient of one input.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    /// `backward` gives it.
    Passes,
    /// There is none by nature, as for an index.
    Stops,
    /// The op has no rule for it, so a tracked input is refused.
    Refused,
}

/// The inputs and outputs that a node keeps for backward.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Saves {
    /// The last bit stands for all later inputs too.
    inputs: u32,
    outputs: u32,
}

impl Saves {
    pub(crate) const NOTHING: Self = Self { inputs: 0, outputs: 0 };
    pub(crate) const INPUTS: Self = Self::inputs_from(0);
    pub(crate) const OUTPUTS: Self = Self { inputs: 0, outputs: !0 };

    pub(crate) const fn input(input: usize) -> Self {
        Self { inputs: 1 << input, outputs: 0 }
    }

    pub(crate) const fn inputs_from(first: usize) -> Self {
        Self { inputs: !0 << first, outputs: 0 }
    }

    pub(crate) const fn output(output: usize) -> Self {
        Self { inputs: 0, outputs: 1 << output }
    }

    pub(crate) const fn and(self, other: Self) -> Self {
        Self { inputs: self.inputs | other.inputs, outputs: self.outputs | other.outputs }
    }

    /// These if `wanted`, else nothing.
    pub(crate) const fn when(self, wanted: bool) -> Self {
        if wanted { self } else { Self::NOTHING }
    }

    /// Keeps these of the values of one call.
    #[inline]
    pub(crate) fn of(self, inputs: &[Array], outputs: &[Array]) -> Result<Option<SavedList>> {
        if self == Self::NOTHING { Ok(None) } else { self.keep(inputs, outputs) }
    }

    fn keep(self, inputs: &[Array], outputs: &[Array]) -> Result<Option<SavedList>> {
        let inputs = inputs.iter().enumerate().map(|(input, array)| (Source::Input(input), array));
        let outputs = outputs.iter().enumerate().map(|(output, array)| (Source::Output(output), array));
        node::save(inputs.chain(outputs).filter(|&(source, _)| self.has(source)))
    }

    #[inline]
    pub(crate) fn has(self, source: Source) -> bool {
        match source {
            Source::Input(input) => self.inputs >> input.min(31) & 1 == 1,
            Source::Output(output) => self.outputs >> output.min(31) & 1 == 1,
            Source::Intermediate => false,
        }
    }
}

/// What a rule can see of its node.
pub(crate) struct Context<'a> {
    pub node: &'a Node,
    /// Whether the gradient of each input is wanted in this pass.
    pub needs: &'a [bool],
    pub saved: &'a [Saved],
}

impl Context<'_> {
    /// A saved input as forward saw it.
    #[inline]
    pub(crate) fn input(&self, input: usize) -> Result<Tensor> {
        self.find(Source::Input(input))
    }

    /// A saved result.
    #[inline]
    pub(crate) fn output(&self, output: usize) -> Result<Tensor> {
        self.find(Source::Output(output))
    }

    /// All the saved inputs from `first` on.
    pub(crate) fn inputs_from(&self, first: usize) -> Result<Vec<Tensor>> {
        (first..self.needs.len()).map(|input| self.input(input)).collect()
    }

    fn find(&self, source: Source) -> Result<Tensor> {
        let saved = self.saved.iter().find(|saved| saved.source == source);
        saved
            .map(|saved| self.restore(saved))
            .ok_or_else(|| error!(Autograd, "the rule reads {source:?}, which was not saved"))
    }

    /// Gives a saved array its history back, if this pass is being recorded.
    pub(crate) fn restore(&self, saved: &Saved) -> Tensor {
        let edge = match saved.source {
            _ if !is_grad_enabled() => None,
            Source::Input(input) => self.node.inputs()[input].clone(),
            Source::Output(output) if super::apply::is_tracked_result(self.node.inputs(), saved.array().dtype()) => {
                Some(self.node.clone().into_edge(output))
            }
            _ => None,
        };
        let array = saved.array();
        Tensor::base_over(array.buffer().clone(), array.layout(), array.dtype(), edge)
    }

    /// The shape and dtype of an input whose gradient is wanted.
    pub(crate) fn input_spec(&self, input: usize) -> &Spec {
        self.node.inputs()[input].as_ref().expect("a wanted input has an edge").spec()
    }

    /// Calls `gradient` for each input whose gradient is wanted.
    #[inline]
    pub(crate) fn each<G: Into<Gradient>>(&self, mut gradient: impl FnMut(usize) -> Result<G>) -> Result<Gradients> {
        let mut gradients = Gradients::new();
        for (input, &needed) in self.needs.iter().enumerate() {
            gradients.push(if needed { Some(gradient(input)?.into()) } else { None });
        }
        Ok(gradients)
    }

    /// The gradients of an op whose first input alone can have one.
    #[inline]
    pub(crate) fn first(&self, gradient: impl Into<Gradient>) -> Result<Gradients> {
        Ok(Gradients::from_buf_and_len([Some(gradient.into()), None], 1))
    }
}

/// The gradient methods of an [`Op`] whose result is not tracked, because it is made of truth values or positions.
macro_rules! no_gradient {
    () => {
        fn flow(&self, _: usize) -> Flow {
            Flow::Stops
        }

        fn backward(&self, _: &Context, _: Tensor) -> Result<Gradients> {
            Ok(Gradients::new())
        }
    };
}

/// The forward methods of an [`Op`] that passes on one of its inputs, and exists to give it another gradient.
macro_rules! gives_input {
    ($input:literal) => {
        fn infer(&self, inputs: &[Array]) -> Result<Spec> {
            Ok(inputs[$input].spec())
        }

        fn forward(&self, inputs: &[Array], _: &Spec) -> Result<Array> {
            Ok(inputs[$input].clone())
        }
    };
}

pub(crate) use {gives_input, no_gradient};
