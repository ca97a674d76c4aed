//! Windows under real clocks: input that stops, stray timestamps, reboots, and too many keys.

use crate::{Rig, assert_has};

const BATCH: &str = "{ batch = { every = '10s', compute = { from = 'min(t)', n = 'count()' } } }";
const WINDOW: &str = "{ window = { last = '10s', compute = { n = 'count()' } } }";

fn batches(times: &[f64]) -> (Vec<(f64, f64)>, u64) {
    let mut rig = Rig::steps(BATCH);
    rig.each("t", times).finish();
    (
        rig.column("from")
            .into_iter()
            .zip(rig.column("n"))
            .collect(),
        rig.stats().late,
    )
}

#[test]
fn a_window_closes_on_a_timer_once_input_stops() {
    let mut rig = Rig::steps(BATCH);
    assert!(
        rig.at(3.0)
            .each("x", &[1.0, 2.0])
            .at(9.9)
            .column("n")
            .is_empty()
    );
    assert_eq!(rig.at(10.0).column("n"), [2.0]);
    assert_eq!(rig.graph.deadline(), None);

    let mut rig = Rig::steps(BATCH);
    assert!(
        rig.each("t", &[1003.0, 1004.0])
            .at(7.9)
            .column("n")
            .is_empty()
    );
    assert_eq!(rig.at(8.0).column("n"), [2.0]);
    assert_eq!(rig.graph.deadline(), None);
}

#[test]
fn one_timestamp_from_the_future_is_counted_and_makes_nothing_late() {
    assert_eq!(
        batches(&[1.0, 2.0, 4e9, 3.0, 11.0]),
        (vec![(1.0, 3.0), (11.0, 1.0)], 1)
    );
    let mut rig = Rig::steps(WINDOW);
    assert_eq!(
        rig.each("t", &[1.0, 2.0, 4e9, 3.0]).column("n"),
        [1.0, 2.0, 3.0]
    );
    assert_has(rig.stats().rejected, "far ahead");
}

#[test]
fn a_first_timestamp_from_the_future_loses_nothing() {
    assert_eq!(batches(&[4e9, 1.0, 2.0]), (vec![(4e9, 1.0), (1.0, 2.0)], 0));
}

#[test]
fn a_long_gap_is_not_a_stray_timestamp() {
    assert_eq!(batches(&[1.0, 1000.0, 2000.0, 3000.0]).0.len(), 4);
    let mut rig = Rig::steps(WINDOW);
    assert_eq!(
        rig.each("t", &[1.0])
            .at(1000.0)
            .each("t", &[1001.0])
            .column("n"),
        [1.0, 1.0]
    );
    assert_eq!(rig.each("t", &[5000.0]).at(1002.0).column("n").len(), 3);
}

#[test]
fn a_straggler_joins_its_window_if_that_is_open_and_is_counted_if_not() {
    assert_eq!(
        batches(&[11.0, 17.0, 12.0, 18.0, 5.0, 19.0]),
        (vec![(11.0, 5.0)], 1)
    );
}

#[test]
fn a_clock_that_steps_back_loses_nothing() {
    let times = [31.0, 36.0, 41.0, 1.0, 6.0, 11.0];
    assert_eq!(
        batches(&times),
        (vec![(31.0, 2.0), (41.0, 1.0), (1.0, 2.0), (11.0, 1.0)], 0)
    );
    assert_eq!(
        Rig::steps(WINDOW).each("t", &times).column("n"),
        [1.0, 2.0, 2.0, 3.0, 3.0, 2.0]
    );
    assert_eq!(
        Rig::steps("{ deadtime = '10s' }")
            .each("t", &times)
            .column("t"),
        [31.0, 41.0, 11.0]
    );
}

#[test]
fn wild_timestamps_cannot_wear_a_clock_out() {
    let mut rig = Rig::steps("{ deadtime = '10s' }");
    let before = rig.each("t", &[0.0, 9e9].repeat(5)).column("t").len();
    assert_eq!(
        rig.each("t", &[1.0, 2.0, 12.0, 13.0]).column("t")[before..],
        [1.0, 12.0]
    );
}

#[test]
fn each_key_has_its_own_clock() {
    let mut rig =
        Rig::steps("{ batch = { every = '10s', by = 'k', compute = { n = 'count()' } } }");
    for t in 0..10 {
        rig.send(&format!(
            r#"[{{"k":1,"t":{t}}},{{"k":2,"t":{}}}]"#,
            t + 5000
        ));
    }
    assert_eq!(rig.finish().column("n"), [10.0, 10.0]);
}

fn capped(caps: &str, window: &str) -> Rig {
    Rig::new(&format!(
        "p = {{ from = 'in', {caps}, steps = [{{ {window} }}] }}"
    ))
}

#[test]
fn keys_are_capped_and_idle_ones_make_room() {
    let mut rig = capped(
        "max_keys = 2",
        "window = { last = 5, by = 'k', compute = { n = 'count()' } }",
    );
    let stats = rig.each("k", &[1.0, 2.0, 3.0, 1.0]).stats();
    assert_eq!((stats.keys, stats.held, stats.dropped), (2, 3, 1));
    assert_has(stats.rejected, "max_keys");
    rig.at(500.0)
        .each("k", &[2.0])
        .at(700.0)
        .each("k", &[3.0, 2.0]);
    assert_eq!(rig.column("n"), [1.0, 1.0, 2.0, 2.0, 1.0, 3.0]);
}

#[test]
fn an_idle_key_gives_up_what_it_holds_and_expires() {
    let mut rig = capped(
        "key_idle = '1m'",
        "batch = { every = 5, by = 'k', compute = { m = 'median(k)' } }",
    );
    assert_eq!(rig.each("k", &[7.0, 7.0]).at(59.0).stats().held, 2);
    let stats = rig.at(60.0).stats();
    assert_eq!(
        (
            stats.keys,
            stats.held,
            rig.column("m"),
            rig.graph.deadline()
        ),
        (0, 0, vec![7.0], None)
    );
}

#[test]
fn held_records_are_capped_and_reported() {
    for window in ["window = { last = '1h'", "batch = { every = '1h'"] {
        let mut rig = capped(
            "max_records = 10",
            &format!("{window}, compute = {{ m = 'median(x)' }} }}"),
        );
        let stats = rig.each("x", &[1.0; 25]).stats();
        assert_eq!((stats.held, stats.dropped), (10, 15));
        assert_has(stats.rejected, "max_records");
    }
}

#[test]
fn keys_long_silent_give_their_records_up_for_a_new_one() {
    let step = "window = { last = 5, by = 'k', compute = { n = 'count()' } }";
    let mut rig = capped("max_records = 10", step);
    rig.each("k", &[1.0; 5]).each("k", &[2.0; 5]);
    rig.at(3600.0).each("k", &[3.0; 5]);
    assert_eq!(rig.column("n")[10..], [1.0, 2.0, 3.0, 4.0, 5.0]);
}

#[test]
fn a_huge_key_is_rejected_with_the_cause() {
    let mut rig = Rig::steps("{ on_change = { by = 'k', fields = { x = 0 } } }");
    let stats = rig
        .send(&format!(r#"{{"k":"{}","x":1}}"#, "k".repeat(2000)))
        .stats();
    assert_eq!(stats.keys, 0);
    assert_has(stats.rejected, "a key of over 1024 bytes");
}
