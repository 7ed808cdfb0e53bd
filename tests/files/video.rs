//! Video through ffmpeg, which also makes the inputs.

use framefold::io::{self, Position, ReadOptions, Writer};
use framefold::{Depth, Sequence, Source};

use crate::support::*;

const RAW: &str = "-f rawvideo -pix_fmt gray -s 32x16 -i ramp.raw";

fn with_ramp() -> (Scratch, Sequence) {
    let (scratch, clip) = (Scratch::new(), ramp(20, &[16, 32]));
    scratch.file("ramp.raw", clip.values().bytes());
    scratch.ffmpeg(&format!("{RAW} -crf 1 -pix_fmt yuv420p flat.mp4"));
    (scratch, clip)
}

#[track_caller]
fn assert_near(read: &Sequence, expected: &Sequence, tolerance: f64) {
    assert_eq!((read.len(), read.shape()), (expected.len(), expected.shape()));
    let worst = values(read).iter().zip(values(expected)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(worst <= tolerance, "off by {worst}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn grey_footage_is_grey_at_full_range_whatever_its_name() {
    let (scratch, clip) = with_ramp();
    let awkward = scratch.path("-my clip: é 100%d.mp4");
    std::fs::rename(scratch.path("flat.mp4"), &awkward).unwrap();
    assert_near(&io::read(&awkward).unwrap(), &clip, 2.0);
    let part = ReadOptions {
        start: Some(Position::Seconds(0.2)),
        end: Some(Position::Frame(9)),
        ..Default::default()
    };
    assert_near(&read_with(awkward.clone(), &part).unwrap()[0], &clip.slice(5..9), 2.0);
    let late = ReadOptions { start: Some(Position::Frame(20)), ..Default::default() };
    assert_refused(read_with(awkward, &late), &["--start"]);
    assert_near(&io::read(scratch.save("-o: 100%d.mkv", &clip)).unwrap(), &clip, 0.0);
}

#[test]
#[ignore = "needs ffmpeg"]
fn rotated_video_is_turned_upright() {
    let (scratch, clip) = with_ramp();
    if !scratch.try_ffmpeg("-display_rotation 90 -i flat.mp4 -c copy phone.mp4") {
        scratch.ffmpeg("-i flat.mp4 -c copy -metadata:s:v rotate=90 phone.mp4");
    }
    let flat = values(&clip);
    let turned =
        (0..flat.len()).map(|index| flat[index / 512 * 512 + index % 16 * 32 + 31 - index % 512 / 16]);
    let turned = Sequence::new(turned.collect::<Vec<_>>(), &[32, 16]).unwrap();
    assert_near(&io::read(scratch.path("phone.mp4")).unwrap(), &turned, 2.0);
}

#[test]
#[ignore = "needs ffmpeg"]
fn no_frame_is_invented_or_dropped() {
    let (scratch, clip) = with_ramp();
    scratch
        .ffmpeg(&format!("{RAW} -vf select='not(between(n,5,9))' -fps_mode passthrough -c:v ffv1 gap.mkv"));
    let kept = Sequence::concat(&[clip.slice(0..5), clip.slice(10..20)]).unwrap();
    assert_near(&io::read(scratch.path("gap.mkv")).unwrap(), &kept, 0.0);
    scratch.ffmpeg(&format!("{RAW} -f apng moving.png"));
    assert_near(&io::read(scratch.path("moving.png")).unwrap(), &clip, 0.0);
    scratch.ffmpeg(&format!("{RAW} -pix_fmt rgba -c:v png alpha.mov"));
    assert_near(&io::read(scratch.path("alpha.mov")).unwrap(), &clip, 0.0);
}

#[test]
#[ignore = "needs ffmpeg"]
fn mkv_is_lossless_at_any_depth_and_size() {
    let scratch = Scratch::new();
    for shape in [&[17, 31][..], &[17, 31, 3], &[1, 3, 3]] {
        let clip = ramp(4, shape);
        let deep = Sequence::new(
            values(&clip).iter().map(|&level| level as u16 * 7 + 1000).collect::<Vec<_>>(),
            shape,
        );
        for (clip, depth) in [(clip, Depth::U8), (deep.unwrap(), Depth::U16)] {
            let read = io::read(scratch.save("clip.mkv", &clip)).unwrap();
            assert_near(&read, &clip, 0.0);
            assert_eq!(read.values().depth(), depth);
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn browser_formats_keep_colour_and_frame_rate_and_pad_odd_sides() {
    let scratch = Scratch::new();
    for (name, height) in [("a.mp4", 15), ("a.webm", 15), ("a.mp4", 721), ("a.avi", 15)] {
        let flat = |height, width| {
            Sequence::new([200u8, 60, 30].repeat(3 * height * width), &[height, width, 3]).unwrap()
        };
        let source = Source { frame_rate: Some(30000.0 / 1001.0), ..Source::default() };
        let path = scratch.save(name, &flat(height, 31).with_source(source));
        assert_near(&io::read(&path).unwrap(), &flat(height + 1, 32), 3.0);
        assert_eq!(scratch.probe(name, "v", "stream=pix_fmt,r_frame_rate"), "yuv420p,30000/1001\n");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn sound_follows_the_frames_it_belongs_to() {
    let (scratch, _) = with_ramp();
    scratch.ffmpeg("-i flat.mp4 -f lavfi -i sine=d=0.6 -c:v copy talk.mp4");
    let talk = io::read(scratch.path("talk.mp4")).unwrap();
    let streams = |path: std::path::PathBuf| scratch.probe(path.to_str().unwrap(), "", "stream=codec_type");
    for name in ["out.mp4", "out.webm", "talk.mp4"] {
        assert_eq!(streams(scratch.save(name, &talk)), "video\naudio\n");
        assert_eq!(io::read(scratch.path(name)).unwrap().len(), 20);
    }
    scratch.save("late.mp4", &talk.slice(10..20));
    let sound: f64 = scratch.probe("late.mp4", "a", "stream=duration").trim().parse().unwrap();
    assert!((sound - 0.2).abs() < 0.06, "{sound}");
    assert_eq!(
        streams(scratch.save("new.mp4", &talk.clone().with_source(talk.source.for_new_frames()))),
        "video\n"
    );
    let mut silent = Writer::create(scratch.path("new.mp4")).unwrap().with_sound(false);
    silent.push(&talk).unwrap();
    silent.finish().unwrap();
    assert_eq!(streams(scratch.path("new.mp4")), "video\n");
    assert!(scratch.names().iter().all(|name| !name.starts_with('.')));
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_cut_video_is_never_passed_off_as_whole() {
    let scratch = Scratch::new();
    for name in ["a.mp4", "a.mkv", "a.avi"] {
        scratch.ffmpeg(&format!("-f lavfi -i testsrc2=s=96x64:d=4 -movflags +faststart {name}"));
        let bytes = std::fs::read(scratch.path(name)).unwrap();
        assert_eq!(io::read(scratch.path(name)).unwrap().len(), 100);
        let cut = scratch.file(name, &bytes[..bytes.len() * 6 / 10]);
        assert_refused(io::read(&cut), &[name, "cut short", "--end"]);
        let start = ReadOptions { end: Some(Position::Frame(10)), ..Default::default() };
        assert_eq!(read_with(cut, &start).unwrap()[0].len(), 10);
        assert_refused(io::read(scratch.file(name, &bytes[..300])), &[name]);
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_clip_too_large_for_memory_is_refused_at_its_first_frame() {
    let scratch = Scratch::new();
    scratch.ffmpeg("-f lavfi -i color=red:s=1920x1080:r=30 -frames:v 10 -preset ultrafast part.mp4");
    scratch.ffmpeg("-stream_loop 179 -i part.mp4 -c copy minute.mp4");
    assert_refused(io::read(scratch.path("minute.mp4")), &["minute.mp4", "11.2 GB", "limit", "--size"]);
}
