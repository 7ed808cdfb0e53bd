//! Training stretches in model units, from which trials and the final fit both start.

use super::build::Projected;
use crate::basis::{Basis, Reduced, Scaling, Units};
use crate::error::Result;
use crate::linalg::quantile;
use crate::sequence::Sequence;

pub(super) struct Prepared {
    pub scaling: Scaling,
    pub units: Units,
    pub reduced: Vec<Reduced>,
    /// The channels that are known inputs.
    pub inputs: Vec<usize>,
}

impl Prepared {
    /// Unless the `scaling` is given, pixels share a scale, and so do channels of like spread. Others
    /// get their own, which makes their units irrelevant.
    pub fn new(stretches: &[Sequence], scaling: Option<Scaling>) -> Result<Self> {
        let scaling = match scaling.or(stretches[0].image_shape().map(|_| Scaling::Common)) {
            Some(fixed) => fixed,
            None => {
                let own = Units::fit(stretches, Scaling::Channel)?;
                let spread =
                    |level: f64| quantile((0..own.mean.len()).map(|channel| own.scale(channel)), level);
                if spread(1.0) < 2.0 * spread(0.0) { Scaling::Common } else { Scaling::Channel }
            }
        };
        let units = Units::fit(stretches, scaling)?;
        Ok(Self {
            reduced: stretches.iter().map(|stretch| units.reduce(stretch)).collect(),
            units,
            scaling,
            inputs: Vec::new(),
        })
    }

    /// Takes other `stretches`, in the same units.
    pub fn replace(&mut self, stretches: &[Sequence]) {
        self.reduced = stretches.iter().map(|stretch| self.units.reduce(stretch)).collect();
    }

    /// All of the frames, in a basis of at most so many `axes`.
    pub fn projected(&self, axes: usize) -> Result<Projected> {
        Ok(Projected::new(Basis::fit(self.units.clone(), &self.reduced, axes, &self.inputs)?, &self.reduced))
    }
}
