//! Tells which of the database's pages differ from what a sealer has read.
//!
//! Each page is hashed when it is first read, under a random key, so nobody who writes rows can make two pages look
//! alike. While a live log has not been started anew, its frames name the changed pages, and nothing need be hashed.

use std::{
    cell::{Cell, RefCell},
    hash::{BuildHasher, RandomState},
    io,
    rc::Rc,
};

use polyval::{Key, Polyval, universal_hash::UniversalHash};
use shop_sql_wire::supervision::FileId;

use super::{
    broker::Broker,
    files::{Contents, Files},
    log_marks::{FRAME_HEADER_BYTES, FRAME_SALTS, LOG_HEADER_BYTES, LOG_SALTS},
    page_log::{PageLog, entry},
    snapshot::{Snapshot, Version},
    wal_index::Indexed,
};
use crate::error::Result;

pub struct SourcePages {
    pub log: PageLog,
    /// Its key and its hashes must stay in this process, since one known hash helps to find the key.
    keyed: Polyval,
    pub page_bytes: usize,
    /// By page. Zero where no page has been read since it last changed.
    hashes: RefCell<Vec<u64>>,
    /// The hashes hold for this state of the files, and for the log up to this frame.
    version: RefCell<Option<Version>>,
    indexed: Cell<Option<(FileId, Indexed)>>,
}

impl SourcePages {
    pub fn new(page_bytes: usize) -> Rc<Self> {
        let (log, hashes, version, indexed) = Default::default();
        let random = RandomState::new();
        Rc::new(Self {
            log,
            keyed: Polyval::new(&Key::from_fn(|byte| random.hash_one(byte) as u8)),
            page_bytes,
            hashes,
            version,
            indexed,
        })
    }

    /// From here on, it hears what SQLite reads of these files.
    pub fn observe(self: &Rc<Self>, files: &Files) {
        let pages = Rc::clone(self);
        files.observer.replace(Some(Box::new(move |page, bytes| {
            if pages.log.note_read(page) && *entry(&mut pages.hashes.borrow_mut(), page) == 0 {
                pages.hashes.borrow_mut()[page as usize] = pages.hash(bytes);
            }
        })));
    }

    /// It needs a whole page, since leading zeros would not change the hash of a shorter input.
    fn hash(&self, bytes: &[u8]) -> u64 {
        let mut hasher = self.keyed.clone();
        hasher.update_padded(bytes);
        (u128::from_ne_bytes(hasher.finalize().into()) as u64).max(1)
    }

    /// Notes every page that may differ in this snapshot. Call it once the read transaction has begun. Returns false if
    /// the files are provably as they were at the last call.
    pub fn compare(&self, snapshot: &Snapshot, broker: &Broker) -> Result<bool> {
        let version = snapshot.settled_version();
        if version.is_some() && version == *self.version.borrow() {
            return Ok(false);
        }
        let (files, indexed) = (snapshot.files(), snapshot.indexed());
        self.version.take();
        let earlier = self.indexed.take().filter(|(file, _)| indexed.is_some_and(|(same, _)| same == *file));
        let went_on = match earlier {
            Some((_, earlier)) => {
                self.note_frames(&files.wal, earlier.frames)? == Some(earlier.salts)
                    && salts_of(&files.wal)? == Some(earlier.salts)
            }
            None => false,
        };
        if !went_on {
            // While the transaction lasts, a checkpoint can write only pages that these frames name.
            self.note_frames(&files.wal, 0)?;
            let known = self.hashes.borrow().len();
            let in_file = files.database.length()? as usize / self.page_bytes;
            for page in 2..known {
                let hash = self.hashes.borrow()[page];
                let look = |bytes: &[u8]| self.hash(bytes) == hash;
                if hash != 0
                    && (page > in_file
                        || !files.database.with_bytes((page - 1) * self.page_bytes, self.page_bytes, look)?)
                {
                    self.forget(page as u32);
                }
            }
        }
        snapshot.recheck(broker)?;
        self.version.replace(version);
        self.indexed.set(indexed);
        Ok(true)
    }

    /// Takes the page of every frame after the first `skipped` for changed, committed or not. Returns the log's salts.
    fn note_frames(&self, log: &Contents, skipped: u32) -> io::Result<Option<[u8; 8]>> {
        let Some(salts) = salts_of(log)? else { return Ok(None) };
        let mut header = [0; FRAME_HEADER_BYTES];
        for frame in u64::from(skipped).. {
            let offset = LOG_HEADER_BYTES as u64 + frame * (FRAME_HEADER_BYTES + self.page_bytes) as u64;
            if log.read(&mut header, offset)? < header.len() || header[FRAME_SALTS] != salts {
                break;
            }
            self.forget(u32::from_be_bytes(std::array::from_fn(|at| header[at])));
        }
        Ok(Some(salts))
    }

    fn forget(&self, page: u32) {
        if self.hashes.borrow_mut().get_mut(page as usize).is_some_and(|hash| std::mem::take(hash) != 0) {
            self.log.note_change(page);
        }
    }
}

/// They change whenever the log is started anew.
fn salts_of(log: &Contents) -> io::Result<Option<[u8; 8]>> {
    let mut header = [0; LOG_HEADER_BYTES];
    Ok((log.read(&mut header, 0)? == header.len()).then(|| std::array::from_fn(|at| header[LOG_SALTS][at])))
}
