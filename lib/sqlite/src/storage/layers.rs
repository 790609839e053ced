//! Reads a sealed copy from its two files: a *base*, and a *changes* file with the pages that differ
//! from the base.
//!
//! The changes file holds its pages, then each one's index in the copy, and last the copy's length in
//! pages. Each of those numbers has four bytes.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ffi::c_void,
    fs::File,
    io,
};

use super::{
    contents::{PagedFile, ReadOnlyFile},
    supervisor_client::stamp_of,
};

/// The page size of every sealed copy, in bytes.
pub const COPY_PAGE_BYTES: usize = 4096;

/// A sealed copy of a database, read through its base file and its file of changed pages.
pub struct LayeredDatabaseCopy {
    /// The file that holds every page as it was when the base was written.
    pub base_file: RefCell<ReadOnlyFile>,
    /// The file that holds the pages which have changed since the base was written.
    pub changed_pages_file: RefCell<ReadOnlyFile>,
    /// For each changed page's index in the copy, its index in the changes file. Both count from 0.
    pub changed_page_places: RefCell<HashMap<u32, u32>>,
    /// The copy's length in bytes.
    pub database_length_bytes: Cell<u64>,
}

impl Default for LayeredDatabaseCopy {
    fn default() -> Self {
        Self {
            base_file: ReadOnlyFile::ABSENT.into(),
            changed_pages_file: ReadOnlyFile::ABSENT.into(),
            changed_page_places: RefCell::default(),
            database_length_bytes: Cell::new(0),
        }
    }
}

impl LayeredDatabaseCopy {
    /// Switches to the copy in these sealed files: a base, and perhaps a changes file. No connection
    /// may be reading the copy meanwhile.
    pub fn switch_to_files(&self, files: Vec<File>) -> io::Result<()> {
        let mut files = files.into_iter();
        let base = files.next().ok_or(io::ErrorKind::NotFound)?;
        let base_stamp = stamp_of(&base)?;
        // The same base keeps its mapping, whose pages this process has touched already.
        let has_same_base =
            self.base_file.borrow().stamp()?.is_some_and(|held| held.id == base_stamp.id);
        if !has_same_base {
            self.base_file.replace(ReadOnlyFile::sealed(base)?);
        }
        let changes = files.next().map_or(Ok(ReadOnlyFile::ABSENT), ReadOnlyFile::sealed)?;
        let mut page_indexes = read_page_list(&changes)?;
        let page_count = page_indexes.pop();
        self.database_length_bytes.set(
            page_count.map_or(base_stamp.size, |count| u64::from(count) * COPY_PAGE_BYTES as u64),
        );
        self.changed_page_places.replace(page_indexes.into_iter().zip(0..).collect());
        self.changed_pages_file.replace(changes);
        Ok(())
    }

    /// The file that holds the copy's byte at `offset`, and that byte's offset in the file.
    fn locate_byte(&self, offset: u64) -> (&RefCell<ReadOnlyFile>, u64) {
        let page_index = (offset / COPY_PAGE_BYTES as u64) as u32;
        match self.changed_page_places.borrow().get(&page_index) {
            Some(&place) => (
                &self.changed_pages_file,
                u64::from(place) * COPY_PAGE_BYTES as u64 + offset % COPY_PAGE_BYTES as u64,
            ),
            None => (&self.base_file, offset),
        }
    }
}

/// The numbers at the end of a changes file: each changed page's index, and then the copy's page count.
fn read_page_list(changes: &ReadOnlyFile) -> io::Result<Vec<u32>> {
    let length = changes.length()? as usize;
    let list_start = length / (COPY_PAGE_BYTES + size_of::<u32>()) * COPY_PAGE_BYTES;
    let mut bytes = vec![0; length - list_start];
    changes.read(&mut bytes, list_start as u64)?;
    Ok(bytes.as_chunks().0.iter().map(|&number| u32::from_ne_bytes(number)).collect())
}

impl PagedFile for LayeredDatabaseCopy {
    fn length(&self) -> u64 {
        self.database_length_bytes.get()
    }

    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (file, offset) = self.locate_byte(offset);
        let length = buffer.len().min(COPY_PAGE_BYTES - offset as usize % COPY_PAGE_BYTES);
        file.borrow().read_some(&mut buffer[..length], offset)
    }

    fn page_address(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        if length != COPY_PAGE_BYTES {
            return None;
        }
        let (file, offset) = self.locate_byte(offset as u64);
        file.borrow().page_address(offset as usize, length)
    }
}
