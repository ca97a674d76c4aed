//! Each kind of source.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use nix::sys::stat::Mode;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Broker, Hub, Node, Pty, Running, SensorBox, dataset, trundle, wait_for, wait_until,
};

const TO_FILE: &str = "[pipeline.out]\nfrom = 'in'\nto = [{ file = { path = 'out.jsonl' } }]\n";
const TO_HUB: &str = "[pipeline.out]\nfrom = 'in'\nto = ['mqtt']\n";

#[test]
fn a_serial_source_skips_what_is_no_reading_and_comes_back_after_a_replug() {
    let source = "[source.in]\nserial = { port = 'port', format = 'plotter' }\n";
    let SensorBox {
        node,
        hub,
        broker: _broker,
    } = SensorBox::start(&format!("{source}{TO_HUB}"), &[]);
    for round in 1..=2 {
        node.wait_for_reason("no such device");
        let pty = Pty::open();
        symlink(&pty.path, node.path("port")).unwrap();
        pty.print_to(
            &node,
            "in",
            format!("Sensor ready\r\nt:{round},h:40\r\n").as_bytes(),
        );
        assert_eq!(
            hub.wait_for_data("out", round)[round - 1],
            json!({"t": round, "h": 40})
        );
        fs::remove_file(node.path("port")).unwrap();
    }
    let source = hub.stream("in");
    assert_eq!(
        (&source["kind"], &source["records_in"]),
        (&json!("serial"), &json!(2))
    );
    assert!(
        source["rejected"]["latest"]
            .to_string()
            .contains("Sensor ready"),
        "{source}"
    );
    wait_until("the metrics", || {
        node.metric("source_rejected_total") == 2.0
    });
}

#[test]
fn a_file_waits_for_its_sink_and_through_panics_each_row_comes_out_once() {
    const ROWS: usize = 30_000;
    let rows: String = (0..ROWS).map(|n| format!("{n};{n},5\n")).collect();
    let config = "[source.in]\nfile = { path = 'in.csv', format = 'csv' }\ntime = { field = 'n', unit = 'ms' }\n\
        [pipeline.out]\nfrom = 'in'\nto = [{ file = { path = 'blocked/out.jsonl' } }]\n\
        [pipeline.total]\nfrom = 'in'\nto = ['mqtt']\n\
        steps = [{ batch = { every = '1s', compute = { rows = 'count()' } } }]\n";
    let files = [("in.csv", &*format!("n;x\n{rows}")), ("blocked", "")];
    let SensorBox {
        node,
        hub,
        broker: _broker,
    } = SensorBox::start(config, &files);
    node.wait_for_reason("cannot write");
    wait_until("the sink's edge to fill", || {
        hub.stream("in")["records_in"].as_u64() > Some(256)
    });
    hub.order("panic", json!({"actor": "Source:in"}));
    wait_until("the restart", || {
        node.health()["actors"]["Source:in"]["restarts"] == 1
    });
    let uptime = || node.health()["uptime_ms"].as_u64().unwrap();
    let closing_time = uptime() + 3500;
    wait_until("a window's timer to be overdue", || uptime() > closing_time);
    assert!(hub.stream("in")["records_in"].as_u64() < Some(ROWS as u64));

    fs::remove_file(node.path("blocked")).unwrap();
    assert_eq!(
        hub.wait_for_data("total", 30),
        vec![json!({"rows": 1000}); 30]
    );
    let expected: Vec<_> = (0..ROWS)
        .map(|n| json!({"n": n, "x": n as f64 + 0.5}))
        .collect();
    assert!(node.wait_for_data("blocked/out.jsonl", ROWS) == expected);
    assert_eq!(hub.stream("in")["ended"], true);
    assert_eq!(node.metric("edge_dropped_total"), 0.0);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_file_reaches_the_hub_whole_at_either_quality_of_service() {
    const ROWS: usize = 30_000;
    let rows: String = (0..ROWS).map(|n| format!("{n}\n")).collect();
    for qos in [0, 1] {
        let broker = Broker::mosquitto();
        let hub = Hub::connect(&broker);
        let config = format!(
            "{}[source.in]\nfile = {{ path = 'in', format = 'csv', columns = ['n'] }}\n\
             [pipeline.out]\nfrom = 'in'\nto = [{{ mqtt = {{ qos = {qos} }} }}]\n",
            broker.toml()
        );
        let node = Node::start_among(&config, &[("in", &rows)]);
        wait_until("all to be sent", || {
            node.metric("mqtt_published_total") >= ROWS as f64
        });
        let heard = hub.wait_for_data("out", ROWS);
        let mut numbers: Vec<_> = heard
            .iter()
            .map(|data| data["n"].as_u64().unwrap())
            .collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..ROWS as u64));
    }
}

#[test]
fn stdin_is_read_as_it_comes_and_does_not_keep_the_node_from_ending() {
    let folder = TempDir::new().unwrap();
    let config = "[node]\nstate_dir = 'state'\n[http]\nlisten = '127.0.0.1:0'\n\
        [source.in]\nfile = { path = '-', format = 'json' }\n";
    fs::write(
        folder.path().join("node.toml"),
        format!("{config}{TO_FILE}"),
    )
    .unwrap();
    let mut run = trundle();
    run.args(["run", "--config", "node.toml"])
        .current_dir(folder.path());
    let mut node = Running(
        run.stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    writeln!(node.0.stdin.as_ref().unwrap(), r#"{{"a": 1}}"#).unwrap();
    wait_until("the record", || {
        fs::read_to_string(folder.path().join("out.jsonl"))
            .is_ok_and(|text| text.contains(r#""data":{"a":1}"#))
    });
    let pid = nix::unistd::Pid::from_raw(node.0.id() as i32);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    assert!(wait_for("the exit", || node.0.try_wait().unwrap()).success());
}

#[test]
fn an_mqtt_source_gives_the_topic_and_nested_fields_and_skips_the_nodes_own_output() {
    let config = "[source.in]\nmqtt = { topic = 'sensors/#' }\n[pipeline.out]\nfrom = 'in'\n\
        steps = [{ filter = 'air.t > 20' }, { map = { room = \"part(topic, '/', 1)\" } }, { select = 'room' }]\n\
        to = ['mqtt', { mqtt = { topic = 'sensors/echo' } }]\n";
    let SensorBox {
        node: _node,
        hub,
        broker: _broker,
    } = SensorBox::start(config, &[]);
    hub.publish("sensors/cellar/reading", r#"{"air": {"t": 9}}"#);
    hub.publish("sensors/attic/reading", r#"{"air": {"t": "#);
    hub.publish("sensors/attic/reading", r#"{"air": {"t": 31}}"#);
    assert_eq!(hub.wait_for_data("out", 1), [json!({"room": "attic"})]);
    let source = wait_for("the echo", || {
        Some(hub.stream("in")).filter(|source| source["rejected"]["count"] == 2)
    });
    assert_eq!(source["records_in"], 2);
    assert!(
        source["rejected"]["latest"][1]
            .to_string()
            .contains("own message")
    );
}

#[test]
fn a_polled_file_obeys_poll_rate_and_pause_and_one_that_hangs_holds_up_no_other() {
    let folder = TempDir::new().unwrap();
    let stuck = folder.path().join("stuck");
    nix::unistd::mkfifo(&stuck, Mode::S_IRWXU).unwrap();
    let config = format!(
        "[source.stuck]\npoll = {{ path = {stuck:?} }}\n\
         [source.in]\npoll = {{ path = 'temp', period = '1h', columns = ['milli'] }}\n{TO_HUB}"
    );
    let SensorBox {
        node,
        hub,
        broker: _broker,
    } = SensorBox::start(&config, &[("temp", "45000\n")]);
    assert_eq!(hub.wait_for_data("out", 1), [json!({"milli": 45000})]);
    fs::write(node.path("temp"), "46000\n").unwrap();
    hub.order("poll_rate", json!({"stream": "in", "period_ms": 10}));
    assert_eq!(hub.wait_for_data("out", 5)[4], json!({"milli": 46000}));

    hub.order("pause", json!({"stream": "in"}));
    let passed = hub.stream("in")["records_out"].as_u64().unwrap() as usize;
    node.wait_for_reason("has taken more than");
    assert!(hub.stream("in")["records_in"].as_u64().unwrap() as usize <= passed + 1);
    hub.order("start", json!({"stream": "in"}));
    hub.wait_for_data("out", passed + 5);
    fs::remove_file(node.path("temp")).unwrap();
    node.wait_for_reason("No such file");
}

#[test]
fn system_is_sampled_only_once_something_reads_it() {
    let SensorBox {
        node: _node,
        hub,
        broker: _broker,
    } = SensorBox::start("", &[]);
    assert_eq!(hub.stream("system")["records_in"], 0);
    hub.order(
        "deploy",
        json!({"stream": "pi", "pipeline": {"from": "system", "to": ["mqtt"]}}),
    );
    let sample = &hub.wait_for_data("pi", 1)[0];
    for share in ["memory_used", "disk_used"] {
        assert!(
            (0.0..=1.0).contains(&sample[share].as_f64().unwrap()),
            "{sample}"
        );
    }
    assert!(sample["memory_free"].as_f64() > Some(1e6) && sample["load"].is_number());
    assert!(sample.get("cpu_temperature").is_some());
}

#[test]
fn health_names_a_field_that_never_appears_and_a_source_without_readings() {
    let config = "[source.in]\nfile = { path = 'in.csv', format = 'csv' }\n\
        [source.wrong]\nfile = { path = 'in.csv', format = 'json' }\n\
        [pipeline.out]\nfrom = ['in', 'wrong']\nsteps = [{ filter = 'temprature > 1' }]\n";
    let node = Node::start_among(config, &[("in.csv", "temperature\n5\n")]);
    node.wait_for_reason("did you mean `temperature`");
    node.wait_for_reason("stream:wrong: none of its input is a reading");
}

#[test]
#[ignore = "needs the data sets"]
fn real_serial_logs_come_through_a_pty_as_a_naive_reading_gives_them() {
    for (log, field) in [
        ("ukmarsbot/botdatalog.csv", "A0value"),
        ("openrocket/DATALOG.TXT", "az"),
    ] {
        let text = fs::read_to_string(dataset("serial").join(log)).unwrap() + "\n";
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        let names: Vec<_> = lines.next().unwrap().split(',').collect();
        let rows = lines.filter_map(|line| line.split(',').map(|cell| cell.parse().ok()).collect());
        let rows: Vec<Vec<f64>> = rows
            .filter(|row: &Vec<f64>| row.len() == names.len())
            .collect();
        assert!(rows.len() > 25);

        let pty = Pty::open();
        let node = Node::start(&format!(
            "[source.in]\nserial = {{ port = {:?}, format = 'csv' }}\n{TO_FILE}\
             steps = [{{ window = {{ last = 10, compute = {{ mean = 'mean({field})' }} }} }}]\n",
            pty.path
        ));
        pty.print_to(&node, "in", text.as_bytes());
        let records = node.wait_for_data("out.jsonl", rows.len());
        assert_eq!(records.len(), rows.len());
        let column = names.iter().position(|name| *name == field).unwrap();
        for (index, (record, row)) in records.iter().zip(&rows).enumerate() {
            let values: Option<Vec<_>> = names
                .iter()
                .map(|name| Value::as_f64(&record[*name]))
                .collect();
            assert_eq!(values.as_ref(), Some(row), "{log}, row {index}");
            let window = &rows[index.saturating_sub(9)..=index];
            let mean = window.iter().map(|row| row[column]).sum::<f64>() / window.len() as f64;
            assert!((record["mean"].as_f64().unwrap() - mean).abs() < 1e-9);
        }
    }
}
