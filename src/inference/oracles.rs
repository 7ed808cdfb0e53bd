//! The passes against a dense joint Gaussian, quadrature, and every path of anchors.

use std::f64::consts::TAU;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector, dmatrix, dvector};

use super::belief::{Covariance, Moments, Reading};
use super::{Beam, Belief, Charts, Direct, Frame, Kalman, Likelihood, Pass};
use crate::basis::{Measurement, Visibility};
use crate::generator::{Atlas, Interpolator};
use crate::linalg::random_matrix;
use crate::prior::{Known, LEAP, Offsets, Successors, Transitions, learn_chains};
use crate::state_space::{Step, Transition};

/// Degrees of freedom at which Student's t is Gaussian.
const GAUSSIAN: f64 = f64::MAX;

fn density(error: &DVector<f64>, covariance: &DMatrix<f64>) -> f64 {
    let distance = error.dot(&covariance.clone().lu().solve(error).unwrap());
    (-0.5 * distance).exp() / (covariance * TAU).determinant().sqrt()
}

/// The log evidence, and the smoothed mean and variance of the first channel.
fn passes(
    belief: impl Belief + 'static,
    noise: DMatrix<f64>,
    frames: &[Measurement],
) -> (f64, Vec<[f64; 2]>) {
    let size = noise.nrows();
    let mut pass =
        Pass::new(Box::new(belief), Box::new(Direct::new(noise, GAUSSIAN, false)), None, size, true);
    let log_evidence = frames.iter().map(|frame| pass.step(&Frame::of(frame)).unwrap().log_evidence).sum();
    let estimates = pass.smooth(frames.iter().map(Frame::of), true).unwrap();
    (log_evidence, estimates.iter().map(|own| [own.coordinates[0], own.variances[0]]).collect())
}

#[test]
fn coupled_chains_over_uneven_steps_and_gaps_equal_the_dense_joint_gaussian() {
    let noise = random_matrix(3, 400, 1);
    let value = |i: usize, t: usize| {
        (0.9 * t as f64).sin() + 0.01 * t as f64 + noise.row(2).columns(t, 4).sum() + 0.3 * noise[(i, t)]
    };
    let channel = |i| {
        (
            Known { channel: i, least_noise: 1e-3, most_noise: 1.0, fading: None },
            vec![(0..390).map(|t| value(i, t)).collect()],
        )
    };
    let chains = Arc::new(learn_chains(&[channel(0), channel(1)], None).unwrap().remove(0));
    assert_eq!(chains.channels, [0, 1]);
    let lengths = [1.0, 1.0, 0.4, 1.0, 17.5, 1.0, 1.0, 2.0];
    let is_seen = |k: usize| k != 3 && k / 2 != 5;
    let frame = |t: usize| Measurement {
        length: lengths[t],
        ..Measurement::of_values(&[0, 1].map(|i| if is_seen(2 * t + i) { value(i, t) } else { f64::NAN }))
    };

    // Every state so far is kept, so each step only adds a block to the joint distribution.
    let (mut state, first) = chains.start();
    let readout = |matrix: &DMatrix<f64>| chains.readout().times(matrix);
    let mut crosses = vec![first];
    let mut mean = DVector::zeros(16);
    let mut joint = DMatrix::zeros(16, 16);
    for (t, &length) in lengths.iter().enumerate() {
        if t > 0 {
            let motion = chains.advance(&Step { index: t, length, inputs: &[] }, &mut state, None).unwrap();
            crosses.iter_mut().for_each(|cross| *cross = motion.matrix.times(cross));
            crosses.push(motion.matrix.times(&crosses[t - 1].transpose()));
            motion.noise.add_to(&mut crosses[t]);
        }
        mean.rows_mut(2 * t, 2).copy_from(&chains.readout().apply(&state));
        for (earlier, cross) in crosses.iter().enumerate() {
            joint
                .view_mut((2 * t, 2 * earlier), (2, 2))
                .copy_from(&readout(&readout(cross).transpose()).transpose());
        }
    }
    joint.fill_upper_triangle_with_lower_triangle();
    let seen: Vec<usize> = (0..16).filter(|&k| is_seen(k)).collect();
    let errors = DVector::from_iterator(seen.len(), seen.iter().map(|&k| value(k % 2, k / 2) - mean[k]));
    let sensor = DVector::from_iterator(seen.len(), seen.iter().map(|&k| chains.noise[k % 2]));
    let covariance = joint.select_rows(&seen).select_columns(&seen) + DMatrix::from_diagonal(&sensor);
    let gain = joint.select_columns(&seen) * covariance.clone().try_inverse().unwrap();
    let posterior = &joint - &gain * joint.select_rows(&seen);

    let frames: Vec<Measurement> = (0..8).map(frame).collect();
    let (log_evidence, path) =
        passes(Kalman::new(chains.clone()), DMatrix::from_diagonal(&chains.noise), &frames);
    assert!((log_evidence - density(&errors, &covariance).ln()).abs() < 1e-6);
    for (t, [own, variance]) in path.into_iter().enumerate() {
        assert!(
            (own - (&mean + &gain * &errors)[2 * t]).abs() < 1e-6
                && (variance - posterior[(2 * t, 2 * t)]).abs() < 1e-6
        );
    }
}

#[test]
fn the_chart_mixture_equals_quadrature() {
    let latents = DMatrix::from_fn(1, 40, |_, t| t as f64 / 20.0 - 1.0);
    let curve = DMatrix::from_fn(2, 40, |i, t| (2.0 * latents[t] + 1.5 * i as f64).sin())
        + random_matrix(2, 40, 1) * 0.1;
    let atlas = Arc::new(Atlas::fit(&Interpolator::new(latents), &curve).unwrap());
    let [centre, variance] = [0.2, 0.09];
    let frame = dvector![0.6, 0.7];
    let normal = |error: f64, variance: f64| density(&dvector![error], &dmatrix![variance]);
    // A chart is picked by the prediction, and its weight then narrows that prediction.
    let chances: Vec<f64> =
        atlas.centres.iter().map(|own| normal(own - centre, variance + atlas.locality.recip())).collect();
    let joint = |z: f64| {
        let within = |(chart, own): (&crate::generator::Chart, &f64)| {
            let scatter = chart.columns.columns_range(2..);
            let error = &frame - chart.columns.columns(0, 2) * dvector![1.0, z - own];
            normal(z - own, atlas.locality.recip())
                * density(&error, &(scatter * scatter.transpose() + DMatrix::from_diagonal(&chart.noise)))
        };
        normal(z - centre, variance) * atlas.charts.iter().zip(&atlas.centres).map(within).sum::<f64>()
            / chances.iter().sum::<f64>()
    };
    let moment = |power: i32| {
        (-1000..1000).map(|i| f64::from(i) * 0.002).map(|z| 0.002 * z.powi(power) * joint(z)).sum::<f64>()
    };

    let prior = Moments { mean: dvector![centre], covariance: Covariance::new(dmatrix![variance]) };
    let reading = Reading { values: &frame, visibility: &Visibility::Whole, extra: 0.0, volatility: None };
    let message = Charts::new(atlas.clone(), false).condition(0, &prior, &reading).unwrap();
    let posterior = prior.given(&message, true);
    let mean = moment(1) / moment(0);
    assert!((message.log_evidence - moment(0).ln()).abs() < 1e-6);
    assert!(
        (posterior.mean[0] - mean).abs() < 5e-3
            && (posterior.covariance.matrix[0] / (moment(2) / moment(0) - mean * mean) - 1.0).abs() < 0.1
    );
}

#[test]
fn successors_agree_with_every_path_of_anchors() {
    let path = DMatrix::from_fn(1, 14, |_, t| (1.1 * t as f64).sin());
    let offsets = Offsets::new(&[path], 1, 2.0);
    let mut dynamics =
        Successors::fit(&offsets, &offsets.moment(), &offsets.moment(), Transitions::LOOSE).unwrap();
    // Paths that meet at an anchor are merged, which is exact only where a state forgets the last one.
    dynamics.matrix.fill(0.0);
    dynamics.offsets = dynamics.anchors.clone();
    dynamics.scatter = dynamics.noise.clone();
    let noise = 0.05;
    let values = [0.3, 0.9, 0.4];
    let variance = dynamics.noise[0] + noise;
    let seen = |t: usize, anchor: usize| {
        density(&dvector![values[t] - dynamics.anchors[anchor]], &dmatrix![variance])
    };
    let chance = |from: usize, to: usize| {
        LEAP / 14.0
            + dynamics
                .moves(from)
                .iter()
                .filter(|own| own.0 as usize == to)
                .map(|own| f64::from(own.1))
                .sum::<f64>()
    };
    let paths = (0..14usize.pow(3)).map(|k| [k % 14, k / 14 % 14, k / 196]);
    let weighted = paths.map(|[a, b, c]| {
        (b, dynamics.first_weights()[a] * seen(0, a) * chance(a, b) * seen(1, b) * chance(b, c) * seen(2, c))
    });
    let total: f64 = weighted.clone().map(|(_, weight)| weight).sum();
    let middle: f64 = weighted
        .map(|(b, weight)| {
            weight / total * (values[1] + (dynamics.anchors[b] - values[1]) * noise / variance)
        })
        .sum();

    let frames = values.map(|value| Measurement::of_values(&[value]));
    let (log_evidence, path) = passes(Beam::new(Arc::new(dynamics.clone()), false), dmatrix![noise], &frames);
    assert!((log_evidence - total.ln()).abs() < 0.01, "{log_evidence} against {}", total.ln());
    assert!((path[1][0] - middle).abs() < 0.03, "{} against {middle}", path[1][0]);
}
