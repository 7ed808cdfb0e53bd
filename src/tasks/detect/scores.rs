//! Joins the signs of each frame, some of which are of long windows, into one score.

use std::collections::VecDeque;

use statrs::distribution::{ContinuousCDF, Normal};

use crate::linalg::quantile;
use crate::model::novelty::Sign;

/// In a stream, a short window with this excess is a fault, which explains the long windows that still hold it.
const FAULT: f32 = 4.0;
/// The share of normal scores from which their tail is fitted.
const TAIL: f64 = 0.05;
/// The mean of z² − u² for a Gaussian z in that tail, which begins at u.
const GAUSSIAN_TAIL: f64 = 1.7;

/// What the windows that hold a frame say of it, in standard deviations.
#[derive(Clone, Copy)]
pub(super) struct Judged {
    /// How odd they are. This is high near a fault too.
    pub nearby: f32,
    /// The same, as far as the oddness lies at this frame; and the sign that says so.
    pub own: f32,
    pub sign: usize,
}

impl Judged {
    /// Above the `threshold` only if the frame itself is odd. Frames near a fault come just under it.
    pub fn score(self, threshold: f64) -> f64 {
        let nearby = f64::from(self.nearby);
        if f64::from(self.own) > threshold || nearby < threshold - 1.0 {
            nearby
        } else {
            threshold - 1.0 / (nearby - threshold + 2.0)
        }
    }
}

pub(super) struct Scorer {
    signs: Vec<Sign>,
    /// For each sign, its excess in the window that ends at each recent frame.
    recent: Vec<VecDeque<f32>>,
    longest: usize,
    /// Whether a frame waits for the later windows that hold it.
    waits: bool,
    seen: usize,
    judged: usize,
}

impl Scorer {
    pub fn new(signs: Vec<Sign>, waits: bool) -> Self {
        let longest = signs.iter().map(|sign| sign.length).max().unwrap_or(1);
        Self { recent: vec![VecDeque::new(); signs.len()], signs, longest, waits, seen: 0, judged: 0 }
    }

    /// Takes a frame's `excesses`, and judges the earliest frame that can now be judged.
    pub fn push(&mut self, excesses: &[f32]) -> Option<Judged> {
        for (recent, &excess) in self.recent.iter_mut().zip(excesses) {
            recent.truncate(self.longest - 1);
            // What is missing is as usual as can be known.
            recent.push_front(if excess.is_nan() { 0.0 } else { excess });
        }
        self.seen += 1;
        (!self.waits || self.seen >= self.longest).then(|| self.next()).flatten()
    }

    /// Judges the earliest frame that has not been, by the windows that have ended.
    pub fn next(&mut self) -> Option<Judged> {
        let later = self.seen.checked_sub(self.judged + 1)?;
        self.judged += 1;
        let mut judged = Judged { nearby: f32::MIN, own: f32::MIN, sign: 0 };
        for (index, (sign, recent)) in self.signs.iter().zip(&self.recent).enumerate() {
            // Counted back from the latest frame, the ends of the whole windows that hold this one.
            let ends = (later + 1).saturating_sub(sign.length)
                ..(later + 1).min((self.seen + 1).saturating_sub(sign.length));
            if ends.is_empty() {
                continue;
            }
            let (sum, least) = recent.range(ends.clone()).fold((0.0, f32::MAX), |(sum, least), &excess| {
                (sum + excess, if excess < least { excess } else { least })
            });
            let nearby = sum / ends.len() as f32;
            // Beside a fault, some window holds the frame and none of the fault, and is usual.
            let mut own = nearby.min(2.0 * least + 2.0);
            if !self.waits && own > 0.0 && self.is_explained(index) {
                own = 0.0;
            }
            judged.nearby = judged.nearby.max(nearby);
            if own > judged.own {
                judged = Judged { own, sign: index, ..judged };
            }
        }
        Some(judged)
    }

    /// Whether the latest window of a sign is odd only for a fault that a shorter one saw, and saw end.
    fn is_explained(&self, index: usize) -> bool {
        let length = self.signs[index].length;
        let shorter = self.signs.iter().zip(&self.recent).filter(|(sign, _)| sign.length < length);
        let peak = |recent: &VecDeque<f32>| {
            recent.iter().take(length).fold(0.0, |a: f32, &b| if b > a { b } else { a })
        };
        let excess = self.recent[index][0];
        excess > FAULT / 2.0
            && shorter.into_iter().any(|(_, recent)| {
                let peak = peak(recent);
                peak > FAULT && recent[0] < peak / 4.0 && peak > excess / 2.0
            })
    }

    /// The score that a share `rate` of normal frames pass, from the excesses of some normal `stretches`.
    pub fn threshold(&self, stretches: &[Vec<Vec<f32>>], rate: f64) -> f64 {
        let mut scores = Vec::new();
        for stretch in stretches {
            let mut scorer = Self::new(self.signs.clone(), self.waits);
            scores.extend(
                stretch.iter().filter_map(|excesses| scorer.push(excesses)).map(|one| f64::from(one.own)),
            );
            scores.extend(std::iter::from_fn(|| scorer.next()).map(|one| f64::from(one.own)));
        }
        let start = quantile(scores.iter().copied(), 1.0 - rate.max(TAIL)).max(0.0);
        // Past the start, the square of a score is taken to be exponential, as a Gaussian's nearly is.
        let tail: Vec<f64> = scores
            .iter()
            .filter(|&&score| score > start)
            .map(|score| score * score - start * start)
            .collect();
        let decay = (tail.iter().sum::<f64>() / tail.len() as f64).max(GAUSSIAN_TAIL);
        let threshold = (start * start + decay * (TAIL / rate).ln().max(0.0)).sqrt();
        threshold.max(-Normal::standard().inverse_cdf(rate))
    }
}
