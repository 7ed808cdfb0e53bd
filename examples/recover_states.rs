//! Recovers the two hidden coordinates of the roll and of the cube from their frames alone.
//!
//! `cargo run --example recover_states [FOLDER]` draws each latent path. It also saves the frames,
//! the true states and the latents as arrays, from which the note in paper/ makes its figures.

use std::path::PathBuf;

use framefold::plot::Figure;
use framefold::{Error, Result, Sequence, Settings, embed, io, scenes};

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or("framefold-states".into()));
    std::fs::create_dir_all(&folder).map_err(Error::io(&folder))?;

    for (name, scene) in [("roll", scenes::roll(1500, 1)), ("cube", scenes::cube(2000, 64, 1))] {
        let file = |part: &str| folder.join(format!("{name}-{part}"));
        io::write(file("frames.npy"), &scene.frames)?;
        io::write(file("states.npy"), &Sequence::from_rows(&scene.states)?)?;

        for (method, paper) in [("published", true), ("tuned", false)] {
            let settings = Settings { dim: Some(2), paper, ..Settings::default() };
            let paths = embed(std::slice::from_ref(&scene.frames), &settings)?.latents;
            Figure::latents(&paths)?.save(file(&format!("{method}.png")))?;
            io::write(file(&format!("{method}.npy")), &Sequence::from_rows(&paths[0])?)?;
        }
    }
    println!("wrote pictures and arrays in {}", folder.display());
    Ok(())
}
