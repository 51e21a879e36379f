//! The `f32` master copies in which 16-bit parameters take their steps, as entries of a saved state.
//!
//! Master copies are optional when a state is loaded: the state may be in format 1, which has none, or come from a run
//! in another dtype.

use crate::saved::{self, Format};
use wengert_core::{DType, Result};
use wengert_io::StateDict;
use wengert_ops::Tensor;
use wengert_ops::raw::MasterCopy;

/// The format of the optimizer `kind`. Version 2 added the master copies.
pub(crate) const fn format(kind: &str) -> Format<'_> {
    Format { kind, newest: 2 }
}

fn key(position: usize) -> String {
    format!("master.{position}")
}

/// A state that holds its format and `masters`. With no masters it is in version 1, which earlier releases read too.
pub(crate) fn begin_state<'a>(kind: &str, masters: impl IntoIterator<Item = &'a Option<MasterCopy>>) -> StateDict {
    let entry =
        |(position, master): (usize, &Option<MasterCopy>)| Some((key(position), master.as_ref()?.values().clone()));
    let entries: Vec<_> = masters.into_iter().enumerate().filter_map(entry).collect();
    let mut state = saved::begin(if entries.is_empty() { Format::first(kind) } else { format(kind) });
    state.extend(entries);
    state
}

/// A master copy for `state` to be read into, if it has one for the `parameter` at `position`.
pub(crate) fn blank(state: &StateDict, position: usize, parameter: &Tensor) -> Result<Option<MasterCopy>> {
    let zeros = |_| Tensor::zeros(parameter.shape(), (DType::F32, parameter.device())).map(MasterCopy::new);
    state.get(&key(position)).map(zeros).transpose()
}

/// Drops a `master` that was loaded for a parameter of 32 bits or more.
pub(crate) fn drop_if_unneeded(master: &mut Option<MasterCopy>, parameter: &Tensor) {
    master.take_if(|_| !MasterCopy::suits(parameter.dtype()));
}
