//! Draws from successor dynamics.

use nalgebra::DVector;
use rand::prelude::*;

use super::{LEAP, Successors};
use crate::error::Result;
use crate::gaussian::perturb;
use crate::linalg::cholesky;

/// An index drawn in proportion to `weights`, or the first if they are all zero.
pub(super) fn pick(weights: impl Iterator<Item = f64> + Clone, rng: &mut dyn RngCore) -> usize {
    let mut left = rng.random::<f64>() * weights.clone().sum::<f64>();
    let reached = |weight: f64| {
        left -= weight;
        left < 0.0
    };
    weights.into_iter().position(reached).unwrap_or(0)
}

impl Successors {
    pub(super) fn next_anchor(&self, anchor: usize, rng: &mut dyn RngCore) -> usize {
        if rng.random_bool(LEAP) {
            return rng.random_range(0..self.anchors.ncols());
        }
        let moves = self.moves(anchor);
        moves[pick(moves.iter().map(|&(_, chance)| chance.into()), rng)].0 as usize
    }

    /// Draws the states that follow an anchor and a state, without end.
    pub fn walk(
        &self,
        (mut anchor, mut state): (usize, DVector<f64>),
        temperature: f64,
        mut rng: StdRng,
    ) -> Result<impl Iterator<Item = DVector<f64>>> {
        let factor = cholesky(&self.noise)? * temperature;
        Ok(std::iter::repeat_with(move || {
            anchor = self.next_anchor(anchor, &mut rng);
            state = perturb(&self.matrix * &state + self.inputs.column(anchor), &factor, &mut rng);
            state.clone()
        }))
    }
}
