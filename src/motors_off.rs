//! `trundle motors-off`: stops the motors when no node is there to do it.

use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow};
use serde::Deserialize;
use toml::de::{DeTable, Deserializer};
use trundle_actors::pi::{Drv8835Config, pwm_off};
use trundle_actors::serial;
use trundle_robot::{Board, Motors, Settings};

/// Only the tables that matter here, so that a mistake in another cannot prevent a stop.
#[derive(Deserialize)]
struct File {
    robot: Option<Settings>,
    #[serde(default)]
    drv8835: Drv8835Config,
}

/// The error quotes no line, which could hold a secret.
fn parse(text: &str) -> anyhow::Result<File> {
    let (tables, mistakes) = DeTable::parse_recoverable(text);
    let file = File::deserialize(Deserializer::from(tables));
    let file = file.map_err(|error| anyhow!("{}", error.message()))?;
    match mistakes.first() {
        Some(mistake) if file.robot.is_none() => Err(anyhow!("{}", mistake.message())),
        _ => Ok(file),
    }
}

pub async fn run(config: &Path) -> anyhow::Result<()> {
    let cannot_read = || format!("cannot read {}", config.display());
    let text = fs::read_to_string(config).with_context(cannot_read)?;
    let File { robot, drv8835 } = parse(&text).with_context(cannot_read)?;
    match robot.map(|robot| (robot.motors, robot)) {
        Some((Motors::Drv8835, _)) => {
            pwm_off(drv8835.pwm_pins()).map_err(|why| anyhow!(why))?;
            println!("PWM is off");
        }
        Some((Motors::Board, robot)) if robot.port.exists() => {
            let path = robot.port.display();
            serial::open(&robot.port, robot.baud())
                .map_err(|why| anyhow!("{path}: {why}"))?
                .try_write(&Board::stop_bytes(robot.protocol))
                .with_context(|| format!("cannot write to {path}"))?;
            println!("the board on {path} was told to stop");
        }
        Some((Motors::Board, robot)) => println!("there is no board on {}", robot.port.display()),
        _ => println!("this node drives no motors"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BROKEN: &str = "[mqtt]\nurl = \"mqtt://me:hunter2@hub\n";

    #[test]
    fn a_mistake_elsewhere_neither_prevents_the_stop_nor_shows() {
        let robot = include_str!("../config/trundle-firmware.toml").replace("[mqtt]", "[other]");
        assert!(parse(&(robot + BROKEN)).unwrap().robot.is_some());
        let error = parse(BROKEN).err().unwrap();
        assert!(!format!("{error:#}").contains("hunter2"));
    }
}
