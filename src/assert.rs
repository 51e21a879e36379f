//! The assertion for tests of tensors.

/// Panics unless two tensors have the same shape and dtype, and values within the tolerances of that dtype. The message
/// gives the count of mismatches, and the largest absolute and relative differences with their indices.
///
/// Named arguments set the [`CloseOptions`](crate::options::CloseOptions). [`check_close`](crate::check_close) is the
/// form that returns a `Result`.
///
/// ```
/// # use wengert::prelude::*;
/// let x = Tensor::new([0.1f32, 0.7]);
/// assert_close!(x.exp()?.log()?, x);
/// assert_close!(x.to(DType::F16)?, x, rtol = 1e-2, check_dtype = false);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! assert_close {
    ($actual:expr, $expected:expr $(, $option:ident = $value:expr)* $(,)?) => {
        if let ::core::result::Result::Err(error) =
            $crate::check_close_with(&$actual, &$expected, $crate::options::CloseOptions::new()$(.$option($value))*)
        {
            ::core::panic!(
                "`{}` is not close to `{}`\n{}",
                ::core::stringify!($actual),
                ::core::stringify!($expected),
                error.in_op("assert_close!")
            );
        }
    };
}
