//! The safetensors format: the length of a JSON header, the header, and the elements of each tensor in turn.
//!
//! The `safetensors` crate describes and validates the header. Its readers want the whole file in memory, so the
//! elements are streamed here.

use crate::disk::{FileReader, about};
use crate::draft::Sink;
use crate::float8::Float8;
use crate::{LoadOptions, StateDict, elements};
use indexmap::IndexMap;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::{Serialize, de::IgnoredAny};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use wengert_core::{DType, Layout, Result, bail, ensure, error};
use wengert_ops::Tensor;

/// The format's own limit on the header's size.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const METADATA: &str = "__metadata__";

const DTYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::ComplexF32, Dtype::C64),
];

/// Reads a file of `len` bytes.
pub(crate) fn read(mut source: FileReader, len: u64, options: &LoadOptions) -> Result<StateDict> {
    let header = read_header(&mut source, len)?;
    let damaged = |cause| error!(Io, "the safetensors header is damaged: {cause}");
    let table: Metadata = serde_json::from_slice(&header).map_err(damaged)?;
    let (needed, available) = (table.data_len() as u64, len - 8 - header.len() as u64);
    ensure!(needed <= available, Io, "the file is cut short: its tensors take {needed} bytes, and it has {available}");
    ensure!(needed == available, Io, "{} stray bytes follow the last tensor", available - needed);

    let mut in_file_order = Vec::from_iter(table.tensors());
    in_file_order.sort_by_key(|(_, info)| info.data_offsets);
    let mut tensors: IndexMap<String, Option<Tensor>> = {
        // `Metadata` loses the order of the names, so parse the header again to get it.
        let names: IndexMap<String, IgnoredAny> = serde_json::from_slice(&header).map_err(damaged)?;
        names.into_keys().map(|name| (name, None)).collect()
    };
    for (name, info) in in_file_order {
        let tensor = read_tensor(&mut source, info, options).map_err(about(format_args!("`{name}`")))?;
        tensors.insert(name, Some(tensor));
    }
    let mut state: StateDict = tensors.into_iter().filter_map(|(name, tensor)| Some((name, tensor?))).collect();
    state.metadata_mut().extend(table.metadata().clone().into_iter().flatten());
    Ok(state)
}

fn read_header(source: &mut FileReader, len: u64) -> Result<Vec<u8>> {
    ensure!(len >= 8, Io, "the file is cut short: it has only {len} bytes");
    let mut size = [0; 8];
    source.read_exact(&mut size)?;
    let size = u64::from_le_bytes(size);
    ensure!(size <= MAX_HEADER_BYTES, Io, "the header claims {size} bytes, and the limit is {MAX_HEADER_BYTES}");
    ensure!(size <= len - 8, Io, "the file is cut short: its header takes {size} bytes, and it has {}", len - 8);
    let mut header = vec![0; size as usize];
    source.read_exact(&mut header)?;
    Ok(header)
}

fn read_tensor(source: &mut FileReader, info: &TensorInfo, options: &LoadOptions) -> Result<Tensor> {
    let ((start, end), layout) = (info.data_offsets, Layout::contiguous(&info.shape)?);
    if let Some(&(dtype, _)) = DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype) {
        return options.read(source, end - start, layout, dtype);
    }
    let Some(format) = Float8::named(&info.dtype.to_string()) else {
        bail!(Io, "there is no dtype for {}; convert the file to bf16 or f32", info.dtype)
    };
    format.widen(&LoadOptions::new().read(source, end - start, layout, DType::U8)?)?.to(options.placement(DType::BF16))
}

/// The header as written. Its maps are ordered, so that one state always gives the same bytes.
#[derive(Serialize)]
struct Header<'a> {
    #[serde(rename = "__metadata__")]
    metadata: BTreeMap<&'a str, &'a str>,
    #[serde(flatten)]
    tensors: IndexMap<&'a str, TensorInfo>,
}

/// Checks that `state` fits the format, and gives the function that writes it.
pub(crate) fn writer(state: &StateDict) -> Result<impl FnOnce(&mut Sink) -> Result<()>> {
    ensure!(state.get(METADATA).is_none(), Value, "safetensors reserves the name `{METADATA}`; rename the tensor");
    let mut header = Header { metadata: BTreeMap::from([("format", "pt")]), tensors: IndexMap::new() };
    header.metadata.extend(state.metadata().iter().map(|(key, text)| (key.as_str(), text.as_str())));
    for (name, tensor) in state.iter() {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(ours, _)| *ours == tensor.dtype()) else {
            bail!(DType, "`{name}` is {}, which safetensors cannot hold; save as .npz, or cast it", tensor.dtype())
        };
        header.tensors.insert(name, TensorInfo { dtype, shape: tensor.shape().into(), data_offsets: (0, 0) });
    }

    // With the widest elements first, each tensor is aligned for readers that map the file.
    let mut in_file_order = Vec::from_iter(state.iter());
    in_file_order.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
    let mut start = 0usize;
    for (name, tensor) in &in_file_order {
        let end = start.saturating_add(elements::byte_len(tensor));
        header.tensors[name].data_offsets = (std::mem::replace(&mut start, end), end);
    }

    let mut header = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let size = header.len() as u64;
    ensure!(size <= MAX_HEADER_BYTES, Value, "names and metadata take {size} bytes; the limit is {MAX_HEADER_BYTES}");
    Ok(move |sink: &mut Sink| {
        sink.write_all(&size.to_le_bytes())?;
        sink.write_all(&header)?;
        in_file_order.iter().try_for_each(|(_, tensor)| elements::write(sink, tensor))
    })
}
