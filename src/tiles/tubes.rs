//! Tubes: the places of a tile in successive frames. A tile stands still, unless following the motion
//! plainly makes it change less.

use std::ops::Range;

use rayon::prelude::*;

use super::grid::Grid;
use super::lanes::{SIDE, Series, ZERO};
use crate::error::Result;
use crate::flow::{Flow, Image, Pyramid};
use crate::linalg::vectorised;
use crate::progress::Progress;

/// A place moves if standing still changes it this many times as much as following the flow. A search
/// through noise alone finds a little gain too.
const MOVES: f32 = 1.5;
/// That is judged over so many frames on each side.
const POOLED: usize = 2;
/// A tube that starts within a scene is traced back so many frames, and is not ended for as many more.
const CONTEXT: usize = 6;

/// A tile in each frame from `first` on. It moves by whole pixels, since interpolation would colour the noise.
#[derive(Clone)]
pub(super) struct Tube {
    pub first: usize,
    /// The index of its first pixel in each frame.
    pub corners: Vec<u32>,
    /// If it moves, by how much each corner was rounded, down and across.
    pub rounding: Vec<[f32; 2]>,
    /// Its place in the grid, if it stands still.
    pub tile: Option<usize>,
    /// Whether it is among the half that is enough to cover the frame.
    pub sparse: bool,
}

impl Tube {
    pub fn still(grid: &Grid, tile: usize, frames: Range<usize>) -> Self {
        let [top, left] = grid.corner(tile);
        let corners = vec![(top * grid.columns.length + left) as u32; frames.len()];
        Self {
            first: frames.start,
            corners,
            rounding: Vec::new(),
            tile: Some(tile),
            sparse: grid.is_sparse(tile),
        }
    }

    pub fn frames(&self) -> Range<usize> {
        self.first..self.first + self.corners.len()
    }

    /// At most `length` of its frames, after the first `skipped`.
    pub fn part(&self, skipped: usize, length: usize) -> Self {
        let corners = self.corners[skipped..].iter().take(length).copied().collect();
        Self { first: self.first + skipped, corners, rounding: Vec::new(), ..*self }
    }

    /// Copies out its pixels.
    pub fn gather(&self, grid: &Grid, plane: &[Image], out: &mut Series) {
        let side = grid.columns.side;
        out.resize(self.corners.len());
        if grid.area() < ZERO.len() {
            out.fill(ZERO);
        }
        vectorised!(for ((lanes, &corner), image) in
            out.iter_mut().zip(&self.corners).zip(&plane[self.first..])
        {
            let pixels = &image.values[corner as usize..];
            // Lengths that are known when compiling make each copy one instruction.
            if grid.area() == ZERO.len() {
                for y in 0..SIDE {
                    lanes[y * SIDE..][..SIDE].copy_from_slice(&pixels[y * image.width..][..SIDE]);
                }
            } else {
                for y in 0..grid.rows.side {
                    lanes[y * side..][..side].copy_from_slice(&pixels[y * image.width..][..side]);
                }
            }
        })
    }
}

/// A still tube for every tile.
pub(super) fn still_tubes(grid: &Grid, frames: Range<usize>) -> Vec<Tube> {
    (0..grid.count()).map(|tile| Tube::still(grid, tile, frames.clone())).collect()
}

/// The motion in one scene.
pub(super) struct Motion {
    frames: Range<usize>,
    /// From each frame that is not lost to the next.
    flows: Vec<Flow>,
    /// For each flow, how much its places change where they stand, less `MOVES` times as much along it.
    gains: Vec<Image>,
    /// For each frame, the flow that leaves it, and the share of that flow which one step takes.
    steps: Vec<(usize, f32)>,
}

/// A moving tube that has not ended.
struct Growing {
    tube: Tube,
    /// Its corner before rounding.
    place: [f32; 2],
    born: usize,
}

impl Motion {
    pub fn none(frames: Range<usize>) -> Self {
        Self { frames, flows: Vec::new(), gains: Vec::new(), steps: Vec::new() }
    }

    pub fn of(plane: &[Image], frames: Range<usize>, progress: &Progress) -> Result<Self> {
        let roomy = plane[0].height.min(plane[0].width) > 2 * SIDE;
        let present: Vec<usize> = frames.clone().filter(|&t| roomy && !plane[t].is_lost()).collect();
        let pyramids: Vec<Pyramid> = present.par_iter().map(|&t| Pyramid::half(&plane[t])).collect();
        let flow = |pair: &[Pyramid]| progress.check().map(|()| Flow::between(&pair[0], &pair[1], 0.5));
        let flows: Vec<Flow> = pyramids.par_windows(2).map(flow).collect::<Result<_>>()?;
        let gain = |flow: &Flow| flow.changes[0].zip(&flow.changes[1], |still, along| still - MOVES * along);
        let pooled = |index: usize| {
            let near =
                flows[index.saturating_sub(POOLED)..flows.len().min(index + POOLED + 1)].iter().map(gain);
            near.reduce(|sum, gain| sum.zip(&gain, |a, b| a + b)).map(|sum| sum.folded(1, |a, b| a + b))
        };
        let step = |t: usize| match present.partition_point(|&other| other <= t) {
            later if (1..present.len()).contains(&later) => {
                (later - 1, 1.0 / (present[later] - present[later - 1]) as f32)
            }
            later => (later.min(flows.len()).saturating_sub(1), 0.0),
        };
        let gains = (0..flows.len()).into_par_iter().filter_map(pooled).collect();
        Ok(Self { steps: frames.clone().map(step).collect(), frames, gains, flows })
    }

    /// Tubes that cover every pixel of a plane with this `grid`, whose pixels are `zoom` of those in which
    /// the motion was found. A tile that mostly rests keeps its still tube, which remembers the background
    /// while something passes. Moving tubes start wherever they are needed, and end where they crowd.
    pub fn tubes(&self, grid: &Grid, zoom: f32) -> Vec<Tube> {
        if self.flows.is_empty() || grid.area() < ZERO.len() {
            return still_tubes(grid, self.frames.clone());
        }
        let width = grid.columns.length;
        let nodes: Vec<usize> = (0..grid.count())
            .map(|tile| {
                let [y, x] = self.flows[0].node(centre(grid.corner(tile).map(|at| at as f32), zoom));
                let Image { height, width, .. } = self.gains[0];
                ((y + 0.5) as usize).min(height - 1) * width + ((x + 0.5) as usize).min(width - 1)
            })
            .collect();
        let rests = |tile: usize| {
            let moving = self.gains.iter().filter(|gain| gain.values[nodes[tile]] > 0.0).count();
            grid.is_at_edge(tile) || 2 * moving <= self.gains.len()
        };
        let resting: Vec<bool> = (0..grid.count()).into_par_iter().map(rests).collect();
        let mut tubes: Vec<Tube> = (0..grid.count())
            .filter(|&tile| resting[tile])
            .map(|tile| Tube::still(grid, tile, self.frames.clone()))
            .collect();
        let inner: Vec<(usize, [usize; 2])> = (0..grid.count())
            .filter(|&tile| !grid.is_at_edge(tile))
            .map(|tile| (tile, grid.corner(tile)))
            .collect();

        let mut growing: Vec<Growing> = Vec::new();
        let mut covered = vec![false; grid.rows.length * width];
        for (t, &(flow, _)) in self.frames.clone().zip(&self.steps) {
            let needed = |tile: usize| !resting[tile] || self.gains[flow].values[nodes[tile]] > 0.0;
            covered.fill(false);
            let places: Vec<_> = growing
                .par_iter()
                .with_min_len(1024)
                .map(|one| self.moved(grid, zoom, one.place, t - 1, 1.0))
                .collect();
            let mut places = places.into_iter();
            let ended = growing.extract_if(.., |one| {
                let Some((place, corner)) = places.next().flatten() else { return true };
                let crowded = [3, 4].iter().all(|at| covered[corner + at * (width + 1)]);
                if t > one.born + CONTEXT && (crowded || !needed(grid.nearest(place))) {
                    return true;
                }
                (1..SIDE - 1).for_each(|y| covered[corner + y * width + 1..][..SIDE - 2].fill(true));
                one.tube.corners.push(corner as u32);
                one.tube.rounding.push(place.map(|at| (at + 0.5).floor() - at));
                one.place = place;
                false
            });
            tubes.extend(ended.map(|one| one.tube));
            // The middles of the grid's tiles partition the frame.
            let bare = |&&(tile, [top, left]): &&(usize, [usize; 2])| {
                needed(tile)
                    && (2..SIDE - 2).any(|y| covered[(top + y) * width + left + 2..][..4] != [true; 4])
            };
            growing.par_extend(
                inner
                    .par_iter()
                    .with_min_len(1024)
                    .filter(bare)
                    .map(|&(tile, _)| self.start(grid, zoom, tile, t)),
            );
        }
        tubes.extend(growing.into_iter().map(|one| one.tube));
        // Neighbours share their pixels' cache lines.
        tubes.sort_by_cached_key(|tube| {
            let middle = tube.corners[tube.corners.len() / 2] as usize;
            (middle / width / (2 * SIDE), middle % width)
        });
        tubes
    }

    /// A tube that is at `tile` in frame `born`.
    fn start(&self, grid: &Grid, zoom: f32, tile: usize, born: usize) -> Growing {
        let mut tube =
            Tube { tile: None, rounding: vec![[0.0; 2]], ..Tube::still(grid, tile, born..born + 1) };
        let place = grid.corner(tile).map(|at| at as f32);
        let mut earlier = place;
        for t in (self.frames.start..born).rev().take(CONTEXT) {
            let Some((place, corner)) = self.moved(grid, zoom, earlier, t, -1.0) else { break };
            tube.corners.push(corner as u32);
            tube.rounding.push(place.map(|at| (at + 0.5).floor() - at));
            tube.first = t;
            earlier = place;
        }
        tube.corners.reverse();
        tube.rounding.reverse();
        Growing { tube, place, born }
    }

    /// Where a corner goes in the step that leaves frame `t`, or with a negative `direction` where it came
    /// from, and the nearest pixel's index. There is none if the tile leaves the frame.
    fn moved(
        &self,
        grid: &Grid,
        zoom: f32,
        place: [f32; 2],
        t: usize,
        direction: f32,
    ) -> Option<([f32; 2], usize)> {
        let (flow, share) = self.steps[t - self.frames.start];
        let toward = |reach: f32, through: [f32; 2]| {
            let step = self.flows[flow].at(centre(through, zoom));
            [0, 1].map(|axis| place[axis] + reach * direction * share * step[axis] / zoom)
        };
        // The flow is that of the moment halfway.
        let place = toward(1.0, toward(0.5, place));
        let [top, left] = place.map(|at| at + 0.5);
        let inside = |at: f32, length: usize| (0.0..(length - SIDE + 1) as f32).contains(&at);
        (inside(top, grid.rows.length) && inside(left, grid.columns.length))
            .then_some((place, top as usize * grid.columns.length + left as usize))
    }
}

/// The centre of the tile with this corner, in the pixels in which the motion was found.
fn centre(corner: [f32; 2], zoom: f32) -> [f32; 2] {
    corner.map(|at| zoom * (at + 0.5 * SIDE as f32) - 0.5)
}
