//! Turns one picture into another without showing both at once.
//!
//! The two are moved along their flow until they meet. Where they still differ, only the broad
//! difference in colour is faded; the detail changes over quickly, each place at its own moment.

use rayon::prelude::*;

use super::field::Flow;
use super::image::{Image, Pyramid};
use super::shot::Shot;

/// The share of a whole change in which any one place changes over.
const CHANGEOVER: f32 = 0.2;
/// The pixels of a thumbnail along a side of one cell of a morph's fields.
const CELL: usize = 4;
/// The reach of what changes over together, and of what is broad, goes into the shorter side this many times.
const PLACES: usize = 8;
/// A flow is averaged with those of so many steps before and after.
const STEADYING: usize = 2;
/// A shift below this, in pixels of a thumbnail, is noise, and to follow it would only soften a still scene.
const SLIGHT: f32 = 0.15;
/// Across a join, a flow is followed in full if it leaves this share of the squared difference, and not at all at this.
const HELPFUL: f32 = 0.45;
const IDLE: f32 = 0.8;

/// How to make one picture from two.
pub(crate) struct Morph {
    /// How far the change has come.
    share: f32,
    /// From the first picture to the second, down and across, in their pixels.
    shifts: [Image; 2],
    /// The moment at which each place changes over, from 0 to 1.
    moments: Image,
    /// The broad part of the second less the first, once they meet, in each channel.
    tints: Vec<Image>,
}

/// Two pictures at a small size, and the flow between them.
struct Pair {
    channels: [Vec<Image>; 2],
    share: f32,
    shifts: [Image; 2],
}

impl Pair {
    fn new(shots: &[Shot; 2], share: f32) -> Self {
        let channels = shots.each_ref().map(|shot| shot.thumbnails().0);
        let [from, to] = channels.each_ref().map(|channels| Pyramid::full(Image::sum(channels)));
        let flow = Flow::between(&from, &to, share);
        let [rows, columns] = [from.levels[0].height, from.levels[0].width].map(|side| side.div_ceil(CELL));
        let centre = |cell: usize| (cell * CELL) as f32 + 0.5 * (CELL - 1) as f32;
        let shifts =
            [0, 1].map(|axis| Image::from_fn(rows, columns, |y, x| flow.at([centre(y), centre(x)])[axis]));
        Self {
            channels: channels.map(|channels| channels.iter().map(Image::halved).collect()),
            share,
            shifts,
        }
    }

    /// In each channel, the second picture less the first where these `shifts` make them meet.
    fn differences(&self, shifts: &[Image; 2]) -> Vec<Image> {
        let difference = |(from, to): (&Image, &Image)| {
            Image::from_fn(from.height, from.width, |y, x| {
                let [down, across] = [0.5 * shifts[0].at(y / 2, x / 2), 0.5 * shifts[1].at(y / 2, x / 2)];
                let at = |image: &Image, reach: f32| {
                    image.sample(y as f32 + reach * down, x as f32 + reach * across)
                };
                at(to, 1.0 - self.share) - at(from, -self.share)
            })
        };
        self.channels[0].iter().zip(&self.channels[1]).map(difference).collect()
    }

    /// The `shifts`, cut back where they do little to make the pictures agree, and smoothed over this `reach`.
    /// Between two unrelated patches of water they would only marble it.
    fn helpful(&self, shifts: &[Image; 2], reach: usize) -> [Image; 2] {
        let [from, to] = &self.channels;
        let plain: Vec<Image> = from.iter().zip(to).map(|(from, to)| to.zip(from, |a, b| a - b)).collect();
        let [still, moved] =
            [plain, self.differences(shifts)].map(|differences| blurred(&mismatch(&differences), reach));
        let left = moved.zip(&still, |moved, still| moved / still.max(f32::MIN_POSITIVE));
        let kept = left.map(|left| ((IDLE - left) / (IDLE - HELPFUL)).clamp(0.0, 1.0));
        shifts.each_ref().map(|shift| blurred(&shift.zip(&kept, |shift, kept| shift * kept), reach))
    }
}

/// The square of these differences at each cell.
fn mismatch(differences: &[Image]) -> Image {
    let squares: Vec<Image> = differences.iter().map(|image| image.map(|value| value * value)).collect();
    Image::sum(&squares).halved()
}

/// The mean of the flows of some neighbouring steps, shrunk by |mean|² / mean |flow|². A true match lasts
/// from step to step, and a chance one, as between two waves, does not.
fn lasting(pairs: &[Pair]) -> [Image; 2] {
    let like = &pairs[0].shifts[0];
    let mut shifts = [Image::zeros(like.height, like.width), Image::zeros(like.height, like.width)];
    let count = pairs.len() as f32;
    for cell in 0..like.values.len() {
        let flows = || pairs.iter().map(|pair| [pair.shifts[0].values[cell], pair.shifts[1].values[cell]]);
        let mean = [0, 1].map(|axis| flows().map(|flow| flow[axis]).sum::<f32>() / count);
        let power = flows().map(|[y, x]| y * y + x * x).sum::<f32>() / count;
        let length = mean[0] * mean[0] + mean[1] * mean[1];
        let kept = if length > SLIGHT * SLIGHT { length / power } else { 0.0 };
        (0..2).for_each(|axis| shifts[axis].values[cell] = kept * mean[axis]);
    }
    shifts
}

fn blurred(image: &Image, reach: usize) -> Image {
    image.local_mean(reach).local_mean(reach)
}

/// The share of the image that is below each value. That spreads the moments evenly, so that few places
/// are changing over at any one time.
fn ranks(image: &Image) -> Image {
    let mut order: Vec<usize> = (0..image.values.len()).collect();
    order.sort_by(|&a, &b| image.values[a].total_cmp(&image.values[b]));
    let mut ranks = image.clone();
    order.iter().enumerate().for_each(|(rank, &cell)| ranks.values[cell] = rank as f32 / order.len() as f32);
    ranks
}

/// The moments at which places change over, given how they differ at each step: the step at which they
/// are most alike. With only one step, what is most unlike goes last, and in one piece.
fn moments(mismatches: &[Image], reach: usize) -> Image {
    let costs: Vec<Image> = mismatches.iter().map(|mismatch| blurred(mismatch, reach)).collect();
    if let [only] = &costs[..] {
        return ranks(only);
    }
    let best = Image::from_fn(costs[0].height, costs[0].width, |y, x| {
        let least = costs.iter().map(|cost| cost.at(y, x)).fold(f32::INFINITY, f32::min);
        let weights = || costs.iter().map(|cost| ((least + 1e-30) / (cost.at(y, x) + 1e-30)).powi(4));
        weights().enumerate().map(|(step, weight)| step as f32 * weight).sum::<f32>() / weights().sum::<f32>()
    });
    ranks(&best.local_mean(reach))
}

impl Morph {
    /// For each step of a change: two pictures, and the share of the way from one to the other.
    pub fn plan(steps: &[([Shot; 2], f32)]) -> Vec<Self> {
        let pairs: Vec<Pair> = steps.par_iter().map(|(shots, share)| Pair::new(shots, *share)).collect();
        let block = steps[0].0[0].block as f32;
        let reach = (pairs[0].shifts[0].height.min(pairs[0].shifts[0].width) / PLACES).max(1);
        // Neighbouring frames have a true flow, and what that leaves is small, so more of it can be faded unseen.
        let is_join = steps.len() > 1;
        let broad = if is_join { reach } else { 1 };
        let around =
            |step: usize, reach: usize| step.saturating_sub(reach)..pairs.len().min(step + reach + 1);
        let follow = |step: usize| {
            let shifts = lasting(&pairs[around(step, STEADYING)]);
            if is_join { pairs[step].helpful(&shifts, reach.div_ceil(4)) } else { shifts }
        };
        let flows: Vec<[Image; 2]> = (0..pairs.len()).into_par_iter().map(follow).collect();
        let meet = |step: usize| {
            // A long join is of a slow motion, beside which any jitter in the flow would show.
            let near = &flows[around(step, (pairs.len() / 4).saturating_sub(STEADYING))];
            let shifts = [0, 1].map(|axis| {
                let fields: Vec<Image> = near.iter().map(|flow| flow[axis].clone()).collect();
                Image::sum(&fields).map(|sum| sum / near.len() as f32)
            });
            let differences = pairs[step].differences(&shifts);
            let tints: Vec<Image> = differences.iter().map(|image| blurred(&image.halved(), broad)).collect();
            ((shifts.map(|shift| shift.map(|value| block * value)), tints), mismatch(&differences))
        };
        let (met, mismatches): (Vec<_>, Vec<_>) = (0..pairs.len()).into_par_iter().map(meet).unzip();
        let moments = moments(&mismatches, reach);
        let morph = |((shifts, tints), pair): (_, &Pair)| Self {
            share: pair.share,
            shifts,
            moments: moments.clone(),
            tints,
        };
        met.into_iter().zip(&pairs).map(morph).collect()
    }

    /// The picture that it makes of the two for which it was planned.
    pub fn apply(&self, [from, to]: &[Shot; 2]) -> Shot {
        let cell = (CELL * from.block) as f32;
        let place = |pixel: usize| (pixel as f32 + 0.5) / cell - 0.5;
        let width = from.size[1];
        let channels = from.channels();
        // Each field is widened once, so that a row of it is a plain mix of two.
        let places: Vec<f32> = (0..width).map(place).collect();
        let widened = |field: &Image| field.columns_at(&places);
        let shifts = self.shifts.each_ref().map(widened);
        let moments = widened(&self.moments);
        let tints: Vec<Image> = self.tints.iter().map(widened).collect();
        from.with_values(from.paint(|y, row| {
            let [down, across] = shifts.each_ref().map(|field| field.row_at(place(y)));
            let mut weights = moments.row_at(place(y));
            for weight in &mut weights {
                *weight = ((self.share - *weight * (1.0 - CHANGEOVER)) / CHANGEOVER).clamp(0.0, 1.0);
            }
            for (channel, tint) in tints.iter().enumerate() {
                let tint = tint.row_at(place(y));
                for x in 0..width {
                    row[x * channels + channel] = (self.share - weights[x]) * tint[x];
                }
            }
            to.add_row(y, [&down, &across], 1.0 - self.share, &weights, row);
            weights.iter_mut().for_each(|weight| *weight = 1.0 - *weight);
            from.add_row(y, [&down, &across], -self.share, &weights, row);
        }))
    }
}
