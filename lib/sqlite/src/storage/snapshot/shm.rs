//! The `-shm` file, in which the programs that have a WAL database open share the index of its log.
//! The layout is that of SQLite's page "WAL-mode File Format".

use std::{
    cell::{Cell, RefCell},
    fs::File,
    io,
    ops::Range,
    rc::Rc,
    sync::atomic::{Ordering, fence},
};

use shop_sql_sandbox::file_locks::LockHolder;

use crate::{
    storage::{
        locks::{self, ReadLock},
        mapping::Mapping,
        wal_format::Salts,
        wal_index::{REGION_WORDS, WalIndex},
    },
    system::{self, Operation},
};

// Positions in the file's first region, in 32-bit words.
const HEADER_WORDS: usize = 12;
const FIRST_HEADER: usize = 0;
const SECOND_HEADER: usize = 12;
const BACKFILLED: usize = 24;
const FIRST_READ_MARK: usize = 25;
const BACKFILL_ATTEMPTED: usize = 32;

/// How many frames the first region indexes. The file's own header takes the room of the other 34.
const FRAMES_IN_FIRST_REGION: u32 = 4062;
const FRAMES_IN_REGION: u32 = 4096;

/// How many read slots a write-ahead log's index has. Each has a lock byte and a read mark.
pub const READ_SLOTS: usize = 5;
/// The read slot whose lock stops every checkpoint from writing the main file.
pub const NO_CHECKPOINT_SLOT: usize = 0;
const FIRST_READ_LOCK_BYTE: i64 = 123;
/// The byte of the `-shm` file on which every connection that uses the index holds a read lock.
const IN_USE_BYTE: Range<i64> = 128..129;

/// The header of a write-ahead log's index, which changes with every commit.
#[derive(Clone, Copy, Default, Hash, PartialEq)]
pub struct IndexHeader([u32; HEADER_WORDS]);

impl IndexHeader {
    /// How many frames of the log are committed.
    pub fn frames(&self) -> u32 {
        self.0[4]
    }

    /// The salts of the log that this index describes.
    pub fn salts(&self) -> Salts {
        let (first, second) = (self.0[8].to_ne_bytes(), self.0[9].to_ne_bytes());
        [first[0], first[1], first[2], first[3], second[0], second[1], second[2], second[3]]
    }

    /// Whether the salts identify one log. Every index that was built from an empty log has zeros.
    pub fn has_salts(&self) -> bool {
        self.salts() != Salts::default()
    }

    fn is_initialized(&self) -> bool {
        self.0[3].to_ne_bytes()[0] != 0
    }
}

/// How far a log had come at one moment.
#[derive(Clone, Copy, PartialEq)]
pub struct WalPosition {
    /// The index's header, which counts the committed frames.
    pub header: IndexHeader,
    /// How many of the log's first frames checkpoints have finished copying into the main file.
    pub checkpointed_frames: u32,
}

impl WalPosition {
    /// Whether some committed page is in the log alone.
    pub fn needs_the_log(&self) -> bool {
        self.checkpointed_frames < self.header.frames()
    }
}

/// An open `-shm` file.
pub struct ShmFile {
    file: Rc<File>,
    mapping: RefCell<Option<Mapping>>,
    /// The header of the state that `copy_index` copied last.
    last_copied_header: Cell<IndexHeader>,
}

impl ShmFile {
    /// Wraps an open `-shm` file, and reads nothing yet.
    pub fn new(file: File) -> Self {
        Self {
            file: Rc::new(file),
            mapping: RefCell::new(None),
            last_copied_header: Cell::default(),
        }
    }

    /// Whether a running program uses the index, and so keeps it up to date.
    pub fn is_in_use(&self) -> io::Result<bool> {
        Ok(locks::holder(&self.file, IN_USE_BYTE)? == LockHolder::Readers)
    }

    /// Tells programs that open the database that the index is in use, so that they trust it and do
    /// not rebuild it. The index must be known to be up to date.
    pub fn try_mark_in_use(&self) -> io::Result<Option<ReadLock>> {
        ReadLock::try_take(&self.file, IN_USE_BYTE)
    }

    /// Locks a read slot. While that lasts, no checkpoint goes past the slot's read mark.
    pub fn try_lock_slot(&self, slot: usize) -> io::Result<Option<ReadLock>> {
        let byte = FIRST_READ_LOCK_BYTE + slot as i64;
        ReadLock::try_take(&self.file, byte..byte + 1)
    }

    /// Whether the file has been deleted. A program that opens the database then makes another.
    pub fn is_deleted(&self) -> io::Result<bool> {
        Ok(system::status(&self.file)?.st_nlink == 0)
    }

    /// The header of an index that nobody uses. A program that arrives truncates the file, so this
    /// does not map it.
    pub fn abandoned_header(&self) -> io::Result<IndexHeader> {
        let mut bytes = [[0; 4]; HEADER_WORDS];
        system::read_at(&self.file, bytes.as_flattened_mut(), 0)?;
        Ok(IndexHeader(bytes.map(u32::from_ne_bytes)))
    }

    /// The log's present position. None while a writer is changing the header or building the index.
    pub fn position(&self) -> io::Result<Option<WalPosition>> {
        // A writer changes the second copy of the header first. So if the two are equal when read
        // in this order, neither changed while the count between them was read.
        let first = IndexHeader(self.words(FIRST_HEADER)?);
        let [backfilled] = self.words(BACKFILLED)?;
        let second = IndexHeader(self.words(SECOND_HEADER)?);
        if first != second || !first.is_initialized() {
            return Ok(None);
        }
        // A writer that starts the log again resets the count only after the header.
        Ok(Some(WalPosition { header: first, checkpointed_frames: backfilled.min(first.frames()) }))
    }

    /// For each read slot, the last frame that a checkpoint may copy while that slot is locked.
    pub fn read_marks(&self) -> io::Result<[u32; READ_SLOTS]> {
        self.words(FIRST_READ_MARK)
    }

    /// The last frame that any checkpoint has begun to copy, if the log still has these salts.
    pub fn backfill_attempted(&self, salts: Salts) -> io::Result<Option<u32>> {
        // The count is read first, since a writer changes the salts before it resets the count.
        let [attempted] = self.words(BACKFILL_ATTEMPTED)?;
        let header = IndexHeader(self.words(SECOND_HEADER)?);
        Ok((header.has_salts() && header.salts() == salts).then_some(attempted))
    }

    /// Makes `index` describe the log at `position`. It must be the same index at every call, since
    /// the regions that an earlier call has completed are not copied again.
    pub fn copy_index(&self, position: WalPosition, index: &WalIndex) -> io::Result<()> {
        let (header, earlier) = (position.header, self.last_copied_header.take());
        let continues_the_log =
            earlier.salts() == header.salts() && earlier.frames() <= header.frames();
        let known_frames = if continues_the_log { earlier.frames() } else { 0 };
        if known_frames < header.frames() {
            for region in region_of(known_frames + 1)..=region_of(header.frames()) {
                let words = region * REGION_WORDS..(region + 1) * REGION_WORDS;
                self.with_words(words, |words| index.copy_words(region, 0, words))?;
            }
        }
        index.copy_words(0, FIRST_HEADER, header.0);
        index.copy_words(0, SECOND_HEADER, header.0);
        index.copy_words(0, BACKFILLED, [position.checkpointed_frames]);
        // SQLite begins a read only if some read mark suits it.
        index.copy_words(0, FIRST_READ_MARK, [0, header.frames()]);
        self.last_copied_header.set(header);
        Ok(())
    }

    fn words<const COUNT: usize>(&self, first: usize) -> io::Result<[u32; COUNT]> {
        let mut values = [0; COUNT];
        self.with_words(first..first + COUNT, |words| {
            for (value, word) in values.iter_mut().zip(words) {
                *value = word;
            }
        })?;
        Ok(values)
    }

    /// Gives `take` the values of a range of the `-shm` file's 32-bit words, or no values if the
    /// file is too short. A memory fence orders these reads after all earlier ones.
    fn with_words(
        &self,
        words: Range<usize>,
        take: impl FnOnce(&mut dyn Iterator<Item = u32>),
    ) -> io::Result<()> {
        system::before(Operation::Read);
        let needed_bytes = words.end * size_of::<u32>();
        let mut mapping = self.mapping.borrow_mut();
        if mapping.as_ref().is_none_or(|mapping| mapping.length() < needed_bytes) {
            let length = system::status(&self.file)?.st_size as usize;
            if length >= needed_bytes {
                *mapping = Some(Mapping::new(&self.file, length)?);
            }
        }
        fence(Ordering::SeqCst);
        match mapping.as_ref() {
            Some(mapping) => take(&mut words.map_while(|word| mapping.word(word))),
            None => take(&mut std::iter::empty()),
        }
        Ok(())
    }
}

/// The region that indexes a frame. Frames are numbered from 1.
fn region_of(frame: u32) -> usize {
    frame.saturating_sub(FRAMES_IN_FIRST_REGION).div_ceil(FRAMES_IN_REGION) as usize
}
