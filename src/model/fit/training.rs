//! Checks the training sequences, and makes complete stretches of them.

use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::gaps::interpolated;
use crate::sequence::stretches::{Stretch, representative, spread_out};
use crate::sequence::{Sequence, count};

/// A fifth is held out, and the rest must still show a few transitions.
const FEWEST_FRAMES: usize = 6;
/// A longer run of wholly missing frames ends a stretch: a line drawn across it would teach false dynamics.
const LONGEST_BRIDGE: usize = 2;
/// A model of the series fills gaps far better than a line does, and so longer ones.
const LONGEST_FILL: usize = 32;
/// A series is kept in so few stretches that each can show its seasons.
const SERIES_STRETCHES: usize = 3;

/// The sequence with its far stamps brought nearer, if its time grid would be mostly empty.
pub(crate) fn compact(sequence: &Sequence) -> Result<Sequence> {
    const LONGEST_GAP: usize = 256;
    let span = sequence.source.steps.as_ref().and_then(|steps| Some(steps.last()?.saturating_sub(steps[0])));
    match sequence.image_shape().is_none() && span.is_some_and(|span| span <= 4 * sequence.len()) {
        true => Ok(sequence.clone()),
        false => sequence.with_gaps_up_to(LONGEST_GAP),
    }
}

/// The sequences on their time grids, once they are known to be of one kind and long enough.
pub(crate) fn checked(sequences: &[Sequence]) -> Result<Vec<Sequence>> {
    let first = sequences.first().ok_or_else(|| Error::Usage("there is no sequence to learn from".into()))?;
    let total: usize = sequences.iter().map(Sequence::len).sum();
    let check = |sequence: &Sequence| {
        let name = sequence.name();
        let sequence = sequence.conform(first.shape());
        first.check_same_shape(&sequence)?;
        let sequence = sequence.in_order_of(first.source.channels.as_deref())?;
        sequence.check_finite()?;
        if sequence.len() < 2 || total < FEWEST_FRAMES {
            let frames = count(sequence.len(), "frame");
            return Err(Error::Data(format!(
                "{name} has {frames}; a model needs 2 in each sequence and {FEWEST_FRAMES} in all"
            )));
        }
        compact(&sequence)?.on_grid()
    };
    sequences.iter().map(check).collect()
}

/// The runs of `sequence` that lie between its gaps of more than `longest` frames.
fn runs(sequence: &Sequence, longest: usize) -> Vec<Sequence> {
    if !sequence.has_gaps() {
        return vec![sequence.clone()];
    }
    let seen: Vec<usize> = (0..sequence.len())
        .filter(|&t| sequence.frame::<f32>(t).iter().any(|value| !value.is_nan()))
        .collect();
    let runs = seen.chunk_by(|a, b| b - a <= longest + 1).filter(|run| run.len() > 1);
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
    /// From [`checked`] sequences. If their gaps `will_be_filled` by a model, longer ones are kept.
    pub fn new(sequences: &[Sequence], will_be_filled: bool) -> Result<Self> {
        let name = sequences[0].name();
        let width = sequences[0].width();
        let is_image = sequences[0].image_shape().is_some();
        let mut seen = Vec::new();
        for sequence in sequences {
            let sequence = if is_image { sequence.clone() } else { sequence.trusted()? };
            seen.extend(runs(&sequence, if will_be_filled { LONGEST_FILL } else { LONGEST_BRIDGE }));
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
            let never = counts.iter().filter(|&&count| count == 0.0).count();
            let sum = means.iter().sum::<f64>();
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
        let lengths: Vec<usize> = self.filled.iter().map(Sequence::len).collect();
        let stretches = match self.filled[0].image_shape() {
            Some(_) => representative(&lengths, most.min(affordable)),
            None => spread_out(&lengths, most.min(affordable), SERIES_STRETCHES),
        };
        let cut = |all: &[Sequence]| Stretch::cut(&stretches, all);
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
