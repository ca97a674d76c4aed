//! Recording a live node, and replaying it.

mod download;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use trundle_actors::recording::{Folder, Step};
use trundle_robot::{Motion, Protocol};
use trundle_sim::{Fault, Options};

use crate::support::{Broker, Hub, Node, Pty, Rig, Studio, trundle, wait_for, wait_until};

const RECORD: &str = "[recording]\nenabled = true\n";

/// Oldest first.
fn recordings(node: &Node) -> Vec<PathBuf> {
    let folder = node.path("state/recordings");
    let files = Folder(folder.clone()).list().unwrap().into_iter().rev();
    files.map(|file| folder.join(file.name)).collect()
}

/// Its stdout, or its stderr if it failed.
fn replay(flags: &[&str], files: &[PathBuf]) -> Result<String, String> {
    let output = trundle().arg("replay").args(flags).args(files).output();
    let output = output.unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    match output.status.success() {
        true => Ok(out),
        false => Err(out + &error),
    }
}

fn exported(stream: &str, flags: &[&str], files: &[PathBuf]) -> Vec<Value> {
    let lines = replay(&[flags, &["--export", stream]].concat(), files).unwrap();
    let data = |line| serde_json::from_str::<Value>(line).unwrap()["data"].take();
    lines.lines().map(data).collect()
}

/// What the live node wrote on a topic, as far as the file goes.
fn recorded(topic: &str, files: &[PathBuf]) -> Vec<Value> {
    let read = |file| {
        let bytes = fs::read(file).unwrap();
        let options = mcap::read::Options::IgnoreEndMagic.into();
        let messages = mcap::MessageStream::new_with_options(&bytes, options).unwrap();
        (messages.map_while(Result::ok))
            .filter(|message| message.channel.topic == topic)
            .map(|message| serde_json::from_slice(&message.data).unwrap())
            .collect::<Vec<Value>>()
    };
    files.iter().flat_map(read).collect()
}

/// Sees that poses and motor commands were compared and all matched, and gives the summary.
#[track_caller]
fn assert_matches(files: &[PathBuf]) -> String {
    let summary = replay(&["--check"], files).unwrap();
    assert_eq!(
        summary.matches("match the recording").count(),
        2,
        "{summary}"
    );
    summary
}

fn follow_the_line(rig: &Rig) {
    rig.set_off("follow_line", json!({"speed": 0.1}));
}

#[test]
fn a_run_with_commands_an_unplug_a_reset_and_restarts_replays_exactly() {
    let mut rig = Rig::start(RECORD);
    follow_the_line(&rig);
    rig.robot.inject(Fault::Reset);
    rig.assert_comes_to_rest();
    rig.hub
        .order("set_pose", json!({"x": 1, "y": 2, "heading": 3}));
    rig.set_off("goto", json!({"x": -9.0, "y": 4.0}));
    rig.robot.inject(Fault::Garbage(300));
    rig.wait_for_frames(10);
    rig.robot.unplug();
    rig.node.wait_for_reason("no such device");
    rig.robot.replug().unwrap();
    for actor in ["SerialReader", "Odometry", "LineSensor", "MotorDriver"] {
        rig.node.wait_for_status("ok");
        rig.set_off("drive", json!({"linear": 0.2, "angular": 0.5}));
        rig.hub.order("panic", json!({"actor": actor}));
        wait_until("the restart", || {
            let actor = &rig.node.health()["actors"][actor];
            actor["restarts"] == 1 && actor["state"] == "running"
        });
    }
    rig.set_off("arc", json!({"radius": 0.5, "angle": 30.0}));
    assert!(rig.node.metric("board_resets") >= 1.0);
    assert!(rig.node.end(Signal::SIGTERM).success());

    let files = recordings(&rig.node);
    assert_eq!(assert_matches(&files), assert_matches(&files));
    for stream in ["odometry", "line", "motors"] {
        let live = recorded(&format!("/streams/{stream}"), &files);
        assert!(
            live.len() > 20 && live == exported(stream, &[], &files),
            "{stream}"
        );
    }
    for stream in ["odometry", "motors", "pose"] {
        let table = || replay(&["--export", stream, "--format", "csv"], &files).unwrap();
        assert!(table().starts_with("node_time,") && table() == table());
    }
    let commands = recorded("/commands", &files);
    assert!(commands.iter().any(|one| one["arguments"]["radius"] == 0.5));
    assert!(!recorded("/events", &files).is_empty());
}

#[test]
fn a_recording_that_begins_in_mid_motion_replays_exactly() {
    for protocol in [Protocol::Trundle, Protocol::RosArduinoBridge] {
        let options = Options {
            protocol,
            ..Options::default()
        };
        let broker = Broker::embedded();
        let rig = Rig::with(broker.toml(), broker, options, "");
        assert_eq!(rig.node.health()["checks"]["recording"]["detail"], "off");
        follow_the_line(&rig);
        assert_eq!(
            rig.node.metric(r#"edge_delivered_total{from="Control""#),
            0.0
        );
        for _ in 0..2 {
            let file = rig.hub.order("record", json!({"on": true}))["file"].take();
            rig.wait_for_frames(30);
            // So that there is a motor command even if a busy machine has ended the motion.
            rig.hub.order("stop", json!({}));
            rig.set_off_for_long();
            assert_eq!(rig.hub.order("record", json!({"on": false}))["file"], file);
            let path = rig
                .node
                .path("state/recordings")
                .join(file.as_str().unwrap());
            assert!(!assert_matches(&[path]).contains("Gaps"));
        }
        assert!(assert_matches(&recordings(&rig.node)).contains("Gaps: 1."));
    }
}

#[test]
fn files_rotate_under_the_cap_and_replay_alone_or_together() {
    let pty = Pty::open();
    let mut node = Node::start(&format!(
        "{}{RECORD}max_size = \"1 MB\"\n",
        pty.iptpi_toml()
    ));
    wait_until("the port to open", || node.metric("board_opens") >= 1.0);
    let foreign = node.path("state/recordings/keep-me.mcap");
    wait_until("the folder", || fs::write(&foreign, "mine").is_ok());
    let mut frame = 0;
    wait_until("the first file to be deleted", || {
        for _ in 0..20 {
            frame += 1;
            let bytes = Pty::iptpi_frame(frame as u32 * 100, frame * 90, frame * 100);
            (&pty.board).write_all(&bytes).unwrap();
        }
        let oldest = recordings(&node).into_iter().next();
        oldest.is_some_and(|file| !file.to_string_lossy().contains("/000001-"))
    });
    node.end(Signal::SIGTERM);

    let files = recordings(&node);
    let sizes = files.iter().map(|file| fs::metadata(file).unwrap().len());
    assert!(sizes.sum::<u64>() <= 1_000_000 && foreign.exists());
    let together = exported("odometry", &["--check"], &files);
    let live = recorded("/streams/odometry", &files);
    assert!(together.len() > live.len() / 2 && live.ends_with(&together[together.len() / 2..]));
    assert!(!replay(&[], &files).unwrap().contains("Gaps"));
    let alone = files
        .chunks(1)
        .filter(|file| !exported("odometry", &[], file).is_empty());
    let alone: Vec<_> = alone
        .map(|file| exported("odometry", &["--check"], file))
        .collect();
    assert!(alone.len() >= 2 && alone[1].iter().all(|pose| together.contains(pose)));
    let shuffled = [files[1].clone(), files[0].clone()];
    assert!(replay(&[], &shuffled).unwrap_err().contains("oldest first"));
}

#[test]
fn a_file_opens_up_to_a_kill_a_cut_or_damage() {
    let mut rig = Rig::start(RECORD);
    follow_the_line(&rig);
    let files = recordings(&rig.node);
    let on_disk =
        || replay(&["--export", "odometry"], &files).map_or(0, |poses| poses.lines().count());
    let early = wait_for("poses on disk", || Some(on_disk()).filter(|n| *n > 0));
    let early_size = fs::metadata(&files[0]).unwrap().len() as usize;
    wait_until("more on disk", || on_disk() > early + 150);
    rig.node.end(Signal::SIGKILL);

    assert!(assert_matches(&files).contains("cut short"));
    let (all, whole) = (
        exported("odometry", &[], &files),
        fs::read(&files[0]).unwrap(),
    );
    assert!(all.len() > early + 150);
    let cut = &whole[..early_size + 100];
    let mut flipped = whole.clone();
    flipped[early_size + 2000] ^= 1;
    for harmed in [cut, &[cut, &[0; 50_000]].concat(), &flipped] {
        fs::write(&files[0], harmed).unwrap();
        let poses = exported("odometry", &["--check"], &files);
        assert!(poses.len() >= early && all.starts_with(&poses));
        assert!(replay(&[], &files).unwrap().contains("ends early"));
    }
    fs::write(&files[0], "time,x\n").unwrap();
    assert!(replay(&[], &files).unwrap_err().contains("not a Trundle"));
}

/// Ten seconds along the line, of which the Recorder keeps only what fits in `queue`.
fn studio_run(folder: &Path, queue: usize) -> Vec<PathBuf> {
    Studio::record(folder, &Options::default(), queue, async |studio| {
        studio.start(Motion::FollowLine {
            distance: None,
            speed: None,
        });
        for frames in [800, 50, 50, 50] {
            studio.run(frames);
            studio.let_recorder_catch_up().await;
        }
        assert!(studio.is_moving());
    })
}

#[test]
fn what_the_recorder_could_not_keep_is_a_gap_that_replay_carries_on_from() {
    let folder = TempDir::new().unwrap();
    let whole = studio_run(&folder.path().join("whole"), 20_000);
    let gapped = studio_run(&folder.path().join("gapped"), 1000);
    assert!(!assert_matches(&whole).contains("Gaps"));
    let summary = assert_matches(&gapped);
    assert!(summary.contains("Gaps: 1.") && summary.contains("missing"));
    let gaps = recorded("/gaps", &gapped);
    assert!(gaps.iter().any(|gap| gap["steps"].as_u64() > Some(1000)));
    let [whole, gapped] = [whole, gapped].map(|files| exported("odometry", &[], &files));
    assert!(gapped.len() < whole.len() / 2 && whole.ends_with(&gapped[gapped.len() - 90..]));
}

#[test]
fn another_geometry_gives_another_path_and_fails_the_check() {
    let folder = TempDir::new().unwrap();
    let files = studio_run(folder.path(), 20_000);
    let config = folder.path().join("other.toml");
    let robot = Options::default().robot_toml(Path::new("/dev/none"));
    let flags = ["--config", config.to_str().unwrap()];
    let distance = |flags: &[&str]| {
        let mut poses = exported("odometry", flags, &files);
        poses.pop().unwrap()["distance"].as_f64().unwrap()
    };
    fs::write(&config, robot.replace("0.07", "0.077")).unwrap();
    assert!((distance(&flags) / distance(&[]) - 1.1).abs() < 1e-9);
    let verdict = replay(&[&flags[..], &["--check"]].concat(), &files).unwrap_err();
    assert!(verdict.contains("differ from the recording"), "{verdict}");

    let began = std::time::Instant::now();
    replay(&["--speed", "20"], &files).unwrap();
    assert!(began.elapsed().as_secs_f64() > 9.9 / 20.0);
}

#[test]
fn a_sensor_box_replays_its_sources_through_its_own_or_another_pipeline() {
    let (folder, broker) = (TempDir::new().unwrap(), Broker::embedded());
    let rows = "t,c,note\n0,20,a\n5,90,=1+1\n10,30,b\n15,95,\"x,y\"\n";
    fs::write(folder.path().join("log.csv"), rows).unwrap();
    let source = "[source.log]\nfile = { path = \"log.csv\", format = \"csv\" }\ntime = \"t\"\n";
    let hot =
        "[pipeline.hot]\nfrom = \"log\"\nsteps = [{ filter = \"c > 80\" }]\nto = [\"mqtt\"]\n";
    let hub = Hub::connect(&broker);
    let config = format!("{}{source}{hot}{RECORD}", broker.toml());
    let mut node = Node::start_in(folder, &config, &[]);
    hub.wait("trundle/r1/telemetry/hot", |hot| hot["data"]["c"] == 95);
    hub.wait("trundle/r1/status", |status| status["online"] == true);
    let sink = json!({"from": "log", "to": [{"http": {"url": "http://127.0.0.1/s3cret"}}]});
    hub.command("deploy", json!({"stream": "leak", "pipeline": sink}));
    node.end(Signal::SIGTERM);

    let files = recordings(&node);
    let bytes = String::from_utf8_lossy(&fs::read(&files[0]).unwrap()).into_owned();
    assert!(bytes.contains("deploy") && !bytes.contains("s3cret"));
    assert_eq!(
        exported("hot", &[], &files),
        recorded("/streams/hot", &files)
    );
    let table = replay(&["--export", "hot", "--format", "csv"], &files).unwrap();
    assert!(table.contains(",5,90,'=1+1\n") && table.contains(",15,95,\"x,y\"\n"));

    let other = node.path("other.toml");
    let batch = r#"{ batch = { every = "10s", compute = { c = "mean(c)" } } }"#;
    fs::write(
        &other,
        format!("[pipeline.slow]\nfrom = \"log\"\nsteps = [{batch}]"),
    )
    .unwrap();
    let means = exported("slow", &["--config", other.to_str().unwrap()], &files);
    assert_eq!(means, [json!({"c": 55}), json!({"c": 62.5})]);
    assert!(
        replay(&["--export", "slow"], &files)
            .unwrap_err()
            .contains("hot")
    );
}

#[test]
fn no_secret_reaches_a_recording() {
    let hook = "http://127.0.0.1:1/hunter2";
    let sink = format!("[pipeline.p]\nfrom = 'odometry'\nto = [{{ http = {{ url = '{hook}' }} }}]");
    let (broker, robot) = (
        Broker::embedded(),
        trundle_sim::Simulator::start(Options::default()).unwrap(),
    );
    let config = format!("{}{}{RECORD}{sink}", broker.toml(), robot.robot_toml());
    let (hub, mut node) = (Hub::connect(&broker), Node::start(&config));
    node.wait_for_reason("sink:p");
    hub.wait("trundle/r1/status", |status| status["online"] == true);
    for pipeline in [
        json!(sink),
        json!({"from": "line", "to": [{"http": {"url": hook}}]}),
    ] {
        let reply = hub.command("deploy", json!({"stream": "q", "pipeline": pipeline}));
        assert_eq!(reply["ok"], false);
    }
    node.end(Signal::SIGTERM);
    let files = recordings(&node);
    assert_eq!(recorded("/commands", &files).len(), 2);
    let bytes = fs::read(&files[0]).unwrap();
    let messages = mcap::MessageStream::new(&bytes).unwrap();
    let unpacked = messages.flat_map(|message| message.unwrap().data.into_owned());
    let all: Vec<_> = unpacked.chain(bytes.iter().copied()).collect();
    assert!(!String::from_utf8_lossy(&all).contains("hunter2"));
}

#[test]
fn a_folder_that_cannot_be_written_degrades_health_and_leaves_the_robot_running() {
    let rig = Rig::start("[recording]\ndir = \"node.toml/below\"\n");
    let reply = rig.hub.command("record", json!({"on": true}));
    assert!(
        reply["error"].to_string().contains("cannot write"),
        "{reply}"
    );
    rig.set_off_for_long();

    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("blocked"), "").unwrap();
    let node = Node::start_in(folder, &format!("{RECORD}dir = \"blocked\"\n"), &[]);
    assert_eq!(node.wait_for_reason("cannot write")["status"], "degraded");
    fs::remove_file(node.path("blocked")).unwrap();
    node.wait_for_status("ok");
}

/// Old recordings depend on these bytes. Add to the list, and never change it.
#[test]
fn the_journal_keeps_its_encoding() {
    use trundle_actors::recording::Part;
    let state = Step::State {
        part: Part::Pilot,
        restarted: true,
        pose: None,
        json: "{}".into(),
    };
    let cases: [(Step, &[u8]); 17] = [
        (Step::Gap, &[0]),
        (state, b"\x01\x03\x01\x00\x02{}"),
        (Step::PortOpened, &[2]),
        (Step::Bytes(vec![200, 7]), &[3, 2, 200, 7]),
        (Step::BoardTimer, &[4]),
        (Step::SetMotors([0.0; 4]), &[&[5][..], &[0; 32]].concat()),
        (Step::Encoders, &[6]),
        (Step::SetPose([0.0; 3]), &[&[7][..], &[0; 24]].concat()),
        (Step::Gyro(2.0), &[8, 0, 0, 0, 0, 0, 0, 0, 64]),
        (Step::Pose([0.0; 3]), &[&[9][..], &[0; 24]].concat()),
        (Step::Readings, &[10]),
        (Step::Odometry { age: 300 }, &[11, 172, 2]),
        (Step::Line { age: 1 }, &[12, 1]),
        (Step::Start("a".into()), b"\x0d\x01a"),
        (Step::Stop("b".into()), b"\x0e\x01b"),
        (Step::PilotTimer, &[15]),
        (Step::Motors(None), &[16, 0]),
    ];
    for (step, bytes) in cases {
        assert_eq!(postcard::from_bytes(bytes), Ok(step));
    }
}

const READ_IN_PYTHON: &str = r#"
import json, sys
from mcap.reader import make_reader
reader = make_reader(open(sys.argv[1], "rb"), validate_crcs=True)
last = {}
for schema, channel, message in reader.iter_messages():
    if channel.message_encoding == "json":
        assert json.loads(schema.data)["type"] == "object"
        last[channel.topic] = [schema.name, json.loads(message.data)]
last["count"] = reader.get_summary().statistics.message_count
last["header"] = json.loads(next(reader.iter_metadata()).metadata["header"])
print(json.dumps(last))
"#;

#[test]
#[ignore = "needs Python's mcap package, in the interpreter that TRUNDLE_PYTHON names"]
fn the_python_mcap_package_reads_a_recording() {
    let mut rig = Rig::start(RECORD);
    follow_the_line(&rig);
    rig.node.end(Signal::SIGTERM);
    let files = recordings(&rig.node);
    let mut python = crate::support::python();
    let output = python.args(["-c", READ_IN_PYTHON]).args(&files).output();
    let output = output.unwrap();
    let last: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let poses = exported("odometry", &[], &files);
    assert_eq!(Some(&last["/streams/odometry"][1]), poses.last());
    assert_eq!(last["/pose"][0], "foxglove.PoseInFrame");
    assert!(last["/pose"][1]["pose"]["orientation"]["w"].as_f64() > Some(0.9));
    assert_eq!(last["header"]["robot"]["track"], 0.15);
    assert!(last["count"].as_u64() > Some(poses.len() as u64));
}
