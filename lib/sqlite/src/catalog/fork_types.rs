//! The types that a fork of SQLite allows in a `STRICT` table. Turso encodes the values of most.

use shop_sql_syntax::create::Table;

use crate::connection::SchemaRow;

/// SQLite's own, and those that Turso stores as SQLite would.
const PLAIN: &str =
    "ANY BLOB INT INTEGER REAL TEXT bigint boolean date json smallint time timestamp varchar";

/// In lower case, the columns whose stored values may not be the ones that the table's own program shows.
pub fn encoded_columns(table: &SchemaRow) -> Vec<String> {
    let declared = Table::of(table.sql.as_deref().unwrap_or_default());
    if !declared.has_option("STRICT") {
        return Vec::new();
    }
    let mut encoded = Vec::new();
    for column in &declared.columns {
        let Some(type_word) = column.type_word() else { continue };
        let is_plain = PLAIN.split(' ').any(|plain| type_word.names(plain)) && !column.is_array();
        if !is_plain {
            encoded.push(column.name().to_ascii_lowercase());
        }
    }
    encoded
}

/// With `BLOB` for the type `ANY`, which would convert values in a table that is not `STRICT`.
pub fn without_any(sql: &str) -> String {
    let (mut plain, mut copied) = (String::new(), 0);
    for column in Table::of(sql).columns {
        if let Some(declared) = column.type_word()
            && declared.is("ANY")
        {
            plain += &format!("{}BLOB", &sql[copied..declared.start]);
            copied = declared.end();
        }
    }
    plain + &sql[copied..]
}
