//! Pipelines wired together and changed while they run.

use std::time::Duration;

use trundle_analytics::PipelineConfig;

use crate::{Rig, assert_has, seconds};

#[test]
fn a_period_takes_the_newest_record_and_then_needs_no_timer() {
    let mut rig = Rig::new("p = { from = 'in', period = '1s' }");
    rig.each("x", &[1.0, 2.0]).at(0.5).each("x", &[3.0]);
    assert_eq!(rig.graph.deadline(), Some(seconds(1.0)));
    assert_eq!(rig.at(60.0).column("x"), [1.0, 3.0]);
    assert_eq!(rig.graph.deadline(), None);
}

#[test]
fn a_new_period_applies_to_the_record_that_waits() {
    let mut rig = Rig::new("p = { from = 'in', period = '1h' }");
    rig.each("x", &[1.0, 2.0])
        .graph
        .set_period("p", Duration::from_secs(1))
        .unwrap();
    assert_eq!(rig.at(1.0).column("x"), [1.0, 2.0]);
}

#[test]
fn a_paused_pipeline_is_silent_and_keeps_its_state() {
    let mut rig = Rig::steps("{ window = { last = 9, compute = { n = 'count()' } } }");
    rig.each("x", &[1.0]).graph.pause("p").unwrap();
    rig.each("x", &[2.0]).graph.start("p").unwrap();
    assert_eq!(
        rig.each("x", &[3.0]).json("p"),
        r#"{"x":1,"n":1} {"x":3,"n":2}"#
    );
}

#[test]
fn a_paused_pipeline_still_emits_what_it_holds_at_the_end() {
    let mut rig = Rig::steps("{ batch = { every = 9, compute = { n = 'count()' } } }");
    rig.each("x", &[1.0, 2.0]).graph.pause("p").unwrap();
    assert_eq!(rig.each("x", &[3.0]).finish().json("p"), r#"{"n":2}"#);
}

#[test]
fn deploying_and_removing_leave_other_pipelines_alone() {
    let config = |json| serde_json::from_str::<PipelineConfig<String>>(json).unwrap();
    let mut rig = Rig::new(
        "up.from = 'in'\np = { from = 'up', steps = [{ window = { last = 9, compute = { s = 'sum(x)' } } }] }",
    );
    let up = rig.each("x", &[1.0]).graph.stream("up").unwrap();

    assert_has(rig.graph.deploy("up", config(r#"{"from":"p"}"#)), "cycle");
    assert_has(
        rig.graph
            .deploy("up", config(r#"{"from":"in","steps":[{"filter":"x >"}]}"#)),
        "expected a value",
    );
    assert_has(
        rig.graph.deploy("in", config(r#"{"from":"other"}"#)),
        "already called",
    );
    assert_has(rig.graph.remove("up"), "`p` reads `up`");
    assert_has(rig.graph.pause("in"), "no pipeline `in`");
    rig.each("x", &[2.0]);

    let scaled = config(r#"{"from":"in","steps":[{"map":{"x":"x * 10"}}]}"#);
    assert_eq!(rig.graph.deploy("up", scaled), Ok(up));
    rig.graph.deploy("extra", PipelineConfig::new("p")).unwrap();
    rig.graph.remove("extra").unwrap();
    assert_eq!(rig.graph.stream("extra"), None);
    assert_eq!(rig.each("x", &[3.0]).column("s"), [1.0, 3.0, 33.0]);
}

#[test]
fn mistakes_are_reported_at_their_place() {
    let step = |step: &str| {
        format!("p = {{ from = 'in', steps = [{{ deadtime = '1s' }}, {{ {step} }}] }}")
    };
    for (toml, expected) in [
        (
            "a.from = 'b'\nb.from = ['in', 'a']".into(),
            "pipeline.b.from.1: this makes a cycle: b reads a reads b",
        ),
        (
            "a.from = 'othr'".into(),
            "pipeline.a.from: there is no stream `othr` (did you mean `other`?)",
        ),
        (
            "a.from = ['in', 'in']".into(),
            "pipeline.a.from.1: `in` is listed twice",
        ),
        (
            "'a/b'.from = 'in'".into(),
            "cannot be part of an MQTT topic",
        ),
        (
            "p = { from = 'in', max_keys = 0 }".into(),
            "pipeline.p.max_keys:",
        ),
        (step("fliter = 'x'"), "unknown variant `fliter`"),
        (
            step("filter = 'x = 1'"),
            "pipeline.p.steps.1.filter: write `==`",
        ),
        (
            step("map = { y = 'mean(x)' }"),
            "steps.1.map.y: `mean` is an aggregate",
        ),
        (
            step("deadband = { field = 'x', band = [3, 1] }"),
            "steps.1.deadband.band:",
        ),
        (
            step("compress = { fields = { x = -1 } }"),
            "steps.1.compress.fields.x:",
        ),
        (
            step("window = { last = 0, compute = { n = 'count()' } }"),
            "steps.1.window.last:",
        ),
        (
            step("window = { last = 2000000, compute = { n = 'count()' } }"),
            "max_records",
        ),
        (
            step("batch = { every = 'soon', compute = { n = 'count()' } }"),
            "or a duration",
        ),
        (
            step("batch = { every = 2, compute = { n = 'maen(x)' } }"),
            "batch.compute.n: there is no function `maen` (did you mean `mean`?)",
        ),
        (
            step("join = { stream = 'p', max_age = '1s' }"),
            "steps.1.join.stream: this makes a cycle",
        ),
    ] {
        assert_has(Rig::try_new(&toml).err(), expected);
    }
}

#[test]
fn a_config_survives_being_saved_as_json() {
    let toml = "from = ['a', 'b']\nperiod = '100ms'\nto = ['mqtt']\nkey_idle = '1h'\nsteps = [{ deadtime = '2s' },
        { window = { last = '1m', by = 'k', compute = { z = 'max(x)', a = 'min(x)' } } },
        { batch = { every = 3, compute = { n = 'count()' } } }]";
    let config: PipelineConfig<String> = toml::from_str(toml).unwrap();
    let json = serde_json::to_string(&config).unwrap();
    assert_eq!(
        serde_json::from_str::<PipelineConfig<String>>(&json).unwrap(),
        config
    );
}

#[test]
fn unions_that_double_every_record_cannot_hang_the_node() {
    let layer = |n: u32| {
        format!(
            "a{n}.from = ['a{0}', 'b{0}']\nb{n}.from = ['a{0}', 'b{0}']\n",
            n - 1
        )
    };
    let mut rig = Rig::new(&format!(
        "a0.from = 'in'\nb0.from = 'in'\n{}",
        (1..60).map(layer).collect::<String>()
    ));
    rig.each("x", &[1.0]);
    let dropped: u64 = rig
        .graph
        .pipelines()
        .map(|(_, name, _)| rig.graph.stats(name).unwrap().dropped)
        .sum();
    assert!(dropped > 0);
}
