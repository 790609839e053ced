//! The logic of `policy diff`: what an agent gains and loses when one policy replaces another.
//!
//! **Does:** lists the changes between two policies, and decides for each change whether it widens
//! the agent's access.
//!
//! **Runs in:** the front, and only for the command `policy diff`.
//!
//! **Must not know:** SQLite, files or other processes. Its inputs are the two parsed policies and
//! a worker's report on what each policy does to each table.
//!
//! # Terms
//!
//! - A **rule** is a row filter or a column's mask. Both are SQL expressions.
//! - A **verdict** says whether a table or column is visible, masked or hidden under a policy.
//! - A change **widens** access if it may let the agent see or do more.
//! - A rule **drifts** if its text stays the same and its meaning changes. That can happen because a
//!   rule reads other tables as the agent sees them, through those tables' own rules.
//! - One row filter **implies** another if every row that passes the first passes the second.
//!
//! # The steps
//!
//! | Module | Its question |
//! |---|---|
//! | `under_policy` | What does each policy do to each table and column? |
//! | `drift` | Which tables does the agent see differently, directly or through other tables? |
//! | `implication` | Does a new row filter imply the old one? |
//! | `tables` | Which tables, columns and rows does the agent gain and lose? |
//! | `settings` | What changes in the other keys, such as limits, tools, paths and tests? |
//!
//! # What always holds
//!
//! 1. A change widens unless it provably does not. A proof that fails or takes too long counts as
//!    widening, and so does SQL that cannot be parsed.
//! 2. The counts of rows gained and lost are only reported. They never decide whether a change
//!    widens, since tomorrow's rows may differ.
//! 3. SQL and other free text go into a message as Markdown code spans, so they cannot add markup.
//!
//! # An example
//!
//! The filter of `customers` changes from `active` to `active AND region = 'EU'`. The new filter
//! implies the old one, so that change does not widen. Two other tables keep their filters, which
//! both drift. The filter `customer_id IN (SELECT id FROM customers)` can only lose rows, so it does
//! not widen. The filter `customer_id NOT IN (SELECT id FROM customers)` can gain rows, so it widens.

#![forbid(unsafe_code)]

mod change;
mod databases;
mod drift;
mod implication;
mod markdown;
mod old_and_new;
mod paths;
mod settings;
mod sql_text;
mod tables;
mod under_policy;

pub use change::PolicyChange;
pub use databases::{DatabaseVerdicts, changes_between, databases_in_both};
pub use markdown::code_span;
pub use old_and_new::OldAndNew;
