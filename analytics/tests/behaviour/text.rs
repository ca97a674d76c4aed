//! Text as sketches print it, brokers carry it and people save it.

use trundle_analytics::text::{Decoder, Format, MAX_LINE, TimeField};
use trundle_analytics::{Record, Rejections};
use trundle_streams::Time;

use crate::{assert_has, seconds};

fn decoder(format: Format, columns: &[&str]) -> Decoder {
    Decoder::new(
        format,
        &columns
            .iter()
            .map(|name| name.to_string())
            .collect::<Vec<_>>(),
        None,
    )
}

fn records(mut decoder: Decoder, text: impl AsRef<[u8]>) -> (Vec<Record>, Rejections) {
    let mut records = Vec::new();
    decoder.feed(text.as_ref(), Time::ZERO, |record| records.push(record));
    decoder.finish(Time::ZERO, |record| records.push(record));
    (records, decoder.rejected().clone())
}

/// The records as JSON with single quotes, and how many lines were rejected.
fn read(decoder: Decoder, text: impl AsRef<[u8]>) -> (String, u64) {
    let (records, rejected) = records(decoder, text);
    (
        records
            .iter()
            .map(Record::to_string)
            .collect::<String>()
            .replace('"', "'"),
        rejected.count,
    )
}

fn port(format: Format, columns: &[&str]) -> Decoder {
    let mut decoder = decoder(format, columns);
    decoder.port_opened(Time::ZERO);
    decoder
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for (text, rejected) in [
        ("t,v\n1,1234.5\n2,-0.25\n", 0),
        ("\u{feff}t,v\r\n1,1234.5\r\n\r\n,\r\n2,-0.25", 0),
        ("t, v,\r1, 1.2345e3,\r2.0, -.25,\r", 0),
        ("t;v\n1;1234,5\n2;-0,25\n", 0),
        ("t;v\n1;1.234,5\n2;-0,25\n", 0),
        ("t\tv\n1\t1\u{a0}234,5\n2\t-0,25\n", 0),
        ("\"t\",\"v\"\n\"1\",\"1,234.5\"\n\"2\",\"-0.25\"\n", 0),
        ("sep=;\nt;v\n1;1234.5\n2;-0.25\n", 1),
        (
            "Lab report,\n,\nExported,2024-01-31\nt,v\n1,1234.5\nt,v\n2,-0.25\nTotal,1234.25\n",
            3,
        ),
        ("Time,Values\nt,v\n[s],°C\n1,1234.5\n2,-0.25\n", 2),
        ("# Run 7, wet\n# t,v\n1,1234.5\n\"stray,3\n2,-0.25\n", 2),
    ] {
        assert_eq!(
            read(decoder(Format::Csv, &[]), text),
            ("{'t':1,'v':1234.5}{'t':2,'v':-0.25}".into(), rejected),
            "{text}"
        );
    }
}

#[test]
fn cells_keep_their_place_and_their_text() {
    for (text, expected) in [
        (
            "a,b,c\n1,,ovf\nnan,TRUE,#DIV/0!",
            "{'a':1,'b':null,'c':null}{'a':null,'b':true,'c':null}",
        ),
        ("a\tb\n\t2\n1\t\n", "{'a':null,'b':2}{'a':1,'b':null}"),
        (
            "a,b\n\"x, \"\"y\"\"\nz\",1\nw,\n",
            r"{'a':'x, \'y\'\nz','b':1}{'a':'w','b':null}",
        ),
        (
            "id,ip\n12345678901234567890,192.168.100.200",
            "{'id':12345678901234567890,'ip':'192.168.100.200'}",
        ),
        (",a,a\n0,1,2", "{'_1':0,'a':1,'a_3':2}"),
        (
            "door,state\nfront,open\nback,shut",
            "{'door':'front','state':'open'}{'door':'back','state':'shut'}",
        ),
        ("temp\n21.5\n22", "{'temp':21.5}{'temp':22}"),
        ("a;b\n1.234;0,5\n", "{'a':1234,'b':0.5}"),
    ] {
        assert_eq!(
            read(decoder(Format::Csv, &[]), text),
            (expected.into(), 0),
            "{text}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let long = format!("{}\n", "1".repeat(MAX_LINE + 1));
    let wide = format!(
        "{{{}}}",
        (0..1025).map(|n| format!("\"{n}\":1,")).collect::<String>()
    );
    for (format, text, cause) in [
        (
            Format::Csv,
            "a,b\n\"1,234\",5\n",
            "line 2: `1,234` is ambiguous: it could be a fraction or thousands",
        ),
        (Format::Csv, "1,2\n", "set `columns`"),
        (
            Format::Csv,
            "a,b\n1,2\n1,2,3\n",
            "line 3: it has 3 cells, but the table has 2 columns",
        ),
        (Format::Csv, "a\0,\0b\0\n\x001\0,\x002\0\n", "UTF-16"),
        (Format::Csv, &long, "longer than"),
        (Format::Json, "{\n\"a\": 1\n}", "one line"),
        (Format::Json, &"{\"a\":".repeat(40), "nested more than"),
        (
            Format::Json,
            &format!("{{\"a\":{}", "[".repeat(99_999)),
            "nested more than",
        ),
        (Format::Json, &wide, "more than 1024 fields"),
        (Format::Plotter, "Connecting to: home", "not a reading"),
    ] {
        assert_has(records(decoder(format, &[]), text).1.latest, cause);
    }
}

#[test]
fn a_port_survives_a_cut_line_noise_status_messages_and_reboots() {
    let text = b"3.5,40\r\n\xff\0\xfeBooting, please wait\r\n\xf0\x80t,h\r\n21.5,41\r\nError code, 5\r\n\0\x0022,42\r\n2\x003,4\r\nt,h\r\n23,43\r\n";
    assert_eq!(
        read(port(Format::Csv, &[]), text),
        ("{'t':21.5,'h':41}{'t':22,'h':42}{'t':23,'h':43}".into(), 4)
    );
    assert_eq!(
        read(port(Format::Csv, &["a", "b"]), "3.5,40\na,b\n1,2\n"),
        ("{'a':1,'b':2}".into(), 1)
    );
    assert_eq!(
        read(port(Format::Json, &[]), "5}\n\u{1}{\"a\":nan}\nready\n"),
        ("{'a':null}".into(), 2)
    );
    assert_eq!(
        read(port(Format::Plotter, &[]), "mp:1\ntemp:2\n"),
        ("{'temp':2}".into(), 1)
    );
}

#[test]
fn a_first_line_that_follows_a_silence_is_whole() {
    let (mut decoder, mut count) = (port(Format::Plotter, &[]), 0);
    decoder.feed(b"1 2\n3", seconds(0.1), |_| count += 1);
    decoder.port_opened(seconds(5.0));
    decoder.feed(b"4 5\n", seconds(6.0), |record| {
        assert_eq!(record.number("value1"), Some(4.0))
    });
    assert_eq!((count, decoder.rejected().count), (1, 1));
}

#[test]
fn another_sketch_brings_another_header() {
    let text = "a,b\n1,2\nhello,world\n3,4\nb,a\n5,6\nx,y,z\n7,8,9\n";
    assert_eq!(
        read(port(Format::Csv, &[]), text),
        (
            "{'a':1,'b':2}{'a':3,'b':4}{'b':5,'a':6}{'x':7,'y':8,'z':9}".into(),
            1
        )
    );
}

#[test]
fn plotter_lines_are_labelled_or_bare() {
    let text = "a:1,b:2\ntemp: 21.5\twind speed : ovf\n1 2\n3,\t4,\n5\n12:30:01\n";
    let expected = "{'a':1,'b':2}{'temp':21.5,'wind speed':null}{'x':1,'y':2}{'x':3,'y':4}";
    assert_eq!(
        read(decoder(Format::Plotter, &["x", "y"]), text),
        (expected.into(), 2)
    );
}

#[test]
fn a_message_keeps_its_shape_and_gains_its_topic() {
    let nested = r#"{"a":{"b":{"c":1.5},"e":{}},"a.b":"é\n","id":18446744073709551615,"l":[1.0,{"x":"] "}],"topic":"t/1"}"#;
    for (payload, expected) in [
        (nested, nested),
        (
            "{ \"l\" : [ 1,\n nan ], \"topic\": \"forged\" }",
            r#"{"l":[1,null],"topic":"t/1"}"#,
        ),
        ("21.50", r#"{"value":21.5,"topic":"t/1"}"#),
        (
            r#"[{"a":1},{"a":2}]"#,
            r#"{"a":1,"topic":"t/1"}{"a":2,"topic":"t/1"}"#,
        ),
    ] {
        let mut json = String::new();
        decoder(Format::Json, &[]).message(payload.as_bytes(), Some("t/1"), Time::ZERO, |record| {
            json += &record.to_string()
        });
        assert_eq!(json, expected);
    }
}

/// The event time in milliseconds of each cell of a column.
fn times(setting: &str, cells: &[&str]) -> (Vec<i64>, Rejections) {
    let setting: TimeField = serde_json::from_str(setting).unwrap();
    let rows: String = cells.iter().map(|cell| format!("{cell};1\n")).collect();
    let (records, rejected) = records(
        Decoder::new(Format::Csv, &[], Some(&setting)),
        format!("T;v\n{rows}"),
    );
    (
        records
            .iter()
            .map(|record| record.event_time().unwrap().as_nanos() / 1_000_000)
            .collect(),
        rejected,
    )
}

#[test]
fn one_moment_has_many_spellings() {
    let spellings = [
        "1706711400.25",
        "2024-01-31 14:30:00.25",
        "2024-01-31T20:00:00.250+05:30",
        "2024-01-31T09:30:00,25-0500",
        "2024/1/31 14:30:00.25Z",
        "31.01.2024, 14:30:00.25",
        "1/31/24 2:30:00.25 PM",
        "Wed, 31 Jan 2024 14:30:00.25 GMT",
        "January 31, 2024 14:30:00.25",
    ];
    assert_eq!(times(r#""t""#, &spellings).0, [1_706_711_400_250; 9]);
    assert_eq!(
        times(r#"{"field":"t","unit":"days"}"#, &["45322.6041666667"]).0,
        [1_706_711_400_000]
    );
    assert_eq!(
        times(r#"{"field":"t","dates":"day_first"}"#, &["02/01/1970"]).0,
        [86_400_000]
    );
    assert_eq!(
        times(r#""t""#, &["13/01/1970", "02/01/1970", "00:01:02.5"]).0,
        [1_036_800_000, 86_400_000, 62_500]
    );
}

#[test]
fn a_time_that_is_ambiguous_or_wrong_is_refused_with_the_fix() {
    for (cell, cause) in [
        ("01/02/2024", "day_first"),
        ("45322.6041666667", "spreadsheet"),
        ("1706711400250", "milliseconds"),
        ("2023-02-29", "calendar"),
        ("9999-01-01", "between the years"),
        ("", "not a number"),
    ] {
        assert_has(times(r#""t""#, &[cell]).1.latest, cause);
    }
    assert_has(times(r#""stamp""#, &["1"]).1.latest, "the fields are: T, v");
}

#[test]
fn millis_counts_on_when_it_wraps_but_not_when_the_board_reboots() {
    let (times, _) = times(
        r#"{"field":"t","unit":"ms"}"#,
        &["9000", "20", "2000000000", "4294967290", "4"],
    );
    assert_eq!(
        times,
        [9000, 20, 2_000_000_000, 4_294_967_290, 4_294_967_300]
    );
}

#[test]
fn what_would_be_misread_in_silence_is_an_ambiguity() {
    for (text, cause) in [
        (&b"room,t\nB\xfcro,1\n"[..], "line 2: it is not UTF-8"),
        (b"a;b\n1.013;6\n1.020,5;7\n", "another decimal mark"),
    ] {
        let mut decoder = decoder(Format::Csv, &[]);
        decoder.feed(text, Time::ZERO, drop);
        assert_has(decoder.ambiguity(), cause);
    }
    let typeset = "t,v\nseconds,celsius\n1,−3.5\nMax,−3.5\n";
    assert_eq!(
        read(decoder(Format::Csv, &[]), typeset),
        ("{'t':1,'v':-3.5}".into(), 2)
    );
}
