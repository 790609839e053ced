//! A filtering table: the virtual table through which live hiding reads one table or view with
//! rules.
//!
//! Through a plain view, SQLite may try the agent's condition on a row before the row filter, and
//! an error would then tell of a withheld row. It may also walk an index on a hidden column, and
//! the rows' order would tell of that. But SQLite offers a virtual table only conditions of the
//! form `column op value`. A filtering table adds those to a query of its own, which has the row
//! filter, the masks and a fixed order.
//!
//! # Terms
//!
//! - A **condition** is one `column op value` from the agent's query (`condition.rs`).
//! - A **request** is what SQLite asks for one loop of that query: conditions, an order and the
//!   columns in use.
//! - A **visible index** is the leading part of a real index, as far as its columns are visible and
//!   unmasked. A **seek** is what one visible index can do for a request (`seek.rs`).
//! - A **scan** is the filtering table's answer to a request: what its own query selects, tests and
//!   sorts by (`scan.rs`).
//! - A **probe** is an equality whose value can differ each time that the loop runs, as in a join.
//! - A **join index** is the visible rows in memory, hashed for probes that no real index serves
//!   (`join_index.rs`).
//!
//! # The life of a loop
//!
//! | SQLite calls (`module.rs`) | The filtering table |
//! |---|---|
//! | `xBestIndex`, while it compiles | Plans a scan, keeps it (`table.rs`), and gives SQLite its number |
//! | `xFilter`, each time the loop starts | Runs the scan's query with the conditions' values, or looks in a join index (`cursor.rs`) |
//! | `xColumn` and `xNext` | Hands on the rows |
//!
//! # What always holds
//!
//! 1. The agent's expressions meet only visible rows and masked values. Only a comparison of a
//!    stored, visible, unmasked column with a value goes into the filtering table's query, and such
//!    a comparison cannot fail.
//! 2. The order of rows is total, and never follows a hidden or masked column. So no index that
//!    SQLite picks can show in it.
//! 3. SQLite checks every condition again. So the filtering table may give too many visible rows,
//!    but never too few.
//! 4. Only visible indexes, and a rounded row count, decide a scan's cost and its line in a query
//!    plan.
//!
//! # An example
//!
//! `orders` has the filter `region = 'north'`, and the agent asks `WHERE customer_id = 7 AND
//! abs(total) > 5`. SQLite offers the filtering table only `customer_id = ?`. The filtering table
//! runs `SELECT … FROM orders WHERE (region = 'north') AND customer_id = ? ORDER BY rowid` on the
//! real table, which can use an index. SQLite then tries both of the agent's conditions on the rows
//! that come out.

mod condition;
mod cursor;
mod join_index;
mod module;
mod request;
mod scan;
mod seek;
mod table;

pub use module::register_filtering_table;
pub use seek::reword_filtering_table_step;
pub use table::FilteringTable;
