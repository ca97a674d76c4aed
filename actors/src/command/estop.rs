//! The emergency stop's latch. While it is engaged, the state folder holds an empty file `estop`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::monitor::{Check, Monitor, Status, lock};

/// The latch. Clones share it.
#[derive(Clone)]
pub struct Estop(Arc<Latch>);

struct Latch {
    engaged: AtomicBool,
    /// Locked during a write, so that the last write always holds the newest state.
    folder: Mutex<PathBuf>,
    monitor: Monitor,
    check: Check,
}

const MARKER: &str = "estop";

impl Estop {
    /// The latch as the last run left it. One that cannot be read counts as engaged.
    pub fn load(state_dir: &Path, monitor: &Monitor) -> Self {
        let engaged = match fs::symlink_metadata(state_dir.join(MARKER)) {
            Err(error) => !is_absent(&error),
            Ok(_) => true,
        };
        let latch = Latch {
            engaged: engaged.into(),
            folder: Mutex::new(state_dir.into()),
            monitor: monitor.clone(),
            check: monitor.check("estop", Status::Ok),
        };
        latch.report(engaged, Ok(()));
        Self(Arc::new(latch))
    }

    /// Whether motion is forbidden.
    pub fn is_engaged(&self) -> bool {
        self.0.engaged.load(Ordering::SeqCst)
    }

    /// Sets the latch at once. The future ends when a restart would find it so.
    pub(super) fn set(&self, engaged: bool) -> impl Future<Output = ()> + use<> {
        let changed = self.0.engaged.swap(engaged, Ordering::SeqCst) != engaged;
        let latch = self.0.clone();
        async move {
            // The motors stop before a thread is woken for the disk.
            tokio::task::yield_now().await;
            if changed {
                latch
                    .monitor
                    .event(if engaged { "estop" } else { "released" }, json!({}));
            }
            let _ = tokio::task::spawn_blocking(move || latch.save()).await;
        }
    }
}

impl Latch {
    fn save(&self) {
        let folder = lock(&self.folder);
        let engaged = self.engaged.load(Ordering::SeqCst);
        let marker = folder.join(MARKER);
        let changed = if engaged {
            fs::create_dir_all(&*folder)
                .and_then(|()| File::create(marker))
                .map(drop)
        } else {
            fs::remove_file(marker)
        };
        let saved = match changed {
            Err(error) if !engaged && is_absent(&error) => Ok(()),
            changed => changed.and_then(|()| File::open(&*folder)?.sync_all()),
        };
        self.report(engaged, saved);
    }

    fn report(&self, engaged: bool, saved: io::Result<()>) {
        let state = if engaged {
            "engaged; send `release` to allow motion"
        } else {
            "released"
        };
        match saved {
            Ok(()) => self.check.ok(state),
            Err(error) => self
                .check
                .degraded(format!("{state}. A restart will forget that: {error}")),
        }
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
