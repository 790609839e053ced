//! Which pages of a file some work has read, and which have changed since.

use std::cell::{Cell, RefCell};

#[derive(Default)]
pub struct PageLog {
    /// None while nobody listens.
    read: RefCell<Option<Vec<u32>>>,
    /// By page, the number of the last listening in which it was read.
    read_in: RefCell<Vec<u32>>,
    listenings: Cell<u32>,
    is_deaf: Cell<bool>,
    /// By page, the value of `changes` after its last change.
    changed_at: RefCell<Vec<u64>>,
    changes: Cell<u64>,
}

impl PageLog {
    /// Starts to note the pages that are read.
    pub fn listen(&self) {
        self.listenings.set(self.listenings.get().wrapping_add(1).max(1));
        self.read.replace(Some(Vec::new()));
    }

    /// Pages that are read meanwhile may stay in SQLite's cache, and must be of no use to the work that is listened to.
    pub fn set_deaf(&self, is_deaf: bool) {
        self.is_deaf.set(is_deaf);
    }

    /// Stops listening, and gives them in order.
    pub fn heard(&self) -> Box<[u32]> {
        let mut pages = self.read.take().unwrap_or_default();
        pages.sort_unstable();
        pages.into()
    }

    /// Whether a read would be noted now.
    pub(super) fn is_recording(&self) -> bool {
        self.read.borrow().is_some() && !self.is_deaf.get()
    }

    /// Notes a read. Page 1 is left out: its header changes with every commit, and its rows are the schema's.
    pub(super) fn note_read(&self, page: u32) {
        if page <= 1 || !self.is_recording() {
            return;
        }
        let mut read_in = self.read_in.borrow_mut();
        let last_read_in = entry(&mut read_in, page);
        if *last_read_in != self.listenings.get() {
            *last_read_in = self.listenings.get();
            self.read.borrow_mut().get_or_insert_default().push(page);
        }
    }

    pub(super) fn note_change(&self, page: u32) {
        self.changes.set(self.changes.get() + 1);
        *entry(&mut self.changed_at.borrow_mut(), page) = self.changes.get();
    }

    /// It grows with each change.
    pub fn now(&self) -> u64 {
        self.changes.get()
    }

    pub fn any_changed_since(&self, pages: &[u32], then: u64) -> bool {
        let changed_at = self.changed_at.borrow();
        then < self.now()
            && pages.iter().any(|&page| changed_at.get(page as usize).is_some_and(|&at| at > then))
    }
}

pub(super) fn entry<T: Clone + Default>(by_page: &mut Vec<T>, page: u32) -> &mut T {
    if by_page.len() <= page as usize {
        by_page.resize(page as usize + 1, T::default());
    }
    &mut by_page[page as usize]
}
