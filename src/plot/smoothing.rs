//! An input and its estimate, gathered as they stream past and then drawn.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::canvas::Canvas;
use super::chart::{Trace, columns_for, times};
use super::estimates::{MOST_CHANNELS, PENS, STRIP, STRIP_SIDE, Track, column, deviation_strip, remark};
use super::picture::{Lens, spread};
use super::ruler::Ruler;
use crate::error::{Error, Result};
use crate::sequence::{Sequence, channel_name, count};
use crate::tasks::Smoothed;

/// The frames in the close-up of a long series.
const CLOSE_UP: usize = 200;

/// How a video is shown: as small frames, and by one of its values over time.
struct View {
    lens: Lens,
    index: usize,
    title: String,
}

/// The row and column of about the pixel that changes most.
fn busiest_pixel(frames: &Sequence, [height, width]: [usize; 2]) -> Option<[usize; 2]> {
    let lens = Lens::new(frames, 48)?;
    let pictures: Vec<_> = spread(frames.len(), 32).map(|t| lens.picture(frames, t).pixels).collect();
    let change = |&pixel: &usize| -> u32 {
        pictures.windows(2).map(|pair| u32::from(pair[0][pixel][1].abs_diff(pair[1][pixel][1]))).sum()
    };
    let pixel = (0..lens.height * lens.width).max_by_key(change)?;
    let middle = |index: usize, old: usize, new: usize| (2 * index + 1) * old / (2 * new);
    Some([middle(pixel / lens.width, height, lens.height), middle(pixel % lens.width, width, lens.width)])
}

impl View {
    fn new(frames: &Sequence) -> Option<Self> {
        let [height, width, channels] = frames.image_shape()?;
        let [row, column] = busiest_pixel(frames, [height, width])?;
        let (colour, name) = if matches!(channels, 3 | 4) { (1, "green of the ") } else { (0, "") };
        Some(Self {
            lens: Lens::new(frames, STRIP_SIDE)?,
            index: (row * width + column) * channels + colour,
            title: format!("{name}pixel at row {row}, column {column}"),
        })
    }
}

/// What is kept of a sequence of unknown length.
#[derive(Default)]
struct Reel {
    len: usize,
    /// The pieces of a series, or of a video's one value.
    pieces: Vec<Sequence>,
    /// Every frame of a video whose number is a multiple of 2 to the power `thinned`, shrunken.
    frames: Vec<Vec<[f64; 3]>>,
    thinned: u32,
}

impl Reel {
    fn push(&mut self, piece: &Sequence, view: Option<&View>) -> Result<()> {
        let first = self.len;
        self.len += piece.len();
        let Some(view) = view else {
            self.pieces.push(piece.clone());
            return Ok(());
        };
        self.pieces.push(Sequence::new(column(piece, view.index), &[])?);
        while self.len >> self.thinned > 3 * STRIP {
            self.frames = self.frames.drain(..).step_by(2).collect();
            self.thinned += 1;
        }
        for t in (self.frames.len() << self.thinned..self.len).step_by(1 << self.thinned) {
            self.frames.push(view.lens.shrink(piece.slice(t - first..t - first + 1).values()));
        }
        Ok(())
    }

    fn column(&self, index: usize) -> Vec<f64> {
        self.pieces.iter().flat_map(|piece| column(piece, index)).collect()
    }

    fn strip(&self) -> impl Iterator<Item = &Vec<[f64; 3]>> {
        spread(self.frames.len(), STRIP).map(|index| &self.frames[index])
    }
}

/// Gathers an input and its estimate, each in any pieces. Of a video it keeps only what is drawn.
#[derive(Default)]
pub(crate) struct Smoothing {
    /// No frames, with the input's shape and names.
    form: Option<Sequence>,
    view: Option<View>,
    input: Reel,
    mean: Reel,
    std: Reel,
}

impl Smoothing {
    /// Takes the next frames of the input. They must come before their estimates.
    pub fn input(&mut self, frames: &Sequence) -> Result<()> {
        if self.form.is_none() {
            (self.form, self.view) = (Some(frames.slice(0..0)), View::new(frames));
        }
        self.check(frames)?;
        self.input.push(frames, self.view.as_ref())
    }

    /// Takes the estimates of the next frames.
    pub fn estimate(&mut self, Smoothed { mean, std, .. }: &Smoothed) -> Result<()> {
        [mean].into_iter().chain(std).try_for_each(|frames| self.check(frames))?;
        self.mean.push(mean, self.view.as_ref())?;
        std.iter().try_for_each(|std| self.std.push(std, self.view.as_ref()))
    }

    fn check(&self, frames: &Sequence) -> Result<()> {
        self.form.iter().try_for_each(|form| form.check_same_shape(frames))
    }

    /// Adds the drawing to `canvas`.
    pub fn draw(&self, canvas: &mut Canvas) -> Result<()> {
        let len = self.input.len;
        let Some(form) = self.form.as_ref().filter(|_| self.mean.len == len) else {
            let has = count(self.mean.len, "frame");
            let needs = count(len, "frame");
            return Err(Error::Data(format!("the estimate has {has} but the input has {needs}")));
        };
        let (titles, remark): (Vec<_>, _) = match &self.view {
            Some(View { lens, title, .. }) => {
                let pictures = |reel: &Reel| reel.strip().map(|colours| lens.develop(colours)).collect();
                let shown = spread(self.mean.frames.len(), STRIP).map(|i| i << self.mean.thinned);
                canvas.strip("input", pictures(&self.input), &[], STRIP);
                canvas.strip("estimate", pictures(&self.mean), &shown.collect::<Vec<_>>(), STRIP);
                deviation_strip(canvas, *lens, &self.std.strip().cloned().collect::<Vec<_>>());
                (vec![title.clone()], String::new())
            }
            None => {
                let name = |index: usize| channel_name(form.source.channels.as_deref(), index);
                ((0..form.width().min(MOST_CHANNELS)).map(name).collect(), remark(form.width()))
            }
        };
        let keys = [("input", PENS[0]), ("estimate", PENS[1]), ("90% band", PENS[2])];
        canvas.legend(&keys[..2 + usize::from(self.std.len > 0)], &remark);
        let steps = self.input.pieces.iter().filter_map(|piece| piece.source.steps.as_deref()).flatten();
        let steps: Vec<_> = steps.map(|&step| step as f64).collect();
        let times = if steps.len() == len && steps.is_sorted() { steps } else { times(0, len) };
        let ruler =
            Ruler::new(&times, self.input.pieces.iter().map(|piece| &piece.source.stamps)).map(Arc::new);
        // A long series shows only its outline, so each channel gets a close-up beside it.
        let close = len > 10 * CLOSE_UP && titles.len() <= 12;
        let columns = if close { 2 } else { columns_for(titles.len()) };
        let bins = canvas.bins(columns);
        let charts = titles.par_iter().enumerate().flat_map_iter(|(index, title)| {
            let values = self.input.column(index);
            let track =
                Track { mean: self.mean.column(index), std: self.std.column(index), ruler: ruler.clone() };
            let chart = |title: String, rows: Range<usize>| {
                let input = Trace::line(&times[rows.clone()], &values[rows.clone()], bins);
                track.chart(title, input, rows.clone(), &times[rows], bins)
            };
            let close_up = close.then(|| chart(format!("{title}, close up"), len / 2..len / 2 + CLOSE_UP));
            [chart(title.clone(), 0..len)].into_iter().chain(close_up)
        });
        canvas.grid(&charts.collect::<Vec<_>>(), columns);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reel_keeps_the_same_frames_however_they_arrive() {
        let video = Sequence::new((0..250).collect::<Vec<u8>>(), &[1, 1]).unwrap();
        let view = View::new(&video);
        for size in [1, 7, 250] {
            let mut reel = Reel::default();
            for start in (0..250).step_by(size) {
                reel.push(&video.slice(start..250.min(start + size)), view.as_ref()).unwrap();
            }
            let kept: Vec<_> = reel.frames.iter().map(|colours| colours[0][0] as usize).collect();
            assert_eq!(kept, (0..250).step_by(16).collect::<Vec<_>>());
        }
    }
}
