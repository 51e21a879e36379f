//! Sparse gradients: values and their places, with no zeros around them.
//!
//! A *patch* is a block of values and the place where they go. The gradient of `x[t]` is one patch of the gradient of
//! `x`. Patches pass through a view in constant time, because the view only wraps the list; the windows are composed
//! when the patches are finally added up.

use super::window::Window;
use crate::internal::*;

/// The elements of a tensor that index tensors select.
pub(crate) trait Picked: Send {
    /// Adds `values` to these elements of `target`.
    fn add(&self, target: &Tensor, values: &Tensor) -> Result<()>;

    /// The same selection in the `view_as_real` of a complex tensor with `ndim` dims.
    fn split_complex(&self, ndim: usize) -> Result<Box<dyn Picked>>;

    /// The numbers of the rows, if these are rows of a matrix whose gradient may be stored sparse.
    fn rows(&self) -> Option<&Tensor> {
        None
    }
}

/// A gradient that is zero except at some elements.
pub(crate) struct Patch {
    window: Window,
    /// Whether the tensor is complex, and `window` and `values` refer to its `view_as_real`.
    as_real: bool,
    /// Narrows the window to the elements that index tensors pick.
    picked: Option<Box<dyn Picked>>,
    values: Tensor,
}

enum Entry {
    Patch(Patch),
    /// The patches of the gradient of a view, and where the view lies.
    View(Window, SparseGrad),
}

/// A sum of patches.
#[derive(Default)]
pub(crate) struct SparseGrad {
    entries: Vec<Entry>,
    /// How many patches there are, at any depth.
    count: usize,
    /// The elements in the values of all the patches.
    numel: usize,
}

impl Patch {
    /// Maps this patch's window from the gradient of `view` to the gradient of the viewed tensor, if strides can
    /// express the result.
    fn window_through(&self, view: &Window) -> Option<Window> {
        let window =
            if self.as_real { view.split_complex().compose(&self.window) } else { view.compose(&self.window) }?;
        (self.picked.is_none() || !window.overlaps_itself()).then_some(window)
    }

    /// Adds this patch to `whole`, which is zero if it is `None`.
    fn add_to(self, whole: Option<Tensor>, dtype: DType) -> Result<Tensor> {
        if self.as_real {
            let pairs = whole.map(|whole| whole.view_as_real()).transpose()?;
            return Self { as_real: false, ..self }.add_to(pairs, dtype::real(dtype))?.pairs_as_complex();
        }
        let Some(picked) = self.picked else { return self.window.add(whole, &self.values, dtype) };
        let whole = whole.map_or_else(|| self.window.zeros((dtype, self.values.device())), Ok)?;
        self.window.edit(whole, |view| picked.add(view, &self.values)).map(|(whole, ())| whole)
    }

    /// This patch of a complex gradient as a patch of its `view_as_real`.
    fn split_complex(self) -> Result<Self> {
        if self.as_real {
            return Ok(Self { as_real: false, ..self });
        }
        let picked = self.picked.map(|picked| picked.split_complex(self.window.ndim())).transpose()?;
        Ok(Self { window: self.window.split_complex(), as_real: false, picked, values: self.values.view_as_real()? })
    }
}

impl SparseGrad {
    /// One patch: `values` at the elements of `window`, or at those of them that are `picked`.
    pub(crate) fn one(window: Window, picked: Option<Box<dyn Picked>>, values: Tensor) -> Self {
        Self::from_iter([Entry::Patch(Patch { window, as_real: false, picked, values })])
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn numel(&self) -> usize {
        self.numel
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.entries.append(&mut other.entries);
        (self.count, self.numel) = (self.count + other.count, self.numel.saturating_add(other.numel));
    }

    /// Turns the sparse gradient of a `view` into a sparse gradient of the viewed tensor.
    pub(crate) fn through_view(self, view: Window) -> Self {
        Self::from_iter([Entry::View(view, self)])
    }

    /// Turns the sparse gradient of a `view_as_real` or a `view_as_complex` into a sparse gradient of its input.
    /// `dtype` is the dtype of the view.
    pub(crate) fn reinterpreted(self, dtype: DType) -> Result<Self> {
        let reinterpret = |patch: Patch| match dtype.is_complex() {
            true => patch.split_complex().map(Entry::Patch),
            false => Ok(Entry::Patch(Patch { as_real: true, ..patch })),
        };
        self.flatten(dtype)?.into_iter().map(reinterpret).collect()
    }

    /// The row numbers and the values of every patch, if all are such [rows](Picked::rows) of the tensor itself.
    pub(crate) fn rows(&self) -> Option<Vec<(Tensor, Tensor)>> {
        let term = |entry: &Entry| match entry {
            Entry::Patch(Patch { picked: Some(picked), as_real: false, values, .. }) => {
                Some((picked.rows()?.clone(), values.clone()))
            }
            _ => None,
        };
        self.entries.iter().map(term).collect()
    }

    /// The values of every patch.
    pub(crate) fn values(&self) -> Vec<&Tensor> {
        let (mut values, mut lists) = (Vec::new(), vec![self]);
        while let Some(list) = lists.pop() {
            for entry in &list.entries {
                match entry {
                    Entry::Patch(patch) => values.push(&patch.values),
                    Entry::View(_, patches) => lists.push(patches),
                }
            }
        }
        values
    }

    /// Adds the patches to `whole`, which is zero if it is `None`. A new sum has `dtype`.
    pub(crate) fn add_to(self, mut whole: Option<Tensor>, dtype: DType) -> Result<Option<Tensor>> {
        for patch in self.flatten(dtype)? {
            whole = Some(patch.add_to(whole.map(Tensor::into_owned).transpose()?, dtype)?);
        }
        Ok(whole)
    }

    /// The patches, each with its windows composed into one. Where strides cannot express a composition, the patches of
    /// that view are added up first, in `dtype`.
    fn flatten(mut self, dtype: DType) -> Result<Vec<Patch>> {
        let (mut flat, mut views) = (Vec::with_capacity(self.count), Vec::new());
        for entry in std::mem::take(&mut self.entries) {
            match entry {
                Entry::Patch(patch) => flat.push(patch),
                Entry::View(view, patches) => views.push((view, patches)),
            }
        }
        while let Some((view, mut patches)) = views.pop() {
            let mut stranded = Vec::new();
            for entry in std::mem::take(&mut patches.entries) {
                let composed = match &entry {
                    Entry::Patch(patch) => patch.window_through(&view),
                    Entry::View(inner, _) => view.compose(inner),
                };
                match (composed, entry) {
                    (Some(window), Entry::Patch(patch)) => flat.push(Patch { window, ..patch }),
                    (Some(window), Entry::View(_, patches)) => views.push((window, patches)),
                    (None, entry) => stranded.push(entry),
                }
            }
            if !stranded.is_empty() {
                let sum = Self::from_iter(stranded).add_to(None, dtype)?;
                flat.extend(sum.map(|values| Patch { window: view, as_real: false, picked: None, values }));
            }
        }
        Ok(flat)
    }
}

impl FromIterator<Entry> for SparseGrad {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let entries = Vec::from_iter(entries);
        let (count, numel) = entries.iter().fold((0, 0usize), |(count, numel), entry| match entry {
            Entry::Patch(patch) => (count + 1, numel.saturating_add(patch.values.numel())),
            Entry::View(_, patches) => (count + patches.count, numel.saturating_add(patches.numel)),
        });
        Self { entries, count, numel }
    }
}

/// Views nest as deeply as a loop is long, so they are dropped without recursion.
impl Drop for SparseGrad {
    fn drop(&mut self) {
        while let Some(entry) = self.entries.pop() {
            if let Entry::View(_, mut patches) = entry {
                self.entries.append(&mut patches.entries);
            }
        }
    }
}
