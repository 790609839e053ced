//! What the reviewer of a policy is told about it, from a look at the real database.
//!
//! **Does:** says what a policy does to each table (`table_verdicts`), finds the policy's likely mistakes
//! (`find_policy_mistakes`), drafts a first policy (`draft_policy`), and applies two policies to one database so that
//! they can be compared (`apply_both_policies`). Nothing that it reports quotes a value from the database.
//!
//! **Runs in:** a worker that reads the real data, and only for the `policy` commands. An agent's
//! calls never reach this crate, so no security promise rests on it.
//!
//! **Must not know:** MCP, the worker's tools, or how its results are printed.

#![forbid(unsafe_code)]

mod compare;
mod draft;
mod filter_results;
mod findings;
mod foreign_keys;
mod ownership;
mod sensitive;
mod tenants;
mod verdicts;

pub use compare::apply_both_policies;
pub use draft::draft_policy;
pub use findings::find_policy_mistakes;
pub use verdicts::table_verdicts;
