//! What the policy lets the agent see, as plain data. Computing it changes nothing: live hiding
//! applies it, the sealer copies by it, and the reviewer's commands print it.

mod affinity;
mod compute;
mod data;
mod describe;
mod follows;
mod masks;
mod meaning;
mod named;
mod operands;
mod order;
mod planned;
mod relations;
mod rowids;
mod rule_sql;
mod shape;
mod stand_ins;
mod tables;
mod view_order;
mod views;
mod virtual_tables;

pub use compute::compute;
pub use data::{Entry, Exposure, Plan, Query, Restriction, SortTerm};
pub use follows::with_follows_resolved;
pub use meaning::Objection;
pub use order::sources_first;
pub use planned::{Planned, Table};
pub use relations::{Expand, Relations};
pub use rule_sql::{enclosed, helper_name, is_plain, query_name, rule_query, rule_sql, screen};
pub use shape::{MAX_COLUMNS, Shape, ShownColumn, missing_decompressor, order_by};
pub use stand_ins::{missing_view, stand_ins, view_definition};
pub use virtual_tables::full_text;
