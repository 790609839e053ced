//! Takes a new snapshot on the open files of an earlier one, so that a connection to them can be
//! kept between calls with its parsed schema.

use std::{cell::Cell, fs::File, rc::Rc};

use shop_sql_ipc::supervision::{DatabaseFilesStatus, FileStamp};
use shop_sql_sandbox::file_locks::LockHolder;

use super::{
    held::{Mode, Snapshot},
    main_file::{DatabaseHeader, MainFile},
    shm::ShmFile,
    state::FileState,
    strategy::ReadLimits,
    taking::{Inspection, LockingOptions},
};
use crate::{
    error::Result,
    storage::{files::DatabaseFiles, locks, supervisor_client::SupervisorClient},
    system,
};

/// The open files of a snapshot that has ended, and the state in which it saw them. It holds no lock.
pub struct ReleasedSnapshot {
    files: Rc<DatabaseFiles>,
    main_file: Rc<File>,
    /// The `-shm` file, if a running program kept the log's index.
    shm: Option<Rc<ShmFile>>,
    state: FileState,
}

/// What has happened to a database between two snapshots on the same open files.
#[derive(Clone, Copy, PartialEq)]
pub enum ChangesSinceSnapshot {
    /// Nothing has changed, so a connection's open transaction can go on.
    None,
    /// There may have been commits. SQLite drops the pages that they outdate when its next
    /// transaction begins.
    Commits,
}

impl Snapshot {
    /// What is needed to resume from this snapshot. None if SQLite has built its own index of a log,
    /// or reads a copy, since neither would show later commits.
    pub fn to_resume_from(&self) -> Option<ReleasedSnapshot> {
        let shm = match &self.mode {
            Mode::LiveLog(log) => Some(Rc::clone(&log.shm)),
            Mode::Rollback { .. } | Mode::IdleLog { .. } if !self.files.has_log() => None,
            _ => return None,
        };
        let main_file = Rc::clone(&self.main.file);
        Some(ReleasedSnapshot { files: self.files(), main_file, shm, state: self.state.clone() })
    }
}

impl ReleasedSnapshot {
    /// Takes a snapshot of the present state on the same `Files`. Returns None if SQLite could
    /// overlook a change, so that the caller must open the files again.
    pub fn resume(
        self,
        supervisor_client: &SupervisorClient,
        limits: ReadLimits,
    ) -> Result<Option<(Snapshot, ChangesSinceSnapshot)>> {
        if let Some(snapshot) = self.snapshot_if_untouched(supervisor_client)? {
            return Ok(Some((snapshot, ChangesSinceSnapshot::None)));
        }
        let mut snapshot = self.snapshot_on_same_files(supervisor_client, limits)?;
        let too_young = snapshot.take_if(|snapshot| snapshot.is_too_young());
        if let Some(young) = too_young {
            let wait = young.main.time_until_writes_show();
            drop(young);
            system::sleep(wait.min(limits.deadline.time_left() / 2));
            snapshot = self.snapshot_on_same_files(supervisor_client, limits)?;
        }
        let Some(snapshot) = snapshot else { return Ok(None) };
        Ok(self.changes_up_to(&snapshot.state).map(|changes| (snapshot, changes)))
    }

    /// Whether the open files are still the ones under the database's name.
    pub fn has_current_files(&self, supervisor_client: &SupervisorClient) -> bool {
        let Ok(now) = supervisor_client.status() else { return false };
        let then = &self.state.status;
        now.database.id == then.database.id
            && (self.shm.is_none() || has_same_side_files(&now, then))
    }

    /// The same snapshot again, if it was of a rollback-mode file with no side file and that file
    /// is as it was. Only its name can have changed, or a side file have appeared. The supervisor
    /// looks for those while the query runs, and `Snapshot::confirm` waits for its answer.
    fn snapshot_if_untouched(
        &self,
        supervisor_client: &SupervisorClient,
    ) -> Result<Option<Snapshot>> {
        let DatabaseFilesStatus {
            database,
            wal: None,
            shm: None,
            journal: None,
            is_dot_locked: false,
        } = self.state.status
        else {
            return Ok(None);
        };
        if self.state.is_in_wal_mode() || !self.state.is_settled {
            return Ok(None);
        }
        let main = MainFile::look_at(Rc::clone(&self.main_file))?;
        if main.stamp() != database
            || locks::other_programs(&main.file)? == LockHolder::Writer
            || DatabaseHeader::read(&main.file)? != self.state.header
        {
            return Ok(None);
        }
        let status_check = Some(supervisor_client.start_status_check(self.state.status)?);
        let mode = Mode::Rollback { lock_ends_at: Cell::new(None), status_check };
        let (files, state) = (Rc::clone(&self.files), self.state.clone());
        Ok(Some(Snapshot { files, main, state, mode, shared_lock: None }))
    }

    /// A new snapshot, if the database is in the same mode and has the same files as before.
    fn snapshot_on_same_files(
        &self,
        supervisor_client: &SupervisorClient,
        limits: ReadLimits,
    ) -> Result<Option<Snapshot>> {
        let options = LockingOptions {
            may_stop_commits: limits.may_stop_commits(),
            may_read_locked_file: false,
        };
        let inspection = Inspection::of(Rc::clone(&self.main_file), supervisor_client, options)?;
        let (status, is_in_wal_mode) = (inspection.state.status, inspection.state.is_in_wal_mode());
        if inspection.is_write_locked()
            || is_in_wal_mode != self.state.is_in_wal_mode()
            || !self.files.database.mapping_suits_length(status.database.size)
        {
            return Ok(None);
        }
        let files = Rc::clone(&self.files);
        let snapshot = match &self.shm {
            Some(shm) if has_same_side_files(&status, &self.state.status) && shm.is_in_use()? => {
                inspection.snapshot_of_live_log(files, Rc::clone(shm))?
            }
            None if !is_in_wal_mode => {
                inspection.snapshot_in_rollback_mode(files, supervisor_client)?
            }
            None if status.wal.is_none() => {
                inspection.snapshot_without_log(files, supervisor_client)?
            }
            _ => return Ok(None),
        };
        Ok(Some(snapshot))
    }

    /// What has changed, or None if SQLite could go on using pages that are out of date. It drops its
    /// cache only if the index's header, or in rollback mode the change counter, is different.
    fn changes_up_to(&self, now: &FileState) -> Option<ChangesSinceSnapshot> {
        let then = &self.state;
        if now.is_settled && now == then {
            return Some(ChangesSinceSnapshot::None);
        }
        let is_noticed = match (then.log_position, now.log_position) {
            (Some(earlier), Some(later)) => {
                let is_main_file_same =
                    (now.status.database, now.header) == (then.status.database, then.header);
                earlier.header != later.header || is_main_file_same
            }
            _ => {
                !now.is_in_wal_mode() && now.header.change_counter() != then.header.change_counter()
            }
        };
        is_noticed.then_some(ChangesSinceSnapshot::Commits)
    }
}

fn has_same_side_files(one: &DatabaseFilesStatus, other: &DatabaseFilesStatus) -> bool {
    let id = |file: Option<FileStamp>| file.map(|file| file.id);
    id(one.wal) == id(other.wal) && id(one.shm) == id(other.shm)
}
