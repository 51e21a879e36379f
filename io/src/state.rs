//! The map from names to tensors.

use indexmap::IndexMap;
use std::collections::BTreeMap;
use std::fmt;
use wengert_ops::Tensor;

/// Tensors by name, in the order of insertion: the state of a module or an optimizer, or the contents of a file.
///
/// Two state dicts are equal if they hold equal tensors under the same names. Order and metadata are ignored.
///
/// ```
/// # use wengert::prelude::*;
/// let model = StateDict::from_iter([("weight", Tensor::new([1.0f32, 2.0]))]);
/// let mut checkpoint = StateDict::new();
/// checkpoint.insert_section("model", model.clone());
/// checkpoint.insert("epoch", Tensor::new(3i64));
/// assert!(checkpoint.keys().eq(["model.weight", "epoch"]));
/// assert_eq!(checkpoint.section("model"), model);
/// ```
#[derive(Clone, Default)]
pub struct StateDict {
    tensors: IndexMap<String, Tensor>,
    metadata: BTreeMap<String, String>,
}

impl StateDict {
    /// An empty state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts `tensor` under `name`, and returns the tensor that it replaces.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) -> Option<Tensor> {
        self.tensors.insert(name.into(), tensor)
    }

    /// The tensor under `name`.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(name)
    }

    /// Takes out the tensor under `name`.
    pub fn remove(&mut self, name: &str) -> Option<Tensor> {
        self.tensors.shift_remove(name)
    }

    /// Puts each tensor of `section` under `prefix.name`.
    pub fn insert_section(&mut self, prefix: &str, section: Self) {
        self.extend(section.into_iter().map(|(name, tensor)| (format!("{prefix}.{name}"), tensor)));
    }

    /// The tensors whose names begin with `prefix` and a dot, with that prefix and dot removed.
    pub fn section(&self, prefix: &str) -> Self {
        self.iter()
            .filter_map(|(name, tensor)| Some((name.strip_prefix(prefix)?.strip_prefix('.')?, tensor.clone())))
            .collect()
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.tensors.len()
    }

    /// Whether the state holds no tensor.
    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    /// The names, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The names and tensors, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    pub(crate) fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        self.tensors.values_mut()
    }

    /// The string metadata of a safetensors file. It is empty for other formats, and for the result of
    /// [`section`](Self::section).
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The [`metadata`](Self::metadata), to change.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let mut state = StateDict::new();
    /// state.metadata_mut().insert("epoch".into(), "3".into());
    /// assert_eq!(state.metadata()["epoch"], "3");
    /// ```
    pub fn metadata_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.metadata
    }
}

impl PartialEq for StateDict {
    fn eq(&self, other: &Self) -> bool {
        self.tensors == other.tensors
    }
}

impl<N: Into<String>> Extend<(N, Tensor)> for StateDict {
    fn extend<I: IntoIterator<Item = (N, Tensor)>>(&mut self, entries: I) {
        self.tensors.extend(entries.into_iter().map(|(name, tensor)| (name.into(), tensor)));
    }
}

impl<N: Into<String>> FromIterator<(N, Tensor)> for StateDict {
    fn from_iter<I: IntoIterator<Item = (N, Tensor)>>(entries: I) -> Self {
        let mut state = Self::new();
        state.extend(entries);
        state
    }
}

impl IntoIterator for StateDict {
    type Item = (String, Tensor);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.tensors).into_iter()
    }
}

/// Shows the dtype and shape of each tensor, not its values.
impl fmt::Debug for StateDict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut map = f.debug_map();
        for (name, tensor) in self.iter() {
            map.entry(&name, &format_args!("{} {:?}", tensor.dtype(), tensor.shape()));
        }
        map.finish()
    }
}
