//! Sparse gradients: values and their places, with no zeros around them.
//!
//! The gradient of `x[t]` is such a part of the gradient of `x`. Parts pass through a view in constant time, because
//! the view only wraps the list; the windows are composed when the parts are finally added up.

use super::window::Window;
use crate::families::index::picks::Picks;
use crate::internal::*;

/// A gradient that is zero except at some elements.
pub(crate) struct Part {
    window: Window,
    /// Whether the tensor is complex, and `window` and `values` refer to its `view_as_real`.
    as_real: bool,
    /// Narrows the window to the elements that index tensors pick.
    picked: Option<(Picks, Vec<Tensor>)>,
    values: Tensor,
}

enum Entry {
    Part(Part),
    /// The parts of the gradient of a view, and where the view lies.
    View(Window, Parts),
}

/// A sum of parts.
#[derive(Default)]
pub(crate) struct Parts {
    entries: Vec<Entry>,
    /// How many parts there are, at any depth.
    count: usize,
    /// The elements in the values of all the parts.
    numel: usize,
}

impl Part {
    /// This part of a view's gradient as a part of the gradient of the tensor that `view` looks at, if strides can
    /// express that.
    fn window_through(&self, view: &Window) -> Option<Window> {
        let window =
            if self.as_real { view.split_complex().compose(&self.window) } else { view.compose(&self.window) }?;
        (self.picked.is_none() || !window.overlaps_itself()).then_some(window)
    }

    /// Adds this part to `whole`, which is zero if it is `None`.
    fn add_to(self, whole: Option<Tensor>, dtype: DType) -> Result<Tensor> {
        if self.as_real {
            let pairs = whole.map(|whole| whole.view_as_real()).transpose()?;
            return Self { as_real: false, ..self }.add_to(pairs, dtype::real(dtype))?.pairs_as_complex();
        }
        let Some((picks, indices)) = self.picked else { return self.window.add(whole, &self.values, dtype) };
        let zeros = || self.window.blank((dtype, self.values.device()))?.zero_();
        let (whole, view) = self.window.open(whole.map_or_else(zeros, Ok)?)?;
        picks.scatter_(&view, &indices, (&self.values).into(), true).map(|_| whole)
    }

    /// This part of a complex gradient as a part of its `view_as_real`.
    fn split_complex(self) -> Result<Self> {
        if self.as_real {
            return Ok(Self { as_real: false, ..self });
        }
        let with_pairs = |(mut picks, indices): (Picks, Vec<Tensor>)| -> Result<_> {
            picks.shape.push(2);
            picks.walked.push(Some(self.window.ndim()));
            Ok((picks, indices.iter().map(|index| Picks::aligned(index, 1)).collect::<Result<_>>()?))
        };
        let picked = self.picked.map(with_pairs).transpose()?;
        Ok(Self { window: self.window.split_complex(), as_real: false, picked, values: self.values.view_as_real()? })
    }
}

impl Parts {
    /// One part: `values` at the elements of `window`, or at those of them that are `picked`.
    pub(crate) fn one(window: Window, picked: Option<(Picks, Vec<Tensor>)>, values: Tensor) -> Self {
        Self::from_iter([Entry::Part(Part { window, as_real: false, picked, values })])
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

    /// These parts of a view's gradient as parts of the gradient of the tensor that the `view` looks at.
    pub(crate) fn seen_through(self, view: Window) -> Self {
        Self::from_iter([Entry::View(view, self)])
    }

    /// These parts of the gradient of a `view_as_real` or a `view_as_complex`, which has `dtype`, as parts of the
    /// gradient of its input.
    pub(crate) fn reinterpreted(self, dtype: DType) -> Result<Self> {
        let reinterpret = |part: Part| match dtype.is_complex() {
            true => part.split_complex().map(Entry::Part),
            false => Ok(Entry::Part(Part { as_real: true, ..part })),
        };
        self.flatten(dtype)?.into_iter().map(reinterpret).collect()
    }

    /// The values of every part.
    pub(crate) fn values(&self) -> Vec<&Tensor> {
        let (mut values, mut lists) = (Vec::new(), vec![self]);
        while let Some(list) = lists.pop() {
            for entry in &list.entries {
                match entry {
                    Entry::Part(part) => values.push(&part.values),
                    Entry::View(_, parts) => lists.push(parts),
                }
            }
        }
        values
    }

    /// Adds the parts to `whole`, which is zero if it is `None`. A new sum has `dtype`.
    pub(crate) fn add_to(self, mut whole: Option<Tensor>, dtype: DType) -> Result<Option<Tensor>> {
        for part in self.flatten(dtype)? {
            whole = Some(part.add_to(whole.map(Tensor::into_owned).transpose()?, dtype)?);
        }
        Ok(whole)
    }

    /// The parts, each with its windows composed into one. Where strides cannot express a composition, the parts of
    /// that view are added up first, in `dtype`.
    fn flatten(mut self, dtype: DType) -> Result<Vec<Part>> {
        let (mut flat, mut views) = (Vec::with_capacity(self.count), Vec::new());
        for entry in std::mem::take(&mut self.entries) {
            match entry {
                Entry::Part(part) => flat.push(part),
                Entry::View(view, parts) => views.push((view, parts)),
            }
        }
        while let Some((view, mut parts)) = views.pop() {
            let mut stranded = Vec::new();
            for entry in std::mem::take(&mut parts.entries) {
                let composed = match &entry {
                    Entry::Part(part) => part.window_through(&view),
                    Entry::View(inner, _) => view.compose(inner),
                };
                match (composed, entry) {
                    (Some(window), Entry::Part(part)) => flat.push(Part { window, ..part }),
                    (Some(window), Entry::View(_, parts)) => views.push((window, parts)),
                    (None, entry) => stranded.push(entry),
                }
            }
            if !stranded.is_empty() {
                let sum = Self::from_iter(stranded).add_to(None, dtype)?;
                flat.extend(sum.map(|values| Part { window: view, as_real: false, picked: None, values }));
            }
        }
        Ok(flat)
    }
}

impl FromIterator<Entry> for Parts {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let entries = Vec::from_iter(entries);
        let (count, numel) = entries.iter().fold((0, 0usize), |(count, numel), entry| match entry {
            Entry::Part(part) => (count + 1, numel.saturating_add(part.values.numel())),
            Entry::View(_, parts) => (count + parts.count, numel.saturating_add(parts.numel)),
        });
        Self { entries, count, numel }
    }
}

/// Views nest as deeply as a loop is long, so they are dropped without recursion.
impl Drop for Parts {
    fn drop(&mut self) {
        while let Some(entry) = self.entries.pop() {
            if let Entry::View(_, mut parts) = entry {
                self.entries.append(&mut parts.entries);
            }
        }
    }
}
