//! One state of the database's files, held still by a lock where SQLite's protocol allows, and
//! checked again afterwards where it does not.
//!
//! | Files found | What keeps a read consistent |
//! |---|---|
//! | Rollback mode | The shared lock: no writer can commit |
//! | `-wal` and a `-shm` in use | SQLite's read marks in the `-shm` |
//! | `-wal` and an abandoned `-shm` | A lock that stops checkpoints |
//! | WAL mode, a side file missing | The recheck: a writer must create it, and cannot delete it again |

use std::{
    os::unix::fs::FileExt,
    rc::Rc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use shop_sql_sandbox::descriptors;
use shop_sql_wire::supervision::{FileId, Part, Stamp, Status};

use super::{
    broker::Broker,
    files::{Contents, Files},
    locks::SharedLock,
    wal_index::{self, WalIndex},
};
use crate::error::{DatabaseFault, Result};

const HEADER_BYTES: usize = 100;
/// The header byte that is 2 in WAL mode.
const READ_VERSION: usize = 19;
/// File times are coarse, so a second change can leave a younger one as it is.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const JUST_WRITTEN: Duration = Duration::from_millis(100);

#[derive(Clone, PartialEq)]
pub enum Version {
    Sample,
    /// A sealed copy, by the digest of its bytes.
    Copy(u64),
    /// The header holds the change counter, and the index's header counts a live WAL's commits.
    Files(Box<(Status, [u8; HEADER_BYTES], [u8; wal_index::HEADER_BYTES])>),
}

pub struct Snapshot {
    files: Rc<Files>,
    lock: Rc<SharedLock>,
    status: Status,
    /// Of the database, taken before its first page was read.
    before: libc::stat,
    in_wal_mode: bool,
    version: Version,
    /// Since the last change to the database or its log, when the snapshot was taken.
    age: Duration,
}

impl Snapshot {
    pub fn inspect(lock: Rc<SharedLock>, broker: &Broker) -> Result<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let file = lock.file();
        let (mut before, status) = (descriptors::status(&file)?, broker.status()?);
        if FileId::of(&before) != status.database.id {
            return Err(DatabaseFault::Changed.into());
        }
        let mut header = [0; HEADER_BYTES];
        // As SQLite does, ignore side files that an empty database has outlived.
        let is_empty = file.read_at(&mut header, 0)? == 0;
        if !is_empty && journal_is_hot(&lock, status.journal, broker)? {
            return Err(DatabaseFault::HotJournal.into());
        }
        let in_wal_mode =
            !is_empty && (header[READ_VERSION] == 2 || status.wal.is_some_and(|wal| wal.size > 0));
        let (mut wal, mut wal_index) = (Contents::ABSENT, WalIndex::private(None));
        if in_wal_mode && let Some(stamp) = status.wal {
            wal = Contents::on_disk(broker.open_side_file(Part::Wal, stamp)?);
            if let Some(stamp) = status.shm {
                wal_index = WalIndex::open(broker.open_side_file(Part::Shm, stamp)?)?;
                // Only now are checkpoints held off, and no page has been read yet.
                before = descriptors::status(&file)?;
            }
        }
        let (seconds, nanoseconds) =
            status.wal.map_or((0, 0), |wal| wal.changed).max(status.database.changed);
        Ok(Self {
            version: Version::Files(Box::new((status, header, wal_index.header()?))),
            files: Rc::new(Files { database: Contents::on_disk(file), wal, wal_index }),
            age: now.saturating_sub(Duration::new(seconds as u64, nanoseconds as u32)),
            lock,
            status,
            before,
            in_wal_mode,
        })
    }

    pub fn recheck(&self, broker: &Broker) -> Result<()> {
        let index = &self.files.wal_index;
        // Only a live WAL's checkpoints may touch the file. Anything else ignores locks, as `cp` does.
        let overwritten =
            !index.is_shared() && was_written(&self.before, &descriptors::status(self.lock.file())?);
        let side_files = |status: Status| (status.wal, status.shm, status.journal);
        let writer_arrived = self.in_wal_mode
            && index.is_unguarded()
            && broker.status().ok().map(side_files) != Some(side_files(self.status));
        if overwritten || writer_arrived { Err(DatabaseFault::Changed.into()) } else { Ok(()) }
    }

    /// None while the files are too young for their times to tell every later change apart.
    pub fn settled_version(&self) -> Option<Version> {
        (self.age >= SETTLING_TIME).then(|| self.version.clone())
    }

    pub fn was_just_written(&self) -> bool {
        self.age < JUST_WRITTEN
    }

    pub fn is_empty(&self) -> bool {
        self.status.database.size == 0
    }

    pub fn has_wal(&self) -> bool {
        self.status.wal.is_some()
    }

    pub fn files(&self) -> Rc<Files> {
        Rc::clone(&self.files)
    }

    pub fn lock(&self) -> Rc<SharedLock> {
        Rc::clone(&self.lock)
    }
}

/// Renaming another file over this one sets its change time too, but leaves it whole and readable.
fn was_written(before: &libc::stat, now: &libc::stat) -> bool {
    let contents = |file: &libc::stat| (file.st_size, file.st_mtime, file.st_mtime_nsec);
    let changed = |file: &libc::stat| (file.st_ctime, file.st_ctime_nsec);
    contents(before) != contents(now) || changed(before) != changed(now) && now.st_nlink >= before.st_nlink
}

/// SQLite's own test: the journal has a header, and no writer that it could belong to.
fn journal_is_hot(lock: &SharedLock, journal: Option<Stamp>, broker: &Broker) -> Result<bool> {
    let Some(journal) = journal.filter(|journal| journal.size > 0) else { return Ok(false) };
    if lock.writer_is_active()? {
        return Ok(false);
    }
    let mut first_byte = [0];
    broker.open_side_file(Part::Journal, journal)?.read_at(&mut first_byte, 0)?;
    Ok(first_byte != [0])
}
