//! Learns the Lorenz system from noisy readings, with no options.
//!
//! `cargo run --release --example attractor [FOLDER]` draws the readings, their smoothed path and a long sample.

use std::path::PathBuf;

use framefold::plot::Figure;
use framefold::rand::prelude::*;
use framefold::{Error, Model, Result, Settings, scenes};

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or("framefold-attractor".into()));
    std::fs::create_dir_all(&folder).map_err(Error::io(&folder))?;

    let truth = scenes::lorenz(3000, 1);
    let noisy = scenes::with_noise(&truth, 1.0, 2);
    let model = Model::fit(std::slice::from_ref(&noisy), &Settings::default())?;
    let smoothed = model.smooth(&noisy)?.mean;
    let sample = model.sample(10_000, &mut StdRng::seed_from_u64(3))?;
    println!("{}\nthe error falls from 1 to {:.2}", model.summary(), scenes::error(&smoothed, &truth));

    for (name, frames) in [("noisy", noisy), ("smoothed", smoothed), ("sample", sample)] {
        Figure::latents(&[frames.to_rows().select_columns(&[0, 2])])?
            .save(folder.join(format!("{name}.png")))?;
    }
    println!("wrote pictures in {}", folder.display());
    Ok(())
}
