//! A SQLite connection to the real tables, and the guards that keep it read-only.

mod authorizer;
mod library;
mod raw;

pub use authorizer::{Author, Authorship};
pub use library::initialize;
pub use raw::{Connection, only_reads, text};

#[cfg(test)]
pub(crate) mod tests;
