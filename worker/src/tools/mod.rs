//! The tools. Each turns one reading of the database into the JSON that the agent gets.

mod across;
mod all_rows;
mod binding;
mod cells;
mod compare;
mod databases;
mod describe;
mod dispatch;
mod draft;
mod elsewhere;
mod explain;
mod export;
mod fitting;
mod job;
mod joins;
mod likely_joins;
mod listing;
mod null_dates;
mod page;
mod policy_test;
mod profile;
mod query;
mod relationships;
mod routing;
mod row_text;
mod sampling;
mod search;
mod spread;
mod summary;
mod traps;

pub use dispatch::Tools;
