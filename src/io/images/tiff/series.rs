//! Finds the series of a TIFF file and their axes, as ImageJ, OME and tifffile describe them.

use std::collections::HashMap;
use std::sync::Arc;

use roxmltree::Node;

use super::pages::{Form, Pages, Place};
use crate::error::{Error, Result};
use crate::io::images::unreadable;
use crate::sequence::Stack;
use crate::sequence::camera::{Attributes, Dialect};

/// An axis along which pages lie: its letter, its length, and the pages from one index to the next.
type Axis = (char, usize, usize);

pub(super) struct Series {
    pub frames: usize,
    pub frame_rate: Option<f64>,
    pub stack: Arc<Stack>,
    /// The strides of time and of each of the stack's planes.
    strides: Vec<usize>,
    storage: Storage,
}

enum Storage {
    Listed(Vec<usize>),
    /// Only this page is listed, and the others' bytes follow its own.
    Truncated(usize),
    /// The samples of this page.
    Samples(usize),
}

impl Series {
    /// The first of `axes` that is longer than 1 is time; in a `moment`, only if it is called so.
    fn new(
        mut stack: Stack,
        mut axes: Vec<Axis>,
        storage: Storage,
        interval: Option<f64>,
        moment: bool,
    ) -> Self {
        axes.retain(|&(_, length, _)| length > 1);
        let called_time = axes.iter().position(|&(letter, ..)| letter == 'T');
        let slowest = axes.first().filter(|(letter, ..)| !(moment && "CZ".contains(*letter))).map(|_| 0);
        let (time, frames, stride) = called_time.or(slowest).map_or(('T', 1, 0), |at| axes.remove(at));
        stack.time = time;
        stack.planes = axes.iter().map(|&(letter, length, _)| (letter, length)).collect();
        let strides = [stride].into_iter().chain(axes.iter().map(|axis| axis.2)).collect();
        let frame_rate = interval.map(f64::recip).filter(|rate| rate.is_finite() && *rate > 0.0);
        Self { frames, frame_rate, stack: Arc::new(stack), strides, storage }
    }

    pub fn place(&self, time: usize, mut plane: usize) -> Place {
        let mut index = time * self.strides[0];
        for (&(_, length), stride) in self.stack.planes.iter().zip(&self.strides[1..]).rev() {
            index += plane % length * stride;
            plane /= length;
        }
        match self.storage {
            Storage::Listed(ref pages) => Place { page: pages[index], beyond: 0, sample: None },
            Storage::Truncated(page) => Place { page, beyond: index, sample: None },
            Storage::Samples(page) => Place { page, beyond: 0, sample: Some(index) },
        }
    }
}

/// Axes that are given slowest first, with their strides, and the number of pages that they span.
fn strided(lengths: &[(char, usize)]) -> (Vec<Axis>, usize) {
    let mut stride = 1usize;
    let mut axes = Vec::new();
    for &(letter, length) in lengths.iter().rev() {
        axes.insert(0, (letter, length, stride));
        stride = stride.saturating_mul(length);
    }
    (axes, stride)
}

/// Where so many `wanted` planes lie, of which the `listed` pages are the first.
fn storage(pages: &mut Pages, listed: &[usize], wanted: usize) -> Result<Storage> {
    match *listed {
        _ if listed.len() >= wanted => Ok(Storage::Listed(listed[..wanted].to_vec())),
        [first] if pages.room_after(first)? >= wanted => Ok(Storage::Truncated(first)),
        _ => Err(Error::Data(format!(
            "{} declares {wanted} images but has {} pages, so it is cut short; save it again",
            pages.name,
            listed.len()
        ))),
    }
}

/// The seconds in a unit of time, as ImageJ and OME spell it.
pub(super) fn seconds_in(unit: Option<&str>) -> f64 {
    match unit.unwrap_or("s").trim().to_lowercase().as_str() {
        "ns" | "nsec" => 1e-9,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e-3,
        "us" | "usec" | "µs" | "µsec" | "\\u00b5s" | "âµs" | "microsecond" | "microseconds" => 1e-6,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => 1.0,
    }
}

pub(super) fn attribute<'a>(attributes: &'a Attributes, key: &str) -> Option<&'a str> {
    attributes.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
}

/// Every series in the file. There is at least one.
pub(super) fn find(pages: &mut Pages, moment: bool) -> Result<Vec<Series>> {
    let listed = pages.listed();
    let description = pages.description(0).to_owned();
    if description.starts_with("ImageJ=") {
        return Ok(vec![imagej(pages, &listed, &description, moment)?]);
    }
    if description.trim_end().ends_with("OME>") && description.contains("Pixels") {
        return ome(pages, &description, moment);
    }
    let mut found = Vec::new();
    let mut rest = &listed[..];
    while let Some((series, used)) = shaped(pages, rest, moment)? {
        found.push(series);
        rest = &rest[used..];
    }
    if !rest.is_empty() {
        let text = pages.description(rest[0]);
        let dialect =
            Dialect::Plain(if text.starts_with("{\"shape\"") { String::new() } else { text.to_owned() });
        let stack = pages.stack(rest[0], dialect)?;
        found.push(Series::new(
            stack,
            vec![('I', rest.len(), 1)],
            Storage::Listed(rest.to_vec()),
            None,
            moment,
        ));
    }
    Ok(found)
}

fn imagej(pages: &mut Pages, listed: &[usize], description: &str, moment: bool) -> Result<Series> {
    let pairs = description.lines().filter_map(|line| line.split_once('='));
    let mut fields: Attributes = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let number = |key| attribute(&fields, key)?.trim().parse::<f64>().ok().filter(|&value| value > 0.0);
    let length = |key| number(key).map_or(1, |length| (length as usize).max(1));
    let mut lengths = vec![('T', length("frames")), ('Z', length("slices")), ('C', length("channels"))];
    let images = number("images").map_or(listed.len(), |images| images as usize);
    if strided(&lengths).1 == 1 {
        lengths[0].1 = images.max(1);
    }
    let interval = number("finterval").map(|interval| interval * seconds_in(attribute(&fields, "tunit")));
    let interval = interval.or(number("fps").map(f64::recip));
    let (axes, wanted) = strided(&lengths);
    fields.retain(|(key, _)| !["images", "frames", "slices", "channels"].contains(&key.as_str()));
    let stack = pages.stack(0, Dialect::ImageJ(fields))?;
    Ok(Series::new(stack, axes, storage(pages, listed, wanted)?, interval, moment))
}

/// The series that tifffile wrote from the first of the `listed` pages on, and the number that it takes.
fn shaped(pages: &mut Pages, listed: &[usize], moment: bool) -> Result<Option<(Series, usize)>> {
    let Some(&first) = listed.first() else { return Ok(None) };
    let description = pages.description(first).to_owned();
    let fields: serde_json::Value = serde_json::from_str(&description).unwrap_or_default();
    let Ok(shape) = serde_json::from_value::<Vec<usize>>(fields["shape"].clone()) else { return Ok(None) };
    let Form { height, width, samples, planar, .. } = pages.form(first)?;
    let letters = fields["axes"].as_str().filter(|letters| letters.len() == shape.len()).unwrap_or_default();
    let mut lengths: Vec<(char, usize)> = letters.chars().chain(std::iter::repeat('Q')).zip(shape).collect();
    let mut within = 1usize;
    while within < height * width * samples
        && let Some((_, length)) = lengths.pop()
    {
        within = within.saturating_mul(length);
    }
    let (axes, wanted) = strided(&lengths);
    let mut stack = pages.stack(first, Dialect::Shaped(description))?;
    if within != height * width * samples || wanted == 0 {
        return Ok(None);
    }
    // Three or four frames are saved as the planes of one colour picture, unless the writer is told otherwise.
    if wanted == 1 && planar && listed.len() == 1 && !moment {
        stack = Stack { samples: 1, photometric: 1, extra_samples: Vec::new(), ..stack };
        return Ok(Some((
            Series::new(stack, vec![('Q', samples, 1)], Storage::Samples(first), None, false),
            1,
        )));
    }
    // Pages that were added one at a time each describe themselves.
    if wanted == 1 {
        return Ok(None);
    }
    let own = if fields["truncated"] == true { &listed[..1] } else { listed };
    let storage = storage(pages, own, wanted)?;
    Ok(Some((Series::new(stack, axes, storage, None, moment), wanted.min(own.len()))))
}

fn children<'a>(node: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.descendants().filter(move |child| child.tag_name().name() == name)
}

fn attributes_of(node: Node) -> Attributes {
    let own = node.attributes().filter(|attribute| attribute.namespace().is_none());
    own.map(|attribute| (attribute.name().to_owned(), attribute.value().to_owned())).collect()
}

fn ome(pages: &mut Pages, description: &str, moment: bool) -> Result<Vec<Series>> {
    let text =
        String::from_utf8_lossy(&description.chars().map(|c| c as u8).collect::<Vec<u8>>()).into_owned();
    let document = roxmltree::Document::parse(&text).map_err(|error| unreadable(&pages.name, error))?;
    let mut next = 0;
    let images =
        children(document.root(), "Pixels").map(|pixels| ome_series(pages, pixels, &mut next, moment));
    let found = images.collect::<Result<Vec<_>>>()?;
    if found.is_empty() { Err(unreadable(&pages.name, "its description lists no image")) } else { Ok(found) }
}

/// `next` is the page at which a series starts if it does not say, and is moved past this one.
fn ome_series(pages: &mut Pages, pixels: Node, next: &mut usize, moment: bool) -> Result<Series> {
    let number = |node: Node, key: &str| node.attribute(key).and_then(|text| text.parse::<usize>().ok());
    let listed = pages.listed();
    let samples = children(pixels, "Channel").find_map(|channel| number(channel, "SamplesPerPixel"));
    let length = |letter: char| {
        let length = number(pixels, &format!("Size{letter}")).unwrap_or(1);
        // Colour counts as three channels, though it takes one page.
        (letter, if letter == 'C' { length / samples.unwrap_or(1).max(1) } else { length }.max(1))
    };
    let order = pixels.attribute("DimensionOrder").unwrap_or("XYCZT").chars().rev();
    let (axes, mut wanted) =
        strided(&order.filter(|letter| "CZT".contains(*letter)).map(length).collect::<Vec<_>>());

    let own = pixels.document().root_element().attribute("UUID");
    let mut held: HashMap<usize, usize> = HashMap::new();
    for data in children(pixels, "TiffData") {
        if children(data, "UUID").any(|file| own.is_some() && file.text().map(str::trim) != own) {
            continue;
        }
        let start = |&(letter, _, stride): &Axis| {
            number(data, &format!("First{letter}")).unwrap_or(0).saturating_mul(stride)
        };
        let start = axes.iter().map(start).fold(0, usize::saturating_add);
        let count = number(data, "PlaneCount").or(number(data, "IFD").map(|_| 1)).unwrap_or(wanted);
        let own_pages = listed.iter().skip(number(data, "IFD").unwrap_or(0)).take(count);
        held.extend((start..usize::MAX).zip(own_pages.copied()));
    }
    if children(pixels, "TiffData").next().is_none() {
        held.extend(listed.iter().copied().skip(*next).take(wanted).enumerate());
    }
    *next += held.len();
    // In a folder, each file of a set holds its own part of the series.
    let (axes, found) = if moment && held.len() < wanted {
        wanted = listed.len();
        (vec![('C', wanted, 1)], Some(listed))
    } else {
        (axes, (0..wanted).map(|plane| held.get(&plane).copied()).collect::<Option<Vec<usize>>>())
    };
    let found = found.ok_or_else(|| {
        Error::Data(format!(
            "{} declares {wanted} images but holds {}; save the whole series as one file",
            pages.name,
            held.len()
        ))
    })?;
    let interval = pixels.attribute("TimeIncrement").and_then(|text| text.parse::<f64>().ok());
    let interval = interval.map(|interval| interval * seconds_in(pixels.attribute("TimeIncrementUnit")));
    let dialect = Dialect::Ome {
        image: pixels.parent().map(attributes_of).unwrap_or_default(),
        pixels: attributes_of(pixels),
        channels: children(pixels, "Channel").map(attributes_of).collect(),
    };
    Ok(Series::new(pages.stack(found[0], dialect)?, axes, Storage::Listed(found), interval, moment))
}
