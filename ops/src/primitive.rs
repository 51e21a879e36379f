//! The trait that every primitive op implements.

mod batch;
mod duals;

pub(crate) use batch::{Batch, Batched};
pub(crate) use duals::{Duals, Pushed, Tangents};

use crate::backward::context::{Context, Cotangents, Saves};
use crate::backward::gradient::Gradients;
use crate::dispatch::{OpKind, Precision};
use crate::eager::order::ResultOrder;
use crate::{Tensor, devices};
use smallvec::SmallVec;
use wengert_core::{Array, Buffer, DType, Device, Layout, Result, Spec, Target};

/// The shape, dtype and device of each result of a primitive.
pub(crate) type Specs = SmallVec<[Spec; 1]>;

/// The results of a primitive.
pub(crate) type Outputs = SmallVec<[Array; 1]>;

/// The [`Specs`] or the [`Outputs`] of a primitive with one result.
#[inline(always)]
pub(crate) fn one<T>(result: T) -> Result<SmallVec<[T; 1]>> {
    Ok(SmallVec::from_buf([result]))
}

/// A function of other ops that computes the results of a primitive, or the first few, from its inputs.
pub(crate) type Decomposition<'a> = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + 'a>;

/// An op with a kernel and a backward rule: a struct of attributes, run by [`apply`](crate::eager::apply::apply).
pub(crate) trait Primitive: Send + Sync + 'static {
    /// The op and its attributes as data that a transform can match on, without its [`sizes`](Self::sizes).
    fn kind(&self) -> OpKind;

    /// Makes every check that needs no data, and gives the shape and dtype of each result.
    fn infer(&self, inputs: &[Spec]) -> Result<Specs>;

    /// Computes the results, whose `specs` came from `infer`. It is a pure function of the attributes and the inputs,
    /// so that it can be run again.
    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs>;

    /// The vector-Jacobian product: the gradients of the inputs, given the cotangents of the results.
    ///
    /// It is written in tensor ops and reads no value into Rust, so it can be differentiated and traced. A gradient may
    /// be larger than its input by broadcasting, and of any dtype: it is unbroadcast and cast as it crosses its edge.
    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients>;

    /// The Jacobian-vector product: the tangents of the results. Without this rule, forward mode applies a linear op to
    /// the tangents, goes through the [`decomposition`](Self::decomposition), or else transposes `backward`.
    fn jvp(&self, _duals: &Duals) -> Pushed {
        Ok(None)
    }

    /// The results for a whole batch, with the samples first. Without this rule, `vmap` goes through the
    /// [`decomposition`](Self::decomposition), or else runs the op for each sample.
    fn batch(&self, _batch: &Batch) -> Batched {
        Ok(None)
    }

    /// Whether the op is jointly linear in the inputs whose gradient [passes](Self::flow). Such an op may save only its
    /// remaining inputs, such as indices.
    fn is_linear(&self) -> bool {
        false
    }

    /// Whether a derivative is infinite at some finite point, as that of `sqrt` is at zero.
    fn is_singular(&self) -> bool {
        false
    }

    /// The op in terms of other ops, if it is a fused one.
    fn decomposition(&self) -> Option<Decomposition<'_>> {
        None
    }

    /// What `backward` reads, given which inputs are tracked.
    fn saves(&self, _needs: &[bool]) -> Saves {
        Saves::NOTHING
    }

    /// What happens to the gradient of an input that is tracked.
    fn flow(&self, _input: usize) -> Flow {
        Flow::Passes
    }

    /// Whether `backward` only moves elements of its cotangent, and so cannot make a NaN.
    fn only_moves(&self) -> bool {
        false
    }

    /// The attributes that follow the sizes of the inputs. A graph with open dims sets them, and `infer` checks them.
    fn sizes(&mut self) -> Vec<&mut usize> {
        Vec::new()
    }

    /// What the op needs of its inputs under mixed precision.
    fn precision(&self) -> Precision {
        Precision::AsGiven
    }

    /// The device of the results, if it is not that of the inputs.
    #[inline(always)]
    fn device(&self) -> Option<Device> {
        None
    }

    /// Whether the kernel of any device takes a 0-d input that is on the CPU. Otherwise such an input is moved.
    #[inline(always)]
    fn takes_numbers(&self) -> bool {
        false
    }

    /// The logical layout of the results.
    #[inline(always)]
    fn result_order(&self) -> ResultOrder {
        ResultOrder::RowMajor
    }

    /// Stands in for `infer` and `forward` where the inputs, which lie in main memory, are plainly valid, and the one
    /// result is laid out as one of them is. On a few elements those two cost more than the kernel.
    #[inline(always)]
    fn fast_path<'a>(&self, _inputs: &'a [Array]) -> Result<Option<(Buffer, &'a Layout, DType)>> {
        Ok(None)
    }

    /// [`infer`](Self::infer), with each result on its device.
    #[inline]
    fn specs(&self, inputs: &[Spec]) -> Result<Specs> {
        let device = self.device().unwrap_or_else(|| devices::device_of(inputs.iter().map(|input| input.device)));
        let mut specs = self.infer(inputs)?;
        specs.iter_mut().for_each(|spec| spec.device = device);
        Ok(specs)
    }
}

/// A primitive that can write its one result over its first input, touching only what changes.
pub(crate) trait InPlace: Primitive + Clone {
    /// `backward` for an op that writes only a few elements: it turns the cotangent of the result into the gradient of
    /// the target in place, and gives the gradients of the other inputs. With it, a write to a view costs backward only
    /// those elements.
    const BACKWARD_IN_PLACE: Option<BackwardInPlace<Self>> = None;

    /// As `forward`, with `target` as the first input. It checks all that can fail before it writes.
    fn overwrite(&self, target: Target, others: &[Array]) -> Result<()>;
}

pub(crate) type BackwardInPlace<O> = fn(&O, &Context, &Tensor) -> Result<Gradients>;

/// What an op does with the gradient of one input.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    /// `backward` gives the gradient.
    Passes,
    /// The input has no gradient by nature, as an index has none.
    Stops,
    /// The op has no rule for the input, so a tracked one is refused.
    Refused,
}

/// The gradient methods of a [`Primitive`] whose result is not tracked, because it is made of truth values or
/// positions.
macro_rules! no_gradient {
    () => {
        fn flow(&self, _: usize) -> Flow {
            Flow::Stops
        }

        fn backward(&self, _: &Context, _: Cotangents) -> Result<Gradients> {
            Ok(Gradients::new())
        }
    };
}

/// The forward methods of a [`Primitive`] that passes on one of its inputs, and exists to give it another gradient.
macro_rules! gives_input {
    ($input:literal) => {
        fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
            one(inputs[$input].clone())
        }

        fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
            one(inputs[$input].clone())
        }
    };
}

/// The methods of a fused [`Primitive`] that is differentiated through its method `decomposed`.
macro_rules! by_decomposition {
    () => {
        fn saves(&self, _: &[bool]) -> Saves {
            Saves::INPUTS
        }

        fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
            crate::gradients::decomposition::backward(context, g, |inputs| self.decomposed(inputs))
        }

        fn decomposition(&self) -> Option<Decomposition<'_>> {
            Some(Box::new(|inputs| self.decomposed(inputs)))
        }
    };
}

pub(crate) use {by_decomposition, gives_input, no_gradient};
