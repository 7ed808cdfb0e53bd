//! The container of model files: one safetensors file with a version and a checksum.
//!
//! A model is only a serde value here. `docs/formats.md` describes the bytes.

mod frames;
mod migrate;
mod predict;
mod restore;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::HashMap;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use bytes::Bytes;
use rayon::prelude::*;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use frames::FrameStore;
use frames::StoreHeader;

use crate::error::{Error, Result};
use crate::io::disk::{self, Staged};

const VERSION: u64 = 2;
const KEY: &str = "framefold";
/// How every file goes on after the eight bytes that give the length of its header.
const SIGNATURE: &[u8] = br#"{"__metadata__":{"framefold":"#;
const CHECKSUM: &str = "checksum";

/// What is wrong with a file's content, in words that follow its name.
type Parsed<T> = std::result::Result<T, String>;

/// The part of the header that every version will have.
#[derive(Deserialize)]
struct Preamble {
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    kind: String,
    content: serde_json::Value,
    stores: Vec<StoreHeader>,
}

/// A flat little-endian array, in pieces so that frames need not be joined to be written.
struct Tensor {
    name: String,
    dtype: Dtype,
    pieces: Vec<Bytes>,
}

/// The tensors of a file that is being read. Each can be taken once, which bounds what a file can
/// make the reader allocate.
struct Tensors(HashMap<String, (Dtype, Bytes)>);

impl Tensors {
    fn take(&mut self, name: &str) -> Parsed<(Dtype, Bytes)> {
        self.0.remove(name).ok_or_else(|| format!("it lacks the tensor {name:?}"))
    }
}

/// Writes `value` and `stores` atomically. The same arguments give the same bytes.
pub(crate) fn save(path: &Path, kind: &str, value: &impl Serialize, stores: &[&FrameStore]) -> Result<()> {
    let (staged, file) = Staged::file(path)?;
    let mut file = BufWriter::with_capacity(1 << 20, file);
    for piece in encode(kind, value, stores)? {
        file.write_all(&piece).map_err(Error::io(path))?;
    }
    file.flush().map_err(Error::io(path))?;
    drop(file);
    staged.commit()
}

/// The bytes that `save` would write.
pub(crate) fn to_bytes(kind: &str, value: &impl Serialize, stores: &[&FrameStore]) -> Result<Vec<u8>> {
    Ok(encode(kind, value, stores)?.concat())
}

/// Reads what `save` wrote. The frames stay in the mapped file until they are asked for.
pub(crate) fn load<T: DeserializeOwned>(path: &Path, kind: &str) -> Result<(T, Vec<FrameStore>)> {
    decode(disk::contents(path)?, kind, &path.display().to_string())
}

/// Reads what `to_bytes` gave.
pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: Bytes, kind: &str) -> Result<(T, Vec<FrameStore>)> {
    decode(bytes, kind, "the saved data")
}

/// The kind that `path` was saved with, or `None` if it is not a file of this format.
#[cfg(any(test, feature = "cli"))]
pub(crate) fn kind(path: &Path) -> Result<Option<String>> {
    let mut start = [0; 8 + SIGNATURE.len()];
    let signed = path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.ends_with(SIGNATURE);
    if !signed && !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ffm")) {
        return Ok(None);
    }
    Ok(Some(open(&disk::contents(path)?, &path.display().to_string())?.0.kind))
}

fn encode(kind: &str, value: &impl Serialize, stores: &[&FrameStore]) -> Result<Vec<Bytes>> {
    let unsaved = |why: String| Error::Data(format!("the {kind} cannot be saved: {why}"));
    let mut tensors = Vec::new();
    let content = tree::flatten(value, &mut tensors).map_err(unsaved)?;
    let stores = stores.iter().enumerate().map(|(index, store)| store.pack(index, &mut tensors));
    let header =
        Header { version: VERSION, kind: kind.into(), content, stores: stores.collect::<Result<_>>()? };
    // Wider types go first, so that every tensor is aligned.
    tensors.sort_by_key(|tensor| std::cmp::Reverse(tensor.dtype.bitsize()));
    tensors.push(Tensor { name: CHECKSUM.into(), dtype: Dtype::U8, pieces: vec![vec![0; 4].into()] });

    let mut end = 0;
    let describe = |tensor: &Tensor| {
        let size: usize = tensor.pieces.iter().map(Bytes::len).sum();
        end += size;
        let shape = vec![size * 8 / tensor.dtype.bitsize()];
        (tensor.name.clone(), TensorInfo { dtype: tensor.dtype, shape, data_offsets: (end - size, end) })
    };
    let index = tensors.iter().map(describe).collect();
    let header = serde_json::to_string(&header).map_err(|error| unsaved(error.to_string()))?;
    let metadata = Metadata::new(Some([(KEY.into(), header)].into()), index)
        .map_err(|error| unsaved(error.to_string()))?;
    let mut json = serde_json::to_vec(&metadata).map_err(|error| unsaved(error.to_string()))?;
    json.resize(json.len().next_multiple_of(8), b' ');

    let mut pieces = vec![(json.len() as u64).to_le_bytes().to_vec().into(), json.into()];
    pieces.extend(tensors.into_iter().flat_map(|tensor| tensor.pieces));
    pieces.pop();
    pieces.push(checksum(pieces.iter().map(|piece: &Bytes| &piece[..])).to_vec().into());
    Ok(pieces)
}

/// The CRC-32 of the pieces, one after another.
fn checksum<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> [u8; 4] {
    let hash = |piece: &&[u8]| {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(piece);
        hasher
    };
    let join = |mut first: crc32fast::Hasher, second| {
        first.combine(&second);
        first
    };
    let pieces: Vec<_> = pieces.collect();
    let whole = match &pieces[..] {
        [only] => hash(only),
        _ => pieces.par_iter().map(hash).reduce(crc32fast::Hasher::new, join),
    };
    whole.finalize().to_le_bytes()
}

fn damaged(name: &str, why: impl std::fmt::Display) -> Error {
    Error::Data(format!("{name} is damaged or cut short ({why}); copy it again, or fit the model again"))
}

/// Reads the header, and checks that the tensors fill the rest of the file exactly.
fn open(bytes: &Bytes, name: &str) -> Result<(Header, Tensors)> {
    if !bytes.get(8..).is_some_and(|header| header.starts_with(SIGNATURE)) {
        return Err(Error::Data(format!(
            "{name} is not a framefold model file; make one with `framefold fit`"
        )));
    }
    let (length, metadata) = SafeTensors::read_metadata(bytes).map_err(|error| damaged(name, error))?;
    let json = metadata.metadata().as_ref().and_then(|keys| keys.get(KEY)).map_or("", String::as_str);
    let Preamble { version } = serde_json::from_str(json).map_err(|error| damaged(name, error))?;
    if version > VERSION {
        return Err(Error::Data(format!(
            "{name} has format version {version}, and this framefold reads up to {VERSION}; install a newer one"
        )));
    }
    let data = bytes.slice(8 + length..);
    let locate = |(name, info): (String, &TensorInfo)| {
        (name, (info.dtype, data.slice(info.data_offsets.0..info.data_offsets.1)))
    };
    let tensors = Tensors(metadata.tensors().into_iter().map(locate).collect());
    Ok((serde_json::from_str(json).map_err(|error| damaged(name, error))?, tensors))
}

fn decode<T: DeserializeOwned>(bytes: Bytes, kind: &str, name: &str) -> Result<(T, Vec<FrameStore>)> {
    let (mut header, mut tensors) = open(&bytes, name)?;
    let (body, stated) = bytes.split_at(bytes.len() - 4);
    if checksum(body.chunks(1 << 22)) != stated {
        return Err(damaged(name, "its checksum does not match"));
    }
    if header.kind != kind {
        return Err(Error::Data(format!("{name} holds a {}, where a {kind} is needed", header.kind)));
    }
    if header.version == 1 {
        migrate::from_first(&mut header.content);
    }
    let value = restore::restore(&header.content, &mut tensors).map_err(|why| damaged(name, why))?;
    let unpack = |(index, store)| FrameStore::unpack(store, index, &mut tensors, name);
    let stores = header.stores.into_iter().enumerate().map(unpack).collect::<Parsed<_>>();
    Ok((value, stores.map_err(|why| damaged(name, why))?))
}
