//! Elementwise kernels: picks the loop for a kernel and a dtype, and hands it to the driver.

mod activation;
mod complex;
mod draws;
mod float;
mod integer;
mod loss;
mod representation;
mod special;
mod stream;
mod widened;

pub(crate) use complex::log_add_exp;

use crate::Cpu;
use crate::cast::{from_bf16, to_bf16};
use crate::number::Number;
use crate::simd::{conjure, vectorized};
use crate::walk::{Loop, walk};
use smallvec::SmallVec;
use wengert_core::kernel::{Pointwise, Reduction, ZERO_DIVISOR};
use wengert_core::{Array, Backend, Complex, DType, DimSet, Result, Stored, Target, bail, bf16, dtype};

#[inline(always)]
pub(crate) fn map(kernel: Pointwise, dtype: DType, out: Target, in_place: bool, inputs: &[Array]) -> Result<()> {
    match &find(kernel, dtype) {
        Some(found) if found.dtypes[1] == dtype && !dtype.is_integer() => {
            walk(found, out, in_place, inputs);
            Ok(())
        }
        _ => map_general(kernel, dtype, out, in_place, inputs),
    }
}

/// The general path of [`map`], which narrows operands and checks integer divisors where needed.
#[inline(never)]
fn map_general(kernel: Pointwise, dtype: DType, out: Target, in_place: bool, inputs: &[Array]) -> Result<()> {
    let is_all_bf16 = dtype == DType::BF16 && out.dtype() == dtype && inputs.iter().all(|input| input.dtype() == dtype);
    let Some(found) = is_all_bf16.then(|| find_for_bf16(kernel)).flatten().or_else(|| find(kernel, dtype)) else {
        bail!(DType, "not defined for {dtype}")
    };
    let must_narrow = |input: &Array| must_narrow(kernel, dtype, input.dtype(), input.ndim());
    if found.dtypes[1] != dtype && inputs.iter().any(must_narrow) {
        let narrow = |input: &Array| if must_narrow(input) { Cpu.cast(input, dtype) } else { Ok(input.clone()) };
        return map_general(
            kernel,
            dtype,
            out,
            in_place,
            &inputs.iter().map(narrow).collect::<Result<SmallVec<[_; 3]>>>()?,
        );
    }
    if dtype.is_integer() && kernel.divides() && out.layout().numel() > 0 {
        refuse_zeros(&Cpu.cast(&inputs[inputs.len() - 1], dtype)?)?;
    }
    walk(&found, out, in_place, inputs);
    Ok(())
}

/// The driver casts straight to the compute type. Where that is wider than `dtype`, an operand of a third dtype has to
/// be rounded or wrapped to `dtype` on the way.
pub(crate) fn must_narrow(kernel: Pointwise, dtype: DType, operand: DType, ndim: usize) -> bool {
    let stays_wide = ndim == 0 && dtype.is_float() && !kernel.rounds_scalars();
    operand != dtype && operand != DType::Bool && !stays_wide
}

fn refuse_zeros(divisor: &Array) -> Result<()> {
    let all_nonzero = Cpu.reduce(Reduction::Prod, divisor, DimSet::all(divisor.ndim()), DType::Bool)?;
    Cpu.require(&all_nonzero, ZERO_DIVISOR)
}

/// Narrow integers and 16-bit floats compute in a wider type, which keeps the number of loops small.
#[inline(always)]
pub(crate) fn find(kernel: Pointwise, dtype: DType) -> Option<Loop> {
    match (kernel, dtype::widened(dtype)) {
        (Pointwise::Copy, _) => Some(Loop::copy(dtype)),
        (Pointwise::Ceil | Pointwise::Floor | Pointwise::Round | Pointwise::Trunc, _) if dtype.is_integer() => {
            Some(Loop::copy(dtype))
        }
        (Pointwise::Replace, _) => Some(Loop { dtypes: [dtype, dtype, DType::Bool, dtype], ..select(dtype) }),
        (_, DType::F32) => float::find::<f32>(kernel),
        (_, DType::F64) => float::find::<f64>(kernel),
        (_, DType::ComplexF32) => complex::find::<f32>(kernel),
        (_, DType::ComplexF64) => complex::find::<f64>(kernel),
        (_, DType::Bool) => integer::find_for_bool(kernel),
        (_, DType::U8) => integer::find::<u8>(kernel),
        (_, DType::U64) => integer::find::<u64>(kernel),
        (_, DType::I64 | DType::U32) => integer::find::<i64>(kernel),
        _ => integer::find::<i32>(kernel),
    }
}

/// The loop that replaces an element of `dtype` where a mask is true.
///
/// It blends bits, because a choice would compile to masked loads, which on some processors are four times as slow.
fn select(dtype: DType) -> Loop {
    macro_rules! blend {
        ($T:ty) => {
            lanewise!(|a: $T, mask: u8, value: $T| a ^ (a ^ value) & <$T>::from(mask).wrapping_neg())
        };
    }
    match dtype.size() {
        1 => blend!(u8),
        2 => blend!(u16),
        4 => blend!(u32),
        8 => blend!(u64),
        _ => lanewise!(|a: Complex<f64>, mask: u8, value: Complex<f64>| if mask != 0 { value } else { a }),
    }
}

/// The arithmetic of residual connections and gates, which casts in registers instead of through staged tiles.
fn find_for_bf16(kernel: Pointwise) -> Option<Loop> {
    Some(match kernel {
        Pointwise::Add => lanewise!(|a: bf16, b: bf16| to_bf16(from_bf16(a) + from_bf16(b))),
        Pointwise::Sub => lanewise!(|a: bf16, b: bf16| to_bf16(from_bf16(a) - from_bf16(b))),
        Pointwise::Mul => lanewise!(|a: bf16, b: bf16| to_bf16(from_bf16(a) * from_bf16(b))),
        _ => return None,
    })
}

/// The kernels that integers and floats define alike.
fn find_ordered<T: Number + PartialOrd>(kernel: Pointwise) -> Option<Loop> {
    use Pointwise::*;
    Some(match kernel {
        Add => updating_loop(
            #[inline(always)]
            |a: T, b: T, _: Absent| a.plus(b),
        ),
        Mul => updating_loop(
            #[inline(always)]
            |a: T, b: T, _: Absent| a.times(b),
        ),
        Square => lanewise!(|x: T| x.times(x)),
        AddProduct => updating_loop(
            #[inline(always)]
            |a: T, b: T, c: T| a.plus(b.times(c)),
        ),
        Maximum => lanewise!(|a: T, b: T| a.greater(b)),
        Minimum => lanewise!(|a: T, b: T| a.lesser(b)),
        Clamp => lanewise!(|x: T, low: T, high: T| x.greater(low).lesser(high)),
        Relu => lanewise!(|x: T| if x <= T::default() { T::default() } else { x }),
        ReluGrad => lanewise!(|g: T, y: T| if y <= T::default() { T::default() } else { g }),
        Eq => predicate!(|a: T, b: T| a == b),
        Ne => predicate!(|a: T, b: T| a != b),
        Lt => predicate!(|a: T, b: T| a < b),
        Le => predicate!(|a: T, b: T| a <= b),
        Gt => predicate!(|a: T, b: T| a > b),
        Ge => predicate!(|a: T, b: T| a >= b),
        _ => return None,
    })
}

/// The elements behind a [`Run`](crate::walk::Run)'s pointers. Inputs that the loop does not have are [`Absent`].
struct Slices<'a, O, A, B, C>(&'a mut [O], &'a [A], &'a [B], &'a [C]);

impl<O, A: Copy, B: Copy, C: Copy> Slices<'_, O, A, B, C> {
    /// # Safety
    /// The contract of `Run`.
    #[inline(always)]
    unsafe fn new(len: usize, &[out, a, b, c]: &[*mut u8; 4]) -> Self {
        use std::slice::{from_raw_parts, from_raw_parts_mut};
        // SAFETY: the caller's contract; a slice of `Absent` reads nothing.
        unsafe {
            let out = from_raw_parts_mut(out.cast(), len);
            Self(out, from_raw_parts(a.cast(), len), from_raw_parts(b.cast(), len), from_raw_parts(c.cast(), len))
        }
    }

    #[inline(always)]
    fn for_each(&mut self, body: impl FnMut(&mut O, A, B, C)) {
        // A separate function, because slice parameters tell the compiler that they do not alias.
        #[inline(always)]
        fn zipped<O, A: Copy, B: Copy, C: Copy>(
            out: &mut [O],
            a: &[A],
            b: &[B],
            c: &[C],
            mut body: impl FnMut(&mut O, A, B, C),
        ) {
            // A loop with one exit gets narrower vectors for its tail. With `enumerate` the tail is scalar.
            for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
                body(out, a, b, c);
            }
        }
        zipped(self.0, self.1, self.2, self.3, body);
    }
}

/// An operand's type, or [`Absent`] for one that a loop does not have.
trait Lane: Copy {
    const DTYPE: DType;
}

#[derive(Clone, Copy)]
struct Absent;

impl Lane for Absent {
    const DTYPE: DType = DType::Bool;
}

impl<T: Stored> Lane for T {
    const DTYPE: DType = T::DTYPE;
}

/// A loop that is compiled for each instruction set.
fn lanewise_loop<O: Lane, A: Lane, B: Lane, C: Lane, F: Fn(A, B, C) -> O + Copy>(cost: usize, _: F) -> Loop {
    let run = |len, operands: &_| {
        vectorized! {
            // SAFETY: the contract of `Run`, and this function was given a value of `F`.
            let (mut slices, function) = unsafe { (Slices::new(len, operands), conjure::<F>()) };
            slices.for_each(#[inline(always)] |out, a, b, c| *out = function(a, b, c));
        }
    };
    Loop { run: Some(run), dtypes: [O::DTYPE, A::DTYPE, B::DTYPE, C::DTYPE], cost, updates: false, stream: None }
}

/// As [`lanewise_loop`], plus an in-place loop and a streaming loop for huge results. That triples the code, so only
/// the arithmetic that accumulates gradients and updates parameters uses it.
fn updating_loop<T: Lane, C: Lane, F: Fn(T, T, C) -> T + Copy>(function: F) -> Loop {
    let run = |len, operands: &[*mut u8; 4]| {
        // SAFETY: the contract of `Run`, and this function was given a value of `F`. An input that is the output gets
        // no slice.
        unsafe {
            let function = conjure::<F>();
            if operands[0] != operands[1] {
                return lanewise_loop(1, function).run.into_iter().for_each(|run| run(len, operands));
            }
            vectorized!(Slices::<T, Absent, T, C>::new(len, operands).for_each(
                #[inline(always)]
                |out, _, b, c| *out = function(*out, b, c)
            ));
        }
    };
    let stream = if const { T::DTYPE.is_float() } { Some(stream::streaming(function)) } else { None };
    Loop { run: Some(run), updates: true, stream, ..lanewise_loop(1, function) }
}

/// A loop over a function that cannot be vectorised.
fn scalar_loop<O: Lane, A: Lane, B: Lane, C: Lane, F: Fn(A, B, C) -> O + Copy>(cost: usize, _: F) -> Loop {
    let run = |len, operands: &_| {
        // SAFETY: the contract of `Run`, and this function was given a value of `F`.
        let (mut slices, function) = unsafe { (Slices::new(len, operands), conjure::<F>()) };
        slices.for_each(|out, a, b, c| *out = function(a, b, c));
    };
    Loop { run: Some(run), dtypes: [O::DTYPE, A::DTYPE, B::DTYPE, C::DTYPE], cost, updates: false, stream: None }
}

/// A vectorised loop over `fast`, which also returns whether its result is valid. Invalid results are recomputed with
/// `exact`.
fn guarded_loop<T: Lane, B: Lane, Fast, Exact>(cost: usize, _: Fast, _: Exact) -> Loop
where
    Fast: Fn(T, B) -> (T, bool) + Copy,
    Exact: Fn(T, B) -> T + Copy,
{
    let run = |len, operands: &_| {
        // SAFETY: the contract of `Run`; each set of slices is gone before the next is made.
        let slices = move || unsafe { Slices::<T, T, B, Absent>::new(len, operands) };
        // SAFETY: this function was given values of `Fast` and `Exact`.
        let (fast, exact) = unsafe { (conjure::<Fast>(), conjure::<Exact>()) };
        let failures = vectorized! {
            let mut failures = 0u32;
            slices().for_each(#[inline(always)] |out, a, b, _| {
                let (value, holds) = fast(a, b);
                (*out, failures) = (value, failures | u32::from(!holds));
            });
            failures
        };
        if failures != 0 {
            slices().for_each(|out, a, b, _| {
                if !fast(a, b).1 {
                    *out = exact(a, b);
                }
            });
        }
    };
    Loop { run: Some(run), dtypes: [T::DTYPE, T::DTYPE, B::DTYPE, Absent::DTYPE], cost, updates: false, stream: None }
}

/// Pads a closure of one to three typed operands to three, and passes it to a loop builder.
macro_rules! padded {
    ($build:ident, $cost:expr, |$a:ident: $A:ty| $body:expr) => {
        $crate::pointwise::$build(
            $cost,
            #[inline(always)]
            |$a: $A, _: $crate::pointwise::Absent, _: $crate::pointwise::Absent| $body,
        )
    };
    ($build:ident, $cost:expr, |$a:ident: $A:ty, $b:ident: $B:ty| $body:expr) => {
        $crate::pointwise::$build(
            $cost,
            #[inline(always)]
            |$a: $A, $b: $B, _: $crate::pointwise::Absent| $body,
        )
    };
    ($build:ident, $cost:expr, |$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $body:expr) => {
        $crate::pointwise::$build(
            $cost,
            #[inline(always)]
            |$a: $A, $b: $B, $c: $C| $body,
        )
    };
}

/// A vectorised [`Loop`], optionally with its cost first.
macro_rules! lanewise {
    ($cost:literal, $($closure:tt)+) => { $crate::pointwise::padded!(lanewise_loop, $cost, $($closure)+) };
    ($($closure:tt)+) => { $crate::pointwise::padded!(lanewise_loop, 1, $($closure)+) };
}

/// A [`Loop`] that takes one element at a time.
macro_rules! one_by_one {
    ($($closure:tt)+) => { $crate::pointwise::padded!(scalar_loop, 32, $($closure)+) };
}

/// A vectorised [`Loop`] with a `bool` result.
macro_rules! predicate {
    (|$($name:ident: $type:ty),+| $body:expr) => {{
        let mut found = $crate::pointwise::lanewise!(|$($name: $type),+| u8::from($body));
        found.dtypes[0] = wengert_core::DType::Bool;
        found
    }};
}

use {lanewise, one_by_one, padded, predicate};
