//! Assertions and inputs that many tests share.

use std::any::Any;
use std::fmt::Debug;
use wengert::prelude::*;
use wengert::{Complex, ErrorKind, Subscript};

/// Says how `actual` differs from `expected`, if its shape does, or an element does by more than `tolerance` times the
/// largest finite magnitude in `expected` (or times one, if that is more). NaN equals NaN. Dtypes are not compared.
pub fn difference(actual: &Tensor, expected: &Tensor, tolerance: f64) -> Option<String> {
    if actual.shape() != expected.shape() {
        return Some(format!("shape {:?}, expected {:?}", actual.shape(), expected.shape()));
    }
    let [actual, expected] = [actual, expected].map(|tensor| tensor.to_vec::<Complex<f64>>().unwrap());
    let scale = expected.iter().map(|z| z.norm()).filter(|norm| norm.is_finite()).fold(1.0, f64::max);
    let near = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale;
    let at = actual.iter().zip(&expected).position(|(a, b)| !near(a.re, b.re) || !near(a.im, b.im))?;
    let show = |z: Complex<f64>| if z.im == 0.0 { z.re.to_string() } else { z.to_string() };
    Some(format!("element {at} is {}, expected {}", show(actual[at]), show(expected[at])))
}

/// Asserts that there is no [`difference`].
#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &Tensor, tolerance: f64) {
    if let Some(difference) = difference(actual, expected, tolerance) {
        panic!("{difference}\n  actual: {actual}\nexpected: {expected}");
    }
}

/// Asserts that a call was refused with an error of `kind` whose message holds all of `words`.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.expect_err("the call should be refused");
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}

/// The text of a caught panic.
pub fn panic_message(payload: Box<dyn Any + Send>) -> String {
    payload.downcast::<String>().map_or_else(|other| other.downcast_ref::<&str>().unwrap().to_string(), |text| *text)
}

/// A way for elements to lie in memory.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Transposed,
    Stepped,
    Reversed,
    Offset,
}

impl Layout {
    pub const ALL: [Self; 4] = [Self::Transposed, Self::Stepped, Self::Reversed, Self::Offset];

    /// A tensor equal to `tensor`, in new memory with this layout.
    pub fn of(self, tensor: &Tensor) -> Result<Tensor> {
        let padding = || tensor.full_like(if tensor.dtype() == DType::Bool { 1 } else { 77 });
        match self {
            Self::Transposed => {
                let order: Vec<_> = (0..tensor.ndim()).rev().collect();
                tensor.copy()?.permute(&order[..])?.contiguous()?.permute(order)
            }
            Self::Stepped => Tensor::stack([tensor, &padding()?], -1)?.select(-1, 0),
            Self::Reversed => {
                let backwards = vec![Subscript::stepped(.., -1); tensor.ndim()];
                tensor.copy()?.index(&backwards)?.contiguous()?.index(&backwards)
            }
            Self::Offset => Tensor::stack([&padding()?, tensor], 0)?.select(0, 1),
        }
    }
}
