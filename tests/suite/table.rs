//! The op table: one row for each op, which drives every generic check.
//!
//! # Writing a row
//!
//! A row is a name, its inputs, a closure that calls the op, and at least one independent reference:
//!
//! ```ignore
//! row("sin", [any([2, 3])], |t| t[0].sin()).unary(f64::sin).in_place(|t| t[0].sin_()).complex().any_shape(),
//! row("sum of a dim", [any([2, 3])], |t| t[0].sum(1)).ndarray(|a| a[0].sum_axis(Axis(1))).integers(),
//! row("square", [any([4])], |t| t[0].square()).twin(|t| t[0].mul(&t[0])),
//! row("argmax", [values([1.0, 3.0, 2.0])], |t| t[0].argmax(0)).expect(1).not_differentiable(),
//! ```
//!
//! The name starts with the op's name; the words after it tell that op's rows apart. One row stands for the op's
//! `_with`, `_` and `_into` forms too. The closure returns a tensor, or a pair, triple, array or `Vec` of them. It must
//! not write to its inputs (write to a `copy()`), and it also meets other dtypes and shapes, so it takes its dtype from
//! `t[0].dtype()` and uses `?`, never a panicking operator. The generator is seeded before each call.
//!
//! | Input | Is |
//! |---|---|
//! | `any(shape)` | tracked floats in `-2..2`, apart from each other and from zero |
//! | `positive(shape)`, `within(shape, low..high)` | the same in `0.5..3`, or in that range |
//! | `values([[1.0, 2.0]])` | those floats, tracked |
//! | `indices(shape, low..high)`, `mask(shape)`, `constant([0i64, 2])` | `i64`, `bool` or as written, in every check |
//! | `….untracked()` | floats that get no gradient |
//! | `….real()`, `….always_complex()` | real in the complex checks, or complex in all of them |
//!
//! | Reference | Is |
//! |---|---|
//! | `.unary(f)`, `.binary(f)`, `.elementwise(f)` | a function of one `f64`, two, or a slice, broadcast |
//! | `.complex_elementwise(f)` | the same on a slice of `Complex<f64>`, for the complex inputs |
//! | `.ndarray(f)` | a function of `&[ArrayD<f64>]`, for the first output |
//! | `.twin(f)` | the same op made of others; gradients and complex inputs are compared too |
//! | `.expect(data)` | literal values; call it once for each output |
//! | `.identity(f)` | two tensors made of `(inputs, outputs)` that must be equal, such as `Q R` and `A` |
//!
//! | Declaration | Means |
//! |---|---|
//! | `.in_place(f)` | `f` writes the result into `t[0]` |
//! | `.complex()`, `.integers()` | it takes those dtypes too; every row is run in `f64`, `f32`, `f16` and `bf16` |
//! | `.without_half()` | it need not take `f16` and `bf16` |
//! | `.tolerance(factor)` | it is ill-conditioned: every tolerance is that many times wider |
//! | `.any_shape()` | 0-d and empty inputs give a result; otherwise they may give an `Err`, but never a panic |
//! | `.empty_batch()` | it gives a result when the first dim of `t[0]`, and of inputs that match it, is zero |
//! | `.not_differentiable()` | its results are untracked, or it refuses a tracked input |
//! | `.no_finite_differences(why)` | its gradient is by design not the slope of its values |
//! | `.no_second_derivative(why)` | it cannot pass `gradgradcheck` |
//! | `.depends_on_dtype(why)` | its values differ with the precision |
//!
//! `cargo test --test suite -- table::reduce` runs one family, and `ROW=sum` in the environment only the rows whose
//! names start so. The checks are in `harness/checks.rs`, and `arbitrary.rs` gives each row arbitrary tensors.

mod harness;

pub mod elementwise;
pub mod linalg;
pub mod neural;
pub mod reduce;
pub mod shape;
pub mod spatial;

use harness::*;
pub use harness::{Row, coverage};

/// One test for each family and check, named as in `table::reduce_rows::match_their_references`.
macro_rules! tests {
    ($($family:ident => $tests:ident),*) => {
        $(mod $tests {
            tests!(@checks $family:
                match_their_references, pass_gradcheck, pass_gradgradcheck, take_strided_inputs,
                survive_empty_and_0d_inputs, agree_across_dtypes, write_in_place, record_the_same_backward,
                leave_their_inputs_alone, give_contiguous_results, trace_to_graphs, trace_their_gradients,
                export_to_onnx, run_in_mixed_precision, run_on_the_meta_device, push_tangents, map_over_samples,
                nest_transforms, run_compiled);
        })*

        #[test]
        fn every_op_has_a_row() {
            let missing = coverage::ops_without_a_row([$($family::rows()),*].iter().flatten());
            assert!(missing.is_empty(), "these ops have no row in the table:\n{}", missing.join("\n"));
        }

        #[test]
        fn every_in_place_method_has_an_in_place_check() {
            let missing = coverage::in_place_methods_without_a_check([$($family::rows()),*].iter().flatten());
            assert!(missing.is_empty(), "no row of these ops has `in_place`:\n{}", missing.join("\n"));
        }
    };
    (@checks $family:ident: $($check:ident),*) => {$(
        #[test]
        fn $check() {
            super::drive(super::$family::rows(), super::checks::$check);
        }
    )*};
}

tests! {
    elementwise => elementwise_rows, linalg => linalg_rows, neural => neural_rows,
    reduce => reduce_rows, shape => shape_rows, spatial => spatial_rows
}
