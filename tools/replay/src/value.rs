//! What steps take and give.

use wengert::{DType, Scalar, Subscript, Tensor};

#[derive(Clone)]
pub enum Value {
    Null,
    Number(Scalar),
    Text(String),
    Bytes(Vec<u8>),
    Optimizer(SharedOptimizer),
    DType(DType),
    Tensor(Tensor),
    List(Vec<Value>),
    Subscripts(Vec<Subscript>),
    Dict(Vec<(String, Value)>),
    Distribution(SharedDistribution),
    Module(crate::ops::module::Shared),
    Function(crate::ops::transforms::Function),
    /// The value of a step that was refused.
    Error(String),
}

pub type SharedDistribution = std::rc::Rc<dyn wengert::distributions::Distribution>;
pub type SharedOptimizer = std::rc::Rc<std::cell::RefCell<dyn wengert::optim::Optimizer>>;

/// A tensor or a number. [`with_operand!`] passes one to a method.
pub enum Operand {
    Tensor(Tensor),
    Number(Scalar),
}

/// Evaluates `$body` with each named [`Operand`] bound to its tensor or its number.
#[macro_export]
macro_rules! with_operand {
    ($name:ident $(, $others:ident)* => $body:expr) => {
        match &$name {
            $crate::value::Operand::Tensor($name) => $crate::with_operand!($($others),* => $body),
            $crate::value::Operand::Number($name) => $crate::with_operand!($($others),* => $body),
        }
    };
    (=> $body:expr) => { $body };
}

/// A type that an argument can be taken as.
pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty { $($pattern:pat => $result:expr),+ $(,)? })*) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                #[allow(unreachable_patterns)]
                match value {
                    $($pattern => $result,)+
                    _ => None,
                }
            }
        }
    )*};
}

from_value! {
    Value { value => Some(value) }
    Tensor { Value::Tensor(tensor) => Some(tensor) }
    Scalar { Value::Number(number) => Some(number) }
    Operand { Value::Tensor(tensor) => Some(Self::Tensor(tensor)), Value::Number(number) => Some(Self::Number(number)) }
    bool { Value::Number(Scalar::Bool(flag)) => Some(flag) }
    i64 { Value::Number(Scalar::Int(number)) => number.try_into().ok() }
    usize { Value::Number(Scalar::Int(number)) => number.try_into().ok() }
    f64 { Value::Number(Scalar::Float(number)) => Some(number), Value::Number(Scalar::Int(number)) => Some(number as f64) }
    (f64, f64) { pair => Vec::from_value(pair)?.try_into().ok().map(<[f64; 2]>::into) }
    SharedDistribution { Value::Distribution(distribution) => Some(distribution) }
    SharedOptimizer { Value::Optimizer(optimizer) => Some(optimizer) }
    crate::ops::transforms::Function { Value::Function(function) => Some(function) }
    String { Value::Text(text) => Some(text) }
    DType { Value::DType(dtype) => Some(dtype) }
    Subscripts { Value::Subscripts(subscripts) => Some(Self(subscripts)) }
}

pub struct Subscripts(pub Vec<Subscript>);

/// A single item counts as a list of one.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::List(items) => items.into_iter().map(T::from_value).collect(),
            item => Some(vec![T::from_value(item)?]),
        }
    }
}

macro_rules! into_value {
    ($($type:ty => |$value:pat_param| $result:expr;)*) => {$(
        impl From<$type> for Value {
            fn from($value: $type) -> Self {
                $result
            }
        }
    )*};
}

into_value! {
    () => |()| Self::Null;
    bool => |flag| Self::Number(flag.into());
    Tensor => |tensor| Self::Tensor(tensor);
    Option<Tensor> => |tensor| tensor.map_or(Self::Null, Self::Tensor);
    Vec<Tensor> => |tensors| Self::List(tensors.into_iter().map(Self::Tensor).collect());
    (Tensor, Tensor) => |(a, b)| vec![a, b].into();
    (Tensor, Tensor, Tensor) => |(a, b, c)| vec![a, b, c].into();
}
