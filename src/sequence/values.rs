//! Shared, typed storage for the values of a sequence.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::linalg::vectorised;

/// The type in which values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    /// 8-bit pixels.
    U8,
    /// 16-bit pixels.
    U16,
    /// Single precision. NaN is a missing value.
    F32,
    /// Double precision. NaN is a missing value.
    F64,
}

impl Depth {
    /// Bytes per value.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The largest value of an integer type, at which a sensor clips.
    pub fn peak(self) -> Option<f64> {
        match self {
            Self::U8 => Some(u8::MAX.into()),
            Self::U16 => Some(u16::MAX.into()),
            Self::F32 | Self::F64 => None,
        }
    }
}

/// A type in which values can be stored: `u8`, `u16`, `f32` or `f64`.
pub trait Scalar: bytemuck::Pod + Into<f64> + Send + Sync {
    /// The tag of this type.
    const DEPTH: Depth;
    /// The nearest value of this type.
    fn nearest(value: f64) -> Self;
}

macro_rules! scalar {
    ($type:ty, $depth:ident, $nearest:expr) => {
        impl Scalar for $type {
            const DEPTH: Depth = Depth::$depth;
            #[inline(always)]
            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }
    };
}
scalar!(u8, U8, |value| (value + 0.5) as u8);
scalar!(u16, U16, |value| (value + 0.5) as u16);
scalar!(f32, F32, |value| value as f32);
scalar!(f64, F64, |value| value);

/// Evaluates `$body` with `$type` naming the scalar type that `$depth` tags.
macro_rules! with_depth {
    ($depth:expr, $type:ident => $body:expr) => {
        match $depth {
            $crate::sequence::Depth::U8 => {
                type $type = u8;
                $body
            }
            $crate::sequence::Depth::U16 => {
                type $type = u16;
                $body
            }
            $crate::sequence::Depth::F32 => {
                type $type = f32;
                $body
            }
            $crate::sequence::Depth::F64 => {
                type $type = f64;
                $body
            }
        }
    };
}
pub(crate) use with_depth;

/// Evaluates `$body` with `$slice` bound to the values, in their own type.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {{
        let values: &$crate::sequence::Values = $values;
        $crate::sequence::with_depth!(values.depth(), Stored => {
            let $slice: &[Stored] = bytemuck::cast_slice(values.bytes());
            $body
        })
    }};
}
pub(crate) use with_values;

/// A flat run of values. Cloning and slicing share the memory, which may belong to a vector, a
/// mapped file or another language's array.
#[derive(Clone, Debug)]
pub struct Values {
    depth: Depth,
    bytes: Bytes,
}

struct Owned<T>(Vec<T>);

impl<T: Scalar> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Scalar> From<Vec<T>> for Values {
    fn from(values: Vec<T>) -> Self {
        Self { depth: T::DEPTH, bytes: Bytes::from_owner(Owned(values)) }
    }
}

impl Values {
    /// Views native-endian bytes as values, copying them only if they are misaligned. Bytes past
    /// the last whole value are left out.
    pub fn from_bytes(depth: Depth, mut bytes: Bytes) -> Self {
        bytes.truncate(bytes.len() / depth.bytes() * depth.bytes());
        if bytes.as_ptr().addr().is_multiple_of(depth.bytes()) {
            return Self { depth, bytes };
        }
        with_depth!(depth, T => {
            bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>).collect::<Vec<T>>().into()
        })
    }

    /// The stored type.
    pub fn depth(&self) -> Depth {
        self.depth
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.depth.bytes()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The values as native-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        if self.is_empty() { bytemuck::cast_slice::<f64, u8>(&[]) } else { &self.bytes }
    }

    /// The values, if they are stored as `T`.
    pub fn as_slice<T: Scalar>(&self) -> Option<&[T]> {
        (T::DEPTH == self.depth).then(|| bytemuck::cast_slice(self.bytes()))
    }

    /// A share of the values in `range`.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let width = self.depth.bytes();
        Self { depth: self.depth, bytes: self.bytes.slice(range.start * width..range.end * width) }
    }

    /// Fills `out` with the values from `start` on, rounded to `T`.
    pub fn copy_to<T: Scalar>(&self, start: usize, out: &mut [T]) {
        with_values!(self, values => {
            let pairs = values[start..start + out.len()].iter().zip(out);
            vectorised!(pairs.for_each(|(&value, slot)| *slot = T::nearest(Into::<f64>::into(value))))
        })
    }

    /// A copy of the values, rounded to `T`.
    pub fn to_vec<T: Scalar>(&self) -> Vec<T> {
        let mut out = vec![T::zeroed(); self.len()];
        self.copy_to(0, &mut out);
        out
    }
}
