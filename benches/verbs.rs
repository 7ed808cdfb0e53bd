//! Each verb of a model, on each kind of input.

use std::time::Duration;

use criterion::Criterion;
use framefold::{FALSE_ALARM_RATE, Model, SampleOptions, Sequence, Settings, scenes, smooth};

fn verbs(criterion: &mut Criterion) {
    let cube = scenes::cube(1000, 64, 1).frames;
    let deep: Vec<u16> = cube.values().to_vec::<u16>().into_iter().map(|value| value * 200).collect();
    let inputs = [
        ("8-bit", cube.clone()),
        ("16-bit", Sequence::new(deep, cube.shape()).unwrap()),
        ("float", scenes::with_noise(&cube, 5.0, 1)),
        ("colour", scenes::flag(300, 96, 15.0, 1).frames),
        ("series", scenes::with_noise(&scenes::roll(10_000, 1).frames, 0.05, 1)),
    ];
    for (name, frames) in inputs {
        let (mut group, settings) = (criterion.benchmark_group(name), Settings::default());
        let fit = || Model::fit(std::slice::from_ref(&frames), &settings).unwrap();
        let (model, sample) = (fit(), SampleOptions { frames: frames.len(), ..SampleOptions::default() });
        let (bytes, short) = (model.to_bytes().unwrap(), frames.slice(0..50));
        group.bench_function("fit", |bench| bench.iter(fit));
        group.bench_function("embed", |bench| bench.iter(|| model.embed(&frames).unwrap()));
        group.bench_function("sample", |bench| bench.iter(|| model.sample_with(&sample).unwrap()));
        group.bench_function("smooth", |bench| bench.iter(|| model.smooth(&frames).unwrap()));
        group.bench_function("smooth with no model", |bench| {
            bench.iter(|| smooth(&frames, &settings, false).unwrap())
        });
        group.bench_function("filter", |bench| bench.iter(|| model.filter(&frames).unwrap()));
        group.bench_function("score", |bench| bench.iter(|| model.log_evidence(&frames).unwrap()));
        group.bench_function("detect", |bench| {
            bench.iter(|| model.detect(&frames, FALSE_ALARM_RATE).unwrap())
        });
        group.bench_function("forecast 100", |bench| bench.iter(|| model.forecast(&short, 100).unwrap()));
        group.bench_function("load and score 50", |bench| {
            bench.iter(|| Model::from_bytes(bytes.clone()).unwrap().log_evidence(&short).unwrap())
        });
    }
}

fn main() {
    let quick = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(100));
    let mut criterion = quick.measurement_time(Duration::from_millis(500)).configure_from_args();
    verbs(&mut criterion);
}
