//! Finds the tables whose declared foreign keys may not say which tenant a row belongs to.
//!
//! Such a table seems to refer to tenants' rows by a column that is no declared foreign key. The keys
//! that it does declare could lead only to a row's author, so following them could show the row to the
//! wrong tenant.

use std::collections::{BTreeMap, HashSet};

use shop_sql_rules::tenants::{may_be_type_column, type_column_of};
use shop_sql_sqlite::catalog::TableColumn;
use shop_sql_syntax::names::words_of_name;

use super::real_columns::ColumnsByTable;
use crate::foreign_keys::ForeignKeyGraph;

/// Returns each table whose declared foreign keys may not say which tenant a row belongs to, with the
/// reason. `owned_by_tenants` names the tables that have a tenant column or lead to one by keys.
pub fn find_unclear_ownership<'a>(
    columns: &'a ColumnsByTable,
    foreign_keys: &ForeignKeyGraph,
    owned_by_tenants: &HashSet<&str>,
) -> BTreeMap<&'a str, String> {
    let reference_names = column_names_that_refer_to(owned_by_tenants, foreign_keys);
    let mut reasons = BTreeMap::new();
    for (table, own_columns) in columns {
        let reason =
            describe_undeclared_reference(table, own_columns, foreign_keys, &reference_names);
        if let Some(reason) = reason {
            reasons.insert(table.as_str(), reason);
        }
    }
    reasons
}

/// Collects the names that a column would probably have if it referred to one of `tables`: the names
/// of declared foreign keys to them, and names such as `projectid` for the table `projects`.
fn column_names_that_refer_to(
    tables: &HashSet<&str>,
    foreign_keys: &ForeignKeyGraph,
) -> HashSet<String> {
    let mut names: HashSet<String> =
        tables.iter().filter_map(|table| conventional_id_column_name(table)).collect();
    for key in &foreign_keys.keys {
        if tables.contains(key.parent_table.as_str()) {
            names.extend(key.child_columns().map(|name| without_case_or_separators(name)));
        }
    }
    names
}

/// Looks for a column of `table` that is no declared foreign key and yet seems to refer to a tenant's
/// row. Returns a phrase that describes the first such column.
fn describe_undeclared_reference(
    table: &str,
    columns: &[TableColumn],
    foreign_keys: &ForeignKeyGraph,
    reference_names: &HashSet<String>,
) -> Option<String> {
    let mut declared_key_columns = Vec::new();
    let mut has_content_type_key = false;
    for key in foreign_keys.keys_declared_by(table) {
        declared_key_columns
            .extend(key.child_columns().map(|name| without_case_or_separators(name)));
        if without_case_or_separators(&key.parent_table).ends_with("contenttype") {
            has_content_type_key = true;
        }
    }
    let mut type_columns: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
    type_columns.retain(|name| may_be_type_column(name));
    for column in columns {
        let name = without_case_or_separators(&column.name);
        if column.is_rowid || declared_key_columns.contains(&name) {
            continue;
        }
        if let Some(type_column) = type_column_of(&column.name, &type_columns) {
            return Some(format!(
                "its {0} can refer to a row of any table. To show the rows of one type, write \
                 follows = {{ table = \"…\", columns = [{0:?}] }} and rows = \"{type_column} = …\"",
                column.name
            ));
        }
        let Some(stem) = name.strip_suffix("id").or(name.strip_suffix("pk")) else { continue };
        if stem.is_empty() {
            continue;
        }
        if has_content_type_key || stem.ends_with("object") {
            return Some("refers to rows of any table, so no key ties it to a tenant".into());
        }
        let is_own_id = conventional_id_column_name(table).as_ref() == Some(&name);
        if reference_names.contains(&name) && !is_own_id {
            return Some(format!(
                "has {}, which looks like a key to a tenant's row but is not declared",
                column.name
            ));
        }
    }
    None
}

/// Returns the usual name of a column that holds a table's ids, in lower case and without separators.
/// For the table `app_projects`, that is `projectid`.
pub fn conventional_id_column_name(table: &str) -> Option<String> {
    let words = words_of_name(table);
    Some(format!("{}id", words.last()?.trim_end_matches('s')))
}

/// Joins a name's words in lower case, so that `owner_id` and `OwnerID` both become `ownerid`.
pub fn without_case_or_separators(name: &str) -> String {
    words_of_name(name).concat()
}
