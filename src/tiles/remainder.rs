//! Tiles beside a whole-frame model: what its estimate leaves of a picture, and which of the two predicts better.

use rayon::prelude::*;

use super::Smoothed;
use super::blend::Estimate;
use super::denoiser::{WINDOW_FRAMES, most_frames};
use super::specks::typical_step;
use super::units::Units;
use super::window::{Role, Window, add};
use crate::error::Result;
use crate::flow::Image;
use crate::linalg::evenly_spaced;
use crate::progress::Progress;
use crate::sequence::Sequence;

/// Tiles are not offered for frames of more values than this, since they take a kilobyte of memory for each two.
const MOST_VALUES: usize = 1 << 21;
/// A remainder with no more than this many times the noise's power is less than what tiles let through of that noise.
const WORTH_TILES: f32 = 1.15;
/// Noise alone gives 25 pixels this many times its own power once in 20,000.
const PLAIN: f32 = 2.5;
/// The pixels on which a remainder is measured.
const SURVEYED: usize = 200_000;
/// Latents predict the frames if they leave no more than this share of their variance, noise aside. The
/// turning cube and the rendered flag leave under 2%, and the real clips tried over 8%.
const MOST_LEFT: f64 = 0.04;
/// That is judged on so many frames.
const JUDGED: usize = 16;

/// The length of the equal windows in which so many `frames` like these are smoothed.
pub(crate) fn remainder_windows(like: &Sequence, frames: usize) -> usize {
    let most =
        if like.image_shape().is_some() { (most_frames(like) * 2 / 3).min(WINDOW_FRAMES[1]) } else { frames };
    frames.div_ceil(frames.div_ceil(most))
}

/// The posterior of one window of frames, when tiles model what an `estimate` leaves of them.
pub(crate) fn smooth_remainder(
    frames: &Sequence,
    estimate: &Sequence,
    deviations: bool,
    progress: &Progress,
) -> Result<Smoothed> {
    let units = Units::of(&[frames.clone(), estimate.clone()])?.with_luma_of(frames);
    let planes: Vec<Remainder> =
        (0..units.planes()).map(|plane| Remainder::of(&units, frames, estimate, plane)).collect();
    if planes.iter().all(|plane| plane.power() <= WORTH_TILES * plane.noise) {
        return weighed(&units, frames, planes, deviations);
    }
    drop(planes);
    let window = Window::new(&units, frames, Role::Remainder(estimate), progress)?;
    let noise = window.deviation();
    let (frames, deviations) = window.smooth(None, deviations, progress)?;
    Ok(Smoothed { frames, deviations, noise })
}

/// The same from each frame alone.
pub(crate) fn filter_remainder(frames: &Sequence, estimate: &Sequence, deviations: bool) -> Result<Smoothed> {
    let one = |t: usize| {
        let [frame, estimate] = [frames, estimate].map(|all| all.slice(t..t + 1));
        let units = Units::of(&[frame.clone(), estimate.clone()])?;
        let planes =
            (0..units.planes()).map(|plane| Remainder::of(&units, &frame, &estimate, plane)).collect();
        weighed(&units, &frame, planes, deviations)
    };
    Smoothed::concat(&(0..frames.len()).into_par_iter().map(one).collect::<Result<Vec<_>>>()?)
}

/// One plane of an estimate, and what it leaves.
struct Remainder {
    estimates: Vec<Image>,
    left: Vec<Image>,
    /// The variance of the noise.
    noise: f32,
}

impl Remainder {
    fn of(units: &Units, frames: &Sequence, estimate: &Sequence, plane: usize) -> Self {
        let estimates = units.split(estimate, plane);
        let mut left = units.split(frames, plane);
        add(&mut left, -1.0, &estimates);
        Self { noise: typical_step(&left).powi(2), estimates, left }
    }

    /// The squared slope of the estimate and the squared remainder, at the seen pixels of some frames.
    fn squares(&self) -> Vec<[f32; 2]> {
        let frame = |t: usize| edges(&self.estimates[t]).values.into_iter().zip(&self.left[t].values);
        let pixels = evenly_spaced(self.left.len(), SURVEYED.div_ceil(self.left[0].values.len()))
            .into_iter()
            .flat_map(frame);
        pixels.filter(|pair| !pair.1.is_nan()).map(|(edge, left)| [edge, left * left]).collect()
    }

    fn power(&self) -> f32 {
        mean(&self.squares(), |[_, square]| square) as f32
    }

    /// Wiener's estimate at each pixel. ĝ errs most at edges, so its error's variance is the squared slope
    /// times their regression, less what chance gives that, unless the pixels around plainly show more.
    fn weighed(self, with_variances: bool) -> Estimate {
        let squares = self.squares();
        let centre = mean(&squares, |[edge, _]| edge);
        let spread = mean(&squares, |[edge, _]| (edge - centre).powi(2));
        let chance = f64::from(self.noise) * (2.0 / (spread * squares.len() as f64)).sqrt();
        let slope =
            (mean(&squares, |[edge, square]| (edge - centre) * square) / spread - chance).max(0.0) as f32;
        let frame = |(estimate, left): (&Image, &Image)| {
            let power = left.map(|value| value * value).local_mean(2);
            let gains = edges(estimate).zip(&power, |edge, power| {
                let variance = (slope * edge).max(power - PLAIN * self.noise);
                variance / (variance + self.noise).max(f32::MIN_POSITIVE)
            });
            let mean = left.zip(&gains, |left, gain| gain * left).zip(estimate, |a, b| a + b).or(estimate);
            (mean, with_variances.then(|| gains.map(|gain| self.noise * (1.0 + gain))))
        };
        let (means, variances): (Vec<_>, Vec<_>) =
            self.estimates.par_iter().zip(&self.left).map(frame).unzip();
        Estimate { means, variances: variances.into_iter().flatten().collect() }
    }
}

fn weighed(units: &Units, frames: &Sequence, planes: Vec<Remainder>, deviations: bool) -> Result<Smoothed> {
    let noise = units.deviation(planes.iter().map(|plane| plane.noise));
    let planes: Vec<Estimate> = planes.into_iter().map(|plane| plane.weighed(deviations)).collect();
    let (frames, deviations) = units.join(&planes, frames, [None; 2])?;
    Ok(Smoothed { frames, deviations, noise })
}

/// The sum of the squared differences from each pixel to its four neighbours.
fn edges(image: &Image) -> Image {
    let mut sums = image.map(|_| 0.0);
    let mut add = |start: usize, from: &[f32], to: &[f32]| {
        sums.values[start..]
            .iter_mut()
            .zip(from)
            .zip(to)
            .for_each(|((sum, from), to)| *sum += (to - from).powi(2));
    };
    for y in 0..image.height {
        let row = image.row(y);
        add(y * image.width, row, &row[1..]);
        add(y * image.width + 1, row, &row[1..]);
        add(y * image.width, row, image.row(y.saturating_sub(1)));
        add(y * image.width, row, image.row((y + 1).min(image.height - 1)));
    }
    sums
}

fn mean(pairs: &[[f32; 2]], term: impl Fn([f64; 2]) -> f64) -> f64 {
    pairs.iter().map(|pair| term(pair.map(f64::from))).sum::<f64>() / pairs.len().max(1) as f64
}

/// Whether tiles should predict these clips, in place of a model whose basis leaves this standard deviation
/// of held-out frames.
pub(crate) fn predict_better(clips: &[Sequence], left: f64) -> Result<bool> {
    let longest = clips.iter().max_by_key(|clip| clip.len());
    let Some(clip) = longest.filter(|clip| clip.image_shape().is_some() && clip.width() <= MOST_VALUES)
    else {
        return Ok(false);
    };
    let start = clip.slice(0..clip.len().min(JUDGED));
    let units = Units::of(std::slice::from_ref(&start))?;
    let noise = Window::new(&units, &start, Role::Still, &Progress::default())?.deviation().powi(2);
    // Two frames that are far apart differ by twice the variance.
    let half = clip.len() / 2;
    let apart = |t: usize| {
        let pairs = clip.frame::<f64>(t).into_iter().zip(clip.frame::<f64>(half + (7 * t + 3) % half));
        pairs.map(|(early, late)| (late - early).powi(2)).sum::<f64>() / (2 * clip.width()) as f64
    };
    let variance = evenly_spaced(half, JUDGED).into_iter().map(apart).sum::<f64>() / half.min(JUDGED) as f64;
    Ok(left * left > f64::from(WORTH_TILES) * noise && left * left - noise > MOST_LEFT * (variance - noise))
}
