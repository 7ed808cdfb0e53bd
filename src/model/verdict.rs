//! How well a model predicted frames that it had not learned from.

use serde::{Deserialize, Serialize};

use super::Model;
use super::origin::Origin;
use crate::sequence::count;

/// What the held-out frames showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// It clearly predicts better than both plain methods.
    Learned,
    /// It does so in some channel of a series, but not over all of them.
    Partly,
    /// It predicts better than the usual value, but not clearly better than the last one.
    NoBetter,
    /// It does not clearly predict better than the usual value.
    Nothing,
    /// Too few frames were held out to tell.
    Unsure,
}

/// The mean absolute errors of predictions one frame ahead, in the input's units.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Errors {
    /// The channel's number. All the values of a video count as channel 0.
    pub channel: usize,
    /// The model's.
    pub model: f64,
    /// That of repeating the last value that was seen.
    pub last_value: f64,
    /// That of always giving the usual value: a channel's median, or a pixel's mean.
    pub usual_value: f64,
    /// The share of the values that lay in the 90% band.
    pub coverage: f64,
}

impl Errors {
    /// The error of the better plain method.
    pub fn plain(&self) -> f64 {
        self.last_value.min(self.usual_value)
    }
}

/// A model that was tried.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    /// What it is, in words.
    pub name: String,
    /// Its held-out log evidence, in nats a frame.
    pub evidence: f64,
    /// Whether it was chosen. Forecasts and simplicity count too, so its evidence need not be the highest.
    pub chosen: bool,
}

/// How a model like this one, fitted to most of the frames, predicted the rest. It prints as a sentence.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The conclusion.
    pub finding: Finding,
    /// The held-out frames that were predicted.
    pub frames: usize,
    /// The model's error over that of each channel's better plain method. Below 1 is better.
    pub relative_error: f64,
    /// The share of the values that lay in the 90% band.
    pub coverage: f64,
    /// For each channel that was predicted and seen.
    pub errors: Vec<Errors>,
    /// The models that were tried, from the highest evidence down.
    pub candidates: Vec<Candidate>,
}

/// Some held-out frames beside their predictions, for the report.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Exhibit {
    /// Consecutive frames of the first so many channels: as seen, their means and their deviations.
    Series { origin: Origin, width: usize, values: [Vec<f64>; 3] },
    /// Small colour pictures of this height and width: for each frame, as seen and as predicted.
    Video { shape: [usize; 2], frames: Vec<(Origin, [Vec<u8>; 2])> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub exhibit: Exhibit,
}

impl Judgement {
    pub fn is_sound(&self) -> bool {
        match &self.exhibit {
            Exhibit::Series { width, values, .. } => {
                (1..=values[0].len()).contains(width)
                    && values.iter().all(|own| own.len() == values[0].len() && own.len() % width == 0)
            }
            Exhibit::Video { shape: [height, width], frames } => {
                let size = height.saturating_mul(*width).saturating_mul(3);
                size > 0 && frames.iter().flat_map(|frame| &frame.1).all(|pixels| pixels.len() == size)
            }
        }
    }
}

impl Model {
    /// What held-out frames said of it. There is none if it was fitted with `paper`, for sampling alone,
    /// by an earlier version, or to frames too still to hold any out.
    ///
    /// ```
    /// use framefold::{Finding, Model, Settings, scenes};
    ///
    /// let model = Model::fit(&[scenes::roll(600, 1).frames], &Settings::default())?;
    /// assert_eq!(model.verdict().map(|verdict| verdict.finding), Some(Finding::Learned));
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn verdict(&self) -> Option<&Verdict> {
        self.fitted.record.judgement.as_ref().map(|judgement| &judgement.verdict)
    }
}

/// `value` to three significant digits.
pub(crate) fn rounded(value: f64) -> String {
    match value.abs().log10().floor() {
        power @ -4.0..7.0 => format!("{value:.*}", (2.0 - power).max(0.0) as usize),
        _ if value == 0.0 => "0".into(),
        _ => format!("{value:.2e}"),
    }
}

impl Verdict {
    /// Labelled lines that give the grounds for it, of a model that may be `tiled`.
    pub(crate) fn grounds(&self, tiled: bool) -> [(&'static str, String); 2] {
        let repeats = self.errors.iter().filter(|errors| errors.last_value <= errors.usual_value).count();
        let method = match repeats {
            0 => "giving the usual value",
            _ if repeats == self.errors.len() => "repeating the last value",
            _ => "the last or the usual value, whichever suits a channel",
        };
        let error = match &self.errors[..] {
            [only] => format!("{}, against {} by {method}", rounded(only.model), rounded(only.plain())),
            _ => format!("{}% of that of {method}", rounded(100.0 * self.relative_error)),
        };
        let place = if tiled { ", in a square of the picture that moves most" } else { "" };
        let warning = match self.coverage {
            _ if self.finding == Finding::Unsure => "",
            ..0.8 => ", so it is too narrow",
            0.98.. => ", so it is wider than it need be",
            _ => "",
        };
        [
            (
                "error",
                format!("{error}; one frame ahead, over {}{place}", count(self.frames, "held-out frame")),
            ),
            ("90% band", format!("holds {:.0}% of the held-out values{warning}", 100.0 * self.coverage)),
        ]
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self.finding {
            Finding::Learned => {
                "It learned the dynamics: it predicts new frames better than the plain methods do."
            }
            Finding::Partly => {
                "It learned some channels, but over all of them it does not clearly beat the plain methods."
            }
            Finding::NoBetter => {
                "It follows new frames, but predicts them no better than repeating the last one does."
            }
            Finding::Nothing => {
                "It learned nothing: it predicts new frames no better than their usual value does."
            }
            Finding::Unsure => "There are too few frames to tell whether it learned anything.",
        })
    }
}
