//! What to select in place of a PRAGMA.

use crate::token::{Token, tokens};

/// These describe the table or index that their argument names.
pub const DESCRIBING: &[&str] =
    &["foreign_key_list", "index_info", "index_list", "index_xinfo", "table_info", "table_xinfo"];
/// These only read, and may have an argument.
pub const REPORTING: &[&str] =
    &["foreign_key_check", "integrity_check", "quick_check", "table_list"];
/// These read when they are given no value.
pub const SETTINGS: &[&str] = &[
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

/// `rest` is what follows the word PRAGMA.
pub(crate) fn hint(rest: &str) -> String {
    let words: Vec<Token> = tokens(rest).take_while(|token| !token.is(";")).take(6).collect();
    let words = if words.get(1).is_some_and(|token| token.is(".")) { &words[2..] } else { &words };
    let among = |names: &[&'static str]| {
        names.iter().copied().find(|name| words.first().is_some_and(|word| word.names(name)))
    };
    let argument =
        words.get(2).and_then(Token::name).map(|name| format!("('{}')", name.replace('\'', "''")));
    let select = |name: &str, argument: &str| {
        format!(
            "Unless the policy closes it, a query can read that: SELECT * FROM pragma_{name}{argument}."
        )
    };
    if let Some(name) = among(DESCRIBING) {
        let select = select(name, argument.as_deref().unwrap_or("('name')"));
        format!("Use describe_table for a table's columns, keys and indexes. {select}")
    } else if let Some(name) = among(REPORTING).or(among(SETTINGS).filter(|_| words.len() == 1)) {
        select(name, &argument.unwrap_or_default())
    } else {
        "No setting can be changed here. For the schema, use list_tables and describe_table.".into()
    }
}
