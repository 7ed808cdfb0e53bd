//! The one forward pass, over any belief and any likelihood.
//!
//! A surprising frame may hold outliers, a step in the signal, a restart, or the start of louder
//! noise. The pass follows each account as a branch until later frames tell them apart. Every branch
//! is a term of one mixture, so the evidence is a true density, less the terms that are dropped.

mod backward;
mod future;

use nalgebra::DVector;

pub(crate) use backward::Gradient;
pub(crate) use future::Future;

use super::belief::{Belief, Estimate, Likelihood, Reading, Record};
use crate::basis::{Measurement, Visibility};
use crate::error::{Error, Result};
use crate::linalg::log_sum_exp;
use crate::sensor::{Explanation, Residual, Tracking};
use crate::state_space::Step;

const MOST_BRANCHES: usize = 4;
/// A branch is dropped once it is this many nats behind the best, and is not begun if it would be.
const MARGIN: f64 = 7.0;
/// The frames for which two accounts of one frame are both followed.
const RIVALRY: usize = 6;
/// The chance at each step that the state is drawn afresh.
const RESTART: f64 = 1e-4;
/// Dynamics that go step by step take a longer gap than this for a restart.
const LONGEST_GAP: usize = 256;
/// A frame after a gap that lies within so many standard deviations of its prediction shows a sharp
/// turn in the gap, and is neither an outlier nor a cut.
const SHARPEST_TURN: f64 = 12.0;
/// Noise that proves louder within so many frames was so from the start, and the state is less sure than it seemed.
const OUTSET: usize = 32;
/// After a step, a level is this many times as uncertain as a prediction usually is.
const STEP_VARIANCE: f64 = 1e4;

/// A frame, as one pass sees it.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub values: &'a DVector<f64>,
    pub visibility: &'a Visibility,
    /// The variance by which its noise exceeds the model's.
    pub extra: f64,
    /// The time since the last frame, in usual steps.
    pub length: f64,
    pub inputs: &'a [f64],
}

impl<'a> Frame<'a> {
    /// A frame with no inputs, and the model's own noise.
    pub fn of(measured: &'a Measurement) -> Self {
        Self {
            values: &measured.values,
            visibility: &measured.visibility,
            extra: 0.0,
            length: measured.length,
            inputs: &[],
        }
    }
}

/// How one frame compared with its prediction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Term {
    /// log p(frame | earlier frames).
    pub log_evidence: f64,
    /// The squared Mahalanobis distance of its coordinates from the prediction, and the part of that in the latents.
    pub distance: f64,
    pub latent_distance: f64,
    /// The number of coordinates that were seen.
    pub seen: usize,
}

impl std::ops::AddAssign for Term {
    fn add_assign(&mut self, other: Self) {
        self.log_evidence += other.log_evidence;
        self.distance += other.distance;
        self.latent_distance += other.latent_distance;
        self.seen += other.seen;
    }
}

/// One step of one branch.
pub(crate) struct Node {
    parent: Option<usize>,
    pub record: Record,
    /// What the branch made of the frame; none for a step that has no frame.
    pub account: Option<Account>,
}

#[derive(Clone)]
pub(crate) struct Account {
    /// The weights with which the values were taken in.
    pub visibility: Visibility,
    pub explanation: Explanation,
    pub tracking: Option<Tracking>,
}

struct Branch {
    belief: Box<dyn Belief>,
    tracking: Option<Tracking>,
    log_weight: f64,
    allowance: f64,
    /// The changes in the noise that it has accepted.
    changes: usize,
    /// The frame at which it is dropped unless it is the best.
    deadline: usize,
    node: Option<usize>,
    /// The last frame's weights, and how it compared.
    visibility: Visibility,
    term: Term,
}

impl Branch {
    fn copy(&self) -> Self {
        Self {
            belief: self.belief.boxed(),
            tracking: self.tracking.clone(),
            visibility: self.visibility.clone(),
            ..*self
        }
    }
}

pub(crate) struct Pass {
    likelihood: Box<dyn Likelihood>,
    /// The best comes first.
    branches: Vec<Branch>,
    nodes: Option<Vec<Node>>,
    /// The steps and the frames so far.
    steps: usize,
    frames: usize,
    seen_any: bool,
    /// The steps since a frame was last seen.
    unseen_steps: usize,
    unseen: (DVector<f64>, Visibility),
    /// Whether the noise may change its level.
    pub adapts: bool,
}

impl Pass {
    /// A pass over frames of `size` coordinates. Unless it is `recorded`, it runs in constant memory.
    pub fn new(
        belief: Box<dyn Belief>,
        likelihood: Box<dyn Likelihood>,
        tracking: Option<Tracking>,
        size: usize,
        recorded: bool,
    ) -> Self {
        let first = Branch {
            belief,
            tracking,
            log_weight: 0.0,
            allowance: 0.0,
            changes: 0,
            deadline: 0,
            node: None,
            visibility: Visibility::Whole,
            term: Term::default(),
        };
        Self {
            likelihood,
            branches: vec![first],
            nodes: recorded.then(Vec::new),
            steps: 0,
            frames: 0,
            seen_any: false,
            unseen_steps: 0,
            unseen: (DVector::zeros(size), Visibility::nothing(size)),
            adapts: true,
        }
    }

    pub fn tracking(&self) -> Option<&Tracking> {
        self.branches[0].tracking.as_ref()
    }

    /// Starts with the noise at the levels that `other` has found.
    pub fn take_noise_from(&mut self, other: &Self) {
        let own = &mut self.branches[0].tracking;
        *own = own.take().zip(other.tracking()).map(|(own, other)| own.with_noise_of(other));
    }

    fn keep(
        &mut self,
        branch: &mut Branch,
        record: Record,
        account: impl FnOnce(&Branch) -> Option<Account>,
    ) {
        if let Some(nodes) = &mut self.nodes {
            nodes.push(Node { parent: branch.node, record, account: account(branch) });
            branch.node = Some(nodes.len() - 1);
        }
    }

    /// Moves every branch on to the next frame.
    pub fn predict(&mut self, length: f64, inputs: &[f64]) -> Result<()> {
        if self.frames == 0 {
            return Ok(());
        }
        let mut branches = std::mem::take(&mut self.branches);
        let continuous = branches[0].belief.is_continuous();
        let strides = if continuous { 1 } else { (length.round() as usize).clamp(1, LONGEST_GAP) };
        for stride in 0..strides {
            let step = Step { index: self.steps, length: if continuous { length } else { 1.0 }, inputs };
            self.steps += 1;
            self.unseen_steps += 1;
            for branch in &mut branches {
                branch.belief.predict(&step)?;
                if stride + 1 < strides {
                    let unseen = Reading {
                        values: &self.unseen.0,
                        visibility: &self.unseen.1,
                        extra: 0.0,
                        volatility: None,
                    };
                    let record = branch.belief.update(&mut *self.likelihood, self.steps, &unseen)?;
                    self.keep(branch, record, |_| None);
                }
            }
        }
        self.seen_any &= continuous || length <= LONGEST_GAP as f64;
        self.branches = branches;
        Ok(())
    }

    fn expected_by(&mut self, belief: &dyn Belief) -> Result<Estimate> {
        let predicted = belief.predicted();
        let unseen =
            Reading { values: &self.unseen.0, visibility: &self.unseen.1, extra: 0.0, volatility: None };
        self.likelihood.estimate(&predicted, &|| predicted.clone(), &unseen, true)
    }

    /// The frame that was last predicted, by the best branch.
    pub fn expected(&mut self) -> Result<Estimate> {
        let belief = self.branches[0].belief.boxed();
        Ok(through_sensor(self.expected_by(&*belief)?, self.tracking()))
    }

    /// Predicts the next frame and takes it in.
    pub fn step(&mut self, frame: &Frame) -> Result<Term> {
        self.predict(frame.length, frame.inputs)?;
        self.update(frame)
    }

    /// Takes in the frame that was last predicted.
    pub fn update(&mut self, frame: &Frame) -> Result<Term> {
        let seen = frame.visibility.seen(frame.values.len());
        let mut children = Vec::with_capacity(2);
        let mut parents = std::mem::take(&mut self.branches);
        parents.reverse();
        let mut plain = None;
        while let Some(mut parent) = parents.pop() {
            let Some(tracking) = parent.tracking.as_mut().filter(|_| seen > 0) else {
                self.explain(
                    parent,
                    frame,
                    &self.unseen.0.clone(),
                    &[],
                    vec![Explanation::default()],
                    &mut children,
                )?;
                plain.get_or_insert(children[0].term);
                continue;
            };
            let expected = self.expected_by(&*parent.belief)?;
            let residual = |channel: usize| {
                let signal = expected.coordinates[channel];
                let noise = expected.noise[channel] * tracking.noise_of(channel, signal)
                    / frame.visibility.weight(channel);
                let value = frame.values[channel];
                Residual {
                    channel,
                    value,
                    error: value - signal,
                    variance: expected.variances[channel] + noise,
                    noise,
                }
            };
            let residuals: Vec<Residual> = (0..frame.values.len())
                .filter(|&channel| frame.visibility.weight(channel) > 0.0)
                .map(residual)
                .collect();
            let explanations = tracking.explanations(
                &residuals,
                parent.belief.has_levels(),
                self.likelihood.freedom(),
                MARGIN - 2.0,
            );
            if let Some((changed, log_prior)) =
                (self.adapts && plain.is_none()).then(|| tracking.propose_change(&residuals)).flatten()
            {
                let louder =
                    |own: &Residual| changed.noise_of(own.channel, 0.0) / tracking.noise_of(own.channel, 0.0);
                let factor = residuals.iter().map(louder).fold(1.0, f64::max).min(STEP_VARIANCE);
                let mut belief = parent.belief.boxed();
                if self.frames < OUTSET && factor > 1.0 {
                    belief.widen(factor);
                }
                let log_weight = parent.log_weight + log_prior;
                let deadline = self.frames + Tracking::TRIAL;
                parent.deadline = parent.deadline.max(deadline);
                parents.push(Branch {
                    belief,
                    tracking: Some(changed),
                    log_weight,
                    deadline,
                    allowance: -log_prior,
                    changes: parent.changes + 1,
                    ..parent.copy()
                });
            }
            self.explain(parent, frame, &expected.coordinates, &residuals, explanations, &mut children)?;
            plain.get_or_insert(children[0].term);
        }
        self.seen_any |= seen > 0;
        self.unseen_steps *= usize::from(seen == 0);
        self.frames += 1;
        let log_evidence = match &children[..] {
            [only] => only.log_weight,
            _ => log_sum_exp(&children.iter().map(|child| child.log_weight).collect::<Vec<_>>()),
        };
        if !log_evidence.is_finite() {
            return Err(Error::Numerical(format!(
                "frame {} is too far from the model to be scored; check its units",
                self.frames - 1
            )));
        }
        self.prune(children);
        Ok(Term { log_evidence, ..plain.unwrap_or_default() })
    }

    /// Adds a child of `parent` for each explanation, the first of which is the plain one, and for a restart if that could matter.
    fn explain(
        &mut self,
        mut parent: Branch,
        frame: &Frame,
        signal: &DVector<f64>,
        residuals: &[Residual],
        mut explanations: Vec<Explanation>,
        children: &mut Vec<Branch>,
    ) -> Result<()> {
        let rivals = explanations.split_off(1);
        let plain = explanations.remove(0);
        let before = (!parent.belief.has_levels() || !rivals.is_empty()).then(|| parent.copy());
        let chance = match parent.belief.has_levels() || frame.visibility.seen(frame.values.len()) == 0 {
            true => 0.0,
            false if self.seen_any => RESTART,
            // A sequence may begin as the training sequences did, or anywhere.
            false => 0.5,
        };
        let first = children.len();
        let latents = self.take_in(&mut parent, frame, signal, residuals, plain.clone())?;
        let Term { distance, latent_distance, seen, .. } = parent.term;
        let is_far = latent_distance > 12.0 + 3.0 * latents as f64
            || distance > 10.0 + seen as f64 + 4.0 * (2.0 * seen as f64).sqrt();
        children.push(parent);
        let is_turn =
            self.seen_any && self.unseen_steps > 2 && distance < SHARPEST_TURN.powi(2) * seen as f64;
        let Some(before) = before.filter(|before| before.belief.has_levels() || !is_turn) else {
            return Ok(());
        };
        for explanation in rivals {
            let mut child = before.copy();
            self.take_in(&mut child, frame, signal, residuals, explanation)?;
            children.push(child);
        }
        if chance > 0.0
            && (is_far || !self.seen_any)
            && let Some(belief) = before.belief.restarted(self.seen_any)
        {
            children[first..].iter_mut().for_each(|child| child.log_weight += (1.0 - chance).ln());
            let mut child = Branch { belief, log_weight: before.log_weight + chance.ln(), ..before };
            self.take_in(&mut child, frame, signal, residuals, plain)?;
            children.push(child);
        }
        if children.len() > first + 1 {
            children[first..]
                .iter_mut()
                .for_each(|child| child.deadline = child.deadline.max(self.frames + RIVALRY));
        }
        Ok(())
    }

    /// Updates `branch` by the frame as `explanation` has it. Returns the number of latents.
    fn take_in(
        &mut self,
        branch: &mut Branch,
        frame: &Frame,
        signal: &DVector<f64>,
        residuals: &[Residual],
        explanation: Explanation,
    ) -> Result<usize> {
        let tracking = branch.tracking.as_ref();
        let visibility = tracking.map_or_else(
            || frame.visibility.clone(),
            |tracking| tracking.weigh(frame.visibility, signal, &explanation.outliers),
        );
        let volatility = tracking.map(|tracking| &tracking.volatility[..]).filter(|all| !all.is_empty());
        let mut values = std::borrow::Cow::Borrowed(frame.values);
        explanation.outliers.iter().for_each(|outlier| values.to_mut()[outlier.channel] = 0.0);
        branch.log_weight += explanation.log_weight;
        for step in &explanation.steps {
            let variance = STEP_VARIANCE * step.variance;
            branch.belief.step_level(step.channel, step.error, variance);
            // The explanation has scored the value, so the density of the wide level is taken out again.
            let spread = variance * tracking.map_or(1.0, |tracking| tracking.volatility_of(step.channel));
            branch.log_weight += 0.5 * (std::f64::consts::TAU * spread).ln();
        }
        let reading = Reading { values: &values, visibility: &visibility, extra: frame.extra, volatility };
        let record = branch.belief.update(&mut *self.likelihood, self.steps, &reading)?;
        branch.term = record.message.as_ref().map_or_else(Term::default, |message| Term {
            log_evidence: message.log_evidence,
            distance: message.distance,
            latent_distance: message.score.dot(&(&record.predicted.covariance.matrix * &message.score)),
            seen: reading.seen(),
        });
        branch.log_weight +=
            if branch.term.log_evidence.is_nan() { f64::NEG_INFINITY } else { branch.term.log_evidence };
        if !explanation.outliers.is_empty() || !explanation.steps.is_empty() || branch.deadline < self.frames
        {
            branch.allowance = explanation.allowance;
        }
        let latents = record.predicted.mean.len();
        let account = |branch: &Branch| {
            Some(Account {
                visibility: visibility.clone(),
                explanation: explanation.clone(),
                tracking: branch.tracking.clone(),
            })
        };
        self.keep(branch, record, account);
        branch.tracking.iter_mut().for_each(|tracking| tracking.note(residuals, &explanation));
        branch.visibility = visibility;
        Ok(latents)
    }

    fn prune(&mut self, mut children: Vec<Branch>) {
        children.sort_by(|a, b| b.log_weight.total_cmp(&a.log_weight));
        let best = children[0].log_weight;
        let mut rank = 0;
        children.retain(|child| {
            rank += 1;
            rank == 1 || (child.deadline >= self.frames && child.log_weight > best - MARGIN - child.allowance)
        });
        // Those with most to gain are kept before those that are merely ahead.
        children[1..].sort_by(|a, b| (b.log_weight + b.allowance).total_cmp(&(a.log_weight + a.allowance)));
        // Accounts of single frames must not crowd out a change in the noise.
        if let Some(rival) = children.iter().position(|child| child.changes != children[0].changes) {
            children[1..=rival].rotate_right(1);
        }
        children.truncate(MOST_BRANCHES);
        let total = match children.len() {
            1 => best,
            _ => log_sum_exp(&children.iter().map(|child| child.log_weight).collect::<Vec<_>>()),
        };
        children.iter_mut().for_each(|child| child.log_weight -= total);
        self.branches = children;
    }

    /// The frame that was last taken in, without its noise.
    pub fn filtered(&mut self, frame: &Frame, with_variances: bool) -> Result<Estimate> {
        let best = &self.branches[0];
        let posterior = best.belief.filtered(with_variances || self.likelihood.is_curved());
        let values = without_gross(frame.values, &best.visibility);
        let reading =
            Reading { values: &values, visibility: &best.visibility, extra: frame.extra, volatility: None };
        let without = || best.belief.predicted();
        Ok(through_sensor(
            self.likelihood.estimate(&posterior, &without, &reading, with_variances)?,
            self.tracking(),
        ))
    }
}

/// A value of no weight must not reach a sum, where its size could drown the others.
fn without_gross<'a>(
    values: &'a DVector<f64>,
    visibility: &Visibility,
) -> std::borrow::Cow<'a, DVector<f64>> {
    match visibility {
        Visibility::Weighted(weights) => std::borrow::Cow::Owned(
            values.zip_map(&**weights, |value, weight| if weight > 0.0 { value } else { 0.0 }),
        ),
        _ => std::borrow::Cow::Borrowed(values),
    }
}

/// An estimate with the noise and the volatility that the sensors now have.
fn through_sensor(mut estimate: Estimate, tracking: Option<&Tracking>) -> Estimate {
    let Some(tracking) = tracking else { return estimate };
    for (channel, variance) in estimate.variances.iter_mut().enumerate() {
        let volatility = tracking.volatility_of(channel);
        *variance *= volatility;
        estimate.noise[channel] *= volatility * tracking.noise_of(channel, estimate.coordinates[channel]);
    }
    estimate
}
