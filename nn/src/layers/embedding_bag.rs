//! The lookup table whose rows are pooled.

use super::embedding::{draw_table, table};
use crate::internal::*;
use crate::visit::Setting;
use wengert_ops::Dim;
use wengert_ops::options::BagMode;

layer_options! {
    /// Options of [`EmbeddingBag::new_with`].
    EmbeddingBagOptions {
        /// How the rows of a bag are pooled; [`BagMode::Mean`] by default.
        mode: BagMode = BagMode::Mean;
        /// A row that starts as zeros and is left out of every bag; none by default.
        padding_idx: Option<i64> = None, from |row: impl Dim| Some(row.get());
        /// As [`EmbeddingOptions::max_norm`](crate::EmbeddingOptions::max_norm); none by default.
        max_norm: Option<f64> = None, from |norm: f64| Some(norm);
        /// The order of that norm; 2 by default.
        norm_type: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Whether each row's gradient is divided by how often the row was looked up. Off by default.
        scale_grad_by_freq: bool = false;
        /// Whether the last offset ends the last bag instead of starting one. Off by default.
        include_last_offset: bool = false;
        /// Whether `backward` stores a [sparse gradient](Tensor::sparse_grad). Off by default.
        sparse: bool = false;
    }
}

/// An [`Embedding`](crate::Embedding) that pools the rows of each bag of indices. `forward` takes a matrix with a bag
/// in each row, and gives `[bags, size]`. A negative index is refused.
///
/// ```
/// # use wengert::prelude::*;
/// let words = nn::EmbeddingBag::new(1000, 16)?;
/// assert_eq!(words.forward(&Tensor::new([[3, 1, 4], [1, 5, 9]]))?.shape(), [2, 16]);
/// assert_eq!(words.forward_with(&Tensor::new([3, 1, 4, 1]), &Tensor::new([0, 1, 3]), None)?.shape(), [3, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct EmbeddingBag {
    weight: Weight,
    pooling: Setting<op::EmbeddingBagOptions>,
}

impl EmbeddingBag {
    /// A table of `rows` rows of `size` standard normal numbers.
    pub fn new(rows: usize, size: usize) -> Result<Self> {
        Self::new_with(rows, size, EmbeddingBagOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(rows: usize, size: usize, options: EmbeddingBagOptions) -> Result<Self> {
        named("EmbeddingBag", || {
            Self::from_tensors_with(&draw_table(options.maker()?, [rows, size], options.padding_idx)?, options.clone())
        })
    }

    /// A layer that shares this table, which is trained if it was made [`with_grad`](Tensor::with_grad).
    #[doc(alias = "from_pretrained")]
    pub fn from_tensors(weight: &Tensor) -> Result<Self> {
        Self::from_tensors_with(weight, EmbeddingBagOptions::new())
    }

    /// [`from_tensors`](Self::from_tensors) with options. The table keeps its dtype and device, and its padding row is
    /// not zeroed.
    pub fn from_tensors_with(weight: &Tensor, options: EmbeddingBagOptions) -> Result<Self> {
        let EmbeddingBagOptions { mode, padding_idx, max_norm, norm_type, sparse, .. } = options;
        let pooling = op::EmbeddingBagOptions::new().mode(mode).norm_type(norm_type).sparse(sparse);
        let pooling =
            pooling.scale_grad_by_freq(options.scale_grad_by_freq).include_last_offset(options.include_last_offset);
        let pooling = padding_idx.into_iter().fold(pooling, op::EmbeddingBagOptions::padding_idx);
        let pooling = Setting(max_norm.into_iter().fold(pooling, op::EmbeddingBagOptions::max_norm));
        named("EmbeddingBag", || Ok(Self { weight: table(weight, padding_idx, sparse)?, pooling }))
    }

    /// The table, of shape `[rows, size]`.
    pub fn weight(&self) -> &Tensor {
        self.weight.shown()
    }

    /// Pools bags of different sizes. For 1-d `indices`, `offsets` gives the start of each bag; for 2-d `indices`, pass
    /// `None`. With [`BagMode::Sum`], `per_sample_weights` may give a weight for each index.
    #[track_caller]
    pub fn forward_with(
        &self,
        indices: &Tensor,
        offsets: impl OptionalTensor,
        per_sample_weights: impl OptionalTensor,
    ) -> Result<Tensor> {
        let options = self.pooling.0.clone().offsets(offsets).per_sample_weights(per_sample_weights);
        let pool = || {
            wengert_ops::raw::check(&indices.ge(0)?, "an index is negative")?;
            indices.embedding_bag_with(&*self.weight.get()?, options)
        };
        observed(self, running("EmbeddingBag", pool))
    }
}

impl Layer for EmbeddingBag {
    #[track_caller]
    fn forward(&self, indices: &Tensor) -> Result<Tensor> {
        self.forward_with(indices, None, None)
    }
}
