//! What a verb does not model comes out as it went in, and no input is lost.

use framefold::io::{self, ReadOptions};
use framefold::{Model, Sequence, Settings};

use crate::support::*;

fn wave(row: usize) -> f64 {
    (0.3 * row as f64).sin()
}

fn rows(header: &str, count: usize, row: impl Fn(usize) -> String) -> String {
    format!("{header}\n{}", (0..count).map(|at| row(at) + "\n").collect::<String>())
}

#[test]
fn no_output_is_an_input_or_another_output_by_any_spelling() {
    let scratch = Scratch::new();
    let text = rows("a", 100, |row| wave(row).to_string());
    scratch.file("a.csv", &text);
    scratch.file("sub/keep", "");
    scratch.save("frames", &ramp(8, &[8, 8]));
    scratch.succeeds("fit a.csv -o a.ffm");
    std::fs::hard_link(scratch.path("a.csv"), scratch.path("hard.csv")).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink("a.csv", scratch.path("soft.csv")).unwrap();
    let mut spellings = vec!["a.csv", "./sub/../a.csv", "hard.csv"];
    spellings.extend(cfg!(unix).then_some("soft.csv"));
    let verbs = [
        "forecast a.csv -m a.ffm -n 3 -o",
        "detect a.csv -m a.ffm -o",
        "filter a.csv -m a.ffm -o",
        "embed a.csv -o",
        "sample a.csv -o",
        "sample a.ffm --from a.csv -o",
        "convert a.csv -o",
        "fit a.csv -o",
        "decode a.csv -m a.ffm -o",
        "score a.csv -m a.ffm --per-frame",
        "smooth a.csv -o b.csv --std",
        "smooth a.csv --end 10 -o",
    ];
    for (verb, spelling) in verbs.iter().flat_map(|verb| spellings.iter().map(move |name| (verb, name))) {
        scratch.fails(&format!("{verb} {spelling}"), "would replace the input");
    }
    scratch.fails("classify a.csv -m a.ffm -o a.ffm", "would replace the input");
    scratch.fails("sample frames/*.png -o frames", "would replace the input");
    scratch.fails("convert frames --end 1 -o frames/frame000003.png", "would replace the input");
    scratch.fails("smooth frames --mask frames/frame000001.png -o frames/", "would replace the input");
    scratch.fails("smooth a.csv -o b.csv --std sub/../b.csv", "two outputs");
    scratch.fails("filter a.csv -m a.ffm --std -", "two outputs");
    let piped = std::fs::File::open(scratch.path("a.csv")).unwrap();
    assert!(!scratch.command("detect - -m a.ffm -o a.csv").stdin(piped).output().unwrap().status.success());
    assert_eq!(scratch.text("a.csv"), text);
    scratch.succeeds("smooth a.csv -o a.csv");
    assert_eq!(io::read(scratch.path("a.csv")).unwrap().len(), 100);
}

#[test]
fn channels_are_matched_by_name_and_names_that_match_in_part_are_refused() {
    let text = |header: &str, warm_first: bool| {
        rows(header, 100, |row| {
            let [warm, damp] = [20.0 + wave(row), 60.0 + wave(row + 5)];
            if warm_first { format!("{warm},{damp}") } else { format!("{damp},{warm}") }
        })
    };
    let [usual, swapped, renamed] = [("temp,hum", true), ("HUM,temp", false), ("hum,temperature", false)]
        .map(|(header, warm_first)| table(text(header, warm_first)).unwrap());
    let model = Model::fit(&[usual.clone(), swapped.clone()], &Settings::default()).unwrap();
    assert_eq!(model.log_evidence(&swapped).unwrap(), model.log_evidence(&usual).unwrap());
    let smoothed = table(as_csv(&model.smooth(&swapped).unwrap().mean)).unwrap();
    assert!(smoothed.source.channels == swapped.source.channels && smoothed.frame::<f64>(9)[0] > 50.0);
    assert_refused(model.smooth(&renamed), &["no column \"temp\"", "--columns"]);
    assert_refused(Model::fit(&[usual, renamed], &Settings::default()), &["no column \"temp\""]);
    let options = ReadOptions { model_channels: words(&["temp", "hum"]), ..ReadOptions::default() };
    assert_refused(noted_table(text("hum,temperature", false), &options), &["no column \"temp\""]);
}

#[test]
fn a_table_keeps_its_bytes() {
    let files: [&[u8]; 5] = [
        b"Mesur\xe9 \xe0 Lyon\r\n\r\nTemp \xb0C,site\r\n1.5,Caf\xe9\r\n# arr\xeat\r\n2,  \x83\x41\r\n3,x\r\nFin du relev\xe9\r\n",
        "\u{feff}a;b;\n1,5;é;\n2;ü;\n".as_bytes(),
        b"# Source: Guniva\n1.5,2\n3,4\n",
        b"# a,b\n1.5,2\n3,4\n",
        b"a b\n1.5 2\n3 4\n",
    ];
    for bytes in files {
        let scratch = Scratch::new();
        let read = io::read(scratch.file("in.txt", bytes)).unwrap();
        assert_eq!(std::fs::read(scratch.save("out.txt", &read)).unwrap(), bytes, "{}", bytes.escape_ascii());
    }
    assert_eq!(as_csv(&table("=cmd(),1\n\na,b\n1,2\n3,4\n").unwrap()), "\"'=cmd(),1\"\n\na,b\n1,2\n3,4\n");
}

#[test]
fn a_comment_above_a_table_is_not_its_header() {
    assert_eq!(table("# Source: Guniva\n1.5,2\n3,4\n").unwrap().source.channels, None);
}

#[test]
fn a_forecast_goes_on_in_the_spelling_and_the_calendar_of_its_past() {
    let cases: [(&[&str], &[&str]); 8] = [
        (&["2024-02-28 22:00", "2024-02-28 23:00"], &["2024-02-29 00:00", "2024-02-29 01:00"]),
        (&["2024-01-05", "2024-01-08", "2024-01-09", "2024-01-11"], &["2024-01-12", "2024-01-15"]),
        (&["2023-10-01", "2023-11-01", "2023-12-01"], &["2024-01-01", "2024-02-01"]),
        (&["31.10.2023", "30.11.2023", "31.12.2023"], &["31.01.2024", "29.02.2024"]),
        (&["2023-09-29", "2023-10-31", "2023-11-30"], &["2023-12-29", "2024-01-31"]),
        (&["2022-04", "2022-07", "2022-10"], &["2023-01", "2023-04"]),
        (&["0.1", "0.2", "0.3"], &["0.4", "0.5"]),
        (
            &["2024-03-30T00:00:00+01:00", "2024-03-31T00:00:00+01:00", "2024-04-01T00:00:00+02:00"],
            &["2024-04-02T00:00:00+02:00", "2024-04-03T00:00:00+02:00"],
        ),
    ];
    for (past, future) in cases {
        let past = table(rows("date,who,v", past.len(), |row| format!("{},me,7", past[row]))).unwrap();
        let ahead = Sequence::new(vec![7.0; 2], &[1]).unwrap().with_source(past.source.following(2));
        assert_eq!(as_csv(&ahead), rows("date,v", 2, |row| format!("{},7", future[row])));
    }
}

#[test]
fn forecasts_and_their_plots_are_dated() {
    let scratch = Scratch::new();
    let month = |row: usize| format!("{}-{:02}-01", 2000 + row / 12, 1 + row % 12);
    scratch.file("a.csv", rows("date,v", 120, |row| format!("{},{}", month(row), wave(row))));
    scratch.succeeds("fit a.csv -o a.ffm");
    scratch.succeeds("forecast a.csv -m a.ffm -n 30 -o next.csv --std std.csv --plot next.svg");
    assert!(["next.csv", "std.csv"].iter().all(|name| scratch.text(name).starts_with("date,v\n2010-01-01,")));
    assert!(scratch.text("next.svg").contains(">2012"));
    scratch.succeeds("smooth a.csv -o b.csv --plot b.svg");
    assert!(scratch.text("b.svg").contains(">2004"));
}

#[test]
fn weekends_and_the_hour_that_repeats_in_autumn_are_no_gaps() {
    let night =
        ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"].map(|time| format!("2024-10-27 {time}"));
    let days = ["04", "05", "08", "09", "10", "11"].map(|day| format!("2024-01-{day}"));
    for stamps in [night, days] {
        let text = rows("date,v", 6, |row| format!("{},{row}", stamps[row]));
        let read = table(&text).unwrap();
        assert_eq!((read.source.steps.clone(), as_csv(&read)), (None, text));
    }
    assert_refused(
        table("date,v\n2024-10-27 14:00,1\n2024-10-27 14:30,2\n2024-10-27 14:00,3\n"),
        &["backwards"],
    );
}

#[test]
fn one_far_stamp_takes_no_room() {
    let far =
        table(rows("time,v", 51, |row| format!("{},{}", if row < 50 { row } else { 1 << 40 }, wave(row))))
            .unwrap();
    let smoothed = framefold::smooth(&far, &Settings::default(), false).unwrap().mean;
    assert!(smoothed.len() == 51 && (smoothed.frame::<f64>(20)[0] - wave(20)).abs() < 0.05);
}

#[test]
fn a_trackers_scores_are_confidences_and_its_tracks_stay_apart() {
    let sleap = "track,frame_idx,instance.score,nose.x,nose.y,nose.score\n";
    let read = table(format!("{sleap}a,0,3.2,1,2,0.5\na,1,3.1,3,4,1.02\n")).unwrap();
    assert_eq!((read.width(), read.source.confidence.as_deref()), (2, Some(&[0.5, 0.5, 1.0, 1.0][..])));
    assert_eq!(table("credit score,b\n0.5,1\n0.7,2\n").unwrap().width(), 2);

    let scratch = Scratch::new();
    let row = |row: usize| {
        format!("{},{},1,{},5,0.9", ["a", "b"][row % 2], row / 2, 100.0 * (row % 2) as f64 + wave(row / 2))
    };
    scratch.file("two.csv", rows(sleap.trim(), 120, row));
    scratch.fails("smooth two.csv -o out.csv", "--sequence-column");
    scratch.succeeds("smooth two.csv --sequence-column track -o out.csv");
    for (row, line) in scratch.text("out.csv").lines().skip(1).enumerate() {
        let x: f64 = line.split(',').nth(3).unwrap().parse().unwrap();
        assert!(
            line.starts_with(["a", "b"][row % 2]) && (x - 100.0 * (row % 2) as f64).abs() < 1.5,
            "{line}"
        );
    }
}

#[test]
fn a_pose_header_may_hold_numbers_and_stand_over_empty_rows() {
    let header = "scorer,net,net,net\nindividuals,1,1,1\nbodyparts,2,2,2\ncoords,x,y,likelihood";
    let text =
        rows(header, 400, |row| if row < 300 { format!("{row},,,") } else { format!("{row},1,2,0.5") });
    let read = table(&text).unwrap();
    assert_eq!(
        (read.len(), read.source.channels.as_deref().unwrap()),
        (400, &words(&["1_2_x", "1_2_y"])[..])
    );
    assert!(as_csv(&read).starts_with(header) && read.source.confidence.is_some());
}

#[test]
fn a_mask_may_change_with_each_frame_in_every_verb() {
    let scratch = Scratch::new();
    let marked = |at: usize| at % 16 == at / 256 % 16;
    let frames = |level: &dyn Fn(usize) -> u8| {
        Sequence::new((0..40 * 256).map(level).collect::<Vec<_>>(), &[16, 16]).unwrap()
    };
    scratch.save("in", &frames(&|at| if marked(at) { 255 } else { 60 + (at * 7919 % 11) as u8 }));
    let mask = frames(&|at| u8::from(marked(at)));
    scratch.save("mask.npy", &mask);
    scratch.save("short.npy", &mask.slice(0..39));
    scratch.succeeds("fit in --mask mask.npy -o m.ffm");
    for verb in [
        "smooth in",
        "smooth in -m m.ffm",
        "filter in -m m.ffm",
        "smooth in --start 7 --size 8",
        "convert in --end 9",
    ] {
        scratch.succeeds(&format!("{verb} --mask mask.npy -o out.npy"));
        assert!(
            !values(&io::read(scratch.path("out.npy")).unwrap()).iter().any(|&level| level > 90.0),
            "{verb}"
        );
        if !verb.contains("--end") {
            scratch.fails(&format!("{verb} --mask short.npy -o out.npy"), "39 pictures");
        }
    }
    scratch.succeeds("detect in -m m.ffm --mask mask.npy -o out.csv");
}

#[test]
fn a_job_past_a_limit_is_refused_before_it_starts() {
    let scratch = Scratch::new();
    scratch.save("clip.npy", &ramp(8, &[60, 60]));
    scratch.fails("sample clip.npy -n 3400000 -o vast.tif", "4 GB");
    scratch.save("long.npy", &Sequence::new((0..20_001).map(wave).collect::<Vec<_>>(), &[]).unwrap());
    scratch.fails("fit long.npy --paper -o long.ffm", "20000");
}
