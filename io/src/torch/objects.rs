//! What a pickle can build: containers, text, descriptions of tensors, and inert records of all other objects.
//!
//! Objects lie in one list and refer to each other by index. So a value that is used twice is never copied, and neither
//! a cycle nor deep nesting makes dropping them recurse.

use super::pickle::damaged;
use crate::elements::ByteOrder;
use crate::float8::Float8;
use crate::numpy;
use std::borrow::Cow;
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
    /// Data that no tensor depends on: a float or a very large integer.
    Other,
}

pub(super) enum Object {
    Text(Rc<str>),
    Bytes(Vec<u8>),
    /// Bytes as protocol 2 spells them: the characters of this text.
    Latin1(Value),
    /// A list, a tuple or a set.
    List(Vec<Value>),
    /// Keys with their values.
    Dict(Vec<[Value; 2]>),
    Storage(Box<Storage>),
    Tensor(Box<View>),
    Instance(Box<Instance>),
    /// A NumPy dtype that a tensor can have.
    NumpyDType(DType, ByteOrder),
}

/// What an unknown class or function was given. It is never run.
pub(super) struct Instance {
    class: Global,
    pub arguments: Value,
    /// Its attributes, or whatever its `__getstate__` gave.
    pub state: Value,
    /// Its items if it is a sequence, and its keys and values if it is a mapping.
    pub items: Vec<Value>,
    pub pairs: Vec<[Value; 2]>,
}

/// The elements that tensors view.
#[derive(Clone)]
pub(super) struct Storage {
    pub key: Rc<str>,
    pub dtype: DType,
    pub bytes: usize,
    /// Where the elements lie in the pickle, for a NumPy array. Those of a tensor lie elsewhere in the file.
    pub inline: Option<(Value, ByteOrder)>,
}

/// A tensor, as a view that lies within its storage.
pub(super) struct View {
    pub storage: Storage,
    pub layout: Layout,
    pub conjugated: bool,
    pub negated: bool,
    /// The format of the elements, if the storage has them as bytes.
    pub float8: Option<Float8>,
}

/// What a class or function that the file names means here.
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
    /// Wraps its first argument. Here the call just returns that argument, or an empty list if there is none.
    Wrapper,
    Dict,
    Float8(Float8),
    /// Makes bytes from text.
    Encode,
    NumpyDType,
    /// Makes an array that its state then fills.
    NumpyArray,
    /// Makes an array from bytes, in protocol 5.
    NumpyBuffer,
    Unknown,
}

impl Global {
    pub fn named(module: &str, name: &str) -> Result<Self> {
        let dtype = DTYPES.iter().find(|(_, dtype, storage)| *dtype == name || *storage == Some(name));
        let element = dtype.map(|&(dtype, ..)| Self::DType(dtype)).or_else(|| Float8::named(name).map(Self::Float8));
        if let ("torch", Some(element)) = (module, element) {
            return Ok(element);
        }
        Ok(match (module, name) {
            ("torch.storage", "UntypedStorage") => Self::DType(DType::U8),
            ("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => Self::Tensor { takes_dtype: false },
            ("torch._utils", "_rebuild_tensor_v3") => Self::Tensor { takes_dtype: true },
            ("torch._tensor", "_rebuild_from_type_v2") => Self::TensorWithState,
            ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state")
            | ("torch", "Size")
            | ("builtins" | "__builtin__", "set" | "frozenset" | "bytes" | "bytearray")
            | ("collections", "Counter") => Self::Wrapper,
            ("collections", "OrderedDict") => Self::Dict,
            ("_codecs", "encode") => Self::Encode,
            ("numpy", "dtype") => Self::NumpyDType,
            ("numpy.core.multiarray" | "numpy._core.multiarray", "_reconstruct") => Self::NumpyArray,
            ("numpy.core.numeric" | "numpy._core.numeric", "_frombuffer") => Self::NumpyBuffer,
            // Passing over these would lose tensors.
            _ if module.starts_with("torch._") && name.starts_with("_rebuild") || name == "_load_from_bytes" => bail!(
                Io,
                "the file has a tensor from `{:.200}`, and only dense tensors with data are read; in Python, convert \
                 it with `to_dense()` or `dequantize()`, or leave it out",
                format!("{module}.{name}").escape_debug().to_string()
            ),
            _ => Self::Unknown,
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

    /// Every object, by its index.
    pub fn all(&self) -> &[Object] {
        &self.all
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
        let (dtype, key, len, part) = match *self.items(id)? {
            [_, Value::Global(Global::DType(dtype)), key, _device, len, ref part @ ..] => (dtype, key, len, part),
            // The legacy format names the class of a module together with its source code.
            [_, class @ Value::Global(Global::Unknown), _file, _source] => return Ok(class),
            _ => {
                return Err(damaged(
                    "a persistent id is not that of a storage in a known dtype, such as a quantised one",
                ));
            }
        };
        ensure!(
            matches!(part, [] | [Value::None]),
            Io,
            "the file has views of storages, from before PyTorch 0.4; load and save it again with PyTorch"
        );
        let bytes = count::<usize>(len)?.checked_mul(dtype.size()).ok_or_else(|| damaged("a storage is too large"))?;
        let storage = Storage { key: self.key(key)?, dtype, bytes, inline: None };
        self.storages.insert(storage.key.clone(), storage.clone());
        Ok(self.add(Object::Storage(storage.into())))
    }

    /// What Python would get from calling `function`, as far as it holds tensors.
    pub fn call(&mut self, function: Value, arguments: Value) -> Result<Value> {
        let function = match (function, self.get(function)) {
            (Value::Global(function), _) => function,
            (_, Some(Object::Instance(_))) => Global::Unknown,
            _ => return Err(damaged("it calls what is not a function")),
        };
        let items = self.items(arguments)?;
        let of_numbers = match (function, items) {
            (Global::NumpyDType, &[code, ..]) => {
                let dtype = self.text(code).ok().and_then(|it| numpy::dtype_of(it));
                dtype.map(|dtype| Object::NumpyDType(dtype, ByteOrder::NATIVE))
            }
            (Global::NumpyBuffer, &[data, dtype, shape, order, ..]) => {
                self.array(data, dtype, shape, self.is_fortran(order)?)?.map(|view| Object::Tensor(view.into()))
            }
            _ => None,
        };
        if let Some(object) = of_numbers {
            return Ok(self.add(object));
        }
        let object = match (function, items) {
            (Global::Wrapper, &[inner, ..]) => return Ok(inner),
            (Global::Wrapper, []) => Object::List(Vec::new()),
            (Global::Encode, &[text, _encoding]) => self.text(text).map(|_| Object::Latin1(text))?,
            (Global::Unknown | Global::NumpyDType | Global::NumpyArray | Global::NumpyBuffer, _) => {
                let (items, pairs) = Default::default();
                Object::Instance(Instance { class: function, arguments, state: Value::None, items, pairs }.into())
            }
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

    /// Gives `object` its `state`, as far as that holds tensors.
    pub fn build(&mut self, object: Value, state: Value) -> Result<()> {
        let built = match (self.get(object), self.items(state).unwrap_or_default()) {
            (Some(&Object::NumpyDType(dtype, _)), &[_version, order, ..]) => {
                Some(Object::NumpyDType(dtype, numpy::byte_order(self.text(order)?)))
            }
            (Some(Object::Instance(instance)), &[_version, shape, dtype, Value::Bool(fortran), data])
                if matches!(instance.class, Global::NumpyArray) =>
            {
                self.array(data, dtype, shape, fortran)?.map(|view| Object::Tensor(view.into()))
            }
            _ => None,
        };
        match (self.get_mut(object), built) {
            (Some(object), Some(built)) => *object = built,
            (Some(Object::Instance(instance)), None) => instance.state = state,
            // The attributes of a dict, such as the `_metadata` of a state dict, are not its entries.
            (Some(Object::Dict(_)), None) => {}
            _ => return Err(damaged("it sets the state of what has none")),
        }
        Ok(())
    }

    fn is_fortran(&self, order: Value) -> Result<bool> {
        match &**self.text(order)? {
            "C" => Ok(false),
            "F" => Ok(true),
            _ => bail!(Io, "a NumPy array is in neither C nor Fortran order; save a `copy()` of it"),
        }
    }

    /// The view of a NumPy array, or `None` if its elements are not numbers.
    fn array(&self, data: Value, dtype: Value, shape: Value, fortran_order: bool) -> Result<Option<View>> {
        let Some(&Object::NumpyDType(dtype, order)) = self.get(dtype) else { return Ok(None) };
        let layout = numpy::layout(&self.counts(shape)?, fortran_order)?;
        let bytes = layout.numel().checked_mul(dtype.size()).ok_or_else(|| damaged("an array is too large"))?;
        // Arrays over the same bytes share a key, so that those are copied once.
        let source = if let Some(&Object::Latin1(text)) = self.get(data) { text } else { data };
        let Value::Object(index) = source else { return Err(damaged("an array has no elements")) };
        // Python shares strings of up to one byte between arrays that have nothing to do with each other.
        let key = if bytes <= 1 { format!("short array {}", self.all.len()) } else { format!("array {index}") };
        let storage = Storage { key: key.into(), dtype, bytes, inline: Some((data, order)) };
        Ok(Some(View { storage, layout, conjugated: false, negated: false, float8: None }))
    }

    /// The elements of a NumPy array.
    pub fn bytes(&self, value: Value) -> Result<Cow<'_, [u8]>> {
        let latin1 = |text: &str| text.chars().map(u8::try_from).collect::<Result<_, _>>().ok().map(Cow::Owned);
        let bytes = match self.get(value) {
            Some(Object::Bytes(bytes)) => Some(bytes.into()),
            Some(&Object::Latin1(text)) => latin1(self.text(text)?),
            // Python 2 has one type for text and bytes, and Python 3 spells no bytes as a call with no argument.
            Some(Object::Text(text)) => Some(text.as_bytes().into()),
            Some(Object::List(items)) if items.is_empty() => Some(Cow::default()),
            _ => None,
        };
        bytes.ok_or_else(|| damaged("the elements of an array are not bytes"))
    }

    fn tensor(&self, arguments: &[Value], takes_dtype: bool) -> Result<View> {
        let wrong = || damaged("a tensor has the wrong arguments");
        let &[storage, offset, shape, strides, ref rest @ ..] = arguments else { return Err(wrong()) };
        let Some(Object::Storage(storage)) = self.get(storage) else { return Err(wrong()) };
        // `requires_grad` and the hooks come first.
        let (dtype, float8, flags) = match (takes_dtype, rest.get(2..).unwrap_or_default()) {
            (true, [Value::Global(Global::DType(dtype)), flags @ ..]) => (*dtype, None, flags.first()),
            (true, [Value::Global(Global::Float8(format)), flags @ ..]) => (DType::U8, Some(*format), flags.first()),
            (true, _) => return Err(wrong()),
            (false, flags) => (storage.dtype, None, flags.first()),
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
        Ok(View { storage, layout, conjugated: is_set("conj"), negated: is_set("neg"), float8 })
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
