//! Stored gradients that keep only some rows, as those of a sparse embedding do.

use crate::internal::*;
use wengert_autograd::no_grad;

/// The gradient of a matrix that is zero outside some rows.
#[derive(Clone, Debug)]
pub struct RowGradient {
    /// The numbers of the rows: `i64`, distinct and ascending.
    pub rows: Tensor,
    /// The gradient of each, in the widened dtype.
    pub values: Tensor,
    spec: Spec,
}

/// The gradient that a tensor keeps.
#[derive(Clone, Debug)]
pub enum StoredGradient {
    /// A tensor of the same shape and dtype.
    Dense(Tensor),
    /// Some rows of it.
    Rows(RowGradient),
}

impl RowGradient {
    /// The sum of `terms`, each of which has row numbers and their values, for a matrix of `spec`. Rows may repeat.
    pub fn sum(spec: &Spec, terms: &[(Tensor, Tensor)]) -> Result<Self> {
        let (rows, values) = match terms {
            [(rows, values)] => (rows.clone(), values.clone()),
            _ => (Tensor::cat(terms.iter().map(|term| &term.0), 0)?, Tensor::cat(terms.iter().map(|term| &term.1), 0)?),
        };
        let (distinct, dtype) = (rows.unique_all()?, dtype::widened(spec.dtype));
        let sums = Tensor::zeros([distinct.values.numel(), spec.shape[1]], (dtype, spec.device))?;
        let values = sums.index_add_(0, &distinct.inverse, &values.to(dtype)?)?;
        Ok(Self { rows: distinct.values, values, spec: spec.clone() })
    }

    /// The row numbers and their values, as a term of a [`sum`](Self::sum).
    pub fn term(&self) -> (Tensor, Tensor) {
        (self.rows.clone(), self.values.clone())
    }
}

impl StoredGradient {
    /// The elements that are not known to be zero. Writing to them changes the gradient.
    pub fn values(&self) -> &Tensor {
        match self {
            Self::Dense(values) | Self::Rows(RowGradient { values, .. }) => values,
        }
    }

    /// The whole gradient. For a dense one, this is a handle on it.
    pub fn dense(&self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor.clone()),
            Self::Rows(RowGradient { rows, values, spec }) => {
                let zeros = || Tensor::zeros(&spec.shape, spec.placement());
                dispatch::without_modes(|| no_grad(|| zeros()?.index_copy_(0, rows, &values.to(spec.dtype)?)))
            }
        }
    }

    /// The sum of two gradients of one tensor, which is sparse if both are.
    pub fn plus(&self, other: &Self) -> Result<Self> {
        match (self, other) {
            (Self::Rows(a), Self::Rows(b)) => RowGradient::sum(&a.spec, &[a.term(), b.term()]).map(Self::Rows),
            _ => self.dense()?.add(other.dense()?).map(Self::Dense),
        }
    }
}

impl Tensor {
    /// The stored gradient as it is kept.
    pub(crate) fn stored_grad(&self) -> Option<StoredGradient> {
        // If a mode refuses this read, it reports the error when its scope ends.
        if dispatch::is_active() {
            drop(call("grad", || dispatch::notify(Event::StoredGradient)));
        }
        self.grad_store()?.0.lock().gradient.clone()
    }

    /// The stored gradient if it is sparse, as `(rows, values)`: the row indices, distinct and ascending, and the
    /// gradient of each row.
    ///
    /// A gradient is sparse if all of it comes from embeddings with the option `sparse`. [`grad`](Self::grad) makes it
    /// dense, as does a hook, `create_graph` or `compile`.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let table = nn::Embedding::new_with(1000, 2, nn::EmbeddingOptions::new().sparse(true))?;
    /// table.forward(&Tensor::new([7, 3, 7]))?.sum(..)?.backward()?;
    /// let (rows, values) = table.weight().sparse_grad().unwrap();
    /// assert_eq!((rows, values), (Tensor::new([3i64, 7]), Tensor::new([[1.0f32, 1.0], [2.0, 2.0]])));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sparse_grad(&self) -> Option<(Self, Self)> {
        let StoredGradient::Rows(gradient) = self.stored_grad()? else { return None };
        Some((gradient.rows.snapshot(), gradient.values))
    }
}
