//! Values as JSON.

use crate::call::{Failure, Result};
use crate::value::{FromValue, Value};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};
use wengert::{Complex, DType, Ellipsis, NewAxis, Scalar, Subscript, Tensor, bf16, f16};

/// Defines the conversions of each dtype: its name, its Rust type, and the plain type that its bytes are read as.
macro_rules! dtypes {
    ($($name:literal: $dtype:ident, $type:ty, $plain:ty;)*) => {
        fn dtype_named(name: &str) -> Option<DType> {
            match name {
                $($name => Some(DType::$dtype),)*
                _ => None,
            }
        }

        /// A tensor of little-endian elements in base64.
        pub fn tensor(dtype: DType, shape: &[usize], data: &str) -> Result<Tensor> {
            let bytes = BASE64_STANDARD.decode(data).map_err(|error| Failure::Unsupported(error.to_string()))?;
            match dtype {
                $(DType::$dtype => {
                    let elements = bytes.chunks_exact(dtype.size()).map(bytemuck::pod_read_unaligned::<$plain>);
                    Ok(Tensor::from_vec(elements.collect(), shape)?.to(dtype)?.to(*crate::DEVICE)?)
                })*
                _ => Err(Failure::Unsupported(dtype.to_string())),
            }
        }

        fn encode_tensor(tensor: &Tensor) -> wengert::Result<Json> {
            let (name, data) = match tensor.dtype() {
                $(DType::$dtype => ($name, BASE64_STANDARD.encode(bytemuck::cast_slice::<_, u8>(&tensor.to_vec::<$type>()?))),)*
                _ => ("unknown", String::new()),
            };
            Ok(json!({ "dtype": name, "shape": tensor.shape(), "data": data }))
        }
    };
}

dtypes! {
    "bool": Bool, bool, u8;
    "uint8": U8, u8, u8;
    "uint16": U16, u16, u16;
    "uint32": U32, u32, u32;
    "uint64": U64, u64, u64;
    "int8": I8, i8, i8;
    "int16": I16, i16, i16;
    "int32": I32, i32, i32;
    "int64": I64, i64, i64;
    "float16": F16, f16, f16;
    "bfloat16": BF16, bf16, bf16;
    "float32": F32, f32, f32;
    "float64": F64, f64, f64;
    "complex64": ComplexF32, Complex<f32>, Complex<f32>;
    "complex128": ComplexF64, Complex<f64>, Complex<f64>;
}

pub fn encode(value: &Value) -> Json {
    match value {
        Value::Tensor(tensor) => encode_tensor(tensor).unwrap_or_else(|error| json!({ "error": error.to_string() })),
        Value::List(items) => items.iter().map(encode).collect(),
        Value::Number(Scalar::Bool(flag)) => json!(flag),
        Value::Error(message) => json!({ "error": message }),
        _ => Json::Null,
    }
}

/// An argument. `steps` holds the values of the steps so far.
pub fn decode(arg: &Json, steps: &[Value]) -> Result {
    let unknown = || Failure::Unsupported(format!("the argument {arg}"));
    let float = |part: &Json| f64::from_value(decode(part, steps)?).ok_or_else(unknown);
    let object = match arg {
        Json::Null => return Ok(Value::Null),
        Json::Bool(flag) => return Ok((*flag).into()),
        Json::Number(number) => {
            return number
                .as_i128()
                .map(Scalar::Int)
                .or(number.as_f64().map(Scalar::Float))
                .map(Value::Number)
                .ok_or_else(unknown);
        }
        Json::String(text) => return Ok(Value::Text(text.clone())),
        Json::Array(items) => {
            return items.iter().map(|item| decode(item, steps)).collect::<Result<_>>().map(Value::List);
        }
        Json::Object(object) => object,
    };
    if object.contains_key("ref") {
        return match follow(arg, steps).ok_or_else(unknown)? {
            Value::Error(message) => Err(Failure::Refused(message.clone())),
            value => Ok(value.clone()),
        };
    }
    match object.iter().next().map(|(kind, body)| (kind.as_str(), body)).ok_or_else(unknown)? {
        ("dtype", Json::String(name)) => dtype_named(name).map(Value::DType).ok_or_else(unknown),
        ("float", Json::String(text)) => {
            text.parse().map(|number| Value::Number(Scalar::Float(number))).map_err(|_| unknown())
        }
        ("bytes", Json::String(text)) => BASE64_STANDARD.decode(text).map(Value::Bytes).map_err(|_| unknown()),
        ("complex", parts) => Ok(Value::Number(Complex::new(float(&parts[0])?, float(&parts[1])?).into())),
        ("dict", Json::Object(entries)) => entries
            .iter()
            .map(|(name, item)| Ok((name.clone(), decode(item, steps)?)))
            .collect::<Result<_>>()
            .map(Value::Dict),
        ("function", body) => crate::ops::transforms::Function::new(body, steps).map(Value::Function),
        ("index", Json::Array(parts)) => {
            parts.iter().map(|part| subscript(part, steps)).collect::<Result<_>>().map(Value::Subscripts)
        }
        _ => Err(unknown()),
    }
}

fn follow<'a>(reference: &Json, steps: &'a [Value]) -> Option<&'a Value> {
    let step = steps.get(reference["ref"].as_u64()? as usize)?;
    reference["at"].as_array().into_iter().flatten().try_fold(step, |value, position| match value {
        Value::List(items) => items.get(position.as_u64()? as usize),
        Value::Error(_) => Some(value),
        _ => None,
    })
}

fn subscript(part: &Json, steps: &[Value]) -> Result<Subscript> {
    if let Some(slice) = part.get("slice") {
        let step = slice[2].as_i64().unwrap_or(1);
        return Ok(match (slice[0].as_i64(), slice[1].as_i64()) {
            (Some(start), Some(end)) => Subscript::stepped(start..end, step),
            (Some(start), None) => Subscript::stepped(start.., step),
            (None, Some(end)) => Subscript::stepped(..end, step),
            (None, None) => Subscript::stepped(.., step),
        });
    }
    if part.get("ellipsis").is_some() {
        return Ok(Ellipsis.into());
    }
    match decode(part, steps)? {
        Value::Null => Ok(NewAxis.into()),
        Value::Tensor(tensor) => Ok(tensor.into()),
        Value::Number(Scalar::Bool(flag)) => Ok(Tensor::new(flag).into()),
        other => i64::from_value(other)
            .map(Subscript::from)
            .ok_or_else(|| Failure::Unsupported(format!("the subscript {part}"))),
    }
}
