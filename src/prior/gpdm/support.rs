//! Keeps a GPDM's draws near its training paths, which show nothing of what happens beside them.
//!
//! Where the Gaussian process is guessing, a draw that went on would never come back. Where it is sure,
//! because the paths fit linear motion, nothing would hold a draw to their size.

use std::sync::{Arc, OnceLock};

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::Gpdm;
use crate::linalg::{Neighbours, columns, evenly_spaced, quantile};

const MOST_STATES: usize = 2048;
/// A draw may be this many times as unsure, and as far from the training states, as any of those is.
const LEEWAY: f64 = 2.0;
/// In usual steps: the doubt about one step, and the distance from the paths, that are always allowed.
const LEAST_DOUBT: f64 = 0.01;
const LEAST_REACH: f64 = 0.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Support {
    /// Training states, as columns.
    states: DMatrix<f64>,
    /// A draw is lost where its noise is widened by more than this.
    most_widening: f64,
    /// How far to the side of the training states a draw may be.
    reach: f64,
    #[serde(skip)]
    index: OnceLock<Arc<Neighbours>>,
}

impl Support {
    /// For dynamics with no inputs, which were learned from these `paths`.
    pub fn new(dynamics: &Gpdm, paths: &[DMatrix<f64>]) -> Self {
        let all = dynamics.states(paths);
        let states = all.select_columns(&evenly_spaced(all.ncols(), MOST_STATES));
        let (next, widenings) = dynamics.predict(states.clone(), &[], states.ncols());
        let steps = next - &states;
        let step =
            quantile(steps.rows(0, dynamics.prior().latents()).column_iter().map(|own| own.norm()), 0.5);
        let index = Neighbours::new(&states);
        let apart =
            columns(&states).filter_map(|state| Some(index.nearest(state, 2).pop()?.squared_distance));
        Self {
            most_widening: (LEEWAY * quantile(widenings, 1.0))
                .max(LEAST_DOUBT * step / dynamics.noise().norm()),
            reach: (LEEWAY * quantile(apart, 1.0).sqrt()).max(LEAST_REACH * step),
            index: OnceLock::from(Arc::new(index)),
            states,
        }
    }

    /// The mean successors of the `states`, and the widening of each one's noise. A lost state goes on
    /// from the nearest training state, and one that is out of reach from the edge of that reach.
    pub fn predict(&self, dynamics: &Gpdm, mut states: DMatrix<f64>) -> (DMatrix<f64>, Vec<f64>) {
        let count = states.ncols();
        let index = self.index.get_or_init(|| Neighbours::new(&self.states).into());
        let (next, widenings) = dynamics.predict(states.clone(), &[], count);
        let mut has_moved = false;
        for (j, mut state) in states.column_iter_mut().enumerate() {
            let Some(nearest) = index.nearest(state.as_slice(), 1).pop() else { continue };
            let home = self.states.column(nearest.index);
            if widenings[j] > self.most_widening {
                state.copy_from(&home);
                has_moved = true;
            } else if nearest.squared_distance > self.reach.powi(2) {
                // A state between two steps of a path is on that path.
                let step = next.column(j) - &state;
                let offset = &state - home;
                let along = offset.dot(&step) / step.norm_squared().max(f64::MIN_POSITIVE);
                let aside = offset - step * along.clamp(-1.0, 1.0);
                state.axpy((self.reach / aside.norm()).min(1.0) - 1.0, &aside, 1.0);
                has_moved |= aside.norm() > self.reach;
            }
        }
        if has_moved { dynamics.predict(states, &[], count) } else { (next, widenings) }
    }

    pub fn has_dim(&self, size: usize) -> bool {
        self.states.nrows() == size && !self.states.is_empty() && self.reach >= 0.0
    }
}
