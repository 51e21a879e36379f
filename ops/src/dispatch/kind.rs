//! What a call does, as plain data that transforms, printers and exporters match on.

use crate::Subscript;
use crate::options::{EmbeddingBagOptions, Interpolation, QuantileInterpolation};
use std::fmt::{self, Display};
use std::sync::Arc;
use wengert_core::backend::attention::{Attention, WeightDropout};
use wengert_core::backend::grid::GridFrame;
use wengert_core::backend::neural::{CrossEntropy, Ctc};
use wengert_core::backend::norm::Statistics;
use wengert_core::backend::optimizer::OptimizerStep;
use wengert_core::backend::recurrent::{Cell, Recurrence};
use wengert_core::backend::spatial::{Band, Slide, Window};
use wengert_core::kernel::{Distribution, Pointwise, Product, RandomKey, Reduction};
use wengert_core::{Array, DType, Device, Scalar};

/// A call without its sizes, which may follow open dims. Shapes and dtypes are those of its inputs and results.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "most are the primitive or the view of the same name")]
pub enum OpKind {
    /// Data from Rust.
    Constant(Array),
    /// A 0-d constant. If it is a whole number, this holds zero, and the number is the call's only size.
    Number(Scalar),
    Fill(Scalar),
    /// `0, 1, 2, …`
    Iota,
    /// The rows and the columns of the elements of a matrix with `offsets[0] <= column - row < offsets[1]`.
    BandIndices {
        sides: [i128; 2],
        offsets: [i128; 2],
    },
    /// The positions of each combination of elements of a vector.
    Combinations {
        len: usize,
        with_replacement: bool,
    },
    /// Draws with the next key of the thread's generator.
    Draw(Distribution),
    /// The primitive inside [`Draw`](Self::Draw).
    Random(Distribution, RandomKey),
    /// Stands for the cotangent of its input in a trace of a function together with its backward pass.
    Cotangent,
    /// The key that the next draw will take.
    GeneratorState,
    /// The permutation that random bits choose.
    Shuffle,
    /// Stands for the result of an op that reads values, where there are none.
    Placeholder,

    /// The values of its input, in the same memory or in other.
    Same(&'static str),
    /// The values of its input in a new storage, whose dims are nested in this order.
    Relayout(Vec<usize>),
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
    AsStrided {
        shape: Vec<usize>,
        strides: Vec<isize>,
        offset: Option<usize>,
    },
    ViewAsReal,
    ViewAsComplex,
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
    /// A reducing scatter that leaves out the target's own values.
    ScatterWithoutSelf(Indexing, Reduction),
    /// Zeros that stand for a product of several zeros, with this many derivatives.
    ProductOfZeros {
        orders: usize,
    },
    /// A gather with the gradient of a table's rows.
    Embedding {
        indexing: Indexing,
        padding: Option<usize>,
        by_frequency: bool,
    },
    EmbeddingBag(EmbeddingBagOptions),
    /// A write through subscripts among which is a mask. A tensor subscript is `None` here, and an input.
    MaskedPut {
        subscripts: Vec<Option<Subscript>>,
        accumulate: bool,
    },
    MaskedScatter,
    Isin,

    /// An elementwise op that computes in `dtype`.
    Map {
        name: &'static str,
        kernel: Pointwise,
        dtype: DType,
    },
    MatMul(Product),
    Reduce(Reduction, Vec<usize>),
    Mean(Vec<usize>),
    SumOfSquares {
        dims: Vec<usize>,
        mean: bool,
    },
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
    Cumprod {
        dim: usize,
    },
    Logcumsumexp {
        dim: usize,
    },
    /// Each item plus the running total before it, times a factor.
    LinearRecurrence {
        dim: usize,
    },
    /// The position of the running maximum or minimum.
    RunningPosition {
        dim: usize,
        greatest: bool,
    },
    Searchsorted {
        right: bool,
    },
    /// The lexicographic order of the rows.
    RowOrder,
    /// Its second input, with a gradient that the equal elements of its first share over these dims.
    Tied(Vec<usize>),
    Quantile(QuantileInterpolation),

    /// Its size is the length of the signal. `mirrored` is `Some` for a real signal, whose spectrum omits the negative
    /// frequencies. It is an extra factor for each frequency whose mirror image is omitted.
    Dft {
        dim: usize,
        inverse: bool,
        scale: f64,
        mirrored: Option<f64>,
    },
    /// A `strict` one refuses a singular matrix.
    Solve {
        strict: bool,
    },
    SolveTriangular {
        upper: bool,
        unit: bool,
    },
    Cholesky {
        upper: bool,
    },
    Det,
    /// The gradient of `Det`. With `smooth`, its own derivative is accurate near singular matrices too.
    DetBackward {
        smooth: bool,
    },
    Slogdet,
    Qr {
        full: bool,
    },
    Svd {
        vectors: bool,
        full: bool,
    },
    Eigh {
        vectors: bool,
    },
    Eig {
        vectors: bool,
    },
    Lu,
    /// The order of the rows that the pivots of an LU factorization give.
    PivotOrder,
    /// Its second input, with the gradient of the pseudoinverse of its first.
    Pseudoinverse,
    MatrixExp,

    Softmax {
        dim: usize,
        log: bool,
    },
    SoftmaxBackward {
        dim: usize,
        log: bool,
    },
    CrossEntropy(CrossEntropy),
    CrossEntropyBackward(CrossEntropy),
    /// Its third input, with the bounded gradient of binary cross-entropy.
    BinaryCrossEntropy,
    Ctc(Ctc),
    CtcBackward(Ctc),
    /// Its sizes are those of the [`Norm`](wengert_core::backend::norm::Norm).
    Norm {
        statistics: Statistics,
        eps: f64,
    },
    NormBackward {
        statistics: Statistics,
        eps: f64,
    },
    /// Moves a 16-bit running statistic toward its second input, through its master copy.
    RunningAverage {
        momentum: f64,
    },
    /// Of queries, keys, values and perhaps a mask, which broadcast.
    Attention {
        scale: f64,
        causal: bool,
        dropout: f64,
    },
    /// The fused primitive inside [`Attention`](Self::Attention).
    FlashAttention(Attention),
    FlashAttentionBackward(Attention),
    GridSample(GridFrame),
    /// The gradient of one `input` of [`GridSample`](Self::GridSample).
    GridSampleBackward {
        frame: GridFrame,
        input: usize,
    },
    /// What attention's dropout multiplies its weights by.
    AttentionDropout(WeightDropout),
    Rnn {
        cell: Cell,
        reverse: bool,
    },
    /// The fused primitive inside [`Rnn`](Self::Rnn).
    RnnForward(Recurrence),
    /// It gives the gradients that are `wanted` among those of the six inputs.
    RnnBackward {
        recurrence: Recurrence,
        wanted: [bool; 6],
        samples: Option<usize>,
    },
    /// Writes to a parameter, given its gradient, and to the moments that follow.
    OptimizerStep(OptimizerStep),

    Convolve {
        transposed: bool,
        groups: usize,
        slides: Vec<Slide>,
    },
    /// The gradient of a convolution's weight.
    ConvolveToWeight {
        groups: usize,
        slides: Vec<Slide>,
    },
    /// `im2col`, or `col2im` if it goes `to_images`.
    Patches {
        slides: [Slide; 2],
        to_images: bool,
    },
    MaxPool(Vec<Slide>),
    /// A max pool whose windows differ in size.
    UnevenMaxPool(Arc<[Vec<Window>]>),
    /// Its sizes are the shape of its result.
    MaxUnpool(Arc<[Vec<Window>]>),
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

    /// The gradients that are `wanted` of the inputs of a composite, which is run again for them.
    Vjp {
        of: Box<OpKind>,
        wanted: Vec<bool>,
        /// Which results have a cotangent among the inputs.
        reached: Vec<bool>,
    },
    /// The results of a composite and then their tangents, from its inputs and then the tangents that are `given`.
    Jvp {
        of: Box<OpKind>,
        given: Vec<bool>,
    },
    /// A composite that draws from the generator that its last input seeds.
    Seeded(Box<OpKind>),
    /// A composite that writes, on a copy of its target, which is the result.
    OutOfPlace(Box<OpKind>),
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

impl OpKind {
    /// Whether this is an opaque op that reads values to choose its primitives, and writes to no input.
    pub(crate) fn reads_values(&self) -> bool {
        use OpKind::*;
        matches!(self, Isin | EmbeddingBag(_) | Quantile(_) | MatrixExp | DetBackward { .. })
    }

    /// Whether this is an opaque op whose body may run a user's function, and so read any input or draw.
    pub(crate) fn may_run_user_code(&self) -> bool {
        matches!(self, Self::Custom | Self::Vjp { .. } | Self::Jvp { .. } | Self::Seeded(_))
    }

    /// Whether the body of an opaque op of this kind reads the values of its input number `position` into Rust.
    pub(crate) fn reads(&self, position: usize, dtype: DType) -> bool {
        match self {
            Self::Isin | Self::MaskedScatter | Self::Quantile(_) => position == 1,
            Self::MatrixExp | Self::Shuffle | Self::Check | Self::OutOfPlace(_) => true,
            Self::DetBackward { .. } => position < 2,
            Self::EmbeddingBag(options) if position == 1 => options.padding_idx.is_some(),
            Self::EmbeddingBag(_) => position == 2 && dtype.is_integer(),
            Self::MaskedPut { .. } => position > 1 && dtype == DType::Bool,
            kind => kind.may_run_user_code(),
        }
    }

    /// Whether this is an opaque op that gives a view of its input.
    pub(crate) fn is_opaque_view(&self) -> bool {
        matches!(self, Self::AsStrided { .. } | Self::ViewAsReal | Self::ViewAsComplex)
    }

    /// Whether the result is the input itself, or a new storage over its buffer, with its history.
    pub(crate) fn is_snapshot(&self) -> bool {
        matches!(self, Self::Same("snapshot" | "row_major") | Self::Relayout(_))
    }

    /// Whether both are known to do the same. Attributes are compared as text, so that NaN equals NaN.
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
impl Display for OpKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sizes = |slides: &[Slide]| slides.iter().map(|slide| slide.size).collect::<Vec<_>>();
        let strides = |slides: &[Slide]| slides.iter().map(|slide| slide.stride).collect::<Vec<_>>();
        match self {
            Self::Constant(_) => f.write_str("Constant"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Fill(number) => write!(f, "Fill({number})"),
            Self::Same(name) | Self::Map { name, .. } => f.write_str(name),
            Self::Vjp { of, .. } => write!(f, "Vjp({of})"),
            Self::Jvp { of, .. } => write!(f, "Jvp({of})"),
            Self::UnevenMaxPool(_) => f.write_str("UnevenMaxPool"),
            Self::MaxUnpool(_) => f.write_str("MaxUnpool"),
            Self::ConvolveToWeight { .. } => f.write_str("ConvolveToWeight"),
            Self::Embedding { .. } => f.write_str("Embedding"),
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
