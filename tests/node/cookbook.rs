//! The recipes of the cookbook, run as they are printed.

use std::fs;

use serde_json::json;
use tempfile::TempDir;
use trundle_sim::{Fault, Side};

use crate::support::{Node, Pty, Rig, SensorBox, wait_until};

/// The TOML blocks under a heading.
fn recipe(heading: &str) -> Vec<&'static str> {
    let mut sections = include_str!("../../docs/cookbook.md").split("\n## ");
    let section = sections
        .find(|section| section.starts_with(heading))
        .unwrap();
    let blocks = section.split("```toml\n").skip(1);
    blocks
        .map(|block| block.split_once("```").unwrap().0)
        .collect()
}

#[test]
fn the_overheating_alarm_ignores_a_spike_and_does_not_chatter() {
    let pty = Pty::open();
    let config =
        recipe("An overheating alarm")[0].replace("/dev/ttyUSB0", pty.path.to_str().unwrap());
    let rig = SensorBox::start(&config, &[]);
    let levels = [
        (20, 5),
        (900, 1),
        (20, 5),
        (61, 5),
        (59, 5),
        (62, 5),
        (50, 5),
    ];
    let text = levels.map(|(level, times)| format!("temperature:{level}\r\n").repeat(times));
    pty.print_to(&rig.node, "probe", text.concat().as_bytes());
    let expected = [(false, 20), (true, 61), (false, 50)];
    let expected = expected.map(|(alarm, typical)| json!({"alarm": alarm, "typical": typical}));
    assert_eq!(rig.hub.wait_for_data("overheating", 3), expected);
}

#[test]
fn the_stall_rule_stops_a_stalled_robot_and_not_a_free_one() {
    // The built-in watchdog is made slow, so that it is the rule that acts.
    let rig = Rig::start(&format!(
        "tuning.stall_time = '10s'\n{}",
        recipe("A stalled-wheel stop")[0]
    ));
    rig.set_off_for_long();
    rig.wait_for_frames(60);
    let rule = rig.hub.stream("stalled");
    assert!(
        rule["records_in"].as_u64() > Some(0) && rule["records_out"] == 0,
        "{rule}"
    );

    rig.robot.inject(Fault::Stall(Side::Left));
    rig.robot.inject(Fault::Stall(Side::Right));
    // On a busy machine, stale odometry may have ended the motion first.
    wait_until("the rule to fire", || {
        if !rig.is_driven() {
            rig.hub
                .command("move", json!({"distance": 50.0, "speed": 0.2}));
        }
        rig.hub.stream("stalled")["records_out"] != 0
    });
    rig.wait_for_end("stopped");
    assert!(rig.hub.wait_for_data("stalled", 1)[0]["left_share"].as_f64() < Some(0.2));
}

#[test]
fn the_hub_asks_a_warm_box_for_more_detail_and_lets_it_slow_down_again() {
    let [on_box, on_hub] = recipe("A hub asking for more detail")[..] else {
        panic!("the recipe has two configs");
    };
    let rig = SensorBox::start(
        &on_box.replace("/sys/class/thermal/thermal_zone0/", ""),
        &[],
    );
    let config = format!("{}{on_hub}", rig.broker.toml());
    let hub = Node::start_in(
        TempDir::new().unwrap(),
        &config,
        &[("TRUNDLE_NODE_ID", "hub")],
    );
    hub.wait_for_status("ok");
    for (millidegrees, period_ms) in [("75000", 1000.0), ("40000", 60_000.0)] {
        fs::write(rig.node.path("temp"), millidegrees).unwrap();
        wait_until("the new rate", || {
            rig.hub.stream("heat")["period_ms"] == period_ms
        });
    }
}
