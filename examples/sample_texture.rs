//! Learns two flags from a short hand-held clip, and draws a steady new clip that loops.
//!
//! `cargo run --example sample_texture` writes texture.gif, with the source on the left and the
//! sample on the right, and texture.png, with some frames of each.

use framefold::plot::Figure;
use framefold::{Model, Result, SampleOptions, Sequence, Settings, io, scenes};

const HEIGHT: usize = 128;
const FRAMES: usize = 48;

fn main() -> Result<()> {
    let clip = scenes::summit(200, HEIGHT, 0.025, 1).frames;
    let model = Model::fit_for_sampling(std::slice::from_ref(&clip), &Settings::default())?;
    let options = SampleOptions { frames: FRAMES, looped: true, ..SampleOptions::default() };
    let (source, sample) = (clip.slice(0..FRAMES), model.sample_with(&options)?.frames);

    Figure::sequences(&[("source", &source), ("sample", &sample)])?.save("texture.png")?;
    io::write("texture.gif", &side_by_side(&source, &sample)?)?;
    println!("{}\n\nwrote texture.gif and texture.png", model.summary());
    Ok(())
}

/// Two 8-bit colour clips as one: each row of pixels on the left runs on into the same row on the right.
fn side_by_side(left: &Sequence, right: &Sequence) -> Result<Sequence> {
    let width = left.shape()[1];
    let [lefts, rights] = [left, right].map(|clip| clip.values().bytes().chunks(3 * width));
    let pixels: Vec<u8> = lefts.zip(rights).flat_map(|(left, right)| [left, right].concat()).collect();
    Ok(Sequence::new(pixels, &[HEIGHT, 2 * width, 3])?.with_source(left.source.clone()))
}
