//! Elementwise ops. They are all one primitive, [`Map`], which a [`Definition`] describes.

mod activation;
mod arithmetic;
mod complex;
mod logic;
mod many;
mod select;
mod unary;

pub(crate) mod options {
    pub use super::arithmetic::{AddOptions, AddcmulOptions, DivOptions, RoundingMode};
}

pub(crate) use arithmetic::coefficient;
pub(crate) use select::only_where;

use crate::internal::*;
use crate::tape::op::InPlace;
use smallvec::SmallVec;
use wengert_core::Target;
use wengert_core::dtype::{Kind, Promotion};
use wengert_core::kernel::Pointwise;

/// Holds each [`Definition`] as a constant with the name of its op.
pub(crate) struct Elementwise;

/// An elementwise op. [`pointwise!`] writes these.
pub(crate) struct Definition {
    pub name: &'static str,
    pub in_place_name: &'static str,
    pub kernel: Pointwise,
    pub domain: Domain,
    /// One for each operand, or none if the op has no gradient.
    pub rules: &'static [Rule],
}

/// The gradient of one operand, from that of the result and from the values that it saves.
pub(crate) struct Rule {
    pub saves: Saves,
    pub gradient: fn(&Operands, &Tensor) -> Result<Tensor>,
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
    /// Integers become `f32`.
    pub(crate) const AS_FLOAT: Self = Self { compute: dtype::floating, ..Self::ANY };
    pub(crate) const AS_REAL_FLOAT: Self = Self { compute: dtype::floating, ..Self::ORDERED };
    /// Anything but zero is true.
    pub(crate) const AS_BOOL: Self = Self { compute: |_| DType::Bool, ..Self::ANY };
}

impl Definition {
    /// Promotes the operands, and gives the op with its inputs.
    #[inline]
    fn prepare<'a>(&'static self, operands: &[Arg<'a>]) -> Result<(Map, SmallVec<[Input<'a>; 3]>)> {
        let promoted = promote(operands)?;
        let Domain { least, greatest, compute } = self.domain;
        ensure!((least..=greatest).contains(&Kind::of(promoted)), DType, "{promoted} tensors are not supported");
        let mut dtype = compute(promoted);
        for operand in operands {
            match *operand {
                Arg::Scalar(scalar) if !scalar.fits(dtype) && self.kernel.output(dtype) == DType::Bool => {
                    // A comparison has an answer for any number: take it in a dtype that holds both sides.
                    dtype = if dtype != DType::U64 && scalar.fits(DType::I64) { DType::I64 } else { DType::F64 };
                }
                Arg::Scalar(scalar) if dtype != DType::Bool => scalar.check_fits(dtype)?,
                _ => {}
            }
        }
        let input = |operand: &Arg<'a>| match *operand {
            Arg::Tensor(tensor) => Input::Tensor(tensor),
            Arg::Scalar(scalar) => Input::Scalar(scalar, dtype::widened(dtype)),
        };
        Ok((Map { definition: self, dtype }, operands.iter().map(input).collect()))
    }

    #[track_caller]
    pub(crate) fn apply(&'static self, operands: &[Arg]) -> Result<Tensor> {
        call(self.name, || {
            let (map, inputs) = self.prepare(operands)?;
            apply(map, inputs.iter().copied())
        })
    }

    /// The first of `operands` is `target`.
    #[track_caller]
    pub(crate) fn apply_in_place(&'static self, target: &Tensor, operands: &[Arg]) -> Result<Tensor> {
        call(self.in_place_name, || {
            let (map, inputs) = self.prepare(operands)?;
            target.apply_in_place(map, &inputs[1..])
        })
    }
}

/// The dtype in which `operands` meet.
#[inline]
pub(crate) fn promote(operands: &[Arg]) -> Result<DType> {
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
#[derive(Clone)]
struct Map {
    definition: &'static Definition,
    dtype: DType,
}

impl Op for Map {
    #[inline]
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        Ok(Spec::new(shape::broadcast_all(inputs.iter().map(Array::shape))?, self.definition.kernel.output(self.dtype)))
    }

    /// The result follows the stride order of the first input that is not broadcast.
    #[inline]
    fn forward(&self, inputs: &[Array], spec: &Spec) -> Result<Array> {
        let model =
            inputs.iter().find(|input| shape::same(input.shape(), &spec.shape) && !input.layout().is_expanded());
        let mut out = match model {
            Some(model) => Array::empty_as(model.layout().to_dense(), spec.dtype)?,
            None => Array::empty(&spec.shape, spec.dtype)?,
        };
        backend(out.device()).map(self.definition.kernel, self.dtype, inputs, out.target())?;
        Ok(out)
    }

    fn flow(&self, _: usize) -> Flow {
        if self.definition.rules.is_empty() { Flow::Refused } else { Flow::Passes }
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        self.definition
            .rules
            .iter()
            .zip(needs)
            .fold(Saves::NOTHING, |saves, (rule, &needed)| saves.and(rule.saves.when(needed)))
    }

    fn backward(&self, context: &Context, g: Tensor) -> Result<Gradients> {
        let operands = Operands { context, dtype: self.dtype };
        context.each(|input| (self.definition.rules[input].gradient)(&operands, &g))
    }
}

impl InPlace for Map {
    fn overwrite(&self, target: Target, others: &[Array]) -> Result<()> {
        backend(target.device()).map_in_place(self.definition.kernel, self.dtype, target, others)
    }
}

/// The saved values of a [`Map`].
pub(crate) struct Operands<'a> {
    context: &'a Context<'a>,
    dtype: DType,
}

impl Operands<'_> {
    /// An operand in the dtype that the op computed in, or for `None` the result. Masks and scalars stay as they are.
    pub(crate) fn get(&self, input: Option<usize>) -> Result<Tensor> {
        let Some(input) = input else { return self.context.output(0) };
        let operand = self.context.input(input)?;
        let stays = |dtype| dtype == self.dtype || (operand.ndim() == 0 && dtype == dtype::widened(self.dtype));
        if stays(operand.dtype()) || operand.dtype() == DType::Bool { Ok(operand) } else { operand.to(self.dtype) }
    }
}

/// The chain rule: `g` times the conjugate of `derivative`.
pub(crate) fn times(g: &Tensor, derivative: Tensor) -> Result<Tensor> {
    g.mul(derivative.conj()?)
}

/// The chain rule for a derivative of one over `denominator`.
pub(crate) fn over(g: &Tensor, denominator: Tensor) -> Result<Tensor> {
    g.div(denominator.conj()?)
}

/// `number - x`
pub(crate) fn minus(number: f64, x: &Tensor) -> Result<Tensor> {
    Elementwise::sub.apply(&[Arg::Scalar(number.into()), Arg::Tensor(x)])
}

/// Defines elementwise ops, each as
///
/// ```text
/// /// Its documentation.
/// pub name(other operands), name_, name_into: Kernel in DOMAIN, [a rule for each operand]
/// where receiver, other operands => result;
/// ```
///
/// The in-place and `_into` forms are optional, and so is the `where` line, which becomes the method's example. A rule
/// is a closure of the gradient and of the values that it reads, which are thereby saved: `x`, or `a`, `b` and `c`, for
/// the operands, and `y` for the result.
macro_rules! pointwise {
    ($(
        $(#[$doc:meta])*
        $vis:vis $name:ident $operands:tt $(, $form:ident)*: $kernel:ident in $domain:ident,
        [$(|$g:ident $(, $value:ident)*| $rule:expr),* $(,)?]
        $(where $receiver:expr $(, $argument:expr)* => $result:expr)?;
    )*) => {$(
        impl $crate::families::pointwise::Elementwise {
            #[allow(non_upper_case_globals)]
            pub(crate) const $name: &'static $crate::families::pointwise::Definition = {
                use $crate::families::pointwise::{Definition, Domain};
                &Definition {
                    name: stringify!($name),
                    in_place_name: concat!(stringify!($name), "_"),
                    kernel: wengert_core::kernel::Pointwise::$kernel,
                    domain: Domain::$domain,
                    rules: &[$($crate::families::pointwise::Rule {
                        saves: Saves::NOTHING$(.and(pointwise!(@saves $value)))*,
                        gradient: |_saved, $g| {
                            $(let $value = _saved.get(pointwise!(@input $value))?;)*
                            $rule
                        },
                    }),*],
                }
            };
        }

        pointwise! {
            @methods $vis $name $operands [$($form)*]
            $(#[$doc])*
            $(#[doc = concat!(
                "\n```\n# use wengert::{approx::assert_abs_diff_eq, prelude::*};\n",
                "let x = Tensor::new(", stringify!($receiver), ");\n",
                "assert_abs_diff_eq!(x.", stringify!($name), "(", stringify!($($argument),*), ")?, ",
                "Tensor::new(", stringify!($result), "), epsilon = 1e-4);\n",
                "# Ok::<(), Error>(())\n```",
            )])?
        }
    )*};
    (@methods $vis:vis $name:ident ($($operand:ident),*) [] $(#[$doc:meta])*) => {
        impl Tensor {
            $(#[$doc])*
            #[track_caller]
            $vis fn $name(&self $(, $operand: impl Operand)*) -> Result<Self> {
                $crate::families::pointwise::Elementwise::$name.apply(&[Arg::Tensor(self) $(, $operand.arg())*])
            }
        }
    };
    (@methods $vis:vis $name:ident ($($operand:ident),*) [$in_place:ident] $(#[$doc:meta])*) => {
        pointwise!(@methods $vis $name ($($operand),*) [] $(#[$doc])*);

        impl Tensor {
            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") in place.")]
            #[track_caller]
            $vis fn $in_place(&self $(, $operand: impl Operand)*) -> Result<Self> {
                $crate::families::pointwise::Elementwise::$name.apply_in_place(self, &[Arg::Tensor(self) $(, $operand.arg())*])
            }
        }
    };
    (@methods $vis:vis $name:ident ($($operand:ident),*) [$in_place:ident $into:ident] $(#[$doc:meta])*) => {
        pointwise!(@methods $vis $name ($($operand),*) [$in_place] $(#[$doc])*);

        impl Tensor {
            #[doc = concat!("Writes [`", stringify!($name), "`](Self::", stringify!($name), ") into `out` if that has ")]
            /// the result's shape, and otherwise replaces that handle.
            #[track_caller]
            $vis fn $into(&self $(, $operand: impl Operand)*, out: &mut Self) -> Result<()> {
                call(stringify!($into), || self.$name($($operand),*)?.deliver(out))
            }
        }
    };
    (@saves y) => { Saves::output(0) };
    (@saves $operand:ident) => { Saves::input(pointwise!(@input $operand).unwrap()) };
    (@input x) => { Some(0) };
    (@input a) => { Some(0) };
    (@input b) => { Some(1) };
    (@input c) => { Some(2) };
    (@input y) => { None };
}

pub(crate) use pointwise;
