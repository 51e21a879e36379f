//! The gradients that flow between nodes, and how they are unbroadcast and added up.

use super::node::NodeMeta;
use super::sparse::SparseGrad;
use crate::gradients::rows::RowGradient;
use crate::gradients::store::GradStore;
use crate::internal::*;
use crate::tensor::Role;
use wengert_autograd::{Slots, is_grad_enabled};
use wengert_core::Counted;

pub(crate) type Node = wengert_autograd::Node<Gradient>;
pub(crate) type Edge = wengert_autograd::Edge<Gradient>;

/// The gradient of each input, or of each result, of an op.
pub(crate) type Gradients = Slots<Gradient>;

/// The gradient of one value.
pub(crate) enum Gradient {
    Dense(Tensor),
    /// A lazy sum of dense and sparse terms. With it the gradient of `x[t]` costs only the size of the slice, and
    /// 16-bit floats accumulate in `f32`.
    Sum(Box<Sum>),
}

pub(crate) struct Sum {
    spec: Spec,
    /// The dense term, in the dtype of `spec` or its widened dtype.
    dense: Option<Tensor>,
    sparse: SparseGrad,
}

impl From<Tensor> for Gradient {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Self::Dense(tensor)
    }
}

impl Gradient {
    /// A sparse gradient of the value that `spec` describes.
    pub(crate) fn sparse(spec: &Spec, sparse: SparseGrad) -> Self {
        Self::Sum(Box::new(Sum { spec: spec.clone(), dense: None, sparse }))
    }

    pub(crate) fn zero(spec: &Spec) -> Self {
        Self::sparse(spec, SparseGrad::default())
    }

    /// This gradient as a sparse one, if it has no dense term and sizes are fixed. Otherwise it comes back as `Err`.
    #[inline]
    pub(crate) fn into_sparse(self) -> Result<SparseGrad, Self> {
        match self {
            Self::Sum(sum) if sum.dense.is_none() && !dispatch::is_staging_any_size() => Ok(sum.sparse),
            dense => Err(dense),
        }
    }

    /// This gradient as whole rows, if only sparse embeddings have added to it.
    pub(crate) fn rows(&self) -> Result<Option<RowGradient>> {
        let Self::Sum(sum) = self else { return Ok(None) };
        let terms = sum.sparse.rows().filter(|terms| sum.dense.is_none() && !terms.is_empty());
        terms.map(|terms| RowGradient::sum(&sum.spec, &terms)).transpose()
    }

    #[inline]
    pub(crate) fn finish(self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => Ok(tensor),
            Self::Sum(mut sum) => sum.materialize(sum.sparse.count() > 1)?.to(sum.spec.placement()),
        }
    }

    /// As [`finish`](Self::finish), but 16-bit floats come out in `f32`. Rules that pass the gradient on almost
    /// unchanged use this, so that a loop of writes does not round it at every step.
    pub(crate) fn finish_wide(self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => tensor.widened(),
            Self::Sum(mut sum) => sum.materialize(true),
        }
    }

    /// The tensors that this gradient is made of.
    pub(crate) fn terms(&self) -> Vec<&Tensor> {
        match self {
            Self::Dense(tensor) => vec![tensor],
            Self::Sum(sum) => sum.dense.iter().chain(sum.sparse.values()).collect(),
        }
    }

    fn into_sum(self) -> Box<Sum> {
        match self {
            Self::Dense(tensor) => {
                Box::new(Sum { spec: tensor.spec(), dense: Some(tensor), sparse: SparseGrad::default() })
            }
            Self::Sum(sum) => sum,
        }
    }
}

impl Sum {
    /// Takes all the terms out, and returns their dense sum.
    fn materialize(&mut self, widen: bool) -> Result<Tensor> {
        let dtype = if widen { dtype::widened(self.spec.dtype) } else { self.spec.dtype };
        let dense = self.dense.take().map(|dense| if widen { dense.to(dtype) } else { Ok(dense) }).transpose()?;
        let total = std::mem::take(&mut self.sparse).add_to(dense, dtype)?;
        total.map_or_else(|| Tensor::zeros(&self.spec.shape, (dtype, self.spec.device)), Ok)
    }
}

impl wengert_autograd::Value for Gradient {
    type Spec = Spec;
    type Meta = NodeMeta;
    type Store = GradStore;

    /// Unbroadcasts: sums over the dims that were broadcast, and then moves and casts to match `spec`. Casting a
    /// complex gradient to a real dtype takes its real part. The engine calls this for each gradient as it crosses an
    /// edge.
    #[inline]
    fn conform(self, spec: &Spec) -> Result<Self> {
        match &self {
            Self::Dense(tensor)
                if tensor.placement() == spec.placement() && shape::same(tensor.shape(), &spec.shape) =>
            {
                Ok(self)
            }
            Self::Sum(sum) if sum.spec == *spec => Ok(self),
            Self::Dense(wide)
                if wide.placement() == (dtype::widened(spec.dtype), spec.device)
                    && wide.shape() == spec.shape.as_slice() =>
            {
                Ok(Self::Sum(Box::new(Sum { spec: spec.clone(), ..*self.into_sum() })))
            }
            _ => {
                let gradient = self.finish()?.sum_to_size(&spec.shape)?.to(spec.placement())?;
                // A mode may have kept the gradient on the meta device.
                if gradient.device() != spec.device {
                    gradient.array().buffer().check_has_data()?;
                }
                Ok(gradient.into())
            }
        }
    }

    fn accumulate(self, other: Self) -> Result<Self> {
        let (mut sum, other) = match (self, other) {
            (Self::Dense(a), Self::Dense(b)) if dtype::widened(a.dtype()) == a.dtype() => return Ok(add(a, b)?.into()),
            (a, b) => (a.into_sum(), b.into_sum()),
        };
        sum.dense = match (sum.dense, other.dense) {
            (Some(a), Some(b)) => Some(add(a.to(dtype::widened(a.dtype()))?, b)?),
            (a, b) => a.or(b),
        };
        sum.sparse.append(other.sparse);
        // Densify once the patches take twice the memory of a dense gradient. The dense sum can become a patch again,
        // as in `rest = rest[1..]`, so a lower limit would densify at every step.
        if sum.sparse.numel() / 2 > sum.spec.shape.iter().product() {
            sum.dense = Some(sum.materialize(true)?);
        }
        Ok(Self::Sum(sum))
    }

    fn duplicate(self) -> Result<(Self, Self)> {
        let tensor = self.finish()?;
        Ok((tensor.snapshot().into(), tensor.into()))
    }
}

/// `a + b`, reusing the buffer of an operand that nothing else refers to. The sum always has the layout of `a`, because
/// the order of later sums, and so their rounding, follows the layout.
fn add(mut a: Tensor, mut b: Tensor) -> Result<Tensor> {
    match () {
        () if a.can_reuse_buffer(&b) => a.add_(&b),
        () if b.can_reuse_buffer(&a) && b.has_stride_order_of(&a) => b.add_(&a),
        () => a.add(&b),
    }
}

impl Tensor {
    /// This gradient as a contiguous tensor that the user's code may write to. The gradient itself may be shared with
    /// other inputs, or be expanded, as the gradient of a sum is.
    pub(crate) fn for_user(&self) -> Result<Self> {
        match self.layout().is_dense() {
            true => self.snapshot().row_major_if_dense(),
            // A large slice, as the gradient of `cat` is, is copied only once a view or a write needs that.
            false if self.is_large_slice() => Ok(self.relabelled(self.layout().to_contiguous())),
            false => self.copy()?.row_major_if_dense(),
        }
    }

    /// Whether this untracked slice covers so much of a large buffer that keeping the buffer costs less than a copy.
    fn is_large_slice(&self) -> bool {
        let bytes = self.numel().saturating_mul(self.dtype().size());
        (bytes >= 1 << 16 && !self.requires_grad() && !dispatch::is_active() && !self.layout().overlaps_itself())
            && bytes >= self.array().buffer().size() / 4
    }

    /// Whether an elementwise op of this gradient and `other` should write its result over this gradient. For a small
    /// result, a new buffer is cheaper.
    pub(crate) fn can_reuse_buffer(&mut self, other: &Self) -> bool {
        self.numel() >= 1024
            && !is_grad_enabled()
            && (other.dtype() == self.dtype() || dtype::widened(other.dtype()) == self.dtype())
            && shape::broadcasts_to(other.shape(), self.shape())
            && self.owns_buffer()
    }

    /// Whether this tensor and `other` have the same stride order in memory.
    fn has_stride_order_of(&self, other: &Self) -> bool {
        self.array().layout().to_dense() == other.array().layout().to_dense()
    }

    /// Whether this handle is the only reference to its buffer, and its layout is dense.
    fn owns_buffer(&mut self) -> bool {
        let Some(inner) = Counted::get_mut(&mut self.0).filter(|inner| matches!(inner.role, Role::Base)) else {
            return false;
        };
        inner.layout.is_dense()
            && Counted::get_mut(&mut inner.storage).is_some_and(|storage| storage.buffer.get_mut().is_unique())
    }

    /// A tensor with the same values and history that nothing else refers to, so that a rule may write to it. It takes
    /// over this tensor's buffer if that is unique and dense, and is a copy otherwise.
    pub(crate) fn into_owned(self) -> Result<Self> {
        if dispatch::is_staging() {
            return self.copy();
        }
        if dispatch::is_active() {
            return if self.layout().is_dense() { Ok(self.snapshot()) } else { self.copy() };
        }
        let value = self.value();
        drop(self);
        let reusable = value.array.buffer().is_unique() && value.array.layout().is_dense();
        let tensor = Self::from(value);
        if reusable { Ok(tensor) } else { tensor.copy() }
    }
}
