//! The generator ĝ, from latents to frames: a blend of the training frames nearest in latent space.

mod atlas;
mod blend;
mod interpolate;
mod interpolated;
mod refine;

use nalgebra::DMatrix;
use rayon::prelude::*;

pub(crate) use atlas::{Atlas, Chart, LEAST_VARIANCE};
pub use blend::Blend;
pub(crate) use blend::{real_depth, render, tidy};
pub(crate) use interpolate::Interpolator;
pub(crate) use interpolated::{Interpolated, Refined};
pub(crate) use refine::Refiner;

use crate::archive::FrameStore;
use crate::error::{Error, Result};
use crate::gaussian::check_matrix;
use crate::inverse::DynamicKpca;
use crate::sequence::{Sequence, Values};

/// ĝ, on its own: it needs only frames and their latents, from any source.
///
/// ```
/// use framefold::generator::Generator;
///
/// let roll = framefold::scenes::roll(1000, 1);
/// let generator = Generator::new(&roll.states, &[roll.frames.clone()])?;
/// let decoded = generator.decode(&roll.states.rows(500, 1).into())?;
/// assert!((decoded.to_rows() - roll.frames.to_rows().row(500)).norm() < 0.2);
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator {
    interpolator: Interpolator,
    frames: FrameStore,
    refiner: Option<Refiner>,
}

impl Generator {
    /// From complete frames and their latents: one row for each frame, sequence after sequence.
    pub fn new(latents: &DMatrix<f64>, sequences: &[Sequence]) -> Result<Self> {
        let frames = FrameStore::new(sequences.to_vec())?;
        check_matrix("the matrix of latents", latents, frames.len(), latents.ncols())?;
        if latents.is_empty() || sequences.iter().any(Sequence::has_gaps) {
            return Err(Error::Data(
                "a generator needs at least one frame and one latent, and no missing values".into(),
            ));
        }
        Ok(Self { interpolator: Interpolator::new(latents.transpose()), frames, refiner: None })
    }

    /// The published generator: it interpolates among the `sequences` that `map` was fitted to, and
    /// then refines the weights to lower ‖f(y) − x‖.
    pub fn refined(map: &DynamicKpca, sequences: &[Sequence]) -> Result<Self> {
        let plain = Self::new(&map.latents(), sequences)?;
        let frames: Vec<Values> = sequences.iter().flat_map(Sequence::frames).collect();
        Ok(Self { refiner: Some(Refiner::new(map.expansion.clone(), &frames)), ..plain })
    }

    /// The weights of the training frames for each row of `latents`.
    pub fn blends(&self, latents: &DMatrix<f64>) -> Result<Vec<Blend>> {
        check_matrix("the matrix of latents", latents, latents.nrows(), self.interpolator.latents.nrows())?;
        Ok(self.interpolator.blends(&latents.transpose(), self.refiner.as_ref()))
    }

    /// ĝ of each row of `latents`.
    pub fn decode(&self, latents: &DMatrix<f64>) -> Result<Sequence> {
        render(&self.frames, &self.blends(latents)?, real_depth(self.frames.depth()))
    }
}

impl Interpolator {
    /// The weights of ĝ at each column of `targets`.
    pub(crate) fn blends(&self, targets: &DMatrix<f64>, refiner: Option<&Refiner>) -> Vec<Blend> {
        let blend = |latent: &[f64]| {
            let mut blend = self.blend(latent);
            refiner.inspect(|refiner| refiner.refine(&mut blend, &latent.to_vec().into(), &self.latents));
            blend
        };
        targets.as_slice().par_chunks(targets.nrows()).map(blend).collect()
    }
}
