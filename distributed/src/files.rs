//! Checkpoints that only rank 0 touches, so that the ranks need no shared disk.

use crate::ProcessGroup;
use crate::collectives::Collectives;
use std::path::Path;
use wengert_core::{Error, Result, dtype, ensure};
use wengert_io::StateDict;
use wengert_ops::Tensor;

impl ProcessGroup {
    /// Saves the `state` of rank 0, as [`StateDict::save`] does. Every rank calls it, and learns whether that worked.
    pub fn save(&self, state: &StateDict, path: impl AsRef<Path>) -> Result<()> {
        let saved = (self.rank() == 0).then(|| state.save(path));
        self.submit("saves a file".into(), |ranks| share_outcome(ranks, saved)).wait().map(drop)
    }

    /// What [`StateDict::load`] gives on rank 0. Every rank calls it, and gets that state or that error.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<StateDict> {
        let loaded = (self.rank() == 0).then(|| StateDict::load(path));
        self.submit("loads a file".into(), |ranks| share_state(ranks, share_outcome(ranks, loaded)?)).wait()
    }
}

/// Broadcasts whether rank 0 succeeded. Here and in the functions below, rank 0 passes `Some` and the other ranks
/// `None`.
fn share_outcome<T>(ranks: &dyn Collectives, outcome: Option<Result<T>>) -> Result<Option<T>> {
    let failure = outcome.as_ref().map(|outcome| outcome.as_ref().err().map(Error::to_string).unwrap_or_default());
    let message = share_text(ranks, failure.as_deref())?;
    // Every rank gets the same error kind, so that code which branches on it stays in step.
    ensure!(message.is_empty(), Io, "on rank 0: {message}");
    outcome.transpose()
}

fn share_state(ranks: &dyn Collectives, state: Option<StateDict>) -> Result<StateDict> {
    let counts = state.as_ref().map(|state| Tensor::new([state.len() as u64, state.metadata().len() as u64]));
    let (counts, mut shared) = (share(ranks, counts.as_ref())?.to_vec::<u64>()?, StateDict::new());
    let mut entries = state.iter().flat_map(StateDict::iter);
    for (name, tensor) in (0..counts[0]).map(|_| entries.next().unzip()) {
        shared.insert(share_text(ranks, name)?, share(ranks, tensor)?);
    }
    let mut notes = state.iter().flat_map(StateDict::metadata).map(|(key, value)| (key.as_str(), value.as_str()));
    for (key, value) in (0..counts[1]).map(|_| notes.next().unzip()) {
        shared.metadata_mut().insert(share_text(ranks, key)?, share_text(ranks, value)?);
    }
    Ok(shared)
}

fn share_text(ranks: &dyn Collectives, text: Option<&str>) -> Result<String> {
    let bytes = share(ranks, text.map(|text| Tensor::new(text.as_bytes())).as_ref())?;
    Ok(String::from_utf8_lossy(&bytes.to_vec()?).into_owned())
}

/// Broadcasts a tensor whose shape and dtype only rank 0 knows.
fn share(ranks: &dyn Collectives, tensor: Option<&Tensor>) -> Result<Tensor> {
    let mut header = tensor.map_or_else(Vec::new, |tensor| {
        [tensor.dtype() as usize, tensor.ndim()].iter().chain(tensor.shape()).map(|&word| word as u64).collect()
    });
    header.resize(2 + wengert_core::shape::MAX_RANK, 0);
    let header = ranks.broadcast(&Tensor::new(header), 0)?.to_vec::<u64>()?;
    let shape: Vec<_> = header[2..][..header[1] as usize].iter().map(|&size| size as usize).collect();
    let blank = Tensor::zeros((), dtype::ALL[header[0] as usize])?.expand(shape)?;
    ranks.broadcast(tensor.unwrap_or(&blank), 0)
}
