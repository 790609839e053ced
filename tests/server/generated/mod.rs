//! Random schemas with rules, and random queries on them.

mod queries;
mod world;

pub use queries::Queries;
pub use world::{TABLES, World};
