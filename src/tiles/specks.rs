//! Outliers: specks, which strike one pixel of one frame, and hot pixels, which stay.
//!
//! A lens spreads any point of a scene over its neighbours, so a pixel that stands alone is the sensor's.

use rayon::prelude::*;

use crate::flow::Image;
use crate::linalg::{evenly_spaced, quantile, vectorised};

/// In deviations of the noise, and in ranges of the neighbours, how far outside them a speck must be.
const LIKELY: [f32; 2] = [2.5, 0.5];
/// The same for one that is beyond doubt. A clip with too few of those is left alone.
const CERTAIN: [f32; 2] = [6.0, 5.0];
const FEWEST: f32 = 2e-5;
/// And for a hot pixel, in the mean of some frames. A glint in the scene stays too, so it must stand more alone.
const HOT: [f32; 2] = [3.0, 10.0];
/// Bright specks that are more common than this, with no dark ones, are photons.
const PHOTONS: f32 = 0.02;
/// The most pixels that are searched for the certain ones.
const SURVEYED: usize = 1 << 19;

/// What was replaced in a plane.
#[derive(Clone, Copy, Default)]
pub(super) struct Outliers {
    pub specks: usize,
    pub hot_pixels: usize,
}

/// Replaces the outliers by what their neighbours predict. Values are `quantum` apart, or more.
pub(super) fn remove_outliers(plane: &mut [Image], quantum: f32) -> Outliers {
    let Image { height, width, .. } = plane[0];
    if height.min(width) < 3 {
        return Outliers::default();
    }
    let deviation = typical_step(plane).max(quantum);
    let hot_pixels = remove_hot_pixels(plane, deviation);
    let frames = evenly_spaced(plane.len(), 8);
    let rows = evenly_spaced(height, (SURVEYED / (frames.len() * width)).max(1));
    let certain: Vec<(usize, f32)> = frames
        .par_iter()
        .flat_map_iter(|&t| specks(plane, t, rows.iter().copied(), CERTAIN, deviation))
        .collect();
    let share = certain.len() as f32 / (frames.len() * rows.len() * width) as f32;
    let dark = certain.iter().filter(|speck| speck.1 < 0.0).count();
    if certain.len() < 3 || share < FEWEST || (share > PHOTONS && 20 * dark < certain.len()) {
        return Outliers { specks: 0, hot_pixels };
    }
    let found: Vec<_> =
        (0..plane.len()).into_par_iter().map(|t| specks(plane, t, 0..height, LIKELY, deviation)).collect();
    for (image, found) in plane.iter_mut().zip(&found) {
        found.iter().for_each(|&(index, excess)| image.values[index] -= excess);
    }
    Outliers { specks: found.iter().map(Vec::len).sum(), hot_pixels }
}

/// A rough and robust deviation of the noise, from differences that cancel what is smooth in space or in time.
pub(super) fn typical_step(plane: &[Image]) -> f32 {
    let size = plane[0].values.len() - 1;
    if size == 0 {
        return 0.0;
    }
    let step = |index: usize| {
        let across = |t: usize| {
            plane.get(t).map_or(0.0, |image| image.values[index % size + 1] - image.values[index % size])
        };
        (across(index / size) - across(index / size + 1)).abs()
    };
    let terms: f32 = if plane.len() > 1 { 4.0 } else { 2.0 };
    let steps = (0..size * (plane.len() - 1).max(1)).step_by((size * plane.len() / 8000) | 1).map(step);
    quantile(steps.filter(|step| !step.is_nan()).map(f64::from), 0.5) as f32 / (0.6745 * terms.sqrt())
}

fn remove_hot_pixels(plane: &mut [Image], deviation: f32) -> usize {
    let Image { height, width, .. } = plane[0];
    let some = evenly_spaced(plane.len(), 16);
    let mut usual = Image::zeros(height, width);
    for &t in &some {
        usual
            .values
            .iter_mut()
            .zip(&plane[t].values)
            .for_each(|(sum, value)| *sum += value / some.len() as f32);
    }
    let hot = specks(std::slice::from_ref(&usual), 0, 0..height, HOT, deviation);
    let stays = |&&(index, excess): &&(usize, f32)| {
        let stands_out = |image: &&Image| {
            (image.values[index] - image.around(index / width, index % width)) / excess > 0.3
        };
        // The end of a thin line has one neighbour like itself.
        let mut around = (0..9).filter(|&k| k != 4).map(|k| {
            usual.at(mirror(index / width, k / 3 - 1, height), mirror(index % width, k % 3 - 1, width))
        });
        let alone = around.all(|other| (usual.values[index] - other) / excess > 0.5);
        alone && plane.len() > 1 && 10 * plane.iter().filter(stands_out).count() >= 9 * plane.len()
    };
    let hot: Vec<usize> = hot.iter().filter(stays).map(|pixel| pixel.0).collect();
    for image in plane {
        for &index in &hot {
            let [y, x] = [index / width, index % width];
            let four = [
                [mirror(y, -1, height), x],
                [mirror(y, 1, height), x],
                [y, mirror(x, -1, width)],
                [y, mirror(x, 1, width)],
            ];
            image.values[index] = four.iter().map(|&[y, x]| image.at(y, x)).sum::<f32>() / 4.0;
        }
    }
    hot.len()
}

/// The index `step` away, or the other way if that is outside.
fn mirror(index: usize, step: isize, length: usize) -> usize {
    let inside = |step: isize| index.checked_add_signed(step).filter(|&other| other < length);
    inside(step).or(inside(-step)).unwrap_or(index)
}

/// The specks in some `rows` of frame `t`, each with its excess. The frame is judged by itself, and by its
/// differences from four others, and most of the five must agree.
fn specks(
    plane: &[Image],
    t: usize,
    rows: impl Iterator<Item = usize>,
    [deviations, ranges]: [f32; 2],
    deviation: f32,
) -> Vec<(usize, f32)> {
    let Image { height, width, .. } = plane[t];
    let first = t.saturating_sub(2).min(plane.len().saturating_sub(5));
    let others: Vec<&Image> =
        (first..plane.len().min(first + 5)).filter(|&other| other != t).map(|other| &plane[other]).collect();
    let mut lines = [(); 3].map(|()| vec![0.0; width + 2]);
    let mut verdicts = [(); 5].map(|()| [vec![0.0; width], vec![0.0; width]]);
    let mut scores = vec![0.0; width];
    let mut found = Vec::new();
    vectorised!(for y in rows {
        for (view, [scores, excesses]) in
            verdicts.iter_mut().enumerate().take(if others.is_empty() { 1 } else { 5 })
        {
            let other = others.get(view);
            for (line, step) in lines.iter_mut().zip([-1, 0, 1]) {
                let row = mirror(y, step, height);
                line[1..=width].copy_from_slice(plane[t].row(row));
                if let Some(other) = other {
                    line[1..].iter_mut().zip(other.row(row)).for_each(|(value, other)| *value -= other);
                }
                line[0] = line[2];
                line[width + 1] = line[width - 1];
            }
            let floor = deviations * deviation * if other.is_some() { std::f32::consts::SQRT_2 } else { 1.0 };
            judge(&lines, floor, ranges, scores, excesses);
        }
        let [a, b, c, d, e] = std::array::from_fn(|view| &verdicts[if others.is_empty() { 0 } else { view }]);
        let of = |part: usize| [a, b, c, d, e].map(|verdict| &verdict[part][..width]);
        let [a, b, c, d, e] = of(0);
        (0..width).for_each(|x| scores[x] = median([a[x], b[x], c[x], d[x], e[x]]));
        let outliers = (0..width).filter(|&x| scores[x].abs() > 1.0);
        found.extend(outliers.map(|x| (y * width + x, median(of(1).map(|excesses| excesses[x])))));
    });
    found
}

/// For each pixel of the middle line, how far it is outside its neighbours in units of what is allowed, and
/// how far it is from their middle. The highest and the lowest of them may be specks too, and are passed over.
#[inline(always)]
fn judge(lines: &[Vec<f32>; 3], floor: f32, ranges: f32, scores: &mut [f32], excesses: &mut [f32]) {
    let width = scores.len();
    let at = |line: usize, shift: usize| &lines[line][shift..][..width];
    let around = [at(0, 0), at(0, 1), at(0, 2), at(1, 0), at(1, 2), at(2, 0), at(2, 1), at(2, 2)];
    let own = at(1, 1);
    let excesses = &mut excesses[..width];
    for x in 0..width {
        let mut lows = [f32::INFINITY; 2];
        let mut highs = [f32::NEG_INFINITY; 2];
        let mut sum = 0.0;
        for line in around {
            lows = [lesser(lows[0], line[x]), lesser(lows[1], greater(lows[0], line[x]))];
            highs = [greater(highs[0], line[x]), greater(highs[1], lesser(highs[0], line[x]))];
            sum += line[x];
        }
        let excess = own[x] - (sum - lows[0] - highs[0]) / 6.0;
        let outside = own[x] - lesser(greater(own[x], lows[1]), highs[1]);
        // Beside a missing pixel there is no verdict.
        scores[x] = if excess.is_nan() { 0.0 } else { outside / (floor + ranges * (highs[1] - lows[1])) };
        excesses[x] = if excess.is_nan() { 0.0 } else { excess };
    }
}

#[inline(always)]
fn median([a, b, c, d, e]: [f32; 5]) -> f32 {
    let low = greater(lesser(a, b), lesser(c, d));
    let high = lesser(greater(a, b), greater(c, d));
    greater(lesser(low, high), lesser(greater(low, high), e))
}

/// These two are one instruction each, since they do not look for NaN.
#[inline(always)]
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}
