//! The built-in stream `system`: how the computer itself is doing.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;
use serde_json::json;
use trundle_analytics::text::{Decoder, Format};

use super::{Blueprint, Input, Intake, Kind, Nature, Polled};

/// The stream's name.
pub const SYSTEM: &str = "system";

/// The source behind [`SYSTEM`].
pub struct System {
    /// The disk that is measured is the one that holds this, or will.
    pub state_dir: PathBuf,
}

impl Blueprint for System {
    fn kind(&self) -> &dyn Kind {
        self
    }

    fn decoder(&self) -> Decoder {
        Decoder::new(Format::Json, &[], None)
    }
}

impl Kind for System {
    fn nature(&self) -> Nature {
        Nature {
            on_demand: true,
            ..Nature::polled(SYSTEM, super::one_second())
        }
    }

    fn format(&self) -> (Format, &[String]) {
        (Format::Json, &[])
    }

    fn open(&self, intake: &Intake) -> Box<dyn Input> {
        let folder = self.state_dir.clone();
        let read = move || Ok(sample(&folder).to_string().into());
        Box::new(Polled::blocking(intake, "sampled when read".into(), read))
    }
}

/// What this machine cannot tell is null.
fn sample(state_dir: &Path) -> serde_json::Value {
    let text = |path| fs::read_to_string(path).unwrap_or_default();
    let first_number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
    let meminfo = text("/proc/meminfo");
    let memory = |key| Some(first_number(meminfo.split_once(key)?.1)? * 1024.0);
    let (memory_free, memory_total) = (memory("MemAvailable:"), memory("MemTotal:"));
    let folder = Path::new(".").join(state_dir);
    let disk = folder.ancestors().find_map(|folder| statvfs(folder).ok());
    let disk_free = disk.map(|disk| disk.blocks_available() as f64 * disk.fragment_size() as f64);
    // As `df` does, this leaves out the blocks that only root may use.
    let disk_used = disk.map(|disk| {
        let used = disk.blocks() as f64 - disk.blocks_free() as f64;
        used / (used + disk.blocks_available() as f64)
    });
    let rounded = |share: f64| (share * 1e4).round() / 1e4;
    let millidegrees = first_number(&text("/sys/class/thermal/thermal_zone0/temp"));
    json!({
        "cpu_temperature": millidegrees.map(|milli| milli / 1000.0),
        "load": first_number(&text("/proc/loadavg")),
        "memory_used": memory_free.zip(memory_total).map(|(free, total)| rounded(1.0 - free / total)),
        "memory_free": memory_free,
        "disk_used": disk_used.map(rounded),
        "disk_free": disk_free,
    })
}
