//! The report and the card, for every kind of model.

use base64::prelude::*;
use framefold::nalgebra::DMatrix;
use framefold::rand::prelude::*;
use framefold::{Model, Preparation, Sequence, Settings, scenes};
use serde_json::Value;

use crate::support::{NAMES, SERIES, VIDEO, between, fit, linear};

fn assert_complete(model: &Model) {
    let page = model.report().unwrap();
    for id in ["verdict", "settings", "latents", "spectrum", "reconstructions", "sample", "evidence"] {
        assert!(
            !between(&page, &format!("<section id=\"{id}\">"), "</section>").contains("Not shown"),
            "{id}"
        );
    }
    assert!(page.contains(&model.settings().to_string()) && page.len() < 4_000_000);
    assert_eq!(page.matches("://").count(), page.matches("xmlns=\"http://www.w3.org/2000/svg\"").count());
    assert!(NAMES.iter().all(|name| !page.contains(name)));
    let card = model.card().unwrap();
    assert!(card.contains("<svg") && !card.contains("<script") && card.len() < 150_000);
}

#[test]
fn a_series_and_a_video_get_every_part() {
    assert_complete(&SERIES);
    assert_complete(&VIDEO);
}

#[test]
fn so_do_one_latent_the_published_method_and_a_cropped_clip() {
    let wave = Sequence::new((0..200).map(|t| (f64::from(t) / 5.0).sin()).collect::<Vec<_>>(), &[]).unwrap();
    assert_complete(&fit(
        scenes::with_noise(&wave, 0.05, 1),
        Settings { dim: Some(1), ..Settings::default() },
    ));
    let cube = scenes::cube(120, 16, 1).frames;
    assert_complete(&fit(cube.clone(), Settings { paper: true, ..Settings::default() }));
    let crop = Some(framefold::Crop { left: 2, top: 2, width: 12, height: 10 });
    let cropped = Preparation { crop, ..Preparation::default() }.apply(&cube).unwrap();
    assert_complete(&fit(cropped, Settings::default()));
}

#[test]
fn a_tiled_model_shows_its_settings() {
    let model = fit(scenes::cube(40, 16, 1).frames, Settings { tiles: true, ..Settings::default() });
    for text in [model.report().unwrap(), model.card().unwrap()] {
        assert!(text.contains("--tiles") && !text.contains("<svg"));
    }
}

#[test]
fn the_explorer_shows_what_the_model_decodes() {
    let model = fit(scenes::cube(300, 24, 1).frames, Settings { dim: Some(2), ..Settings::default() });
    let page = model.report().unwrap();
    let data = data(&page, "explorer-data");
    for index in [20, 112, 200, 230] {
        let latent = DMatrix::from_fn(1, 2, |_, axis| data["points"][index][axis].as_f64().unwrap());
        let expected = model.decode(&latent).unwrap().frame::<u8>(0);
        let jpeg = BASE64_STANDARD.decode(data["frames"][index].as_str().unwrap().split_once(',').unwrap().1);
        let shown = image::load_from_memory(&jpeg.unwrap()).unwrap().into_luma8();
        let middle = |pixel: u32| (2 * pixel + 1) * shown.width() / 48;
        let error =
            |(i, &pixel): (u32, &u8)| shown.get_pixel(middle(i % 24), middle(i / 24)).0[0].abs_diff(pixel);
        assert!((0..).zip(&expected).map(error).all(|error| error < 8), "point {index}");
    }
}

fn data(page: &str, id: &str) -> Value {
    serde_json::from_str(between(page, &format!("id=\"{id}\">"), "</script>")).unwrap()
}

#[test]
fn random_bytes_are_said_and_shown_to_have_taught_nothing() {
    let mut bytes = vec![0u8; 120 * 16 * 16];
    StdRng::seed_from_u64(1).fill_bytes(&mut bytes);
    let page = fit(Sequence::new(bytes, &[16, 16]).unwrap(), Settings::default()).report().unwrap();
    assert!(between(&page, "<section", "</section>").contains("It learned nothing"));
    for pair in data(&page, "pairs-data")["frames"].as_array().unwrap() {
        let [seen, predicted] = [0, 1].map(|at| {
            let jpeg =
                BASE64_STANDARD.decode(pair["pictures"][at].as_str().unwrap().split_once(',').unwrap().1);
            image::load_from_memory(&jpeg.unwrap()).unwrap().into_luma8().into_raw()
        });
        let error: usize = seen.iter().zip(&predicted).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
        assert!(
            error > 40 * seen.len() && pair["time"]["times"][0].as_f64().unwrap() >= 96.0,
            "{}",
            pair["time"]
        );
    }
}

#[test]
fn the_kept_rows_of_a_long_recording_have_their_own_numbers() {
    let value = |row: f64| [(0.1 * row).sin() + (3e-4 * row).sin(), (0.1 * row).cos()];
    let rows: Vec<f64> = (0..40_000).flat_map(|row| value(row.into())).collect();
    let page =
        fit(scenes::with_noise(&Sequence::new(rows, &[2]).unwrap(), 0.01, 1), linear()).report().unwrap();
    let recording = data(&page, "recording-data");
    let stretches = recording["stretches"].as_array().unwrap();
    let rows: Vec<f64> =
        stretches.iter().flat_map(|own| own["times"].as_array().unwrap()).filter_map(Value::as_f64).collect();
    assert!(stretches.len() > 1 && rows[rows.len() - 1] > 25_000.0);
    let channel = &recording["lines"][0]["channels"][0];
    let [low, high] = ["low", "high"].map(|end| channel[end].as_f64().unwrap());
    let codes = BASE64_STANDARD.decode(channel["codes"].as_str().unwrap()).unwrap();
    assert_eq!(codes.len(), 2 * rows.len());
    let is_true = |(row, code): (&f64, &[u8; 2])| {
        (low + (high - low) * f64::from(u16::from_le_bytes(*code)) / 65_534.0 - value(*row)[0]).abs() < 0.06
    };
    assert!(rows.iter().zip(codes.as_chunks().0).filter(|&pair| !is_true(pair)).count() < 10);
}

#[test]
fn a_video_sample_says_how_much_of_it_is_replayed() {
    let page = VIDEO.report().unwrap();
    let said: usize = between(&page, "Of the sample's 75 frames, ", " are training frames").parse().unwrap();
    let source = scenes::flag(150, 24, 15.0, 1).frames;
    let sample =
        VIDEO.sample_with(&framefold::SampleOptions { frames: 75, ..Default::default() }).unwrap().frames;
    let is_replayed = |&t: &usize| (0..150).any(|own| source.frame::<u8>(own) == sample.frame::<u8>(t));
    assert!(said.abs_diff((0..75).filter(is_replayed).count()) <= 4, "{said}");
}
