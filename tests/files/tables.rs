//! Dialects, headers and columns of tables.

use framefold::io::{self, ReadOptions};
use framefold::{Preparation, Sequence};

use crate::support::*;

#[test]
fn every_ordinary_form_reads_as_the_clean_one() {
    let forms = [
        "a,b\n1.5,-20.25\n2.5,\n3.75,1000.5\n",
        "1.5,-20.25\n2.5,nan\n3.75,1000.5",
        "a,b\r1.5,-20.25\r2.5,NULL\r3.75,1000.5\r",
        "\u{feff}a;b;\r\n1,5;-20,25;\r\n2,5;NA;\r\n3,75;1.000,5;\r\n;;\r\n",
        "sep=;\na;b\n1.5;-20.25\n2.5;#N/A\n3.75;1'000.5\n",
        "\"a\", \"b\"\n\"1.5\", \"−20.25\"\n\"2.5\", \"?\"\n\"3.75\",\"1,000.5\"\n",
        "a,b\n$1.50,($20.25)\n$2.50,-\n$3.75,\"$1,000.50\"\n",
        "a|b\n1.5|20.25-\n2.5|n/a\n3.75|1.0005D+03\n",
        "# a b\n1.5e+00 -2.025e+01\n2.5e+00 nan\n3.75e+00 1.0005e+03\n",
        "   a      b\n----  -----\n 1,5 \t-20,25\n 2,5    NaN\n3,75\t1000,5\n",
        "Pump test 4\n\nwhen\ta\tb\n2020-03-09 10:14:33\t1.5\t-20.25\n2020-03-09 10:14:34\t2.5\t\n2020-03-09 10:14:35\t3.75\t1000.5\n",
        "Device: X1\nRate,100\n2024,\n\na,b\n1.5,-20.25\n\n# paused\n2.5,\n3.75,1000.5\nEnd of file\n",
        "a,b\n[m],[kg]\n1.5,-20.25\n2.5,\n3.75,1000.5\n",
        "a,b\n-,-\n1.5,-20.25\na,b\n2.5\n3.75,1000.5\n",
        ",a,b\n0,1.5,-20.25\n1,2.5,\n2,3.75,1000.5\n",
        ",0,1\n0,1.5,-20.25\n1,2.5,\n2,3.75,1000.5\n",
        "0,1\n1.5,-20.25\n2.5,\n3.75,1000.5\n",
        "\"a\" \"b\"\n\"1\" 1.5 -20.25\n\"2\" 2.5 NA\n\"3\" 3.75 1000.5\n",
        ",,,\n,a,,b\n,1.5,,-20.25\n,2.5,,\n,3.75,,1000.5\n",
        "who,a,b,remark\nx,1.5,-20.25,\n#7,2.5,,\"two\nlines, 3\"\nz,3.75,1000.5,\nTotal,7.75,980.25,\n",
        "time,400,410\n0.5,1.5,-20.25\n1.0,2.5,\n1.5,3.75,1000.5\n",
    ];
    let wide: Vec<u8> = "\u{feff}a\tb\r\n1.5\t-20.25\r\n2.5\t\r\n3.75\t1000.5\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let latin = b"\xb0C,\xb5m\n1.5,-20.25\n2.5,\n3.75,1000.5\n";
    for form in forms.iter().map(|form| form.as_bytes()).chain([&wide[..], latin]) {
        let text = String::from_utf8_lossy(form);
        let read = table(form).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert!(
            same(&values(&read), &[1.5, -20.25, 2.5, NAN, 3.75, 1000.5]),
            "{text:?} gave {:?}",
            values(&read)
        );
        assert_eq!(read.shape(), [2], "{text:?}");
    }
}

#[test]
fn faults_name_the_line_and_the_column() {
    assert_refused(
        table("a,speed\r\n1,2\r\n\r\n5,6..1\r\n7,8\r\n"),
        &["table.csv, line 4", "\"6..1\"", "\"speed\""],
    );
    assert_refused(table("a,b\n1,x2\n3,4\n5,6\n"), &["line 2", "\"x2\""]);
    assert_refused(table("about 1.5,2\n3,4\n5,6\n"), &["line 1", "about 1.5"]);
    assert_refused(table("a,b\n1,2\n3,inf\n"), &["line 3", "infinite"]);
    assert_refused(table("a,b\n1,2\n3,4,5\n6,7\n"), &["line 3", "3 cells"]);
    assert_refused(table("1 2 3\n4 5\n6 7 8\n9 8 7\n"), &["line 2", "2 cells"]);
    assert_refused(table("a,who\n1,x\n2,\"y\n3,z\n4,w\n"), &["line 3", "never closed"]);
    assert_refused(table(""), &["table.csv is empty"]);
    assert_refused(table("a,b\n"), &["no rows of numbers"]);
    assert_refused(table(b"PK\x03\x04\0\0"), &["not plain text"]);
}

#[test]
fn doubtful_commas_are_refused_until_an_option_settles_them() {
    let decimal = |comma| ReadOptions { decimal_comma: Some(comma), ..ReadOptions::default() };
    let grouped = "a\tb\n1,234\t2\n3,456\t4\n";
    assert_refused(table(grouped), &["1,234", "--decimal"]);
    assert_values(&noted_table(grouped, &decimal(true)).unwrap().0[0], &[1.234, 2.0, 3.456, 4.0]);
    assert_values(&noted_table(grouped, &decimal(false)).unwrap().0[0], &[1234.0, 2.0, 3456.0, 4.0]);
    let single = "level\n1,5\n2,25\n";
    assert_refused(table(single), &["one number or two"]);
    assert_values(&noted_table(single, &decimal(true)).unwrap().0[0], &[1.5, 2.25]);
}

#[test]
fn rows_of_empty_cells_are_missing_frames_except_at_the_end() {
    let (read, notes) = noted_table("a,b\n,\n1,\n,\n,3\n,\n", &ReadOptions::default()).unwrap();
    assert_values(&read[0], &[NAN, NAN, 1.0, NAN, NAN, NAN, NAN, 3.0]);
    assert!(notes.contains("2 rows of empty cells"), "{notes}");
    assert_values(&table("a\n1.5\n\"\"\n\n2.5\n").unwrap(), &[1.5, NAN, 2.5]);
}

#[test]
fn a_column_may_start_late() {
    let text = format!("a,b,remark\n{}2,7,late\n", "1,,\n".repeat(400));
    let read = table(text).unwrap();
    assert_eq!((read.len(), read.frame::<f64>(400)), (401, vec![2.0, 7.0]));
}

#[test]
fn results_keep_the_header_and_the_columns_that_were_not_modelled() {
    let text = "time;a;label;b;who\n0,5;1,5;0;-200;\"x;y\"\n1,0;ERR;1;4;z\n";
    let options = prepared(Preparation {
        exclude: words(&["LABEL"]),
        missing: words(&["-200", "ERR"]),
        ..Default::default()
    });
    let (read, notes) = noted_table(text, &options).unwrap();
    assert_values(&read[0], &[1.5, NAN, NAN, 4.0]);
    assert!(
        notes.contains("column \"time\" as time") && notes.contains("left out column \"who\""),
        "{notes}"
    );
    let result = Sequence::new(vec![0.25, 1.0, 2.0, 3.0], &[2]).unwrap().with_source(read[0].source.clone());
    assert_eq!(as_csv(&result), "time;a;label;b;who\n0,5;0,25;0;1;\"x;y\"\n1,0;2;1;3;z\n");
    assert_eq!(as_csv(&result.slice(1..2)), "time;a;label;b;who\n1,0;2;1;3;z\n");
    assert_eq!(as_csv(&result.clone().with_source(result.source.for_new_frames())), "a,b\n0.25,1\n2,3\n");
}

#[test]
fn columns_are_chosen_by_name_number_or_model() {
    let text = "a,b,c,d\n1,2,3,4\n5,6,7,9\n";
    let first_row = |options: &ReadOptions| noted_table(text, options).map(|read| read.0[0].frame::<f64>(0));
    let columns = |list: &[&str]| prepared(Preparation { columns: words(list), ..Default::default() });
    assert_eq!(first_row(&columns(&["d", "0-1"])).unwrap(), [4.0, 1.0, 2.0]);
    assert_refused(first_row(&columns(&["e"])), &["no column \"e\"", "a, b, c, d"]);
    let absent = prepared(Preparation { exclude: words(&["label"]), ..Default::default() });
    assert_refused(first_row(&absent), &["no column \"label\""]);
    let for_model = ReadOptions { model_shape: Some(vec![2]), model_channels: words(&["c", "a"]), ..absent };
    assert_eq!(first_row(&for_model).unwrap(), [3.0, 1.0]);
    let two_channels = ReadOptions { model_shape: Some(vec![2]), ..ReadOptions::default() };
    assert_values(&noted_table("a,b\n1,\n2,\n", &two_channels).unwrap().0[0], &[1.0, NAN, 2.0, NAN]);
}

#[test]
fn a_pose_trackers_likelihoods_are_confidences() {
    let text = "scorer,net,net,net,net,net,net\nbodyparts,nose,nose,nose,tail tip,tail tip,tail tip\n\
                coords,x,y,likelihood,x,y,likelihood\n0,1.5,2,0.5,3,4,1.0\n1,5,6,0.25,7,8,\n";
    let read = table(text).unwrap();
    assert_values(&read, &[1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
    assert_eq!(read.source.channels.as_deref().unwrap(), ["nose_x", "nose_y", "tail tip_x", "tail tip_y"]);
    assert_eq!(read.source.confidence.as_deref().unwrap(), [0.5, 0.5, 1.0, 1.0, 0.25, 0.25, 0.0, 0.0]);
    assert_eq!(as_csv(&read), text);
}

#[test]
fn a_column_can_name_the_sequences() {
    let options = ReadOptions { sequence_column: Some("run".into()), ..ReadOptions::default() };
    let text = "run,time,a\n7,0,1\n3,0,5\n7,1,2\n3,1,6\n7,3,3\n";
    let runs = noted_table(text, &options).unwrap().0;
    assert_eq!(runs.iter().map(values).collect::<Vec<_>>(), [vec![1.0, 2.0, 3.0], vec![5.0, 6.0]]);
    assert!(runs[1].name().ends_with("table.csv[3]") && runs[1].source.steps.is_none());
    assert_eq!(as_csv(&runs[0].on_grid().unwrap()), "run,time,a\n7,0,1\n7,1,2\n7,2,NaN\n7,3,3\n");
}

#[test]
fn text_never_becomes_a_formula() {
    assert_eq!(as_csv(&table("=a(),who\n-1,@SUM(A1)\n2,+x\n").unwrap()), "'=a(),who\n-1,'@SUM(A1)\n2,'+x\n");
    let scratch = Scratch::new();
    io::write_records(scratch.path("out.csv"), [["=1+1", "-2.5", "a;=b", "say \"hi\""]]).unwrap();
    assert_eq!(
        std::fs::read_to_string(scratch.path("out.csv")).unwrap(),
        "'=1+1,-2.5,\"a;=b\",\"say \"\"hi\"\"\"\n"
    );
    assert_refused(io::write_records(scratch.path("out.mp4"), [["a"]]), &[".csv"]);
}

#[test]
fn a_long_table_is_cut_into_pieces_only_between_rows() {
    let row = |row: usize| format!("{row},{},\"line one\nline, two\"\n", row % 7);
    let text = format!("frame,a,who\n{}", (0..120_000).map(row).collect::<String>());
    let read = table(&text).unwrap();
    assert!(values(&read).into_iter().eq((0..120_000).map(|row| f64::from(row % 7))));
    assert!(as_csv(&read) == text);
    assert_refused(table(text + "120000,x,y\n"), &["line 240002"]);
}
