//! Checks the training sequences, and makes complete stretches of them.

use crate::error::{Error, Result};
use crate::gaps::{interpolated, without_spikes};
use crate::progress::Progress;
use crate::sequence::{Sequence, count};
use crate::stretches::representative;

/// A fifth is held out, and the rest must still show a few transitions.
const FEWEST_FRAMES: usize = 6;
/// A longer run of wholly missing frames ends a stretch: a line drawn across it would teach false dynamics.
const LONGEST_BRIDGE: usize = 2;
/// Past so many steps, a longer gap tells a model nothing more.
pub(crate) const LONGEST_GAP: usize = 256;
/// A series value whose confidence is below this is not learned from.
const LEAST_CONFIDENCE: f32 = 0.5;

/// The sequences on their time grids, once they are known to be of one kind and long enough.
pub(crate) fn checked(sequences: &[Sequence]) -> Result<Vec<Sequence>> {
    let first = sequences.first().ok_or_else(|| Error::Usage("there is no sequence to learn from".into()))?;
    let total: usize = sequences.iter().map(Sequence::len).sum();
    let check = |sequence: &Sequence| {
        let (name, sequence) = (sequence.name(), sequence.conform(first.shape()));
        first.check_same_shape(&sequence)?;
        let sequence = sequence.in_order_of(first.source.channels.as_deref())?;
        sequence.check_finite()?;
        if sequence.len() < 2 || total < FEWEST_FRAMES {
            let frames = count(sequence.len(), "frame");
            return Err(Error::Data(format!(
                "{name} has {frames}; a model needs 2 in each sequence and {FEWEST_FRAMES} in all"
            )));
        }
        sequence.with_gaps_up_to(LONGEST_GAP)?.on_grid()
    };
    sequences.iter().map(check).collect()
}

/// The series with the values that should not be learned from marked as missing.
fn trusted(series: &Sequence) -> Result<Sequence> {
    let Some(confidence) = &series.source.confidence else { return Ok(series.clone()) };
    let (mut values, width) = (series.values().to_vec::<f64>(), series.width());
    for channel in 0..width {
        // A point that is seldom sure is judged by its own standard, so that some of it remains.
        let bar = LEAST_CONFIDENCE.min(crate::linalg::quantile(
            confidence[channel..].iter().step_by(width).map(|&value| value.into()),
            0.5,
        ) as f32);
        (channel..values.len())
            .step_by(width)
            .filter(|&i| confidence[i] < bar)
            .for_each(|i| values[i] = f64::NAN);
    }
    series.with_values(values)
}

/// The runs of `sequence` that lie between its longer gaps.
fn runs(sequence: &Sequence) -> Vec<Sequence> {
    if !sequence.has_gaps() {
        return vec![sequence.clone()];
    }
    let seen: Vec<usize> = (0..sequence.len())
        .filter(|&t| sequence.frame::<f32>(t).iter().any(|value| !value.is_nan()))
        .collect();
    let runs = seen.chunk_by(|a, b| b - a <= LONGEST_BRIDGE + 1).filter(|run| run.len() > 1);
    let runs: Vec<Sequence> = runs.map(|run| sequence.slice(run[0]..run[run.len() - 1] + 1)).collect();
    // Where frames are so sparse that few runs remain, bridging is the lesser evil.
    if 2 * runs.iter().map(Sequence::len).sum::<usize>() < seen.len() { vec![sequence.clone()] } else { runs }
}

/// Stretches to learn from.
pub(crate) struct Training {
    /// As they were seen, less what cannot be trusted.
    pub seen: Vec<Sequence>,
    /// The same with every gap filled.
    pub filled: Vec<Sequence>,
    /// What fills each value where a whole stretch lacks it.
    pub fallback: Vec<f64>,
}

impl Training {
    /// From [`checked`] sequences. A series' spikes are left out if they are known to be `faults`;
    /// otherwise they may be the very thing to learn.
    pub fn new(sequences: &[Sequence], faults: bool) -> Result<Self> {
        let (name, width, is_image) =
            (sequences[0].name(), sequences[0].width(), sequences[0].image_shape().is_some());
        let mut seen = Vec::new();
        for sequence in sequences {
            let sequence = if is_image { sequence.clone() } else { trusted(sequence)? };
            seen.extend(runs(&if faults && !is_image { without_spikes(&sequence)? } else { sequence }));
        }
        if seen.iter().map(Sequence::len).sum::<usize>() < FEWEST_FRAMES {
            return Err(Error::Data(format!(
                "{name} is missing too many frames; a model needs {FEWEST_FRAMES} that are present"
            )));
        }
        let mut means = vec![0.0; width];
        if seen.iter().any(Sequence::has_gaps) {
            let mut counts = vec![0.0; width];
            for frame in seen.iter().flat_map(Sequence::frames) {
                for ((mean, count), value) in means
                    .iter_mut()
                    .zip(&mut counts)
                    .zip(frame.to_vec::<f64>())
                    .filter(|(_, value)| !value.is_nan())
                {
                    *count += 1.0;
                    *mean += (value - *mean) / *count;
                }
            }
            // Pixels behind a fixed mask take the mean of the others.
            let (never, sum) =
                (counts.iter().filter(|&&count| count == 0.0).count(), means.iter().sum::<f64>());
            for channel in (0..width).filter(|&channel| counts[channel] == 0.0) {
                if !is_image || never == width {
                    let column = sequences[0]
                        .source
                        .channels
                        .as_ref()
                        .map_or_else(|| channel.to_string(), |names| names[channel].clone());
                    return Err(Error::Data(format!(
                        "{name}: channel {column} is always missing; leave it out with --exclude"
                    )));
                }
                means[channel] = sum / (width - never) as f64;
            }
        }
        Ok(Self {
            filled: seen.iter().map(|stretch| interpolated(stretch, &means)).collect::<Result<_>>()?,
            seen,
            fallback: means,
        })
    }

    pub fn len(&self) -> usize {
        self.filled.iter().map(Sequence::len).sum()
    }

    /// The share of values that are missing.
    pub fn missing_share(&self) -> f64 {
        let missing = |stretch: &Sequence| {
            stretch.values().to_vec::<f32>().iter().filter(|value| value.is_nan()).count()
        };
        self.seen.iter().map(missing).sum::<usize>() as f64 / (self.len() * self.seen[0].width()) as f64
    }

    /// Representative stretches of at most `most` frames and `bytes` bytes.
    pub fn within(&self, most: usize, bytes: f64, progress: &Progress) -> Result<Self> {
        let frame_bytes = self.filled[0].width() * self.filled[0].values().depth().bytes();
        let affordable = (bytes / frame_bytes as f64) as usize;
        if affordable < FEWEST_FRAMES {
            let needed = (FEWEST_FRAMES * frame_bytes).div_ceil(1_000_000);
            return Err(Error::Limit(format!(
                "{FEWEST_FRAMES} frames are past the limit that --budget sets; raise it to {needed}, or use --size"
            )));
        }
        let stretches =
            representative(&self.filled.iter().map(Sequence::len).collect::<Vec<_>>(), most.min(affordable));
        let cut = |all: &[Sequence]| {
            stretches.iter().map(|stretch| all[stretch.sequence].slice(stretch.frames.clone())).collect()
        };
        let kept = Self { seen: cut(&self.seen), filled: cut(&self.filled), fallback: Vec::new() };
        if kept.len() < self.len() {
            let cure = if affordable < most { "; raise --budget to keep more" } else { "" };
            progress.note(&format!(
                "the model keeps {} of the {} frames, in evenly spaced stretches{cure}",
                kept.len(),
                self.len()
            ));
        }
        Ok(kept)
    }
}
