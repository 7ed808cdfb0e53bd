//! Data with a known answer, and measures of error.

use std::sync::LazyLock;

use framefold::nalgebra::DMatrix;
use framefold::rand::prelude::*;
use framefold::{Model, Sequence, Settings, scenes};
use rand_distr::StandardNormal;

pub fn fit(sequence: &Sequence) -> Model {
    Model::fit(std::slice::from_ref(sequence), &Settings::default()).unwrap()
}

/// Default models, shared between tests.
pub static CUBE: LazyLock<Model> = LazyLock::new(|| fit(&scenes::cube(1200, 32, 1).frames));
pub static FLAG: LazyLock<Sequence> = LazyLock::new(|| scenes::flag(200, 24, 15.0, 1).frames);
pub static FLAG_MODEL: LazyLock<Model> = LazyLock::new(|| fit(&FLAG));

pub fn normals(seed: u64) -> impl FnMut() -> f64 {
    let mut rng = StdRng::seed_from_u64(seed);
    move || rng.sample(StandardNormal)
}

/// A rhythm of slightly uneven pace, seen by four sensors with this much noise, and the same without it.
pub fn rhythm(len: usize, noise: f64, seed: u64) -> (Sequence, Sequence) {
    let (mut normal, mut phase, mut clean) = (normals(seed), seed as f64, Vec::new());
    for _ in 0..len {
        phase += 0.2 + 0.005 * normal();
        clean.extend([
            phase.sin(),
            phase.cos(),
            (2.0 * phase).sin(),
            phase.sin() - 0.5 * (2.0 * phase).cos(),
        ]);
    }
    let noisy: Vec<f64> = clean.iter().map(|value| value + noise * normal()).collect();
    (Sequence::new(noisy, &[4]).unwrap(), Sequence::new(clean, &[4]).unwrap())
}

/// The sequence with each value replaced by `change(frame, index in the frame, value)`.
pub fn altered(sequence: &Sequence, mut change: impl FnMut(usize, usize, f64) -> f64) -> Sequence {
    let width = sequence.width();
    let values: Vec<f64> = sequence
        .values()
        .to_vec::<f64>()
        .into_iter()
        .enumerate()
        .map(|(i, value)| change(i / width, i % width, value))
        .collect();
    Sequence::new(values, sequence.shape()).unwrap()
}

pub fn reversed(sequence: &Sequence) -> Sequence {
    Sequence::concat(&(0..sequence.len()).rev().map(|t| sequence.slice(t..t + 1)).collect::<Vec<_>>())
        .unwrap()
}

/// R² of the worst true coordinate, after the best affine map from the latents.
pub fn worst_r2(latents: &DMatrix<f64>, truth: &DMatrix<f64>) -> f64 {
    let design = latents.clone().insert_column(0, 1.0);
    let residuals = truth - &design * design.clone().svd(true, true).solve(truth, 1e-12).unwrap();
    (0..truth.ncols())
        .map(|i| 1.0 - residuals.column(i).variance() / truth.column(i).variance())
        .fold(1.0, f64::min)
}

/// The share of values that lie within 1.645 standard deviations of the mean.
pub fn coverage(mean: &Sequence, std: &Sequence, truth: &Sequence) -> f64 {
    let inside = (mean.to_rows() - truth.to_rows())
        .zip_map(&std.to_rows(), |error, std| f64::from(error.abs() <= 1.645 * std));
    inside.mean()
}

pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// A model file's header and tensors, without the candidates that were not chosen or the checksum over them.
/// Settings that are passed back leave nothing else to try.
pub fn without_rivals(file: &[u8]) -> (serde_json::Value, Vec<u8>) {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, tensors) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let mut header: serde_json::Value = serde_json::from_slice(header).unwrap();
    let own = &mut header["__metadata__"]["framefold"];
    *own = serde_json::from_str(own.as_str().unwrap()).unwrap();
    let candidates = &mut own["content"]["record"]["judgement"]["verdict"]["candidates"];
    candidates.as_array_mut().unwrap().retain(|candidate| candidate["chosen"] == true);
    (header, tensors[..tensors.len() - 4].to_vec())
}
