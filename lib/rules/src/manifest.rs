//! The table in a sealed copy that says what its objects were. The copy's own schema cannot: there no
//! column is marked as masked, and a view with rules is a table.

use rusqlite::Row;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use shop_sql_messages::replies::{ForeignKey, Index};
use shop_sql_sqlite::{
    catalog::{Column, Kind},
    connection::{Connection, text},
    error::Result,
};

use crate::plan::{Planned, Table};

/// SQLite reserves such names, so no table has this one, and no listing shows it.
pub const MANIFEST: &str = "sqlite_shop_sql";

/// What the tools say of a table, exactly as under live hiding.
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub columns: Vec<Column>,
    pub foreign_keys: Vec<Vec<ForeignKey>>,
    pub indexes: Vec<Index>,
    pub statement: Option<String>,
}

impl Description {
    pub fn of(planned: &Planned, table: &Table) -> Result<Self> {
        Ok(Self {
            columns: planned.columns(table)?,
            foreign_keys: planned.foreign_keys(table)?,
            indexes: planned.indexes(table)?,
            statement: planned.statement(table),
        })
    }
}

pub fn tables(copy: &Connection) -> Result<Vec<Table>> {
    copy.own_rows(&format!("SELECT name, kind FROM {MANIFEST}"), |row| {
        Ok(Table { name: row.get(0)?, kind: from_json(row, 1).unwrap_or(Kind::Table) })
    })
}

/// None where the sealer could not describe it.
pub fn description(copy: &Connection, table: &str) -> Result<Option<Description>> {
    let sql = format!("SELECT description FROM {MANIFEST} WHERE name = ?");
    Ok(copy.own_rows_with(&sql, [table], |row| Ok(from_json(row, 0)))?.pop().flatten())
}

fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> Option<T> {
    serde_json::from_str(&text(row, column)?).ok()
}
