//! TIFF files of one page or many, as microscopes write them.

mod describe;
mod pages;
mod series;
mod write;

use std::path::Path;
use std::sync::Arc;

pub(in crate::io) use write::TiffWriter;

use super::frame;
use crate::error::{Error, Result};
use crate::io::clip::Clip;
use crate::sequence::{Sequence, Source, check_memory, with_depth};
use pages::Pages;
use series::Series;

/// A clip for each series in the file. The slowest axis is time, and the others become channels.
pub(in crate::io) fn read(path: &Path) -> Result<Vec<Clip>> {
    let mut pages = Pages::open(path)?;
    let all = series::find(&mut pages, false)?;
    let several = all.len() > 1;
    let clip = |(index, series): (usize, Series)| {
        let name = if several { format!("{}[{index}]", pages.name) } else { pages.name.clone() };
        let source = Source { name: Some(name), ..series.source() };
        let length = series.frames;
        let mut pages = pages.reopen()?;
        let frames = (0..length).map(move |time| series.frame(&mut pages, time));
        Ok(Clip { frames: Box::new(frames), source, length: Some(length), skipped: 0 })
    };
    all.into_iter().enumerate().map(clip).collect()
}

/// A file that is one moment of a folder.
pub(in crate::io) fn read_moment(path: &Path) -> Result<Sequence> {
    let mut pages = Pages::open(path)?;
    match &series::find(&mut pages, true)?[..] {
        [only] if only.frames == 1 => only.frame(&mut pages, 0),
        _ => Err(Error::Data(format!("{} has several pages; give it as an input of its own", pages.name))),
    }
}

impl Series {
    fn source(&self) -> Source {
        Source { frame_rate: self.frame_rate, stack: Some(Arc::clone(&self.stack)), ..Source::default() }
    }

    /// One frame, with a channel for each sample of each of its pages.
    fn frame(&self, pages: &mut Pages, time: usize) -> Result<Sequence> {
        let count = self.stack.channels() / self.stack.samples;
        let first = pages.read(self.place(time, 0))?;
        let bytes = count as f64 * first.values().bytes().len() as f64;
        check_memory(bytes, || format!("a frame of {}", pages.name), "save fewer slices or channels")?;
        let rest = (1..count).map(|plane| pages.read(self.place(time, plane)));
        let planes = [Ok(first)].into_iter().chain(rest).collect::<Result<Vec<_>>>()?;
        let mut whole = match &planes[..] {
            [only] => only.clone(),
            _ => interleave(&Sequence::concat(&planes)?, &pages.name)?,
        };
        whole.source = Source { name: whole.source.name, ..self.source() };
        Ok(whole)
    }
}

/// One frame whose channels are those of all these `planes`.
fn interleave(planes: &Sequence, name: &str) -> Result<Sequence> {
    let [height, width, samples] = planes.image_shape().unwrap_or_default();
    let values = with_depth!(planes.values().depth(), T => {
        let stacked = planes.values().to_vec::<T>();
        let pixel = |at: usize| stacked.chunks_exact(planes.width()).flat_map(move |plane| &plane[at * samples..][..samples]);
        (0..height * width).flat_map(pixel).copied().collect::<Vec<T>>().into()
    });
    frame(values, [height, width, samples * planes.len()], name)
}
