//! Proposes how to tie each table to a tenant, for `policy init --tenant` and for the cure of the
//! finding `not-tied`. A proposal is a guess from names and foreign keys. Whether it ties the table
//! is proved elsewhere, when the policy is checked.
//!
//! # Terms
//!
//! - A **tenant column** holds the id of the tenant that its row belongs to. The user gives its name.
//! - A **table of users** has a name such as `auth_user`. A key to it says who wrote or handles a
//!   row, which need not be whose the row is.
//! - A table is **anchored** if it has a tenant column, or a `NOT NULL` key to an anchored table that
//!   is not a table of users. Such a table certainly has an owner.
//! - A table's ownership is **unclear** if it is not anchored, and seems to refer to tenants' rows in
//!   a way that no declared key shows.
//!
//! # What becomes of a table
//!
//! The first line that fits applies. A view gets no rule, since it reads the filtered tables.
//!
//! | The table | Its rule |
//! |---|---|
//! | Has a tenant column, or is the table of tenants | `tenant` |
//! | Is a table of users that is not anchored, and has memberships | `referenced_by` those |
//! | Has only a longer name for the tenant column, has unclear ownership, or belongs to such a table | None |
//! | Has foreign keys that lead to a table with a tenant column | `follows` |
//! | Is a table of users that tied tables refer to | `referenced_by` those |
//! | Any other | None |
//!
//! # What always holds
//!
//! 1. A table depends only on tables that got their rules before it, so the rules have no circle.
//! 2. The draft leaves out each table without a rule, and says why.
//! 3. Where a rule withholds rows from every tenant, the draft says so.
//!
//! # An example
//!
//! The tenant column is `org_id`. `projects.org_id` refers to `orgs.id`, so those two tables get
//! `tenant`. `tasks` follows `projects`, and `users` is referenced by `memberships`. `comments` has
//! `owner_type` and `owner_id`, which can refer to any table, and is left out. Nothing ties
//! `countries` to a tenant, so it is left out for the reviewer to decide on.

mod draft_rules;
mod following;
mod proposal;
mod real_columns;
mod tenant_columns;
mod unclear_ownership;
mod users;

pub use draft_rules::{add_tenant_rules, note_rows_of_no_tenant};
pub use proposal::{ProposedTie, TieProposals, propose_ties};
