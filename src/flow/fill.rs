//! Fills the holes in a clip with what other frames saw there.

use rayon::prelude::*;

use super::field::Flow;
use super::image::{Image, Pyramid};
use super::patch::SIDE;
use crate::error::Result;
use crate::progress::Progress;

/// A hole is wide where it holds a square that reaches this far from its centre.
const WIDE: usize = 2;
/// The pixels around the holes in which the motion is found.
const MARGIN: usize = 64;
/// The age, in frames, of what no frame has seen.
const UNSEEN: f32 = 1e3;

/// A frame with no holes.
pub(crate) struct Filled {
    pub image: Image,
    /// The variance of the filling's error. It is positive in wide holes and zero elsewhere.
    pub variance: Image,
}

/// A picture that is carried through the clip in one direction.
#[derive(Clone)]
struct Carried {
    image: Image,
    /// The frames since each pixel was seen.
    age: Image,
}

/// Fills the frames of one scene. If none has a pixel, they become zero.
pub(crate) fn fill(frames: &[Image], progress: &Progress) -> Result<Vec<Filled>> {
    let present: Vec<usize> = (0..frames.len()).filter(|&t| !frames[t].is_lost()).collect();
    let seen = behind_masks(&present.iter().map(|&t| &frames[t]).collect::<Vec<_>>(), progress)?;
    let frame = |t: usize| {
        progress.check()?;
        let later = present.partition_point(|&other| other < t);
        let Some(last) = present.len().checked_sub(1) else {
            return Ok(Filled { image: frames[t].inpainted(), variance: frames[t].map(|_| 1.0) });
        };
        if present.get(later) == Some(&t) {
            return Ok(Filled { image: seen[later].image.clone(), variance: seen[later].variance.clone() });
        }
        let (image, error) = if (1..=last).contains(&later) {
            let share = (t - present[later - 1]) as f32 / (present[later] - present[later - 1]) as f32;
            let ends = [&seen[later - 1].image, &seen[later].image];
            let [from, to] = ends.map(|image| Pyramid::full(image.clone()));
            let [early, late] = Flow::between(&from, &to, share).meet(ends, share);
            // The variance of a Brownian bridge.
            let error = early.zip(&late, |early, late| share * (1.0 - share) * (late - early).powi(2));
            (early.zip(&late, |early, late| early + share * (late - early)), error)
        } else {
            // Before the first frame or after the last, that of a random walk.
            let [nearest, next] = if later == 0 { [0, last.min(1)] } else { [last, last.saturating_sub(1)] };
            let steps = t.abs_diff(present[nearest]) as f32;
            let error = seen[nearest].image.zip(&seen[next].image, |a, b| steps * (a - b).powi(2));
            (seen[nearest].image.clone(), error)
        };
        Ok(Filled { image, variance: error.local_mean(3).map(|variance| variance.max(f32::MIN_POSITIVE)) })
    };
    (0..frames.len()).into_par_iter().map(frame).collect()
}

/// Fills frames that each have some pixels.
fn behind_masks(frames: &[&Image], progress: &Progress) -> Result<Vec<Filled>> {
    let mut filled: Vec<Filled> = frames
        .par_iter()
        .map(|&image| Filled { image: image.clone(), variance: image.map(|_| 0.0) })
        .collect();
    let Some([top, bottom, left, right]) = bounds_of_holes(frames) else { return Ok(filled) };
    let crop =
        |image: &&Image| Image::from_fn(bottom - top, right - left, |y, x| image.at(top + y, left + x));
    let crops: Vec<Image> = frames.par_iter().map(crop).collect();
    let wide: Vec<Image> = crops
        .par_iter()
        .map(|crop| crop.map(|value| f32::from(value.is_nan())).folded(WIDE, f32::min).folded(WIDE, f32::max))
        .collect();
    // Narrow holes are spanned, or no patch would be whole.
    let pyramid = |(crop, wide): (&Image, &Image)| {
        Pyramid::full(crop.inpainted().zip(wide, |value, wide| if wide > 0.0 { f32::NAN } else { value }))
    };
    let pyramids: Vec<Pyramid> = crops.par_iter().zip(&wide).map(pyramid).collect();
    let flow = |pair: &[Pyramid]| progress.check().map(|()| Flow::between(&pair[0], &pair[1], 0.5));
    let flows: Vec<Flow> = pyramids.par_windows(2).map(flow).collect::<Result<_>>()?;
    drop(pyramids);
    let (forward, backward) = rayon::join(
        || carry(crops.iter(), flows.iter(), -1.0, progress),
        || carry(crops.iter().rev(), flows.iter().rev(), 1.0, progress),
    );
    let both = forward?.into_par_iter().zip(backward?.into_par_iter().rev());
    filled.par_iter_mut().zip(both).zip(crops.par_iter().zip(&wide)).for_each(
        |((filled, (forward, backward)), (crop, wide))| {
            let (image, variance) = merge(crop, &forward, &backward);
            for (y, x) in (0..crop.height).flat_map(|y| (0..crop.width).map(move |x| (y, x))) {
                let index = (top + y) * filled.image.width + left + x;
                filled.image.values[index] = image.at(y, x);
                filled.variance.values[index] = wide.at(y, x) * variance.at(y, x).max(f32::MIN_POSITIVE);
            }
        },
    );
    Ok(filled)
}

/// The top, bottom, left and right of the region with holes, and its margin.
fn bounds_of_holes(frames: &[&Image]) -> Option<[usize; 4]> {
    let Image { height, width, .. } = **frames.first()?;
    let holes = frames.par_iter().filter(|image| image.has_holes()).flat_map_iter(|image| {
        let holes = image.values.iter().enumerate().filter(|(_, value)| value.is_nan());
        holes.map(|(index, _)| [index / width, index / width, index % width, index % width])
    });
    let [top, bottom, left, right] =
        holes.reduce_with(|a, b| [a[0].min(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].max(b[3])])?;
    Some([
        top.saturating_sub(MARGIN),
        height.min(bottom + MARGIN),
        left.saturating_sub(MARGIN),
        width.min(right + MARGIN),
    ])
}

/// Fills each frame with the last one, moved along the flow. A membrane carries their difference in from
/// the hole's rim, so a change of light leaves no seam. Where the rim does not bear the last frame out, as
/// in a plain sky, that fades and the hole is filled from the sides.
fn carry<'a>(
    mut frames: impl Iterator<Item = &'a Image>,
    flows: impl Iterator<Item = &'a Flow>,
    reach: f32,
    progress: &Progress,
) -> Result<Vec<Carried>> {
    let start = |frame: &Image| Carried {
        image: frame.inpainted(),
        age: frame.map(|value| if value.is_nan() { UNSEEN } else { 0.0 }),
    };
    let mut all = Vec::from_iter(frames.next().map(start));
    for (frame, flow) in frames.zip(flows) {
        progress.check()?;
        let last = &all[all.len() - 1];
        let moved = flow.warp(&last.image, reach).inpainted();
        let kept = carried_share(frame, &moved);
        let moved = moved.map(|value| kept * value);
        let image = frame.zip(&moved, |seen, moved| seen - moved).inpainted().zip(&moved, |a, b| a + b);
        let age = flow.warp(&last.age, reach).zip(frame, |age, seen| match seen.is_nan() {
            true if age.is_nan() => UNSEEN,
            true => (age + 1.0).clamp(1.0, UNSEEN),
            false => 0.0,
        });
        all.push(Carried { image, age });
    }
    Ok(all)
}

/// How much of the `moved` picture's detail is borne out by the `frame`, on the rim of its holes.
fn carried_share(frame: &Image, moved: &Image) -> f32 {
    let holes = frame.map(|value| f32::from(value.is_nan())).folded(SIDE, f32::max);
    let detail = |image: &Image| {
        let fine = image.folded(1, |a, b| a + b);
        fine.zip(&fine.folded(1, |a, b| a + b), |fine, coarse| 9.0 * fine - coarse)
    };
    let [seen, moved] = [frame, moved].map(detail);
    let mut sums = [0.0; 2];
    for y in 2..frame.height.saturating_sub(2) {
        for x in
            (2..frame.width.saturating_sub(2)).filter(|&x| holes.at(y, x) > 0.0 && !seen.at(y, x).is_nan())
        {
            sums = [sums[0] + seen.at(y, x) * moved.at(y, x), sums[1] + moved.at(y, x).powi(2)];
        }
    }
    if sums[1] > 0.0 { (sums[0] / sums[1]).clamp(0.0, 1.0) } else { 1.0 }
}

/// The two fillings of a frame, weighed as random walks from where they were seen, and the variance.
fn merge(frame: &Image, forward: &Carried, backward: &Carried) -> (Image, Image) {
    let share = forward.age.zip(&backward.age, |early, late| early / (early + late).max(1.0));
    let difference = backward.image.zip(&forward.image, |late, early| late - early);
    let image =
        share.zip(&difference, |share, difference| share * difference).zip(&forward.image, |a, b| a + b);
    let bridge =
        share.zip(&difference.map(|value| value * value).local_mean(3), |s, square| s * (1.0 - s) * square);
    // What was never seen is as unsure as the picture around it is varied.
    let squares = frame.map(|value| value * value);
    let [mean, square] = [frame, &squares].map(|image| image.halved().halved().halved().halved().inpainted());
    let varied = square.zip(&mean, |square, mean| (square - mean * mean).max(0.0));
    let unseen = forward.age.zip(&backward.age, |early, late| early.min(late) / UNSEEN);
    let variance = Image::from_fn(frame.height, frame.width, |y, x| {
        let around = varied.sample((y as f32 - 7.5) / 16.0, (x as f32 - 7.5) / 16.0);
        bridge.at(y, x) + unseen.at(y, x).sqrt() * around
    });
    (frame.or(&image), variance)
}
