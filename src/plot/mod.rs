//! Figures of a model's results, as PNG or SVG.
//!
//! A long series is drawn as its outline, which keeps every peak. Of a wide one the first 64
//! channels are drawn, and of a video a strip of six frames.
//!
//! ```
//! use framefold::plot::Figure;
//!
//! let figure = Figure::scores(&[0.2, -0.5, 6.0, 7.5, 0.1], 3.0);
//! assert!(figure.svg()?.contains("2 alarms in 5 frames"));
//! # Ok::<(), framefold::Error>(())
//! ```

pub(crate) mod axes;
pub(crate) mod bitmap;
pub(crate) mod canvas;
mod chart;
mod estimates;
#[cfg(feature = "cli")]
pub(crate) mod overlay;
mod paint;
pub(crate) mod path;
pub(crate) mod picture;
mod ruler;
mod smoothing;
pub(crate) mod svg;

use std::path::Path;

use nalgebra::DMatrix;

pub(crate) use smoothing::Smoothing;

use self::canvas::Canvas;
use crate::error::{Error, Result};
use crate::io::disk::{check_destination, write_atomically};
use crate::sequence::Sequence;
use crate::sequence::Timeline;
use crate::tasks::{Forecast, Smoothed};

const WIDTH: f32 = 1000.0;

/// A finished drawing.
#[derive(Clone, Debug)]
pub struct Figure(Canvas);

/// Whether `path` names an SVG file, as opposed to a PNG file.
fn is_svg(path: &Path) -> Result<bool> {
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "svg" || extension == "png" => Ok(extension == "svg"),
        _ => Err(Error::Usage(format!("{}: the name of a plot must end in .png or .svg", path.display()))),
    }
}

/// Fails if a figure could not be saved at `path`. Call it before long work.
pub fn check_output(path: impl AsRef<Path>) -> Result<()> {
    is_svg(path.as_ref())?;
    check_destination(path)
}

impl Figure {
    fn blank() -> Self {
        Self(Canvas::new(WIDTH))
    }

    /// The input and its estimate, with the 90% band if `smoothed` has standard deviations.
    pub fn smoothing(input: &Sequence, smoothed: &Smoothed) -> Result<Self> {
        let mut smoothing = Smoothing::default();
        smoothing.input(&input.conform(smoothed.mean.shape()))?;
        smoothing.estimate(smoothed)?;
        Self::gathered(&smoothing)
    }

    /// As [`smoothing`](Self::smoothing), for an estimate that came in pieces.
    pub(crate) fn gathered(smoothing: &Smoothing) -> Result<Self> {
        let mut figure = Self::blank();
        smoothing.draw(&mut figure.0).map(|()| figure)
    }

    /// The end of the past, then the forecast with its 90% band.
    pub fn forecast(past: &Sequence, forecast: &Forecast) -> Result<Self> {
        let mut figure = Self::blank();
        let past = past.conform(forecast.mean.shape());
        figure.0.forecast(&past, &forecast.mean, &forecast.std).map(|()| figure)
    }

    /// Latent paths, each T×d: in the plane of their first two latents, and against time.
    pub fn latents(paths: &[DMatrix<f64>]) -> Result<Self> {
        let all = Sequence::concat(&paths.iter().map(Sequence::from_rows).collect::<Result<Vec<_>>>()?)?;
        let latents = &DMatrix::from_vec(all.width(), all.len(), all.values().to_vec());
        let sequences = Timeline::new(paths.iter().map(DMatrix::nrows)).sequences().collect();
        let mut figure = Self::blank();
        path::Path { latents, sequences }.draw_with_charts(&mut figure.0);
        Ok(figure)
    }

    /// A detector's scores, with its threshold and the alarms that follow from it.
    pub fn scores(scores: &[f64], threshold: f64) -> Self {
        let mut figure = Self::blank();
        figure.0.scores(scores, threshold);
        figure
    }

    /// Named lines, each with a value for every frame, in one chart.
    pub fn lines(title: &str, lines: &[(&str, &[f64])]) -> Self {
        let mut figure = Self::blank();
        figure.0.lines(title, lines);
        figure
    }

    /// Named sequences with frames of one shape: videos as strips, and series channel by channel.
    pub fn sequences(sequences: &[(&str, &Sequence)]) -> Result<Self> {
        let mut figure = Self::blank();
        figure.0.compare(sequences).map(|()| figure)
    }

    /// The text of an SVG file, which can also stand in an HTML page.
    pub fn svg(&self) -> Result<String> {
        self.0.svg()
    }

    /// The bytes of a PNG file. Its font has the Latin, Greek and Cyrillic letters; use SVG for others.
    pub fn png(&self) -> Result<Vec<u8>> {
        self.0.png()
    }

    /// Writes a .png or a .svg file. If that fails, an earlier file of the name is left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = if is_svg(path.as_ref())? { self.svg()?.into_bytes() } else { self.png()? };
        write_atomically(path, bytes)
    }
}
