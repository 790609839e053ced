//! The tools. Each one turns the agent's view of a database into the answer to one kind of call.

pub mod all_rows;
mod counts;
pub mod describe;
pub mod examine;
pub mod explain;
pub mod export;
pub mod list_tables;
pub mod policy_test;
pub mod profile;
pub mod query;
pub mod schema;
pub mod search;
pub mod summary;
pub mod table_argument;
pub mod timed_out;
