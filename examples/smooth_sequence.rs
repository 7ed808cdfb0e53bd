//! Learns a series and a video from clean frames, then removes heavy noise from unseen ones.
//!
//! `cargo run --example smooth_sequence` writes smoothed-roll.png and smoothed-cube.png.

use framefold::plot::Figure;
use framefold::{Model, Result, Sequence, Settings, scenes};

fn main() -> Result<()> {
    smooth("roll", scenes::roll(1500, 1).frames, &scenes::roll(150, 2).frames, 0.5)?;
    smooth("cube", scenes::cube(1500, 48, 1).frames, &scenes::cube(150, 48, 2).frames, 60.0)
}

fn smooth(name: &str, training: Sequence, truth: &Sequence, noise: f64) -> Result<()> {
    let model = Model::fit(&[training], &Settings::default())?;
    let noisy = scenes::with_noise(truth, noise, 3);
    let smoothed = model.smooth_with_std(&noisy)?;

    let file = format!("smoothed-{name}.png");
    Figure::smoothing(&noisy, &smoothed)?.save(&file)?;
    let (before, after) = (scenes::error(&noisy, truth), scenes::error(&smoothed.mean, truth));
    println!("{name}: the error fell from {before:.2} to {after:.2}; wrote {file}");
    Ok(())
}
