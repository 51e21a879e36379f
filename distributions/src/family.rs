//! What the built-in families share: dtypes, shapes and checks around their formulas.

use crate::distribution::{lacks, lacks_kl};
use crate::internal::*;
use wengert_core::{Device, shape};

/// The formulas of a family. They take and give tensors of the working dtype, and a result may be smaller than the batch.
pub(crate) trait Family: Sized {
    const IS_CONTINUOUS: bool = true;

    /// Refuses a value outside the support.
    fn check_value(&self, x: &Tensor) -> Result<()> {
        check(x.isnan()?.logical_not()?, "the value must not be NaN")
    }

    fn log_prob(&self, x: &Tensor) -> Result<Tensor>;

    /// Samples of `shape`, which includes the batch and the event.
    fn draw(&self, shape: &[usize]) -> Result<Tensor>;

    fn cdf(&self, _x: &Tensor) -> Result<Tensor> {
        Err(lacks::<Self>("cdf"))
    }

    fn entropy(&self) -> Result<Tensor> {
        Err(lacks::<Self>("entropy"))
    }

    fn mean(&self) -> Result<Tensor> {
        Err(lacks::<Self>("mean"))
    }

    fn variance(&self) -> Result<Tensor> {
        Err(lacks::<Self>("variance"))
    }

    fn kl(&self, _q: &Self) -> Result<Tensor> {
        Err(lacks_kl::<Self>())
    }
}

/// The dtype in which a family computes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precision {
    /// The dtype of the family's results.
    Plain,
    /// `f64`, since its formulas subtract large values of `lgamma`.
    Double,
}

/// The shapes and dtypes of a distribution.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub batch: Vec<usize>,
    pub event: Vec<usize>,
    /// The dtype of the results.
    pub dtype: DType,
    /// The working dtype and the device.
    pub working: (DType, Device),
}

/// A new tensor with the value of `operand`, and its dtype if it is a tensor.
pub(crate) fn copied(operand: impl Operand) -> Result<Tensor> {
    Tensor::new(true).mul(operand)
}

impl Frame {
    /// The frame of parameters that each hold one number for a distribution.
    pub fn new(parameters: &[&Tensor], precision: Precision) -> Result<Self> {
        ensure!(!parameters.iter().any(|it| it.dtype().is_complex()), DType, "the parameters must be real");
        let dtype = if parameters.iter().any(|it| it.dtype() == DType::F64) { DType::F64 } else { DType::F32 };
        let mut devices =
            parameters.iter().filter(|it| it.ndim() > 0 || it.device() != Device::Cpu).map(|it| it.device());
        let device = devices.next().unwrap_or(Device::Cpu);
        ensure!(devices.all(|other| other == device), Device, "the parameters must be on one device");
        let batch = shape::broadcast_all(parameters.iter().map(|it| it.shape()))?.to_vec();
        let working = (if precision == Precision::Double { DType::F64 } else { dtype }, device);
        Ok(Self { batch, event: Vec::new(), dtype, working })
    }

    /// The frame in which the last dim of the batch is the event.
    pub fn of_vectors(mut self) -> Result<Self> {
        ensure!(
            self.batch.last().is_some_and(|&size| size > 0),
            Shape,
            "the parameter needs a last dim that is not empty, but is {:?}",
            self.batch
        );
        self.event.extend(self.batch.pop());
        Ok(self)
    }

    /// A parameter in the working dtype. A number is taken from `operand` again, since its `copy` is rounded to `f32`.
    pub fn parameter(&self, copy: Tensor, operand: impl Operand) -> Result<Tensor> {
        let exact = if copy.ndim() == 0 { Tensor::ones((), self.working.0)?.mul(operand)? } else { copy };
        exact.to(self.working)
    }

    /// A value in the working dtype, if its shape fits.
    pub fn value(&self, value: &Tensor) -> Result<Tensor> {
        let (batch, event, found) = (&self.batch, &self.event, value.shape());
        let fits = found.strip_suffix(&event[..]).is_some_and(|leading| shape::broadcast(leading, batch).is_ok());
        ensure!(fits, Shape, "the value is {found:?}, which does not fit a batch of {batch:?} and events of {event:?}");
        ensure!(!value.dtype().is_complex(), DType, "the value must be real");
        value.to(if value.dtype() == DType::F64 { DType::F64 } else { self.working.0 })
    }

    /// The dtype of a result that also depends on something of dtype `other`: `f64` if either is.
    pub fn dtype_with(&self, other: DType) -> DType {
        if other == DType::F64 { other } else { self.dtype }
    }

    /// A result in new memory, of at least the shape `least`, and in the dtype for `other`.
    pub fn result(&self, result: Tensor, least: &[usize], other: DType) -> Result<Tensor> {
        result.expand(shape::broadcast(result.shape(), least)?.to_vec())?.to(self.dtype_with(other))?.copy()
    }

    pub fn sample_shape(&self, leading: &[usize]) -> Vec<usize> {
        [leading, &self.batch, &self.event].concat()
    }

    /// The smallest normal number and the gap below 1, in the dtype of the results.
    pub fn limits(&self) -> (f64, f64) {
        limits(self.dtype)
    }

    /// Uniform numbers that are neither 0 nor 1.
    pub fn open_uniform(&self, shape: &[usize]) -> Result<Tensor> {
        Tensor::rand(shape, self.working)?.clamp_min(limits(self.working.0).1)
    }
}

/// The smallest normal number and the gap below 1 in `f64`, or else in `f32`.
pub(crate) fn limits(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F64 => (f64::MIN_POSITIVE, f64::EPSILON / 2.0),
        _ => (f32::MIN_POSITIVE.into(), (f32::EPSILON / 2.0).into()),
    }
}

/// Gives the [`Frame`] of the named operands, and binds each name to its tensor in the working dtype.
macro_rules! frame {
    (let $frame:ident = $precision:ident($($name:ident),+)) => {
        $(let $name = ($crate::family::copied(&$name)?, $name);)+
        let $frame = Frame::new(&[$(&$name.0),+], Precision::$precision)?;
        $(let $name = $frame.parameter($name.0, $name.1)?;)+
    };
}

/// Declares a distribution with these fields and a `frame`, and implements `Distribution` from its [`Family`].
macro_rules! family {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name {
            frame: Frame,
            $($(#[$field_doc])* $field: $type,)+
        }

        impl $crate::Distribution for $name {
            fn batch_shape(&self) -> &[usize] {
                &self.frame.batch
            }

            fn event_shape(&self) -> &[usize] {
                &self.frame.event
            }

            fn log_prob(&self, value: &Tensor) -> Result<Tensor> {
                $crate::family::run(stringify!($name), || {
                    let x = self.frame.value(value)?;
                    self.check_value(&x)?;
                    self.frame.result(Family::log_prob(self, &x)?, &self.frame.batch, value.dtype())
                })
            }

            fn sample_n(&self, shape: &[usize]) -> Result<Tensor> {
                let draw = || $crate::family::draw(self, &self.frame, shape);
                Ok($crate::family::run(stringify!($name), || wengert_ops::gradients::no_grad(draw))?.detach())
            }

            fn rsample_n(&self, shape: &[usize]) -> Result<Tensor> {
                $crate::family::run(stringify!($name), || {
                    ensure!(Self::IS_CONTINUOUS, Autograd, "a discrete sample has no gradient; use `sample` and `log_prob`");
                    $crate::family::draw(self, &self.frame, shape)
                })
            }

            fn cdf(&self, value: &Tensor) -> Result<Tensor> {
                let cdf = || Family::cdf(self, &self.frame.value(value)?);
                $crate::family::run(stringify!($name), || self.frame.result(cdf()?, &self.frame.batch, value.dtype()))
            }

            fn entropy(&self) -> Result<Tensor> {
                let frame = &self.frame;
                $crate::family::run(stringify!($name), || frame.result(Family::entropy(self)?, &frame.batch, frame.dtype))
            }

            fn mean(&self) -> Result<Tensor> {
                let (frame, shape) = (&self.frame, self.frame.sample_shape(&[]));
                $crate::family::run(stringify!($name), || frame.result(Family::mean(self)?, &shape, frame.dtype))
            }

            fn variance(&self) -> Result<Tensor> {
                let (frame, shape) = (&self.frame, self.frame.sample_shape(&[]));
                $crate::family::run(stringify!($name), || frame.result(Family::variance(self)?, &shape, frame.dtype))
            }

            fn kl_divergence(&self, other: &dyn $crate::Distribution) -> Result<Tensor> {
                let q: &Self = $crate::distribution::same_family(other)?;
                $crate::family::run("kl_divergence", || {
                    let (own, other) = (&self.frame.event, &q.frame.event);
                    ensure!(own == other, Shape, "the events must have one shape, not {own:?} and {other:?}");
                    let batch = wengert_core::shape::broadcast(&self.frame.batch, &q.frame.batch)?;
                    self.frame.result(self.kl(q)?, &batch, q.frame.dtype)
                })
            }
        }
    };
}

pub(crate) use {family, frame};

/// Runs a formula in full precision. Its errors and its nodes carry the name `op` and the user's line.
#[track_caller]
pub(crate) fn run<T>(op: &'static str, formula: impl FnOnce() -> Result<T>) -> Result<T> {
    call(op, || wengert_ops::autocast(DType::F32, formula))
}

/// Samples with the dims `leading` in front. Classes stay integers.
pub(crate) fn draw(family: &impl Family, frame: &Frame, leading: &[usize]) -> Result<Tensor> {
    let samples = family.draw(&frame.sample_shape(leading))?;
    if samples.dtype() == DType::I64 { Ok(samples) } else { samples.to(frame.dtype) }
}
