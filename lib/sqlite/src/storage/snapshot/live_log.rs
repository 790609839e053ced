//! A snapshot of a WAL database whose index a running program keeps up to date.
//!
//! The snapshot is a position in the log. A page is read from the log if a frame up to that position
//! has it, and otherwise from the main file. Two things could spoil that: a checkpoint that copies a
//! later frame into the main file, and a writer that starts the log again. The lock on a read slot
//! prevents both, and `confirm` finds out from the files whether either happened all the same.

use std::{io, rc::Rc};

use super::{
    main_file::Writes,
    shm::{NO_CHECKPOINT_SLOT, READ_SLOTS, ShmFile, WalPosition},
};
use crate::{
    error::{DatabaseFault, Result},
    storage::{locks::ReadLock, wal_index::WalIndex},
};

/// How often to look again at a header that a writer is changing, which takes it nanoseconds.
const HEADER_TRIES: usize = 20;

/// A position in a live log, with the locks that keep it readable.
pub struct LiveLog {
    /// The `-shm` file that holds the log's shared index.
    pub shm: Rc<ShmFile>,
    /// The last commit of the log that the snapshot includes.
    pub position: WalPosition,
    _in_use_lock: ReadLock,
    _slot_lock: ReadLock,
}

impl LiveLog {
    /// Locks the log's present position, and makes `index` describe it.
    pub fn lock(shm: Rc<ShmFile>, index: &WalIndex) -> Result<Self> {
        let in_use_lock = shm.try_mark_in_use()?.ok_or(DatabaseFault::Locked)?;
        for _ in 0..HEADER_TRIES {
            if let Some((slot_lock, position)) = lock_a_slot(&shm)? {
                shm.copy_index(position, index)?;
                return Ok(Self {
                    shm,
                    position,
                    _in_use_lock: in_use_lock,
                    _slot_lock: slot_lock,
                });
            }
        }
        Err(DatabaseFault::Locked.into())
    }

    /// Whether the files show that every page read so far was the snapshot's. `writes` is what the
    /// main file's status said just before this call.
    pub fn has_held(&self, writes: Writes) -> io::Result<bool> {
        let WalPosition { header, checkpointed_frames: backfilled } = self.position;
        let Some(attempted) = self.shm.backfill_attempted(header.salts())? else {
            // A writer has reset the WAL file, so the WAL index no longer records which frames the
            // checkpoints before the reset copied into the main file.
            return Ok(!self.position.needs_the_log() && writes == Writes::None);
        };
        if writes == Writes::None {
            return Ok(true);
        }
        // If no checkpoint has begun, something else wrote the file, such as `cp`.
        if writes == Writes::Seen && attempted <= backfilled {
            return Ok(false);
        }
        self.has_no_later_checkpoint()
    }

    /// Whether the index proves that no checkpoint has begun to copy a frame past the position.
    pub fn has_no_later_checkpoint(&self) -> io::Result<bool> {
        let header = self.position.header;
        let attempted = self.shm.backfill_attempted(header.salts())?;
        Ok(attempted.is_some_and(|frame| frame <= header.frames()) && !self.shm.is_deleted()?)
    }
}

/// Locks a read slot that protects the log's position, and returns that position.
fn lock_a_slot(shm: &ShmFile) -> io::Result<Option<(ReadLock, WalPosition)>> {
    let Some(position) = shm.position()? else { return Ok(None) };
    for slot in slots_to_try(position, shm.read_marks()?) {
        let Some(lock) = shm.try_lock_slot(slot)? else { continue };
        // Only what is read under the lock counts.
        let Some(position) = shm.position()? else { return Ok(None) };
        if slot == NO_CHECKPOINT_SLOT || shm.read_marks()?[slot] <= position.header.frames() {
            return Ok(Some((lock, position)));
        }
    }
    Ok(None)
}

/// The read slots that would protect `position`, starting with the one that hinders the owner least.
///
/// The slot that stops all checkpoints lets the owner start a fully copied log again. Any other slot
/// forbids that, and lets checkpoints go on up to its mark. A reader that cannot write the `-shm`
/// file cannot move a mark, so it takes the latest one that is not past its position.
fn slots_to_try(
    position: WalPosition,
    read_marks: [u32; READ_SLOTS],
) -> impl Iterator<Item = usize> {
    let usable = (1..READ_SLOTS).filter(|&slot| read_marks[slot] <= position.header.frames());
    let marked_slot = usable.max_by_key(|&slot| read_marks[slot]);
    let slots = if position.needs_the_log() {
        [marked_slot, Some(NO_CHECKPOINT_SLOT)]
    } else {
        [Some(NO_CHECKPOINT_SLOT), marked_slot]
    };
    slots.into_iter().flatten()
}
