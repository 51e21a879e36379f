//! A state in several files, with an index.

use super::*;

/// Loads `index` from a folder with the shards `a.safetensors` and `sub/b.bin`. `outside.safetensors` is beside it.
fn load(index: impl FnOnce(&Path) -> String) -> Result<StateDict> {
    let root = tempfile::tempdir()?;
    let (folder, outside) = (root.path().join("model"), root.path().join("outside.safetensors"));
    fs::create_dir_all(folder.join("sub"))?;
    fs::copy(fixture("dtypes.safetensors"), folder.join("a.safetensors"))?;
    fs::copy(fixture("dtypes.pt"), folder.join("sub/b.bin"))?;
    fs::copy(fixture("dtypes.safetensors"), &outside)?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, folder.join("link"))?;
    fs::write(folder.join("index.json"), index(&outside))?;
    StateDict::load(folder.join("index.json"))
}

fn with_shard(shard: impl AsRef<Path>) -> String {
    format!(r#"{{"weight_map": {{"f32": {:?}}}}}"#, shard.as_ref())
}

#[test]
fn the_index_chooses_the_tensors_and_their_order() -> Result<()> {
    let map = r#"{"u8": "a.safetensors", "Complex<f64>": "sub/b.bin", "bf16": "./a.safetensors"}"#;
    let state = load(|_| format!("\u{feff}\r\n{{\"metadata\": {{\"total_size\": 1}},\r\n\"weight_map\": {map}}}\r\n"))?;
    assert!(state.keys().eq(["u8", "Complex<f64>", "bf16"]));
    for (name, tensor) in state.iter() {
        assert_eq!(Some(tensor), samples(None)?.get(name));
    }
    assert_eq!(state.metadata()["format"], "pt");
    Ok(())
}

#[test]
fn a_shard_is_named_inside_the_folder() {
    let words = ["index.json", "outside.safetensors", "not a file in the folder"];
    assert_refused(load(|_| with_shard("../outside.safetensors")), ErrorKind::Io, &words);
    assert_refused(load(|_| with_shard("sub/../../outside.safetensors")), ErrorKind::Io, &words);
    assert_refused(load(|outside| with_shard(outside)), ErrorKind::Io, &words);
    assert_refused(load(|_| with_shard("")), ErrorKind::Io, &words[2..]);
}

#[test]
#[cfg(unix)]
fn a_shard_may_be_a_link_as_in_the_hugging_face_cache() -> Result<()> {
    assert_eq!(load(|_| with_shard("link"))?.get("f32"), Some(&sample(DType::F32)?));
    Ok(())
}

#[test]
fn an_index_that_does_not_match_its_shards_is_refused() {
    assert_refused(load(|_| with_shard("c.safetensors")), ErrorKind::Io, &["index.json", "c.safetensors"]);
    assert_refused(load(|_| with_shard("index.json")), ErrorKind::Io, &["index.json", "cannot be an index"]);
    let absent = r#"{"weight_map": {"w": "a.safetensors"}}"#;
    assert_refused(load(|_| absent.into()), ErrorKind::Io, &["`w`", "a.safetensors", "does not hold"]);
    assert_refused(load(|_| absent[..20].into()), ErrorKind::Io, &["damaged", "line 1"]);
}
