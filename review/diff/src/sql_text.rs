//! Questions about a policy's SQL that its text answers, without any database.

use std::collections::BTreeSet;

use shop_sql_syntax::{
    no_schema, resolve_query,
    token::{TokenKind, tokens, without_final_semicolons},
    tree::QueryTree,
};

/// Whether two SQL texts are the same, apart from white space, comments, final semicolons and the
/// letter case that SQL ignores.
pub fn is_same_sql(one: &str, other: &str) -> bool {
    normalized_tokens(one) == normalized_tokens(other)
}

/// Splits SQL into tokens, and puts all but strings and placeholders into lower case.
fn normalized_tokens(sql: &str) -> Vec<String> {
    let mut normalized = Vec::new();
    for token in tokens(without_final_semicolons(sql)) {
        normalized.push(match token.kind {
            TokenKind::String | TokenKind::Placeholder => token.text.to_owned(),
            _ => token.text.to_ascii_lowercase(),
        });
    }
    normalized
}

/// Makes a statement of a mask, a row filter or a query, by wrapping it as `SELECT (sql)`.
pub fn wrapped_in_select(sql: &str) -> String {
    format!("SELECT ({}\n)", without_final_semicolons(sql))
}

/// Parses a mask, a row filter or a query as the only result of a `SELECT`. No schema is used, so
/// column names stay unresolved. Returns `None` if the SQL cannot be parsed.
pub fn parse_as_select_result(sql: &str) -> Option<QueryTree> {
    resolve_query(&wrapped_in_select(sql), &no_schema).ok()
}

/// Whether the SQL names the function `pseudonym`.
pub fn calls_pseudonym(sql: &str) -> bool {
    tokens(sql).any(|token| token.is_name("pseudonym"))
}

/// Whether the SQL uses something that an agent's own query cannot: a policy variable, a real table
/// under `unrestricted.`, or `pseudonym()`.
pub fn uses_what_the_agent_cannot(sql: &str) -> bool {
    tokens(sql).any(|token| {
        token.kind == TokenKind::Placeholder
            || token.is_name("unrestricted")
            || token.is_name("pseudonym")
    })
}

/// Collects SQL names into a set, in lower case, since SQL ignores their letter case.
pub fn lowercase_set(names: &[String]) -> BTreeSet<String> {
    names.iter().map(|name| name.to_ascii_lowercase()).collect()
}
