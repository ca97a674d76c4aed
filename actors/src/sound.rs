//! Plays the sounds that the config names, one at a time, through an outside player.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{self, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use actix::{Actor, Context};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, json};
use trundle_analytics::Problem;
use trundle_streams::{ActorSubscriber, Alarm, Clock, Receive};

use crate::command::{Order, Outcome};
use crate::monitor::Monitor;

/// How soon the end of a sound is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The `[sounds]` table of the config.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct SoundsConfig {
    /// A program and its arguments, to which the sound's file is added.
    #[serde(default = "aplay")]
    player: Vec<String>,
    #[serde(flatten)]
    files: BTreeMap<String, PathBuf>,
}

fn aplay() -> Vec<String> {
    vec!["aplay".into(), "-q".into()]
}

impl SoundsConfig {
    pub fn problems(&self) -> Option<Problem> {
        let why = r#"name a program and its arguments, such as ["aplay", "-q"]"#;
        let problem = || Problem::new(["sounds", "player"], why);
        self.player.is_empty().then(problem)
    }

    fn command(&self, sound: &str) -> Result<Command, String> {
        let file = self.files.get(sound).ok_or_else(|| {
            let names: Vec<_> = self.files.keys().map(String::as_str).collect();
            format!("there is no such sound; [sounds] has: {}", names.join(", "))
        })?;
        // Absolute, so that the player cannot take it for an option.
        let readable = File::open(file).and_then(|_| path::absolute(file));
        let file = readable.map_err(|error| format!("{}: {error}", file.display()))?;
        let mut command = Command::new(&self.player[0]);
        command.args(&self.player[1..]).arg(file);
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    }
}

#[derive(Clone)]
pub struct SoundsPorts {
    pub config: SoundsConfig,
    pub monitor: Monitor,
    /// The names of sounds to play.
    pub orders: ActorSubscriber<Order<String>>,
}

/// Starting and ending a process blocks, so this actor needs a thread to itself.
pub struct Sounds {
    ports: SoundsPorts,
    clock: Clock,
    alarm: Alarm,
    playing: Option<(String, Child)>,
}

impl Sounds {
    pub fn new(ports: SoundsPorts, ctx: &mut Context<Self>) -> Self {
        ports.orders.attach(ctx);
        let clock = ports.monitor.identity().clock;
        Self {
            ports,
            clock,
            alarm: Alarm::new(clock, ctx, |sounds, _| sounds.look()),
            playing: None,
        }
    }

    fn play(&mut self, sound: String) -> Outcome {
        let mut command = self.ports.config.command(&sound)?;
        self.cut_short("replaced");
        let player = command.spawn().map_err(|error| {
            let program = command.get_program().display();
            format!("cannot run {program}: {error}; install it, or set `player` in [sounds]")
        })?;
        self.playing = Some((sound, player));
        self.look();
        Ok(Map::new())
    }

    fn look(&mut self) {
        let Some((_, player)) = &mut self.playing else {
            return;
        };
        match player.try_wait() {
            Ok(None) => self.alarm.set(Some(self.clock.elapsed() + LOOK_EVERY)),
            Ok(Some(status)) if status.success() => self.end("done", None),
            Ok(Some(status)) => self.end("failed", Some(format!("the player ended with {status}"))),
            Err(error) => self.end("failed", Some(error.to_string())),
        }
    }

    fn cut_short(&mut self, reason: &str) {
        self.look();
        self.end(reason, None);
    }

    fn end(&mut self, reason: &str, detail: Option<String>) {
        if let Some((sound, mut player)) = self.playing.take() {
            let _ = player.kill().and_then(|()| player.wait());
            let details = json!({"sound": sound, "reason": reason, "detail": detail});
            self.ports.monitor.event("sound_ended", details);
        }
    }
}

impl Actor for Sounds {
    type Context = Context<Self>;
}

impl Receive<Order<String>> for Sounds {
    fn receive(&mut self, order: Order<String>, _: &mut Context<Self>) {
        order.obey(|sound| self.play(sound));
    }
}

impl Drop for Sounds {
    fn drop(&mut self) {
        self.cut_short("shutdown");
    }
}
