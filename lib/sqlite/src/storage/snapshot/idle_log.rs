//! The locks of a snapshot of a WAL database that no program had open when the snapshot was taken.
//!
//! Such a snapshot holds for as long as no checkpoint writes the main file. So when a program opens
//! the database during the read, these locks stop its checkpoints. They also keep its index in use,
//! since a program that opens the file for each commit would otherwise rebuild the index each time,
//! from an ever longer log.

use std::io;

use shop_sql_ipc::supervision::{DatabaseFileKind, DatabaseFilesStatus, FileStamp};

use super::shm::{NO_CHECKPOINT_SLOT, ShmFile};
use crate::{
    error::Result,
    storage::{locks::ReadLock, supervisor_client::SupervisorClient},
};

/// The locks that have been taken on the `-shm` file so far.
#[derive(Default)]
pub struct IdleLogLocks {
    shm: Option<ShmFile>,
    checkpoint_lock: Option<ReadLock>,
    in_use_lock: Option<ReadLock>,
}

impl IdleLogLocks {
    /// Stops checkpoints through a `-shm` file that a program has left behind.
    pub fn on_abandoned(shm: ShmFile) -> io::Result<Self> {
        let checkpoint_lock = shm.try_lock_slot(NO_CHECKPOINT_SLOT)?;
        Ok(Self { shm: Some(shm), checkpoint_lock, in_use_lock: None })
    }

    /// Looks whether a program has opened the database since `at_start`, and if so takes the locks.
    pub fn lock_if_opened(
        &mut self,
        at_start: &DatabaseFilesStatus,
        supervisor_client: &SupervisorClient,
    ) -> Result<()> {
        if self.checkpoint_lock.is_some() && self.in_use_lock.is_some() {
            return Ok(());
        }
        let now = supervisor_client.status()?;
        let Some(shm_stamp) = now.shm else { return Ok(()) };
        let has_same_side_files = (now.wal, now.shm) == (at_start.wal, at_start.shm);
        if has_same_side_files || now.database.id != at_start.database.id {
            return Ok(());
        }
        let shm = match &mut self.shm {
            Some(shm) => shm,
            none => none.insert(ShmFile::new(
                supervisor_client.open_side_file(DatabaseFileKind::Shm, shm_stamp)?,
            )),
        };
        if self.checkpoint_lock.is_none() {
            self.checkpoint_lock = shm.try_lock_slot(NO_CHECKPOINT_SLOT)?;
        }
        // A program that has added to the log has brought the index up to date.
        let size = |wal: Option<FileStamp>| wal.map_or(0, |wal| wal.size);
        let is_up_to_date = size(now.wal) > size(at_start.wal) || shm.is_in_use()?;
        if self.in_use_lock.is_none() && is_up_to_date {
            self.in_use_lock = shm.try_mark_in_use()?;
        }
        Ok(())
    }
}
