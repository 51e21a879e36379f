//! A row of the table. The top of `table.rs` says what each method declares.

use super::Input;
use wengert::Complex;
use wengert::args::{IntoOutputs, TensorData};
use wengert::ndarray::{Array, ArrayD, Dimension};
use wengert::prelude::*;

pub type Function = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>>;
type OfElements = Box<dyn Fn(&[Complex<f64>]) -> Complex<f64>>;
type OfArrays = Box<dyn Fn(&[ArrayD<f64>]) -> ArrayD<f64>>;
type Sides = Box<dyn Fn(&[Tensor], &[Tensor]) -> Result<(Tensor, Tensor)>>;

thread_local!(static SEEDS: std::cell::Cell<bool> = const { std::cell::Cell::new(true) });

/// Runs `body`, in which the functions of rows do not seed the generator.
pub(super) fn unseeded<T>(body: impl FnOnce() -> T) -> T {
    SEEDS.set(false);
    let result = body();
    SEEDS.set(true);
    result
}

/// Seeds the generator first, so that random ops can be compared between calls.
fn function<O: IntoOutputs>(call: impl Fn(&[Tensor]) -> Result<O> + 'static) -> Function {
    Box::new(move |inputs| {
        if SEEDS.get() {
            wengert::manual_seed(0);
        }
        call(inputs).map(O::into_tensors)
    })
}

pub(super) enum Reference {
    /// For the inputs of a check of this dtype.
    Elementwise(DType, OfElements),
    Ndarray(OfArrays),
    Twin(Function),
    /// For the output at this position.
    Literal(usize, Tensor),
    Identity(Sides),
}

/// How many derivatives finite differences can confirm.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Derivatives {
    None,
    Unconfirmed,
    First,
    Second,
}

pub struct Row {
    pub name: String,
    pub(super) inputs: Vec<Input>,
    pub call: Function,
    pub(super) references: Vec<Reference>,
    pub in_place: Option<Function>,
    pub(super) dtypes: Vec<DType>,
    pub(super) derivatives: Derivatives,
    pub(super) tolerance: f64,
    pub(super) any_shape: bool,
    pub(super) empty_batch: bool,
    pub(super) depends_on_dtype: bool,
}

pub fn row<O: IntoOutputs>(
    name: impl Into<String>,
    inputs: impl Into<Vec<Input>>,
    call: impl Fn(&[Tensor]) -> Result<O> + 'static,
) -> Row {
    Row::new(name.into(), inputs.into(), function(call))
}

impl Row {
    fn new(name: String, inputs: Vec<Input>, call: Function) -> Self {
        Self {
            name,
            inputs,
            call,
            references: Vec::new(),
            in_place: None,
            dtypes: vec![DType::F64, DType::F32, DType::F16, DType::BF16],
            derivatives: Derivatives::Second,
            tolerance: 1.0,
            any_shape: false,
            empty_batch: false,
            depends_on_dtype: false,
        }
    }

    fn reference(mut self, reference: Reference) -> Self {
        self.references.push(reference);
        self
    }

    pub fn unary(self, reference: impl Fn(f64) -> f64 + 'static) -> Self {
        self.elementwise(move |x| reference(x[0]))
    }

    pub fn binary(self, reference: impl Fn(f64, f64) -> f64 + 'static) -> Self {
        self.elementwise(move |x| reference(x[0], x[1]))
    }

    pub fn elementwise(self, reference: impl Fn(&[f64]) -> f64 + 'static) -> Self {
        let of_reals = move |z: &[Complex<f64>]| reference(&z.iter().map(|z| z.re).collect::<Vec<_>>()).into();
        self.reference(Reference::Elementwise(DType::F64, Box::new(of_reals)))
    }

    pub fn complex_elementwise(self, reference: impl Fn(&[Complex<f64>]) -> Complex<f64> + 'static) -> Self {
        self.complex().reference(Reference::Elementwise(DType::ComplexF64, Box::new(reference)))
    }

    pub fn ndarray<D: Dimension>(self, reference: impl Fn(&[ArrayD<f64>]) -> Array<f64, D> + 'static) -> Self {
        self.reference(Reference::Ndarray(Box::new(move |arrays| reference(arrays).into_dyn())))
    }

    pub fn twin<O: IntoOutputs>(self, twin: impl Fn(&[Tensor]) -> Result<O> + 'static) -> Self {
        self.reference(Reference::Twin(function(twin)))
    }

    pub fn expect(self, data: impl TensorData) -> Self {
        let position = self.references.iter().filter(|reference| matches!(reference, Reference::Literal(..))).count();
        self.reference(Reference::Literal(position, Tensor::new(data)))
    }

    pub fn identity(self, sides: impl Fn(&[Tensor], &[Tensor]) -> Result<(Tensor, Tensor)> + 'static) -> Self {
        self.reference(Reference::Identity(Box::new(sides)))
    }

    pub fn in_place(self, call: impl Fn(&[Tensor]) -> Result<Tensor> + 'static) -> Self {
        Self { in_place: Some(function(call)), ..self }
    }

    fn taking(mut self, dtypes: &[DType]) -> Self {
        self.dtypes.retain(|dtype| !dtypes.contains(dtype));
        self.dtypes.extend(dtypes);
        self
    }

    pub fn complex(self) -> Self {
        self.taking(&[DType::ComplexF64, DType::ComplexF32])
    }

    pub fn integers(self) -> Self {
        self.taking(&[DType::I64, DType::I32, DType::I16])
    }

    pub fn without_half(mut self) -> Self {
        self.dtypes.retain(|dtype| !matches!(dtype, DType::F16 | DType::BF16));
        self
    }

    pub fn tolerance(self, factor: f64) -> Self {
        Self { tolerance: factor, ..self }
    }

    pub fn any_shape(self) -> Self {
        Self { any_shape: true, ..self }
    }

    pub fn empty_batch(self) -> Self {
        Self { empty_batch: true, ..self }
    }

    pub fn not_differentiable(self) -> Self {
        Self { derivatives: Derivatives::None, ..self }
    }

    pub fn no_finite_differences(self, _why: &str) -> Self {
        Self { derivatives: Derivatives::Unconfirmed, ..self }
    }

    pub fn no_second_derivative(self, _why: &str) -> Self {
        Self { derivatives: Derivatives::First, ..self }
    }

    pub fn depends_on_dtype(self, _why: &str) -> Self {
        Self { depends_on_dtype: true, ..self }
    }
}
