//! The index of a write-ahead log, which SQLite keeps in the `-shm` file and a reader may not write.

use std::{cell::RefCell, ffi::c_void, fs::File, io, ops::Range, os::unix::fs::FileExt};

use super::{
    broker::stamp_of,
    locks::{self, Holder},
    mapping::Mapping,
};
use crate::error::{DatabaseFault, Result};

const FIRST_LOCK_BYTE: i64 = 120;
/// A checkpoint must hold this exclusively to copy pages into the database.
const READ_LOCK_0: Range<i64> = 123..124;
/// Every connection that uses the index holds this byte for reading.
const IN_USE: Range<i64> = 128..129;
pub const HEADER_BYTES: usize = 48;
const LAST_FRAME: Range<usize> = 16..20;
const SALTS: Range<usize> = 32..40;

/// An index knows so many frames of the log with these salts.
#[derive(Clone, Copy)]
pub struct Indexed {
    pub frames: u32,
    pub salts: [u8; 8],
}

impl Indexed {
    pub fn of(header: &[u8; HEADER_BYTES]) -> Self {
        Self {
            frames: u32::from_ne_bytes(header[LAST_FRAME].try_into().expect("it has four bytes")),
            salts: header[SALTS].try_into().expect("it has eight bytes"),
        }
    }
}

pub enum WalIndex {
    /// A live program maintains the file, and SQLite's own protocol keeps reads consistent.
    Shared { shm: File, mappings: RefCell<Vec<Mapping>> },
    /// Nobody maintains one, so SQLite rebuilds it from the log in these regions of the heap. With
    /// a `-shm` left behind, a lock on it keeps a writer that arrives from checkpointing.
    Private { checkpoint_guard: Option<File>, regions: RefCell<Vec<Vec<u64>>> },
}

impl WalIndex {
    pub fn private(checkpoint_guard: Option<File>) -> Self {
        Self::Private { checkpoint_guard, regions: RefCell::default() }
    }

    pub fn open(shm: File) -> Result<Self> {
        // Locked before looking, so that no checkpoint can slip in between.
        let guarded = locks::try_read_lock(&shm, READ_LOCK_0)?;
        match locks::holder(&shm, IN_USE)? {
            Holder::Nobody if guarded => Ok(Self::private(Some(shm))),
            Holder::Readers if locks::try_read_lock(&shm, IN_USE)? => {
                locks::unlock(&shm, READ_LOCK_0)?;
                Ok(Self::Shared { shm, mappings: RefCell::default() })
            }
            _ => Err(DatabaseFault::Locked.into()),
        }
    }

    /// Between calls: lets the last writer to close find itself alone.
    pub fn leave(&self) -> io::Result<()> {
        let Self::Shared { shm, .. } = self else { return Ok(()) };
        locks::unlock(shm, FIRST_LOCK_BYTE..IN_USE.end)
    }

    /// False if no live program maintains it any more.
    pub fn rejoin(&self) -> io::Result<bool> {
        let Self::Shared { shm, .. } = self else { return Ok(false) };
        Ok(is_maintained(shm)? && join(shm)?)
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared { .. })
    }

    /// Changes with every commit of a live writer.
    pub fn header(&self) -> io::Result<[u8; HEADER_BYTES]> {
        let Self::Shared { shm, .. } = self else { return Ok([0; HEADER_BYTES]) };
        read_header(shm)
    }

    /// What an abandoned `-shm` says, if that is what this index stands in for.
    pub fn abandoned(&self) -> io::Result<Option<Indexed>> {
        let Self::Private { checkpoint_guard: Some(shm), .. } = self else { return Ok(None) };
        Ok(Some(Indexed::of(&read_header(shm)?)))
    }

    /// The address of a region, valid as long as `self`. None if the writer has not made it yet.
    pub fn region(&self, index: usize, size: usize) -> io::Result<Option<*mut c_void>> {
        match self {
            Self::Private { regions, .. } => {
                let mut regions = regions.borrow_mut();
                while regions.len() <= index {
                    regions.push(vec![0; size.div_ceil(8)]);
                }
                Ok(Some(regions[index].as_mut_ptr().cast()))
            }
            Self::Shared { shm, mappings } => {
                let mut mappings = mappings.borrow_mut();
                let find = |mappings: &[Mapping]| {
                    mappings.iter().find_map(|mapping| mapping.address(index * size, size))
                };
                if find(&mappings).is_none() {
                    // Earlier mappings stay, since SQLite holds addresses in them.
                    let length = stamp_of(shm)?.size as usize;
                    if length >= (index + 1) * size {
                        mappings.push(Mapping::new(shm, length)?);
                    }
                }
                Ok(find(&mappings))
            }
        }
    }

    /// False if the slots cannot be had. Nobody else can see a private index, so it needs no lock.
    pub fn lock(&self, slots: Range<i64>, exclusive: bool) -> io::Result<bool> {
        match self {
            Self::Private { .. } => Ok(true),
            Self::Shared { .. } if exclusive => Ok(false),
            Self::Shared { shm, .. } => locks::try_read_lock(shm, lock_bytes(slots)),
        }
    }

    pub fn unlock(&self, slots: Range<i64>) -> io::Result<()> {
        match self {
            Self::Private { .. } => Ok(()),
            Self::Shared { shm, .. } => locks::unlock(shm, lock_bytes(slots)),
        }
    }
}

/// False if a checkpoint is running.
pub fn hold_off_checkpoints(shm: &File) -> io::Result<bool> {
    locks::try_read_lock(shm, READ_LOCK_0)
}

pub fn is_maintained(shm: &File) -> io::Result<bool> {
    Ok(locks::holder(shm, IN_USE)? == Holder::Readers)
}

/// Tells writers that the index is in use, so that they trust it rather than rebuild it. Never do
/// that to one that a crash of the machine may have left out of date.
pub fn join(shm: &File) -> io::Result<bool> {
    locks::try_read_lock(shm, IN_USE)
}

/// Whether a header counts any commit in the log.
pub fn has_commits(header: &[u8; HEADER_BYTES]) -> bool {
    header[LAST_FRAME] != [0; 4]
}

fn read_header(shm: &File) -> io::Result<[u8; HEADER_BYTES]> {
    let mut header = [0; HEADER_BYTES];
    shm.read_at(&mut header, 0)?;
    Ok(header)
}

fn lock_bytes(slots: Range<i64>) -> Range<i64> {
    FIRST_LOCK_BYTE + slots.start..FIRST_LOCK_BYTE + slots.end
}
