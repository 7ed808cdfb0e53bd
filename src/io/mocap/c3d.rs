//! C3D files: the positions of markers. A result is its input's bytes, with only the positions changed.

use bytes::Bytes;

use super::channels::{distinct, places};
use super::parameters::{BLOCK, Head};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::{Capture, Sequence, Source, Stored, check_memory, count};

/// The words of the header.
const POINTS: usize = 2;
const ANALOG_VALUES: usize = 3;
const FIRST_FRAME: usize = 4;
const LAST_FRAME: usize = 5;
const SCALE: usize = 7;
const RATE: usize = 11;
const EVENTS: usize = 151;
/// The highest frame number that the header can hold. Parameters hold higher ones.
const LAST_SHORT: usize = 65_535;

impl Head {
    /// A negative scale means that values are floats, which it does not apply to.
    fn value_size(&self) -> usize {
        if self.float(SCALE) < 0.0 { 4 } else { 2 }
    }

    /// A point is x, y, z and a residual, which is negative if the point was not seen.
    fn point_size(&self) -> usize {
        4 * self.value_size()
    }

    fn frame_size(&self) -> usize {
        self.word(POINTS) * self.point_size() + self.word(ANALOG_VALUES) * self.value_size()
    }

    fn first_frame(&self) -> usize {
        let long = self.number("TRIAL:ACTUAL_START_FIELD").filter(|_| self.word(FIRST_FRAME) == LAST_SHORT);
        long.map_or(self.word(FIRST_FRAME), |first| first as u32 as usize)
    }

    fn frames(&self) -> usize {
        let up_to = |last: usize| last.saturating_add(1).saturating_sub(self.first_frame());
        let long = [
            self.number("TRIAL:ACTUAL_END_FIELD").map(|last| up_to(last as usize)),
            self.number("POINT:LONG_FRAMES").map(|frames| frames as usize),
            self.number("POINT:FRAMES").map(|frames| frames as usize),
        ];
        let long = long.into_iter().flatten().filter(|_| self.word(LAST_FRAME) == LAST_SHORT);
        long.fold(up_to(self.word(LAST_FRAME)), usize::max)
    }

    fn markers(&self) -> Vec<String> {
        let more = (2..).map_while(|part| self.texts(&format!("POINT:LABELS{part}")));
        let mut labels = self.texts("POINT:LABELS").into_iter().chain(more).flatten();
        let label = |at: usize| {
            labels.next().filter(|label| !label.is_empty()).unwrap_or_else(|| format!("point{at}"))
        };
        distinct((0..self.word(POINTS)).map(label))
    }

    fn channels(&self) -> Vec<String> {
        self.markers()
            .iter()
            .flat_map(|marker| ["x", "y", "z"].map(|axis| format!("{marker}.{axis}")))
            .collect()
    }

    fn position(&self, point: &[u8]) -> [f32; 3] {
        let [x, y, z, residual] = std::array::from_fn(|i| match self.value_size() {
            4 => self.processor.float(&point[4 * i..]),
            _ => f32::from(self.processor.word(&point[2 * i..]) as i16) * self.float(SCALE),
        });
        // Some systems mark a lost point by zeros alone.
        let is_seen = residual >= 0.0 && [x, y, z] != [0.0; 3] && (x + y + z).is_finite();
        if is_seen { [x, y, z] } else { [f32::NAN; 3] }
    }

    /// Moves a `point`. One that was lost gets the residual 0, which says that it was computed.
    fn place(&self, position: [f32; 3], point: &mut [u8]) -> Option<()> {
        let old = self.position(point);
        let [x, y, z] = position;
        let values: &[f32] = match (old[0].is_nan(), (x + y + z).is_nan()) {
            _ if old == position => &[],
            (true, true) => &[],
            (false, true) => &[0.0, 0.0, 0.0, -1.0],
            (true, false) => &[x, y, z, 0.0],
            (false, false) => &[x, y, z],
        };
        for (i, (&value, slot)) in values.iter().zip(point.chunks_mut(self.value_size())).enumerate() {
            if self.value_size() == 4 {
                value.is_finite().then(|| self.processor.put_float(value, slot))?;
            } else {
                let steps = if i < 3 { (value / self.float(SCALE)).round() } else { value };
                self.processor.put_word(i16::try_from(steps as i64).ok()? as u16, slot);
            }
        }
        Some(())
    }
}

pub(in crate::io) fn read(file: Bytes, name: &str, progress: &Progress) -> Result<Sequence> {
    let damaged = |what: String| Error::Data(format!("{name}: {what}; export it again"));
    let head = Head::parse(&file).map_err(damaged)?;
    let points = head.word(POINTS);
    let frames = head.frames();
    if points == 0 || frames == 0 {
        return Err(damaged(format!("it has {} and {}", count(points, "marker"), count(frames, "frame"))));
    }
    if !head.float(SCALE).is_normal() {
        return Err(damaged(format!("its header gives the scale {}", head.float(SCALE))));
    }
    let size = head.frame_size();
    let mut data = file.slice(head.bytes.len()..);
    if data.len() / size < frames {
        return Err(damaged(format!(
            "it ends after {} of its {}",
            data.len() / size,
            count(frames, "frame")
        )));
    }
    check_memory(24.0 * (frames * points) as f64, || format!("the markers of {name}"), "cut it into parts")?;
    let stored = Stored { frames: data.split_to(frames * size), tail: data };
    let each = stored.frames.chunks(size).flat_map(|frame| frame.chunks(head.point_size()).take(points));
    let values: Vec<f32> = each.flat_map(|point| head.position(point)).collect();
    let is_seen =
        |&channel: &usize| values[channel..].iter().step_by(3 * points).any(|value| !value.is_nan());
    let (seen, unseen): (Vec<usize>, Vec<usize>) = (0..3 * points).partition(is_seen);
    if seen.is_empty() {
        return Err(damaged("no marker is ever seen".into()));
    }
    if let Some(channel) = unseen.first() {
        let markers = count(unseen.len() / 3, "marker");
        progress
            .note(&format!("{name}: left out {markers} never seen, such as {}", head.markers()[channel / 3]));
    }
    let source = Source {
        name: Some(name.into()),
        frame_rate: Some(f64::from(head.float(RATE))).filter(|rate| rate.is_normal() && *rate > 0.0),
        channels: Some(head.channels().into()),
        capture: Some(Capture::new(&head.bytes, size, stored)),
        ..Source::default()
    };
    Ok(Sequence::new(values, &[3 * points])?.with_source(source).select_channels(&seen))
}

/// Puts frames into the points of a file.
pub(super) struct Encoder {
    head: Head,
    places: Vec<Option<usize>>,
    /// The number of the first frame.
    first: usize,
    /// What follows the frames in the file, if they are its own.
    tail: Option<Bytes>,
}

impl Encoder {
    /// None if the `capture` holds no markers.
    pub fn new(capture: &Capture, first: &Sequence, rate: f64) -> Option<std::result::Result<Self, String>> {
        let mut head = Head::parse(&capture.head).ok().filter(|head| head.word(POINTS) > 0)?;
        let tail = capture.stored.as_ref().map(|stored| stored.tail.clone());
        if tail.is_none() {
            // Nothing was measured beside new frames.
            [ANALOG_VALUES, EVENTS].into_iter().for_each(|word| head.set_word(word, 0));
            ["ANALOG:USED", "FORCE_PLATFORM:USED", "EVENT:USED"]
                .into_iter()
                .for_each(|name| head.set(name, 0.0));
        }
        if first.source.frame_rate.is_some() && rate as f32 != head.float(RATE) {
            let analog = head.number("ANALOG:RATE").unwrap_or(0.0) / f64::from(head.float(RATE));
            head.set("ANALOG:RATE", analog * rate);
            head.set("POINT:RATE", rate);
            head.set_float(RATE, rate as f32);
        }
        let number = if tail.is_some() { head.first_frame() + first.source.first } else { 1 };
        Some(places(&head.channels(), first).map(|places| Self { head, places, first: number, tail }))
    }

    /// The `stored` frame with these `values`. Markers that they lack stay as stored, or else are lost.
    pub fn frame(&self, values: &[f64], stored: Option<&[u8]>) -> std::result::Result<Vec<u8>, String> {
        let head = &self.head;
        let mut frame = match (stored, &self.tail) {
            (Some(stored), Some(_)) if stored.len() == head.frame_size() => stored.to_vec(),
            (None, None) => vec![0; head.frame_size()],
            _ => {
                return Err(
                    "frames of different captures cannot follow each other; write to .csv or .npy".into()
                );
            }
        };
        for (point, places) in frame.chunks_mut(head.point_size()).zip(self.places.chunks(3)) {
            if stored.is_none() {
                // A point must first be there, to be marked as lost.
                head.place([head.float(SCALE); 3], point);
            }
            let old = if stored.is_some() { head.position(point) } else { [f32::NAN; 3] };
            let position = std::array::from_fn(|axis| places[axis].map_or(old[axis], |at| values[at] as f32));
            head.place(position, point)
                .ok_or("a position is past the range of the capture's numbers; write to .csv or .npy")?;
        }
        Ok(frame)
    }

    /// What comes before so many `frames`, and what follows them.
    pub fn ends(mut self, frames: usize) -> std::result::Result<[Vec<u8>; 2], String> {
        let head = &mut self.head;
        if let Some(tail) = self.tail.filter(|_| frames == head.frames()) {
            return Ok([self.head.bytes, tail.into()]);
        }
        let last = self.first + frames - 1;
        head.set_word(FIRST_FRAME, self.first);
        head.set_word(LAST_FRAME, last);
        head.set("TRIAL:ACTUAL_START_FIELD", self.first as f64);
        head.set("TRIAL:ACTUAL_END_FIELD", last as f64);
        head.set("POINT:FRAMES", frames as f64);
        head.set("POINT:LONG_FRAMES", frames as f64);
        // Rotations lie after the frames, and cannot be cut with them.
        head.set("ROTATION:USED", 0.0);
        if head.frames() != frames {
            return Err(format!(
                "this capture's header cannot count past {LAST_SHORT} frames; write to .csv or .npy"
            ));
        }
        let padding = (frames * head.frame_size()).next_multiple_of(BLOCK) - frames * head.frame_size();
        Ok([self.head.bytes, vec![0; padding]])
    }
}
