//! Who this node is, and the clocks that it labels its output with.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::time::{ClockId, clock_gettime};
use trundle_streams::Clock;

/// One run of one node.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The node's name in topics.
    pub id: Arc<str>,
    /// Differs on every start.
    pub boot: Arc<str>,
    /// Counts from this start.
    pub clock: Clock,
}

impl Identity {
    /// Begins a run of the node `id`.
    pub fn start(id: &str) -> Self {
        let boot = format!("{:016x}", fastrand::u64(..));
        Self {
            id: id.into(),
            boot: boot.into(),
            clock: Clock::start(),
        }
    }

    /// Milliseconds since this start.
    pub fn uptime_ms(&self) -> u64 {
        self.clock.elapsed().as_millis() as u64
    }

    /// The topic `trundle/<node>/<rest>`.
    pub fn topic(&self, rest: &str) -> String {
        format!("trundle/{}/{rest}", self.id)
    }
}

/// A reading of the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct WallTime {
    /// Unix milliseconds.
    pub ms: i64,
    /// Milliseconds by which the wall clock leads the steady one. It changes when the date is set.
    pub lead: i64,
}

impl WallTime {
    /// Reads both clocks.
    pub fn now() -> Self {
        // Unlike the monotonic clock on Linux, this one does not take a suspend for a jump.
        #[cfg(target_os = "linux")]
        const STEADY: ClockId = ClockId::CLOCK_BOOTTIME;
        #[cfg(not(target_os = "linux"))]
        const STEADY: ClockId = ClockId::CLOCK_MONOTONIC;

        let ms = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis() as i64;
        let steady = clock_gettime(STEADY)
            .map(std::time::Duration::from)
            .unwrap_or_default();
        Self {
            ms,
            lead: ms - steady.as_millis() as i64,
        }
    }
}
