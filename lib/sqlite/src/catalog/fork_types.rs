//! Handles the column types that a fork of SQLite allows in a `STRICT` table. The fork Turso stores
//! the values of most such types in an encoded form.

use shop_sql_syntax::create::CreateTable;

use crate::connection::SchemaRow;

/// The column types whose values are stored as SQLite would store them, separated by spaces. They
/// are SQLite's own types and some of the fork Turso's.
const UNENCODED_TYPES: &str =
    "ANY BLOB INT INTEGER REAL TEXT bigint boolean date json smallint time timestamp varchar";

/// The names, in lower case, of a table's columns whose stored values may differ from those that
/// the table's own program shows.
pub fn encoded_columns(table: &SchemaRow) -> Vec<String> {
    let declared = CreateTable::parse(table.sql.as_deref().unwrap_or_default());
    if !declared.has_option("STRICT") {
        return Vec::new();
    }
    let mut encoded = Vec::new();
    for column in &declared.columns {
        let Some(type_word) = column.type_word() else { continue };
        let is_plain =
            UNENCODED_TYPES.split(' ').any(|plain| type_word.is_name(plain)) && !column.is_array();
        if !is_plain {
            encoded.push(column.name().to_ascii_lowercase());
        }
    }
    encoded
}

/// Changes the column type `ANY` to `BLOB` in a `CREATE TABLE` statement. In a table that is not
/// `STRICT`, `ANY` would convert values to numbers.
pub fn replace_any_with_blob(sql: &str) -> String {
    let mut plain = String::new();
    let mut copied = 0;
    for column in CreateTable::parse(sql).columns {
        if let Some(declared) = column.type_word()
            && declared.is("ANY")
        {
            plain += &format!("{}BLOB", &sql[copied..declared.start]);
            copied = declared.end();
        }
    }
    plain + &sql[copied..]
}
