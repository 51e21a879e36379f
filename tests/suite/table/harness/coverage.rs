//! Finds the public ops in the source, so that none goes without a row, or without a call in `arbitrary`.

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
/// to a macro of the same file that writes methods. Each comes with the rest of its line, if that has parameters.
fn declarations_in(source: &str) -> Vec<&str> {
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
            ops.extend(item.split_once('(').filter(|(name, _)| !name.contains(' ')).map(|_| item));
        } else if in_list && line.starts_with(char::is_lowercase) {
            ops.extend(line.split([':', '(', ';']).take(1).flat_map(|names| names.split(", ")));
        }
        in_list &= line != "}";
    }
    ops.into_iter().filter(|op| !base_name(op).is_empty()).collect()
}

/// Whether a declaration shows all its parameters, they are all tensors, and it names no `_with` form.
fn takes_only_tensors(declaration: &str) -> bool {
    let parameters = declaration.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
    let is_tensor = |text: &str| {
        text.is_empty() || ["&self", "&Self", "&mut Self", "impl AsRef<Self>"].iter().any(|end| text.ends_with(end))
    };
    parameters.is_some_and(|(parameters, rest)| parameters.split(", ").all(is_tensor) && !rest.contains("_with"))
}

/// A line for each source file with ops that no row is named after.
pub fn ops_without_a_row<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<String> {
    ops_but(rows.map(|row| &row.name[..]), |_| true)
}

/// A line for each source file with in-place methods whose op has no row with an in-place form.
pub fn in_place_methods_without_a_check<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<String> {
    ops_but(rows.filter(|row| row.in_place.is_some()).map(|row| &row.name[..]), names_an_in_place_method)
}

/// Whether a declaration is that of an in-place method, or lists one after its op.
fn names_an_in_place_method(declaration: &str) -> bool {
    let mut words = declaration.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|word| word.ends_with('_') && base_name(word) == base_name(declaration))
}

/// A line for each source file with ops that take more than tensors and are not among `names`.
pub fn ops_with_arguments_but<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    ops_but(names, |declaration| !takes_only_tensors(declaration))
}

fn ops_but<'a>(names: impl Iterator<Item = &'a str>, matters: fn(&str) -> bool) -> Vec<String> {
    let covered: HashSet<_> = names.map(base_name).collect();
    let families = Path::new(env!("CARGO_MANIFEST_DIR")).join("ops/src/families");
    let mut missing = BTreeMap::new();
    for file in source_files(families.clone()) {
        let source = fs::read_to_string(&file).unwrap();
        let ops = declarations_in(&source).into_iter().filter(|op| matters(op)).map(base_name);
        let mut ops: Vec<_> = ops.filter(|op| !covered.contains(op)).collect();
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
    pub fn add_with_(&self, other: &Self, options: AddOptions) {}
    pub(crate) fn helper(&self) {}
    pub fn bmm_into(&self, other: &Self, out: &mut Self) {}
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
    let ops: Vec<_> = declarations_in(source).into_iter().map(|op| (base_name(op), takes_only_tensors(op))).collect();
    let in_place = declarations_in(source).into_iter().filter(|op| names_an_in_place_method(op)).map(base_name);
    assert_eq!(Vec::from_iter(in_place), ["sin", "add"]);
    assert_eq!(ops, [("sin", true), ("add", false), ("bmm", true), ("max_pool", false), ("avg_pool", false)]);
}
