//! What the saved states of optimizers, schedules and averages have in common.

use wengert_core::dtype::Kind;
use wengert_core::{Result, bail, ensure};
use wengert_io::{StateDict, raw};
use wengert_ops::Tensor;

/// The entry `format.KIND` holds the version.
const FORMAT: &str = "format.";

/// A kind of state, and the newest version of its format. All earlier versions are read too.
#[derive(Clone, Copy)]
pub(crate) struct Format<'a> {
    pub kind: &'a str,
    pub newest: usize,
}

impl<'a> Format<'a> {
    pub(crate) const fn first(kind: &'a str) -> Self {
        Self { kind, newest: 1 }
    }
}

/// A state that holds only its kind and the format version.
pub(crate) fn begin(Format { kind, newest }: Format) -> StateDict {
    StateDict::from_iter([(format!("{FORMAT}{kind}"), count_tensor(newest))])
}

pub(crate) fn count_tensor(count: impl TryInto<i64>) -> Tensor {
    Tensor::new(count.try_into().unwrap_or(i64::MAX))
}

/// The count under `name`, if that entry is a 0-d integer. [`read`] reports an entry of any other kind.
pub(crate) fn count(state: &StateDict, name: &str) -> Result<Option<usize>> {
    let Some(entry) = state.get(name).filter(|entry| entry.dtype().is_integer() && entry.ndim() == 0) else {
        return Ok(None);
    };
    let count = entry.item::<i64>()?;
    ensure!(count >= 0, Value, "{name} is {count}, which is no count, so nothing was loaded");
    Ok(Some(count.try_into().unwrap_or(usize::MAX)))
}

/// The number under `name`, if there is one.
pub(crate) fn number(state: &StateDict, name: &str) -> Result<Option<f64>> {
    state.get(name).map(Tensor::item).transpose()
}

/// Refuses a `state` that is not of this format, or not laid out as the `expected` one is.
pub(crate) fn check(Format { kind, newest }: Format, state: &StateDict, expected: &StateDict) -> Result<()> {
    match count(state, &format!("{FORMAT}{kind}"))? {
        Some(version) => ensure!(
            (1..=newest).contains(&version),
            Value,
            "the state has format version {version}, and this release reads up to {newest}, so nothing was loaded"
        ),
        None => {
            if let Some(other) = state.keys().filter_map(|name| name.strip_prefix(FORMAT)).find(|&other| other != kind)
            {
                bail!(Value, "the state was saved by {other}, not by {kind}, so nothing was loaded");
            }
        }
    }
    raw::refuse(&raw::compare(state, expected.iter().map(|(name, tensor)| (name, tensor.shape()))))?;
    let mistyped = |(name, tensor): (&str, &Tensor)| {
        let (found, wanted) = (state.get(name)?.dtype(), tensor.dtype());
        (Kind::of(found) != Kind::of(wanted)).then(|| format!("{name} is {found} instead of {wanted}"))
    };
    let mistyped: Vec<String> = expected.iter().filter_map(mistyped).collect();
    ensure!(mistyped.is_empty(), DType, "the state does not fit, so nothing was loaded; {}", mistyped.join(", "));
    Ok(())
}

/// [`check`]s `state`, and copies it into the tensors of `blank`, which nothing uses yet.
pub(crate) fn read(format: Format, state: &StateDict, blank: &StateDict) -> Result<()> {
    check(format, state, blank)?;
    let mut pairs = blank.iter().filter_map(|(name, tensor)| Some((tensor, state.get(name)?)));
    pairs.try_for_each(|(tensor, saved)| tensor.copy_(saved.detach()).map(drop))
}

/// A snapshot of `state` that later writes to its tensors do not change.
pub(crate) fn snapshot(state: StateDict) -> StateDict {
    state.into_iter().map(|(name, tensor)| (name, wengert_ops::raw::snapshot(&tensor.detach()))).collect()
}
