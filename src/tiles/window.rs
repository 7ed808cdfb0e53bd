//! One window of frames as planes: its scenes, its motion and its noise, and from those its estimate.

use std::ops::Range;

use rayon::prelude::*;

use super::Tiles;
use super::blend::Estimate;
use super::clipping::{Limits, clipped};
use super::cuts::scenes;
use super::lanes::grid;
use super::noise::{Brightness, Noise, SITES, Survey};
use super::passes::Noisy;
use super::specks::{Outliers, remove_outliers};
use super::tubes::{Motion, Tube, still_tubes};
use super::units::Units;
use crate::error::Result;
use crate::flow::Image;
use crate::linalg::evenly_spaced;
use crate::progress::Progress;
use crate::sequence::{Sequence, count};

/// What the tiles are to model.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    /// The frames, following their motion.
    Alone,
    /// The frames, standing still as a fitted model's tiles do.
    Still,
    /// What another model's estimate leaves of them.
    Remainder(&'a Sequence),
}

pub(super) struct Window<'a> {
    units: &'a Units,
    frames: &'a Sequence,
    pub planes: Vec<Vec<Image>>,
    pub noise: Vec<Noise>,
    /// For each plane, or one for all.
    pub brightness: Vec<Brightness>,
    scenes: Vec<Range<usize>>,
    /// For the first plane, and for the others if they are smaller.
    tubes: Vec<Vec<Tube>>,
    limits: Limits<'a>,
    outliers: Outliers,
    /// For each plane, the part that another model explains, which the tiles leave alone.
    explained: Vec<Vec<Image>>,
}

impl<'a> Window<'a> {
    pub fn new(units: &'a Units, frames: &'a Sequence, role: Role, progress: &Progress) -> Result<Self> {
        let least = units.least_noise(frames) as f32;
        let limits = Limits::of(frames);
        let mut planes: Vec<Vec<Image>> =
            (0..units.planes()).map(|plane| units.split(frames, plane)).collect();
        let quantum = (least * 12f32.sqrt()).max((limits.count / units.scale) as f32);
        let outliers = planes.iter_mut().map(|plane| remove_outliers(plane, quantum)).fold(
            Outliers::default(),
            |most, found| Outliers {
                specks: most.specks.max(found.specks),
                hot_pixels: most.hot_pixels.max(found.hot_pixels),
            },
        );
        let lit = if units.is_colour() { 1 } else { planes.len() };
        let brightness: Vec<Brightness> = planes[..lit].iter().map(|plane| Brightness::of(plane)).collect();
        let grid_of = |plane: &[Image]| grid(plane[0].height, plane[0].width);
        let measure = |index: usize, plane: &[Image], tubes: &[Tube], sites: usize| {
            let brightness = &brightness[index.min(lit - 1)];
            let survey = Survey {
                grid: &grid_of(plane),
                plane,
                tubes,
                brightness,
                limits: &limits,
                as_white: matches!(role, Role::Still),
            };
            survey.measure(sites).unwrap_or(Noise::white(0.0)).scaled(1.0, least * least)
        };
        let first = grid_of(&planes[0]);
        let rough =
            measure(0, &planes[0], &still_tubes(&first, 0..frames.len().min(16)), SITES / 16).variance;
        let scenes = scenes(frames, units.shape, units.scale * f64::from(rough).sqrt());
        let estimate = if let Role::Remainder(estimate) = role { Some(estimate) } else { None };
        let mut explained = Vec::from_iter(estimate.map(|estimate| units.split(estimate, 0)));
        let trust = explained.first().map_or(0.0, |estimate| explained_share(&planes[0], estimate));
        // An estimate that explains most of the change has taken the motion out with it.
        let motion = |scene: &Range<usize>| match trust > 0.5 || matches!(role, Role::Still) {
            true => Ok(Motion::none(scene.clone())),
            false => Motion::of(&planes[0], scene.clone(), progress),
        };
        let motions: Vec<Motion> = scenes.iter().map(motion).collect::<Result<_>>()?;
        explained.extend(
            estimate.iter().flat_map(|estimate| (1..planes.len()).map(|plane| units.split(estimate, plane))),
        );
        explained
            .par_iter_mut()
            .flatten()
            .for_each(|image| image.values.iter_mut().for_each(|value| *value *= trust));
        planes.iter_mut().zip(&explained).for_each(|(plane, explained)| add(plane, -1.0, explained));
        let sizes = if planes[planes.len() - 1][0].width < first.columns.length { 2 } else { 1 };
        let tubes: Vec<Vec<Tube>> = (0..sizes)
            .into_par_iter()
            .map(|size| {
                motions
                    .iter()
                    .flat_map(|motion| motion.tubes(&grid_of(&planes[size]), 1.0 + size as f32))
                    .collect()
            })
            .collect();
        let noise = (0..planes.len())
            .map(|index| measure(index, &planes[index], &tubes[index.min(sizes - 1)], SITES))
            .collect();
        Ok(Self { units, frames, planes, noise, brightness, scenes, tubes, limits, outliers, explained })
    }

    /// The standard deviation of the noise in the frames' units.
    pub fn deviation(&self) -> f64 {
        self.units.deviation(self.noise.iter().map(|noise| noise.variance))
    }

    /// Takes the noise to have this standard deviation, and the shape that was measured.
    pub fn set_deviation(&mut self, deviation: f64) {
        let least = self.units.least_noise(self.frames).powi(2) as f32;
        // Past the range of the pixels, more noise changes nothing.
        let factor = (deviation.min(1e2 * self.units.scale) / self.deviation()).powi(2) as f32;
        self.noise = self.noise.drain(..).map(|noise| noise.scaled(factor, least)).collect();
    }

    /// What was found, in words.
    pub fn describe(&self) -> String {
        let noise = &self.noise[0];
        let figure =
            |value: f64| format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 12.0) as usize);
        let mut parts = vec![format!("noise of {}", figure(self.deviation()))];
        if self.limits.count > 0.0 && noise.varies() {
            parts.push("as from counting photons".into());
        } else if noise.varies() {
            parts.push("which changes with brightness".into());
        }
        parts.extend(noise.persists.then(|| "carried from frame to frame as by a codec".into()));
        parts.extend((!noise.persists && noise.spectrum.is_some()).then(|| "smeared over pixels".into()));
        let Outliers { specks, hot_pixels } = self.outliers;
        let pixels = (self.frames.len() * self.planes[0][0].values.len()) as f64;
        parts.extend(
            (specks > 0)
                .then(|| format!("specks on {}% of the pixels", figure(100.0 * specks as f64 / pixels))),
        );
        parts.extend((hot_pixels > 0).then(|| count(hot_pixels, "hot pixel")));
        parts.join(", ")
    }

    /// The posterior mean and, if asked, the standard deviation of what would be observed. Still tiles
    /// are those of the `model`, if there is one.
    pub fn smooth(
        self,
        model: Option<&Tiles>,
        deviations: bool,
        progress: &Progress,
    ) -> Result<(Sequence, Option<Sequence>)> {
        let Self { units, frames, planes, noise, brightness, scenes, tubes, limits, explained, .. } = self;
        let follows = tubes[0].iter().any(|tube| tube.tile.is_none());
        let deviation_at =
            |limit: f64| units.deviation(noise.iter().map(|noise| noise.at(units.brightness(limit))));
        let at_limits = limits.clipping().map(|limit| limit.map(deviation_at));
        let clip = |noise: Noise, limit: f64| {
            let level = units.brightness(limit);
            clipped(noise, level, units.brightness(limit + deviation_at(limit)) - level)
        };
        // The tiles see the noise as clipping left it.
        let reached = limits.reached();
        let noise: Vec<Noise> =
            noise.iter().map(|noise| reached.into_iter().flatten().fold(noise.clone(), clip)).collect();
        let mut estimates: Vec<Estimate> = Vec::new();
        for (index, plane) in planes.into_iter().enumerate() {
            let brightness = &brightness[index.min(brightness.len() - 1)];
            let grid = grid(plane[0].height, plane[0].width);
            let explained = explained.get(index).map_or(&[][..], Vec::as_slice);
            let mut noisy = Noisy::new(&grid, plane, &scenes, &noise[index], brightness, progress);
            noisy.fill(follows)?;
            noisy.is_brightness = explained.is_empty() && (index == 0 || !units.is_colour());
            let tubes = &tubes[index.min(tubes.len() - 1)];
            let mut estimate = noisy.smooth(tubes, model.map(|model| model.plane(index)), deviations)?;
            add(&mut estimate.means, 1.0, explained);
            let bright =
                estimates.first().filter(|_| units.is_colour()).map_or(&estimate.means, |first| &first.means);
            estimate.variances.par_iter_mut().zip(bright).for_each(|(variances, bright)| {
                *variances = variances.zip(bright, |variance, bright| variance + noise[index].at(bright));
            });
            estimates.push(estimate);
        }
        units.join(&estimates, frames, at_limits)
    }
}

/// How far the `estimate`'s changes from frame to frame are borne out by the `plane`'s: their regression.
fn explained_share(plane: &[Image], estimate: &[Image]) -> f32 {
    let mut sums = [0.0; 2];
    for t in evenly_spaced(plane.len() - 1, 32) {
        let [seen, expected] =
            [plane, estimate].map(|frames| frames[t + 1].zip(&frames[t], |late, early| late - early));
        for (seen, expected) in seen.values.iter().zip(&expected.values).filter(|pair| !pair.0.is_nan()) {
            sums = [sums[0] + f64::from(seen * expected), sums[1] + f64::from(expected * expected)];
        }
    }
    if sums[1] > 0.0 { (sums[0] / sums[1]).clamp(0.0, 1.0) as f32 } else { 1.0 }
}

pub(super) fn add(plane: &mut [Image], sign: f32, other: &[Image]) {
    plane.par_iter_mut().zip(other).for_each(|(image, other)| {
        image.values.iter_mut().zip(&other.values).for_each(|(value, other)| *value += sign * other);
    });
}

/// The standard deviation of the noise in image frames, in their own units, as it was before any
/// clipping. It is the root mean square over the channels and the pixels, and is never below the rounding
/// error of an integer type.
///
/// Missing pixels, specks, repeated frames and borders that never change are passed over.
pub fn noise_level(frames: &Sequence) -> Result<f64> {
    let units = Units::of(std::slice::from_ref(frames))?.with_luma_of(frames);
    Ok(Window::new(&units, frames, Role::Alone, &Progress::default())?.deviation())
}
