//! NumPy's formats: `.npy` is a header and the elements of one array, and `.npz` is a zip archive of those.
//!
//! The header is a Python literal, which is respelled as JSON here. The npy crates parse it with `pest`, which would
//! make the build need a C compiler.

use crate::StateDict;
use crate::archive::Archive;
use crate::disk::about;
use crate::draft::Sink;
use crate::elements::{self, ByteOrder};
use serde::Deserialize;
use serde_json::Value;
use std::io::{self, Read, Write};
use wengert_core::{DType, Layout, Result, bail, ensure, error};
use wengert_ops::{Tensor, raw};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit on the header's size.
const MAX_HEADER_BYTES: usize = 10_000;
/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

const DTYPES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::ComplexF32, "c8"),
    (DType::ComplexF64, "c16"),
];

#[derive(Deserialize)]
struct Header {
    descr: Value,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// Reads an `.npy` of `len` bytes. An array in Fortran order keeps its strides.
pub(crate) fn read(source: &mut dyn Read, len: u64) -> Result<Tensor> {
    let mut source = source.take(len);
    let header = read_header(&mut source)?;
    read_elements(source, &header)
}

/// As [`read`], but gives `None` for an array of text, objects or dates.
fn read_if_numbers(source: &mut dyn Read, len: u64) -> Result<Option<Tensor>> {
    let mut source = source.take(len);
    let header = read_header(&mut source)?;
    if header.descr.as_str().and_then(other_than_numbers).is_some() {
        io::copy(&mut source, &mut io::sink())?;
        return Ok(None);
    }
    read_elements(source, &header).map(Some)
}

fn read_elements(mut source: io::Take<&mut dyn Read>, header: &Header) -> Result<Tensor> {
    let ((dtype, order), available) = (element_type(&header.descr)?, source.limit());
    elements::read(&mut source, available, layout(&header.shape, header.fortran_order)?, dtype, order).map(raw::tensor)
}

/// The layout of an array in C or Fortran order.
pub(crate) fn layout(shape: &[usize], fortran_order: bool) -> Result<Layout> {
    if !fortran_order {
        return Layout::contiguous(shape);
    }
    let reversed = Layout::contiguous(&Vec::from_iter(shape.iter().rev().copied()))?;
    Layout::strided(shape, &Vec::from_iter(reversed.strides().iter().rev().copied()), 0)
}

fn read_header(source: &mut dyn Read) -> Result<Header> {
    let mut next = |len: usize| {
        let mut bytes = Vec::new();
        source.take(len as u64).read_to_end(&mut bytes)?;
        ensure!(bytes.len() == len, Io, "the file is cut short in its header");
        Ok(bytes)
    };
    let width = match next(MAGIC.len() + 2)?.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        _ => bail!(Io, "this is not an .npy file of version 1, 2 or 3"),
    };
    let size = next(width)?.iter().rfold(0, |size, &byte| size << 8 | usize::from(byte));
    ensure!(size <= MAX_HEADER_BYTES, Io, "the header claims {size} bytes, and the limit is {MAX_HEADER_BYTES}");
    let literal: String = String::from_utf8_lossy(&next(size)?).split_whitespace().collect();
    // Python 2 wrote some sizes as `3L`.
    let spellings = [
        ("L", ""),
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        (",]", "]"),
        (",}", "}"),
        ("True", "true"),
        ("False", "false"),
    ];
    let json = spellings.iter().fold(literal, |text, (python, json)| text.replace(python, json));
    serde_json::from_str(&json).map_err(|cause| error!(Io, "the .npy header is damaged: {cause}"))
}

fn element_type(descriptor: &Value) -> Result<(DType, ByteOrder)> {
    let Some(text) = descriptor.as_str() else {
        bail!(Io, "the array has a structured dtype; save each of its fields as an array")
    };
    let elements = other_than_numbers(text).unwrap_or("elements");
    let Some(dtype) = dtype_of(text) else {
        bail!(Io, "the array holds {elements} of dtype {descriptor}, which a tensor cannot; save it as plain numbers")
    };
    Ok((dtype, byte_order(text)))
}

/// The byte order of a descriptor such as `<f4`.
pub(crate) fn byte_order(descriptor: &str) -> ByteOrder {
    match descriptor.chars().next() {
        Some('<') => ByteOrder::Little,
        Some('>') => ByteOrder::Big,
        _ => ByteOrder::NATIVE,
    }
}

fn without_order(descriptor: &str) -> &str {
    descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor)
}

pub(crate) fn dtype_of(descriptor: &str) -> Option<DType> {
    DTYPES.iter().find(|(_, code)| *code == without_order(descriptor)).map(|&(dtype, _)| dtype)
}

fn other_than_numbers(descriptor: &str) -> Option<&'static str> {
    match without_order(descriptor).chars().next()? {
        'U' | 'S' => Some("text"),
        'O' => Some("Python objects"),
        'M' | 'm' => Some("dates or times"),
        _ => None,
    }
}

/// Checks that `tensor` fits the format, and gives the function that writes it as an `.npy`.
pub(crate) fn writer(tensor: &Tensor) -> Result<impl FnOnce(&mut dyn Write) -> Result<()>> {
    let Some((dtype, code)) = DTYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
        bail!(DType, "NumPy has no {}; save as .safetensors, or cast to f32", tensor.dtype())
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes = Vec::from_iter(tensor.shape().iter().map(usize::to_string)).join(", ");
    let comma = if tensor.ndim() == 1 { "," } else { "" };
    let header = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}{comma}), }}");
    // The magic string, the version and the size come before the header, and a newline ends it.
    let size = (MAGIC.len() + 4 + header.len() + 1).next_multiple_of(ALIGNMENT) - MAGIC.len() - 4;
    Ok(move |sink: &mut dyn Write| {
        sink.write_all(&[MAGIC, &[1, 0], &(size as u16).to_le_bytes()].concat())?;
        sink.write_all(format!("{header:0$}\n", size - 1).as_bytes())?;
        elements::write(sink, tensor)
    })
}

/// Reads the arrays of an `.npz` that hold numbers.
pub(crate) fn read_archive(mut archive: Archive) -> Result<StateDict> {
    // The macOS Finder adds a metadata file of the same name for each file that it compresses.
    let array_name =
        |entry: &str| Some(entry.strip_suffix(".npy")?.to_owned()).filter(|_| !entry.starts_with("__MACOSX/"));
    let (mut state, mut passed_over) = (StateDict::new(), None);
    for index in 0..archive.names().len() {
        if let Some(name) = array_name(&archive.names()[index]) {
            match archive.read(index, read_if_numbers)? {
                Some(array) => drop(state.insert(name, array)),
                None => passed_over = Some(name),
            }
        }
    }
    if let (true, Some(name)) = (state.is_empty(), passed_over) {
        bail!(Io, "no array holds numbers; `{name}` holds text, Python objects or dates");
    }
    if let (true, Some(first)) = (state.is_empty(), archive.names().first()) {
        bail!(Io, "this zip archive is neither an .npz nor PyTorch's; unpack it first. It begins with `{first}`");
    }
    Ok(state)
}

/// Checks that `state` fits the format, and gives the function that writes it as an `.npz`.
pub(crate) fn archive_writer(state: &StateDict, compress: bool) -> Result<impl FnOnce(&mut Sink) -> Result<()>> {
    let mut entries = Vec::new();
    for (name, tensor) in state.iter() {
        let entry = format!("{name}.npy");
        ensure!(
            !name.contains('\0') && entry.len() <= u16::MAX.into(),
            Value,
            "a zip archive cannot hold the name {name:?}; rename the tensor, or save as .safetensors"
        );
        entries.push((entry, writer(tensor).map_err(about(format_args!("`{name}`")))?));
    }
    let method = if compress { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    Ok(move |sink: &mut Sink| {
        let mut zip = ZipWriter::new(sink);
        for (entry, write) in entries {
            zip.start_file(entry, options).map_err(io::Error::from)?;
            write(&mut zip)?;
        }
        zip.finish().map_err(io::Error::from)?;
        Ok(())
    })
}
