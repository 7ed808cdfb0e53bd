//! Tells a hand-held clip from a tripod's, and finds the one view that its frames all hold.

use nalgebra::{Matrix3, Vector2};
use rayon::prelude::*;

use super::register::{Reference, Registration};
use super::shot::{Pose, Shot, mapped};
use crate::error::Result;
use crate::linalg::{evenly_spaced, quantile};
use crate::progress::Progress;

/// The frames that decide whether the camera moves.
const PROBES: usize = 12;
/// A camera has moved if the view shifts by this share of its length, and by a pixel of the thumbnail.
const TREMBLE: f64 = 0.004;
/// It has not if landmarks stay put that number this share of those that move: they are clouds or a river.
const ANCHORED: f64 = 0.25;
/// Steadying enlarges and resamples every frame. That is worth it if it halves the change in what is solid,
/// which leaves this share of its square, or if the view shifts by this share of its length.
const CALMED: f64 = 0.25;
const FAR: f64 = 0.04;
/// The camera has not come back if it ends this share of the picture from where it began.
const GONE: f64 = 0.1;
/// The view is the one with the most frames over its enlargement to this power, within the limit.
const ZOOM_COST: i32 = 3;
const MOST_ZOOM: f64 = 1.35;
/// A view is worth keeping if so many frames hold it, or all of a shorter clip.
const FEWEST_FRAMES: usize = 24;

/// What the camera did.
pub(crate) enum Motion {
    /// Nothing that can be told from the scene's own motion.
    Fixed,
    /// It moved a little, over a scene too faint or noisy to be calmed by steadying.
    Trembling,
    /// Some frames hold one view, which is the picture enlarged `zoom` times. Those have a pose.
    Held { poses: Vec<Option<Pose>>, zoom: f64, comes_back: bool },
    /// It moved on too fast for that.
    Panning,
}

/// The camera's motion over `count` frames.
pub(crate) fn camera_motion(
    count: usize,
    frame: impl Fn(usize) -> Result<Shot> + Sync,
    progress: &Progress,
) -> Result<Motion> {
    let middle = frame(count / 2)?;
    let reference = Reference::new(&middle);
    let length = reference.size()[0].max(reference.size()[1]);
    let has_moved = |found: &Registration| {
        found.travel > (TREMBLE * length).max(1.0)
            && (found.unmoved as f64) < ANCHORED * found.followers.len() as f64
    };
    let probe = |frames: Vec<usize>| {
        let found = frames.into_par_iter().map(|index| Ok(reference.register(&frame(index)?, |_| true)));
        Ok(found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>())
    };
    let mut probes = probe(evenly_spaced(count, PROBES.min(count)))?;
    if probes.len() < PROBES.min(count) / 3 {
        // Either nothing is solid, as in water, or the view is soon left. Then nearer frames show it move as one.
        let near = [2, 4, 8, 16]
            .into_iter()
            .flat_map(|steps| [(count / 2).saturating_sub(steps), count / 2 + steps]);
        probes = probe(near.filter(|&index| index < count).collect())?;
        probes.retain(|found| 3 * found.followers.len() > reference.landmarks());
    }
    let moved: Vec<&Registration> = probes.iter().filter(|found| has_moved(found)).collect();
    if moved.len() < (probes.len() / 3).max(2) {
        return Ok(Motion::Fixed);
    }
    if 2 * moved.iter().filter(|found| found.left < CALMED || found.travel > FAR * length).count()
        < moved.len()
    {
        return Ok(Motion::Trembling);
    }
    // Water looks solid for a few frames, so only landmarks that mostly follow the camera are trusted.
    let mut votes = vec![0; reference.landmarks()];
    probes.iter().flat_map(|found| &found.followers).for_each(|&landmark| votes[landmark] += 1);
    let mut poses = Vec::with_capacity(count);
    for first in (0..count).step_by(32) {
        progress.advance("steadying", first, count)?;
        let pose = |index: usize| {
            let found = reference.register(&frame(index)?, |landmark| 3 * votes[landmark] > probes.len());
            Ok(found.map(|found| found.pose))
        };
        poses.extend((first..count.min(first + 32)).into_par_iter().map(pose).collect::<Result<Vec<_>>>()?);
    }
    progress.advance("steadying", count, count)?;
    Ok(framed(poses, middle.size.map(|side| (side - 1) as f64)).unwrap_or(Motion::Panning))
}

/// An upright rectangle of the reference: the least and the most along each axis.
type Bounds = [[f64; 2]; 2];

/// The largest that lies within a frame whose last pixel is at `last`.
fn bounds(pose: &Pose, last: [f64; 2]) -> Option<Bounds> {
    let back = pose.map.try_inverse()?;
    let [a, b, c, d] = [[0.0, 0.0], [0.0, last[1]], [last[0], 0.0], last].map(|corner| mapped(&back, corner));
    Some([[a[0].max(b[0]), c[0].min(d[0])], [a[1].max(c[1]), b[1].min(d[1])]])
}

/// The poses that show the best view at the usual exposure, if enough frames hold one.
fn framed(poses: Vec<Option<Pose>>, last: [f64; 2]) -> Option<Motion> {
    let mut held: Vec<(usize, Bounds)> = poses
        .iter()
        .enumerate()
        .filter_map(|(index, pose)| Some((index, bounds(pose.as_ref()?, last)?)))
        .collect();
    let fewest = FEWEST_FRAMES.min(poses.len());
    if held.len() < fewest {
        return None;
    }
    let usual =
        [0, 1].map(|axis| [0, 1].map(|end| quantile(held.iter().map(|(_, own)| own[axis][end]), 0.5)));
    let intrusion = |own: &Bounds| {
        let along =
            |axis: usize| (own[axis][0] - usual[axis][0]).max(usual[axis][1] - own[axis][1]) / last[axis];
        along(0).max(along(1))
    };
    let [start, end] = [held[0].1, held[held.len() - 1].1];
    let comes_back = (0..2).all(|axis| (start[axis][0] - end[axis][0]).abs() < GONE * last[axis]);
    held.sort_by(|a, b| intrusion(&a.1).total_cmp(&intrusion(&b.1)));
    let shared = held.iter().scan(held[0].1, |view, (_, own)| {
        *view = [0, 1].map(|axis| [view[axis][0].max(own[axis][0]), view[axis][1].min(own[axis][1])]);
        let scale = [0, 1].map(|axis| (view[axis][1] - view[axis][0]) / last[axis]);
        Some((*view, scale[0].min(scale[1])))
    });
    let worth = |&(kept, (_, scale)): &(usize, (Bounds, f64))| kept as f64 * scale.powi(ZOOM_COST);
    let (kept, (view, scale)) = (1..)
        .zip(shared)
        .filter(|&(kept, (_, scale))| kept >= fewest && scale * MOST_ZOOM >= 1.0)
        .max_by(|a, b| worth(a).total_cmp(&worth(b)))?;
    let corner = [0, 1].map(|axis| 0.5 * (view[axis][0] + view[axis][1] - scale * last[axis]));
    let enlarge = Matrix3::new_scaling(scale).append_translation(&Vector2::from(corner));
    let channels = poses.iter().flatten().next()?.gains.len();
    let exposure: Vec<f32> = (0..channels)
        .map(|channel| quantile(poses.iter().flatten().map(|pose| pose.gains[channel].into()), 0.5) as f32)
        .collect();
    let mut steadied = vec![None; poses.len()];
    for &(index, _) in &held[..kept] {
        steadied[index] = poses[index].as_ref().map(|pose| Pose {
            map: pose.map * enlarge,
            gains: pose.gains.iter().zip(&exposure).map(|(gain, usual)| gain / usual).collect(),
        });
    }
    Some(Motion::Held { poses: steadied, zoom: scale.recip(), comes_back })
}
