//! Reads the manifest: the table in a sealed copy that describes the copy's tables and views as the agent should be
//! told of them. The copy's own schema cannot do that, since there no column is marked as masked, and a view with
//! rules is a table.

use rusqlite::Row;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use shop_sql_messages::replies::{DescribedIndex, SchemaForeignKey};
use shop_sql_sqlite::{
    catalog::{ObjectKind, TableColumn},
    connection::{GuardedConnection, lossy_text},
    error::Result,
};

use crate::plan::{PlannedDatabase, VisibleTable};

/// The name of the table in a sealed copy that describes the other tables. SQLite reserves names that start with
/// `sqlite_`, so no real table has this name, and no listing shows it.
pub const MANIFEST_TABLE: &str = "sqlite_shop_sql";

/// What the tools tell the agent of one table or view. A sealed copy stores it, so that both kinds of hiding say the same.
#[derive(Serialize, Deserialize)]
pub struct StoredTableDescription {
    /// The visible columns, in their order.
    pub columns: Vec<TableColumn>,
    /// The visible foreign keys. Each key is a list with an item for each of its columns.
    pub foreign_keys: Vec<Vec<SchemaForeignKey>>,
    /// The visible indexes, sorted by name.
    pub indexes: Vec<DescribedIndex>,
    /// The `CREATE` statement, unless the statement could name something withheld.
    pub statement: Option<String>,
}

impl StoredTableDescription {
    /// Describes `table` as far as the plan lets the agent see it.
    pub fn from_plan(planned: &PlannedDatabase, table: &VisibleTable) -> Result<Self> {
        Ok(Self {
            columns: planned.visible_columns(table)?,
            foreign_keys: planned.visible_foreign_keys(table)?,
            indexes: planned.visible_indexes(table)?,
            statement: planned.visible_create_statement(table),
        })
    }
}

/// Reads the name and the kind of each visible table and view from a sealed copy's manifest.
pub fn read_tables(copy: &GuardedConnection) -> Result<Vec<VisibleTable>> {
    copy.query_as_server(&format!("SELECT name, kind FROM {MANIFEST_TABLE}"), |row| {
        Ok(VisibleTable {
            name: row.get(0)?,
            kind: parse_json_column(row, 1).unwrap_or(ObjectKind::Table),
        })
    })
}

/// Reads the description of `table` from a sealed copy's manifest. Returns `None` if the sealer could not describe it.
pub fn read_description(
    copy: &GuardedConnection,
    table: &str,
) -> Result<Option<StoredTableDescription>> {
    let sql = format!("SELECT description FROM {MANIFEST_TABLE} WHERE name = ?");
    let mut rows =
        copy.query_as_server_with_values(&sql, [table], |row| Ok(parse_json_column(row, 0)))?;
    Ok(rows.pop().flatten())
}

/// Parses one column of `row` as JSON. Returns `None` if the column is NULL or does not parse.
fn parse_json_column<T: DeserializeOwned>(row: &Row, column: usize) -> Option<T> {
    serde_json::from_str(&lossy_text(row, column)?).ok()
}
