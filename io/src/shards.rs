//! A state that is spread over several files, with a JSON index that says which holds each tensor.

use crate::StateDict;
use crate::contents::{as_text, excerpt};
use crate::disk::{self, FileReader, about};
use indexmap::IndexMap;
use serde::Deserialize;
use std::collections::hash_map::{Entry, HashMap};
use std::io::Read;
use std::path::{Component, Path};
use wengert_core::{Result, bail, ensure, error};

const MAX_INDEX_BYTES: u64 = 100_000_000;

#[derive(Deserialize)]
struct Index {
    weight_map: Option<IndexMap<String, String>>,
}

/// Reads the tensors that the index at `path` lists, in its order. `read_shard` reads one shard of a given length.
pub(crate) fn read(
    path: &Path,
    mut source: FileReader,
    len: u64,
    read_shard: impl Fn(FileReader, u64) -> Result<StateDict>,
) -> Result<StateDict> {
    ensure!(len <= MAX_INDEX_BYTES, Io, "an index of shards may have {MAX_INDEX_BYTES} bytes, and this has {len}");
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    let index: Index = serde_json::from_slice(as_text(&bytes))
        .map_err(|cause| error!(Io, "the JSON is damaged, or is not an index of shards: {cause}"))?;
    let Some(shard_of) = index.weight_map else {
        bail!(Io, "this JSON has no `weight_map`, so it is no index of shards: {}", excerpt(&bytes))
    };

    // Locate every shard before reading any. A shard that has several names is still read only once.
    let folder = path.parent().unwrap_or(path);
    let locate = |shard: &String| {
        ensure!(stays_inside(shard), Io, "the shard {shard:?} is not a file in the folder of the index");
        folder.join(shard).canonicalize().map_err(|cause| about(format_args!("the shard {shard:?}"))(cause.into()))
    };
    let files: Vec<_> = shard_of.values().map(locate).collect::<Result<_>>()?;

    let (mut state, mut shards) = (StateDict::new(), HashMap::new());
    for ((name, shard), file) in shard_of.into_iter().zip(files) {
        let tensors = match shards.entry(file) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut tensors = disk::read(&folder.join(&shard), &read_shard)?;
                state.metadata_mut().append(tensors.metadata_mut());
                entry.insert(tensors)
            }
        };
        let Some(tensor) = tensors.get(&name) else {
            bail!(Io, "the index puts `{name}` in {shard:?}, which does not hold it")
        };
        state.insert(name, tensor.clone());
    }
    Ok(state)
}

/// Whether the name `shard` stays inside the index's folder. Links may lead outside, because the Hugging Face cache
/// stores every shard as a link.
fn stays_inside(shard: &str) -> bool {
    let path = Path::new(shard);
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
