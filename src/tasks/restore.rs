//! Puts back the part of a picture that ĝ could not make, as far as it stands above the noise.
//!
//! ĝ errs most at edges, so its error's variance at a pixel is taken to be α·(squared gradient) + β.

use rayon::prelude::*;

use crate::error::Result;
use crate::linalg::{evenly_spaced, vectorised};
use crate::progress::Progress;
use crate::sequence::{Depth, Scalar, Sequence, Values};
use crate::tiles::{denoise, noise_level};

/// Once ĝ's error is this share of the noise's variance, it is worth a model of its own: tiles.
const WORTH_TILES: f64 = 0.15;
/// The frames of a batch from which α and β are found.
const SURVEYED: usize = 48;
/// In a stream, the weight that earlier frames keep at each step.
const MEMORY: f64 = 0.9;

/// A line of a picture, in two sequences.
struct Line {
    frame: usize,
    /// The estimate, which may be changed.
    own: Vec<f64>,
    other: Vec<f64>,
    /// The squared differences from each value of the estimate to its four neighbours.
    edges: Vec<f64>,
    around: [Vec<f64>; 2],
}

impl Line {
    fn new(len: usize) -> Self {
        let zeros = || vec![0.0; len];
        Self { frame: 0, own: zeros(), other: zeros(), edges: zeros(), around: [zeros(), zeros()] }
    }

    /// Reads line `index`, counted through all the frames.
    fn load(&mut self, estimate: &Sequence, other: &Sequence, index: usize) {
        let ([height, _, channels], len) = (estimate.image_shape().unwrap_or([1; 3]), self.own.len());
        let (y, [above, below]) = (index % height, &mut self.around);
        self.frame = index / height;
        other.values().copy_to(index * len, &mut self.other);
        estimate.values().copy_to(index * len, &mut self.own);
        estimate.values().copy_to((index - usize::from(y > 0)) * len, above);
        estimate.values().copy_to((index + usize::from(y + 1 < height)) * len, below);
        vectorised!({
            for (((sum, own), above), below) in self.edges.iter_mut().zip(&self.own).zip(&*above).zip(&*below)
            {
                *sum = (own - above).powi(2) + (own - below).powi(2);
            }
            for first in [0, channels] {
                for ((sum, left), right) in
                    self.edges[first..].iter_mut().zip(&self.own).zip(&self.own[channels..])
                {
                    *sum += (left - right).powi(2);
                }
            }
        });
    }
}

/// The real-valued `estimate`, with `change` made to each line.
fn changed(estimate: &Sequence, other: &Sequence, change: impl Fn(&mut Line) + Sync) -> Result<Sequence> {
    fn values<T: Scalar>(estimate: &Sequence, other: &Sequence, change: impl Fn(&mut Line) + Sync) -> Values {
        let (len, mut values) =
            (estimate.shape()[1..].iter().product(), vec![T::zeroed(); estimate.values().len()]);
        values.par_chunks_mut(len).with_min_len(1 + (1 << 14) / len).enumerate().for_each_init(
            || Line::new(len),
            |line, (index, out)| {
                line.load(estimate, other, index);
                vectorised!({
                    change(line);
                    out.iter_mut().zip(&line.own).for_each(|(slot, &value)| *slot = T::nearest(value));
                });
            },
        );
        values.into()
    }
    let values = if estimate.values().depth() == Depth::F64 { values::<f64> } else { values::<f32> };
    Sequence::new(values(estimate, other, change), estimate.shape())
}

/// `sign` times the estimate, plus `other`.
fn combine(sign: f64, estimate: &Sequence, other: &Sequence) -> Result<Sequence> {
    changed(
        estimate,
        other,
        #[inline(always)]
        |line| line.own.iter_mut().zip(&line.other).for_each(|(own, other)| *own = sign * *own + other),
    )
}

/// Sums, over pixels, of 1, g, g², r², gr² and the noise's variance, for edges g and residuals r.
#[derive(Clone, Copy, Default)]
struct Survey([f64; 6]);

impl Survey {
    fn of(input: &Sequence, estimate: &Sequence) -> Result<Self> {
        let (len, mut sums) = (estimate.shape()[1..].iter().product(), [0.0; 6]);
        let mut line = Line::new(len);
        for index in 0..estimate.values().len() / len {
            line.load(estimate, input, index);
            for ((own, seen), edge) in
                line.own.iter().zip(&line.other).zip(&line.edges).filter(|((_, seen), _)| !seen.is_nan())
            {
                let square = (seen - own).powi(2);
                let terms = [1.0, *edge, edge * edge, square, edge * square, 0.0];
                sums = std::array::from_fn(|i| sums[i] + terms[i]);
            }
        }
        if sums[3] > 0.0 {
            sums[5] = sums[0] * noise_level(&combine(-1.0, estimate, input)?)?.powi(2);
        }
        Ok(Self(sums))
    }

    /// Moves each pixel to its Wiener estimate.
    #[inline(always)]
    fn restore(&self, line: &mut Line) {
        let [_, edge, edge_square, square, cross, noise] = self.0.map(|sum| sum / self.0[0].max(1.0));
        let slope = ((cross - edge * square) / (edge_square - edge * edge).max(f64::MIN_POSITIVE)).max(0.0);
        let (level, noise) = ((square - slope * edge - noise).max(0.0), noise.min(square));
        for ((own, seen), edge) in line.own.iter_mut().zip(&line.other).zip(&line.edges) {
            let doubt = slope * edge + level;
            let change = (seen - *own) * doubt / (doubt + noise);
            *own += if change.is_nan() { 0.0 } else { change };
        }
    }
}

/// Restores the estimates of one sequence, a batch at a time. A series is left as it is.
#[derive(Default)]
pub(super) struct Restorer {
    recent: Survey,
    /// Whether tiles leave less noise in the input itself than in the residuals, once both were tried.
    direct_is_calmer: Option<bool>,
}

impl Restorer {
    /// The next frames of a stream, each from those up to it.
    pub fn causal(&mut self, input: &Sequence, estimate: Sequence) -> Result<Sequence> {
        if input.image_shape().is_none() {
            return Ok(estimate);
        }
        let survey = |t: usize| Survey::of(&input.slice(t..t + 1), &estimate.slice(t..t + 1));
        let mut surveys = (0..input.len()).into_par_iter().map(survey).collect::<Result<Vec<_>>>()?;
        for survey in &mut surveys {
            survey.0 = std::array::from_fn(|i| MEMORY * self.recent.0[i] + survey.0[i]);
            self.recent = *survey;
        }
        changed(
            &estimate,
            input,
            #[inline(always)]
            |line| surveys[line.frame].restore(line),
        )
    }

    /// The next frames, each from all of this batch.
    pub fn batch(&mut self, input: &Sequence, estimate: Sequence, progress: &Progress) -> Result<Sequence> {
        if input.image_shape().is_none() {
            return Ok(estimate);
        }
        let frames = evenly_spaced(input.len(), SURVEYED);
        let pick = |all: &Sequence| {
            Sequence::concat(&frames.iter().map(|&t| all.slice(t..t + 1)).collect::<Vec<_>>())
        };
        let survey @ Survey([.., squares, _, noise]) = Survey::of(&pick(input)?, &pick(&estimate)?)?;
        if squares <= (1.0 + WORTH_TILES) * noise {
            return changed(
                &estimate,
                input,
                #[inline(always)]
                |line| survey.restore(line),
            );
        }
        let residuals = combine(-1.0, &estimate, input)?;
        let direct = || denoise(input, false, progress).map(|direct| direct.frames);
        let restored = || combine(1.0, &estimate, &denoise(&residuals, false, progress)?.frames);
        // Residuals hide where the input was clipped, and so can understate its noise. The tiles then do
        // better on the input itself.
        match self.direct_is_calmer {
            _ if input.has_gaps() => restored(),
            _ if noise_level(&residuals)? < 0.9 * noise_level(input)? => direct(),
            Some(true) => direct(),
            Some(false) => restored(),
            None => {
                let (direct, restored) = (direct()?, restored()?);
                let calmer =
                    self.direct_is_calmer.insert(noise_level(&direct)? < 0.7 * noise_level(&restored)?);
                Ok(if *calmer { direct } else { restored })
            }
        }
    }
}
