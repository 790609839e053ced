//! Finds the foreign key along which a table follows its parent, and proves that a row has at most one parent.

use shop_sql_config::FollowedParent;
use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind, StoredIndex, TableColumn, primary_key},
    connection::GuardedConnection,
    error::Result,
};
use shop_sql_syntax::names::did_you_mean;

/// One column of the foreign key from a child table to its parent table.
pub struct FollowedKeyColumn {
    /// The child table's column, which refers to the parent.
    pub child: TableColumn,
    /// The parent table's column that is referred to.
    pub parent: TableColumn,
    /// The name of the collation under which the parent's values are unique.
    pub collation: String,
}

/// The names of a child table's column and of the parent table's column that it refers to.
struct KeyColumnNames {
    child: String,
    parent: String,
}

/// A value, or else a message that tells the policy's author what is wrong with a `follows`.
type OrMistake<T> = std::result::Result<T, String>;

/// Finds the columns by which the table `child` refers to the `parent` that its `follows` names. The inner error is
/// a mistake in the policy, and the outer error is a failure to read the database.
pub fn find_followed_key(
    connection: &GuardedConnection,
    catalog: &Catalog,
    child: &str,
    parent: &FollowedParent,
) -> Result<OrMistake<Vec<FollowedKeyColumn>>> {
    let child_columns = connection.stored_columns(child)?;
    let parent_columns = connection.stored_columns(&parent.table)?;
    let declared_keys = matching_foreign_keys(connection, catalog, child, parent)?;
    let names = match choose_key(declared_keys, child, parent, &parent_columns) {
        Ok(names) => names,
        Err(mistake) => return Ok(Err(mistake)),
    };
    let indexes = connection.stored_indexes(&parent.table)?;
    let unique_index = indexes.iter().find(|index| is_unique_on_exactly(index, &names));
    let resolve = |names: &KeyColumnNames| {
        let child_column = find_column(&child_columns, child, &names.child)?;
        let parent_column = find_column(&parent_columns, &parent.table, &names.parent)?;
        let Some(collation) = collation_of_uniqueness(&parent_column, unique_index) else {
            return Err(format!(
                "the key refers to {}.{}, which is not unique, so a row could have two parents.",
                parent.table, names.parent
            ));
        };
        Ok(FollowedKeyColumn { child: child_column, parent: parent_column, collation })
    };
    Ok(names.iter().map(resolve).collect())
}

/// The foreign keys that `child` declares to the parent's table. If the `follows` lists columns, only a key on
/// exactly those columns counts.
fn matching_foreign_keys(
    connection: &GuardedConnection,
    catalog: &Catalog,
    child: &str,
    parent: &FollowedParent,
) -> Result<Vec<Vec<KeyColumnNames>>> {
    let Some(table) = catalog.find(child).filter(|table| table.kind == ObjectKind::Table) else {
        return Ok(Vec::new());
    };
    let is_listed =
        |column: &str| parent.columns.iter().any(|name| name.eq_ignore_ascii_case(column));
    let mut matching = Vec::new();
    for key in connection.stored_foreign_keys(table, catalog)? {
        let has_listed_columns =
            key.len() == parent.columns.len() && key.iter().all(|part| is_listed(&part.column));
        if key[0].references_table == parent.table
            && (parent.columns.is_empty() || has_listed_columns)
        {
            let names = key.into_iter().map(|part| KeyColumnNames {
                child: part.column,
                parent: part.references_column.unwrap_or_default(),
            });
            matching.push(names.collect());
        }
    }
    Ok(matching)
}

/// Chooses the key that a `follows` means: the only one of `declared_keys`, or else the columns that the `follows`
/// lists, paired with the parent's primary key.
fn choose_key(
    mut declared_keys: Vec<Vec<KeyColumnNames>>,
    child: &str,
    parent: &FollowedParent,
    parent_columns: &[TableColumn],
) -> OrMistake<Vec<KeyColumnNames>> {
    let FollowedParent { table, columns: listed } = parent;
    if declared_keys.len() == 1 {
        return Ok(declared_keys.remove(0));
    }
    if listed.is_empty() {
        let count =
            if declared_keys.is_empty() { "no foreign key" } else { "several foreign keys" };
        let cure = format!("follows = {{ table = {table:?}, columns = [\"…\"] }}");
        return Err(format!("{child} declares {count} to {table}. Name its columns: {cure}."));
    }
    let primary = primary_key(parent_columns);
    if primary.len() != listed.len() {
        return Err(format!(
            "`columns` must match the primary key of {table}, which is ({}).",
            primary.join(", ")
        ));
    }
    let pairs = listed.iter().cloned().zip(primary);
    Ok(pairs.map(|(child, parent)| KeyColumnNames { child, parent }).collect())
}

/// Whether `index` is unique over all rows, and consists of exactly the parent's columns in `key`.
fn is_unique_on_exactly(index: &StoredIndex, key: &[KeyColumnNames]) -> bool {
    let is_in_key = |name: &str| key.iter().any(|names| names.parent.eq_ignore_ascii_case(name));
    index.unique
        && !index.partial
        && index.columns.len() == key.len()
        && index.columns.iter().all(|column| column.name.as_deref().is_some_and(is_in_key))
}

/// The collation under which the values of a parent's key `column` are unique. Returns `None` if the column is
/// neither in `unique_index` nor the rowid.
fn collation_of_uniqueness(
    column: &TableColumn,
    unique_index: Option<&StoredIndex>,
) -> Option<String> {
    if let Some(index) = unique_index
        && let Some(indexed) =
            index.columns.iter().find(|indexed| indexed.name.as_ref() == Some(&column.name))
    {
        return Some(indexed.collation.clone());
    }
    if column.is_rowid { Some("BINARY".into()) } else { None }
}

/// Finds the column called `name`, in any letter case, among the `columns` of `table`.
fn find_column(columns: &[TableColumn], table: &str, name: &str) -> OrMistake<TableColumn> {
    if let Some(column) = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)) {
        return Ok(column.clone());
    }
    let nearest = did_you_mean(name, columns.iter().map(|column| column.name.as_str()));
    Err(format!("{table} has no column {name}.{nearest}"))
}
