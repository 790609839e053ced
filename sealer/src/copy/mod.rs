//! Writes what a policy shows into an empty database, and keeps that copy up to date.
//!
//! # Terms
//!
//! - The **source** is the real database, and the **copy** is the one that is written here. One
//!   connection has both: the copy as `main`, and the source under a reserved name.
//! - A **run** brings the copy up to date with one snapshot of the source.
//! - A **copied object** is a table, a view with rules or a virtual table that has rows in the copy.
//! - A **slice** is a range of one table's key. It remembers the pages, of the source and of the
//!   copy, that its queries read.
//! - A slice is **fresh** while none of those pages has changed, and otherwise **stale**.
//! - A slice's **differences** are the keys to delete from the copy and the rows to insert.
//!
//! A slice's rows depend on nothing but those pages. That covers overflow pages, indexes and rules
//! that read other tables, with no knowledge of b-trees or of what the rules mean.
//!
//! # The states of a copy
//!
//! | State | Meaning | What comes next |
//! |---|---|---|
//! | Incomplete | Some slices have never been read | Another attempt goes on with it, or starts a new copy |
//! | Complete | Every slice has been read at least once | The next run reads only the stale slices |
//! | Unusable | A write stopped halfway, or wrote rows of a read that was not confirmed | It is dropped, and never sealed |
//!
//! # What always holds
//!
//! 1. Every `CREATE` statement is written anew, since a stored one can name what is withheld.
//! 2. Objects are updated in the order of their rules, so a rule reads only tables that are current.
//! 3. A row stays in the copy only if the snapshot that it was read from has been confirmed. So every
//!    row that a sealed copy has ever held was visible in some committed state.
//! 4. Only rows that differ are written, so a change to withheld data leaves the copy's bytes alone.
//! 5. The bytes of a first copy depend only on what the policy shows.
//! 6. On any doubt the copy is made anew.
//!
//! # An example
//!
//! The policy shows the `orders` with `tenant = 1`, and the `items` whose order is shown. The slice
//! of `orders` with the ids 1 to 1,024 has read the source's pages 2 and 40 to 55. A commit moves
//! order 7 to another tenant, which changes page 40. The next run reads that one slice again, and
//! deletes order 7 from the copy. That changes a page of the copy which a slice of `items` has read.
//! So that slice is read again too, and the order's items are deleted.

mod cost;
mod differences;
mod fallbacks;
mod index_definitions;
mod layout;
mod lookups;
mod manifest;
mod object;
mod row_key;
mod row_source;
mod schema_rows;
mod sealer;
mod slices;
mod table_definition;
mod update;
mod working_copy;

pub use sealer::Sealer;
