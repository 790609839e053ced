//! The declared foreign keys of a whole database, and which columns they make hold the same values.

use std::collections::HashMap;

use shop_sql_session::RealData;
use shop_sql_sqlite::{
    catalog::Kind,
    error::{Result, or_sql_error},
};

pub struct Key {
    pub child: String,
    pub parent: String,
    /// Each a column of the child, and the parent's that it refers to.
    pub pairs: Vec<(String, String)>,
}

pub struct Related {
    pub keys: Vec<Key>,
    /// By `table.column` in lower case, another column that holds the same values and is nearer to their source.
    sources: HashMap<String, String>,
}

impl Key {
    pub fn columns(&self) -> Vec<String> {
        self.pairs.iter().map(|(own, _)| own.clone()).collect()
    }
}

impl Related {
    pub fn in_database(RealData { connection, catalog, .. }: RealData) -> Result<Self> {
        let mut related = Self { keys: Vec::new(), sources: HashMap::new() };
        for table in catalog.objects().iter().filter(|table| table.kind == Kind::Table) {
            for key in
                or_sql_error(connection.stored_foreign_keys(table, catalog))?.unwrap_or_default()
            {
                let pairs = key
                    .iter()
                    .map(|part| Some((part.column.clone(), part.references_column.clone()?)));
                let (Some(pairs), Some(parent)) =
                    (pairs.collect::<Option<Vec<_>>>(), catalog.find(&key[0].references_table))
                else {
                    continue;
                };
                for (own, other) in &pairs {
                    let (own, other) = (
                        related.source_of(&table.name, own),
                        related.source_of(&parent.name, other),
                    );
                    related.sources.extend((own != other).then_some((own, other)));
                }
                related.keys.push(Key {
                    child: table.name.clone(),
                    parent: parent.name.clone(),
                    pairs,
                });
            }
        }
        Ok(related)
    }

    /// As `table.column`. It is the same for all columns that keys join, however indirectly.
    pub fn source_of(&self, table: &str, column: &str) -> String {
        let own = format!("{table}.{column}").to_ascii_lowercase();
        std::iter::successors(Some(&own), |name| self.sources.get(*name))
            .last()
            .unwrap_or(&own)
            .clone()
    }

    pub fn keys_of<'a>(&'a self, child: &'a str) -> impl Iterator<Item = &'a Key> {
        self.keys.iter().filter(move |key| key.child.eq_ignore_ascii_case(child))
    }

    /// The columns that `follows` must name to mean this key. None are needed for the only key to its parent.
    pub fn columns_to_name(&self, key: &Key) -> Vec<String> {
        if self.keys_of(&key.child).filter(|other| other.parent == key.parent).count() == 1 {
            Vec::new()
        } else {
            key.columns()
        }
    }
}
