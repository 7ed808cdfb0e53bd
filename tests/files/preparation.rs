//! Cropping, resizing and choosing channels.

use framefold::io::ReadOptions;
use framefold::{Depth, Preparation, Sequence};

use crate::support::*;

fn sized(size: &str) -> Preparation {
    Preparation { size: Some(size.parse().unwrap()), ..Default::default() }
}

#[test]
fn resizing_averages_over_areas() {
    let frame = Sequence::new(vec![0.0, 3.0, 6.0, 6.0, 9.0, 12.0], &[2, 3]).unwrap();
    assert_values(&sized("2x1").apply(&frame).unwrap(), &[4.0, 8.0]);
    assert_eq!(sized("6").apply(&frame).unwrap().shape(), [4, 6]);
    assert_refused(sized("999999x999999").apply(&frame), &["limit", "--size"]);
    assert_refused("0x4".parse::<framefold::Size>(), &["160x120"]);
}

#[test]
fn images_are_cropped_then_made_grey_and_only_once() {
    let preparation =
        Preparation { crop: Some("2x1+1+2".parse().unwrap()), gray: true, ..Default::default() };
    let once = preparation.apply(&ramp(2, &[4, 4, 3])).unwrap();
    // Green and blue are 20 and 40 above red, so the luma is 16.3 above it.
    assert_values(&once, &[60.0, 62.0, 64.0, 66.0]);
    assert_eq!(once.source.preparation, preparation);
    assert_values(&preparation.apply(&once).unwrap(), &values(&once));
    assert_values(&preparation.apply(&once.clone().with_source(Default::default())).unwrap(), &values(&once));
    assert_refused(preparation.apply(&ramp(1, &[2, 2])), &["2x1+1+2", "outside"]);
    assert_eq!(preparation.to_string(), "--crop 2x1+1+2 --gray");
    assert_refused(preparation.apply(&table("1,5\n2,3\n").unwrap()), &["for images"]);
}

#[test]
fn a_series_in_memory_is_prepared_as_its_file_is() {
    let text = "time,a,b,c\n0,1,-200,3\n1,4,5,6\n";
    let preparation =
        Preparation { columns: words(&["c", "b"]), missing: words(&["-200"]), ..Default::default() };
    let later = preparation.apply(&table(text).unwrap()).unwrap();
    assert_values(&later, &values(&noted_table(text, &prepared(preparation)).unwrap().0[0]));
    assert_eq!(as_csv(&later), "time,b,c\n0,NaN,3\n1,5,6\n");
}

#[test]
fn marked_pixels_remember_their_depth() {
    let marked =
        Preparation { missing: words(&["40"]), ..Default::default() }.apply(&ramp(1, &[1, 2])).unwrap();
    assert_values(&marked, &[NAN, 42.0]);
    assert_eq!(marked.pixel_depth(), Some(Depth::U8));
}

#[test]
fn input_takes_the_form_of_the_model() {
    let scratch = Scratch::new();
    let for_model = |shape: &[usize], preparation| ReadOptions {
        model_shape: Some(shape.to_vec()),
        ..prepared(preparation)
    };
    let colour =
        read_with(scratch.save("grey.gif", &ramp(2, &[1, 1])), &for_model(&[1, 1, 3], Default::default()));
    assert_values(&colour.unwrap()[0], &[40.0, 40.0, 40.0, 44.0, 44.0, 44.0]);
    let without_first = for_model(&[2], Preparation { exclude: words(&["0"]), ..Default::default() });
    for given in [vec![9.0, 1.0, 2.0], vec![1.0, 2.0]] {
        let path = scratch.save("series.npy", &Sequence::new(given.clone(), &[given.len()]).unwrap());
        assert_values(&read_with(path, &without_first).unwrap()[0], &[1.0, 2.0]);
    }
}
