//! The types that a fork of SQLite allows in a `STRICT` table. Turso encodes the values of most.

use shop_sql_syntax::token::{Token, tokens};

use super::{generated::CONSTRAINTS, objects::parenthesized_list};
use crate::connection::SchemaRow;

/// SQLite's own, and those that Turso stores as SQLite would.
const PLAIN: &str = "ANY BLOB INT INTEGER REAL TEXT bigint boolean date json smallint time timestamp varchar";

/// In lower case, the columns whose stored values may not be the ones that the table's own program shows.
pub fn encoded_columns(table: &SchemaRow) -> Vec<String> {
    let sql = table.sql.as_deref().unwrap_or_default();
    let all: Vec<Token> = tokens(sql).collect();
    if !all.iter().rev().take_while(|token| !token.is(")")).any(|token| token.is("STRICT")) {
        return Vec::new();
    }
    let encoded = |definition: &Vec<Token>| {
        let [name, declared, rest @ ..] = &definition[..] else { return None };
        let is_array = rest.first().is_some_and(|token| token.text.starts_with('['));
        let is_plain = PLAIN.split(' ').any(|plain| declared.names(plain)) && !is_array;
        if is_plain || CONSTRAINTS.iter().any(|word| name.is(word)) {
            return None;
        }
        Some(name.name()?.to_ascii_lowercase())
    };
    parenthesized_list(sql).iter().filter_map(encoded).collect()
}

/// With `BLOB` for the type `ANY`, which would convert values in a table that is not `STRICT`.
pub fn without_any(sql: &str) -> String {
    let (mut plain, mut copied) = (String::new(), 0);
    for definition in parenthesized_list(sql) {
        if let Some(declared) =
            definition.get(1).filter(|declared| declared.is("ANY") && !definition[0].is("CONSTRAINT"))
        {
            plain += &format!("{}BLOB", &sql[copied..declared.start]);
            copied = declared.end();
        }
    }
    plain + &sql[copied..]
}
