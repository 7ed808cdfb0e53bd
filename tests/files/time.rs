//! Time stamps, and the grid of steps that they give.

use framefold::{Error, Preparation, Sequence};

use crate::support::*;

/// A table with these stamps, whose channel counts down from 9.
fn stamped(name: &str, stamps: &[&str]) -> String {
    let rows = stamps.iter().enumerate().map(|(row, stamp)| format!("{stamp};{}\n", 9 - row as i32));
    format!("{name};a\n{}", rows.collect::<String>())
}

fn steps(text: &str) -> Option<Vec<usize>> {
    let read = table(text).unwrap();
    assert_eq!(read.width(), 1, "{text}");
    read.source.steps.map(|steps| steps.to_vec())
}

#[test]
fn a_gap_in_time_is_the_regular_grid_with_rows_missing() {
    let read = table(stamped("time", &["0", "1", "2", "5", "6"])).unwrap();
    let grid = read.on_grid().unwrap();
    assert_values(&grid, &[9.0, 8.0, 7.0, NAN, NAN, 6.0, 5.0]);
    assert_eq!(as_csv(&grid), "time;a\n0;9\n1;8\n2;7\n3;NaN\n4;NaN\n5;6\n6;5\n");
    let result = Sequence::new((0..7).map(f64::from).collect::<Vec<_>>(), &[1]).unwrap();
    assert_eq!(as_csv(&read.pick_rows(&result).unwrap()), "time;a\n0;0\n1;1\n2;2\n5;5\n6;6\n");
    assert_values(&read.slice(2..4).on_grid().unwrap(), &[7.0, NAN, NAN, 6.0]);
    assert_refused(read.pick_rows(&read), &["spans 7 steps"]);
}

#[test]
fn time_that_runs_backwards_names_the_row() {
    let text = stamped("time", &["0", "1", "3", "2", "4"]);
    assert_refused(table(&text), &["line 5", "row 4", "backwards"]);
    let ignored = prepared(Preparation { exclude: words(&["time"]), ..Default::default() });
    assert_eq!(noted_table(text, &ignored).unwrap().0[0].len(), 5);
}

#[test]
fn absent_rows_get_stamps_in_the_spelling_of_the_others() {
    let spellings = [
        ["0.1", "0.2", "0.3", "0.4"],
        ["2024-02-27", "2024-02-28", "2024-02-29", "2024-03-01"],
        ["20240227", "20240228", "20240229", "20240301"],
        ["01/02/2024", "02/02/2024", "03/02/2024", "04/02/2024"],
        ["02/01/2024", "02/02/2024", "02/03/2024", "02/04/2024"],
        ["30.12.23", "31.12.23", "01.01.24", "02.01.24"],
        ["30-Dec-2023", "31-Dec-2023", "01-Jan-2024", "02-Jan-2024"],
        ["2024-03-09T10:00:00Z", "2024-03-09T10:00:01Z", "2024-03-09T10:00:02Z", "2024-03-09T10:00:03Z"],
        [
            "2024-03-31T01:00:00+01:00",
            "2024-03-31T03:00:00+02:00",
            "2024-03-31T04:00:00+02:00",
            "2024-03-31T05:00:00+02:00",
        ],
        ["03/19/2024 11:00 AM", "03/19/2024 12:00 PM", "03/19/2024 01:00 PM", "03/19/2024 02:00 PM"],
        ["2024-03-09", "2024-03-09 06:00:00", "2024-03-09 12:00:00", "2024-03-09 18:00:00"],
        ["23:59:59", "23:59:59.500", "00:00:00", "00:00:00.500"],
        ["10/03/2004;22.00.00", "10/03/2004;23.00.00", "11/03/2004;00.00.00", "11/03/2004;01.00.00"],
    ];
    for [first, second, absent, last] in spellings {
        let name = if first.contains(';') { "Date;Time" } else { "Date" };
        let filled = as_csv(&table(stamped(name, &[first, second, last])).unwrap().on_grid().unwrap());
        assert_eq!(filled, format!("{name};a\n{first};9\n{second};8\n{absent};NaN\n{last};7\n"));
    }
}

#[test]
fn rough_stamps_make_no_false_gaps() {
    assert_eq!(steps(&stamped("t", &["0", "1", "2.7", "3", "4.1", "5", "6"])), None);
    assert_eq!(steps(&stamped("Time (s)", &["0", "0", "0", "1", "1", "1", "2"])), None);
    assert_eq!(steps(&stamped("month", &["2023-12-01", "2024-01-01", "2024-02-01", "2024-03-01"])), None);
    let rounded = stamped("time_ms", &["0", "33", "67", "100", "133", "167", "200", "10200"]);
    assert_eq!(steps(&rounded).unwrap()[7], 306);
    assert_eq!(steps(&stamped("", &["0", "1", "2", "4"])), Some(vec![0, 1, 2, 4]));
}

#[test]
fn a_temperature_is_not_a_time() {
    assert_eq!(table(stamped("T", &["13.6", "13.3", "11.9", "14.0"])).unwrap().width(), 2);
    assert_eq!(table("0,5\n1,6\n2,4\n").unwrap().width(), 2);
}

#[test]
fn a_vast_gap_is_refused_before_it_is_filled() {
    let read = table(stamped("time", &["0", "1", "2", "1e12"])).unwrap();
    assert!(matches!(read.on_grid(), Err(Error::Limit(message)) if message.contains("--exclude")));
}
