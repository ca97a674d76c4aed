//! Everything that stops the robot. After each, nothing moves without a new command.

use nix::sys::signal::Signal;
use serde_json::json;
use trundle_robot::Protocol;
use trundle_sim::{Fault, Options, Side};

use crate::support::{Broker, Network, Node, Proxy, Rig, wait_for, wait_until};

const REPLY: &str = "trundle/r1/reply";
const DRIVE: &str = r#"{"linear": 0.2, "angular": 0}"#;

fn rig_behind_proxy(more: &str) -> (Rig, Proxy) {
    let broker = Broker::embedded();
    let proxy = Proxy::to(broker.port);
    (
        Rig::with(proxy.toml(), broker, Options::default(), more),
        proxy,
    )
}

#[test]
fn a_drive_lapses() {
    let rig = Rig::start("");
    rig.set_off("drive", json!({"linear": 0.2, "angular": 0}));
    assert_eq!(rig.wait_for_end("lapsed")["command"], "drive");
    rig.assert_comes_to_rest();
}

#[test]
fn a_motion_says_how_it_ended_under_its_commands_id() {
    let rig = Rig::start("");
    let long = rig.hub.order("move", json!({"distance": 50}));
    let short = rig.hub.order("turn", json!({"angle": 0.3}));
    assert_eq!(rig.wait_for_end("replaced")["id"], long["id"]);
    assert_eq!(rig.wait_for_end("done")["id"], short["id"]);
    rig.assert_comes_to_rest();
}

#[test]
fn a_stop_is_obeyed_whatever_its_payload_or_id() {
    let rig = Rig::start("");
    for payload in ["", "now!", r#"{"id": "same"}"#, r#"{"id": "same"}"#] {
        rig.set_off_for_long();
        rig.hub.forget();
        rig.hub.publish("trundle/r1/cmd/stop", payload);
        rig.wait_for_end("stopped");
        rig.assert_comes_to_rest();
    }
}

#[test]
fn estop_works_from_all_and_latches_across_a_kill_until_release() {
    let mut rig = Rig::start("");
    rig.set_off_for_long();
    rig.hub.publish("trundle/all/cmd/estop", "");
    rig.wait_for_end("estop");
    rig.hub.wait(REPLY, |reply| {
        reply["command"] == "estop" && reply["ok"] == true
    });
    for _ in 0..2 {
        let reply = rig.hub.command("move", json!({"distance": 1}));
        assert!(
            reply["error"].as_str().unwrap().contains("emergency stop"),
            "{reply}"
        );
        rig.assert_comes_to_rest();
        rig.node.end(Signal::SIGKILL);
        rig.node.start_again();
        rig.node.wait_for_status("ok");
    }
    rig.hub.order("release", json!({}));
    rig.assert_comes_to_rest();
    rig.node.end(Signal::SIGKILL);
    rig.node.start_again();
    rig.node.wait_for_status("ok");
    rig.set_off_for_long();
}

#[test]
fn an_estop_behind_a_flood_of_motions_latches_and_all_are_answered() {
    let rig = Rig::start("");
    rig.node.signal(Signal::SIGSTOP);
    for _ in 0..900 {
        rig.hub
            .publish("trundle/r1/cmd/move", r#"{"distance": 50}"#);
    }
    rig.hub.publish("trundle/r1/cmd/estop", "");
    rig.hub.wait("trundle/r1/cmd/estop", |_| true);
    rig.node.signal(Signal::SIGCONT);
    rig.hub.wait(REPLY, |reply| {
        reply["command"] == "estop" && reply["ok"] == true
    });
    wait_until("every command to be answered", || {
        rig.hub.heard(REPLY).len() == 901
    });
    rig.assert_comes_to_rest();
}

#[test]
fn a_retained_command_is_refused_now_and_on_each_reconnect_but_a_retained_estop_is_obeyed() {
    let (rig, proxy) = rig_behind_proxy("");
    rig.hub.publish_retained("trundle/r1/cmd/drive", DRIVE);
    for count in 1..=2 {
        let reply = wait_for("a refusal", || rig.hub.heard(REPLY).get(count - 1).cloned());
        assert!(
            reply["error"].as_str().unwrap().contains("retained"),
            "{reply}"
        );
        proxy.set(Network::Cut);
        proxy.set(Network::Open);
    }
    assert_eq!(rig.robot.pose().x, 0.0);

    rig.hub.publish_retained("trundle/all/cmd/estop", "{}");
    rig.hub.wait(REPLY, |reply| {
        reply["command"] == "estop" && reply["ok"] == true
    });
}

#[test]
fn a_motion_ends_with_its_link_and_commands_sent_meanwhile_never_run() {
    for fault in [Network::Cut, Network::Stalled, Network::BlackHole] {
        let (rig, proxy) = rig_behind_proxy("");
        rig.set_off_for_long();
        proxy.set(fault);
        rig.hub
            .publish("trundle/r1/cmd/move", r#"{"id": "late", "distance": 50}"#);
        rig.node.wait_for_reason("broker_commands");
        rig.assert_comes_to_rest();

        proxy.set(Network::Open);
        rig.wait_for_end("link_down");
        wait_until("commands to be heard again", || {
            rig.node.health()["checks"]["broker_commands"]["status"] == "ok"
        });
        rig.hub.order("ping", json!({}));
        rig.assert_comes_to_rest();
        assert!(
            rig.hub
                .heard(REPLY)
                .iter()
                .all(|reply| reply["id"] != "late"),
            "{fault:?}"
        );
    }
}

#[test]
fn what_waited_out_a_freeze_starts_no_motion_but_its_estop_latches() {
    let (rig, _proxy) = rig_behind_proxy("");
    let clock = Node::start("");
    let uptime = || clock.health()["uptime_ms"].as_u64().unwrap();
    let send_during_freeze = |topic, freeze_ms| {
        rig.node.wait_for_status("ok");
        rig.node.signal(Signal::SIGSTOP);
        rig.hub.publish(topic, DRIVE);
        let thaw = uptime() + freeze_ms;
        wait_until("the freeze to have lasted", || uptime() > thaw);
        rig.node.signal(Signal::SIGCONT);
    };
    send_during_freeze("trundle/r1/cmd/drive", 1000);
    let reply = rig.hub.wait(REPLY, |_| true);
    assert!(
        reply["error"].as_str().unwrap().contains("lagging"),
        "{reply}"
    );
    // This outlasts the link, so its reply may be lost.
    send_during_freeze("trundle/r1/cmd/estop", 2500);
    wait_until("the latch", || rig.node.path("state/estop").exists());
    assert_eq!(rig.robot.pose().x, 0.0);
}

#[test]
fn a_setting_lets_a_motion_finish_without_its_link() {
    let (rig, proxy) = rig_behind_proxy("[safety]\non_link_loss = \"finish\"\n");
    rig.set_off("move", json!({"distance": 0.4, "speed": 0.2}));
    proxy.set(Network::Cut);
    wait_until("the move to get there", || rig.robot.pose().x > 0.38);
    proxy.set(Network::Open);
    rig.wait_for_end("done");
}

#[test]
fn a_stalled_wheel_a_reversed_wheel_and_a_lost_board_each_end_the_motion() {
    let rig = Rig::start("");
    let faults = [
        (Fault::Stall(Side::Left), "stalled"),
        (Fault::Reversed(Side::Right), "reversed"),
        (Fault::Reset, "board_reset"),
    ];
    for (fault, reason) in faults {
        rig.set_off_for_long();
        rig.robot.inject(fault);
        rig.wait_for_end(reason);
        rig.robot.mend();
        rig.assert_comes_to_rest();
    }
    rig.set_off_for_long();
    rig.robot.unplug();
    rig.node.wait_for_status("failing");
    rig.robot.replug().unwrap();
    rig.assert_comes_to_rest();
}

#[test]
fn being_told_to_end_stops_the_motors_and_says_so() {
    for (signal, protocol) in [
        (Signal::SIGTERM, Protocol::Trundle),
        (Signal::SIGINT, Protocol::RosArduinoBridge),
        (Signal::SIGHUP, Protocol::Trundle),
    ] {
        let broker = Broker::embedded();
        let mut rig = Rig::with(
            broker.toml(),
            broker,
            Options {
                protocol,
                ..Options::default()
            },
            "",
        );
        rig.set_off_for_long();
        assert!(rig.node.end(signal).success());
        wait_until("the motors to stop", || !rig.is_driven());
        rig.wait_for_end("shutdown");
    }
}
