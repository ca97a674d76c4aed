//! Changing streams by command, and what a restart keeps of that.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{SensorBox, wait_until};

const CONFIG: &str = "[source.in]\nmqtt = { topic = 'in' }\n\
    [pipeline.sum]\nfrom = 'in'\nto = ['mqtt']\n\
    steps = [{ window = { last = 100, compute = { sum = 'sum(value)' } } }, { select = 'sum' }]\n\
    [pipeline.spare]\nfrom = 'in'\n";

fn deploy(rig: &SensorBox, name: &str, pipeline: Value) {
    rig.hub
        .order("deploy", json!({"stream": name, "pipeline": pipeline}));
}

fn kill_and_start(rig: &mut SensorBox, meanwhile: impl FnOnce(&SensorBox)) {
    rig.node.end(Signal::SIGKILL);
    meanwhile(rig);
    rig.node.start_again();
    rig.wait_until_connected();
    rig.hub.forget();
}

fn changed(rig: &SensorBox) -> Vec<Value> {
    let reply = rig.hub.order("streams", json!({}));
    let streams = reply["streams"].as_array().unwrap().iter();
    let names = streams
        .filter(|each| each["changed"] == true)
        .map(|each| &each["name"]);
    let mut names: Vec<_> = names
        .chain(reply["removed"].as_array().unwrap())
        .cloned()
        .collect();
    names.sort_by_key(Value::to_string);
    names
}

#[test]
fn changes_outlast_a_panic_and_a_kill_until_they_are_reset() {
    let mut rig = SensorBox::start(CONFIG, &[]);
    deploy(
        &rig,
        "twice",
        json!({"from": "in", "steps": [{"map": {"value": "value * 2"}}]}),
    );
    deploy(&rig, "after", json!({"from": "twice", "to": ["mqtt"]}));
    rig.hub
        .order("poll_rate", json!({"stream": "system", "period_ms": 5000}));
    rig.hub.order("pause", json!({"stream": "sum"}));
    rig.hub.order("remove", json!({"stream": "spare"}));
    let holds = |rig: &SensorBox| {
        assert_eq!(changed(rig), ["after", "spare", "sum", "system", "twice"]);
        assert_eq!(rig.hub.stream("system")["period_ms"], 5000.0);
        assert_eq!(rig.hub.stream("spare"), Value::Null);
        rig.hub.publish("in", "21");
        assert_eq!(rig.hub.wait_for_data("after", 1)[0]["value"], 42);
        assert_eq!(rig.hub.stream("sum")["records_out"], 0);
    };
    rig.hub.order("panic", json!({"actor": "Analytics"}));
    wait_until("the restart", || {
        rig.node.health()["actors"]["Analytics"]["restarts"] == 1
    });
    holds(&rig);
    kill_and_start(&mut rig, |_| {});
    holds(&rig);

    rig.hub.order("reset", json!({"stream": "spare"}));
    assert_eq!(rig.hub.stream("spare")["changed"], false);
    rig.hub.order("reset", json!({}));
    assert_eq!(rig.hub.stream("system")["period_ms"], 1000.0);
    assert_eq!(rig.hub.stream("twice"), Value::Null);
    wait_until("its metrics to go", || {
        !rig.node.get("/metrics").1.contains("twice")
    });
    kill_and_start(&mut rig, |_| {});
    assert!(changed(&rig).is_empty());
    rig.hub.publish("in", "1");
    rig.hub.wait_for_data("sum", 1);
}

#[test]
fn a_replaced_pipeline_emits_what_it_held_and_keeps_its_seq_and_others_keep_their_state() {
    let rig = SensorBox::start(CONFIG, &[]);
    let batch = json!([{"batch": {"every": 100, "compute": {"n": "count()"}}}]);
    deploy(
        &rig,
        "new",
        json!({"from": "in", "steps": batch, "to": ["mqtt"]}),
    );
    rig.hub.publish("in", "1");
    rig.hub.wait_for_data("sum", 1);
    rig.hub.order("remove", json!({"stream": "new"}));
    deploy(&rig, "new", json!({"from": "in", "to": ["mqtt"]}));
    rig.hub
        .order("poll_rate", json!({"stream": "sum", "period_ms": 1}));
    rig.hub.publish("in", "2");
    assert_eq!(rig.hub.wait_for_data("sum", 2)[1], json!({"sum": 3}));
    assert_eq!(rig.hub.wait_for_data("new", 2)[0], json!({"n": 1}));
    assert_eq!(rig.hub.heard("trundle/r1/telemetry/new")[1]["seq"], 2);
}

#[test]
fn a_refused_change_names_its_cause_and_changes_nothing() {
    let rig = SensorBox::start(&format!("{CONFIG}[pipeline.last]\nfrom = 'sum'\n"), &[]);
    let to = |sink| json!({"from": "in", "to": [sink]});
    let pipelines = [
        (to(json!({"file": {"path": "x"}})), "cannot name files"),
        (
            to(json!({"http": {"url": "http://127.0.0.1:1/"}})),
            "cannot name files",
        ),
        (
            to(json!({"mqtt": {"topic": "trundle/r2/cmd/stop"}})),
            "must begin with",
        ),
        (
            to(json!({"mqtt": {"topic": "trundle/r1/{x}"}})),
            "must begin with",
        ),
        (to(json!({"command": "release"})), "not `release`"),
        (
            json!({"from": "in", "max_records": 1_u64 << 31}),
            "only the config",
        ),
        (
            json!({"from": "in", "steps": [{"filter": "1 +"}]}),
            "steps.0.filter",
        ),
        (json!({"from": "inn"}), "did you mean `in`"),
        (json!({"from": "last"}), "cycle"),
    ];
    let deploys = pipelines.map(|(pipeline, cause)| {
        (
            "deploy",
            json!({"stream": "sum", "pipeline": pipeline}),
            cause,
        )
    });
    let others = [
        (
            "deploy",
            json!({"stream": "in", "pipeline": {"from": "sum"}}),
            "is a source",
        ),
        (
            "deploy",
            json!({"stream": "a/b", "pipeline": {"from": "in"}}),
            "MQTT topic",
        ),
        ("remove", json!({"stream": "sum"}), "`last` reads `sum`"),
        ("remove", json!({"stream": "in"}), "is a source"),
        (
            "poll_rate",
            json!({"stream": "in", "period_ms": 5}),
            "not polled",
        ),
        ("pause", json!({"stream": "sun"}), "did you mean `sum`"),
        ("reset", json!({"stream": "nothing"}), "no stream"),
    ];
    for (command, arguments, cause) in deploys.into_iter().chain(others) {
        let reply = rig.hub.command(command, arguments);
        assert!(
            reply["error"].to_string().contains(cause),
            "{cause}: {reply}"
        );
    }
    assert!(changed(&rig).is_empty());
    assert!(!rig.node.path("state/changes.json").exists());
}

#[test]
fn a_damaged_file_or_a_change_that_no_longer_fits_is_set_aside_and_reported() {
    let mut rig = SensorBox::start(CONFIG, &[]);
    deploy(&rig, "fits", json!({"from": "in"}));
    deploy(&rig, "orphan", json!({"from": "spare"}));
    let wait_for_aside = |rig: &SensorBox, words: &str| {
        wait_until("the old file to be kept", || {
            let mut paths = fs::read_dir(rig.node.path("state"))
                .unwrap()
                .map(|entry| entry.unwrap().path());
            paths.any(|path| {
                path.to_string_lossy().contains("aside")
                    && fs::read_to_string(path).unwrap().contains(words)
            })
        });
        wait_until("a new file", || {
            rig.node.health()["checks"]["changes"]["status"] == "ok"
        });
    };
    kill_and_start(&mut rig, |rig| {
        let config = fs::read_to_string(rig.node.path("node.toml")).unwrap();
        fs::write(
            rig.node.path("node.toml"),
            config.replace("spare", "renamed"),
        )
        .unwrap();
    });
    rig.node.wait_for_reason("`orphan`");
    assert_eq!(changed(&rig), ["fits"]);
    wait_for_aside(&rig, "orphan");

    for (text, cause) in [
        ("{\"vers", "cannot be read"),
        (r#"{"version":9,"streams":[]}"#, "version 9"),
    ] {
        kill_and_start(&mut rig, |rig| {
            fs::write(rig.node.path("state/changes.json"), text).unwrap()
        });
        rig.node.wait_for_reason(cause);
        wait_for_aside(&rig, text);
    }
    rig.hub.order("reset", json!({}));
    rig.node.wait_for_status("ok");
}

#[test]
fn a_change_that_cannot_be_saved_holds_and_says_so() {
    let rig = SensorBox::start(CONFIG, &[("state", "a file where the folder should be")]);
    let reply = rig.hub.order("pause", json!({"stream": "sum"}));
    assert!(
        reply["warning"]
            .to_string()
            .contains("a restart will forget"),
        "{reply}"
    );
    assert_eq!(rig.hub.stream("sum")["paused"], true);
    rig.node
        .wait_for_reason("a restart will forget the changes");
}
