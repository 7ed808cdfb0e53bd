//! Motion capture: the joints of a BVH file, and the markers of a C3D file.

pub(super) mod bvh;
pub(super) mod c3d;
mod channels;
mod parameters;
mod travel;
mod write;

pub(super) use write::CaptureWriter;
