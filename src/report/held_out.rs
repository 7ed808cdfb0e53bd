//! The parts of the report that come from frames that were held out.

use serde_json::json;

use super::html::{data, paragraph, table};
use super::kept::{Kept, addresses};
use super::viewer::{timed, viewer, wrapped};
use crate::error::Result;
use crate::gaussian::BAND;
use crate::model::describe::UNJUDGED;
use crate::model::origin::Origin;
use crate::model::verdict::{Exhibit, rounded};
use crate::model::{Candidate, Errors, Finding, Model, Summary};
use crate::plot::bitmap::Picture;
use crate::plot::picture::spread;
use crate::sequence::channel_name;

/// The training frames that are shown of a model with no held-out ones, and their longer side.
const FRAMES: usize = 4;
const SIDE: usize = 224;

pub(super) fn verdict(summary: &Summary) -> String {
    let Some(verdict) = &summary.verdict else { return format!(r#"<p class="verdict">{UNJUDGED}</p>"#) };
    let tone = match verdict.finding {
        Finding::Learned => "good",
        Finding::Nothing => "bad",
        Finding::Partly | Finding::NoBetter | Finding::Unsure => "",
    };
    let grounds =
        table(&[], verdict.grounds(summary.settings.tiles).map(|(label, text)| vec![label.into(), text]));
    format!("<p class=\"verdict {tone}\">{verdict}</p>\n{grounds}")
}

/// For each of some frames, its time and two pictures with these `names`.
fn pairs(names: [&str; 2], frames: Vec<(serde_json::Value, [Picture; 2])>) -> Result<String> {
    let pair =
        |(time, pictures): (_, [Picture; 2])| Ok(json!({"time": time, "pictures": addresses(&pictures)?}));
    let frames = frames.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
    Ok(format!(
        r#"<div class="pairs">{}</div>"#,
        data("pairs-data", &json!({"names": names, "frames": frames}))
    ))
}

pub(super) fn predictions(model: &Model, kept: Option<&Kept>) -> Result<String> {
    let caption = "A model with the same settings learned from most of the frames, and predicted each of these others \
                   from the frames before it.";
    match model.fitted.record.judgement.as_ref().map(|judgement| &judgement.exhibit) {
        Some(Exhibit::Series { origin, width, values: [seen, mean, std] }) => {
            let edge =
                |side: f64| mean.iter().zip(std).map(|(mean, std)| mean + side * std).collect::<Vec<_>>();
            let [low, high] = [-BAND, BAND].map(edge);
            let seen = &wrapped(model, seen, *width);
            let lines = [
                ("low", "90% band", &low[..]),
                ("high", "", &high),
                ("input", "held out", seen),
                ("estimate", "predicted", mean),
            ];
            let stretches = vec![timed(origin, 0..seen.len() / width)];
            Ok(paragraph(caption) + &viewer("held-out-data", model, stretches, *width, &lines))
        }
        Some(Exhibit::Video { shape: [height, width], frames }) => {
            let picture = |pixels: &Vec<u8>| Picture {
                height: *height,
                width: *width,
                pixels: pixels.as_chunks().0.to_vec(),
            };
            let pair =
                |(origin, both): &(Origin, [Vec<u8>; 2])| (timed(origin, 0..1), both.each_ref().map(picture));
            Ok(paragraph(caption) + &pairs(["held out", "predicted"], frames.iter().map(pair).collect())?)
        }
        None => {
            let Some((kept, lens)) = kept.and_then(|kept| Some((kept, kept.lens(SIDE)?))) else {
                return Ok(paragraph("No frames were held out."));
            };
            let latents = kept.path().latents;
            let shown: Vec<_> = spread(latents.ncols(), FRAMES).collect();
            let both = kept
                .pictures(lens, shown.iter().copied())?
                .into_iter()
                .zip(kept.decoded(lens, &latents.select_columns(&shown))?);
            let frames =
                shown.iter().zip(both).map(|(&frame, both)| (kept.timed(frame..frame + 1), both.into()));
            let caption = "No frames were held out. These are training frames, which would come back well even from \
                           a model that had learned nothing.";
            Ok(paragraph(caption) + &pairs(["training frame", "decoded"], frames.collect())?)
        }
    }
}

/// Each channel of a series, with its errors and its noise.
pub(super) fn channels(summary: &Summary) -> Option<String> {
    let verdict = summary.verdict.as_ref().filter(|_| summary.shape.len() < 2)?;
    let noise = summary.parameters.as_ref().map_or(&[][..], |parameters| &parameters.noise);
    let row = |errors: &Errors| {
        vec![
            channel_name(summary.channels.as_deref(), errors.channel),
            rounded(errors.model),
            rounded(errors.plain()),
            format!("{:.0}%", 100.0 * errors.coverage),
            noise.get(errors.channel).copied().map(rounded).unwrap_or_default(),
        ]
    };
    let caption = "Mean absolute errors one frame ahead, and the standard deviation of the sensor's noise, in each \
                   channel's own units. The plain method is the better of the last value and the usual one.";
    Some(
        paragraph(caption)
            + &table(
                &["channel", "error", "plain error", "in the band", "noise"],
                verdict.errors.iter().map(row),
            ),
    )
}

pub(super) fn candidates(summary: &Summary) -> String {
    let candidates = summary.verdict.as_ref().map_or(&[][..], |verdict| &verdict.candidates);
    let Some(best) = candidates.first() else { return paragraph("No other model was tried.") };
    let row = |Candidate { name, evidence, chosen }: &Candidate| {
        let mark = if *chosen { " (chosen)" } else { "" };
        vec![format!("{name}{mark}"), format!("{evidence:.2}"), format!("{:.2}", best.evidence - evidence)]
    };
    let caption = "The log evidence of the held-out frames under each, in nats a frame. Higher is better, but a model \
                   must also be clearly ahead of a simpler one, and forecast as well over many frames.";
    paragraph(caption) + &table(&["model", "evidence", "behind the best"], candidates.iter().map(row))
}
