//! The `play` command, with a script for a player.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Broker, Hub, Node, wait_for};

/// Each "sound" is a script, whose name would do harm if a shell read it or a player took it for an option.
const SOUNDS: [(&str, &str, &str); 3] = [
    ("beep", "-c beep; exit 3", "true"),
    ("siren", "siren", "echo $$ > siren.pid; exec sleep 120"),
    ("broken", "broken", "exit 7"),
];

fn start(player: &str) -> (Node, Hub, Broker) {
    let (folder, broker) = (TempDir::new().unwrap(), Broker::embedded());
    let mut config = format!(
        "{}[sounds]\nplayer = [{player:?}]\nlost = \"lost.wav\"\n",
        broker.toml()
    );
    for (name, file, script) in SOUNDS {
        fs::write(folder.path().join(file), script).unwrap();
        config += &format!("{name} = {file:?}\n");
    }
    let (hub, node) = (Hub::connect(&broker), Node::start_in(folder, &config, &[]));
    node.wait_for_status("ok");
    (node, hub, broker)
}

#[test]
fn one_sound_plays_at_a_time_says_how_it_ended_and_leaves_no_process() {
    let (mut node, hub, _broker) = start("sh");
    let ended = |sound: &str| hub.wait("trundle/r1/event", |event| event["sound"] == sound);
    let pid_file = node.path("siren.pid");
    let start_siren = || {
        hub.order("play", json!({"sound": "siren"}));
        let pid = wait_for("the player", || {
            fs::read_to_string(&pid_file).ok()?.trim().parse().ok()
        });
        fs::remove_file(&pid_file).unwrap();
        Pid::from_raw(pid)
    };

    let siren = start_siren();
    hub.order("play", json!({"sound": "beep"}));
    assert!(kill(siren, None).is_err());
    assert_eq!(ended("siren")["reason"], "replaced");
    assert_eq!(ended("beep")["reason"], "done");
    hub.order("play", json!({"sound": "broken"}));
    assert!(ended("broken")["detail"].to_string().contains("status: 7"));

    let siren = start_siren();
    node.end(Signal::SIGTERM);
    assert!(kill(siren, None).is_err());
}

#[test]
fn only_a_configured_sound_plays_and_a_missing_file_or_player_is_named() {
    let (_node, hub, _broker) = start("no-such-player");
    for (arguments, words) in [
        (json!({"sound": "siren.wav"}), "beep, broken, lost, siren"),
        (json!({"sound": "player"}), "no such sound"),
        (json!({"file": "siren"}), "unknown field"),
        (json!({"sound": "lost"}), "lost.wav"),
        (json!({"sound": "beep"}), "cannot run no-such-player"),
    ] {
        let reply = hub.command("play", arguments);
        assert!(reply["error"].to_string().contains(words), "{reply}");
    }
}
