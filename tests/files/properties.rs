//! Seeded properties: round trips are exact, and no input makes a parser panic.

use framefold::{Depth, Sequence, Values, io};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::*;

fn rows() -> impl Strategy<Value = Vec<Vec<f64>>> {
    let finite = proptest::num::f64::NORMAL | proptest::num::f64::SUBNORMAL | proptest::num::f64::ZERO;
    let cell = prop_oneof![3 => -1e4..1e4, 2 => finite, 1 => (-9..9).prop_map(f64::from), 1 => Just(NAN)];
    (1..5usize).prop_flat_map(move |width| vec(vec(cell.clone(), width), 1..9))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn series_come_back_exactly(rows in rows(), named: bool, name in select(&["a.npy", "a.csv", "a.tsv"][..])) {
        prop_assume!(rows.concat().iter().any(|value| !value.is_nan()));
        let mut series = Sequence::new(rows.concat(), &[rows[0].len()]).unwrap();
        series.source.channels = named.then(|| (0..series.width()).map(|channel| format!("x {channel}, left")).collect());
        let read = io::read(Scratch::new().save(name, &series)).unwrap();
        prop_assert!(read.shape() == series.shape() && same(&values(&read), &values(&series)), "{:?}", values(&read));
    }

    #[test]
    fn a_dialect_does_not_change_the_values(
        rows in (2..5usize).prop_flat_map(|width| vec(vec(-99_999..99_999, width), 2..9)),
        separator in select(&[",", ";", "\t", " ", ", ", "  ", "|"][..]),
        ending in select(&["\n", "\r\n", "\r", "\n\n"][..]),
        title in select(&["", "Run 7 of the second day\n", "# logger 2.1\n"][..]),
        header: bool, comma: bool, quoted: bool,
    ) {
        let mark = if comma && !separator.contains(',') { "," } else { "." };
        let quote = if quoted { "\"" } else { "" };
        let line = |cells: Vec<String>| quote.to_owned() + &cells.join(&format!("{quote}{separator}{quote}")) + quote + ending;
        let number = |hundredths: &i32| format!("{:.2}", f64::from(*hundredths) / 100.0).replace('.', mark);
        let names = header.then(|| line((0..rows[0].len()).map(|column| format!("x{column}")).collect()));
        let body: String = rows.iter().map(|row| line(row.iter().map(number).collect())).collect();
        let read = table(format!("{title}{}{body}", names.unwrap_or_default())).unwrap();
        prop_assert_eq!(values(&read), rows.concat().iter().map(|&hundredths| f64::from(hundredths) / 100.0).collect::<Vec<_>>());
    }

    #[test]
    fn frames_come_back_exactly(
        (frames, height, width) in (1..4usize, 1..6usize, 1..6usize),
        colour: bool, deep: bool,
        noise in vec(any::<u8>(), 450),
        name in select(&["a.npy", "a.tif", "frames"][..]),
    ) {
        let depth = if deep { Depth::U16 } else { Depth::U8 };
        let shape = &[height, width, 3][..2 + usize::from(colour)];
        let bytes = noise[..frames * shape.iter().product::<usize>() * depth.bytes()].to_vec();
        let clip = Sequence::new(Values::from_bytes(depth, bytes.into()), shape).unwrap();
        let read = io::read(Scratch::new().save(name, &clip)).unwrap().conform(shape);
        prop_assert_eq!((read.values().depth(), values(&read)), (depth, values(&clip)));
    }

    #[test]
    fn gaps_are_found_through_jitter(
        strides in vec(prop_oneof![9 => Just(1usize), 1 => 2..5usize], 30..60),
        jitter in vec(-0.04..0.04, 60),
        period in 1e-3..1e3,
    ) {
        let steps: Vec<usize> = strides.iter().scan(0, |step, stride| Some(std::mem::replace(step, *step + stride))).collect();
        let row = |(step, jitter): (&usize, &f64)| format!("{},1\n", 100.0 + (*step as f64 + jitter) * period);
        let read = table(format!("time,a\n{}", steps.iter().zip(&jitter).map(row).collect::<String>())).unwrap();
        let grid = values(&read.on_grid().unwrap());
        prop_assert_eq!((0..grid.len()).filter(|&step| !grid[step].is_nan()).collect::<Vec<_>>(), steps);
    }

    #[test]
    fn damage_gives_frames_or_an_error_that_names_the_file(
        name in select(&["a.npy", "a.csv", "a.ts", "a.gif", "a.tif", "a.png"][..]),
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), select(&b",;:\"\n -.09"[..])]), 1..5),
        cut in proptest::option::weighted(0.2, any::<Index>()),
    ) {
        let scratch = Scratch::new();
        let mut bytes = match name {
            "a.csv" => b"Title\ntime,a,who\n2024-01-01,1.5,x\n2024-01-02,,\"y\"\n2024-01-04,3,z\n".to_vec(),
            "a.ts" => b"@classLabel true a b\n@data\n1,2:3,?:a\n4:5:b\n".to_vec(),
            _ => std::fs::read(scratch.save(name, &ramp(1, &[3, 4, 3]))).unwrap(),
        };
        edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        match read_with(scratch.file(name, bytes), &Default::default()) {
            Ok(sequences) => prop_assert!(sequences.iter().all(|read| !read.is_empty() && read.check_finite().is_ok())),
            Err(error) => prop_assert!(error.to_string().contains(name), "{error}"),
        }
    }
}
