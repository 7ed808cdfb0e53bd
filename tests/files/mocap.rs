//! BVH and C3D files, which are built here without the library.

use framefold::io;
use framefold::nalgebra::{Rotation3, Vector3};
use proptest::prelude::*;

use crate::support::{Scratch, assert_refused, same, values};

const ORDERS: [&str; 6] = ["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"];

fn bvh(order: &str, leg: &str, rows: &[[f64; 7]]) -> String {
    let rotations: String = order.chars().map(|axis| format!(" {axis}rotation")).collect();
    let lines: Vec<String> =
        rows.iter().map(|row| row.map(|value| format!("{value:.6}")).join(" ")).collect();
    format!(
        "HIERARCHY\nROOT Hips\n{{\n OFFSET 0 0 0\n CHANNELS 6 Xposition Yposition Zposition{rotations}\n \
         JOINT Left Leg\n {{\n  OFFSET {leg}\n  CHANNELS 1 Xrotation\n  End Site\n  {{\n   OFFSET {leg}\n  }}\n }}\n}}\n\
         MOTION\nFrames: {}\nFrame Time: 0.02\n{}\n",
        rows.len(),
        lines.join("\n")
    )
}

fn rows_of(text: &str) -> Vec<Vec<f64>> {
    let lines = text.lines().skip_while(|line| !line.starts_with("Frame Time")).skip(1);
    lines.map(|line| line.split(' ').map(|word| word.parse().unwrap()).collect()).collect()
}

/// A walk along an arc at one unit a frame, in the order YXZ, which faces the way that it goes.
fn walk(frames: usize) -> Vec<[f64; 7]> {
    let row = |t: f64| {
        let heading = 2.5 + 0.005 * t;
        let phase = 0.25 * t + 0.3 * (0.043 * t).sin();
        let [x, z] = [-200.0 * heading.cos(), 200.0 * heading.sin()];
        let wrapped = (heading.to_degrees() + 180.0) % 360.0 - 180.0;
        [x, 90.0 + (2.0 * phase).sin(), z, wrapped, 3.0 * phase.cos(), 0.0, 30.0 * phase.sin()]
    };
    (0..frames).map(|t| row(t as f64)).collect()
}

#[test]
fn a_sample_of_a_walk_keeps_travelling_the_way_it_faces() {
    let scratch = Scratch::new();
    scratch.file("walk.bvh", bvh("YXZ", "0 -45 0", &walk(300)));
    scratch.succeeds("fit walk.bvh -o walk.ffm");
    for source in ["walk.bvh", "walk.ffm"] {
        scratch.succeeds(&format!("sample {source} --frames 900 -o more.bvh"));
        let rows = rows_of(&scratch.text("more.bvh"));
        assert_eq!(rows.len(), 900);
        for pair in rows.windows(2) {
            let (sin, cos) = pair[0][3].to_radians().sin_cos();
            let step = [pair[1][0] - pair[0][0] - sin, pair[1][2] - pair[0][2] - cos];
            assert!(step[0].hypot(step[1]) < 0.1 && (pair[1][1] - 90.0).abs() < 3.0, "{pair:?}");
        }
        assert!(rows[800..].iter().any(|row| row[6] > 15.0));
    }
    scratch.succeeds("forecast walk.bvh -m walk.ffm --frames 5 -o next.bvh");
    let next = &rows_of(&scratch.text("next.bvh"))[4];
    assert!((next[0] - walk(305)[304][0]).hypot(next[2] - walk(305)[304][2]) < 0.1, "{next:?}");
}

#[test]
fn a_smoothed_walk_stays_on_its_path() {
    let scratch = Scratch::new();
    let truth = walk(400);
    let clean = framefold::Sequence::new(truth.concat(), &[7]).unwrap();
    let noisy = values(&framefold::scenes::with_noise(&clean, 0.3, 1));
    scratch.file("noisy.bvh", bvh("YXZ", "0 -45 0", noisy.as_chunks().0));
    scratch.succeeds("smooth noisy.bvh -o clean.bvh");
    let error = |rows: &[f64]| -> f64 {
        rows.chunks(7).zip(&truth).map(|(row, truth)| (row[0] - truth[0]).hypot(row[2] - truth[2])).sum()
    };
    assert!(error(&rows_of(&scratch.text("clean.bvh")).concat()) < 0.7 * error(&noisy));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_poses_come_back_in_any_order_of_rotations(
        order in 0..6usize,
        mut rows in prop::collection::vec(prop::array::uniform7(-180.0..180.0f64), 1..6),
    ) {
        // Gimbal lock.
        rows[0][4] = 90.0;
        let scratch = Scratch::new();
        let read = io::read(scratch.file("in.bvh", bvh(ORDERS[order], "0 -45 0", &rows))).unwrap();
        scratch.save("out.bvh", &read);
        let written = rows_of(&scratch.text("out.bvh")).concat();
        prop_assert!(written.iter().zip(rows.concat()).all(|(ours, theirs)| (ours - theirs).abs() < 1e-4));
    }
}

#[test]
fn strides_do_not_depend_on_the_place_the_heading_or_the_up_axis() {
    let strides = |up: usize, turned: f64| {
        let row = |t: usize| {
            let heading = Rotation3::new(Vector3::ith(up, turned + 0.1 * t as f64));
            let place = Rotation3::new(Vector3::ith(up, turned)) * Vector3::ith(3 - up, 2.0 * t as f64);
            let (x, y, z) = (heading * Rotation3::new(Vector3::x() * 0.2)).euler_angles();
            [place.x + turned, place.y, place.z, z.to_degrees(), y.to_degrees(), x.to_degrees(), 0.0]
        };
        let text = bvh("ZYX", ["0 -45 0", "0 0 -45"][up - 1], &(0..40).map(row).collect::<Vec<_>>());
        io::read(Scratch::new().file("in.bvh", text)).unwrap()
    };
    for (up, turn) in [(1, "Hips.Yturn"), (2, "Hips.Zturn")] {
        let plain = strides(up, 0.0);
        let turned = values(&strides(up, 2.0));
        assert!(values(&plain).iter().zip(turned).all(|(a, b)| (a - b).abs() < 1e-3));
        let names = plain.source.channels.as_deref().unwrap();
        let turn = plain.frame::<f64>(9)[names.iter().position(|name| name == turn).unwrap()];
        assert!((turn - 0.1f64.to_degrees()).abs() < 1e-3 && names[6] == "Left Leg.Xrotation");
    }
}

#[test]
fn a_bad_bvh_is_refused_with_its_line() {
    let scratch = Scratch::new();
    let good = bvh("YXZ", "0 -45 0", &[[1.0; 7], [2.0; 7]]);
    for (from, to, message) in [
        ("Frames: 2", "Frames: 99999999999999", "line 20: the file ends after 2 frames"),
        ("Time: 0.02", "Time: 0", "line 18: \"Frame Time:\""),
        ("2.000000\n", "\n", "line 20: the frame has 6 values"),
        ("2.000000\n", "2,5\n", "line 20: 2,5 is not a number"),
        ("CHANNELS 1", "CHANNELS 2", "line 9: CHANNELS"),
        ("}\nMOTION", "MOTION", "not closed"),
        ("MOTION", "", "no MOTION line"),
    ] {
        assert_refused(io::read(scratch.file("bad.bvh", good.replace(from, to))), &["bad.bvh", message]);
    }
    let windows = format!("\u{feff}{}", good.replace('\n', "\r\n").replace(' ', "\t"));
    assert_eq!(
        values(&io::read(scratch.file("windows.bvh", windows)).unwrap()),
        values(&io::read(scratch.file("good.bvh", &good)).unwrap())
    );
    let latin: Vec<u8> = good.bytes().map(|byte| if byte == b'g' { 0xe9 } else { byte }).collect();
    let written =
        std::fs::read(scratch.save("again.bvh", &io::read(scratch.file("latin.bvh", &latin)).unwrap()));
    assert_eq!(written.unwrap(), latin);
    scratch.file("table.csv", "a,b\n1,2\n3,4\n");
    scratch.fails("convert table.csv -o out.bvh", "needs the skeleton");
    scratch.fails("convert good.bvh -o out.c3d", "needs the markers");
    assert!(!scratch.path("out.bvh").exists());
}

const FRAMES: usize = 120;
const GAP: std::ops::Range<usize> = 50..56;

fn marker(t: usize, index: usize) -> [f32; 3] {
    [0.0, 1.0, 2.0].map(|axis| (200.0 * (0.15 * t as f32 + axis + index as f32).sin()).round() / 2.0 + 300.0)
}

/// Three markers, of which the second has a gap and the third is never seen, and two analog values a frame.
fn c3d(processor: u8, floats: bool) -> Vec<u8> {
    let word = |value: i16| if processor == 86 { value.to_be_bytes() } else { value.to_le_bytes() }.to_vec();
    let float = |value: f32| match (processor, (4.0 * value).to_le_bytes()) {
        (85, [a, b, c, d]) => vec![c, d, a, b],
        (86, _) => value.to_be_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    let value = |value: f32| if floats { float(value) } else { word((2.0 * value) as i16) };
    let scale = float(if floats { -0.5 } else { 0.5 });
    let counts = [3, 2, 11, 10 + FRAMES as i16, 0].map(word).concat();
    let mut file = [vec![2, 0x50], counts, scale, word(3), word(2), float(50.0)].concat();
    file.resize(512, 0);
    file.extend([1, 0x50, 1, processor, 5, 0xff]);
    file.extend(
        [b"POINT", &word(3)[..], b"\0\x06\x01LABELS", &word(0), b"\xff\x02\x04\x03heeltoe lost\0"].concat(),
    );
    file.resize(1024, 0);
    for t in 0..FRAMES {
        for index in 0..3 {
            let [x, y, z] = marker(t, index);
            let is_lost = index == 2 || (index == 1 && GAP.contains(&t));
            file.extend(if is_lost { [0.0, 0.0, 0.0, -1.0] } else { [x, y, z, 7.0] }.map(value).concat());
        }
        file.extend([t as f32, -(t as f32)].map(value).concat());
    }
    file
}

#[test]
fn markers_of_every_processor_are_filled_and_their_analog_data_kept() {
    let scratch = Scratch::new();
    let truth: Vec<f64> =
        (0..FRAMES).flat_map(|t| [marker(t, 0), marker(t, 1)].concat()).map(f64::from).collect();
    for (processor, floats) in [(84, true), (84, false), (85, true), (86, true), (86, false)] {
        let given = c3d(processor, floats);
        let read = io::read(scratch.file("in.c3d", &given)).unwrap();
        let mut expected = truth.clone();
        GAP.for_each(|t| expected[6 * t + 3..6 * t + 6].fill(f64::NAN));
        assert!(same(&values(&read), &expected) && read.source.frame_rate == Some(50.0));
        assert_eq!(std::fs::read(scratch.save("same.c3d", &read)).unwrap(), given);

        assert!(
            scratch.succeeds("smooth in.c3d -o filled.c3d").contains("1 marker never seen, such as lost")
        );
        let filled = values(&io::read(scratch.path("filled.c3d")).unwrap());
        assert!(filled.iter().zip(&truth).all(|(ours, theirs)| (ours - theirs).abs() < 2.0));
        let size = if floats { 4 } else { 2 };
        let rest = |file: &[u8]| {
            file[1024..].chunks(14 * size).map(|frame| frame[8 * size..].to_vec()).collect::<Vec<_>>()
        };
        assert_eq!(rest(&std::fs::read(scratch.path("filled.c3d")).unwrap()), rest(&given));
    }
}

#[test]
fn a_part_of_a_c3d_keeps_its_frame_numbers_and_a_sample_has_no_analog_data() {
    let scratch = Scratch::new();
    let given = c3d(84, true);
    scratch.file("in.c3d", &given);
    scratch.succeeds("convert in.c3d --start 20 --end 30 --columns heel.x -o part.c3d");
    let part = std::fs::read(scratch.path("part.c3d")).unwrap();
    assert_eq!(part[6..10], [31, 0, 40, 0]);
    assert_eq!(part[1024..][..560], given[1024 + 20 * 56..][..560]);
    scratch.succeeds("sample in.c3d --frames 33 -o new.c3d");
    let new = io::read(scratch.path("new.c3d")).unwrap();
    assert!((new.len(), new.width()) == (33, 6) && !new.has_gaps());
    assert_eq!(std::fs::read(scratch.path("new.c3d")).unwrap()[4], 0);
}

#[test]
fn a_damaged_c3d_is_refused_or_read_but_never_panics() {
    let scratch = Scratch::new();
    let good = c3d(84, false);
    assert_refused(io::read(scratch.file("cut.c3d", &good[..1500])), &["cut.c3d", "17 of its 120 frames"]);
    assert_refused(io::read(scratch.file("text.c3d", "x,y\n1,2\n")), &["text.c3d", "does not begin"]);
    for at in (0..24).chain(512..560) {
        assert_refused(io::read(scratch.file("cut.c3d", &good[..at])), &["cut.c3d"]);
        for byte in [0, 1, 127, 128, 255] {
            let mut bad = good.clone();
            bad[at] = byte;
            match io::read(scratch.file("bad.c3d", bad)) {
                Ok(read) => assert_eq!(io::read(scratch.save("out.c3d", &read)).unwrap().len(), read.len()),
                Err(error) => assert!(error.to_string().contains("bad.c3d")),
            }
        }
    }
}
