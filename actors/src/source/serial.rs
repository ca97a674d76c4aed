//! Lines of text from a serial port.

use std::path::{Path, PathBuf};
use std::task::{Context, Poll, ready};

use schemars::JsonSchema;
use serde::Deserialize;
use trundle_analytics::Problem;
use trundle_analytics::text::Format;

use super::{Input, Intake, Kind, Nature};
use crate::mqtt::Broker;
use crate::serial::{Port, PortEvent};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SerialSource {
    port: PathBuf,
    #[serde(default = "usual_baud")]
    baud: u32,
    format: Format,
    #[serde(default)]
    columns: Vec<String>,
}

fn usual_baud() -> u32 {
    9600
}

impl Kind for SerialSource {
    fn nature(&self) -> Nature {
        Nature::live("serial")
    }

    fn format(&self) -> (Format, &[String]) {
        (self.format, &self.columns)
    }

    fn check(&self, _: Option<&Broker>) -> Result<(), Problem> {
        match self.baud {
            0 => Err(Problem::new(["baud"], "this must be more than zero")),
            _ => Ok(()),
        }
    }

    fn device(&self) -> Option<&Path> {
        Some(&self.port)
    }

    fn open(&self, _: &Intake) -> Box<dyn Input> {
        Box::new(Lines {
            port: Port::new(&self.port, self.baud),
            path: self.port.clone(),
            buffer: [0; 4096],
        })
    }
}

struct Lines {
    port: Port,
    path: PathBuf,
    buffer: [u8; 4096],
}

impl Input for Lines {
    fn poll(&mut self, intake: &mut Intake, cx: &mut Context<'_>) -> Poll<()> {
        match ready!(self.port.poll(cx, &mut self.buffer)) {
            PortEvent::Opened => {
                intake.port_opened();
                intake.check.ok(format!("{} is open", self.path.display()));
            }
            PortEvent::Bytes(bytes) => intake.bytes(bytes),
            PortEvent::Closed(reason) => intake.check.degraded(reason),
        }
        Poll::Ready(())
    }
}
