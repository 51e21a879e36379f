//! IDX files.

use crate::support::*;
use flate2::{Compression, read::GzEncoder};
use std::io::Read;
use wengert::ErrorKind;
use wengert::data::read_idx;
use wengert::prelude::*;

fn idx(kind: u8, shape: &[u32], elements: &[u8]) -> Vec<u8> {
    let sizes: Vec<u8> = shape.iter().flat_map(|size| size.to_be_bytes()).collect();
    [&[0, 0, kind, shape.len() as u8], &sizes[..], elements].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::default()).read_to_end(&mut packed).unwrap();
    packed
}

/// The name ends in `.gz` whatever the content, as when a browser has unpacked a download.
fn read(bytes: &[u8]) -> Result<Tensor> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("images.gz"), bytes)?;
    read_idx(folder.path().join("images.gz"))
}

#[test]
fn every_dtype_is_read_gzipped_or_not() -> Result<()> {
    for (bytes, expected) in [
        (idx(0x08, &[2, 1, 2], &[0, 255, 51, 102]), Tensor::new([[[0u8, 255]], [[51, 102]]])),
        (idx(0x09, &[2], &[1, 255]), Tensor::new([1i8, -1])),
        (idx(0x0b, &[2], &[1, 2, 255, 254]), Tensor::new([258i16, -2])),
        (idx(0x0c, &[], &[0, 1, 0, 2]), Tensor::new(65538)),
        (idx(0x0d, &[1], &[0x3f, 0xc0, 0, 0]), Tensor::new([1.5f32])),
        (idx(0x0e, &[1], &[0xc0, 0, 0, 0, 0, 0, 0, 0]), Tensor::new([-2.0])),
        (idx(0x08, &[0, 28], &[]), Tensor::zeros([0, 28], DType::U8)?),
    ] {
        let in_two_members = [gzip(&bytes[..5]), gzip(&bytes[5..])].concat();
        for file in [gzip(&bytes), in_two_members, bytes] {
            assert_eq!(read(&file)?, expected);
        }
    }
    Ok(())
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let mut wrong_checksum = gzip(&idx(0x08, &[1], &[7]));
    *wrong_checksum.iter_mut().nth_back(7).unwrap() ^= 1;
    for (bytes, problem) in [
        (b"<html>404".to_vec(), "not an IDX file: it begins with \"<htm\""),
        (idx(0x0a, &[1], &[0]), "not an IDX file"),
        (idx(0x0e, &[u32::MAX; 3], &[0; 4]), "only 4 bytes follow"),
        (gzip(&idx(0x08, &[u32::MAX, 1000], &[0; 4])), "only 4 bytes follow"),
        (idx(0x08, &[2, 2], &[0; 5]), "more bytes"),
        (idx(0x08, &[1; 255], &[0]), "dims"),
        (wrong_checksum, "checksum"),
    ] {
        assert_refused(read(&bytes), ErrorKind::Io, &["read_idx", "images.gz", problem]);
    }
    assert_refused(read_idx("no/such/file"), ErrorKind::Io, &["no/such/file"]);
}

#[test]
fn a_file_cut_off_anywhere_is_refused() {
    let plain = idx(0x0b, &[2, 1], &[1, 2, 3, 4]);
    for bytes in [gzip(&plain), plain] {
        for len in 0..bytes.len() {
            assert_refused(read(&bytes[..len]), ErrorKind::Io, &["cut off"]);
        }
    }
}
