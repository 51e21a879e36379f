//! The safetensors format.

use super::*;

fn file(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn one(dtype: &str, shape: &str, end: u64, data: &[u8]) -> Vec<u8> {
    file(&format!(r#"{{"w":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]}}}}"#), data)
}

#[test]
fn we_read_and_write_the_bytes_that_python_does() -> Result<()> {
    let state = StateDict::load(fixture("dtypes.safetensors"))?;
    assert_eq!(state, samples(Some(DType::ComplexF64))?);
    let folder = tempfile::tempdir()?;
    state.save(folder.path().join("again"))?;
    assert_eq!(fs::read(folder.path().join("again"))?, fs::read(fixture("dtypes.safetensors"))?);
    Ok(())
}

#[test]
fn metadata_comes_back_and_names_the_format_unless_the_user_does() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, mut state) = (folder.path().join("a.safetensors"), StateDict::new());
    state.metadata_mut().insert("note".into(), "\"größe\"\n}".into());
    state.save(&path)?;
    let loaded = StateDict::load(&path)?;
    assert!(loaded.metadata().values().eq(["pt", "\"größe\"\n}"]) && loaded.is_empty());

    state.metadata_mut().insert("format".into(), "np".into());
    state.save(&path)?;
    assert_eq!(StateDict::load(&path)?.metadata(), state.metadata());
    Ok(())
}

#[test]
fn any_byte_but_zero_is_true() -> Result<()> {
    let state = with_file(one("BOOL", "[3]", 3, &[0, 1, 255]), StateDict::load)?;
    assert_values(&state.get("w").unwrap().sum(..)?, 2);
    Ok(())
}

#[test]
fn a_header_is_held_to_the_file() {
    assert_unreadable(one("U8", "[1000000000000]", 1_000_000_000_000, &[0]), &["cut short", "1000000000000 bytes"]);
    assert_unreadable(one("U8", "[1]", 1, &[0; 3]), &["2 stray bytes"]);
    assert_unreadable(one("F32", "[2]", 4, &[0; 4]), &["header is damaged", "shape"]);
    assert_unreadable(one("F32", "[0,4611686018427387904,4]", 0, &[]), &["`w`", "overflows"]);
    assert_unreadable(one("F4", "[2]", 1, &[0]), &["`w`", "F4"]);
    assert_unreadable(&one("U8", "[1]", 1, &[0])[..20], &["cut short", "header"]);
    assert_unreadable(b"\xff\xff\xff\xff\0\0\0\0{}", &["4294967295", "limit"]);
    assert_unreadable(file(&format!("{{\"w\":{}", "[".repeat(100_000)), &[]), &["header is damaged"]);
}
