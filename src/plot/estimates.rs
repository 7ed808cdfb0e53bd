//! Inputs beside their estimates: channels with bands for a series, and strips of frames for a video.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::axes::extent;
use super::canvas::{Canvas, Ink, Pen};
use super::chart::{Chart, Trace, columns_for, times};
use super::picture::{Lens, spread};
use super::ruler::Ruler;
use crate::error::Result;
use crate::gaussian::BAND;
use crate::sequence::{Sequence, channel_name, with_values};

pub(super) const MOST_CHANNELS: usize = 64;
/// The frames in a strip, and the pixels along the longer side of each.
pub(super) const STRIP: usize = 6;
pub(super) const STRIP_SIDE: usize = 240;

pub(super) const PENS: [Pen; 3] =
    [Pen::line(Ink::Input, 1.0), Pen::line(Ink::Estimate, 1.4), Pen::wash(Ink::Estimate, 0.2)];

/// Value `index` of every frame.
pub(super) fn column(frames: &Sequence, index: usize) -> Vec<f64> {
    with_values!(frames.values(), values => {
        values.iter().skip(index).step_by(frames.width()).map(|&value| Into::<f64>::into(value)).collect()
    })
}

pub(super) fn remark(channels: usize) -> String {
    match channels > MOST_CHANNELS {
        true => format!("the first {MOST_CHANNELS} of {channels} channels"),
        false => String::new(),
    }
}

/// One channel's estimate. It may have no deviations.
pub(super) struct Track {
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
    pub ruler: Option<Arc<Ruler>>,
}

impl Track {
    /// The band, the `input` and the mean, of which `rows` have these `times`.
    pub fn chart(
        &self,
        title: String,
        input: Trace,
        rows: Range<usize>,
        times: &[f64],
        bins: usize,
    ) -> Chart {
        let band = self.mean.iter().zip(&self.std).skip(rows.start);
        let band = Trace::new(times, band.map(|(mean, std)| [mean - BAND * std, mean + BAND * std]), bins);
        let mean = Trace::line(times, &self.mean[rows], bins);
        Chart {
            title,
            traces: vec![(band, PENS[2]), (input, PENS[0]), (mean, PENS[1])],
            ruler: self.ruler.clone(),
        }
    }
}

/// Adds a strip of shrunken standard deviations, if there are any.
pub(super) fn deviation_strip(canvas: &mut Canvas, lens: Lens, deviations: &[Vec<[f64; 3]>]) {
    if deviations.is_empty() {
        return;
    }
    let [least, most] = extent(deviations.iter().flatten().flatten().copied());
    let lens = lens.between(least, most);
    let digits = (2.0 - most.log10().floor()).clamp(0.0, 9.0) as usize;
    let name = format!("standard deviation, from {least:.digits$} (black) to {most:.digits$} (white)");
    canvas.strip(&name, deviations.iter().map(|colours| lens.develop(colours)).collect(), &[], STRIP);
}

impl Canvas {
    /// Adds the end of the `past`, and the forecast that follows it.
    pub fn forecast(&mut self, past: &Sequence, mean: &Sequence, std: &Sequence) -> Result<()> {
        [mean, std].into_iter().try_for_each(|frames| past.check_same_shape(frames))?;
        let steps = past.source.steps.as_deref().filter(|steps| steps.len() == past.len());
        let step = |row: usize| steps.map_or(row, |steps| steps[row]);
        let now = past.len().checked_sub(1).map_or(0, |last| step(last) + 1);
        let ahead = mean.len().min(std.len());
        if let Some(lens) = Lens::new(past, STRIP_SIDE) {
            let last: Vec<_> = (past.len().saturating_sub(STRIP)..past.len()).collect();
            self.strip("past", last.iter().map(|&t| lens.picture(past, t)).collect(), &last, STRIP);
            let shown = spread(ahead, STRIP);
            let numbers: Vec<_> = shown.clone().map(|t| now + t).collect();
            self.strip("forecast", shown.clone().map(|t| lens.picture(mean, t)).collect(), &numbers, STRIP);
            let deviations: Vec<_> = shown.map(|t| lens.shrink(std.slice(t..t + 1).values())).collect();
            deviation_strip(self, lens, &deviations);
            return Ok(());
        }
        let keys = [("past", PENS[0]), ("forecast", PENS[1]), ("90% band", PENS[2])];
        self.legend(&keys, &remark(past.width()));
        let rows = past.len().saturating_sub((2 * ahead).max(60))..past.len();
        let before = rows.clone().map(|row| step(row) as f64).collect::<Vec<_>>();
        let after = times(now, ahead);
        let recent = past.slice(rows);
        let channels = past.width().min(MOST_CHANNELS);
        let names = past.source.channels.as_deref().or(mean.source.channels.as_deref());
        let columns = columns_for(channels);
        let bins = self.bins(columns_for(channels));
        let ruler = Ruler::new(&[&before[..], &after].concat(), [&recent.source.stamps, &mean.source.stamps])
            .map(Arc::new);
        let chart = |index: usize| {
            let track = Track { mean: column(mean, index), std: column(std, index), ruler: ruler.clone() };
            let past = Trace::line(&before, &column(&recent, index), bins);
            track.chart(channel_name(names, index), past, 0..ahead, &after, bins)
        };
        self.grid(&(0..channels).into_par_iter().map(chart).collect::<Vec<_>>(), columns);
        Ok(())
    }

    /// Adds named sequences of one kind: a strip of each video, or the channels of each series together.
    pub fn compare(&mut self, sequences: &[(&str, &Sequence)]) -> Result<()> {
        let Some(&(_, first)) = sequences.first() else { return Ok(()) };
        sequences.iter().try_for_each(|(_, frames)| first.check_same_shape(frames))?;
        if let Some(lens) = Lens::new(first, STRIP_SIDE) {
            for (name, frames) in sequences {
                let shown: Vec<_> = spread(frames.len(), STRIP).collect();
                self.strip(name, shown.iter().map(|&t| lens.picture(frames, t)).collect(), &shown, STRIP);
            }
            return Ok(());
        }
        let pen = |index: usize| index.checked_sub(1).map_or(PENS[0], |line| Pen::line(Ink::Line(line), 1.2));
        let keys: Vec<_> = (0..).zip(sequences).map(|(index, (name, _))| (*name, pen(index))).collect();
        self.legend(&keys, &remark(first.width()));
        let channels = first.width().min(MOST_CHANNELS);
        let columns = columns_for(channels);
        let bins = self.bins(columns_for(channels));
        let chart = |channel: usize| {
            let trace =
                |frames: &Sequence| Trace::line(&times(0, frames.len()), &column(frames, channel), bins);
            let traces =
                (0..).zip(sequences).map(|(index, (_, frames))| (trace(frames), pen(index))).collect();
            Chart { title: channel_name(first.source.channels.as_deref(), channel), traces, ruler: None }
        };
        self.grid(&(0..channels).into_par_iter().map(chart).collect::<Vec<_>>(), columns);
        Ok(())
    }
}
