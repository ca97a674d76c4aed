//! The real rppal code, on a stand-in Pi whose pins drive the simulated robot.

mod stand_in;

use std::fs;
use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};
use tempfile::TempDir;
use trundle_robot::{Protocol, Wheels};
use trundle_sim::{Fault, Options, Side, Simulator};

use crate::support::{Broker, Hub, Node, wait_until};
use stand_in::Pi;

const EVENT: &str = "trundle/r1/event";
const GYRO: u8 = 0x6B;
const PRESENT: u8 = 255;

/// A node with `motors = "drv8835"`.
struct PiRig {
    node: Node,
    hub: Hub,
    robot: Arc<Simulator>,
    pi: Arc<Pi>,
    _broker: Broker,
}

impl PiRig {
    /// `more` follows the `[robot]` table. `wires` carries signals between the Pi and the robot.
    fn with(pi: Pi, more: &str, wires: fn(&Pi, &Simulator)) -> Self {
        let options = Options {
            protocol: Protocol::Iptpi,
            ..Options::default()
        };
        let (pi, robot) = (Arc::new(pi), Arc::new(Simulator::start(options).unwrap()));
        let ends = (Arc::downgrade(&pi), Arc::downgrade(&robot));
        thread::spawn(move || {
            while let (Some(pi), Some(robot)) = (ends.0.upgrade(), ends.1.upgrade()) {
                wires(&pi, &robot);
                sleep(Duration::from_millis(5));
            }
        });
        let broker = Broker::embedded();
        let hub = Hub::connect(&broker);
        let (mqtt, table, host) = (broker.toml(), robot.robot_toml(), pi.clone());
        let config = format!("{mqtt}{table}motors = \"drv8835\"\n{more}");
        Self {
            node: Node::start_as(TempDir::new().unwrap(), &config, move || host.trundle()),
            hub,
            robot,
            pi,
            _broker: broker,
        }
    }

    /// A healthy Pi 4 with the default pins.
    fn start() -> Self {
        let rig = Self::with(Pi::with_pwm(), "", default_wires);
        rig.node.wait_for_status("ok");
        rig
    }

    fn duty(&self) -> Wheels<f64> {
        default_duty(&self.pi)
    }

    /// Keeps sending a `drive` until something holds.
    fn drive_until(&self, linear: f64, angular: f64, holds: impl Fn() -> bool) {
        wait_until("the drive to show", || {
            self.hub
                .command("drive", json!({"linear": linear, "angular": angular}));
            holds()
        });
    }

    fn set_off_for_long(&self) {
        wait_until("the motors to turn", || {
            self.hub.command("move", json!({"distance": 50}));
            self.node.wait_for_more("board_frames_total", 4);
            self.duty().peak() > 0.0
        });
        self.hub.forget();
    }

    fn wait_for_pwm_off(&self) {
        wait_until("PWM to be off", || self.duty().peak() == 0.0);
    }

    fn assert_stays_off(&self) {
        for _ in 0..5 {
            assert_eq!(self.duty().peak(), 0.0);
            self.node.wait_for_more("board_frames_total", 2);
        }
    }

    fn refusal(&self) -> String {
        self.hub.command("move", json!({"distance": 1}))["error"].to_string()
    }

    /// Runs another subcommand with the node's config. Gives whether it succeeded, and its output.
    fn run(&self, subcommand: &str) -> (bool, String) {
        let mut command = self.pi.trundle();
        command.args([subcommand, "--config", "node.toml"]);
        let output = command.current_dir(self.node.path("")).output().unwrap();
        (
            output.status.success(),
            String::from_utf8(output.stdout).unwrap(),
        )
    }
}

fn signed(pi: &Pi, direction: u8, channel: u8) -> f64 {
    pi.duty(0, channel) * if pi.is_high(direction) { 1.0 } else { -1.0 }
}

fn default_duty(pi: &Pi) -> Wheels<f64> {
    Wheels::new(signed(pi, 6, 1), signed(pi, 5, 0))
}

fn default_wires(pi: &Pi, robot: &Simulator) {
    let duty = default_duty(pi);
    robot.with_robot(|robot| robot.set_duty(duty));
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn direction_and_duty_reach_the_pins_and_close_the_loop() {
    let rig = PiRig::start();
    assert_eq!([5, 6, 12, 13].map(|pin| rig.pi.function(pin)), [1, 1, 4, 4]);
    let period = rig.pi.path("sys/class/pwm/pwmchip0/pwm0/period");
    assert_eq!(fs::read_to_string(period).unwrap(), "50000");
    rig.assert_stays_off();
    for (linear, angular, left, right) in [
        (0.15, 0.0, 0.15, 0.15),
        (0.0, 2.0, -0.15, 0.15),
        (-0.15, 0.0, -0.15, -0.15),
        (0.0, -2.0, 0.15, -0.15),
    ] {
        rig.drive_until(linear, angular, || {
            let speed = rig.robot.with_robot(|robot| robot.speed());
            speed.minus(Wheels::new(left, right)).peak() < 0.03
        });
    }
    rig.hub.order("stop", json!({}));
    rig.wait_for_pwm_off();
    rig.assert_stays_off();
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn other_pins_and_a_reversed_motor_are_honoured_on_a_pi_2() {
    let pi = Pi::bare("2-model-b");
    pi.add_pwm(0, "3f20c000.pwm", 2);
    let more = "reverse_left_motor = true\n[drv8835]\n\
                left = { direction = 23, pwm = 18 }\nright = { direction = 24, pwm = 19 }\n";
    let rig = PiRig::with(pi, more, |pi, robot| {
        let duty = Wheels::new(-signed(pi, 23, 0), signed(pi, 24, 1));
        robot.with_robot(|robot| robot.set_duty(duty));
    });
    rig.node.wait_for_status("ok");
    assert_eq!(
        [18, 19, 12, 5].map(|pin| rig.pi.function(pin)),
        [2, 2, 0, 0]
    );
    rig.drive_until(0.15, 0.0, || rig.robot.pose().x > 0.05);
    assert!(rig.robot.pose().heading.abs() < 0.5);
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn a_pi_5s_chip_is_found_under_any_number_and_its_fans_is_left_alone() {
    for (ours, fan) in [(2, 6), (1, 0)] {
        let pi = Pi::bare("5-model-b");
        pi.add_pwm(ours, "1f00098000.pwm", 4);
        pi.add_pwm(fan, "1f0009c000.pwm", 4);
        let more = "[drv8835]\nleft = { direction = 6, pwm = 18 }\n";
        let rig = PiRig::with(pi, more, |_, _| {});
        rig.node.wait_for_status("ok");
        let driven = |chip| [0, 1, 2, 3].map(|channel| rig.pi.duty(chip, channel) > 0.0);
        rig.drive_until(0.1, 0.0, || driven(ours) == [true, false, true, false]);
        assert_eq!(driven(fan), [false; 4]);
        rig.node.signal(Signal::SIGKILL);
        wait_until("PWM to be off", || driven(ours) == [false; 4]);
    }
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn pwm_is_off_after_sigterm_and_after_sigkill() {
    let mut rig = PiRig::start();
    rig.set_off_for_long();
    assert!(rig.node.end(Signal::SIGTERM).success());
    assert_eq!(rig.duty().peak(), 0.0);

    rig.node.start_again();
    rig.node.wait_for_status("ok");
    rig.set_off_for_long();
    rig.node.end(Signal::SIGKILL);
    rig.wait_for_pwm_off();
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn pwm_is_off_while_the_node_is_frozen_and_after_it_wakes_until_a_new_command() {
    let rig = PiRig::start();
    rig.set_off_for_long();
    rig.node.signal(Signal::SIGSTOP);
    rig.wait_for_pwm_off();
    rig.node.signal(Signal::SIGCONT);
    rig.hub
        .wait(EVENT, |event| event["event"] == "motion_ended");
    rig.assert_stays_off();
    rig.set_off_for_long();
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn pwm_is_off_after_a_panic_in_each_control_actor() {
    let rig = PiRig::start();
    for actor in ["MotorDriver", "Odometry", "SerialReader", "Pwm", "Guard"] {
        rig.set_off_for_long();
        rig.hub.order("panic", json!({"actor": actor}));
        rig.hub
            .wait(EVENT, |event| event["event"] == "motion_ended");
        rig.assert_stays_off();
    }
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn motors_off_mends_the_death_of_both_node_and_guard_despite_a_mistake_in_the_config() {
    let mut rig = PiRig::start();
    // Without fresh odometry or a guard the node itself would stop, so both end at one stroke.
    wait_until("PWM to be left on", || {
        rig.set_off_for_long();
        let guard = rig.node.guard();
        kill(guard, Signal::SIGSTOP).unwrap();
        rig.node.end(Signal::SIGKILL);
        let _ = kill(guard, Signal::SIGKILL);
        let left_on = rig.duty().peak() > 0.0;
        if !left_on {
            rig.node.start_again();
            rig.node.wait_for_status("ok");
        }
        left_on
    });
    let config = rig.node.path("node.toml");
    let text = fs::read_to_string(&config).unwrap();
    fs::write(config, text + "[pipeline.new]\nfrom = \"nowhere\"\n").unwrap();
    assert_eq!(rig.run("motors-off"), (true, "PWM is off\n".into()));
    assert_eq!(rig.duty().peak(), 0.0);
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn absent_or_failing_pwm_fails_health_names_the_fix_and_refuses_motion() {
    const FIX: &str = "dtoverlay=pwm-2chan,pin=12,func=4,pin2=13,func2=4";
    let rig = PiRig::with(Pi::bare("4-model-b"), "", default_wires);
    assert_eq!(rig.node.wait_for_reason(FIX)["status"], "failing");
    rig.hub
        .wait("trundle/r1/status", |status| status["online"] == true);
    assert!(rig.refusal().contains(FIX));
    assert!(rig.run("doctor").1.contains(FIX));

    let sound_card = "sys/class/sound/card0/id";
    rig.pi.put(sound_card, "Headphones\n");
    rig.pi.add_pwm(0, "fe20c000.pwm", 2);
    rig.node.wait_for_reason("dtparam=audio=off");
    assert!(rig.refusal().contains("dtparam=audio=off"));
    assert!(rig.run("doctor").1.contains("dtparam=audio=off"));

    rig.pi.put(sound_card, "Speaker\n");
    rig.node.wait_for_status("ok");
    assert!(rig.run("doctor").1.contains("ok    pwm     pwmchip0"));
    rig.set_off_for_long();
    let channel = rig.pi.path("sys/class/pwm/pwmchip0/pwm1");
    fs::rename(channel, rig.pi.path("gone")).unwrap();
    rig.node.wait_for_reason("pwm: ");
    rig.hub
        .wait(EVENT, |event| event["event"] == "motion_ended");
    assert!(rig.refusal().contains("pwmchip0"));
    rig.assert_stays_off();
    assert_eq!(rig.pi.function(13), 1, "the failed PWM is cut off its pin");
}

/// A level MinIMU-9 v3, face down.
fn plug_in_imu(pi: &Pi) {
    pi.set_i2c(GYRO, 0x0F, &[0xD7]);
    pi.set_i2c(0x1D, 0x0F, &[0x49]);
    pi.set_i2c(0x1D, 0x2C, &(-8197_i16).to_le_bytes());
    pi.set_i2c(0x1D, 0x08, &1250_i16.to_le_bytes());
    for address in [GYRO, 0x1D] {
        pi.set_i2c(address, PRESENT, &[1]);
    }
}

fn number(message: &Value, field: &str) -> f64 {
    message["data"][field].as_f64().unwrap()
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn the_imu_is_a_stream_on_a_node_without_a_robot_and_its_absence_only_degrades() {
    let (pi, broker) = (Arc::new(Pi::bare("4-model-b")), Broker::embedded());
    let hub = Hub::connect(&broker);
    let start = |table: &str| {
        let pipeline = "[pipeline.tilt]\nfrom = \"imu\"\nperiod = \"50ms\"\nto = [\"mqtt\"]\n";
        let (config, pi) = (broker.toml() + table + pipeline, pi.clone());
        Node::start_as(TempDir::new().unwrap(), &config, move || pi.trundle())
    };
    let node = start("[imu]\n");
    assert_eq!(node.wait_for_reason("do_i2c")["status"], "degraded");
    plug_in_imu(&pi);
    node.wait_for_reason(r#"up = \"-z\""#);
    drop(node);

    let node = start("[imu]\nup = \"-z\"\n");
    pi.set_i2c(GYRO, 0x2C, &(-1000_i16).to_le_bytes());
    let sample = hub.wait("trundle/r1/telemetry/tilt", |sample| {
        number(sample, "gyro_z") != 0.0
    });
    for (field, expected) in [
        ("gyro_z", 70_f64.to_radians()),
        ("accel_z", 9.81),
        ("mag_x", 2e-5),
    ] {
        assert!(
            (number(&sample, field) / expected - 1.0).abs() < 0.001,
            "{sample}"
        );
    }
    pi.set_i2c(GYRO, PRESENT, &[0]);
    assert_eq!(node.wait_for_reason("no L3GD20")["status"], "degraded");
    pi.set_i2c(GYRO, PRESENT, &[1]);
    node.wait_for_status("ok");
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn the_gyro_holds_the_heading_of_a_slipping_robot_and_the_slip_is_reported() {
    let pi = Pi::with_pwm();
    plug_in_imu(&pi);
    let more =
        "[imu]\nup = \"-z\"\n[pipeline.grip]\nfrom = \"imu\"\nperiod = \"50ms\"\nto = [\"mqtt\"]\n";
    let rig = PiRig::with(pi, more, |pi, robot| {
        default_wires(pi, robot);
        let steps = -robot.with_robot(|robot| robot.gyro()).to_degrees() / 0.07;
        pi.set_i2c(GYRO, 0x2C, &(steps as i16).to_le_bytes());
    });
    rig.node.wait_for_status("ok");
    rig.node.wait_for_more("board_frames_total", 20);
    rig.robot.inject(Fault::Slip(Side::Left, 0.3));
    rig.drive_until(0.15, 0.0, || rig.robot.pose().x > 0.4);
    // By its wheels alone, it would have turned by about a radian.
    let heading = rig.robot.pose().heading;
    assert!(heading.abs() < 0.5, "{heading}");
    rig.hub.wait(EVENT, |event| event["event"] == "wheel_slip");
    rig.hub.wait("trundle/r1/telemetry/grip", |sample| {
        sample["data"]["slipping"] == true && number(sample, "slip") < -0.1
    });
}
