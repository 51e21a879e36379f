//! What an action is, as plain data.

use crate::options::Interpolation;
use std::fmt::{self, Debug, Display};
use wengert_core::backend::neural::CrossEntropy;
use wengert_core::backend::norm::Statistics;
use wengert_core::backend::recurrent::Cell;
use wengert_core::backend::spatial::{Band, Slide};
use wengert_core::kernel::{Distribution, Pointwise, Product, Reduction};
use wengert_core::{Array, DType, Device, Scalar};

/// An action without its sizes, which may follow the batch. Shapes and dtypes are those of its inputs and results.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "most are the primitive or the view of the same name")]
pub enum Form {
    /// Data from Rust.
    Constant(Array),
    /// A 0-d constant. If it is a count, it is the action's size instead.
    Number(Scalar),
    Fill(Scalar),
    /// `0, 1, 2, …`
    Iota,
    Draw(Distribution),

    /// The values of its input, in the same memory or in other.
    Same(&'static str),
    Cast,
    /// Writes its second input, broadcast and cast, to its first.
    Assign,
    /// Refuses some values, and has no result.
    Check,

    Permute(Vec<usize>),
    Reshape,
    Expand,
    /// Its first size is where it starts.
    Slice {
        dim: usize,
        step: isize,
    },
    /// Its size is the index.
    Select {
        dim: usize,
    },
    Diagonal {
        dims: (usize, usize),
        above: i64,
    },
    Unfold {
        dim: usize,
        step: usize,
    },
    Cat {
        dim: usize,
    },
    /// Amounts for the last dim first, as `pad` takes them.
    Pad {
        amounts: Vec<i64>,
        value: Scalar,
    },
    /// Its sizes are the shape of what is picked.
    Gather(Indexing),
    /// Its sizes are the shape of what is picked.
    Scatter(Indexing, Option<Reduction>),

    /// An elementwise op that computes in `dtype`.
    Map {
        name: &'static str,
        kernel: Pointwise,
        dtype: DType,
    },
    MatMul(Product),
    Reduce(Reduction, Vec<usize>),
    Mean(Vec<usize>),
    /// Along the last dim.
    Prod,
    /// Along the last dim.
    Position {
        greatest: bool,
    },
    /// Its sizes are the first rank and the end of the ranks.
    Ranked {
        dim: usize,
        descending: bool,
    },
    Cumsum {
        dim: usize,
    },

    Softmax {
        dim: usize,
        log: bool,
    },
    CrossEntropy(CrossEntropy),
    /// Its sizes are those of the [`Norm`](wengert_core::backend::norm::Norm).
    Norm {
        statistics: Statistics,
        eps: f64,
    },
    /// Of queries, keys, values and perhaps a mask, which broadcast.
    Attention {
        scale: f64,
        causal: bool,
        dropout: f64,
    },
    Rnn {
        cell: Cell,
        reverse: bool,
    },

    Convolve {
        transposed: bool,
        groups: usize,
        slides: Vec<Slide>,
    },
    MaxPool(Vec<Slide>),
    AveragePool {
        slides: Vec<Slide>,
        count_padding: bool,
    },
    /// Positions follow the ratio of the sizes. A nearest mode enlarges by powers of two.
    Resize {
        mode: Interpolation,
        align_corners: bool,
    },
    Resample {
        dim: usize,
        band: Band,
    },

    /// Any other action, as text that holds all its attributes.
    Other(String),
    /// A user's function, whose attributes cannot be seen.
    Custom,
}

/// Which elements of a tensor its index tensors pick.
#[derive(Clone, Debug)]
pub struct Indexing {
    /// For each dim of what is picked, the dim of the tensor that it walks from the start, if any.
    pub walked: Vec<Option<usize>>,
    /// The dim in which each index chooses.
    pub indexed: Vec<usize>,
}

impl Form {
    pub(crate) fn other(attributes: impl Debug) -> Self {
        Self::Other(format!("{attributes:?}"))
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::Other(name.into())
    }

    /// Whether both are known to do the same.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Custom, _) => false,
            (Self::Constant(a), Self::Constant(b)) => match [a, b].map(|array| array.moved_to(Device::Cpu)) {
                [Ok(a), Ok(b)] => {
                    (a.dtype(), a.layout(), a.buffer().bytes()) == (b.dtype(), b.layout(), b.buffer().bytes())
                }
                _ => false,
            },
            _ => format!("{self:?}") == format!("{other:?}"),
        }
    }
}

/// Short enough for one line of a graph.
impl Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sizes = |slides: &[Slide]| slides.iter().map(|slide| slide.size).collect::<Vec<_>>();
        let strides = |slides: &[Slide]| slides.iter().map(|slide| slide.stride).collect::<Vec<_>>();
        match self {
            Self::Constant(_) => f.write_str("Constant"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Fill(number) => write!(f, "Fill({number})"),
            Self::Same(name) | Self::Map { name, .. } => f.write_str(name),
            Self::Other(text) => f.write_str(text),
            Self::MatMul(_) => f.write_str("MatMul"),
            Self::Gather(indexing) => write!(f, "Gather({:?})", indexing.indexed),
            Self::Scatter(indexing, _) => write!(f, "Scatter({:?})", indexing.indexed),
            Self::Convolve { slides, .. } => write!(f, "Convolve {{ stride: {:?} }}", strides(slides)),
            Self::MaxPool(slides) => write!(f, "MaxPool({:?})", sizes(slides)),
            Self::AveragePool { slides, .. } => write!(f, "AveragePool({:?})", sizes(slides)),
            Self::Resample { dim, .. } => write!(f, "Resample {{ dim: {dim} }}"),
            _ => write!(f, "{self:?}"),
        }
    }
}
