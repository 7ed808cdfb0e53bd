//! Sequences with a known true state, which the library renders itself for examples and tests.

use std::f64::consts::TAU;

use nalgebra::{DMatrix, Rotation3, Vector3};
use rand::prelude::*;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::linalg::side_by_side;
use crate::sequence::{Scalar, Sequence, Source};

/// Frames, and the states that made them.
#[derive(Clone, Debug)]
pub struct Scene {
    /// One row for each frame.
    pub states: DMatrix<f64>,
    /// What a camera or a sensor saw.
    pub frames: Sequence,
}

fn normal(rng: &mut StdRng) -> f64 {
    rng.sample(StandardNormal)
}

/// A smooth random walk that bounces off the walls of a box, given as a range for each axis.
fn walk(steps: usize, walls: [(f64, f64); 2], seed: u64) -> DMatrix<f64> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut path = DMatrix::zeros(steps, 2);
    for (mut axis, (low, high)) in path.column_iter_mut().zip(walls) {
        let mut position: f64 = rng.random_range(0.3..0.7);
        let mut velocity: f64 = 0.0;
        for slot in axis.iter_mut() {
            velocity = 0.92 * velocity + 0.0156 * normal(&mut rng);
            position += velocity;
            if !(0.0..=1.0).contains(&position) {
                (position, velocity) = (1.0 - (1.0 - position.abs()).abs(), -velocity);
            }
            *slot = low + position * (high - low);
        }
    }
    path
}

fn scene<T: Scalar>(
    states: DMatrix<f64>,
    shape: &[usize],
    render: impl Fn(&[f64]) -> Vec<T> + Sync,
) -> Scene {
    let rows = states.transpose();
    let values: Vec<T> = rows.as_slice().par_chunks(states.ncols()).flat_map_iter(&render).collect();
    let source = Source { frame_rate: Some(25.0), ..Source::default() };
    Scene {
        states,
        frames: Sequence::new(values, shape)
            .expect("a scene's frames have at least one value")
            .with_source(source),
    }
}

/// The paper's first figure: a walk (x, y) on a sheet, seen as (x, y cos 2y, y sin 2y).
pub fn roll(steps: usize, seed: u64) -> Scene {
    let render =
        |state: &[f64]| vec![state[0], state[1] * (2.0 * state[1]).cos(), state[1] * (2.0 * state[1]).sin()];
    scene(walk(steps, [(-3.0, 3.0), (0.0, 6.0)], seed), &[3], render)
}

/// The paper's second figure: a shaded cube whose azimuth and elevation wander, in grey frames of
/// `size` by `size`.
pub fn cube(steps: usize, size: usize, seed: u64) -> Scene {
    const ALBEDO: [[f64; 2]; 3] = [[0.95, 0.55], [0.75, 0.4], [0.6, 0.85]];
    let size = size.max(1);
    let render = |angles: &[f64]| {
        let turn = Rotation3::from_axis_angle(&Vector3::x_axis(), angles[1])
            * Rotation3::from_axis_angle(&Vector3::y_axis(), angles[0]);
        let ray = (turn.inverse() * -Vector3::z()).add_scalar(1e-9);
        // A ray is inside the cube after it has entered all three slabs and before it leaves one.
        let shade = |x: usize, y: usize| {
            let across = |i: usize| (i as f64 + 0.5) / (2 * size) as f64 * 3.8 - 1.9;
            let origin = turn.inverse() * Vector3::new(across(x), -across(y), 5.0);
            let crossing = |side: f64| Vector3::from_fn(|i, _| (side * ray[i].signum() - origin[i]) / ray[i]);
            let (face, enter) = crossing(-1.0).argmax();
            if enter < crossing(1.0).min() {
                ALBEDO[face][usize::from(ray[face] > 0.0)] * (0.35 + 0.65 * ray[face].abs())
            } else {
                0.0
            }
        };
        let pixel = |i: usize| {
            (0..4).map(|corner| shade(2 * (i % size) + corner % 2, 2 * (i / size) + corner / 2)).sum::<f64>()
        };
        (0..size * size).map(|i| u8::nearest(255.0 / 4.0 * pixel(i))).collect()
    };
    scene(walk(steps, [(-0.9, 0.9), (-0.2, 1.4)], seed), &[size, size], render)
}

/// The phase and the strength of an uneven wind, in which a wave passes in about `period` frames.
fn wind(steps: usize, period: f64, seed: u64) -> DMatrix<f64> {
    let mut states = walk(steps, [(0.8, 1.2), (0.6, 1.0)], seed);
    states.column_mut(0).iter_mut().fold(0.0, |phase, pace| {
        *pace = phase + *pace * TAU / period;
        *pace
    });
    states
}

/// The colour at a point of a unit square, `height` pixels high, that holds a flag in this `wind`.
fn flown([y, x]: [f64; 2], height: f64, wind: &[f64], behind: [f64; 3]) -> [f64; 3] {
    const STRIPES: [[f64; 3]; 3] = [[225.0, 70.0, 50.0], [250.0, 240.0, 220.0], [30.0, 90.0, 160.0]];
    let along = (x - 0.1) / 0.78;
    let behind = if (0.08..0.1).contains(&x) && y > 0.15 && y < 1.5 { [70.0; 3] } else { behind };
    if !(0.0..1.0).contains(&along) {
        return behind;
    }
    let wave = 9.0 * along - wind[0] + 1.5 * y;
    let down = (y - 0.2 - 0.11 * wind[1] * along * wave.sin()) / 0.55;
    let light = 0.82 + 0.25 * wind[1] * along.sqrt() * wave.cos();
    // Each edge is blended over one pixel.
    let past = |edge: f64| ((down - edge) * 0.55 * height + 0.5).clamp(0.0, 1.0);
    let cover = [0.0, 1.0, 2.0].map(|stripe| past(stripe / 3.0) - past((stripe + 1.0) / 3.0));
    [0, 1, 2].map(|c| behind[c] + (0..3).map(|s| cover[s] * (light * STRIPES[s][c] - behind[c])).sum::<f64>())
}

fn sky(y: f64) -> [f64; 3] {
    [140.0 + 70.0 * y, 190.0 + 40.0 * y, 240.0]
}

/// A striped flag in an uneven wind, in colour frames of `size` high and half as wide again. The
/// states are the wave's phase and strength; a wave passes in about `period` frames.
pub fn flag(steps: usize, size: usize, period: f64, seed: u64) -> Scene {
    let height = size.max(1);
    let width = size.max(1) * 3 / 2;
    let render = |state: &[f64]| {
        let pixel = |i: usize| {
            let x = (i % width) as f64 / width as f64;
            let y = (i / width) as f64 / height as f64;
            flown([y, x], height as f64, state, sky(y)).map(u8::nearest)
        };
        (0..height * width).flat_map(pixel).collect()
    };
    scene(wind(steps, period, seed), &[height, width, 3], render)
}

/// A smooth pattern about zero that never repeats, with features of about unit size and finer.
fn rough(y: f64, x: f64) -> f64 {
    let octave = |k: i32| {
        let (sine, cosine) = (2.4 * f64::from(k)).sin_cos();
        let scale = 1.7f64.powi(k);
        (scale * (cosine * x + sine * y) + 1.5 * (scale * 0.6 * (cosine * y - sine * x)).sin()).sin()
            / scale.sqrt()
    };
    (0..4).map(octave).sum::<f64>() / 2.0
}

/// Snowy mountains behind a meadow, at a point of a picture that is one high.
fn landscape(y: f64, x: f64) -> [f64; 3] {
    let ridge = 0.55 - 0.2 * rough(1.0, 3.0 * x).abs();
    let rock = rough(24.0 * y, 30.0 * x);
    if y > 0.8 + 0.03 * rough(2.0, 3.0 * x) {
        [85.0, 140.0, 60.0].map(|level| level * (1.0 + 0.3 * rough(45.0 * y, 25.0 * x)))
    } else if y > ridge {
        let colour = if y + 0.05 * rock < 0.55 { [225.0, 230.0, 240.0] } else { [115.0, 112.0, 128.0] };
        colour.map(|level| level * (0.9 + 0.2 * rock))
    } else {
        let cloud = (1.5 * rough(14.0 * y, 5.0 * x) - 0.4).clamp(0.0, 0.9);
        sky(y).map(|level| level + cloud * (250.0 - level))
    }
}

/// Two flags in the mountains, each in its own wind, in frames like those of [`flag`]. The camera strays by up
/// to `shake` of the picture's height, and its roll and exposure with that. The states are the two winds, and then
/// the camera's shift down and across, its roll and its change of exposure.
pub fn summit(steps: usize, size: usize, shake: f64, seed: u64) -> Scene {
    /// The top, left and height of each flag's picture.
    const FLAGS: [[f64; 3]; 2] = [[0.08, 0.02, 0.55], [0.36, 0.88, 0.36]];
    let mut seeds = StdRng::seed_from_u64(seed);
    let winds = [15.0, 11.0].map(|period| wind(steps, period, seeds.next_u64()));
    let camera = [[1.0, 1.0], [0.5, 3.0]]
        .map(|reach| walk(steps, reach.map(|reach| (-reach, reach)), seeds.next_u64()) * shake);
    let height = size.max(1);
    let width = size.max(1) * 3 / 2;
    let render = |state: &[f64]| {
        let (sine, cosine) = state[6].sin_cos();
        let colour = |i: usize, corner: usize| {
            let down = ((2 * (i / width) + corner / 2) as f64 + 0.5) / (2 * height) as f64 - 0.5;
            let across = ((2 * (i % width) + corner % 2) as f64 + 0.5) / (2 * height) as f64 - 0.75;
            let y = 0.5 + state[4] + cosine * down - sine * across;
            let x = 0.75 + state[5] + sine * down + cosine * across;
            FLAGS.iter().zip(state.chunks(2)).fold(landscape(y, x), |behind, (&[top, left, side], wind)| {
                flown([(y - top) / side, (x - left) / (1.5 * side)], 2.0 * side * height as f64, wind, behind)
            })
        };
        let pixel = |i: usize| {
            let sum: Vector3<f64> = (0..4).map(|corner| Vector3::from(colour(i, corner))).sum();
            <[f64; 3]>::from(sum * 0.23 * (1.0 + state[7])).map(u8::nearest)
        };
        (0..height * width).flat_map(pixel).collect()
    };
    scene(side_by_side(winds.iter().chain(&camera)), &[height, width, 3], render)
}

/// The three coordinates of Lorenz's chaotic flow, at steps of 0.02.
pub fn lorenz(steps: usize, seed: u64) -> Sequence {
    const PARTS: usize = 20;
    const SETTLING: usize = 200;
    let slope = |[x, y, z]: [f64; 3]| [10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z];
    let moved = |from: [f64; 3], slope: [f64; 3], share: f64| {
        std::array::from_fn(|i| from[i] + share * 0.02 / PARTS as f64 * slope[i])
    };
    let midpoint = |&now: &[f64; 3]| Some(moved(now, slope(moved(now, slope(now), 0.5)), 1.0));
    let states = std::iter::successors(Some(StdRng::seed_from_u64(seed).random()), midpoint).step_by(PARTS);
    Sequence::new(states.skip(SETTLING).take(steps).flatten().collect::<Vec<f64>>(), &[3])
        .expect("each frame has three values")
}

/// The frames plus white noise of this standard deviation, unclipped, in single precision.
pub fn with_noise(frames: &Sequence, deviation: f64, seed: u64) -> Sequence {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut values = frames.values().to_vec::<f32>();
    values.iter_mut().for_each(|value| *value += (deviation * normal(&mut rng)) as f32);
    let source =
        Source { depth: frames.source.depth.or(Some(frames.values().depth())), ..frames.source.clone() };
    frames.with_values(values).expect("the shape is unchanged").with_source(source)
}

/// The root mean square difference between the values of two sequences.
pub fn error(estimate: &Sequence, truth: &Sequence) -> f64 {
    let estimate = estimate.values().to_vec::<f64>();
    let truth = truth.values().to_vec::<f64>();
    (estimate.iter().zip(&truth).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / truth.len() as f64).sqrt()
}
