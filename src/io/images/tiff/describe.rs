//! The descriptions that tell ImageJ, OME readers and tifffile the axes and calibration of a stack.

use std::fmt::Write;

use super::series::{attribute, seconds_in};
use crate::sequence::camera::{Attributes, Dialect};
use crate::sequence::{Depth, Stack};

/// A series that has been written.
pub(super) struct Written {
    pub stack: Stack,
    pub height: usize,
    pub width: usize,
    pub depth: Depth,
    pub frames: usize,
    pub frame_rate: Option<f64>,
}

fn set(attributes: &mut Attributes, key: &str, value: impl ToString) {
    match attributes.iter_mut().find(|(name, _)| name == key) {
        Some((_, old)) => *old = value.to_string(),
        None => attributes.push((key.into(), value.to_string())),
    }
}

fn number(attributes: &Attributes, key: &str) -> Option<f64> {
    attribute(attributes, key)?.trim().parse().ok()
}

/// XML attributes, in ASCII.
fn spelled(attributes: &Attributes) -> String {
    let escape = |c: char| match c.is_ascii_control() || !c.is_ascii() || "<>&\"".contains(c) {
        true => format!("&#{};", u32::from(c)),
        false => c.into(),
    };
    let pair = |(key, value): &(String, String)| {
        format!(" {key}=\"{}\"", value.chars().map(escape).collect::<String>())
    };
    attributes
        .iter()
        .filter(|(key, _)| key.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .map(pair)
        .collect()
}

impl Written {
    pub fn pages(&self) -> usize {
        self.frames * self.stack.channels() / self.stack.samples
    }

    /// The axes along which pages lie, the slowest first.
    fn axes(&self) -> impl DoubleEndedIterator<Item = (char, usize)> {
        [(self.stack.time, self.frames)].into_iter().chain(self.stack.planes.iter().copied())
    }

    fn length(&self, letter: char) -> usize {
        self.axes().find(|axis| axis.0 == letter).map_or(1, |axis| axis.1)
    }

    /// Sets the time between frames under `key`, in the unit under `unit`, unless it is right as it is.
    fn set_interval(&self, attributes: &mut Attributes, key: &str, unit: &str) {
        let Some(rate) = self.frame_rate else { return };
        let interval = 1.0 / (rate * seconds_in(attribute(attributes, unit)));
        let stated = number(attributes, key).or(number(attributes, "fps").map(f64::recip));
        if stated.is_none_or(|stated| (stated / interval - 1.0).abs() > 1e-9) {
            set(attributes, key, interval);
        }
    }

    fn imagej(&self, fields: &Attributes) -> String {
        let mut all: Attributes =
            vec![("ImageJ".into(), "1.11a".into()), ("images".into(), self.pages().to_string())];
        for (key, letter) in [("channels", 'C'), ("slices", 'Z'), ("frames", 'T')] {
            all.extend((self.length(letter) > 1).then(|| (key.into(), self.length(letter).to_string())));
        }
        fields.iter().for_each(|(key, value)| set(&mut all, key, value));
        self.set_interval(&mut all, "finterval", "tunit");
        all.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
    }

    fn shaped(&self) -> String {
        let own = if let Dialect::Shaped(text) = &self.stack.dialect { text.as_str() } else { "" };
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(own).unwrap_or_default();
        let samples = (self.stack.samples > 1).then_some(('S', self.stack.samples));
        let axes = self.axes().chain([('Y', self.height), ('X', self.width)]).chain(samples);
        let (letters, shape): (String, Vec<usize>) = axes.unzip();
        ["truncated", "shape"].into_iter().for_each(|key| drop(fields.remove(key)));
        fields.insert("axes".into(), letters.into());
        // tifffile knows its own description by this beginning.
        format!("{{\"shape\": {shape:?}, {}", &serde_json::Value::from(fields).to_string()[1..])
    }

    fn ome_image(&self, index: usize, first_page: usize) -> Option<String> {
        let Dialect::Ome { image, pixels, channels } = &self.stack.dialect else { return None };
        let [mut image, mut pixels] = [image.clone(), pixels.clone()];
        set(&mut image, "ID", format!("Image:{index}"));
        set(&mut pixels, "ID", format!("Pixels:{index}"));
        pixels.retain(|(key, _)| !["SignificantBits", "BigEndian", "Interleaved"].contains(&key.as_str()));
        let mut order: String = self.axes().rev().map(|axis| axis.0).collect();
        order.extend("CZT".chars().filter(|&letter| self.axes().all(|axis| axis.0 != letter)));
        set(&mut pixels, "DimensionOrder", format!("XY{order}"));
        let kind = match self.depth {
            Depth::U8 => "uint8",
            Depth::U16 => "uint16",
            Depth::F32 => "float",
            Depth::F64 => "double",
        };
        set(&mut pixels, "Type", kind);
        let colours = self.length('C') * self.stack.samples;
        let sizes = [self.width, self.height, colours, self.length('Z'), self.length('T')];
        "XYCZT"
            .chars()
            .zip(sizes)
            .for_each(|(letter, size)| set(&mut pixels, &format!("Size{letter}"), size));
        for (key, zoom) in ["PhysicalSizeX", "PhysicalSizeY"].into_iter().zip(self.stack.zoom) {
            if let Some(size) = number(&pixels, key).filter(|_| zoom != 1.0) {
                set(&mut pixels, key, size * zoom);
            }
        }
        self.set_interval(&mut pixels, "TimeIncrement", "TimeIncrementUnit");
        let mut text = format!("<Image{}><Pixels{}>", spelled(&image), spelled(&pixels));
        for number in 0..self.length('C') {
            let mut channel = channels.get(number).cloned().unwrap_or_default();
            set(&mut channel, "ID", format!("Channel:{index}:{number}"));
            set(&mut channel, "SamplesPerPixel", self.stack.samples);
            write!(text, "<Channel{}/>", spelled(&channel)).ok()?;
        }
        Some(format!(
            "{text}<TiffData IFD=\"{first_page}\" PlaneCount=\"{}\"/></Pixels></Image>",
            self.pages()
        ))
    }
}

/// The bytes of the description on the first page of each series.
pub(super) fn descriptions(all: &[Written]) -> Vec<Vec<u8>> {
    let firsts = all.iter().scan(0, |next, series| Some(std::mem::replace(next, *next + series.pages())));
    let images =
        all.iter().zip(firsts).enumerate().map(|(index, (series, first))| series.ome_image(index, first));
    if let Some(images) = images.collect::<Option<String>>() {
        let opening = r#"<?xml version="1.0" encoding="UTF-8"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">"#;
        return vec![format!("{opening}{images}</OME>").into_bytes()];
    }
    let describe = |series: &Written| {
        // ImageJ has one series to a file, colour in 8 bits only, and no doubles.
        let suits_imagej = match series.stack.samples {
            1 => series.depth != Depth::F64,
            samples => samples == 3 && series.depth == Depth::U8,
        };
        let text = match &series.stack.dialect {
            Dialect::ImageJ(fields) if all.len() == 1 && suits_imagej => series.imagej(fields),
            Dialect::Plain(text) if all.len() == 1 && series.stack.planes.is_empty() => text.clone(),
            _ => series.shaped(),
        };
        text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect()
    };
    all.iter().map(describe).collect()
}
