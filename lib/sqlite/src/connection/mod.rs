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
mod column_declaration;
mod joining;
mod library;
mod opening;
mod program;
mod raw;
mod resuming;
mod row_collector;
mod rows;
mod stand_in_schema;
mod temporary_table;
mod unreadable;
mod values;

pub use self::column_declaration::ColumnDeclaration;
pub use authorizer::{CurrentAuthor, SqlAuthor};
pub use binding::bind_named_arguments;
pub use library::initialize_sqlite;
pub use program::list_same_program;
pub use raw::{ColumnsRead, GuardedConnection, lossy_text, require_read_only};
pub use resuming::{ParsedSchema, PausedConnection, ResumedConnection};
pub use row_collector::{ROW_COLLECTOR, RowSink, register_row_collector, with_row_sink};
pub use rows::{decode_values, encode_row, encode_value};
pub use stand_in_schema::{SchemaRow, StandInSchema, UNKNOWN_ORDER_COLLATION};
pub use temporary_table::{
    TemporaryRows, TemporaryTable, TemporaryTableDefinition, argument_column,
};
pub use unreadable::unreadable_table_sql;
pub use values::{CodeResult, RawValue, RuleStatement, check_result_code};

#[cfg(test)]
mod tests;
