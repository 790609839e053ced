//! A SQLite connection to the real tables, and the guards that keep it read-only.
//!
//! SQL that has passed admission meets four more guards in this process. Each stops a write without
//! the others, and `tests.rs` checks that one at a time.
//!
//! 1. The authorizer (`authorizer.rs`) refuses to compile anything but a read, unless the server
//!    itself wrote the statement.
//! 2. `require_read_only` asks SQLite whether the compiled statement would write.
//! 3. `lock_down` sets `PRAGMA query_only`, which binds the server's own statements too.
//! 4. The file layer (`storage`) has no way to write to the database's files.

mod authorizer;
mod binding;
mod joining;
mod library;
mod opening;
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
