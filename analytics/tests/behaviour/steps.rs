//! What each step passes on.

use crate::{Rig, assert_has};

#[test]
fn map_reads_the_record_as_it_came_in() {
    let mut rig = Rig::steps("{ map = { x = 'y', z = 'x + 1', y = 'x' } }");
    assert_eq!(
        rig.send(r#"{"x":1,"y":2}"#).json("p"),
        r#"{"x":2,"y":1,"z":2}"#
    );
}

#[test]
fn select_keeps_nesting_and_shows_a_lacking_field_as_null() {
    let mut rig = Rig::steps("{ select = ['b.y', 'c', 'gone', 'b.x'] }");
    rig.send(r#"{"a":1,"b":{"x":2,"y":3,"z":4},"c":{"d":{"e":5}}}"#);
    assert_eq!(
        rig.json("p"),
        r#"{"b":{"y":3,"x":2},"c":{"d":{"e":5}},"gone":null}"#
    );
}

#[test]
fn flat_map_puts_each_element_in_the_arrays_place() {
    let mut rig = Rig::steps("{ flat_map = 'd.r' }");
    rig.send(r#"{"id":1,"d":{"r":[5,{"v":6},[7]]}}"#)
        .send(r#"{"d":{"r":[]}}"#)
        .send(r#"{"d":{"r":3}}"#);
    assert_eq!(
        rig.json("p"),
        r#"{"id":1,"d":{"r":5}} {"id":1,"d":{"r":{"v":6}}} {"id":1,"d":{"r":[7]}}"#
    );
    assert_eq!(rig.stats().rejected.count, 1);
}

#[test]
fn split_sends_each_record_to_its_first_branch_and_a_union_merges_them() {
    let mut rig = Rig::new(
        "p = { from = 'in', steps = [{ split = { hot = 'x > 8', warm = 'x > 4' } }, { split = { cold = 'x < 0' } }] }
         ends.from = ['p.hot', 'p.cold']",
    );
    rig.each("x", &[9.0, 5.0, 1.0, -1.0]);
    let seen = ["p.warm", "p", "ends"].map(|stream| rig.json(stream));
    assert_eq!(seen, [r#"{"x":5}"#, r#"{"x":1}"#, r#"{"x":9} {"x":-1}"#]);
}

#[test]
fn join_adds_the_latest_record_of_the_same_key_while_it_is_young() {
    let mut rig = Rig::steps("{ join = { stream = 'other', by = 'k', max_age = '5s' } }");
    rig.send_to("other", r#"[{"k":"a","v":1},{"k":"a","v":2}]"#);
    rig.at(5.0)
        .send(r#"[{"k":"a"},{"k":"b"}]"#)
        .at(5.1)
        .send(r#"{"k":"a"}"#);
    assert_eq!(rig.json("p"), r#"{"k":"a","other":{"k":"a","v":2}}"#);
    assert_eq!(rig.stats().rejected.count, 2);
}

#[test]
fn join_sees_what_another_pipeline_made_of_the_same_record() {
    let mut rig = Rig::new(
        "p = { from = 'in', steps = [{ join = { stream = 'b', max_age = '1s', last = 2, compute = { s = 'sum(x)' } } }] }
         b.from = 'a'
         a = { from = 'in', steps = [{ map = { x = 'x * 10' } }] }",
    );
    assert_eq!(
        rig.each("x", &[1.0, 2.0, 3.0]).column("s"),
        [10.0, 30.0, 50.0]
    );
}

#[test]
fn deadband_passes_the_first_those_outside_and_the_first_back() {
    let mut rig = Rig::steps("{ deadband = { field = 'x', band = [0, 5], heartbeat = '10s' } }");
    rig.each("x", &[1.0, 5.0, 6.0, 7.0, f64::NAN, 2.0, 0.0])
        .at(9.9)
        .each("x", &[3.0])
        .at(10.0)
        .each("x", &[4.0, 4.5]);
    assert_eq!(rig.column("x"), [1.0, 6.0, 7.0, 2.0, 4.0]);
    assert_has(
        rig.stats().rejected,
        "count: 1, latest: [\"`x` has no value",
    );
}

#[test]
fn on_change_measures_from_the_last_record_passed() {
    let mut rig = Rig::steps("{ on_change = { fields = { x = 1 } } }");
    rig.send(r#"[{"x":0},{"x":1},{"x":1.5},{"x":2},{"x":null},{},{"x":"a"},{"x":"a"},{"x":"b"}]"#);
    assert_eq!(
        rig.json("p"),
        r#"{"x":0} {"x":1.5} {"x":null} {"x":"a"} {"x":"b"}"#
    );
}

#[test]
fn on_change_without_tolerance_tells_texts_apart_that_are_the_same_number() {
    let mut rig = Rig::steps("{ on_change = { fields = { x = 0 } } }");
    rig.send(r#"[{"x":"1.1"},{"x":"1.10"},{"x":"1.10"}]"#);
    assert_eq!(rig.json("p"), r#"{"x":"1.1"} {"x":"1.10"}"#);
}

#[test]
fn deadtime_passes_one_record_a_period() {
    let mut rig = Rig::steps("{ deadtime = '1s' }");
    assert_eq!(
        rig.each("t", &[0.0, 0.9, 1.0, 1.5, 2.4, 3.3]).column("t"),
        [0.0, 1.0, 2.4]
    );
}

#[test]
fn a_batch_gives_its_key_and_aggregates_and_ends_with_what_is_left() {
    let mut rig = Rig::steps(
        "{ batch = { every = 2, by = ['k', 'j'], compute = { from = 'first(s)', n = 'count(s)', range = 'max(x) - min(x)' } } }",
    );
    rig.send(r#"[{"k":1,"j":"a","s":"p","x":1},{"k":1,"j":"b","s":"q","x":2},{"k":1,"j":"a","s":"r","x":5},{"x":9}]"#);
    assert_eq!(
        rig.finish().json("p"),
        r#"{"k":1,"j":"a","from":"p","n":2,"range":4} {"k":1,"j":"b","from":"q","n":1,"range":0}"#
    );
    assert_eq!(rig.stats().rejected.count, 1);
}

#[test]
fn outlier_passes_a_spike_soon_after_a_wild_one_and_gets_used_to_a_new_level() {
    let mut rig = Rig::steps("{ outlier = { field = 'x' } }");
    let calm = |level: f64| [level - 1.0, level, level + 1.0].repeat(200);
    rig.each("x", &calm(0.0))
        .each("x", &[1e12, 0.0, 9.0])
        .each("x", &calm(0.0));
    assert_eq!(rig.column("x"), [1e12, 9.0]);
    let passed = rig.each("x", &calm(50.0)).column("x").len();
    assert!((3..100).contains(&passed), "{passed}");
}

#[test]
fn compress_keeps_the_corners_and_sends_the_last_when_input_stops() {
    let mut rig = Rig::steps("{ compress = { fields = { x = 0.01 } } }");
    for (step, x) in [0.0, 1.0, 2.0, 3.0, 3.0, 3.0, 3.0].into_iter().enumerate() {
        rig.at(step as f64).each("x", &[x]);
    }
    assert_eq!(rig.column("x"), [0.0, 3.0]);
    assert_eq!(rig.at(60.0).column("x"), [0.0, 3.0, 3.0]);
    assert_eq!(rig.graph.deadline(), None);
}

#[test]
fn compress_has_a_heartbeat() {
    let mut rig = Rig::steps("{ compress = { fields = { t = 1 }, heartbeat = '2s' } }");
    assert_eq!(
        rig.each("t", &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0])
            .finish()
            .column("t"),
        [0.0, 2.0, 4.0, 5.0]
    );
}

#[test]
fn compress_keeps_every_dropped_record_within_tolerance_of_the_lines() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::steps("{ compress = { fields = { x = 0.5, y = 2 } } }");
        let (mut t, mut x, mut y) = (0.0, 0.0, 0.0);
        let mut path = Vec::new();
        for index in 0..300 {
            t += f64::from(random.u8(0..4)) / 8.0;
            x += (random.f64() - 0.4) * if random.u8(..20) == 0 { 9.0 } else { 0.3 };
            y += random.f64() - 0.5;
            rig.send(&format!(r#"{{"i":{index},"t":{t},"x":{x},"y":{y}}}"#));
            path.push([t, x, y]);
        }
        let kept: Vec<_> = rig
            .finish()
            .column("i")
            .into_iter()
            .map(|index| index as usize)
            .collect();
        assert!(
            kept[0] == 0 && kept[kept.len() - 1] == 299 && kept.len() < 120,
            "seed {seed}"
        );
        for pair in kept.windows(2) {
            let (a, b) = (path[pair[0]], path[pair[1]]);
            for point in &path[pair[0] + 1..pair[1]] {
                let share = if b[0] > a[0] {
                    (point[0] - a[0]) / (b[0] - a[0])
                } else {
                    0.0
                };
                let error =
                    |axis: usize| (a[axis] + (b[axis] - a[axis]) * share - point[axis]).abs();
                assert!(
                    error(1) <= 0.5 + 1e-9 && error(2) <= 2.0 + 1e-9,
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn dedupe_drops_repeats_and_lets_a_backlog_fill_its_gap() {
    let mut rig = Rig::steps("{ dedupe = { field = 'seq', by = 'boot' } }");
    for (boot, seq) in [(7, 1), (7, 4), (7, 4), (8, 4), (7, 2), (7, 1), (7, 3)] {
        rig.send(&format!(r#"{{"boot":{boot},"seq":{seq}}}"#));
    }
    assert_eq!(rig.column("seq"), [1.0, 4.0, 4.0, 2.0, 3.0]);
    assert_eq!(rig.column("missing"), [0.0, 2.0, 0.0, 1.0, 0.0]);
    assert_eq!(rig.column("duplicates"), [0.0, 0.0, 0.0, 1.0, 2.0]);
    assert_eq!(rig.json("p").matches(r#""late":true"#).count(), 2);

    rig.send(r#"{"boot":7,"seq":4.5}"#);
    assert_has(rig.stats().rejected, "`seq` is not a whole number");
}
