//! Arithmetic. Operands broadcast and promote as in PyTorch, and integers wrap.

use super::{Definition, Domain, Elementwise, div_conj, minus, mul_conj, mul_conj_owned, pointwise, promote};
use crate::internal::*;

pointwise! {
    /// The sum of each pair of elements.
    pub add(other), add_, add_into: Add in ANY, [move |g| Ok(g), move |g| Ok(g)]
    where [1, 2], 10 => [11, 12];

    /// The difference of each pair of elements.
    pub sub(other), sub_, sub_into: Sub in NUMBERS, [move |g| Ok(g), |g| g.neg()]
    where [1, 2], 10 => [-9, -8];

    /// The product of each pair of elements.
    pub mul(other), mul_, mul_into: Mul in ANY, [move |g, b: In1| mul_conj_owned(g, b), move |g, a: In0| mul_conj_owned(g, a)]
    where [1, 2], &x => [1, 4];

    /// The quotient of each pair of elements. Integers give `f32`; [`div_with`](Self::div_with) rounds instead.
    #[doc(alias = "true_divide")]
    pub div(other), div_, div_into: Div in AS_FLOAT, [|g, b: In1| div_conj(g, b), |g, b: In1, y: Out| mul_conj(g, y.div(b.neg()?)?)]
    where [1, 2], 4 => [0.25f32, 0.5];

    /// Each quotient rounded down. An integer divisor of zero is refused.
    pub floor_divide(other), floor_divide_, floor_divide_into: FloorDivide in REALS,
    [|g| g.zeros_like(), |g| g.zeros_like()]
    where [7, -7], 2 => [3, -4];

    /// What is left of each division, with the sign of the divisor, as Python's `%`. It is exact for any quotient.
    ///
    /// For complex numbers it is `a - b * q`, where both parts of `q = a / b` are rounded half away from zero. An
    /// integer divisor of zero is refused; a float one gives NaN.
    #[doc(alias = "mod")]
    pub remainder(other), remainder_, remainder_into: Remainder in NUMBERS,
    [move |g| Ok(g), |g, a: In0, b: In1| mul_conj(g, a.detach().whole_quotient(b.detach())?.neg()?)]
    where [7, -7], 3 => [1, 2];

    /// The quotient that goes with `remainder`.
    pub(crate) whole_quotient(other): FloorDivide in NUMBERS, [];

    /// What is left of each division, with the sign of the dividend, as Rust's `%`.
    /// An integer divisor of zero is refused.
    pub fmod(other), fmod_, fmod_into: Fmod in REALS,
    [move |g| Ok(g), |g, a: In0, b: In1| g.mul(fmod_quotient(&a.detach(), &b.detach())?.neg()?)]
    where [7, -7], 3 => [1, -1];

    /// Each quotient rounded toward zero.
    pub(crate) trunc_divide(other): TruncDivide in REALS, [|g| g.zeros_like(), |g| g.zeros_like()];

    /// `pow` without the fast kernels for common exponents.
    pub(crate) general_pow(exponent): Pow in NUMBERS,
    [|g, a: In0, b: In1| pow_base_gradient(g, &a, &b), |g, a: In0, b: In1, y: Out| pow_exponent_gradient(g, &a, &b, &y)];

    /// `self + weight * (end - self)`, which is exactly `end` at a weight of one.
    pub lerp(end, weight), lerp_: Lerp in INEXACT,
    [|g, c: In2| mul_conj(g, minus(1.0, &c)?), |g, c: In2| mul_conj(g, c), |g, a: In0, b: In1| mul_conj(g, b.sub(a)?)]
    where [0.0, 6.0], 10, 0.25 => [2.5, 7.0];

    /// `self + first * second`
    pub(crate) add_product(first, second), add_product_: AddProduct in ANY,
    [move |g| Ok(g), |g, c: In2| mul_conj(g, c), |g, b: In1| mul_conj(g, b)];
}

/// The quotient that goes with `fmod`. A rounded division would be one too large just below a whole number.
fn fmod_quotient(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.dtype().is_float() { a.abs()?.floor_divide(b.abs()?)?.mul(a.sgn()?.mul(b.sgn()?)?) } else { a.trunc_divide(b) }
}

/// Where the exponent is zero the power is constant, even at a base that has no reciprocal.
fn pow_base_gradient(g: &Tensor, base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let invertible =
        if dtype::is_inexact(g.dtype()) { base.detach().reciprocal()?.isfinite()? } else { Tensor::new(false) };
    let constant = exponent.eq(0)?.masked_fill(&invertible, false)?;
    mul_conj(g, base.general_pow(exponent.sub(1)?.masked_fill(&constant, 0)?)?.mul(exponent)?)
}

/// At a base of zero the power does not change with an exponent that is not negative.
fn pow_exponent_gradient(g: &Tensor, base: &Tensor, exponent: &Tensor, power: &Tensor) -> Result<Tensor> {
    ensure!(dtype::is_inexact(g.dtype()), Autograd, "the gradient of an integer exponent is not an integer");
    let constant = base.eq(0)?.logical_and(exponent.real()?.ge(0)?)?;
    mul_conj(g, base.to(g.dtype())?.masked_fill(&constant, 1)?.log()?.mul(power)?)
}

options! {
    /// Options of [`Tensor::add_with`] and [`Tensor::sub_with`].
    AddOptions {
        /// Multiplies the other operand; 1 by default. It cannot raise the kind of the result.
        alpha: Scalar = Scalar::Bool(true), from |alpha: impl Into<Scalar>| alpha.into();
    }
}

options! {
    /// Options of [`Tensor::addcmul_with`] and [`Tensor::addcdiv_with`].
    AddcmulOptions {
        /// Multiplies what is added; 1 by default.
        value: Scalar = Scalar::Bool(true), from |value: impl Into<Scalar>| value.into();
    }
}

/// How a quotient is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RoundingMode {
    /// Toward zero, as Rust divides integers.
    Trunc,
    /// Down, as Python's `//`.
    Floor,
}

options! {
    /// Options of [`Tensor::div_with`].
    DivOptions {
        /// Rounds each quotient to a whole number, and keeps integer dtypes. By default nothing is rounded.
        rounding_mode: Option<RoundingMode> = None, from |mode: RoundingMode| Some(mode);
    }
}

impl DivOptions {
    fn definition(&self) -> &'static Definition {
        match self.rounding_mode {
            None => Elementwise::div,
            Some(RoundingMode::Trunc) => Elementwise::trunc_divide,
            Some(RoundingMode::Floor) => Elementwise::floor_divide,
        }
    }
}

/// Converts a coefficient such as `alpha` to the promoted kind of `operands`. A number of a higher kind is refused.
pub(crate) fn coefficient(value: Scalar, operands: &[Arg]) -> Result<Scalar> {
    let dtype = promote(operands)?;
    value.check_fits(dtype)?;
    Ok(match dtype::Kind::of(dtype) {
        dtype::Kind::Bool => Scalar::Bool(value.to()),
        dtype::Kind::Integer if !matches!(value, Scalar::Int(_)) => Scalar::Int(value.to::<i64>().into()),
        dtype::Kind::Float => Scalar::Float(value.to()),
        _ => value,
    })
}

impl Tensor {
    /// `self + alpha * other`
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1, 2]);
    /// assert_eq!(x.add_with(&x, AddOptions::new().alpha(10))?, Tensor::new([11, 22]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn add_with(&self, other: impl Operand, options: AddOptions) -> Result<Self> {
        call("add_with", || self.add_product(&other, coefficient(options.alpha, &[self.arg(), other.arg()])?))
    }

    /// [`add_with`](Self::add_with) in place.
    #[track_caller]
    pub fn add_with_(&self, other: impl Operand, options: AddOptions) -> Result<Self> {
        call("add_with_", || self.add_product_(&other, coefficient(options.alpha, &[self.arg(), other.arg()])?))
    }

    /// `self - alpha * other`
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([1, 2]);
    /// assert_eq!(x.sub_with(&x, AddOptions::new().alpha(10))?, Tensor::new([-9, -18]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sub_with(&self, other: impl Operand, options: AddOptions) -> Result<Self> {
        call("sub_with", || self.add_product(&other, negated(options.alpha, &[self.arg(), other.arg()])?))
    }

    /// [`sub_with`](Self::sub_with) in place.
    #[track_caller]
    pub fn sub_with_(&self, other: impl Operand, options: AddOptions) -> Result<Self> {
        call("sub_with_", || self.add_product_(&other, negated(options.alpha, &[self.arg(), other.arg()])?))
    }

    /// [`div`](Self::div) that can round.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let toward_zero = DivOptions::new().rounding_mode(RoundingMode::Trunc);
    /// assert_eq!(Tensor::new([7, -7]).div_with(2, toward_zero)?, Tensor::new([3, -3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn div_with(&self, other: impl Operand, options: DivOptions) -> Result<Self> {
        call("div_with", || options.definition().apply(&[self.arg(), other.arg()]))
    }

    /// [`div_with`](Self::div_with) in place.
    #[track_caller]
    pub fn div_with_(&self, other: impl Operand, options: DivOptions) -> Result<Self> {
        call("div_with_", || options.definition().apply_in_place(self, &[self.arg(), other.arg()]))
    }

    /// Each element to the power of `exponent`. An integer to a negative power is rounded toward zero if the exponent
    /// is a tensor, and refused if it is a number.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([2, 3]).pow(3)?, Tensor::new([8, 27]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand) -> Result<Self> {
        call("pow", || match exponent.arg() {
            Arg::Scalar(exponent) => self.scalar_pow(exponent),
            Arg::Tensor(exponent) => self.general_pow(exponent),
        })
    }

    /// [`pow`](Self::pow) in place.
    #[track_caller]
    pub fn pow_(&self, exponent: impl Operand) -> Result<Self> {
        call("pow_", || match exponent.arg() {
            Arg::Scalar(exponent) => self.update([], |base, []| base.scalar_pow(exponent)),
            Arg::Tensor(exponent) => self.update([exponent], |base, [exponent]| base.general_pow(exponent)),
        })
    }

    /// Writes [`pow`](Self::pow) into `out` if that has the result's shape, and otherwise replaces that handle.
    #[track_caller]
    pub fn pow_into(&self, exponent: impl Operand, out: &mut Self) -> Result<()> {
        call("pow_into", || self.pow(exponent)?.deliver(out))
    }

    /// `pow` with a number as the exponent. The commonest exponents have faster kernels.
    fn scalar_pow(&self, exponent: Scalar) -> Result<Self> {
        let dtype = promote(&[self.arg(), exponent.arg()])?;
        ensure!(
            !dtype.is_integer() || exponent.to::<f64>() >= 0.0,
            Value,
            "an integer to the power {exponent} is not an integer; cast it to a float dtype"
        );
        let base = self.to(dtype)?;
        match exponent.to::<f64>() {
            real if !exponent.is(real) => base.general_pow(exponent),
            2.0 => base.square(),
            3.0 => base.square()?.mul(&base),
            0.5 => base.sqrt(),
            -0.5 => base.rsqrt(),
            -1.0 => base.reciprocal(),
            _ => base.general_pow(exponent),
        }
    }

    /// `self + first * second`
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([2, 3]);
    /// assert_eq!(x.addcmul(&x, &x)?, Tensor::new([6, 12]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn addcmul(&self, first: impl AsRef<Self>, second: impl AsRef<Self>) -> Result<Self> {
        let (first, second) = (first.as_ref(), second.as_ref());
        call("addcmul", || self.add_product(first, second))
    }

    /// [`addcmul`](Self::addcmul) in place.
    #[track_caller]
    pub fn addcmul_(&self, first: impl AsRef<Self>, second: impl AsRef<Self>) -> Result<Self> {
        let (first, second) = (first.as_ref(), second.as_ref());
        call("addcmul_", || self.add_product_(first, second))
    }

    /// `self + value * first * second`
    #[track_caller]
    pub fn addcmul_with(
        &self,
        first: impl AsRef<Self>,
        second: impl AsRef<Self>,
        options: AddcmulOptions,
    ) -> Result<Self> {
        let (first, second) = (first.as_ref(), second.as_ref());
        call("addcmul_with", || {
            let operands = [self.arg(), first.arg(), second.arg()];
            let (dtype, value) = (promote(&operands)?, coefficient(options.value, &operands)?);
            self.add_product(first.to(dtype::widened(dtype))?.mul(value)?, second)?.to(dtype)
        })
    }

    /// [`addcmul_with`](Self::addcmul_with) in place.
    #[track_caller]
    pub fn addcmul_with_(
        &self,
        first: impl AsRef<Self>,
        second: impl AsRef<Self>,
        options: AddcmulOptions,
    ) -> Result<Self> {
        let (first, second) = (first.as_ref(), second.as_ref());
        call("addcmul_with_", || {
            self.update([first, second], |x, [first, second]| x.addcmul_with(first, second, options))
        })
    }

    /// `self + first / second`. The quotient must not be one of integers.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let x = Tensor::new([2.0, 3.0]);
    /// assert_eq!(x.addcdiv(&x, &Tensor::new(2.0))?, Tensor::new([3.0, 4.5]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn addcdiv(&self, first: impl AsRef<Self>, second: impl AsRef<Self>) -> Result<Self> {
        call("addcdiv", || self.addcdiv_with(first, second, AddcmulOptions::new()))
    }

    /// [`addcdiv`](Self::addcdiv) in place.
    #[track_caller]
    pub fn addcdiv_(&self, first: impl AsRef<Self>, second: impl AsRef<Self>) -> Result<Self> {
        call("addcdiv_", || self.addcdiv_with_(first, second, AddcmulOptions::new()))
    }

    /// `self + value * first / second`
    #[track_caller]
    pub fn addcdiv_with(
        &self,
        first: impl AsRef<Self>,
        second: impl AsRef<Self>,
        options: AddcmulOptions,
    ) -> Result<Self> {
        let (first, second) = (first.as_ref(), second.as_ref());
        call("addcdiv_with", || {
            Domain::INEXACT.check(promote(&[first.arg(), second.arg()])?)?;
            let operands = [self.arg(), first.arg(), second.arg()];
            let (dtype, value) = (promote(&operands)?, coefficient(options.value, &operands)?);
            let wide = dtype::widened(dtype);
            self.to(wide)?.add_product(first.to(wide)?.div(second.to(wide)?)?, value)?.to(dtype)
        })
    }

    /// [`addcdiv_with`](Self::addcdiv_with) in place.
    #[track_caller]
    pub fn addcdiv_with_(
        &self,
        first: impl AsRef<Self>,
        second: impl AsRef<Self>,
        options: AddcmulOptions,
    ) -> Result<Self> {
        let (first, second) = (first.as_ref(), second.as_ref());
        call("addcdiv_with_", || {
            self.update([first, second], |x, [first, second]| x.addcdiv_with(first, second, options))
        })
    }
}

/// The negative of a [`coefficient`], wrapped as the dtype's own arithmetic would.
fn negated(value: Scalar, operands: &[Arg]) -> Result<Scalar> {
    let dtype = promote(operands)?;
    Ok(match coefficient(value, operands)? {
        Scalar::Int(value) if dtype.is_integer() => Array::scalar(Scalar::Int(-value), dtype).first(),
        Scalar::Float(value) => Scalar::Float(-value),
        value if dtype.is_complex() => Scalar::Complex(-value.to::<wengert_core::Complex<f64>>()),
        _ => bail!(DType, "{dtype} tensors are not supported"),
    })
}
