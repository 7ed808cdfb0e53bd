//! A video keeps its time, sound, colour and shape.

use framefold::io::{self, ReadOptions};

use crate::support::*;

/// A clip of 8 s whose brightness tells its time: 30 frames a second for 2 s, and then 5.
const VARIABLE: &str = "-f lavfi -i color=s=32x32:r=30:d=8,format=gray,geq=lum=10+N,select='lt(t,2)+not(mod(n,6))' \
                        -f lavfi -i sine=d=8 -fps_mode passthrough -crf 1 -pix_fmt yuv420p";

fn times(scratch: &Scratch, name: &str) -> Vec<f64> {
    let text = scratch.probe(name, "v", "packet=pts_time");
    let mut times: Vec<f64> = text.split([',', '\n']).filter_map(|time| time.parse().ok()).collect();
    times.sort_by(f64::total_cmp);
    times.iter().map(|time| time - times[0]).collect()
}

#[track_caller]
fn assert_same_times(ours: &[f64], theirs: &[f64]) {
    let near = ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 0.006);
    assert!(ours.len() == theirs.len() && near, "{ours:?} are not {theirs:?}");
}

fn from(start: &str) -> ReadOptions {
    ReadOptions { start: Some(start.parse().unwrap()), ..ReadOptions::default() }
}

#[test]
#[ignore = "needs ffmpeg"]
fn frames_keep_their_stamps_and_absent_ones_are_gaps() {
    let scratch = Scratch::new();
    scratch.ffmpeg(&format!("{VARIABLE} in.mp4"));
    for job in [
        "smooth in.mp4 -o a.mp4",
        "convert in.mp4 -o a.mkv",
        "convert in.mp4 -o a.webm",
        "convert in.mp4 -o a.gif",
    ] {
        scratch.succeeds(job);
        assert_same_times(&times(&scratch, job.rsplit(' ').next().unwrap()), &times(&scratch, "in.mp4"));
    }
    let length: f64 = scratch.probe("a.mp4", "v", "stream=duration").trim().parse().unwrap();
    assert!((length - 7.833).abs() < 0.2, "{length}");
    let read = io::read(scratch.path("in.mp4")).unwrap();
    assert_eq!(
        (read.source.frame_rate, &read.source.steps.unwrap()[59..63]),
        (Some(30.0), &[59, 60, 66, 72][..])
    );
    let part =
        &read_with(scratch.path("in.mp4"), &ReadOptions { end: Some("5s".parse().unwrap()), ..from("4s") })
            .unwrap()[0];
    assert!(part.len() == 5 && (part.frame::<f64>(0)[0] - 130.0).abs() < 2.0);
    scratch.succeeds("smooth in.mp4 --fill -o full.mkv");
    let full = io::read(scratch.path("full.mkv")).unwrap();
    assert!(full.len() == 235 && (full.frame::<f64>(123)[0] - 133.0).abs() < 3.0);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_recording_that_states_no_rate_keeps_its_pace() {
    let scratch = Scratch::new();
    let late = "-f lavfi -i testsrc2=s=32x32:r=1000:d=3,select='eq(mod(n,100),0)+eq(mod(n,100),37)+eq(mod(n,100),64)'";
    scratch.ffmpeg(&format!("{late} -fps_mode passthrough -c:v libvpx -live 1 in.webm"));
    // The default length of a frame becomes an element that means nothing.
    let mut bytes = std::fs::read(scratch.path("in.webm")).unwrap();
    let at = bytes.windows(3).position(|id| id == [0x23, 0xE3, 0x83]).unwrap();
    let size = bytes[at + 3] + 2;
    bytes[at..at + 2].copy_from_slice(&[0xEC, size]);
    let read = io::read(scratch.file("in.webm", bytes)).unwrap();
    assert_eq!((read.source.frame_rate, read.source.steps.is_some()), (Some(30.0), false));
    scratch.save("out.mp4", &read);
    assert_same_times(&times(&scratch, "out.mp4"), &times(&scratch, "in.webm"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_last_frame_that_is_held_is_still_held() {
    let scratch = Scratch::new();
    scratch.ffmpeg("-f lavfi -i testsrc2=s=32x32:r=10:d=1 -final_delay 300 in.gif");
    scratch.succeeds("convert in.gif -o out.mp4");
    let length: f64 = scratch.probe("out.mp4", "v", "format=duration").trim().parse().unwrap();
    // Reordered frames leave the end of an MP4 file a frame or two in doubt.
    assert!((length - 3.9).abs() < 0.21, "{length}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn frames_are_counted_across_a_change_of_size() {
    let scratch = Scratch::new();
    scratch.ffmpeg("-f lavfi -i testsrc2=s=64x48:d=1 -c:v libx264 a.ts");
    scratch.ffmpeg("-f lavfi -i testsrc2=s=32x24:d=1 -c:v libx264 -output_ts_offset 1.08 b.ts");
    for (second, frames) in [("b.ts", 40), ("a.ts", 40)] {
        let joined = ["a.ts", second].map(|name| std::fs::read(scratch.path(name)).unwrap()).concat();
        assert_eq!(read_with(scratch.file("in.ts", joined), &from("10")).unwrap()[0].len(), frames);
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn sound_stays_in_step_when_a_clip_starts_between_key_frames() {
    let scratch = Scratch::new();
    scratch.ffmpeg(
        "-f lavfi -i color=s=64x64:d=6,format=gray,geq=lum='20+200*gte(T,4)+20*random(1)' \
         -f lavfi -i aevalsrc='sin(3000*t)*gte(t,4)':d=6 -c:v libx264 -g 50 -sc_threshold 0 -pix_fmt yuv420p whole.ts",
    );
    let bytes = std::fs::read(scratch.path("whole.ts")).unwrap();
    scratch.file("in.ts", &bytes[bytes.len() / 188 / 6 * 188..]);
    for options in ["", " --start 10"] {
        scratch.succeeds(&format!("convert in.ts{options} -o out.mov"));
        let picture = io::read(scratch.path("out.mov")).unwrap();
        let flash = (0..picture.len()).position(|t| picture.frame::<f64>(t)[0] > 128.0).unwrap();
        scratch.ffmpeg("-i out.mov -ar 1000 -ac 1 -f s8 sound.raw");
        let beep = std::fs::read(scratch.path("sound.raw"))
            .unwrap()
            .iter()
            .position(|&level| (level as i8) > 10)
            .unwrap();
        assert!(flash <= 50 && beep.abs_diff(40 * flash) < 30, "frame {flash}, and {beep} ms");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_sound_track_that_cannot_be_decoded_is_left_out_aloud() {
    let scratch = Scratch::new();
    scratch.ffmpeg(
        "-f lavfi -i testsrc2=s=32x32:d=1 -f lavfi -i sine=d=1 -map 0 -map 1 -map 1 -c:a:1 pcm_s16le in.mov",
    );
    let mut bytes = std::fs::read(scratch.path("in.mov")).unwrap();
    let at = bytes.windows(4).rposition(|tag| tag == b"sowt").unwrap();
    bytes[at..at + 4].copy_from_slice(b"zzzz");
    scratch.file("in.mov", bytes);
    assert!(scratch.succeeds("convert in.mov -o out.mp4").contains("left out the sound in stream 2"));
    assert_eq!(scratch.probe("out.mp4", "a", "stream=codec_name"), "aac\n");
}

#[test]
#[ignore = "needs ffmpeg"]
fn tags_depth_aspect_and_field_order_survive() {
    let scratch = Scratch::new();
    let entries = "stream=pix_fmt,color_range,color_space,color_transfer,color_primaries,sample_aspect_ratio";
    let hdr =
        "setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc=arib-std-b67:range=tv,setsar=4/3";
    scratch.ffmpeg(&format!(
        "-f lavfi -i testsrc2=s=96x48:d=0.4 -vf format=yuv420p10le,{hdr} -c:v libx264 in.mov"
    ));
    scratch.succeeds("fit in.mov -o m.ffm");
    for job in ["smooth in.mov -o a.mov", "convert in.mov -o a.webm", "sample m.ffm -n 5 --exact -o a.mp4"] {
        scratch.succeeds(job);
        assert_eq!(
            scratch.probe(job.rsplit(' ').next().unwrap(), "v", entries),
            scratch.probe("in.mov", "v", entries)
        );
    }
    scratch.save("plain.mp4", &ramp(3, &[16, 16, 3]));
    assert_eq!(scratch.probe("plain.mp4", "v", "stream=color_transfer,color_primaries"), "bt709,bt709\n");
    for (mode, top) in [("tff", "1"), ("bff", "0")] {
        scratch.ffmpeg(&format!(
            "-f lavfi -i testsrc2=s=64x48:d=0.4 -vf setfield={mode} -flags +ildct+ilme in.mp4"
        ));
        scratch.succeeds("smooth in.mp4 -o out.mp4");
        let fields = scratch.probe("out.mp4", "v", "frame=interlaced_frame,top_field_first");
        assert!(fields.starts_with(&format!("1,{top}")), "{fields}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn untagged_high_definition_is_bt709() {
    let scratch = Scratch::new();
    // BT.709's code values for red 200, green 60 and blue 30.
    scratch.file("raw.yuv", [vec![91u8; 1280 * 720], vec![101; 640 * 360], vec![191; 640 * 360]].concat());
    scratch.ffmpeg("-f rawvideo -pix_fmt yuv420p -s 1280x720 -i raw.yuv -preset ultrafast -qp 0 in.mp4");
    let read = io::read(scratch.path("in.mp4")).unwrap();
    for frames in [
        &read,
        &io::read(scratch.save("out.mp4", &read)).unwrap(),
        &io::read(scratch.save("out.avi", &read)).unwrap(),
    ] {
        let pixel = &frames.frame::<f64>(0)[..3];
        assert!(
            pixel.iter().zip([200.0, 60.0, 30.0]).all(|(ours, wanted)| (ours - wanted).abs() < 3.0),
            "{pixel:?}"
        );
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_lower_quality_gives_a_smaller_file() {
    let scratch = Scratch::new();
    scratch.ffmpeg("-f lavfi -i testsrc2=s=96x64:d=0.4 -c:v ffv1 in.mkv");
    for name in ["a.mp4", "a.webm", "a.avi"] {
        let size = |quality: u8| {
            scratch.succeeds(&format!("convert in.mkv --quality {quality} -o {name}"));
            std::fs::metadata(scratch.path(name)).unwrap().len()
        };
        assert!(size(20) < size(90), "{name}");
    }
    scratch.fails("convert in.mkv --quality 50 -o a.npy", "--quality");
}

#[test]
#[ignore = "needs ffmpeg"]
fn smoothing_a_video_in_its_own_planes_keeps_its_colours_and_says_what_it_found() {
    let scratch = Scratch::new();
    for layout in ["yuv420p", "yuvj420p"] {
        let bars = "-f lavfi -i smptebars=s=96x66:d=1";
        scratch.ffmpeg(&format!("-y {bars} -crf 1 -pix_fmt {layout} clean.mp4"));
        scratch.ffmpeg(&format!("-y {bars} -vf noise=alls=12:allf=t -crf 1 -pix_fmt {layout} noisy.mp4"));
        let notes = scratch.command("smooth noisy.mp4 --quality 100 -o out.mp4").output().unwrap().stderr;
        assert!(String::from_utf8_lossy(&notes).contains("found noise of"));
        // An array is made from red, green and blue, whose colour noise is spread over pixels.
        scratch.succeeds("smooth noisy.mp4 -o out.npy");
        let [clean, noisy, planes, pixels] = ["clean.mp4", "noisy.mp4", "out.mp4", "out.npy"]
            .map(|name| io::read(scratch.path(name)).unwrap());
        let errors = [&noisy, &planes, &pixels].map(|frames| framefold::scenes::error(frames, &clean));
        assert!(errors[1].max(errors[2]) < 0.35 * errors[0], "{layout}: {errors:?}");
    }
    scratch.succeeds("convert clean.mp4 --speed 0.4 -o slow.mp4");
    assert_eq!(io::read(scratch.path("slow.mp4")).unwrap().len(), 63);
}
