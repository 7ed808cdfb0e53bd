//! The models that the tests share.

use std::sync::LazyLock;

use framefold::{DynamicsKind, KernelKind, Model, Sequence, Settings, io, scenes};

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

/// Settings that are quick to fit.
pub fn linear() -> Settings {
    Settings {
        dim: Some(2),
        kernel: Some(KernelKind::Linear),
        dynamics: Some(DynamicsKind::Linear),
        ..Settings::default()
    }
}

pub fn plant_channel(index: usize) -> String {
    format!("plant.building_seven.air_handling_unit_{index}.pressure_in_pascals")
}

/// Two files of 70 hourly pressures. The first skips 100 hours, and its second channel is empty for 60.
pub static PLANT: LazyLock<Model> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let jitter = scenes::with_noise(&Sequence::new(vec![0.0; 500 * 70], &[70]).unwrap(), 0.2, 1);
    let row = |hour: usize| {
        let cell = |(channel, noise): (usize, f64)| match (channel, hour) {
            (1, 110..170) => ",".into(),
            _ => format!(",{:.2}", 101_325.0 + 4.0 * (0.3 * hour as f64 + channel as f64).sin() + noise),
        };
        let cells: String = jitter.frame(hour).into_iter().enumerate().map(cell).collect();
        format!("2024-03-{:02} {:02}:00{cells}\n", 1 + hour / 24, hour % 24)
    };
    let file = |name: &str, rows: String| {
        let header = (0..70).map(plant_channel).collect::<Vec<_>>().join(",");
        std::fs::write(folder.path().join(name), format!("time,{header}\n{rows}")).unwrap();
        io::read(folder.path().join(name)).unwrap()
    };
    let north = file("north.csv", (0..200).chain(300..500).map(row).collect());
    Model::fit(&[north, file("south.csv", (0..100).map(row).collect())], &linear()).unwrap()
});

/// What stands between the first `start` and the next `end`.
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text.split_once(start).unwrap_or_else(|| panic!("no {start}")).1;
    rest.split_once(end).unwrap_or_else(|| panic!("no {end} after {start}")).0
}
