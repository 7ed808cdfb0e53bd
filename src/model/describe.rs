//! What a model learned, in words and numbers.

use serde::Serialize;

use super::verdict::rounded;
use super::{Body, DynamicsKind, Model, Parameters, Settings, Verdict};
use crate::basis::Scaling;
use crate::error::Result;
use crate::inverse::KernelKind;
use crate::sequence::{Sequence, channel_name, count, describe_shape, image_shape};
use crate::tiles::noise_level;

/// The channels whose noise is printed.
const NAMED_CHANNELS: usize = 4;

/// The facts about a model. It prints as a few lines of text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// What held-out frames said of it, if any were held out.
    pub verdict: Option<Verdict>,
    /// The shape of a frame.
    pub shape: Vec<usize>,
    /// The names of a series' channels.
    pub channels: Option<Vec<String>>,
    /// What is done to each input, as command-line options.
    pub preparation: String,
    /// The training sequences.
    pub sequences: usize,
    /// The training frames.
    pub frames: usize,
    /// The training frames that the model holds.
    pub frames_kept: usize,
    /// What was given or chosen.
    pub settings: Settings,
    /// The strength of each latent: its variance, or with a kernel its variance over its cost.
    pub spectrum: Vec<f64>,
    /// The number of latents. A tiled model has none.
    pub latents: Option<usize>,
    /// What a model of a series learned.
    pub parameters: Option<Parameters>,
    /// The periods of the seasons that were given or found, in steps.
    pub periods: Vec<f64>,
    /// The typical standard deviation of what the model cannot explain, in the input's units.
    pub noise: f64,
    /// Of a video, the part of that which is the sensor's noise.
    pub sensor_noise: Option<f64>,
    /// The degrees of freedom of the Student's t that scores a frame; none if that is Gaussian.
    pub tail: Option<f64>,
}

impl Model {
    /// The facts about this model.
    pub fn summary(&self) -> Summary {
        let fitted = &self.fitted;
        let (spectrum, noise, tail, frames_kept) = match &fitted.body {
            Body::Whole(whole) => (
                whole.spectrum().to_vec(),
                whole.noise(),
                Some(whole.process.atlas.freedom).filter(|&tail| tail < 1e6),
                self.frames.len(),
            ),
            Body::Tiled(tiles) => (Vec::new(), tiles.noise(), None, 0),
        };
        let whole = self.whole().ok();
        let chains =
            whole.iter().flat_map(|whole| whole.process.prior.groups()).flat_map(|group| &group.chains);
        let mut periods: Vec<f64> = chains.filter_map(|chain| chain.period).collect();
        periods.sort_by(f64::total_cmp);
        periods.dedup();
        // Some frames in a row are enough to measure it, and large ones need fewer.
        let enough = ((1 << 23) / self.shape().iter().product::<usize>()).clamp(2, 16);
        let first = (0..self.frames.len().min(enough))
            .map(|index| Sequence::new(self.frames.frame(index)?, self.shape()));
        let measured = || noise_level(&Sequence::concat(&first.collect::<Result<Vec<_>>>()?)?);
        Summary {
            verdict: self.verdict().cloned(),
            sensor_noise: whole.and(image_shape(self.shape())).and_then(|_| measured().ok()),
            latents: whole.map(|whole| whole.dim()),
            periods,
            parameters: self.parameters(),
            shape: self.shape().to_vec(),
            channels: fitted.medium.channels.clone(),
            preparation: self.preparation().to_string(),
            sequences: fitted.lengths.len(),
            frames: fitted.lengths.iter().sum(),
            settings: fitted.settings.clone(),
            frames_kept,
            spectrum,
            noise,
            tail,
        }
    }
}

/// Why a model has no verdict.
pub(crate) const UNJUDGED: &str = "None, since no frames were held out to test it.";

impl std::fmt::Display for Summary {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some(verdict) = &self.verdict else {
            return write!(out, "verdict       {UNJUDGED}\n{}", Makeup(self));
        };
        writeln!(out, "verdict       {verdict}")?;
        verdict
            .grounds(self.settings.tiles)
            .iter()
            .try_for_each(|(label, text)| writeln!(out, "{label:14}{text}"))?;
        let mut label = "evidence";
        for candidate in &verdict.candidates {
            let unit = if label.is_empty() { "" } else { " nats a held-out frame" };
            let mark = if candidate.chosen { " (chosen)" } else { "" };
            let evidence = candidate.evidence;
            writeln!(
                out,
                "{:14}{evidence:.2}{unit} for {}{mark}",
                std::mem::take(&mut label),
                candidate.name
            )?;
        }
        if verdict.candidates.first().is_some_and(|best| !best.chosen) {
            writeln!(out, "{:14}the choice also weighs simplicity, and forecasts over many frames", "")?;
        }
        Makeup(self).fmt(out)
    }
}

/// The lines of a summary that say what the model is made of.
pub(crate) struct Makeup<'a>(pub &'a Summary);

impl std::fmt::Display for Makeup<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.write_makeup(out)
    }
}

impl Summary {
    fn write_makeup(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let settings = &self.settings;
        let kept = if self.frames_kept < self.frames && self.latents.is_some() {
            format!(", of which it keeps {}", self.frames_kept)
        } else {
            String::new()
        };
        writeln!(
            out,
            "learned from  {} in {}{kept}",
            count(self.frames, "frame"),
            count(self.sequences, "sequence")
        )?;
        let scaled = if settings.scaling == Some(Scaling::Channel) { ", each on its own scale" } else { "" };
        writeln!(
            out,
            "input         {}",
            format!("{}{scaled} {}", describe_shape(&self.shape), self.preparation).trim_end()
        )?;
        let map = match (settings.kernel, settings.delays) {
            _ if settings.paper => "the published dynamic kernel PCA".to_string(),
            (Some(KernelKind::Gaussian), Some(delays @ 1..)) => {
                format!("a Gaussian kernel over the last {} frames", delays + 1)
            }
            (Some(KernelKind::Gaussian), _) => "a Gaussian kernel".to_string(),
            _ => "a linear kernel".to_string(),
        };
        let latents =
            self.latents.map_or_else(|| "in each of a grid of tiles".to_string(), |dim| dim.to_string());
        writeln!(out, "latents       {latents}, from {map}")?;
        let dynamics = match (settings.dynamics, settings.order) {
            (None, _) if settings.paper => "the published third-order prior".to_string(),
            (Some(DynamicsKind::Chains), _) => {
                let periods: Vec<String> = self
                    .periods
                    .iter()
                    .map(|period| ((period * 100.0).round() / 100.0).to_string())
                    .collect();
                let seasons = if periods.is_empty() {
                    "no season".into()
                } else {
                    format!("seasons of {} steps", periods.join(", "))
                };
                let timed = self.parameters.as_ref().filter(|own| own.step != 1.0 && !periods.is_empty());
                let times = timed.map(|own| {
                    let each: Vec<String> =
                        self.periods.iter().map(|period| own.duration(own.step * period)).collect();
                    format!(" ({})", each.join(", "))
                });
                format!("a sum of chains, with {seasons}{}", times.unwrap_or_default())
            }
            (Some(DynamicsKind::Gpdm), None) => "a GPDM".to_string(),
            (Some(DynamicsKind::Successors), _) => "successors of the training frames".to_string(),
            (Some(DynamicsKind::Gpdm), Some(order)) => format!("a GPDM of order {order}"),
            (_, Some(order)) => format!("linear, of order {order}"),
            _ => "linear".to_string(),
        };
        let tiles =
            if settings.tiles && self.latents.is_some() { "; tiles filter, forecast and score" } else { "" };
        writeln!(out, "dynamics      {dynamics}{tiles}")?;
        let tail = self.tail.map_or_else(String::new, |tail| {
            format!(", with Student's t errors of {tail} degrees of freedom")
        });
        let digits = (2.0 - self.noise.log10().floor()).clamp(0.0, 15.0) as usize;
        if let Some(sensor) = self.sensor_noise {
            writeln!(out, "noise         about {sensor:.digits$}, from the sensor")?;
            writeln!(
                out,
                "missed        about {:.digits$} of a new frame, by the latents{tail}",
                self.noise
            )?;
        } else {
            let each = self.parameters.as_ref().map_or(&[][..], |parameters| &parameters.noise);
            let named = |(at, &noise): (usize, &f64)| {
                format!("{} in {}", rounded(noise), channel_name(self.channels.as_deref(), at))
            };
            let mut listed: Vec<String> = each.iter().enumerate().take(NAMED_CHANNELS).map(named).collect();
            listed.extend(
                (each.len() > NAMED_CHANNELS).then(|| format!("and {} more", each.len() - NAMED_CHANNELS)),
            );
            match each.len() {
                0 | 1 => writeln!(out, "noise         about {:.digits$}{tail}", self.noise)?,
                _ => writeln!(out, "noise         about {}{tail}", listed.join(", "))?,
            }
        }
        write!(out, "settings      {settings}")
    }
}
