//! The pages of the database and of the copy.

mod draft;
mod page_log;
mod source_pages;

pub use draft::Draft;
pub use page_log::PageLog;
pub use source_pages::SourcePages;
