//! The training frames that a model keeps: shared while in memory, compressed once saved.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use rayon::prelude::*;
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::predict::Layout;
use super::{Parsed, Tensor, Tensors, damaged};
use crate::error::{Error, Result};
use crate::linalg::evenly_spaced;
use crate::sequence::{Depth, Sequence, Values, with_depth};

/// Small frames are compressed in blocks of about this many bytes; larger ones, one by one.
const BLOCK_BYTES: usize = 1 << 16;
/// Pictures that are predicted go in blocks of this many, of which the first has no frame before it.
const PREDICTED_FRAMES: usize = 8;
/// They are predicted if zstd alone leaves more than this share of them, as it does of all but drawings.
const PLAIN_SHARE: f64 = 0.2;
const LARGEST_BLOCK: usize = 1 << 31;
const CACHE_BYTES: usize = 512 << 20;
const ZSTD_LEVEL: i32 = 1;

/// Frames of one shape and type, numbered from 0. Cloning shares them.
#[derive(Clone)]
pub(crate) struct FrameStore(Arc<(StoreHeader, Storage)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StoreHeader {
    shape: Vec<usize>,
    depth: Depth,
    frames: usize,
    frames_per_block: usize,
    /// Whether the blocks hold the errors of a prediction, and not the values.
    #[serde(default)]
    predicted: bool,
}

enum Storage {
    /// Each stretch, with the number of its first frame.
    Shared(Vec<(usize, Values)>),
    Compressed(Blocks),
}

struct Blocks {
    file: String,
    packed: Vec<Bytes>,
    predictor: Option<Predictor>,
    cache: Vec<Mutex<Option<Values>>>,
    /// The blocks in the cache, oldest first.
    cached: Mutex<VecDeque<usize>>,
}

/// How pictures are split, and the weights that predict them.
type Predictor = (Layout, Vec<f32>);

impl StoreHeader {
    fn width(&self) -> usize {
        self.shape.iter().product()
    }

    fn block_frames(&self, block: usize) -> std::ops::Range<usize> {
        let first = block * self.frames_per_block;
        first..self.frames.min(first.saturating_add(self.frames_per_block))
    }
}

impl FrameStore {
    /// The frames of `stretches`, one after another, without a copy unless their types differ.
    pub fn new(stretches: Vec<Sequence>) -> Result<Self> {
        stretches.iter().try_for_each(|stretch| stretches[0].check_same_shape(stretch))?;
        let depths = stretches.iter().map(|stretch| stretch.values().depth());
        let depth = depths.max_by_key(|depth| depth.bytes()).unwrap_or(Depth::F32);
        let (shape, width) = stretches.first().map_or((&[][..], 1), |first| (first.shape(), first.width()));
        let mut frames = 0;
        let mut shared = Vec::new();
        for stretch in stretches.iter().filter(|stretch| !stretch.is_empty()) {
            let values = match stretch.values() {
                values if values.depth() == depth => values.clone(),
                values => with_depth!(depth, T => values.to_vec::<T>().into()),
            };
            shared.push((frames, values));
            frames += stretch.len();
        }
        let frames_per_block = (BLOCK_BYTES / (width * depth.bytes())).max(1);
        let header = StoreHeader { shape: shape.to_vec(), depth, frames, frames_per_block, predicted: false };
        Ok(Self(Arc::new((header, Storage::Shared(shared)))))
    }

    /// The number of frames.
    pub fn len(&self) -> usize {
        self.0.0.frames
    }

    /// The shape of one frame.
    pub fn shape(&self) -> &[usize] {
        &self.0.0.shape
    }

    /// The type of the values.
    pub fn depth(&self) -> Depth {
        self.0.0.depth
    }

    /// A share of frame `index`.
    pub fn frame(&self, index: usize) -> Result<Values> {
        let (header, storage) = &*self.0;
        if index >= header.frames {
            return Err(Error::Data(format!("the model asks for frame {index} but holds {}", header.frames)));
        }
        let cut = |values: &Values, at: usize| values.slice(at * header.width()..(at + 1) * header.width());
        Ok(match storage {
            Storage::Shared(stretches) => {
                let (first, values) = &stretches[stretches.partition_point(|(first, _)| *first <= index) - 1];
                cut(values, index - first)
            }
            Storage::Compressed(blocks) => {
                cut(&blocks.get(header, index / header.frames_per_block)?, index % header.frames_per_block)
            }
        })
    }

    /// What predicts its frames, if they are 8-bit pictures that zstd alone does little for.
    fn predictor(&self) -> Result<Option<Predictor>> {
        let Some(layout) = Layout::of(self.shape()).filter(|_| self.depth() == Depth::U8 && self.len() > 1)
        else {
            return Ok(None);
        };
        let pair = |first: usize| Ok([self.frame(first)?, self.frame(first + 1)?]);
        let pairs = evenly_spaced(self.len() - 1, 8).into_iter().map(pair).collect::<Result<Vec<_>>>()?;
        let sizes = pairs
            .par_iter()
            .map(|[frame, _]| plainly(std::slice::from_ref(frame)).map_or(0, |packed| packed.len()));
        if (sizes.sum::<usize>() as f64) < PLAIN_SHARE * (pairs.len() * self.0.0.width()) as f64 {
            return Ok(None);
        }
        let weights = layout.fit(&pairs)?;
        Ok(Some((layout, weights)))
    }

    /// Adds the tensors of store number `index`, and returns what describes them.
    pub(super) fn pack(&self, index: usize, tensors: &mut Vec<Tensor>) -> Result<StoreHeader> {
        let mut header = self.0.0.clone();
        let fitted;
        let (packed, predictor) = match &self.0.1 {
            Storage::Compressed(blocks) => (blocks.packed.clone(), &blocks.predictor),
            Storage::Shared(_) => {
                fitted = self.predictor()?;
                if fitted.is_some() {
                    header.predicted = true;
                    header.frames_per_block =
                        PREDICTED_FRAMES.min(CACHE_BYTES / 8 / header.width()).max(header.frames_per_block);
                }
                let compress = |block: usize| {
                    let frames = header
                        .block_frames(block)
                        .map(|frame| self.frame(frame))
                        .collect::<Result<Vec<_>>>()?;
                    let packed = fitted.as_ref().map_or_else(
                        || plainly(&frames),
                        |(layout, weights)| layout.encode(weights, &frames),
                    );
                    let packed = packed
                        .map_err(|error| Error::Data(format!("frames could not be compressed: {error}")))?;
                    Ok(packed.into_boxed_slice().into())
                };
                let blocks =
                    (0..header.frames.div_ceil(header.frames_per_block)).into_par_iter().map(compress);
                (blocks.collect::<Result<Vec<Bytes>>>()?, &fitted)
            }
        };
        tensors.extend(predictor.iter().map(|(_, weights)| Tensor {
            name: format!("stores.{index}.weights"),
            dtype: Dtype::F32,
            pieces: vec![weights.iter().flat_map(|weight| weight.to_le_bytes()).collect()],
        }));
        let sizes: Vec<u8> = packed.iter().flat_map(|block| (block.len() as u64).to_le_bytes()).collect();
        tensors.push(Tensor {
            name: format!("stores.{index}.sizes"),
            dtype: Dtype::U64,
            pieces: vec![sizes.into()],
        });
        tensors.push(Tensor { name: format!("stores.{index}.blocks"), dtype: Dtype::U8, pieces: packed });
        Ok(header)
    }

    /// The inverse of `pack`. It checks every size, and decompresses nothing.
    pub(super) fn unpack(
        header: StoreHeader,
        index: usize,
        tensors: &mut Tensors,
        file: &str,
    ) -> Parsed<Self> {
        let sizes = tensors.take(&format!("stores.{index}.sizes"))?.1;
        let mut rest = tensors.take(&format!("stores.{index}.blocks"))?.1;
        let sizes = sizes.as_chunks::<8>().0;
        let value_bytes = header.frames_per_block.saturating_mul(header.depth.bytes());
        let block_bytes = header.shape.iter().try_fold(value_bytes, |bytes, &side| bytes.checked_mul(side));
        if header.shape.len() > 3
            || !matches!(block_bytes, Some(1..=LARGEST_BLOCK))
            || sizes.len() != header.frames.div_ceil(header.frames_per_block)
        {
            return Err("the sizes of its frames do not agree".into());
        }
        let split = |&size| {
            let size = usize::try_from(u64::from_le_bytes(size)).ok().filter(|&size| size <= rest.len());
            size.map(|size| rest.split_to(size)).ok_or("its frames end early")
        };
        let packed: Vec<Bytes> = sizes.iter().map(split).collect::<std::result::Result<_, _>>()?;
        let cache = packed.iter().map(|_| Mutex::default()).collect();
        let predictor = |weights: Bytes| {
            let weights: Vec<f32> =
                weights.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
            let layout = Layout::of(&header.shape)
                .filter(|layout| header.depth == Depth::U8 && layout.weights() == weights.len());
            Ok(Some((layout.ok_or("the weights that predict its frames do not fit them")?, weights)))
        };
        let predictor: Parsed<_> = match header.predicted {
            true => predictor(tensors.take(&format!("stores.{index}.weights"))?.1),
            false => Ok(None),
        };
        let blocks =
            Blocks { file: file.into(), packed, predictor: predictor?, cache, cached: Mutex::default() };
        Ok(Self(Arc::new((header, Storage::Compressed(blocks)))))
    }
}

fn plainly(frames: &[Values]) -> std::io::Result<Vec<u8>> {
    match frames {
        [only] => zstd::bulk::compress(only.bytes(), ZSTD_LEVEL),
        _ => zstd::bulk::compress(&frames.iter().map(Values::bytes).collect::<Vec<_>>().concat(), ZSTD_LEVEL),
    }
}

impl Blocks {
    fn get(&self, header: &StoreHeader, block: usize) -> Result<Values> {
        let slot = |block: usize| self.cache[block].lock().unwrap_or_else(PoisonError::into_inner);
        // The lock is held while decompressing, so that two threads never do the same block.
        let mut held = slot(block);
        if let Some(values) = &*held {
            return Ok(values.clone());
        }
        let frame_bytes = header.width() * header.depth.bytes();
        let size = header.block_frames(block).len() * frame_bytes;
        let packed = &self.packed[block];
        let bytes = match &self.predictor {
            Some((layout, weights)) => layout.decode(weights, packed, size / frame_bytes),
            None => {
                let stated = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten();
                (stated == Some(size as u64)).then(|| zstd::bulk::decompress(packed, size).ok()).flatten()
            }
        };
        let bytes = bytes.filter(|bytes| bytes.len() == size);
        let bytes = bytes.ok_or_else(|| damaged(&self.file, "a block of frames cannot be decompressed"))?;
        let values = held.insert(Values::from_bytes(header.depth, bytes.into())).clone();
        drop(held);

        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        cached.push_back(block);
        let full = cached.len() > (CACHE_BYTES / (frame_bytes * header.frames_per_block)).max(1);
        let oldest = full.then(|| cached.pop_front()).flatten();
        drop(cached);
        if let Some(oldest) = oldest {
            *slot(oldest) = None;
        }
        Ok(values)
    }
}

impl std::fmt::Debug for FrameStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("FrameStore").field(&self.0.0).finish()
    }
}
