//! Checks that the policy **fits** the database, so that neither a typo nor a migration can expose anything.
//!
//! The plan hides what it cannot understand, but it cannot know what the author meant: under `hide = ["snn"]` it
//! would show `ssn`. So the fit is checked whenever a plan is computed, and before the plan is enforced. A policy
//! that does not fit is a **misfit**, and nothing at all is served under it.
//!
//! # What is refused
//!
//! | The policy | Found in |
//! |---|---|
//! | Names a table, a column or a function that the database lacks, other than in `columns` (`missing_columns.rs`) | `check.rs` |
//! | Keeps tenants apart, and shows a table that is neither tied nor shared | `untied_tables.rs`, by asking `tenants/` |
//! | Has a rule that does not compile, or that would mean something else once data is hidden | `check.rs`, by asking the plan |
//! | Has a rule that reads what exists only in the sealed copy | `check.rs` |
//! | Has rules that read each other in a circle | `circular_rules.rs` |
//! | Has a rule that compares a column with itself | `self_comparisons.rs` |
//! | Has a rule that depends on a collation or a type that only the database's own program has | `foreign_semantics.rs` |
//! | Has a named query that the agent could not run | `named_queries.rs` |
//! | Has a name in a rule that means another column than when the server started | `name_bindings.rs` |
//!
//! # What always holds
//!
//! 1. The check reads the schema and compiles SQL, and it reads no row.
//! 2. A misfit's problems name hidden things, so they go to the operator and never to the agent.
//! 3. The supervisor remembers what the rules' names meant at the start, so a new worker or sealer cannot forget it.
//!
//! # An example
//!
//! The filter of `orders` is `EXISTS (SELECT 1 FROM members WHERE member_org = org)`, in which `org` is the order's
//! column. A migration adds a column `org` to `members`. The filter still compiles, but it then compares two
//! columns of `members`, and could let every order through. The digest of the names' meanings has changed, so every
//! call fails until the operator has checked the rule and restarted the server.

mod check;
mod circular_rules;
mod foreign_semantics;
mod missing_columns;
mod name_bindings;
mod named_queries;
mod self_comparisons;
mod untied_tables;

pub use check::{ServedSnapshot, check_fit};
pub use missing_columns::{MissingColumn, find_missing_columns, notices_for_operator};
