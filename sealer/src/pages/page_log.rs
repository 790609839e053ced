//! Records which pages of a file some work reads, and when each page last changed.

use std::cell::{Cell, RefCell};

/// The reads and the changes of one file's pages, which are numbered from 1.
#[derive(Default)]
pub struct PageLog {
    /// The pages read during the present recording, or None between recordings.
    pages_read: RefCell<Option<Vec<u32>>>,
    /// The number of the present recording. Recordings are numbered from 1.
    recording_number: Cell<u32>,
    /// By page, the number of the last recording that read it, so that no page is listed twice.
    last_recording_by_page: RefCell<Vec<u32>>,
    is_paused: Cell<bool>,
    /// How many page changes there have been. This count serves as the log's clock.
    change_count: Cell<u64>,
    /// By page, the value of `change_count` after the page's last change.
    last_change_by_page: RefCell<Vec<u64>>,
}

impl PageLog {
    /// Starts to record which pages are read.
    pub fn start_recording(&self) {
        self.recording_number.set(self.recording_number.get().wrapping_add(1).max(1));
        self.pages_read.replace(Some(Vec::new()));
    }

    /// Pauses or resumes the recording. SQLite may cache a page that it reads during the pause, so the
    /// recorded work must have no use for such a page.
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.set(is_paused);
    }

    /// Ends the recording, and returns the numbers of the pages that were read, in ascending order.
    pub fn finish_recording(&self) -> Box<[u32]> {
        let mut pages = self.pages_read.take().unwrap_or_default();
        pages.sort_unstable();
        pages.into()
    }

    /// Whether a read of this page would be recorded now. Page 1 never is: its header changes with every
    /// commit, and its rows belong to the schema, which is compared separately.
    pub(super) fn would_record(&self, page: u32) -> bool {
        page > 1 && self.pages_read.borrow().is_some() && !self.is_paused.get()
    }

    /// Adds a page to the present recording, if there is one.
    pub(super) fn note_read(&self, page: u32) {
        if !self.would_record(page) {
            return;
        }
        let mut last_recordings = self.last_recording_by_page.borrow_mut();
        let last_recording = slot_for_page(&mut last_recordings, page);
        if *last_recording != self.recording_number.get() {
            *last_recording = self.recording_number.get();
            self.pages_read.borrow_mut().get_or_insert_default().push(page);
        }
    }

    /// Records that a page's contents have changed.
    pub(super) fn note_change(&self, page: u32) {
        self.change_count.set(self.change_count() + 1);
        *slot_for_page(&mut self.last_change_by_page.borrow_mut(), page) = self.change_count();
    }

    /// How many page changes have been recorded so far.
    pub fn change_count(&self) -> u64 {
        self.change_count.get()
    }

    /// Whether any of these pages has changed since `change_count` returned `earlier_count`.
    pub fn any_changed_since(&self, pages: &[u32], earlier_count: u64) -> bool {
        if earlier_count == self.change_count() {
            return false;
        }
        let last_changes = self.last_change_by_page.borrow();
        pages.iter().any(|&page| {
            last_changes.get(page as usize).is_some_and(|&change| change > earlier_count)
        })
    }
}

/// The element for a page in a list that is indexed by page number. The list grows if it is too short.
pub(super) fn slot_for_page<T: Clone + Default>(by_page: &mut Vec<T>, page: u32) -> &mut T {
    if by_page.len() <= page as usize {
        by_page.resize(page as usize + 1, T::default());
    }
    &mut by_page[page as usize]
}
