//! Video as a grid of overlapping 8×8 tiles, each a small latent dynamical model.
//!
//! A whole frame of real footage seldom comes back, but its parts do. A tile's inverse map f projects
//! on its principal components, its generator ĝ is the transpose plus white noise, and each latent is
//! a second-order chain whose process variance follows the clip. [`denoise`] and [`Denoiser`] learn
//! the tiles from the noisy clip itself; [`Tiles`] keeps them for other clips of the same scene.
//!
//! ```
//! use framefold::{Progress, Sequence};
//! use rand::{Rng, SeedableRng};
//!
//! let mut rng = rand::rngs::StdRng::seed_from_u64(0);
//! let noisy: Vec<f32> = (0..50 * 16 * 16).map(|_| 5.0 + rng.random_range(-1.0..1.0)).collect();
//! let clean = framefold::tiles::denoise(&Sequence::new(noisy, &[16, 16])?, false, &Progress::default())?;
//! assert!(clean.frames.frame::<f32>(25).iter().all(|value| (value - 5.0).abs() < 0.3));
//! # Ok::<(), framefold::Error>(())
//! ```

mod basis;
mod blend;
mod chains;
mod clipping;
mod cuts;
mod denoiser;
mod filter;
mod grid;
mod jitter;
mod lanes;
mod noise;
mod passes;
mod remainder;
mod scratch;
mod smoother;
mod specks;
mod stored;
mod tubes;
mod units;
mod window;

use serde::{Deserialize, Serialize};

pub use denoiser::{Denoiser, Smoothed, denoise};
pub use filter::{Filtered, TileState};
pub(crate) use grid::Grid;
pub(crate) use remainder::{filter_remainder, predict_better, remainder_windows, smooth_remainder};
pub use window::noise_level;

use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sequence::stretches::representative;
use crate::sequence::{Sequence, check_memory, describe_shape};
use passes::{Noisy, Tile};
use units::{Units, image_shape};
use window::{Role, Window};

/// The most pixels, over all frames, that a model learns from.
const TRAINING_PIXELS: usize = 100_000_000;
/// Whatever their size, the bounds on the number of those frames.
const TRAINING_FRAMES: (usize, usize) = (32, 2048);
/// The memory that one tile of one plane takes at the peak of saving or loading.
const BYTES_PER_TILE: f64 = 20_000.0;

/// A fitted model for each tile of each colour plane. It takes about 120 bytes for each value in a frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "stored::Stored", try_from = "stored::Stored")]
pub struct Tiles {
    units: Units,
    /// The variance of the training noise in each plane.
    noise: Vec<f32>,
    /// By plane, then in the order of the grid.
    tiles: Vec<Tile>,
}

impl Tiles {
    /// Learns from clips of one scene, noisy or clean. NaN is a missing pixel. Past 2,048 frames, or
    /// fewer if they are large, it learns from evenly spaced stretches.
    pub fn fit(clips: &[Sequence], progress: &Progress) -> Result<Self> {
        Self::fit_some(clips, |grid| (0..grid.count()).collect(), progress)
    }

    /// The same with only the quarter of the tiles that [`log_evidence`](Self::log_evidence) needs, and good for nothing else.
    pub(crate) fn fit_for_scoring(clips: &[Sequence], progress: &Progress) -> Result<Self> {
        Self::fit_some(clips, Grid::owners, progress)
    }

    fn fit_some(clips: &[Sequence], wanted: fn(&Grid) -> Vec<usize>, progress: &Progress) -> Result<Self> {
        let clips: Vec<Sequence> = clips.iter().filter(|clip| !clip.is_empty()).cloned().collect();
        let first = clips.first().ok_or_else(|| Error::Data("there are no frames to learn from".into()))?;
        let [height, width, planes] = image_shape(first)?;
        let grid: Grid = lanes::grid(height, width);
        let what = || format!("a tiled model of {}", describe_shape(first.shape()));
        check_memory((grid.count() * planes) as f64 * BYTES_PER_TILE, what, "use --size or --crop")?;
        let units = Units::of(&clips)?;
        let most = (TRAINING_PIXELS / (height * width)).clamp(TRAINING_FRAMES.0, TRAINING_FRAMES.1);
        let stretches =
            representative(&clips.iter().map(Sequence::len).collect::<Vec<_>>(), most).into_iter();
        let clips: Vec<Sequence> =
            stretches.map(|stretch| clips[stretch.sequence].slice(stretch.frames)).collect();
        let ends = clips.iter().scan(0, |end, clip| Some(std::mem::replace(end, *end + clip.len())..*end));
        let scenes: Vec<_> = ends.collect();
        let frames = Sequence::concat(&clips)?;
        let window = Window::new(&units, &frames, Role::Still, progress)?;
        let noise = window.noise.iter().map(|noise| noise.variance).collect();
        let mut tiles = Vec::new();
        for (index, (plane, noise)) in window.planes.into_iter().zip(&window.noise).enumerate() {
            let brightness = &window.brightness[index.min(window.brightness.len() - 1)];
            let mut noisy = Noisy::new(&grid, plane, &scenes, noise, brightness, progress);
            noisy.fill(false)?;
            tiles.extend(noisy.learn(&wanted(&grid))?);
            progress.advance("fitting tiles", index + 1, planes)?;
        }
        Ok(Self { units, noise, tiles })
    }

    /// The height, width and channels of a frame.
    pub fn shape(&self) -> [usize; 3] {
        self.units.shape
    }

    /// The standard deviation of the noise in the training frames, in their units.
    pub fn noise(&self) -> f64 {
        self.units.deviation(self.noise.iter().copied())
    }

    /// The posterior mean of a clip, and if asked its standard deviations. The clip's own noise level is
    /// estimated, and missing pixels are filled. For a clip that comes in pieces, see [`Denoiser`].
    pub fn smooth(&self, frames: &Sequence, deviations: bool, progress: &Progress) -> Result<Smoothed> {
        Denoiser::new(Some(self), deviations, progress).run(frames)
    }

    /// Fails unless the sizes agree, the bases are orthonormal and the chains are stable. Loading does this too.
    pub fn check(&self) -> Result<()> {
        self.units.check()?;
        let grid = self.units.grid();
        let planes = self.units.shape[2];
        let sized = self.noise.len() == planes && self.tiles.len() == planes * grid.count();
        if !sized || !self.noise.iter().all(|variance| (1e-20..1e20).contains(variance)) {
            return Err(Error::Data("the tiles or their noise do not suit the model's frames".into()));
        }
        let live = grid.area();
        let sound = |tile: &Tile| {
            tile.mean.iter().all(|value| value.abs() < 1e3)
                && tile.basis.is_valid(live)
                && tile.chains.is_valid(live)
                && tile.typical.iter().all(|typical| typical.is_valid(live))
        };
        match self.tiles.iter().position(|tile| !sound(tile)) {
            Some(index) => Err(Error::Data(format!("tile {index} of the model is damaged"))),
            None => Ok(()),
        }
    }

    /// The tiles of a plane: all of them, or those that own pixels.
    fn plane(&self, index: usize) -> &[Tile] {
        let count = self.tiles.len() / self.noise.len();
        &self.tiles[index * count..][..count]
    }
}
