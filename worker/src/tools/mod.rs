//! The tools. Each turns one reading of the database into the JSON that the agent gets.

pub mod all_rows;
mod counts;
pub mod describe;
pub mod examine;
pub mod explain;
pub mod export;
pub mod listing;
pub mod policy_test;
pub mod profile;
pub mod query;
pub mod search;
mod spread;
pub mod summary;
pub mod table_argument;
