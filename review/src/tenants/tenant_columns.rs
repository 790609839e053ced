//! Finds the column of each table that holds the id of the tenant whom a row belongs to.

use std::collections::BTreeMap;

use shop_sql_rules::plan::column_of_table;
use shop_sql_session::RealData;
use shop_sql_sqlite::{
    catalog::{Affinity, TableColumn, primary_key},
    error::Result,
};
use shop_sql_syntax::names::words_of_name;

use super::{
    real_columns::{ColumnsByTable, may_have_row},
    unclear_ownership::{conventional_id_column_name, without_case_or_separators},
};
use crate::foreign_keys::{DeclaredForeignKey, ForeignKeyGraph};

/// The column that holds the tenant's id, for each table that has one, by the table's name.
pub type TenantColumns<'a> = BTreeMap<&'a str, &'a TableColumn>;

/// Finds the column that holds the tenant's id in each table. That is the column named
/// `tenant_column_name` in any style, such as `orgId` for `org_id`, or the key of the table of tenants.
pub fn find_tenant_columns<'a>(
    columns: &'a ColumnsByTable,
    foreign_keys: &'a ForeignKeyGraph,
    tenant_column_name: &str,
) -> TenantColumns<'a> {
    let mut tenant_columns = BTreeMap::new();
    let wanted = without_case_or_separators(tenant_column_name);
    for (table, own_columns) in columns {
        let in_other_style =
            || own_columns.iter().find(|column| without_case_or_separators(&column.name) == wanted);
        if let Some(column) =
            column_by_name(columns, table, tenant_column_name).or_else(in_other_style)
        {
            tenant_columns.insert(table.as_str(), column);
        }
    }

    let mut tenant_keys = Vec::new();
    for key in &foreign_keys.keys {
        if let [only] = &key.column_pairs[..]
            && tenant_columns
                .get(key.child_table.as_str())
                .is_some_and(|column| column.name.eq_ignore_ascii_case(&only.child_column))
        {
            tenant_keys.push(key);
        }
    }
    let target_of = |key: &DeclaredForeignKey| {
        foreign_keys.root_column(&key.parent_table, &key.column_pairs[0].parent_column)
    };
    let targets: Vec<String> = tenant_keys.iter().map(|key| target_of(key)).collect();
    let mut occurrences: BTreeMap<&String, usize> = BTreeMap::new();
    for target in &targets {
        *occurrences.entry(target).or_default() += 1;
    }
    let Some(usual_target) = targets.iter().max_by_key(|target| occurrences[target]) else {
        add_table_of_tenants_by_name(&mut tenant_columns, columns, &wanted);
        return tenant_columns;
    };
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

/// Where no foreign key leads to the table of tenants, takes the one table whose name fits the
/// tenant column's, as `orgs` fits `orgid`, and adds its primary key to `tenant_columns`.
fn add_table_of_tenants_by_name<'a>(
    tenant_columns: &mut TenantColumns<'a>,
    columns: &'a ColumnsByTable,
    column_name: &str,
) {
    let fits = |table: &&String| conventional_id_column_name(table).as_deref() == Some(column_name);
    let candidates: Vec<&String> = columns.keys().filter(fits).collect();
    if let [table] = candidates[..]
        && !tenant_columns.is_empty()
        && let [key] = &primary_key(&columns[table])[..]
        && let Some(column) = column_by_name(columns, table, key)
    {
        tenant_columns.entry(table).or_insert(column);
    }
}

/// Finds a column whose name is that of the tenant column with more words before it, such as
/// `project_org_id` for `org_id`.
pub fn longer_tenant_column<'a>(
    columns: &'a [TableColumn],
    tenant_column_name: &str,
) -> Option<&'a TableColumn> {
    let wanted = without_case_or_separators(tenant_column_name);
    columns.iter().find(|column| {
        let words = words_of_name(&column.name);
        (1..words.len()).any(|first| words[first..].concat() == wanted)
    })
}

/// Looks up one column of a table, ignoring the letter case of the column's name.
fn column_by_name<'a>(
    columns: &'a ColumnsByTable,
    table: &str,
    name: &str,
) -> Option<&'a TableColumn> {
    columns.get(table)?.iter().find(|column| column.name.eq_ignore_ascii_case(name))
}

/// Chooses the type of the policy variable `tenant`, by the values in the tenant columns or else by
/// their declared types. Returns `None` if there is no tenant column.
pub fn tenant_variable_type(
    real: RealData,
    tenant_columns: &TenantColumns,
) -> Result<Option<&'static str>> {
    if tenant_columns.is_empty() {
        return Ok(None);
    }
    let mut holds_integers = false;
    for (table, column) in tenant_columns {
        let value = column_of_table(table, &column.name);
        let is_other_text = format!(
            "typeof({value}) = 'text' AND CAST(CAST({value} AS INTEGER) AS TEXT) <> CAST({value} AS TEXT)"
        );
        if may_have_row(real, table, &is_other_text)? {
            return Ok(Some("string"));
        }
        if !holds_integers {
            holds_integers = may_have_row(real, table, &format!("typeof({value}) = 'integer'"))?;
        }
    }
    if holds_integers {
        return Ok(Some("integer"));
    }
    for column in tenant_columns.values() {
        let has_affinity = Affinity::from_declared_type(&column.declared_type) != Affinity::None;
        let is_integer = column.declared_type.to_ascii_uppercase().contains("INT");
        if has_affinity && !is_integer {
            return Ok(Some("string"));
        }
    }
    Ok(Some("integer"))
}
