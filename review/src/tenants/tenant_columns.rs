//! Finds the column of each table that holds the id of the tenant whom a row belongs to.

use std::collections::BTreeMap;

use shop_sql_sqlite::catalog::{Affinity, TableColumn};

use super::real_columns::ColumnsByTable;
use crate::foreign_keys::{DeclaredForeignKey, ForeignKeyGraph};

/// Returns the column that holds the tenant's id, for each table that has one. That is the column
/// named `tenant_column_name`, or the column that most foreign keys of that name refer to.
pub fn find_tenant_columns<'a>(
    columns: &'a ColumnsByTable,
    foreign_keys: &'a ForeignKeyGraph,
    tenant_column_name: &str,
) -> BTreeMap<&'a str, &'a TableColumn> {
    let mut tenant_columns = BTreeMap::new();
    for table in columns.keys() {
        if let Some(column) = column_by_name(columns, table, tenant_column_name) {
            tenant_columns.insert(table.as_str(), column);
        }
    }

    let mut tenant_keys = Vec::new();
    for key in &foreign_keys.keys {
        if let [only] = &key.column_pairs[..]
            && only.child_column.eq_ignore_ascii_case(tenant_column_name)
        {
            tenant_keys.push(key);
        }
    }
    let target_of = |key: &DeclaredForeignKey| {
        foreign_keys.root_column(&key.parent_table, &key.column_pairs[0].parent_column)
    };
    let targets: Vec<String> = tenant_keys.iter().map(|key| target_of(key)).collect();
    let occurrences = |target: &&String| targets.iter().filter(|other| other == target).count();
    let Some(usual_target) = targets.iter().max_by_key(occurrences) else { return tenant_columns };
    let (usual_keys, other_keys): (Vec<_>, Vec<_>) =
        tenant_keys.into_iter().partition(|key| target_of(key) == *usual_target);

    // A column of the same name whose foreign key leads elsewhere holds other ids than the tenants'.
    for key in other_keys {
        tenant_columns.remove(key.child_table.as_str());
    }
    for key in usual_keys {
        let parent_column = &key.column_pairs[0].parent_column;
        if let Some(column) = column_by_name(columns, &key.parent_table, parent_column) {
            tenant_columns.insert(&key.parent_table, column);
        }
    }
    tenant_columns
}

/// Looks up one column of a table, ignoring the letter case of the column's name.
fn column_by_name<'a>(
    columns: &'a ColumnsByTable,
    table: &str,
    name: &str,
) -> Option<&'a TableColumn> {
    columns.get(table)?.iter().find(|column| column.name.eq_ignore_ascii_case(name))
}

/// Chooses the type of the policy variable `tenant`: "string" if any tenant column is declared with a
/// type that is not an integer, and otherwise "integer". Returns `None` if there is no tenant column.
pub fn tenant_variable_type(tenant_columns: &BTreeMap<&str, &TableColumn>) -> Option<&'static str> {
    if tenant_columns.is_empty() {
        return None;
    }
    for column in tenant_columns.values() {
        let has_affinity = Affinity::from_declared_type(&column.declared_type) != Affinity::None;
        let is_integer = column.declared_type.to_ascii_uppercase().contains("INT");
        if has_affinity && !is_integer {
            return Some("string");
        }
    }
    Some("integer")
}
