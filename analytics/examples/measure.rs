//! Trundle's side of `benches/run analytics`.
//!
//! `measure N RECORDS` runs a keyed window and a deadband, and `measure json` reads and filters
//! messages. Each line of output is a contender, its CPU nanoseconds per record, and its result.

use std::hint::black_box;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use trundle_analytics::aggregate::{Aggregate, Rolling, Totals};
use trundle_analytics::stages::{Deadband, Extent, Rule, Window};
use trundle_analytics::text::{Decoder, Format};
use trundle_analytics::{Graph, Layout, Slot, StreamId};
use trundle_streams::{Stage, Time};

const LOW: f64 = 17.5003;
const HIGH: f64 = 30.5003;

struct Reading {
    key: u32,
    value: f64,
}

/// A slow swing plus noise, in 64ths so that every contender's sums are exact. Peers.java has its twin.
fn reading(index: u32) -> Reading {
    let hash = black_box(index).wrapping_mul(0x9E37_79B1);
    let swing = ((index >> 8) & 2047).abs_diff(1024);
    Reading {
        key: hash >> 28,
        value: 15.0 + f64::from(swing + ((hash >> 8) & 127)) / 64.0,
    }
}

/// What passed: the count, and the sums of the means and of the maxima.
#[derive(Default)]
struct Tally(u64, f64, f64);

impl Tally {
    fn add(&mut self, mean: f64, max: f64) {
        *self = Self(self.0 + 1, self.1 + mean, self.2 + max);
    }

    fn text(&self) -> String {
        format!("{} {:.2} {:.2}", self.0, self.1, self.2)
    }
}

fn typed(last: usize, records: u32) -> String {
    type Summary = (u32, f64, f64);
    let summarise = |reading: Reading, window: &Rolling<Totals>| {
        let totals = window.summary();
        (reading.key, totals.mean(), totals.max())
    };
    let aggregate = Aggregate::new(
        |reading: &Reading| reading.value,
        Rolling::default(),
        summarise,
    );
    let window = Window::new(Extent::Records(last), aggregate).by(|reading: &Reading| reading.key);
    let deadband = Deadband {
        value: |summary: &Summary| summary.1,
        band: LOW..=HIGH,
        heartbeat: None,
    };
    let mut stage = window.then(deadband.by(|summary: &Summary| summary.0));

    let mut tally = Tally::default();
    for index in 0..records {
        let first = stage.push(reading(index), Time::ZERO);
        for (_, mean, max) in first
            .into_iter()
            .chain(std::iter::from_fn(|| stage.pull(Time::ZERO)))
        {
            tally.add(mean, max);
        }
    }
    tally.text()
}

/// A graph of one pipeline, with its input and output.
fn graph(steps: &str) -> (Graph<()>, StreamId, StreamId) {
    let config = toml::from_str(&format!("from = 'in'\nsteps = [{steps}]")).unwrap();
    let graph = Graph::new(["in"], [("out".to_owned(), config)]).unwrap();
    let [input, output] = ["in", "out"].map(|name| graph.stream(name).unwrap());
    (graph, input, output)
}

fn configured(last: usize, records: u32) -> String {
    let (mut graph, input, output) = graph(&format!(
        "{{ window = {{ last = {last}, by = 'key', compute = {{ mean = 'mean(value)', max = 'max(value)' }} }} }},
         {{ deadband = {{ field = 'mean', band = [{LOW}, {HIGH}], by = 'key' }} }}"
    ));
    let layout = Layout::new(["key", "value"]);
    let mut slots = ["mean", "max"].map(Slot::new);
    let mut tally = Tally::default();
    for index in 0..records {
        let Reading { key, value } = reading(index);
        let record = layout.record(Time::ZERO, [f64::from(key), value]);
        graph.push(input, record, Time::ZERO, |stream, record| {
            if stream == output {
                let [mean, max] = slots
                    .each_mut()
                    .map(|slot| slot.get(record).unwrap().as_f64().unwrap());
                tally.add(mean, max);
            }
        });
    }
    tally.text()
}

fn json() {
    const RECORDS: u32 = 200_000;
    let message = |n: u32| {
        format!(
            r#"{{"id":"sensor-{:04}","seq":{n},"ts":1767371234567,"temp":{}.25,"humidity":45.93,"battery":3.71,"ok":true}}"#,
            n % 50,
            n % 100
        )
    };
    let messages: Vec<_> = (0..1000).map(message).collect();
    let messages = || {
        messages
            .iter()
            .cycle()
            .take(RECORDS as usize)
            .map(String::as_bytes)
    };
    let mut out = Vec::new();
    report("Trundle, config", RECORDS, || {
        let (mut graph, input, output) = graph("{ filter = 'temp > 90' }");
        let mut decoder = Decoder::new(Format::Json, &[], None);
        out.clear();
        for message in messages() {
            decoder.message(message, None, Time::ZERO, |record| {
                graph.push(input, record, Time::ZERO, |stream, record| {
                    if stream == output {
                        record.write_json(&mut out);
                    }
                });
            });
        }
        format!("{} bytes", out.len())
    });
    report("A bare loop on serde_json::Value", RECORDS, || {
        out.clear();
        for message in messages() {
            let value: serde_json::Value = serde_json::from_slice(message).unwrap();
            if value["temp"].as_f64() > Some(90.0) {
                serde_json::to_writer(&mut out, &value).unwrap();
            }
        }
        format!("{} bytes", out.len())
    });
}

/// Prints the median of nine runs, after one to warm up.
fn report(name: &str, records: u32, mut run: impl FnMut() -> String) {
    let cpu = || Duration::from(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).unwrap());
    let result = run();
    let mut times = [(); 9].map(|()| {
        let start = cpu();
        assert_eq!(run(), result);
        cpu() - start
    });
    times.sort();
    println!(
        "{name}\t{:.1}\t{result}",
        times[4].as_nanos() as f64 / f64::from(records)
    );
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [last, records] = &arguments[..] else {
        return json();
    };
    let (last, records) = (last.parse().unwrap(), records.parse().unwrap());
    report("Trundle, config", records, || configured(last, records));
    report("Trundle, typed", records, || typed(last, records));
}
