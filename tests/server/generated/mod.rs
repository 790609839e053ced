//! Random schemas with rules, and random queries on them.

mod queries;
mod rules;
mod world;

pub use queries::Queries;
pub use rules::{Case, STORED_VIEWS};
pub use world::{TABLES, World};
