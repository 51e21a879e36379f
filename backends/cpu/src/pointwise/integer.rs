//! Elementwise kernels on integers and `bool`. Arithmetic wraps.

use super::{find_ordered, guarded_loop, lanewise, one_by_one};
use crate::number::Number;
use crate::walk::Loop;
use num_traits::{PrimInt, WrappingNeg, WrappingSub};
use wengert_core::kernel::Pointwise::{self, *};
use wengert_core::{DType, Scalar};

pub(super) trait Integer: Number + PrimInt + WrappingNeg + WrappingSub {}

impl<T: Number + PrimInt + WrappingNeg + WrappingSub> Integer for T {}

pub(super) fn find<T: Integer>(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Abs => lanewise!(|x: T| abs(x)),
        Neg => lanewise!(|x: T| x.wrapping_neg()),
        Sgn => lanewise!(|x: T| if x < T::zero() { !T::zero() } else { x.min(T::one()) }),
        Sub => lanewise!(|a: T, b: T| a.wrapping_sub(&b)),
        BitwiseNot => lanewise!(|x: T| !x),
        BitwiseAnd => lanewise!(|a: T, b: T| a & b),
        BitwiseOr => lanewise!(|a: T, b: T| a | b),
        BitwiseXor => lanewise!(|a: T, b: T| a ^ b),
        TruncDivide => guarded_loop(4, divide_in_f64::<T, false, false>, |a, b| divide(a, b).0),
        Fmod => guarded_loop(4, divide_in_f64::<T, false, true>, |a, b| divide(a, b).1),
        FloorDivide => guarded_loop(4, divide_in_f64::<T, true, false>, |a, b| floor_divide(a, b).0),
        Remainder => guarded_loop(4, divide_in_f64::<T, true, true>, |a, b| floor_divide(a, b).1),
        Pow => one_by_one!(|a: T, b: T| pow(a, b)),
        ShiftLeft => one_by_one!(|a: T, b: T| shift(b).map_or(T::zero(), |bits| a << bits)),
        ShiftRight => one_by_one!(|a: T, b: T| shift(b).map_or(sign_fill(a), |bits| a >> bits)),
        Gcd => one_by_one!(|a: T, b: T| wrapped::<T>(gcd(magnitude(a), magnitude(b)))),
        Lcm => one_by_one!(|a: T, b: T| {
            let (a, b) = (magnitude(a), magnitude(b));
            abs(wrapped::<T>((a / gcd(a, b).max(1)).wrapping_mul(b)))
        }),
        Heaviside => lanewise!(|x: T, at_zero: T| if x == T::zero() { at_zero } else { x.clamp(T::zero(), T::one()) }),
        Fmax => return find_ordered::<T>(Maximum),
        Fmin => return find_ordered::<T>(Minimum),
        _ => return find_ordered::<T>(kernel),
    })
}

/// `bool` is a byte that holds 0 or 1, so it reuses the `u8` loops whose results stay 0 or 1.
pub(super) fn find_for_bool(kernel: Pointwise) -> Option<Loop> {
    let found = match kernel {
        BitwiseNot => lanewise!(|x: u8| x ^ 1),
        AddProduct => lanewise!(|a: u8, b: u8, c: u8| a | (b & c)),
        Add => find::<u8>(BitwiseOr)?,
        Mul => find::<u8>(BitwiseAnd)?,
        BitwiseAnd | BitwiseOr | BitwiseXor | Maximum | Minimum | Fmax | Fmin | Clamp | Sgn | Heaviside | Eq | Ne
        | Lt | Le | Gt | Ge => find::<u8>(kernel)?,
        _ => return None,
    };
    Some(Loop { dtypes: [DType::Bool; 4], ..found })
}

#[inline(always)]
fn abs<T: Integer>(x: T) -> T {
    if x < T::zero() { x.wrapping_neg() } else { x }
}

fn magnitude<T: Integer>(x: T) -> u64 {
    x.to_i128().unwrap_or_default().unsigned_abs() as u64
}

fn wrapped<T: Integer>(x: u64) -> T {
    Scalar::Int(x.into()).to()
}

/// Stein's algorithm, which needs no division.
fn gcd(mut a: u64, mut b: u64) -> u64 {
    if a == 0 || b == 0 {
        return a | b;
    }
    let twos = (a | b).trailing_zeros();
    a >>= a.trailing_zeros();
    while b != 0 {
        b >>= b.trailing_zeros();
        (a, b) = (a.min(b), a.abs_diff(b));
    }
    a << twos
}

/// A count of bits to shift by, or `None` if it is negative or would shift them all out.
fn shift<T: Integer>(count: T) -> Option<usize> {
    count.to_usize().filter(|&bits| bits < 8 * size_of::<T>())
}

fn sign_fill<T: Integer>(x: T) -> T {
    if x < T::zero() { !T::zero() } else { T::zero() }
}

/// The quotient or the `REMAINDER` of a division that rounds down or toward zero, and whether the operands are small
/// enough for it to be exact. Processors divide floats in vectors, but integers only one at a time.
#[inline(always)]
fn divide_in_f64<T: Integer, const FLOORS: bool, const REMAINDER: bool>(a: T, b: T) -> (T, bool) {
    /// Below this magnitude no quotient is rounded up to a whole number, and adding [`SHIFT`] keeps the exponent.
    const LIMIT: f64 = (1u64 << 51) as f64;
    /// Adding this to a whole number moves it to the lowest bits of the float.
    const SHIFT: f64 = 3.0 * LIMIT;
    let (a, b) = (a.to_f64().unwrap_or(LIMIT), b.to_f64().unwrap_or(LIMIT));
    let quotient = if FLOORS { (a / b).floor() } else { (a / b).trunc() };
    let value = if REMAINDER { a - quotient * b } else { quotient };
    let result = T::from((value + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i64);
    (result.unwrap_or_default(), (a.abs() < LIMIT) & (b.abs() < LIMIT) & result.is_some())
}

/// The quotient rounded toward zero, and the remainder. `MIN / -1` wraps.
#[inline(always)]
fn divide<T: Integer>(a: T, b: T) -> (T, T) {
    a.checked_div(&b).map_or((a, T::zero()), |quotient| (quotient, a.wrapping_sub(&quotient.times(b))))
}

#[inline(always)]
fn floor_divide<T: Integer>(a: T, b: T) -> (T, T) {
    match divide(a, b) {
        (quotient, rest) if rest != T::zero() && (rest < T::zero()) != (b < T::zero()) => {
            (quotient - T::one(), rest + b)
        }
        toward_zero => toward_zero,
    }
}

/// A negative exponent gives the true power rounded toward zero.
fn pow<T: Integer>(mut base: T, mut exponent: T) -> T {
    if exponent < T::zero() {
        if base != T::one() && base != !T::zero() {
            return T::zero();
        }
        exponent = exponent & T::one();
    }
    let mut power = T::one();
    while exponent > T::zero() {
        if exponent & T::one() == T::one() {
            power = power.times(base);
        }
        (base, exponent) = (base.times(base), exponent >> 1);
    }
    power
}
