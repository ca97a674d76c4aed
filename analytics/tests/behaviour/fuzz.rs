//! Seeded fuzzing of the parsers. Set `FUZZ_ROUNDS` for a longer run.

use fastrand::Rng;
use serde_json::{Value as Json, json};
use trundle_analytics::text::{Decoder, Format, TimeField};
use trundle_analytics::{Graph, PipelineConfig, Record};
use trundle_streams::Time;

use crate::Rig;

fn rounds() -> impl Iterator<Item = Rng> {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    (0..rounds).map(Rng::with_seed)
}

fn jumble<'a>(random: &mut Rng, pieces: &[&'a str], most: usize) -> Vec<&'a str> {
    (0..random.usize(..most))
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}

#[test]
fn any_bytes_give_valid_json_and_the_same_records_however_they_are_cut() {
    let pieces = [
        "t,v\n",
        "t;v\n",
        "1,2\n",
        "t:1",
        "{\"t\":",
        "{\"t\":1,\"v\":[",
        "]}\n",
        "}\n",
        "\n",
        "\r",
        ",",
        ";",
        "\t",
        " ",
        ":",
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "]",
        "1",
        "0",
        "234",
        ".",
        "-",
        "+",
        "e",
        "é",
        "\0",
        "nan",
        "# ",
        "2024-01-31",
        "1/2/24",
        " 10:00",
        "99999999999999999999",
        "\u{a0}",
    ];
    for (round, mut random) in rounds().enumerate() {
        let mut bytes = jumble(&mut random, &pieces, 40).concat().into_bytes();
        if !bytes.is_empty() && random.u8(..4) == 0 {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        let format = [Format::Csv, Format::Json, Format::Plotter][round % 3];
        let columns = if random.u8(..4) == 0 {
            vec!["t".to_owned(), "v".to_owned()]
        } else {
            Vec::new()
        };
        let (time, is_port) = (random.bool().then(|| TimeField::from("t")), random.bool());
        let [whole, cut] = [usize::MAX, random.usize(1..5)].map(|size| {
            let (mut decoder, mut lines) =
                (Decoder::new(format, &columns, time.as_ref()), Vec::new());
            let mut out = |record: Record| lines.push(record.to_string());
            if is_port {
                decoder.port_opened(Time::ZERO);
            }
            bytes
                .chunks(size)
                .for_each(|chunk| decoder.feed(chunk, Time::ZERO, &mut out));
            decoder.finish(Time::ZERO, &mut out);
            decoder.message(&bytes, Some("a/b"), Time::ZERO, &mut out);
            (lines, decoder.rejected().clone())
        });
        assert_eq!(whole, cut, "round {round}");
        for line in whole.0 {
            assert!(
                serde_json::from_str::<serde::de::IgnoredAny>(&line).is_ok(),
                "round {round}: {line}"
            );
        }
    }
}

fn any_json(random: &mut Rng, depth: u8) -> Json {
    let text = |random: &mut Rng| {
        jumble(
            random,
            &["a", "b", ".", "\"", "\\", "\n", "é", "🤖", "]", " "],
            4,
        )
        .concat()
    };
    match if depth == 0 {
        6
    } else {
        random.u8(..if depth < 4 { 7 } else { 5 })
    } {
        0 => json!(random.bool().then(|| random.bool())),
        1 => json!(random.i64(..) >> random.u8(..64)),
        2 => json!(random.u64(..)),
        3 => json!((random.f64() - 0.5) * 10_f64.powi(random.i32(-30..9))),
        4 => json!(text(random)),
        5 => (0..random.u8(..4))
            .map(|_| any_json(random, depth + 1))
            .collect(),
        _ => (0..random.u8(..5))
            .map(|_| (text(random), any_json(random, depth + 1)))
            .collect(),
    }
}

#[test]
fn any_json_object_comes_out_as_it_went_in() {
    let mut decoder = Decoder::new(Format::Json, &[], None);
    for mut random in rounds() {
        let json = any_json(&mut random, 0);
        let text = if random.bool() {
            format!("{json:#}")
        } else {
            json.to_string()
        };
        let mut out = String::new();
        decoder.message(text.as_bytes(), None, Time::ZERO, |record| {
            out = record.to_string()
        });
        assert_eq!(out, json.to_string());
    }
}

#[test]
fn any_expression_is_refused_or_runs_without_a_panic() {
    let pieces = [
        "a",
        "a",
        "s",
        "l",
        "1",
        "2.5",
        "'é'",
        "+",
        "-",
        "^",
        "%",
        "<",
        "==",
        "&&",
        "!",
        "not ",
        "?",
        ":",
        "(",
        ")",
        ")",
        "[",
        "]",
        ".",
        ",",
        " ",
        "`",
        "\"",
        "min(",
        "mean(",
        "count(",
        "percentile(",
        "part(",
        "clamp(",
        "round(",
        "if(",
        "len(",
        "é",
    ];
    let mut compiled = 0;
    for mut random in rounds() {
        let text = jumble(&mut random, &pieces, 9).concat();
        let config = json!({ "from": "in", "steps": [{ "window": { "last": 2, "compute": { "y": text } } }] });
        let config: PipelineConfig<String> = serde_json::from_value(config).unwrap();
        if let Ok(graph) = Graph::new(["in"], [("p".to_owned(), config)]) {
            let mut rig = Rig {
                graph,
                now: Time::ZERO,
                seen: Vec::new(),
            };
            let stats = rig
                .send(r#"[{"a":-1e308,"s":"x","l":[1,{"a":2}]},{}]"#)
                .stats();
            assert_eq!((stats.panics, stats.records_out), (0, 2), "{text}");
            compiled += 1;
        }
    }
    assert!(compiled > 50);
}

#[test]
fn whatever_the_timestamps_each_record_is_in_a_batch_or_counted() {
    for mut random in rounds().step_by(20) {
        let mut rig = Rig::new(
            "p = { from = 'in', max_keys = 3, key_idle = '20s', steps = [{ batch = { every = '5s', by = 'k', compute = { n = 'count()' } } }] }",
        );
        let mut now = 0.0;
        for _ in 0..100 {
            now += random.f64().powi(8) * 30.0;
            let t =
                [now, now, now + 2.0, now * random.f64(), random.f64() * 9e9][random.usize(..5)];
            rig.at(now)
                .send(&format!(r#"{{"k":{},"t":{t}}}"#, random.u8(..4)));
        }
        let stats = rig.at(now + 1e6).stats();
        assert_eq!(
            rig.column("n").iter().sum::<f64>() as u64 + stats.late + stats.dropped,
            100
        );
        assert_eq!(
            (stats.keys, stats.panics, rig.graph.deadline()),
            (0, 0, None)
        );
    }
}
