//! Stretches of time: those that stand for a long recording, and those held out to judge a fit.

use std::ops::Range;

use super::Sequence;
use crate::linalg::evenly_spaced;

/// Consecutive frames of one of several sequences.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stretch {
    pub sequence: usize,
    pub frames: Range<usize>,
}

impl Stretch {
    /// These `stretches` of the `sequences`.
    pub fn cut(stretches: &[Self], sequences: &[Sequence]) -> Vec<Sequence> {
        stretches.iter().map(|stretch| sequences[stretch.sequence].slice(stretch.frames.clone())).collect()
    }
}

/// Each sequence cut into near-equal stretches of at most `longest` frames.
fn cut(lengths: &[usize], longest: usize) -> Vec<Stretch> {
    let pieces = |(sequence, &len): (usize, &usize)| {
        let count = len.div_ceil(longest.max(1));
        (0..count).map(move |i| Stretch { sequence, frames: i * len / count..(i + 1) * len / count })
    };
    lengths.iter().enumerate().flat_map(pieces).collect()
}

/// Joins stretches that touch.
fn joined(stretches: impl IntoIterator<Item = Stretch>) -> Vec<Stretch> {
    let mut out: Vec<Stretch> = Vec::new();
    for stretch in stretches {
        match out.last_mut() {
            Some(last) if last.sequence == stretch.sequence && last.frames.end == stretch.frames.start => {
                last.frames.end = stretch.frames.end
            }
            _ => out.push(stretch),
        }
    }
    out
}

/// Evenly spaced stretches of at most `budget` frames in all, or every frame if they fit.
pub(crate) fn representative(lengths: &[usize], budget: usize) -> Vec<Stretch> {
    // Long enough to show the dynamics, and many enough to show the variety.
    spread_out(lengths, budget, (budget / 128).clamp(1, 32))
}

/// The same in about `count` stretches, or in more where the sequences are short.
pub(crate) fn spread_out(lengths: &[usize], budget: usize, count: usize) -> Vec<Stretch> {
    if lengths.iter().sum::<usize>() <= budget {
        return cut(lengths, usize::MAX);
    }
    if let Some(sequence) = lengths.iter().rposition(|&len| count == 1 && len >= budget) {
        return vec![Stretch { sequence, frames: lengths[sequence] - budget..lengths[sequence] }];
    }
    let pieces = cut(lengths, budget / count);
    let pick = |count: usize| evenly_spaced(pieces.len(), count).into_iter().map(|i| pieces[i].clone());
    let counts: Vec<usize> = (1..=pieces.len()).collect();
    let mut count =
        counts.partition_point(|&count| pick(count).map(|piece| piece.frames.len()).sum::<usize>() <= budget);
    while pick(count).map(|piece| piece.frames.len()).sum::<usize>() > budget {
        count -= 1;
    }
    joined(pick(count))
}

/// Stretches to learn from, and about a fifth of the frames to judge on: whole sequences where there
/// are enough, and otherwise stretches spread through them.
pub(crate) fn split(lengths: &[usize]) -> (Vec<Stretch>, Vec<Stretch>) {
    let total = lengths.iter().sum::<usize>();
    let longest = lengths.iter().copied().max().unwrap_or(0);
    let pieces = if 4 * longest <= total {
        cut(lengths, longest)
    } else {
        cut(lengths, total.div_ceil(5 * (total / 400).clamp(1, 4)))
    };
    let folds = pieces.len().clamp(1, 5);
    // Counting from the end holds out the last stretch, so that one test is of a true future.
    let (held, train): (Vec<_>, Vec<_>) =
        pieces.into_iter().rev().enumerate().partition(|(i, _)| i % folds == 0);
    let ordered = |pieces: Vec<(usize, Stretch)>| joined(pieces.into_iter().rev().map(|(_, piece)| piece));
    (ordered(train), ordered(held))
}

/// The same for a series that is to be forecast: unless whole sequences can be held out, the end of each is.
pub(crate) fn split_at_ends(lengths: &[usize]) -> (Vec<Stretch>, Vec<Stretch>) {
    const MOST_HELD: usize = 1500;
    let total: usize = lengths.iter().sum();
    if lengths.iter().all(|&len| 4 * len <= total) || total < 50 {
        return split(lengths);
    }
    let halves = |(sequence, &len): (usize, &usize)| {
        let end = len - Some(len * (total / 5).min(MOST_HELD) / total).filter(|&held| held > 1).unwrap_or(0);
        (Stretch { sequence, frames: 0..end }, Stretch { sequence, frames: end..len })
    };
    let (train, mut held): (Vec<_>, Vec<Stretch>) = lengths.iter().enumerate().map(halves).unzip();
    held.retain(|stretch| !stretch.frames.is_empty());
    (train, held)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(stretches: &[Stretch]) -> Vec<(usize, usize)> {
        stretches
            .iter()
            .flat_map(|stretch| stretch.frames.clone().map(|frame| (stretch.sequence, frame)))
            .collect()
    }

    #[test]
    fn a_split_uses_every_frame_once() {
        for lengths in [&[5][..], &[30], &[2000], &[40, 7, 113], &[100; 16], &[3; 50]] {
            let (train, held) = split(lengths);
            let mut all = [frames(&train), frames(&held)].concat();
            let total = lengths.iter().sum::<usize>();
            all.sort_unstable();
            assert_eq!(all, frames(&cut(lengths, usize::MAX)));
            assert!((total / 8..=total * 2 / 5).contains(&frames(&held).len()), "{lengths:?} held {held:?}");
        }
    }

    #[test]
    fn representative_stretches_nearly_fill_the_budget() {
        for (lengths, budget) in [(&[100_000][..], 5000), (&[10; 900], 1000), (&[500, 3, 70], 60)] {
            let kept = frames(&representative(lengths, budget)).len();
            assert!((budget / 2..=budget).contains(&kept), "{kept} of {budget}");
        }
    }
}
