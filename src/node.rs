//! Wires the actors together, runs them, and takes them down in order.
//!
//! Control and commands run on the main thread, where signals arrive too. Telemetry, the disk and
//! HTTP each have a thread of their own.

mod control;
mod crew;
mod motors;
mod peripherals;
mod recording;
mod systemd;
mod telemetry;

use std::rc::Rc;

use anyhow::anyhow;
use tokio::signal::unix::{SignalKind, signal};
use trundle_actors::Identity;
use trundle_actors::analytics::Taps;
use trundle_actors::command::{self, CommandPort, Commands, CommandsPorts, Estop, InjectPanic};
use trundle_actors::monitor::Monitor;
use trundle_actors::mqtt::{MqttCommands, MqttCommandsPorts};
use trundle_robot::Motors;
use trundle_streams::Overflow;

use crate::config::{Config, OnLinkLoss};
use crate::http;
use crew::{Crew, Role};

/// A running node.
pub struct Node {
    pub commands: CommandPort,
    pub http: Option<http::Server>,
    crew: Crew,
    telemetry: telemetry::Wired,
}

/// Runs a node until it is told to end, or until control is lost.
pub async fn run(config: Config) -> anyhow::Result<()> {
    let told_to_end = end_signal()?;
    let node = Node::start(config).await?;
    actix::spawn(systemd::keep_informed(node.crew.clone()));
    node.run_until(told_to_end).await
}

/// Catches SIGTERM, Ctrl-C and the loss of the terminal from now on. The future ends at the first of them.
pub fn end_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = (!is_under_nohup())
        .then(|| signal(SignalKind::hangup()))
        .transpose()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    })
}

fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    // A hexadecimal mask, whose lowest bit is SIGHUP.
    ignored
        .is_some_and(|mask| u128::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & 1 == 1))
}

impl Node {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        tracing::info!("starting {}", config.summary());
        let monitor = Monitor::new(Identity::start(&config.id));
        let listener = http::bind(&config, &monitor)?;
        let crew = Crew::new(&monitor);
        let estop = Estop::load(&config.state_dir, &monitor);
        let inputs = monitor.edge("Senders", "Commands", command::QUEUE, Overflow::DropNewest);
        let commands = CommandPort(inputs.outlet);

        let taps = Taps::default();
        let recorder = recording::wire(&config, &taps, &crew, &monitor).await?;
        let robot = config.robot.as_ref().map(|settings| {
            control::wire(
                &config,
                settings,
                &estop,
                &recorder.journal,
                &crew,
                &monitor,
            )
        });
        let samples = robot
            .as_ref()
            .map(|robot| robot.samples.clone())
            .unwrap_or_default();
        let mut inlets = Vec::new();
        if let Some(imu) = config.imu {
            let odometry = robot.as_ref().and_then(|robot| robot.imu.clone());
            inlets.push(peripherals::wire_imu(imu, odometry, &crew, &monitor).await?);
        }
        let sounds = match config.sounds.clone() {
            Some(sounds) => Some(peripherals::wire_sounds(sounds, &crew, &monitor).await?),
            None => None,
        };
        let given = telemetry::Given {
            commands: commands.clone(),
            estop: estop.clone(),
            samples,
            inlets,
            taps: taps.clone(),
            tape: recorder.tape.clone(),
        };
        let telemetry = telemetry::wire(&config, given, &crew, &monitor).await?;

        let ports = CommandsPorts {
            monitor: monitor.clone(),
            estop: estop.clone(),
            recent: Rc::default(),
            stop_on_link_loss: config.safety.on_link_loss == OnLinkLoss::Stop,
            inject_panic: fault_injection(&config, &crew),
            inputs: inputs.inlet,
            motors: robot.as_ref().map(|robot| robot.motor_orders.clone()),
            odometry: robot.map(|robot| robot.set_pose),
            sounds,
            analytics: telemetry.orders.clone(),
            recorder: recorder.orders,
            tape: recorder.tape,
        };
        crew.spawn("Commands", Role::Commands, ports, Commands::new);
        if let Some(broker) = config.broker {
            let can_move = config
                .robot
                .is_some_and(|robot| robot.motors != Motors::None);
            let ports = MqttCommandsPorts {
                broker,
                monitor: monitor.clone(),
                commands: commands.clone(),
                estop: estop.clone(),
                can_move,
            };
            crew.spawn("MqttCommands", Role::Status, ports, MqttCommands::new);
        }

        let ports = http::Ports {
            monitor,
            commands: commands.clone(),
            taps,
            estop,
        };
        let http = listener
            .map(|listener| http::serve(listener, ports))
            .transpose()?;
        Ok(Self {
            commands,
            http,
            crew,
            telemetry,
        })
    }

    /// Runs until `end` or the loss of a control actor, which is an error, and shuts down.
    pub async fn run_until(self, end: impl Future<Output = ()>) -> anyhow::Result<()> {
        let result = tokio::select! {
            () = end => Ok(()),
            cause = self.crew.control_lost() => Err(anyhow!(cause)),
        };
        tracing::info!("shutting down");
        self.crew.stop(..Role::Disk).await;
        self.telemetry.save_outbox().await;
        self.crew.stop(Role::Disk..).await;
        result
    }
}

fn fault_injection(config: &Config, crew: &Crew) -> InjectPanic {
    let (allowed, crew) = (config.allow_fault_injection, crew.clone());
    Rc::new(move |actor| match allowed {
        true => crew.inject_panic(actor),
        false => Err("it needs `allow_fault_injection = true` in [node]".into()),
    })
}
