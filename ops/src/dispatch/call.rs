//! A call as a value, which modes can match on, keep, and make again.

use super::{OpKind, Opaque, Precision};
use crate::eager::apply::{self, Input};
use crate::eager::view::View;
use crate::eager::write::Values;
use crate::gradients::function::CustomCall;
use crate::primitive::{InPlace, Primitive, Specs};
use crate::{Tensor, devices};
use std::any::Any;
use std::sync::Arc;
use wengert_core::{Array, Result, Scalar, Spec, error};

/// One thing that a program does to tensors, without those tensors.
#[derive(Clone)]
pub enum Call {
    /// Runs a primitive.
    Op(Op),
    /// Takes a view of its input.
    View(View),
    /// Writes to its first input, and has no result.
    Write(Write),
    /// Makes a tensor of data from Rust. Each tensor is new, so a write to one does not reach the next.
    Constant(Array),
    /// Gives the values of its input with another history.
    Alias(Alias),
    /// Runs a composite that counts as one op.
    Opaque(Opaque),
    /// Runs a user's `Function`.
    Custom(CustomCall),
}

/// A primitive of any type.
#[derive(Clone)]
pub struct Op(Arc<dyn AnyPrimitive>);

/// The ways to write to a tensor.
#[derive(Clone)]
pub enum Write {
    /// Replaces the target with the second input, broadcast and cast.
    Assign,
    /// As `Assign`, with values that were computed from the target's own.
    Update,
    /// Runs a primitive straight into its first input, through a function that knows the primitive's type.
    InPlace(Op, fn(&Op, &[Tensor]) -> Result<Tensor>),
}

/// The calls that keep values and change only their history.
#[derive(Clone, Copy)]
pub enum Alias {
    /// Shares the storage, and has no history.
    Detach,
    /// Shares the storage, and is tracked.
    WithGrad,
    /// Keeps the present values and history, copy-on-write.
    Snapshot,
}

/// The methods of a primitive that need its type.
trait AnyPrimitive: Primitive + Any {
    fn execute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
    fn boxed(&self) -> Box<dyn AnyPrimitive>;
}

impl<P: Primitive + Clone> AnyPrimitive for P {
    fn execute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        apply::execute(self.clone(), inputs.iter().map(Input::Tensor))
    }

    fn boxed(&self) -> Box<dyn AnyPrimitive> {
        Box::new(self.clone())
    }
}

impl Op {
    pub(crate) fn new(primitive: impl Primitive + Clone) -> Self {
        Self(Arc::new(primitive))
    }

    pub(crate) fn primitive(&self) -> &dyn Primitive {
        &*self.0
    }

    pub(crate) fn precision(&self) -> Precision {
        self.0.precision()
    }

    /// The specs of the results for these inputs.
    pub(crate) fn infer(&self, inputs: &[Tensor]) -> Result<Specs> {
        self.0.specs(&inputs.iter().map(Tensor::spec).collect::<Vec<Spec>>())
    }
}

impl Write {
    pub(crate) fn in_place<P: InPlace>(primitive: P) -> Self {
        Self::InPlace(Op::new(primitive), |op, inputs| {
            let primitive: &P = (&*op.0 as &dyn Any).downcast_ref().expect("the function was made for this type");
            inputs[0].execute_in_place(primitive.clone(), &Vec::from_iter(inputs[1..].iter().map(Input::Tensor)))
        })
    }
}

fn set(places: Vec<&mut usize>, sizes: &[i64]) -> Result<()> {
    for (place, &size) in places.into_iter().zip(sizes) {
        *place = size.try_into().map_err(|_| error!(Shape, "a size of {size} is negative"))?;
    }
    Ok(())
}

/// The value of a 0-d constant that is a whole number. It counts as a size, since a mean may divide by one.
fn whole_number(constant: &Array) -> Option<i64> {
    let number = devices::is_number(constant).then(|| constant.first())?;
    let whole = number.to::<i64>();
    let is_exact =
        whole.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && (whole as f64).to_bits() == number.to::<f64>().to_bits();
    (is_exact && matches!(number, Scalar::Int(_) | Scalar::Float(_))).then_some(whole)
}

impl Call {
    /// What the call does, apart from its [`sizes`](Self::sizes). A primitive has the same kind in place or not.
    pub fn kind(&self) -> OpKind {
        match self {
            Self::Op(op) | Self::Write(Write::InPlace(op, _)) => op.0.kind(),
            Self::View(view) => view.kind(),
            Self::Write(_) => OpKind::Assign,
            Self::Constant(array) if whole_number(array).is_some() => OpKind::Number(0.into()),
            Self::Constant(array) if devices::is_number(array) => OpKind::Number(array.first()),
            Self::Constant(array) => OpKind::Constant(array.clone()),
            Self::Alias(Alias::Detach) => OpKind::Same("detach"),
            Self::Alias(Alias::WithGrad) => OpKind::Same("with_grad"),
            Self::Alias(Alias::Snapshot) => OpKind::Same("snapshot"),
            Self::Opaque(opaque) => opaque.kind.clone(),
            Self::Custom(_) => OpKind::Custom,
        }
    }

    /// The attributes that follow the sizes of tensors, such as the shape of a reshape.
    pub fn sizes(&self) -> Vec<i64> {
        let values = |places: Vec<&mut usize>| places.into_iter().map(|size| *size as i64).collect();
        match self {
            Self::Op(op) | Self::Write(Write::InPlace(op, _)) => values(op.0.boxed().sizes()),
            Self::View(view) => values(view.clone().sizes()),
            Self::Constant(array) => whole_number(array).into_iter().collect(),
            Self::Opaque(opaque) => values(opaque.sizes.clone().iter_mut().collect()),
            Self::Write(_) | Self::Alias(_) | Self::Custom(_) => Vec::new(),
        }
    }

    /// This call with other [`sizes`](Self::sizes), which are checked against the inputs when it is executed.
    pub(crate) fn resized(&self, sizes: &[i64]) -> Result<Self> {
        let mut call = self.clone();
        match (&mut call, sizes) {
            (Self::Op(op) | Self::Write(Write::InPlace(op, _)), _) => {
                let mut primitive = op.0.boxed();
                set(primitive.sizes(), sizes)?;
                op.0 = primitive.into();
            }
            (Self::View(view), _) => set(view.sizes(), sizes)?,
            (Self::Constant(array), &[number]) => {
                Scalar::from(number).check_fits(array.dtype())?;
                *array = Array::scalar(number.into(), array.dtype());
            }
            (Self::Opaque(opaque), _) => set(opaque.sizes.iter_mut().collect(), sizes)?,
            _ => {}
        }
        Ok(call)
    }

    /// Whether the call has a body that makes other calls.
    pub(crate) fn is_composite(&self) -> bool {
        matches!(self, Self::Opaque(_) | Self::Custom(_))
    }

    /// Whether this is a composite whose body would read one of `inputs` that [is abstract](super::is_abstract).
    pub(crate) fn reads_abstract(&self, inputs: &[Tensor]) -> bool {
        let kind = self.kind();
        inputs.iter().enumerate().any(|(position, x)| kind.reads(position, x.dtype()) && super::is_abstract(x))
    }

    /// Makes a call that writes to its first input as two: one that computes the new values, and an assignment.
    pub(crate) fn write_in_two_steps(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let write = self.clone();
        let on_a_copy = move |_: &[usize], inputs: &[Tensor]| {
            let inputs = [&[inputs[0].copy()?], &inputs[1..]].concat();
            super::dispatch(&write, &inputs).map(|_| inputs[..1].to_vec())
        };
        let compute = match self {
            Self::Write(Write::InPlace(op, _)) => Self::Op(op.clone()),
            _ => Opaque::call(OpKind::OutOfPlace(Box::new(self.kind())), &[], on_a_copy),
        };
        inputs[0].update([], |_, []| compute.dispatch_one(inputs)).map(|_| Vec::new())
    }

    /// Makes the call itself, not through the modes. They see the calls in its body.
    pub(crate) fn execute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let written = |target: Result<Tensor>| target.map(|_| Vec::new());
        match self {
            Self::Op(op) => op.0.execute(inputs),
            Self::View(view) => {
                view.check(inputs[0].shape())?;
                Ok(vec![inputs[0].execute_view(view.clone())?])
            }
            Self::Write(Write::Assign) => written(inputs[0].execute_assign((&inputs[1]).into(), Values::Foreign)),
            Self::Write(Write::Update) => written(inputs[0].execute_assign((&inputs[1]).into(), Values::Derived)),
            Self::Write(Write::InPlace(op, execute)) => written(execute(op, inputs)),
            Self::Constant(_) | Self::Alias(_) => Ok(vec![self.execute_infallible(inputs)]),
            Self::Opaque(opaque) => opaque.execute(inputs),
            Self::Custom(custom) => custom.execute(inputs),
        }
    }

    fn execute_infallible(&self, inputs: &[Tensor]) -> Tensor {
        match self {
            Self::Constant(array) => Tensor::execute_constant(array.clone()),
            Self::Alias(Alias::Detach) => inputs[0].execute_detach(),
            Self::Alias(Alias::WithGrad) => inputs[0].clone().execute_with_grad(),
            Self::Alias(Alias::Snapshot) => inputs[0].execute_snapshot(),
            _ => unreachable!("only constants and aliases cannot fail"),
        }
    }

    /// Dispatches a call that has one result.
    pub(crate) fn dispatch_one(&self, inputs: &[Tensor]) -> Result<Tensor> {
        Ok(super::dispatch(self, inputs)?.swap_remove(0))
    }

    /// Dispatches a constant or an alias, for a method that returns no `Result`. If a mode refuses, the call is made
    /// without it, and that mode reports the refusal when its scope ends.
    #[cold]
    pub(crate) fn dispatch_infallible(&self, inputs: &[Tensor]) -> Tensor {
        self.dispatch_one(inputs).unwrap_or_else(|_| self.execute_infallible(inputs))
    }
}
