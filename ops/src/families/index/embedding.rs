//! Looking up rows of a table.

use super::picks::{Gather, Picks};
use crate::internal::*;
use crate::options::VectorNormOptions;
use wengert_autograd::{is_grad_enabled, no_grad};
use wengert_core::error;

options! {
    /// Options of [`Tensor::embedding_with`].
    EmbeddingOptions {
        /// A row that gets no gradient; none by default.
        padding_idx: Option<i64> = None, from |row: impl Dim| Some(row.get());
        /// Whether each row's gradient is divided by how often the row was looked up. Off by default.
        scale_grad_by_freq: bool = false;
        /// Rows that are looked up and exceed this norm are first scaled down to it, in the weight itself and without
        /// being recorded. None by default.
        max_norm: Option<f64> = None, from |norm: f64| Some(norm);
        /// The order of the norm that `max_norm` limits; 2 by default.
        norm_type: f64 = 2.0, from |p: impl Into<f64>| p.into();
        /// Whether `backward` stores only the rows that were looked up, as a [sparse gradient](Tensor::sparse_grad).
        /// Off by default.
        sparse: bool = false;
    }
}

/// A gather of rows, whose gradient can skip a padding row and be scaled by frequency.
#[derive(Clone)]
struct Embedding {
    gather: Gather,
    padding: Option<usize>,
    by_frequency: bool,
    sparse: bool,
}

impl Primitive for Embedding {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        self.gather.infer(inputs)
    }

    fn forward(&self, inputs: &[Array], specs: &[Spec]) -> Result<Outputs> {
        self.gather.forward(inputs, specs)
    }

    fn flow(&self, input: usize) -> Flow {
        self.gather.flow(input)
    }

    fn saves(&self, needs: &[bool]) -> Saves {
        self.gather.saves(needs)
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let mut g = g.only()?;
        let len = context.input_spec(0).shape[0];
        let rows = || context.input(1)?.to(DType::I64)?.remainder(len.max(1));
        if let Some(padding) = self.padding {
            g = g.masked_fill(&rows()?.eq(padding)?, 0)?;
        }
        if self.by_frequency {
            let (rows, counts) = (rows()?, Tensor::zeros(len, (DType::I64, g.device()))?);
            let flat = rows.flatten(..)?;
            g = g.widened()?.div(counts.index_add_(0, &flat, &flat.ones_like()?)?.take(&rows)?)?;
        }
        let spec = context.input_spec(0);
        if self.sparse && spec.dtype.is_float() && !is_grad_enabled() && !dispatch::is_active() && g.has_data() {
            let rows = rows()?.flatten(..)?;
            return context.first(Picks::spread_rows(g.reshape([rows.numel(), spec.shape[1]])?, rows, spec)?);
        }
        context.first(self.gather.0.spread(g, context.inputs_from(1)?, spec)?)
    }

    fn kind(&self) -> OpKind {
        OpKind::Embedding { indexing: self.gather.0.indexing(), padding: self.padding, by_frequency: self.by_frequency }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.gather.sizes()
    }

    fn is_linear(&self) -> bool {
        self.padding.is_none() && !self.by_frequency
    }

    /// Frequencies are counted in each sample by itself, so they have no rule.
    fn batch(&self, batch: &Batch) -> Batched {
        if self.by_frequency {
            return Ok(None);
        }
        let (picks, inputs) = self.gather.0.batched(batch, batch.is_batched[0])?;
        let rows = match (batch.is_batched[0], self.padding) {
            (false, padding) => apply(Self { gather: Gather(picks), padding, ..*self }, &inputs)?,
            (true, None) => apply(Gather(picks), &inputs)?,
            (true, Some(padding)) => {
                let (rows, ids) = (apply(Gather(picks), &inputs)?, inputs[1].to(DType::I64)?);
                ids.remainder(batch.shape(0)[0])?.eq(padding)?.where_cond(rows.detach(), &rows)?
            }
        };
        Ok(Some(vec![rows]))
    }
}

/// Checks that `weight` is a table, and finds the row that `padding_idx` names.
pub(super) fn padding_row(weight: &Tensor, padding_idx: Option<i64>) -> Result<Option<usize>> {
    let &[len, _] = weight.shape() else { bail!(Shape, "the weight must be [rows, size], not {:?}", weight.shape()) };
    let row =
        |row| shape::wrap(row, len).ok_or_else(|| error!(Index, "padding_idx {row} is out of range for {len} rows"));
    padding_idx.map(row).transpose()
}

/// Scales down, in place, the rows of `weight` at `indices` whose norm exceeds `max_norm`.
fn renorm_rows(weight: &Tensor, indices: &Tensor, max_norm: f64, order: f64, wraps: bool) -> Result<Tensor> {
    ensure!(max_norm >= 0.0, Value, "max_norm must be at least zero, not {max_norm}");
    let indices = indices.flatten(..)?;
    let rows = indices.look_up(weight, &EmbeddingOptions::new(), wraps)?;
    let norms = rows.widened()?.vector_norm_with(keep(1), VectorNormOptions::new().ord(order))?;
    let scales = norms.gt(max_norm)?.where_cond(norms.add(1e-7)?.reciprocal()?.mul(max_norm)?, 1)?;
    weight.index_put_([(&indices).into()], rows.mul(scales)?.to(weight.dtype())?)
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
    pub fn embedding(&self, weight: impl AsRef<Self>) -> Result<Self> {
        call("embedding", || self.embedding_with(weight, EmbeddingOptions::new()))
    }

    /// [`embedding`](Self::embedding) with options.
    #[track_caller]
    pub fn embedding_with(&self, weight: impl AsRef<Self>, options: EmbeddingOptions) -> Result<Self> {
        let weight = weight.as_ref();
        call("embedding_with", || self.look_up(weight, &options, true))
    }

    /// [`embedding_with`](Self::embedding_with), which refuses a negative index unless it `wraps`.
    pub(crate) fn look_up(&self, weight: &Self, options: &EmbeddingOptions, wraps: bool) -> Result<Self> {
        let padding = padding_row(weight, options.padding_idx)?;
        let indices = Picks::aligned(self, 1)?;
        if let Some(max_norm) = options.max_norm {
            no_grad(|| renorm_rows(weight, self, max_norm, options.norm_type, wraps))?;
        }
        let gather = Gather(Picks::replacing(weight.shape(), [0].as_slice().into(), self.shape(), 0, wraps));
        apply(
            Embedding { gather, padding, by_frequency: options.scale_grad_by_freq, sparse: options.sparse },
            [weight, &indices],
        )
    }

    /// For each of these integers, an `i64` vector of `classes` zeros with a one at that place, along a new last dim.
    /// With `-1` for `classes`, there are just enough for the greatest.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// assert_eq!(Tensor::new([2, 0]).one_hot(3)?, Tensor::new([[0i64, 0, 1], [1, 0, 0]]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn one_hot(&self, classes: impl Dim) -> Result<Self> {
        call("one_hot", || {
            ensure!(self.dtype().is_integer(), DType, "the classes must be integers, not {}", self.dtype());
            let classes = match classes.get() {
                -1 if self.numel() == 0 => bail!(Value, "an empty tensor does not tell the number of classes; give it"),
                -1 => self.detach().max(..)?.item::<i64>()?.saturating_add(1).max(0),
                classes => classes,
            };
            ensure!(classes >= 0, Value, "the number of classes must be -1 or a size, not {classes}");
            let shape: Shape = self.shape().iter().copied().chain([classes as usize]).collect();
            Self::zeros(&shape, (DType::I64, self.device()))?.scatter_(-1, &Picks::aligned(self, 1)?, 1)
        })
    }
}
