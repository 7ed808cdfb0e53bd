//! p(Y) is a density in the input's units, and forecasts mean what they say.

use framefold::gaussian::Gaussian;
use framefold::inference::{Unscented, smooth};
use framefold::nalgebra::{DMatrix, dmatrix, dvector};
use framefold::prior::LinearPrior;
use framefold::rand::prelude::*;
use framefold::state_space::LinearObservation;
use framefold::{DynamicsKind, KernelKind, Model, Sequence, Settings, scenes};

use crate::support::{CUBE, FLAG, FLAG_MODEL, altered, coverage, fit, normals, reversed, rhythm};

#[test]
fn on_a_linear_system_the_evidence_is_near_the_exact_one() {
    let start = Gaussian::isotropic(dvector![0.0, 0.0], 1.0);
    let prior = LinearPrior::new(
        dmatrix![0.95, -0.2; 0.2, 0.95],
        &(DMatrix::identity(2, 2) * 0.06),
        DMatrix::identity(2, 2),
        start,
    )
    .unwrap();
    let mut normal = normals(1);
    let sensor = LinearObservation::new(DMatrix::from_fn(5, 2, |_, _| 10.0 * normal()), 4.0);
    let frames = Sequence::from_rows(
        &(prior.sample(4000, &mut StdRng::seed_from_u64(2)) * sensor.matrix.transpose())
            .map(|value| value + 2.0 * normal()),
    )
    .unwrap();
    let unseen = frames.slice(3000..4000);
    let exact = smooth(&prior, &sensor, &unseen, &Unscented::default()).unwrap().1.iter().sum::<f64>();
    let shortfall = (exact - fit(&frames.slice(0..3000)).log_evidence(&unseen).unwrap()) / 1000.0;
    assert!((-0.02..0.1).contains(&shortfall), "{shortfall} nats a frame");
}

#[test]
fn under_every_kind_of_model_the_next_value_has_a_total_probability_of_one() {
    let series =
        Sequence::new(rhythm(620, 0.05, 1).0.to_rows().column(0).map(f64::exp).as_slice().to_vec(), &[])
            .unwrap();
    let past = series.slice(600..620).values().to_vec::<f64>();
    let (linear, gaussian) = (KernelKind::Linear, KernelKind::Gaussian);
    for (kernel, dynamics) in [
        (linear, DynamicsKind::Linear),
        (gaussian, DynamicsKind::Linear),
        (linear, DynamicsKind::Successors),
        (linear, DynamicsKind::Gpdm),
    ] {
        let model = Model::fit(
            &[series.slice(0..600)],
            &Settings { kernel: Some(kernel), dynamics: Some(dynamics), ..Settings::default() },
        )
        .unwrap();
        let density = |value: f64| {
            model.log_evidence_by_frame(&Sequence::new([&past[..], &[value]].concat(), &[]).unwrap()).unwrap()
                [20]
            .exp()
        };
        let mass: f64 = (-100..250).map(|i| 0.02 * density(0.02 * f64::from(i))).sum();
        assert!((0.96..1.005).contains(&mass), "{kernel:?} and {dynamics:?} give {mass}");
    }
}

#[test]
fn doubling_the_units_costs_log_two_for_each_value_that_is_present() {
    for frames in [FLAG.slice(0..70), rhythm(300, 0.1, 3).0] {
        let holed =
            altered(
                &frames.slice(50..70),
                |t, i, value| if t == 4 || (t == 9 && i % 3 == 0) { f64::NAN } else { value },
            );
        let present = holed.values().to_vec::<f64>().iter().filter(|value| !value.is_nan()).count() as f64;
        let [plain, doubled] = [1.0, 2.0].map(|factor| {
            let scaled = |frames: &Sequence| altered(frames, |_, _, value| value * factor);
            fit(&scaled(&frames.slice(0..50))).log_evidence(&scaled(&holed)).unwrap()
        });
        assert!(((plain - doubled) / (present * 2f64.ln()) - 1.0).abs() < 1e-6);
    }
}

#[test]
fn evidence_prefers_the_right_model_and_the_right_direction_of_time() {
    let unseen = scenes::flag(60, 24, 15.0, 2).frames;
    let own = FLAG_MODEL.log_evidence(&unseen).unwrap();
    assert!(own > FLAG_MODEL.log_evidence(&reversed(&unseen)).unwrap());
    assert!(own > fit(&scenes::flag(200, 24, 7.0, 1).frames).log_evidence(&unseen).unwrap());
    assert!(FLAG_MODEL.check_comparable(&CUBE).unwrap_err().to_string().contains("cannot be compared"));
}

#[test]
fn forecasts_keep_their_phase_and_their_bands_hold() {
    let train: Vec<Sequence> = (0..8).map(|seed| rhythm(200, 0.03, seed).0).collect();
    for dynamics in [None, Some(DynamicsKind::Linear), Some(DynamicsKind::Successors)] {
        let model = Model::fit(&train, &Settings { dynamics, ..Settings::default() }).unwrap();
        let (mut error, mut inside) = (0.0, 0.0);
        for truth in (20..30).map(|seed| rhythm(70, 0.03, seed).0) {
            let (forecast, future) = (model.forecast(&truth.slice(0..10), 60).unwrap(), truth.slice(10..70));
            error += scenes::error(&forecast.mean, &future) / 10.0;
            inside += coverage(&forecast.mean, &forecast.std, &future) / 10.0;
        }
        assert!(error < 0.2 && inside > 0.8, "{dynamics:?}: error {error}, inside {inside}");
    }
}

#[test]
fn sample_paths_have_the_moments_of_the_forecast() {
    let series = rhythm(600, 0.2, 1).0;
    for dynamics in [DynamicsKind::Linear, DynamicsKind::Successors] {
        let settings =
            Settings { kernel: Some(KernelKind::Linear), dynamics: Some(dynamics), ..Settings::default() };
        let (model, past) =
            (Model::fit(std::slice::from_ref(&series), &settings).unwrap(), series.slice(0..30));
        let (forecast, paths) =
            (model.forecast(&past, 20).unwrap(), model.forecast_paths(&past, 20, 1000, 1).unwrap());
        let mean = paths.iter().map(Sequence::to_rows).sum::<DMatrix<f64>>() / 1000.0;
        let variance = paths
            .iter()
            .map(|path| (path.to_rows() - &mean).map(|error| error * error))
            .sum::<DMatrix<f64>>()
            / 1000.0;
        let std = forecast.std.to_rows();
        assert!((mean - forecast.mean.to_rows()).component_div(&std).amax() < 0.2);

        // Paths leave out the sensor's noise.
        let share =
            variance.add_scalar(model.summary().noise.powi(2)).component_div(&std.component_mul(&std)).mean();
        assert!((0.85..1.1).contains(&share), "{dynamics:?}: {share}");
    }
}
