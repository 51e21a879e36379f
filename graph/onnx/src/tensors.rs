//! Tensors and types as ONNX stores them.

use crate::proto;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use wengert_core::{Array, DType, Layout, Result, Shape, bail, dtype, ensure, error, shape, workspace};
use wengert_graph::{Port, Size, raw};
use wengert_io::raw::{ByteOrder, about, byte_len, read_elements, read_file, write_elements};
use wengert_ops::Tensor;

/// The number of each dtype in `DataType`.
#[rustfmt::skip]
const DTYPES: [(i32, DType); 15] = {
    use DType::*;
    [
        (1, F32), (2, U8), (3, I8), (4, U16), (5, I16), (6, I32), (7, I64), (9, Bool), (10, F16), (11, F64), (12, U32),
        (13, U64), (14, ComplexF32), (15, ComplexF64), (16, BF16),
    ]
};

pub(crate) fn dtype_of(code: i64) -> Result<DType> {
    match DTYPES.iter().find(|&&(own, _)| i64::from(own) == code) {
        Some(&(_, dtype)) => Ok(dtype),
        None if code == 8 => bail!(DType, "tensors of strings are not supported"),
        None if code > 16 => {
            bail!(DType, "element type {code} is not supported, nor any float under 16 bits or packed integer")
        }
        None => bail!(Io, "there is no element type {code}"),
    }
}

pub(crate) fn code_of(dtype: DType) -> i32 {
    DTYPES.iter().find(|&&(_, own)| own == dtype).expect("ONNX has every dtype").0
}

/// Reads the tensors of one model.
pub(crate) struct Reader<'a> {
    /// The model's file, beside which its external data lies.
    pub path: Option<&'a Path>,
}

impl Reader<'_> {
    /// Nothing is allocated before the file is known to hold every element.
    pub(crate) fn read(&self, tensor: &proto::Tensor) -> Result<Array> {
        let (dtype, dims) = (dtype_of(tensor.data_type.into())?, &tensor.dims);
        ensure!(
            dims.len() <= shape::MAX_RANK,
            Shape,
            "it has {} dims, and the limit is {}",
            dims.len(),
            shape::MAX_RANK
        );
        let size = |&size| usize::try_from(size).map_err(|_| error!(Io, "its shape {dims:?} has a negative size"));
        let layout = Layout::contiguous(&dims.iter().map(size).collect::<Result<Shape>>()?)?;
        if tensor.is_external {
            return self.read_external(&tensor.external_data, layout, dtype);
        }
        let typed = tensor.raw_data.is_empty().then(|| typed_bytes(tensor, dtype));
        let mut bytes = typed.as_deref().unwrap_or(&tensor.raw_data);
        let len = bytes.len() as u64;
        read_elements(&mut bytes, len, layout, dtype, ByteOrder::Little)
    }

    fn read_external(&self, entries: &[proto::Entry], layout: Layout, dtype: DType) -> Result<Array> {
        let entry = |key| proto::Entry::find(entries, key);
        let number = |key| {
            let parse =
                |text: &str| text.parse::<u64>().map_err(|_| error!(Io, "its {key} `{text}` is no number of bytes"));
            entry(key).map(parse).transpose()
        };
        let needed = (layout.numel() as u64).saturating_mul(dtype.size() as u64);
        let (offset, length) = (number("offset")?.unwrap_or(0), number("length")?.unwrap_or(needed));
        read_file(&self.locate(entry("location").unwrap_or_default())?, |mut file, len| {
            file.seek(SeekFrom::Start(offset.min(len)))?;
            let available = length.min(len.saturating_sub(offset));
            read_elements(&mut file.take(available), available, layout, dtype, ByteOrder::Little)
        })
    }

    /// The path of an external data file, which must lie in the model's folder. If the model is a link, the folder of
    /// its target counts too, as in the cache of a model hub.
    fn locate(&self, location: &str) -> Result<PathBuf> {
        let Some(model) = self.path else { bail!(Io, "it lies in the file `{location}`; read the model with `load`") };
        let outside = || error!(Io, "it lies in `{location}`, which is not a file inside the model's folder");
        let descends =
            Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if location.is_empty() || !descends {
            return Err(outside());
        }
        let (model, real_model) = (std::path::absolute(model)?, model.canonicalize()?);
        let path = model.with_file_name(location);
        let real = path.canonicalize().map_err(|cause| about(path.display())(cause.into()))?;
        let folders = [model.with_file_name("").canonicalize()?, real_model.with_file_name("")];
        if folders.iter().any(|folder| real.starts_with(folder)) { Ok(path) } else { Err(outside()) }
    }
}

/// The elements that are stored as numbers, as little-endian bytes. Narrow types lie in the low bytes of wide ones.
fn typed_bytes(tensor: &proto::Tensor, dtype: DType) -> Vec<u8> {
    fn low_bytes<T: Copy, const N: usize>(values: &[T], bytes: fn(T) -> [u8; N], size: usize) -> Vec<u8> {
        values.iter().flat_map(|&value| bytes(value).into_iter().take(size)).collect()
    }
    match dtype::real(dtype) {
        DType::F32 => low_bytes(&tensor.float_data, f32::to_le_bytes, 4),
        DType::F64 => low_bytes(&tensor.double_data, f64::to_le_bytes, 8),
        DType::I64 => low_bytes(&tensor.int64_data, i64::to_le_bytes, 8),
        DType::U32 | DType::U64 => low_bytes(&tensor.uint64_data, u64::to_le_bytes, dtype.size()),
        _ => low_bytes(&tensor.int32_data, i32::to_le_bytes, dtype.size()),
    }
}

/// All of `tensor` but its elements.
pub(crate) fn header(name: &str, tensor: &Tensor) -> proto::Tensor {
    let dims = tensor.shape().iter().map(|&size| size as i64).collect();
    proto::Tensor { name: name.into(), data_type: code_of(tensor.dtype()), dims, ..Default::default() }
}

pub(crate) fn encode(name: &str, tensor: &Tensor) -> Result<proto::Tensor> {
    let mut encoded = proto::Tensor { raw_data: workspace::with_capacity(byte_len(tensor))?, ..header(name, tensor) };
    write_elements(&mut encoded.raw_data, tensor)?;
    Ok(encoded)
}

pub(crate) fn port_of(info: &proto::ValueInfo) -> Result<Port> {
    let Some(kind) = &info.kind else { return Ok(raw::port(&info.name, None, None)) };
    let Some(kind) = &kind.tensor_type else {
        bail!(DType, "only tensors are supported, not sequences, maps or optionals")
    };
    let size = |dim: &proto::Dimension| match (dim.dim_value.map(usize::try_from), dim.dim_param()) {
        (Some(Ok(size)), _) => Size::Fixed(size),
        // Some exporters give every unknown size one of these names.
        (_, "" | "?" | "None" | "-1") => Size::Any,
        (_, name) => Size::Named(name.into()),
    };
    let dtype = (kind.elem_type != 0).then(|| dtype_of(kind.elem_type.into())).transpose()?;
    Ok(raw::port(&info.name, dtype, kind.shape.as_ref().map(|shape| shape.dim.iter().map(size).collect())))
}

pub(crate) fn info_of(port: &Port) -> Result<proto::ValueInfo> {
    let name = port.name();
    let Some(dtype) = port.dtype() else {
        bail!(Value, "the model's file does not give the type of `{name}`; trace a run of the graph, and save that")
    };
    let dim = |size: &Size| match size {
        Size::Fixed(size) => proto::Dimension { dim_value: Some(*size as i64), dim_param: None },
        Size::Named(name) => proto::Dimension { dim_value: None, dim_param: Some(name.clone()) },
        _ => proto::Dimension::default(),
    };
    let shape = port.shape().map(|sizes| proto::Shape { dim: sizes.iter().map(dim).collect() });
    let tensor_type = Some(proto::TensorType { elem_type: code_of(dtype), shape });
    Ok(proto::ValueInfo::new(name, Some(proto::Type { tensor_type })))
}
