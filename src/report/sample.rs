//! A sample beside its source, and how much of it is only the source again.

use nalgebra::DMatrix;
use rayon::prelude::*;
use serde_json::json;

use super::html::{data, paragraph};
use super::kept::{Kept, addresses};
use super::viewer::{timed, viewer};
use crate::error::Result;
use crate::linalg::{columns, quantile, side_by_side, squared_distance};
use crate::model::origin::Origin;
use crate::sequence::count;
use crate::tasks::SampleOptions;

/// The frames of a series that are charted.
const CHARTED: usize = 300;
/// The frames of a video that are played, and the pixels along their longer side.
const PLAYED: usize = 75;
const SIDE: usize = 224;
/// A frame is a training frame again if it is nearer to one than this share of a usual step.
const SAME: f64 = 0.01;

/// In words, how much of a `path` goes through the `training` frames' latents. A frame is a column.
fn replay(path: &DMatrix<f64>, training: &DMatrix<f64>) -> String {
    let training: Vec<&[f64]> = columns(training).collect();
    let reach =
        SAME * SAME * quantile(training.windows(2).map(|pair| squared_distance(pair[0], pair[1])), 0.5);
    // For each training frame, the length of the run that has just reached it.
    let mut runs = vec![0; training.len()];
    let mut replayed = 0;
    let mut longest = 0;
    for latent in columns(path) {
        for frame in (0..runs.len()).rev() {
            let before = frame.checked_sub(1).map_or(0, |earlier| runs[earlier]);
            runs[frame] = if squared_distance(latent, training[frame]) <= reach { before + 1 } else { 0 };
        }
        let run = runs.iter().copied().max().unwrap_or(0);
        replayed += usize::from(run > 0);
        longest = longest.max(run);
    }
    let frames = count(path.ncols(), "frame");
    match replayed {
        0 => format!("None of the sample's {frames} is a training frame played again."),
        _ => format!(
            "Of the sample's {frames}, {replayed} are training frames played again, up to {longest} in a row."
        ),
    }
}

pub(super) fn sample(kept: &Kept) -> Result<String> {
    let training = kept.path().latents;
    let Some(lens) = kept.lens(SIDE) else {
        let stretch = kept.stretch(CHARTED);
        let sample =
            kept.model.sample_with(&SampleOptions { frames: stretch.len(), ..SampleOptions::default() })?;
        let stretches = vec![timed(&Origin::default(), 0..stretch.len())];
        let source = kept.seen(stretch, kept.examples.width())?;
        let lines =
            [("input", "source", &source[..]), ("estimate", "sample", &sample.frames.values().to_vec())];
        let caption = format!(
            "It should move as the source does, but not in step with it, and it has no sensor noise. {}",
            replay(&sample.latents.transpose(), training)
        );
        return Ok(paragraph(&caption)
            + &viewer("sample-data", &kept.model, stretches, sample.frames.width(), &lines));
    };
    let mut pictures = Vec::new();
    let mut path = Vec::new();
    kept.model.sample_in_pieces(
        &SampleOptions { frames: PLAYED, ..SampleOptions::default() },
        &mut |piece| {
            pictures
                .par_extend((0..piece.frames.len()).into_par_iter().map(|t| lens.picture(&piece.frames, t)));
            path.push(piece.latents.transpose());
            kept.progress.check()
        },
    )?;
    let source = addresses(&kept.pictures(lens, kept.stretch(PLAYED))?)?;
    let data =
        data("player-data", &json!({"rate": kept.rate(), "source": source, "sample": addresses(&pictures)?}));
    Ok(format!(
        r#"{}<div class="player">
<figure><img id="source-frame" alt="A frame of the source"><figcaption>source</figcaption></figure>
<figure><img id="sample-frame" alt="A frame of the sample"><figcaption>sample</figcaption></figure>
<div class="controls"><button id="play">Play</button><input id="time" type="range" value="0" aria-label="Frame"></div>
</div>
{data}"#,
        paragraph(&replay(&side_by_side(&path), training))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replayed_frames_and_their_longest_run_are_counted() {
        let training = DMatrix::from_fn(1, 20, |_, t| t as f64);
        let path = DMatrix::from_row_slice(1, 8, &[3.0, 4.0, 5.0, 9.5, 12.0, 13.0, 2.0, 30.0]);
        assert!(
            replay(&path, &training)
                .ends_with("8 frames, 6 are training frames played again, up to 3 in a row.")
        );
        assert!(replay(&path.add_scalar(0.25), &training).starts_with("None"));
    }
}
