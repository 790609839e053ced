//! Parses a table's keys `follows` and `referenced_by`, which name the tables whose visible rows
//! decide which of its own rows are visible.
//!
//! Each key can be written in three ways:
//!
//! ```toml
//! follows = "orders"
//! follows = { table = "orders", columns = ["order_ref"] }
//! follows = ["orders", { table = "products", columns = ["sku"] }]
//! ```

use serde::Deserialize;

/// The tables that a table's `follows` or `referenced_by` names.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "WrittenList")]
pub struct RelatedTables(pub Vec<RelatedTable>);

/// A table at the other end of a foreign key: the parent under `follows`, and the referring table
/// under `referenced_by`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RelatedTable {
    /// The name of the other table.
    pub table: String,
    /// The foreign key's columns, in whichever of the two tables refers to the other. The list is
    /// empty if the one declared foreign key between them is meant.
    #[serde(default)]
    pub columns: Vec<String>,
}

/// One related table as a policy file writes it.
#[derive(Deserialize)]
#[serde(untagged)]
enum WrittenEntry {
    /// The table is given by its name alone.
    TableName(String),
    /// The table is given as `{ table = "…", columns = ["…"] }`.
    TableAndColumns(RelatedTable),
}

/// The value of `follows` or `referenced_by` as a policy file writes it: one table, or a list.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a table's name, { table = \"…\", columns = [\"…\"] }, or a list of those"
)]
enum WrittenList {
    /// The key holds a list of tables.
    List(Vec<WrittenEntry>),
    /// The key holds one table.
    Single(WrittenEntry),
}

impl TryFrom<WrittenList> for RelatedTables {
    type Error = &'static str;

    fn try_from(value: WrittenList) -> Result<Self, Self::Error> {
        let entries = match value {
            WrittenList::List(entries) => entries,
            WrittenList::Single(entry) => vec![entry],
        };
        if entries.is_empty() {
            return Err("the list is empty, so it would let every row through");
        }
        let tables = entries.into_iter().map(|entry| match entry {
            WrittenEntry::TableName(table) => RelatedTable { table, columns: Vec::new() },
            WrittenEntry::TableAndColumns(related) => related,
        });
        Ok(Self(tables.collect()))
    }
}
