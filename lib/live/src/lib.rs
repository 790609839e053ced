//! **Does:** live hiding. It enforces the plan on a connection that has the real database file, for
//! a file whose visible data is too large to copy.
//!
//! **Runs in:** a worker, and only one that runs the agent's SQL under `access.hiding = "live"`
//! while the policy withholds something.
//!
//! **Must not know:** why anything is shown or hidden, which the plan has decided. Nor the tools,
//! the sealer or the reviewer's commands.
//!
//! # How it hides
//!
//! SQLite's authorizer cannot hide data, since `USING` and `NATURAL` joins skip it. So the file is
//! attached under a reserved name that the agent's SQL may not contain. A temporary view, the
//! **stand-in**, which SQLite finds first, takes the name of every table that is not shown whole. A
//! hidden column then has no name by which to reach it. Where rows or their order could tell more,
//! the stand-in reads a **filtering table**, which `filtering_table/mod.rs` explains.
//!
//! # What always holds
//!
//! 1. Every table and view that is not shown whole has a stand-in. That of a hidden one fails as an
//!    unknown table does.
//! 2. As a second layer, the authorizer lets the agent's SQL read no real table that is hidden or
//!    has a filtering table, apart from internal tables, since a virtual table reads its own shadow
//!    tables.
//! 3. A rule's error can quote a withheld value, so the agent gets fixed words in its place.

mod filtering_table;
mod filtering_tables;
mod setup;
mod unsafe_lists;

pub use filtering_table::reword_filtering_table_step;
pub use filtering_tables::FilteringTables;
pub use setup::enforce_live_hiding;
