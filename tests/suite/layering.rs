//! Which parts of the source may name which others, where the borders between crates do not settle it.

use std::path::{Path, PathBuf};

/// The Rust files of the module at `path`.
fn files(path: &Path) -> Vec<PathBuf> {
    let inside = std::fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
    let inside = inside.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    inside.chain(Some(path.with_extension("rs")).filter(|file| file.exists())).collect()
}

#[track_caller]
fn assert_none_names(modules: &[&str], name: &str) {
    for module in modules {
        let files = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join(module));
        assert!(!files.is_empty(), "there is no {module}");
        let names = |file: &&PathBuf| std::fs::read_to_string(file).unwrap().contains(name);
        assert_eq!(files.iter().find(names), None, "it names `{name}`");
    }
}

const CORE: [&str; 5] =
    ["ops/src/tensor", "ops/src/eager", "ops/src/backward", "ops/src/dispatch", "ops/src/primitive"];

#[test]
fn the_core_and_the_ops_name_no_mode() {
    assert_none_names(&[&CORE[..], &["ops/src/families", "ops/src/fused"]].concat(), "modes::");
}

#[test]
fn running_and_recording_name_no_op_family() {
    assert_none_names(&[&CORE[1..], &["ops/src/modes"]].concat(), "families::");
}

#[test]
fn programs_and_their_passes_know_no_module() {
    assert_none_names(&["graph/src/program", "graph/src/traced", "graph/src/passes"], "wengert_nn");
}
