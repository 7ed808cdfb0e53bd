//! A path through latent space, coloured by time.

use std::ops::Range;

use nalgebra::DMatrix;

use super::axes::{Axes, Scale};
use super::canvas::{Area, Canvas, Ink, Pen};
use super::chart::{Chart, Trace, times};
use crate::sequence::count;

/// A longer path is drawn as this many dots, since its line would be a solid tangle.
const MOST_POINTS: usize = 5000;
/// The colours from the start of a path to its end.
const SHADES: usize = 32;
/// The latents that are drawn against time.
const MOST_LATENTS: usize = 4;

/// The latents of some sequences, one after another.
pub(crate) struct Path<'a> {
    /// A frame to a column.
    pub latents: &'a DMatrix<f64>,
    pub sequences: Vec<Range<usize>>,
}

impl Path<'_> {
    /// Where a frame lies in the plane that is drawn: its first two latents, or its time and its only one.
    pub fn place(&self, frame: usize) -> [f64; 2] {
        match self.latents.nrows() {
            0 => [f64::NAN; 2],
            1 => [frame as f64, self.latents[(0, frame)]],
            _ => [self.latents[(0, frame)], self.latents[(1, frame)]],
        }
    }

    /// Draws the path in its plane.
    pub fn draw(&self, canvas: &mut Canvas, cell: Area) -> Axes {
        let len = self.latents.ncols();
        let [x, y] = [0, 1].map(|axis| Scale::around((0..len).map(|frame| self.place(frame)[axis])));
        let title = if self.latents.nrows() > 1 { "z2 against z1" } else { "z1 against time" };
        let axes = Axes::draw(canvas, cell, title, x, y);
        let stride = len.div_ceil(MOST_POINTS).max(1);
        let point = |frame: usize| {
            let [x, y] = self.place(frame);
            (x + y).is_finite().then(|| axes.at(x, y))
        };
        for shade in 0..SHADES {
            let from = shade * len / SHADES;
            let to = (shade + 1) * len / SHADES;
            let ink = Ink::Time(shade as f32 / (SHADES - 1) as f32);
            if stride > 1 {
                let dots = (from..to).step_by(stride).filter_map(point).map(|dot| vec![dot]);
                canvas.path(dots.collect(), Pen::line(ink, 2.2));
            } else {
                let part = |frames: &Range<usize>| frames.start.max(from)..frames.end.min(to + 1);
                let runs = self.sequences.iter().map(|frames| part(frames).filter_map(point).collect());
                canvas.path(runs.collect(), Pen::line(ink, if len > 1000 { 0.8 } else { 1.3 }));
            }
        }
        axes
    }

    /// Adds the key to the colours.
    pub fn legend(&self, canvas: &mut Canvas) {
        let keys = [("start", 0.0), ("end", 1.0)];
        let latents = count(self.latents.nrows(), "latent");
        let frames = count(self.latents.ncols(), "frame");
        canvas.legend(
            &keys.map(|(name, t)| (name, Pen::line(Ink::Time(t), 2.0))),
            &format!("{latents}, {frames}"),
        );
    }

    /// Adds the path, and beside it the leading latents against time.
    pub fn draw_with_charts(&self, canvas: &mut Canvas) {
        self.legend(canvas);
        let row = canvas.row(480.0);
        let shown = self.latents.nrows().min(MOST_LATENTS);
        let width = row.width / 2.0;
        let height = row.height / shown as f32;
        self.draw(canvas, Area { width, ..row });
        let times = times(0, self.latents.ncols());
        for (index, latent) in self.latents.row_iter().take(shown).enumerate() {
            let trace = Trace::new(&times, latent.iter().map(|&value| [value; 2]), canvas.bins(1));
            let traces = vec![(trace, Pen::line(Ink::Estimate, 1.0))];
            let cell = Area { left: row.left + width, top: row.top + index as f32 * height, width, height };
            Chart { title: format!("z{}", index + 1), traces, ruler: None }.draw(canvas, cell);
        }
    }
}
