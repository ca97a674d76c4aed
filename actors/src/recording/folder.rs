//! The folder of recordings. Files that the node did not name are never listed, served or deleted.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use humantime_serde::re::humantime::format_rfc3339_seconds;
use serde::Serialize;

#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

/// One recording.
#[derive(Debug, Serialize)]
pub struct Listing {
    pub name: String,
    pub size: u64,
    /// Unix milliseconds.
    pub modified: u64,
}

impl Folder {
    /// Newest first. That goes by number, since a Pi's date cannot be trusted.
    pub fn list(&self) -> io::Result<Vec<Listing>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let listing = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            // This does not follow a link, so one that leads outside is no recording.
            let facts = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            let modified = facts.modified().ok()?.duration_since(UNIX_EPOCH);
            number(&name).map(|_| Listing {
                name,
                size: facts.len(),
                modified: modified.unwrap_or_default().as_millis() as u64,
            })
        };
        let mut all: Vec<_> = entries.flatten().filter_map(listing).collect();
        all.sort_by_key(|file| std::cmp::Reverse(number(&file.name)));
        Ok(all)
    }

    /// Opens a recording, if `name` is one that [`list`](Self::list) gives.
    pub fn open(&self, name: &str) -> io::Result<File> {
        match self.list()?.iter().find(|file| file.name == name) {
            Some(file) => File::open(self.0.join(&file.name)),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    /// Starts the next file, first deleting the oldest until the rest take at most `keep` bytes.
    pub(super) fn create(&self, keep: u64) -> io::Result<(String, File)> {
        fs::create_dir_all(&self.0)?;
        let (older, mut total) = (self.list()?, 0);
        for file in &older {
            total += file.size;
            if total > keep {
                fs::remove_file(self.0.join(&file.name))?;
            }
        }
        let last = older.first().and_then(|file| number(&file.name));
        let date = format_rfc3339_seconds(SystemTime::now().max(UNIX_EPOCH)).to_string();
        let name = format!(
            "{:06}-{}.mcap",
            last.map_or(1, |last| u64::from(last) + 1),
            date.replace(['-', ':'], "")
        );
        let file = File::create_new(self.0.join(&name))?;
        // Or a power cut could take the file's name with it.
        File::open(&self.0)?.sync_all()?;
        Ok((name, file))
    }
}

/// The 12 of `000012-20270102T180000Z.mcap`.
fn number(name: &str) -> Option<u32> {
    let (number, date) = name.strip_suffix("Z.mcap")?.split_once('-')?;
    let (day, time) = date.split_once('T')?;
    day.parse::<u32>().and(time.parse::<u32>()).ok()?;
    number.parse().ok()
}
