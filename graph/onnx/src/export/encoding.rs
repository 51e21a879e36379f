//! Writing a model's message with the elements of its initializers streamed from the tensors' own memory.

use crate::{LARGEST_MODEL, proto};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use std::io::Write;
use wengert_core::{Result, ensure, workspace};
use wengert_io::raw::{byte_len, write_elements};
use wengert_ops::Tensor;

/// The numbers of the fields `Model::graph`, `Graph::initializer` and `Tensor::raw_data`.
const GRAPH: u32 = 7;
const INITIALIZER: u32 = 5;
const RAW_DATA: u32 = 9;

/// A model's file, as runs of bytes that may each be followed by the elements of a tensor.
pub(super) struct Encoded<'a> {
    pieces: Vec<(Vec<u8>, Option<&'a Tensor>)>,
}

/// The protobuf key and length that go before a field of `len` bytes.
fn field_start(number: u32, len: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut bytes);
    encode_varint(len as u64, &mut bytes);
    bytes
}

fn encode(message: &impl Message) -> Result<Vec<u8>> {
    let mut bytes = workspace::with_capacity(message.encoded_len())?;
    message.encode_raw(&mut bytes);
    Ok(bytes)
}

impl<'a> Encoded<'a> {
    /// Encodes `model` with `initializers`. Each is a header and, unless they are external, its elements.
    pub(super) fn new(
        model: &proto::Model,
        initializers: impl Iterator<Item = (proto::Tensor, Option<&'a Tensor>)>,
    ) -> Result<Self> {
        let mut encoded =
            Self { pieces: Vec::from_iter(model.graph.as_ref().map(encode).transpose()?.map(|it| (it, None))) };
        for (header, values) in initializers {
            let len = values.map_or(0, byte_len);
            let fields =
                [header.encode_to_vec(), values.map_or_else(Vec::new, |_| field_start(RAW_DATA, len))].concat();
            encoded
                .pieces
                .push(([field_start(INITIALIZER, len.saturating_add(fields.len())), fields].concat(), values));
        }
        let proto::Model { ir_version, producer_name, producer_version, opset_import, metadata_props, .. } = model;
        let outside_graph = proto::Model {
            functions: Vec::new(),
            ir_version: *ir_version,
            producer_name: producer_name.clone(),
            producer_version: producer_version.clone(),
            graph: None,
            opset_import: opset_import.clone(),
            metadata_props: metadata_props.clone(),
        };
        encoded.pieces.insert(0, ([outside_graph.encode_to_vec(), field_start(GRAPH, encoded.len())].concat(), None));
        let len = encoded.len();
        ensure!(len <= LARGEST_MODEL, Value, "{len} bytes do not fit in one ONNX file; save with `external_data`");
        Ok(encoded)
    }

    pub(super) fn len(&self) -> usize {
        let lens = self.pieces.iter().flat_map(|(bytes, values)| [bytes.len(), values.map_or(0, byte_len)]);
        lens.fold(0, usize::saturating_add)
    }

    pub(super) fn write(&self, sink: &mut dyn Write) -> Result<()> {
        self.pieces.iter().try_for_each(|(bytes, values)| {
            sink.write_all(bytes)?;
            values.map_or(Ok(()), |values| write_elements(sink, values))
        })
    }
}
