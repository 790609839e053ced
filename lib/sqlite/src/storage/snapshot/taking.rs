//! Takes a snapshot: looks at the files and their locks, and chooses the `Mode` that suits them.

use std::{
    cell::{Cell, RefCell},
    fs::File,
    rc::Rc,
};

use shop_sql_ipc::supervision::{ClockInterval, DatabaseFileKind, DatabaseFilesStatus};
use shop_sql_sandbox::file_locks::LockHolder;

use super::{
    held::{Mode, Snapshot},
    idle_log::IdleLogLocks,
    journal,
    live_log::LiveLog,
    log_prefix::LogPrefix,
    main_file::{DatabaseHeader, MainFile},
    shm::ShmFile,
    state::FileState,
};
use crate::{
    error::{DatabaseFault, Result},
    storage::{
        contents::ReadOnlyFile,
        files::DatabaseFiles,
        locks::{self, ReadLock},
        supervisor_client::SupervisorClient,
    },
    system,
};

/// What the caller allows when a snapshot is taken.
#[derive(Clone, Copy)]
pub(super) struct LockingOptions {
    /// Whether the shared lock may be taken in rollback mode, where it stops the owner's commits.
    pub may_stop_commits: bool,
    /// Whether a file may be read while its owner has the exclusive lock. That is allowed once the
    /// lock has lasted longer than a usual commit.
    pub may_read_locked_file: bool,
}

/// What was found in one look at a database's files.
pub(super) struct Inspection {
    /// The main file and its status.
    pub main: MainFile,
    /// The status of all the files, and the main file's header.
    pub state: FileState,
    shared_lock: Option<ReadLock>,
    other_programs: LockHolder,
    options: LockingOptions,
}

impl Snapshot {
    /// Opens the database's files, and takes a snapshot of their present state.
    pub(super) fn take(
        supervisor_client: &SupervisorClient,
        options: LockingOptions,
    ) -> Result<Self> {
        let inspection = Inspection::of(
            Rc::new(supervisor_client.open_main_file()?),
            supervisor_client,
            options,
        )?;
        if inspection.is_write_locked() {
            inspection.snapshot_of_locked_file(supervisor_client)
        } else if inspection.state.is_in_wal_mode() {
            inspection.snapshot_in_wal_mode(supervisor_client)
        } else {
            let files = inspection.files(ReadOnlyFile::ABSENT, 0);
            inspection.snapshot_in_rollback_mode(files, supervisor_client)
        }
    }
}

impl Inspection {
    /// Looks at the files. The order matters: the change time comes first, so that it shows any write
    /// by a program that takes its lock after the locks were looked at.
    pub fn of(
        file: Rc<File>,
        supervisor_client: &SupervisorClient,
        options: LockingOptions,
    ) -> Result<Self> {
        let mut shared_lock = None;
        if options.may_stop_commits || DatabaseHeader::read(&file)?.says_wal_mode() {
            shared_lock = locks::try_shared_lock(&file)?;
        }
        let main = MainFile::look_at(file)?;
        let other_programs = locks::other_programs(&main.file)?;
        let header = DatabaseHeader::read(&main.file)?;
        if !header.says_wal_mode() && !options.may_stop_commits {
            // The owner may have left WAL mode just before the lock was taken.
            shared_lock = None;
        }
        let status = supervisor_client.status()?;
        if status.database.id != main.stamp().id {
            return Err(DatabaseFault::Changed.into());
        }
        let read = ClockInterval { start: main.looked_at.start, end: system::since_epoch() };
        // A later status of the main file could hide a write that came after the header was read.
        let state =
            FileState::new(DatabaseFilesStatus { database: main.stamp(), ..status }, header, read);
        Ok(Self { main, state, shared_lock, other_programs, options })
    }

    /// Whether another program has the exclusive lock on the main file.
    pub fn is_write_locked(&self) -> bool {
        self.other_programs == LockHolder::Writer
    }

    /// A snapshot of a rollback-mode file, which SQLite reads through `files`.
    pub fn snapshot_in_rollback_mode(
        self,
        files: Rc<DatabaseFiles>,
        supervisor_client: &SupervisorClient,
    ) -> Result<Snapshot> {
        // The journal of a writer that locks with a folder looks hot, so the folder is tested first.
        if self.state.status.is_dot_locked {
            return Err(DatabaseFault::DotLocked.into());
        }
        if self.options.may_stop_commits && self.shared_lock.is_none() {
            return Err(DatabaseFault::Locked.into());
        }
        self.refuse_hot_journal(supervisor_client)?;
        Ok(self.into_snapshot(
            files,
            Mode::Rollback { lock_ends_at: Cell::new(None), status_check: None },
        ))
    }

    fn snapshot_in_wal_mode(self, supervisor_client: &SupervisorClient) -> Result<Snapshot> {
        let status = self.state.status;
        let Some(wal_stamp) = status.wal else {
            let files = self.files(ReadOnlyFile::ABSENT, 0);
            return self.snapshot_without_log(files, supervisor_client);
        };
        let log = ReadOnlyFile::on_disk(
            supervisor_client.open_side_file(DatabaseFileKind::Wal, wal_stamp)?,
        );
        let Some(shm_stamp) = status.shm else {
            let prefix = LogPrefix::read(&log, None)?;
            let files = self.files(log, prefix.length());
            return self.snapshot_of_idle_log(
                files,
                prefix,
                IdleLogLocks::default(),
                supervisor_client,
            );
        };
        let shm = ShmFile::new(supervisor_client.open_side_file(DatabaseFileKind::Shm, shm_stamp)?);
        if shm.is_in_use()? {
            let files = self.files(log, u64::MAX);
            return self.snapshot_of_live_log(files, Rc::new(shm));
        }
        let abandoned_index = shm.abandoned_header()?;
        let locks = IdleLogLocks::on_abandoned(shm)?;
        let prefix = LogPrefix::read(&log, Some(abandoned_index))?;
        let files = self.files(log, prefix.length());
        self.snapshot_of_idle_log(files, prefix, locks, supervisor_client)
    }

    /// A snapshot of a WAL database whose index a running program keeps in `shm`.
    pub fn snapshot_of_live_log(
        mut self,
        files: Rc<DatabaseFiles>,
        shm: Rc<ShmFile>,
    ) -> Result<Snapshot> {
        // A program that waits for the exclusive lock is about to delete the log.
        if self.state.header.says_wal_mode() && self.shared_lock.is_none() {
            return Err(DatabaseFault::Locked.into());
        }
        let log = LiveLog::lock(shm, &files.wal_index)?;
        // A checkpoint may have written the main file since the first look. If it copied no frame
        // past the position, it did no harm, and only writes after a second look matter.
        let second_look = MainFile::look_at(Rc::clone(&self.main.file))?;
        if log.has_no_later_checkpoint()? {
            self.main = second_look;
        }
        self.state.log_position = Some(log.position);
        Ok(self.into_snapshot(files, Mode::LiveLog(log)))
    }

    /// A snapshot of a WAL database that has no `-wal` file beside it.
    ///
    /// It goes without the shared lock if a writer is waiting for another reader to leave, as
    /// Litestream does on a replica. Otherwise that one reader would keep all others out.
    pub fn snapshot_without_log(
        self,
        files: Rc<DatabaseFiles>,
        supervisor_client: &SupervisorClient,
    ) -> Result<Snapshot> {
        // Every SQLite program that has a WAL database open holds the shared lock and has a log.
        if self.other_programs != LockHolder::Nobody {
            return Err(DatabaseFault::LogMissing.into());
        }
        let prefix = LogPrefix::read(&ReadOnlyFile::ABSENT, None)?;
        self.snapshot_of_idle_log(files, prefix, IdleLogLocks::default(), supervisor_client)
    }

    fn snapshot_of_idle_log(
        self,
        files: Rc<DatabaseFiles>,
        prefix: LogPrefix,
        locks: IdleLogLocks,
        supervisor_client: &SupervisorClient,
    ) -> Result<Snapshot> {
        if self.state.status.is_dot_locked {
            return Err(DatabaseFault::DotLocked.into());
        }
        // A change of journal mode is itself a rollback-mode transaction.
        self.refuse_hot_journal(supervisor_client)?;
        Ok(self.into_snapshot(files, Mode::IdleLog { prefix, locks: RefCell::new(locks) }))
    }

    /// A snapshot of a file that its owner keeps locked, as browsers do. SQLite keeps its files fit
    /// for a crash at any moment, so they can be read like the remains of one.
    fn snapshot_of_locked_file(self, supervisor_client: &SupervisorClient) -> Result<Snapshot> {
        let status = self.state.status;
        if self.state.is_in_wal_mode() && status.wal.is_none() {
            return Err(DatabaseFault::LogMissing.into());
        }
        if !self.options.may_read_locked_file {
            return Err(DatabaseFault::Locked.into());
        }
        let mut log = ReadOnlyFile::ABSENT;
        match status.wal {
            // The log's own checksums tell where its last commit ends.
            Some(wal_stamp) if self.state.is_in_wal_mode() => {
                log = ReadOnlyFile::on_disk(
                    supervisor_client.open_side_file(DatabaseFileKind::Wal, wal_stamp)?,
                );
            }
            _ if journal::shows_no_transaction(&self.main, status.journal, supervisor_client)? => {}
            _ => return Err(DatabaseFault::Locked.into()),
        }
        let prefix = LogPrefix::read(&log, None)?;
        let files = self.files(log, prefix.length());
        Ok(self.into_snapshot(files, Mode::KeptLocked(prefix)))
    }

    fn refuse_hot_journal(&self, supervisor_client: &SupervisorClient) -> Result<()> {
        if !self.state.is_empty()
            && journal::is_hot(&self.main.file, self.state.status.journal, supervisor_client)?
        {
            return Err(DatabaseFault::HotJournal.into());
        }
        Ok(())
    }

    /// The main file and the first `log_length` bytes of `log`, for SQLite to read.
    fn files(&self, log: ReadOnlyFile, log_length: u64) -> Rc<DatabaseFiles> {
        DatabaseFiles::new(ReadOnlyFile::on_disk(Rc::clone(&self.main.file)), log, log_length)
    }

    fn into_snapshot(self, files: Rc<DatabaseFiles>, mode: Mode) -> Snapshot {
        Snapshot { files, main: self.main, state: self.state, mode, shared_lock: self.shared_lock }
    }
}
