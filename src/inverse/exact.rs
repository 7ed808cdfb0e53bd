//! Dynamic kernel PCA, equations (8)-(16) of Rahimi, Recht and Darrell, solved with one Cholesky factor.
//!
//! With G = K/λ + I, and P the prior covariance of the observed coordinate's path, the latents are
//! the lowest zero-mean eigenvectors of M = G⁻¹ + P⁻¹. For u = (G + P)⁻¹Pv, M⁻¹v = Gu = P(v − u),
//! and the coefficients of f for that vector are u/λ.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::chain::Chain;
use super::expansion::Expansion;
use crate::error::{Error, Result};
use crate::inverse::kernel::{Kernel, frame_distances};
use crate::linalg::{cholesky_exact, fix_signs, leading_eigen, side_by_side, solve_cholesky};
use crate::prior::LinearPrior;
use crate::progress::Progress;
use crate::sequence::{Sequence, Values, count, describe_shape};

/// The most frames that the exact solver takes: its T×T matrix is then 3.2 GB.
const MOST_FRAMES: usize = 20_000;

/// The settings of [`DynamicKpca`]. The default is the published method.
#[derive(Clone, Debug)]
pub struct KpcaSettings {
    /// The number of latent coordinates.
    pub dim: usize,
    /// The kernel. Without one it is Gaussian, and so wide that the smallest entry of K is 0.1.
    pub kernel: Option<Kernel>,
    /// The weight λ of f's smoothness.
    pub lambda: f64,
    /// The prior of one latent coordinate, which all share. It must be stable, and observe one value.
    pub chain: LinearPrior,
}

impl KpcaSettings {
    /// The stationary variance that the default gives to each latent coordinate.
    pub const VARIANCE: f64 = 3000.0;
}

impl Default for KpcaSettings {
    fn default() -> Self {
        let chain = LinearPrior::third_order(1, Self::VARIANCE).expect("the published chain is stable");
        Self { dim: 2, kernel: None, lambda: 1e-3, chain }
    }
}

/// A smooth map f from frames to latents whose paths agree with a linear-Gaussian prior.
///
/// A prior with no dynamics (A = 0) gives kernel PCA.
///
/// ```
/// use framefold::inverse::{DynamicKpca, KpcaSettings};
///
/// let roll = framefold::scenes::roll(400, 1).frames;
/// let kpca = DynamicKpca::fit(&[roll.clone()], &KpcaSettings::default())?;
/// assert_eq!(kpca.latents().shape(), (400, 2));
/// assert_eq!(kpca.embed(&roll.slice(0..10))?.shape(), (10, 2));
/// # Ok::<(), framefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DynamicKpca {
    shape: Vec<usize>,
    frames: Vec<Values>,
    /// d×T.
    pub(crate) path: DMatrix<f64>,
    pub(crate) expansion: Expansion,
    pub(crate) eigenvalues: DVector<f64>,
}

impl DynamicKpca {
    /// Learns f from sequences of complete frames. No transition joins one sequence to the next.
    pub fn fit(sequences: &[Sequence], settings: &KpcaSettings) -> Result<Self> {
        Self::fit_watched(sequences, settings, &Progress::default())
    }

    /// The same, reporting to `progress` between its steps.
    pub(crate) fn fit_watched(
        sequences: &[Sequence],
        settings: &KpcaSettings,
        progress: &Progress,
    ) -> Result<Self> {
        let shape = sequences.first().map_or(&[][..], Sequence::shape).to_vec();
        let lengths: Vec<usize> = sequences.iter().map(Sequence::len).collect();
        let total = lengths.iter().sum();
        let lambda = settings.lambda;
        check(settings, total)?;
        let frames = sequences
            .iter()
            .map(|sequence| complete_frames(sequence, &shape))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let chain = Chain {
            transition: settings.chain.step.matrix.clone(),
            observation: settings.chain.readout.row(0).transpose(),
            stationary: settings.chain.stationary()?.covariance(),
        };

        let mut factor = frame_distances(&frames, None);
        progress.advance("learning the map", 1, 3)?;
        let (kernel, row_means) = kernel_matrix(&mut factor, settings.kernel)?;
        let autocovariance = chain.autocovariance(lengths.iter().copied().max().unwrap_or(0));
        let remaining: Vec<usize> = lengths.iter().flat_map(|&len| (1..=len).rev()).collect();
        lower_columns(&mut factor).zip(remaining).for_each(|((_, column), remaining)| {
            column.iter_mut().for_each(|entry| *entry /= lambda);
            column[0] += 1.0;
            column.iter_mut().zip(&autocovariance[..remaining]).for_each(|(entry, prior)| *entry += prior);
        });
        cholesky_exact(&mut factor)
            .map_err(|_| Error::Numerical(format!("λ = {lambda} is too small for these frames; raise it")))?;

        let invert = |v: &DMatrix<f64>| {
            let u = solve_cholesky(&factor, chain.covariance_times(&lengths, v));
            (chain.covariance_times(&lengths, &(v - &u)), u)
        };
        // With m = M⁻¹1, the mean constraint (10) replaces v by v − 1(mᵀv)/(1ᵀm).
        let m = invert(&DMatrix::repeat(total, 1, 1.0)).0;
        let constrained =
            |v: DMatrix<f64>| invert(&(&v - DMatrix::repeat(total, 1, 1.0 / m.sum()) * m.tr_mul(&v)));
        let (eigenvalues, vectors) = leading_eigen(total, settings.dim, 1e-4, |v| {
            progress.advance("learning the map", 2, 3).map(|()| constrained(v).0)
        })?;

        let (mut path, mut coefficients) = constrained(vectors);
        let signs = fix_signs(&mut path);
        for (j, sign) in signs.into_iter().enumerate() {
            let scale = (total as f64 * autocovariance[0]).sqrt() / path.column(j).norm();
            path.column_mut(j).scale_mut(scale);
            coefficients.column_mut(j).scale_mut(sign * scale / lambda);
        }
        let expansion = expand(kernel, coefficients, &row_means);
        Ok(Self { shape, frames, path: path.transpose(), expansion, eigenvalues })
    }

    /// The optimal path X* of the training frames, T×d, with the sequences one after another.
    pub fn latents(&self) -> DMatrix<f64> {
        self.path.transpose()
    }

    /// The kernel, with the width that was used.
    pub fn kernel(&self) -> Kernel {
        self.expansion.kernel
    }

    /// f of each frame, T×d.
    pub fn embed(&self, sequence: &Sequence) -> Result<DMatrix<f64>> {
        Ok(self.expansion.of_frames(&self.frames, &complete_frames(sequence, &self.shape)?).transpose())
    }
}

impl Expansion {
    /// f of `frames`, d×T, when the centres are whole frames.
    pub(crate) fn of_frames(&self, centres: &[Values], frames: &[Values]) -> DMatrix<f64> {
        let part = |frames| self.apply(frame_distances(centres, Some(frames)));
        side_by_side(&frames.chunks(2048).map(part).collect::<Vec<_>>())
    }
}

pub(crate) fn check_exact_size(frames: usize) -> Result<()> {
    if frames > MOST_FRAMES {
        return Err(Error::Limit(format!(
            "{frames} frames is past the limit of {MOST_FRAMES} for exact kernel PCA; drop --paper, or cut the input with --end"
        )));
    }
    Ok(())
}

fn check(settings: &KpcaSettings, frames: usize) -> Result<()> {
    check_exact_size(frames)?;
    if settings.dim == 0
        || !(settings.lambda > 0.0 && settings.lambda.is_finite())
        || settings.chain.readout.nrows() != 1
    {
        return Err(Error::Usage(
            "dynamic kernel PCA needs dim ≥ 1, λ > 0 and a chain that observes one value".into(),
        ));
    }
    if frames <= settings.dim {
        return Err(Error::Data(format!(
            "the input has {}; {} latents need more",
            count(frames, "frame"),
            settings.dim
        )));
    }
    Ok(())
}

fn complete_frames(sequence: &Sequence, shape: &[usize]) -> Result<Vec<Values>> {
    let name = sequence.name();
    if sequence.shape() != shape {
        let has = describe_shape(sequence.shape());
        let needs = describe_shape(shape);
        return Err(Error::Data(format!("{name} has {has} but the training sequence has {needs}")));
    }
    sequence.check_finite()?;
    if sequence.has_gaps() {
        return Err(Error::Data(format!(
            "{name} has missing values, which exact kernel PCA cannot take; fill them with `smooth`"
        )));
    }
    Ok(sequence.frames().collect())
}

/// Each column's index, and its entries from the diagonal down.
fn lower_columns(matrix: &mut DMatrix<f64>) -> impl IndexedParallelIterator<Item = (usize, &mut [f64])> {
    let size = matrix.nrows();
    matrix.as_mut_slice().par_chunks_mut(size).enumerate().map(|(j, column)| (j, &mut column[j..]))
}

/// Turns the lower triangle of squared distances into that of K. The linear kernel is −½‖y − y′‖²
/// centred in both arguments, and the means that this takes from its rows are returned.
fn kernel_matrix(matrix: &mut DMatrix<f64>, kernel: Option<Kernel>) -> Result<(Kernel, DVector<f64>)> {
    let largest = |(_, column): (usize, &mut [f64])| {
        column.iter().fold(0.0, |top, &value| if value > top { value } else { top })
    };
    let farthest = lower_columns(matrix).map(largest).reduce(|| 0.0, f64::max);
    if farthest == 0.0 {
        return Err(Error::Data("every frame is the same, so there is no motion to learn".into()));
    }
    let kernel = kernel.unwrap_or(Kernel::Gaussian { width: (farthest / (2.0 * 10f64.ln())).sqrt() });
    lower_columns(matrix).for_each(|(_, column)| kernel.apply(column));
    let mut means = DVector::zeros(matrix.nrows());
    if kernel == Kernel::Linear {
        matrix.fill_upper_triangle_with_lower_triangle();
        means = matrix.column_mean();
        let grand = means.mean();
        lower_columns(matrix).for_each(|(j, column)| {
            column
                .iter_mut()
                .zip(&means.as_slice()[j..])
                .for_each(|(entry, mean)| *entry += grand - mean - means[j]);
        });
    }
    Ok((kernel, means))
}

/// f from its T×d coefficients. Centring the linear kernel moves to the coefficients and the offset.
fn expand(kernel: Kernel, coefficients: DMatrix<f64>, row_means: &DVector<f64>) -> Expansion {
    let mut coefficients = coefficients.transpose();
    if kernel == Kernel::Linear {
        coefficients = crate::linalg::centred(coefficients).1;
    }
    Expansion { kernel, offset: -(&coefficients * row_means), coefficients }
}
