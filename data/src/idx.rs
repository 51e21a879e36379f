//! The format of MNIST.
//!
//! An IDX file has two zero bytes, a byte for the type of its elements, a byte for the number of its dims, the size of
//! each dim as a `u32`, and then the elements. All numbers are big-endian.

use crate::file_error;
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use wengert_core::{Element, Result, bail, ensure, error};
use wengert_ops::Tensor;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads an IDX file, the format of MNIST and Fashion-MNIST. It may be gzipped, whatever its name says.
///
/// The tensor has the file's shape and dtype: `u8`, `i8`, `i16`, `i32`, `f32` or `f64`. Memory is allocated for the
/// bytes actually read, not for the size that the header claims. A gzipped file can still expand about 1,000 times.
///
/// ```no_run
/// # use wengert::{data::*, prelude::*};
/// let images = read_idx("mnist/train-images-idx3-ubyte.gz")?.div(255)?;
/// let labels = read_idx("mnist/train-labels-idx1-ubyte.gz")?.to(DType::I64)?;
/// let mnist = TensorDataset::new(images, labels)?;
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "MNIST")]
pub fn read_idx(path: impl AsRef<Path>) -> Result<Tensor> {
    read(path.as_ref()).map_err(|cause| file_error("read_idx", path.as_ref(), cause))
}

fn read(path: &Path) -> Result<Tensor> {
    let mut file = BufReader::new(File::open(path)?);
    if file.fill_buf()?.starts_with(&GZIP_MAGIC) { parse(&mut MultiGzDecoder::new(file)) } else { parse(&mut file) }
}

fn parse(source: &mut dyn Read) -> Result<Tensor> {
    match word(source)? {
        [0, 0, 0x08, dims] => tensor(source, dims, u8::from_be_bytes),
        [0, 0, 0x09, dims] => tensor(source, dims, i8::from_be_bytes),
        [0, 0, 0x0b, dims] => tensor(source, dims, i16::from_be_bytes),
        [0, 0, 0x0c, dims] => tensor(source, dims, i32::from_be_bytes),
        [0, 0, 0x0d, dims] => tensor(source, dims, f32::from_be_bytes),
        [0, 0, 0x0e, dims] => tensor(source, dims, f64::from_be_bytes),
        other => bail!(Io, "not an IDX file: it begins with \"{}\"", other.escape_ascii()),
    }
}

fn tensor<T: Element, const N: usize>(
    source: &mut dyn Read,
    dims: u8,
    decode: impl Fn([u8; N]) -> T,
) -> Result<Tensor> {
    let shape = (0..dims).map(|_| Ok(u32::from_be_bytes(word(source)?) as usize)).collect::<Result<Vec<_>>>()?;
    let promised = shape.iter().fold(N as u64, |bytes, &size| bytes.saturating_mul(size as u64));

    // Asking for one more byte shows whether the file ends there, and makes gzip compare its checksum.
    let mut bytes = Vec::new();
    let held = source.take(promised.saturating_add(1)).read_to_end(&mut bytes).map_err(explain)? as u64;
    let dtype = T::DTYPE;
    ensure!(
        held >= promised,
        Io,
        "the file is cut off: it should hold {dtype} {shape:?}, but only {held} bytes follow"
    );
    ensure!(held == promised, Io, "the file has more bytes than the {dtype} {shape:?} in its header");
    let elements = bytes.as_chunks().0.iter().copied().map(decode).collect();
    drop(bytes);
    Tensor::from_vec(elements, shape)
}

fn word(source: &mut dyn Read) -> Result<[u8; 4]> {
    let mut word = [0; 4];
    source.read_exact(&mut word).map_err(explain)?;
    Ok(word)
}

fn explain(cause: io::Error) -> wengert_core::Error {
    if cause.kind() == io::ErrorKind::UnexpectedEof { error!(Io, "the file is cut off") } else { cause.into() }
}
