//! Writes foreign keys as short texts, such as `orders.customer_id -> customers.id`.
//!
//! A key is given as a slice with one `SchemaForeignKey` for each of its columns.

use shop_sql_messages::replies::SchemaForeignKey;
use shop_sql_syntax::names::qualified_name;

/// Writes a foreign key of `table` as `orders.customer_id -> customers.id`, or as
/// `child(a, b) -> parent(a, b)` if it has several columns.
pub fn format_foreign_key(database: Option<&str>, table: &str, key: &[SchemaForeignKey]) -> String {
    let table = qualified_name(database, table);
    let parent = format_foreign_key_parent(database, key);
    match key {
        [only] => format!("{table}.{} -> {parent}", only.column),
        _ => format!("{table}({}) -> {parent}", format_child_columns(key)),
    }
}

/// Writes what a foreign key refers to, as `customers.id` or `parent(a, b)`. Only the parent
/// table's name is written if the key names none of its columns.
pub fn format_foreign_key_parent(database: Option<&str>, key: &[SchemaForeignKey]) -> String {
    let parent = qualified_name(database, &key[0].references_table);
    let columns: Vec<&str> =
        key.iter().filter_map(|part| part.references_column.as_deref()).collect();
    let columns = columns.join(", ");
    if columns.is_empty() {
        parent
    } else if key.len() == 1 {
        format!("{parent}.{columns}")
    } else {
        format!("{parent}({columns})")
    }
}

/// Writes the referring columns of a foreign key, separated by commas.
pub fn format_child_columns(key: &[SchemaForeignKey]) -> String {
    let columns: Vec<&str> = key.iter().map(|part| part.column.as_str()).collect();
    columns.join(", ")
}
