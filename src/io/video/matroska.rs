//! Raw frames as a Matroska stream, which is how ffmpeg is told the time of each.

use std::io::{self, Write};

use crate::io::raster::Raster;
use crate::sequence::Depth;

/// An element's identifier, and the length of what follows in eight bytes.
fn opening(id: u32, length: usize) -> Vec<u8> {
    let id = id.to_be_bytes().into_iter().skip_while(|&byte| byte == 0);
    id.chain((1 << 56 | length as u64).to_be_bytes()).collect()
}

fn element(id: u32, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [opening(id, body.len()), body].concat()
}

fn number(id: u32, value: u64) -> Vec<u8> {
    element(id, &[&value.to_be_bytes()])
}

/// Starts a stream of so many frames a second, whose clock counts microseconds.
pub(super) fn write_header(out: &mut impl Write, raster: &Raster, rate: f64) -> io::Result<()> {
    let layout: &[u8] = match (raster.channels, raster.depth) {
        _ if raster.planar => b"I420",
        (1, Depth::U8) => b"Y800",
        (1, _) => b"Y1\x00\x10",
        (_, Depth::U8) => b"RGB\x18",
        _ => b"RGB\x30",
    };
    let document_type = element(0x4282, &[b"matroska"]);
    let endless_segment = [0x18, 0x53, 0x80, 0x67, 0xFF];
    let nanoseconds_a_tick = number(0x2A_D7B1, 1000);
    let size = [number(0xB0, raster.width as u64), number(0xBA, raster.height as u64)].concat();
    let picture = element(0xE0, &[&size, &element(0x2E_B524, &[layout])]);
    let first_and_video = [number(0xD7, 1), number(0x73C5, 1), number(0x83, 1)].concat();
    let period = number(0x23_E383, (1e9 / rate).round() as u64);
    let track = element(0xAE, &[&first_and_video, &element(0x86, &[b"V_UNCOMPRESSED"]), &period, &picture]);
    out.write_all(&element(0x1A45_DFA3, &[&document_type]))?;
    out.write_all(&endless_segment)?;
    out.write_all(&element(0x1549_A966, &[&nanoseconds_a_tick]))?;
    out.write_all(&element(0x1654_AE6B, &[&track]))
}

/// Writes a cluster of one key frame, shown from so many `seconds` on.
pub(super) fn write_frame(out: &mut impl Write, pixels: &[u8], seconds: f64) -> io::Result<()> {
    let time = number(0xE7, (seconds * 1e6).round() as u64);
    let block = [opening(0xA3, 4 + pixels.len()), vec![0x81, 0, 0, 0x80]].concat();
    let cluster = opening(0x1F43_B675, time.len() + block.len() + pixels.len());
    out.write_all(&[cluster, time, block].concat())?;
    out.write_all(pixels)
}
