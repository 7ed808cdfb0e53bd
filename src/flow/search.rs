//! Finds the flow from coarse to fine: each patch takes the best of its neighbours' displacements and
//! refines it by Lucas and Kanade's steps, and then leans on them as far as it is itself unsure.

use super::field::{Flow, STRIDE};
use super::image::{Image, Pyramid};
use super::patch::{AREA, Patch, SIDE, dot, linear, total};
use crate::linalg::vectorised;

/// A rival displacement must cut a patch's change to this share, which noise alone seldom does.
const RIVAL: f32 = 0.8;
/// Displacements nearer than this, in pixels, are refined to the same one.
const SAME: f32 = 0.5;
/// Refining ends after so many steps, or with one this short.
const STEPS: usize = 3;
const SETTLED: f32 = 0.15;
/// Central differences understate the slope of fine detail, so a whole step would overshoot.
const SHORTENED: f32 = 0.7;
/// The precision of a step before the patches are seen: it is about half a pixel.
const DAMPING: f32 = 4.0;
/// The nats that it costs neighbours to differ by a pixel, and the sweeps in which they are reconciled.
const STIFFNESS: f32 = 1.5;
const SWEEPS: usize = 4;

type Vector = [f32; 2];
/// A symmetric 2×2 matrix: down, mixed and across.
type Information = [f32; 3];

impl Flow {
    /// The motion of what is seen at each point, at the moment `share` of the way from one frame to the other.
    pub fn between(from: &Pyramid, to: &Pyramid, share: f32) -> Self {
        let nothing = || [Image::zeros(1, 1), Image::zeros(1, 1)];
        let mut flow = Self { vectors: nothing(), changes: nothing(), zoom: 2.0 };
        for (from, to) in from.levels.iter().zip(&to.levels).rev() {
            flow = vectorised!(Pair { from, to, share }.search(&flow));
        }
        Self { zoom: from.zoom, ..flow }
    }
}

struct Pair<'a> {
    from: &'a Image,
    to: &'a Image,
    share: f32,
}

/// Two patches that are taken to show the same thing.
struct Match {
    vector: Vector,
    mean: Patch,
    /// Their difference, about its own mean so that light may change. It is zero where either is missing.
    change: Patch,
    /// Its variance, which is infinite if too little of them is there.
    variance: f32,
    /// That over the share of white noise that the interpolation keeps, so that blurring is no gain.
    cost: f32,
}

impl Pair<'_> {
    /// The flow at this size, given that at half of it.
    #[inline(always)]
    fn search(&self, coarse: &Flow) -> Flow {
        let [rows, columns] =
            [self.from.height, self.from.width].map(|side| side.div_ceil(STRIDE).max(2) - 1);
        let mut vectors: Vec<Vector> = Vec::with_capacity(rows * columns);
        let mut information = Vec::with_capacity(rows * columns);
        let mut changes = [Image::zeros(rows, columns), Image::zeros(rows, columns)];
        for node in 0..rows * columns {
            let corner = [(node / columns * STRIDE) as f32, (node % columns * STRIDE) as f32];
            let centre = corner.map(|place| place + 0.5 * (SIDE - 1) as f32);
            let still = self.compare(corner, [0.0; 2]).variance;
            let mut best = self.compare(corner, coarse.at(centre));
            let found = |back: usize| node.checked_sub(back).map_or([0.0; 2], |node| vectors[node]);
            // Those below and to the right are known only at the coarser size.
            let reach = SIDE as f32;
            let ahead =
                [coarse.at([centre[0] + reach, centre[1]]), coarse.at([centre[0], centre[1] + reach])];
            for rival in [found(1), found(columns), ahead[0], ahead[1], [0.0; 2]] {
                if distance(rival, best.vector) > SAME && best.variance.is_finite() {
                    let rival = self.compare(corner, rival);
                    if rival.cost < RIVAL * best.cost {
                        best = rival;
                    }
                }
            }
            let (mut vector, mut precision) = best.step();
            for _ in 0..STEPS {
                if distance(vector, best.vector) < SETTLED {
                    break;
                }
                best = self.compare(corner, vector);
                (vector, precision) = best.step();
            }
            vectors.push(vector);
            information.push(precision);
            if (still + best.variance).is_finite() {
                changes[0].values[node] = still;
                changes[1].values[node] = best.cost;
            }
        }
        let vectors = smoothed(&vectors, &information, columns);
        let vectors = [0, 1].map(|axis| Image::from_fn(rows, columns, |y, x| vectors[y * columns + x][axis]));
        Flow { vectors, changes, zoom: 2.0 }
    }

    #[inline(always)]
    fn compare(&self, [y, x]: Vector, vector: Vector) -> Match {
        let moved = |reach: f32| [y + reach * vector[0], x + reach * vector[1]];
        let early = self.from.patch(moved(-self.share), linear);
        let late = self.to.patch(moved(1.0 - self.share), linear);
        let mut found = Match {
            vector,
            mean: [0.0; AREA],
            change: [0.0; AREA],
            variance: f32::INFINITY,
            cost: f32::INFINITY,
        };
        let mut seen = [0.0; AREA];
        for k in 0..AREA {
            let change = late[k] - early[k];
            found.mean[k] = early[k] + 0.5 * change;
            found.change[k] = if change.is_nan() { 0.0 } else { change };
            seen[k] = if change.is_nan() { 0.0 } else { 1.0 };
        }
        let count = total(&seen);
        if count >= (AREA / 3) as f32 {
            let level = total(&found.change) / count;
            (0..AREA).for_each(|k| found.change[k] -= level * seen[k]);
            found.variance = dot(&found.change, &found.change) / (count - 1.0);
            let axis = |place: f32| 1.0 - 2.0 * (place - place.floor()) * (place.floor() + 1.0 - place);
            let kept = |[y, x]: Vector| axis(y) * axis(x);
            found.cost = 2.0 * found.variance / (kept(moved(-self.share)) + kept(moved(1.0 - self.share)));
        }
        found
    }
}

impl Match {
    /// The displacement after one Gauss-Newton step, and the precision with which the patches fix it.
    #[inline(always)]
    fn step(&self) -> (Vector, Information) {
        const INNER: Patch = {
            let mut inner = [0.0; AREA];
            let mut k = SIDE;
            while k < AREA - SIDE {
                inner[k] = if k.is_multiple_of(SIDE) || k % SIDE == SIDE - 1 { 0.0 } else { 0.5 };
                k += 1;
            }
            inner
        };
        let mut down = [0.0; AREA];
        let mut across = [0.0; AREA];
        for k in SIDE..AREA - SIDE {
            let slopes = [self.mean[k + SIDE] - self.mean[k - SIDE], self.mean[k + 1] - self.mean[k - 1]];
            let missing = (slopes[0] + slopes[1]).is_nan();
            down[k] = if missing { 0.0 } else { INNER[k] * slopes[0] };
            across[k] = if missing { 0.0 } else { INNER[k] * slopes[1] };
        }
        let count = ((SIDE - 2) * (SIDE - 2)) as f32;
        let curvature = [dot(&down, &down), dot(&down, &across), dot(&across, &across)];
        // Even clean patches fix a displacement only to about a thirtieth of a pixel.
        let variance = self.variance + 1e-3 * (curvature[0] + curvature[2]) / count;
        if !(variance > 0.0 && variance.is_finite()) {
            return (self.vector, [0.0; 3]);
        }
        let [a, b, c] = curvature.map(|entry| entry / variance);
        let slope = [dot(&down, &self.change) / variance, dot(&across, &self.change) / variance];
        let step = solve([a + DAMPING, b, c + DAMPING], slope.map(|slope| SHORTENED * slope));
        // Noise alone gives each slope an eighth of the change's variance.
        let chance = count / 8.0;
        let [a, c] = [a, c].map(|entry| (entry - chance).max(0.0));
        let most = (a * c).sqrt();
        ([self.vector[0] - step[0], self.vector[1] - step[1]], [a, b.max(-most).min(most), c])
    }
}

/// The most likely field, given each vector with its precision and a Laplace prior on the differences
/// between neighbours, which keeps the edges of moving things.
#[inline(always)]
fn smoothed(found: &[Vector], information: &[Information], columns: usize) -> Vec<Vector> {
    let mut field = found.to_vec();
    for _ in 0..SWEEPS {
        // Nodes of one colour of a chessboard do not wait for each other.
        for (row, colour) in
            (0..2).flat_map(|colour| (0..found.len() / columns).map(move |row| (row, colour)))
        {
            for column in ((row + colour) % 2..columns).step_by(2) {
                let node = row * columns + column;
                let [a, b, c] = information[node];
                let [y, x] = found[node];
                let mut sum = [a * y + b * x, b * y + c * x];
                let mut weights = 0.0;
                let neighbours = [
                    if row > 0 { node - columns } else { node },
                    if node + columns < found.len() { node + columns } else { node },
                    if column > 0 { node - 1 } else { node },
                    if column + 1 < columns { node + 1 } else { node },
                ];
                for other in neighbours {
                    let stiffness = if other == node { 1e-2 } else { STIFFNESS };
                    let weight = stiffness / (distance(field[other], field[node]) + SETTLED);
                    sum = [sum[0] + weight * field[other][0], sum[1] + weight * field[other][1]];
                    weights += weight;
                }
                field[node] = solve([a + weights, b, c + weights], sum);
            }
        }
    }
    field
}

#[inline(always)]
fn solve([a, b, c]: Information, [y, x]: Vector) -> Vector {
    let scale = 1.0 / (a * c - b * b);
    [scale * (c * y - b * x), scale * (a * x - b * y)]
}

#[inline(always)]
fn distance(a: Vector, b: Vector) -> f32 {
    (a[0] - b[0]).abs() + (a[1] - b[1]).abs()
}
