//! The models that the tests share.

use std::sync::LazyLock;

use framefold::{Model, Sequence, Settings, scenes};

/// Names that would be markup if they were written as they are.
pub const NAMES: [&str; 3] = ["</script><b id=stray>", "<!-- a & \"b\"", "θ\u{7}ω"];

pub fn named_roll(steps: usize, seed: u64) -> Sequence {
    let mut roll = scenes::roll(steps, seed).frames;
    roll.source.channels = Some(NAMES.map(String::from).into());
    roll
}

pub fn fit(frames: Sequence, settings: Settings) -> Model {
    Model::fit(&[frames], &settings).unwrap()
}

pub static SERIES: LazyLock<Model> = LazyLock::new(|| fit(named_roll(400, 1), Settings::default()));
pub static VIDEO: LazyLock<Model> =
    LazyLock::new(|| fit(scenes::flag(150, 24, 15.0, 1).frames, Settings::default()));

/// What stands between the first `start` and the next `end`.
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text.split_once(start).unwrap_or_else(|| panic!("no {start}")).1;
    rest.split_once(end).unwrap_or_else(|| panic!("no {end} after {start}")).0
}
