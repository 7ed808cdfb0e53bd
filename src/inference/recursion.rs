//! Kalman's recursion for a covariance, and Bryson and Frazier's for the way back. Neither inverts
//! the state's covariance, so a step costs time quadratic in the state if its motion is sparse.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::belief::{Covariance, Record};
use crate::linalg::{Sparse, add_outer_product, columns, mul, tr_mul};
use crate::state_space::Motion;

/// A matrix has settled once no entry moves by more than this share of the largest in its column.
const SETTLED: f64 = 1e-7;

fn has_settled(old: &DMatrix<f64>, new: &DMatrix<f64>) -> bool {
    columns(old).zip(columns(new)).all(|(old, new)| {
        let largest = old.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
        old.iter().zip(new).all(|(old, new)| (old - new).abs() <= SETTLED * largest)
    })
}

fn same<T>(a: &Option<Arc<T>>, b: &Option<Arc<T>>) -> bool {
    a.as_ref().zip(b.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
}

/// The covariance of a predicted state. Cloning it is cheap.
#[derive(Clone)]
pub(super) struct Riccati {
    state: Arc<DMatrix<f64>>,
    /// PHᵀ and HPHᵀ.
    pub cross: Arc<DMatrix<f64>>,
    pub latent: Arc<Covariance>,
    pub motion: Option<Arc<Motion>>,
    /// The information of the present frame, once it has been taken in.
    pub information: Option<Arc<DMatrix<f64>>>,
    /// The information under which the motion gives this covariance again.
    steady: Option<Arc<DMatrix<f64>>>,
}

impl Riccati {
    pub fn new(state: DMatrix<f64>, readout: &Sparse, motion: Option<Arc<Motion>>) -> Self {
        let cross = readout.right(&state);
        let latent = Covariance::new(readout.times(&cross));
        Self {
            state: Arc::new(state),
            cross: Arc::new(cross),
            latent,
            motion,
            information: None,
            steady: None,
        }
    }

    /// The covariance given the present frame, if that has been taken in.
    pub fn filtered(&self) -> DMatrix<f64> {
        let mut state = (*self.state).clone();
        if let Some(information) = &self.information {
            add_outer_product(&mut state, -1.0, &mul(&self.cross, information), &self.cross);
        }
        state
    }

    /// Moves one step on, from the `filtered` covariance if the caller has it.
    pub fn advance(&mut self, motion: Arc<Motion>, readout: &Sparse, filtered: Option<DMatrix<f64>>) {
        let repeats = self.motion.as_ref().is_some_and(|last| Arc::ptr_eq(last, &motion));
        if repeats && same(&self.steady, &self.information) {
            self.information = None;
            return;
        }
        let is_curved = filtered.is_some();
        let mut state = motion.matrix.sandwich(&filtered.unwrap_or_else(|| self.filtered()), false);
        motion.noise.add_to(&mut state);
        // Unstable motion would magnify the asymmetry that rounding leaves.
        if is_curved {
            state.fill_upper_triangle_with_lower_triangle();
        }
        let next = Self::new(state, readout, Some(motion));
        if repeats && self.information.is_some() && has_settled(&self.cross, &next.cross) {
            self.steady = self.information.take();
        } else {
            *self = next;
        }
    }
}

/// The gradient r of the log evidence of later frames by a predicted state, and its negative Hessian N.
/// Several paths that share their covariances each have a column of r.
pub(crate) struct Backward<'a> {
    /// Hᵀ.
    readers: DMatrix<f64>,
    pub score: DMatrix<f64>,
    pub information: Option<DMatrix<f64>>,
    /// The last record, and what it gave once N had stopped changing.
    last: Option<&'a Record>,
    settled: Option<(Arc<Covariance>, Arc<DMatrix<f64>>)>,
}

/// What the backward pass says of one step.
pub(crate) struct Smoothing {
    /// The smoothed latents less the predicted ones.
    pub shift: DMatrix<f64>,
    pub covariance: Arc<Covariance>,
    /// The gradient of the whole log evidence by an offset to this step's latents alone, and its negative Hessian.
    pub score: DMatrix<f64>,
    pub information: Arc<DMatrix<f64>>,
}

impl<'a> Backward<'a> {
    pub fn new(readout: &Sparse, paths: usize, with_covariance: bool) -> Self {
        let size = readout.shape.1;
        let information = with_covariance.then(|| DMatrix::zeros(size, size));
        let readers = readout.right(&DMatrix::identity(size, size));
        Self { readers, score: DMatrix::zeros(size, paths), information, last: None, settled: None }
    }

    /// Steps back to `record`, whose frame gives each path these `scores`.
    pub fn step(&mut self, record: &'a Record, scores: Option<DMatrix<f64>>) -> Smoothing {
        let later = self.last.replace(record);
        let motion = later.and_then(|later| later.motion.as_deref());
        match motion {
            Some(motion) => self.score = motion.matrix.transposed_times(&self.score),
            None => self.score.fill(0.0),
        }
        let mut shift = tr_mul(&record.cross, &self.score);
        let mut score = scores.unwrap_or_else(|| DMatrix::zeros(shift.nrows(), shift.ncols()));
        if let Some(message) = &record.message {
            add_outer_product(&mut score, -1.0, &message.information, &shift.transpose());
            shift += mul(&record.predicted.covariance.matrix, &score);
            self.score += mul(&self.readers, &score);
        }
        let information =
            |record: &Record| record.message.as_ref().map(|message| message.information.clone());
        let repeats = later.is_some_and(|later| {
            Arc::ptr_eq(&later.cross, &record.cross) && same(&information(later), &information(record))
        });
        let (covariance, information) = match self.settled.clone().filter(|_| repeats) {
            Some(known) => known,
            None => self.second_order(record, motion, repeats),
        };
        Smoothing { shift, covariance, score, information }
    }

    /// With G = N·cross and A = crossᵀG: the frame's own information is W + WAW, and N gains HᵀDH − GWH − (GWH)ᵀ.
    fn second_order(
        &mut self,
        record: &Record,
        motion: Option<&Motion>,
        repeats: bool,
    ) -> (Arc<Covariance>, Arc<DMatrix<f64>>) {
        let Some(before) = self.information.take() else {
            return self
                .settled
                .get_or_insert_with(|| (Covariance::new(DMatrix::zeros(0, 0)), Arc::default()))
                .clone();
        };
        let mut total = motion.map_or_else(|| &before * 0.0, |motion| motion.matrix.sandwich(&before, true));
        let reach = mul(&total, &record.cross);
        let later = tr_mul(&record.cross, &reach);
        let prior = &record.predicted.covariance.matrix;
        let (covariance, own) = match &record.message {
            None => (prior - later, DMatrix::zeros(prior.nrows(), prior.nrows())),
            Some(message) => {
                let information = &*message.information;
                let own = information + mul(information, &mul(&later, information));
                let kept = DMatrix::identity(prior.nrows(), prior.nrows()) - mul(prior, information);
                let covariance = mul(&kept, &(prior - mul(&later, &kept.transpose())));
                let half = mul(&self.readers, &own) * 0.5 - mul(&reach, information);
                add_outer_product(&mut total, 1.0, &half, &self.readers);
                add_outer_product(&mut total, 1.0, &self.readers, &half);
                (covariance, own)
            }
        };
        let result = (Covariance::new(covariance), Arc::new(own));
        self.settled = (repeats && has_settled(&before, &total)).then(|| result.clone());
        self.information = Some(total);
        result
    }
}
