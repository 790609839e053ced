//! What the text of a stored `CREATE` statement says, for the statements that other programs wrote.

use shop_sql_syntax::{
    token::{Token, tokens},
    without_main,
};

use super::{fork_types::without_any, structure::is_built_in};
use crate::connection::SchemaRow;

/// A view's statement without `main.` before its tables.
pub fn view_without_main(sql: &str) -> Option<String> {
    let start = tokens(sql).find(|token| token.is("AS"))?.end();
    Some(format!("{}{}", &sql[..start], without_main(&sql[start..])?))
}

/// The built-in collation that is likeliest to agree with it.
pub fn stand_in_for(collation: &str) -> &'static str {
    let name = collation.to_ascii_lowercase();
    let is_sensitive = name.contains("sensitive") && !name.contains("insensitive");
    if name.contains("case") && !is_sensitive || name.ends_with("ci") { "NOCASE" } else { "BINARY" }
}

pub fn names_foreign_collation(row: &SchemaRow) -> bool {
    let all: Vec<Token> = tokens(row.sql.as_deref().unwrap_or_default()).collect();
    all.windows(2).any(|pair| pair[0].is("COLLATE") && pair[1].name().is_some_and(|name| !is_built_in(&name)))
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
    let all: Vec<Token> = tokens(sql).collect();
    let is_call = |pair: &[Token]| pair[1].is("(") && OURS.iter().any(|name| pair[0].names(name));
    all.windows(2).any(is_call) || all.iter().any(|token| token.is("REGEXP"))
}

/// A table's statement without options such as `RANDOM ROWID`, if that is all that keeps it from parsing.
/// `STRICT` goes too where it rejects a fork's types.
pub fn without_unknown_options(table: &SchemaRow) -> Option<String> {
    let sql = table.sql.as_deref()?;
    let end = tokens(sql).filter(|token| token.is(")")).last()?.end();
    let has = |word: &str| tokens(&sql[end..]).any(|token| token.is(word));
    let options = |strict: bool| {
        let known = [(has("WITHOUT"), "WITHOUT ROWID"), (strict && has("STRICT"), "STRICT")];
        known
            .into_iter()
            .filter_map(|(applies, option)| applies.then_some(option))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let lenient = if has("STRICT") { without_any(&sql[..end]) } else { sql[..end].into() };
    [format!("{} {}", &sql[..end], options(true)), format!("{lenient} {}", options(false))]
        .into_iter()
        .find(|plain| parses(Some(plain)))
}

/// Whatever else is wrong with a statement, SQLite's parser takes it.
pub fn parses(sql: Option<&str>) -> bool {
    let Some(sql) = sql.filter(|sql| tokens(sql).next().is_some_and(|first| first.is("CREATE"))) else {
        return false;
    };
    let sql = &sql[..tokens(sql).find(|token| token.is(";")).map_or(sql.len(), |end| end.start)];
    let compiled = rusqlite::Connection::open_in_memory().and_then(|scratch| scratch.prepare(sql).map(drop));
    let refusals = [
        "syntax error",
        "unrecognized token",
        "incomplete input",
        "unknown table option",
        "unknown datatype",
    ];
    compiled.err().is_none_or(|error| !refusals.iter().any(|refusal| error.to_string().contains(refusal)))
}
