//! Telling formats apart, and saying what a file is when it is no model.

use super::*;

#[test]
fn the_contents_choose_the_reader_whatever_the_name() -> Result<()> {
    for name in ["dtypes.safetensors", "dtypes.npz", "dtypes.pt"] {
        assert_eq!(with_file(fs::read(fixture(name))?, StateDict::load)?, StateDict::load(fixture(name))?);
    }
    Ok(())
}

#[test]
fn a_header_whose_length_spells_another_format_is_still_safetensors() -> Result<()> {
    for mark in [*b"{\0", *b"\x80\x02", *b"<h", *b"\x1f\x8b"] {
        let header = format!("{:1$}", "{}", u16::from_le_bytes(mark).into());
        assert!(with_file([&mark[..], &[0; 6], header.as_bytes()].concat(), StateDict::load)?.is_empty());
    }
    Ok(())
}

#[test]
fn a_download_that_went_wrong_is_named() {
    assert_unreadable("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", &["git lfs pull"]);
    assert_unreadable("\u{feff}\n<!DOCTYPE html><html>", &["web page"]);
    assert_unreadable("<?xml version=\"1.0\"?><Error>", &["web page"]);
    assert_unreadable("Entry not found\n", &["\"Entry not found\""]);
    assert_unreadable(r#"{"error": "no access"}"#, &["weight_map", "no access"]);
    assert_unreadable("", &["empty"]);
    assert_unreadable([0; 4096], &["unfinished download"]);
}

#[test]
fn another_format_is_named() {
    assert_unreadable(b"\x1f\x8b\x08\0", &["gzip"]);
    assert_unreadable(b"\x89HDF\r\n\x1a\n", &["HDF5"]);
    assert_unreadable(b"GGUF\x03\0\0\0", &["GGUF"]);
    assert_unreadable([&[b'a'; 257][..], b"ustar"].concat(), &["tar archive"]);
    assert_unreadable(b"\x80\x04}.", &["pickle that `torch.save` did not write"]);
    assert_unreadable(b"\xff\xfe{\0", &["UTF-16"]);
}

#[test]
fn the_wrong_call_or_path_is_named() {
    assert_refused(StateDict::load(fixture("matrix.npy")), ErrorKind::Io, &["matrix.npy", "load_tensor"]);
    assert_refused(io::load_tensor(fixture("dtypes.npz")), ErrorKind::Io, &["dtypes.npz", "StateDict::load"]);
    assert_refused(StateDict::load(fixture("")), ErrorKind::Io, &["fixtures", "folder"]);
    assert_refused(StateDict::load(fixture("absent.pt")), ErrorKind::Io, &["absent.pt"]);
}
