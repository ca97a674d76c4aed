//! How commands have changed the streams, and the file that keeps that across restarts.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use trundle_analytics::PipelineConfig;

use crate::monitor::{Monitor, Status};
use crate::sink::Sink;
use crate::{WallTime, replace_file};

const FILE: &str = "changes.json";
const VERSION: u32 = 1;

/// How one stream differs from the config.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Change {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed: Option<Arc<PipelineConfig<Sink>>>,
    pub removed: bool,
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub period: Option<Duration>,
    pub paused: bool,
}

/// By stream. One that is as the config has it is absent.
pub(super) type Changes = BTreeMap<String, Change>;

#[derive(Deserialize, Serialize)]
struct Document<T> {
    version: u32,
    streams: T,
}

/// The file. Clones share it.
#[derive(Clone)]
pub(super) struct Store(Rc<Shared>);

struct Shared {
    folder: PathBuf,
    monitor: Monitor,
    /// The newest changes, until a write takes them. So a burst of commands costs few writes.
    unwritten: Cell<Option<Changes>>,
    /// What the file is known to hold, so that a repeated command does not wear the SD card.
    on_disk: RefCell<Option<Changes>>,
    keep_old_file: Cell<bool>,
    /// How the last write went. It is locked during a write.
    written: Mutex<Result<(), String>>,
}

impl Store {
    /// Reads the file, which blocks. Gives what it holds, and why the rest could not be read.
    pub fn open(folder: &Path, monitor: &Monitor) -> (Self, Changes, Vec<String>) {
        let store = Self(Rc::new(Shared {
            folder: folder.into(),
            monitor: monitor.clone(),
            unwritten: Cell::new(None),
            on_disk: RefCell::default(),
            keep_old_file: Cell::new(false),
            written: Mutex::new(Ok(())),
        }));
        let (mut changes, mut faults) = (Changes::new(), Vec::new());
        let entries = read(&folder.join(FILE)).unwrap_or_else(|error| {
            faults.push(format!("{FILE} cannot be read: {error}"));
            BTreeMap::new()
        });
        for (name, entry) in entries {
            match crate::command::read_json(entry) {
                Ok(change) => drop(changes.insert(name, change)),
                Err(error) => faults.push(format!("`{name}`: {error}")),
            }
        }
        (store, changes, faults)
    }

    /// Makes the next write keep the present file under another name.
    pub fn set_aside(&self) {
        self.0.keep_old_file.set(true);
        self.0.on_disk.take();
    }

    /// The future ends when a restart would find these changes or newer ones, or says why not.
    pub fn save(&self, changes: Changes) -> impl Future<Output = Result<(), String>> + use<> {
        self.0.unwritten.set(Some(changes));
        let store = self.0.clone();
        async move {
            let mut written = store.written.lock().await;
            let is_new = |changes: &Changes| store.on_disk.borrow().as_ref() != Some(changes);
            if let Some(changes) = store.unwritten.take().filter(is_new) {
                store.on_disk.replace(Some(changes.clone()));
                let (folder, keep_old) = (store.folder.clone(), store.keep_old_file.get());
                let result = spawn_blocking(move || write(&folder, &changes, keep_old)).await;
                *written = result.map_err(io::Error::from).flatten().map_err(|error| {
                    let path = store.folder.join(FILE);
                    format!(
                        "a restart will forget the changes to streams: {}: {error}",
                        path.display()
                    )
                });
                store.keep_old_file.set(keep_old && written.is_err());
                store.on_disk.borrow_mut().take_if(|_| written.is_err());
                let check = store.monitor.check("changes", Status::Ok);
                match &*written {
                    Ok(()) => check.ok("saved"),
                    Err(why) => check.degraded(why),
                }
            }
            written.clone()
        }
    }
}

fn read(path: &Path) -> io::Result<BTreeMap<String, Value>> {
    let text = match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(BTreeMap::new());
        }
        text => text?,
    };
    match serde_json::from_slice(&text)? {
        Document {
            version: VERSION,
            streams,
        } => Ok(serde_json::from_value(streams)?),
        Document { version, .. } => Err(io::Error::other(format!(
            "it has version {version}, and this program reads version {VERSION}"
        ))),
    }
}

fn write(folder: &Path, streams: &Changes, keep_old: bool) -> io::Result<()> {
    let path = folder.join(FILE);
    if keep_old && path.exists() {
        let aside = folder.join(format!("{FILE}.aside-{}", WallTime::now().ms));
        fs::copy(&path, &aside)?;
        fs::File::open(aside)?.sync_all()?;
    }
    let version = VERSION;
    replace_file(
        &path,
        &serde_json::to_vec_pretty(&Document { version, streams })?,
    )
}
