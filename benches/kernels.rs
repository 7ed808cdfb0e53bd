//! The numerical parts, each through its public interface.

use std::hint::black_box;

use std::time::Duration;

use criterion::Criterion;
use framefold::inference::{Unscented, simulate, smooth};
use framefold::inverse::{DynamicKpca, KpcaSettings};
use framefold::nalgebra::DMatrix;
use framefold::prior::{GpdmKernel, GpdmPrior, LinearPrior};
use framefold::rand::prelude::*;
use framefold::scenes;
use framefold::state_space::{Noise, Observation};

/// y = u / √(1 + u²) for u = Cx, plus white noise, which reads the whole state. `peers.py` gives its peer the same.
struct Squashed(DMatrix<f64>);

impl Observation for Squashed {
    fn reads(&self) -> usize {
        self.0.ncols()
    }

    fn width(&self) -> usize {
        self.0.nrows()
    }

    fn mean(&self, _step: usize, latent: &[f64], frame: &mut [f64]) {
        frame.fill(0.0);
        for (column, amount) in self.0.as_slice().chunks(frame.len()).zip(latent) {
            frame.iter_mut().zip(column).for_each(|(sum, weight)| *sum += weight * amount);
        }
        frame.iter_mut().for_each(|value| *value /= (1.0 + *value * *value).sqrt());
    }

    fn noise(&self, _step: usize, _latent: &[f64]) -> Noise {
        Noise::white(self.width(), 0.01)
    }
}

fn kernel_pca(criterion: &mut Criterion) {
    let bytes = scenes::cube(2000, 64, 1).frames;
    for (name, frames) in [("8-bit", bytes.clone()), ("float", scenes::with_noise(&bytes, 1.0, 1))] {
        let frames = [frames];
        criterion.bench_function(&format!("dynamic kernel PCA, 2000 {name} frames"), |bench| {
            bench.iter(|| DynamicKpca::fit(&frames, &KpcaSettings::default()).unwrap())
        });
    }
}

fn unscented_smoother(criterion: &mut Criterion) {
    let (prior, mut rng) = (LinearPrior::third_order(2, 1.0).unwrap(), StdRng::seed_from_u64(1));
    let textbook = Unscented { iterations: 1, ..Unscented::default() };
    for width in [6, 50, 1024] {
        let sensor = Squashed(DMatrix::from_fn(width, 6, |_, _| rng.random_range(-0.5..0.5)));
        let frames = simulate(&prior, &sensor, 1000, &mut rng).unwrap().1;
        criterion.bench_function(&format!("unscented smoother, 1000 steps, D = {width}"), |bench| {
            bench.iter(|| smooth(&prior, &sensor, &frames, &textbook).unwrap())
        });
    }
}

fn gpdm(criterion: &mut Criterion) {
    let (prior, paths) = (
        GpdmPrior::new(1, GpdmKernel::isotropic(3, 1.0, 1.0, 1.0, 0.1)).unwrap(),
        [scenes::roll(1001, 1).frames.to_rows()],
    );
    criterion.bench_function("GPDM density and gradient, N = 1000", |bench| {
        bench.iter(|| prior.gradient(black_box(&paths)).unwrap())
    });
}

fn main() {
    let quick = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(500));
    let mut criterion = quick.measurement_time(Duration::from_millis(2000)).configure_from_args();
    kernel_pca(&mut criterion);
    unscented_smoother(&mut criterion);
    gpdm(&mut criterion);
}
