//! The SQL functions that only rules may call.

mod escapes;
mod personal_data;
mod redaction;
mod registration;

pub use personal_data::{Found, find};
pub use registration::{IN_VIEW_PREFIX, RuleInputs, register_rule_functions};
