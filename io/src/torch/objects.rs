//! What a pickle can build: containers, text, and descriptions of tensors.
//!
//! Objects lie in one list and refer to each other by index. So a value that is used twice is never copied, and neither
//! a cycle nor deep nesting makes dropping them recurse.

use super::pickle::damaged;
use std::collections::HashMap;
use std::rc::Rc;
use wengert_core::shape::MAX_RANK;
use wengert_core::{DType, Layout, Result, bail, ensure};

/// The longest storage key. PyTorch's keys are short numbers, and a long key would be hashed again at each use.
const MAX_KEY_BYTES: usize = 64;

/// Each dtype's name in `torch`, and that of its storage class if it has one.
const DTYPES: [(DType, &str, Option<&str>); 15] = [
    (DType::Bool, "bool", Some("BoolStorage")),
    (DType::U8, "uint8", Some("ByteStorage")),
    (DType::U16, "uint16", None),
    (DType::U32, "uint32", None),
    (DType::U64, "uint64", None),
    (DType::I8, "int8", Some("CharStorage")),
    (DType::I16, "int16", Some("ShortStorage")),
    (DType::I32, "int32", Some("IntStorage")),
    (DType::I64, "int64", Some("LongStorage")),
    (DType::F16, "float16", Some("HalfStorage")),
    (DType::BF16, "bfloat16", Some("BFloat16Storage")),
    (DType::F32, "float32", Some("FloatStorage")),
    (DType::F64, "float64", Some("DoubleStorage")),
    (DType::ComplexF32, "complex64", Some("ComplexFloatStorage")),
    (DType::ComplexF64, "complex128", Some("ComplexDoubleStorage")),
];

#[derive(Clone, Copy)]
pub(super) enum Value {
    None,
    Bool(bool),
    Int(i64),
    Global(Global),
    /// An index into [`Objects`].
    Object(usize),
    /// Data that no tensor depends on: a float, bytes, a set, a device.
    Other,
}

pub(super) enum Object {
    Text(Rc<str>),
    /// A list or a tuple.
    List(Vec<Value>),
    /// Keys with their values.
    Dict(Vec<[Value; 2]>),
    Storage(Box<Storage>),
    Tensor(Box<View>),
}

/// Elements that lie elsewhere in the file.
#[derive(Clone)]
pub(super) struct Storage {
    pub key: Rc<str>,
    pub dtype: DType,
    pub bytes: usize,
}

/// A tensor, as a view that lies within its storage.
pub(super) struct View {
    pub storage: Storage,
    pub layout: Layout,
    pub conjugated: bool,
    pub negated: bool,
}

/// The classes and functions that a file may name.
#[derive(Clone, Copy)]
pub(super) enum Global {
    /// A dtype, or the storage class of one.
    DType(DType),
    /// Makes a tensor from its storage, offset, shape and strides. The newest form also takes a dtype.
    Tensor {
        takes_dtype: bool,
    },
    /// Makes a tensor with attributes, by calling another of these.
    TensorWithState,
    /// Wraps its first argument. Here the call just returns that argument.
    Wrapper,
    Dict,
    /// Makes a value that is ignored.
    Other,
}

impl Global {
    pub fn named(module: &str, name: &str) -> Result<Self> {
        let dtype = DTYPES.iter().find(|(_, dtype, storage)| *dtype == name || *storage == Some(name));
        Ok(match (module, name) {
            ("torch", _) if let Some(&(dtype, ..)) = dtype => Self::DType(dtype),
            ("torch.storage", "UntypedStorage") => Self::DType(DType::U8),
            ("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => Self::Tensor { takes_dtype: false },
            ("torch._utils", "_rebuild_tensor_v3") => Self::Tensor { takes_dtype: true },
            ("torch._tensor", "_rebuild_from_type_v2") => Self::TensorWithState,
            ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state")
            | ("torch", "Size")
            | ("collections", "Counter") => Self::Wrapper,
            ("collections", "OrderedDict") => Self::Dict,
            ("torch", "Tensor" | "device")
            | ("_codecs", "encode")
            | ("builtins" | "__builtin__", "set" | "frozenset" | "bytes" | "bytearray" | "complex") => Self::Other,
            _ => bail!(
                Io,
                "the file names `{:.200}`, and only dense tensors and plain data are read, since anything else could \
                 run code; in Python, save the `state_dict()` or the tensors alone",
                format!("{module}.{name}").escape_debug().to_string()
            ),
        })
    }
}

#[derive(Default)]
pub(super) struct Objects {
    all: Vec<Object>,
    /// Every storage that was named, by its key.
    pub storages: HashMap<Rc<str>, Storage>,
    /// The number of items that calls have copied. They count toward the instruction limit.
    pub copied: u64,
}

impl Objects {
    pub fn add(&mut self, object: Object) -> Value {
        self.all.push(object);
        Value::Object(self.all.len() - 1)
    }

    pub fn get(&self, value: Value) -> Option<&Object> {
        if let Value::Object(index) = value { self.all.get(index) } else { None }
    }

    pub fn get_mut(&mut self, value: Value) -> Option<&mut Object> {
        if let Value::Object(index) = value { self.all.get_mut(index) } else { None }
    }

    pub fn view(&self, value: Value) -> Option<&View> {
        if let Some(Object::Tensor(view)) = self.get(value) { Some(view) } else { None }
    }

    pub fn text(&self, value: Value) -> Result<&Rc<str>> {
        if let Some(Object::Text(text)) = self.get(value) { Ok(text) } else { Err(damaged("text was expected")) }
    }

    pub fn items(&self, value: Value) -> Result<&[Value]> {
        if let Some(Object::List(items)) = self.get(value) { Ok(items) } else { Err(damaged("a list was expected")) }
    }

    /// The key of a storage.
    pub fn key(&self, value: Value) -> Result<Rc<str>> {
        let key = self.text(value)?;
        if key.len() <= MAX_KEY_BYTES { Ok(key.clone()) } else { Err(damaged("the key of a storage is too long")) }
    }

    /// The storage that a persistent id stands for.
    pub fn storage(&mut self, id: Value) -> Result<Value> {
        let &[_, Value::Global(Global::DType(dtype)), key, _device, len, ref part @ ..] = self.items(id)? else {
            return Err(damaged("a persistent id is not that of a storage"));
        };
        ensure!(
            matches!(part, [] | [Value::None]),
            Io,
            "the file has views of storages, from before PyTorch 0.4; load and save it again with PyTorch"
        );
        let bytes = count::<usize>(len)?.checked_mul(dtype.size()).ok_or_else(|| damaged("a storage is too large"))?;
        let storage = Storage { key: self.key(key)?, dtype, bytes };
        self.storages.insert(storage.key.clone(), storage.clone());
        Ok(self.add(Object::Storage(storage.into())))
    }

    /// What Python would get from calling `function`, as far as it holds tensors.
    pub fn call(&mut self, function: Value, arguments: Value) -> Result<Value> {
        let Value::Global(function) = function else { return Err(damaged("it calls what is not a function")) };
        let object = match (function, self.items(arguments)?) {
            (Global::Other, _) => return Ok(Value::Other),
            (Global::Wrapper, &[inner, ..]) => return Ok(inner),
            (Global::TensorWithState, &[inner @ Value::Global(Global::Tensor { .. }), _class, arguments, _state]) => {
                return self.call(inner, arguments);
            }
            (Global::Tensor { takes_dtype }, arguments) => Object::Tensor(self.tensor(arguments, takes_dtype)?.into()),
            (Global::Dict, []) => Object::Dict(Vec::new()),
            // Python 2 passes the items as a list of pairs.
            (Global::Dict, &[pairs]) => {
                let pair = |&pair| self.items(pair)?.try_into().map_err(|_| damaged("a pair was expected"));
                let pairs: Vec<_> = self.items(pairs)?.iter().map(pair).collect::<Result<_>>()?;
                self.copied += pairs.len() as u64;
                Object::Dict(pairs)
            }
            _ => return Err(damaged("a call has the wrong arguments")),
        };
        Ok(self.add(object))
    }

    fn tensor(&self, arguments: &[Value], takes_dtype: bool) -> Result<View> {
        let wrong = || damaged("a tensor has the wrong arguments");
        let &[storage, offset, shape, strides, ref rest @ ..] = arguments else { return Err(wrong()) };
        let Some(Object::Storage(storage)) = self.get(storage) else { return Err(wrong()) };
        // `requires_grad` and the hooks come first.
        let (dtype, flags) = match (takes_dtype, rest.get(2..).unwrap_or_default()) {
            (true, [Value::Global(Global::DType(dtype)), flags @ ..]) => (*dtype, flags.first()),
            (true, _) => return Err(wrong()),
            (false, flags) => (storage.dtype, flags.first()),
        };
        let layout = Layout::strided(&self.counts(shape)?, &self.counts(strides)?, count(offset)?)?;
        let len = storage.bytes / dtype.size();
        ensure!(
            layout.span().end <= len,
            Io,
            "shape {:?} with strides {:?} and offset {} reaches past the {len} elements of its storage",
            layout.shape(),
            layout.strides(),
            layout.offset()
        );
        let is_set = |flag: &str| match flags.and_then(|&flags| self.get(flags)) {
            // There are only two flags. Searching further would let a file cause unbounded work at no cost to itself.
            Some(Object::Dict(flags)) => flags.iter().take(2).any(|&[name, value]| {
                matches!(value, Value::Bool(true)) && self.text(name).is_ok_and(|name| **name == *flag)
            }),
            _ => false,
        };
        let storage = Storage { dtype, ..Storage::clone(storage) };
        Ok(View { storage, layout, conjugated: is_set("conj"), negated: is_set("neg") })
    }

    /// One count for each dim.
    fn counts<T: TryFrom<i64>>(&self, list: Value) -> Result<Vec<T>> {
        let items = self.items(list)?;
        ensure!(items.len() <= MAX_RANK, Io, "a tensor has at most {MAX_RANK} dims, not {}", items.len());
        items.iter().copied().map(count).collect()
    }
}

fn count<T: TryFrom<i64>>(value: Value) -> Result<T> {
    let count = if let Value::Int(count @ 0..) = value { count.try_into().ok() } else { None };
    count.ok_or_else(|| damaged("a size, stride or offset is negative, too large or not a number"))
}
