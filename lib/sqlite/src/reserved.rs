//! The names in SQL that the server keeps for its own use.

pub use shop_sql_syntax::functions::VARIABLE_FUNCTION;
use shop_sql_syntax::functions::{FUNCTIONS, FunctionProvider};

/// The schema name under which the real database is attached when a policy hides something. An
/// agent's SQL may not contain this name, and no message shows it.
pub const RESERVED_SCHEMA: &str = "shop_sql_source";

/// The start of the name of a function that does not exist. A generated column that cannot be
/// computed is rewritten to call such a function, and the rest of the name gives the cause.
pub const FAILING_FUNCTION_PREFIX: &str = "shop_sql_unreadable:";

/// Whether only a policy's masks, row filters and views may call the SQL function `name`. For the
/// agent such a function does not exist.
pub fn is_rule_function(name: &str) -> bool {
    FUNCTIONS.iter().any(|function| {
        function.provider == FunctionProvider::RulesOnly && function.name.eq_ignore_ascii_case(name)
    })
}

/// Removes the reserved schema's name wherever it qualifies another name in `text`, so that no
/// message shows it.
pub fn without_reserved_schema(text: &str) -> String {
    text.replace(&format!("{RESERVED_SCHEMA}."), "").replace(&format!("{RESERVED_SCHEMA}:"), "")
}

/// The names of the SQL functions that only a policy's masks, row filters and views may call.
pub fn rule_function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS
        .iter()
        .filter(|function| function.provider == FunctionProvider::RulesOnly)
        .map(|function| function.name)
}
