//! Replacing a model and its external data as if in one step.
//!
//! Two files cannot be renamed at once. So the model is first replaced by one that finds the new weights under an
//! interim name. Nothing then refers to `NAME.data`, which is replaced, and the model is replaced again to refer to it.
//! At each moment the model's file and the data that it names belong together.

use super::encoding::Encoded;
use super::{Export, Initializer};
use crate::proto::{self, Entry};
use std::path::Path;
use wengert_core::{Result, error};
use wengert_io::raw::{Draft, about, byte_len, clear_leftovers, write_elements};

/// A tensor with fewer bytes stays in the model's own file, where tools that infer shapes can read it.
const LEAST_EXTERNAL: usize = 1024;

fn is_external(initializer: &Initializer) -> bool {
    byte_len(&initializer.values) >= LEAST_EXTERNAL
}

/// Drafts the model's file. With a `location`, its large tensors refer to the file of that name, where they lie in
/// order.
fn draft_model(export: &Export, path: &Path, location: Option<&str>) -> Result<Draft> {
    let mut offset = 0;
    let initializers = export.initializers.iter().map(|initializer| {
        let Some(location) = location.filter(|_| is_external(initializer)) else { return initializer.inline() };
        let length = byte_len(&initializer.values);
        let entries = [("location", location.into()), ("offset", offset.to_string()), ("length", length.to_string())];
        offset += length;
        let external_data = entries.map(|(key, value)| Entry::new(key, value)).into();
        (proto::Tensor { external_data, is_external: true, ..initializer.header.clone() }, None)
    });
    let encoded = Encoded::new(&export.model, initializers)?;
    Draft::write(path, |sink| encoded.write(sink))
}

pub(super) fn save(export: Export, path: &Path, external_data: bool) -> Result<()> {
    let data = path.with_added_extension("data");
    let interim_prefix = data.with_added_extension("saving-");
    if external_data && export.initializers.iter().any(is_external) {
        save_with_data(&export, path, &data, &interim_prefix)?;
    } else {
        draft_model(&export, path, None)?.commit()?;
    }
    // If an earlier save was killed, the model that was just replaced may have referred to an interim file.
    clear_leftovers(&interim_prefix);
    Ok(())
}

/// Every file is on the disk before the first is renamed, so that an error leaves the earlier model.
fn save_with_data(export: &Export, path: &Path, data: &Path, interim_prefix: &Path) -> Result<()> {
    fn name(path: &Path) -> Result<&str> {
        path.file_name().and_then(|name| name.to_str()).ok_or_else(|| error!(Io, "the file needs a name in UTF-8"))
    }

    let mut model = draft_model(export, path, Some(name(data)?))?;
    let mut external = export.initializers.iter().filter(|initializer| is_external(initializer));
    let mut weights = Draft::write(data, |sink| external.try_for_each(|it| write_elements(sink, &it.values)))
        .map_err(about(data.display()))?;
    if path.exists() && data.exists() {
        let interim = weights.duplicate(interim_prefix)?;
        draft_model(export, path, Some(name(interim.path())?))?.commit()?;
        interim.keep();
    }
    weights.commit()?;
    model.commit()
}
