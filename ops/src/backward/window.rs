//! The history of views and writes.
//!
//! Whatever chain of views led to it, a view is a strided region of its base. A write to a view is recorded on the
//! base, as a replacement of that region. Other views notice when they are next read, and rebase their history on the
//! base's new edge.

use super::gradient::{Edge, Gradient};
use super::node::{self, NodeMeta, Pullback, SavedList, link};
use super::sparse::SparseGrad;
use crate::dispatch::origin::Origin;
use crate::internal::*;
use crate::primitive::BackwardInPlace;
use smallvec::smallvec;
use wengert_autograd::Slots;

/// Where a view lies in a tensor, called the *whole*: the elements that `region` addresses when the whole is laid out
/// as `frame`.
#[derive(Clone)]
pub(crate) struct Window {
    frame: Layout,
    region: Layout,
}

impl Window {
    /// `frame` does not overlap itself, and holds every element of `region`.
    pub(crate) fn new(frame: &Layout, region: &Layout) -> Self {
        let start = frame.span().start;
        Self { frame: frame.rebased(start), region: region.rebased(start) }
    }

    /// The window that covers all of a tensor of this shape.
    pub(crate) fn whole(shape: &[usize]) -> Result<Self> {
        Layout::contiguous(shape).map(|frame| Self { region: frame.clone(), frame })
    }

    /// Lets `edit` read and write this window of `whole`. Returns the updated whole and the result of `edit`.
    pub(super) fn edit<T>(&self, whole: Tensor, edit: impl FnOnce(&Tensor) -> Result<T>) -> Result<(Tensor, T)> {
        if !dispatch::is_staging() {
            let (whole, view) = self.open(whole)?;
            return Ok((whole, edit(&view)?));
        }
        if self.region == self.frame {
            return edit(&whole).map(|result| (whole, result));
        }
        if !dispatch::is_staging_any_size() && self.region_in(&self.frame.to_contiguous()).is_some() {
            let (whole, view) = self.open(whole.copy_contiguous()?)?;
            return Ok((whole, edit(&view)?));
        }
        // Strides are valid for one layout of the whole, so a staged program uses positions, which are valid for any.
        let positions = self.positions(whole.device())?;
        let values = whole.take(&positions)?;
        let result = edit(&values)?;
        let flat = whole.flatten(..)?.index_copy(0, &positions.flatten(..)?, &values.flatten(..)?)?;
        Ok((flat.reshape(whole.shape())?, result))
    }

    /// Returns `whole` and a view of this window in it. If its layout has no such view, `whole` is copied first.
    fn open(&self, whole: Tensor) -> Result<(Tensor, Tensor)> {
        // The history of a view could not tell apart the elements of a base that overlaps itself.
        let usable = !(whole.is_recorded() && whole.layout().overlaps_itself());
        let (whole, region) = match self.region_in(whole.layout()).filter(|_| usable) {
            Some(region) => (whole, region),
            None => {
                let copy = self.empty_whole(whole.placement())?.copy_(&whole)?;
                let region = self.region_in(copy.layout()).expect("a blank has this window");
                (copy, region)
            }
        };
        let (shape, strides, offset) = (region.shape(), region.strides(), Some(region.offset()));
        let (kind, region) =
            (|| OpKind::AsStrided { shape: shape.into(), strides: strides.into(), offset }, region.clone());
        let view = opaque(kind, &[&whole], move |whole| whole[0].alias(region.clone()))?;
        Ok((whole, view))
    }

    /// Where this window lies in a tensor with the given layout, if strides can express that.
    fn region_in(&self, layout: &Layout) -> Option<Layout> {
        if *layout == self.frame { Some(self.region.clone()) } else { self.region.relocate(&self.frame, layout) }
    }

    /// The row-major position in the whole of each element of this window.
    fn positions(&self, device: Device) -> Result<Tensor> {
        let count = |len: usize| Tensor::arange(0..len, (DType::I64, device));
        let Some(region) = self.region_in(&self.frame.to_contiguous()) else {
            return Ok(self.open(count(self.frame.numel())?.reshape(self.frame.shape())?)?.1);
        };
        region.axes().try_fold(
            Tensor::zeros((), (DType::I64, device))?.add(region.offset())?,
            |first, (size, stride)| {
                let (first, steps) = (first.unsqueeze(-1)?, count(size)?.mul(stride.unsigned_abs())?);
                if stride < 0 { first.sub(steps) } else { first.add(steps) }
            },
        )
    }

    /// Zeros in the shape of the whole.
    pub(super) fn zeros(&self, placement: (DType, Device)) -> Result<Tensor> {
        if dispatch::is_staging() {
            Tensor::zeros(self.frame.shape(), placement)
        } else {
            self.empty_whole(placement)?.zero_()
        }
    }

    /// An uninitialised whole, laid out so that this window is a view of it.
    fn empty_whole(&self, (dtype, device): (DType, Device)) -> Result<Tensor> {
        let dense = self.frame.to_dense();
        let layout = if self.region_in(&dense).is_some() { dense } else { self.frame.clone() };
        Array::empty_on(device, layout, dtype).map(Tensor::from_array)
    }

    /// Adds `values` to this window of `whole`, which is zero if it is `None`.
    pub(super) fn add(&self, whole: Option<Tensor>, values: &Tensor, dtype: DType) -> Result<Tensor> {
        if self.region.is_expanded() {
            let once = Self { frame: self.frame.clone(), region: self.region.unexpanded() };
            return once.add(whole, &values.sum_to_size(once.region.shape())?, dtype);
        }
        let has_view = || !self.region.overlaps_itself() && self.region_in(&self.frame.to_contiguous()).is_some();
        if dispatch::is_staging() && !dispatch::is_staging_any_size() && has_view() {
            let whole = whole.map_or_else(|| self.zeros((dtype, values.device())), Ok)?;
            return self.edit(whole, |view| view.add_(values)).map(|(whole, _)| whole);
        }
        if self.region.overlaps_itself() || dispatch::is_staging() {
            let shape = self.frame.shape();
            let positions = self.positions(values.device())?;
            let flat = whole.map_or_else(|| Tensor::zeros(shape, (dtype, values.device())), Ok)?.flatten(..)?;
            return flat.index_add_(0, &positions.flatten(..)?, &values.flatten(..)?.to(flat.dtype())?)?.reshape(shape);
        }
        let Some(whole) = whole else {
            let blank = self.empty_whole((dtype, values.device()))?;
            let (whole, view) = self.open(if self.region.numel() < blank.numel() { blank.zero_()? } else { blank })?;
            return view.copy_(values).map(|_| whole);
        };
        let (whole, view) = self.open(whole)?;
        view.add_(values).map(|_| whole)
    }

    /// Maps `inner`, a window on this window's elements, to a window on the whole, if strides can express that.
    pub(super) fn compose(&self, inner: &Self) -> Option<Self> {
        Some(Self { frame: self.frame.clone(), region: inner.region_in(&self.region)? })
    }

    /// This window on a complex tensor as a window on its `view_as_real`.
    pub(super) fn split_complex(&self) -> Self {
        Self { frame: self.frame.split_complex(), region: self.region.split_complex() }
    }

    pub(super) fn overlaps_itself(&self) -> bool {
        self.region.overlaps_itself()
    }

    pub(super) fn ndim(&self) -> usize {
        self.region.ndim()
    }

    /// The sparse gradient of the whole, given the gradient `values` of this window.
    pub(crate) fn spread(self, values: Tensor, whole: &Spec) -> Gradient {
        Gradient::sparse(whole, SparseGrad::one(self, None, values))
    }
}

/// The backward rule of a view: the cotangent goes to the view's window of the input.
impl Pullback for Window {
    fn only_moves(&self) -> bool {
        true
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        ensure!(!self.frame.overlaps_itself(), Autograd, "the base of this view overlaps itself; `copy` it first");
        let whole = context.input_spec(0);
        context.first(match g.lazy().into_sparse() {
            Ok(sparse) => Gradient::sparse(whole, sparse.through_view(self.clone())),
            Err(gradient) => self.clone().spread(gradient.finish()?, whole),
        })
    }
}

/// The node of a write, named as in PyTorch: the second input replaces a window of the first, or all of it.
struct CopySlices(Option<Window>);

impl Pullback for CopySlices {
    fn only_moves(&self) -> bool {
        true
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = if self.0.is_some() && context.needs[0] { g.lazy().finish_wide() } else { g.only() }?;
        let (old, new) = match &self.0 {
            None => (context.needs[0].then(|| Gradient::zero(&g.spec())), Some(g)),
            Some(window) if !context.needs[0] => (None, Some(window.edit(g, |view| Ok(view.clone()))?.1)),
            Some(window) => {
                let (whole, new) = window.edit(g.into_owned()?, |view| {
                    let new = context.needs[1].then(|| view.copy()).transpose()?;
                    view.zero_().map(|_| new)
                })?;
                (Some(whole.into()), new)
            }
        };
        Ok(smallvec![old, new.map(Gradient::Dense)])
    }
}

/// The node of a write by `op` to a few elements of a window of the first input.
struct SparseWrite<O> {
    window: Window,
    op: O,
    backward: BackwardInPlace<O>,
}

impl<O: Primitive> Pullback for SparseWrite<O> {
    fn only_moves(&self) -> bool {
        true
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.lazy().finish_wide()?;
        let g = if context.needs[0] { g.into_owned()? } else { g };
        let (whole, mut gradients) = self.window.edit(g, |view| (self.backward)(&self.op, context, view))?;
        gradients[0] = Some(whole.into());
        Ok(gradients)
    }
}

/// The node of `view_as_real` or `view_as_complex`.
pub(crate) enum Reinterpret {
    AsReal,
    AsComplex,
}

impl Pullback for Reinterpret {
    fn only_moves(&self) -> bool {
        true
    }

    fn pull(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let dtype = context.node.rule().outputs()[0].dtype;
        context.first(match (g.lazy().into_sparse(), self) {
            (Ok(sparse), _) => Gradient::sparse(context.input_spec(0), sparse.reinterpreted(dtype)?),
            (Err(g), Self::AsComplex) => g.finish()?.view_as_real()?.into(),
            (Err(g), Self::AsReal) => g.finish()?.pairs_as_complex()?.into(),
        })
    }
}

impl Tensor {
    /// `view_as_complex`, of a copy if the pairs are not aligned in memory.
    pub(super) fn pairs_as_complex(&self) -> Result<Self> {
        if self.layout().join_complex().is_some() && !dispatch::is_staging() {
            self.view_as_complex()
        } else {
            self.copy_contiguous()?.view_as_complex()
        }
    }
}

/// A view or its base, in the units that their window counts. If only one of the two is complex, it is `split` into
/// pairs of reals.
struct Units<'a> {
    tensor: &'a Tensor,
    split: bool,
    layout: Layout,
}

impl<'a> Units<'a> {
    /// The base of `view`, and `view`.
    fn of(view: &'a Tensor) -> [Self; 2] {
        [view.base(), view].map(|tensor| {
            let split = tensor.dtype().is_complex() && view.dtype() != view.base().dtype();
            Self {
                tensor,
                split,
                layout: if split { tensor.layout().split_complex() } else { tensor.layout().clone() },
            }
        })
    }

    fn spec(&self) -> Spec {
        let (dtype, device) = self.tensor.placement();
        Spec::new(self.layout.shape(), if self.split { dtype::real(dtype) } else { dtype }).on(device)
    }

    fn enter(&self, edge: Edge) -> Edge {
        if self.split { link("view_as_real", Reinterpret::AsReal, smallvec![Some(edge)], self.spec()) } else { edge }
    }

    fn leave(&self, edge: Edge) -> Edge {
        if self.split {
            link("view_as_complex", Reinterpret::AsComplex, smallvec![Some(edge)], self.tensor.spec())
        } else {
            edge
        }
    }
}

/// The history of `view`, given that of its base.
pub(crate) fn history_of_view(view: &Tensor, base_edge: Edge) -> Edge {
    let [base, view] = Units::of(view);
    view.leave(link(
        "view",
        Window::new(&base.layout, &view.layout),
        smallvec![Some(base.enter(base_edge))],
        view.spec(),
    ))
}

/// The history of the base of `target`, once values with the history `new` have been written to `target`.
pub(crate) fn history_after_write(target: &Tensor, old: Option<Edge>, new: Option<Edge>) -> Edge {
    let [base, view] = Units::of(target);
    let window = (!target.is(base.tensor)).then(|| Window::new(&base.layout, &view.layout));
    let inputs = smallvec![old.map(|edge| base.enter(edge)), new.map(|edge| view.enter(edge))];
    base.leave(link("write", CopySlices(window), inputs, base.spec()))
}

/// The history of the base of the view `target`, once `op` has written a few of its elements. `inputs` are the edges of
/// the op's inputs. The first, the view's edge, is replaced with the base's, so that backward never copies the view.
pub(crate) fn history_after_sparse_write<O: Primitive>(
    target: &Tensor,
    (op, backward): (O, BackwardInPlace<O>),
    mut inputs: Slots<Edge>,
    saved: Option<SavedList>,
) -> Edge {
    let [base, view] = Units::of(target);
    inputs[0] = base.tensor.edge().map(|edge| base.enter(edge));
    let write = SparseWrite { window: Window::new(&base.layout, &view.layout), op, backward };
    let meta = NodeMeta::new(Origin::current("write"), [base.spec()].into(), saved);
    base.leave(node::record(write, inputs, meta).into_edge(0))
}

/// Before `base` is written, puts the nodes of its watched views into its history. Otherwise those views would rebase
/// on the new edge, and backward would bypass their hooks and retained gradients.
pub(crate) fn route_through_watched_views(base: &Tensor) {
    let watched = base.0.history.lock().grad_meta.as_mut().map(|grad_meta| std::mem::take(&mut grad_meta.watched));
    let views = watched.into_iter().flatten().filter_map(|view| view.upgrade().map(Tensor));
    let mut views: Vec<_> =
        views.filter(|view| !view.layout().overlaps_itself()).map(|view| (view.edge(), view)).collect();
    // A view of a view goes last, since its gradient passes through the other's node anyway.
    views.sort_by_key(|(edge, _)| edge.as_ref().map(|edge| edge.node.sequence()));
    for (edge, view) in views {
        base.set_edge(Some(history_after_write(&view, base.edge(), edge)));
    }
}
