//! Laying one tensor out as another is, so that the same views of both alias alike.

use crate::internal::*;
use crate::options::AsStridedOptions;

impl Tensor {
    /// Whether this tensor has the strides and the offset of `layout`, apart from strides that are never used.
    pub(crate) fn lies_as(&self, layout: &Layout) -> bool {
        let agree = |((size, own), (_, other))| size == 1 || own == other;
        self.numel() == 0
            || (self.storage_offset() == layout.offset() && self.layout().axes().zip(layout.axes()).all(agree))
    }

    /// A tensor with these values and this history, a storage of its own, and the dense `layout`. Memory is shared
    /// copy-on-write, unless this tensor overlaps itself.
    pub(crate) fn laid_out(&self, layout: &Layout) -> Result<Self> {
        let order: Vec<_> = match layout.is_contiguous() {
            true => (0..layout.ndim()).collect(),
            false => layout.outer_to_inner().to_vec(),
        };
        let kind = OpKind::Relayout(order.clone());
        let body = move |x: &[&Self]| {
            let x = if x[0].layout().overlaps_itself() { x[0].copy()? } else { x[0].clone() };
            Ok(x.relabelled(Layout::nested(x.shape(), &order)?))
        };
        opaque(|| kind, &[self], body)
    }

    /// This tensor if it has `layout` and shares no storage with `others`, and otherwise [`laid_out`](Self::laid_out).
    pub(crate) fn apart_from<'a>(self, others: impl IntoIterator<Item = &'a Self>, layout: &Layout) -> Result<Self> {
        let is_ready = self.lies_as(layout) && !others.into_iter().any(|other| other.shares_storage(&self));
        if is_ready { Ok(self) } else { self.laid_out(layout) }
    }

    /// The view of this tensor's storage that has `layout` and `dtype`, which is its own or its real or complex kin.
    pub(crate) fn view_at(&self, layout: &Layout, dtype: DType) -> Result<Self> {
        let strided = |x: &Self, layout: &Layout| {
            let strides = Vec::from_iter(layout.strides().iter().map(|&stride| stride as i64));
            x.as_strided_with(layout.shape(), strides, AsStridedOptions::new().storage_offset(layout.offset()))
        };
        match (self.dtype().is_complex(), dtype.is_complex()) {
            (true, false) => strided(&self.view_as_real()?, layout),
            (false, true) => strided(self, &layout.split_complex())?.view_as_complex(),
            _ => strided(self, layout),
        }
    }
}
