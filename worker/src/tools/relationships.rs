//! Foreign keys in words.

use shop_sql_wire::replies::ForeignKey;

/// As in `orders.customer_id -> customers.id`, or `c(a, b) -> p(a, b)`.
pub fn relationship(table: &str, key: &[ForeignKey]) -> String {
    match key {
        [only] => format!("{table}.{} -> {}", only.column, target(key)),
        _ => format!("{table}({}) -> {}", listed(key, |part| Some(&part.column)), target(key)),
    }
}

pub fn target(key: &[ForeignKey]) -> String {
    let (parent, columns) = (&key[0].references_table, listed(key, |part| part.references_column.as_ref()));
    match key.len() {
        _ if columns.is_empty() => parent.clone(),
        1 => format!("{parent}.{columns}"),
        _ => format!("{parent}({columns})"),
    }
}

pub fn listed(key: &[ForeignKey], name: fn(&ForeignKey) -> Option<&String>) -> String {
    key.iter().filter_map(name).map(String::as_str).collect::<Vec<_>>().join(", ")
}
