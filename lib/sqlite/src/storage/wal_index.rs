//! The index of a write-ahead log as SQLite sees it here, which is always in this process's memory.
//!
//! SQLite normally shares the index with other programs through the `-shm` file. Here it never
//! touches that file, so no connection can take or release a lock, or move on to a later commit.

use std::{
    cell::{Cell, RefCell},
    ffi::c_void,
};

/// The size of each region of a write-ahead log's index, in 32-bit words.
pub const REGION_WORDS: usize = 8192;

/// The index of a write-ahead log, in this process's memory. All connections to one snapshot share
/// it.
#[derive(Default)]
pub struct WalIndex {
    /// The index's regions. None ever moves in memory, since SQLite keeps their addresses.
    regions: RefCell<Vec<Box<[Cell<u32>]>>>,
    is_copied: Cell<bool>,
}

impl WalIndex {
    /// Whether the index was copied from a `-shm` file. Otherwise SQLite builds it from the log.
    pub fn is_copied(&self) -> bool {
        self.is_copied.get()
    }

    /// Overwrites words of one region, from `first_word` on. No statement may be running.
    pub fn copy_words(
        &self,
        region: usize,
        first_word: usize,
        words: impl IntoIterator<Item = u32>,
    ) {
        self.is_copied.set(true);
        self.grow_to_hold(region);
        for (slot, word) in self.regions.borrow()[region][first_word..].iter().zip(words) {
            slot.set(word);
        }
    }

    /// The address of a region, which is valid for as long as the index is.
    pub fn region_address(&self, region: usize) -> *mut c_void {
        self.grow_to_hold(region);
        self.regions.borrow()[region].as_ptr().cast_mut().cast()
    }

    fn grow_to_hold(&self, region: usize) {
        let mut regions = self.regions.borrow_mut();
        while regions.len() <= region {
            regions.push(vec![Cell::new(0); REGION_WORDS].into());
        }
    }
}
