//! Tells a breeze from a gale by the evidence p(Y) that a model of each gives to a clip.
//!
//! `cargo run --example compare_models` prints the totals, and draws each frame's share in evidence.png.

use framefold::plot::Figure;
use framefold::{Classifier, Result, Sequence, Settings, scenes};

fn main() -> Result<()> {
    // The flag looks the same in both winds. Only the frames that a wave takes to pass differ.
    let breeze = |frames, seed| scenes::flag(frames, 32, 24.0, seed).frames;
    let gale = |frames, seed| scenes::flag(frames, 32, 9.0, seed).frames;
    // Fitted together, the models share their account of appearance, so that motion decides.
    let examples = [("breeze".to_string(), breeze(400, 1)), ("gale".to_string(), gale(400, 2))];
    let classifier = Classifier::fit(&examples, &Settings::default())?;
    let (calm, stormy) = (&classifier.models()[0], &classifier.models()[1]);

    let unseen = [breeze(60, 3), gale(60, 4)];
    for (name, clip) in ["breeze", "gale"].iter().zip(&unseen) {
        let (first, second) = (calm.log_evidence(clip)?, stormy.log_evidence(clip)?);
        println!("an unseen {name}: log p(Y) is {first:.0} as a breeze and {second:.0} as a gale");
    }

    let both = Sequence::concat(&unseen)?;
    let (first, second) = (calm.log_evidence_by_frame(&both)?, stormy.log_evidence_by_frame(&both)?);
    let odds: Vec<f64> = first.iter().zip(&second).map(|(breeze, gale)| gale - breeze).collect();
    let title = "each frame's log odds for a gale, as a breeze turns into one at frame 60";
    Figure::lines(title, &[("log odds", &odds)]).save("evidence.png")?;
    println!("wrote evidence.png");
    Ok(())
}
