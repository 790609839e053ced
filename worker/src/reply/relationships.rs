//! Foreign keys in words.

use shop_sql_messages::replies::ForeignKey;
use shop_sql_syntax::names::in_database;

/// As in `orders.customer_id -> customers.id`, or `c(a, b) -> p(a, b)`.
pub fn relationship(database: Option<&str>, table: &str, key: &[ForeignKey]) -> String {
    let table = in_database(database, table);
    match key {
        [only] => format!("{table}.{} -> {}", only.column, target(database, key)),
        _ => format!(
            "{table}({}) -> {}",
            listed(key, |part| Some(&part.column)),
            target(database, key)
        ),
    }
}

pub fn target(database: Option<&str>, key: &[ForeignKey]) -> String {
    let (parent, columns) = (
        in_database(database, &key[0].references_table),
        listed(key, |part| part.references_column.as_ref()),
    );
    match key.len() {
        _ if columns.is_empty() => parent,
        1 => format!("{parent}.{columns}"),
        _ => format!("{parent}({columns})"),
    }
}

pub fn listed(key: &[ForeignKey], name: fn(&ForeignKey) -> Option<&String>) -> String {
    key.iter().filter_map(name).map(String::as_str).collect::<Vec<_>>().join(", ")
}
