//! Series for the page's script to chart, at any zoom and any width.

use std::ops::Range;

use base64::prelude::*;
use serde_json::{Value, json};

use super::html::{data, paragraph};
use crate::model::Model;
use crate::model::origin::Origin;
use crate::plot::axes::extent;
use crate::sequence::channel_name;

/// The most values of one viewer. Each takes under three bytes of the page.
const MOST_VALUES: usize = 2_000_000;
/// Of 16 bits, the code for a missing value. The others span a channel's range.
const MISSING: u16 = u16::MAX;

/// The channels that a page can hold of so many `frames` that have this `width`.
pub(super) fn affordable(width: usize, frames: usize) -> usize {
    width.min(MOST_VALUES / frames.max(1)).max(1)
}

/// Each of the first so many `shown` channels of `values`, as its range and a code for each frame.
pub(super) fn packed(values: &[f64], width: usize, shown: usize) -> Value {
    let pack = |channel: usize| {
        let own = values[channel..].iter().step_by(width).copied();
        let [low, high] = extent(own.clone());
        let code = |value: f64| match (value - low) / (high - low) {
            share @ 0.0..=1.0 => (share * f64::from(MISSING - 1)).round() as u16,
            _ => MISSING,
        };
        let codes: Vec<u8> = own.flat_map(|value| code(value).to_le_bytes()).collect();
        json!({"low": low, "high": high, "codes": BASE64_STANDARD.encode(codes)})
    };
    (0..shown).map(pack).collect()
}

/// Frames of this `width` with their angles in range again, which a model keeps unwrapped.
pub(super) fn wrapped(model: &Model, values: &[f64], width: usize) -> Vec<f64> {
    let wrap =
        |(at, &value): (usize, &f64)| match model.whole().ok().and_then(|whole| whole.angle(at % width)) {
            Some([least, turn]) => least + (value - least).rem_euclid(turn),
            None => value,
        };
    values.iter().enumerate().map(wrap).collect()
}

pub(super) fn names(model: &Model, shown: usize) -> Vec<String> {
    (0..shown).map(|index| channel_name(model.channels(), index)).collect()
}

/// Some `frames` from their `origin`, as the script labels them.
pub(super) fn timed(origin: &Origin, frames: Range<usize>) -> Value {
    let times: Vec<f64> = frames.map(|frame| origin.time(frame)).collect();
    json!({"name": origin.name, "reckoning": origin.reckoning, "times": times})
}

/// Charts of some `lines`. Each has a class of the style sheet, a name, and its frames of this `width`,
/// which make up these `stretches` in turn. The classes `low` and `high` bound a band.
pub(super) fn viewer(
    id: &str,
    model: &Model,
    stretches: Vec<Value>,
    width: usize,
    lines: &[(&str, &str, &[f64])],
) -> String {
    let shown = affordable(width, lines.iter().map(|line| line.2.len() / width).sum());
    let line = |&(role, name, values): &(&str, &str, &[f64])| json!({"role": role, "name": name, "channels": packed(values, width, shown)});
    let lines: Vec<Value> = lines.iter().map(line).collect();
    let data = data(id, &json!({"names": names(model, shown), "stretches": stretches, "lines": lines}));
    let all: usize = model.shape().iter().product();
    let remark =
        (shown < all).then(|| paragraph(&format!("The page holds the first {shown} of the {all} channels.")));
    format!(
        r#"{}<div class="viewer"><template><svg viewBox="0 0 1000 100" preserveAspectRatio="none" role="img"><path/></svg></template>{data}</div>"#,
        remark.unwrap_or_default()
    )
}
