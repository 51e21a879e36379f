//! The messages of `onnx.proto`, as far as Wengert reads or writes them. They are no part of the public API.
//!
//! They are written out, so that the build needs no `protoc`. Subgraphs stay bytes, so decoding never recurses.

#![allow(missing_docs, reason = "the format's specification has them")]

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<Opset>,
    #[prost(message, repeated, tag = "14")]
    pub metadata_props: Vec<Entry>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<Function>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub output: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub opset_import: Vec<Opset>,
    #[prost(string, tag = "10")]
    pub domain: String,
    /// The attributes that have defaults.
    #[prost(message, repeated, tag = "11")]
    pub attribute_proto: Vec<Attribute>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Opset {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "13")]
    pub value_info: Vec<ValueInfo>,
    #[prost(bytes = "vec", repeated, tag = "15")]
    pub sparse_initializer: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "16")]
    pub metadata_props: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
    #[prost(message, repeated, tag = "9")]
    pub metadata_props: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub f: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub i: Option<i64>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub s: Option<Vec<u8>>,
    #[prost(message, optional, boxed, tag = "5")]
    pub t: Option<Box<Tensor>>,
    /// An encoded [`Graph`].
    #[prost(bytes = "vec", optional, tag = "6")]
    pub g: Option<Vec<u8>>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "9")]
    pub strings: Vec<Vec<u8>>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
    /// In a function, the attribute of the call that gives this one its value.
    #[prost(string, tag = "21")]
    pub ref_attr_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "vec", tag = "9")]
    pub raw_data: Vec<u8>,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Entry>,
    /// An enum of two values, which lies on the wire as a `bool` does.
    #[prost(bool, tag = "14")]
    pub is_external: bool,
    #[prost(message, repeated, tag = "16")]
    pub metadata_props: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub kind: Option<Type>,
    #[prost(message, repeated, tag = "4")]
    pub metadata_props: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Type {
    #[prost(message, optional, tag = "1")]
    pub tensor_type: Option<TensorType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub elem_type: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<Dimension>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub dim_value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub dim_param: Option<String>,
}

/// What an [`Attribute`] can hold.
pub trait Value: Sized {
    /// Its number in `AttributeType`, and its name.
    const KIND: (i32, &str);

    fn read(attribute: &Attribute) -> Self;
    fn write(self, attribute: &mut Attribute);
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

macro_rules! values {
    ($($type:ty: $code:literal $name:literal, $field:ident, |$stored:ident| $read:expr, |$value:ident| $write:expr;)*) => {$(
        impl Value for $type {
            const KIND: (i32, &str) = ($code, $name);

            fn read(Attribute { $field: $stored, .. }: &Attribute) -> Self {
                $read
            }

            fn write(self, attribute: &mut Attribute) {
                let $value = self;
                attribute.$field = $write;
            }
        }
    )*};
}

values! {
    f64: 1 "a float", f, |f| f.unwrap_or(0.0).into(), |f| Some(f as f32);
    i64: 2 "an integer", i, |i| i.unwrap_or(0), |i| Some(i);
    bool: 2 "an integer", i, |i| i.unwrap_or(0) != 0, |flag| Some(flag.into());
    String: 3 "a string", s, |s| text(s.as_deref().unwrap_or_default()), |s| Some(s.into());
    Tensor: 4 "a tensor", t, |t| t.as_deref().cloned().unwrap_or_default(), |t| Some(Box::new(t));
    Vec<u8>: 5 "a graph", g, |g| g.clone().unwrap_or_default(), |g| Some(g);
    Vec<f32>: 6 "a list of floats", floats, |floats| floats.clone(), |floats| floats;
    Vec<i64>: 7 "a list of integers", ints, |ints| ints.clone(), |ints| ints;
    Vec<String>: 8 "a list of strings", strings, |all| all.iter().map(|s| text(s)).collect(),
        |all| all.into_iter().map(Vec::from).collect();
}

impl Entry {
    pub fn new(key: &str, value: impl Into<String>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }

    /// The value of `key` among `entries`.
    pub fn find<'a>(entries: &'a [Self], key: &str) -> Option<&'a str> {
        entries.iter().find(|entry| entry.key == key).map(Self::value)
    }
}

impl ValueInfo {
    pub fn new(name: &str, kind: Option<Type>) -> Self {
        Self { name: name.into(), kind, metadata_props: Vec::new() }
    }
}

impl Attribute {
    pub fn new<V: Value>(name: &str, value: V) -> Self {
        let mut attribute = Self { name: name.into(), kind: V::KIND.0, ..Self::default() };
        value.write(&mut attribute);
        attribute
    }
}

impl Node {
    /// How errors refer to it.
    pub(crate) fn title(&self) -> String {
        match self.output.iter().find(|output| !output.is_empty()) {
            Some(output) if self.name.is_empty() => format!("the {} node that makes `{output}`", self.op_type),
            _ => format!("the {} node `{}`", self.op_type, self.name),
        }
    }
}
