//! Splits a serde value into JSON and tensors.
//!
//! The tree in between is CBOR's, because JSON's has no place for NaN or infinity.

use bytemuck::Pod;
use ciborium::Value;
use safetensors::Dtype;
use serde::Serialize;

use serde_json::{Value as Json, json};

use super::{Parsed, Tensor};

/// Shorter arrays stay in the JSON, where people can read them.
const SHORTEST_TENSOR: usize = 16;
pub(super) const TENSOR: &str = "$tensor";
pub(super) const FLOAT: &str = "$float";

const _: () = assert!(cfg!(target_endian = "little"), "tensors and frames are stored as they lie in memory");

/// The JSON of `value`, with its long arrays of numbers moved to `tensors` and named by their path.
pub(super) fn flatten(value: &impl Serialize, tensors: &mut Vec<Tensor>) -> Parsed<Json> {
    to_json(Value::serialized(value).map_err(|error| error.to_string())?, "content", tensors)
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
