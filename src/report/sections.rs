//! The parts of the report that show the model at work on its own training frames.

use rayon::prelude::*;
use serde_json::json;

use super::kept::{Kept, addresses, data};
use crate::error::Result;
use crate::plot::Smoothing;
use crate::plot::axes::{Axes, Scale};
use crate::plot::canvas::{Area, Canvas, Ink, Pen};
use crate::plot::estimates::{STRIP, STRIP_SIDE};
use crate::plot::picture::spread;
use crate::sequence::count;
use crate::tasks::SampleOptions;

const WIDTH: f32 = 1000.0;
/// The frames in a chart of a series' channels, and in the chart of the evidence.
const CHARTED: usize = 200;
const SCORED: usize = 600;
/// The frames of a video that are played, and the pixels along their longer side.
const PLAYED: usize = 75;
const SIDE: usize = 224;

/// A caption, and under it what `draw` draws.
fn figure(caption: &str, draw: impl FnOnce(&mut Canvas) -> Result<()>) -> Result<String> {
    let mut canvas = Canvas::new(WIDTH);
    draw(&mut canvas)?;
    Ok(format!("<p>{caption}</p>\n{}", canvas.svg()?))
}

pub(super) fn spectrum(kept: &Kept) -> Result<String> {
    let caption =
        "A latent's strength is its variance or, with a Gaussian kernel, its variance over its cost.";
    figure(caption, |canvas| {
        let strengths = kept.model.summary().spectrum;
        let cell = canvas.row(200.0);
        let x = Scale::counting([0.4, strengths.len() as f64 + 0.6]);
        let mut y = Scale::around(strengths.iter().copied().chain([0.0]));
        y.low = 0.0;
        let axes = Axes::draw(canvas, cell, "strength of each latent", x, y);
        for (latent, strength) in (1u32..).zip(strengths).filter(|(_, strength)| strength.is_finite()) {
            let [left, top] = axes.at(f64::from(latent) - 0.35, strength);
            let [right, bottom] = axes.at(f64::from(latent) + 0.35, 0.0);
            let bar = Area { left, top, width: right - left, height: bottom - top };
            canvas.rectangle(bar, Pen::wash(Ink::Estimate, 0.85));
        }
        Ok(())
    })
}

pub(super) fn reconstructions(kept: &Kept) -> Result<String> {
    let Some(lens) = kept.lens(STRIP_SIDE) else {
        let (first, input) = kept.excerpt(CHARTED)?;
        let mut smoothing = Smoothing::default();
        smoothing.input(&input)?;
        // A model may follow frames that it sees so closely that there is no band to show.
        let hidden = input.len() * 6 / 10..input.len() * 7 / 10;
        let mut values = input.values().to_vec::<f64>();
        values[hidden.start * input.width()..hidden.end * input.width()].fill(f64::NAN);
        smoothing.estimate(&kept.model.smooth_with_std(&input.with_values(values)?)?)?;
        let caption = format!(
            "Training frames, smoothed by the model with {} hidden from frame {} on. \
             It learned from all of them, so expect more error on new ones.",
            count(hidden.len(), "frame"),
            first + hidden.start
        );
        return figure(&caption, |canvas| smoothing.draw(canvas, first));
    };
    let latents = kept.path().latents;
    let shown: Vec<_> = spread(latents.ncols(), STRIP).collect();
    let caption = "Training frames, and what their latents decode to. The model has seen them, so expect more error on new ones.";
    figure(caption, |canvas| {
        canvas.strip("frame", kept.pictures(lens, shown.iter().copied())?, &[], STRIP);
        canvas.strip("decoded", kept.decoded(lens, &latents.select_columns(&shown))?, &shown, STRIP);
        Ok(())
    })
}

pub(super) fn sample(kept: &Kept) -> Result<String> {
    let caption = "The sample is a new draw: it should move as the source does, but not in step with it.";
    let Some(lens) = kept.lens(SIDE) else {
        let (_, source) = kept.excerpt(CHARTED)?;
        let sample =
            kept.model.sample_with(&SampleOptions { frames: CHARTED, ..SampleOptions::default() })?;
        return figure(caption, |canvas| canvas.compare(&[("source", &source), ("sample", &sample.frames)]));
    };
    let mut pictures = Vec::new();
    let mut rate = None;
    kept.model.sample_in_pieces(
        &SampleOptions { frames: PLAYED, ..SampleOptions::default() },
        &mut |piece| {
            rate = piece.frames.source.frame_rate;
            pictures
                .par_extend((0..piece.frames.len()).into_par_iter().map(|t| lens.picture(&piece.frames, t)));
            kept.progress.check()
        },
    )?;
    let source = addresses(&kept.pictures(lens, kept.stretch(PLAYED))?)?;
    let sample = addresses(&pictures)?;
    let data =
        data("player-data", &json!({"rate": rate.unwrap_or(25.0), "source": source, "sample": sample}));
    Ok(format!(
        r#"<p>{caption}</p>
<div class="player">
<figure><img id="source-frame" alt="A frame of the source"><figcaption>source</figcaption></figure>
<figure><img id="sample-frame" alt="A frame of the sample"><figcaption>sample</figcaption></figure>
<button id="play">Play</button><input id="time" type="range" value="0" aria-label="Frame">
</div>
{data}"#
    ))
}

pub(super) fn evidence(kept: &Kept) -> Result<String> {
    let (first, frames) = kept.excerpt(SCORED)?;
    let evidence = kept.model.log_evidence_by_frame(&frames)?;
    let caption = "How well each frame of a stretch of the training data follows from those before it. \
                   A dip is a surprise; the first frames have little to go on.";
    figure(caption, |canvas| {
        canvas.lines("log p(frame | earlier frames), in nats", first, &[("evidence", &evidence)]);
        Ok(())
    })
}
