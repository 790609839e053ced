//! A snapshot while it is held: its confirmation, and what readers may ask of it.

use std::{
    cell::{Cell, RefCell},
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    ops::Range,
    os::fd::AsFd,
    rc::Rc,
    time::Duration,
};

use shop_sql_ipc::supervision::{ClockInterval, FileId, FileStamp, NonSqliteFormat};
use shop_sql_sandbox::file_locks::LockHolder;

use super::{
    idle_log::IdleLogLocks,
    live_log::LiveLog,
    log_prefix::LogPrefix,
    main_file::{DatabaseHeader, MainFile, Writes},
    state::{DataVersion, FileState},
};
use crate::{
    error::{DatabaseFault, Result, other_format},
    storage::{
        contents::ReadOnlyFile,
        files::DatabaseFiles,
        locks::{self, ReadLock},
        supervisor_client::{StatusCheck, SupervisorClient},
        wal_format::Salts,
    },
    system,
};

/// One committed state of a database, with the locks that protect it. Dropping it ends them.
pub struct Snapshot {
    /// The database file and the WAL file, as SQLite reads them through this snapshot.
    pub(super) files: Rc<DatabaseFiles>,
    pub(super) main: MainFile,
    pub(super) state: FileState,
    pub(super) mode: Mode,
    /// SQLite's shared lock on the main file.
    pub(super) shared_lock: Option<ReadLock>,
}

/// The state in which a snapshot found the database's files, with what is needed to confirm the
/// snapshot in that state.
pub(super) enum Mode {
    Rollback {
        /// When the shared lock will end, as a time since the Unix epoch, once that has been
        /// decided.
        lock_ends_at: Cell<Option<Duration>>,
        /// The supervisor's check that no side file has appeared, if the read began without waiting
        /// for it.
        status_check: Option<Rc<StatusCheck>>,
    },
    LiveLog(LiveLog),
    IdleLog {
        prefix: LogPrefix,
        locks: RefCell<IdleLogLocks>,
    },
    KeptLocked(LogPrefix),
    InMemory {
        /// How many frames the copied log has.
        log_frames: u32,
    },
}

/// Which frames of the WAL file belong to a snapshot.
pub struct LogFrames {
    /// The frames whose pages may differ from the main file's, counted from 0.
    pub not_backfilled: Range<u32>,
    /// The main file's identity and the WAL file's salts, if another program has the database open.
    pub live_log: Option<(FileId, Salts)>,
}

impl Snapshot {
    /// Fails with `DatabaseFault::Changed` unless the files prove that no read so far was torn.
    pub fn confirm(&self, supervisor_client: &SupervisorClient) -> Result<()> {
        let has_held = match &self.mode {
            Mode::Rollback { lock_ends_at, status_check } => {
                if let Some(status_check) = status_check {
                    supervisor_client.finish_status_check(status_check)?;
                }
                self.has_held_in_rollback_mode(lock_ends_at.get())?
            }
            Mode::LiveLog(log) => log.has_held(self.main.writes()?)?,
            Mode::IdleLog { prefix, .. } | Mode::KeptLocked(prefix) => {
                prefix.is_intact(&self.files.wal)? && self.main.writes()? == Writes::None
            }
            Mode::InMemory { .. } => true,
        };
        if has_held { Ok(()) } else { Err(DatabaseFault::Changed.into()) }
    }

    /// The write lock shows a commit that is under way, the header one that has finished, and the
    /// change time one that wrote pages and was rolled back.
    fn has_held_in_rollback_mode(&self, lock_ends_at: Option<Duration>) -> io::Result<bool> {
        if locks::other_programs(&self.main.file)? == LockHolder::Writer
            || DatabaseHeader::read(&self.main.file)? != self.state.header
        {
            return Ok(false);
        }
        Ok(match self.main.writes()? {
            Writes::None => true,
            Writes::Seen => false,
            // The lock must have stopped every write that the change time would not show.
            Writes::Unknown => lock_ends_at.is_some_and(|end| {
                system::since_epoch() < end
                    || self.main.stamp().shows_writes_after(ClockInterval::at_moment(end))
            }),
        })
    }

    /// If no program had the WAL database open when the snapshot was taken, and one has opened it
    /// since, takes the locks that keep that program from overwriting the pages being read.
    pub(super) fn lock_against_new_programs(
        &self,
        supervisor_client: &SupervisorClient,
    ) -> Result<()> {
        match &self.mode {
            Mode::IdleLog { locks, .. } => {
                locks.borrow_mut().lock_if_opened(&self.state.status, supervisor_client)
            }
            _ => Ok(()),
        }
    }

    /// The database file and the WAL file, as SQLite reads them through this snapshot.
    pub fn files(&self) -> Rc<DatabaseFiles> {
        Rc::clone(&self.files)
    }

    /// The data's version, or None if the files were written so recently that another write could
    /// leave their change times the same.
    pub fn settled_version(&self) -> Option<DataVersion> {
        self.state.is_settled.then(|| DataVersion::Files(Box::new(self.state.clone())))
    }

    /// A number that changes with every commit, and not when a program merely opens the database.
    pub fn fingerprint(&self) -> u64 {
        let FileState { status, header, log_position, .. } = &self.state;
        let contents = |stamp: FileStamp| (stamp.id.inode, stamp.size, stamp.change_time);
        let mut hasher = DefaultHasher::new();
        match log_position {
            Some(position) if position.header.frames() > 0 => position.header.hash(&mut hasher),
            Some(_) => (contents(status.database), header, None::<(u64, u64, (i64, i64))>)
                .hash(&mut hasher),
            None => {
                let log = status.wal.filter(|wal| wal.size > 0).map(contents);
                (contents(status.database), header, log).hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    /// Whether the owner's next commit can spoil a read, because no lasting lock protects it.
    pub fn is_spoilt_by_commits(&self) -> bool {
        match self.mode {
            Mode::Rollback { .. } | Mode::KeptLocked(_) => true,
            Mode::IdleLog { .. } => self.shared_lock.is_none(),
            Mode::LiveLog(_) | Mode::InMemory { .. } => false,
        }
    }

    /// Which frames of the WAL file belong to the snapshot.
    pub fn log_frames(&self) -> LogFrames {
        let without_live_index = |frames| LogFrames { not_backfilled: 0..frames, live_log: None };
        match &self.mode {
            Mode::LiveLog(LiveLog { position, .. }) => LogFrames {
                not_backfilled: position.checkpointed_frames..position.header.frames(),
                live_log: Some((self.state.status.database.id, position.header.salts())),
            },
            Mode::IdleLog { prefix, .. } | Mode::KeptLocked(prefix) => {
                without_live_index(prefix.frames())
            }
            Mode::InMemory { log_frames } => without_live_index(*log_frames),
            Mode::Rollback { .. } => without_live_index(0),
        }
    }

    /// Whether the snapshot can be confirmed only by a change time that is too recent to trust, so
    /// that reading it would be in vain.
    pub(super) fn is_too_young(&self) -> bool {
        let needs_change_time = match self.mode {
            Mode::Rollback { .. } => self.shared_lock.is_none(),
            Mode::IdleLog { .. } | Mode::KeptLocked(_) => true,
            Mode::LiveLog(ref log) => !log.position.header.has_salts(),
            Mode::InMemory { .. } => false,
        };
        needs_change_time && !self.main.shows_later_writes()
    }

    /// Whether the snapshot could no longer be confirmed if the owner started its log again, as the
    /// owner may right after a checkpoint.
    pub(super) fn is_too_young_for_a_new_log(&self) -> bool {
        let is_fully_backfilled =
            matches!(&self.mode, Mode::LiveLog(log) if !log.position.needs_the_log());
        is_fully_backfilled && !self.main.shows_later_writes()
    }

    /// Whether the snapshot has a lock that keeps the owner from committing.
    pub(super) fn stops_commits(&self) -> bool {
        matches!(self.mode, Mode::Rollback { .. }) && self.shared_lock.is_some()
    }

    /// Decides how much longer a lock that stops commits lasts. Returns the file on which the
    /// caller must end the lock then, unless there is no such lock or it has ended now.
    pub(super) fn limit_lock_to(&self, time: Duration) -> Option<Rc<File>> {
        let (Mode::Rollback { lock_ends_at, .. }, Some(_)) = (&self.mode, &self.shared_lock) else {
            return None;
        };
        lock_ends_at.set(Some(system::since_epoch() + time));
        if time.is_zero() {
            locks::end_shared_lock(self.main.file.as_fd());
            return None;
        }
        Some(Rc::clone(&self.main.file))
    }

    /// Whether the main file or the log was written less than `time` before the snapshot was taken.
    pub(super) fn was_written_within(&self, time: Duration) -> bool {
        let status = &self.state.status;
        let log_changed_at = status.wal.map_or(Duration::ZERO, |wal| wal.changed_at());
        let last_write = status.database.changed_at().max(log_changed_at);
        self.main.looked_at.start.saturating_sub(last_write) < time
    }

    /// The size of the main file and the log together.
    pub(super) fn size(&self) -> u64 {
        let status = &self.state.status;
        status.database.size + status.wal.map_or(0, |wal| wal.size)
    }

    /// Copies the snapshot into memory, where no commit can spoil it. The main file is read into
    /// `buffer`, which the caller gets back if the copying is torn, to spare the next attempt the
    /// time that new memory takes.
    pub(super) fn copy_into_memory(
        self,
        buffer: &mut Vec<u8>,
        supervisor_client: &SupervisorClient,
    ) -> Result<Self> {
        self.files.database.read_all(buffer)?;
        let mut log = ReadOnlyFile::ABSENT;
        if self.files.has_log() {
            let mut log_buffer = Vec::new();
            self.files.wal.read_all(&mut log_buffer)?;
            log = ReadOnlyFile::Memory(log_buffer);
        }
        self.confirm(supervisor_client)?;
        let files = DatabaseFiles::new(
            ReadOnlyFile::Memory(std::mem::take(buffer)),
            log,
            self.files.wal_end,
        );
        let mode = Mode::InMemory { log_frames: self.log_frames().not_backfilled.end };
        Ok(Self { files, mode, shared_lock: None, ..self })
    }

    /// What the file seems to be, given that it is no SQLite database.
    pub(super) fn other_format(&self) -> NonSqliteFormat {
        other_format::guess_format(&self.state.header.0)
    }
}
