//! Motions as commands, in real time. `sim/tests` measures their accuracy.

use serde_json::json;
use trundle_robot::{Pose, Protocol};
use trundle_sim::Options;

use crate::support::{Broker, Rig, wait_until};

#[test]
fn goto_takes_the_robot_there_on_each_board_that_drives_motors() {
    for protocol in [Protocol::Trundle, Protocol::RosArduinoBridge] {
        let broker = Broker::embedded();
        let rig = Rig::with(
            broker.toml(),
            broker,
            Options {
                protocol,
                ..Options::default()
            },
            "",
        );
        // A pause of a busy machine rightly ends a motion, so it is sent until it is done.
        wait_until("the goto to be done", || {
            let reply = rig
                .hub
                .command("goto", json!({"x": 0.2, "y": 0.1, "heading": 0.0}));
            reply["ok"] == true
                && rig
                    .hub
                    .wait("trundle/r1/event", |event| event["id"] == reply["id"])["reason"]
                    == "done"
        });
        // Only roughly, since such a pause can also hide some movement from a polled board.
        let pose = rig.robot.pose();
        assert!(
            pose.distance_to(Pose::new(0.2, 0.1, 0.0)) < 0.1,
            "{protocol}: {pose:?}"
        );
    }
}
