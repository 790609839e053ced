//! Judges which stored `CREATE` statements need something that only the database's own program has,
//! and writes what can take their place.

use shop_sql_syntax::{
    create::{self, CreateTable, CreateView},
    functions::{FunctionProvider, find_function},
    token::tokens,
    without_main_qualifiers,
};

use super::{fork_types::replace_any_with_blob, structure::is_built_in_collation};
use crate::{
    connection::{SchemaRow, unreadable_table_sql},
    error::{FOREIGN_SYNTAX, SqliteMessage},
};

/// Removes `main.` before the tables in a `CREATE VIEW` statement. Returns `None` if the statement
/// has no query, or would then mean something else.
pub fn view_without_main(sql: &str) -> Option<String> {
    let CreateView { before_query, query } = CreateView::parse(sql);
    if query.is_empty() {
        return None;
    }
    Some(format!("{before_query}AS{}", without_main_qualifiers(query)?))
}

/// The built-in collation that is likeliest to agree with a collation which SQLite lacks, judging
/// by that collation's name.
pub fn nearest_built_in_collation(collation: &str) -> &'static str {
    let name = collation.to_ascii_lowercase();
    let is_sensitive = name.contains("sensitive") && !name.contains("insensitive");
    if name.contains("case") && !is_sensitive || name.ends_with("ci") { "NOCASE" } else { "BINARY" }
}

/// Whether the row's statement names a collation that SQLite lacks.
pub fn names_foreign_collation(row: &SchemaRow) -> bool {
    create::named_collations(row.sql.as_deref().unwrap_or_default())
        .iter()
        .any(|name| !is_built_in_collation(name))
}

/// Whether `sql` calls a scalar function that this server adds and SQLite does not define. The
/// program that built an index with such a call had its own function, which may differ from ours.
pub fn calls_an_added_function(sql: &str) -> bool {
    create::called_functions(sql)
        .iter()
        .filter_map(|name| find_function(name))
        .any(|function| function.provider == FunctionProvider::Added && !function.is_aggregate)
}

/// Rewrites a `CREATE TABLE` statement without a fork's options, such as `RANDOM ROWID`. `STRICT`
/// is removed too if it would reject a fork's types. Returns `None` if the statement still does not
/// parse.
pub fn without_unknown_options(table: &SchemaRow) -> Option<String> {
    let declared = CreateTable::parse(table.sql.as_deref()?);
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
            format!("{} {without_rowid}", replace_any_with_blob(start)),
        ]
    } else {
        vec![format!("{start} {without_rowid}")]
    };
    attempts.into_iter().find(|plain| is_valid_create_syntax(Some(plain)))
}

/// Whether `sql` is a `CREATE` statement that SQLite's parser accepts. Other errors, such as a
/// missing table, do not count.
pub fn is_valid_create_syntax(sql: Option<&str>) -> bool {
    let Some(sql) = sql else { return false };
    let first_token = tokens(sql).next();
    if !first_token.is_some_and(|token| token.is("CREATE")) {
        return false;
    }
    let sql = create::first_statement(sql);
    let compiled =
        rusqlite::Connection::open_in_memory().and_then(|scratch| scratch.prepare(sql).map(drop));
    let Err(error) = compiled else { return true };
    let message = error.to_string();
    let kind = SqliteMessage::classify(&message);
    !kind.is_parse_error() && kind != SqliteMessage::UnknownTableSyntax
}

/// The schema row that takes the place of a table or a view which SQLite cannot parse. The row is
/// a virtual table of the same name, which fails every query and says why.
pub fn unreadable_placeholder(row: &SchemaRow) -> SchemaRow {
    let cause = format!("{} is defined in a {FOREIGN_SYNTAX}", row.name);
    SchemaRow {
        kind: "table".into(),
        name: row.name.clone(),
        table: row.name.clone(),
        root_page: 0,
        sql: Some(unreadable_table_sql(&row.name, Some(&cause))),
    }
}
