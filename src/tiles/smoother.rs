//! The Kalman smoother of a tile's chains, all lanes at once, which fits their process variances as it goes.

use super::chains::{Belief, Chains, rescaling, tile_rescaling};
use super::lanes::{LANES, Lanes, Series, ZERO};
use crate::linalg::vectorised;

/// The frames that share one process variance.
const BLOCK: usize = 2;
/// The smoother runs lanes in groups of this many.
pub(super) const LANE_GROUP: usize = 16;

/// The precision with which a latent is seen is that of its frame times that of its lane.
#[derive(Clone, Copy)]
pub(super) struct Sensor<'a> {
    pub frames: &'a [f32],
    pub lanes: &'a Lanes,
}

/// The smoother, with memory that is reused from tile to tile.
#[derive(Default)]
pub(super) struct ChainSmoother {
    /// q for each block.
    process: Series,
    /// For each frame, four entries: the prediction, and the share of its variance that was kept.
    record: Series,
    /// For each block, two entries: Σ q r² and Σ q N, where r is the slope of the log evidence by the disturbance
    /// and N is its variance.
    usage: Series,
    /// For each frame of each run since it was cleared, the sum of the filter's gains.
    pub freedom: Vec<f32>,
}

impl ChainSmoother {
    /// Replaces `series`, seen by `sensor`, by its posterior mean, after so many `rounds`
    /// of fitting q_t to it. Writes the posterior variances too, if there is a place for them.
    ///
    /// Only the first `active` lanes are run, which must be a multiple of `LANE_GROUP`.
    pub fn run(
        &mut self,
        chains: &Chains,
        active: usize,
        series: &mut [Lanes],
        sensor: Sensor,
        rounds: usize,
        variances: Option<&mut [Lanes]>,
    ) {
        let run = [Self::run_on::<16>, Self::run_on::<32>, Self::run_on::<48>, Self::run_on::<LANES>]
            [active / LANE_GROUP - 1];
        run(self, chains, series, sensor, rounds, variances);
    }

    fn run_on<const N: usize>(
        &mut self,
        chains: &Chains,
        series: &mut [Lanes],
        sensor: Sensor,
        rounds: usize,
        variances: Option<&mut [Lanes]>,
    ) {
        let blocks = series.len().div_ceil(BLOCK);
        self.process.resize(blocks);
        self.process.fill(chains.process_variance());
        self.record.resize(4 * series.len());
        self.usage.resize(2 * blocks);
        for _ in 0..rounds {
            self.forward::<N>(chains, series, sensor);
            self.backward::<N, true, false>(chains, series, sensor, &mut []);
            self.refit::<N>();
        }
        self.forward::<N>(chains, series, sensor);
        self.freedom
            .extend(self.record.as_chunks::<4>().0.iter().map(|[.., keep]| N as f32 - sum(&keep[..N])));
        match variances {
            Some(variances) => self.backward::<N, false, true>(chains, series, sensor, variances),
            None => self.backward::<N, false, false>(chains, series, sensor, &mut []),
        }
    }

    fn forward<const N: usize>(&mut self, chains: &Chains, series: &[Lanes], sensor: Sensor) {
        vectorised!({
            let a = chains.lag_one();
            let b = chains.partial;
            let mut belief = chains.start();
            for (t, ((seen, &precision), record)) in
                series.iter().zip(sensor.frames).zip(self.record.as_chunks_mut().0).enumerate()
            {
                forward_step::<N>(
                    &mut belief,
                    [&a, &b, &self.process[t / BLOCK]],
                    seen,
                    (precision, sensor.lanes),
                    record,
                );
            }
        })
    }

    /// The modified Bryson-Frazier recursion, which inverts nothing.
    fn backward<const N: usize, const USAGE: bool, const VARIANCES: bool>(
        &mut self,
        chains: &Chains,
        series: &mut [Lanes],
        sensor: Sensor,
        variances: &mut [Lanes],
    ) {
        vectorised!({
            let a = chains.lag_one();
            let b = chains.partial;
            let mut adjoint = [ZERO; 5];
            let mut unused = ZERO;
            if USAGE {
                self.usage.fill(ZERO);
            }
            for (t, ((value, &precision), record)) in
                series.iter_mut().zip(sensor.frames).zip(self.record.as_chunks().0).enumerate().rev()
            {
                let variance = if VARIANCES { &mut variances[t] } else { &mut unused };
                let laws = [&a, &b, &self.process[t / BLOCK]];
                let usage = &mut self.usage.as_chunks_mut().0[t / BLOCK];
                backward_step::<N, USAGE, VARIANCES>(
                    &mut adjoint,
                    laws,
                    record,
                    (precision, sensor.lanes),
                    value,
                    variance,
                    usage,
                );
            }
        })
    }

    /// One fixed-point step of the evidence in each q, pooled over nearby blocks and over the tile.
    fn refit<const N: usize>(&mut self) {
        vectorised!({
            let none = [ZERO; 2];
            let usage = self.usage.as_chunks::<2>().0;
            for (block, process) in self.process.iter_mut().enumerate() {
                let own = &usage[block];
                let [before, after] =
                    [block.wrapping_sub(1), block + 1].map(|near| usage.get(near).unwrap_or(&none));
                let ratio = tile_rescaling(&own[0], &own[1]);
                for k in 0..N {
                    let used = own[0][k] + 0.5 * (before[0][k] + after[0][k]);
                    let usable = own[1][k] + 0.5 * (before[1][k] + after[1][k]);
                    process[k] *= rescaling(used, usable, ratio);
                }
            }
        })
    }
}

/// The sum of whole groups of lanes. Out of line, it is not unrolled across frames into scalar additions.
#[inline(never)]
fn sum(lanes: &[f32]) -> f32 {
    let mut sums = [0.0; 8];
    for group in lanes.as_chunks::<8>().0 {
        (0..8).for_each(|k| sums[k] += group[k]);
    }
    sums.iter().sum()
}

#[inline(always)]
fn forward_step<const N: usize>(
    belief: &mut Belief,
    [a, b, q]: [&Lanes; 3],
    seen: &Lanes,
    (frame, lanes): (f32, &Lanes),
    record: &mut [Lanes; 4],
) {
    for k in 0..N {
        let predicted = belief.predict(k, a[k], b[k], q[k]);
        [record[0][k], record[1][k], record[2][k]] = predicted;
        record[3][k] = belief.update(k, predicted, seen[k], frame * lanes[k]);
    }
}

/// `adjoint` holds the two slopes r, then the three entries of N, at the next frame's prediction.
#[inline(always)]
fn backward_step<const N: usize, const USAGE: bool, const VARIANCES: bool>(
    adjoint: &mut [Lanes; 5],
    [a, b, q]: [&Lanes; 3],
    record: &[Lanes; 4],
    (frame, lanes): (f32, &Lanes),
    value: &mut Lanes,
    variance: &mut Lanes,
    usage: &mut [Lanes; 2],
) {
    let [r1, r2, n11, n12, n22] = adjoint;
    for k in 0..N {
        let a = a[k];
        let b = b[k];
        let mean = record[0][k];
        let keep = record[3][k];
        let p11 = record[1][k] * keep;
        let p12 = record[2][k] * keep;
        let precision = frame * lanes[k];
        let error = (value[k] - mean) * precision;
        let gain = p12 * precision;
        let l1 = a * r1[k] + r2[k];
        let l2 = b * r1[k];
        (r1[k], r2[k]) = (keep * (error + l1) - gain * l2, l2);
        if USAGE || VARIANCES {
            let first = a * n11[k] + n12[k];
            let m11 = a * (first + n12[k]) + n22[k];
            let m12 = b * first;
            let m22 = b * b * n11[k];
            n12[k] = keep * m12 - gain * m22;
            n11[k] = keep * (precision + keep * m11 - gain * m12) - gain * n12[k];
            n22[k] = m22;
            if VARIANCES {
                variance[k] = p11 - p11 * (p11 * m11 + 2.0 * p12 * m12) - p12 * (p12 * m22);
            }
        }
        if USAGE {
            usage[0][k] += q[k] * r1[k] * r1[k];
            usage[1][k] += q[k] * n11[k];
        } else {
            value[k] = mean + p11 * (error + l1) + p12 * l2;
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{DVector, dmatrix, dvector};
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::Sequence;
    use crate::gaussian::Gaussian;
    use crate::inference::{Unscented, smooth};
    use crate::state_space::{Dynamics, LinearObservation};

    /// One lane, as general dynamics.
    struct Lane(Gaussian, [f64; 2], Vec<f64>);

    impl Dynamics for Lane {
        fn start(&self) -> Gaussian {
            self.0.clone()
        }

        fn transition(&self, step: usize, x: &DVector<f64>) -> Gaussian {
            let mean = dvector![self.1[0] * x[0] + self.1[1] * x[1], x[0]];
            Gaussian { mean, factor: dmatrix![self.2[step / BLOCK].sqrt(), 0.0; 0.0, 0.0] }
        }
    }

    #[test]
    fn the_lanes_equal_the_general_smoother_under_the_fitted_process_variances() {
        let rng = &mut StdRng::seed_from_u64(1);
        let mut lanes =
            |low: f32, high: f32| -> Lanes { std::array::from_fn(|_| rng.random_range(low..high)) };
        let chains =
            Chains { variance: lanes(0.01, 50.0), correlation: lanes(-0.5, 0.99), partial: lanes(-0.9, 0.9) };
        let seen: Vec<Lanes> = (0..21).map(|t| lanes(-1.0, if t < 12 { 1.0 } else { 9.0 })).collect();
        let precisions: Vec<f32> = (0..21).map(|t| if (5..8).contains(&t) { 0.0 } else { 2.0 }).collect();
        let mut smoother = ChainSmoother::default();
        let mut means = seen.clone();
        let mut variances = seen.clone();
        let shares = lanes(0.5, 2.0);
        smoother.run(
            &chains,
            LANES,
            &mut means,
            Sensor { frames: &precisions, lanes: &shares },
            2,
            Some(&mut variances),
        );
        for k in 0..LANES {
            let variance = f64::from(chains.variance[k]);
            let correlation = f64::from(chains.correlation[k]);
            let start = Gaussian::from_covariance(
                dvector![0.0, 0.0],
                &(dmatrix![1.0, correlation; correlation, 1.0] * variance),
            );
            let process = smoother.process.iter().map(|q| q[k].into()).collect();
            let lane = Lane(start.unwrap(), [chains.lag_one()[k].into(), chains.partial[k].into()], process);
            // The stationary belief stands one step before the first frame.
            let frames = (0..21).map(|t| if precisions[t] > 0.0 { seen[t][k] } else { f32::NAN });
            let frames =
                Sequence::new([f32::NAN].into_iter().chain(frames).collect::<Vec<_>>(), &[]).unwrap();
            let posterior = smooth(
                &lane,
                &LinearObservation::new(dmatrix![1.0], 0.5 / f64::from(shares[k])),
                &frames,
                &Unscented::default(),
            )
            .unwrap()
            .0;
            for t in 0..21 {
                let wanted = posterior.smoothed(t + 1);
                assert!((f64::from(means[t][k]) - wanted.mean[0]).abs() < 1e-3);
                assert!((f64::from(variances[t][k]) / wanted.variances()[0] - 1.0).abs() < 1e-2);
            }
        }
    }
}
