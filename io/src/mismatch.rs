//! How a state differs from the one that its reader expects.

use crate::StateDict;
use std::collections::HashSet;
use std::fmt;
use wengert_core::{Result, ensure};

/// The entries of a [`StateDict`] that do not fit what it is loaded into.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Expected names that are not in the state dict.
    pub missing: Vec<String>,
    /// Names in the state dict that are not expected.
    pub unknown: Vec<String>,
    /// Entries whose tensors have the wrong shape.
    pub misshapen: Vec<Misshapen>,
}

/// An entry of a [`Mismatch`] that has the wrong shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misshapen {
    /// The entry's name.
    pub name: String,
    /// The shape in the state dict.
    pub found: Vec<usize>,
    /// The expected shape.
    pub expected: Vec<usize>,
}

impl Mismatch {
    /// Whether everything fits.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Compares `state` with the names and shapes that are expected.
pub fn compare<'a>(state: &StateDict, expected: impl IntoIterator<Item = (&'a str, &'a [usize])>) -> Mismatch {
    let (mut mismatch, mut known) = (Mismatch::default(), HashSet::new());
    for (name, shape) in expected {
        known.insert(name);
        match state.get(name).map(|tensor| tensor.shape()) {
            None => mismatch.missing.push(name.to_owned()),
            Some(found) if found != shape => {
                mismatch.misshapen.push(Misshapen { name: name.into(), found: found.into(), expected: shape.into() });
            }
            Some(_) => {}
        }
    }
    mismatch.unknown = state.keys().filter(|name| !known.contains(name)).map(str::to_owned).collect();
    mismatch
}

/// Returns an error that lists every mismatched entry, if there is any.
pub fn refuse(mismatch: &Mismatch) -> Result<()> {
    ensure!(mismatch.is_empty(), Value, "the state does not fit, so nothing was loaded; {mismatch}");
    Ok(())
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let misshapen =
            |Misshapen { name, found, expected }: &Misshapen| format!("{name} is {found:?} instead of {expected:?}");
        let misshapen: Vec<String> = self.misshapen.iter().map(misshapen).collect();
        let lists = [("missing", &self.missing), ("unknown", &self.unknown), ("misshapen", &misshapen)];
        let parts: Vec<String> = lists
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(title, names)| format!("{title}: {}", names.join(", ")))
            .collect();
        if parts.is_empty() { f.write_str("everything fits") } else { f.write_str(&parts.join("; ")) }
    }
}
