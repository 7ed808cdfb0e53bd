//! Training stretches in model units, from which trials and the final fit both start.

use super::build::Lesson;
use super::trial::Trial;
use crate::basis::{Basis, Reduced, Scaling, Units};
use crate::error::Result;
use crate::linalg::quantile;
use crate::sequence::Sequence;

pub(super) struct Prepared {
    pub scaling: Scaling,
    units: Units,
    reduced: Vec<Reduced>,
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
        Ok(Self { reduced: stretches.iter().map(|stretch| units.reduce(stretch)).collect(), units, scaling })
    }

    /// Most of the frames, in a basis of at most so many `axes`, with the rest held out.
    pub fn trial(&self, axes: usize) -> Result<Trial> {
        Trial::new(&self.units, &self.reduced, axes)
    }

    /// All of the frames, in a basis of at most so many `axes`.
    pub fn lesson(&self, axes: usize) -> Result<Lesson> {
        Ok(Lesson::new(Basis::fit(self.units.clone(), &self.reduced, axes)?, &self.reduced))
    }
}
