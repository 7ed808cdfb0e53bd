//! Reads a serde value from the JSON and tensors that `tree` split it into.

use bytemuck::Pod;
use safetensors::Dtype;
use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Value as Json};

use super::tree::{FLOAT, TENSOR};
use super::{Parsed, Tensors};

/// The inverse of [`flatten`](super::tree::flatten).
pub(super) fn restore<T: DeserializeOwned>(json: &Json, tensors: &mut Tensors) -> Parsed<T> {
    T::deserialize(Node { json, tensors }).map_err(|error| error.to_string())
}

/// A part of the JSON, in which each mention of a tensor stands for its numbers.
struct Node<'de, 't> {
    json: &'de Json,
    tensors: &'t mut Tensors,
}

/// What is left of an array's items.
struct Items<'de, 't>(std::slice::Iter<'de, Json>, &'t mut Tensors);

/// What is left of an object's fields, and the value of the key that was read last.
struct Fields<'de, 't>(serde_json::map::Iter<'de>, &'de Json, &'t mut Tensors);

impl<'de> SeqAccess<'de> for Items<'de, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|json| seed.deserialize(Node { json, tensors: self.1 })).transpose()
    }
}

impl<'de> MapAccess<'de> for Fields<'de, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.0.next() else { return Ok(None) };
        self.1 = value;
        seed.deserialize(key.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(Node { json: self.1, tensors: self.2 })
    }
}

fn visit_tensor<'de, V: Visitor<'de>>(
    name: &str,
    tensors: &mut Tensors,
    visitor: V,
) -> Result<V::Value, Error> {
    fn numbers<T: Pod>(bytes: &[u8]) -> SeqDeserializer<impl Iterator<Item = T>, Error> {
        SeqDeserializer::new(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned))
    }
    let (dtype, bytes) = tensors.take(name).map_err(Error::custom)?;
    match dtype {
        Dtype::F32 => numbers::<f32>(&bytes).deserialize_any(visitor),
        Dtype::F64 => numbers::<f64>(&bytes).deserialize_any(visitor),
        Dtype::U8 => numbers::<u8>(&bytes).deserialize_any(visitor),
        Dtype::U32 => numbers::<u32>(&bytes).deserialize_any(visitor),
        Dtype::I64 => numbers::<i64>(&bytes).deserialize_any(visitor),
        Dtype::BOOL => SeqDeserializer::new(bytes.iter().map(|&byte| byte != 0)).deserialize_any(visitor),
        other => Err(Error::custom(format!("the tensor {name:?} has the type {other}"))),
    }
}

impl<'de> Deserializer<'de> for Node<'de, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.json {
            Json::Array(items) => visitor.visit_seq(Items(items.iter(), self.tensors)),
            Json::Object(fields) => match (fields.get(TENSOR), fields.get(FLOAT)) {
                (Some(Json::String(name)), _) => visit_tensor(name, self.tensors, visitor),
                (_, Some(Json::String(text))) => visitor.visit_f64(text.parse().map_err(Error::custom)?),
                _ => visitor.visit_map(Fields(fields.iter(), self.json, self.tensors)),
            },
            plain => plain.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.json.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.json {
            Json::Object(fields) => {
                visitor.visit_enum(MapAccessDeserializer::new(Fields(fields.iter(), self.json, self.tensors)))
            }
            plain => plain.deserialize_enum(name, variants, visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq
        tuple tuple_struct map struct identifier ignored_any
    }
}
