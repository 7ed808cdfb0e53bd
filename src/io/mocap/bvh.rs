//! BVH files: a skeleton, and a row of its positions and angles for each frame.

use std::fmt::Write;
use std::sync::Arc;

use super::channels::{distinct, places};
use super::travel::{Pose, Stance, Travel};
use crate::error::{Error, Result};
use crate::sequence::{Capture, Sequence, Source, Stored, check_memory, count};

/// The kinds of channel, in the order of a [`Pose`].
const KINDS: [&str; 6] = ["Xposition", "Yposition", "Zposition", "Xrotation", "Yrotation", "Zrotation"];

/// A line number, and what is wrong there.
type Fault = (usize, String);

/// Each line with its number. Old Macintosh files end theirs with a bare return.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}

fn number(word: &str) -> Option<f64> {
    word.parse().ok().filter(|value: &f64| value.abs() < 1e150)
}

#[derive(Default)]
struct Skeleton {
    joints: Vec<String>,
    /// The joint and the kind of each column.
    columns: Vec<(usize, usize)>,
    /// The summed lengths of the bones along each axis.
    reach: [f64; 3],
}

impl Skeleton {
    fn parse(hierarchy: &str) -> std::result::Result<Self, Fault> {
        let mut skeleton = Self::default();
        let mut depth = 0usize;
        let mut last = 1;
        let words =
            lines(hierarchy).flat_map(|(line, text)| text.split_whitespace().map(move |word| (line, word)));
        let mut words = words.peekable();
        while let Some((line, word)) = words.next() {
            last = line;
            let fault = |what: &str| (line, what.to_owned());
            match word.to_ascii_uppercase().as_str() {
                "HIERARCHY" => {}
                keyword @ ("ROOT" | "JOINT" | "END") => {
                    let part =
                        || words.next_if(|&(own, word)| own == line && word != "{").map(|(_, word)| word);
                    let name = std::iter::from_fn(part).collect::<Vec<_>>().join(" ");
                    if words.next().is_none_or(|(_, word)| word != "{") {
                        return Err(fault(&format!("{word} {name} is not followed by {{")));
                    }
                    depth += 1;
                    skeleton.joints.extend((keyword != "END").then_some(name));
                }
                "}" => depth = depth.checked_sub(1).ok_or_else(|| fault("this } closes nothing"))?,
                "OFFSET" => {
                    for reach in &mut skeleton.reach {
                        let offset = words.next().and_then(|(_, word)| number(word));
                        let offset =
                            offset.ok_or_else(|| fault("OFFSET needs three numbers, with decimal points"))?;
                        *reach += if depth > 1 { offset.abs() } else { 0.0 };
                    }
                }
                "CHANNELS" if !skeleton.joints.is_empty() => {
                    let wrong = || fault("CHANNELS needs a count, then so many of Xposition to Zrotation");
                    let listed = words.next().and_then(|(_, word)| word.parse::<usize>().ok());
                    for _ in 0..listed.ok_or_else(wrong)? {
                        let (_, word) = words.next().ok_or_else(wrong)?;
                        let kind = KINDS.iter().position(|kind| kind.eq_ignore_ascii_case(word));
                        skeleton.columns.push((skeleton.joints.len() - 1, kind.ok_or_else(wrong)?));
                    }
                }
                _ => return Err(fault(&format!("{word:.40} has no place in a skeleton"))),
            }
        }
        if depth > 0 || skeleton.columns.is_empty() {
            let what = if depth > 0 { "a joint is not closed by }" } else { "the skeleton has no CHANNELS" };
            return Err((last, what.into()));
        }
        skeleton.joints = distinct(skeleton.joints);
        Ok(skeleton)
    }

    /// The columns of the first joint that has any, if it has all six kinds.
    fn root(&self) -> Option<[usize; 6]> {
        let joint = self.columns[0].0;
        let columns = (0..6).map(|kind| self.columns.iter().position(|&column| column == (joint, kind)));
        columns.collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// Y, unless the bones lie more along Z and the root moves less along it, as in a file from Blender.
    fn up(&self, rows: &[f64]) -> usize {
        let Some(root) = self.root() else { return 1 };
        let range = |axis: usize| {
            let values = rows.iter().skip(root[axis]).step_by(self.columns.len()).copied();
            values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
        };
        if self.reach[2] > self.reach[1] && range(2) < range(1) { 2 } else { 1 }
    }

    fn travel(&self, up: usize) -> Option<(Travel, [usize; 6])> {
        let root = self.root()?;
        let mut order = [0, 1, 2];
        order.sort_by_key(|axis| root[3 + axis]);
        Some((Travel { up, order }, root))
    }

    fn names(&self, up: usize) -> Vec<String> {
        let root = self.root();
        let name = |(column, &(joint, kind)): (usize, &(usize, usize))| {
            let (axis, plain) = KINDS[kind].split_at(1);
            let what = match (kind < 3, kind % 3 == up) {
                _ if root.is_none_or(|root| root[kind] != column) => plain,
                (true, true) => plain,
                (true, false) => "step",
                (false, true) => "turn",
                (false, false) => "tilt",
            };
            format!("{}.{axis}{what}", self.joints[joint])
        };
        distinct(self.columns.iter().enumerate().map(name))
    }
}

/// The frame time and the rows in the lines after `MOTION`, which is line `start`.
fn motion<'a>(
    lines: impl Iterator<Item = (usize, &'a str)>,
    start: usize,
    width: usize,
) -> std::result::Result<(f64, Vec<f64>), Fault> {
    let mut lines = lines.filter(|(_, text)| !text.trim().is_empty());
    let mut field = |label: &str| {
        let (line, text) = lines.next().unwrap_or((start, ""));
        let (key, value) = text.split_once(':').unwrap_or_default();
        let is_named = key.split_whitespace().collect::<Vec<_>>().join(" ").eq_ignore_ascii_case(label);
        let value = number(value.trim()).filter(|&value| is_named && value >= 1e-9);
        value.ok_or_else(|| (line, format!("\"{label}:\" and a number above zero should be here")))
    };
    let frames = field("Frames")?;
    let frame_time = field("Frame Time")?;
    let mut rows = Vec::new();
    let mut last = start;
    for (line, text) in lines {
        let before = rows.len();
        for word in text.split_whitespace() {
            let value = number(word).or(word.eq_ignore_ascii_case("nan").then_some(f64::NAN));
            rows.push(value.ok_or_else(|| (line, format!("{word:.40} is not a number")))?);
        }
        if rows.len() - before != width {
            let has = count(rows.len() - before, "value");
            return Err((line, format!("the frame has {has}, and the skeleton {}", count(width, "channel"))));
        }
        last = line;
    }
    if (rows.len() / width) as f64 != frames {
        let has = count(rows.len() / width, "frame");
        return Err((last, format!("the file ends after {has}, and \"Frames:\" says {frames}")));
    }
    Ok((frame_time, rows))
}

pub(in crate::io) fn read(bytes: &[u8], name: &str) -> Result<Sequence> {
    check_memory(8.0 * bytes.len() as f64, || format!("the frames of {name}"), "cut it into parts")?;
    let (text, encoding, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    let located = |(line, what): Fault| {
        Error::Data(format!("{name}, line {line}: {what}; mend it, or export it again"))
    };
    let Some((start, _)) = lines(&text).find(|(_, line)| line.trim().eq_ignore_ascii_case("MOTION")) else {
        return Err(Error::Data(format!(
            "{name} has no MOTION line, so it is not a whole BVH file; export it again"
        )));
    };
    let hierarchy: String = lines(&text).take(start - 1).flat_map(|(_, line)| [line, "\n"]).collect();
    let skeleton = Skeleton::parse(&hierarchy).map_err(located)?;
    let width = skeleton.columns.len();
    let (frame_time, rows) = motion(lines(&text).skip(start), start, width).map_err(located)?;
    let up = skeleton.up(&rows);
    let mut values = rows.clone();
    if let Some((travel, root)) = skeleton.travel(up) {
        let poses: Vec<Pose> = rows.chunks(width).map(|row| root.map(|column| row[column])).collect();
        for (t, row) in values.chunks_mut(width).enumerate() {
            // The first frame is taken to move as the second does.
            let pair = [t.max(1) - 1, t.max(1).min(poses.len() - 1)].map(|t| travel.stance(&poses[t]));
            root.iter().zip(travel.stride(&poses[t], pair)).for_each(|(&column, value)| row[column] = value);
        }
    }
    // Names in another encoding, such as Shift JIS, go back out as they came.
    let end = bytes.windows(6).rposition(|word| word.eq_ignore_ascii_case(b"MOTION"));
    let end = end.filter(|_| is_garbled && encoding == encoding_rs::UTF_8);
    let head = end.map_or(hierarchy.as_bytes(), |end| &bytes[..end]);
    let stored = Stored {
        frames: rows.iter().flat_map(|value| value.to_le_bytes()).collect(),
        tail: Default::default(),
    };
    Ok(Sequence::new(values, &[width])?.with_source(Source {
        name: Some(name.into()),
        frame_rate: Some(frame_time.recip()),
        channels: Some(skeleton.names(up).into()),
        capture: Some(Capture::new(head, 8 * width, stored)),
        ..Source::default()
    }))
}

fn stored_row(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&value| f64::from_le_bytes(value)).collect()
}

/// Turns frames into the rows of a skeleton.
pub(super) struct Encoder {
    hierarchy: Arc<[u8]>,
    frame_time: f64,
    places: Vec<Option<usize>>,
    travel: Option<(Travel, [usize; 6])>,
    /// The last row, and where its root stood.
    row: Vec<f64>,
    stance: Option<Stance>,
}

impl Encoder {
    /// None if the `capture` holds no skeleton.
    pub fn new(capture: &Capture, first: &Sequence, rate: f64) -> Option<std::result::Result<Self, String>> {
        let hierarchy = capture.head.clone();
        let skeleton = Skeleton::parse(&encoding_rs::UTF_8.decode(&hierarchy).0).ok()?;
        let row = Some(stored_row(&capture.outset)).filter(|row| row.len() == skeleton.columns.len())?;
        let named = first.source.channels.as_deref().unwrap_or_default();
        let up =
            if named.iter().any(|name| name.ends_with(".Zturn") || name.ends_with(".Ystep")) { 2 } else { 1 };
        let travel = skeleton.travel(up);
        let outset = travel.map(|(travel, root)| travel.stance(&root.map(|column| row[column])));
        let stance = outset.filter(|_| capture.stored.is_none());
        let places = places(&skeleton.names(up), first);
        Some(places.map(|places| Self { hierarchy, frame_time: rate.recip(), places, travel, row, stance }))
    }

    /// The line for these `values`. Channels that they lack are as `stored`, or else stay as they were.
    pub fn frame(&mut self, values: &[f64], stored: Option<&[u8]>) -> std::result::Result<Vec<u8>, String> {
        let stored = stored.map(stored_row).filter(|row| row.len() == self.row.len());
        let near = stored.as_ref().unwrap_or(&self.row);
        let mut row: Vec<f64> =
            self.places.iter().zip(near).map(|(place, &near)| place.map_or(near, |at| values[at])).collect();
        if let Some((travel, root)) = self.travel {
            let near = root.map(|column| near[column]);
            let is_known = near.iter().all(|value| value.is_finite());
            let near = if is_known { near } else { root.map(|column| self.row[column]) };
            let recorded = (stored.is_some() && is_known).then(|| travel.stance(&near));
            let held =
                travel.stride(&near, [self.stance.unwrap_or(travel.stance(&near)), travel.stance(&near)]);
            let stride = std::array::from_fn(|i| self.places[root[i]].map_or(held[i], |at| values[at]));
            self.stance = travel.advance(self.stance, &stride, recorded);
            let pose = self.stance.map_or([f64::NAN; 6], |stance| travel.pose(stance, &stride, &near));
            root.iter().zip(pose).for_each(|(&column, value)| row[column] = value);
        }
        if row.iter().any(|value| !value.is_finite()) {
            return Err(
                "a value is missing, which BVH cannot say; fill it with `smooth`, or write to .csv".into()
            );
        }
        let mut line = String::new();
        row.iter().for_each(|value| _ = write!(line, "{value:.6} "));
        line.pop();
        line.push('\n');
        self.row = row;
        Ok(line.into_bytes())
    }

    pub fn head(&self, frames: usize) -> Vec<u8> {
        let frame_time = self.frame_time as f32;
        [&self.hierarchy, format!("MOTION\nFrames: {frames}\nFrame Time: {frame_time}\n").as_bytes()].concat()
    }
}
