//! Chooses the foreign keys along which a table follows its parents.

use std::collections::{BTreeSet, HashMap, HashSet};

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
    let children = children_by_parent(keys);
    let mut to_visit: Vec<&str> = tables.iter().copied().collect();
    loop {
        let Some(parent) = to_visit.pop() else { return tables };
        for &child in children.get(parent).into_iter().flatten() {
            let is_new = tables.insert(child);
            if is_new {
                to_visit.push(child);
            }
        }
    }
}

/// For each table that one of `keys` refers to, the tables that have those keys.
fn children_by_parent<'k>(keys: &[&'k DeclaredForeignKey]) -> HashMap<&'k str, Vec<&'k str>> {
    let mut children: HashMap<&str, Vec<&str>> = HashMap::new();
    for key in keys {
        children.entry(&key.parent_table).or_default().push(&key.child_table);
    }
    children
}

/// Chooses the foreign keys along which each table inherits a tenant's row filter. Starting from
/// `filtered_tables`, one table after another gets its keys to the tables that are filtered by then.
/// The result lists the tables in that order.
pub fn choose_keys_to_follow<'a, 'k: 'a>(
    mut filtered_tables: HashSet<&'a str>,
    mut keys: Vec<&'k DeclaredForeignKey>,
    columns: &ColumnsByTable,
) -> Vec<(&'k str, Vec<&'k DeclaredForeignKey>)> {
    let reachable = with_descendant_tables(filtered_tables.clone(), &keys);
    keys.retain(|key| reachable.contains(key.parent_table.as_str()));
    let children = children_by_parent(&keys);
    let mut numbered_keys: HashMap<&str, Vec<NumberedKey>> = HashMap::new();
    for (number, &key) in keys.iter().enumerate() {
        numbered_keys.entry(&key.child_table).or_default().push((number, key));
    }

    // A table gets a new turn whenever one of its parents is filtered. A new turn is never a later one.
    let mut turns = BTreeSet::new();
    for own_keys in numbered_keys.values() {
        turns.extend(Turn::of_table(own_keys, &filtered_tables, columns));
    }
    let mut keys_by_child = Vec::new();
    loop {
        let Some(Turn { table, .. }) = turns.pop_first() else { return keys_by_child };
        if filtered_tables.contains(table) {
            continue;
        }
        let own_keys = numbered_keys[table].iter().map(|&(_, key)| key);
        let ready_keys = own_keys.filter(|key| filtered_tables.contains(key.parent_table.as_str()));
        keys_by_child.push((table, ready_keys.collect()));
        filtered_tables.insert(table);
        for child in children.get(table).into_iter().flatten() {
            turns.extend(Turn::of_table(&numbered_keys[child], &filtered_tables, columns));
        }
    }
}

/// A foreign key, after its place among the keys of all tables.
type NumberedKey<'k> = (usize, &'k DeclaredForeignKey);

/// When a table inherits a row filter. The least turn is next, and `false` is less than `true`.
///
/// A table whose parents are all filtered is best. If the keys form a circle, some table must go before
/// one of its parents. A table whose keys to such parents may all be NULL is then best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn<'k> {
    awaits_required_parent: bool,
    awaits_optional_parent: bool,
    /// The number of the table's first key to a parent that is filtered.
    first_ready_key: usize,
    table: &'k str,
}

impl<'k> Turn<'k> {
    /// The turn of the table that has `own_keys`, or `None` if none of its parents is filtered yet.
    fn of_table(
        own_keys: &[NumberedKey<'k>],
        filtered_tables: &HashSet<&str>,
        columns: &ColumnsByTable,
    ) -> Option<Self> {
        let (ready, waiting): (Vec<NumberedKey>, Vec<NumberedKey>) = own_keys
            .iter()
            .partition(|(_, key)| filtered_tables.contains(key.parent_table.as_str()));
        let &(first_ready_key, ready_key) = ready.first()?;
        Some(Self {
            awaits_required_parent: waiting
                .iter()
                .any(|(_, key)| !foreign_key_may_be_null(key, columns)),
            awaits_optional_parent: waiting
                .iter()
                .any(|(_, key)| foreign_key_may_be_null(key, columns)),
            first_ready_key,
            table: &ready_key.child_table,
        })
    }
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
