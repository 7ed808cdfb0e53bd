//! Chooses f's settings by how well the latents of held-out stretches predict their own future.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::chain::VelocityPrior;
use super::landmarks::{Landmarks, Moments};
use super::map::{Features, KernelKind, Recipe, thin};
use crate::error::{Error, Result};
use crate::linalg::{centred, second_moment, side_by_side};
use crate::progress::Progress;

/// Candidates are fitted to this many frames at most, and judged on a quarter as many.
const MOST_FRAMES: usize = 4000;
/// Candidates are compared on this many eigenvectors, harmonics and all.
const COMPARED: usize = 3;
/// f's errors vary in size from place to place, and bend the latents wherever they pass for motion.
/// So the prior allows for this many times their likeliest variance.
const CAUTION: f64 = 30.0;
/// The nats a frame by which a rival must win. Chance explains less.
const MARGIN: f64 = 0.05;

/// The settings that the user has fixed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Choices {
    pub dim: Option<usize>,
    pub components: Option<usize>,
    pub width: Option<f64>,
    pub lambda: Option<f64>,
    pub momentum: Option<f64>,
    pub jitter: Option<f64>,
}

/// The fixed value alone, or else the candidates.
fn options<T: Copy>(fixed: Option<T>, candidates: &[T]) -> Vec<T> {
    fixed.map_or_else(|| candidates.to_vec(), |value| vec![value])
}

/// The information, in nats a frame, that the past of `latents` gives about their next value.
fn predictability(latents: &[DMatrix<f64>], prior: VelocityPrior) -> f64 {
    let spread = second_moment(&centred(side_by_side(latents)).1).determinant();
    if spread > 0.0 { 0.5 * (spread.ln() - prior.entropy(latents)) } else { f64::NEG_INFINITY }
}

/// A recipe with the work that others can share: λ changes none of it, and the width keeps the landmarks.
struct Candidate {
    recipe: Recipe,
    landmarks: Option<Landmarks>,
    features: Features,
    moments: Moments,
}

struct Search<'a> {
    train: &'a [DMatrix<f64>],
    held: &'a [DMatrix<f64>],
    progress: &'a Progress,
}

impl Search<'_> {
    fn candidate(&self, recipe: Recipe, mut landmarks: Option<Landmarks>) -> Result<Candidate> {
        let inputs = recipe.inputs(self.train);
        let features = Features::new(&recipe, &inputs, || {
            landmarks.get_or_insert_with(|| Landmarks::choose(&inputs)).clone()
        });
        Ok(Candidate {
            moments: features.moments(&inputs, recipe.prior(), &Progress::default())?,
            recipe,
            landmarks,
            features,
        })
    }

    /// The `count` leading eigenvectors, on the held-out frames.
    fn held_out(&self, candidate: &Candidate, lambda: f64, count: usize) -> Result<Vec<DMatrix<f64>>> {
        let solution = candidate.features.solve(&candidate.moments, lambda, count)?;
        if solution.weights.is_empty() {
            return Err(Error::Data(
                "the frames do not vary, so a kernel finds no latents; use --kernel linear".into(),
            ));
        }
        Ok(candidate.features.evaluate(&solution, &candidate.recipe.inputs(self.held)))
    }

    /// The candidate with its best λ, and its score.
    fn judge(&self, mut candidate: Candidate, lambdas: &[f64]) -> Result<(f64, Candidate)> {
        self.progress.check()?;
        let mut best = f64::NEG_INFINITY;
        for &lambda in lambdas {
            let score =
                predictability(&self.held_out(&candidate, lambda, COMPARED)?, candidate.recipe.prior());
            // Smoothing f also bends it, which this score hardly sees, so a larger λ must win clearly.
            if score > best + 0.3 {
                (best, candidate.recipe.lambda) = (score, lambda);
            }
        }
        Ok((best, candidate))
    }

    /// The `best` so far, unless a rival wins clearly.
    fn best_of(
        &self,
        best: (f64, Candidate),
        rivals: Vec<Recipe>,
        landmarks: Option<Landmarks>,
    ) -> Result<(f64, Candidate)> {
        let judge = |recipe: Recipe| self.judge(self.candidate(recipe, landmarks.clone())?, &[recipe.lambda]);
        let rivals = rivals.into_par_iter().map(judge).collect::<Result<Vec<_>>>()?;
        Ok(rivals.into_iter().fold(best, |best, rival| if rival.0 > best.0 + MARGIN { rival } else { best }))
    }

    /// The candidate refitted under the prior that makes its held-out steps most likely.
    fn with_best_prior(&self, candidate: Candidate, fixed: &Choices) -> Result<Candidate> {
        let latents = self.held_out(&candidate, candidate.recipe.lambda, 2)?;
        let priors = options(fixed.momentum, &[0.0, 0.5, 0.8, 0.9]).into_iter();
        let priors = priors.flat_map(|momentum| {
            [0.03, 0.3, 1.0, 2.0, 5.0, 10.0, 30.0].map(|jitter| VelocityPrior { momentum, jitter })
        });
        let entropy = |prior: VelocityPrior| {
            VelocityPrior { jitter: prior.jitter / CAUTION, ..prior }.entropy(&latents)
        };
        let best = priors.map(|prior| (entropy(prior), prior)).min_by(|a, b| a.0.total_cmp(&b.0));
        let VelocityPrior { momentum, jitter } = best.map_or(candidate.recipe.prior(), |(_, prior)| prior);
        let recipe = Recipe { momentum, jitter: fixed.jitter.unwrap_or(jitter), ..candidate.recipe };
        if recipe == candidate.recipe { Ok(candidate) } else { self.candidate(recipe, candidate.landmarks) }
    }
}

/// The best recipe of this `kernel` and so many `delays`, found one setting at a time, and the
/// predictability of its latents on `held`. Sequences are principal coordinates, a frame to a column.
pub(crate) fn tune(
    train: &[DMatrix<f64>],
    held: &[DMatrix<f64>],
    kernel: KernelKind,
    delays: usize,
    fixed: &Choices,
    progress: &Progress,
) -> Result<(Recipe, f64)> {
    let search = Search { train: &thin(train, MOST_FRAMES), held: &thin(held, MOST_FRAMES / 4), progress };
    let least = fixed.dim.unwrap_or(1);
    let mut components: Vec<usize> =
        options(fixed.components, &[12, 6, 32].map(|count: usize| count.max(least)));
    components.iter_mut().for_each(|count| *count = train[0].nrows().min(*count));
    let widths = options(fixed.width, if kernel == KernelKind::Linear { &[4.0] } else { &[4.0, 2.0, 8.0] });
    let lambdas = options(fixed.lambda, &[1e-4, 1e-2, 1.0]);
    let momentum = fixed.momentum.unwrap_or(0.9);
    let jitter = fixed.jitter.unwrap_or(1.0);
    let first = Recipe {
        kernel,
        dim: least,
        components: components[0],
        delays,
        width: widths[0],
        lambda: lambdas[0],
        momentum,
        jitter,
    };

    let first = search.judge(search.candidate(first, None)?, &lambdas)?.1;
    let mut best = search.judge(search.with_best_prior(first, fixed)?, &lambdas)?;
    let counts =
        (1..components.len()).filter(|&i| !components[..i].contains(&components[i])).map(|i| components[i]);
    let rivals = counts.map(|components| Recipe { components, ..best.1.recipe }).collect();
    best = search.best_of(best, rivals, None)?;
    let rivals = widths[1..].iter().map(|&width| Recipe { width, ..best.1.recipe }).collect();
    let landmarks = best.1.landmarks.clone();
    best = search.best_of(best, rivals, landmarks)?;

    let Candidate { recipe, features, moments, .. } = best.1;
    let latents = features.latents(&moments, recipe.lambda, fixed.dim, &recipe.inputs(search.train))?;
    let score = predictability(&features.evaluate(&latents, &recipe.inputs(search.held)), recipe.prior());
    Ok((Recipe { dim: fixed.dim.unwrap_or(latents.weights.nrows()), ..recipe }, score))
}
