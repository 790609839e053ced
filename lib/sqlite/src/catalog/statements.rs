//! Which stored `CREATE` statements need something that only another program has, and what can take their place.

use shop_sql_syntax::{
    create::{self, Table, View},
    token::tokens,
    without_main,
};

use super::{fork_types::without_any, structure::is_built_in};
use crate::{connection::SchemaRow, error::SqliteMessage};

/// A view's statement without `main.` before its tables.
pub fn view_without_main(sql: &str) -> Option<String> {
    let View { before_query, query } = View::of(sql);
    if query.is_empty() {
        return None;
    }
    Some(format!("{before_query}AS{}", without_main(query)?))
}

/// The built-in collation that is likeliest to agree with it.
pub fn stand_in_for(collation: &str) -> &'static str {
    let name = collation.to_ascii_lowercase();
    let is_sensitive = name.contains("sensitive") && !name.contains("insensitive");
    if name.contains("case") && !is_sensitive || name.ends_with("ci") { "NOCASE" } else { "BINARY" }
}

/// Whether the row's statement names a collation that SQLite lacks.
pub fn names_foreign_collation(row: &SchemaRow) -> bool {
    create::collations(row.sql.as_deref().unwrap_or_default()).iter().any(|name| !is_built_in(name))
}

/// SQLite defines none of these, so the program that built an index had its own, which may differ from ours.
pub fn calls_a_namesake(sql: &str) -> bool {
    const OURS: [&str; 10] = [
        "casefold",
        "convert_tz",
        "levenshtein",
        "regexp",
        "regexp_extract",
        "regexp_replace",
        "split_part",
        "strptime",
        "unaccent",
        "uncompress",
    ];
    create::called_functions(sql).iter().any(|name| OURS.contains(&name.as_str()))
}

/// A table's statement without options such as `RANDOM ROWID`, if that is all that keeps it from parsing.
/// `STRICT` goes too where it rejects a fork's types.
pub fn without_unknown_options(table: &SchemaRow) -> Option<String> {
    let declared = Table::of(table.sql.as_deref()?);
    // An option with arguments could mean that the rows are stored in another way.
    if declared.has_option("(") {
        return None;
    }
    let start = declared.before_options;
    let without_rowid = if declared.has_option("WITHOUT") { "WITHOUT ROWID" } else { "" };
    let attempts = if declared.has_option("STRICT") {
        let comma = if without_rowid.is_empty() { "" } else { ", " };
        vec![
            format!("{start} {without_rowid}{comma}STRICT"),
            format!("{} {without_rowid}", without_any(start)),
        ]
    } else {
        vec![format!("{start} {without_rowid}")]
    };
    attempts.into_iter().find(|plain| parses(Some(plain)))
}

/// Whatever else is wrong with a statement, SQLite's parser takes it.
pub fn parses(sql: Option<&str>) -> bool {
    let Some(sql) = sql.filter(|sql| tokens(sql).next().is_some_and(|first| first.is("CREATE")))
    else {
        return false;
    };
    let sql = create::first_statement(sql);
    let compiled =
        rusqlite::Connection::open_in_memory().and_then(|scratch| scratch.prepare(sql).map(drop));
    let Err(error) = compiled else { return true };
    let message = error.to_string();
    let kind = SqliteMessage::classify(&message);
    !kind.is_parse_error() && kind != SqliteMessage::UnknownTableSyntax
}
