//! Tiles beside a whole-frame model: what its estimate leaves of a picture, and which of the two predicts better.

use rayon::prelude::*;

use super::Smoothed;
use super::basis::Cosines;
use super::blend::Estimate;
use super::chains::Chains;
use super::denoiser::{WINDOW_FRAMES, most_frames};
use super::lanes::{Series, average, subtract, total};
use super::specks::typical_step;
use super::tubes::Tube;
use super::units::Units;
use super::window::{Role, Window};
use crate::error::Result;
use crate::flow::Image;
use crate::linalg::evenly_spaced;
use crate::progress::Progress;
use crate::sequence::Sequence;

/// Tiles are not offered for frames of more values than this, since they take a kilobyte of memory for each two.
const MOST_VALUES: usize = 1 << 21;
/// The frames and the tiles from which their error is judged.
const JUDGED_FRAMES: usize = 64;
const JUDGED_TILES: usize = 256;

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
    let units = Units::of(&[frames.clone(), estimate.clone()])?;
    let window = Window::new(&units, frames, Role::Remainder(estimate), progress)?;
    let noise = window.deviation();
    let (frames, deviations) = window.smooth(None, deviations, progress)?;
    Ok(Smoothed { frames, deviations, noise })
}

/// The same from each frame alone, by Wiener's rule with the remainder's power about each pixel.
pub(crate) fn filter_remainder(frames: &Sequence, estimate: &Sequence, deviations: bool) -> Result<Smoothed> {
    const REACH: usize = 2;
    // Noise alone seldom gives 25 pixels more power than this many times its own.
    const CHANCE: f32 = 1.5;
    let units = Units::of(&[frames.clone(), estimate.clone()])?;
    let frame = |(seen, expected): (Image, Image)| {
        let remainder = seen.zip(&expected, |seen, expected| seen - expected);
        let noise = typical_step(std::slice::from_ref(&remainder)).powi(2) * 2.0;
        let power = remainder.map(|value| value * value).local_mean(REACH);
        let gains = power.map(|power| (1.0 - CHANCE * noise / power).max(0.0));
        let mean = remainder.zip(&gains, |remainder, gain| gain * remainder).zip(&expected, |a, b| a + b);
        (mean.or(&expected), (gains.map(|gain| noise * (1.0 + gain)), noise))
    };
    let mut noise = Vec::new();
    let plane = |index: usize| {
        let pairs = units.split(frames, index).into_par_iter().zip(units.split(estimate, index));
        let (means, (variances, noises)): (Vec<_>, (Vec<_>, Vec<f32>)) = pairs.map(frame).unzip();
        noise.push(noises.iter().sum::<f32>() / noises.len() as f32);
        Estimate { means, variances: if deviations { variances } else { Vec::new() } }
    };
    let planes: Vec<Estimate> = (0..units.planes()).map(plane).collect();
    let (frames, deviations) = units.join(&planes, frames, [None; 2])?;
    Ok(Smoothed { frames, deviations, noise: units.deviation(noise.into_iter()) })
}

/// Whether tiles should predict these clips, in place of a model whose basis leaves this standard deviation
/// of held-out frames. That is only the least of its errors, so it must be half the tiles' variance, noise aside.
pub(crate) fn predict_better(clips: &[Sequence], left: f64) -> bool {
    innovation(clips)
        .is_some_and(|[own, noise]| own.powi(2) - noise.powi(2) < 2.0 * (left.powi(2) - noise.powi(2)))
}

/// The standard deviations of what chains of cosines cannot foresee of the next frame, and of the noise in that.
fn innovation(clips: &[Sequence]) -> Option<[f64; 2]> {
    let longest = clips.iter().max_by_key(|clip| clip.len()).filter(|clip| clip.width() <= MOST_VALUES)?;
    let clip = longest.slice(0..longest.len().min(JUDGED_FRAMES));
    let units = Units::of(std::slice::from_ref(&clip)).ok()?;
    let grid = units.grid();
    let cosines = Cosines::new(&[grid.rows.side, grid.columns.side]);
    let tiles = evenly_spaced(grid.count(), JUDGED_TILES);
    let [mut pixels, mut latents] = [(); 2].map(|()| Series::default());
    let variance = |index: usize| {
        let plane = units.split(&clip, index);
        let of_tile = |&tile: &usize| {
            let tube = Tube::still(&grid, tile, 0..clip.len());
            tube.gather(&grid, &plane, &mut pixels);
            let mean = average(&pixels);
            subtract(&mut pixels, &mean);
            cosines.project_all(&mut latents, &pixels);
            total(&Chains::fit(&latents, &[tube.frames()], grid.area(), None, 1e-12).process_variance())
        };
        tiles.iter().map(of_tile).sum::<f32>() / (tiles.len() * grid.area()) as f32
    };
    let noise = Window::new(&units, &clip, Role::Still, &Progress::default()).ok()?.deviation();
    Some([units.deviation((0..units.planes()).map(variance)), noise])
}
