//! The one error type.

use std::fmt;
use std::panic::Location;

/// The result of a Wengert call.
///
/// A call that returns `Err` has changed nothing, with two exceptions: a backward pass that fails partway has freed the
/// part of the graph that it ran, and writes that a user's hook or `Function` made before failing are not undone.
///
/// On an asynchronous device, such as a GPU, the error of one call may surface at the next call that reads a value.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes do not fit together, or a dim does not exist.
    Shape,
    /// The op does not take this dtype, or a result does not fit its target's dtype.
    DType,
    /// An index is out of range.
    Index,
    /// An argument has a value that the op cannot take, such as an integer divisor of zero.
    Value,
    /// A size overflows, or memory cannot be allocated.
    Memory,
    /// The call would lose or corrupt a gradient, or the graph cannot be differentiated.
    Autograd,
    /// A numerical check disagrees with the gradient.
    Gradcheck,
    /// Tensors are on different devices, or a device is missing or has failed.
    Device,
    /// The processes of a job disagree, or their group cannot be used.
    Distributed,
    /// Reading or writing a file failed.
    Io,
    /// An error raised by code outside Wengert.
    Other,
}

/// Why a call failed. The message names the op, the cause and, where there is one, the remedy.
///
/// `Debug`, which `main` and `unwrap` print, gives the message and then the [`location`](Self::location).
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    op: Option<&'static str>,
    location: Option<&'static Location<'static>>,
    /// The dotted name of the layer that failed, within the outermost container that knows of it.
    layer: Option<String>,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

impl Error {
    /// An error with a message, or one that wraps another error.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(Box::new(Details { kind, op: None, location: None, layer: None, cause: cause.into() }))
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that was given to [`new`](Self::new), if it is an `E`.
    ///
    /// ```
    /// # use wengert_core::{Error, ErrorKind};
    /// let error = Error::new(ErrorKind::Other, "x".parse::<u8>().unwrap_err());
    /// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
    /// ```
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.downcast_ref()
    }

    /// The source location of the call to the op, or to the built-in layer's `forward`, that failed. `None` for other
    /// errors.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (error, line) = (Tensor::new([1, 2]).sum(5).unwrap_err(), line!());
    /// assert_eq!(error.location().map(|location| location.line()), Some(line));
    /// ```
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location
    }

    /// Prefixes the message with the name of `op`, replacing any earlier name and its [`location`](Self::location). A
    /// composite function uses this to report the name by which it was called.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let gram = |x: &Tensor| x.matmul(&x.t()?);
    /// let error = gram(&Tensor::new(1.0)).map_err(|error| error.in_op("gram")).unwrap_err();
    /// assert!(error.to_string().starts_with("gram: "));
    /// ```
    #[cold]
    pub fn in_op(mut self, op: &'static str) -> Self {
        (self.0.op, self.0.location) = (Some(op), None);
        self
    }
}

/// Notes that `error` came from the part `name` of a container of layers.
#[cold]
pub fn in_layer(mut error: Error, name: impl fmt::Display) -> Error {
    error.0.layer = Some(error.0.layer.take().map_or_else(|| name.to_string(), |inner| format!("{name}.{inner}")));
    error
}

/// Runs `body`, and names `op` in its error.
pub fn named<T>(op: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| error.in_op(op))
}

/// Gives an error the name of `op`, and the line that called it.
#[track_caller]
#[inline(always)]
pub fn in_call(op: &'static str) -> impl Fn(Error) -> Error + Copy {
    let location = Location::caller();
    move |error| located(error.in_op(op), location)
}

#[cold]
fn located(mut error: Error, location: &'static Location<'static>) -> Error {
    error.0.location = Some(location);
    error
}

/// Keeps the formatting code of [`error!`](crate::error) out of its callers.
#[cold]
#[inline(never)]
pub fn formatted_error(kind: ErrorKind, message: fmt::Arguments) -> Error {
    Error::new(kind, message.to_string())
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(op) = self.0.op {
            write!(f, "{op}: ")?;
        }
        write!(f, "{}", self.0.cause)?;
        self.0.layer.iter().try_for_each(|layer| write!(f, " (in layer `{layer}`)"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")?;
        self.0.location.iter().try_for_each(|location| write!(f, "\n  at {location}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.source()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}

/// An [`Error`] of the named [`ErrorKind`] with a formatted message.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::formatted_error($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}
