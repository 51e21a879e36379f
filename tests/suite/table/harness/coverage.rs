//! Finds the public ops in the source, so that none goes without a row.

use super::Row;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The name at the start of `text`, less the endings of an op's other forms.
fn base_name(text: &str) -> &str {
    let name = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    ["_into", "_", "_with", "_with_indices"].iter().fold(name, |name, ending| name.strip_suffix(ending).unwrap_or(name))
}

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| source_files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The methods of `Tensor`, the entries of macros that read `pub name(`, and the names that start the lines of a call
/// to a macro of the same file that writes methods.
fn ops_in(source: &str) -> Vec<&str> {
    let writes_methods = |name| source.contains("pub fn $") && source.contains(&format!("macro_rules! {name} "));
    let (mut ops, mut on_tensor, mut in_list) = (Vec::new(), false, false);
    for line in source.lines() {
        on_tensor = line.starts_with("impl Tensor") || (on_tensor && line != "}");
        let line = line.trim_start();
        if let Some(name) = line.strip_suffix("! {") {
            in_list = writes_methods(name);
        } else if let Some(method) = line.strip_prefix("pub fn ") {
            ops.extend(on_tensor.then_some(method));
        } else if let Some(item) = line.strip_prefix("pub ") {
            ops.extend(item.split_once('(').map(|(name, _)| name).filter(|name| !name.contains(' ')));
        } else if in_list && line.starts_with(char::is_lowercase) {
            ops.extend(line.split([':', '(', ';']).take(1).flat_map(|names| names.split(", ")));
        }
        in_list &= line != "}";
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
    let source = "
pointwise! {
    pub sin(), sin_: Sin in AS_FLOAT, []
}
impl Tensor {
    pub fn add_with_(&self) {}
    pub(crate) fn helper(&self) {}
    pub fn bmm_into(&self) {}
}
macro_rules! pools {
    ($($name:ident),*) => { pub fn $name() {} };
}
pools! {
    /// Not this.
    max_pool, avg_pool_with(Options) => nor_this(1);
}
impl Generator {
    pub fn new(seed: u64) {}
}";
    assert_eq!(ops_in(source), ["sin", "add", "bmm", "max_pool", "avg_pool"]);
}
