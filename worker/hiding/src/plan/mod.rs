//! What the policy lets the agent see, as plain data. Computing it changes nothing: live hiding
//! applies it, the sealer copies by it, and the reviewer's commands print it.

mod compute;
mod data;
mod describe;
mod named;
mod order;
mod planned;
mod rebinding;
pub mod shape;
mod sql;
mod tables;
mod views;
mod virtual_tables;

pub use compute::compute;
pub use data::{Entry, Exposure, Plan, Query, Restriction};
pub use order::sources_first;
pub use planned::{Planned, Table};
pub use rebinding::rebound_name;
pub use shape::{MAX_COLUMNS, Shape, ShownColumn, SortTerm, missing_decompressor, unrestricted_source};
pub use sql::{enclosed, helper_name, missing_name, query_name, screen};
pub use virtual_tables::full_text;
