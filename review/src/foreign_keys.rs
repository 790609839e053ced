//! The foreign keys of a whole database, and the columns that hold the same values because of them.
//!
//! The table that declares a foreign key is the *child*, and the table that the key refers to is the
//! *parent*. Following keys from child to parent, as far as they go, leads to a column's *root
//! column*. So `orders.customer_id`, `refunds.buyer` and `customers.id` can share the root
//! `customers.id`.

use std::collections::HashMap;

use shop_sql_messages::findings::NamedRelation;
use shop_sql_rules::plan::ForeignKeyLink;
use shop_sql_session::RealData;
use shop_sql_sqlite::{
    catalog::ObjectKind,
    error::{Result, catch_sql_error},
};

/// A foreign key that a table's schema declares.
pub struct DeclaredForeignKey {
    /// The name of the table that has the foreign key.
    pub child_table: String,
    /// The name of the table that the foreign key refers to.
    pub parent_table: String,
    /// The key's columns, each with the parent's column that it refers to.
    pub column_pairs: Vec<ForeignKeyColumnPair>,
}

/// One column of a foreign key, and the column that it refers to.
pub struct ForeignKeyColumnPair {
    /// The name of the column in the table that has the foreign key.
    pub child_column: String,
    /// The name of the column in the table that the foreign key refers to.
    pub parent_column: String,
}

impl DeclaredForeignKey {
    /// Returns the names of the foreign key's columns in the table that has the key.
    pub fn child_columns(&self) -> impl Iterator<Item = &String> {
        self.column_pairs.iter().map(|pair| &pair.child_column)
    }

    /// Returns the names of the columns that the foreign key refers to.
    pub fn parent_columns(&self) -> impl Iterator<Item = &String> {
        self.column_pairs.iter().map(|pair| &pair.parent_column)
    }

    /// The foreign key as a policy's rules would use it. Returns `None` if no rule can, as when the
    /// parent's columns are not unique, which SQLite itself does not insist on.
    pub fn to_link(&self, real: RealData) -> Result<Option<ForeignKeyLink>> {
        let columns: Vec<String> = self.child_columns().cloned().collect();
        let (child, parent) = (&self.child_table, &self.parent_table);
        let found = ForeignKeyLink::find(real.connection, real.catalog, child, parent, &columns);
        Ok(catch_sql_error(found)?.flatten().ok())
    }
}

/// All foreign keys of a database, also those of hidden tables.
pub struct ForeignKeyGraph {
    /// Every declared foreign key whose parent table and parent columns are known.
    pub keys: Vec<DeclaredForeignKey>,
    /// The positions in `keys` of each table's foreign keys, by the table's name in lower case.
    positions_by_child: HashMap<String, Vec<usize>>,
    /// Maps a column to another that holds the same values and is nearer to the end of their chain of
    /// foreign keys. Both are written as `table.column` in lower case.
    next_towards_root: HashMap<String, String>,
}

impl ForeignKeyGraph {
    /// Reads the foreign keys of all ordinary tables from the database's schema.
    pub fn read_from_schema(RealData { connection, catalog, .. }: RealData) -> Result<Self> {
        let mut graph = Self {
            keys: Vec::new(),
            positions_by_child: HashMap::new(),
            next_towards_root: HashMap::new(),
        };
        for table in catalog.objects().iter().filter(|table| table.kind == ObjectKind::Table) {
            let declared = catch_sql_error(connection.stored_foreign_keys(table, catalog))?;
            for key_parts in declared.unwrap_or_default() {
                let Some(parent) = catalog.find(&key_parts[0].references_table) else { continue };
                let mut column_pairs = Vec::new();
                for part in &key_parts {
                    if let Some(parent_column) = part.references_column.clone() {
                        let child_column = part.column.clone();
                        column_pairs.push(ForeignKeyColumnPair { child_column, parent_column });
                    }
                }
                if column_pairs.len() == key_parts.len() {
                    graph.add_foreign_key(DeclaredForeignKey {
                        child_table: table.name.clone(),
                        parent_table: parent.name.clone(),
                        column_pairs,
                    });
                }
            }
        }
        Ok(graph)
    }

    /// Adds a foreign key, and records that its child columns hold the values of its parent columns.
    fn add_foreign_key(&mut self, key: DeclaredForeignKey) {
        for pair in &key.column_pairs {
            let child_root = self.root_column(&key.child_table, &pair.child_column);
            let parent_root = self.root_column(&key.parent_table, &pair.parent_column);
            if child_root != parent_root {
                self.next_towards_root.insert(child_root, parent_root);
            }
        }
        let child = key.child_table.to_ascii_lowercase();
        self.positions_by_child.entry(child).or_default().push(self.keys.len());
        self.keys.push(key);
    }

    /// Follows foreign keys from a column to the end of their chain, and returns the column there as
    /// `table.column` in lower case. All columns that keys join, however indirectly, give one result.
    pub fn root_column(&self, table: &str, column: &str) -> String {
        let mut current = format!("{table}.{column}").to_ascii_lowercase();
        while let Some(next) = self.next_towards_root.get(&current) {
            current.clone_from(next);
        }
        current
    }

    /// Returns the foreign keys that the named table declares.
    pub fn keys_declared_by<'a>(
        &'a self,
        table: &'a str,
    ) -> impl Iterator<Item = &'a DeclaredForeignKey> {
        let positions = self.positions_by_child.get(&table.to_ascii_lowercase());
        positions.into_iter().flatten().map(|&position| &self.keys[position])
    }

    /// How the `follows` of a foreign key's child table names that key.
    pub fn relation_to_parent(&self, key: &DeclaredForeignKey) -> NamedRelation {
        NamedRelation { table: key.parent_table.clone(), columns: self.columns_that_identify(key) }
    }

    /// How the `referenced_by` of a foreign key's parent table names that key.
    pub fn relation_to_child(&self, key: &DeclaredForeignKey) -> NamedRelation {
        NamedRelation { table: key.child_table.clone(), columns: self.columns_that_identify(key) }
    }

    /// Returns the columns that a policy must list to mean this foreign key. The list is empty if
    /// the key is its table's only one to that parent.
    fn columns_that_identify(&self, key: &DeclaredForeignKey) -> Vec<String> {
        let keys_to_same_parent = self
            .keys_declared_by(&key.child_table)
            .filter(|other| other.parent_table == key.parent_table);
        if keys_to_same_parent.count() == 1 {
            return Vec::new();
        }
        key.child_columns().cloned().collect()
    }
}
