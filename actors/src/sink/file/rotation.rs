//! A file of lines, and the older ones beside it: `log.csv`, `log.000000001.csv` and so on.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The cap is shared among so many files, so a rotation at the cap deletes about a tenth.
const FILES: u64 = 10;
/// Bounds the number of files when a changing header makes them small.
const LEAST_SIZE: u64 = 512;
const DIGITS: usize = 9;

pub(super) struct Files {
    path: PathBuf,
    folder: PathBuf,
    /// What stands before and after the number in an older file's name.
    around_number: (String, String),
    max_size: u64,
}

/// The newest file. It is opened for each batch, so that one that was moved away begins anew.
pub(super) struct Newest {
    file: File,
    size: u64,
}

impl Files {
    pub fn new(path: &Path, max_size: u64) -> Self {
        let path = Path::new(".").join(path);
        let stem = path.file_stem().unwrap_or_default().display();
        let ending = path.extension().map(|end| format!(".{}", end.display()));
        Self {
            folder: path.parent().unwrap_or(&path).into(),
            around_number: (format!("{stem}."), ending.unwrap_or_default()),
            path,
            max_size,
        }
    }

    /// The size at which a file is full.
    pub fn file_size(&self) -> u64 {
        self.max_size / FILES
    }

    pub fn open(&self) -> io::Result<Newest> {
        let size = match fs::symlink_metadata(&self.path) {
            Ok(found) if found.is_file() => found.len(),
            Ok(_) => return Err(io::Error::other("only a plain file can be rotated")),
            Err(_) => fs::create_dir_all(&self.folder).map(|()| 0)?,
        };
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&self.path)?;
        let mut newest = Newest { file, size };
        // A power cut may have left half a line, which must not spoil the next.
        if size > 0 && !newest.holds(b"\n", size - 1)? {
            newest.append(b"\n")?;
        }
        Ok(newest)
    }

    /// Gives the newest file a number, deletes the oldest to make room, and begins another.
    pub fn rotate(&self, newest: Newest) -> io::Result<Newest> {
        newest.sync()?;
        let mut older = self.older()?;
        let number = older.last().map_or(1, |(last, _)| last.saturating_add(1));
        fs::rename(&self.path, self.numbered(number))?;
        let mut total = self.file_size() + newest.size;
        while let Some((number, size)) = older.pop() {
            total += size.max(LEAST_SIZE);
            if total > self.max_size {
                fs::remove_file(self.numbered(number))?;
            }
        }
        self.open()
    }

    fn numbered(&self, number: u64) -> PathBuf {
        let (before, after) = &self.around_number;
        self.folder
            .join(format!("{before}{number:0DIGITS$}{after}"))
    }

    /// The number and size of each older file, oldest first.
    fn older(&self) -> io::Result<Vec<(u64, u64)>> {
        let (before, after) = &self.around_number;
        let ours = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let digits = name.strip_prefix(before)?.strip_suffix(after)?;
            // Only what this would have written, and not a copy named after a date.
            let number = digits.parse().ok().filter(|_| digits.starts_with('0'))?;
            (entry.path() == self.numbered(number))
                .then_some((number, entry.metadata().ok()?.len()))
        };
        let mut older: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter_map(ours)
            .collect();
        older.sort_unstable();
        Ok(older)
    }
}

impl Newest {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn begins_with(&self, text: &[u8]) -> io::Result<bool> {
        Ok(self.size >= text.len() as u64 && self.holds(text, 0)?)
    }

    fn holds(&self, text: &[u8], at: u64) -> io::Result<bool> {
        let mut found = vec![0; text.len()];
        self.file.read_exact_at(&mut found, at)?;
        Ok(found == text)
    }

    /// Writes all of `text` or none of it, so that a retry repeats nothing.
    pub fn append(&mut self, text: &[u8]) -> io::Result<()> {
        (self.file.write_all(text)).inspect_err(|_| drop(self.file.set_len(self.size)))?;
        self.size += text.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
