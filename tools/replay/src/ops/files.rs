//! Loading files.

use super::family;
use crate::call::{Call, Result};
use crate::value::Value;
use wengert::prelude::{Error, StateDict};

family! { |call|
    "io.load" => load(call),
}

fn load(call: &mut Call) -> Result {
    let (name, bytes): (String, Value) = (call.get("name")?, call.get("bytes")?);
    let Value::Bytes(bytes) = bytes else { return Err(call.refuse("the contents must be bytes")) };
    let folder = tempfile::tempdir().map_err(Error::from)?;
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).map_err(Error::from)?;
    let Some(names) = call.opt::<Vec<String>>("names")? else { return Ok(wengert::io::load_tensor(path)?.into()) };
    let state = StateDict::load(path)?;
    let named = |name: &String| state.get(name).cloned().ok_or_else(|| call.refuse(&format!("`{name}` is not there")));
    Ok(names.iter().map(named).collect::<Result<Vec<_>>>()?.into())
}
