//! The report and the card, for every kind of model.

use base64::prelude::*;
use framefold::nalgebra::DMatrix;
use framefold::{Model, Preparation, Sequence, Settings, scenes};
use serde_json::Value;

use crate::support::{NAMES, SERIES, VIDEO, between, fit};

fn assert_complete(model: &Model) {
    let page = model.report().unwrap();
    for id in ["settings", "latents", "spectrum", "reconstructions", "sample", "evidence"] {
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
    let data: Value = serde_json::from_str(between(&page, "id=\"explorer-data\">", "</script>")).unwrap();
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
