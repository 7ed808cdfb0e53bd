//! Splits a serde value into JSON and tensors, and puts it together again.
//!
//! The tree in between is CBOR's, because JSON's has no place for NaN or infinity.

use bytemuck::Pod;
use ciborium::Value;
use safetensors::Dtype;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::{Parsed, Tensor, Tensors};

/// Shorter arrays stay in the JSON, where people can read them.
const SHORTEST_TENSOR: usize = 16;
const TENSOR: &str = "$tensor";
const FLOAT: &str = "$float";

const _: () = assert!(cfg!(target_endian = "little"), "tensors and frames are stored as they lie in memory");

/// The JSON of `value`, with its long arrays of numbers moved to `tensors` and named by their path.
pub(super) fn flatten(value: &impl Serialize, tensors: &mut Vec<Tensor>) -> Parsed<Json> {
    to_json(Value::serialized(value).map_err(|error| error.to_string())?, "content", tensors)
}

/// The inverse of `flatten`.
pub(super) fn restore<T: DeserializeOwned>(json: Json, tensors: &mut Tensors) -> Parsed<T> {
    from_json(json, tensors)?.deserialized().map_err(|ciborium::value::Error::Custom(why)| why)
}

fn to_json(value: Value, path: &str, tensors: &mut Vec<Tensor>) -> Parsed<Json> {
    Ok(match value {
        Value::Float(number) if !number.is_finite() => json!({ FLOAT: number.to_string() }),
        Value::Array(items) => match as_tensor(&items) {
            Some((dtype, bytes)) => {
                tensors.push(Tensor { name: path.into(), dtype, pieces: vec![bytes.into()] });
                json!({ TENSOR: path })
            }
            None => {
                let item = |(index, item)| to_json(item, &format!("{path}.{index}"), tensors);
                Json::Array(items.into_iter().enumerate().map(item).collect::<Parsed<_>>()?)
            }
        },
        Value::Map(entries) => {
            let entry = |(key, item): (Value, Value)| match key.into_text() {
                Ok(key) if !key.starts_with('$') && !key.contains('.') => {
                    to_json(item, &format!("{path}.{key}"), tensors).map(|item| (key, item))
                }
                _ => Err(format!("the keys of {path} are not field names")),
            };
            Json::Object(entries.into_iter().map(entry).collect::<Parsed<_>>()?)
        }
        plain => serde_json::to_value(plain).map_err(|error| error.to_string())?,
    })
}

/// The items in the narrowest type that loses nothing, if they are many numbers of one kind.
fn as_tensor(items: &[Value]) -> Option<(Dtype, Vec<u8>)> {
    fn pack<T: Pod>(
        items: &[Value],
        dtype: Dtype,
        exact: impl Fn(&Value) -> Option<T>,
    ) -> Option<(Dtype, Vec<u8>)> {
        let numbers: Vec<T> = items.iter().map(exact).collect::<Option<_>>()?;
        Some((dtype, bytemuck::cast_slice(&numbers).to_vec()))
    }
    fn whole<T: TryFrom<ciborium::value::Integer>>(item: &Value) -> Option<T> {
        item.as_integer()?.try_into().ok()
    }
    let single =
        |item: &Value| item.as_float().filter(|&x| x.is_nan() || f64::from(x as f32) == x).map(|x| x as f32);
    if items.len() < SHORTEST_TENSOR {
        return None;
    }
    pack(items, Dtype::F32, single)
        .or_else(|| pack(items, Dtype::F64, Value::as_float))
        .or_else(|| pack(items, Dtype::U8, whole::<u8>))
        .or_else(|| pack(items, Dtype::U32, whole::<u32>))
        .or_else(|| pack(items, Dtype::I64, whole::<i64>))
        .or_else(|| pack(items, Dtype::BOOL, |item| item.as_bool().map(u8::from)))
}

fn from_json(json: Json, tensors: &mut Tensors) -> Parsed<Value> {
    Ok(match json {
        Json::Array(items) => {
            Value::Array(items.into_iter().map(|item| from_json(item, tensors)).collect::<Parsed<_>>()?)
        }
        Json::Object(entries) => match (entries.get(TENSOR), entries.get(FLOAT)) {
            (Some(Json::String(name)), _) => from_tensor(name, tensors)?,
            (_, Some(Json::String(text))) => {
                Value::Float(text.parse().map_err(|_| format!("{text:?} is not a number"))?)
            }
            _ => {
                let entry = |(key, item)| Ok((Value::Text(key), from_json(item, tensors)?));
                Value::Map(entries.into_iter().map(entry).collect::<Parsed<_>>()?)
            }
        },
        plain => Value::serialized(&plain).map_err(|error| error.to_string())?,
    })
}

fn from_tensor(name: &str, tensors: &mut Tensors) -> Parsed<Value> {
    fn unpack<T: Pod + Into<Value>>(bytes: &[u8]) -> Vec<Value> {
        bytes
            .chunks_exact(size_of::<T>())
            .map(|item| bytemuck::pod_read_unaligned::<T>(item).into())
            .collect()
    }
    let (dtype, bytes) = tensors.take(name)?;
    Ok(Value::Array(match dtype {
        Dtype::F32 => unpack::<f32>(&bytes),
        Dtype::F64 => unpack::<f64>(&bytes),
        Dtype::U8 => unpack::<u8>(&bytes),
        Dtype::U32 => unpack::<u32>(&bytes),
        Dtype::I64 => unpack::<i64>(&bytes),
        Dtype::BOOL => bytes.iter().map(|&byte| Value::Bool(byte != 0)).collect(),
        other => return Err(format!("the tensor {name:?} has the type {other}")),
    }))
}
