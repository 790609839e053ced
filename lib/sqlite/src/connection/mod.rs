//! A SQLite connection to the real tables, and the guards that keep it read-only.

mod authorizer;
mod binding;
mod joining;
mod library;
mod raw;
mod resuming;
mod rows;
mod stand_in_schema;
mod unreadable;
mod values;

pub use authorizer::{Author, Authorship};
pub use binding::bind;
pub use library::initialize;
pub use raw::{ColumnsRead, Connection, only_reads, text};
pub use resuming::{ParsedSchema, Paused, Resumed};
pub use rows::{decode, encode, encode_row};
pub use stand_in_schema::{SchemaRow, StandInSchema, UNKNOWN_ORDER};
pub use unreadable::unreadable_table;
pub use values::{Coded, RawValue, RuleStatement, checked};

#[cfg(test)]
mod tests;
