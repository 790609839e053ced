//! The foreign key that a `follows` or a `referenced_by` means, and the SQL that looks along it.
//!
//! The table that has the key is the **child**, and the table that it refers to is the **parent**.
//! The key must lead to at most one parent row. Values compare as a foreign key's do, under the
//! parent's affinity and collation.

use shop_sql_sqlite::{
    catalog::{Affinity, Catalog, ObjectKind, StoredIndex, TableColumn, primary_key},
    connection::GuardedConnection,
    error::Result,
};
use shop_sql_syntax::names::{did_you_mean, quote_if_needed};

use super::rule_sql::{UNRESTRICTED_SCHEMA, column_of_table};

/// A foreign key from a child table to a parent table, which leads to at most one parent row.
pub struct ForeignKeyLink {
    /// The name of the table that has the key.
    pub child_table: String,
    /// The name of the table that the key refers to.
    pub parent_table: String,
    /// The key's columns.
    pub(super) columns: Vec<LinkedColumn>,
    /// Whether the schema declares the key. Otherwise only the policy says what it refers to.
    pub is_declared: bool,
}

/// One column of a foreign key, and the parent's column that it refers to.
pub struct LinkedColumn {
    /// The child table's column, which refers to the parent.
    child: TableColumn,
    /// The parent table's column that is referred to.
    pub parent: TableColumn,
    /// The name of the collation under which the parent's values are unique.
    collation: String,
    /// Whether the parent's column is declared with that collation.
    parent_has_collation: bool,
    /// Whether the child is an ordinary table, whose column is declared with that collation.
    child_has_collation: bool,
}

/// The names of a child table's column and of the parent table's column that it refers to.
struct KeyColumnNames {
    child: String,
    parent: String,
}

/// A value, or else a message that tells the policy's author what is wrong with the key.
type OrMistake<T> = std::result::Result<T, String>;

impl ForeignKeyLink {
    /// Finds the key by which `listed_columns` of `child` refer to `parent`. With no columns listed,
    /// it is the one declared key between them. The inner error is a mistake in the policy, and the
    /// outer error is a failure to read the database.
    pub fn find(
        connection: &GuardedConnection,
        catalog: &Catalog,
        child: &str,
        parent: &str,
        listed_columns: &[String],
    ) -> Result<OrMistake<Self>> {
        let child_columns = connection.stored_columns(child)?;
        let parent_columns = connection.stored_columns(parent)?;
        let declared_keys =
            matching_foreign_keys(connection, catalog, child, parent, listed_columns)?;
        let is_declared = declared_keys.len() == 1;
        let names = match choose_key(declared_keys, child, parent, listed_columns, &parent_columns)
        {
            Ok(names) => names,
            Err(mistake) => return Ok(Err(mistake)),
        };
        let indexes = connection.stored_indexes(parent)?;
        let unique_index = indexes.iter().find(|index| is_unique_on_exactly(index, &names));
        let is_child_a_table =
            catalog.find(child).is_some_and(|child| child.kind == ObjectKind::Table);

        let link_column = |names: &KeyColumnNames| {
            let child_column = find_column(&child_columns, child, &names.child)?;
            let parent_column = find_column(&parent_columns, parent, &names.parent)?;
            let Some(collation) = collation_of_uniqueness(&parent_column, unique_index) else {
                return Err(format!(
                    "the key refers to {parent}.{}, which is not unique, so a row could have two parents.",
                    names.parent
                ));
            };
            let has_collation = |table: &str, column: &TableColumn| {
                let declared = connection.declared_collation(table, &column.name);
                declared.is_some_and(|declared| declared.eq_ignore_ascii_case(&collation))
            };
            Ok(LinkedColumn {
                parent_has_collation: has_collation(parent, &parent_column),
                child_has_collation: is_child_a_table && has_collation(child, &child_column),
                child: child_column,
                parent: parent_column,
                collation,
            })
        };
        let columns: OrMistake<Vec<LinkedColumn>> = names.iter().map(link_column).collect();
        Ok(columns.map(|columns| Self {
            child_table: child.into(),
            parent_table: parent.into(),
            columns,
            is_declared,
        }))
    }

    /// The names of the key's columns in the child table.
    pub fn child_column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.child.name.clone()).collect()
    }

    /// The name of each of the key's columns, with that of the parent's column that it refers to.
    pub fn column_names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.columns.iter().map(|column| (&*column.child.name, &*column.parent.name))
    }

    /// Writes the condition, on a child row, that its real parent row exists and meets `condition`.
    pub fn parent_row_meets(&self, condition: &str) -> String {
        let mut from = format!("{UNRESTRICTED_SCHEMA}.{}", quote_if_needed(&self.parent_table));
        let mut terms = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            let mut child_value = self.child_value(column);
            // If a table refers to itself, its name in the subquery would mean the parent row.
            if self.child_table.eq_ignore_ascii_case(&self.parent_table) {
                from = format!("(SELECT {child_value} AS value) AS child_key_{position}, {from}");
                child_value = format!("+child_key_{position}.value");
            }
            terms.push(format!("{} = {child_value}", self.parent_value(column)));
        }
        format!("EXISTS (SELECT 1 FROM {from} WHERE {} AND ({condition}\n))", terms.join(" AND "))
    }

    /// Writes the condition, on a parent row, that a real child row refers to it and meets
    /// `condition`. The children are listed once, so that an index can lead to their parents.
    pub fn some_child_row_meets(&self, condition: &str) -> String {
        let parent_values: Vec<String> =
            self.columns.iter().map(|column| self.parent_value(column)).collect();
        let child_values: Vec<String> =
            self.columns.iter().map(|column| self.child_value(column)).collect();
        let key = match &parent_values[..] {
            [only] => only.clone(),
            several => format!("({})", several.join(", ")),
        };
        format!(
            "{key} IN (SELECT {} FROM {UNRESTRICTED_SCHEMA}.{} WHERE ({condition}\n))",
            child_values.join(", "),
            quote_if_needed(&self.child_table)
        )
    }

    /// Writes the condition, on a child row, that its key is among those of the parent as the agent
    /// sees it. Returns `None` unless the key has one column, which compares alike in both tables.
    pub(super) fn is_among_visible_parents(&self) -> Option<String> {
        let [column] = &self.columns[..] else { return None };
        let compares_unusually = |column: &TableColumn| {
            column.declared_type.eq_ignore_ascii_case("ANY") || column.foreign_collation.is_some()
        };
        let compares_alike = Affinity::from_declared_type(&column.child.declared_type)
            == Affinity::from_declared_type(&column.parent.declared_type)
            && !compares_unusually(&column.child)
            && !compares_unusually(&column.parent)
            && column.child_has_collation;
        if !compares_alike {
            return None;
        }
        Some(format!(
            "{} IN (SELECT {} FROM {})",
            column_of_table(&self.child_table, &column.child.name),
            column_of_table(&self.parent_table, &column.parent.name),
            quote_if_needed(&self.parent_table)
        ))
    }

    /// The SQL for the parent's side of one column, under the collation that makes it unique.
    fn parent_value(&self, column: &LinkedColumn) -> String {
        let value = column_of_table(&self.parent_table, &column.parent.name);
        if column.parent_has_collation {
            return value;
        }
        format!("{value} COLLATE {}", quote_if_needed(&column.collation))
    }

    /// The SQL for the child's side of one column. The `+` takes the child's affinity away, so that
    /// the parent's alone counts.
    fn child_value(&self, column: &LinkedColumn) -> String {
        format!("+{}", column_of_table(&self.child_table, &column.child.name))
    }
}

/// The foreign keys that `child` declares to `parent`. If the policy lists columns, only a key on
/// exactly those columns counts.
fn matching_foreign_keys(
    connection: &GuardedConnection,
    catalog: &Catalog,
    child: &str,
    parent: &str,
    listed: &[String],
) -> Result<Vec<Vec<KeyColumnNames>>> {
    let Some(table) = catalog.find(child).filter(|table| table.kind == ObjectKind::Table) else {
        return Ok(Vec::new());
    };
    let is_listed = |column: &str| listed.iter().any(|name| name.eq_ignore_ascii_case(column));
    let mut matching = Vec::new();
    for key in connection.stored_foreign_keys(table, catalog)? {
        let has_listed_columns =
            key.len() == listed.len() && key.iter().all(|part| is_listed(&part.column));
        if key[0].references_table == parent && (listed.is_empty() || has_listed_columns) {
            let names = key.into_iter().map(|part| KeyColumnNames {
                child: part.column,
                parent: part.references_column.unwrap_or_default(),
            });
            matching.push(names.collect());
        }
    }
    Ok(matching)
}

/// Chooses the key that the policy means: the only one of `declared_keys`, or else the columns that
/// the policy lists, paired with the parent's primary key.
fn choose_key(
    mut declared_keys: Vec<Vec<KeyColumnNames>>,
    child: &str,
    parent: &str,
    listed: &[String],
    parent_columns: &[TableColumn],
) -> OrMistake<Vec<KeyColumnNames>> {
    if declared_keys.len() == 1 {
        return Ok(declared_keys.remove(0));
    }
    if listed.is_empty() {
        let count =
            if declared_keys.is_empty() { "no foreign key" } else { "several foreign keys" };
        return Err(format!(
            "{child} declares {count} to {parent}. Name the key's columns in {child}, as in \
             {{ table = \"…\", columns = [\"…\"] }}."
        ));
    }
    let primary = primary_key(parent_columns);
    if primary.len() != listed.len() {
        return Err(format!(
            "`columns` must match the primary key of {parent}, which is ({}).",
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
