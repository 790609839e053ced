//! What a reviewer is told of a policy: what it shows, its likely mistakes, a first draft, and how two differ.
//!
//! This runs in a worker, on the real data, and only for the `policy` commands. Nothing that it reports quotes a
//! value. The agent's calls never reach it, so no promise rests on it.

#![forbid(unsafe_code)]

mod compare;
mod draft;
mod findings;
mod related;
mod row_counts;
mod sensitive;
mod tenants;
mod verdicts;

pub use compare::compare;
pub use draft::draft;
pub use findings::findings;
pub use verdicts::verdicts;
