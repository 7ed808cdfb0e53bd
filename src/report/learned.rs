//! The parts of the report that show what a model learned from, and what it learned.

use super::html::{paragraph, table};
use super::kept::Kept;
use super::viewer::{affordable, viewer};
use crate::error::Result;
use crate::model::verdict::rounded;
use crate::model::{Component, Mode, Summary};
use crate::sequence::channel_name;

/// The latents whose strength is shown.
const STRONGEST: usize = 12;

/// All the frames of a series that the model keeps.
pub(super) fn recording(kept: &Kept, summary: &Summary) -> Result<String> {
    let shown = affordable(kept.examples.width(), summary.frames_kept);
    let each = kept.whole.timeline.sequences().map(|frames| kept.seen(frames, shown));
    let values = each.collect::<Result<Vec<_>>>()?.concat();
    let stretches = kept.whole.timeline.sequences().map(|frames| kept.timed(frames)).collect();
    let caption = format!(
        "The {} frames that the model keeps. A break is a value that was missing, or was set aside as a fault.",
        summary.frames_kept
    );
    Ok(paragraph(&caption)
        + &viewer("recording-data", &kept.model, stretches, shown, &[("estimate", "input", &values)]))
}

/// The periods and time constants of a series' dynamics, if they have any.
pub(super) fn rhythms(summary: &Summary) -> Option<String> {
    let parameters = summary.parameters.as_ref()?;
    let spelled = |time: Option<f64>| time.map(|time| parameters.duration(time)).unwrap_or_default();
    let chain = |own: &Component| {
        let kind = match (own.season, own.period) {
            (Some(season), Some(period)) if period < 0.75 * season => {
                format!("harmonic of {}", parameters.duration(season))
            }
            (Some(_), _) => "season".into(),
            (None, Some(_)) => "cycle".into(),
            (None, None) => "wandering".into(),
        };
        let clarity = |channel: &usize| {
            Some(own.deviations[*channel] / parameters.noise[*channel])
                .filter(|ratio| ratio.is_finite())
                .unwrap_or(0.0)
        };
        let channel = (0..own.deviations.len()).max_by(|a, b| clarity(a).total_cmp(&clarity(b)))?;
        let size = own.deviations[channel];
        let size = format!("{} in {}", rounded(size), channel_name(summary.channels.as_deref(), channel));
        Some(vec![kind, spelled(own.period), spelled(Some(own.time_constant)), size])
    };
    let mode = |(index, own): (usize, &Mode)| {
        vec![(index + 1).to_string(), spelled(own.period), spelled(own.time_constant)]
    };
    let caption = "A part with a period oscillates, and its time constant is how long it remembers.";
    let rows = match (&parameters.components[..], &parameters.modes[..]) {
        ([], []) => return None,
        ([], modes) => table(&["mode", "period", "time constant"], modes.iter().enumerate().map(mode)),
        (chains, _) => {
            table(&["chain", "period", "time constant", "deviation"], chains.iter().filter_map(chain))
        }
    };
    Some(paragraph(caption) + &rows)
}

pub(super) fn spectrum(summary: &Summary) -> String {
    let strengths = &summary.spectrum[..summary.spectrum.len().min(STRONGEST)];
    let most = strengths.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bar = |(index, &strength): (usize, &f64)| {
        format!(
            r#"<span>z{}</span><progress value="{}"></progress><span>{}</span>"#,
            index + 1,
            strength / most,
            rounded(strength)
        )
    };
    let caption = format!(
        "The strength of {} of the {} latents: its variance or, with a Gaussian kernel, its variance over its cost.",
        if strengths.len() < summary.spectrum.len() {
            format!("the first {STRONGEST}")
        } else {
            "each".into()
        },
        summary.spectrum.len()
    );
    format!(
        r#"{}<div class="bars">{}</div>"#,
        paragraph(&caption),
        strengths.iter().enumerate().map(bar).collect::<String>()
    )
}
