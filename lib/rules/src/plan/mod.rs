//! The plan: what the policy lets the agent see of one database, as plain data.
//!
//! Computing the plan enforces nothing. The sealer copies by it, live hiding puts filtering tables
//! in place by it, and a reviewer's commands print it.
//!
//! # Terms
//!
//! - An **entry** is the plan's record of one table or view. Its **exposure** says how much of that
//!   is shown.
//! - A **rule** is a mask, a row filter or one of the policy's `[views]`. An entry with rules or
//!   with hidden columns is **restricted**.
//! - A **plain name** in a rule or a view means a table as the agent sees it. `unrestricted.NAME`
//!   means the real one.
//! - The **reserved schema** is the name under which the real file is attached. The agent's SQL may
//!   not contain it.
//! - A **stand-in** is a temporary view that SQLite finds before the real table of its name.
//! - A **shape** is a shown entry in the form of SQL pieces, from which a sealer or a filtering
//!   table writes its queries.
//!
//! # How an entry becomes shown
//!
//! Every entry starts hidden. It becomes a **candidate** if the policy admits it (`admitted.rs`),
//! does not hide it, and it is not internal to SQLite. `compute.rs` then decides the candidates in
//! this order:
//!
//! | Step | A candidate becomes | If |
//! |---|---|---|
//! | 1. Tables | `Whole`, or `Restricted` by its rules | It cannot be the storage of a withheld virtual table |
//! | 2. Virtual tables | `Whole`, or `Restricted` by its rules | All that it reads, or that triggers fill it from, is `Whole` |
//! | | `Rebuilt` | It is a full-text table that the sealer can build from visible data |
//! | 3. Stored views | `View`, or `Restricted` by its rules | It means the same on what the agent sees (`meaning.rs`) |
//! | 4. The policy's `[views]` | `Restricted` | The same |
//!
//! A candidate that meets no such condition stays hidden, with a reason for the reviewer. If the
//! policy withholds nothing, steps 1 to 3 make every candidate `Whole`.
//!
//! # Levels
//!
//! An entry that reads no other by a plain name has level 0. Any other has one more than the
//! highest level that it reads. Whoever enforces the plan goes through the entries by level, so
//! that each rule finds what it reads.
//!
//! # What always holds
//!
//! 1. Whatever the plan does not show is hidden. Every entry starts so, and stays so on any doubt.
//! 2. An entry is decided once, after the entries that its definition reads. Views defined on each
//!    other stay hidden.
//! 3. A rule or a view means what it would on the real tables. Where a hidden column, an affinity
//!    or a rowid could change that, the rule is refused and the view is hidden.
//! 4. What is computed from withheld data is withheld too, unless a rule says otherwise. That
//!    covers generated columns, full-text tables, shadow tables, and the order of rows.
//!
//! # An example
//!
//! ```toml
//! tables.customers = { hide = ["ssn"], rows = "region = :region" }
//! tables.orders.rows = "customer_id IN (SELECT id FROM customers)"
//! tables.by_ssn = {}
//! ```
//!
//! `customers` is `Restricted` at level 0, and its generated column `ssn_last4` is hidden along
//! with `ssn`. `orders` is `Restricted` at level 1, and its filter reads only the visible
//! customers. The stored view `by_ssn` groups by `ssn`, so it stays hidden. So does the table
//! `salaries`, which the policy does not name.

mod admitted;
mod affinity;
mod comparisons;
mod compute;
mod dependency_order;
mod describe;
mod entries;
mod entry;
mod failing_filters;
mod foreign_key;
mod hidden_columns;
mod masks;
mod meaning;
mod objection;
mod operands;
mod planned;
mod resolver;
mod row_filters;
mod rowids;
mod rule_sql;
mod shape;
mod stand_ins;
mod tables;
mod trial_compile;
mod view_order;
mod views;
mod virtual_tables;

pub(crate) use compute::compute_plan;
pub(crate) use dependency_order::{DependencyNode, dependency_order};
pub use entries::VisibilityPlan;
pub use entry::{Exposure, PlanEntry, Restriction, SortTerm, ViewQuery};
pub use foreign_key::ForeignKeyLink;
pub(crate) use objection::QueryObjection;
pub use planned::{PlannedDatabase, VisibleTable};
pub use resolver::{RuleResolver, ViewExpansion};
pub use row_filters::tenant_condition;
pub(crate) use row_filters::with_row_filters_resolved;
pub use rule_sql::{
    column_of_table, means_agents_table, name_of_view_before_rules, parenthesized_rule_sql,
    refuse_reserved_names, reserved_name_for, rule_query, rule_sql,
};
pub use shape::{MAX_COLUMNS, ShownColumn, VisibleTableSql, order_by_clause};
pub use stand_ins::{no_such_table_definition, stand_in_views, view_definition};
pub(crate) use trial_compile::QueryToCheck;
pub use virtual_tables::{full_text_options, missing_decompressor};
