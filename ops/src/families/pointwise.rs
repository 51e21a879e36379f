//! Elementwise ops. They are all one primitive, [`Map`], which a [`Definition`] describes.

mod activation;
mod arithmetic;
mod bessel;
mod classify;
mod complex;
mod exponential;
mod gamma;
mod logic;
mod macros;
mod many;
mod normal;
mod rectifier;
mod representation;
mod rounding;
mod select;
mod special;
mod trigonometry;
mod unary;

pub(crate) mod options {
    pub use super::activation::{EluOptions, GeluApproximation, GeluOptions, SoftplusOptions};
    pub use super::arithmetic::{AddOptions, AddcmulOptions, DivOptions, RoundingMode};
    pub use super::classify::{IscloseOptions, NanToNumOptions};
    pub use super::rectifier::{HardshrinkOptions, HardtanhOptions, LeakyReluOptions, SoftshrinkOptions};
    pub use super::rounding::RoundOptions;
    pub use super::special::LogitOptions;
}

pub(crate) use arithmetic::coefficient;
pub(crate) use macros::{composite, pointwise};
pub(crate) use select::only_where;

use crate::backward::node::SavedAs;
use crate::eager::apply::apply_to_few;
use crate::internal::*;
use crate::primitive::InPlace;
use smallvec::SmallVec;
use wengert_core::dtype::{Kind, Promotion};
use wengert_core::kernel::Pointwise;
use wengert_core::{Buffer, Target};

/// Holds each [`Definition`] as a constant with the name of its op.
pub(crate) struct Elementwise;

/// An elementwise op. [`pointwise!`] writes these.
pub(crate) struct Definition {
    pub name: &'static str,
    pub in_place_name: &'static str,
    pub kernel: Pointwise,
    pub domain: Domain,
    /// The backward rule of each operand, up to the last that has a gradient.
    pub rules: &'static [Rule],
}

/// The backward rule of one operand: its gradient, from the cotangent and the values that the rule saves.
pub(crate) struct Rule {
    pub saves: Saves,
    pub gradient: fn(&Operands, Tensor) -> Result<Tensor>,
}

/// The kinds of dtype that an op takes, and the dtype that it computes in.
#[derive(Clone, Copy)]
pub(crate) struct Domain {
    least: Kind,
    greatest: Kind,
    compute: fn(DType) -> DType,
}

#[rustfmt::skip]
impl Domain {
    pub(crate) const ANY: Self = Self { least: Kind::Bool, greatest: Kind::Complex, compute: std::convert::identity };
    pub(crate) const NUMBERS: Self = Self { least: Kind::Integer, ..Self::ANY };
    pub(crate) const ORDERED: Self = Self { greatest: Kind::Float, ..Self::ANY };
    pub(crate) const REALS: Self = Self { least: Kind::Integer, ..Self::ORDERED };
    pub(crate) const BITS: Self = Self { greatest: Kind::Integer, ..Self::ANY };
    pub(crate) const INTEGERS: Self = Self { least: Kind::Integer, ..Self::BITS };
    pub(crate) const INEXACT: Self = Self { least: Kind::Float, ..Self::ANY };
    pub(crate) const FLOATS: Self = Self { least: Kind::Float, ..Self::ORDERED };
    /// `bool` becomes `i64`.
    pub(crate) const AS_NUMBER: Self =
        Self { compute: |dtype| if dtype == DType::Bool { DType::I64 } else { dtype }, ..Self::ANY };
    /// Integers become `f32`.
    pub(crate) const AS_FLOAT: Self = Self { compute: dtype::floating, ..Self::ANY };
    pub(crate) const AS_REAL_FLOAT: Self = Self { compute: dtype::floating, ..Self::ORDERED };
    /// Anything but zero is true.
    pub(crate) const AS_BOOL: Self = Self { compute: |_| DType::Bool, ..Self::ANY };
}

impl Domain {
    #[inline]
    pub(crate) fn check(self, dtype: DType) -> Result<()> {
        let kind = Kind::of(dtype);
        ensure!(
            (self.least..=self.greatest).contains(&kind),
            DType,
            "{dtype} tensors are not supported{}",
            if kind < self.least && self.least == Kind::Float { "; cast to a float dtype with `to`" } else { "" }
        );
        Ok(())
    }
}

impl Definition {
    /// Checks `operands`, and builds the primitive with the dtype to compute in.
    #[inline(always)]
    fn prepare(&'static self, operands: &[Arg]) -> Result<Map> {
        let promoted = promote(operands)?;
        self.domain.check(promoted)?;
        let mut dtype = (self.domain.compute)(promoted);
        if matches!(dtype, DType::F16 | DType::BF16) && self.needs_range() {
            dtype = Precision::Full.of(dtype);
        }
        for operand in operands {
            if let Arg::Scalar(scalar) = operand {
                dtype = self.admit(scalar, dtype)?;
            }
        }
        Ok(Map { definition: self, dtype })
    }

    /// Whether `autocast` runs this op in `f32`, because its results or its derivatives leave the range of `f16`.
    fn needs_range(&self) -> bool {
        use Pointwise::*;
        matches!(
            self.kernel,
            Acos | Asin
                | Cosh
                | Erfcx
                | Erfinv
                | I0
                | I1
                | Ldexp
                | Ndtri
                | Zeta
                | Exp
                | Exp2
                | Expm1
                | Log
                | Log10
                | Log1p
                | Log2
                | Pow
                | Reciprocal
                | Rsqrt
                | Sinh
                | Softplus
                | Square
                | Tan
        )
    }

    /// Whether a derivative is infinite at some finite point.
    fn is_singular(&self) -> bool {
        use Pointwise::*;
        let is_inverse = matches!(self.kernel, Acos | Acosh | Asin | Atanh | Erfinv | Logit | Ndtri);
        let is_logarithm = matches!(self.kernel, Log | Log10 | Log1p | Log2 | Xlogy | Xlog1py | Entr);
        let is_gamma = matches!(self.kernel, Igamma | Igammac | Lgamma | Polygamma | Zeta);
        is_inverse || is_logarithm || is_gamma || matches!(self.kernel, Div | Pow | Reciprocal | Rsqrt | Sqrt)
    }

    /// The dtype to compute in, given the promoted `dtype` and a `scalar` operand that may not fit in it.
    fn admit(&self, scalar: &Scalar, dtype: DType) -> Result<DType> {
        if scalar.fits(dtype) {
            Ok(dtype)
        } else if self.kernel.output(dtype) == DType::Bool {
            // A comparison is defined for any number, so compare in a dtype that holds both sides.
            Ok(if dtype != DType::U64 && scalar.fits(DType::I64) { DType::I64 } else { DType::F64 })
        } else {
            scalar.check_fits(dtype).map(|()| dtype)
        }
    }

    #[track_caller]
    pub(crate) fn apply(&'static self, operands: &[Arg]) -> Result<Tensor> {
        call(self.name, || match operands.len() {
            1 => self.apply_to::<1>(operands),
            2 => self.apply_to::<2>(operands),
            _ => self.apply_to::<3>(operands),
        })
    }

    #[inline(always)]
    fn apply_to<const N: usize>(&'static self, operands: &[Arg]) -> Result<Tensor> {
        let operands: &[Arg; N] = operands.as_array().expect("a kernel has one to three operands");
        let map = self.prepare(operands)?;
        apply_to_few::<N>(map, |position| map.input(&operands[position]))
    }

    /// Applies the op to the gradient `g` and `other`, reusing the buffer of `g` if nothing else refers to it.
    pub(crate) fn apply_reusing(&'static self, mut g: Tensor, other: &Tensor) -> Result<Tensor> {
        if g.can_reuse_buffer(other) {
            return self.apply_in_place(&g, &[g.arg(), other.arg()]);
        }
        self.apply(&[g.arg(), other.arg()])
    }

    /// The first of `operands` is `target`.
    #[track_caller]
    pub(crate) fn apply_in_place(&'static self, target: &Tensor, operands: &[Arg]) -> Result<Tensor> {
        call(self.in_place_name, || {
            let map = self.prepare(operands)?;
            target.apply_in_place(
                map,
                &operands[1..].iter().map(|operand| map.input(operand)).collect::<SmallVec<[_; 2]>>(),
            )
        })
    }
}

/// The promoted dtype of `operands`.
#[inline(always)]
pub(crate) fn promote(operands: &[Arg]) -> Result<DType> {
    if let [Arg::Tensor(first), others @ ..] = operands
        && others.iter().all(|other| match other {
            Arg::Tensor(tensor) => tensor.dtype() == first.dtype(),
            Arg::Scalar(scalar) => Kind::of(scalar.default_dtype()) <= Kind::of(first.dtype()),
        })
    {
        return Ok(first.dtype());
    }
    promote_mixed(operands)
}

fn promote_mixed(operands: &[Arg]) -> Result<DType> {
    let mut promotion = Promotion::default();
    for operand in operands {
        match operand {
            Arg::Tensor(tensor) => promotion.tensor(tensor.dtype(), tensor.ndim())?,
            Arg::Scalar(scalar) => promotion.scalar(*scalar)?,
        }
    }
    Ok(promotion.result())
}

/// Applies an elementwise kernel to inputs that broadcast together.
#[derive(Clone, Copy)]
struct Map {
    definition: &'static Definition,
    dtype: DType,
}

impl Map {
    #[inline]
    fn input<'a>(self, operand: &Arg<'a>) -> Input<'a> {
        match *operand {
            Arg::Tensor(tensor) => Input::Tensor(tensor),
            Arg::Scalar(scalar) => Input::Scalar(scalar, dtype::widened(self.dtype)),
        }
    }
}

impl Primitive for Map {
    #[inline(always)]
    fn takes_numbers(&self) -> bool {
        true
    }

    #[inline]
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(Spec::new(shape::broadcast_all(inputs.iter().map(Spec::shape))?, self.definition.kernel.output(self.dtype)))
    }

    /// The result follows the stride order of the first input that is not broadcast.
    #[inline]
    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        let spec = &specs[0];
        let model =
            inputs.iter().find(|input| shape::same(input.shape(), &spec.shape) && !input.layout().is_expanded());
        let mut out = match model {
            Some(model) => Array::empty_on(spec.device, model.layout().to_dense(), spec.dtype)?,
            None => spec.empty()?,
        };
        backend(spec.device).map(self.definition.kernel, self.dtype, inputs, out.target())?;
        one(out)
    }

    #[inline(always)]
    fn fast_path<'a>(&self, inputs: &'a [Array]) -> Result<Option<(Buffer, &'a Layout, DType)>> {
        let (kernel, layout) = (self.definition.kernel, inputs[0].layout());
        // A loop, because `all` would not be inlined.
        let mut alike = layout.is_fresh();
        for input in &inputs[1..] {
            alike &= input.ndim() == 0 || input.layout().same_shape(layout);
        }
        if !alike {
            return Ok(None);
        }
        let dtype = kernel.output(self.dtype);
        let mut buffer = Buffer::new(layout.numel().saturating_mul(dtype.size()))?;
        backend(Device::Cpu).map(kernel, self.dtype, inputs, Target::new(&mut buffer, layout, dtype))?;
        Ok(Some((buffer, layout, dtype)))
    }

    fn flow(&self, input: usize) -> Flow {
        if input < self.definition.rules.len() { Flow::Passes } else { Flow::Refused }
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        self.definition
            .rules
            .iter()
            .zip(needs)
            .fold(Saves::NOTHING, |saves, (rule, &needed)| saves.and(rule.saves.when(needed)))
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let operands = Operands { values: Values::Saved(context), kernel: self.definition.kernel, dtype: self.dtype };
        let (last, mut g) = (context.needs.iter().rposition(|&needed| needed), Some(g));
        context.each(|input| {
            let g = if Some(input) == last { g.take() } else { g.clone() };
            (self.definition.rules[input].gradient)(&operands, g.expect("only the last rule takes it"))
        })
    }

    fn kind(&self) -> OpKind {
        OpKind::Map { name: self.definition.name, kernel: self.definition.kernel, dtype: self.dtype }
    }

    #[inline(always)]
    fn result_order(&self) -> ResultOrder {
        ResultOrder::AsInput
    }

    /// The Jacobian is diagonal, so the backward rules apply it too, but conjugated. That needs a holomorphic kernel.
    fn jvp(&self, duals: &Duals) -> Pushed {
        let kernel = self.definition.kernel;
        if self.dtype.is_complex() && matches!(kernel, Pointwise::Abs | Pointwise::Conj | Pointwise::Sgn) {
            return Ok(None);
        }
        let (operands, shape) =
            (Operands { values: Values::Given(duals), kernel, dtype: self.dtype }, duals.outputs[0].shape());
        duals.sum(|input, tangent| {
            // The tangent of a 0-d operand keeps its precision, as the operand does.
            let tangent =
                tangent.to(if tangent.ndim() == 0 { dtype::widened(self.dtype) } else { self.dtype })?.conj()?;
            let tangent = if tangent.shape() == shape { tangent } else { tangent.expand(shape)? };
            let pushed = (self.definition.rules[input].gradient)(&operands, tangent.clone())?.conj()?;
            if !self.definition.is_singular() {
                return Ok(pushed);
            }
            // A zero tangent stays zero at an infinite derivative: `relu` then `sqrt` is constant below zero.
            pushed.masked_fill(&pushed.isnan()?.logical_and(&tangent.eq(0)?)?, 0)
        })
    }

    fn is_singular(&self) -> bool {
        self.definition.is_singular()
    }

    fn batch(&self, batch: &Batch) -> Batched {
        // Only a comparison rounds a 0-d operand to a 16-bit dtype. A batch of such operands must be treated alike.
        let is_wider = |input: usize| batch.shape(input).is_empty() && batch.inputs[input].dtype() != self.dtype;
        let widens = self.definition.kernel.output(self.dtype) != DType::Bool
            && (0..batch.inputs.len()).any(|input| batch.is_batched[input] && is_wider(input));
        let dtype = if widens { dtype::widened(self.dtype) } else { self.dtype };
        batch.apply(Self { dtype, ..*self }, &batch.broadcast()?)
    }
}

impl InPlace for Map {
    fn overwrite(&self, target: Target, others: &[Array]) -> Result<()> {
        backend(target.device()).map_in_place(self.definition.kernel, self.dtype, target, others)
    }
}

/// Where the rules of a [`Map`] find its operands and its result.
enum Values<'a> {
    Saved(&'a Context<'a>),
    Given(&'a Duals<'a>),
}

/// The values that the rules of a [`Map`] read.
pub(crate) struct Operands<'a> {
    values: Values<'a>,
    kernel: Pointwise,
    dtype: DType,
}

impl Operands<'_> {
    /// A saved operand, cast to the dtype that the op computed in, or the saved result. Masks and scalars are not cast.
    pub(crate) fn get(&self, value: SavedAs) -> Result<Tensor> {
        let operand = match (&self.values, value) {
            (Values::Saved(context), SavedAs::Input(input)) => context.input(input)?,
            (Values::Saved(context), _) => return context.saved(value),
            (Values::Given(duals), SavedAs::Input(input)) => duals.inputs[input].clone(),
            (Values::Given(duals), _) => return Ok(duals.outputs[0].clone()),
        };
        let stays = |dtype| dtype == self.dtype || (operand.ndim() == 0 && dtype == dtype::widened(self.dtype));
        let takes_masks =
            matches!(self.kernel, Pointwise::Mul | Pointwise::MulScaled | Pointwise::AddProduct | Pointwise::Replace);
        if stays(operand.dtype()) || (takes_masks && operand.dtype() == DType::Bool) {
            Ok(operand)
        } else {
            operand.to(self.dtype)
        }
    }
}

/// The chain rule: `g` times the conjugate of `derivative`.
pub(crate) fn mul_conj(g: &Tensor, derivative: Tensor) -> Result<Tensor> {
    g.mul(derivative.conj()?)
}

/// [`mul_conj`] for a rule that owns its cotangent, whose buffer can then be reused.
fn mul_conj_owned(g: Tensor, derivative: Tensor) -> Result<Tensor> {
    Elementwise::mul.apply_reusing(g, &derivative.conj()?)
}

/// The chain rule for a derivative of one over `denominator`.
pub(crate) fn div_conj(g: &Tensor, denominator: Tensor) -> Result<Tensor> {
    g.div(denominator.conj()?)
}

/// `number - x`
pub(crate) fn minus(number: f64, x: &Tensor) -> Result<Tensor> {
    Elementwise::sub.apply(&[Arg::Scalar(number.into()), Arg::Tensor(x)])
}

/// Runs a composite `function` on `x` as floats. 16-bit floats are computed in `f32`, and so are rounded only once.
pub(crate) fn rounded_once(x: &Tensor, function: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let dtype = dtype::floating(x.dtype());
    function(&x.to(dtype::widened(dtype))?)?.to(dtype)
}
