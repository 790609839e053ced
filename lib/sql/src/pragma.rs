//! The hint for a refused `PRAGMA` statement, which names the `pragma_…` table to select from.

use crate::{
    names::string_literal,
    token::{Token, tokens},
};

/// The pragmas that describe the table or index which their argument names.
pub const DESCRIBING_PRAGMAS: &[&str] =
    &["foreign_key_list", "index_info", "index_list", "index_xinfo", "table_info", "table_xinfo"];
/// The pragmas that only read and report, with or without an argument.
pub const REPORTING_PRAGMAS: &[&str] =
    &["foreign_key_check", "integrity_check", "quick_check", "table_list"];
/// The pragmas that only read a setting when they are given no value.
pub const SETTING_PRAGMAS: &[&str] = &[
    "application_id",
    "auto_vacuum",
    "collation_list",
    "compile_options",
    "database_list",
    "encoding",
    "foreign_keys",
    "freelist_count",
    "function_list",
    "journal_mode",
    "module_list",
    "page_count",
    "page_size",
    "schema_version",
    "user_version",
];

/// The most tokens of a `PRAGMA` statement that matter for its hint: `schema . name ( argument )`.
const MAX_PRAGMA_TOKENS: usize = 6;

/// The hint that tells the agent what to do in place of a `PRAGMA` statement. `after_keyword` is
/// the SQL that follows the word `PRAGMA`.
pub(crate) fn hint_for_pragma(after_keyword: &str) -> String {
    let all: Vec<Token> =
        tokens(after_keyword).take_while(|token| !token.is(";")).take(MAX_PRAGMA_TOKENS).collect();
    let words = match &all[..] {
        [_schema, dot, rest @ ..] if dot.is(".") => rest,
        unqualified => unqualified,
    };
    let find_among = |names: &[&'static str]| {
        names.iter().copied().find(|name| words.first().is_some_and(|word| word.is_name(name)))
    };
    let argument =
        words.get(2).and_then(Token::as_name).map(|name| format!("({})", string_literal(&name)));
    if let Some(name) = find_among(DESCRIBING_PRAGMAS) {
        let select = suggest_select(name, argument.as_deref().unwrap_or("('name')"));
        format!("Use describe_table for a table's columns, keys and indexes. {select}")
    } else if let Some(name) = find_among(REPORTING_PRAGMAS) {
        suggest_select(name, &argument.unwrap_or_default())
    } else if let Some(name) = find_among(SETTING_PRAGMAS)
        && words.len() == 1
    {
        suggest_select(name, "")
    } else {
        "No setting can be changed here. For the schema, use list_tables and describe_table.".into()
    }
}

/// The sentence that suggests selecting from a pragma's table-valued function.
fn suggest_select(pragma: &str, argument: &str) -> String {
    format!(
        "Unless the policy closes it, a query can read that: SELECT * FROM pragma_{pragma}{argument}."
    )
}
