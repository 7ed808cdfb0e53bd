//! What a tube's rounding to whole pixels does to its frames: to first order, the rounding times the
//! slope of the tube's mean. That is known, so the chains need not find it in the noise.

use std::f64::consts::PI;
use std::sync::LazyLock;

use nalgebra::SMatrix;

use super::lanes::{LANES, Lanes, SIDE, ZERO, combine, dot};
use super::tubes::Tube;
use crate::linalg::vectorised;

/// The slope is taken over this far each way, in pixels, which is about what rounding moves a tile.
const REACH: f64 = 0.4;

/// For each axis, and for each pixel of a tile, its share in the slope at every pixel.
static SLOPES: LazyLock<[Vec<Lanes>; 2]> = LazyLock::new(|| {
    // The best linear estimate from one line of a tile, if power falls as a picture's does.
    let covariance = |lag: f64| {
        let frequencies = (0..64).map(|step| PI * (f64::from(step) + 0.5) / 64.0);
        frequencies.map(|frequency| (frequency * lag).cos() / (frequency * frequency + 0.01)).sum::<f64>()
    };
    let between =
        |shift: f64| SMatrix::<f64, SIDE, SIDE>::from_fn(|i, j| covariance(i as f64 + shift - j as f64));
    let line =
        (between(REACH) - between(-REACH)) / (2.0 * REACH) * between(0.0).try_inverse().unwrap_or_default();
    let share = |[from, from_line]: [usize; 2], [to, to_line]: [usize; 2]| {
        if from_line == to_line { line[(to, from)] as f32 } else { 0.0 }
    };
    [|k: usize| [k / SIDE, k % SIDE], |k: usize| [k % SIDE, k / SIDE]].map(
        |split: fn(usize) -> [usize; 2]| {
            (0..LANES).map(|from| std::array::from_fn(|to| share(split(from), split(to)))).collect()
        },
    )
});

pub(super) struct Jitter {
    slopes: [Lanes; 2],
    /// For each frame, about their mean. A still tube has none.
    shifts: Vec<[f32; 2]>,
}

impl Default for Jitter {
    fn default() -> Self {
        Self { slopes: [ZERO; 2], shifts: Vec::new() }
    }
}

impl Jitter {
    /// Finds it for a tube with this `mean`. The centred `frames` correct the flow's errors, as far as
    /// they can under `noise` of this variance.
    pub fn fit(&mut self, tube: &Tube, mean: &Lanes, frames: &[Lanes], noise: f32) {
        self.shifts.clear();
        if tube.rounding.is_empty() {
            return;
        }
        let centre = [0, 1]
            .map(|axis| tube.rounding.iter().map(|shift| shift[axis]).sum::<f32>() / frames.len() as f32);
        // Rounding has a variance of 1/12.
        let prior = 12.0 * noise;
        vectorised!({
            self.slopes = [combine(&SLOPES[0], mean), combine(&SLOPES[1], mean)];
            let [down, across] = &self.slopes;
            let [a, b, c] = [dot(down, down), dot(down, across), dot(across, across)].map(|sum| sum / prior);
            // The last term keeps a straight edge's determinant clear of rounding.
            let determinant = (a + 1.0) * (c + 1.0) - b * b + 1e-5 * a * c;
            for (rounding, frame) in tube.rounding.iter().zip(frames) {
                let y = dot(down, frame) / prior + rounding[0] - centre[0];
                let x = dot(across, frame) / prior + rounding[1] - centre[1];
                self.shifts
                    .push([((c + 1.0) * y - b * x) / determinant, ((a + 1.0) * x - b * y) / determinant]);
            }
        })
    }

    /// Adds `sign` times the effect to each frame.
    pub fn add(&self, sign: f32, frames: &mut [Lanes]) {
        vectorised!(for (frame, [y, x]) in frames.iter_mut().zip(&self.shifts) {
            (0..LANES).for_each(|k| frame[k] += sign * y * self.slopes[0][k] + sign * x * self.slopes[1][k]);
        })
    }
}
