//! Dynamic kernel PCA over a fixed set of features, in time linear in the number of frames.
//!
//! With f = wᵀφ, eliminating the path from cost (8) leaves fᵀ(I + P)⁻¹f + λ‖f‖². The first term is
//! the sum of f's squared prediction errors under the prior, which a Kalman filter gives in one pass.
//! Constraints (9)-(10) are put on f's values, which differ from the path only by those errors.
//! The result is a generalised eigenproblem the size of φ.

use faer::Par;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::chain::{VelocityPrior, Whitener};
use crate::error::Result;
use crate::gaussian::factor::{add_scaled, owned};
use crate::inverse::kernel::Kernel;
use crate::linalg::{
    add_outer, cholesky, columns, evenly_spaced, farthest_points, leading_eigen, mul, quantile, side_by_side,
    solve_lower, solve_lower_transposed, squared_distances, view,
};
use crate::progress::Progress;

const MOST_LANDMARKS: usize = 400;
/// Landmarks are chosen among this many frames at most.
const MOST_CANDIDATES: usize = 8000;
/// Frames whose features a thread holds at one time: few enough to stay in its cache.
const CHUNK: usize = 384;

/// Points that cover the training frames evenly, whatever the time spent near each.
#[derive(Clone)]
pub(super) struct Landmarks {
    pub points: DMatrix<f64>,
    /// The typical distance from one to the next.
    pub spacing: f64,
}

impl Landmarks {
    pub fn choose(sequences: &[DMatrix<f64>]) -> Self {
        let frames = side_by_side(sequences);
        let candidates = frames.select_columns(&evenly_spaced(frames.ncols(), MOST_CANDIDATES));
        let points = candidates.select_columns(&farthest_points(&candidates, MOST_LANDMARKS).0);
        // On a curve, landmarks crowd far closer than any useful kernel is narrow.
        let floor = 0.01 * candidates.column_variance().sum();
        Self { spacing: nearest_gap(&points).max(floor).max(f64::MIN_POSITIVE).sqrt(), points }
    }
}

/// The median squared distance from a point to its nearest other.
pub(super) fn nearest_gap(points: &DMatrix<f64>) -> f64 {
    let mut distances = squared_distances(points, points);
    distances.fill_diagonal(f64::INFINITY);
    quantile(distances.column_iter().map(|column| column.min()).filter(|gap| gap.is_finite()), 0.5)
}

/// The kernel between each of `centres` and each of `frames`.
pub(super) fn kernel_features(kernel: Kernel, centres: &DMatrix<f64>, frames: &DMatrix<f64>) -> DMatrix<f64> {
    let mut features = squared_distances(centres, frames);
    kernel.apply(features.as_mut_slice());
    features
}

fn chunk(frames: &DMatrix<f64>, start: usize) -> DMatrix<f64> {
    owned(view(frames).subcols(start, CHUNK.min(frames.ncols() - start)))
}

/// `work` on each [`CHUNK`] of the columns of `frames`, side by side.
pub(super) fn in_chunks(
    frames: &DMatrix<f64>,
    work: impl Fn(DMatrix<f64>) -> DMatrix<f64> + Sync,
) -> DMatrix<f64> {
    let part = |start: usize| work(chunk(frames, start));
    side_by_side(&(0..frames.ncols().max(1)).into_par_iter().step_by(CHUNK).map(part).collect::<Vec<_>>())
}

/// The sums over frames that the eigenproblem needs.
pub(super) struct Moments {
    mean: DVector<f64>,
    covariance: DMatrix<f64>,
    roughness: DMatrix<f64>,
}

/// The smoothest and best predicted functions of the features.
pub(super) struct Solution {
    /// One row for each function, which has zero mean and unit variance over the training frames.
    pub weights: DMatrix<f64>,
    pub offset: DVector<f64>,
    /// Each function's variance over its cost, largest first.
    pub eigenvalues: DVector<f64>,
}

impl Moments {
    /// One pass over `sequences`, whose frames `features` maps to `size` values each.
    pub fn gather(
        sequences: &[DMatrix<f64>],
        prior: VelocityPrior,
        size: usize,
        progress: &Progress,
        features: impl Fn(DMatrix<f64>) -> DMatrix<f64> + Sync,
    ) -> Result<Self> {
        let frames = side_by_side(sequences);
        let total = frames.ncols();
        let mut starts = sequences.iter().flat_map(|sequence| (0..sequence.ncols()).map(|t| t == 0));
        let mut sum = DVector::zeros(size);
        let mut whitener = Whitener::new(prior, size);
        let [mut square, mut roughness] = [(); 2].map(|()| DMatrix::zeros(size, size));
        // A chunk goes to each sum at once, which keeps two threads busy. Any others share the products.
        let threads = match rayon::current_num_threads() / 2 {
            0 | 1 => Par::Seq,
            half => Par::rayon(half),
        };
        for first in (0..total).step_by(CHUNK) {
            progress.advance("learning the map", first, total)?;
            let values = features(chunk(&frames, first));
            let spread = || {
                columns(&values).for_each(|frame| add_scaled(sum.as_mut_slice(), 1.0, frame));
                add_outer(&mut square, 1.0, view(&values), threads);
            };
            let rough = || {
                let mut errors = values.clone();
                for (frame, is_start) in errors.as_mut_slice().chunks_exact_mut(size).zip(&mut starts) {
                    if is_start {
                        whitener.restart();
                    }
                    whitener.whiten(frame);
                }
                add_outer(&mut roughness, 1.0, view(&errors), threads);
            };
            rayon::join(rough, spread);
        }
        square.fill_upper_triangle_with_lower_triangle();
        roughness.fill_upper_triangle_with_lower_triangle();
        let mean = sum / total as f64;
        Ok(Self { covariance: square / total as f64 - &mean * mean.transpose(), mean, roughness })
    }

    /// Up to `count` functions. `norm` is the matrix of ‖f‖² in the weights.
    pub fn solve(&self, norm: &DMatrix<f64>, lambda: f64, count: usize) -> Result<Solution> {
        let size = self.mean.len();
        // A wide kernel's features are dependent to rounding error; this ridge drops those directions.
        let ridge = 1e-10 * (self.roughness.diagonal().mean() + lambda);
        let factor = cholesky(&(&self.roughness + norm * lambda + DMatrix::identity(size, size) * ridge))?;
        let apply =
            |block| Ok(solve_lower(&factor, mul(&self.covariance, &solve_lower_transposed(&factor, block))));
        let (eigenvalues, vectors) = leading_eigen(size, count.min(size), 1e-4, apply)?;
        let kept = eigenvalues.iter().filter(|&&value| value > 1e-9 * eigenvalues[0].abs()).count();
        let mut weights = solve_lower_transposed(&factor, vectors.columns(0, kept).into()).transpose();
        weights.row_iter_mut().zip(eigenvalues.iter()).for_each(|(mut row, value)| row /= value.sqrt());
        Ok(Solution {
            offset: -(&weights * &self.mean),
            weights,
            eigenvalues: eigenvalues.rows(0, kept).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gaussian::Gaussian;
    use crate::inverse::{DynamicKpca, KpcaSettings};
    use crate::linalg::centred;
    use crate::prior::LinearPrior;

    #[test]
    fn with_every_frame_a_landmark_it_agrees_with_the_exact_solver() {
        let roll = crate::scenes::roll(150, 1).frames;
        let kernel = Kernel::Gaussian { width: 3.0 };
        let prior = VelocityPrior { momentum: 0.8, jitter: 0.5 };
        let lambda = 1e-5;
        let frames = centred(roll.to_rows().transpose()).1;
        let moments =
            Moments::gather(std::slice::from_ref(&frames), prior, 150, &Progress::default(), |part| {
                kernel_features(kernel, &frames, &part)
            })
            .unwrap();
        let features = kernel_features(kernel, &frames, &frames);
        let ours = centred(moments.solve(&features, lambda, 2).unwrap().weights * &features).1;

        // The same prior in the exact solver's units, where f's errors have unit variance.
        let transition = nalgebra::dmatrix![0.99999, 0.8; 0.0, 0.8];
        let process_noise = DMatrix::repeat(2, 2, 1.0 / prior.jitter);
        let chain = LinearPrior::new(
            transition,
            &process_noise,
            DMatrix::identity(1, 2),
            Gaussian::isotropic(DVector::zeros(2), 1.0),
        )
        .unwrap();
        let lambda = lambda * prior.jitter / Whitener::new(prior, 1).settled_variance;
        let exact = DynamicKpca::fit(
            std::slice::from_ref(&roll),
            &KpcaSettings { dim: 2, kernel: Some(kernel), lambda, chain },
        )
        .unwrap();
        let theirs = centred(exact.embed(&roll).unwrap().transpose()).1;
        for (ours, theirs) in ours.row_iter().zip(theirs.row_iter()) {
            let agreement = ours.normalize().dot(&theirs.normalize()).abs();
            assert!(agreement > 0.999, "{agreement}");
        }
    }
}
