//! Opening files, whatever they hold.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use wengert_core::{Error, ErrorKind, Result, ensure};

/// A buffered reader of an open file.
pub type FileReader = BufReader<File>;

/// Prefixes an error with the file or entry that it is about.
pub fn about(subject: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.kind(), format!("{subject}: {error}"))
}

/// Calls `read` with the file at `path` and its length. Any failure becomes an I/O error that names the file.
pub fn read<T>(path: &Path, read: impl FnOnce(FileReader, u64) -> Result<T>) -> Result<T> {
    let attempt = || {
        // Opening a pipe could wait for ever.
        ensure_regular(&fs::metadata(path)?)?;
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        read(BufReader::new(file), len)
    };
    attempt().map_err(|error| Error::new(ErrorKind::Io, format!("{}: {error}", path.display())))
}

pub(crate) fn ensure_regular(file: &fs::Metadata) -> Result<()> {
    ensure!(!file.is_dir(), Io, "this is a folder; name a file in it");
    ensure!(file.is_file(), Io, "this is not a regular file");
    Ok(())
}
