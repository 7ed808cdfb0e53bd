//! The figures show their data, at any size and whatever the values.

use framefold::nalgebra::DMatrix;
use framefold::plot::{Figure, check_output};
use framefold::{Error, Forecast, Sequence, Smoothed, scenes};

use crate::support::{NAMES, between, named_roll};

fn smoothing(input: &Sequence, mean: &Sequence, std: f64) -> framefold::Result<Figure> {
    let std = Sequence::new(vec![std; mean.values().len()], mean.shape()).ok();
    Figure::smoothing(input, &Smoothed { mean: mean.clone(), std, latents: None })
}

/// The least and greatest of one coordinate, in the last path that has these attributes.
fn reach(svg: &str, attributes: &str, coordinate: usize) -> [f64; 2] {
    let element = svg.lines().rfind(|line| line.starts_with("<path") && line.contains(attributes)).unwrap();
    let numbers = between(element, " d=\"M", "\"").split([' ', 'M']).skip(coordinate).step_by(2);
    numbers
        .map(|number| number.parse().unwrap())
        .fold([1e9, -1e9], |[low, high], x: f64| [x.min(low), x.max(high)])
}

#[test]
fn the_band_holds_nine_tenths_of_a_gaussian() {
    let input = Sequence::new(vec![-1.0, 1.0, -1.0], &[]).unwrap();
    let svg = smoothing(&input, &Sequence::new(vec![0.0; 3], &[]).unwrap(), 1.0).unwrap().svg().unwrap();
    let (band, input) = (reach(&svg, "opacity=\"0.2\"", 1), reach(&svg, "#8c929b", 1));
    assert!(((band[1] - band[0]) / (input[1] - input[0]) - 1.645).abs() < 0.005);
}

#[test]
fn a_forecast_follows_its_past() {
    let roll = named_roll(120, 1);
    let forecast = Forecast { mean: roll.slice(100..120), std: Sequence::new(vec![0.1; 60], &[3]).unwrap() };
    let svg = Figure::forecast(&roll.slice(0..100), &forecast).unwrap().svg().unwrap();
    assert!(reach(&svg, "#8c929b", 0)[1] < reach(&svg, "opacity=\"0.2\"", 0)[0]);
}

#[test]
fn one_alarm_among_a_million_frames_is_painted_where_it_is() {
    let mut scores = vec![0.0; 1_000_000];
    scores[750_000] = 9.0;
    let figure = Figure::scores(&scores, 3.0);
    assert!(figure.svg().unwrap().len() < 100_000);
    let image = image::load_from_memory(&figure.png().unwrap()).unwrap().into_rgb8();
    let inked = |&x: &u32| image.get_pixel(x, image.height() / 2).0[0] < 100;
    let peak: Vec<_> = (image.width() / 10..image.width()).filter(inked).collect();
    assert!(!peak.is_empty());
    assert!(peak.iter().all(|&x| (f64::from(x) / f64::from(image.width()) - 0.75).abs() < 0.01), "{peak:?}");
}

#[test]
fn names_stay_text() {
    let roll = named_roll(50, 1);
    let svg = smoothing(&roll, &roll, 0.1).unwrap().svg().unwrap();
    assert!(NAMES.iter().all(|name| !svg.contains(name)));
    assert!(svg.contains("&lt;/script&gt;&lt;b id=stray&gt;") && svg.contains("θ ω"));
}

#[test]
fn a_wide_series_says_what_is_left_out() {
    let wide = Sequence::new((0..2000).map(f64::from).collect::<Vec<_>>(), &[100]).unwrap();
    let svg = smoothing(&wide, &wide, 1.0).unwrap().svg().unwrap();
    assert!(svg.contains("the first 64 of 100 channels") && svg.contains(">channel 63<"));
}

#[test]
fn a_video_is_shown_in_strips() {
    let cube = scenes::cube(40, 16, 1).frames;
    let svg = smoothing(&scenes::with_noise(&cube, 20.0, 2), &cube, 5.0).unwrap().svg().unwrap();
    assert_eq!(svg.matches("<image").count(), 18);
}

#[test]
fn odd_values_still_draw() {
    let cases: [&[f64]; 6] = [
        &[],
        &[1.0],
        &[f64::NAN; 4],
        &[5.0; 4],
        &[-f64::MAX, 1e300, f64::INFINITY],
        &[1e-310, 0.0, f64::NAN],
    ];
    for values in cases {
        let [series, video] = [&[][..], &[1, 1]].map(|shape| Sequence::new(values.to_vec(), shape).unwrap());
        let figures = [
            Figure::scores(values, 3.0),
            Figure::lines("", &[("", values)]),
            Figure::latents(&[DMatrix::from_column_slice(values.len(), 1, values)]).unwrap(),
            smoothing(&series, &series, 0.0).unwrap(),
            smoothing(&video, &video, 0.0).unwrap(),
            Figure::forecast(&series, &Forecast { mean: series.clone(), std: series.clone() }).unwrap(),
        ];
        for figure in figures {
            let svg = figure.svg().unwrap();
            let mut drawn = svg.lines().filter(|line| !line.starts_with("<image"));
            assert!(drawn.all(|line| !line.contains("NaN") && !line.contains("inf")), "{values:?}");
            assert!(figure.png().unwrap().starts_with(b"\x89PNG"));
        }
    }
}

#[test]
fn an_estimate_of_something_else_is_refused() {
    let roll = named_roll(50, 1);
    assert!(matches!(smoothing(&roll, &roll.slice(0..49), 1.0), Err(Error::Data(_))));
    assert!(matches!(smoothing(&roll, &scenes::cube(50, 4, 1).frames, 1.0), Err(Error::Data(_))));
}

#[test]
fn the_extension_chooses_the_format() {
    let (folder, figure) = (tempfile::tempdir().unwrap(), Figure::scores(&[1.0, 4.0], 3.0));
    for (name, start) in [("a.PNG", &b"\x89PNG"[..]), ("a.svg", b"<svg")] {
        figure.save(folder.path().join(name)).unwrap();
        assert!(std::fs::read(folder.path().join(name)).unwrap().starts_with(start));
    }
    assert!(matches!(figure.save(folder.path().join("a.csv")), Err(Error::Usage(_))));
    assert!(check_output(folder.path().join("absent/a.png")).is_err());
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}
