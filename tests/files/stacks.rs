//! TIFF stacks. The inputs are made, and the outputs read, by the `tiff` crate alone.

use std::fs::File;
use std::path::PathBuf;

use framefold::io::{self, ReadOptions};
use framefold::{Depth, Preparation, Sequence};
use tiff::decoder::{Decoder, ifd::Value};
use tiff::encoder::TiffEncoder;
use tiff::tags::{Tag, Type};

use crate::support::*;

/// So many pages of 2×1 pixels, each holding its number and ten more, packed by `compress`.
fn stack_with(
    scratch: &Scratch,
    pages: u8,
    description: &[u8],
    tags: &[(Tag, u16)],
    compress: impl Fn(&[u8]) -> Vec<u8>,
) -> PathBuf {
    let mut encoder = TiffEncoder::new(File::create(scratch.path("in.tif")).unwrap()).unwrap();
    for page in 0..pages {
        let mut directory = encoder.image_directory().unwrap();
        let data = compress(&[page, 10 + page]);
        let offset = directory.write_data(&data[..]).unwrap() as u16;
        let usual = [
            (Tag::ImageWidth, 2),
            (Tag::ImageLength, 1),
            (Tag::BitsPerSample, 8),
            (Tag::PhotometricInterpretation, 1),
            (Tag::StripOffsets, offset),
            (Tag::StripByteCounts, if pages == 1 { 2 } else { data.len() as u16 }),
        ];
        usual.iter().chain(tags).for_each(|&(tag, value)| directory.write_tag(tag, value).unwrap());
        for tag in [Tag::XResolution, Tag::YResolution] {
            directory.write_tag(tag, tiff::encoder::Rational { n: 5, d: 2 }).unwrap();
        }
        let text = directory.write_entry_bytes(Type::ASCII, &[description, &[0]].concat()).unwrap();
        directory.extend_from(&[(Tag::ImageDescription, text)].into_iter().collect());
        directory.finish().unwrap();
    }
    scratch.path("in.tif")
}

fn stack(scratch: &Scratch, pages: u8, description: &[u8]) -> PathBuf {
    stack_with(scratch, pages, description, &[], <[u8]>::to_vec)
}

fn ome(orders: &[&str]) -> String {
    let image = |order| {
        format!(
            r#"<Image><Pixels DimensionOrder="{order}" SizeC="2" SizeT="3" PhysicalSizeX="0.25"/></Image>"#
        )
    };
    format!("<OME>{}</OME>", orders.iter().map(image).collect::<String>())
}

fn holds(path: PathBuf, text: &[u8]) -> bool {
    std::fs::read(path).unwrap().windows(text.len()).any(|window| window == text)
}

#[test]
fn channels_are_not_frames_however_they_are_described() {
    let scratch = Scratch::new();
    let descriptions: [(&[u8], [u8; 4]); 4] = [
        (b"ImageJ=1.54\nimages=6\nchannels=2\nframes=3\nunit=\xb5m\n", [2, 3, 12, 13]),
        (br#"{"shape": [3, 2, 1, 2]}"#, [2, 3, 12, 13]),
        (&ome(&["XYCTZ"]).into_bytes(), [2, 3, 12, 13]),
        (&ome(&["XYTCZ"]).into_bytes(), [1, 4, 11, 14]),
    ];
    for (description, second) in descriptions {
        let read = io::read(stack(&scratch, 6, description)).unwrap();
        assert_eq!((read.len(), read.shape(), read.frame::<u8>(1)), (3, &[1, 2, 2][..], second.to_vec()));
        let again = io::read(scratch.save("out.tif", &read)).unwrap();
        assert_eq!((again.shape(), values(&again)), (read.shape(), values(&read)));
    }
    assert_eq!(io::read(stack(&scratch, 6, b"anything")).unwrap().len(), 6);
    assert_refused(io::read(stack(&scratch, 6, b"ImageJ=1.54\nimages=900\n")), &["900 images", "6 pages"]);
}

#[test]
fn a_fourth_slice_is_not_alpha_and_calibration_is_kept() {
    let scratch = Scratch::new();
    let description = b"ImageJ=1.54\nimages=12\nslices=4\nframes=3\nunit=\xb5m\nfinterval=40\ntunit=ms\n";
    let read = io::read(stack(&scratch, 12, description)).unwrap();
    assert_eq!((read.shape(), read.source.frame_rate), (&[1, 2, 4][..], Some(25.0)));
    assert!(holds(scratch.save("out.tif", &read), description));
    assert_refused(io::write(scratch.path("out.gif"), &read), &["4 channels", ".tif"]);
    let halved =
        Preparation { size: Some("1x1".parse().unwrap()), ..Default::default() }.apply(&read).unwrap();
    let mut decoder = Decoder::new(File::open(scratch.save("out.tif", &halved)).unwrap()).unwrap();
    let Value::Rational(above, below) = decoder.get_tag(Tag::XResolution).unwrap() else {
        panic!("no resolution")
    };
    assert_eq!(f64::from(above) / f64::from(below), 1.25);
}

#[test]
fn each_series_is_a_sequence() {
    let scratch = Scratch::new();
    let both =
        read_with(stack(&scratch, 12, ome(&["XYCZT"; 2]).as_bytes()), &ReadOptions::default()).unwrap();
    assert_eq!(
        both.iter().map(|one| (one.len(), one.frame::<u8>(0)[0])).collect::<Vec<_>>(),
        [(3, 0), (3, 6)]
    );
    scratch.succeeds("convert in.tif -o out.tif");
    let again = read_with(scratch.path("out.tif"), &ReadOptions::default()).unwrap();
    assert!(again.iter().map(values).eq(both.iter().map(values)));
    assert!(holds(scratch.path("out.tif"), b"PhysicalSizeX=\"0.25\""));
}

#[test]
fn values_come_as_they_are_stored() {
    let scratch = Scratch::new();
    let expected = [0.0, 10.0, 1.0, 11.0];
    let read = |pages, description: &[u8], tag, compress: &dyn Fn(&[u8]) -> Vec<u8>| {
        io::read(stack_with(&scratch, pages, description, &[tag], compress)).unwrap()
    };
    for white_is_zero_or_palette in [0, 3] {
        assert_values(
            &read(2, b"", (Tag::PhotometricInterpretation, white_is_zero_or_palette), &<[u8]>::to_vec),
            &expected,
        );
    }
    assert_values(
        &read(2, b"", (Tag::Compression, 50_000), &|data| zstd::encode_all(data, 1).unwrap()),
        &expected,
    );
    let unlisted = |data: &[u8]| [data, &[1, 11]].concat();
    assert_values(&read(1, b"ImageJ=1.54\nimages=2\n", (Tag::Compression, 1), &unlisted), &expected);
}

#[test]
fn estimates_of_counts_stay_real() {
    let scratch = Scratch::new();
    let mut dim = Sequence::new(vec![0.125f32; 8], &[2, 2]).unwrap();
    dim.source.depth = Some(Depth::U16);
    assert_values(&io::read(scratch.save("out.tif", &dim)).unwrap(), &[0.125; 8]);
}
