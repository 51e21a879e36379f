//! Finds the public ops in the source, so that none goes without a row.

use super::Row;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The name at the start of `text`, less the endings of the `_with`, `_` and `_into` forms.
fn base_name(text: &str) -> &str {
    let name = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    ["_into", "_", "_with"].iter().fold(name, |name, ending| name.strip_suffix(ending).unwrap_or(name))
}

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| source_files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The methods of `Tensor`, the entries of macros that read `pub name(`, and whatever is named in a `call`.
fn ops_in(source: &str) -> Vec<&str> {
    let (mut ops, mut on_tensor) = (Vec::new(), false);
    for line in source.lines() {
        on_tensor = line.starts_with("impl Tensor") || (on_tensor && line != "}");
        let line = line.trim_start();
        if let Some(item) = line.strip_prefix("pub ") {
            match item.strip_prefix("fn ") {
                Some(method) => ops.extend(on_tensor.then_some(method)),
                None => ops.extend(item.split_once('(').map(|(name, _)| name).filter(|name| !name.contains(' '))),
            }
        } else if on_tensor && !line.starts_with("//") {
            ops.extend(line.split_once("call(\"").map(|(_, name)| name));
        }
    }
    ops.into_iter().map(base_name).filter(|name| !name.is_empty()).collect()
}

/// A line for each source file with ops that no row is named after.
pub fn ops_without_a_row<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<String> {
    let covered: HashSet<_> = rows.map(|row| base_name(&row.name)).collect();
    let families = Path::new(env!("CARGO_MANIFEST_DIR")).join("ops/src/families");
    let mut missing = BTreeMap::new();
    for file in source_files(families.clone()) {
        let source = fs::read_to_string(&file).unwrap();
        let mut ops: Vec<_> = ops_in(&source).into_iter().filter(|op| !covered.contains(op)).collect();
        ops.sort_unstable();
        ops.dedup();
        if !ops.is_empty() {
            missing.insert(file.strip_prefix(&families).unwrap().display().to_string(), ops.join(", "));
        }
    }
    missing.into_iter().map(|(file, ops)| format!("{file}: {ops}")).collect()
}

#[test]
fn ops_are_found_in_methods_and_macros() {
    let source = r#"
pointwise! {
    pub sin(), sin_: Sin in AS_FLOAT, []
}
impl Tensor {
    pub fn add_with_(&self) {}
    pub(crate) fn helper(&self) {}
    pub fn bmm_into(&self) {
        call("bmm", || {})
    }
}
impl Generator {
    pub fn new(seed: u64) {}
}"#;
    assert_eq!(ops_in(source), ["sin", "add", "bmm", "bmm"]);
}
