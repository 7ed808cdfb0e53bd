//! The container's round trip, its version 1 fixture, and its refusals.

use nalgebra::DMatrix;

use super::*;
use crate::sequence::Sequence;

const VERSION_1: &[u8] = include_bytes!("../../tests/files/fixtures/container-v1.ffm");

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Part {
    Plain,
    Weights { exact: DMatrix<f64>, single: Vec<f32> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Content {
    name: String,
    seed: u64,
    bound: Option<f64>,
    indices: Vec<usize>,
    offsets: Vec<i64>,
    flags: Vec<bool>,
    parts: Vec<Part>,
}

fn content() -> Content {
    let exact = DMatrix::from_fn(4, 5, |row, column| (row as f64 - 1.5) / (column as f64 + 3.0));
    Content {
        name: "é \"quoted\"".into(),
        seed: u64::MAX,
        bound: Some(f64::NEG_INFINITY),
        indices: (290..310).collect(),
        offsets: (-10..10).collect(),
        flags: (0..20).map(|index| index % 3 == 0).collect(),
        parts: vec![Part::Plain, Part::Weights { exact, single: vec![0.1; 17] }],
    }
}

/// Frame j of the store holds j, j + 1 and so on. The stretches end inside blocks.
fn store(frames: u16, width: u16) -> FrameStore {
    let values: Vec<u16> = (0..frames).flat_map(|frame| frame..frame + width).collect();
    let all = Sequence::new(values, &[width.into()]).unwrap();
    FrameStore::new(vec![all.slice(0..2), all.slice(2..2), all.slice(2..all.len())]).unwrap()
}

fn assert_counts(store: &FrameStore, frames: u16, width: u16) {
    assert_eq!((store.len(), store.shape()), (frames.into(), &[width.into()][..]));
    for frame in (0..frames).rev() {
        assert!(store.frame(frame.into()).unwrap().to_vec::<u16>().into_iter().eq(frame..frame + width));
    }
    assert!(store.frame(frames.into()).is_err());
}

fn refusal(bytes: &[u8]) -> String {
    from_bytes::<Content>(bytes.to_vec().into(), "model").unwrap_err().to_string()
}

/// The fixture with one change and a checksum to match.
fn forged(old: &str, new: &str) -> Vec<u8> {
    let mut bytes = VERSION_1[..VERSION_1.len() - 4].to_vec();
    let at = memchr::memmem::find(&bytes, old.as_bytes()).unwrap();
    bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

#[test]
fn a_saved_file_loads_and_saves_again_to_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    let empty = FrameStore::new(Vec::new()).unwrap();
    save(&path, "model", &content(), &[&store(700, 100), &store(3, 40_000), &empty]).unwrap();
    let (loaded, stores) = load::<Content>(&path, "model").unwrap();
    assert_eq!(loaded, content());
    assert_counts(&stores[0], 700, 100);
    assert_counts(&stores[1], 3, 40_000);
    let bytes = to_bytes("model", &loaded, &stores.iter().collect::<Vec<_>>()).unwrap();
    assert!(bytes == std::fs::read(&path).unwrap());

    let plain = SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(plain.tensor("content.parts.1.Weights.exact.0").unwrap().dtype(), Dtype::F64);
    assert_eq!(plain.tensor("content.parts.1.Weights.single").unwrap().dtype(), Dtype::F32);
    assert_eq!(kind(&path).unwrap().as_deref(), Some("model"));
    assert_eq!(kind(folder.path()).unwrap(), None);
    assert!(load::<Content>(&path, "classifier").unwrap_err().to_string().contains("holds a model"));
}

#[test]
fn version_1_still_loads() {
    let (loaded, stores) = from_bytes::<Content>(VERSION_1.into(), "model").unwrap();
    assert_eq!(loaded, content());
    assert_counts(&stores[0], 5, 3);
}

#[test]
fn every_flipped_bit_and_every_cut_is_refused() {
    for at in 0..VERSION_1.len() {
        let mut flipped = VERSION_1.to_vec();
        flipped[at] ^= 1 << (at % 8);
        assert!(refusal(&flipped).starts_with("the saved data"));
        assert!(refusal(&VERSION_1[..at]).starts_with("the saved data"));
    }
}

#[test]
fn a_newer_or_inconsistent_file_says_so() {
    assert!(refusal(&forged(r#"version\":1"#, r#"version\":3"#)).contains("format version 3"));
    assert!(refusal(&forged(r#"},4,5]"#, r#"},9,5]"#)).contains("damaged"));
    assert!(refusal(&forged(r#"frames\":5"#, r#"frames\":0"#)).contains("do not agree"));
    let (_, stores) =
        from_bytes::<Content>(forged(r#"frames\":5"#, r#"frames\":6"#).into(), "model").unwrap();
    assert!(stores[0].frame(0).unwrap_err().to_string().contains("damaged"));
}

/// A drifting pattern with grain, and a speck in each frame that no prediction foresees.
fn footage(frames: usize, shape: &[usize]) -> Sequence {
    let width: usize = shape.iter().product();
    let pitch = width / shape[0];
    let value = |i: usize| {
        let wave = (0.11 * (i % width / pitch + i / width) as f64).sin() * (0.07 * (i % pitch) as f64).cos();
        let grain = (i as u64).wrapping_mul(i as u64 ^ 0x9e37_79b9_7f4a_7c15) >> 62;
        if i.is_multiple_of(width - 1) { 255 } else { (120.0 + 110.0 * wave) as u8 + grain as u8 }
    };
    Sequence::new((0..frames * width).map(value).collect::<Vec<u8>>(), shape).unwrap()
}

#[test]
fn pictures_of_any_shape_come_back_exactly_from_less_than_zstd_alone_makes() {
    for shape in [&[97, 131][..], &[65, 70, 3], &[64, 33, 4]] {
        let clip = footage(19, shape);
        let store = FrameStore::new(vec![clip.slice(0..3), clip.slice(3..19)]).unwrap();
        let bytes = to_bytes("model", &(), &[&store]).unwrap();
        assert!(bytes.len() < zstd::bulk::compress(clip.values().bytes(), 1).unwrap().len());
        let ((), stores) = from_bytes(bytes.clone().into(), "model").unwrap();
        for t in (0..19).rev() {
            assert!(stores[0].frame(t).unwrap().bytes() == clip.frame::<u8>(t));
        }
        assert!(to_bytes("model", &(), &[&stores[0]]).unwrap() == bytes);
    }
}

#[test]
fn a_predicted_block_that_is_cut_short_or_asked_for_too_much_is_refused() {
    let frames: Vec<_> = footage(2, &[32, 32]).frames().collect();
    let layout = predict::Layout::of(&[32, 32]).unwrap();
    let weights = layout.fit(&[[frames[0].clone(), frames[1].clone()]]).unwrap();
    let block = layout.encode(&weights, &frames).unwrap();
    assert!(layout.decode(&weights, &block, 2).is_some() && layout.decode(&weights, &block, 3).is_none());
    assert!((0..block.len()).all(|end| layout.decode(&weights, &block[..end], 2).is_none()));
}
