//! Looking up rows of a table.

use super::picks::{Gather, Picks};
use crate::internal::*;

options! {
    /// Options of [`Tensor::embedding_with`]. Both change only the gradient.
    EmbeddingOptions {
        /// A row that gets no gradient; none by default.
        padding_idx: Option<i64> = None, from |row: impl Dim| Some(row.get());
        /// Whether each row's gradient is divided by how often the row was looked up. Off by default.
        scale_grad_by_freq: bool = false;
    }
}

/// A gather of rows whose gradient the options adjust.
#[derive(Clone)]
struct Embedding {
    gather: Gather,
    padding: Option<usize>,
    by_frequency: bool,
}

impl Op for Embedding {
    fn infer(&self, inputs: &[Array]) -> Result<Spec> {
        self.gather.infer(inputs)
    }

    fn forward(&self, inputs: &[Array], spec: &Spec) -> Result<Array> {
        self.gather.forward(inputs, spec)
    }

    fn flow(&self, input: usize) -> Flow {
        self.gather.flow(input)
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        self.gather.saves(needs)
    }

    fn backward(&self, context: &Context, mut g: Tensor) -> Result<Gradients> {
        let len = context.input_spec(0).shape[0];
        let rows = || context.input(1)?.to(DType::I64)?.remainder(len.max(1));
        if let Some(padding) = self.padding {
            g = g.masked_fill(&rows()?.eq(padding)?, 0)?;
        }
        if self.by_frequency {
            let (rows, all) = (rows()?, rows()?.flatten(..)?);
            let counts = Tensor::zeros(len, (DType::I64, g.device()))?.index_add_(0, &all, &all.ones_like()?)?;
            g = g.widened()?.div(counts.index(crate::s![&rows])?)?;
        }
        self.gather.backward(context, g)
    }
}

impl Tensor {
    /// The row of `weight` for each of these integer indices: the result has their shape, and then the row's size. A
    /// negative index counts from the end.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let table = Tensor::new([[0.0, 0.5], [1.0, 1.5]]);
    /// assert_eq!(Tensor::new([-1, 0]).embedding(&table)?, Tensor::new([[1.0, 1.5], [0.0, 0.5]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn embedding(&self, weight: &Self) -> Result<Self> {
        call("embedding", || self.embedding_with(weight, EmbeddingOptions::new()))
    }

    /// [`embedding`](Self::embedding) with options.
    #[track_caller]
    pub fn embedding_with(&self, weight: &Self, options: EmbeddingOptions) -> Result<Self> {
        call("embedding_with", || {
            let &[len, _] = weight.shape() else {
                bail!(Shape, "the weight must be [rows, size], not {:?}", weight.shape())
            };
            let row = |row| {
                shape::wrap(row, len)
                    .ok_or_else(|| wengert_core::error!(Index, "padding_idx {row} is out of range for {len} rows"))
            };
            let gather = Gather(Picks::replacing(weight.shape(), [0].as_slice().into(), self.shape(), 0, true));
            let embedding = Embedding {
                gather,
                padding: options.padding_idx.map(row).transpose()?,
                by_frequency: options.scale_grad_by_freq,
            };
            apply(embedding, [weight, &Picks::aligned(self, 1)?])
        })
    }
}
