//! The map f of a fitted model: from a frame's principal coordinates to its latents.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::chain::VelocityPrior;
use super::expansion::Expansion;
use super::harmonics::{MOST_LATENTS, novel_mixtures};
use super::landmarks::{Landmarks, Moments, Solution, in_chunks, kernel_features};
use super::unwarp::{Warp, can_unwarp};
use crate::error::{Error, Result};
use crate::inverse::kernel::Kernel;
use crate::linalg::{
    centred, fix_signs, mul, regression, second_moment, side_by_side, squared_distances, symmetric_eigen,
    translate,
};
use crate::progress::Progress;
use crate::sequence::count;

/// Harmonics and warps are judged on this many frames at most.
const MOST_SHAPING_FRAMES: usize = 12_000;
const WARPS: usize = 3;
/// Velocities linger in one place, and so are poor evidence of its stretching. Warps go by accelerations.
const WARP_MOMENTUM: f64 = 0.95;

/// The family of f.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum KernelKind {
    /// f is a projection, and ĝ is linear.
    Linear,
    /// f unfolds a curved surface, and ĝ interpolates between training frames.
    Gaussian,
}

/// Everything that determines f, given the frames.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub kernel: KernelKind,
    pub dim: usize,
    /// The leading principal coordinates that f reads.
    pub components: usize,
    /// The earlier frames that f reads too.
    pub delays: usize,
    /// The Gaussian kernel's width, in landmark spacings.
    pub width: f64,
    pub lambda: f64,
    pub momentum: f64,
    pub jitter: f64,
}

impl Recipe {
    /// The leading principal components of a stack of frames.
    pub fn principal(dim: usize, components: usize, delays: usize) -> Self {
        Self {
            kernel: KernelKind::Linear,
            dim,
            components,
            delays,
            width: 1.0,
            lambda: f64::INFINITY,
            momentum: 0.0,
            jitter: 1.0,
        }
    }

    pub(super) fn prior(&self) -> VelocityPrior {
        VelocityPrior { momentum: self.momentum, jitter: self.jitter }
    }

    pub(super) fn inputs(&self, sequences: &[DMatrix<f64>]) -> Vec<DMatrix<f64>> {
        sequences.iter().map(|frames| delay_stack(frames, self.components, self.delays)).collect()
    }
}

/// The leading `components` rows of each column, above those of the `delays` columns before it.
/// The first frame stands in for frames before the start.
fn delay_stack(frames: &DMatrix<f64>, components: usize, delays: usize) -> DMatrix<f64> {
    let entry = |i: usize, t: usize| frames[(i % components, t.saturating_sub(i / components))];
    DMatrix::from_fn(components * (delays + 1), frames.ncols(), entry)
}

/// Evenly spaced stretches of `sequences` that hold about `frames` frames, or all of them.
pub(super) fn thin(sequences: &[DMatrix<f64>], frames: usize) -> Vec<DMatrix<f64>> {
    let lengths: Vec<usize> = sequences.iter().map(DMatrix::ncols).collect();
    let stretches = crate::sequence::stretches::representative(&lengths, frames);
    stretches
        .iter()
        .map(|stretch| sequences[stretch.sequence].columns_range(stretch.frames.clone()).into())
        .collect()
}

/// The features in which f is linear.
pub(super) struct Features {
    landmarks: Option<(Kernel, DMatrix<f64>)>,
    /// The matrix of ‖f‖² in f's weights.
    norm: DMatrix<f64>,
}

impl Features {
    pub fn new(recipe: &Recipe, inputs: &[DMatrix<f64>], landmarks: impl FnOnce() -> Landmarks) -> Self {
        match recipe.kernel {
            KernelKind::Linear => {
                // Scaled by the total variance, so that λ has no units.
                let all = side_by_side(inputs);
                Self {
                    landmarks: None,
                    norm: DMatrix::identity(all.nrows(), all.nrows()) * all.column_variance().sum(),
                }
            }
            KernelKind::Gaussian => {
                let Landmarks { points, spacing } = landmarks();
                let kernel = Kernel::Gaussian { width: recipe.width * spacing };
                Self { norm: kernel_features(kernel, &points, &points), landmarks: Some((kernel, points)) }
            }
        }
    }

    fn of(&self, inputs: DMatrix<f64>) -> DMatrix<f64> {
        match &self.landmarks {
            Some((kernel, points)) => kernel_features(*kernel, points, &inputs),
            None => inputs,
        }
    }

    pub fn moments(
        &self,
        inputs: &[DMatrix<f64>],
        prior: VelocityPrior,
        progress: &Progress,
    ) -> Result<Moments> {
        Moments::gather(inputs, prior, self.norm.nrows(), progress, |inputs| self.of(inputs))
    }

    pub fn solve(&self, moments: &Moments, lambda: f64, count: usize) -> Result<Solution> {
        moments.solve(&self.norm, lambda, count)
    }

    /// The solution's functions of each sequence.
    pub fn evaluate(&self, solution: &Solution, inputs: &[DMatrix<f64>]) -> Vec<DMatrix<f64>> {
        let values = |inputs: &DMatrix<f64>| {
            let mut values = in_chunks(inputs, |inputs| mul(&solution.weights, &self.of(inputs)));
            translate(&mut values, 1.0, &solution.offset);
            values
        };
        inputs.iter().map(values).collect()
    }

    /// The leading eigenvectors, and the mixtures of them that make `dim` latents or as many as are new.
    pub fn latents(
        &self,
        moments: &Moments,
        lambda: f64,
        dim: Option<usize>,
        inputs: &[DMatrix<f64>],
    ) -> Result<Solution> {
        if self.landmarks.is_none() {
            return self.solve(moments, lambda, dim.unwrap_or(MOST_LATENTS));
        }
        let spare = self.solve(moments, lambda, dim.unwrap_or(0).max(MOST_LATENTS) + 4)?;
        let mixtures =
            novel_mixtures(&side_by_side(&self.evaluate(&spare, inputs)), &spare.eigenvalues, dim)?;
        let eigenvalues = mixtures.map(|share| share * share) * &spare.eigenvalues;
        Ok(Solution { weights: &mixtures * spare.weights, offset: mixtures * spare.offset, eigenvalues })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    Linear { matrix: DMatrix<f64>, offset: DVector<f64> },
    Gaussian { landmarks: DMatrix<f64>, expansion: Expansion, warps: Vec<Warp> },
}

/// f, as a function of principal coordinates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InverseMap {
    components: usize,
    delays: usize,
    form: Form,
    /// Each latent's variance over its cost.
    pub spectrum: Vec<f64>,
}

impl InverseMap {
    /// Learns f from sequences of coordinates, a frame to a column.
    pub fn fit(sequences: &[DMatrix<f64>], recipe: &Recipe, progress: &Progress) -> Result<Self> {
        let inputs = recipe.inputs(sequences);
        if recipe.kernel == KernelKind::Linear && recipe.lambda.is_infinite() {
            return Self::principal(&inputs, recipe);
        }
        let features = Features::new(recipe, &inputs, || Landmarks::choose(&inputs));
        let moments = features.moments(&inputs, recipe.prior(), progress)?;
        let sample = thin(&inputs, MOST_SHAPING_FRAMES);
        let solution = features.latents(&moments, recipe.lambda, Some(recipe.dim), &sample)?;
        check_rank(solution.weights.nrows(), recipe)?;
        let mut latents = features.evaluate(&solution, &sample);
        let Solution { weights, offset, eigenvalues } = solution;
        let form = match features.landmarks {
            None => Form::Linear { matrix: weights, offset },
            Some((kernel, landmarks)) => {
                let mut warps = Vec::new();
                for _ in 0..if can_unwarp(&side_by_side(&latents))? { WARPS } else { 0 } {
                    warps.push(straighten(
                        &mut latents,
                        VelocityPrior { momentum: WARP_MOMENTUM, ..recipe.prior() },
                    )?);
                }
                Form::Gaussian {
                    landmarks,
                    expansion: Expansion { kernel, coefficients: weights, offset },
                    warps,
                }
            }
        };
        let mut map = Self {
            components: recipe.components,
            delays: recipe.delays,
            form,
            spectrum: eigenvalues.data.into(),
        };
        let signs = DMatrix::from_diagonal(&fix_signs(&mut side_by_side(&latents).transpose()).into());
        map.follow_with(&signs, &DVector::zeros(recipe.dim));
        Ok(map)
    }

    /// The limit of the linear kernel as λ grows: the leading principal components, at their own scale.
    fn principal(inputs: &[DMatrix<f64>], recipe: &Recipe) -> Result<Self> {
        let (variances, mut axes) = symmetric_eigen(&second_moment(&side_by_side(inputs)))?;
        check_rank(variances.iter().filter(|&&variance| variance > 1e-12 * variances[0]).count(), recipe)?;
        fix_signs(&mut axes);
        let form = Form::Linear {
            matrix: axes.columns(0, recipe.dim).transpose(),
            offset: DVector::zeros(recipe.dim),
        };
        Ok(Self {
            components: recipe.components,
            delays: recipe.delays,
            form,
            spectrum: variances.as_slice()[..recipe.dim].to_vec(),
        })
    }

    /// Makes it y ↦ Af(y) + b.
    fn follow_with(&mut self, turn: &DMatrix<f64>, shift: &DVector<f64>) {
        match &mut self.form {
            Form::Linear { matrix, offset } => {
                (*matrix, *offset) = (turn * &*matrix, turn * &*offset + shift)
            }
            Form::Gaussian { expansion, warps, .. } => match warps.last_mut() {
                Some(warp) => warp.follow_with(turn, shift),
                None => expansion.follow_with(turn, shift),
            },
        }
    }

    /// Follows f with the affine map that brings its latents of `sequences` closest to `targets`.
    pub fn realign(&mut self, sequences: &[DMatrix<f64>], targets: &[DMatrix<f64>]) -> Result<()> {
        let own = side_by_side(&sequences.iter().map(|frames| self.apply(frames)).collect::<Vec<_>>());
        let (turn, shift) = regression(own, side_by_side(targets))?;
        self.follow_with(&turn, &shift);
        Ok(())
    }

    /// The latents of a sequence of coordinates.
    pub fn apply(&self, frames: &DMatrix<f64>) -> DMatrix<f64> {
        let inputs = delay_stack(frames, self.components, self.delays);
        match &self.form {
            Form::Linear { matrix, offset } => {
                let mut latents = mul(matrix, &inputs);
                translate(&mut latents, 1.0, offset);
                latents
            }
            Form::Gaussian { landmarks, expansion, warps } => in_chunks(&inputs, |inputs| {
                warps.iter().fold(expansion.apply(squared_distances(landmarks, &inputs)), |latents, warp| {
                    warp.apply(&latents)
                })
            }),
        }
    }

    /// The leading principal coordinates that it reads.
    pub fn components(&self) -> usize {
        self.components
    }

    /// Whether it maps so many `coordinates` to `dim` latents.
    pub fn has_shape(&self, dim: usize, coordinates: usize) -> bool {
        let inputs = self.components.saturating_mul(self.delays.saturating_add(1));
        (1..=coordinates).contains(&self.components)
            && match &self.form {
                Form::Linear { matrix, offset } => matrix.shape() == (dim, inputs) && offset.len() == dim,
                Form::Gaussian { landmarks, expansion, warps } => {
                    landmarks.nrows() == inputs
                        && expansion.has_shape(dim, landmarks.ncols())
                        && warps.iter().all(|warp| warp.has_dim(dim))
                }
            }
    }
}

fn check_rank(rank: usize, recipe: &Recipe) -> Result<()> {
    if rank >= recipe.dim {
        return Ok(());
    }
    Err(Error::Data(format!(
        "the frames vary in only {}, too few for {} latents; lower --dim",
        count(rank, "way"),
        recipe.dim
    )))
}

/// Fits a warp and applies it. Its outputs are centred, turned to their principal axes and scaled
/// to a mean variance of one, all of which keeps steps the same size in every direction.
fn straighten(latents: &mut [DMatrix<f64>], prior: VelocityPrior) -> Result<Warp> {
    let mut warp = Warp::fit(latents, prior)?;
    let (mean, spread) = centred(warp.apply(&side_by_side(&*latents)));
    let (variances, axes) = symmetric_eigen(&second_moment(&spread))?;
    let turn = axes.transpose() / variances.mean().sqrt();
    warp.follow_with(&turn, &-(&turn * mean));
    latents.iter_mut().for_each(|sequence| *sequence = warp.apply(sequence));
    Ok(warp)
}
