//! A SQLite connection to the real tables, and the guards that keep it read-only.

mod authorizer;
mod library;
mod raw;
mod values;

pub use authorizer::{Author, Authorship};
pub use library::initialize;
pub use raw::{Connection, only_reads, text};
pub use values::{Coded, RawValue, RuleStatement, checked};

#[cfg(test)]
pub(crate) mod tests;
