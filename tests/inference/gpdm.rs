//! The GPDM against sequential Gaussian process predictions, finite differences and a known limit cycle.

use framefold::Progress;
use framefold::gaussian::{Gaussian, SigmaRule};
use framefold::inference::sample_path;
use framefold::prior::{Gpdm, GpdmKernel, GpdmPrior, GpdmSettings};
use framefold::state_space::Dynamics;

use crate::oracle::*;

/// Two latents, in each order, with and without increments.
fn priors() -> impl Iterator<Item = GpdmPrior> {
    [(1, false), (1, true), (2, false), (2, true)].into_iter().map(|(order, increments)| {
        let ramp = |first: f64| (0..2 * order).map(|k| first + 0.2 * k as f64).collect();
        let kernel = GpdmKernel { linear: ramp(0.3), rbf: 1.3, sharpness: ramp(0.6), noise: 0.2 };
        GpdmPrior {
            order,
            increments,
            kernel,
            centre: vec![0.1, -0.3],
            scales: vec![0.7, 1.5],
            start: vec![1.2, 0.8],
        }
    })
}

fn paths() -> Vec<Matrix> {
    let rng = &mut rng(10);
    [9, 1, 6].map(|steps| normal(steps, 2, rng)).into()
}

fn kernel(kernel: &GpdmKernel, a: &[f64], b: &[f64]) -> f64 {
    let distance: f64 = (0..a.len()).map(|k| kernel.sharpness[k] * (a[k] - b[k]).powi(2)).sum();
    kernel.rbf * (-0.5 * distance).exp() + (0..a.len()).map(|k| kernel.linear[k] * a[k] * b[k]).sum::<f64>()
}

/// A textbook Gaussian process that takes in one transition at a time.
struct Sequential<'a> {
    prior: &'a GpdmPrior,
    seen: Vec<(Vec<f64>, Vector)>,
}

impl Sequential<'_> {
    /// The mean of step `t`, its variance in units of the scales, and the input and baseline behind them.
    fn predict(&self, path: &Matrix, t: usize) -> (Vector, f64, Vec<f64>, Vector) {
        let (prior, n) = (self.prior, self.seen.len());
        let (centre, now) = (Vector::from(prior.centre.clone()), path.row(t - 1).transpose());
        let mut input = (&now - &centre).as_slice().to_vec();
        if prior.order == 2 {
            let before = path.row(t - 2).transpose();
            input.extend(&if prior.increments { &now - before } else { before - &centre });
        }
        let gram = Matrix::from_fn(n, n, |i, j| kernel(&prior.kernel, &self.seen[i].0, &self.seen[j].0));
        let cross = Vector::from_fn(n, |i, _| kernel(&prior.kernel, &self.seen[i].0, &input));
        let weights = (gram + Matrix::identity(n, n) * prior.kernel.noise).try_inverse().unwrap() * &cross;
        let baseline = if prior.increments { now } else { centre };
        let mean = (0..n).fold(baseline.clone(), |sum, i| sum + &self.seen[i].1 * weights[i]);
        (
            mean,
            kernel(&prior.kernel, &input, &input) + prior.kernel.noise - weights.dot(&cross),
            input,
            baseline,
        )
    }

    /// Takes in the paths, and sums the log density of each step given those before.
    fn take(&mut self, paths: &[Matrix]) -> f64 {
        let mut total = 0.0;
        for (path, t) in paths.iter().flat_map(|path| (0..path.nrows()).map(move |t| (path, t))) {
            let value = path.row(t).transpose();
            let (mean, deviations) = if t < self.prior.order {
                (self.prior.centre.clone().into(), Vector::from(self.prior.start.clone()))
            } else {
                let (mean, variance, input, baseline) = self.predict(path, t);
                self.seen.push((input, &value - baseline));
                (mean, Vector::from(self.prior.scales.clone()) * variance.sqrt())
            };
            total += Dense { mean, covariance: Matrix::from_diagonal(&deviations.map(|x| x * x)) }
                .log_density(&value);
        }
        total
    }
}

#[test]
fn the_density_is_the_sum_of_sequential_predictions() {
    for prior in priors() {
        let wanted = Sequential { prior: &prior, seen: Vec::new() }.take(&paths());
        assert_close(
            &[prior.log_density(&paths()).unwrap(), prior.gradient(&paths()).unwrap().log_density],
            &[wanted; 2],
            1e-10,
        );
    }
}

#[test]
fn every_gradient_matches_finite_differences() {
    let slope = |density: &dyn Fn(f64) -> f64| (density(1e-6) - density(-1e-6)) / 2e-6;
    for (prior, paths) in
        priors().flat_map(|prior| [(prior.clone(), paths()), (prior, vec![normal(70, 2, &mut rng(11))])])
    {
        let gradient = prior.gradient(&paths).unwrap();
        for (index, i) in
            paths.iter().enumerate().flat_map(|(index, path)| (0..path.len()).map(move |i| (index, i)))
        {
            let wanted = slope(&|shift| {
                let mut moved = paths.clone();
                moved[index][i] += shift;
                prior.log_density(&moved).unwrap()
            });
            assert_close(&[gradient.paths[index][i]], &[wanted], 1e-5);
        }
        for (k, found) in gradient.kernel.to_vec().into_iter().enumerate() {
            let wanted = slope(&|shift| {
                let mut moved = prior.clone();
                let GpdmKernel { linear, rbf, sharpness, noise } = &mut moved.kernel;
                *linear.iter_mut().chain([rbf]).chain(sharpness).chain([noise]).nth(k).unwrap() += shift;
                moved.log_density(&paths).unwrap()
            });
            assert_close(&[found], &[wanted], 1e-5);
        }
    }
}

#[test]
fn with_every_point_inducing_the_predictor_is_the_gaussian_process() {
    for prior in priors() {
        let mut exact = Sequential { prior: &prior, seen: Vec::new() };
        exact.take(&paths());
        let model = Gpdm::condition(prior.clone(), &paths(), 100).unwrap();
        let nearby = &paths()[0] + normal(9, 2, &mut rng(12)) * 0.05;
        let ratios = [2, 4, 7].map(|t| {
            let state = Vector::from_fn(2 * prior.order, |i, _| nearby[(t - 1 - i / 2, i % 2)]);
            let (next, (mean, variance, ..)) = (model.transition(0, &state), exact.predict(&nearby, t));
            assert_close(&next.mean.as_slice()[..2], mean.as_slice(), 1e-8);
            assert_eq!(next.mean.as_slice()[2..], state.as_slice()[..state.len() - 2]);
            next.variances()[0] / variance
        });
        assert_close(&ratios, &[ratios[0]; 3], 1e-8);
    }
}

/// Noisy views of a relaxation oscillator's position, velocity and squared position.
fn cycles(noise: f64) -> Vec<Matrix> {
    let rng = &mut rng(13);
    let lap = |phase: usize| {
        let step = |&(x, v): &(f64, f64)| Some((x + 0.01 * v, v + 0.01 * ((1.0 - x * x) * v - x)));
        let states: Vec<_> =
            std::iter::successors(Some((2.0, 0.0)), step).skip(phase).step_by(20).take(150).collect();
        Matrix::from_fn(150, 3, |t, k| [states[t].0, states[t].1, states[t].0.powi(2)][k])
            + normal(150, 3, rng) * noise
    };
    [0, 207, 433].map(lap).into()
}

fn fit(paths: &[Matrix], order: usize) -> Gpdm {
    Gpdm::fit(paths, &GpdmSettings { order, ..Default::default() }, &Progress::default()).unwrap()
}

#[test]
fn long_samples_keep_the_size_and_pace_of_a_limit_cycle() {
    let paths = cycles(0.03);
    let size_and_pace = |path: Matrix| {
        [path.row_variance().sum().sqrt(), (path.rows(3, 147) - path.rows(0, 147)).abs().mean()]
    };
    let wanted = size_and_pace(paths[0].clone());
    for order in [1, 2] {
        let model = fit(&paths, order);
        let late = sample_path(&model, 2000, &mut rng(14)).unwrap().view((1850, 0), (150, 3)).into();
        size_and_pace(late)
            .iter()
            .zip(wanted)
            .for_each(|(found, wanted)| assert_close(&[found / wanted], &[1.0], 0.1));
        let far = Vector::from_element(3 * order, 1e6);
        assert!(model.transition(0, &far).mean.amax() < 10.0);
    }
}

#[test]
fn fitting_ignores_units_and_survives_saving() {
    let paths = cycles(0.03);
    let change = |k: usize, value: f64| value * [1e4, 1.0, 1e-3][k % 3] + [1e5, 0.0, -1.0][k % 3];
    let changed: Vec<Matrix> =
        paths.iter().map(|path| path.map_with_location(|_, k, value| change(k, value))).collect();
    let state = Vector::from_fn(6, |i, _| paths[0][(20 - i / 3, i % 3)]);
    let model = fit(&paths, 2);
    let next = fit(&changed, 2).transition(0, &state.map_with_location(|k, _, value| change(k, value))).mean;
    let restored =
        next.map_with_location(|k, _, value| (value - change(k, 0.0)) / (change(k, 1.0) - change(k, 0.0)));
    assert_close(restored.as_slice(), model.transition(0, &state).mean.as_slice(), 1e-3);

    let mut stored = serde_json::to_value(&model).unwrap();
    assert_eq!(serde_json::from_value::<Gpdm>(stored.clone()).unwrap(), model);
    stored["weights"] = stored["noise"].clone();
    assert!(serde_json::from_value::<Gpdm>(stored).unwrap().check().is_err());

    let (belief, rule) = (Gaussian::isotropic(state, 1e-3), SigmaRule::default());
    let one_by_one = Moves(model.start(), |step, state: &Vector| model.transition(step, state));
    let wanted = one_by_one.linearise(0, &belief, &rule).unwrap().marginal(&belief);
    Dense::of(&wanted).assert_is(&model.linearise(0, &belief, &rule).unwrap().marginal(&belief), 1e-6);
}

#[test]
fn refining_brings_noisy_latents_nearer_to_the_truth() {
    let (truth, noisy, rng) = (cycles(0.0), cycles(0.1), &mut rng(15));
    let mixing = normal(3, 12, rng) * 0.4;
    let frames: Vec<Matrix> =
        truth.iter().map(|path| (path * &mixing).map(f64::sin) + normal(150, 12, rng) * 0.02).collect();
    let (settings, progress) = (GpdmSettings::default(), Progress::default());
    let refined = GpdmPrior::learn(&noisy, &settings, &progress)
        .unwrap()
        .refine(&noisy, &frames, &settings, &progress)
        .unwrap();
    // Latents are known only up to a smooth map, so each is judged by its best cubic fit to the truth.
    let error = |paths: &[Matrix]| {
        let term = |i: usize, k: usize| {
            [k % 4, k / 4 % 4, k / 16].map(|j| if j == 3 { 1.0 } else { paths[i / 150][(i % 150, j)] })
        };
        let terms = Matrix::from_fn(450, 64, |i, k| term(i, k).iter().product());
        let wanted = Matrix::from_fn(450, 3, |i, k| truth[i / 150][(i % 150, k)]);
        (&terms * terms.clone().svd(true, true).solve(&wanted, 1e-8).unwrap() - wanted).norm_squared()
    };
    assert!(error(&refined) < 0.5 * error(&noisy), "{} against {}", error(&refined), error(&noisy));
}

#[test]
fn degenerate_paths_give_a_sound_model_or_a_clear_error() {
    let wave = |steps| Matrix::from_fn(steps, 3, |t, k| if k == 2 { 5.0 } else { (0.3 * t as f64).sin() });
    for path in [wave(200), wave(200) * 0.02, wave(3), Matrix::zeros(20, 3)] {
        let sample = sample_path(&fit(&[path], 2), 300, &mut rng(16)).unwrap();
        assert!(sample.amax() < 10.0);
    }
    let (settings, progress) = (GpdmSettings::default(), Progress::default());
    for bad in [vec![], vec![wave(2)], vec![wave(9), Matrix::zeros(9, 2)], vec![wave(9) * f64::NAN]] {
        assert!(Gpdm::fit(&bad, &settings, &progress).is_err());
    }
    let prior = GpdmPrior::new(1, GpdmKernel::isotropic(1, 1.0, 1.0, 1.0, 1.0)).unwrap();
    assert!(prior.log_density(&[Matrix::zeros(20_000, 1)]).unwrap_err().to_string().contains("at most"));
    assert!(GpdmPrior { scales: vec![0.0], ..prior }.check().is_err());
}
