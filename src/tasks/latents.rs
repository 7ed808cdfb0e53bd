//! From frames to latents by f, and back by ĝ.

use nalgebra::DMatrix;

use crate::error::{Error, Result};
use crate::generator::real_depth;
use crate::model::whole::Map;
use crate::model::{Model, Settings, fit};
use crate::sequence::gaps::interpolated;
use crate::sequence::{Sequence, check_memory, count};

/// Latents that were learned for some sequences.
#[derive(Clone, Debug)]
pub struct Embedding {
    /// For each sequence, a T×d matrix.
    pub latents: Vec<DMatrix<f64>>,
    /// The share of held-out frames' variance that each latent explains, beyond those before it. The
    /// published method holds none out, and so has none.
    pub shares: Vec<f64>,
    /// What was given or chosen.
    pub settings: Settings,
}

/// Learns the inverse map f alone, which is quicker than a whole [`Model`], and applies it.
///
/// ```
/// use framefold::{Settings, embed, scenes};
///
/// let found = embed(&[scenes::roll(400, 1).frames], &Settings { dim: Some(2), ..Settings::default() })?;
/// assert_eq!(found.latents[0].shape(), (400, 2));
/// # Ok::<(), framefold::Error>(())
/// ```
pub fn embed(sequences: &[Sequence], settings: &Settings) -> Result<Embedding> {
    settings.check()?;
    if settings.tiles || settings.dynamics.is_some() || settings.order.is_some() || settings.noise.is_some() {
        return Err(Error::Usage(
            "--tiles, --dynamics, --order and --noise have no meaning for latents alone; use them with `fit`"
                .into(),
        ));
    }
    let (latents, shares, settings) = fit::embed(&fit::checked(sequences)?, settings)?;
    Ok(Embedding {
        latents: latents
            .iter()
            .zip(sequences)
            .map(|(latents, input)| own_rows(&fit::compact(input)?, latents))
            .collect::<Result<_>>()?,
        shares,
        settings,
    })
}

/// The T×d latents at the rows of `input`, from d×T latents at every step of its time grid.
fn own_rows(input: &Sequence, latents: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    Ok(input.pick_rows(&Sequence::new(latents.as_slice().to_vec(), &[latents.nrows()])?)?.to_rows())
}

impl Model {
    /// f of each frame, T×d. A gap is first filled by the model.
    pub fn embed(&self, sequence: &Sequence) -> Result<DMatrix<f64>> {
        let whole = self.whole()?;
        let input = fit::compact(&self.admit(sequence)?)?;
        let mut frames = input.on_grid()?;
        if frames.has_gaps() {
            let mut values = frames.values().to_vec::<f64>();
            let estimate = self.smooth(&frames)?.mean.values().to_vec::<f64>();
            values
                .iter_mut()
                .zip(estimate)
                .filter(|(value, _)| value.is_nan())
                .for_each(|(value, estimate)| *value = estimate);
            frames = interpolated(&frames.with_values(values)?, &whole.basis.units.mean)?;
        }
        let latents = match &whole.map {
            Map::Tuned(map) => map.apply(&whole.basis.leading(&frames, map.components())),
            Map::Exact { expansion, .. } => {
                expansion.of_frames(&self.kept_frames()?, &frames.frames().collect::<Vec<_>>())
            }
            Map::Principal => whole.basis.leading(&frames, whole.dim()),
            Map::Absent => self.smooth(&frames)?.latents.unwrap_or_default().transpose(),
        };
        own_rows(&input, &latents)
    }

    /// ĝ of each row of `latents`.
    ///
    /// ```
    /// # use framefold::{Model, Settings, scenes};
    /// # let model = Model::fit(&[scenes::roll(300, 1).frames], &Settings::default())?;
    /// let frames = scenes::roll(300, 1).frames;
    /// let rebuilt = model.decode(&model.embed(&frames)?)?;
    /// assert!(scenes::error(&rebuilt, &frames) < 0.5);
    /// # Ok::<(), framefold::Error>(())
    /// ```
    pub fn decode(&self, latents: &DMatrix<f64>) -> Result<Sequence> {
        self.check_latents(latents)?;
        self.check_room(latents.nrows())?;
        self.generate(&latents.transpose(), real_depth(self.fitted.medium.stored))
    }

    pub(crate) fn check_latents(&self, latents: &DMatrix<f64>) -> Result<()> {
        let dim = self.whole()?.dim();
        if latents.ncols() != dim {
            return Err(Error::Data(format!(
                "the latents have {} but the model has {}",
                count(latents.ncols(), "column"),
                count(dim, "latent")
            )));
        }
        match latents.iter().position(|value| value.is_nan() || value.abs() > 1e100) {
            Some(index) => Err(Error::Data(format!(
                "row {} of the latents is missing or infinite",
                index % latents.nrows()
            ))),
            None => Ok(()),
        }
    }

    /// Fails if so many real-valued frames would not fit in memory.
    pub(super) fn check_room(&self, frames: usize) -> Result<()> {
        let bytes = frames as f64
            * (self.shape().iter().product::<usize>() * real_depth(self.fitted.medium.stored).bytes()) as f64;
        check_memory(
            bytes,
            || format!("a result of {}", count(frames, "frame")),
            "ask for fewer frames at a time",
        )
    }
}
