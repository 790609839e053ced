//! Works out from the schema alone whether two columns identify different things, as an order's id
//! and a customer's id do.

use std::rc::Rc;

use shop_sql_sqlite::catalog::ObjectKind;
use shop_sql_syntax::tree::TableName;

use super::key_pairs::{is_named_after, name_stem};
use crate::advice::{
    checks::{context::CheckContext, values::TableColumn},
    table_facts::TableFacts,
};

/// The most columns that are reached by following foreign keys from one column.
const MAX_REACHED_COLUMNS: usize = 16;
/// The most tables that are searched for one that links two others.
const MAX_SEARCHED_TABLES: usize = 300;

/// The evidence that two columns identify different things.
pub enum KeyMismatch {
    /// Declared foreign keys lead from the columns to different keys.
    ByForeignKeys,
    /// Both columns are primary keys, and the table or column of this name links their tables.
    LinkedThrough(String),
    /// Both columns are primary keys, and each is named after its own table.
    ByNames,
}

/// Returns the evidence, if there is any, that a value of `referring` is no value of `key`.
///
/// Two primary keys are not evidence enough, since a table may extend another under the same ids.
pub fn find_key_mismatch(
    context: &CheckContext,
    referring: &TableColumn,
    key: &TableColumn,
) -> Option<KeyMismatch> {
    let referring_targets = columns_reached_from(context, referring);
    let key_targets = columns_reached_from(context, key);
    if referring_targets.iter().any(|target| key_targets.contains(target)) {
        return None;
    }
    let name = &referring.declaration().name;
    // As in `orders.user_id = profiles.user_id`, where only one of the two declares its foreign key.
    if name.eq_ignore_ascii_case(&key.declaration().name) && !name.eq_ignore_ascii_case("id") {
        return None;
    }

    if let [_, parents @ ..] = &referring_targets[..]
        && !parents.is_empty()
    {
        // As in `o.product_id = c.id`, `o.product_id = r.customer_id` and `o.customer_id = c.name`.
        let key_is_foreign_key = key_targets.len() > 1;
        let is_in_parent = parents.iter().any(|parent| Rc::ptr_eq(&parent.table, &key.table));
        let shares_ids = |target: &TableColumn| {
            parents.iter().any(|parent| extends(&target.table, &parent.table))
        };
        let is_other_key = (key_is_foreign_key || key.is_primary_key())
            && !key_targets.last().is_some_and(shares_ids);
        return (is_other_key || is_in_parent).then_some(KeyMismatch::ByForeignKeys);
    }
    if !referring.is_primary_key() || !key.is_primary_key() {
        return None;
    }
    if let Some(column) = linking_column(&referring.table, &key.table) {
        return Some(KeyMismatch::LinkedThrough(column));
    }
    if extends(&referring.table, &key.table) || extends(&key.table, &referring.table) {
        return None;
    }
    let link = linking_table(context, &referring.table, &key.table)
        .or_else(|| linking_table(context, &key.table, &referring.table));
    if let Some(table) = link {
        return Some(KeyMismatch::LinkedThrough(table));
    }
    let has_own_name =
        |column: &TableColumn| is_named_after(&column.declaration().name, &column.table);
    (has_own_name(referring) && has_own_name(key)).then_some(KeyMismatch::ByNames)
}

/// Returns `start`, and then each column to which declared foreign keys lead from it.
fn columns_reached_from(context: &CheckContext, start: &TableColumn) -> Vec<TableColumn> {
    let mut reached = vec![start.clone()];
    let mut next = 0;
    while next < reached.len().min(MAX_REACHED_COLUMNS) {
        let column = reached[next].clone();
        for reference in context.foreign_keys_of_table(&column).into_iter().flatten() {
            if reference.child == column && !reached.contains(&reference.parent) {
                reached.push(reference.parent);
            }
        }
        next += 1;
    }
    reached
}

/// Whether the name of `table` suggests that it adds columns to `base`, as `user_profiles` does to
/// `users`.
fn extends(table: &TableFacts, base: &TableFacts) -> bool {
    name_stem(&table.table.name).contains(&name_stem(&base.table.name))
}

/// Names a column by which `child` refers to `parent`, by a foreign key or by its name. A column that
/// is the child's whole primary key does not count, since it gives both tables the same ids.
fn linking_column(child: &TableFacts, parent: &TableFacts) -> Option<String> {
    for (position, column) in child.columns.iter().enumerate() {
        if column.key_position > 0 && child.unique_keys.contains(&vec![position]) {
            continue;
        }
        let is_declared = child.foreign_keys.iter().flatten().any(|part| {
            part.column.eq_ignore_ascii_case(&column.name)
                && part.references_table.eq_ignore_ascii_case(&parent.table.name)
        });
        if is_declared || is_named_after(&column.name, parent) {
            return Some(format!("{}.{}", child.display_name(), column.name));
        }
    }
    None
}

/// Names a third table that refers to `one` and to `other`, or through which `one` refers to `other`.
fn linking_table(context: &CheckContext, one: &TableFacts, other: &TableFacts) -> Option<String> {
    let tables = context.tables.agent.tables().filter(|table| table.kind == ObjectKind::Table);
    for table in tables.take(MAX_SEARCHED_TABLES) {
        let name = TableName { database: one.database.clone(), name: table.name.clone() };
        let Some(link) = context.tables.find(&name) else { continue };
        if [one, other].iter().any(|end| end.table.name == link.table.name) {
            continue;
        }
        let Some(to_other) = linking_column(&link, other) else { continue };
        let to_one = linking_column(&link, one).or_else(|| linking_column(one, &link));
        if to_one.is_some_and(|to_one| to_one != to_other) {
            return Some(link.display_name());
        }
    }
    None
}
