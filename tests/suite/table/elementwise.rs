//! Rows of the elementwise ops.

use super::*;

/// The row of a function of one element and of its in-place form, with options if any.
macro_rules! unary {
    ($op:ident / $in_place:ident $(($($argument:expr),*))?, $input:expr) => {
        row(stringify!($op), [$input], |t| t[0].$op($($($argument),*)?))
            .in_place(|t| t[0].$in_place($($($argument),*)?))
            .any_shape()
    };
}

/// The row of a function of two elements and of its in-place form, with options if any.
macro_rules! binary {
    ($op:ident / $in_place:ident $(($options:expr))?) => {
        binary!($op / $in_place $(($options))?, [any([2, 3]), any([3])])
    };
    ($op:ident / $in_place:ident $(($options:expr))?, $inputs:expr) => {
        row(stringify!($op), $inputs, |t| t[0].$op(&t[1] $(, $options)?))
            .in_place(|t| t[0].$in_place(&t[1] $(, $options)?))
            .any_shape()
    };
}

mod activation;
mod arithmetic;
mod functions;
mod logic;

pub fn rows() -> Vec<Row> {
    [activation::rows(), arithmetic::rows(), functions::rows(), logic::rows()].into_iter().flatten().collect()
}

fn reals() -> Input {
    any([2, 3])
}

/// Points that keep clear of the whole numbers and their halves, where many functions jump or bend.
fn off_grid() -> Input {
    values([[-6.7, -2.3, -0.8, -0.2], [0.3, 1.7, 3.6, 7.1]])
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The error function by its power series, which is accurate for small arguments.
fn erf(x: f64) -> f64 {
    let terms = (1..80).scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1))));
    terms.sum::<f64>() * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI
}
