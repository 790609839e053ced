//! A sealed copy: a base, and a file with the pages that have changed since.
//!
//! That file holds its pages, then each one's number in the copy, and last the copy's length in pages. Each number has
//! four bytes.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ffi::c_void,
    fs::File,
    io,
};

use super::{
    broker::stamp_of,
    files::{Contents, Pages},
};

pub const PAGE_BYTES: usize = 4096;

pub struct Layers {
    pub base: RefCell<Contents>,
    pub changes: RefCell<Contents>,
    /// For each changed page, by its number from 0, its place among the changes.
    pub places: RefCell<HashMap<u32, u32>>,
    pub length: Cell<u64>,
}

impl Default for Layers {
    fn default() -> Self {
        Self {
            base: Contents::ABSENT.into(),
            changes: Contents::ABSENT.into(),
            places: RefCell::default(),
            length: Cell::new(0),
        }
    }
}

impl Layers {
    /// Makes it the copy in these sealed files. No connection may be reading it meanwhile.
    pub fn set(&self, files: Vec<File>) -> io::Result<()> {
        let mut files = files.into_iter();
        let base = files.next().ok_or(io::ErrorKind::NotFound)?;
        let stamp = stamp_of(&base)?;
        // A mapping that is kept has its pages at hand already.
        if self.base.borrow().stamp()?.is_none_or(|held| held.id != stamp.id) {
            self.base.replace(Contents::sealed(base)?);
        }
        let changes = files.next().map_or(Ok(Contents::ABSENT), Contents::sealed)?;
        let count = changes.length()? as usize / (PAGE_BYTES + 4);
        let mut numbers = vec![0; changes.length()? as usize - count * PAGE_BYTES];
        changes.read(&mut numbers, (count * PAGE_BYTES) as u64)?;
        let mut numbers = numbers.as_chunks().0.iter().map(|&number| u32::from_ne_bytes(number));
        self.length.set(
            numbers.next_back().map_or(stamp.size, |pages| u64::from(pages) * PAGE_BYTES as u64),
        );
        self.places.replace(numbers.zip(0..).collect());
        self.changes.replace(changes);
        Ok(())
    }

    /// The layer that has the byte at `offset`, and where.
    fn find(&self, offset: u64) -> (&RefCell<Contents>, u64) {
        let (page, inside) = (offset / PAGE_BYTES as u64, offset % PAGE_BYTES as u64);
        match self.places.borrow().get(&(page as u32)) {
            Some(&place) => (&self.changes, u64::from(place) * PAGE_BYTES as u64 + inside),
            None => (&self.base, offset),
        }
    }
}

impl Pages for Layers {
    fn length(&self) -> u64 {
        self.length.get()
    }

    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (layer, offset) = self.find(offset);
        let length = buffer.len().min(PAGE_BYTES - offset as usize % PAGE_BYTES);
        layer.borrow().read_some(&mut buffer[..length], offset)
    }

    fn page(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        let (layer, offset) = self.find(offset as u64);
        layer.borrow().page(offset as usize, length).filter(|_| length == PAGE_BYTES)
    }
}
