//! Reads SQL text without a database connection.
//!
//! **Does:** Decides which SQL is admitted to SQLite (`admission`), resolves a query to a tree that
//! says what each name refers to (`tree`), and scans the `CREATE` statements that a database stores
//! (`create`). It also quotes names, and gives hints for the habits of other SQL dialects
//! (`dialect`), some of which it can rewrite (`mend`).
//!
//! **Runs in:** Confined processes only: the front, the worker and the sealer.
//!
//! **Must not know:** Any connection, file or policy. A caller passes in what it knows of the
//! tables.
//!
//! SQLite alone decides what is valid SQL. So admission, the hints for invalid SQL and the scanners
//! of `CREATE` statements go by tokens, and work on any text. Code that asks what valid SQL means
//! goes by a `QueryTree`.

#![forbid(unsafe_code)]

pub mod admission;
pub mod create;
pub mod dialect;
pub mod functions;
pub mod mend;
pub mod names;
pub mod pragma;
mod print;
mod resolve;
mod tables;
pub mod token;
pub mod tree;
mod uses;

pub use print::{SqlPrinter, SubqueryWrapper};
pub use resolve::{
    RelationSchema, ResolveError, SchemaLookup, TriggerStep, no_schema, resolve_query,
    resolve_trigger,
};
pub use tables::{
    database_qualifier_offsets, possible_table_names, tables_in, without_main_qualifiers,
};
pub use uses::ColumnUse;
