//! Tells which of the database's pages differ from what a sealer has read.
//!
//! Each page is hashed when it is first read. The key is secret, so nobody who writes rows can make
//! two pages look alike. While a live log has not been started again, its new frames name the changed
//! pages, and nothing need be hashed.

use std::{
    cell::{Cell, RefCell},
    io,
    ops::Range,
    rc::Rc,
};

use polyval::{Polyval, universal_hash::UniversalHash};
use shop_sql_ipc::supervision::FileId;
use shop_sql_sqlite::{
    error::{DatabaseFault, Result},
    random,
    storage::{
        DataVersion, DatabaseFiles, LogFrames, PageObserver, ReadOnlyFile, Snapshot,
        SupervisorClient,
        wal_format::{FrameHeader, LogHeader, Salts},
    },
};

use super::page_log::{PageLog, slot_for_page};

/// The hash of a page that has not been read since it last changed. No page has this hash.
const NO_HASH: u64 = 0;
/// How many bytes of the main file are read at once to be hashed.
const CHUNK_BYTES: usize = 128 << 10;

/// The pages of the real database that a sealer has read, each with the hash that it had then.
pub struct SourcePages {
    /// Which pages each piece of work has read, and which have changed since.
    pub log: PageLog,
    /// The page hasher, with its secret key. The key and the hashes must stay in this process, since
    /// one known hash helps to find the key.
    keyed_hasher: Polyval,
    /// The database's page size.
    pub page_bytes: usize,
    /// The hash that each page had when it was read, indexed by page number.
    page_hashes: RefCell<Vec<u64>>,
    /// The data version of the snapshot that the hashes were last compared with, if it had one.
    version: RefCell<Option<DataVersion>>,
    /// Where the last compared snapshot ended in a live write-ahead log.
    log_end: Cell<Option<WalEnd>>,
}

/// The last frame of a snapshot in a live log. Its header has the log's salts and a checksum of every
/// frame up to it, so a log that has this frame continues that snapshot. An empty log has nothing
/// by which it could be known again.
#[derive(PartialEq)]
struct WalEnd {
    main_file: FileId,
    wal_frame_count: u32,
    last_frame: FrameHeader,
}

impl WalEnd {
    /// The end of the first `frames` frames of a live log, if there are any and the log still has them.
    fn read(
        log: &ReadOnlyFile,
        (main_file, salts): (FileId, Salts),
        frames: u32,
    ) -> io::Result<Option<Self>> {
        let (Some(header), Some(last)) = (LogHeader::read(log)?, frames.checked_sub(1)) else {
            return Ok(None);
        };
        if header.salts() != salts {
            return Ok(None);
        }
        Ok(header.read_frame(log, last)?.map(|last_frame| Self {
            main_file,
            wal_frame_count: frames,
            last_frame,
        }))
    }
}

impl SourcePages {
    /// Creates a tracker with no page read yet, and draws a new secret key for its hashes.
    pub fn new(page_bytes: usize) -> Result<Rc<Self>> {
        Ok(Rc::new(Self {
            log: PageLog::default(),
            keyed_hasher: Polyval::new(&random::key()?.into()),
            page_bytes,
            page_hashes: RefCell::default(),
            version: RefCell::default(),
            log_end: Cell::default(),
        }))
    }

    /// Registers this tracker with a database's files, so that it hears of each page that SQLite reads.
    pub fn observe(self: &Rc<Self>, files: &DatabaseFiles) {
        files.observer.replace(Some(Rc::clone(self) as Rc<dyn PageObserver>));
    }

    /// Notes in `log` every page that may be different in this snapshot. Returns false if the files
    /// are provably as they were at the last call.
    pub fn compare(
        &self,
        snapshot: &Snapshot,
        supervisor_client: &SupervisorClient,
    ) -> Result<bool> {
        let version = snapshot.settled_version();
        if version.is_some() && version == *self.version.borrow() {
            return Ok(false);
        }
        self.version.replace(None);
        let earlier_end = self.log_end.take();
        let (files, frames) = (snapshot.files(), snapshot.log_frames());
        match pages_written_since(earlier_end, &frames, &files.wal)? {
            Some(pages) => self.note_changes(&pages),
            None => self.compare_every_page(&files, &frames)?,
        }
        snapshot.confirm(supervisor_client)?;
        self.version.replace(version);
        if let Some(live_log) = frames.live_log {
            self.log_end.set(WalEnd::read(&files.wal, live_log, frames.not_backfilled.end)?);
        }
        Ok(true)
    }

    /// Takes every page that the snapshot has in its log for changed, and hashes the others in the
    /// main file. A checkpoint can write only the former while the snapshot holds.
    fn compare_every_page(&self, files: &DatabaseFiles, frames: &LogFrames) -> Result<()> {
        let salts = frames.live_log.map(|(_, salts)| salts);
        let in_log = pages_in_frames(&files.wal, frames.not_backfilled.clone(), salts)?;
        self.note_changes(&in_log.ok_or(DatabaseFault::Changed)?);

        let pages_per_chunk = (CHUNK_BYTES / self.page_bytes).max(1);
        let mut buffer = vec![0; pages_per_chunk * self.page_bytes];
        let mut changed = Vec::new();
        let hashes = self.page_hashes.borrow();
        // Page numbers start at 1.
        for (chunk, known) in
            hashes.get(1..).unwrap_or_default().chunks(pages_per_chunk).enumerate()
        {
            if known.iter().all(|&hash| hash == NO_HASH) {
                continue;
            }
            let length = files
                .database
                .read(&mut buffer, (chunk * pages_per_chunk * self.page_bytes) as u64)?;
            let mut pages = buffer[..length].chunks_exact(self.page_bytes);
            for (place, &hash) in known.iter().enumerate() {
                let page = pages.next();
                if hash != NO_HASH && page.map(|bytes| self.hash(bytes)) != Some(hash) {
                    changed.push((chunk * pages_per_chunk + place + 1) as u32);
                }
            }
        }
        drop(hashes);
        self.note_changes(&changed);
        Ok(())
    }

    fn note_changes(&self, pages: &[u32]) {
        for &page in pages {
            if self.has_hash(page) {
                self.page_hashes.borrow_mut()[page as usize] = NO_HASH;
                self.log.note_change(page);
            }
        }
    }

    fn has_hash(&self, page: u32) -> bool {
        self.page_hashes.borrow().get(page as usize).is_some_and(|&hash| hash != NO_HASH)
    }

    /// Hashes a page under the secret key. The input must be a whole page, since leading zeros would not change the hash of a shorter one.
    fn hash(&self, page: &[u8]) -> u64 {
        let mut hasher = self.keyed_hasher.clone();
        hasher.update_padded(page);
        (u128::from_ne_bytes(hasher.finalize().into()) as u64).max(NO_HASH + 1)
    }
}

impl PageObserver for SourcePages {
    fn needs_bytes(&self, page: u32) -> bool {
        self.log.would_record(page) && !self.has_hash(page)
    }

    fn page_read(&self, page: u32, bytes: Option<&[u8]>) {
        self.log.note_read(page);
        if let Some(bytes) = bytes
            && self.needs_bytes(page)
        {
            *slot_for_page(&mut self.page_hashes.borrow_mut(), page) = self.hash(bytes);
        }
    }
}

/// The pages that commits have written since an earlier snapshot, if the same live log has them all.
fn pages_written_since(
    earlier: Option<WalEnd>,
    now: &LogFrames,
    log: &ReadOnlyFile,
) -> io::Result<Option<Vec<u32>>> {
    let (Some(earlier), Some(live_log @ (_, salts))) = (earlier, now.live_log) else {
        return Ok(None);
    };
    let new_frames = earlier.wal_frame_count..now.not_backfilled.end;
    if new_frames.end < new_frames.start
        || WalEnd::read(log, live_log, earlier.wal_frame_count)? != Some(earlier)
    {
        return Ok(None);
    }
    pages_in_frames(log, new_frames, Some(salts))
}

/// The pages that some frames hold. None if the log lacks one of the frames, or has other salts than
/// those given, because a writer has started it again.
fn pages_in_frames(
    log: &ReadOnlyFile,
    frames: Range<u32>,
    salts: Option<Salts>,
) -> io::Result<Option<Vec<u32>>> {
    let mut pages = Vec::new();
    if frames.is_empty() {
        return Ok(Some(pages));
    }
    let Some(header) = LogHeader::read(log)? else { return Ok(None) };
    if salts.is_some_and(|salts| salts != header.salts()) {
        return Ok(None);
    }
    for index in frames {
        let Some(frame) = header.read_frame(log, index)? else { return Ok(None) };
        pages.push(frame.page());
    }
    // A writer changes the header before any frame, so no frame was read half overwritten.
    Ok((LogHeader::read(log)? == Some(header)).then_some(pages))
}
