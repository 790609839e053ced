//! Reads what a database's schema holds, whatever the policy says, and opens a connection on as
//! much of that schema as SQLite can understand.
//!
//! # Terms
//!
//! - The **catalog** is the list of a file's tables, views, indexes and triggers (`objects.rs`).
//!   `structure.rs` reads one table's columns, keys and indexes.
//! - The database's **own program** is the one that wrote it. That program may have its own
//!   collations and functions, or be a **fork** of SQLite with more syntax, such as libSQL or
//!   Turso.
//! - Something is **foreign** if only the own program has it. This has nothing to do with foreign
//!   keys.
//! - A **stand-in schema** is a rewritten schema without anything foreign, which SQLite parses in
//!   place of the stored one. `foreign.rs` writes it, and `connection` presents it. The file is
//!   never changed, and most files need no stand-in.
//!
//! # What a stand-in schema changes
//!
//! | The stored schema has | The stand-in has |
//! |---|---|
//! | A column with a foreign collation | `NOCASE` or `BINARY`, whichever is likelier to agree |
//! | A key that is sorted by a foreign collation | A key that SQLite can scan but never seeks in |
//! | An index with a foreign collation, function or syntax | No such index |
//! | A generated column that SQLite would refuse | A column that fails only when it is read |
//! | A table with a fork's option or types | The table without that option, or without `STRICT` |
//! | Any other table or view that does not parse | A virtual table that fails with the cause |
//! | A trigger, or a `sqlite_stat` table | Nothing |
//!
//! # What always holds
//!
//! 1. Something foreign costs only the object that needs it. The rest of the file stays readable.
//! 2. SQLite never seeks in a b-tree whose order it cannot reproduce, since it would miss rows.
//! 3. An object has one name. If a row of `sqlite_schema` and its statement name a table
//!    differently, the whole schema is refused, because the table would escape the policy's rules.
//!
//! # An example
//!
//! Android writes `CREATE TABLE t (name TEXT COLLATE LOCALIZED UNIQUE)`. The stand-in declares
//! `name` with `COLLATE BINARY`, and its unique index with a collation that no query uses. So
//! `WHERE name = 'x'` scans, and finds the row wherever Android sorted it. The column is still
//! reported with the collation `LOCALIZED`.

mod collations;
mod foreign;
mod fork_types;
mod generated;
mod objects;
mod opening;
mod statements;
mod structure;

pub use generated::failing_expression;
pub use objects::{Catalog, ObjectKind, SchemaObject, shadow_suffixes};
pub use opening::FilePlacement;
pub use statements::nearest_built_in_collation;
pub use structure::{
    Affinity, IndexColumn, IndexOrigin, StoredIndex, TableColumn, has_real_affinity,
    is_built_in_collation, primary_key, rowid_name,
};
