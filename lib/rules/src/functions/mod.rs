//! The SQL functions that only the policy's rules may call: `pseudonym()`, `email_domain()`, `redact()`, and the
//! function that gives a variable's value.

mod escapes;
mod personal_data;
mod plausibility;
mod redaction;
mod registration;

pub use personal_data::{PersonalDataKind, find_personal_data};
pub use registration::{RULE_FUNCTION_ALIAS_PREFIX, RuleInputs, register_rule_functions};
