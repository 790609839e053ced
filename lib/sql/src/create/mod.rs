//! Scans the `CREATE` statements that a database stores in `sqlite_schema`.
//!
//! That text is untrusted, and need not be valid: a fork of SQLite may have written it, or nothing
//! may have checked it. So these functions go by tokens and not by a grammar. Whether a statement
//! is valid is for SQLite to say, and what a view's query means is for a `QueryTree`.
//!
//! # Terms
//!
//! ```text
//! CREATE TABLE t ( a INT, b AS (a + 1), UNIQUE (a, b) ) WITHOUT ROWID
//! \____________/   \___/  \__________/  \___________/   \___________/
//!      head         item      item          item            tail
//! ```
//!
//! - The **head** says what is created, and ends with its name. The **definition** is all that
//!   follows it.
//! - The **list** is the first pair of parentheses. Its **items** are a table's columns and
//!   constraints, an index's terms, or a module's arguments. Only `list.rs` splits one.
//! - The **tail** follows the list. It holds a table's options, or an index's condition.
//!
//! # What always holds
//!
//! `fuzz/fuzz_targets/create.rs` checks each of these.
//!
//! 1. No text makes a function panic.
//! 2. The parentheses within an item, and those of a generated column's expression, are balanced.
//! 3. Neither a tail nor a condition holds a `;`. SQLite ignores what a stored statement has after
//!    one.
//! 4. For a table that SQLite accepts, the columns, the generated ones and the options are those
//!    that it reports.
//! 5. A full-text table's content is among the tables that its arguments may name.

mod head;
mod index;
mod list;
mod mentions;
mod table;
mod view;
mod virtual_table;

pub use head::{CreatedName, CreatedObject};
pub use index::CreateIndex;
pub use list::{ListItem, first_statement};
pub use mentions::{called_functions, has_main_qualifier, named_collations};
pub use table::{ColumnDefinition, CreateTable, GeneratedClause};
pub use view::CreateView;
pub use virtual_table::{CreateVirtualTable, FullTextOptions};
