//! Passes a tenant's row filter from parent tables on to their children, along foreign keys.

use std::collections::{BTreeMap, HashSet};

use shop_sql_messages::findings::{DraftTable, DraftedPolicy};
use shop_sql_session::RealData;
use shop_sql_syntax::names::quote_if_needed;

use super::real_columns::ColumnsByTable;
use crate::foreign_keys::{DeclaredForeignKey, ForeignKeyGraph};

/// Whether a policy's `follows` setting can use this foreign key. The key must lead to another table,
/// and to columns that are unique there, which SQLite itself does not insist on.
pub fn can_be_followed(key: &DeclaredForeignKey, real: RealData, columns: &ColumnsByTable) -> bool {
    if key.child_table == key.parent_table {
        return false;
    }
    let is_referenced =
        |name: &str| key.parent_columns().any(|referenced| referenced.eq_ignore_ascii_case(name));
    for index in real.connection.stored_indexes(&key.parent_table).unwrap_or_default() {
        let has_exactly_those_columns = index.columns.len() == key.column_pairs.len()
            && index.columns.iter().all(|column| column.name.as_deref().is_some_and(is_referenced));
        if index.unique && !index.partial && has_exactly_those_columns {
            return true;
        }
    }
    // A rowid is unique without an index.
    let Some(parent_columns) = columns.get(&key.parent_table) else { return false };
    key.column_pairs.len() == 1
        && parent_columns.iter().any(|column| column.is_rowid && is_referenced(&column.name))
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
pub fn choose_keys_to_follow<'a>(
    mut filtered_tables: HashSet<&'a str>,
    mut remaining_keys: Vec<&'a DeclaredForeignKey>,
    columns: &ColumnsByTable,
) -> BTreeMap<&'a str, Vec<&'a DeclaredForeignKey>> {
    let reachable = with_descendant_tables(filtered_tables.clone(), &remaining_keys);
    remaining_keys.retain(|key| reachable.contains(key.parent_table.as_str()));
    let mut keys_by_child = BTreeMap::new();
    loop {
        let (ready_keys, waiting_keys): (Vec<&DeclaredForeignKey>, Vec<_>) = remaining_keys
            .iter()
            .partition(|key| filtered_tables.contains(key.parent_table.as_str()));
        let Some(child) = next_table_to_filter(&ready_keys, &waiting_keys, columns) else {
            return keys_by_child;
        };
        let own_keys = ready_keys.into_iter().filter(|key| key.child_table == child);
        keys_by_child.insert(child, own_keys.collect());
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
fn foreign_key_may_be_null(key: &DeclaredForeignKey, columns: &ColumnsByTable) -> bool {
    let mut nullable = columns[&key.child_table].iter().filter(|column| !column.not_null);
    nullable.any(|column| key.child_columns().any(|name| column.name.eq_ignore_ascii_case(name)))
}

/// Writes the rules by which a table of a draft policy inherits its parent tables' row filters.
pub struct FollowRuleWriter<'a> {
    /// The declared columns of every table in the database.
    real_columns: &'a ColumnsByTable,
    /// All foreign keys of the database.
    foreign_keys: &'a ForeignKeyGraph,
    /// The columns that the draft does not show, each as its table's name and its own in lower case.
    withheld_columns: HashSet<(String, String)>,
}

impl<'a> FollowRuleWriter<'a> {
    /// Makes a rule writer, which notes the columns that `draft` withholds at this moment.
    pub fn new(
        draft: &DraftedPolicy,
        real_columns: &'a ColumnsByTable,
        foreign_keys: &'a ForeignKeyGraph,
    ) -> Self {
        let mut withheld_columns = HashSet::new();
        for table in &draft.tables {
            for column in &table.columns {
                if table.left_out.is_some() || column.left_out.is_some() {
                    withheld_columns.insert((table.name.clone(), column.name.to_ascii_lowercase()));
                }
            }
        }
        Self { real_columns, foreign_keys, withheld_columns }
    }

    /// Sets a table's rules so that a row is visible only if the parent rows of these foreign keys are.
    ///
    /// Among several keys, one that may be NULL is optional: a row need not have that parent, but any
    /// parent that it has must be visible. A row with no parent at all is withheld.
    pub fn make_table_follow(&self, table: &mut DraftTable, keys: &[&DeclaredForeignKey]) {
        let mut optional_keys = Vec::new();
        let mut required_parents = Vec::new();
        for key in keys {
            let is_optional = keys.len() > 1
                && foreign_key_may_be_null(key, self.real_columns)
                && self.refers_to_shown_columns(key);
            if is_optional {
                optional_keys.push(key);
            } else {
                let columns = self.foreign_keys.columns_needed_in_follows(key);
                required_parents.push((key.parent_table.clone(), columns));
            }
        }
        let mut conditions: Vec<String> =
            optional_keys.iter().map(|key| sql_key_is_null_or_parent_visible(key)).collect();
        if required_parents.is_empty() {
            let null_tests: Vec<String> =
                optional_keys.iter().map(|key| format!("({})", sql_key_is_null(key))).collect();
            conditions.push(format!("NOT ({})", null_tests.join(" AND ")));
        }
        table.follows = required_parents;
        table.rows = if conditions.is_empty() { None } else { Some(conditions.join(" AND ")) };
    }

    /// Whether the draft shows every column that a foreign key refers to, so that a row filter can look
    /// the parent row up by them.
    fn refers_to_shown_columns(&self, key: &DeclaredForeignKey) -> bool {
        key.parent_columns().all(|column| {
            !self
                .withheld_columns
                .contains(&(key.parent_table.clone(), column.to_ascii_lowercase()))
        })
    }
}

/// Writes the SQL condition that some column of a row's foreign key is NULL.
fn sql_key_is_null(key: &DeclaredForeignKey) -> String {
    let tests: Vec<String> =
        key.child_columns().map(|column| format!("{} IS NULL", quote_if_needed(column))).collect();
    tests.join(" OR ")
}

/// Writes the SQL condition that a row's foreign key is NULL, or refers to a row that the agent sees.
fn sql_key_is_null_or_parent_visible(key: &DeclaredForeignKey) -> String {
    let child = quote_if_needed(&key.child_table);
    let parent = quote_if_needed(&key.parent_table);
    let mut equalities = Vec::new();
    for pair in &key.column_pairs {
        let parent_column = quote_if_needed(&pair.parent_column);
        let child_column = quote_if_needed(&pair.child_column);
        equalities.push(format!("{parent}.{parent_column} = +{child}.{child_column}"));
    }
    format!(
        "({} OR EXISTS (SELECT 1 FROM {parent} WHERE {}))",
        sql_key_is_null(key),
        equalities.join(" AND ")
    )
}
