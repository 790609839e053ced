//! Parses a table's key `follows`, by which a table takes over the row filters of its parents.
//!
//! The key can be written in three ways:
//!
//! ```toml
//! follows = "orders"
//! follows = { table = "orders", columns = ["order_ref"] }
//! follows = ["orders", { table = "products", columns = ["sku"] }]
//! ```

use serde::Deserialize;

/// The parent tables whose row filters a table takes over, from the policy's key `follows`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "FollowsValue")]
pub struct FollowedParents(pub Vec<FollowedParent>);

/// A parent table whose row filter a child table takes over, through a foreign key.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FollowedParent {
    /// The name of the parent table.
    pub table: String,
    /// The child table's columns that refer to the parent. The list is empty if the child's one
    /// declared foreign key to the parent is meant.
    #[serde(default)]
    pub columns: Vec<String>,
}

/// Two more forms of a table's row filter, which are kept once the filters of the table's parents
/// have been merged into that filter.
#[derive(Clone, Debug)]
pub struct ResolvedRowFilter {
    /// The table's own row filter as the policy file states it, without those of its parents.
    pub stated_filter: Option<String>,
    /// The table's whole row filter, with each parent's filter written out on the real parent
    /// table.
    pub expanded_filter: String,
}

/// One parent table as a policy file writes it under `follows`.
#[derive(Deserialize)]
#[serde(untagged)]
enum FollowsEntry {
    /// The parent is given by its table's name alone.
    TableName(String),
    /// The parent is given as `{ table = "…", columns = ["…"] }`.
    TableAndColumns(FollowedParent),
}

/// The value of the key `follows` as a policy file writes it: one parent table, or a list of them.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a table's name, { table = \"…\", columns = [\"…\"] }, or a list of those"
)]
enum FollowsValue {
    /// The key `follows` holds a list of parent tables.
    List(Vec<FollowsEntry>),
    /// The key `follows` holds one parent table.
    Single(FollowsEntry),
}

impl TryFrom<FollowsValue> for FollowedParents {
    type Error = &'static str;

    fn try_from(value: FollowsValue) -> Result<Self, Self::Error> {
        let entries = match value {
            FollowsValue::List(entries) => entries,
            FollowsValue::Single(entry) => vec![entry],
        };
        if entries.is_empty() {
            return Err("the list is empty, so it would let every row through");
        }
        let parents = entries.into_iter().map(|entry| match entry {
            FollowsEntry::TableName(table) => FollowedParent { table, columns: Vec::new() },
            FollowsEntry::TableAndColumns(parent) => parent,
        });
        Ok(Self(parents.collect()))
    }
}
