//! Assertions and inputs that many tests share.

use std::any::Any;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use wengert::args::{IntoShape, TensorData};
use wengert::prelude::*;
use wengert::{Complex, ErrorKind, Generator, Subscript};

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

/// The message with which `body` panics.
#[track_caller]
pub fn panic_of<T: Debug>(body: impl FnOnce() -> T) -> String {
    panic_message(catch_unwind(AssertUnwindSafe(body)).expect_err("the call should panic"))
}

/// Runs the calling test again in a process of its own, and `body` only there. It is for tests that read or set what
/// the whole process shares, such as memory in use and the number of threads, and for those that fail by aborting.
/// That process may use eight threads on any machine.
pub fn alone(body: impl FnOnce() -> Result<()>) -> Result<()> {
    alone_through(Command::new(std::env::current_exe()?), body)
}

/// As [`alone`], in the process that `command` starts. Its last word is this binary.
pub fn alone_through(mut command: Command, body: impl FnOnce() -> Result<()>) -> Result<()> {
    const IN_CHILD: &str = "WENGERT_TEST_ALONE";
    if std::env::var_os(IN_CHILD).is_some() {
        return body();
    }
    let child = this_test(&mut command).envs([(IN_CHILD, "1"), ("WENGERT_NUM_THREADS", "8")]).output()?;
    let [stdout, stderr] = [&child.stdout, &child.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(child.status.success() && stdout.contains("1 passed"), "{}\n{stdout}{stderr}", child.status);
    Ok(())
}

/// Makes `command`, whose last word is this binary, run the calling test.
pub fn this_test(command: &mut Command) -> &mut Command {
    command.args([std::thread::current().name().expect("a test's thread has its name"), "--exact", "--nocapture"])
}

/// The most bytes of tensors that are live while `body` runs, beyond those that were before. It needs [`alone`].
pub fn peak_of(body: impl FnOnce() -> Result<()>) -> Result<usize> {
    let before = Device::Cpu.memory().live;
    Device::Cpu.reset_peak_memory();
    body()?;
    Ok(Device::Cpu.memory().peak - before)
}

/// A tracked `f64` tensor.
pub fn leaf(data: impl TensorData) -> Tensor {
    Tensor::new(data).to(DType::F64).unwrap().with_grad()
}

/// A tracked `f64` tensor of normal numbers, which are the same in every run.
pub fn normal_leaf(shape: impl IntoShape, seed: u64) -> Tensor {
    Generator::new(seed).scope(|| Tensor::randn(shape, DType::F64)).unwrap().with_grad()
}

/// Asserts that `actual` has the shape and exactly the values of `expected`, in any dtype.
#[track_caller]
pub fn assert_values(actual: &Tensor, expected: impl TensorData) {
    assert_close(actual, &Tensor::new(expected), 0.0);
}

/// Asserts that the stored gradient of `tensor` has these values.
#[track_caller]
pub fn assert_grad(tensor: &Tensor, expected: impl TensorData) {
    assert_close(&tensor.grad().expect("the tensor should have a gradient"), &Tensor::new(expected), 1e-12);
}

pub const INTEGERS: [DType; 8] =
    [DType::U8, DType::U16, DType::U32, DType::U64, DType::I8, DType::I16, DType::I32, DType::I64];
pub const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
pub const COMPLEX: [DType; 2] = [DType::ComplexF32, DType::ComplexF64];

pub fn all_dtypes() -> Vec<DType> {
    [&[DType::Bool][..], &INTEGERS, &FLOATS, &COMPLEX].concat()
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
