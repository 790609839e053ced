//! Reads the manifest: the table in a sealed copy that describes the copy's tables and views as the agent should be
//! told of them. The copy's own schema cannot do that, since there no column is marked as masked, and a view with
//! rules is a table.

use rusqlite::Row;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use shop_sql_messages::replies::{ForeignKey, Index};
use shop_sql_sqlite::{
    catalog::{Column, Kind},
    connection::{Connection, text},
    error::Result,
};

use crate::plan::{Planned, Table};

/// The name of the table in a sealed copy that describes the other tables. SQLite reserves names that start with
/// `sqlite_`, so no real table has this name, and no listing shows it.
// RENAME: MANIFEST_TABLE
pub const MANIFEST: &str = "sqlite_shop_sql";

/// What the tools tell the agent of one table or view. A sealed copy stores it, so that both kinds of hiding say the same.
#[derive(Serialize, Deserialize)]
// RENAME: StoredTableDescription
pub struct Description {
    /// The visible columns, in their order.
    pub columns: Vec<Column>,
    /// The visible foreign keys. Each key is a list with an item for each of its columns.
    pub foreign_keys: Vec<Vec<ForeignKey>>,
    /// The visible indexes, sorted by name.
    pub indexes: Vec<Index>,
    /// The `CREATE` statement, unless the statement could name something withheld.
    pub statement: Option<String>,
}

impl Description {
    /// Describes `table` as far as the plan lets the agent see it.
    // RENAME: from_plan
    pub fn of(planned: &Planned, table: &Table) -> Result<Self> {
        Ok(Self {
            columns: planned.columns(table)?,
            foreign_keys: planned.foreign_keys(table)?,
            indexes: planned.indexes(table)?,
            statement: planned.statement(table),
        })
    }
}

/// Reads the name and the kind of each visible table and view from a sealed copy's manifest.
pub fn read_tables(copy: &Connection) -> Result<Vec<Table>> {
    copy.own_rows(&format!("SELECT name, kind FROM {MANIFEST}"), |row| {
        Ok(Table { name: row.get(0)?, kind: parse_json_column(row, 1).unwrap_or(Kind::Table) })
    })
}

/// Reads the description of `table` from a sealed copy's manifest. Returns `None` if the sealer could not describe it.
pub fn read_description(copy: &Connection, table: &str) -> Result<Option<Description>> {
    let sql = format!("SELECT description FROM {MANIFEST} WHERE name = ?");
    let mut rows = copy.own_rows_with(&sql, [table], |row| Ok(parse_json_column(row, 0)))?;
    Ok(rows.pop().flatten())
}

/// Parses one column of `row` as JSON. Returns `None` if the column is NULL or does not parse.
fn parse_json_column<T: DeserializeOwned>(row: &Row, column: usize) -> Option<T> {
    serde_json::from_str(&text(row, column)?).ok()
}
