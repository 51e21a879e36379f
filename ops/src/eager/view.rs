//! Views: tensors that share the storage of their base.

use crate::backward::gradient::{Edge, Gradient};
use crate::backward::node::{Pullback, link};
use crate::backward::window::{Reinterpret, Window};
use crate::dispatch::Call;
use crate::internal::*;
use crate::tensor::{History, Role};
use smallvec::smallvec;
use wengert_autograd::is_grad_enabled;
use wengert_core::Counted;

/// A way to see a tensor's elements without moving them.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is the op of the same name")]
pub enum View {
    Permute(Shape),
    Reshape(Shape),
    Expand(Shape),
    Slice { dim: usize, start: usize, len: usize, step: isize },
    Select { dim: usize, index: usize },
    Diagonal { dims: (usize, usize), above: i64 },
    Unfold { dim: usize, size: usize, step: usize },
}

impl View {
    /// The layout of the view. There is always one for a contiguous input, and for any other unless this is a reshape.
    #[inline]
    pub fn of(&self, input: &Layout) -> Option<Layout> {
        Some(match *self {
            Self::Permute(ref order) => input.permute(order),
            Self::Reshape(ref shape) => input.reshape(shape)?,
            Self::Expand(ref shape) => input.expand(shape),
            Self::Slice { dim, start, len, step } => input.slice(dim, start, len, step),
            Self::Select { dim, index } => input.select(dim, index),
            Self::Diagonal { dims: (a, b), above } => input.diagonal(a, b, above),
            Self::Unfold { dim, size, step } => input.unfold(dim, size, step),
        })
    }

    /// Whether this is a reshape that the strides of `input` cannot express.
    pub(crate) fn copies(&self, input: &Tensor) -> bool {
        matches!(self, Self::Reshape(_)) && self.of(input.layout()).is_none()
    }

    /// The same view of each sample in a batch of `size`. An expansion needs samples of its own rank.
    pub(crate) fn batched(&self, size: usize) -> Self {
        let with_batch = |shape: &Shape| std::iter::once(size).chain(shape.iter().copied()).collect();
        match *self {
            Self::Permute(ref order) => Self::Permute([0].into_iter().chain(order.iter().map(|dim| dim + 1)).collect()),
            Self::Reshape(ref shape) => Self::Reshape(with_batch(shape)),
            Self::Expand(ref shape) => Self::Expand(with_batch(shape)),
            Self::Slice { dim, start, len, step } => Self::Slice { dim: dim + 1, start, len, step },
            Self::Select { dim, index } => Self::Select { dim: dim + 1, index },
            Self::Diagonal { dims: (a, b), above } => Self::Diagonal { dims: (a + 1, b + 1), above },
            Self::Unfold { dim, size, step } => Self::Unfold { dim: dim + 1, size, step },
        }
    }

    pub(crate) fn kind(&self) -> OpKind {
        match *self {
            Self::Permute(ref order) => OpKind::Permute(order.to_vec()),
            Self::Reshape(_) => OpKind::Reshape,
            Self::Expand(_) => OpKind::Expand,
            Self::Slice { dim, step, .. } => OpKind::Slice { dim, step },
            Self::Select { dim, .. } => OpKind::Select { dim },
            Self::Diagonal { dims, above } => OpKind::Diagonal { dims, above },
            Self::Unfold { dim, step, .. } => OpKind::Unfold { dim, step },
        }
    }

    pub(crate) fn sizes(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Reshape(shape) | Self::Expand(shape) => shape.iter_mut().collect(),
            Self::Slice { start, len, .. } => vec![start, len],
            Self::Select { index, .. } => vec![index],
            Self::Unfold { size, .. } => vec![size],
            Self::Permute(_) | Self::Diagonal { .. } => Vec::new(),
        }
    }

    /// Refuses sizes that do not fit a tensor of the shape `own`. Ops check their arguments themselves, but a mode may
    /// have changed the sizes since.
    pub(crate) fn check(&self, own: &[usize]) -> Result<()> {
        let fits = match *self {
            Self::Reshape(ref shape) => shape::checked_numel(shape)? == shape::checked_numel(own)?,
            Self::Expand(ref shape) => shape::broadcasts_to(own, shape),
            Self::Slice { dim, start, len, step } => {
                let (first, last) = (start as i128, start as i128 + (len as i128 - 1) * step as i128);
                len == 0 || [first, last].iter().all(|end| (0..own[dim] as i128).contains(end))
            }
            Self::Select { dim, index } => index < own[dim],
            Self::Unfold { dim, size, .. } => size <= own[dim],
            Self::Permute(_) | Self::Diagonal { .. } => true,
        };
        ensure!(fits, Shape, "{self:?} does not fit shape {own:?}");
        Ok(())
    }
}

impl Pullback for View {
    fn only_moves(&self) -> bool {
        true
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let input = context.input_spec(0);
        let window = || -> Result<Window> {
            let frame = Layout::contiguous(&input.shape)?;
            Ok(Window::new(&frame, &self.of(&frame).expect("a contiguous layout has every view")))
        };
        let g = match g.lazy().into_sparse() {
            Ok(sparse) => return context.first(Gradient::sparse(input, sparse.through_view(window()?))),
            Err(gradient) => gradient.finish()?,
        };
        match self {
            Self::Permute(order) => {
                let mut inverse = order.clone();
                order.iter().enumerate().for_each(|(position, &dim)| inverse[dim] = position);
                context.first(g.apply_view(Self::Permute(inverse))?)
            }
            Self::Reshape(_) => context.first(g.apply_view(Self::Reshape(input.shape.clone()))?),
            Self::Expand(_) => context.first(g),
            // A window is made of strides, which hold for these sizes alone. The view itself holds for any.
            Self::Slice { .. } | Self::Select { .. } | Self::Diagonal { .. } if dispatch::is_staging_any_size() => {
                let whole = Tensor::zeros(&input.shape, input.placement())?;
                whole.apply_view(self.clone())?.copy_(&g)?;
                context.first(whole)
            }
            _ => context.first(window()?.spread(g, input)),
        }
    }
}

impl Tensor {
    /// Applies `view`. A reshape that strides cannot express is applied to a copy.
    pub(crate) fn apply_view(&self, view: View) -> Result<Self> {
        if dispatch::is_active() {
            return Call::View(view).dispatch_one(std::slice::from_ref(self));
        }
        self.execute_view(view)
    }

    /// [`apply_view`](Self::apply_view) below all modes.
    #[inline]
    pub(crate) fn execute_view(&self, view: View) -> Result<Self> {
        let Some(layout) = view.of(self.layout()) else { return self.copy_contiguous()?.execute_view(view) };
        shape::checked_numel(layout.shape())?;
        self.share(layout, self.dtype(), |edge, spec| link("view", view, smallvec![Some(edge)], spec))
    }

    /// A view of the same bytes with another dtype: complex numbers as pairs of reals, or the reverse.
    pub(crate) fn reinterpret(&self, layout: Layout, dtype: DType) -> Result<Self> {
        let rule = if dtype.is_complex() { Reinterpret::AsComplex } else { Reinterpret::AsReal };
        self.share(layout, dtype, |edge, spec| link("view", rule, smallvec![Some(edge)], spec))
    }

    /// A view with any layout over this tensor's own elements. This tensor does not overlap itself.
    pub(crate) fn alias(&self, layout: Layout) -> Result<Self> {
        self.share(layout.clone(), self.dtype(), |edge, spec| {
            link("view", Window::new(self.layout(), &layout), smallvec![Some(edge)], spec)
        })
    }

    /// A view of this untracked tensor's storage that may show memory outside its base.
    pub(crate) fn beyond_base(&self, layout: Layout) -> Result<Self> {
        self.storage().admit_view(&layout, self.dtype())?;
        Ok(Self::assemble(self.storage().clone(), &layout, self.placement(), self.unrecorded(), History::default()))
    }

    fn unrecorded(&self) -> Role {
        match &self.base().0.role {
            Role::Unrecorded(base) => Role::Unrecorded(base.clone()),
            _ => Role::Unrecorded(Counted::downgrade(&self.base().0)),
        }
    }

    #[inline]
    fn share(&self, layout: Layout, dtype: DType, record: impl FnOnce(Edge, Spec) -> Edge) -> Result<Self> {
        self.0.storage.admit_view(&layout, dtype)?;
        let (mut role, mut history) = (Role::View(self.base().clone()), History::default());
        if self.requires_grad() && !is_grad_enabled() {
            role = self.unrecorded();
        } else if self.requires_grad() {
            let (edge, version) = self.versioned_edge();
            history = History {
                edge: edge.map(|edge| record(edge, Spec::new(shape::list(layout.shape()), dtype).on(self.device()))),
                version,
                ..history
            };
        }
        Ok(Self::assemble(self.storage().clone(), &layout, (dtype, self.device()), role, history))
    }
}
