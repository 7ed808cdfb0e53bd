//! Finds how the camera has moved between two frames: the homography that most of their flow follows.

use nalgebra::{Matrix3, SMatrix, SVector, Vector2};
use rand::prelude::*;

use super::field::{Flow, STRIDE};
use super::image::{Image, Pyramid};
use super::patch::{AREA, SIDE, dot, linear, total};
use super::shot::{Pose, Shot, enlargement, mapped};
use crate::linalg::quantile;

/// A patch is a landmark if its variance is this share of the picture's, and its slopes run both ways.
const FAINT: f32 = 0.003;
const ROUNDNESS: f32 = 0.05;
/// A landmark is found again if what differs is below this share of its variance.
const ALIKE: f32 = 0.6;
/// In pixels of a thumbnail: how far a match may lie from the camera's motion, and how far it usually does.
const TOLERANCE: f64 = 0.8;
const SCATTER: f64 = 0.25;
/// The pairs of matches that are tried, and the rounds in which the best is refined.
const DRAWS: usize = 48;
const ROUNDS: usize = 6;
/// The camera moves the whole view. So what follows it must be this share of all patches, and this share
/// of that must lie near the picture's edge. Otherwise it may be one body on a plain ground.
const LEAST_COVER: f64 = 0.03;
const LEAST_OUTER: f64 = 0.15;
const OUTER: f64 = 0.15;

struct Landmark {
    node: usize,
    centre: [f64; 2],
    variance: f32,
}

/// A landmark, by its index, and where it lies in each frame.
#[derive(Clone, Copy)]
struct Match {
    landmark: usize,
    from: [f64; 2],
    to: [f64; 2],
}

impl Match {
    fn miss(&self, map: &Matrix3<f64>) -> f64 {
        let [y, x] = mapped(map, self.from);
        ((y - self.to[0]).powi(2) + (x - self.to[1]).powi(2)).sqrt()
    }
}

/// The frame against which others are registered.
pub(super) struct Reference {
    pyramid: Pyramid,
    colours: Vec<Image>,
    block: usize,
    landmarks: Vec<Landmark>,
}

pub(super) struct Registration {
    /// What shows the frame as the reference.
    pub pose: Pose,
    /// The landmarks that follow the camera.
    pub followers: Vec<usize>,
    /// How far they have moved on average, in pixels of a thumbnail.
    pub travel: f64,
    /// The number of landmarks that have not moved at all.
    pub unmoved: usize,
    /// The median share of their squared change that is left once they are followed.
    pub left: f64,
}

/// The thumbnail in grey, and its channels at a quarter of that size.
fn prepared(shot: &Shot) -> (Pyramid, Vec<Image>) {
    let channels = shot.thumbnails().0;
    (Pyramid::full(Image::sum(&channels)), channels.iter().map(|channel| channel.halved().halved()).collect())
}

impl Reference {
    pub fn new(shot: &Shot) -> Self {
        let (pyramid, colours) = prepared(shot);
        let grey = &pyramid.levels[0];
        let [rows, columns] = [grey.height, grey.width].map(|side| side.div_ceil(STRIDE).max(2) - 1);
        let faint = FAINT * grey.variance();
        let landmark = |node: usize| {
            let corner = [node / columns * STRIDE, node % columns * STRIDE].map(|place| place as f32);
            let patch = grey.patch(corner, linear);
            let mean = total(&patch) / AREA as f32;
            let centred = patch.map(|value| value - mean);
            let variance = dot(&centred, &centred) / AREA as f32;
            let [down, across] = [SIDE, 1].map(|step| {
                let is_inner = |k: usize| k / SIDE < SIDE - 1 && k % SIDE < SIDE - 1;
                let corners =
                    |k: usize| patch[k + step] - patch[k] + patch[k + SIDE + 1] - patch[k + SIDE + 1 - step];
                std::array::from_fn(|k| if is_inner(k) { corners(k) } else { 0.0 })
            });
            let trace = dot(&down, &down) + dot(&across, &across);
            let [a, b, c] =
                [dot(&down, &down), dot(&down, &across), dot(&across, &across)].map(|sum| sum / trace);
            let centre = corner.map(|place| f64::from(place) + 0.5 * (SIDE - 1) as f64);
            (variance > faint && a * c - b * b > ROUNDNESS).then_some(Landmark { node, centre, variance })
        };
        let landmarks = (0..rows * columns).filter_map(landmark).collect();
        Self { pyramid, colours, block: shot.block, landmarks }
    }

    pub fn landmarks(&self) -> usize {
        self.landmarks.len()
    }

    /// The height and width of its thumbnail.
    pub fn size(&self) -> [f64; 2] {
        [self.pyramid.levels[0].height as f64, self.pyramid.levels[0].width as f64]
    }

    /// The camera's motion by the landmarks that are `trusted`, if enough of them agree on one.
    pub fn register(&self, shot: &Shot, trusted: impl Fn(usize) -> bool) -> Option<Registration> {
        let (pyramid, colours) = prepared(shot);
        let flow = Flow::between(&self.pyramid, &pyramid, 0.0);
        let size = self.size();
        let found = |(landmark, &Landmark { node, centre, variance }): (usize, &Landmark)| {
            let to = [0, 1].map(|axis| centre[axis] + f64::from(flow.vectors[axis].values[node]));
            let is_inside = (0..2).all(|axis| (3.0..size[axis] - 4.0).contains(&to[axis]));
            let is_alike = flow.changes[1].values[node] < ALIKE * variance;
            (trusted(landmark) && is_inside && is_alike).then_some(Match { landmark, from: centre, to })
        };
        let matches: Vec<Match> = self.landmarks.iter().enumerate().filter_map(found).collect();
        let map = (0..ROUNDS).try_fold(consensus(&matches)?, |map, _| refined(&matches, &map, size))?;
        let followers: Vec<Match> =
            matches.iter().copied().filter(|one| one.miss(&map) < TOLERANCE).collect();
        let is_outer =
            |one: &&Match| (0..2).any(|axis| (one.from[axis] / size[axis] - 0.5).abs() > 0.5 - OUTER);
        let count = followers.len() as f64;
        if count < (LEAST_COVER * flow.changes[0].values.len() as f64).max(12.0)
            || (followers.iter().filter(is_outer).count() as f64) < LEAST_OUTER * count
        {
            return None;
        }
        let gain = |(own, other): (&Image, &Image)| {
            let at = |image: &Image, [y, x]: [f64; 2]| {
                image.sample((y as f32 - 1.5) / 4.0, (x as f32 - 1.5) / 4.0)
            };
            let ratios = followers.iter().map(|one| f64::from(at(own, one.from) / at(other, one.to)));
            let ratios: Vec<f64> = ratios.filter(|ratio| (0.25..4.0).contains(ratio)).collect();
            if 2 * ratios.len() > followers.len() { quantile(ratios, 0.5) as f32 } else { 1.0 }
        };
        let left = |one: &Match| {
            let node = self.landmarks[one.landmark].node;
            f64::from(flow.changes[1].values[node] / flow.changes[0].values[node].max(f32::MIN_POSITIVE))
        };
        let enlarge = enlargement(self.block);
        let still = Matrix3::identity();
        Some(Registration {
            pose: Pose {
                map: enlarge * map * enlarge.try_inverse()?,
                gains: self.colours.iter().zip(&colours).map(gain).collect(),
            },
            travel: followers.iter().map(|one| one.miss(&still)).sum::<f64>() / count,
            left: quantile(followers.iter().map(left), 0.5),
            unmoved: matches.iter().filter(|one| one.miss(&still) < SCATTER).count(),
            followers: followers.iter().map(|one| one.landmark).collect(),
        })
    }
}

/// Of the shifts, turns and zooms that pairs of matches give, the one that most matches follow.
fn consensus(matches: &[Match]) -> Option<Matrix3<f64>> {
    let mut rng = SmallRng::seed_from_u64(0);
    let draw = |_| {
        let [first, second] = [matches.choose(&mut rng)?, matches.choose(&mut rng)?];
        let [before, after] = [(first.from, second.from), (first.to, second.to)]
            .map(|(a, b)| Vector2::from(b) - Vector2::from(a));
        let [cosine, sine] = [before.dot(&after), before.perp(&after)].map(|sum| sum / before.norm_squared());
        let turn = Matrix3::new(cosine, -sine, 0.0, sine, cosine, 0.0, 0.0, 0.0, 1.0);
        let map = turn
            .prepend_translation(&-Vector2::from(first.from))
            .append_translation(&Vector2::from(first.to));
        cosine.is_finite().then_some(map)
    };
    (0..DRAWS)
        .filter_map(draw)
        .max_by_key(|map| matches.iter().filter(|one| one.miss(map) < TOLERANCE).count())
}

/// One round of reweighted least squares. Shear and perspective are drawn towards zero, which matters only
/// where the matches are too close together to fix them.
fn refined(matches: &[Match], map: &Matrix3<f64>, size: [f64; 2]) -> Option<Matrix3<f64>> {
    let unit =
        Matrix3::new_scaling(2.0 / size[0].max(size[1])).prepend_translation(&(Vector2::from(size) * -0.5));
    let mut normal = SMatrix::<f64, 8, 8>::from_diagonal(&[0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0].into());
    let mut target = SVector::<f64, 8>::zeros();
    for one in matches {
        let weight = (1.0 + (one.miss(map) / SCATTER).powi(2)).powi(-2).max(0.0);
        let [y, x] = mapped(&unit, one.from);
        let [v, u] = mapped(&unit, one.to);
        let down = SVector::from([1.0, 0.0, y, -x, y, x, -v * y, -v * x]);
        let across = SVector::from([0.0, 1.0, x, y, -x, y, -u * y, -u * x]);
        normal += weight * (down * down.transpose() + across * across.transpose());
        target += weight * (down * v + across * u);
    }
    let [down, across, cosine, sine, stretch, shear, tilt, swing] = normal.cholesky()?.solve(&target).into();
    let map = Matrix3::new(
        cosine + stretch,
        shear - sine,
        down,
        shear + sine,
        cosine - stretch,
        across,
        tilt,
        swing,
        1.0,
    );
    Some(unit.try_inverse()? * map * unit)
}
