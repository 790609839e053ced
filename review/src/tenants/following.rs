//! Chooses the foreign keys along which a table follows its parents.

use std::collections::HashSet;

use shop_sql_rules::plan::column_of_table;
use shop_sql_session::RealData;
use shop_sql_sqlite::error::Result;

use super::{
    real_columns::{ColumnsByTable, may_have_row},
    tenant_columns::TenantColumns,
    users::is_table_of_users,
};
use crate::foreign_keys::DeclaredForeignKey;

/// The foreign keys of one table that say whose its rows are.
pub struct ParentKeys<'k> {
    /// The keys to follow. Each must lead to a row of the tenant.
    pub required: Vec<&'k DeclaredForeignKey>,
    /// The keys that must be NULL, or else lead to a row of the tenant.
    pub optional: Vec<&'k DeclaredForeignKey>,
}

/// Adds to `tables` every table from which a chain of these foreign keys leads to one of them.
pub fn with_descendant_tables<'a>(
    mut tables: HashSet<&'a str>,
    keys: &[&'a DeclaredForeignKey],
) -> HashSet<&'a str> {
    loop {
        let count_before = tables.len();
        for key in keys {
            if tables.contains(key.parent_table.as_str()) {
                tables.insert(&key.child_table);
            }
        }
        if tables.len() == count_before {
            return tables;
        }
    }
}

/// Chooses the foreign keys along which each table inherits a tenant's row filter. Starting from
/// `filtered_tables`, one table after another gets its keys to the tables that are filtered by then.
/// The result lists the tables in that order.
pub fn choose_keys_to_follow<'a, 'k: 'a>(
    mut filtered_tables: HashSet<&'a str>,
    mut remaining_keys: Vec<&'k DeclaredForeignKey>,
    columns: &ColumnsByTable,
) -> Vec<(&'k str, Vec<&'k DeclaredForeignKey>)> {
    let reachable = with_descendant_tables(filtered_tables.clone(), &remaining_keys);
    remaining_keys.retain(|key| reachable.contains(key.parent_table.as_str()));
    let mut keys_by_child = Vec::new();
    loop {
        let (ready_keys, waiting_keys): (Vec<&DeclaredForeignKey>, Vec<_>) = remaining_keys
            .iter()
            .partition(|key| filtered_tables.contains(key.parent_table.as_str()));
        let Some(child) = next_table_to_filter(&ready_keys, &waiting_keys, columns) else {
            return keys_by_child;
        };
        let own_keys = ready_keys.into_iter().filter(|key| key.child_table == child);
        keys_by_child.push((child, own_keys.collect()));
        remaining_keys.retain(|key| key.child_table != child);
        filtered_tables.insert(child);
    }
}

/// Picks the next table to inherit a row filter. `ready_keys` are the foreign keys whose parent is
/// filtered already, and `waiting_keys` are those whose parent is not.
///
/// A table with no waiting key is best. If the keys form a circle, some table must go before one of
/// its parents. A table whose waiting keys may all be NULL is then best, since it needs no such parent.
fn next_table_to_filter<'a>(
    ready_keys: &[&'a DeclaredForeignKey],
    waiting_keys: &[&DeclaredForeignKey],
    columns: &ColumnsByTable,
) -> Option<&'a str> {
    let mut awaits_required_parent = HashSet::new();
    let mut awaits_optional_parent = HashSet::new();
    for key in waiting_keys {
        if foreign_key_may_be_null(key, columns) {
            awaits_optional_parent.insert(key.child_table.as_str());
        } else {
            awaits_required_parent.insert(key.child_table.as_str());
        }
    }
    let candidates = ready_keys.iter().map(|key| key.child_table.as_str());
    // `false` sorts before `true`, so a table that awaits neither kind of parent comes first.
    candidates.min_by_key(|table| {
        (awaits_required_parent.contains(table), awaits_optional_parent.contains(table))
    })
}

/// Whether any column of a foreign key lacks `NOT NULL`, so that a row need not have a parent.
pub fn foreign_key_may_be_null(key: &DeclaredForeignKey, columns: &ColumnsByTable) -> bool {
    let mut nullable = columns[&key.child_table].iter().filter(|column| !column.not_null);
    nullable.any(|column| key.child_columns().any(|name| column.name.eq_ignore_ascii_case(name)))
}

/// Chooses among a table's `keys` to tenants' rows, so that the table loses as few of its rows as it
/// safely can.
pub fn sort_out_parent_keys<'k>(
    mut keys: Vec<&'k DeclaredForeignKey>,
    real: RealData,
    columns: &ColumnsByTable,
    tenant_columns: &TenantColumns,
) -> Result<ParentKeys<'k>> {
    if keys.len() == 1 {
        return Ok(ParentKeys { required: keys, optional: Vec::new() });
    }
    // A row's author or assignee may be of another tenant, and its label may be of none. Such keys
    // count only if the table has no other.
    let mut owning_keys = Vec::new();
    for &key in &keys {
        let mut has_rows_of_no_tenant = false;
        if let Some(column) = tenant_columns.get(key.parent_table.as_str()) {
            let is_null = format!("{} IS NULL", column_of_table(&key.parent_table, &column.name));
            has_rows_of_no_tenant = may_have_row(real, &key.parent_table, &is_null)?;
        }
        if !has_rows_of_no_tenant && !is_table_of_users(&key.parent_table) {
            owning_keys.push(key);
        }
    }
    let has_required_owner = owning_keys.iter().any(|key| !foreign_key_may_be_null(key, columns));
    if has_required_owner {
        keys = owning_keys;
    }

    let (optional, required): (Vec<_>, Vec<_>) =
        keys.iter().partition(|key| foreign_key_may_be_null(key, columns));
    if !required.is_empty() {
        return Ok(ParentKeys { required, optional });
    }
    // Many schemas leave `NOT NULL` out, so the rows decide.
    let mut sorted = ParentKeys { required: Vec::new(), optional: Vec::new() };
    for key in keys {
        let null_tests: Vec<String> = key
            .child_columns()
            .map(|column| format!("{} IS NULL", column_of_table(&key.child_table, column)))
            .collect();
        if may_have_row(real, &key.child_table, &null_tests.join(" OR "))? {
            sorted.optional.push(key);
        } else {
            sorted.required.push(key);
        }
    }
    Ok(sorted)
}
