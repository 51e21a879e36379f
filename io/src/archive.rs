//! Zip archives, checked so that no entry claims more bytes than the file can hold.

use crate::disk::{FileReader, about};
use std::io::Read;
use wengert_core::{Error, Result, ensure, error};
use zip::read::{ArchiveOffset, Config, ZipReadOptions};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

/// The maximum compression ratio of Deflate.
pub(crate) const MAX_EXPANSION: u64 = 1032;

pub(crate) struct Archive {
    zip: ZipArchive<FileReader>,
    names: Vec<String>,
}

fn damaged(cause: ZipError) -> Error {
    error!(Io, "the zip archive is cut short, damaged or of a kind that cannot be read: {cause}")
}

impl Archive {
    /// Reads and checks the directory of a file of `len` bytes.
    pub(crate) fn open(source: FileReader, len: u64) -> Result<Self> {
        // Left to detect where the archive starts, `zip` misreads PyTorch's files whose stem has 21 bytes.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let zip = ZipArchive::with_config(config, source).map_err(damaged)?;
        ensure!(!zip.has_duplicate_names(), Io, "the zip archive has two entries of one name");
        let (mut names, mut packed_total) = (Vec::new(), 0u64);
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index).map_err(damaged)?;
            // PyTorch and NumPy write UTF-8, whether or not they say so.
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let (size, packed) = (entry.size(), entry.compressed_size());
            let expansion = if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_EXPANSION };
            ensure!(
                size <= packed.saturating_mul(expansion),
                Io,
                "`{name}` claims {size} bytes from {packed}; a compressed entry may grow {MAX_EXPANSION} times at most"
            );
            packed_total = packed_total.saturating_add(packed);
            names.push(name);
        }
        // Check the sum, since overlapping entries could each claim the whole file.
        ensure!(packed_total <= len, Io, "the zip archive claims {packed_total} bytes, and the file has {len}");
        Ok(Self { zip, names })
    }

    /// The name of each entry, by its index.
    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    /// The index of the entry called `name`.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.zip.index_for_name_raw(name.as_bytes())
    }

    /// Calls `read` with an entry and its length, and then verifies the entry's checksum.
    pub(crate) fn read<T>(&mut self, index: usize, read: impl FnOnce(&mut dyn Read, u64) -> Result<T>) -> Result<T> {
        let attempt = || {
            // PyTorch can be told to write no checksums.
            let unchecked = self.zip.by_index_data(index).map_err(damaged)?.crc32() == 0;
            let options = ZipReadOptions::new().ignore_crc32(unchecked);
            let mut entry = self.zip.by_index_with_options(index, options).map_err(damaged)?;
            let size = entry.size();
            let value = read(&mut entry.by_ref().take(size), size)?;
            // The read that reaches the end of the entry verifies the checksum.
            ensure!(entry.read(&mut [0])? == 0, Io, "stray bytes follow the data");
            Ok(value)
        };
        attempt().map_err(about(format_args!("`{}`", self.names[index])))
    }
}
