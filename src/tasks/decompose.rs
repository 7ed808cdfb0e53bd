//! A series as the sum of its level, its seasons and a remainder.

use crate::error::{Error, Result};
use crate::model::fit::Goal;
use crate::model::{DynamicsKind, Model, Settings};
use crate::sensor::unwrap_angle;
use crate::sequence::{Clock, Depth, Sequence, Source, channel_name};

/// A long series is taken apart in windows of this many frames, each with a margin on both sides.
const WINDOW: usize = 16_384;
const MARGIN: usize = 2048;

/// One season of a series.
#[derive(Clone, Debug)]
pub struct Season {
    /// Its period, in steps.
    pub period: f64,
    /// What it adds to each value, with all its harmonics.
    pub values: Sequence,
}

/// Parts that add up to a series. Each has its shape and its units.
#[derive(Clone, Debug)]
pub struct Decomposition {
    /// What changes more slowly than the seasons, with its steps and the effect of known inputs.
    pub level: Sequence,
    /// From the shortest period.
    pub seasons: Vec<Season>,
    /// Noise, outliers and passing changes. It is missing where the series is, and the other parts are not.
    pub remainder: Sequence,
}

impl Decomposition {
    /// Each part with its name: `level`, then such as `season24`, then `remainder`.
    pub fn parts(&self) -> Vec<(String, &Sequence)> {
        let seasons = self
            .seasons
            .iter()
            .map(|own| (format!("season{}", (own.period * 100.0).round() / 100.0), &own.values));
        [("level".into(), &self.level)]
            .into_iter()
            .chain(seasons)
            .chain([("remainder".into(), &self.remainder)])
            .collect()
    }

    /// One series in which each channel has become its parts, named as in `load.level`.
    pub fn joined(&self) -> Result<Sequence> {
        let (names, parts): (Vec<_>, Vec<_>) = self.parts().into_iter().unzip();
        let parts: Vec<Vec<f64>> = parts.iter().map(|part| part.values().to_vec()).collect();
        let values: Vec<f64> =
            (0..parts[0].len()).flat_map(|at| parts.iter().map(move |part| part[at])).collect();
        let source = &self.level.source;
        let channels = (0..self.level.width()).map(|at| channel_name(source.channels.as_deref(), at));
        let channels: Vec<String> =
            channels.flat_map(|channel| names.iter().map(move |name| format!("{channel}.{name}"))).collect();
        Ok(Sequence::new(values, &[channels.len()])?.with_source(Source {
            channels: Some(channels.into()),
            table: source.table.as_ref().and_then(|table| table.with_parts(&names)),
            confidence: None,
            capture: None,
            ..source.clone()
        }))
    }
}

/// Takes a series apart by chains that are learned from that very series.
///
/// ```
/// use framefold::{Sequence, Settings, decompose, scenes};
///
/// let sales: Vec<f64> = (0..280).map(|day| 0.1 * f64::from(day) + f64::from(5 * u8::from(day % 7 == 5))).collect();
/// let sales = scenes::with_noise(&Sequence::new(sales, &[])?, 0.5, 1);
/// let parts = decompose(&sales, &Settings::default())?;
/// assert!(parts.seasons[0].period == 7.0 && parts.seasons[0].values.frame::<f64>(145)[0] > 3.5);
/// # Ok::<(), framefold::Error>(())
/// ```
pub fn decompose(series: &Sequence, settings: &Settings) -> Result<Decomposition> {
    if series.image_shape().is_some() {
        return Err(Error::Usage(format!(
            "{} is a video, and only a series can be decomposed",
            series.name()
        )));
    }
    let settings =
        Settings { dynamics: settings.dynamics.or(Some(DynamicsKind::Chains)), ..settings.clone() };
    Model::fit_for(std::slice::from_ref(series), &settings, Goal::Denoising)?.decompose(series)
}

impl Model {
    /// The level, the seasons and the remainder of a series, given all of its frames. It needs a model of chains.
    pub fn decompose(&self, series: &Sequence) -> Result<Decomposition> {
        let Some(whole) = self.whole().ok().filter(|whole| !whole.process.prior.groups().is_empty()) else {
            return Err(Error::Usage(
                "only a sum of chains has a level and seasons; fit a series with --dynamics chains, or give no model".into(),
            ));
        };
        let input = self.admit(series)?;
        let periods = whole.process.seasons();
        self.check_room(input.len().saturating_mul(4 * (periods.len() + 2)))?;
        let mut sums = vec![Vec::new(); periods.len() + 1];
        for start in (0..input.len()).step_by(WINDOW) {
            self.progress.advance("decomposing", start, input.len())?;
            let span = start.saturating_sub(MARGIN)..input.len().min(start + WINDOW + MARGIN);
            let core = start - span.start..span.end.min(start + WINDOW) - span.start;
            let measured = whole.basis.measure(&input.slice(span), &mut Clock::default())?;
            for (sum, estimates) in sums.iter_mut().zip(whole.process.running_sums(measured)?) {
                sum.extend(self.means(&estimates[core.clone()], Depth::F64)?.values().to_vec::<f64>());
            }
        }
        self.progress.advance("decomposing", input.len(), input.len())?;
        sums.push(input.values().to_vec());
        let turn = |channel: usize| Some(whole.angle(channel)?[1]);
        let added = |pair: &[Vec<f64>]| {
            let changes = pair[1].iter().zip(&pair[0]).map(|(with, without)| with - without).enumerate();
            let wrapped = |(at, change)| {
                turn(at % input.width()).map_or(change, |turn| unwrap_angle(change, 0.0, turn))
            };
            input.with_values(changes.map(wrapped).collect::<Vec<_>>())
        };
        let season = |(period, pair)| Ok(Season { period, values: added(pair)? });
        Ok(Decomposition {
            remainder: added(&sums[periods.len()..])?,
            seasons: periods.into_iter().zip(sums.windows(2)).map(season).collect::<Result<_>>()?,
            level: input.with_values(sums.swap_remove(0))?,
        })
    }
}
