//! Values over time, thinned to what can be seen, and grids of such charts.

use std::sync::Arc;

use super::axes::{Axes, Scale, extent};
use super::canvas::{Area, Canvas, Ink, Pen, Point};
use super::ruler::Ruler;
use crate::sequence::count;

/// The lowest and highest values over time. A long series is cut into bins, so no peak is lost.
#[derive(Clone, Debug)]
pub(crate) struct Trace {
    /// Unbroken runs of time, low and high.
    runs: Vec<Vec<[f64; 3]>>,
    binned: bool,
}

impl Trace {
    /// From a low and a high value at each of the increasing whole `times`. A missing one leaves a gap.
    pub fn new(times: &[f64], spans: impl IntoIterator<Item = [f64; 2]>, bins: usize) -> Self {
        let first = times.first().unwrap_or(&0.0);
        let last = times.last().unwrap_or(&0.0);
        // A few values to a bin still look better as a line.
        let size =
            Some(((last - first + 1.0) / bins as f64).ceil()).filter(|&size| size > 3.0).unwrap_or(1.0);
        let mut runs = Vec::<Vec<[f64; 3]>>::new();
        let mut open = None;
        for (time, [low, high]) in times.iter().zip(spans) {
            if !(low.is_finite() && high.is_finite()) {
                continue;
            }
            let bin = ((time - first) / size) as usize;
            let point = [first + bin as f64 * size + (size - 1.0) / 2.0, low, high];
            match (runs.last_mut(), open.replace(bin)) {
                (Some(run), Some(open)) if open == bin => {
                    run.last_mut().into_iter().for_each(|[_, a, b]| (*a, *b) = (a.min(low), b.max(high)));
                }
                (Some(run), Some(open)) if open + 1 == bin => run.push(point),
                _ => runs.push(vec![point]),
            }
        }
        Self { runs, binned: size > 1.0 }
    }

    pub fn line(times: &[f64], values: &[f64], bins: usize) -> Self {
        Self::new(times, values.iter().map(|&value| [value; 2]), bins)
    }

    fn draw(&self, canvas: &mut Canvas, axes: &Axes, pen: Pen) {
        let area = pen.filled || self.binned;
        let outline = |run: &Vec<[f64; 3]>| -> Vec<Point> {
            let lower = run.iter().rev().filter(|_| area).map(|&[time, low, _]| axes.at(time, low));
            run.iter().map(|&[time, _, high]| axes.at(time, high)).chain(lower).collect()
        };
        let (lone, runs): (Vec<_>, Vec<_>) = self.runs.iter().partition(|run| run.len() == 1);
        canvas.path(runs.into_iter().map(outline).collect(), Pen { filled: area, ..pen });
        canvas.path(lone.into_iter().map(outline).collect(), Pen { width: 2.5, filled: false, ..pen });
    }
}

/// Traces that share their axes, in the order in which they are drawn.
#[derive(Clone, Debug)]
pub(crate) struct Chart {
    pub title: String,
    pub traces: Vec<(Trace, Pen)>,
    pub ruler: Option<Arc<Ruler>>,
}

impl Chart {
    /// The scales of time and of value that hold every trace.
    pub fn scales(&self) -> (Scale, Scale) {
        let points = || self.traces.iter().flat_map(|(trace, _)| &trace.runs).flatten();
        (
            Scale::counting(points().map(|point| point[0])),
            Scale::around(points().flat_map(|&[_, low, high]| [low, high])),
        )
    }

    pub fn draw(&self, canvas: &mut Canvas, cell: Area) {
        let (x, y) = self.scales();
        let axes = Axes::draw_with(canvas, cell, &self.title, [x, y], self.ruler.as_deref());
        self.draw_on(canvas, &axes);
    }

    pub fn draw_on(&self, canvas: &mut Canvas, axes: &Axes) {
        self.traces.iter().for_each(|(trace, pen)| trace.draw(canvas, axes, *pen));
    }
}

/// The times of so many frames from `first` on.
pub(crate) fn times(first: usize, count: usize) -> Vec<f64> {
    (first..first + count).map(|time| time as f64).collect()
}

/// The columns of a grid of so many `charts`.
pub(super) fn columns_for(charts: usize) -> usize {
    match charts {
        ..=5 => 1,
        6..=12 => 2,
        13..=24 => 3,
        _ => 4,
    }
}

impl Canvas {
    /// The bins for a trace in a grid with so many `columns`.
    pub fn bins(&self, columns: usize) -> usize {
        (self.width as usize / columns).max(400)
    }

    /// Adds `charts` in rows of so many `columns`.
    pub fn grid(&mut self, charts: &[Chart], columns: usize) {
        let height = match charts.len().div_ceil(columns) {
            1 => 260.0,
            2..=4 => 160.0,
            _ => 115.0,
        };
        for charts in charts.chunks(columns) {
            let row = self.row(height);
            let width = row.width / columns as f32;
            for (column, chart) in charts.iter().enumerate() {
                chart.draw(self, Area { left: row.left + column as f32 * width, width, ..row });
            }
        }
    }

    /// Adds one chart of named `lines`.
    pub fn lines(&mut self, title: &str, lines: &[(&str, &[f64])]) {
        let pen = |index: usize| Pen::line(Ink::Line(index), 1.5);
        if lines.len() > 1 {
            self.legend(&(0..).zip(lines).map(|(i, line)| (line.0, pen(i))).collect::<Vec<_>>(), "");
        }
        let trace = |values: &[f64]| Trace::line(&times(0, values.len()), values, self.bins(1));
        let traces = (0..).zip(lines).map(|(index, line)| (trace(line.1), pen(index))).collect();
        self.grid(&[Chart { title: title.into(), traces, ruler: None }], 1);
    }

    /// Adds a detector's `scores`, with its `threshold` and the frames that are above it.
    pub fn scores(&mut self, scores: &[f64], threshold: f64) {
        let times = times(0, scores.len());
        let bins = self.bins(1);
        let pens = [Pen::line(Ink::Estimate, 1.2), Pen::line(Ink::Alarm, 1.2), Pen::wash(Ink::Alarm, 0.2)];
        let alarms = scores.iter().filter(|&&score| score > threshold).count();
        self.legend(
            &[("score", pens[0]), (&format!("threshold, {threshold:.2}"), pens[1]), ("alarm", pens[2])],
            &format!("{} in {}", count(alarms, "alarm"), count(scores.len(), "frame")),
        );
        let level = Trace::line(&times, &vec![threshold; times.len()], bins);
        let traces = vec![(Trace::line(&times, scores, bins), pens[0]), (level, pens[1])];
        let chart = Chart { title: "score of each frame".into(), traces, ruler: None };
        let (x, mut y) = chart.scales();
        let cell = self.row(300.0);
        // A gross fault would press the threshold and all normal frames into one line.
        if y.high > 20.0 * threshold.max(1.0) {
            y = y.compressed();
            (y.low, y.high) = (extent(scores.iter().copied().chain([0.0]))[0] - 0.5, 1.5 * y.high);
        }
        let axes = Axes::draw(self, cell, &chart.title, x, y);
        let raised = scores.iter().map(|&score| [if score > threshold { score } else { f64::NAN }; 2]);
        for run in Trace::new(&times, raised, bins).runs {
            let [left, right] = [run[0][0] - 0.5, run[run.len() - 1][0] + 0.5].map(|t| axes.at(t, y.low)[0]);
            self.rectangle(Area { left: left - 1.0, width: right - left + 2.0, ..axes.area }, pens[2]);
        }
        chart.draw_on(self, &axes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_peaks_and_gaps() {
        let mut values = vec![0.0; 100_000];
        (values[12_345], values[77_777]) = (9.0, -4.0);
        values[50_000..51_000].fill(f64::NAN);
        let trace = Trace::line(&times(0, values.len()), &values, 500);
        let points = trace.runs.concat();
        assert!(trace.runs.len() == 2 && points.len() == 495);
        let unusual: Vec<_> = points.into_iter().filter(|point| point[1] != point[2]).collect();
        assert_eq!(unusual, [[12_299.5, 0.0, 9.0], [77_699.5, -4.0, 0.0]]);
    }
}
