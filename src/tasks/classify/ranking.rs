//! A classifier's answers, and their tally against the true labels.

use serde::Serialize;

use crate::linalg::log_sum_exp;

/// One label's account of a sequence.
#[derive(Clone, Debug, Serialize)]
pub struct Ranked {
    /// The label.
    pub label: String,
    /// log p(sequence | label) in nats.
    pub log_evidence: f64,
    /// The probability of the label. After training on examples it weighs more than the evidence.
    pub posterior: f64,
}

/// Every label's account of a sequence.
#[derive(Clone, Debug, Serialize)]
pub struct Ranking {
    /// Best first.
    pub classes: Vec<Ranked>,
    /// False if the sequence is less likely, under every class, than a true member ever was.
    pub fits: bool,
}

impl Ranking {
    /// The posteriors are the softmax of `logits`.
    pub(super) fn new(labels: &[String], log_evidence: &[f64], logits: &[f64], fits: bool) -> Self {
        let total = log_sum_exp(logits);
        let mut order: Vec<usize> = (0..labels.len()).collect();
        order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        let ranked = |class: usize| Ranked {
            label: labels[class].clone(),
            log_evidence: log_evidence[class],
            posterior: (logits[class] - total).exp(),
        };
        let classes = order.into_iter().map(ranked).collect();
        Self { classes, fits }
    }

    /// The best label.
    pub fn label(&self) -> &str {
        &self.classes[0].label
    }
}

/// How often each true label was given each label.
#[derive(Clone, Debug, Serialize)]
pub struct Confusion {
    /// Every label that occurs, sorted.
    pub labels: Vec<String>,
    /// A row for each true label, and a column for each given one.
    pub counts: Vec<Vec<usize>>,
}

impl Confusion {
    /// From pairs of a true label and a given one.
    pub fn new(pairs: &[(&str, &str)]) -> Self {
        let labels: std::collections::BTreeSet<&str> =
            pairs.iter().flat_map(|&(truth, given)| [truth, given]).collect();
        let row = |truth: &&str| {
            labels
                .iter()
                .map(|given| pairs.iter().filter(|pair| **pair == (*truth, *given)).count())
                .collect()
        };
        Self {
            counts: labels.iter().map(row).collect(),
            labels: labels.iter().map(|label| label.to_string()).collect(),
        }
    }

    /// The share that was labelled rightly.
    pub fn accuracy(&self) -> f64 {
        (0..self.labels.len()).map(|i| self.counts[i][i]).sum::<usize>() as f64
            / self.counts.iter().flatten().sum::<usize>() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn posteriors_survive_tiny_likelihoods() {
        let evidence = [-1e6 - 2.0, -1e6];
        let ranking = Ranking::new(&["b".into(), "a".into()], &evidence, &evidence, true);
        assert_eq!(ranking.label(), "a");
        assert!(
            (ranking.classes[0].posterior - 0.881).abs() < 5e-4
                && (ranking.classes[1].posterior - 0.119).abs() < 5e-4
        );
    }
}
