//! The lookup table.

use crate::internal::*;
use crate::visit::Setting;
use wengert_core::shape;
use wengert_ops::Dim;

layer_options! {
    /// Options of [`Embedding::new_with`].
    EmbeddingOptions {
        /// A row that starts as zeros and gets no gradient; none by default.
        padding_idx: Option<i64> = None, from |row: impl Dim| Some(row.get());
        /// Each looked-up row whose norm exceeds this is first rescaled to this norm, in place in the weight. There is
        /// no limit by default.
        max_norm: Option<f64> = None, from |norm: f64| Some(norm);
        /// The order of that norm; 2 by default.
        norm_type: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Whether each row's gradient is divided by how often the row was looked up. Off by default.
        scale_grad_by_freq: bool = false;
        /// Whether `backward` stores only the rows that were looked up, as a [sparse gradient](Tensor::sparse_grad).
        /// Off by default.
        sparse: bool = false;
    }
}

/// Standard normal numbers, with zeros in the padding row if there is such a row.
pub(super) fn draw_table(maker: Maker, shape: [usize; 2], padding_idx: Option<i64>) -> Result<Tensor> {
    let weight = Tensor::randn(shape, maker.placement)?;
    if let Some(row) = padding_idx.and_then(|row| shape::wrap(row, shape[0])) {
        weight.select(0, row)?.zero_()?;
    }
    Ok(weight.with_grad())
}

/// `weight` as the table of a layer, if it is a matrix with the padding row.
pub(super) fn table(weight: &Tensor, padding_idx: Option<i64>, sparse: bool) -> Result<Weight> {
    let &[rows, _] = weight.shape() else { bail!(Shape, "the weight must be [rows, size], not {:?}", weight.shape()) };
    if let Some(row) = padding_idx {
        ensure!(shape::wrap(row, rows).is_some(), Index, "padding_idx {row} is out of range for {rows} rows");
    }
    Ok(Weight::new(weight.clone(), if sparse { Usage::SparseTable } else { Usage::Other }))
}

/// A lookup table with one trained row for each index. The output has the shape of the indices, followed by the size of
/// a row.
///
/// A negative index is an error, like an index past the end. Only the op `Tensor::embedding` counts negative indices
/// from the end.
///
/// ```
/// # use wengert::prelude::*;
/// let tokens = nn::Embedding::new(1000, 16)?;
/// assert_eq!(tokens.forward(&Tensor::new([[3, 1, 4]]))?.shape(), [1, 3, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Embedding {
    weight: Weight,
    lookup: Setting<op::EmbeddingOptions>,
}

impl Embedding {
    /// A table of `rows` rows of `size` standard normal numbers.
    pub fn new(rows: usize, size: usize) -> Result<Self> {
        Self::new_with(rows, size, EmbeddingOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(rows: usize, size: usize, options: EmbeddingOptions) -> Result<Self> {
        named("Embedding", || {
            Self::from_tensors_with(&draw_table(options.maker()?, [rows, size], options.padding_idx)?, options.clone())
        })
    }

    /// A layer that shares this table, which is trained if it was made [`with_grad`](Tensor::with_grad).
    #[doc(alias = "from_pretrained")]
    pub fn from_tensors(weight: &Tensor) -> Result<Self> {
        Self::from_tensors_with(weight, EmbeddingOptions::new())
    }

    /// [`from_tensors`](Self::from_tensors) with options. The table keeps its dtype and device, and its padding row is
    /// not zeroed.
    pub fn from_tensors_with(weight: &Tensor, options: EmbeddingOptions) -> Result<Self> {
        named("Embedding", || {
            let lookup =
                op::EmbeddingOptions::new().scale_grad_by_freq(options.scale_grad_by_freq).sparse(options.sparse);
            let lookup = options.padding_idx.into_iter().fold(lookup, op::EmbeddingOptions::padding_idx);
            let lookup =
                options.max_norm.into_iter().fold(lookup.norm_type(options.norm_type), op::EmbeddingOptions::max_norm);
            Ok(Self { weight: table(weight, options.padding_idx, options.sparse)?, lookup: Setting(lookup) })
        })
    }

    /// The table, of shape `[rows, size]`.
    pub fn weight(&self) -> &Tensor {
        self.weight.shown()
    }
}

impl Layer for Embedding {
    #[track_caller]
    fn forward(&self, indices: &Tensor) -> Result<Tensor> {
        let in_layer = in_call("Embedding");
        let weight = self.weight.get().map_err(in_layer)?;
        observed(self, wengert_ops::fused::embedding(indices, &weight, &self.lookup.0).map_err(in_layer))
    }
}
