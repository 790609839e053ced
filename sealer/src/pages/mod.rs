//! Tracks which pages of the source database and of the copy have been read, and which have changed.
//!
//! Each of the two files has a `PageLog`. For the copy, `Draft` knows the changes because it makes
//! them. For the source, `SourcePages` finds them by comparing each new snapshot with what was read.

mod draft;
mod page_log;
mod source_pages;

pub use draft::Draft;
pub use page_log::PageLog;
pub use source_pages::SourcePages;
