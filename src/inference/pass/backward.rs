//! The way back along the best branch of a recorded pass: each frame given all of them, and the gradient of the evidence.

use nalgebra::{DMatrix, DVector};

use super::{Account, Frame, Node, Pass, through_sensor, without_gross};
use crate::error::{Error, Result};
use crate::inference::belief::{Covariance, Estimate, Moments, Reading, Record};
use crate::inference::recursion::{Backward, Smoothing};
use crate::linalg::{Sparse, inverse_and_log_determinant};

/// The gradient of the log evidence by one step's predicted state, and its negative Hessian.
pub(crate) struct Gradient<'a> {
    pub node: &'a Node,
    pub score: &'a [f64],
    pub information: &'a DMatrix<f64>,
    pub smoothing: Smoothing,
}

fn history(nodes: Option<&[Node]>, last: Option<usize>) -> Vec<&Node> {
    let nodes = nodes.unwrap_or_default();
    let indices = std::iter::successors(last, |&index| nodes[index].parent);
    let mut history: Vec<&Node> = indices.map(|index| &nodes[index]).collect();
    history.reverse();
    history
}

/// The latents given every frame but their own: predicted × smoothed / filtered. Where rounding
/// spoils the division, the prediction is a safe stand-in.
fn without_own_frame(record: &Record, smoothed: &Moments) -> Moments {
    let Some(message) = &record.message else { return smoothed.clone() };
    let divide = || {
        let dim = smoothed.mean.len();
        let mut precision = DMatrix::zeros(dim, dim);
        let mut information = DVector::zeros(dim);
        for (belief, sign) in
            [(&record.predicted, 1.0), (smoothed, 1.0), (&record.predicted.given(message, true), -1.0)]
        {
            let own = inverse_and_log_determinant(belief.covariance.matrix.clone())?.0 * sign;
            information += &own * (&belief.mean - &smoothed.mean);
            precision += own;
        }
        let covariance = inverse_and_log_determinant(precision)?.0;
        Ok::<_, Error>(Moments {
            mean: &smoothed.mean + &covariance * information,
            covariance: Covariance::new(covariance),
        })
    };
    divide().unwrap_or_else(|_| record.predicted.clone())
}

impl Pass {
    /// Each of the `frames` that a recorded pass has taken in, given all of them.
    pub fn smooth<'a>(
        &mut self,
        frames: impl Iterator<Item = Frame<'a>>,
        with_variances: bool,
    ) -> Result<Vec<Estimate>> {
        let likelihood = &mut self.likelihood;
        let history = history(self.nodes.as_deref(), self.branches[0].node);
        let records: Vec<&Record> = history.iter().map(|node| &node.record).collect();
        let path = self.branches[0].belief.smooth(&records, with_variances || likelihood.is_curved());
        let framed = history
            .iter()
            .zip(&path)
            .filter_map(|(node, posterior)| Some((&node.record, node.account.as_ref()?, posterior)));
        let estimate = |((record, account, posterior), frame): ((&Record, &Account, &Moments), Frame)| {
            let values = without_gross(frame.values, &account.visibility);
            let reading = Reading {
                values: &values,
                visibility: &account.visibility,
                extra: frame.extra,
                volatility: None,
            };
            let estimate = likelihood.estimate(
                posterior,
                &|| without_own_frame(record, posterior),
                &reading,
                with_variances,
            )?;
            Ok(through_sensor(estimate, account.tracking.as_ref()))
        };
        framed.zip(frames).map(estimate).collect()
    }

    /// The gradient of the log evidence at each step of a recorded pass, from the last to the first.
    pub fn gradients(&self, readout: &Sparse, mut visit: impl FnMut(Gradient)) {
        let mut backward = Backward::new(readout, 1, true);
        for node in history(self.nodes.as_deref(), self.branches[0].node).into_iter().rev() {
            let smoothing = backward.step(&node.record, node.record.scores());
            let Some(information) = &backward.information else { continue };
            visit(Gradient { node, score: backward.score.as_slice(), information, smoothing });
        }
    }
}
