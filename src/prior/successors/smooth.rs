//! Smoothing under successor dynamics, from the filter's record of each step.

use nalgebra::DMatrix;
use rand::prelude::*;

use super::walk::pick;
use super::{LEAP, Successors};
use crate::error::Result;
use crate::gaussian::Gaussian;
use crate::linalg::{centred, cholesky, mul, mul_tr, second_moment, tr_mul, translate};
use crate::state_space::Innovation;

/// The paths of anchors that the smoother averages.
const PATHS: usize = 48;

/// One step of the filter, as the smoother needs it.
pub(crate) struct Record {
    pub(super) anchors: Vec<u32>,
    pub(super) weights: Vec<f64>,
    /// The predicted covariance.
    pub(super) covariance: DMatrix<f64>,
    pub(super) innovation: Innovation,
}

/// Paths of anchors drawn backwards from the filter's weights: for each step, the anchor of each path.
fn anchor_paths(dynamics: &Successors, records: &[Record]) -> Vec<Vec<usize>> {
    let (total, mut rng) = (dynamics.anchors.ncols(), SmallRng::seed_from_u64(0));
    let mut sources = vec![Vec::new(); total];
    for from in 0..total {
        dynamics
            .moves(from)
            .iter()
            .for_each(|&(to, chance)| sources[to as usize].push((from, f64::from(chance))));
    }
    let (mut paths, mut weights): (Vec<Vec<usize>>, _) = (Vec::new(), vec![0.0; total]);
    for record in records.iter().rev() {
        record
            .anchors
            .iter()
            .zip(&record.weights)
            .for_each(|(&anchor, weight)| weights[anchor as usize] += weight);
        let step = |path: usize| {
            let sources = paths.last().map_or(&[][..], |later: &Vec<usize>| &sources[later[path]]);
            let chances =
                sources.iter().map(|&(from, chance)| weights[from] * chance).chain([LEAP / total as f64]);
            let source = sources.get(pick(chances, &mut rng));
            source.map_or_else(
                || record.anchors[pick(record.weights.iter().copied(), &mut rng)] as usize,
                |source| source.0,
            )
        };
        let anchors = (0..PATHS).map(step).collect();
        paths.push(anchors);
        record.anchors.iter().for_each(|&anchor| weights[anchor as usize] = 0.0);
    }
    paths.reverse();
    paths
}

/// The state at each step given all frames. Given its anchors the model is linear, so each path of
/// anchors takes one Bryson-Frazier pass, and the passes share their gains.
pub(crate) fn smooth_anchored(dynamics: &Successors, records: &[Record]) -> Result<Vec<Gaussian>> {
    let (dim, transition) = (dynamics.dim(), &dynamics.matrix);
    let score = |record: &Record, means: &DMatrix<f64>| {
        let mut scores = -mul(&record.innovation.precision, means);
        translate(&mut scores, 1.0, &record.innovation.pull);
        scores
    };
    let mut predicted: Vec<DMatrix<f64>> = Vec::with_capacity(records.len());
    for (t, anchors) in anchor_paths(dynamics, records).iter().enumerate() {
        predicted.push(match predicted.last() {
            None => dynamics.anchors.select_columns(anchors),
            Some(means) => {
                mul(transition, &(means + mul(&records[t - 1].covariance, &score(&records[t - 1], means))))
                    + dynamics.inputs.select_columns(anchors)
            }
        });
    }
    let (mut scores, mut information) = (DMatrix::zeros(dim, PATHS), DMatrix::zeros(dim, dim));
    let step = |(record, means): (&Record, DMatrix<f64>)| {
        let filtered = mul_tr(&record.innovation.factor, &record.innovation.factor);
        let onward = mul(transition, &filtered);
        let covariance = &filtered - tr_mul(&onward, &mul(&information, &onward));
        let carry = transition - mul(transition, &mul(&record.covariance, &record.innovation.precision));
        scores = score(record, &means) + tr_mul(&carry, &scores);
        information = &record.innovation.precision + tr_mul(&carry, &mul(&information, &carry));
        let (mean, offsets) = centred(means + mul(&record.covariance, &scores));
        Ok(Gaussian { mean, factor: cholesky(&(covariance + second_moment(&offsets)))? })
    };
    let mut states = records.iter().zip(predicted).rev().map(step).collect::<Result<Vec<_>>>()?;
    states.reverse();
    Ok(states)
}
