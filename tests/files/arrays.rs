//! `.npy` and `.npz`.

use std::io::Write;

use framefold::io::{self, Position, ReadOptions, Reader, Writer};
use framefold::{Depth, Progress, Sequence};

use crate::support::*;

fn read(bytes: Vec<u8>) -> framefold::Result<Sequence> {
    io::read(Scratch::new().file("array.npy", bytes))
}

fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (key, bytes) in arrays {
        archive.start_file(format!("{key}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_real_type_is_read_in_both_byte_orders() {
    let cases: [(&str, &[u8], f64, Depth); 12] = [
        ("b1", &[1], 1.0, Depth::F32),
        ("u1", &[200], 200.0, Depth::U8),
        ("i1", &[0xfe], -2.0, Depth::F32),
        ("u2", &[1, 2], 258.0, Depth::U16),
        ("i2", &[0xff, 0xfe], -2.0, Depth::F32),
        ("u4", &[0xff, 0, 0, 1], 4_278_190_081.0, Depth::F64),
        ("i4", &(-16_777_217i32).to_be_bytes(), -16_777_217.0, Depth::F64),
        ("u8", &(1u64 << 63).to_be_bytes(), 2f64.powi(63), Depth::F64),
        ("i8", &(-5i64).to_be_bytes(), -5.0, Depth::F64),
        ("f2", &[0x3e, 0], 1.5, Depth::F32),
        ("f4", &2.5f32.to_be_bytes(), 2.5, Depth::F32),
        ("f8", &0.1f64.to_be_bytes(), 0.1, Depth::F64),
    ];
    for (kind, big, value, depth) in cases {
        for (order, bytes) in [('>', big.to_vec()), ('<', big.iter().rev().copied().collect())] {
            let read = read(npy(&format!("'{order}{kind}'"), false, "(1,)", &bytes)).unwrap();
            assert_eq!((values(&read), read.values().depth()), (vec![value], depth), "{order}{kind}");
        }
    }
}

#[test]
fn fortran_order_is_turned_round() {
    let stored: Vec<u8> = (0..240).collect();
    let expected =
        (0..40).flat_map(|t| (0..2).flat_map(move |y| (0..3).map(move |x| f64::from(t + 40 * y + 80 * x))));
    assert_values(&read(npy("'|u1'", true, "(40, 2, 3)", &stored)).unwrap(), &expected.collect::<Vec<_>>());
}

#[test]
fn bad_arrays_are_refused() {
    assert_refused(read(npy("'<f8'", false, "(200000000000, 3)", &[0; 48])), &["array.npy", "48 bytes"]);
    assert_refused(read(npy("'<f8'", false, "(4294967296, 4294967296, 2)", &[])), &["cut short"]);
    assert_refused(read(npy("'<f8'", false, "(0, 3)", &[])), &["empty"]);
    assert_refused(read(npy("'<c8'", false, "(1,)", &[0; 8])), &["astype"]);
    assert_refused(read(npy("'|O'", false, "(1,)", b"pickle")), &["astype"]);
    assert_refused(read(npy("[('a', '<f8')]", false, "(1,)", &[0; 8])), &["records"]);
    assert_refused(read(npy("'|u1'", false, "(1, 1, 1, 1, 1)", &[0])), &["--sequences"]);
    assert_refused(read(b"a,b\n".to_vec()), &["not a valid .npy"]);
    let infinite = [0.0, 0.0, 0.0, f32::INFINITY].map(f32::to_le_bytes).concat();
    assert_refused(read(npy("'<f4'", false, "(2, 2)", &infinite)), &["frame 1, channel 1 is infinite"]);
    assert_refused(io::read("nowhere.npy"), &["nowhere.npy"]);
}

#[test]
fn archives_give_the_named_array_and_a_first_axis_gives_sequences() {
    let scratch = Scratch::new();
    let array = |shape| npy("'|u1'", false, shape, &[1, 2, 3, 4, 5, 6]);
    assert_eq!(io::read(scratch.file("one.npz", npz(&[("x", array("(3, 2)"))]))).unwrap().len(), 3);
    let both = scratch.file("two.npz", npz(&[("train", array("(2, 3, 1)")), ("test", array("(6,)"))]));
    assert_refused(io::read(both), &["train, test", "two.npz:train"]);
    assert_refused(io::read(scratch.path("two.npz:other")), &["but not other"]);
    let options = ReadOptions { sequences: true, start: Some(Position::Frame(1)), ..ReadOptions::default() };
    let listed = read_with(scratch.path("two.npz:train"), &options).unwrap();
    assert_eq!(listed.iter().map(values).collect::<Vec<_>>(), [[2.0, 3.0], [5.0, 6.0]]);
    io::write_all(scratch.path("out.npy"), &listed).unwrap();
    assert_eq!(io::read(scratch.path("out.npy")).unwrap().shape(), [2, 1]);
    assert_refused(
        io::write_all(scratch.path("out.npy"), &[listed[0].clone(), listed[1].slice(0..1)]),
        &["one length"],
    );
}

#[test]
fn an_archive_cannot_unpack_to_more_than_it_states() {
    let mut bytes = npz(&[("x", npy("'|u1'", false, "(1000000,)", &[0; 1_000_000]))]);
    let directory = bytes.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    bytes[directory + 24..][..4].copy_from_slice(&200u32.to_le_bytes());
    assert_refused(io::read(Scratch::new().file("bomb.npz", bytes)), &["bomb.npz", "stated size"]);
}

#[test]
fn batches_pass_from_a_reader_to_a_writer() {
    let (scratch, clip) = (Scratch::new(), ramp(7, &[2, 3]));
    for name in ["in.npy", "in.tif"] {
        let options = ReadOptions {
            start: Some(Position::Frame(1)),
            end: Some(Position::Frame(6)),
            ..Default::default()
        };
        let mut reader = Reader::open(scratch.save(name, &clip), &options, &Progress::default()).unwrap();
        let mut writer = Writer::create(scratch.path("out.npy")).unwrap();
        let mut seen = Vec::new();
        while let Some(frames) = reader.next_frames(2).unwrap() {
            seen.push((frames.len(), reader.remaining().unwrap()));
            writer.push(&frames).unwrap();
        }
        writer.finish().unwrap();
        assert_eq!(seen, [(2, 3), (2, 1), (1, 0)]);
        let written = std::fs::read(scratch.path("out.npy")).unwrap();
        let independent = npyz::NpyFile::new(&written[..]).unwrap();
        assert_eq!(independent.shape(), [5, 2, 3]);
        assert_eq!(independent.into_vec::<u8>().unwrap(), clip.slice(1..6).values().bytes());
        let late = ReadOptions { start: Some(Position::Frame(7)), ..Default::default() };
        assert_refused(read_with(scratch.path(name), &late), &["has 7 frames", "--start"]);
    }
}

#[test]
fn an_unfinished_writer_leaves_things_as_they_were() {
    let scratch = Scratch::new();
    for name in ["keep.npy", "keep.csv", "keep.gif", "keep.tif"] {
        let path = scratch.file(name, "precious");
        let mut writer = Writer::create(&path).unwrap();
        writer.push(&ramp(2, &[2, 3])).unwrap();
        assert_refused(writer.push(&ramp(1, &[3, 3])), &["cannot follow"]);
        drop(writer);
        assert_refused(Writer::create(&path).unwrap().finish(), &["no frames"]);
        assert_eq!(std::fs::read(&path).unwrap(), b"precious");
    }
    Writer::create(scratch.path("frames")).unwrap().push(&ramp(2, &[2, 3])).unwrap();
    assert_refused(io::check_output(scratch.path("out.xyz")), &["out.xyz", ".npy"]);
    assert_refused(io::check_output(scratch.path("no/such.npy")), &["folder does not exist"]);
    assert_eq!(scratch.names(), ["keep.csv", "keep.gif", "keep.npy", "keep.tif"]);
}

#[cfg(unix)]
#[test]
fn an_output_keeps_its_link_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let scratch = Scratch::new();
    let real = scratch.file("real.txt", "old");
    std::fs::set_permissions(&real, std::fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, scratch.path("link.txt")).unwrap();
    io::write_atomically(scratch.path("link.txt"), "new").unwrap();
    assert_eq!(std::fs::read(&real).unwrap(), b"new");
    assert_eq!(std::fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_refused(io::write_atomically(scratch.path(""), "new"), &["not an ordinary file"]);
}
