//! Puts back the part of a picture that ĝ could not make, as far as it stands above the noise.
//!
//! ĝ errs most at edges, so its error's variance at a pixel is taken to be α·(squared gradient) + β.

use rayon::prelude::*;

use crate::error::Result;
use crate::linalg::evenly_spaced;
use crate::progress::Progress;
use crate::sequence::{Scalar, Sequence, with_depth};
use crate::tiles::{denoise, noise_level};

/// Once ĝ's error is this share of the noise's variance, it is worth a model of its own: tiles.
const WORTH_TILES: f64 = 0.15;
/// The frames of a batch from which α and β are found.
const SURVEYED: usize = 48;
/// In a stream, the weight that earlier frames keep at each step.
const MEMORY: f64 = 0.9;

/// The squared differences from each value to its four neighbours.
fn edges(frame: &[f32], [_, width, channels]: [usize; 3]) -> Vec<f32> {
    let mut sums = vec![0.0; frame.len()];
    for apart in [channels, width * channels].into_iter().filter(|&apart| apart < frame.len()) {
        let squares: Vec<f32> = frame[apart..].iter().zip(frame).map(|(a, b)| (a - b) * (a - b)).collect();
        for first in [0, apart] {
            sums[first..].iter_mut().zip(&squares).for_each(|(sum, square)| *sum += square);
        }
    }
    sums
}

fn combine(a: &Sequence, sign: f64, b: &Sequence, like: &Sequence) -> Result<Sequence> {
    with_depth!(like.values().depth(), T => {
        let mut values = vec![T::nearest(0.0); like.values().len()];
        values.par_chunks_mut(like.width()).enumerate().for_each(|(t, out)| {
            out.iter_mut().zip(a.frame::<f64>(t).iter().zip(b.frame::<f64>(t))).for_each(|(slot, (a, b))| *slot = T::nearest(a + sign * b));
        });
        Sequence::new(values, like.shape())
    })
}

/// Sums, over pixels, of 1, g, g², r², gr² and the noise's variance, for edges g and residuals r.
#[derive(Default)]
pub(super) struct Restorer([f64; 6]);

impl Restorer {
    fn observe(
        &mut self,
        input: &Sequence,
        estimate: &Sequence,
        frames: &[usize],
        layout: [usize; 3],
    ) -> Result<()> {
        let pick = |all: &Sequence| {
            Sequence::concat(&frames.iter().map(|&t| all.slice(t..t + 1)).collect::<Vec<_>>())
        };
        let (input, estimate) = (pick(input)?, pick(estimate)?);
        let residuals = combine(&input, -1.0, &estimate, &estimate)?;
        let mut sums = [0.0; 6];
        for t in 0..frames.len() {
            for (edge, residual) in edges(&estimate.frame(t), layout)
                .into_iter()
                .zip(residuals.frame::<f64>(t))
                .filter(|(_, residual)| !residual.is_nan())
            {
                let (edge, square) = (f64::from(edge), residual * residual);
                sums.iter_mut()
                    .zip([1.0, edge, edge * edge, square, edge * square])
                    .for_each(|(sum, term)| *sum += term);
            }
        }
        if sums[3] > 0.0 {
            sums[5] = sums[0] * noise_level(&residuals)?.powi(2);
        }
        self.0 = std::array::from_fn(|i| MEMORY * self.0[i] + sums[i]);
        Ok(())
    }

    /// α, β and the noise's variance.
    fn levels(&self) -> (f64, f64, f64) {
        let [_, edge, edge_square, square, cross, noise] = self.0.map(|sum| sum / self.0[0].max(1.0));
        let slope = ((cross - edge * square) / (edge_square - edge * edge).max(f64::MIN_POSITIVE)).max(0.0);
        (slope, (square - slope * edge - noise).max(0.0), noise.min(square))
    }

    /// Each pixel's Wiener estimate.
    fn apply(&self, input: &Sequence, estimate: &Sequence, layout: [usize; 3]) -> Result<Sequence> {
        let (slope, level, noise) = self.levels();
        with_depth!(estimate.values().depth(), T => {
            let mut values = estimate.values().to_vec::<T>();
            values.par_chunks_mut(input.width()).enumerate().for_each(|(t, out)| {
                for ((slot, seen), edge) in out.iter_mut().zip(input.frame::<f64>(t)).zip(edges(&estimate.frame(t), layout)) {
                    let (own, doubt): (f64, f64) = (Into::<f64>::into(*slot), slope * f64::from(edge) + level);
                    let change = (seen - own) * doubt / (doubt + noise);
                    *slot = T::nearest(if change.is_nan() { own } else { own + change });
                }
            });
            Sequence::new(values, input.shape())
        })
    }

    /// The next frames of a stream, each from those up to it.
    pub fn causal(&mut self, input: &Sequence, estimate: Sequence) -> Result<Sequence> {
        let Some(layout) = input.image_shape() else { return Ok(estimate) };
        let restore = |t: usize| {
            self.observe(input, &estimate, &[t], layout)?;
            self.apply(&input.slice(t..t + 1), &estimate.slice(t..t + 1), layout)
        };
        Sequence::concat(&(0..input.len()).map(restore).collect::<Result<Vec<_>>>()?)
    }
}

/// The `estimate` of some frames, with what it missed of the `input`.
pub(super) fn restored(input: &Sequence, estimate: Sequence, progress: &Progress) -> Result<Sequence> {
    let Some(layout) = input.image_shape() else { return Ok(estimate) };
    let mut restorer = Restorer::default();
    restorer.observe(input, &estimate, &evenly_spaced(input.len(), SURVEYED), layout)?;
    let [.., squares, _, noise] = restorer.0;
    if squares <= (1.0 + WORTH_TILES) * noise {
        return restorer.apply(input, &estimate, layout);
    }
    let residuals = denoise(&combine(input, -1.0, &estimate, &estimate)?, false, progress)?;
    let restored = combine(&estimate, 1.0, &residuals.frames, &estimate)?;
    if input.has_gaps() {
        return Ok(restored);
    }
    // Residuals hide where the input was clipped, and so can understate its noise. The tiles then do
    // better on the input itself.
    let direct = denoise(input, false, progress)?;
    let understated =
        residuals.noise < 0.9 * direct.noise || noise_level(&direct.frames)? < 0.7 * noise_level(&restored)?;
    Ok(if understated { direct.frames } else { restored })
}
