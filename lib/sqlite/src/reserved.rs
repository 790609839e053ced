//! The names that the server keeps for itself.

/// Under live hiding the file is attached under this name. Agent SQL may not contain it, and no
/// message shows it.
pub const RESERVED_SCHEMA: &str = "shop_sql_source";

/// The function that `:name` in a rule becomes.
pub const VARIABLE_FUNCTION: &str = "shop_sql_source_variable";
/// Only masks, row filters and the policy's views may call these. For the agent they do not exist.
pub const RULE_FUNCTIONS: [&str; 4] = ["pseudonym", "email_domain", "redact", VARIABLE_FUNCTION];

/// A generated column that cannot be computed calls a missing function, named by this and the cause.
pub const UNREADABLE_PREFIX: &str = "shop_sql_unreadable:";

pub fn is_rule_function(name: &str) -> bool {
    RULE_FUNCTIONS.iter().any(|function| function.eq_ignore_ascii_case(name))
}

pub fn without_reserved_name(text: &str) -> String {
    text.replace(&format!("{RESERVED_SCHEMA}."), "").replace(&format!("{RESERVED_SCHEMA}:"), "")
}
