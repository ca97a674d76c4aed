//! Each kind of sink, and the configs that are refused for their sources and sinks.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Node, Rig, SensorBox, wait_for, wait_until};

fn from_file(sinks: &str) -> String {
    format!(
        "[source.in]\nfile = {{ path = 'in', format = 'json' }}\n[pipeline.out]\nfrom = 'in'\nto = [{sinks}]\n"
    )
}

#[test]
fn every_sink_gets_a_record_under_one_seq_and_a_field_stays_inside_its_topic_level() {
    let sinks = "'log', { file = { path = 'out' } }, { mqtt = { topic = '~/{room}' } }, \
        { mqtt = { topic = 'bare/{room}', envelope = false, fields = ['t'], qos = 0 } }";
    let input = "{\"room\":\"cmd\",\"t\":1}\n{\"t\":2}\n{\"room\":\"a/+\",\"t\":3}\n";
    let SensorBox {
        node,
        hub,
        broker: _broker,
    } = SensorBox::start(&from_file(sinks), &[("in", input)]);
    let sealed = hub.wait("trundle/r1/telemetry/out/a%2F%2B", |_| true);
    assert_eq!(
        (&sealed["seq"], &sealed["data"]["room"]),
        (&json!(3), &json!("a/+"))
    );
    assert_eq!(node.wait_for_lines("out", 3)[2], sealed.to_string());
    assert_eq!(hub.wait("bare/a%2F%2B", |_| true), json!({"t": 3}));
    assert!(hub.heard("bare/cmd").is_empty());
    let rejected = &hub.stream("out")["rejected"];
    assert_eq!(rejected["count"], 4);
    assert!(rejected["latest"].to_string().contains("a value in `room`"));
    wait_until("the log", || node.log().contains(r#"out: {"t":2}"#));
}

#[test]
fn files_rotate_under_their_cap_and_keep_the_newest_lines_unbroken() {
    let input: String = (0..3000).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    let config = from_file("{ file = { path = 'out.csv', max_size = '10 kB' } }");
    let node = Node::start_among(&config, &[("in", &input), ("out.20270101.csv", "mine")]);
    wait_until("the last row", || {
        fs::read_to_string(node.path("out.csv")).is_ok_and(|text| text.ends_with(",2999\n"))
    });
    let names = fs::read_dir(node.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let names = names.map(|name| name.into_string().unwrap());
    let mut names: Vec<_> = names
        .filter(|name| name.starts_with("out.0") || name == "out.csv")
        .collect();
    names.sort();
    let texts: Vec<_> = names
        .iter()
        .map(|name| fs::read_to_string(node.path(name)).unwrap())
        .collect();
    assert!((8_000..=10_000).contains(&texts.concat().len()));
    let rows = texts
        .iter()
        .flat_map(|text| text.strip_prefix("time_utc,n\n").unwrap().lines());
    let numbers: Vec<u32> = rows
        .map(|row| row.split_once("Z,").unwrap().1.parse().unwrap())
        .collect();
    assert_eq!(numbers, (numbers[0]..3000).collect::<Vec<_>>());
    assert!(node.path("out.20270101.csv").exists());
}

#[test]
fn csv_keeps_text_as_text_follows_new_fields_and_appends_after_a_cut_line() {
    let input = r#"{"a":-1,"=b":{"c":"=1+1"}}
        {"a":"say \"hi\", twice"}
        {"new":[1,2],"a":" @x"}"#;
    let mut node = Node::start_among(
        &from_file("{ file = { path = 'out.csv' } }"),
        &[("in", input)],
    );
    let cells = |node: &Node, name, count| -> Vec<String> {
        let lines = node.wait_for_lines(name, count);
        lines
            .iter()
            .map(|line| line.split_once(',').unwrap().1.into())
            .collect()
    };
    assert_eq!(
        cells(&node, "out.000000001.csv", 3),
        ["a,'=b.c", "-1,'=1+1", r#""say ""hi"", twice","#]
    );
    assert_eq!(
        cells(&node, "out.csv", 2),
        ["a,'=b.c,new", r#"' @x,,"[1,2]""#]
    );

    assert!(node.end(Signal::SIGTERM).success());
    fs::write(node.path("in"), r#"{"a":7}"#).unwrap();
    fs::write(node.path("out.csv"), "time_utc,a\n2027,cu").unwrap();
    node.start_again();
    assert_eq!(cells(&node, "out.csv", 3), ["a", "cu", "7"]);
}

#[test]
fn a_flood_of_rules_latches_the_estop_and_shuts_out_no_other_command() {
    let rig = Rig::start(
        "[source.bumper]\nmqtt = { topic = 'bumper' }\n[pipeline.halt]\nfrom = 'bumper'\n\
         steps = [{ flat_map = 'hits' }]\nto = [{ command = 'estop' }, { command = 'stop' }]\n",
    );
    rig.set_off_for_long();
    rig.hub
        .publish("bumper", json!({"hits": vec![1; 5000]}).to_string());
    rig.wait_for_end("estop");
    rig.assert_comes_to_rest();
    assert_eq!(rig.hub.order("ping", json!({}))["estop"], true);
    let halt = rig.hub.stream("halt");
    assert_eq!(
        (&halt["records_out"], &halt["rejected"]["count"]),
        (&json!(5000), &json!(0))
    );
    assert!(rig.node.metric("commands_total") < 1000.0);
}

#[test]
fn a_rule_changes_a_rate_until_the_restart_and_its_refusals_show() {
    let config = "[source.in]\nmqtt = { topic = 'in' }\n[pipeline.target]\nfrom = 'in'\n\
        [pipeline.rule]\nfrom = 'in'\n\
        to = [{ command = { name = 'poll_rate', stream = 'target', period_ms = 250 } }]\n";
    let SensorBox {
        node,
        hub,
        broker: _broker,
    } = SensorBox::start(config, &[]);
    hub.publish("in", "1");
    wait_until("the new rate", || {
        hub.stream("target")["period_ms"] == 250.0
    });
    assert!(!node.path("state/changes.json").exists());

    hub.order("remove", json!({"stream": "target"}));
    wait_for("the refusal", || {
        hub.publish("in", "2");
        hub.stream("rule")["rejected"]["latest"][0]
            .as_str()
            .map(drop)
    });
    let saved: Value =
        serde_json::from_slice(&fs::read(node.path("state/changes.json")).unwrap()).unwrap();
    assert_eq!(
        saved["streams"],
        json!({"target": {"removed": true, "paused": false}})
    );
    node.wait_for_reason("its `poll_rate` was refused: there is no stream `target`");
}

#[test]
fn sources_and_sinks_that_cannot_work_are_refused_at_their_line() {
    let to = |sinks: &str| {
        format!(
            "[mqtt]\n[source.in]\nmqtt = {{ topic = 'a/#' }}\n[pipeline.p]\nfrom = 'in'\nto = [{sinks}]"
        )
    };
    let port = "serial = { port = '/dev/x', format = 'csv' }";
    let cases = [
        (
            "[source.a]\ntime = 't'".into(),
            "line 1: source.a: say where",
        ),
        (
            format!("[source.a]\n{port}\npoll = {{ path = 'x' }}"),
            "`serial` and `poll`",
        ),
        (
            format!("[source.a]\n{port}\n[source.b]\n{port}"),
            "`a` already uses `/dev/x`",
        ),
        (
            "[source.a]\nmqtt = { topic = 'a' }".into(),
            "no [mqtt] section",
        ),
        (
            "[mqtt]\n[source.a]\nmqtt = { topic = 'a/#/b' }".into(),
            "line 3: source.a.mqtt.topic",
        ),
        (
            "[source.a]\npoll = { path = 'x', period = '0s' }".into(),
            "from 1ms",
        ),
        (
            from_file("{ file = { path = './in' } }"),
            "the source `in` already uses",
        ),
        (
            to("{ command = { name = 'move', distance = 1 } }"),
            "but not `move`",
        ),
        (
            to("{ command = { name = 'pause' } }"),
            "missing field `stream`",
        ),
        (
            to("{ command = { name = 'pause', stream = 'q' } }"),
            "no stream `q`",
        ),
        (to("{ command = 'stop' }"), "no [robot]"),
        (
            to("{ mqtt = { topic = 'b/+' } }"),
            "line 6: pipeline.p.to.0.mqtt.topic",
        ),
        (
            to("{ mqtt = { topic = 'a/{x}', envelope = false } }"),
            "round for ever",
        ),
        (
            to("{ mqtt = { topic = 'trundle/r2/cmd/pause', qos = 1 } }"),
            "run late",
        ),
        (
            to("{ mqtt = { topic = 'trundle/r2/cmd/move' } }"),
            "may send only",
        ),
        (
            to("{ mqtt = { topic = 'trundle/r2/cmd/{x}' } }"),
            "may send only",
        ),
        (
            to("{ mqtt = { topic = '温{x}/b', envelope = false } }"),
            "round for ever",
        ),
        (to("'mqtt', 'mqtt'"), "listed twice"),
    ];
    for (config, cause) in cases {
        let said = crate::cli::complaint(&config);
        assert!(said.contains(cause), "{config}\n{said}");
    }
}
