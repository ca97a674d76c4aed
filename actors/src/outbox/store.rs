//! The outbox's SQLite file, `outbox.db`, in format 1.
//!
//! Invariants:
//! 1. A commit is synced before it is reported.
//! 2. `lane` holds the count and size of each lane's rows in `message`, so opening scans nothing.
//! 3. A damaged file is renamed, never deleted. A file of a later format is left alone.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, Transaction, params};

use super::{Errand, Id};
use crate::{Message, WallTime};

const FORMAT: u32 = 1;
const PAGE_MESSAGES: usize = 512;
const PAGE_BYTES: usize = 256 << 10;

/// None of this writes to an existing file, so that a full disk still gives up its backlog.
const SETUP: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = FULL;
    PRAGMA cache_size = -256;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 4194304;";

/// A message's `weight` is its share of the file: its text, and about what SQLite adds.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE message (
        id INTEGER PRIMARY KEY, lane TEXT NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL,
        lead INTEGER,
        weight AS (length(lane) + length(topic) + length(payload) + 24)
    );
    CREATE TABLE lane (name TEXT PRIMARY KEY, messages INTEGER NOT NULL, bytes INTEGER NOT NULL)
        WITHOUT ROWID;
    CREATE TRIGGER added AFTER INSERT ON message BEGIN
        INSERT INTO lane VALUES (new.lane, 1, new.weight)
        ON CONFLICT DO UPDATE SET messages = messages + 1, bytes = bytes + new.weight;
    END;
    CREATE TRIGGER removed AFTER DELETE ON message BEGIN
        UPDATE lane SET messages = messages - 1, bytes = bytes - old.weight WHERE name = old.lane;
    END;
    PRAGMA user_version = 1;
    COMMIT;";

#[derive(Debug, thiserror::Error)]
pub(super) enum StoreError {
    #[error("another node is using it; give each node its own `state_dir`")]
    InUse,
    #[error("it has format {0}, which is newer than this release reads")]
    Newer(u32),
    #[error("it was damaged, and has been set aside as {}", .0.display())]
    SetAside(PathBuf),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The file, opened when first needed and again after any error.
pub struct Store {
    path: PathBuf,
    max_bytes: i64,
    connection: Option<Connection>,
    /// The row id of this run's message 0.
    base: Option<i64>,
    /// Whether the last write failed.
    in_doubt: bool,
}

impl Store {
    /// The outbox in `state_dir`, holding up to `max_bytes`.
    pub fn new(state_dir: &Path, max_bytes: u64) -> Self {
        let max_bytes = i64::try_from(max_bytes).unwrap_or(i64::MAX);
        Self {
            path: state_dir.join("outbox.db"),
            max_bytes,
            connection: None,
            base: None,
            in_doubt: false,
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Closes the file, which folds its log into it.
    pub(super) fn close(&mut self) {
        self.connection = None;
    }

    /// Saves and deletes in one commit. Returns the lane of each message dropped for the size cap.
    pub(super) fn write(&mut self, lane: &str, errand: &Errand) -> Result<Vec<String>, StoreError> {
        let (max_bytes, in_doubt) = (self.max_bytes, self.in_doubt);
        let written = self.with(|connection, base| {
            let transaction = connection.transaction()?;
            if in_doubt {
                // An empty commit would succeed on a disk that is still full.
                transaction.pragma_update(None, "user_version", FORMAT)?;
            }
            for id in &errand.delete {
                transaction
                    .prepare_cached("DELETE FROM message WHERE id = ?")?
                    .execute([base + id])?;
            }
            for (
                id,
                Message {
                    topic,
                    payload,
                    lead,
                },
            ) in &errand.save
            {
                transaction
                    .prepare_cached("INSERT OR IGNORE INTO message VALUES (?, ?, ?, ?, ?)")?
                    .execute(params![base + id, lane, &**topic, &**payload, lead])?;
            }
            let evicted = evict(&transaction, max_bytes)?;
            transaction.commit()?;
            Ok(evicted)
        });
        self.in_doubt = written.is_err();
        written
    }

    /// A page of a lane's messages with ids in `(after, up_to]`, and the id up to which it covers.
    pub(super) fn load(
        &mut self,
        lane: &str,
        (after, up_to): (Id, Id),
    ) -> Result<(Vec<(Id, Message)>, Id), StoreError> {
        self.with(|connection, base| {
            let mut select = connection.prepare_cached(
                "SELECT id, topic, payload, lead FROM message
                 WHERE id > ? AND id <= ? AND lane = ? ORDER BY id",
            )?;
            let mut rows = select.query(params![base.saturating_add(after), base + up_to, lane])?;
            let (mut page, mut bytes) = (Vec::new(), 0);
            while let Some(row) = rows.next()? {
                let id = row.get::<_, i64>(0)? - base;
                let message = Message {
                    topic: row.get(1)?,
                    payload: row.get::<_, Vec<u8>>(2)?.into(),
                    // Another run's clock cannot be compared with this one's.
                    lead: row.get::<_, Option<i64>>(3)?.filter(|_| id >= 0),
                };
                bytes += message.payload.len();
                page.push((id, message));
                if page.len() == PAGE_MESSAGES || bytes >= PAGE_BYTES {
                    return Ok((page, id));
                }
            }
            Ok((page, up_to))
        })
    }

    /// Each lane's name, and how many messages and bytes it has on disk.
    pub(super) fn tallies(&mut self) -> Result<Vec<(String, i64, i64)>, StoreError> {
        self.with(|connection, _| {
            let mut select = connection.prepare_cached("SELECT name, messages, bytes FROM lane")?;
            select.query_map([], |row| row.try_into())?.collect()
        })
    }

    fn with<T>(
        &mut self,
        work: impl FnOnce(&mut Connection, i64) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let result = self
            .open()
            .and_then(|(connection, base)| Ok(work(connection, base)?));
        let Err(StoreError::Sqlite(error)) = result else {
            return result;
        };
        self.close();
        Err(match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => StoreError::InUse,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
                StoreError::SetAside(self.set_aside()?)
            }
            Some(_) => error.into(),
        })
    }

    fn open(&mut self) -> Result<(&mut Connection, i64), StoreError> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect(&self.path)?,
        };
        let base = match self.base {
            Some(base) => base,
            None => {
                connection.query_row("SELECT ifnull(max(id), 0) + 1 FROM message", [], |row| {
                    row.get(0)
                })?
            }
        };
        Ok((self.connection.insert(connection), *self.base.insert(base)))
    }

    fn set_aside(&self) -> std::io::Result<PathBuf> {
        let aside = self
            .path
            .with_extension(format!("damaged-{}.db", WallTime::now().ms));
        let log = self.path.with_extension("db-wal");
        if log.exists() {
            fs::rename(log, aside.with_extension("db-wal"))?;
        }
        fs::rename(&self.path, &aside)?;
        Ok(aside)
    }
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let connection = Connection::open(path)?;
    connection.busy_timeout(std::time::Duration::ZERO)?;
    connection.execute_batch(SETUP)?;
    match connection.query_row("PRAGMA user_version", [], |row| row.get(0))? {
        0 => connection.execute_batch(SCHEMA)?,
        FORMAT => {}
        newer => return Err(StoreError::Newer(newer)),
    }
    Ok(connection)
}

fn evict(transaction: &Transaction, max_bytes: i64) -> rusqlite::Result<Vec<String>> {
    let mut total = transaction.prepare_cached("SELECT ifnull(sum(bytes), 0) FROM lane")?;
    let mut delete_oldest = transaction.prepare_cached(
        "DELETE FROM message WHERE id = (SELECT min(id) FROM message) RETURNING lane",
    )?;
    let mut evicted = Vec::new();
    while total.query_row([], |row| row.get::<_, i64>(0))? > max_bytes {
        evicted.push(delete_oldest.query_row([], |row| row.get(0))?);
    }
    Ok(evicted)
}
