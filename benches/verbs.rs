//! Times each verb of a model, on small and large inputs of each kind.
//!
//! Given a folder, it also writes the inputs there, so that `verbs.py` can time the other interfaces on them.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use framefold::nalgebra::DMatrix;
use framefold::prior::LinearPrior;
use framefold::rand::prelude::*;
use framefold::state_space::LinearObservation;
use framefold::{FALSE_ALARM_RATE, Model, Result, Sequence, Settings, inference, io, scenes, smooth};

/// The least seconds of up to nine runs, or of as many as start within a second and a half.
fn timed<T>(work: impl Fn() -> Result<T>) -> Result<f64> {
    let (first, mut least) = (Instant::now(), f64::INFINITY);
    for _ in (0..9).take_while(|_| first.elapsed().as_secs_f64() < 1.5) {
        let start = Instant::now();
        black_box(work()?);
        least = least.min(start.elapsed().as_secs_f64());
    }
    Ok(least)
}

/// Ten noisy channels that mix four smooth latents.
fn table(rows: usize) -> Result<Sequence> {
    let mut rng = StdRng::seed_from_u64(7);
    let sensor = LinearObservation::new(DMatrix::from_fn(10, 4, |_, _| rng.random_range(-1.0..1.0)), 0.01);
    Ok(inference::simulate(&LinearPrior::third_order(4, 1.0)?, &sensor, rows, &mut rng)?.1)
}

fn inputs() -> Result<Vec<(String, Sequence)>> {
    let mut inputs = Vec::new();
    for (frames, side, rows) in [(300, 40, 500), (3000, 96, 200_000)] {
        let cube = scenes::cube(frames, side, 7).frames;
        let deep: Vec<u16> = cube.values().to_vec::<u16>().into_iter().map(|value| value * 200).collect();
        let kinds = [
            ("8-bit", cube.clone()),
            ("16-bit", Sequence::new(deep, cube.shape())?),
            ("float", scenes::with_noise(&cube, 5.0, 7)),
            ("colour", scenes::flag(frames / 3, side, 23.0, 7).frames),
            ("table", table(rows)?),
        ];
        for (kind, frames) in kinds {
            let sides: Vec<String> =
                [frames.len()].iter().chain(frames.shape()).map(usize::to_string).collect();
            inputs.push((format!("{kind} {}", sides.join("x")), frames));
        }
    }
    Ok(inputs)
}

fn main() -> Result<()> {
    let folder = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).map(PathBuf::from);
    let settings = Settings::default();
    for (name, frames) in inputs()? {
        folder.iter().try_for_each(|folder| io::write(folder.join(format!("{name}.npy")), &frames))?;
        let fit = || Model::fit(std::slice::from_ref(&frames), &settings);
        let (model, short) = (fit()?, frames.slice(0..50));
        let latents = model.embed(&frames)?;
        let times = [
            ("fit", timed(fit)?),
            ("embed", timed(|| model.embed(&frames))?),
            ("decode", timed(|| model.decode(&latents))?),
            ("sample", timed(|| model.sample(frames.len(), &mut StdRng::seed_from_u64(0)))?),
            ("smooth", timed(|| model.smooth(&frames))?),
            ("smooth alone", timed(|| smooth(&frames, &settings, false))?),
            ("filter", timed(|| model.filter(&frames))?),
            ("forecast", timed(|| model.forecast(&short, 100))?),
            ("score", timed(|| model.log_evidence(&frames))?),
            ("detect", timed(|| model.detect(&frames, FALSE_ALARM_RATE))?),
        ];
        times.into_iter().for_each(|(verb, seconds)| println!("{name}\t{verb}\t{seconds:.6}"));
    }
    Ok(())
}
