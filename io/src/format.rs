//! Detects a file's format from its first bytes, and calls that format's reader. The name is no guide: `.bin` and
//! `.ckpt` mean many things, and a failed download has the right name.

use crate::archive::Archive;
use crate::contents::{Contents, as_text, excerpt};
use crate::disk::FileReader;
use crate::{LoadOptions, numpy, safetensors, shards, torch};
use std::io::BufRead;
use std::path::Path;
use wengert_core::{Result, bail};

/// Reads the file at `path`, which is open as `source` and has `len` bytes. Only safetensors are placed by `options`.
pub(crate) fn read(path: &Path, mut source: FileReader, len: u64, options: &LoadOptions) -> Result<Contents> {
    if is_json(source.fill_buf()?) {
        let read_shard = |source, len| read_whole(source, len, options)?.into_state();
        return shards::read(path, source, len, read_shard).map(Contents::State);
    }
    read_whole(source, len, options)
}

/// Reads a self-contained file: any format but an index of shards.
fn read_whole(mut source: FileReader, len: u64, options: &LoadOptions) -> Result<Contents> {
    match source.fill_buf()? {
        // Test for safetensors first, because its header length can spell the magic bytes of any other format.
        head if is_safetensors(head) => safetensors::read(source, len, options).map(Contents::State),
        head if head.starts_with(numpy::MAGIC) => numpy::read(&mut source, len).map(Contents::Tensor),
        [0x80, 2..=5, ..] => torch::read_legacy(source, len),
        [b'P', b'K', 3 | 5, 4 | 6, ..] => {
            let archive = Archive::open(source, len)?;
            match torch::root(&archive) {
                Some(root) => torch::read_archive(archive, &root, len),
                None => numpy::read_archive(archive).map(Contents::State),
            }
        }
        head if is_json(head) => bail!(Io, "a shard cannot be an index, or other JSON: {}", excerpt(head)),
        head => bail!(Io, "{}", describe(head)),
    }
}

fn is_safetensors(head: &[u8]) -> bool {
    matches!(head, [_, _, _, _, 0, 0, 0, 0, json @ ..] if json.trim_ascii_start().starts_with(b"{"))
}

fn is_json(head: &[u8]) -> bool {
    as_text(head).starts_with(b"{") && !is_safetensors(head)
}

/// The error message for a file in no known format, saying what it seems to be.
fn describe(head: &[u8]) -> String {
    let known = match as_text(head) {
        [] => "the file is empty",
        text if text.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer, not the file that it stands for; run `git lfs pull`, or download the file"
        }
        [b'<', b'!' | b'?' | b'A'..=b'Z' | b'a'..=b'z', b'-' | b'A'..=b'Z' | b'a'..=b'z', ..] => {
            "this is a web page in HTML or XML; download the file itself, not the page that shows it or an error"
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "this is text in UTF-16; save an index of shards as UTF-8",
        [0x1f, 0x8b, ..] => "this file is compressed with gzip; unpack it first",
        [0x89, b'H', b'D', b'F', ..] => "this is an HDF5 file; convert it to safetensors",
        [b'G', b'G', b'U', b'F', ..] => "this is a GGUF file; use the model's safetensors instead",
        _ if head.get(257..262) == Some(b"ustar") => {
            "this is a tar archive; unpack it or, if an early PyTorch wrote it, load and save it again with PyTorch"
        }
        _ if head.iter().all(|&byte| byte == 0) => "the file begins with zeros, as an unfinished download does",
        _ => {
            let formats = "safetensors, an index of shards, .npy, .npz or PyTorch's format";
            return format!("the file is damaged, or is not {formats}; it begins with {}", excerpt(head));
        }
    };
    known.into()
}
