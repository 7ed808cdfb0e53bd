//! One latent on its own: a damped spring with process noise, seen through white noise.
//!
//! With three parameters it can be fitted to a short, noisy path by searching its exact likelihood.

/// The frames that the search looks at.
const MOST_FRAMES: usize = 2000;
/// Once a step changes the covariance by less than this share, the gains are kept.
const SETTLED: f64 = 1e-8;

/// z′ = weights[0]·z + weights[1]·z₋₁ + N(0, process_noise), seen through N(0, noise).
#[derive(Clone, Copy)]
pub(super) struct Resonator {
    pub weights: [f64; 2],
    pub process_noise: f64,
    pub noise: f64,
}

/// The resonator with these logarithms of stiffness, damping and process noise over noise, at the noise that
/// suits `paths` best, and twice its negative log likelihood for each frame.
fn evaluate(paths: &[Vec<f64>], point: [f64; 3]) -> (f64, Resonator) {
    let [stiffness, damping, ratio] = point.map(f64::exp);
    let [a, b] = [2.0 - damping - stiffness, damping - 1.0];
    let mut squares = 0.0;
    let mut logs = 0.0;
    let mut count = 0.0;
    for path in paths.iter().filter(|path| path.len() > 2) {
        // The first two frames give the state, each with unit variance.
        let [mut now, mut before] = [path[1], path[0]];
        let [mut p, mut cross, mut q] = [1.0, 0.0, 1.0];
        let mut values = path[2..].iter();
        let mut product = 1.0;
        let mut gains = [0.0; 2];
        let mut take = |value: f64, [share, linked]: [f64; 2]| {
            let error = value - a * now - b * before;
            squares += error * error * share;
            [now, before] = [value - error * share, now + linked * share * error];
        };
        for &value in &mut values {
            let ahead = a * a * p + 2.0 * a * b * cross + b * b * q + ratio;
            let linked = a * p + b * cross;
            let share = 1.0 / (ahead + 1.0);
            let last = [p, cross, q];
            gains = [share, linked];
            take(value, gains);
            [p, cross, q] = [ahead * share, linked * share, p - linked * linked * share];
            // One logarithm serves many factors.
            product *= share;
            if product < 1e-200 {
                (logs, product) = (logs - product.ln(), 1.0);
            }
            if (p - last[0]).abs() + (cross - last[1]).abs() + (q - last[2]).abs() < SETTLED * p {
                break;
            }
        }
        logs -= product.ln() + values.len() as f64 * gains[0].ln();
        values.for_each(|&value| take(value, gains));
        count += (path.len() - 2) as f64;
    }
    let noise = squares / f64::max(count, 1.0) + 1e-300;
    let allowed = stiffness + 2.0 * damping < 4.0 && point.iter().all(|&log| (-25.0..12.0).contains(&log));
    (
        if allowed { noise.ln() + logs / f64::max(count, 1.0) } else { f64::INFINITY },
        Resonator { weights: [a, b], process_noise: ratio * noise, noise },
    )
}

/// The likeliest resonator for centred paths, by a compass search from the best of a coarse grid.
pub(super) fn fit(paths: impl Iterator<Item = Vec<f64>>) -> Resonator {
    let within = |left: &mut usize, mut path: Vec<f64>| {
        path.truncate(*left);
        *left -= path.len();
        Some(path).filter(|path| !path.is_empty())
    };
    let paths: Vec<Vec<f64>> = paths.scan(MOST_FRAMES, within).collect();
    let scored = |point: [f64; 3]| (evaluate(&paths, point).0, point);
    let grid = [-9.0, -6.5, -4.5, -3.0, -1.5, 0.0]
        .into_iter()
        .flat_map(|stiffness| [-8.0, -3.0, 3.0].map(|ratio| [stiffness, -2.5, ratio]));
    let mut best = grid
        .map(scored)
        .fold(scored([-1.0, -0.3, 0.0]), |best, rival| if rival.0 < best.0 { rival } else { best });
    for step in [2.0, 1.0, 0.5, 0.2, 0.07] {
        for _ in 0..4 {
            let before = best.0;
            for (axis, sign) in [0, 1, 2].into_iter().flat_map(|axis| [(axis, 1.0), (axis, -1.0)]) {
                let mut point = best.1;
                point[axis] += sign * step;
                best = Some(scored(point)).filter(|rival| rival.0 < best.0 - 1e-4).unwrap_or(best);
            }
            if best.0 == before {
                break;
            }
        }
    }
    evaluate(&paths, best.1).1
}
