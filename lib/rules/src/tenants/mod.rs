//! Decides which tables are tied to the tenant. This is the one place that does so: the fit check
//! refuses a start by its answer, and `policy check` reports `not-tied` by it.
//!
//! # Terms
//!
//! - A **tenant** is one of the parties whose rows share a database. The **tenant's variable** says
//!   which of them the agent serves.
//! - A table is **tied** if the policy provably shows only rows that this tenant may see.
//! - A tie is **exclusive** if each visible row belongs to one tenant alone. A user who is a member
//!   of two organisations is visible to both, so the tie of `users` is not exclusive.
//! - A **generic relation** is a key whose parent table is named by another column of the row, as
//!   with `commentable_id` beside `commentable_type`.
//!
//! # The proof
//!
//! | A table that | Is tied | Exclusively |
//! |---|---|---|
//! | Is in a file of the tenant's own | Yes | Yes |
//! | Has `tenant`, or an exact `column = :tenant` as a top-level term of `rows` | Yes | Unless NULL is shared |
//! | Follows a table that is tied exclusively | Yes | Yes |
//! | Is referenced only by tied tables | Yes | No |
//! | Anything else | No | |
//!
//! A generic relation counts only if the `rows` of its table fixes the type. A key that only the
//! policy names does not count if the schema declares its column as a key to something else.
//!
//! # What always holds
//!
//! 1. Nothing is guessed in the policy's favour. Names are guessed at only to refuse more.
//! 2. The proof reads the policy and the schema, and never a row.
//! 3. The proof enforces nothing. `plan/row_filters.rs` writes the conditions that it relies on.
//!
//! # An example
//!
//! `memberships` has `tenant`, and `users` is `referenced_by` it, so both are tied. `sessions`
//! follows `users`, and is not tied: a user's sessions in another organisation would show too.

mod generic_relations;
mod stated_filter;
mod ties;

pub use generic_relations::{may_be_type_column, type_column_of};
pub use stated_filter::variable_name;
pub use ties::{Tie, TieLink, Ties, UntiedTable};
