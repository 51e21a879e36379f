//! What each traced tensor holds at each step, which turns views into layouts and writes into new values.

use super::ir::{Program, Ref};
use rustc_hash::FxHashMap;
use wengert_core::{Layout, Result, ensure};
use wengert_ops::modes::trace::Trace;

/// A traced tensor that is not known to be a view of another.
struct Base {
    /// The dense layout in which its views are given.
    frame: Layout,
    /// Whether that is the layout that the tensor had in the trace.
    is_exact: bool,
    content: Ref,
}

pub struct Storages<'a> {
    trace: &'a Trace,
    bases: Vec<Base>,
    /// The base of each traced value, and its layout in that base's frame.
    views: Vec<Option<(usize, Layout)>>,
    /// How many bases each storage has.
    sharing: FxHashMap<usize, usize>,
}

impl<'a> Storages<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, bases: Vec::new(), views: vec![None; trace.values.len()], sharing: FxHashMap::default() }
    }

    /// Makes the traced `value` a base that holds `content`.
    pub fn add_base(&mut self, value: usize, content: Ref) {
        let traced = self.trace.layouts.get(&value).map(|[logical, _]| logical);
        let frame = traced.map_or_else(|| content.layout.to_dense(), Layout::to_dense);
        self.views[value] = Some((self.bases.len(), frame.clone()));
        self.bases.push(Base { is_exact: traced == Some(&frame), frame, content });
        *self.sharing.entry(self.trace.values[value].storage).or_default() += 1;
    }

    fn place(&self, value: usize) -> &(usize, Layout) {
        self.views[value].as_ref().expect("a value is made before it is used")
    }

    /// The layout of `value` in the frame of its base.
    pub fn layout(&self, value: usize) -> &Layout {
        &self.place(value).1
    }

    /// Makes `value` the view of the base of `parent` that has `layout`.
    pub fn add_view(&mut self, value: usize, parent: usize, layout: Layout) {
        self.views[value] = Some((self.place(parent).0, layout));
    }

    /// Whether the base of `value` lies as it did in the trace, and holds all that `layout` shows.
    pub fn has_strides_for(&self, value: usize, layout: &Layout) -> bool {
        let base = &self.bases[self.place(value).0];
        base.is_exact && layout.span().end <= base.frame.numel()
    }

    /// The present elements of `value`.
    pub fn read(&mut self, program: &mut Program, value: usize) -> Ref {
        let (base, layout) = self.place(value).clone();
        let Base { frame, content, .. } = &mut self.bases[base];
        program.view(content, frame, &layout)
    }

    /// Makes `values`, which have the shape and dtype of `target`, its elements.
    pub fn write(&mut self, program: &mut Program, target: usize, values: Ref) -> Result<()> {
        let is_alone = self.sharing.get(&self.trace.values[target].storage) == Some(&1);
        ensure!(is_alone, Value, "it writes to memory that tensors share by other means than views taken inside it");
        let (base, window) = self.place(target).clone();
        let Base { frame, content, .. } = &mut self.bases[base];
        if window.numel() == frame.numel()
            && let Some(layout) = frame.relocate(&window, &values.layout)
        {
            *content = values.with(layout);
            return Ok(());
        }
        let whole = program.reshape(&content.with(content.layout.permute(&frame.outer_to_inner())), &[frame.numel()]);
        *content = program.update(&whole, &window, &values).with(frame.clone());
        Ok(())
    }
}
