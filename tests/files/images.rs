//! Folders of images, and GIF.

use framefold::io;
use framefold::{Depth, Sequence, Source};

use crate::support::*;

#[test]
fn img2_comes_before_img10() {
    let (scratch, clip) = (Scratch::new(), ramp(12, &[3, 5]));
    scratch.file("frames/.DS_Store", [0]);
    scratch.file("frames/._img1.png", [0]);
    scratch.file("frames/notes.txt", "shot at noon");
    for frame in 0..12 {
        scratch.save(&format!("frames/img{frame}.PNG"), &clip.slice(frame..frame + 1));
    }
    for name in ["frames", "frames/img*.PNG", "frames/img%d.PNG"] {
        let read = io::read(scratch.path(name)).unwrap();
        assert_eq!((read.shape(), values(&read)), (clip.shape(), values(&clip)), "{name}");
    }
    scratch.save("frames/img12.png", &ramp(1, &[4, 5]));
    assert_refused(io::read(scratch.path("frames")), &["img12.png", "5x4", "--size"]);
    scratch.file("frames/img12.png", "not a picture");
    assert_refused(io::read(scratch.path("frames")), &["img12.png is damaged"]);
}

#[test]
fn colour_that_starts_late_is_kept_and_alpha_is_dropped() {
    let scratch = Scratch::new();
    image::GrayImage::from_raw(1, 1, vec![7]).unwrap().save(scratch.path("1.png")).unwrap();
    image::RgbImage::from_raw(1, 1, vec![8; 3]).unwrap().save(scratch.path("2.png")).unwrap();
    assert_eq!(io::read(scratch.path("")).unwrap().shape(), [1, 1]);
    image::RgbaImage::from_raw(1, 1, vec![1, 2, 3, 128]).unwrap().save(scratch.path("3.png")).unwrap();
    assert_values(&io::read(scratch.path("")).unwrap(), &[7.0, 7.0, 7.0, 8.0, 8.0, 8.0, 1.0, 2.0, 3.0]);
}

#[test]
fn a_folder_is_replaced_only_if_it_holds_nothing_else() {
    let scratch = Scratch::new();
    scratch.save("frames", &ramp(5, &[2, 2]));
    assert_eq!(io::read(scratch.save("frames/", &ramp(3, &[2, 2]))).unwrap().len(), 3);
    scratch.file("frames/holiday.png", "precious");
    assert_refused(io::write(scratch.path("frames"), &ramp(1, &[2, 2])), &["holiday.png"]);
    assert_refused(io::write(scratch.path("one.png"), &ramp(2, &[2, 2])), &["one frame"]);
    assert_eq!(scratch.names(), ["frames"]);
}

#[test]
fn real_values_are_rounded_and_clipped_to_the_depth_they_came_from() {
    let scratch = Scratch::new();
    let written = |name, levels: &[f32], depth| {
        let frames = Sequence::new(levels.to_vec(), &[1, 4])
            .unwrap()
            .with_source(Source { depth, ..Source::default() });
        values(&io::read(scratch.save(name, &frames)).unwrap())
    };
    let levels = [-3.0, 1.5, 300.25, 70000.0];
    assert_eq!(written("a.png", &levels, Some(Depth::U8)), [0.0, 2.0, 255.0, 255.0]);
    assert_eq!(written("a.png", &levels, Some(Depth::U16)), [0.0, 2.0, 300.0, 65535.0]);
    assert_eq!(written("a.gif", &levels, Some(Depth::U16)), [0.0, 0.0, 1.0, 255.0]);
    assert_eq!(written("a.npy", &levels, Some(Depth::U8)), [-3.0, 1.5, 300.25, 70000.0]);
    assert_eq!(written("a.tif", &levels, None), [-3.0, 1.5, 300.25, 70000.0]);
    assert_eq!(written("a.png", &[0.0, 0.2, 1.0, f32::NAN], None), [0.0, 51.0, 255.0, 0.0]);
    assert_refused(io::write(scratch.path("a.gif"), &table("1,5\n2,3\n").unwrap()), &["2 channels", ".csv"]);
}

#[test]
fn a_gif_keeps_its_frame_rate_and_shows_damage() {
    let scratch = Scratch::new();
    let clip = ramp(30, &[6, 8, 3]).with_source(Source { frame_rate: Some(30.0), ..Source::default() });
    let read = io::read(scratch.save("clip.gif", &clip)).unwrap();
    assert_eq!((values(&read), read.source.frame_rate), (values(&clip), Some(30.0)));
    let bytes = std::fs::read(scratch.path("clip.gif")).unwrap();
    assert_refused(io::read(scratch.file("cut.gif", &bytes[..bytes.len() / 2])), &["cut.gif is damaged"]);
    let vast = [&bytes[..6], &[255; 4], &bytes[10..]].concat();
    assert_refused(io::read(scratch.file("vast.gif", vast)), &["65535x65535", "limit"]);
}
